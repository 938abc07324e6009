"""Text files that are part of the pool file, and the copy of a pool file that carries them with it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, PlainValidator, ValidationInfo, WithJsonSchema

from roost.poolfile.fields import beside_file

LARGEST_BYTES = 128 * 1024
"""A cloud node is handed its configuration in one value, which holds 256 KiB."""
_HEADING = "# roost added the copies below, and reads them in place of the files until they are deleted."
_COPY = re.compile(r"^#copy (\[.*\])\r?$\n?", re.MULTILINE)


@dataclass(frozen=True)
class NamedFile:
    """A text file that the pool file names, read along with it."""

    name: str
    """As the pool file writes it."""
    text: str
    """With no byte-order mark, and with Unix line ends."""
    path: Path = field(compare=False)


def _read(value: Any, info: ValidationInfo) -> NamedFile:
    if isinstance(value, NamedFile):
        return value
    path, name = beside_file(value, info), str(value)
    if name in (copies := (info.context or {}).get("copies", {})):
        return NamedFile(name, copies[name], path)
    try:
        if not path.is_file():
            raise ValueError(f"there is no file {path}")
        if path.stat().st_size > LARGEST_BYTES:
            raise ValueError(f"{path} is larger than {LARGEST_BYTES // 1024} KiB, the limit")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path}: line {line} is not UTF-8 text; save the file as UTF-8") from None
    if "\0" in text:
        raise ValueError(f"{path} is not UTF-8 text; save the file as UTF-8")
    return NamedFile(name, text, path)


TextFile = Annotated[NamedFile, PlainValidator(_read), WithJsonSchema({"type": "string", "format": "path"})]
"""For a key whose file goes wherever the pool file goes."""


TextFiles = Annotated[
    tuple[TextFile, ...], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)
]


def named_in(value: object) -> Iterator[NamedFile]:
    """In a table, and in all below it."""
    if isinstance(value, NamedFile):
        yield value
    elif isinstance(value, BaseModel):
        yield from named_in(vars(value))
    elif isinstance(value, dict | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from named_in(each)


def with_copies(text: str, pool: BaseModel) -> str:
    """The pool file's text with the files that it names as comments at its end, so that it stands alone."""
    files = {file.name: file.text for file in named_in(pool)}
    if not files:
        return text
    own, below = _split_at_heading(text)
    if added := _COPY.sub("", below):  # The end of the file is where a person adds a table.
        own += f"\n{added}"
    return f"{own}\n{_HEADING}\n" + "".join(f"#copy {json.dumps(each)}\n" for each in files.items())


def copies_in(text: str) -> dict[str, str]:
    """What `with_copies` added. Raises `ValueError` if that is damaged."""
    pairs = map(json.loads, _COPY.findall(_split_at_heading(text)[1]))
    return {str(name): str(content) for name, content in pairs}


def _split_at_heading(text: str) -> tuple[str, str]:
    above, *below = re.split(rf"\r?\n{re.escape(_HEADING)}\r?\n", text, maxsplit=1)
    return above, "".join(below)
