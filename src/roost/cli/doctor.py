"""`roost doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from roost.app import doctor, drift
from roost.app.context import Context
from roost.app.own_condor import own_config
from roost.app.remote_roost import findings_of_a_manager
from roost.cli import options
from roost.cli.findings import Ignore, report
from roost.cli.listener import PRINTER
from roost.errors import RoostError
from roost.model.finding import Finding

Files = list[Path] | None


def command(
    file: options.File = None,
    config: Annotated[
        Files,
        typer.Option("--config", metavar="FILE", help="Check this configuration or mapfile. Repeatable."),
    ] = None,
    hosts_file: Annotated[
        Files, typer.Option("--hosts-file", metavar="FILE", help="Check this copy of an /etc/hosts.")
    ] = None,
    ignore: Ignore = None,
    as_json: options.Json = False,
) -> None:
    """Find faults in this host, its HTCondor configuration and the pool. Nothing is changed.

    Hosts that `roost up` configured are compared, over ssh, with what it wrote there.
    With --config or --hosts-file, only those files are checked, as coming from another machine.
    With no pool file, it looks at the pool that your HTCondor configuration points at.
    """
    if config or hosts_file:
        findings, subject = doctor.given_files(config or (), hosts_file or (), PRINTER), "Checked the files"
    elif context := Context.find(file):
        findings, subject = _of_pool(context), f"Checked pool {context.pool.name}"
    else:
        findings, main_file = doctor.without_pool_file(PRINTER), own_config()
        rest = f"{main_file} and its pool" if main_file else "which has no pool file and no HTCondor settings"
        subject = f"Checked this host, {rest}"
    report(list(dict.fromkeys(findings)), ignore, as_json, subject)


def _of_pool(context: Context) -> list[Finding]:
    return [*_where_the_controller_is(context), *drift.of_hosts(context)]


def _where_the_controller_is(context: Context) -> list[Finding]:
    try:
        found = findings_of_a_manager(context, "doctor", PRINTER) if context.is_managed_elsewhere else None
    except RoostError as error:
        return list(doctor.without_manager(context, error, PRINTER))
    return list(doctor.whole_pool(context, PRINTER)) if found is None else found
