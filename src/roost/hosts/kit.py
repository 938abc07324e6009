"""For each group, the whole bundle and the secrets that go with it."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from roost.condor import existing
from roost.hosts import certificates, controller, credentials
from roost.hosts.records import HOST_RECORDS
from roost.poolfile import Pool, read_standalone
from roost.render.bundle import SIGNING_KEY, TOKEN, Bundle, bundle, holds_key
from roost.render.knob import Knob
from roost.render.part import Part, Secret
from roost.render.security import (
    WORKER_RIGHTS,
    admin_identity,
    daemon_identity,
    worker_identity,
)
from roost.render.settings import Wiring
from roost.render.spec import spec_of
from roost.state import StateDir, write_file
from roost.state.keyring import KEY_NAME, Keyring
from roost.state.tokens import Issuer
from roost.state.wiring import wiring

KEYRING_COPY = Secret(controller.KEYRING.name, f"{HOST_RECORDS}/keyring.json")
"""From which an admin's machine learns of a rotation."""
_UNISSUED = "a token that is yet to be issued"


@dataclass(frozen=True)
class BundleMaker:
    """Makes each group's bundle, and the secrets that each of its hosts gets."""

    pool: Pool
    pool_file: Path
    state: StateDir
    wiring: Wiring
    revoked: frozenset[str] = frozenset()
    controller: bool = True
    issuing: bool = False
    """Whether tokens may be made. For a plan they may not: a stand-in takes a missing one's place."""

    @classmethod
    def of(cls, pool: Pool, pool_file: Path, state: StateDir) -> Self:
        """With the managers' addresses and the revoked tokens that the state directory has now."""
        revoked = credentials.Register.read(state).to_refuse(Keyring.read(state))
        return cls(pool, pool_file, state, wiring(pool, state), revoked)

    @property
    def issuer(self) -> Issuer:
        return Issuer(self.state, self.pool.domain)

    def serves(self, group: str) -> bool:
        """Whether the group's hosts run the controller."""
        return self.controller and "manager" in self.pool.groups[group].roles and not self.pool.local

    def bundle(self, group_name: str) -> Bundle:
        pool, group = self.pool, self.pool.groups[group_name]
        knobs: list[Knob] = list(credentials.revocation(self.revoked)) if holds_key(group) else []
        extra = Part()
        if group.provider:
            spec = spec_of(pool, group_name)
            knobs += spec.knobs(pool, group_name, self.wiring)
            extra += spec.part(pool, group_name)
        if self.serves(group_name) or ("gateway" in group.roles and not pool.local):
            text = read_standalone(self.pool_file, pool).encode()
            extra += controller.part(pool, text, self.wiring, serve=self.serves(group_name))
            extra += Part(secrets=(controller.KEYRING,) if self._keyring.step else ())
        extra += controller.for_users(pool, group)
        if holds_key(group) and self._keyring.step:
            # A new one restarts the daemons: until then, 23.9 may tell clients only of the keys that it had.
            named = [name for name in self._keyring.accepted if name != KEY_NAME]
            keys = (
                SIGNING_KEY._replace(name=n, path=str(Path(SIGNING_KEY.path).with_name(n))) for n in named
            )
            extra += Part(secrets=(*keys, KEYRING_COPY))
        return bundle(pool, group_name, self.wiring, knobs, extra)

    def differs_by_host(self, group: str) -> bool:
        """Whether each of the group's hosts has secrets of its own."""
        table = self.pool.groups[group]
        return "gateway" in table.roles or not (holds_key(table) or self.pool.htcondor.collectors)

    def secrets(self, group_name: str, host: str) -> dict[str, bytes]:
        """Before the pool has a key there is none. With no `host`, those that the group shares."""
        issuer, domain = self.issuer, self.pool.domain
        if self.pool.htcondor.collectors:
            given = self.pool.htcondor.worker_token_file
            return {TOKEN.name: _line(existing.read_token(given, "worker_token_file"))} if given else {}
        if not issuer.has_key:
            return {}
        if not holds_key(self.pool.groups[group_name]):
            token = self._host_token(group_name, host) if host else self._member_token(group_name)
            return {TOKEN.name: _line(token)}
        keys = issuer.keyring.files()
        available = {
            **keys,
            TOKEN.name: _line(self._kept(self.state.secrets / "daemon.token", daemon_identity(domain))),
            SIGNING_KEY.name: keys[KEY_NAME],
            KEYRING_COPY.name: self._keyring.model_dump_json().encode(),
            controller.ADMIN_TOKEN: _line(self._admin_token()),
            **certificates.secrets(self.pool, group_name, host),
        }
        wanted = {secret.name for secret in self.bundle(group_name).part.secrets}
        return {name: content for name, content in available.items() if name in wanted}

    def export_secrets(self, group_name: str) -> Path:
        """The directory, in the state directory, that `roost-host --secrets` and Salt's pillar read."""
        directory, group = self.exported(group_name), self.pool.groups[group_name]
        for host in group.hosts if "gateway" in group.roles else [""]:
            for name, content in self.secrets(group_name, host).items():
                write_file(directory / host / name, content)
        return directory

    def exported(self, group: str) -> Path:
        return self.state.secrets / "groups" / group

    def write_client_config(self) -> None:
        """Lets roost on this machine talk to the pool directly, where no controller is there to ask."""
        self._admin_token()
        tokens = controller.token_directory(self.state)
        write_file(self.state.client_config, controller.client_config(self.pool, self.wiring, tokens))

    def _admin_token(self) -> str:
        return self._kept(controller.token_directory(self.state) / "token", admin_identity(self.pool.domain))

    @functools.cached_property
    def _keyring(self) -> Keyring:
        return Keyring.read(self.state)

    @functools.cached_property
    def _of_hosts(self) -> dict[tuple[str, str], credentials.Issued]:
        return {
            key: entry
            for key, entry in credentials.Register.read(self.state).of_hosts().items()
            if not (entry.id in self.revoked or entry.is_due_for_renewal(self._keyring))
        }

    def _host_token(self, group: str, host: str) -> str:
        """It has no expiry date, as nobody may run `up` in time. One that has been replaced is revoked."""
        if (group, host) not in self._of_hosts:
            if not self.issuing:
                return _UNISSUED
            # For the whole group at once, so that the register is written once.
            hosts = dict.fromkeys([*self.pool.groups[group].hosts, host])
            new = {
                (group, h): credentials.for_host(group, h, self._keyring.signing)
                for h in hosts
                if (group, h) not in self._of_hosts
            }
            credentials.merge(self.state, new.values())
            self._of_hosts.update(new)
        return credentials.host_token(self.issuer, self._of_hosts[group, host])

    def _member_token(self, group: str) -> str:
        """For the hosts that another tool configures. It too lasts until it is revoked."""
        path = self.state.secrets / f"member-{group}.token"
        identity = worker_identity(group, self.pool.domain)
        token = self._kept(path, identity, WORKER_RIGHTS)
        if token != _UNISSUED and credentials.id_of(token) in self.revoked:
            if not self.issuing:
                return _UNISSUED
            path.unlink()
            token = self._kept(path, identity, WORKER_RIGHTS)
        if self.issuing:
            credentials.register(self.state, token, group, "up", rendered=True)
        return token

    def _kept(self, path: Path, identity: str, rights: Sequence[str] = ()) -> str:
        if self.issuing:
            return self.issuer.keep(path, identity, rights)
        return path.read_text().strip() if path.exists() else _UNISSUED


def _line(token: str) -> bytes:
    return f"{token}\n".encode()
