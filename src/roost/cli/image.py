"""`roost image build`."""

from typing import Annotated

import typer

from roost.app import providers
from roost.app.context import Context
from roost.cli import output
from roost.cli.listener import PRINTER
from roost.cli.options import DryRun, File, Yes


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
    build = providers.image_builder(context, group, PRINTER)
    if findings := build.check():
        output.print_findings(findings, console=output.err)
        raise typer.Exit(1)
    for change in build.changes():
        (output.out if dry_run else output.err).print(output.plain(f"will {change}"))
    if dry_run:
        return
    output.confirm("Build the image?", yes)
    for name in providers.build_image(context, build):
        output.out.print(name)
