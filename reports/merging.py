"""Putting shards, and runs on other seeds, together."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec import structs

from ..conformance.errors import UsageError
from .results import Report, Shard


def merge(reports: Sequence[Report]) -> Report:
    """
    One report from several of one implementation. It is the same in whatever order they come.

    It refuses reports that don't belong together, or that would count cases twice. If shards are missing, `stopped`
    names them.
    """
    for what, values in {
        "implementations": [_described(report) for report in reports],
        "models": [report.model.path if report.model else "none" for report in reports],
        "contracts": [report.contract for report in reports],
    }.items():
        if len(set(values)) > 1:
            raise UsageError(f"reports of different {what} can't be merged: {' and '.join(sorted(set(values)))}")
    by_seeds = defaultdict(list)
    for report in reports:
        by_seeds[tuple(report.seeds)].append(report)
    runs = [_of_one_seed(by_seeds[seeds]) for seeds in sorted(by_seeds)]
    if len(runs) > 1:
        _refuse_overlap(runs)
        runs = [structs.replace(run, shard=None, stopped=run.stopped or _missing(run)) for run in runs]
    whole = combined(runs)
    return structs.replace(whole, stopped=whole.stopped or _missing(whole))


def combined(reports: Sequence[Report]) -> Report:
    """The sum of reports that are known to belong together."""
    rows, findings = [row for each in reports for row in each.rows], [f for each in reports for f in each.findings]
    whole = reports[0].holding(rows, findings)
    # A baseline's line begins with its suite and op. It is stale if each report that could tell says so.
    stale = [
        line
        for line in sorted({line for report in reports for line in report.stale})
        if all(line in each.stale for each in reports if _has_cases(each, *line.split()[:2]))
    ]
    return structs.replace(
        whole,
        seeds=sorted({seed for report in reports for seed in report.seeds}),
        seconds=round(sum(report.seconds for report in reports), 3),
        stopped="; ".join(sorted({report.stopped for report in reports} - {""})),
        shortfall=max(report.shortfall for report in reports),
        stale=stale,
    )


def _has_cases(report: Report, *place: str) -> bool:
    return any((row.suite, row.op) == place and row.counts.cases for row in report.rows)


def _described(report: Report) -> str:
    each = report.implementation
    return " ".join(filter(None, [each.spec, each.version, *(f"{k}={v}" for k, v in sorted(each.options.items()))]))


def _of_one_seed(reports: list[Report]) -> Report:
    shards = [report.shard for report in reports if report.shard]
    if len(shards) < len(reports):
        if shards:
            raise UsageError("a shard can't be merged with a whole run on the same seed")
        _refuse_overlap(reports)
        return combined(reports)
    if len({(shard.of, shard.run) for shard in shards}) > 1:
        raise UsageError("these shards are of different runs: their number, settings, baselines or versions differ")
    counts = Counter(part for shard in shards for part in shard.parts)
    of = shards[0].of
    if twice := sorted(part for part, count in counts.items() if count > 1):
        raise UsageError(f"shard {twice[0]}/{of} is given twice")
    pieces = [structs.replace(each, stopped="" if each.stopped == _missing(each) else each.stopped) for each in reports]
    shard = Shard(tuple(sorted(counts)), of, shards[0].run) if len(counts) < of else None
    return structs.replace(combined(pieces), shard=shard)


def _refuse_overlap(reports: list[Report]) -> None:
    seeds_by_place = defaultdict(set)
    for report in reports:
        for row in report.rows:
            seen = seeds_by_place[row.suite, row.op]
            if row.counts.cases and (again := seen.intersection(report.seeds)):
                raise UsageError(f"two reports hold the same cases: {row.suite} {row.op} on seed {min(again)}")
            seen.update(report.seeds if row.counts.cases else ())


def _missing(report: Report) -> str:
    if not (shard := report.shard):
        return ""
    absent = [f"{part}/{shard.of}" for part in range(1, min(shard.of, 10_000) + 1) if part not in shard.parts]
    seeds = ", ".join(map(str, report.seeds))
    return f"seed {seeds} lacks shard{'s' * (len(absent) > 1)} {', '.join(absent[:20])}{', ...' * (len(absent) > 20)}"
