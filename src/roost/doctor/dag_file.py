"""The nodes of a DAG, how they depend on each other, and the macros that each is given."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

from roost.doctor import source
from roost.model.statements import Statement, StatementKind

_SUBMITTED = ("job", "node", "final", "service", "provisioner")
_PAIR = re.compile(r"""([\w.+]+)\s*=\s*(?:"((?:\\.|[^"\\])*)"|(\S+))""")
_INLINE = re.compile(r"\s(?:(\{)|@=(\S+))\s*$")
_MOST_FILES = 50


@dataclass(frozen=True, slots=True)
class DagNode:
    """One node of a DAG, with the line that defines it."""

    name: str
    statement: Statement
    directory: Path
    description: Path | source.Source | None
    """Its submit file, or the text of one that stands in the DAG. None if it submits no job itself."""


@dataclass
class Dag:
    """What a DAG file defines."""

    steps: dict[str, DagNode] = field(default_factory=dict)
    dependencies: list[tuple[Statement, list[str], list[str]]] = field(default_factory=list)
    """Each PARENT line, with its parents and its children."""
    given: dict[str, list[tuple[Statement, dict[str, str]]]] = field(default_factory=dict)
    """The VARS lines of each node, by its name in lower case."""
    scripts: list[tuple[Statement, str, str, str]] = field(default_factory=list)
    """Each SCRIPT line, with its kind in lower case, its node and its program."""

    def variables(self, name: str) -> dict[str, str]:
        lines = (*self.given.get("all_nodes", ()), *self.given.get(name.lower(), ()))
        return {"JOB": name} | {key: value for _, pairs in lines for key, value in pairs.items()}

    def prepared(self) -> set[str]:
        """The nodes before which something else runs, which may write their files."""
        scripted = {node for _, kind, node, _ in self.scripts if kind == "pre"}
        if "all_nodes" in map(str.lower, scripted):
            return set(self.steps)
        final = {name for name, step in self.steps.items() if step.statement.text.lower().startswith("final")}
        return scripted | final | {child for _, _, children in self.dependencies for child in children}

    def descendants(self, names: Iterable[str]) -> list[str]:
        lines: dict[str, list[int]] = {}
        for index, (_, parents, _) in enumerate(self.dependencies):
            for parent in parents:
                lines.setdefault(parent, []).append(index)
        found: dict[str, None] = {}
        todo, followed = list(names), set[int]()
        while todo:
            for index in set(lines.get(todo.pop(), ())) - followed:
                followed.add(index)
                new = [child for child in self.dependencies[index][2] if child not in found]
                found |= dict.fromkeys(new)
                todo += new
        return list(found)


def after(keyword: str, words: Iterable[str]) -> str:
    """The word that follows a keyword, in any case."""
    return next((word for before, word in pairwise(words) if before.lower() == keyword), "")


def is_dag(text: source.Source) -> bool:
    return text.name.lower().endswith(".dag")


def read(text: source.Source, directory: Path) -> Dag:
    """With the files that it includes. Lines that DAGMan would refuse are passed over."""
    dag, inline = Dag(), {}
    for statement in _statements(text, directory, set()):
        keyword, *words = statement.text.split()
        keyword, lowered = keyword.lower(), [word.lower() for word in words]
        body = source.Source(statement.file, "\n" * statement.line + "\n".join(statement.body))
        if keyword == "submit-description" and words:
            inline[words[0]] = body
        elif keyword in (*_SUBMITTED, "subdag", "splice") and words[keyword == "subdag" :][1:]:
            name, file, *options = words[keyword == "subdag" :]
            home = directory / after("dir", options)
            runs = keyword in _SUBMITTED and not {"noop", "done"} & set(map(str.lower, options))
            dag.steps.setdefault(
                name,
                DagNode(name, statement, home, (body if statement.body else home / file) if runs else None),
            )
        elif keyword == "parent" and "child" in lowered:
            middle = lowered.index("child")
            dag.dependencies.append((statement, words[:middle], words[middle + 1 :]))
        elif keyword == "vars" and words:
            pairs = {
                name: re.sub(r'\\(["\\])', r"\1", quoted) or bare
                for name, quoted, bare in _PAIR.findall(statement.text)
            }
            dag.given.setdefault(lowered[0], []).append((statement, pairs))
        elif script := re.match(r"(?i)script\s.*?\b(pre|post|hold)\s+(\S+)\s+(\S+)", statement.text):
            dag.scripts.append((statement, script[1].lower(), script[2], script[3]))
    for name, step in dag.steps.items():
        if isinstance(step.description, Path) and step.description.name in inline:
            dag.steps[name] = replace(step, description=inline[step.description.name])
    return dag


def _statements(text: source.Source, directory: Path, seen: set[Path]) -> Iterator[Statement]:
    # A continued line keeps its number, and leaves blank those that it took in.
    joined = re.sub(r"(?m)^(?![ \t]*#)(?:.*\\\r?\n)+.*", _on_one_line, text.text)
    lines = enumerate(map(str.strip, joined.split("\n")), 1)
    for number, line in lines:
        if not line or line.startswith("#"):
            continue
        statement = Statement(text.name, number, number, line, StatementKind.OTHER)
        if opening := _INLINE.search(line):
            closing = "}" if opening[1] else f"@{opening[2]}"
            statement = replace(statement, body=(*_until(lines, closing), ""))
        if included := re.fullmatch(r"(?i)include\s+(\S+)", line):
            path = directory / included[1]
            inner = source.read(path) if source.is_file(path) and path not in seen else None
            seen.add(path)
            if isinstance(inner, source.Source) and len(seen) < _MOST_FILES:
                yield from _statements(inner, directory, seen)
        yield statement


def _on_one_line(match: re.Match[str]) -> str:
    return re.sub(r"\\\r?\n", " ", match[0]) + "\n" * match[0].count("\n")


def _until(lines: Iterator[tuple[int, str]], closing: str) -> Iterator[str]:
    for _, line in lines:
        if line.split()[:1] == [closing]:
            return
        yield line
