"""Wording and escaping that every format shares."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from .results import Finding, ModelSummary, Report, Row

_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """Control characters become visible escapes, so an implementation's words can't drive a terminal or break XML."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def name_of(report: Report) -> str:
    who = report.implementation
    return one_line(" ".join(filter(None, [who.name or who.spec, who.version])))


def titles(reports: Sequence[Report]) -> list[str]:
    """Their names, with as much more as it takes to tell them apart."""
    names = [name_of(report) for report in reports]
    extras = (
        [" ".join(f"{key}={value}" for key, value in each.implementation.options.items()) for each in reports],
        [each.implementation.spec for each in reports],
        [each.contract for each in reports],
    )
    for extra in extras:
        namesakes = Counter(name for name, _ in set(zip(names, extra, strict=True)))
        pairs = zip(names, extra, strict=True)
        names = [f"{name} {one_line(more)}".rstrip() if namesakes[name] > 1 else name for name, more in pairs]
    return names


def seeds_of(report: Report) -> str:
    return f"seed {report.seeds[0]}" if len(report.seeds) == 1 else counted(len(report.seeds), "seed")


def shard_of(report: Report) -> str:
    return f"shard {'+'.join(map(str, report.shard.parts))}/{report.shard.of}" if report.shard else ""


def headline(finding: Finding) -> str:
    rule = f" ({finding.rule})" if finding.rule else ""
    place = finding.op if finding.op == finding.suite else f"{finding.op} {finding.suite}"
    return one_line(f"[{finding.id}] {place}: {finding.kind}{rule}, {counted(finding.count, 'case')}")


def conditions(finding: Finding) -> list[str]:
    """The terms of its trigger that mean something to a person."""
    return [term for term in finding.when if term != "flaky" and not term.startswith("says=")]


def _some(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def model_lines(model: ModelSummary, rows: Sequence[Row] = ()) -> list[str]:
    """What was taken from a model, and then what was left out, by reason and operator."""
    text = f"{model.path}: {counted(model.layers, 'layer')} in the operator set, {model.distinct:,} distinct"
    text += f"; {counted(model.folded, 'operator')} folded into weights or sizes" * bool(model.folded)
    text += "".join(f"; {name}={value}" for name, value in model.sizes.items())
    groups = defaultdict(list)
    for label, reason in (*model.left_out, *(each for row in rows for each in row.left_out)):
        name, _, operator = label.rpartition(" (")
        groups[operator[:-1], reason].append(name)
    lines = [f"    left out: {len(names):,} {op}, as {why}: {_some(names)}" for (op, why), names in groups.items()]
    return [*map(one_line, [text, *lines])]


def remarks(finding: Finding) -> list[str]:
    lines = []
    if finding.repeats:
        lines.append("flaky: it showed again in {} of {} tries".format(*finding.repeats))
    if finding.layers:
        lines.append(f"in the model: {_some(finding.layers)}")
    if finding.edit:
        lines.append(f"edit of a well-formed case: {finding.edit}")
    if finding.reason:
        lines.append(f"the baseline says: {finding.reason}")
    return lines


def details(finding: Finding) -> list[str]:
    """All that a person needs in order to fix it."""
    lines = finding.message.splitlines()
    if terms := conditions(finding):
        lines.append("when: " + " ".join(terms))
    lines += remarks(finding) + finding.lines
    lines += [f"log: {line}" for line in finding.log.splitlines()]
    if finding.replay:
        lines.append(f"replay: {finding.replay}")
    return [printable(line).replace("\n", "\\n") for line in lines]


def finding_text(finding: Finding) -> str:
    return "\n    ".join([headline(finding), *details(finding)])
