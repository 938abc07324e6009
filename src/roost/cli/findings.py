"""How `check`, `why` and `doctor` print their findings, and leave some out."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated

import typer

from roost.cli.output import err, print_findings
from roost.doctor.rules import silence
from roost.model.finding import Finding, Severity
from roost.units import counted

Ignore = Annotated[
    list[str] | None,
    typer.Option(
        "--ignore", metavar="ID", envvar="ROOST_IGNORE", help="Leave out findings with this id. Repeatable."
    ),
]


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
