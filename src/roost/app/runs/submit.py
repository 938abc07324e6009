"""Handing a run to condor_submit or condor_submit_dag, and taking it back."""

import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from roost.app.runs.record import StoredRun
from roost.app.runs.request import RunRequest
from roost.condor import submission
from roost.condor.bindings import Bindings
from roost.condor.client import Client
from roost.condor.submission import PlannedJob
from roost.doctor.submit import dag
from roost.errors import RoostError, UsageError
from roost.places.listener import Listener
from roost.render.knob import string, text

# What finds a command's programs and libraries. The rest may hold secrets, which the history would keep.
_PASSED_ON = "PATH HOME USER LANG LC_* TZ VIRTUAL_ENV CONDA_PREFIX PYTHONPATH LD_LIBRARY_PATH"
_NUMBERS_TO_A_LINE = 10_000
_NOISE = re.compile("condor_watch_q|Renaming rescue DAGs")
_DRY_RUN_S = 3600


def submit(
    run: StoredRun, client: Client, environment: dict[str, str], listener: Listener, *, rescue: bool
) -> int:
    """Returns the cluster. With `rescue`, a DAG goes on from its rescue file."""
    request, queue = run.request, run.submission.queue
    ours = [f"My.RoostRun = {string(run.home.name)}", *([] if queue else [f"dagman_log = {text(run.log)}"])]
    if request.is_dag:
        if queue:
            raise UsageError(
                "DAGMan needs its files on the submit host", f"Log in to {queue}, and run it there."
            )
        tool, arguments = (
            "condor_submit_dag",
            [*_appending([*request.appended, *ours]), *_dag(request, rescue)],
        )
        environment = environment | {
            "_CONDOR_DAGMAN_DEFAULT_NODE_LOG": text(run.dag_log("@(CLUSTER)")),
            "_CONDOR_DAGMAN_QUEUE_UPDATE_INTERVAL": "2",  # Else its counts of nodes are minutes old.
        }
    else:
        tool, lines = "condor_submit", [*ours, *_skipping(run.submission.skipped)]
        arguments = [
            *(["-remote", queue] if queue else []),
            *_arguments(request, run.home, lines, bool(queue)),
        ]
    assert client.engine
    done = subprocess.run(
        [*client.wrapper, client.engine.program(tool), *arguments],
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        cwd=request.directory,
        start_new_session=True,  # A terminal that closes must not stop it half way.
    )
    found = re.search(r"job\(s\) submitted to cluster (\d+)", done.stdout)
    _pass_on(done, request, listener, refused=not found)
    assert found
    return int(found[1])


def plan(
    request: RunRequest, client: Client, bindings: Bindings, listener: Listener, like: StoredRun | None
) -> tuple[list[PlannedJob], int]:
    """The jobs that a submit file or command would make, and their number, which a factory alone reports.

    They get the cluster id of `like`, so that they compare with its jobs.
    """
    with tempfile.TemporaryDirectory(prefix="roost-") as scratch:
        ads, cluster = Path(scratch, "ads"), like.cluster if like else 1
        arguments = [f"-dry-run:cluster={cluster},full", str(ads), "-terse", "-disable"]
        arguments += _arguments(request, Path(scratch), [], spooled=False)
        done = client.run("condor_submit", *arguments, cwd=request.directory, timeout=_DRY_RUN_S)
        _pass_on(done, request, listener, refused=False)
        jobs = bindings.call(
            submission.planned, ads, bool(like and like.submission.queue), timeout=_DRY_RUN_S
        )
    last = re.search(r"^\d+\.0 - \d+\.(\d+)", done.stdout, re.MULTILINE)
    return jobs, int(last[1]) + 1 if last else len(jobs)


def withdraw(run: StoredRun, client: Client) -> None:
    """By our mark, since Ctrl-C may come before the cluster's id does. DAGMan takes its jobs along."""
    client.run("condor_rm", "-constraint", f"RoostRun =?= {string(run.home.name)}")


