"""The daemons of each role, how they find each other, and how often they talk."""

from collections.abc import Iterator, Sequence

from roost.poolfile import Group, Pool
from roost.render import admission, security
from roost.render.knob import Knob, append, literal

_DAEMONS = {"manager": "COLLECTOR NEGOTIATOR", "submit": "SCHEDD", "execute": "STARTD"}


def negotiator_interval_s(pool: Pool) -> int:
    return 1 if pool.local else 10


def knobs(pool: Pool, group: Group, collectors: Sequence[str]) -> Iterator[Knob]:
    daemons = [names for role, names in _DAEMONS.items() if role in group.roles]
    yield Knob("DAEMON_LIST", " ".join(["MASTER", *daemons]), f"Roles: {', '.join(group.roles)}.")
    yield Knob("CONDOR_HOST", collectors[0].partition(":")[0], "Where the managers are.")
    yield Knob("COLLECTOR_HOST", ", ".join(collectors))
    yield Knob("UPDATE_COLLECTOR_WITH_TCP", True, "A lost UDP update would make a live node look gone.")
    yield Knob("WANT_UDP_COMMAND_SOCKET", False)
    yield Knob("MAIL", "/bin/true", "No mail: nodes come and go, and most cannot send any.")
    yield Knob("SENDMAIL", "")
    yield Knob("CONDOR_ADMIN", "")
    update_s = 5 if pool.local else 60
    yield Knob("UPDATE_INTERVAL", update_s, "The scaler works from these ads; the default is 5 minutes.")
    yield Knob("MASTER_UPDATE_INTERVAL", update_s)
    yield Knob("NEGOTIATOR_UPDATE_INTERVAL", update_s)
    yield Knob("SCHEDD_INTERVAL", 5 if pool.local else 10)
    if "manager" in group.roles:
        yield Knob("COLLECTOR_NAME", pool.name, "The pool's name.")
        yield Knob("CLASSAD_LIFETIME", 60 if pool.local else 300, "Forget a dead node after missed updates.")
        interval_s = negotiator_interval_s(pool)
        yield Knob(
            "NEGOTIATOR_INTERVAL", interval_s, "A new node idles until the next cycle; by default 60 s."
        )
        yield Knob("NEGOTIATOR_CYCLE_DELAY", min(interval_s, 2))
        yield Knob("NEGOTIATOR_MIN_INTERVAL", min(interval_s, 2))
    if "submit" in group.roles:
        yield Knob("SCHEDD_MIN_INTERVAL", 1, "Tell the negotiator of new jobs at once.")
        yield Knob(
            "SCHEDD_ENABLE_PER_USER_MATCH_LIMITS",
            False,
            "Else 20 jobs that match nothing keep their user's other jobs from ever being offered.",
        )
        yield Knob(
            "SCHEDD_SEND_RESCHEDULE",
            False,
            "Cycles are frequent already, and a schedd and negotiator that call each other stall for 20 s.",
        )


def guards(pool: Pool, group: Group, pool_id: str) -> Iterator[Knob]:
    """What keeps the holder of a worker's token from being more than a worker of its group."""
    if set(group.roles) != {"execute"}:
        yield from security.no_signing()
    if "manager" in group.roles:
        yield from admission.knobs(pool, pool_id)


def membership(pool_id: str, group: str) -> Iterator[Knob]:
    yield Knob("RoostPool", literal(pool_id), "Which pool and group this node belongs to.")
    yield Knob("RoostGroup", literal(group))
    for daemon in ("MASTER", "STARTD", "SCHEDD"):
        yield append(f"{daemon}_ATTRS", ["RoostPool", "RoostGroup"])
