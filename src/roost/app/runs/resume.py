"""Which jobs a resumed run can leave out."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path

from roost.app.runs.record import StoredRun
from roost.app.runs.request import RunRequest
from roost.app.runs.tally import JobTally
from roost.condor.bindings import Bindings
from roost.condor.submission import PlannedJob
from roost.doctor import dag_file, source
from roost.model.job_result import DagCounts, JobState
from roost.places.listener import Listener
from roost.units import counted


def earlier_run(runs: Sequence[StoredRun], request: RunRequest) -> StoredRun | None:
    """The latest with the same file; if that was run with several sets of NAME=VALUE, with these."""
    same = [run for run in runs if run.cluster and run.request.is_same_work(request)]
    alike = [run for run in same if sorted(run.request.assignments) == sorted(request.assignments)]
    return next(reversed(alike or same), None)


def succeeded(
    earlier: StoredRun, planned: Sequence[PlannedJob], count: int, bindings: Bindings, listener: Listener
) -> list[int]:
    """The process numbers of the jobs that succeeded then, and are the same jobs now."""
    tally = JobTally(earlier, bindings)
    tally.read_logs()  # Not its result: a held job may have been released since.
    done = {job.process for job in tally.jobs.values() if job.state is JobState.SUCCEEDED}
    done = {number for number in (*done, *earlier.submission.skipped) if number < count}
    then = earlier.submission.identities if earlier.request.file else {}
    changed = {
        number for job in planned if then.get(number := job.result.process, job.identity) != job.identity
    } & done
    if changed:
        listener.say(
            f"Running {counted(len(changed), 'job')} again, whose arguments or files are not as before."
        )
    return sorted(done - changed)


def rescue_file(dag: Path) -> Path | None:
    """The newest of the files in which DAGMan has noted the nodes that are done."""
    return max(dag.parent.glob(f"{glob.escape(dag.name)}.rescue[0-9][0-9][0-9]"), default=None)


def _dag_is_done(dag: Path, earlier: StoredRun | None) -> bool:
    """DAGMan leaves the old rescue file when it succeeds, and would go on from that again."""
    if earlier is None or not (result := earlier.result()) or not result.ok:
        return False
    return all(path.stat().st_mtime < earlier.submission.began for path in (dag, rescue_file(dag)) if path)


def dag_counts(request: RunRequest, earlier: StoredRun | None, *, resuming: bool) -> DagCounts:
    """The nodes in the DAG's own file, and those of them that a resumed run would pass over."""
    text = source.read(request.path)
    total = max(
        1, len(dag_file.read(text, request.directory).steps) if isinstance(text, source.Source) else 0
    )
    if resuming and _dag_is_done(request.path, earlier):
        return DagCounts(total, done=total)
    rescue = rescue_file(request.path) if resuming else None
    done = set(re.findall(rb"(?m)^DONE (\S+)$", rescue.read_bytes())) if rescue else ()
    # A node of a splice is not among those counted, and a FINAL node always runs again.
    return DagCounts(total, done=min(total - 1, sum(b"+" not in name for name in done)))
