"""Files on AFS, which a job has no token to reach."""

import re
import shlex
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from roost.doctor.submit.facts import SubmitFacts, command_of
from roost.doctor.submit.words import PATH_COMMANDS
from roost.model.finding import Finding, Rule, Severity
from roost.model.statements import Statement

AFS = Rule("afs-path", Severity.WARNING, "A file is on AFS, where a job has no token.")

_AFS_PATH = re.compile(r"(?<![\w./])/afs/[^\s,\"';:]+")


class _AfsUse(NamedTuple):
    """A statement that names a path on AFS."""

    statement: Statement
    path: str
    directory: PurePosixPath
    writes: bool


def _afs_uses(facts: SubmitFacts) -> Iterator[_AfsUse]:
    written = facts.setting("output", "error", "log", "initialdir")
    places = facts.setting("arguments", "environment", *PATH_COMMANDS)
    used = "\n".join(statement.value.lower() for statement in places)
    named = False
    for statement in (*places, *(s for s in facts.assignments if f"$({s.key})" in used)):
        if found := _AFS_PATH.search(statement.value):
            named, path = True, PurePosixPath(found[0])
            is_directory = statement not in places or command_of(statement) == "initialdir"
            yield _AfsUse(statement, found[0], path if is_directory else path.parent, statement in written)
    for job in facts.jobs[: 0 if named else 1]:
        for command, name in (("initialdir", "."), ("executable", job.text("Cmd")), *job.inputs()):
            if (file := facts.file_at(job.path(name))) and file.target.startswith("/afs/"):
                directory = PurePosixPath(file.target) if name == "." else PurePosixPath(file.target).parent
                yield _AfsUse(job.said(command) or job.queue, file.target, directory, name == ".")
                return


def afs(facts: SubmitFacts) -> Iterator[Finding]:
    if any(s.value.lower() in ("true", "yes") for s in facts.setting("send_credential", "my.sendcredential")):
        return
    uses = list(_afs_uses(facts))
    # Setting an ACL replaces it, so each directory gets the most that any line needs.
    rights = {use.directory: "rlidwk" if use.writes else "rl" for use in sorted(uses, key=lambda u: u.writes)}
    advice = (
        "Copy the files off AFS and transfer them. Or set the ACL, with your site's group for batch hosts "
        "in place of system:anyuser, which means everyone:"
    )
    for use in uses:
        # /afs and the cell's root are open to all.
        way = [step for step in (*reversed(use.directory.parents), use.directory) if len(step.parts) > 3]
        lines = [
            f"fs setacl -dir {shlex.quote(str(d))} -acl system:anyuser {rights.get(d, 'l')}" for d in way
        ]
        message = f"{use.path} is on AFS, and jobs hold no AFS token."
        yield use.statement.finding(AFS, message, "\n".join([advice, *lines]))


CHECKS = (afs,)
