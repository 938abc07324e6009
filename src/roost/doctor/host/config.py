"""Settings that HTCondor accepts and that do not do what was meant."""

import difflib
import re
from collections.abc import Collection, Iterator

from roost.condor.knob_kinds import EXPRESSION, NUMBER, base_name
from roost.doctor.host.access import GONE, security
from roost.doctor.host.settings import Settings
from roost.doctor.scan import brief, macros_in, unquoted
from roost.doctor.submit.syntax import COMMENT, MISSPELT_MACRO, UNDEFINED_MACRO, comment_in, typography
from roost.doctor.submit.words import BARE_WORD, RIGHT_SIDE
from roost.doctor.vocabulary import DAEMONS, KEYWORDS, KNOBS, OTHER_KNOBS, is_attribute, unprefixed
from roost.model.finding import Finding, Rule, Severity
from roost.model.statements import Statement

TYPO = Rule(
    "misspelt-setting", Severity.WARNING, "A name is close to one of HTCondor's, and nothing reads it."
)
BROKEN = Rule("broken-expression", Severity.ERROR, "A policy expression or attribute does not parse.")
BAD_VALUE = Rule(
    "bad-value", Severity.ERROR, "A setting that takes a number, a truth or a daemon has another."
)
SLOT_ID_RANK = Rule(
    "slot-id-rank", Severity.WARNING, "A rank by SlotID does not spread jobs on today's slots."
)

# Those that take a truth and have no default to show it.
_TRUTH_OR_LIST = {"JOB_INHERITS_STARTER_ENVIRONMENT"}
_TRUTH = re.compile(r"(TRUST|SOFT)_UID_DOMAIN|SLOT_TYPE_\d+_PARTITIONABLE")
_ADDRESS = re.compile(r"(CONDOR|COLLECTOR)_HOST|(UID|FILESYSTEM)_DOMAIN|NETWORK_(HOSTNAME|INTERFACE)")
_METHOD = re.compile(
    r"FS(_REMOTE)?|(ID|SCI)?TOKENS?|SSL|KERBEROS|PASSWORD|MUNGE|NTSSPI|CLAIMTOBE|ANONYMOUS|GSI"
)
# Their defaults are numbers, but they also take units, lists or text.
_NOT_ONLY_NUMBERS = re.compile(
    r".*(_LOG|_LOG_\w+|_SIZE|_PERIOD|_BYTES|_LIMIT|_VERSION|_PER_RESOURCE)|.*DEFAULT_REQUEST.*|ENVIRONMENT_.*"
)


def typos(settings: Settings) -> Iterator[Finding]:
    if not settings.defaults:
        return
    known = sorted({*map(unprefixed, settings.defaults), *KNOBS})
    text = "\n".join(
        [*(s.value or s.text for s in settings.statements), *map(settings.__getitem__, _lists(settings))]
    )
    mentioned = set(re.findall(r"\w+", text.upper()))
    mentioned.update(known)
    strange = [
        (unprefixed(name), statement)
        for name, statement in settings.assignments.items()
        if unprefixed(name) not in mentioned and not OTHER_KNOBS.fullmatch(unprefixed(name))
    ]
    for name, statement in strange[:200]:
        if not any(re.fullmatch(pattern, name) for pattern in GONE) and (near := _meant(name, known)):
            message = f"HTCondor has no setting {statement.name}, so this line does nothing."
            yield statement.finding(TYPO, message, f"Did you mean {near}?")
    for name, statement in settings.assignments.items():
        prefix = name.rpartition(".")[0]
        unknown = prefix and prefix not in (*DAEMONS, "STARTER") and prefix not in mentioned
        if unknown and (near := _meant(prefix, DAEMONS)):
            message = f"No daemon is called {prefix}, so this line does nothing."
            yield statement.finding(TYPO, message, f"Did you mean {near}.{unprefixed(name)}?")


def undefined_macros(settings: Settings) -> Iterator[Finding]:
    defined = {*settings.values, *settings.assignments, *KNOBS}
    uses = [
        (macro, statement)
        for name, statement in settings.assignments.items()
        for macro in macros_in(statement.value, optional=False)
        # A broken expression gets a finding of its own, which names the macro.
        if macro.upper() not in defined and not _is_broken(settings, name)
    ]
    for macro, statement in uses[: 200 if settings.values else 0]:
        if not OTHER_KNOBS.fullmatch(macro.upper()) and (near := _meant(macro.upper(), settings.values)):
            message = f"$({macro}) is not defined, so it expands to nothing."
            yield statement.finding(MISSPELT_MACRO, message, f"Did you mean $({near})?")


