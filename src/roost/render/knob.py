"""A setting with its reason, and the one place where values are quoted."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import PurePath
from typing import NamedTuple, Self

from roost.errors import UsageError
from roost.poolfile.named_files import NamedFile

WRITTEN = "# Written by roost from the pool file. Change that file: edits here are overwritten.\n"
_NO_ESCAPE = re.compile(r"\$(\$|\(DOLLAR\))", re.IGNORECASE)


class Knob(NamedTuple):
    """One HTCondor setting, with the reason that is written above it."""

    name: str
    value: str | int | bool
    """In HTCondor's own syntax. Users' text goes through `text` or `literal` first."""
    reason: str = ""
    """Left out when it is the reason of the knob before."""


class Verbatim(Knob):
    """A site's file of configuration, which stands among the settings word for word."""

    @classmethod
    def of(cls, file: NamedFile) -> Self:
        return cls("", file.text, f"From {file.name}")

    @property
    def file(self) -> str:
        return self.reason.removeprefix("From ")


def text(value: str | PurePath) -> str:
    """A value that HTCondor reads back as it stands, with no macro expanded."""
    plain = str(value)
    if len(plain.splitlines()) > 1 or plain.endswith(("\\", "\n")) or _NO_ESCAPE.search(plain):
        raise UsageError(
            f"{plain!r} cannot be written in HTCondor's configuration",
            "Use a name with no line break, no `$$` or `$(DOLLAR)`, and no backslash at its end.",
        )
    return plain.replace("$", "$(DOLLAR)")


def has_macro(value: str | PurePath) -> bool:
    """Whether HTCondor would change this, where it reads it without `text`'s quoting."""
    return bool(re.search(r"\$\w*\(", str(value)))


def string(value: str) -> str:
    """A ClassAd string, for an expression that is given to the bindings or to a tool."""
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def literal(value: bool | int | float | str) -> str:
    """A ClassAd constant, for use in a knob's value."""
    if not isinstance(value, str):
        return repr(value).lower()
    # Config is parsed as old ClassAds, which cannot end a string in a backslash, and not every `$` can
    # be escaped. So the string is put together from pieces in which neither matters.
    pieces = [piece for piece in re.split(r"(\\)|(?<=\$)(?=[$(])", value) if piece] or [""]
    quoted = ['substr("\\ ", 0, 1)' if piece == "\\" else string(piece) for piece in pieces]
    return text(quoted[0] if len(quoted) == 1 else f"strcat({', '.join(quoted)})")


def literals(values: Iterable[str]) -> str:
    """A ClassAd list of constants, for use in a knob's value."""
    return "{" + ", ".join(map(literal, values)) + "}"


def command(words: Iterable[str]) -> str:
    """A program and its arguments, for a knob that runs one."""
    quoted = " ".join("'" + word.replace("'", "''") + "'" for word in words)
    return text('"' + quoted.replace('"', '""') + '"')


def append(name: str, items: Iterable[str], reason: str = "") -> Knob:
    """Add to a list, keeping what the site already has in it."""
    return Knob(name, " ".join([f"$({name})", *items]), reason)


def refuse_while(attribute: str) -> Knob:
    """START refuses a job while the node's `attribute` is true of it."""
    return Knob(
        "START",
        f'($(START)) && eval(ifThenElse(TARGET.JobUniverse > 0, "{attribute}", "false")) =!= true',
        "Through eval, so that the scaler's queries do not take it for a lasting refusal.",
    )


def config_text(knobs: Iterable[Knob]) -> str:
    lines = [WRITTEN.rstrip()]
    for name, value, reason in knobs:
        if reason:
            lines += ["", *(f"# {line}".rstrip("\\ ") for line in reason.splitlines())]
        written = str(value)
        if not name:
            lines += [written.removesuffix("\n"), ""]  # The blank line ends one that the file continues.
        elif "\n" in written:
            # The end marker depends on the text, so the text cannot hold it.
            marker = f"end{digest(written)}"
            lines += [f"{name} @={marker}", written, f"@{marker}"]
        else:
            lines.append(f"{name} = {written}".rstrip())
    return "\n".join(lines) + "\n"


def digest(content: str) -> str:
    """A short name for a configuration."""
    return hashlib.sha256(content.encode()).hexdigest()[:10]
