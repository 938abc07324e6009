"""Settings that HTCondor accepts and that do not do what was meant."""

import difflib
import re
from collections.abc import Collection, Iterator

from roost.doctor.host.settings import Settings
from roost.doctor.scan import Statement, brief, macros_in, unquoted
from roost.doctor.submit.syntax import COMMENT, MISSPELT_MACRO, UNDEFINED_MACRO, comment_in, typography
from roost.doctor.submit.words import BARE_WORD, RIGHT_SIDE
from roost.doctor.vocabulary import KEYWORDS, KNOBS, OTHER_KNOBS, is_attribute
from roost.model.finding import Finding, Rule, Severity

TYPO = Rule(
    "misspelt-setting", Severity.WARNING, "A name is close to one of HTCondor's, and nothing reads it."
)
BROKEN = Rule("broken-expression", Severity.ERROR, "A policy expression or attribute does not parse.")
BAD_VALUE = Rule(
    "bad-value", Severity.ERROR, "A setting that takes a number, a truth or a daemon has another."
)
OPEN = Rule("open-to-anyone", Severity.ERROR, "Anyone who reaches the port may join, submit or administer.")
OPEN_TO_USERS = Rule("open-to-all-users", Severity.WARNING, "Any holder of a token may join or administer.")
REMOVED = Rule("removed-setting", Severity.WARNING, "Today's HTCondor ignores a setting or a mapfile line.")
HOST_ONLY = Rule(
    "host-based-security", Severity.WARNING, "A list of hosts in ALLOW_WRITE no longer lets nodes in."
)
SLOT_ID_RANK = Rule(
    "slot-id-rank", Severity.WARNING, "A rank by SlotID does not spread jobs on today's slots."
)

_DAEMONS = (
    *("MASTER", "COLLECTOR", "NEGOTIATOR", "SCHEDD", "STARTD", "SHARED_PORT", "HAD", "REPLICATION", "CREDD"),
    *("KBDD", "JOB_ROUTER", "DEFRAG", "ROOSTER", "GANGLIAD"),
)
_EXPRESSION = re.compile(
    r"START|RANK|SUSPEND|CONTINUE|PREEMPT|KILL|WANT_(SUSPEND|VACATE|HOLD)|IS_OWNER|HIBERNATE|SLOT_WEIGHT"
    r"|MAXJOBRETIREMENTTIME|MACHINEMAXVACATETIME|START_(LOCAL|SCHEDULER|VANILLA)_UNIVERSE|DAEMON_SHUTDOWN(_FAST)?"
    r"|NEGOTIATOR_(P(RE|OST)_JOB_RANK|(SLOT|JOB|SUBMITTER)_CONSTRAINT)|PREEMPTION_(REQUIREMENTS|RANK)"
    r"|SYSTEM_PERIODIC_(HOLD|RELEASE|REMOVE|VACATE)(_(?!NAMES)\w+)?|SUBMIT_REQUIREMENT_(?!NAMES)\w+"
    r"|(APPEND|DEFAULT)_(REQUIREMENTS|RANK)|MODIFY_REQUEST_EXPR_\w+|COLLECTOR_REQUIREMENTS"
    r"|DEFRAG_(\w*REQUIREMENTS|RANK|WHOLE_MACHINE_EXPR)|GROUP_SORT_EXPR|WANT_HOLD_(REASON|SUBCODE)"
    r"|SLOT(_TYPE_)?\d+_(START|RANK|SUSPEND|CONTINUE|PREEMPT|KILL)"
)
_NUMBER = re.compile(r"NUM_CPUS|MEMORY|DISK|NUM_SLOTS(_TYPE_\d+)?|RESERVED_(MEMORY|DISK)|MAX_JOBS_RUNNING")
# Those that take a truth and have no default to show it.
_TRUTH_OR_LIST = {"JOB_INHERITS_STARTER_ENVIRONMENT"}
_TRUTH = re.compile(r"(TRUST|SOFT)_UID_DOMAIN|SLOT_TYPE_\d+_PARTITIONABLE")
_ADDRESS = re.compile(r"(CONDOR|COLLECTOR)_HOST|(UID|FILESYSTEM)_DOMAIN|NETWORK_(HOSTNAME|INTERFACE)")
_METHOD = re.compile(
    r"FS(_REMOTE)?|(ID|SCI)?TOKENS?|SSL|KERBEROS|PASSWORD|MUNGE|NTSSPI|CLAIMTOBE|ANONYMOUS|GSI"
)
_ANYONE = re.compile(r"\*(@\*)?(/\*)?|(\*/)?(0\.0\.0\.0|::)/0|UNAUTHENTICATED@(UNMAPPED|\*)(/\*)?")
# Their defaults are numbers, but they also take units, lists or text.
_NOT_ONLY_NUMBERS = re.compile(
    r".*(_LOG|_LOG_\w+|_SIZE|_PERIOD|_BYTES|_LIMIT|_VERSION|_PER_RESOURCE)|.*DEFAULT_REQUEST.*|ENVIRONMENT_.*"
)
_POWERS = {
    "DAEMON": "join the pool and be sent jobs",
    "ADVERTISE_STARTD": "join the pool and be sent jobs",
    "ADVERTISE_MASTER": "pose as one of the pool's machines",
    "ADVERTISE_SCHEDD": "pose as a submit host",
    "NEGOTIATOR": "pose as the negotiator",
    "WRITE": "submit jobs",
    "ADMINISTRATOR": "stop daemons and change priorities",
    "CONFIG": "change the configuration",
}
_GONE = {
    r"HOST(ALLOW|DENY)_\w+": "Use ALLOW_ and DENY_, which also name users.",
    r"GSI_\w+|GRIDMAP|GLOBUS_\w+": "GSI is gone; use IDTOKENS, SCITOKENS or SSL.",
    r"(USE_)?CKPT_SERVER\w*|PERIODIC_CHECKPOINT": "The standard universe and its checkpoint server are gone.",
    r"QUILL\w*|GLEXEC\w*|PRIVSEP\w*": "That feature is gone; remove the line.",
}


