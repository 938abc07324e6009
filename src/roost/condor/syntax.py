"""Whether HTCondor can read a configuration's values. Runs in the bindings' process.

Settings go straight into HTCondor's table, and no file is loaded. So nothing that they name is run,
included or looked up, as it would be for `LOCAL_CONFIG_FILE = command |`.
"""

import re
import string
from collections.abc import Sequence

from roost.condor.library import classad, htcondor

# HTCondor's table has a type for numbers and booleans, but takes most expressions for text.
_EXPRESSION = re.compile(
    r"START(_(LOCAL|SCHEDULER|VANILLA)_UNIVERSE|_BACKFILL)?|RANK|SUSPEND|CONTINUE|PREEMPT|KILL|IS_OWNER"
    r"|(SUSPEND|CONTINUE|PREEMPT|KILL|WANT_SUSPEND|WANT_VACATE)_(VANILLA|VM)|EVICT_BACKFILL|(UN)?HIBERNATE"
    r"|WANT_(SUSPEND|VACATE|HOLD(_REASON|_SUBCODE)?)|MAXJOBRETIREMENTTIME|MACHINEMAXVACATETIME|CLAIM_WORKLIFE"
    r"|PERIODIC_CHECKPOINT|RUNBENCHMARKS|CPUBUSY|SLOT_WEIGHT|IS_VALID_CHECKPOINT_PLATFORM|FETCHWORKDELAY"
    r"|JOB_RENICE_INCREMENT|DAEMON_SHUTDOWN(_FAST)?|CURB_MATCHMAKING|MEMORY_USAGE_METRIC(_VM)?|SINGULARITY_JOB"
    r"|PREEMPTION_(REQUIREMENTS|RANK)|NEGOTIATOR_((PRE|POST)_JOB_RANK|\w+_CONSTRAINT)|COLLECTOR_REQUIREMENTS"
    r"|SYSTEM_(PERIODIC|ON_EXIT)_(HOLD|RELEASE|REMOVE|VACATE)(?!_NAMES$)(_\w+)?|SUBMIT_REQUIREMENT_(?!NAMES$)\w+"
    r"|(APPEND|DEFAULT)_(REQ|REQUIREMENTS|RANK)(_VANILLA)?|DEFRAG_(REQUIREMENTS|RANK|\w+_EXPR)"
    r"|MODIFY_REQUEST_EXPR_\w+|CONSUMPTION_(CPUS|MEMORY|DISK|GPUS)|ABSENT_REQUIREMENTS|ROOSTER_UNHIBERNATE(_RANK)?"
    r"|(GROUP_SORT|SEC_TOKEN_REVOCATION|TRANSFER_QUEUE_USER|SINGULARITY_IMAGE|OFFLINE_EXPIRE)_EXPR"
    r"|JOB_ROUTER_SOURCE_JOB_CONSTRAINT|STARTD_SLOT_WEIGHT|SCHEDD_SLOT_WEIGHT"
)
# Numbers that the table leaves out.
_NUMBER = re.compile(
    r"(RESERVED_)?(MEMORY|DISK)|NUM_SLOTS(_TYPE_\d+)?|(MAX_)?FILE_DESCRIPTORS|CLASSAD_LIFETIME"
    r"|(MASTER|COLLECTOR|NEGOTIATOR|SCHEDD|SHADOW|STARTD|STARTER)(_\w+)?_(INTERVAL|TIMEOUT|DELAY)"
)
# Daemons have readers of their own for these, which take a unit.
_TAKES_UNIT = re.compile(
    r"MAX_\w*(LOG|HISTORY)\w*|\w+_LOG_MAX_SIZE|JOB_DEFAULT_REQUEST\w+|SCHEDD_ROUND_ATTR_\w+|\w+_CRON_\w+_PERIOD"
)
_TRANSFORM = re.compile(r"JOB_TRANSFORM_(?!NAMES$)\w+")
_RULE = re.compile(
    r"^ *(?:REQUIREMENTS|(?:EVAL)?(?:SET|DEFAULT) +\w+) +([^=\s].*)", re.IGNORECASE | re.MULTILINE
)
_AMOUNT = re.compile(r"[\d.]+ *([A-Za-z]+|%)")
_PREFIX = re.compile(r"^(\w+\.)*(SLOT(_TYPE_)?_?\d+_)?")
_ADVERTISED = ("MASTER", "STARTD", "SCHEDD", "COLLECTOR", "NEGOTIATOR")
_SCRATCH = "ROOST_EXPANDED"
_defaults: dict[str, str] = {}
_types: dict[str, type] = {}