def _arguments(request: RunRequest, home: Path, lines: Sequence[str], spooled: bool) -> list[str]:
    file = request.directory / request.file if request.file else _describe_command(request, home, spooled)
    # A command has no file of its own in which a NAME=VALUE could be overridden.
    first, last = (request.assignments, ()) if request.file else ((), request.assignments)
    return [*first, *_appending([*last, *request.appended, *lines]), str(file)]


def _appending(lines: Sequence[str]) -> list[str]:
    return [word for line in lines for word in ("-append", line)]


def _dag(request: RunRequest, rescue: bool) -> Iterator[str]:
    yield "-update_submit" if rescue else "-force"
    if dag.belongs_in_its_folder(request.path):
        yield "-usedagdir"
    # Relative, since DAGMan would expand a $(...) in the folder's name.
    relative = os.path.relpath(request.path.parent.resolve() / request.path.name, request.directory)
    yield f"./{relative}" if relative.startswith("-") else relative


def _skipping(done: Sequence[int]) -> Iterator[str]:
    """Every job is queued under its old number, so `$(Process)` holds; those that are done never start."""
    if not done:
        return
    gaps = sorted(set(range(max(done))) - set(done))
    listed = min(gaps, done, key=len)
    # One argument may be only so long.
    starts = range(0, len(listed), _NUMBERS_TO_A_LINE)
    for start in starts:
        yield f"roost_{start} = {','.join(map(str, listed[start : start + _NUMBERS_TO_A_LINE]))}"
    member = f"member($(Process), {{{','.join(f'$(roost_{start})' for start in starts)}}})"
    is_done = member if listed is done else f"$(Process) <= {max(done)} && !{member}"
    yield f"roost_done = ifThenElse({is_done}, 1, 0)"
    yield "noop_job = $INT(roost_done) == 1"
    # The mark alone does not keep the schedd from starting them.
    yield "requirements = ($(requirements:true)) && !MY.IsNoopJob"
    yield "skip_filechecks = true"  # Checking an output file empties it.


def _describe_command(request: RunRequest, home: Path, spooled: bool) -> Path:
    """A script carries the words, since no quoting gets every one of them through a submit file."""
    script, file = home / "command.sh", home / "command.sub"
    script.write_bytes(os.fsencode(f"#!/bin/sh\nexec {shlex.join(request.command)}\n"))
    script.chmod(0o700)
    # They are sent only if the node does not share this machine's files.
    inputs = dict.fromkeys(word for word in request.command if _can_be_sent(word, request.directory))
    commands = {
        "executable": text(script),
        "batch_name": re.sub(r"[^\w.+-]", "_", request.name),
        "getenv": _PASSED_ON,
        "should_transfer_files": "yes" if spooled else "if_needed",
        "transfer_input_files": ", ".join(inputs),
        "preserve_relative_paths": "true",
        "output": text(home / "stdout"),
        "error": text(home / "stderr"),
    }
    file.write_bytes(
        os.fsencode("".join(f"{name} = {value}\n" for name, value in commands.items()) + "queue\n")
    )
    return file


def _can_be_sent(word: str, directory: Path) -> bool:
    plain = re.fullmatch(r"[\w.+-][\w./+-]{0,200}", word) and ".." not in word
    return bool(plain) and (directory / word).is_file()


def _pass_on(
    done: subprocess.CompletedProcess[str], request: RunRequest, listener: Listener, *, refused: bool
) -> None:
    # Its warnings are worth passing on; its advice to run another tool is not.
    said = "\n".join(line for line in done.stderr.splitlines() if line.strip() and not _NOISE.search(line))
    if done.returncode or refused:
        fix = (
            f"Try `roost check {request.name}`."
            if request.file
            else "Mend the -a lines and NAME=VALUE words."
        )
        raise RoostError(f"{request.name} was not submitted:\n{said or done.stdout}", fix)
    if said:
        listener.say(said)
