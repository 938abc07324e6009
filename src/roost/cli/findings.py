"""What `check`, `why` and `doctor` share: finding a pool without needing one, and reporting."""

import os
import pwd
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from roost import engine
from roost.cli.output import err, print_findings
from roost.condor.client import Client
from roost.condor.knobs import NO_CONFIG
from roost.doctor import source
from roost.doctor.rules import silence
from roost.engine import account
from roost.model.finding import Finding, Severity
from roost.units import counted

Ignore = Annotated[
    list[str] | None,
    typer.Option(
        "--ignore", metavar="ID", envvar="ROOST_IGNORE", help="Leave out findings with this id. Repeatable."
    ),
]


def own_config() -> Path | None:
    """The configuration file that HTCondor's tools would read for this user."""
    if named := os.environ.get("CONDOR_CONFIG"):
        return None if named in (str(NO_CONFIG), os.devnull) else Path(named)
    usual = ("/etc/condor/condor_config", "/usr/local/etc/condor_config", "~condor/condor_config")
    return next(filter(source.is_file, map(Path, map(os.path.expanduser, usual))), None)


def own_client(*, fetch: bool = False) -> Client:
    """The user's own HTCondor, with our copy of the tools where they have none."""
    tools = None
    if os.environ.get("ROOST_HTCONDOR") or not shutil.which("condor_submit"):
        tools = engine.find()
        if tools is None and fetch:
            with err.status("Fetching HTCondor, whose own parser reads the files"):
                tools = engine.ensure()
    return with_account(Client(None if own_config() else NO_CONFIG, tools))


def with_account(client: Client) -> Client:
    """The client, made to work for root on a machine that has no account for HTCondor."""
    return replace(client, wrapper=account.wrapper()) if _lacks_account(client) else client


def _lacks_account(client: Client) -> bool:
    """Run by root, HTCondor's tools stop unless they have an account of their own to change to."""
    if (
        os.geteuid() != 0
        or client.config == NO_CONFIG
        or "condor" in (user.pw_name for user in pwd.getpwall())
    ):
        return False
    return "CONDOR_IDS" not in os.environ and client.run("condor_config_val", "CONDOR_IDS").returncode != 0


def report(findings: Sequence[Finding], ignore: list[str] | None, as_json: bool, subject: str = "") -> None:
    """Print, and exit with 1 if there is an error. With a `subject`, a line of totals follows."""
    kept = silence(findings, ignore or ())
    print_findings(kept, as_json)
    tally = Counter(finding.severity for finding in kept)
    if subject and not as_json:
        totals = ", ".join(counted(tally[severity], severity) for severity in Severity if tally[severity])
        err.print(f"{subject}: {totals or 'nothing wrong'}.")
    if tally[Severity.ERROR]:
        raise typer.Exit(1)
