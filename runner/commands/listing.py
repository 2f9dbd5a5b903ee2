"""`nnconform list`."""

import click

from . import options


@click.command("list")
@click.argument("what", type=click.Choice(["ops", "params", "rules", "implementations", "faults"]), default="ops")
@click.option("--op", "ops", multiple=True, metavar="NAME", help="Only this operator's.")
@options.contract
def listing(what: str, ops: tuple[str, ...], contract: str | None) -> int:
    """List operators, their params or rules, implementations, or the reference's faults."""
    from tabulate import tabulate

    from ...conformance import contracts
    from ...conformance.codec import encode
    from ...conformance.ops import OPERATORS, operator
    from ...conformance.planner.invariants import INVARIANTS
    from ...impl.reference.faults import FAULTS
    from ...impl.reference.planner.bugs import PLAN_FAULTS
    from ...impl.target import registered
    from ...reports.text import printable

    rules = contracts.contract(contract or contracts.DEFAULT_CONTRACT)
    chosen = [operator(name) for name in ops or OPERATORS if name != "plan"]
    plan = not ops or "plan" in ops
    if what == "ops":
        headers = ["op", "rules", "kernel", "dtypes"]
        rows = [
            [op.name, len(rules.rules(op.name)), "yes" if op.kernel else "validate-only", " ".join(op.dtypes)]
            for op in chosen
        ]
    elif what == "params":
        headers, rows = ["op", "name", "default", "values"], []
        for op in chosen:
            for name, default in op.params().items():
                values = " ".join(value for value in op.modes.get(name, ()) if isinstance(value, str))
                rows.append([op.name, name, encode(default).decode(), values])
            rows += [[op.name, name, "absent", "a constant tensor"] for name in op.constants]
    elif what == "rules":
        headers = ["op", "rule", "else", "fires", "what must hold"]
        rows = [[op.name, r.name, r.verdict, r.fires, r.about] for op in chosen for r in rules.rules(op.name)]
        rows += [["plan", each.name, "fail", "alone", each.about] for each in INVARIANTS["nnapi"] if plan]
    elif what == "faults":
        headers = ["fault", "ops", "what goes wrong"]
        rows = [[f.name, " ".join(f.ops), f.about] for f in FAULTS.values() if not ops or set(ops) & set(f.ops)]
        rows += [[name, "plan", bug.__doc__] for name, bug in PLAN_FAULTS.items() if plan]
    else:
        headers, rows = ["name", "adapter"], sorted(registered().items())
    click.echo(printable(tabulate(rows, headers, disable_numparse=True)))
    return 0