def _meant(name: str, known: Collection[str]) -> str | None:
    swapped = (name[:i] + name[i + 1] + name[i] + name[i + 2 :] for i in range(len(name) - 1))
    candidates = (
        *(each for each in swapped if each in known),
        *difflib.get_close_matches(name, known, 1, 0.85),
    )
    return next((near for near in candidates if _slip(name, near)), None)


def _is_expression(name: str) -> bool:
    return bool(EXPRESSION.fullmatch(base_name(name)))


def _is_broken(settings: Settings, name: str) -> bool:
    return _is_expression(name) and settings.evaluated.get(name, "") is None


def _lists(settings: Settings) -> list[str]:
    return [name for name in settings.values if name.endswith(("_ATTRS", "_EXPRS", "_LIST", "_NAMES"))]


def _slip(name: str, near: str) -> bool:
    """A slip of the fingers, not another word: MAX_JOB_RUNNING, but not SHADOW_NAME for SCHEDD_NAME."""
    changes = [op for op in difflib.SequenceMatcher(None, name, near).get_opcodes() if op[0] != "equal"]
    size = sum(max(end - start, other_end - other_start) for _, start, end, other_start, other_end in changes)
    return size <= 2 and re.sub(r"\d", "", name) != re.sub(r"\d", "", near)


def values(settings: Settings) -> Iterator[Finding]:
    advertised = {
        word.upper() for name in settings.values if name.endswith("_ATTRS") for word in settings.words(name)
    }
    for statement in settings.statements:
        yield from typography(statement)
    for name, statement in settings.assignments.items():
        bare, value = unprefixed(name), settings.evaluated.get(name, "")
        if comment := comment_in(statement):
            message = f"`{comment}` is part of the value of {statement.name}."
            yield statement.finding(COMMENT, message, "A comment must have a line of its own; move it above.")
        elif _is_broken(settings, name) or (bare in advertised and value is None):
            yield _broken(settings, statement)
        elif _is_expression(name):
            yield from _bare_words(statement, advertised)
        elif bare in advertised and re.fullmatch(r"[A-Za-z][\w.-]*", text := settings[name]):
            if not (text.lower() in KEYWORDS or is_attribute(text) or text.upper() in advertised):
                message = f"{text} has no double quotes, so {statement.name} is undefined in the ad."
                yield statement.finding(BARE_WORD, message, f'Write `{statement.name} = "{text}"`.')
        elif wanted := _wrong_type(settings, name):
            message = f"{statement.name} takes {wanted}, and `{brief(settings[name], 40)}` is not one."
            yield statement.finding(BAD_VALUE, message, "Write the plain value, with no unit and no quotes.")


def _bare_words(statement: Statement, advertised: Collection[str]) -> Iterator[Finding]:
    if re.fullmatch(r'(?i)"(true|false)"', statement.value):
        message = f"In quotes, {statement.name} is text, which is neither true nor false."
        yield statement.finding(BAD_VALUE, message, "Remove the quotes.")
    for word in (statement.value, *RIGHT_SIDE.findall(unquoted(statement.value))):
        # Another file may advertise a name such as RoomOwner, but hardly a plain word.
        plain = re.fullmatch(r"'[^']*'|[A-Z]?[a-z]+\d*", word) and word.lower() not in KEYWORDS
        if plain and not is_attribute(word) and word.upper() not in advertised:
            message = f"{word} is read as an attribute name, and is undefined."
            fix = "Write True or False." if word == statement.value else "Put text in double quotes."
            yield statement.finding(BARE_WORD, message, fix)


