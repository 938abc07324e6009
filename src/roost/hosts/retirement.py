"""Hosts that have left the pool file: draining them, removing them, and ending their access."""

import dataclasses
import re
from collections.abc import Collection, Mapping, Sequence

from jwt.utils import base64url_decode

from roost.hosts import credentials, ssh
from roost.hosts.credentials import SHORT_ID, Issued, Register
from roost.hosts.fleet import HostSet, Results, in_parallel
from roost.hosts.kit import BundleMaker
from roost.places.place import Target
from roost.places.report import BUSY, HostUnreachable, NodeReport
from roost.render.bundle import TOKEN, holds_key

_UNIT = "roost-leave.service"
_STARTD = '"$(head -n 1 "$(condor_config_val STARTD_ADDRESS_FILE)")"'
# A drain, unlike a peaceful shutdown, can be called off if the host comes back into the file.
_DRAIN = f"""\
if condor_config_val DAEMON_LIST | grep -qw SCHEDD; then
    echo "error: {BUSY} from its queue, which would go with it" >&2
    echo "fix: Have its users submit elsewhere, and run 'roost up' once the queue is empty." >&2
    exit 1
fi
said=$(condor_drain -graceful -reason 'no longer in the pool file' {_STARTD} 2>&1 </dev/null) ||
    case $said in *'already in progress'*) ;; *) echo "error: cannot drain it:" $said >&2 && exit 1 ;; esac
systemctl -q is-active {_UNIT} || systemd-run -q --collect --unit {_UNIT} \\
    sh -c 'while [ -x /usr/local/sbin/roost-host ] && ! /usr/local/sbin/roost-host remove 2>/dev/null
        do sleep 5; done' </dev/null || exit 1
echo "waiting: drained; it leaves the pool when its last job has ended"
"""
_REOPEN = f"""\
flock /run/roost-host.lock systemctl stop {_UNIT} 2>/dev/null
pgrep -x condor_startd >/dev/null || exit 0
condor_drain -cancel {_STARTD} </dev/null >&2 && echo "note: back in the pool file, and takes jobs again"
"""


def plan(fleet: HostSet) -> dict[Target, NodeReport]:
    """What `retire` would do."""
    plans = fleet.plan_removal(fleet.retired(), force=False)
    for target, found in plans.items():
        if isinstance(found.error, HostUnreachable):
            plans[target] = NodeReport(("change: forget it and revoke its token, as it cannot be reached",))
        elif _is_busy(found):
            drain = ("change: take no new job, and leave the pool when the last has ended",)
            plans[target] = NodeReport(() if fleet.roster.hosts[target.name].leaving else drain)
    return plans


def reopen(fleet: HostSet) -> Results:
    """Call off the drain of hosts that are in the file again. It comes before they are configured."""
    hosts = fleet.roster.hosts
    back = [target for target in fleet.targets if target.name in hosts and hosts[target.name].leaving]
    for target, report in in_parallel(back, lambda host: ssh.run_script(host, _REOPEN)):
        hosts[target.name].leaving = report.error is not None
        fleet.roster.write(fleet.kit.state)
        yield target, report


def retire(fleet: HostSet) -> Results:
    """Remove the empty hosts and drain the busy ones; then revoke each token that no member needs."""
    gone, busy = [], []
    for target, report in fleet.remove(fleet.retired(), force=False):
        # A host is often taken out of the file because it has died, and then it must not fail every `up`.
        if isinstance(report.error, HostUnreachable):
            gone.append(target)
        elif _is_busy(report):
            busy.append(target)
            entry = fleet.roster.hosts[target.name]
            entry.leaving, entry.member = True, False
            fleet.roster.write(fleet.kit.state)
        else:
            yield target, report
    yield from in_parallel(busy, lambda host: ssh.run_script(host, _DRAIN))
    unneeded = _unneeded(fleet, gone)
    if unneeded:
        credentials.revoke(fleet.kit.state, *unneeded)
    yield from _forget(fleet, gone).items()
    if unneeded:
        yield from _tell_key_holders(fleet, unneeded)


def _is_busy(report: NodeReport) -> bool:
    return report.error is not None and report.error.message == BUSY


