"""The jobs that a DAG would queue, each with the nodes that it waits for."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from roost.condor.adverts import Prospect
from roost.condor.bindings import Bindings
from roost.condor.dry_run import DryRun
from roost.doctor import dag_file
from roost.doctor.dag_file import Dag, DagNode
from roost.doctor.source import Source
from roost.doctor.submit.dag import belongs_in_its_folder
from roost.simulator import submit_file
from roost.simulator.trace import MOST_JOBS, BadTrace, Trace

_MOST_KINDS = 500
_NO_BEARING = re.compile(r"(?im)^\s*(arguments|input|output|error|log|environment|transfer_\w+)\s*=.*")
_BEARS_BY_ITSELF = re.compile(r"(?i)request|require|gpus_|universe|\+|my\.")

Parents = frozenset[frozenset[str]]


def read(
    path: Path, runner: DryRun, bindings: Bindings, prospects: Sequence[Prospect], run_s: float, match: bool
) -> Trace:
    """Each job runs for `run_s`. Nodes that ask for the same are given to condor_submit once."""
    dag = dag_file.read(submit_file.text_of(path), path.parent if belongs_in_its_folder(path) else Path())
    whole, kinds = Trace(), dict[object, Trace]()
    for node, after in _in_order(path, dag):
        text = node.description if isinstance(node.description, Source) else None
        text = text or submit_file.text_of(Path(str(node.description)))
        variables, bearing = dag.variables(node.name), _NO_BEARING.sub("", text.text).lower()
        sizing = (
            pair
            for pair in variables.items()
            if _BEARS_BY_ITSELF.match(pair[0]) or f"({pair[0].lower()}" in bearing
        )
        if (kind := (text.text, node.directory, *sizing)) not in kinds:
            own = replace(runner, directory=runner.directory / node.directory)
            kinds[kind] = submit_file.read_text(text, variables, own, bindings, prospects, run_s, match)
        whole.jobs += (job._replace(dag_node=node.name, after=after) for job in kinds[kind].jobs)
        whole.skipped += kinds[kind].skipped
        for why, count in kinds[kind].mismatches.items():
            whole.mismatches[why] = whole.mismatches.get(why, 0) + count
        if not kinds[kind].jobs:
            dag.steps[node.name] = replace(node, description=None)  # It runs on the submit host.
        if len(kinds) > _MOST_KINDS or len(whole.jobs) > MOST_JOBS:
            raise BadTrace(f"{path}: more than {MOST_JOBS:,} jobs or {_MOST_KINDS} kinds of node, the limits")
    if not whole.jobs:
        raise BadTrace(f"{path}: queues no job")
    return whole


def _in_order(path: Path, dag: Dag) -> Iterator[tuple[DagNode, Parents]]:
    """The nodes that submit something, parents first. One that has no job passes its parents on."""
    for node in dag.steps.values():
        if re.match(r"(?i)subdag|splice", node.statement.text):
            raise BadTrace(
                f"{path}: line {node.statement.line}: nested DAGs are not simulated", "Simulate each."
            )
    # Each PARENT line is a vertex too, since a thousand parents of a thousand children are a million edges.
    before: defaultdict[str | int, list[str | int]] = defaultdict(list, {name: [] for name in dag.steps})
    for index, (statement, parents, children) in enumerate(dag.dependencies):
        if unknown := next((name for name in (*parents, *children) if name not in dag.steps), None):
            raise BadTrace(f"{path}: line {statement.line}: there is no node {unknown}")
        before[index] += parents
        for child in children:
            before[child].append(index)
    try:
        order = list(TopologicalSorter(before).static_order())
    except CycleError:
        raise BadTrace(
            f"{path}: its nodes wait for each other", f"`roost check {path}` names them."
        ) from None
    awaited: dict[str | int, frozenset[str]] = {}
    for vertex in order:
        sets = frozenset(filter(None, (awaited[each] for each in before[vertex])))
        if isinstance(vertex, str) and dag.steps[vertex].description:
            yield dag.steps[vertex], sets
        has_jobs = isinstance(vertex, str) and dag.steps[vertex].description
        awaited[vertex] = frozenset([str(vertex)]) if has_jobs else frozenset().union(*sets)
