"""Job ads from text, one at a time, as `condor_history -long` and the schedd write them."""

import codecs
import contextlib
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from roost.condor.library import classad
from roost.errors import UsageError
from roost.grid.accounting.record import Ad, DamagedAd

MAX_AD_BYTES = 4 * 1024**2
_CHUNK_BYTES = 256 * 1024
# Between ads stand blank lines or, in the schedd's own history file, a banner.
_GAP = re.compile(rb"\n(?:[ \t\r]*\n|\*\*\*[^\n]*\n)+")
_JOB_ID = re.compile(r"^\s*GlobalJobId\s*=\s*(.*?)\s*$", re.IGNORECASE | re.MULTILINE)
_LAST = "RoostEndOfAd"
ADVICE = "Save it with `condor_history -long > FILE`."


class SavedAd(NamedTuple):
    """The text of one job's ad in a history file."""

    line: int
    data: bytes

    @property
    def text(self) -> str:
        return self.data.decode("utf-8", "backslashreplace")

    @property
    def job_id(self) -> str:
        """For naming an ad that cannot be parsed."""
        found = _JOB_ID.search(self.text)
        return found[1].strip('"')[:200] if found else ""

    def parse(self) -> Ad:
        """Raises `Damaged`."""
        text = self.text
        ad = _parse(text)
        if ad is None:
            raise DamagedAd(f"line {self.line + _first_fault(text.split(chr(10)))} is not `Name = value`")
        if len(ad) <= text.count("\n") + 1 and len(set(_JOB_ID.findall(text))) > 1:
            raise DamagedAd("several ads run together, with no blank line between them")
        return ad


def entries(file: BinaryIO, name: str) -> Iterator[SavedAd]:
    """Raises `UsageError` for a file that is not job history at all."""
    pending = file.read(_CHUNK_BYTES).removeprefix(codecs.BOM_UTF8)
    _check_format(pending, name)
    pending, line = b"\n" + pending, 0
    while True:
        chunk = file.read(_CHUNK_BYTES)
        pending += chunk or b"\n\n"
        position = 0
        for gap in _GAP.finditer(pending):
            block = pending[position : gap.start()]
            if data := block.lstrip(b"\n"):
                yield SavedAd(line + len(block) - len(data), data)
            # The gap's last line end stays, in case the gap goes on in the next chunk.
            line += pending.count(b"\n", position, gap.end() - 1)
            position = gap.end() - 1
        pending = pending[position:]
        if not chunk:
            return
        if len(pending) > MAX_AD_BYTES:
            raise UsageError(f"{name}:{line + 1}: no ad ends within {MAX_AD_BYTES // 1024**2} MiB", ADVICE)


def first_end(path: Path) -> float:
    """When the first job in a history file ended; infinity if that cannot be told."""
    with contextlib.suppress(OSError, UsageError, DamagedAd), path.open("rb") as file:
        for entry in entries(file, str(path)):
            if type(end := entry.parse().get("EnteredCurrentStatus")) is int:
                return end
    return math.inf


def _check_format(start: bytes, name: str) -> None:
    if b"\0" in start[:16]:
        raise UsageError(f"{name}: compressed, binary or UTF-16, not plain text", ADVICE)
    if start.lstrip().startswith((b"[", b"{", b"<", b"-- ", b"ID ")):
        raise UsageError(f"{name}: JSON, XML, new ClassAds or a table, not `Name = value` lines", ADVICE)
    has_whole_ad = start.strip() and (len(start) < _CHUNK_BYTES or _GAP.search(start))
    if has_whole_ad and not re.search(rb"(?im)^[ \t]*GlobalJobId[ \t]*=[^\r\n]*\r?$", start):
        problem = "not job history: no line gives a GlobalJobId, or lines end in a bare carriage return"
        raise UsageError(f"{name}: {problem}", ADVICE)


class _Unsplit(str):
    """The bindings join up their input, which for plain text means a character at a time."""

    __slots__ = ()

    def __iter__(self) -> Iterator[str]:
        yield self


def _parse(text: str) -> Ad | None:
    # The parser stops at a bad line and says nothing, so we see whether it gets to a last line of ours.
    ad = next(classad.parseAds(_Unsplit(f"{text}\n{_LAST} = true\n"), classad.ParserType.Old), None)
    return ad if ad is not None and _LAST in ad else None


def _first_fault(lines: list[str]) -> int:
    return next((index for index, line in enumerate(lines) if _parse(line) is None), 0)
