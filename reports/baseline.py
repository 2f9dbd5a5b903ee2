"""
Baselines: the faults that a team knows of, one on each line. docs/ci.md describes the file.

    nnconform-baseline 1
    execute Addition wrong_result:values channels>=16 dtype=Float32  # [0c5a1f93be] The vector loop's tail.
    end
"""

import re
from collections.abc import Container, Iterable
from pathlib import Path
from urllib.parse import quote, unquote

from msgspec import Struct, structs

from ..conformance.dtypes import DType
from ..conformance.errors import UsageError, unknown
from ..conformance.ops import OPERATORS
from .fault import Fault, demands, term
from .results import SUITE_ORDER, Finding, Report, Row, place_of
from .storage import write_whole
from .text import one_line

FORMAT, FORMAT_VERSION = "nnconform-baseline", 1
# A line that was cut short would name a wider fault, so a file must show that it is whole.
END = "end"
RARE = "rare"
MAX_BYTES = 4 << 20
# Only `check` finds these, so a run that misses them has not shown them to be fixed.
REJECTED, UNDEFINED = "rejected", "undefined"
_TERM = re.compile(r"([^=>|]+)(?:>=([0-9]{1,18})|=([^=>]+))?")
_ID = re.compile(r"^\[[0-9a-fA-F]{10}\]")


class Entry(Struct, frozen=True):
    fault: Fault
    reason: str = ""
    comments: tuple[str, ...] = ()  # The lines above it, which move with it.
    rare: bool = False


class Baseline(Struct, frozen=True):
    entries: tuple[Entry, ...] = ()
    head: tuple[str, ...] = ()  # The comments above the format line, and those between it and a blank line.
    intro: tuple[str, ...] = ()
    tail: tuple[str, ...] = ()

    @property
    def faults(self) -> tuple[Fault, ...]:
        return tuple(entry.fault for entry in _in_order(self.entries))

    @property
    def rare(self) -> tuple[Fault, ...]:
        """The faults that a run may well miss."""
        return tuple(entry.fault for entry in _in_order(self.entries) if entry.rare or entry.fault.flaky)

    def reason_for(self, finding: Finding) -> str:
        if finding.like:
            return f"it has no entry for this, but one base alone shows it, and it is like the rare [{finding.like}]"
        return next((entry.reason for entry in self.entries if _shows(finding, entry.fault)), "")

    def stale(self, report: Report, passing: Container[Fault] = ()) -> list[Fault]:
        """
        The faults that this run looked for and didn't find.

        A rare one needs more: that its saved case is `passing`, or that a common one is gone and left its op clean.
        """
        rows = {} if report.stopped or report.model else {(row.suite, row.op): row for row in report.rows}
        missed = [
            fault
            for fault in self.faults
            if (row := rows.get((fault.suite, fault.op)))
            and _looked_for(fault, row)
            and not any(_shows(each, fault) for each in report.findings if each.op == fault.op)
        ]
        rare = set(self.rare)
        mended = {place_of(fault) for fault in missed if fault not in rare} - set(map(place_of, report.findings))
        return [fault for fault in missed if fault not in rare or fault in passing or place_of(fault) in mended]

    def updated(self, findings: Iterable[Finding], without: Iterable[Fault] = ()) -> "Baseline":
        """A new finding widens the entry of its id, if there is one. A known one can mark its entry as rare."""
        gone = set(without)
        entries = [entry for entry in self.entries if entry.fault not in gone]
        ids = {entry.fault.id: index for index, entry in enumerate(entries)}
        for finding in filter(can_enter, findings):
            index = ids.get(finding.id)
            if any(entry.fault.covers(finding.fault) for entry in entries if entry.fault.op == finding.op):
                if index is not None and finding.known and finding.rare:
                    entries[index] = structs.replace(entries[index], rare=True)
            elif index is not None:
                entries[index] = structs.replace(entries[index], fault=entries[index].fault.widened(finding.fault))
            elif not finding.known:
                reason = one_line(finding.message.partition("\n")[0])[:100].strip()
                entries.append(Entry(finding.fault, reason, rare=finding.rare))
        orphans = [comment for entry in self.entries if entry.fault in gone for comment in entry.comments]
        return structs.replace(self, entries=tuple(entries), tail=(*orphans, *self.tail))

    def text(self) -> str:
        lines = [*self.head, f"{FORMAT} {FORMAT_VERSION}", *self.intro, ""]
        for entry in _in_order(self.entries):
            line = line_of(entry.fault) + f" {RARE}" * (entry.rare and not entry.fault.flaky)
            lines += [*entry.comments, f"{line}  # [{entry.fault.id}] {entry.reason}".rstrip()]
        return "\n".join([*lines, *self.tail, END, ""])


def can_enter(finding: Finding) -> bool:
    """What triggers an unshrunk finding is unknown, so no later run could recognise it."""
    return "unshrunk" not in finding.when


