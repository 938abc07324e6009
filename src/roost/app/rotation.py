"""`token --rotate`: a new signing key, which every host learns to accept before any token depends on it.

Each step is noted before the hosts are brought to it, by the means of `up`. So any run can be repeated.
"""

import dataclasses
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from roost.app import admins, keys, up
from roost.app.context import Context
from roost.engine import master
from roost.errors import RoostError, UsageError
from roost.hosts.credentials import SHORT_ID, Issued, Register
from roost.hosts.records import Roster
from roost.places.canary import Scope
from roost.places.listener import SILENT, Listener
from roost.places.place import Failures, UpRequest
from roost.places.report import NodeReport
from roost.render.spec import spec_of
from roost.state import StateDir
from roost.state.keyring import Keyring, RotationPhase
from roost.state.record import StateRecord
from roost.state.tokens import Issuer
from roost.this_machine.node import NodeMaker, all_nodes
from roost.units import some_of


class _Switch(StateRecord):
    """When the controllers were first known to sign with a new key."""

    key: str = ""
    at: datetime | None = None

    @classmethod
    def path(cls, state: StateDir) -> Path:
        return state.root / "rotation.json"


@dataclasses.dataclass(frozen=True)
class RotationResult:
    """Where one run has left a rotation."""

    keyring: Keyring
    failures: Failures
    dependants: list[str]
    """Who is known to need the old key still, and what to do about each."""
    delivered: bool = True
    """False where `up` has no hosts to bring the step to, so that the admin's own tool must."""


def look(context: Context, listener: Listener = SILENT, *, dry_run: bool = False) -> RotationResult | None:
    """How things stand. None from a dry run that would first have to recover the key."""
    pool, state = context.pool, context.state
    if pool.htcondor.collectors:
        raise UsageError(f"pool {pool.name} is not roost's, which has no key for it")
    if keys.recover(context, listener, dry_run=dry_run, compare=True) and dry_run:
        return None
    if not Issuer(state, pool.domain).has_key:
        raise UsageError(f"pool {pool.name} has no key here", "Run `roost up`, or `roost attach`.")
    admins.refuse_older_file(context)
    if changes := admins.unapplied(context):
        problem = f"{context.file.name} has changes that would go out with the key:"
        raise RoostError("\n    ".join([problem, *changes]), "Run `roost up` first, or take them out.")
    return _Rotation(context, listener).result({})


def begin(context: Context, listener: Listener = SILENT, *, force: bool = False) -> RotationResult:
    """Up to the overlap, from wherever the last run stopped. `force` does not wait for a key's holder."""
    rotation = _Rotation(context, listener)
    with admins.turn(context):
        if not rotation.request:
            if rotation.phase is not RotationPhase.OVERLAP:
                rotation.advance()
            if context.pool.local and rotation.phase is RotationPhase.SPREADING:
                rotation.advance()
            return rotation.result(rotation.deliver_tokens())
        if rotation.phase is RotationPhase.SETTLED:
            rotation.advance()
        if rotation.phase is RotationPhase.SPREADING:
            listener.say("Giving the new key to the managers and submit hosts")
            if (failures := rotation.deliver_keys(insist=True)) and not force:
                return rotation.result(failures)
            rotation.advance()
        listener.say("Giving every node a token from the new key")
        return rotation.result(rotation.deliver_tokens())


def finish(context: Context, listener: Listener = SILENT, *, force: bool = False) -> RotationResult:
    """Retire the old key, unless something is known to need it. This never begins a rotation."""
    rotation = _Rotation(context, listener)
    if rotation.phase is RotationPhase.SPREADING or not Keyring.read(context.state).step:
        raise UsageError("no new key signs yet, so the old one must stay", "Run `roost token --rotate`.")
    with admins.turn(context):
        if rotation.phase is RotationPhase.OVERLAP:
            last_call = rotation.result(rotation.deliver_tokens())
            if last_call.dependants and not force:
                return last_call
            rotation.advance()
        listener.say("Taking the old key from the managers and submit hosts")
        return rotation.result(rotation.deliver_keys(insist=False))


class _RestartWatcher(Listener):
    """Passes the hosts' results on, and notes those that put off a restart for their jobs' sake."""

    def __init__(self, listener: Listener) -> None:
        self.waiting: list[str] = []
        self._listener = listener

    def node_done(self, name: str, report: NodeReport) -> None:
        self.waiting += [name] * bool(report.said("waiting"))
        self._listener.node_done(name, report)


