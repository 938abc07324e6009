"""`roost run` and `roost wait`."""

import os
import signal
import sys
from collections import Counter
from typing import Annotated

import typer

from roost.app import run
from roost.app.context import Context
from roost.app.runs import request as requests
from roost.app.runs.result import RunListener, RunResult
from roost.cli import options
from roost.cli.output import emit_json, out
from roost.cli.run_display import RunPrinter, finish
from roost.units import counted, format_mib


def command(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SUBMIT_FILE] [NAME=VALUE]... [-- COMMAND...]",
            help="A submit file, or a DAG that ends in .dag; values for it; or a command.",
        ),
    ] = None,
    append: Annotated[
        list[str] | None,
        typer.Option(
            "--append", "-a", "-append", metavar="LINE", help="Add a line before `queue`. Repeatable."
        ),
    ] = None,
    detach: Annotated[
        bool, typer.Option("--detach", help="Submit and return; `roost wait` follows it.")
    ] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Run only the jobs that failed or never ended last time.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would be submitted.")] = False,
    file: options.File = None,
    as_json: options.Json = False,
) -> None:
    """Run a submit file, a DAG or a command to its end, and exit 1 if any job failed, was held or cannot run.

    A local pool that is down is started first, and stopped afterwards. With no pool file, the pool is the
    size of this machine. As with condor_submit, paths in the file are relative to the current directory.
    A DAG whose submit files are beside it, and not here, runs in its own folder. A command's output and exit
    status become this one's. Ctrl-C removes the jobs; a terminal that closes detaches the run.
    """
    context = Context.find(file)
    request = requests.from_words(*_around_dashes(words or []), append or ())
    if resume and not (words or append):
        request = run.last_request(context)
    with RunPrinter(as_json) as printer:
        if dry_run:
            planned = run.dry_run(request, context, printer, resuming=resume)
            emit_json(planned.as_json()) if as_json else _show_plan(planned)
            return
        _leave_on_hangup(printer)
        result = run.run(request, context, printer, detach=detach, resuming=resume)
    if printer.leaving.is_set() and not (detach or result.wall_s):
        raise typer.Exit(128 + signal.SIGHUP)
    finish([result], as_json)


def wait(
    jobs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[JOB]...", help="A cluster or a job of each run. By default, those not yet reported."
        ),
    ] = None,
    file: options.File = None,
    as_json: options.Json = False,
) -> None:
    """Follow a detached run, and end as `run` would have, also once its pool has stopped.

    Ctrl-C ends only the waiting.
    """
    with RunPrinter(as_json) as printer:
        results = run.wait(Context.find(file), jobs or (), printer)
    finish(results, as_json)


def _around_dashes(words: list[str]) -> tuple[list[str], list[str]]:
    """The parser drops the `--`, so its place is found in the command line."""
    given = sys.argv[sys.argv.index("run") :]
    before = len(words) - len(given[given.index("--") + 1 :]) if "--" in given else len(words)
    return words[:before], words[before:]


def _leave_on_hangup(listener: RunListener) -> None:
    def leave(*_: object) -> None:
        listener.leaving.set()
        for stream in (sys.stdout, sys.stderr):  # A terminal that has gone fails every write.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())

    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # As under nohup.
        signal.signal(signal.SIGHUP, leave)


def _show_plan(planned: RunResult) -> None:
    if dag := planned.dag:
        out.print(f"Would run {dag.to_do:,} of the DAG's {counted(dag.total, 'node')}.")
        return
    skipped = f"; {planned.skipped:,} succeeded before" * bool(planned.skipped)
    out.print(f"Would submit {counted(len(planned.jobs), 'job')}{skipped}.")
    sizes = Counter((job.request_cpus, job.request_memory_mib, job.request_gpus) for job in planned.jobs)
    for (cpus, memory_mib, gpus), count in sizes.most_common(10):
        if cpus and memory_mib:
            with_gpus = f", {counted(gpus, 'GPU')}" * bool(gpus)
            out.print(f"  {count:,} with {counted(cpus, 'core')}, {format_mib(memory_mib)}{with_gpus}")
