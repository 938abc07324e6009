"""Reading the files that users hand us, and refusing what cannot be one."""

import codecs
import contextlib
import os
import stat
from dataclasses import dataclass
from pathlib import Path

from roost.model.finding import Finding, Rule, Severity
from roost.units import format_mib

LARGEST_FILE_BYTES = 16 * 2**20

UNREADABLE = Rule("file-unreadable", Severity.ERROR, "A file is missing, too large, or not plain text.")
BYTE_ORDER_MARK = Rule(
    "byte-order-mark", Severity.ERROR, "A file starts with a byte-order mark, which HTCondor reads as text."
)


@dataclass(frozen=True, slots=True)
class Source:
    """The text of a file that a user has named."""

    name: str
    text: str
    """Without the byte-order mark. HTCondor works on bytes, so it is decoded as file names are."""
    marked: bool = False

    def findings(self) -> list[Finding]:
        if not self.marked:
            return []
        message = "The file starts with a byte-order mark (BOM), which becomes part of its first word."
        fix = r"Save it as UTF-8 without a BOM, or run sed -i '1s/^\xEF\xBB\xBF//' on it."
        return [BYTE_ORDER_MARK(message, fix, file=self.name, line=1)]


def is_file(path: Path) -> bool:
    """False, too, for one in a directory that we may not enter."""
    try:
        return path.is_file()
    except (OSError, ValueError):
        return False


def read(path: Path) -> Source | Finding:
    """The file's text, or why it has none."""
    name = str(path)
    try:
        if stat.S_ISDIR(path.stat().st_mode):
            return UNREADABLE("This is a directory.", "Name the files in it.", file=name)
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE_BYTES + 1)
    except OSError as error:
        return UNREADABLE(f"Cannot read it: {error.strerror}.", "Check the name and its rights.", file=name)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        message = "The file starts with a UTF-16 byte-order mark (BOM); HTCondor cannot read UTF-16."
        return BYTE_ORDER_MARK(message, "Save it as UTF-8 without a BOM.", file=name, line=1)
    if b"\0" in data:
        return UNREADABLE("This is a binary file, not text.", "Name the text file that you meant.", file=name)
    if len(data) > LARGEST_FILE_BYTES:
        message = f"The file is too large: the limit is {format_mib(LARGEST_FILE_BYTES / 2**20)}."
        return UNREADABLE(message, "Keep long lists in their own file: `queue ... from FILE`.", file=name)
    if b"\r" in data.strip() and b"\n" not in data.strip():
        message = "Lines end in a bare carriage return (CR), so HTCondor sees one long line."
        return UNREADABLE(message, "Save it with Unix (LF) line ends.", file=name, line=1)
    return Source(name, os.fsdecode(data.removeprefix(codecs.BOM_UTF8)), data.startswith(codecs.BOM_UTF8))


def tail(path: Path | None, size_bytes: int) -> str:
    """The end of a log; nothing if it cannot be read."""
    if path and is_file(path):
        with contextlib.suppress(OSError), path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - size_bytes))
            return file.read(size_bytes).decode(errors="replace")
    return ""