class _Rotation:
    """The steps that `begin` and `finish` are made of."""

    def __init__(self, context: Context, listener: Listener) -> None:
        self._context, self._state = context, context.state
        self._listener = listener
        self._issuer = Issuer(context.state, context.pool.domain)
        self.request = up.request_as_deployed(context)
        self._holders = {host.name for host in keys.holders(context)} & set(Roster.read(context.state).hosts)

    @property
    def phase(self) -> RotationPhase:
        return self._issuer.keyring.phase

    def advance(self) -> None:
        self._issuer.keyring.advanced().write(self._state)

    def deliver_keys(self, *, insist: bool) -> Failures:
        """Their holders restart, since a daemon may go on offering clients only the keys that it had.

        With `insist`, one that cannot do so yet has failed.
        """
        if not self.request:
            return {}
        request, watcher = self.request, _RestartWatcher(self._listener)
        if self._context.pool.local:
            holders = [node for node in all_nodes(self._state) if node.holds_key]
            watcher.waiting = [node.id for node in holders if node.jobs()]
            master.stop([node for node in holders if node.id not in watcher.waiting])
        else:
            request = dataclasses.replace(request, scope=Scope(tuple(sorted(self._holders))))
        failures = self._converge(request, watcher)
        busy = RoostError("it runs jobs, and takes up the new key only by a restart", "Let them end.")
        return dict.fromkeys(watcher.waiting if insist else (), busy) | failures

    def deliver_tokens(self) -> Failures:
        failures = self._converge(self.request, self._listener) if self.request else {}
        signing = self._issuer.keyring.signing
        switched = self.phase is RotationPhase.OVERLAP and not self._holders & failures.keys()
        if switched and _Switch.read(self._state).key != signing:
            _Switch(key=signing, at=datetime.now(UTC)).write(self._state)
        return failures

    def _converge(self, request: UpRequest, listener: Listener) -> Failures:
        context = self._context
        if context.pool.local:
            NodeMaker(context.pool, self._state, context.engine).renew_credentials()
        return up.converge(request, up.compare(context, request, listener))

    def result(self, failures: Failures) -> RotationResult:
        ring = self._issuer.keyring
        dependants = [] if ring.phase is RotationPhase.SETTLED else list(self._dependants(ring, failures))
        return RotationResult(ring, failures, dependants, bool(self.request or self._context.pool.local))

    def _dependants(self, ring: Keyring, failures: Failures) -> Iterator[str]:
        tokens = Register.read(self._state).tokens
        old = [t for t in tokens if t.key == ring.accepted[0] and not (t.revoked or t.has_expired(ring))]
        if behind := sorted(self._hosts_behind(old, failures) | (self._holders & failures.keys())):
            yield f"{some_of(behind)}: the next `roost up` that gets through gives it a new token"
        for token in old:
            group, revoke = token.group, f"then `roost token --revoke {token.id[:SHORT_ID]}`"
            if token.issued_for == "join":
                yield f"machines that joined {group}: run a new `roost token {group}` on each, {revoke}"
            elif token.rendered:
                yield f"hosts of {group} that your own tool configures: render and apply again, {revoke}"
        yield from self._elastic_nodes(ring)

    def _hosts_behind(self, old: list[Issued], failures: Failures) -> set[str]:
        """`up` revokes a host's token once it has seen the host without it."""
        names = {token.host for token in old}
        # The first release gave a group's hosts one token.
        groups = {t.group for t in old if not (t.host or t.rendered or t.expires)}
        hosts = Roster.read(self._state).hosts
        behind = {name for name, host in hosts.items() if name in names or host.target.group in groups}
        # An `up` of only some hosts revokes nothing.
        return behind & failures.keys() if self.request and self.request.scope.only else behind

    def _elastic_nodes(self, ring: Keyring) -> Iterator[str]:
        pool, switch, now = self._context.pool, _Switch.read(self._state), datetime.now(UTC)
        since = switch.at if switch.at and switch.key == ring.accepted[-1] else now
        for name, group in pool.elastic_groups.items() if self.request or not pool.local else ():
            if (until := since + spec_of(pool, name).token_lag(group)) > now:
                yield f"running nodes of {name}: renewed or ended by {until:%Y-%m-%d %H:%M} UTC"
