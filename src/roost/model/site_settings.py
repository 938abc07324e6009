"""The settings that a site writes itself, for code that must heed one of them."""

from collections.abc import Iterator

from roost.model.statements import Statement, StatementKind, nesting, statements
from roost.poolfile import Group, Pool
from roost.poolfile.named_files import NamedFile


def site_settings(pool: Pool, group: Group) -> dict[str, str]:
    """The last value of each, unexpanded, by its name in upper case. None that stands inside an `if`."""
    found: dict[str, str] = {}
    for table in (pool.htcondor, group):
        found |= {each.name.upper(): each.value for file in table.config for each in _certain(file)}
        found |= {name.upper(): value for name, value in table.knobs.items()}
    return found


def _certain(file: NamedFile) -> Iterator[Statement]:
    for statement, depth in nesting(statements(file.name, file.text)):
        if statement.kind is StatementKind.ASSIGNMENT and not depth:
            yield statement
