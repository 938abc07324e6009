"""`roost serve`."""

from typing import Annotated

import typer

from roost.app import serve
from roost.cli.options import File
from roost.errors import UsageError
from roost.poolfile.web import ListenAddress


def command(
    file: File = None,
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Serve the page here, whatever the pool file says."),
    ] = None,
) -> None:
    """Run the controller, its web page and its metrics in the foreground, until Ctrl-C or SIGTERM.

    `roost up` starts this for you in the background; `roost up --no-controller` leaves it to you. The log
    goes to stderr. Jobs and nodes carry on when it stops.
    """
    try:
        endpoint = None if listen is None else ListenAddress.parse(listen)
    except ValueError as error:
        raise UsageError(f"--listen: {error}") from None
    serve.until_stopped(file, endpoint)
