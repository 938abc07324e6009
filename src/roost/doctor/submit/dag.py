"""The submit files of a DAG, and the macros that its VARS lines give them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from roost.doctor import source
from roost.doctor.scan import Statement, scan

_NODE = re.compile(
    r"(?:job|final|service|provisioner)\s+(\S+)\s+([^\s{]+)(?:.*\sdir\s+(\S+))?.*", re.IGNORECASE
)
_VARS = re.compile(r"vars\s+(\S+)\s+(.*)", re.IGNORECASE)
_PAIR = re.compile(r'([\w.+]+)\s*=\s*"((?:\\.|[^"\\])*)"')


@dataclass(frozen=True, slots=True)
class Step:
    statement: Statement
    submit_file: Path
    directory: Path
    variables: dict[str, str] = field(default_factory=dict)


def is_dag(text: source.Source) -> bool:
    return text.name.lower().endswith(".dag")


def steps(text: source.Source, directory: Path) -> list[Step]:
    """The first node that uses each submit file."""
    statements = scan(text)
    inline = {s.text.split()[1] for s in statements if re.match(r"submit-description\s+\S", s.text, re.I)}
    variables: dict[str, dict[str, str]] = {}
    for statement in statements:
        if given := _VARS.fullmatch(statement.text):
            pairs = {name: re.sub(r'\\(["\\])', r"\1", value) for name, value in _PAIR.findall(given[2])}
            variables.setdefault(given[1].lower(), {}).update(pairs)
    found: dict[Path, Step] = {}
    for statement in statements:
        node = _NODE.fullmatch(statement.text)
        if node and node[2] not in inline and not re.search(r"@=|\snoop\b", statement.text, re.IGNORECASE):
            home = directory / (node[3] or "")
            macros = {"JOB": node[1], **variables.get("all_nodes", {}), **variables.get(node[1].lower(), {})}
            found.setdefault(home / node[2], Step(statement, home / node[2], home, macros))
    return list(found.values())


def belongs_in_its_folder(dag: Path) -> bool:
    """Whether it names submit files that the current directory lacks, and its own folder has them all."""
    if not isinstance(text := source.read(dag), source.Source):
        return False
    here, beside = (all(s.submit_file.exists() for s in steps(text, base)) for base in (Path(), dag.parent))
    return beside and not here


def steps_using(submit_file: Path) -> Iterator[Step]:
    """A file that a DAG beside it names is checked as that DAG would submit it."""
    for dag in sorted(submit_file.parent.glob("*.dag"))[:20]:
        if dag.is_file() and isinstance(text := source.read(dag), source.Source):
            yield from (step for step in steps(text, dag.parent) if step.submit_file == submit_file)