def _broken(settings: Settings, statement: Statement) -> Finding:
    name = statement.name.upper()
    effect = ", so the node refuses every job" if unprefixed(name) == "START" else ""
    message = f"{statement.name} is not a valid expression{effect}: {brief(settings[name])}"
    used, todo = {}, [statement]
    while todo:
        for macro in macros_in(todo.pop().value, optional=False):
            if macro.upper() not in used and macro.upper() in settings.assignments:
                todo.append(settings.assignments[macro.upper()])
            used[macro.upper()] = macro
    missing = next((macro for key, macro in used.items() if key not in settings.values), None)
    if missing is None:
        return statement.finding(BROKEN, message, "Balance the brackets, compare with ==, and quote text.")
    near = difflib.get_close_matches(missing.upper(), settings.assignments, 1, 0.85)
    if settings.own or near:
        fix = f"$({missing}) is not defined. " + (f"Did you mean $({near[0]})?" if near else "Define it.")
        return statement.finding(BROKEN, message, fix)
    message = (
        f"{statement.name} uses $({missing}), which these files do not define; without it, it is broken."
    )
    return statement.finding(UNDEFINED_MACRO, message, "Pass the file that defines it as a further --config.")


def _wrong_type(settings: Settings, name: str) -> str:
    bare, text = unprefixed(name), settings[name]
    default = settings.defaults.get(bare, "")
    if not text or isinstance(settings.evaluated.get(name), float) or _is_expression(name):
        return ""
    # What has an operator in it may be an expression that the daemon evaluates against an ad.
    plain = re.fullmatch(r"""["']?[\w.,% ]+["']?""", text) and not is_attribute(text)
    if _ADDRESS.fullmatch(bare) and re.search(r"""["';]""", text):
        return "a bare name"
    if (
        re.fullmatch(r"SEC_\w+_(AUTHENTICATION|ENCRYPTION|INTEGRITY|NEGOTIATION)", bare)
        and "_ENABLE_" not in bare
    ):
        # HTCondor reads only the first letter, and takes yes, true and false too.
        return "" if text[0].upper() in "RYTPOFN" else "REQUIRED, PREFERRED, OPTIONAL or NEVER"
    if bare.endswith("_AUTHENTICATION_METHODS"):
        known = all(_METHOD.fullmatch(word.upper()) for word in settings.words(name))
        return "" if known else "a list of methods such as IDTOKENS and SSL"
    truth = default.lower() in ("true", "false") or _TRUTH.fullmatch(bare)
    if plain and truth and text.lower() not in ("auto", "t", "f") and bare not in _TRUTH_OR_LIST:
        return "true or false"
    unparsable = settings.evaluated.get(name, "") is None and "$(" not in settings.assignments[name].value
    if (
        (plain or unparsable)
        and (NUMBER.fullmatch(bare) or default.isdecimal())
        and not _NOT_ONLY_NUMBERS.fullmatch(bare)
    ):
        return "a number (of MiB)" if "MEMORY" in bare else "a number"
    return ""


def daemons(settings: Settings) -> Iterator[Finding]:
    for daemon in settings.words("DAEMON_LIST") if "#" not in settings["DAEMON_LIST"] else ():
        near = difflib.get_close_matches(daemon.upper(), DAEMONS, 1, 0.75)
        if daemon.upper() not in (*settings.values, *DAEMONS) and (near or settings.own):
            fix = (
                f"Did you mean {near[0]}?"
                if near
                else f"Set {daemon} to its program, or take it off the list."
            )
            yield settings.finding(
                "DAEMON_LIST", BAD_VALUE, f"DAEMON_LIST names {daemon}, which is no daemon.", fix
            )


def placement(settings: Settings) -> Iterator[Finding]:
    for name in ("NEGOTIATOR_PRE_JOB_RANK", "NEGOTIATOR_POST_JOB_RANK"):
        added = settings[name].replace(settings.defaults.get(name, ""), "")
        if name in settings.assignments and re.search(r"\bSlotID\b", added, re.IGNORECASE):
            message = (
                "A rank by SlotID does not spread jobs on partitionable slots: each node offers only slot 1."
            )
            fix = (
                'In a pool file, write placement = "spread". By hand: NEGOTIATOR_DEPTH_FIRST = False, '
                "CLAIM_PARTITIONABLE_LEFTOVERS = False and "
                "NEGOTIATOR_PRE_JOB_RANK = real(Cpus) / TotalSlotCpus."
            )
            yield settings.finding(name, SLOT_ID_RANK, message, fix)


CHECKS = (typos, undefined_macros, values, daemons, security, placement)
