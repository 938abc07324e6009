"""The jobs that a submit file would queue, as condor_submit itself makes them."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

from roost.condor.adverts import Prospect
from roost.condor.bindings import Bindings
from roost.condor.dry_run import DryRun, Message
from roost.doctor.source import LARGEST_FILE_BYTES, Source
from roost.doctor.submit import gather, script
from roost.doctor.submit.facts import command_of
from roost.doctor.submit.queue import QueueStatement
from roost.model.statements import Statement
from roost.simulator import job_ads
from roost.simulator.trace import MOST_JOBS, BadTrace, Trace, opened
from roost.units import format_mib

_SAMPLE = 1000
"""A longer `queue N` is taken to repeat its first jobs."""
_MOST_LISTED = 20_000


def read(
    path: Path, runner: DryRun, bindings: Bindings, prospects: Sequence[Prospect], run_s: float, match: bool
) -> Trace:
    """Every job is submitted at once, and runs for `run_s`."""
    return read_text(text_of(path), {}, runner, bindings, prospects, run_s, match)


def read_text(
    source: Source,
    variables: Mapping[str, str],
    runner: DryRun,
    bindings: Bindings,
    prospects: Sequence[Prospect],
    run_s: float,
    match: bool,
) -> Trace:
    """`variables` are those that a DAG gives to the node."""
    path = Path(source.name)
    reading, counts = _counted(source, variables, runner)
    total, queues = sum(counts.values()), {statement: reading.queues[statement] for statement in counts}
    if not total:
        raise BadTrace(f"{path}: queues no job")
    if total > MOST_JOBS:
        raise BadTrace(f"{path}: more than {MOST_JOBS:,} jobs, the limit")
    sampled = total > _SAMPLE and [queue.mode for queue in queues.values()] == [""]
    if sampled:
        queues = dict.fromkeys(queues, QueueStatement(str(_SAMPLE)))
    elif total > _MOST_LISTED:
        limit = f"only a lone `queue N` may have more than {_MOST_LISTED:,} jobs"
        raise BadTrace(f"{path}: {limit}", "Write `queue N` in a copy of the file.")
    # The program need not be on this machine.
    reading.refused.update(each for each in reading.statements if command_of(each) == "executable")
    text = script.queuing(reading.usable, queues, whole=True)
    outcome = runner.jobs(text.text, timeout=120)
    if fatal := next((message for message in outcome.messages if message.fatal), None):
        raise _refusal(path, fatal, text.origin(fatal))
    sources = [(1, {**job, "qdate": "0", "committedtime": repr(run_s)}) for job in outcome.jobs]
    trace = bindings.call(job_ads.from_ads, path, sources, prospects, match, timeout=600)
    if sampled and trace.jobs:
        trace.mismatches = {why: jobs * total // len(trace.jobs) for why, jobs in trace.mismatches.items()}
        trace.jobs = list(itertools.islice(itertools.cycle(trace.jobs), total))
    return trace


def text_of(path: Path) -> Source:
    with opened(path) as file:
        text = file.read(LARGEST_FILE_BYTES + 1)
    if len(text) > LARGEST_FILE_BYTES:
        raise BadTrace(
            f"{path}: more than {format_mib(LARGEST_FILE_BYTES / 2**20)}, the limit for a submit file"
        )
    return Source(str(path), text)


def _counted(
    source: Source, variables: Mapping[str, str], runner: DryRun
) -> tuple[gather.SubmitReading, dict[Statement, int]]:
    """The file as `roost check` reads it, which runs no command, and each queue statement's jobs."""
    path, reading = Path(source.name), gather.begin(source, runner, variables)
    settled = reading.settle()
    # The one on line 0 is not the user's.
    sizes = {each: reading.sizes(each) or (0, 0) for each in reading.queues if each.line}
    for finding in reading.findings:
        place = f"{finding.file}: line {finding.line}"
        if finding.id == gather.NOT_RUN.id:
            fix = "A simulation runs nothing. Put the command's output in a file, and name that."
            raise BadTrace(f"{place}: this runs a command, or reads standard input", fix)
        raise BadTrace(f"{place}: {finding.message}", finding.fix)
    if reading.messages or not settled:
        raise _refusal(path, *reading.messages[0])
    return reading, {each: jobs * items for each, (jobs, items) in sizes.items() if jobs * items}


def _refusal(path: Path, message: Message, origin: Statement | None) -> BadTrace:
    place = f"{origin.file}: line {origin.line}" if origin else path
    problem = message.text or "condor_submit cannot read this"
    return BadTrace(f"{place}: {problem}", f"`roost check {path}` explains.")
