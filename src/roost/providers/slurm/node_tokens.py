"""The token that a group's nodes join with, in a file on the cluster.

A node copies it when it starts, which may be days after it was submitted. So it is not in the batch script.
"""

import shlex
import time
from datetime import timedelta

from roost.errors import ProviderUnavailable
from roost.providers.slurm.cluster import Cluster
from roost.providers.slurm.tables import request_of
from roost.render.security import WORKER_RIGHTS, worker_identity
from roost.state.tokens import Issuer

_RENEW_S = 600
_SLACK = timedelta(minutes=30)


class NodeTokens:
    """Sends each group's token to one cluster."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._issuer = Issuer(cluster.state, cluster.pool.domain)
        self._sent: dict[str, tuple[float, str]] = {}
        """By group: when, and the group's lasting token at that time, which changes with the pool's key."""

    def renew(self, group: str) -> None:
        """Call it on each tick while the group has pending allocations."""
        sent, signed_like = self._sent.get(group, (0.0, ""))
        now, lasting = time.time(), self._issuer.worker_token(group)
        if now - sent > _RENEW_S or lasting != signed_like:
            done = self._cluster.run(self.sending(group))
            if done.status:
                raise ProviderUnavailable(f"cannot renew the token of {group}: {done.complaint}")
            self._sent[group] = now, lasting

    def sending(self, group: str) -> str:
        """A line of script. The shell's own printf writes the token, so it is in no process's arguments."""
        draft, file = f'"$pool/tokens/.{group}"', f'"$pool/tokens/{group}"'
        return f"printf '%s\\n' {shlex.quote(self._text(group))} >{draft} && mv {draft} {file} || exit"

    def _text(self, group: str) -> str:
        pool = self._cluster.pool
        if pool.htcondor.collectors:
            return self._issuer.worker_token(group)
        life = timedelta(minutes=request_of(pool.groups[group]).minutes) + _SLACK
        token = self._issuer.issue(worker_identity(group, pool.domain), WORKER_RIGHTS, life)
        return f"# expires {int(time.time() + life.total_seconds())}\n{token}"
