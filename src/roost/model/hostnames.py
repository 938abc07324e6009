"""When two names mean one host. `n1` may be `n1.bio.example.org`; `n1.phys.example.org` never is."""

from collections import defaultdict
from collections.abc import Iterable


def same_host(one: str, other: str) -> bool:
    """Whether the names are equal, or one is the other without its domain."""
    shorter, longer = sorted((one.lower(), other.lower()), key=len)
    return f"{longer}.".startswith(f"{shorter}.")


class HostIndex:
    """Finds a host among many, under its short name or its full one."""

    def __init__(self, hosts: Iterable[str]) -> None:
        self._exact = {host.lower(): host for host in hosts}
        self._by_label: dict[str, list[str]] = defaultdict(list)
        for lower, host in self._exact.items():
            self._by_label[lower.partition(".")[0]].append(host)

    def matches(self, name: str) -> list[str]:
        """The host of exactly this name, or else all that it could be."""
        if exact := self._exact.get(name.lower()):
            return [exact]
        return [h for h in self._by_label.get(name.lower().partition(".")[0], ()) if same_host(h, name)]

    def find(self, name: str) -> str:
        """Empty for a name that fits no host, or several."""
        found = self.matches(name)
        return found[0] if len(found) == 1 else ""
