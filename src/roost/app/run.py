"""`run`: a submit file to its end, on a local pool that is started for it if need be."""

import contextlib
import re
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from roost.app import this_machine
from roost.app.context import GENERATED_FILE, Context
from roost.app.init import example_text
from roost.app.runs.lease import PoolLease, undisturbed
from roost.app.watch import Headway, RunOutcome, Watch
from roost.condor import progress
from roost.controller import supervisor
from roost.doctor.submit import dag
from roost.errors import RoostError, UsageError
from roost.places.listener import SILENT, Listener
from roost.render.knob import has_macro, string, text
from roost.state import write_file
from roost.this_machine.local_tools import bin_dir

_MOST_JOBS_NAMED = 10


def to_the_end(
    submit_file: Path, context: Context | None, show: Callable[[Headway], None], listener: Listener = SILENT
) -> RunOutcome:
    """With no `context`, the pool is the size of this machine. An interruption removes the jobs."""
    if not submit_file.is_file():
        raise RoostError(f"{submit_file}: no such submit file", "Check the path.")
    context = context or _generated_pool()
    if not context.pool.local:
        raise UsageError(
            f"pool {context.pool.name} is not on this machine",
            "Use condor_submit on one of its submit hosts, or run this in a directory with no pool file.",
        )
    this_machine.refuse_to_start(context.pool, context.state, context.file)
    if submit_file.suffix.lower() == ".dag" and has_macro(path := submit_file.absolute()):
        raise UsageError(f"DAGMan would expand the $(...) in {path}", "Use a folder with no $ in its name.")
    with (
        PoolLease(context, listener),
        tempfile.TemporaryDirectory(dir=context.state.root, prefix="run-") as scratch,
    ):
        log, keep = Path(scratch) / "events", False
        try:
            cluster, logs = _submit(context, submit_file.absolute(), log, listener)
            supervisor.wake(context.state.root)
            with context.batch() as batch:
                outcome = Watch(context, batch, cluster, logs, show).follow()
                stuck = batch.bindings.call(progress.unfinished, cluster, _MOST_JOBS_NAMED)
            # Jobs that are held on a pool that stays up are worth keeping: they can be released.
            keep = not this_machine.is_borrowed(context.state)
            _report(context, outcome, stuck, cluster if keep else None, listener)
        finally:
            if not keep:
                # By our log, since Ctrl-C may come before the cluster's id does. DAGMan takes its jobs along.
                ours = f"regexp({string(Path(scratch).name)}, DAGManNodesLog)"
                with undisturbed(), contextlib.suppress(RoostError):
                    context.client.run("condor_rm", "-constraint", ours)
    return outcome


def _generated_pool() -> Context:
    write_file(GENERATED_FILE, example_text("local"))
    write_file(GENERATED_FILE.with_name(".gitignore"), "*\n")
    return Context.open(GENERATED_FILE)


def _submit(context: Context, path: Path, log: Path, listener: Listener) -> tuple[int, list[Path]]:
    """The cluster, and logs with its events. Ours leaves the user's own `log` alone."""
    logs, tool, arguments = [log], "condor_submit", ["-append", f"dagman_log = {text(log)}", str(path)]
    if path.suffix.lower() == ".dag":
        # As with a submit file, running it again starts afresh.
        logs, tool, arguments = [Path(f"{path}.nodes.log"), log], "condor_submit_dag", ["-force", *arguments]
        logs[0].unlink(missing_ok=True)
        if dag.belongs_in_its_folder(path):
            arguments.insert(0, "-usedagdir")
    done = subprocess.run(
        [bin_dir(context.state) / tool, *arguments],
        env={**context.client.environment(), **context.tool_environment()},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
    )
    found = re.search(r"(\d+) job\(s\) submitted to cluster (\d+)", done.stdout)
    # Its warnings are worth passing on; its advice to run another tool is not.
    said = "\n".join(
        line for line in done.stderr.splitlines() if line.strip() and "condor_watch_q" not in line
    )
    if done.returncode or not found:
        raise RoostError(
            f"{path.name} was not submitted:\n{said or done.stdout}", f"Try `roost check {path.name}`."
        )
    if said:
        listener.say(said)
    listener.say(f"Submitted {path.name} as cluster {found[2]}")
    return int(found[2]), logs


def _report(
    context: Context, outcome: RunOutcome, stuck: list[tuple[str, str]], kept: int | None, listener: Listener
) -> None:
    """While the pool is still there to be asked why."""
    for job, fault in list(outcome.failures.items())[:_MOST_JOBS_NAMED]:
        listener.say(f"Job {job} {fault}.")
    for job, reason in stuck:
        listener.say(f"Job {job} is held: {reason}" if reason else f"Job {job} cannot run: {outcome.why}")
    if stuck:
        from roost.app.why import explain

        with contextlib.suppress(RoostError):
            listener.found(explain(context, [job for job, _ in stuck]))
    listener.say(outcome.summary())
    if stuck and kept:
        listener.say(f"They are still in the queue; `roost exec -- condor_rm {kept}` removes them.")
