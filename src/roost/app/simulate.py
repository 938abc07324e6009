"""`simulate`: gathering the machines and the jobs that a simulation runs on."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from roost import engine
from roost.app.context import Context
from roost.condor.bindings import Bindings
from roost.condor.client import Client
from roost.condor.dry_run import DryRun
from roost.condor.knobs import NO_CONFIG
from roost.errors import ProviderError, RoostError, UsageError
from roost.model.job_limits import JobLimits
from roost.model.supply import Offering
from roost.places.listener import SILENT, Listener
from roost.poolfile import Pool
from roost.render import job_defaults
from roost.simulator import dag_jobs, job_ads, job_policy, setting, submit_file, trace
from roost.simulator.job import LoggedJob
from roost.simulator.run import Conditions, SimulationResult, simulate, spot_groups
from roost.units import counted


def offerings_of(context: Context, listener: Listener = SILENT) -> list[Offering]:
    groups = context.pool.elastic_groups
    if not groups:
        raise UsageError(f"{context.file}: has no elastic group, so there is nothing to simulate")
    offerings = setting.declared_offerings(context.pool)
    unknown = {name: group.provider for name, group in groups.items() if not setting.is_declared(group)}
    try:
        for provider in sorted(set(filter(None, unknown.values()))):
            sold = context.providers[provider].offerings()
            offerings += [replace(each, provider=setting.PROVIDER) for each in sold if each.group in unknown]
    except ProviderError as error:
        fix = "Give each machine its `cpus` and `memory` in the pool file; then no provider is asked."
        raise RoostError(f"cannot look up the machines' sizes: {error}", fix) from None
    unpriced = {f"{o.group}/{o.machine}": o.why_unpriced for o in offerings if o.cost_per_hour is None}
    for machine, why in list(unpriced.items())[:5]:
        listener.say(f"{machine} has no price, so costs leave it out, and a cost limit bars it: {why}.")
    return offerings


def read_jobs(
    log: Path,
    context: Context,
    offerings: list[Offering],
    run_s: float | None,
    listener: Listener = SILENT,
    *,
    match: bool,
) -> trace.Trace:
    """The jobs of a log, a submit file or a DAG. A log needs no `run_s`; `match` heeds requirements."""
    jobs = _read(log, context, offerings, run_s, listener, match)
    job_policy.apply(JobLimits.of(context.pool.jobs), jobs)
    return jobs


def _read(
    log: Path,
    context: Context,
    offerings: list[Offering],
    run_s: float | None,
    listener: Listener,
    match: bool,
) -> trace.Trace:
    trace.refuse_oversized(log)
    is_dag = log.suffix.lower() == ".dag"
    form = trace.TraceFormat.SUBMIT if is_dag else trace.detect(log)
    if run_s is not None and form is not trace.TraceFormat.SUBMIT:
        raise UsageError("--runtime is for a submit file; a log has its own run times", "Leave it out.")
    if form is trace.TraceFormat.SWF:
        return trace.read_swf(log)
    prospects = setting.prospects(context.pool, offerings)
    # Bindings that start with NO_CONFIG never read a file afterwards, and each group's is read.
    with Bindings(Client(Path("/dev/null"))) as bindings:
        if form is not trace.TraceFormat.SUBMIT:
            return bindings.call(job_ads.read_history, log, form, prospects, match, timeout=3600)
        if run_s is None:
            listener.say("Taking each job to run for an hour; --runtime changes that.")
            run_s = 3600
        if not 0 < run_s <= trace.LONGEST_S:
            raise UsageError("--runtime must be more than nothing, and at most ten years")
        defaults = [f"_CONDOR_{knob.name}={knob.value}" for knob in job_defaults.for_tools(context.pool.jobs)]
        client = Client(
            NO_CONFIG, engine.find(context.pool.htcondor.series), ("env", *defaults) if defaults else ()
        )
        runner = DryRun(client, Path.cwd())
        read = dag_jobs.read if is_dag else submit_file.read
        return read(log, runner, bindings, prospects, run_s, match)


def by_patience(
    pool: Pool,
    offerings: Sequence[Offering],
    jobs: Sequence[LoggedJob],
    conditions: Conditions,
    patiences_s: Collection[float],
    progress: Callable[[int, int], object],
) -> dict[float, SimulationResult]:
    """A run with the pool's own patience and one with each of these, rising. `progress` gets done and all."""
    spans = sorted({conditions.habits.patience_s, *patiences_s})
    results: dict[float, SimulationResult] = {}

    def report(finished: int) -> None:
        progress(len(results) * len(jobs) + finished, len(spans) * len(jobs))

    for seconds in spans:
        habits = replace(conditions.habits, patience_s=seconds)
        results[seconds] = simulate(pool, offerings, jobs, replace(conditions, habits=habits), report)
    return results


def caveats(context: Context, read: trace.Trace, loss: float) -> Iterator[str]:
    """What the simulation leaves out."""
    if fixed := [name for name, group in context.pool.with_role("execute").items() if not group.elastic]:
        yield f"Only elastic groups are simulated; left out: {', '.join(fixed)}."
    if loss and not spot_groups(context.pool):
        yield 'No group has purchase = "spot", so no machine is lost.'
    if read.skipped:
        yield f"Skipped {counted(read.skipped, 'row')} with no run time on a node."
    if read.cut_short:
        yield f"{counted(read.cut_short, 'job')} would be held at jobs.wall_time.max, and end there."
    for why, jobs in sorted(read.mismatches.items(), key=lambda pair: -pair[1])[:5]:
        yield f"{counted(jobs, 'job')} cannot run: {why}."
