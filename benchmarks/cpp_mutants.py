"""Writes every mechanical single fault into one copy of Arm NN's WorkloadData.cpp, each behind a switch."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# In the order of their numbers in the C++.
DTYPES = (
    *("Float16", "Float32", "QAsymmU8", "Signed32", "Boolean", "QSymmS16", "QuantizedSymm8PerAxis", "QSymmS8"),
    *("QAsymmS8", "BFloat16", "Signed64"),
)
COMPARISONS = {"!=": "== < >", "==": "!= <= >=", "<": "<= >", ">": ">= <", "<=": "< >", ">=": "> <"}
ARITHMETIC = {"+": "-", "-": "+", "*": "+", "%": "/"}
UNORDERED = re.compile(r"GetShape\(\)\s*(!=|$)|TensorInfo$|nullptr|iterator|DataType|DataLayout|Operation")
# Names that match one of these are of one type, so one can stand for another.
ALIKE_MEMBERS = (
    r"m_\w*(Weights?|Bias|Mean|Variance|Beta|Gamma)",
    r"m_\w+Enabled",
    r"m_(Stride|Dilation)[XY]",
    r"m_(Begin|End|Stride|Size)",
    r"m_(Min|Max|ClippingThres\w+)",
    r"m_(In|Out)puts",
    r"m_(In|Out)putTensorInfos",
    r"Get(Width|Height|Channels)Index",
    r"(?<=Pad\.)(first|second)",
)
DECLARATIONS = (
    r"(?:TensorInfo&|auto(?= \w+Info )) (\w+)",
    r"(?:TensorShape&?|auto(?= \w+Shape )) (\w+)",
    r"(?<!\()(?:unsigned int|uint32_t) (\w+)",
    r"vector<DataType> (\w+)",
    r"vector<float>& (\w+)",
    r"int> (\w+Pad)",
)
FUNCTION = re.compile(r"^(?:void|DataType) ([\w:]+)\([^{;]*\{", re.MULTILINE)
Change = tuple[str, int, int, str]  # A kind of fault, and the span of an expression that it replaces with a text.


class Mutant(NamedTuple):
    kind: str
    line: int
    function: str
    change: str


def blanked(source: str) -> str:
    """The same length, with nothing in comments and strings."""

    def blank(match: re.Match[str]) -> str:
        spaces = re.sub(r".", " ", match[0])
        return f'"{spaces[2:]}"' if match[0].startswith('"') else spaces

    return re.sub(r'"(?:\\.|[^"\\])*"|//.*|/\*[\s\S]*?\*/', blank, source)


def parts(code: str, start: int, separators: str) -> list[tuple[int, int]]:
    """The spans between separators, from `start` to the bracket that closes around it."""
    spans, depth = [], 0
    for match in re.compile(rf"[(\[{{]|[)\]}}]|{separators}").finditer(code, start):
        if match[0] in "([{":
            depth += 1
        elif depth:
            depth -= match[0] in ")]}"
        else:
            spans.append((start, match.start()))
            start = match.end()
            if match[0] in ")]}":
                return spans
    return [*spans, (start, len(code))]


def closing(code: str, opening: int) -> int:
    return parts(code, opening + 1, ";")[-1][1]


def neighbours(name: str, names: list[str]) -> list[str]:
    index = names.index(name)
    return names[max(index - 1, 0) : index] + names[index + 1 : index + 2]


def operator_changes(text: str) -> Iterator[Change]:
    for match in re.finditer(r"(?<=\s)(?:[!=<>]=|[<>])(?=\s)", text):
        for other in COMPARISONS[match[0]].split()[: 1 if UNORDERED.search(text) else None]:
            yield "comparison", *match.span(), other
    for match in re.finditer(r"&&|\|\|", text):
        yield "logic", *match.span(), "&&" if match[0] == "||" else "||"
    for match in re.finditer(r"!(?!=)", text):
        yield "logic", *match.span(), ""
    for start in (0, *(match.end() for match in re.finditer(r"\(", text))):
        operands = parts(text, start, r"&&|\|\|")
        if len(operands) > 1:
            yield "condition dropped", start, operands[1][0], ""
            yield from (("condition dropped", first - 2, last, "") for first, last in operands[1:])
    for match in re.finditer(r"(?<=\s)[-+*%](?=\s)|(?<=\w)-(?=1)", text):
        yield "arithmetic", *match.span(), ARITHMETIC[match[0]]


def constant_changes(text: str) -> Iterator[Change]:
    for match in re.finditer(r"(?<![\w.])\d+(?=u?l?\b(?!\.))", text):
        value = int(match[0])
        yield from (("constant", *match.span(), str(other)) for other in (value - 1, value + 1) if other >= 0)
    for match in re.finditer(r"\d+\.\d+(?=f)", text):
        value = float(match[0])
        for other in (value * 0.5, value * 0.99, value * 1.01, value * 2) if value else (-1e-6, 1e-6):
            yield "tolerance", *match.span(), f"{other:e}"
    for match in re.finditer(r"(?<=DataType::)\w+", text):
        yield from (("dtype swapped", *match.span(), other) for other in neighbours(match[0], list(DTYPES)))


def widenings(text: str, is_condition: bool) -> Iterator[Change]:
    for match in re.finditer(r"\.GetNumElements\(\)", text):
        if is_condition:
            yield "wrap-around removed", *match.span(), "->*mutation::WideCount()"
    wide = re.sub(r"\s\+\s", " + 0ull + ", re.sub(r"\s\*\s", " * 1ull * ", text))
    if wide != text and "Scale" not in text:
        yield "wrap-around removed", 0, len(text), wide if is_condition else f"mutation::Saturated({wide})"


class Mutator:
    def __init__(self, source: str) -> None:
        self.source = source.replace("constexpr", "const")  # A switched value is known only at run time.
        self.code = blanked(self.source)
        self.mutants: list[Mutant] = []
        self._wraps: list[tuple[int, int, str, str]] = []
        for match in FUNCTION.finditer(self.code):
            self._name, self._start, self._end = match[1], match.start(), closing(self.code, match.end() - 1)
            self._mutate_function(match.end())

    def text(self) -> str:
        """Of wraps with the same span, the first made is outermost."""
        insertions = []
        for order, (start, end, before, after) in enumerate(self._wraps):
            insertions += [((start, 1, -end, order), before), ((end, 0, -start, -order), after)]
        pieces, done = [f'#include "{Path(__file__).resolve().with_name("mutation.hpp")}"\n'], 0
        for (place, *_), text in sorted(insertions):
            pieces += [self.source[done:place], text]
            done = place
        return "".join(pieces) + self.source[done:]

    def _find(self, pattern: str) -> Iterator[re.Match[str]]:
        return re.compile(pattern).finditer(self.code, self._start, self._end)

    def _add(self, kind: str, place: int, change: str) -> int:
        function = self._name.removesuffix("QueueDescriptor::Validate")
        self.mutants.append(Mutant(kind, self.code.count("\n", 0, place) + 1, function, " ".join(change.split())))
        return len(self.mutants) - 1

    def _mutate_function(self, body: int) -> None:
        code = self.code
        if (op := self._name.removesuffix("QueueDescriptor::Validate")) != self._name:
            self._wraps.append((body, self._end, f'static long cases; mutation::Run("{op}", ++cases, [&] {{', "});"))
        for match in self._find(r"(?<=\s)(?<!void )(?:Valid|Verify)\w+\("):
            self._deletable("call deleted", match.start(), code.index(";", match.end()) + 1)
            for start, end in parts(code, match.end(), ","):
                if '"' not in code[start:end] and "{" not in code[start:end]:
                    self._expression(start, end)
        for match in self._find(r"\bif\s*\("):
            end = closing(code, match.end() - 1)
            block = code.index("{", end)
            after = closing(code, block) + 1
            if re.fullmatch(r"\{(?:[^{}]*\sthrow [^;]*|\s*return);\s*\}", code[block:after]):
                if "return;" in code[block:after]:
                    self._replace("check deleted", match.end(), end, "false", "bool")
                else:
                    self._deletable("check deleted", match.start(), after)
            self._expression(match.end(), end, is_condition=True)
        for match in self._find(r"\bfor\s*\("):
            self._loop(match.start(), match.end())
        for match in self._find(r"\bthrow [^;]*;"):
            self._wraps.append((*match.span(), "{ mutation::Rejecting(); ", "}"))
        for match in self._find(r"\{\s*DataType::[\w\s:,]*\}"):
            first = len(self.mutants)
            for dtype in DTYPES:
                kind = "dtype dropped" if re.search(rf"::{dtype}\b", match[0]) else "dtype added"
                self._add(kind, match.start(), dtype)
            assigned = "" if code[: match.start()].rstrip()[-1] in "=," else "= "
            self._wraps.append((*match.span(), f"{assigned}mutation::Toggled({first}, {len(DTYPES)}, ", ")"))
        for match in self._find(r'\n(?![ ]*for\b)([^\n=("]*(?:\s=|return))\s+([^;{"]+);'):
            self._expression(*match.span(2), is_condition="bool " in match[1])

    def _deletable(self, kind: str, start: int, end: int) -> None:
        mutant = self._add(kind, start, self.code[start:end].partition("{")[0])
        before = f"{{ auto mark = mutation::visits.size(); if (!mutation::On({mutant})) {{"
        self._wraps.append((start, end, before, f"}} mutation::Passed(mark, {mutant}); }}"))

    def _loop(self, start: int, header: int) -> None:
        clauses = parts(self.code, header, ";")
        block = self.code.index("{", clauses[-1][1])
        end = closing(self.code, block)
        cuts = ("turn == 1", "turn > 1", "turn > 2", "turn > 3")
        skips = [f"(mutation::On({self._add('loop cut', start, f'skips if {cut}')}) && {cut})" for cut in cuts]
        self._wraps.append((start, end + 1, "{ int turn = 0; ", "}"))
        self._wraps.append((block + 1, end, f"++turn; if ({' || '.join(skips)}) continue;", ""))
        if len(clauses) == 3:
            first, last = clauses[1]
            self._replace("loop cut", first, last, self.code[first:last].replace("<", "+ 1 <"), "bool")
            self._expression(first, last, is_condition=True)

    def _expression(self, start: int, end: int, is_condition: bool = False) -> None:
        text = self.code[start:end].rstrip()
        changes = (*operator_changes(text), *constant_changes(text), *widenings(text, is_condition))
        for kind, first, last, new in (*changes, *self._swaps(text, start)):
            self._replace(kind, start, end, text[:first] + new + text[last:], "bool" if is_condition else "")

    def _replace(self, kind: str, start: int, end: int, new: str, cast: str) -> None:
        mutant = self._add(kind, start, f"{self.code[start:end]} => {new}")
        self._wraps.append((start, end, f"(mutation::On({mutant}) ? {cast}({new}) : {cast}(", "))"))

    def _swaps(self, text: str, place: int) -> Iterator[Change]:
        for pattern in ALIKE_MEMBERS:
            names = list(dict.fromkeys(match[0] for match in self._find(rf"\b{pattern}\b")))
            for match in re.finditer(rf"\b{pattern}\b", text):
                yield from (("operand swapped", *match.span(), other) for other in neighbours(match[0], names))
        for pattern in DECLARATIONS:
            names = [match[1] for match in self._find(pattern) if self._in_scope(match.end(), place)]
            for match in re.finditer(r"(?<![\w.])\w+", text):
                if match[0] in names:
                    yield from (("operand swapped", *match.span(), other) for other in neighbours(match[0], names))

    def _in_scope(self, declared: int, place: int) -> bool:
        if declared < self.code.index("{", self._start):
            return True
        return self.code.index(";", declared) < place < closing(self.code, declared - 1)
