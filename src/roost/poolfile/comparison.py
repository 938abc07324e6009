"""Whether one version of a pool file has taken in the changes that another made."""

import json
import tomllib
from collections.abc import Iterator
from typing import Any

from roost.poolfile.named_files import copies_in

_SHOWN_CHARACTERS = 120


def undone(base: str | None, theirs: str, ours: str) -> list[str]:
    """A line for each key that `theirs` changed from `base`, and in which `ours` does not follow it.

    With no `base`, any difference may be such a change. Comments, spacing and order are no difference.
    """
    before = _settings(ours if base is None else base)
    return list(_undone(before, _settings(theirs), _settings(ours), ()))


def _settings(text: str) -> dict[str, Any]:
    """Without those that are each admin's own affair."""
    tables = tomllib.loads(text)
    tables.pop("state_dir", None)
    groups = tables.get("groups")
    for group in groups.values() if isinstance(groups, dict) else ():
        if isinstance(group, dict):
            group.pop("ssh", None)
    return tables | {f"the file {name}": copy.splitlines() for name, copy in copies_in(text).items()}


def _undone(base: Any, theirs: Any, ours: Any, key: tuple[str, ...]) -> Iterator[str]:
    if theirs in (base, ours):
        return
    if isinstance(theirs, dict) and isinstance(ours, dict):
        before = base if isinstance(base, dict) else {}
        for name in theirs | ours:
            yield from _undone(before.get(name), theirs.get(name), ours.get(name), (*key, name))
    elif isinstance(theirs, list) and isinstance(ours, list):
        was, has, wanted = (dict.fromkeys(map(_text, each)) for each in (_listed(base), theirs, ours))
        if lost := [item for item in has if item not in was and item not in wanted]:
            yield f"{'.'.join(key)}: would lose {_cut(', '.join(lost))}"
        if back := [item for item in was if item not in has and item in wanted]:
            yield f"{'.'.join(key)}: would get back {_cut(', '.join(back))}"
    else:
        yield f"{'.'.join(key)}: would go from {_cut(_text(theirs))} to {_cut(_text(ours))}"


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _text(value: Any) -> str:
    return "nothing" if value is None else json.dumps(value, default=str, sort_keys=True, ensure_ascii=False)


def _cut(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}..."
