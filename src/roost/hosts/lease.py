"""A lock on the pool's managers and submit hosts, so that one machine at a time changes the pool.

It lapses unless it is renewed, by each host's own clock, so a machine that has died holds up nobody for long.
"""

import secrets
import signal
import threading
import time
from collections.abc import Callable, Sequence
from typing import Self

from roost.errors import RoostError
from roost.hosts import ssh
from roost.hosts.fleet import in_parallel
from roost.places.place import Target
from roost.places.report import NodeReport
from roost.state import StateDir, write_file
from roost.state.revision import this_admin

LEASE_FILE = "/run/roost-pool.lease"
LASTS_S = 90
_RENEW_EVERY_S = 20
_CONTESTED_ROUNDS = 5
# A lease that was given up keeps its holder's name. So one that comes back late sees that it was overtaken.
_SCRIPT = f"""\
umask 077
exec 8>>{LEASE_FILE} && flock 8 || exit
read -r holder ends who <{LEASE_FILE}
read -r now _ </proc/uptime
now=${{now%.*}}
if [ -n "$holder" ] && [ "$holder" != "$2" ] && [ "$holder" != "$3" ]; then
    if [ "$1" != take ] || [ "$ends" -gt "$now" ]; then printf 'taken: %s\\n' "$who" && exit; fi
fi
printf '%s %s %s\\n' "$2" $((now + $4)) "$5" >{LEASE_FILE} && echo "held: yes"
"""


class AdminLease:
    """`with AdminLease(...) as lease`, in the main thread, which holds the state directory's own lock.

    Hosts that do not answer are passed over. If it is lost, the main thread is stopped as by Ctrl-C.
    """

    def __init__(self, state: StateDir, candidates: Callable[[], Sequence[Target]]) -> None:
        self.hosts: list[Target] = []
        self.lost_to: str | None = None
        self._candidates = candidates
        self._id = secrets.token_hex(8)
        self._id_file = state.root / "lease"
        # A command from this directory that was killed need not be waited for.
        self._predecessor = self._id_file.read_text() if self._id_file.exists() else self._id
        self._ending = threading.Event()
        self._renewer = threading.Thread(target=self._renew, daemon=True)

    def __enter__(self) -> Self:
        write_file(self._id_file, self._id)
        try:
            self._take()
        except BaseException:
            self._give_up()
            raise
        self._renewer.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._ending.set()
        self._give_up()
        if self.lost_to:
            raise RoostError(
                f"stopped: this machine was out of touch, and {self.lost_to} has taken over the pool",
                "Run the command again when they have finished.",
            ) from None

    def _take(self) -> None:
        """Of two that ask at once, the one that gets the first host goes on, and the other steps back."""
        asked = sorted(self._candidates())
        for _ in range(_CONTESTED_ROUNDS):
            reports = self._ask(asked, "take", LASTS_S)
            self.hosts = [host for host in asked if reports[host].said("held")]
            asked = [host for host in asked if host in self.hosts or reports[host].said("taken")]
            rivals = [who for host in asked for who in reports[host].said("taken")]
            if not rivals:
                return
            if asked[0] not in self.hosts:
                break
            time.sleep(1)
        raise RoostError(
            f"{rivals[0]} is changing this pool; nothing was changed",
            f"Wait for them to finish. If their machine has died, its lock lapses within {LASTS_S} s.",
        )

    def _renew(self) -> None:
        # By the wall clock, which unlike a timer runs on while a laptop sleeps.
        last = time.time()
        while not self._ending.wait(1):
            if abs(time.time() - last) < _RENEW_EVERY_S:
                continue
            last = time.time()
            reports = self._ask(self.hosts, "renew", LASTS_S).values()
            if (
                rivals := [w for report in reports for w in report.said("taken")]
            ) and not self._ending.is_set():
                self.lost_to = rivals[0]
                _interrupt_main_thread()
                return

    def _give_up(self) -> None:
        if self._renewer.is_alive():
            self._renewer.join()
        remaining = self._candidates()  # `down` may have deleted some.
        reports = self._ask([host for host in self.hosts if host in remaining], "end", 0)
        if not any(report.error for report in reports.values()):
            self._id_file.unlink(missing_ok=True)

    def _ask(self, hosts: Sequence[Target], action: str, seconds: int) -> dict[Target, NodeReport]:
        arguments = action, self._id, self._predecessor, str(seconds), this_admin()
        return dict(in_parallel(hosts, lambda host: ssh.run_script(host, _SCRIPT, *arguments)))


def _interrupt_main_thread() -> None:
    """A command that a shell put in the background ignores SIGINT."""
    handled = [number for number in (signal.SIGINT, signal.SIGTERM) if callable(signal.getsignal(number))]
    signal.pthread_kill(threading.main_thread().ident or 0, handled[0] if handled else signal.SIGTERM)
