"""`roost gateway test` and `roost gateway import`"""

import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from roost.app import gateway
from roost.app.context import Context
from roost.cli.options import File, Json, span
from roost.cli.output import emit_json, err, out, plain
from roost.errors import UsageError
from roost.grid import mapfile_import
from roost.grid.probe import ProbeStage


def command(
    address: Annotated[
        str | None,
        typer.Argument(metavar="[HOST[:PORT]]", help="A gateway or an alias. By default each of the pool's."),
    ] = None,
    file: File = None,
    token: Annotated[Path | None, typer.Option(metavar="FILE", help="A SciToken or WLCG token.")] = None,
    proxy: Annotated[Path | None, typer.Option(metavar="FILE", help="An X.509 proxy.")] = None,
    vo: Annotated[str | None, typer.Option(help="In a local pool: make a test token for this VO.")] = None,
    cpus: Annotated[int | None, typer.Option(min=1, help="Cores to ask for. By default the route's.")] = None,
    gpus: Annotated[int | None, typer.Option(min=0, help="GPUs to ask for. By default the route's.")] = None,
    timeout: Annotated[str, typer.Option(metavar="SPAN", help="How long the job may wait and run.")] = "10m",
    as_json: Json = False,
) -> None:
    """Send a job as a remote client does, and report each stage from connecting to fetching its output.

    With no credential given, a local pool makes its own; otherwise BEARER_TOKEN_FILE or X509_USER_PROXY is
    used. With HOST it needs no pool file.
    """
    context = Context.find(file) if address else Context.open(file)
    if sum(option is not None for option in (token, proxy, vo)) > 1:
        raise UsageError("--token, --proxy and --vo each choose the credential", "Give one of them.")
    results = []
    job = gateway.ProbeJob(token, proxy, vo, cpus, gpus, span("--timeout", timeout))
    for endpoint, probe in gateway.probes(context, address, job):
        stages = [_show(stage, as_json) for stage in probe.stages()]
        results.append(
            {"gateway": str(endpoint), "ok": stages[-1].ok, "stages": [s._asdict() for s in stages]}
        )
    if as_json:
        emit_json({"gateways": results})
    raise typer.Exit(0 if all(result["ok"] for result in results) else 1)


def import_mapfile(
    mapfile: Annotated[Path, typer.Argument(help="An HTCondor-CE mapfile, or a grid-mapfile.")],
    vo: Annotated[str | None, typer.Option(help="The VO of accounts that no FQAN maps to.")] = None,
) -> None:
    """Print a mapfile's GSI, SSL and SCITOKENS lines as [[grid.mappings]], in their order.

    A line that cannot be carried over is named on stderr, and the status is then 1.
    """
    lines = gateway.read_mapfile(mapfile, vo)
    # TOML is UTF-8, whatever the locale. The first blank line keeps it apart from a file that it is added to.
    sys.stdout.buffer.write("".join(f"\n{mapfile_import.toml(line)}" for line in lines if line.keys).encode())
    for line in lines:
        if line.problem:
            err.print(plain(f"{mapfile}:{line.number}: {'' if line.keys else 'left out: '}{line.problem}"))
    raise typer.Exit(1 if any(line.problem for line in lines) else 0)


def _show(stage: ProbeStage, as_json: bool) -> ProbeStage:
    console = err if as_json else out
    verdict = ("ok    ", "green") if stage.ok else ("FAILED", "bold red")
    console.print(Text.assemble(f"{stage.stage:<13}", verdict, f" {plain(stage.detail)}"))
    for line in stage.evidence:
        console.print(f"  {plain(line)}")
    if stage.fix:
        console.print(Text.assemble(("  fix: ", "bold"), plain(stage.fix)))
    return stage
