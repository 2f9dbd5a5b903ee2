"""`nnconform serve`."""

import click

from . import options


@click.command()
@options.implementation
def serve(implementation: str, options: dict[str, str]) -> int:
    """Speak the wire protocol for an implementation."""
    from ...impl import host
    from ...impl.target import Target

    return host.serve(Target(implementation, options))