def _bare(name: str) -> str:
    """Without a prefix such as `STARTD.`."""
    return name.rpartition(".")[2]


def typos(settings: Settings) -> Iterator[Finding]:
    if not settings.defaults:
        return
    known = sorted({*map(_bare, settings.defaults), *KNOBS})
    text = "\n".join(
        [*(s.value or s.text for s in settings.statements), *map(settings.__getitem__, _lists(settings))]
    )
    mentioned = set(re.findall(r"\w+", text.upper()))
    mentioned.update(known)
    strange = [
        (_bare(name), statement)
        for name, statement in settings.assignments.items()
        if _bare(name) not in mentioned and not OTHER_KNOBS.fullmatch(_bare(name))
    ]
    for name, statement in strange[:200]:
        if not any(re.fullmatch(pattern, name) for pattern in _GONE) and (near := _meant(name, known)):
            message = f"HTCondor has no setting {statement.name}, so this line does nothing."
            yield statement.finding(TYPO, message, f"Did you mean {near}?")
    for name, statement in settings.assignments.items():
        prefix = name.rpartition(".")[0]
        unknown = prefix and prefix not in (*_DAEMONS, "STARTER") and prefix not in mentioned
        if unknown and (near := _meant(prefix, _DAEMONS)):
            message = f"No daemon is called {prefix}, so this line does nothing."
            yield statement.finding(TYPO, message, f"Did you mean {near}.{_bare(name)}?")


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


def _is_broken(settings: Settings, name: str) -> bool:
    return bool(_EXPRESSION.fullmatch(_bare(name))) and settings.evaluated.get(name, "") is None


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
        bare, value = _bare(name), settings.evaluated.get(name, "")
        if comment := comment_in(statement):
            message = f"`{comment}` is part of the value of {statement.name}."
            yield statement.finding(COMMENT, message, "A comment must have a line of its own; move it above.")
        elif _is_broken(settings, name) or (bare in advertised and value is None):
            yield _broken(settings, statement)
        elif _EXPRESSION.fullmatch(bare):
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
    effect = ", so the node refuses every job" if _bare(name) == "START" else ""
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
    bare, text = _bare(name), settings[name]
    default = settings.defaults.get(bare, "")
    if not text or isinstance(settings.evaluated.get(name), float) or _EXPRESSION.fullmatch(bare):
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
        and (_NUMBER.fullmatch(bare) or default.isdecimal())
        and not _NOT_ONLY_NUMBERS.fullmatch(bare)
    ):
        return "a number (of MiB)" if "MEMORY" in bare else "a number"
    return ""


