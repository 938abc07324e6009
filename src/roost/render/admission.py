"""What the collector accepts from a worker: ads of its own group, under no name of another group's."""

from collections.abc import Iterator

from roost.poolfile import Pool
from roost.render.knob import Knob, string
from roost.render.security import worker_identity

# The collector sets this attribute itself, over whatever the ad claims.
_SENDER = 'splitUserName(TARGET.AuthenticatedIdentity ?: "")'
# The collector files an ad under its Name; jobs and roost know a node by the other two.
_NAMES = (
    'regexps("([^@]*)$", TARGET.Name ?: "", "\\1")',
    '(TARGET.Machine ?: "")',
    '(TARGET.RoostNodeId ?: "")',
)


def knobs(pool: Pool, pool_id: str) -> Iterator[Knob]:
    hosts = {name: known for name in pool.groups if (known := pool.hosts_of(name, pool_id))}
    lists = {group: f"RoostHosts{number}" for number, group in enumerate(hosts, 1)}
    for group, knob in lists.items():
        yield Knob(knob, ",\n".join(map(string, hosts[group])), f"The hosts of group {group}.")
    workers = string(worker_identity("", pool.domain).removeprefix("@"))
    own = [f"TARGET.RoostGroup =?= {_SENDER}[0]", *(_may_use(name, pool, lists) for name in _NAMES)]
    yield Knob(
        "COLLECTOR_REQUIREMENTS",
        f"{_SENDER}[1] != {workers} || ({' && '.join(own)})",
        "A worker speaks for its own group only, and cannot take the name of another group's node.",
    )


def _may_use(name: str, pool: Pool, lists: dict[str, str]) -> str:
    """Whether the sender's group owns the name, or no group does."""
    tests = [(group, f"member({name}, {{$({knob})}})") for group, knob in lists.items()]
    domain = pool.domain.replace(".", "[.]")
    tests += [
        (group, f'regexp("^{group}-[a-z0-9]+([.]{domain})?$", {name}, "i")')
        for group, table in pool.groups.items()
        if table.provider
    ]
    return "(" + "".join(f"{test} ? {_SENDER}[0] == {string(group)} : " for group, test in tests) + "true)"
