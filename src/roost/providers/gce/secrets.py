"""Workers' tokens in Secret Manager, from where nodes fetch them at boot and then every hour."""

import base64
import re
import time
from collections.abc import Collection
from datetime import timedelta

import jwt

from roost.errors import PoolFileError, ProviderRefused
from roost.poolfile import Pool
from roost.providers.gce import naming
from roost.providers.gce.api import Api, Json
from roost.providers.gce.failures import AlreadyExists, NotFound
from roost.render.security import WORKER_RIGHTS, worker_identity
from roost.state import StateDir
from roost.state.tokens import WORKER_LIFETIME, Issuer

_LOOK_EVERY = timedelta(hours=1)
_TOKEN_BYTES_MAX = 64 * 1024
_UNUSABLE_VERSION = re.compile("DESTROYED|DISABLED")


class WorkerTokens:
    """Keeps each elastic group's secret filled with a token that is still good."""

    def __init__(self, api: Api, pool: Pool, provider_name: str, state: StateDir) -> None:
        self._api = api
        self._pool = pool
        self._state = state
        self._issuer = Issuer(state, pool.domain)
        self._groups = [name for name, group in naming.groups(pool, provider_name).items() if group.elastic]
        self._next_look = 0.0

    def path(self, group: str) -> str:
        return (
            f"v1/projects/{self._api.project}/secrets/{naming.secret(self._pool, group, self._state.pool_id)}"
        )

    def maintain(self) -> None:
        """Replace tokens that are due. Google is asked once an hour."""
        if self._api.clock.time() >= self._next_look:
            for group in self._groups:
                self.publish(group)
            self._next_look = self._api.clock.time() + _LOOK_EVERY.total_seconds()

    def create(self, group: str) -> None:
        """Make the group's secret, with no version yet."""
        parent, _, name = self.path(group).rpartition("/")
        labels = {naming.LABEL: self._state.pool_id, naming.GROUP_LABEL: group}
        body = {"labels": labels, "replication": {"automatic": {}}}
        try:
            self._api.rest("POST", "secretmanager", parent, body, {"secretId": name})
        except AlreadyExists:
            return  # The name holds the pool's id, so this is an earlier try of our own.

    def current(self, group: str, revoked: Collection[str] = ()) -> str | None:
        """The token in the secret, unless it is due to be replaced.

        No copy is kept, so the admin's machine and the managers have nothing to disagree about.
        """
        try:
            reply = self._api.rest("GET", "secretmanager", f"{self.path(group)}/versions/latest:access")
        except ProviderRefused as error:
            if isinstance(error, NotFound) or _UNUSABLE_VERSION.search(error.message):
                return None
            raise
        token = base64.b64decode(reply["payload"]["data"]).decode(errors="replace").strip()
        if self._pool.htcondor.collectors:
            return token if token == supplied_token(self._pool) else None
        if not self._issuer.has_key:
            return None
        try:
            claims = self._issuer.verify(token, worker_identity(group, self._pool.domain))
        except jwt.InvalidTokenError:
            return None
        young = claims.get("exp", 0) - time.time() > WORKER_LIFETIME.total_seconds() * 2 / 3
        return token if young and claims.get("jti") not in revoked else None

    def publish(self, group: str, revoked: Collection[str] = ()) -> str:
        """The group's token, which is first put in the secret if need be."""
        if token := self.current(group, revoked):
            return token
        if self._pool.htcondor.collectors:
            token = supplied_token(self._pool)
        else:
            token = self._issuer.issue(
                worker_identity(group, self._pool.domain), WORKER_RIGHTS, WORKER_LIFETIME
            )
        body = {"payload": {"data": base64.b64encode(f"{token}\n".encode()).decode()}}
        try:
            added = self._api.rest("POST", "secretmanager", f"{self.path(group)}:addVersion", body)
        except NotFound as error:
            message = f"The secret for group {group} is missing, so its nodes cannot join: {error}"
            raise NotFound(message, "Run `roost up`.") from error
        if not naming.placement(self._pool, group).secret:
            self._destroy_before(group, _number(added))
        return token

    def _destroy_before(self, group: str, newest: int) -> None:
        """Each version is billed until it is destroyed, and nodes read only the latest."""
        versions = f"{self.path(group)}/versions"
        for version in self._api.rest_items("secretmanager", versions, "versions"):
            if version["state"] != "DESTROYED" and _number(version) < newest:
                self._api.rest("POST", "secretmanager", f"{versions}/{_number(version)}:destroy", {})


def supplied_token(pool: Pool) -> str:
    """The workers' token of a pool that roost did not deploy, and whose key it therefore lacks."""
    path = pool.htcondor.worker_token_file
    fix = (
        "On the manager, run `condor_token_create -identity NAME -authz ADVERTISE_STARTD "
        "-authz ADVERTISE_MASTER -authz READ`, and name the file that holds its output."
    )
    if path is None:
        raise PoolFileError("htcondor.worker_token_file: is missing; cloud nodes need a token to join", fix)
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = [line.strip() for line in file.read(_TOKEN_BYTES_MAX).splitlines()]
        [token] = [line for line in lines if line and not line.startswith("#")]
        jwt.decode(token, options={"verify_signature": False, "verify_exp": True})
    except OSError as error:
        raise PoolFileError(f"htcondor.worker_token_file: {path}: {error.strerror}", fix) from None
    except jwt.ExpiredSignatureError:
        raise PoolFileError(f"htcondor.worker_token_file: the token in {path} has expired", fix) from None
    except (ValueError, jwt.InvalidTokenError):
        raise PoolFileError(
            f"htcondor.worker_token_file: {path} does not hold exactly one token", fix
        ) from None
    return token


def token_id(token: str) -> str:
    return str(jwt.decode(token, options={"verify_signature": False}).get("jti"))


def _number(version: Json) -> int:
    return int(version["name"].rpartition("/")[2])
