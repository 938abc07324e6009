"""What a job gets when it does not say."""

from collections.abc import Iterator

from roost.model.job_limits import CORES, DEFAULT_TIME, DISK, MEMORY, Limited
from roost.model.universes import needs_a_node
from roost.poolfile.jobs import JobRules
from roost.render.knob import Knob, append

LONGEST_TIME = "RoostLongestTime"
"""In a job's ad: the most seconds that the pool allowed when it was submitted."""
TRANSFORMS = _ON_SUBMIT_HOST, _DEFAULTS = "RoostOnSubmitHost", "RoostDefaults"
_HTCONDORS_MEMORY_MIB, _HTCONDORS_DISK_MIB = 128, 1024


def for_tools(rules: JobRules) -> Iterator[Knob]:
    """condor_submit fills in a request before the schedd sees the job."""
    reason = "For a job that does not say."
    for what, amount in _sizes(rules).items():
        yield Knob(f"JOB_DEFAULT_{what.attribute.upper()}", amount, reason)
        reason = ""


def for_schedd(rules: JobRules) -> Iterator[Knob]:
    if sizes := _sizes(rules):
        kept = [f"EVALSET {w.attribute} {w.attribute} is {n} ? 1 : {w.attribute}" for w, n in sizes.items()]
        yield from _transform(
            _ON_SUBMIT_HOST,
            ["REQUIREMENTS member(JobUniverse, {7, 12})", *kept],
            "Those defaults are for nodes. DAGMan would wait for ever on a submit host that is smaller.",
        )
    defaults = [f"DEFAULT {what.attribute} {amount}" for what, amount in sizes.items()]
    if rules.wall_time.default:
        defaults.append(f"SET {DEFAULT_TIME} {int(rules.wall_time.default.total_seconds())}")
    if rules.wall_time.max:
        defaults.append(f"SET {LONGEST_TIME} {int(rules.wall_time.max.total_seconds())}")
        yield append("IMMUTABLE_JOB_ATTRS", [LONGEST_TIME], "Nodes time the job by this.")
    if defaults:
        yield from _transform(
            _DEFAULTS,
            [f"REQUIREMENTS {needs_a_node()}", *defaults],
            "Written into the job, so that a later change of policy does not end it early.",
        )


def _sizes(rules: JobRules) -> dict[Limited, int]:
    def usual(default: int | None, most: int | None, htcondors: int) -> int:
        """A job that does not say must not be refused."""
        return default or (most if most and most < htcondors else 0)

    sizes = {
        CORES: rules.cpus.default,
        MEMORY: usual(rules.memory.default, rules.memory.max, _HTCONDORS_MEMORY_MIB),
        DISK: usual(rules.disk.default, rules.disk.max, _HTCONDORS_DISK_MIB) * 1024,
    }
    return {what: amount for what, amount in sizes.items() if amount}


def _transform(name: str, rules: list[str], reason: str) -> Iterator[Knob]:
    yield append("JOB_TRANSFORM_NAMES", [name], reason)
    yield Knob(f"JOB_TRANSFORM_{name}", "\n".join(rules))
