from typing import Annotated

import typer

from roost.cli import output
from roost.cli.context import Context
from roost.cli.options import DryRun, File, Yes
from roost.providers.gce.deploy.image import ImageBuild
from roost.state import projects


def command(
    group: Annotated[str, typer.Argument(metavar="GROUP", help="A group on Compute Engine.")],
    file: File = None,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Bake an image with HTCondor and the group's `gce.setup` script applied, and print its name.

    New nodes of the group boot from it, and so install nothing. It holds no secret. The VM that it is made
    on is deleted whether or not the build succeeds.
    """
    context = Context.open(file)
    build = ImageBuild(context.pool, context.state, group.strip().lower(), _say)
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