def _unneeded(fleet: HostSet, gone: Sequence[Target]) -> set[str]:
    """The tokens from `up` that are no listed host's current one, and that no member holds any more.

    Among them is the one that a group's hosts shared before each had its own.
    """
    register = Register.read(fleet.kit.state)
    current = register.of_hosts()
    wanted = {current[t.group, t.name].id for t in fleet.targets if (t.group, t.name) in current}
    old = [t for t in _standing(register) if t.id not in wanted and not _is_rendered(fleet.kit, t)]
    names = {token.host for token in old}
    members = [t for t in (*fleet.targets, *fleet.retired()) if t not in gone]
    held = _held([t for t in members if None in names or t.name in names])
    in_use, silent = set(held.values()), [target for target, jti in held.items() if jti is None]
    # Shutting out a host that has gone comes before sparing one that is off, which the next `up` mends.
    spared_groups = {target.group for target in silent} - {target.group for target in gone}
    spared_hosts = {target.name for target in silent}
    return {
        token.id
        for token in old
        if token.id not in in_use
        and not (token.host in spared_hosts if token.host else token.group in spared_groups)
    }


def _standing(register: Register) -> list[Issued]:
    """Those that listed hosts were given. An elastic group's token expires, and these do not."""
    return [t for t in register.tokens if t.issued_for == "up" and t.expires is None and not t.revoked]


def _is_rendered(kit: BundleMaker, token: Issued) -> bool:
    if token.host or token.rendered:
        return token.rendered
    file = kit.exported(token.group) / TOKEN.name
    return file.exists() and credentials.id_of(file.read_text().strip()) == token.id


def _held(hosts: Sequence[Target]) -> dict[Target, str | None]:
    """The id of each host's token: empty if it has none, None if it does not say. Signatures stay there."""
    script = f'[ ! -f {TOKEN.path} ] || echo "claims: $(cut -d . -f 2 {TOKEN.path})"'
    held: dict[Target, str | None] = {}
    for target, report in in_parallel(hosts, lambda host: ssh.run_script(host, script)):
        try:
            found = re.search(rb'"jti":"(\w+)"', base64url_decode("".join(report.said("claims"))))
            held[target] = None if report.error else found[1].decode() if found else ""
        except ValueError:
            held[target] = ""
    return held


def _forget(fleet: HostSet, gone: Sequence[Target]) -> Mapping[Target, NodeReport]:
    """A host stays on the roster for as long as a token that it may hold works."""
    register, pool = Register.read(fleet.kit.state), fleet.kit.pool
    shared = {token.group: token for token in _standing(register) if not token.host}
    workers = {token.host or token.group for token in register.tokens if token.issued_for == "up"}
    notes, done = {}, []
    for target in gone:
        if token := shared.get(target.group):
            if not _is_rendered(fleet.kit, token):
                notes[target] = (
                    "unreachable; its token works until `up` has given the rest of its group theirs"
                )
                continue
            access = (
                f"If it has the group's token, end that with `roost token --revoke {token.id[:SHORT_ID]}`"
            )
        elif pool.htcondor.collectors:
            access = "Its token is for the pool's own admin to revoke"
        elif workers & {target.name, target.group}:
            access = "Its token is revoked"
        else:
            access = "It still holds the pool's signing key"
        notes[target] = (
            f"unreachable, and forgotten. {access}. Should it return, run `roost-host remove` on it"
        )
        done.append(target)
    fleet.forget(done)
    return {target: NodeReport((f"note: {note}",)) for target, note in notes.items()}


def _tell_key_holders(fleet: HostSet, revoked: Collection[str]) -> Results:
    """Only those that are otherwise up to date: a change that was held back must not slip in with this."""
    kit = fleet.kit
    holders = [t for t in fleet.targets if holds_key(kit.pool.groups[t.group])]
    plans = fleet.plan(holders)
    ready = [target for target in holders if not plans[target].error and not plans[target].changes]
    for target in holders:
        if target not in ready:
            yield target, NodeReport(("note: learns of the revoked tokens at the next `roost up`",))
    informed = HostSet(dataclasses.replace(kit, revoked=kit.revoked | set(revoked)), fleet.targets)
    informed.roster = fleet.roster
    yield from informed.apply(informed.plan(ready))
