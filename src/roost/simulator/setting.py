"""What a simulation takes from the pool file."""

from collections.abc import Sequence
from dataclasses import replace

from roost.condor.adverts import Prospect
from roost.model.job_limits import JobLimits
from roost.model.reserve import reserves
from roost.model.site_settings import site_settings
from roost.model.supply import Offering
from roost.poolfile import Group, Pool
from roost.poolfile.jobs import JobRules
from roost.render.execute import gpu_properties
from roost.render.knob import config_text
from roost.render.settings import Wiring, settings
from roost.render.sizing import JOBS_PER_SUBMIT_HOST
from roost.render.spec import spec_of
from roost.simulator.batch import Habits

PROVIDER = "simulated"
_WIRING = Wiring("0" * 8, ("manager.invalid",))


def is_declared(group: Group) -> bool:
    """Whether the pool file gives every machine's size, so that no provider need be asked."""
    return all(machine.cpus and machine.memory for machine in group.machines)


def declared_offerings(pool: Pool) -> list[Offering]:
    return [
        replace(spec_of(pool, name).declared_offering(pool, name, machine, zone), provider=PROVIDER)
        for name, group in pool.elastic_groups.items()
        if is_declared(group)
        for machine in group.machines
        for zone in spec_of(pool, name).zones(group)
    ]


def habits(pool: Pool) -> Habits:
    """From the configuration that roost renders, with the pool file's own knobs."""
    usual = Habits()
    managers, submitters = pool.with_role("manager"), pool.with_role("submit")
    intervals = [_number(pool, name, "NEGOTIATOR_INTERVAL", usual.negotiator_interval_s) for name in managers]
    running = [
        (pool.fixed_nodes(name) or 1) * _number(pool, name, "MAX_JOBS_RUNNING", JOBS_PER_SUBMIT_HOST)
        for name in submitters
    ]
    return Habits(
        negotiator_interval_s=max(1, min(intervals, default=60)),  # 60 is HTCondor's own default.
        pack=pool.scheduling.placement == "pack",
        max_running=int(sum(running)) if running else usual.max_running,
        reserves=reserves(pool),
        patience_s=pool.scaling.patience.total_seconds(),
        limits=JobLimits.of(pool.jobs),
    )


def prospects(pool: Pool, offerings: Sequence[Offering]) -> list[Prospect]:
    # The limits on jobs are applied apart, where the reason for a refusal is known.
    unlimited = pool.model_copy(update={"jobs": JobRules()})
    configs = {name: config_text(settings(unlimited, name, _WIRING)) for name in pool.elastic_groups}
    gpus = {
        o.key: gpu_properties(machine.gpu if (machine := pool.groups[o.group].machine(o.machine)) else None)
        for o in offerings
    }
    return [Prospect(o, configs[o.group], pool.is_local(o.group), gpus[o.key], {}) for o in offerings]


def _number(pool: Pool, group: str, name: str, otherwise: float) -> float:
    values = [str(knob.value) for knob in settings(pool, group, _WIRING) if knob.name.upper() == name]
    values += filter(None, [site_settings(pool, pool.groups[group]).get(name)])
    return float(values[-1]) if values and values[-1].isdecimal() and len(values[-1]) < 10 else otherwise
