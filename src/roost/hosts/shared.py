"""The copy of an admin's records that managers and submit hosts keep for the pool's other admins."""

import base64
import secrets
import time
from collections.abc import Iterable, Sequence
from typing import Self

from pydantic import BaseModel, ValidationError

from roost.errors import StateUnavailable
from roost.hosts import ssh
from roost.hosts.credentials import Register
from roost.hosts.fleet import in_parallel
from roost.hosts.records import HOST_RECORDS, Roster
from roost.places.place import Target
from roost.places.report import NodeReport
from roost.state import StateDir, write_file
from roost.state.revision import SHARED_FILES, Revision, files_matching

OURS_ONLY = f'[ "$(cat {HOST_RECORDS}/pool 2>/dev/null)" = "$1" ] || exit 0'
"""A line of script that ends it unless the host is in the pool whose id is the first argument."""
REGISTER_COPY = f"{HOST_RECORDS}/tokens.json"
_COPY = f"{HOST_RECORDS}/shared.json"
ASK = f"[ ! -f {_COPY} ] || printf 'shared: %s\\n' \"$(cat {_COPY})\""


class SharedRecords(BaseModel):
    """The files of `SHARED_FILES`, as they were at one revision."""

    pool_id: str
    revision: Revision
    files: dict[str, str]

    @classmethod
    def news(cls, state: StateDir, answers: Iterable[NodeReport]) -> Self | None:
        """The latest in hosts' answers to `ASK`, unless this machine has it."""
        found = []
        for text in (text for answer in answers for text in answer.said("shared")):
            try:
                found.append(cls.model_validate_json(text))
            except ValidationError as error:
                if any(fault["loc"] == ("revision", "format") for fault in error.errors()):
                    raise StateUnavailable("a newer roost has changed this pool", "Upgrade roost.") from None
        ours = [copy for copy in found if copy.pool_id == state.pool_id]
        latest = max(ours, key=lambda copy: copy.revision.serial, default=None)
        return latest if latest and latest.revision.supersedes(Revision.read(state)) else None

    def adopt(self, state: StateDir, targets: Sequence[Target]) -> None:
        """The revision last, so that an interruption leaves this to be done again."""
        for name, text in self.files.items():
            if state.root / name == Roster.path(state):
                Roster.model_validate_json(text).reached_by(targets).write(state)
            elif SHARED_FILES.fullmatch(name):
                write_file(state.root / name, text)
        self.revision.write(state)


def news(state: StateDir, hosts: Sequence[Target]) -> SharedRecords | None:
    asked = in_parallel(hosts, lambda host: ssh.run_script(host, f"{OURS_ONLY}\n{ASK}\n", state.pool_id))
    return SharedRecords.news(state, (report for _, report in asked))


def publish(state: StateDir, hosts: Sequence[Target]) -> None:
    """As a new revision, with the list of tokens. The caller holds the pool's lease."""
    last = Revision.read(state)
    # By the clock too, so that a pool rebuilt from an old backup outranks what other admins remember.
    serial = max(last.serial + 1, int(time.time()))
    revision = last.model_copy(update={"serial": serial, "stamp": secrets.token_hex(8)})
    files = {name: path.read_text() for name, path in files_matching(state, SHARED_FILES).items()}
    records = SharedRecords(pool_id=state.pool_id, revision=revision, files=files)
    # A number that no host has heard of could later outrank another admin's work.
    if _store(state, hosts, {REGISTER_COPY: Register.read(state), _COPY: records}):
        revision.write(state)


def publish_register(state: StateDir, hosts: Sequence[Target]) -> None:
    """It needs no lease: lists of tokens are merged, and what was revoked is in the configuration too."""
    _store(state, hosts, {REGISTER_COPY: Register.read(state)})


def _store(state: StateDir, hosts: Sequence[Target], records: dict[str, BaseModel]) -> bool:
    """Whether any host took them. A script that is cut short is never run, being one group."""
    lines = ["{", "set -e", OURS_ONLY, "umask 077"]
    for path, record in records.items():
        data = base64.encodebytes(record.model_dump_json().encode()).decode()
        lines += [f"base64 -d >{path}.$$ <<'END_'\n{data}END_", f"mv {path}.$$ {path}"]
    script = "\n".join([*lines, "echo 'stored: yes'", "}\n"])
    reports = dict(in_parallel(hosts, lambda host: ssh.run_script(host, script, state.pool_id)))
    return any(report.said("stored") for report in reports.values())
