"""`nnconform report`."""

from collections import defaultdict
from pathlib import Path

import click

from . import options
from .outputs import Outputs, check_writable, deliver, outputs


@click.command()
@click.argument("paths", metavar="FILE...", nargs=-1, required=True)
@click.option("--since", multiple=True, metavar="FILE", help="An earlier run: show what is new and what is fixed.")
@options.fail_under
@outputs
def report(paths: tuple[str, ...], since: tuple[str, ...], fail_under: float | None, outputs: Outputs) -> int:
    """Merge and render saved reports.

    Shards and seeds of one implementation are merged. Different implementations stand side by side.
    """
    import msgspec

    from ...conformance.errors import UsageError
    from ...reports import storage
    from ...reports.coverage import gated, why_void
    from ...reports.merging import merge
    from ...reports.text import titles
    from ..config import configured

    if fail_under is None:  # The shards of a run leave its gate to this command.
        fail_under = configured("", Path.cwd()).get("fail_under")
    groups = defaultdict(list)
    for each in map(storage.load, paths):
        groups[msgspec.json.encode([each.implementation, each.contract], order="sorted")].append(each)
    reports = [gated(merge(group), fail_under) for group in groups.values()]
    earlier = merge([storage.load(path) for path in since]) if since else None
    if len(reports) > 1 and (since or "json" in outputs):
        option = "--since" if since else "--json"
        raise UsageError(f"{option} takes the reports of one implementation, not of {' and '.join(titles(reports))}")
    # Merged JSON may replace one of its parts, since it holds all that the part did.
    check_writable(outputs, since)
    check_writable({name: path for name, path in outputs.items() if name != "json"}, paths)
    deliver(reports, outputs, since=earlier)
    if any(each.failed for each in reports):
        return 1
    for name, each in zip(titles(reports), reports, strict=True):
        if reason := why_void(each):
            raise UsageError(f"{name}: {reason}")
    return 0