def load(settings: Sequence[tuple[str, str]]) -> None:
    """Start again from HTCondor's defaults. Names are in upper case."""
    htcondor.reload_config()
    for name in {_bare(name) for name, _ in settings} - _types.keys():
        _defaults[name] = _expanded(name)
        htcondor.param[name] = "1"
        _types[name] = type(htcondor.param[name])
        htcondor.param[name] = _defaults[name]
    htcondor.reload_config()
    # Only a setting that is in the table may refer to its own earlier value, and a default is not put there.
    for name, value in {name: _expanded(name) for name, _ in settings}.items():
        htcondor.param[name] = _SCRATCH
        htcondor.param[name] = value
    for name, value in settings:
        htcondor.param[name] = value


def transform_fault(name: str, value: str) -> str | None:
    """From the value as it is written. A rule with a macro is left alone, since each job fills that in."""
    rules = _RULE.finditer(value) if _TRANSFORM.fullmatch(_bare(name)) else ()
    broken = (rule[0].strip() for rule in rules if "$" not in rule[1] and _evaluated(rule[1]) is None)
    return next((f"HTCondor cannot parse the expression in `{rule[:200]}`" for rule in broken), None)


def undefined(names: Sequence[str]) -> set[str]:
    return {name for name in names if not _expanded(name)}


def fault(name: str, numeric: bool) -> str | None:
    """What is wrong with a loaded setting. `numeric` is for a number that HTCondor's table does not list."""
    value, bare = _expanded(name), _bare(name)
    if not value or (_TAKES_UNIT.fullmatch(bare) and _AMOUNT.fullmatch(value)):
        return None
    # A no-break space is spelt out, since it would look right.
    shown = "`" + " ".join(value.replace("\xa0", "<no-break space>").split())[:200] + "`"
    result = _evaluated(value)
    advertised = re.split(r"[\s,]+", " ".join(_expanded(f"{kind}_ATTRS") for kind in _ADVERTISED).upper())
    if _EXPRESSION.fullmatch(bare) or (bare in advertised and _types[bare] is str):
        return f"HTCondor cannot parse {shown} as an expression" if result is None else None
    default = _evaluated(_defaults[bare])
    numeric = numeric or bool(_NUMBER.fullmatch(bare)) or type(default) in (bool, int, float)
    if _types[bare] is str and not numeric:
        return None
    # A longer expression that is undefined here may be one that a daemon evaluates against an ad.
    stray_word = (
        result is classad.Value.Undefined and value.isidentifier() and value.upper() not in ("T", "F")
    )
    if result is None or isinstance(result, str) or result is classad.Value.Error or stray_word:
        wanted = "true or false" if bool in (_types[bare], type(default)) else "a number"
        return f"HTCondor cannot read {shown} as {wanted}"
    return None


def _bare(name: str) -> str:
    """Without the daemon or slot that it is meant for."""
    return _PREFIX.sub("", name) or name


def _expanded(name: str) -> str:
    htcondor.param[_SCRATCH] = f"$({name})"
    return str(htcondor.param.get(_SCRATCH, "")).strip(string.whitespace)


def _evaluated(text: str) -> object:
    """None if it does not parse."""
    try:
        # Configuration is in the old syntax, where a backslash is itself, even before the last quote.
        return classad.ExprTree(re.sub(r'\\(?!"(?!\s*$))', "/", text)).eval()
    except Exception:  # The parser's errors have no common class.
        return None
