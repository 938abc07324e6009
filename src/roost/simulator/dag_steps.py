"""Holds back the jobs of a simulated DAG until the nodes before them are done."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from roost.simulator.job import LoggedJob

T = TypeVar("T")


def reachable(jobs: Iterable[LoggedJob], can_run: Callable[[LoggedJob], bool]) -> Iterator[LoggedJob]:
    """Those that can run, and wait for none that cannot. A DAG's jobs come after their parents'."""
    lost: set[str] = set()
    for job in jobs:
        if can_run(job) and not (lost and any(not lost.isdisjoint(parents) for parents in job.after)):
            yield job
        elif job.dag_node:
            lost.add(job.dag_node)


class DagSteps:
    """Each set of parents is counted down once, however many children wait for it."""

    def __init__(self, jobs: Iterable[LoggedJob], submit: Callable[[LoggedJob], object]) -> None:
        self._submit = submit
        self._jobs: defaultdict[str, list[LoggedJob]] = defaultdict(list)
        for job in jobs:
            if job.dag_node:
                self._jobs[job.dag_node].append(job)
        self._unfinished = Counter({name: len(own) for name, own in self._jobs.items()})
        self._awaited = Counter({name: len(own[0].after) for name, own in self._jobs.items()})
        self._children: defaultdict[frozenset[str], list[str]] = defaultdict(list)
        for name, own in self._jobs.items():
            for parents in own[0].after:
                self._children[parents].append(name)
        self._undone = Counter({parents: len(parents) for parents in self._children})
        self._sets_with: defaultdict[str, list[frozenset[str]]] = defaultdict(list)
        for parents in self._children:
            for name in parents:
                self._sets_with[name].append(parents)

    def finished(self, job: LoggedJob) -> None:
        if not job.dag_node or _count_down(self._unfinished, job.dag_node):
            return
        complete = (each for each in self._sets_with[job.dag_node] if not _count_down(self._undone, each))
        for child in (child for parents in complete for child in self._children[parents]):
            if not _count_down(self._awaited, child):
                for ready in self._jobs[child]:
                    self._submit(ready)


def _count_down(counter: Counter[T], key: T) -> int:
    counter[key] -= 1
    return counter[key]