def daemons(settings: Settings) -> Iterator[Finding]:
    for daemon in settings.words("DAEMON_LIST") if "#" not in settings["DAEMON_LIST"] else ():
        near = difflib.get_close_matches(daemon.upper(), _DAEMONS, 1, 0.75)
        if daemon.upper() not in (*settings.values, *_DAEMONS) and (near or settings.own):
            fix = (
                f"Did you mean {near[0]}?"
                if near
                else f"Set {daemon} to its program, or take it off the list."
            )
            yield settings.finding(
                "DAEMON_LIST", BAD_VALUE, f"DAEMON_LIST names {daemon}, which is no daemon.", fix
            )


def security(settings: Settings) -> Iterator[Finding]:
    macros = {
        used
        for each in settings.statements
        for used in map(str.upper, macros_in(each.value))
        if used != each.name.upper()
    }
    for name, statement in settings.assignments.items():
        bare, words = _bare(name), [word.upper() for word in settings.words(name)]
        level = re.fullmatch(rf"ALLOW_({'|'.join(_POWERS)})(_(?:{'|'.join(_DAEMONS)}))?", bare)
        anyone = next((word for word in settings.words(name) if _ANYONE.fullmatch(word.upper())), None)
        if level and anyone:
            yield from _open_door(settings, statement, level[1], anyone)
        elif re.fullmatch(r"SEC_(?!READ|CLIENT)\w+_AUTHENTICATION_METHODS", bare) and "CLAIMTOBE" in words:
            message = "With CLAIMTOBE, anyone is believed to be whoever they say they are."
            yield statement.finding(
                OPEN, message, "Remove it; IDTOKENS needs no more than a file on each host."
            )
        elif bare.endswith("_AUTHENTICATION_METHODS") and "GSI" in words:
            yield statement.finding(
                REMOVED, "GSI has been removed from HTCondor.", "Use IDTOKENS, SCITOKENS or SSL."
            )
        # A site may go on using the name as a macro of its own.
        in_use = bool(words) and name not in macros
        for fix in (fix for pattern, fix in _GONE.items() if re.fullmatch(pattern, bare) and in_use):
            yield statement.finding(REMOVED, f"{statement.name} has been removed from HTCondor.", fix)
    writers = settings.words("ALLOW_WRITE") if "ALLOW_WRITE" in settings.assignments else []
    daemons_named = any(settings[name] for name in ("ALLOW_DAEMON", "ALLOW_ADVERTISE_STARTD"))
    if writers and writers != ["*"] and not daemons_named and not any("@" in word for word in writers):
        message = (
            "ALLOW_WRITE alone is not enough today: it no longer implies ALLOW_DAEMON or ALLOW_READ, "
            "and daemons must prove who they are, so no node can join."
        )
        fix = "Add `use security : recommended`, and give each host a token: condor_token_create."
        yield settings.finding("ALLOW_WRITE", HOST_ONLY, message, fix)


def _open_door(settings: Settings, statement: Statement, level: str, anyone: str) -> Iterator[Finding]:
    prefix = statement.name.upper().rpartition("ALLOW_")[0]
    levels = (level, *["DAEMON"] * level.startswith("ADVERTISE"), "DEFAULT")

    def setting(name: str) -> str:
        given = (settings[f"{scope}SEC_{each}_{name}"] for each in levels for scope in (prefix, ""))
        return next(filter(None, given), "").upper()

    fix, lead = (
        "Name who may, such as `condor@$(TRUST_DOMAIN)`, and use tokens.",
        f"{statement.name} has `{anyone}`",
    )
    required = setting("AUTHENTICATION")[:1] in ("R", "Y", "T")
    # Packages ship ALLOW_WRITE = *; the schedd still demands a known user before it takes a job.
    if required and level == "WRITE":
        return
    if required and re.fullmatch(r"([\s,]*((ID)?TOKENS?|FS|PASSWORD))+", setting("AUTHENTICATION_METHODS")):
        yield statement.finding(OPEN_TO_USERS, f"{lead}, so any user of the pool may {_POWERS[level]}.", fix)
    else:
        yield statement.finding(OPEN, f"{lead}, so anyone who reaches this host may {_POWERS[level]}.", fix)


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
