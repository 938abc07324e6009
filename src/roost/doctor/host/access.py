"""Settings that let anyone in, or that rely on what HTCondor has removed."""

import re
from collections.abc import Iterator

from roost.doctor.host.settings import Settings
from roost.doctor.scan import macros_in
from roost.doctor.vocabulary import DAEMONS, unprefixed
from roost.model.finding import Finding, Rule, Severity
from roost.model.statements import Statement

OPEN = Rule("open-to-anyone", Severity.ERROR, "Anyone who reaches the port may join, submit or administer.")
OPEN_TO_USERS = Rule("open-to-all-users", Severity.WARNING, "Any holder of a token may join or administer.")
REMOVED = Rule("removed-setting", Severity.WARNING, "Today's HTCondor ignores a setting or a mapfile line.")
HOST_ONLY = Rule(
    "host-based-security", Severity.WARNING, "A list of hosts in ALLOW_WRITE no longer lets nodes in."
)

_ANYONE = re.compile(r"\*(@\*)?(/\*)?|(\*/)?(0\.0\.0\.0|::)/0|UNAUTHENTICATED@(UNMAPPED|\*)(/\*)?")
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
GONE = {
    r"HOST(ALLOW|DENY)_\w+": "Use ALLOW_ and DENY_, which also name users.",
    r"GSI_\w+|GRIDMAP|GLOBUS_\w+": "GSI is gone; use IDTOKENS, SCITOKENS or SSL.",
    r"(USE_)?CKPT_SERVER\w*|PERIODIC_CHECKPOINT": "The standard universe and its checkpoint server are gone.",
    r"QUILL\w*|GLEXEC\w*|PRIVSEP\w*": "That feature is gone; remove the line.",
}


def security(settings: Settings) -> Iterator[Finding]:
    macros = {
        used
        for each in settings.statements
        for used in map(str.upper, macros_in(each.value))
        if used != each.name.upper()
    }
    for name, statement in settings.assignments.items():
        bare, words = unprefixed(name), [word.upper() for word in settings.words(name)]
        level = re.fullmatch(rf"ALLOW_({'|'.join(_POWERS)})(_(?:{'|'.join(DAEMONS)}))?", bare)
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
        for fix in (fix for pattern, fix in GONE.items() if re.fullmatch(pattern, bare) and in_use):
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
