"""A DAG: the nodes that failed, and those that they hold back."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from roost.condor.inquiry import DONE, HELD, IDLE, REMOVED, JobKind, PlainAd
from roost.condor.job_history import failed
from roost.doctor import dag_file, source
from roost.doctor.sandbox.contents import sandbox_of
from roost.doctor.scan import brief
from roost.doctor.why.ended import ENDED, ended
from roost.doctor.why.facts import Case
from roost.doctor.why.loops import RESTART_LOOP
from roost.doctor.why.program import FAILED, ending, listing
from roost.doctor.why.running import NOTHING_WAITS
from roost.model.finding import Finding, Rule, Severity

NODES_FAILED = Rule(
    "dag-nodes-failed", Severity.ERROR, "Nodes of a DAG have failed, and hold back their children."
)

IS_DAGMAN = 'JobUniverse == 7 && regexp("condor_dagman$", Cmd)'
_LOG_BYTES = 2**23
_NODES_SHOWN = 8
_FAILURES = (
    re.compile(r"Node (?P<node>\S+) (?P<what>job) proc \S+ (?P<how>failed with .*?)\.?$"),
    re.compile(r"(?P<what>PRE Script|POST Script) of [Nn]ode (?P<node>\S+) (?P<how>(failed|died) .*?)\.?$"),
)
_MENDED = re.compile(r"Retrying node (\S+)|POST Script of [Nn]ode (\S+) completed successfully")
_COUNTS = re.compile(r" *(\d+)(?: +\d+){6,} *")
_ERROR = re.compile(r"(\.\.\. )?ERROR\b(?!: the following)|From submit: ")


@dataclass
class _DagmanLog:
    """What DAGMan has logged of one run."""

    failures: dict[str, str] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    """Those that belong to no node."""
    done: int = 0
    """The count in DAGMan's ad may be minutes older."""


def is_dagman(job: PlainAd) -> bool:
    return job.number("JobUniverse") == 7 and job.text("Cmd").endswith("condor_dagman")


def _dag_path(job: PlainAd) -> Path:
    sandbox = sandbox_of(job)
    return sandbox.directory / dag_file.after("-dag", sandbox.arguments)


def _logged(job: PlainAd) -> _DagmanLog:
    runs = source.tail(Path(f"{_dag_path(job)}.dagman.out"), _LOG_BYTES).split("** condor_scheduniv_exec.")
    # The log may be longer than what is read, and then its start belongs to a run whose number is cut off.
    own = [run for run in runs if run.startswith(f"{job.job_id} ")] or runs[: len(runs) == 1]
    run, submitting = _DagmanLog(), ""
    for line in (re.sub(r"^[\d/]+ [\d:.]+ ", "", line) for line in "".join(own[-1:]).splitlines()):
        if failure := next(filter(None, (pattern.match(line) for pattern in _FAILURES)), None):
            run.failures[failure["node"]] = (
                f"its {failure['what'].replace('Script', 'script')} {failure['how']}"
            )
        elif mended := _MENDED.match(line):
            run.failures.pop(mended[1] or mended[2], None)
        elif begun := re.match(r"Submitting HTCondor Node (\S+)", line):
            submitting, run.errors = begun[1], []
            run.failures.pop(submitting, None)
        elif re.match(r"(Node|Job) submit (failed|try)", line):
            run.failures[submitting] = f"it could not be submitted ({brief(' '.join(run.errors), 300)})"
            run.errors = []
        elif counts := _COUNTS.fullmatch(line):
            run.done = int(counts[1])
        elif _ERROR.match(line):
            run.errors.append(line)
    return run


def overview(case: Case, others: Sequence[JobKind]) -> list[Finding]:
    """`others` are the jobs that are explained beside it."""
    job, path, run = case.job, _dag_path(case.job), _logged(case.job)
    status, name = job.number("JobStatus"), f"DAG {job.number('ClusterId')} ({path.name})"
    mine = [kind.job for kind in others if kind.job.number("DAGManJobId") == job.number("ClusterId")]
    if not run.failures and job.number("DAG_NodesFailed"):
        lost = (each for each in mine if each.number("JobStatus") == DONE and failed(each))
        run.failures = {each.text("DAGNodeName"): f"its job {ending(each)}" for each in lost}
    done = f"Nodes done: {max(run.done, job.number('DAG_NodesDone')):,} of {job.number('DAG_NodesTotal'):,}."
    held = [each.text("DAGNodeName") for each in mine if each.number("JobStatus") == HELD]
    evidence = (done, *_blocked(path, list(run.failures), "failed"), *_blocked(path, held, "are held"))
    errors = tuple(f"{path.name}.dagman.out: {brief(line, 300)}" for line in run.errors[-3:])
    if status == REMOVED:
        return ended(case)
    if run.failures:
        failures = (f"{node}: {how}." for node, how in list(run.failures.items())[:_NODES_SHOWN])
        message = (
            f"{name} {'has stopped' if status == DONE else 'cannot finish'}: "
            f"{listing(list(run.failures))} failed."
        )
        fix = (
            "Mend those nodes; once it has stopped, "
            f"`condor_submit_dag {path.name}` runs only what is not done."
        )
        return [NODES_FAILED(message, fix, evidence=(*failures, *evidence))]
    if ending(job) and status in (DONE, IDLE):
        rule, more = (FAILED, "") if status == DONE else (RESTART_LOOP, " and waits to be started again")
        fix = (
            f"`roost check {path.name}` looks for faults in the file; "
            f"{path.name}.dagman.out has the whole run."
        )
        return [rule(f"{name}: DAGMan {ending(job)}{more}.", fix, evidence=(*errors, *case.printed(), done))]
    if status == DONE:
        return [
            ENDED(
                f"{name} finished {case.since('EnteredCurrentStatus')} ago.",
                "Nothing is wrong.",
                evidence=(done,),
            )
        ]
    fix = "It goes on once the held jobs are released." if held else "Nothing is wrong there."
    return [
        NOTHING_WAITS(
            f"{name} has been running for {case.since('EnteredCurrentStatus')}.", fix, evidence=evidence
        )
    ]


def _blocked(path: Path, nodes: list[str], state: str) -> Iterator[str]:
    text = source.read(path) if nodes and source.is_file(path) else None
    if isinstance(text, source.Source) and (waiting := dag_file.read(text, path.parent).descendants(nodes)):
        yield f"Blocked by the nodes that {state} ({listing(nodes)}): {listing(waiting)}."
