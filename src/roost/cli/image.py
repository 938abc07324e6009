from typing import Annotated

import typer

from roost.cli import output
from roost.cli.context import Context
from roost.cli.options import DryRun, File, Yes
from roost.errors import UsageError
from roost.poolfile.fields import nearest
from roost.state import projects


def command(
    group: Annotated[str, typer.Argument(metavar="GROUP", help="A group in a cloud.")],
    file: File = None,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Bake an image with HTCondor and the group's `setup` script applied, and print its name.

    New nodes of the group boot from it, and so install nothing. It holds no secret. The VM that it is made
    on is deleted whether or not the build succeeds.
    """
    context = Context.open(file)
    name = group.strip().lower()
    provided = [name for name, group in context.pool.groups.items() if group.provider]
    provider = context.pool.provider_of(name) if name in provided else None
    build = provider and context.drivers[provider.type].image_builder(name, _say)
    if not build:
        fix = (
            nearest(name, provided) if provided and not provider else "only a cloud's machines boot from one"
        )
        raise UsageError(f"the pool has no group {name} that boots from an image", fix[0].upper() + fix[1:])
    if findings := build.check():
        output.print_findings(findings, console=output.err)
        raise typer.Exit(1)
    for change in build.changes():
        (output.out if dry_run else output.err).print(output.plain(f"will {change}"))
    if dry_run:
        return
    output.confirm("Build the image?", yes)
    context.state.create()
    projects.enter(context.pool, context.state)
    for name in build.run():
        output.out.print(name)


def _say(line: str) -> None:
    output.err.print(output.plain(line))
