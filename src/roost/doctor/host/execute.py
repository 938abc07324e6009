"""Settings with which a node joins the pool, and then runs nothing or less than was meant."""

import os
import re
from collections.abc import Iterator

from roost.doctor.host.settings import Settings
from roost.doctor.scan import brief
from roost.model.finding import Finding, Rule, Severity

NO_COMMA = Rule("slot-type-comma", Severity.ERROR, "A SLOT_TYPE lacks a comma, so the slot is not as meant.")
NOT_THERE = Rule("missing-path", Severity.ERROR, "A directory or program that a node needs is not there.")

_NEXT_RESOURCE = re.compile(r"(?<=[\w%])[\s;]+(?=[A-Za-z]\w*\s*=(?!=))")
_DIRECTORY = re.compile(r"(SLOT\d+_)?EXECUTE")
_PROGRAM = re.compile(r"USER_JOB_WRAPPER|\w+_HOOK_PREPARE_JOB(_BEFORE_TRANSFER)?")


def slot_types(settings: Settings) -> Iterator[Finding]:
    for name, statement in settings.assignments.items():
        value = settings[name]
        # On lines of their own, resources need no commas.
        if (
            re.fullmatch(r"(\w+\.)?SLOT_TYPE_\d+", name)
            and not statement.body
            and _NEXT_RESOURCE.search(value)
        ):
            lost = next(part.strip() for part in value.split(",") if _NEXT_RESOURCE.search(part))
            message = (
                f"A comma is missing in `{brief(lost)}`, "
                "so HTCondor drops amounts and the slot is smaller than meant."
            )
            yield statement.finding(
                NO_COMMA, message, f"Write `{statement.name} = {_NEXT_RESOURCE.sub(', ', value)}`."
            )


def paths(settings: Settings) -> Iterator[Finding]:
    """Only this host's own settings can be compared with its files."""
    for name in settings.assignments if settings.own and settings.runs("STARTD") else ():
        bare, path = name.rpartition(".")[2], settings[name]
        if not path.startswith("/") or _closed_above(path):
            continue
        if _DIRECTORY.fullmatch(bare) and not os.path.lexists(path):
            message = f"{bare} names {path}, which is not there, so the node can run no job."
            yield settings.finding(
                name, NOT_THERE, message, "Make it, owned by HTCondor's account; then restart."
            )
        elif _PROGRAM.fullmatch(bare) and not os.access(path, os.X_OK):
            fault = "may not be executed" if os.path.lexists(path) else "is not there"
            message = f"{bare} names {path}, which {fault}, so each job fails to start and is tried again."
            yield settings.finding(
                name, NOT_THERE, message, "Install it and make it executable, or remove the line."
            )


def _closed_above(path: str) -> bool:
    """What lies in a directory that we may not enter is unknown."""
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


CHECKS = (slot_types, paths)