def _in_order(entries: Iterable[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: (place_of(entry.fault), line_of(entry.fault)))


def _shows(finding: Finding, fault: Fault) -> bool:
    """A report counts an entry's cases with those of a variant, or of a wider entry."""
    return finding.fault.covers(fault) or fault.covers(finding.fault) or finding.id == fault.id


def _looked_for(fault: Fault, row: Row) -> bool:
    if fault.flaky or fault.kind in (REJECTED, UNDEFINED) or row.skipped or not row.counts.passed:
        return False
    if not row.rules.get(fault.rule or "", 1) or (fault.kind == "false_reject" and row.stricter):
        return False
    wanted = demands(fault.when)
    needed = [cell for name, cell in row.features.items() if name in wanted or name in fault.when]
    dtypes = wanted.get("dtype")
    for dtype in dtypes if isinstance(dtypes, frozenset) else ():
        cells = [cell for name, cell in row.cells.items() if name.partition("/")[0] == dtype]
        needed += [max(cells, key=lambda cell: cell.tested)] if cells else []
    return all(cell.tested for cell in needed)


def line_of(fault: Fault) -> str:
    words = [fault.suite, fault.op, f"{fault.kind}:{fault.rule}" if fault.rule else fault.kind, *fault.when]
    return " ".join(quote(word, safe=":=>|/[](),+*&'@") for word in words)


def load(path: str | Path, missing_ok: bool = False) -> Baseline:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise UsageError(f"{path} is over the limit of {MAX_BYTES >> 20} MB for a baseline")
        return parse(data.decode("utf-8-sig"), str(path))
    except FileNotFoundError:
        if missing_ok:
            return Baseline()
        raise UsageError(f"the baseline {path} doesn't exist. Make it with --update-baseline.") from None
    except OSError as error:
        raise UsageError(f"{path} can't be read: {error.strerror}") from None
    except UnicodeError:
        raise UsageError(f"{path} is not an nnconform baseline: it is not UTF-8 text") from None


def update(path: str | Path, findings: Iterable[Finding], without: Iterable[Fault] = ()) -> Baseline:
    """The file is read afresh, since it may have been edited during the run."""
    baseline = load(path, missing_ok=True).updated(findings, without)
    write_whole(path, baseline.text().encode())
    return baseline


def parse(text: str, name: str) -> Baseline:
    entries: list[Entry] = []
    comments: list[str] = []
    head, intro = None, []
    lines = [line.strip() for line in re.split(r"\r\n?|\n", text)]
    whole = any(line.partition("#")[0].strip().lower() == END for line in lines)
    for number, line in enumerate(lines, start=1):
        content, _, remark = line.partition("#")
        words = content.split()
        if not line and head is not None and not entries:
            intro, comments = intro + comments, []
        elif not words:
            comments += [line] if line else []
        elif head is None or words[0].lower() == END:
            comments += [f"#{remark}"] if remark else []
            if head is None:
                _check_format(words, name, whole)
                head, comments = comments, []
        else:
            terms = [word for word in words if word.lower() != RARE]
            try:
                reason = _ID.sub("", remark.strip()).strip()
                entries.append(Entry(_fault(terms), reason, tuple(comments), rare=terms != words))
            except UsageError as error:
                raise UsageError(f"{name}, line {number}: {error}") from None
            comments = []
    if head is None:
        return Baseline(head=tuple(comments))
    return Baseline(tuple(entries), tuple(head), tuple(intro), tuple(comments))


def _check_format(words: list[str], name: str, whole: bool) -> None:
    if len(words) != 2 or words[0].lower() != FORMAT or not re.fullmatch("[0-9]{1,9}", words[1]):
        raise UsageError(f'{name} is not an nnconform baseline: it doesn\'t begin with "{FORMAT} {FORMAT_VERSION}"')
    if int(words[1]) > FORMAT_VERSION:
        raise UsageError(
            f"{name} is from a newer nnconform: its format version is {words[1]}, "
            f"and this one reads up to {FORMAT_VERSION}"
        )
    if not whole:
        raise UsageError(f'{name} is truncated: it lacks its last line, "{END}"')


def _fault(words: list[str]) -> Fault:
    if len(words) < 3:
        raise UsageError(f"an entry is SUITE OP KIND[:RULE] [TRAIT]..., not {' '.join(words)[:60]!r}")
    suite, op, failure, *traits = map(unquote, words)
    suite = _spelt("suite", suite, SUITE_ORDER)
    op = _spelt("op", op, [suite] if suite == "plan" else OPERATORS)
    ours, at, variant = failure.partition("@")  # The implementation names its variants, in any letter case.
    kind, _, rule = f"{ours.lower()}{at}{variant}".partition(":")
    modes = (OPERATORS[op].modes if op in OPERATORS else {}) | {"dtype": tuple(DType)}
    terms = {}
    for text in traits:
        if not (found := _TERM.fullmatch(text)):
            raise UsageError(f"{text[:60]!r} is not a trait: write NAME, NAME>=NUMBER or NAME=THIS|THAT")
        name, level, values = found[1].lower(), found[2], found[3]
        if name in terms:
            raise UsageError(f"{name} is given twice")
        if values and name in modes:
            terms[name] = term(name, {_spelt(name, each, map(str, modes[name])) for each in values.split("|")})
        else:
            terms[name] = term(name, values.split("|") if values else int(level) if level else True)
    return Fault(suite, op, kind, rule or None, tuple(sorted(terms.values())))


def _spelt(kind: str, name: str, names: Iterable[str]) -> str:
    by_lower_case = {each.lower(): each for each in names}
    if name.lower() not in by_lower_case:
        raise unknown(kind, name, by_lower_case.values())
    return by_lower_case[name.lower()]
