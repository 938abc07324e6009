"""From a file to a `Pool`, or to a message with the file, the key and the fix."""

import json
import re
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from roost.errors import PoolFileError
from roost.poolfile.fields import Invalid
from roost.poolfile.named_files import copies_in, with_copies
from roost.poolfile.pool import SCHEMA_VERSION, Pool

MAX_BYTES = 2 * 1024 * 1024
_MOST_FAULTS_SHOWN = 10
_ADVICE = {
    "missing": "is missing; add it",
    "model_type": "should be a table, such as { key = value }",
    "dict_type": "should be a table, such as { key = value }",
    "tuple_type": "should be a list, in [square brackets]",
    "too_short": "is empty; list at least one",
    "string_type": 'should be text, in "quotes"',
    "int_type": "should be a whole number, without quotes",
    "float_type": "should be a number, without quotes",
    "bool_type": "should be true or false, without quotes",
}


def read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise PoolFileError(f"{path}: larger than {MAX_BYTES // 1024**2} MiB, the limit for a pool file")
        return data.decode("utf-8-sig")
    except FileNotFoundError:
        raise PoolFileError(f"{path}: no such pool file", "Write one with `roost init`, or use -f.") from None
    except OSError as error:
        raise PoolFileError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise PoolFileError(f"{path}: line {line} is not UTF-8 text", "Save the file as UTF-8.") from None


def standalone(text: str, path: Path, pool: Pool) -> str:
    """`text`, which was parsed as `pool`, for keeping where the files that it names are not."""
    whole = with_copies(text, pool)
    if len(whole.encode()) > MAX_BYTES:
        raise PoolFileError(f"{path}: with the files that it names, larger than {MAX_BYTES // 1024**2} MiB")
    return whole


def parse(text: str, path: Path, model: type[Pool]) -> Pool:
    """Check a pool file's text. `path` names it in messages and anchors its relative paths."""
    try:
        tables, copies = tomllib.loads(text), copies_in(text)
    except (ValueError, RecursionError) as error:
        fix = 'A pool file is TOML: text goes in straight "quotes", and each key stands once.'
        # Shown escaped, since the fault is often a character that looks right, such as a no-break space.
        place = re.search(r"at line (\d+)", str(error))
        line = ": " + ascii(text.split("\n")[int(place[1]) - 1].strip()[:100]) if place else ""
        raise PoolFileError(f"{path}: {error}{line}", fix) from None
    if isinstance(version := tables.get("schema"), int) and version > SCHEMA_VERSION:
        raise PoolFileError(f"{path}: schema: format {version} is newer than this roost", "Upgrade roost.")
    try:
        pool = model.model_validate(tables, context={"directory": path.absolute().parent, "copies": copies})
    except ValidationError as error:
        faults: dict[str, str] = {}
        for detail in error.errors():
            key, problem = _describe(detail, tables)
            # pydantic drops a bad item and then finds its list too short; only the item is at fault.
            if detail["type"] != "too_short" or not any(other.startswith(key) for other in faults):
                faults.setdefault(key, f"{path}: {key}: {problem}")
            if len(faults) == _MOST_FAULTS_SHOWN:
                break
        raise PoolFileError("\n".join(faults.values())) from None
    standalone(text, path, pool)  # Refused now, and not half-way through an `up`.
    return pool


def read_standalone(path: Path, pool: Pool) -> str:
    return standalone(read(path), path, pool)


def salvage(path: Path, key: str) -> str | None:
    """The text of a top-level key, from a file that may be broken on its other lines."""
    with (
        suppress(OSError, ValueError, RecursionError),
        path.open(encoding="utf-8-sig", errors="replace") as file,
    ):
        top = re.split(r"(?m)^[ \t]*\[", file.read(MAX_BYTES), maxsplit=1)[0]
        if line := re.search(rf"""(?mi)^[ \t]*["']?{key}["']?[ \t]*=.*""", top):
            (value,) = tomllib.loads(line[0]).values()
            return value if isinstance(value, str) else None
    return None


def _describe(detail: ErrorDetails, tables: dict[str, Any]) -> tuple[str, str]:
    cause = detail.get("ctx", {}).get("error")
    parts = _written(detail["loc"], tables, keep_last=detail["type"] == "missing")
    if isinstance(cause, Invalid):
        parts += cause.key
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{_spelled(part)}" for part in parts).lstrip(
        "."
    )
    if key == "schema":
        return key, f"write schema = {SCHEMA_VERSION} at the top of the file"
    return key, str(cause or _ADVICE.get(detail["type"], detail["msg"].removeprefix("Input ")))


def _spelled(key: str) -> str:
    """As TOML would have it."""
    return key[:100] if re.fullmatch(r"[\w-]+", key) else json.dumps(key[:100], ensure_ascii=False)


def _written(location: tuple[str | int, ...], value: Any, *, keep_last: bool) -> list[str | int]:
    """The parts of `location` that stand in the file; pydantic adds labels of its own."""
    parts: list[str | int] = []
    for part in location:
        if isinstance(value, list) and isinstance(part, int):
            value = value[part]
        elif isinstance(value, dict) and (keys := [k for k in value if k.lower() == str(part).lower()]):
            value = value[keys[0]]
        else:
            continue
        parts.append(part)
    return [*parts, location[-1]] if keep_last else parts
