"""How a change spreads over running nodes: one first, and the rest only when that one has proved it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from roost.errors import RoostError, UsageError
from roost.places.report import NoConnection, NodeReport
from roost.poolfile.fields import nearest

Node = TypeVar("Node")


@dataclass(frozen=True)
class Scope:
    """What the admin allows one `up` to do."""

    only: tuple[str, ...] = ()
    """Nodes and groups; none means all."""
    force: bool = False
    """Whether a canary may lose its running jobs, rather than wait for them."""

    def chosen(self, group_of: Mapping[str, str], groups: Collection[str]) -> set[str]:
        """Those of the nodes that it takes in."""
        named = {name.strip().lower() for name in self.only}
        for name in sorted(named - {*group_of, *groups}):
            advice = nearest(name, [*groups, *list(group_of)[:20]])
            raise UsageError(f"--only: the pool has no host or group {name[:100]!r}; {advice}")
        return {node for node, group in group_of.items() if not named or named & {node, group}}


WHOLE_POOL = Scope()


@dataclass(frozen=True)
class Cohort(Generic[Node]):
    """Running nodes that are due the same change. The first is the canary."""

    nodes: Sequence[Node]
    proved: bool = False
    """Whether some other node already runs well on it."""


@dataclass
class CanaryRollout(Generic[Node]):
    """Changes one node of each cohort first, rolls it back if it fails, and then changes the rest."""

    name: Callable[[Node], str]
    change: Callable[[Sequence[Node], bool], Iterable[tuple[Node, NodeReport]]]
    """Changes nodes, evicting jobs only if told to. A report has an error unless the node then works, or
    says `waiting` if the change takes effect when the node's jobs have ended."""
    roll_back: Callable[[Node], NodeReport]
    """Says `restored` if the node had an earlier state to go back to."""
    force: bool = False
    stopped_by: str | None = None
    """The canary that failed. From then on nothing is changed, in this run or a further one."""

    def run(
        self, cohorts: Iterable[Cohort[Node]], new: Sequence[Node] = ()
    ) -> Iterator[tuple[Node, NodeReport]]:
        """`new` nodes run nothing yet, so they have nothing to lose and prove nothing."""
        rest = list(new)
        for cohort in cohorts:
            if self.stopped_by:
                rest += cohort.nodes
                continue
            canary, *others = cohort.nodes
            ((_, report),) = self._change([canary], evict=self.force and not cohort.proved)
            yield canary, report
            if report.error:
                self.stopped_by = self.name(canary)
            if report.said("waiting") and not (report.error or cohort.proved):
                yield from ((node, self._held_for(canary)) for node in others)
            else:
                rest += others
        if self.stopped_by:
            yield from (
                (node, NodeReport((f"note: left as it was, as {self.stopped_by} failed",))) for node in rest
            )
        else:
            yield from self._change(rest, evict=False)

    def _change(self, nodes: Sequence[Node], *, evict: bool) -> Iterator[tuple[Node, NodeReport]]:
        for node, report in self.change(nodes, evict):
            # A node that we lost touch with may be doing well. The next `up` finds out.
            if report.error and not isinstance(report.error, NoConnection):
                yield node, NodeReport(report.lines, _with_sequel(report.error, self.roll_back(node)))
            else:
                yield node, report

    def _held_for(self, canary: Node) -> NodeReport:
        return NodeReport(
            error=RoostError(
                f"left as it was: {self.name(canary)} tries the change first, when its jobs have ended",
                "Run `roost up` again then. `--force` tries it now, and evicts that one node's jobs.",
            )
        )


def _with_sequel(error: RoostError, undoing: NodeReport) -> RoostError:
    if undoing.error:
        return RoostError(f"{error.message}\nRolling it back failed too: {undoing.error}", error.fix)
    if undoing.said("restored"):
        return RoostError(f"{error.message}\nIt was rolled back to its last good configuration.", error.fix)
    return error
