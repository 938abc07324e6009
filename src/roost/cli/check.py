"""`roost check`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from roost.app import check
from roost.app.context import Context
from roost.cli import options
from roost.cli.findings import Ignore, report
from roost.cli.listener import PRINTER
from roost.cli.output import err, out, plain, print_error
from roost.doctor.submit.check import Checker
from roost.errors import RoostError, StateUnavailable
from roost.model.finding import Finding
from roost.units import counted


def command(
    files: Annotated[
        list[Path], typer.Argument(metavar="SUBMIT_FILE...", help="Submit files, or DAG files.")
    ],
    file: options.File = None,
    fix: Annotated[
        bool, typer.Option("--fix", help="Rewrite what can be mended without changing the jobs.")
    ] = False,
    dry_run: options.DryRun = False,
    ignore: Ignore = None,
    as_json: options.Json = False,
) -> None:
    """Find faults in submit files, without submitting them or running any command that they name.

    With a pool file, or an HTCondor configuration, the jobs are also compared with the pool's machines.
    A comment `# roost: ignore ID` silences a kind of finding for its file.
    """
    findings: list[Finding] = []
    with check.checker(Context.find(file), findings, PRINTER) as checker:
        for path in files:
            if fix:
                _fix(path, checker, dry_run, as_json)
            findings += checker.file(path)
    report(list(dict.fromkeys(findings)), ignore, as_json, f"Checked {counted(len(files), 'file')}")


def _fix(path: Path, checker: Checker, dry_run: bool, as_json: bool) -> None:
    try:
        result = check.mend(path, checker, dry_run=dry_run)
    except StateUnavailable:
        raise
    except RoostError as error:
        print_error(RoostError(f"{path} was left as it is: {error.message}", error.fix))
        return
    if result is None:
        return
    for line in result.diff:
        style = {"+": "green", "-": "red", "@": "cyan"}.get(line[0], "")
        (err if as_json else out).print(Text(plain(line), style))
    proof = (
        f": HTCondor makes the same {counted(result.jobs, 'job')} from both versions" if result.jobs else ""
    )
    err.print(plain(f"{'Would rewrite' if dry_run else 'Rewrote'} {path}{proof}."))
