const [words, suite, show, nothing] = ["words", "suite", "show", "nothing"].map((id) => document.getElementById(id));
const items = [...document.querySelectorAll("[data-op]")];
const ops = new Set(items.map((item) => item.dataset.op.toLowerCase()));

function filter() {
  const wanted = words.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const item of items) {
    const data = item.dataset;
    const op = data.op.toLowerCase();
    const text = `${op} ${data.suite} ${data.words}`.toLowerCase();
    // An op's whole name means that op: "Pad" is not asking for every rule on padding.
    const matches = wanted.every((word) => (ops.has(word) ? word === op : text.includes(word)));
    item.hidden = !matches || ![data.suite, ""].includes(suite.value) || (show.value !== "" && !(show.value in data));
  }
  for (const group of document.querySelectorAll(".group")) {
    group.hidden = !group.querySelector("[data-op]:not([hidden])");
  }
  nothing.hidden = items.some((item) => !item.hidden);
}

document.querySelector("nav").addEventListener("input", filter);
document.querySelector("main").addEventListener("click", ({ target }) => {
  if (target.matches("button")) {
    words.value = words.value === target.textContent ? "" : target.textContent;
    filter();
  }
});
// The browser restores the form's values on a reload or on going back.
addEventListener("pageshow", filter);
