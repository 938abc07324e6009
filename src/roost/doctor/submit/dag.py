"""Faults in a DAG file itself, and which of its nodes to check as submit files."""

import difflib
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from roost.condor.dag_checker import Objection
from roost.doctor import dag_file, source
from roost.doctor.dag_file import Dag, DagNode
from roost.doctor.scan import brief
from roost.model.finding import Finding, Rule, Severity

REFUSED = Rule("dag-refused", Severity.ERROR, "DAGMan would refuse a line of the DAG file.")
CYCLE = Rule("dag-cycle", Severity.ERROR, "Nodes wait for each other, so none of them runs.")
MACRO_IN_NAME = Rule(
    "dag-macro-in-name", Severity.ERROR, "A node's name has a macro, so DAGMan loses its job."
)
NO_SCRIPT = Rule("dag-script-unusable", Severity.ERROR, "A PRE or POST script is missing, or cannot be run.")
PARTLY_CHECKED = Rule("dag-partly-checked", Severity.NOTE, "A part of the DAG was not looked at.")

MOST_NODES = 100
_KEYWORDS = """
    JOB PARENT SCRIPT RETRY VARS PRIORITY CATEGORY MAXJOBS CONFIG INCLUDE SPLICE SUBDAG FINAL SERVICE ENV DOT
    ABORT-DAG-ON PRE_SKIP NODE_STATUS_FILE SET_JOB_ATTR SUBMIT-DESCRIPTION
"""


def faults(dag: Dag, path: Path, objections: list[Objection] | None) -> Iterator[Finding]:
    """`objections` are condor_dag_checker's, or None where there is no such tool."""
    if objections is None:
        message = "This HTCondor has no condor_dag_checker, so the DAG's own syntax was not checked."
        yield PARTLY_CHECKED(message, "HTCondor 24.10 and later have it.", file=str(path))
        objections = list(_undefined(dag))
    for reason, file, line in objections:
        message = f"DAGMan refuses this: {brief(reason, 300).rstrip('.')}."
        yield REFUSED(
            message, _mending(reason, dag), file=os.path.normpath(path.parent / file), line=line or None
        )
    yield from _cycle(dag)
    for name, step in dag.steps.items():
        if "$(" in name:
            message = (
                f"The DAG takes {name} as it stands and the job expands it, "
                "so DAGMan cannot find the node and crashes."
            )
            yield step.statement.finding(
                MACRO_IN_NAME, message, "Give the node a plain name; use macros in its submit file."
            )
    yield from _scripts(dag)


def _undefined(dag: Dag) -> Iterator[Objection]:
    for statement, parents, children in dag.dependencies:
        if unknown := [name for name in (*parents, *children) if name.partition("+")[0] not in dag.steps]:
            yield Objection(
                f"References to undefined nodes: [{', '.join(unknown)}]",
                str(Path(statement.file).absolute()),
                statement.line,
            )


def _mending(reason: str, dag: Dag) -> str:
    if command := re.match(r"'(.*)' is not a valid DAG command", reason):
        near = difflib.get_close_matches(command[1].upper()[:80], _KEYWORDS.split(), 1)
        return (
            f"Did you mean {near[0]}?"
            if near
            else "Remove the line; a submit command belongs in a submit file."
        )
    if node := re.search(r"undefined node(?:s:.*?\[| )([^\s,\]]+)", reason):
        near = difflib.get_close_matches(node[1], list(dag.steps)[:5000], 1)
        return f"Did you mean {near[0]}?" if near else f"Add a line `JOB {node[1]} FILE`."
    if "name contains illegal char" in reason:
        return "Take the + out of the name: DAGMan keeps it for the nodes of splices."
    return "Mend or remove the line."


def _cycle(dag: Dag) -> Iterator[Finding]:
    # Each line is a vertex too, since a thousand parents of a thousand children would be a million edges.
    graph: TopologicalSorter[str | int] = TopologicalSorter()
    for index, (_, parents, children) in enumerate(dag.dependencies):
        graph.add(index, *parents)
        for child in children:
            graph.add(child, index)
    try:
        graph.prepare()
    except CycleError as error:
        names = [each for each in error.args[1][1:] if isinstance(each, str)]
        statement = dag.dependencies[max(each for each in error.args[1] if isinstance(each, int))][0]
        message = (
            "These nodes wait for each other in a cycle, so none runs: "
            f"{brief(' -> '.join([*names, names[0]]), 300)}."
        )
        yield statement.finding(CYCLE, message, "Remove one of those dependencies; RETRY runs a node again.")


def _scripts(dag: Dag) -> Iterator[Finding]:
    prepared, told = dag.prepared(), set()
    children = {child for _, _, children in dag.dependencies for child in children}
    for statement, kind, node, program in dag.scripts:
        step = dag.steps.get(node)
        path = step.directory / program if step else None
        if path is None or path in told or os.access(path, os.X_OK):
            continue
        told.add(path)
        if source.is_file(path):
            message = f"{program} may not be executed, so node {node} would fail."
            yield statement.finding(NO_SCRIPT, message, f"chmod +x {program}")
        else:
            message = (
                f"{program} is not in {step and step.directory.absolute()}, and PATH is not searched, "
                f"so node {node} would fail."
            )
            finding = statement.finding(NO_SCRIPT, message, "Give its whole path.")
            later = node in children or (kind != "pre" and node in prepared)
            yield replace(finding, severity=Severity.NOTE) if later else finding


def to_check(dag: Dag) -> tuple[list[DagNode], int]:
    """One node for each different submission, the unusual ones first; and how many more there are."""
    distinct: dict[object, DagNode] = {}
    for name, step in dag.steps.items():
        given = tuple(pair for pair in dag.variables(name).items() if pair[0] != "JOB")
        if step.description:
            distinct.setdefault((step.description, step.directory, given), step)
    kinds: dict[object, DagNode] = {}
    for step in distinct.values():
        # Values of one form fare alike, unless one names a file that is there and the other does not.
        forms = (
            (key, re.sub(r"\d", "0", value), os.path.lexists(step.directory / value.replace("\0", "")))
            for key, value in dag.variables(step.name).items()
            if key != "JOB"
        )
        kinds.setdefault((step.description, *forms), step)
    chosen = {
        step.name
        for step in list({s.name: s for s in (*kinds.values(), *distinct.values())}.values())[:MOST_NODES]
    }
    return [step for name, step in dag.steps.items() if name in chosen], len(distinct) - len(chosen)


def belongs_in_its_folder(path: Path) -> bool:
    """Whether a DAG names submit files that the current directory lacks, and its own folder has them all."""
    if not isinstance(text := source.read(path), source.Source):
        return False

    def complete(directory: Path) -> bool:
        named = (step.description for step in dag_file.read(text, directory).steps.values())
        return all(each.exists() for each in named if isinstance(each, Path))

    return complete(path.parent) and not complete(Path())


def user_of(submit_file: Path) -> tuple[Dag, DagNode] | None:
    """A file that a DAG beside it names is checked as that DAG would first submit it."""
    for path in sorted(submit_file.parent.glob("*.dag"))[:20]:
        if path.is_file() and isinstance(text := source.read(path), source.Source):
            dag = dag_file.read(text, path.parent)
            if step := next((step for step in dag.steps.values() if step.description == submit_file), None):
                return dag, step
    return None
