"""Whether HTCondor can read a configuration's values. Runs in the bindings' process.

Settings go straight into HTCondor's table, and no file is loaded. So nothing that they name is run,
included or looked up, as it would be for `LOCAL_CONFIG_FILE = command |`.
"""

import re
import string
from collections.abc import Sequence

from roost.condor.knob_kinds import COMPUTED_NUMBER, EXPRESSION, NUMBER, base_name
from roost.condor.library import classad, htcondor

# Daemons have readers of their own for these, which take a unit.
_TAKES_UNIT = re.compile(
    r"MAX_\w*(LOG|HISTORY)\w*|\w+_LOG_MAX_SIZE|JOB_DEFAULT_REQUEST\w+|SCHEDD_ROUND_ATTR_\w+|\w+_CRON_\w+_PERIOD"
)
_TRANSFORM = re.compile(r"JOB_TRANSFORM_(?!NAMES$)\w+")
_RULE = re.compile(
    r"^ *(?:REQUIREMENTS|(?:EVAL)?(?:SET|DEFAULT) +\w+) +([^=\s].*)", re.IGNORECASE | re.MULTILINE
)
_AMOUNT = re.compile(r"[\d.]+ *([A-Za-z]+|%)")
_ADVERTISED = ("MASTER", "STARTD", "SCHEDD", "COLLECTOR", "NEGOTIATOR")
_SCRATCH = "ROOST_EXPANDED"
_defaults: dict[str, str] = {}
_types: dict[str, type] = {}


def load(settings: Sequence[tuple[str, str]]) -> None:
    """Start again from HTCondor's defaults. Names are in upper case."""
    htcondor.reload_config()
    for name in {base_name(name) for name, _ in settings} - _types.keys():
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
    rules = _RULE.finditer(value) if _TRANSFORM.fullmatch(base_name(name)) else ()
    broken = (rule[0].strip() for rule in rules if "$" not in rule[1] and _evaluated(rule[1]) is None)
    return next((f"HTCondor cannot parse the expression in `{rule[:200]}`" for rule in broken), None)


def undefined(names: Sequence[str]) -> set[str]:
    return {name for name in names if not _expanded(name)}


def fault(name: str, numeric: bool) -> str | None:
    """What is wrong with a loaded setting. `numeric` is for a number that HTCondor's table does not list."""
    value, bare = _expanded(name), base_name(name)
    if not value or (_TAKES_UNIT.fullmatch(bare) and _AMOUNT.fullmatch(value)):
        return None
    # A no-break space is spelt out, since it would look right.
    shown = "`" + " ".join(value.replace("\xa0", "<no-break space>").split())[:200] + "`"
    result = _evaluated(value)
    advertised = re.split(r"[\s,]+", " ".join(_expanded(f"{kind}_ATTRS") for kind in _ADVERTISED).upper())
    expression = EXPRESSION.fullmatch(bare) or COMPUTED_NUMBER.fullmatch(bare)
    if expression or (bare in advertised and _types[bare] is str):
        return f"HTCondor cannot parse {shown} as an expression" if result is None else None
    default = _evaluated(_defaults[bare])
    numeric = numeric or bool(NUMBER.fullmatch(bare)) or type(default) in (bool, int, float)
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
