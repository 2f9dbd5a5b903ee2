"""`nnconform report`."""

from collections import defaultdict

import click

from . import outputs as files


@click.command()
@click.argument("paths", metavar="FILE...", nargs=-1, required=True)
@click.option("--since", multiple=True, metavar="FILE", help="An earlier run: show what is new and what is fixed.")
@files.outputs
def report(paths: tuple[str, ...], since: tuple[str, ...], outputs: files.Outputs) -> int:
    """Merge and render saved reports.

    Shards and seeds of one implementation are merged. Different implementations stand side by side.
    """
    import msgspec

    from ...conformance.errors import UsageError
    from ...reports import storage
    from ...reports.coverage import verdict
    from ...reports.merging import merge
    from ...reports.text import titles

    groups = defaultdict(list)
    for each in map(storage.load, paths):
        groups[msgspec.json.encode([each.implementation, each.contract], order="sorted")].append(each)
    reports = [merge(group) for group in groups.values()]
    earlier = merge([storage.load(path) for path in since]) if since else None
    if len(reports) > 1 and (since or "json" in outputs):
        option = "--since" if since else "--json"
        raise UsageError(f"{option} takes the reports of one implementation, not of {' and '.join(titles(reports))}")
    # Merged JSON may replace one of its parts, since it holds all that the part did.
    files.check_writable(outputs, since)
    files.check_writable({name: path for name, path in outputs.items() if name != "json"}, paths)
    files.deliver(reports, outputs, since=earlier)
    if any(each.new_findings for each in reports):
        return 1
    for name, each in zip(titles(reports), reports, strict=True):
        if verdict(each) != "passed":
            raise UsageError(f"the run of {name} is no pass: {each.stopped or verdict(each)}")
    return 0
