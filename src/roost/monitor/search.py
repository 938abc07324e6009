"""The page's search: which nodes, batches and jobs of a picture some words mean."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from roost.condor.batches import JobBatch, JobSpan
from roost.model.hostnames import HostIndex
from roost.monitor.census import STATES, NodeEntry, short_name
from roost.monitor.picture import MOST_BATCHES, Json, Picture, batch_json

_MOST_WORDS = 10
_JOB_ID = re.compile(r"([0-9]{1,10})(?:\.([0-9]{1,10}))?")


class _Hits(NamedTuple):
    """What one word means."""

    nodes: set[str]
    batches: set[int]
    """By place in the picture."""
    jobs: tuple[Json, ...] = ()


class PictureIndex:
    """Answers searches of one picture.

    The whole name of a user, group, state, node or batch means only that, so `li` does not find `alice`.
    An id means its job or cluster. Any other word is looked for inside names, commands and reasons.
    """

    def __init__(self, picture: Picture) -> None:
        self._picture = picture
        self._batches = picture.batches
        self._users = [_folded(short_name(picture.pool, batch.user)) for batch in self._batches]
        self._hosts = HostIndex(node.name for node in picture.nodes)
        names = {
            *STATES,
            *picture.pool.groups,
            *(user["name"] for user in picture.summary["users"]),
            *(node.name for node in picture.nodes),
            *(batch.name for batch in self._batches if batch.name),
        }
        self._names = set(map(_folded, names))

    def find(self, text: str) -> Json:
        """What all the words mean."""
        text = _folded(text)
        words = [text] if text in self._names else text.split()[:_MOST_WORDS] or [""]
        hits = [self._by_id(word) or self._by_text(word) for word in words]
        batches = sorted(set.intersection(*(each.batches for each in hits)))[:MOST_BATCHES]
        return {
            "nodes": sorted(set.intersection(*(each.nodes for each in hits))),
            "batches": [batch_json(self._picture.pool, self._batches[place]) for place in batches],
            "jobs": [job for each in hits for job in each.jobs if batches],
        }

    def _by_id(self, word: str) -> _Hits | None:
        if not (match := _JOB_ID.fullmatch(word)):
            return None
        cluster, process = int(match[1]), match[2] and int(match[2])
        found = {
            place: spans
            for place, batch in enumerate(self._batches)
            if (spans := [span for span in batch.spans if span.cluster == cluster])
        }
        if not isinstance(process, int):
            nodes = self._nodes_of(span for spans in found.values() for span in spans)
            return _Hits(nodes, set(found)) if found else None
        jobs = {
            place: self._job(self._batches[place], process, around)
            for place, spans in found.items()
            if (around := [span for span in spans if span.first <= process <= span.last])
        }
        nodes = {job["node"] for job in jobs.values() if job["node"]}
        return _Hits(nodes, set(jobs), tuple(jobs.values())) if jobs else None

    def _job(self, batch: JobBatch, process: int, around: list[JobSpan]) -> Json:
        """Inside a span that has gaps, the job may have left the queue, so its state is not known."""
        sure = (s for s in around if process in (s.first, s.last) or s.jobs == s.last - s.first + 1)
        span = next(sure, None)
        return {
            "id": f"{around[0].cluster}.{process}",
            "queue": batch.queue,
            "state": span and span.state,
            "node": span and (self._hosts.find(span.host) or span.host),
            "used_mib": span and span.used_mib,
            "granted_mib": span and span.granted_mib,
        }

    def _by_text(self, word: str) -> _Hits:
        whole = word in self._names

        def hit(*fields: str | None) -> bool:
            given = filter(None, fields)
            return word in map(_folded, given) if whole else word in _folded(" ".join(given))

        named = {place for place, batch in enumerate(self._batches) if hit(batch.name, batch.command)}
        others = {
            place
            for place, batch in enumerate(self._batches)
            if hit(self._users[place], *(hold.reason for hold in batch.holds))
        }
        nodes = {node.name for node in self._picture.nodes if hit(*_fields(node))}
        if host := self._hosts.find(word):
            others.update(self._running_on(host))
        # A node's users are known from the last tick, and its batches only from the last look at the queues.
        running = self._nodes_of(span for place in named for span in self._batches[place].spans)
        return _Hits(nodes | running, named | others)

    def _nodes_of(self, spans: Iterable[JobSpan]) -> set[str]:
        return {self._hosts.find(host) for host in {span.host for span in spans}} - {""}

    def _running_on(self, node: str) -> Iterator[int]:
        hosts = {span.host for batch in self._batches for span in batch.spans}
        there = {host for host in hosts if self._hosts.find(host) == node}
        for place, batch in enumerate(self._batches):
            if any(span.host in there for span in batch.spans):
                yield place


def _fields(node: NodeEntry) -> tuple[str | None, ...]:
    return node.name, node.group, node.machine, node.zone, node.state, node.note, *node.held_by


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())
