"""Whose jobs the negotiator will start, when a limit leaves room for only some of those that wait.

It serves accounting groups by their shares, then jobs in no group, and the users within each in inverse
proportion to their priority. What an account runs already counts against it.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from roost.model.plan import Shortfall
from roost.model.pool_view import PoolView, Shape
from roost.model.snapshot import Cause
from roost.planner.demand import Part
from roost.poolfile import Pool

_LIMITS = frozenset(
    {Cause.GROUP_SIZE, Cause.OVERRIDE, Cause.MAX_CPUS, Cause.MAX_COST, Cause.BUDGET, Cause.QUOTA}
)
_LEAST_PRIORITY, _DEFAULT_FACTOR = 0.5, 1000
_STEPS = 500
"""The cores are handed out in about this many steps."""


@dataclass(slots=True)
class _Claimant:
    """An accounting group or an account, in the tree of shares."""

    weight: float
    cpus: float = 0.0
    members: dict[str, "_Claimant"] = field(default_factory=dict)
    """Those that still have jobs waiting."""
    waiting: list[int] = field(default_factory=list)
    """Of an account: the indexes of its parts, the first last."""
    last: bool = False
    """It gets only what the groups beside it leave."""


def _account(shape: Shape) -> str:
    return shape.account or shape.user


def contested_cpus(parts: Sequence[Part], shortfalls: Sequence[Shortfall]) -> int:
    """The cores that a plan found for these jobs, if a limit made several accounts compete for them."""
    if not any(each.cause in _LIMITS for each in shortfalls):
        return 0
    if len({_account(shape) for _, shape, _ in parts}) < 2:
        return 0
    asked = sum(jobs * shape.request.cpus for _, shape, jobs in parts)
    return max(0, asked - sum(each.jobs * each.shape.request.cpus for each in shortfalls))


def split(parts: Sequence[Part], cpus: int, view: PoolView, pool: Pool) -> tuple[list[Part], list[Part]]:
    """The jobs to which the negotiator would give that many cores, and the others."""
    root, given, step = _tree(parts, view, pool), [0] * len(parts), max(1, cpus // _STEPS)
    while cpus > 0 and root.members:
        path = [("", root)]
        while members := path[-1][1].members:
            path.append(min(members.items(), key=lambda m: (m[1].last, (m[1].cpus + 1) / m[1].weight)))
        waiting, wanted = path[-1][1].waiting, step
        while waiting and wanted > 0:
            _, shape, count = parts[index := waiting[-1]]
            jobs = min(count - given[index], max(1, wanted // max(1, shape.request.cpus)))
            given[index] += jobs
            wanted -= jobs * max(1, shape.request.cpus)
            if given[index] == count:
                waiting.pop()
        cpus -= step - wanted
        for (name, claimant), (_, parent) in zip(path[:0:-1], path[-2::-1], strict=True):
            claimant.cpus += step - wanted
            if not claimant.waiting and not claimant.members:
                del parent.members[name]
    shares = list(zip(parts, given, strict=True))
    return (
        [(queue, shape, jobs) for (queue, shape, _), jobs in shares if jobs],
        [(queue, shape, count - jobs) for (queue, shape, count), jobs in shares if jobs < count],
    )


def _tree(parts: Sequence[Part], view: PoolView, pool: Pool) -> _Claimant:
    shares = {name.lower(): group.share for name, group in pool.scheduling.accounting_groups.items()}
    used: Counter[str] = Counter()
    if view.standings:
        used.update({account: round(each.cpus) for account, each in view.standings.items()})
    else:
        for claim in (claim for node in view.nodes for claim in node.claims):
            used[claim.user] += claim.resources.cpus
    by_group: Counter[str] = Counter()
    for account, cpus in used.items():
        by_group.update(dict.fromkeys(_groups_of(account, shares), cpus))
    root, accounts = _Claimant(1), {}
    for index in reversed(range(len(parts))):
        account = _account(shape := parts[index][1])
        if account not in accounts:
            parent = root
            for group in _groups_of(account, shares):
                parent = parent.members.setdefault(group, _Claimant(shares[group], by_group[group]))
            factor = pool.scheduling.priority_factors.get(shape.user.partition("@")[0], _DEFAULT_FACTOR)
            standing = view.standings.get(account)
            priority = max(_LEAST_PRIORITY, standing.priority if standing else _LEAST_PRIORITY * factor)
            accounts[account] = _Claimant(1 / priority, used[account], last=True)
            parent.members[f" {account}"] = accounts[account]
        accounts[account].waiting.append(index)
    return root


def _groups_of(account: str, shares: dict[str, float]) -> list[str]:
    """From the top down: `physics.cms.ann@site` is in `physics` and `physics.cms`."""
    labels = account.partition("@")[0].lower().split(".")
    return [name for end in range(1, len(labels)) if (name := ".".join(labels[:end])) in shares]
