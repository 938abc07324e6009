"""What a run of accounting leaves for the schedd to advertise, and for the next run to read."""

import contextlib
import json
import re
from pathlib import Path

from roost.model.apel_standing import ATTRIBUTES, ApelStanding
from roost.state import write_file

_LONGEST_TEXT = 400
# Without these, a string means the same in JSON and in either syntax of ClassAds.
_UNSAFE = re.compile(r'[^ -~]|["\\]')


def read(path: Path, gateway: str = "") -> ApelStanding:
    values = {}
    with contextlib.suppress(OSError, ValueError):
        pairs = (line.split(" = ", 1) for line in path.read_text("ascii").splitlines())
        values = {name.lower(): json.loads(value) for name, value in pairs}
    return ApelStanding.of(gateway, values)


def write(path: Path, standing: ApelStanding) -> None:
    safe = standing._replace(failure=_UNSAFE.sub("?", " ".join(standing.failure.split()))[:_LONGEST_TEXT])
    # The schedd counts the waiting jobs itself.
    names = {field: name for field, name in ATTRIBUTES.items() if field != "waiting_jobs"}
    lines = (f"{name} = {json.dumps(getattr(safe, field))}\n" for field, name in names.items())
    write_file(path, "".join(lines), 0o644)
