"""A configuration, so written that HTCondor runs nothing and opens no other file when it reads it."""

import re
from collections.abc import Iterable, Iterator

from roost.model.statements import Statement, StatementKind, statements

_INCLUDE = re.compile(r":?@?include(?!\s*@?=)[\s:]", re.IGNORECASE)
_ERROR = re.compile(r":?@?error\b[^=]*:", re.IGNORECASE)
_LOADS_MORE = (
    *("LOCAL_CONFIG_FILE", "LOCAL_CONFIG_DIR", "USER_CONFIG_FILE", "LOCAL_ROOT_CONFIG_FILE"),
    *("CLASSAD_USER_LIBS", "CLASSAD_USER_PYTHON_LIB", "CLASSAD_USER_PYTHON_MODULES"),
    *("ENABLE_PERSISTENT_CONFIG", "ENABLE_RUNTIME_CONFIG"),
)
CLOSING = "".join(f"{prefix}{name} =\n" for name in _LOADS_MORE for prefix in ("", "TOOL."))
"""HTCondor acts on these only after the last line."""


def inert(config: str) -> str:
    return "".join(f"{line}\n" for line, _ in inert_lines(statements("", config))) + CLOSING


def inert_lines(given: Iterable[Statement]) -> Iterator[tuple[str, Statement]]:
    """Each is judged alone and continues no other, so none is an include, however HTCondor groups them."""
    incomplete = False
    for statement in given:
        incomplete |= statement.kind is StatementKind.INCLUDE
        for line in (statement.text, *statement.body):
            # A file may stop with `error` for want of what it includes.
            if not _INCLUDE.match(line) and not (incomplete and _ERROR.match(line)):
                yield line.rstrip("\\ \t\f\v"), statement
