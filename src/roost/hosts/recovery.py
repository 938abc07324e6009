"""Gets from the managers what the state directory lacks: keys, tokens and other admins' records."""

import base64
import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import ValidationError

from roost.errors import RoostError, StateUnavailable
from roost.hosts import credentials, shared, ssh
from roost.hosts.credentials import Issued, Register
from roost.hosts.fleet import in_parallel
from roost.hosts.kit import KEYRING_COPY
from roost.hosts.records import HOST_RECORDS, Roster
from roost.hosts.shared import OURS_ONLY, REGISTER_COPY, SharedRecords
from roost.places.place import Target
from roost.places.report import NodeReport
from roost.poolfile import Pool
from roost.render.bundle import CONFIG_DIR, SIGNING_KEY, holds_key
from roost.state import StateDir
from roost.state.keyring import KEY_NAME, Keyring
from roost.state.tokens import Issuer
from roost.units import counted

_ASK = f"""\
{OURS_ONLY}
[ -s {SIGNING_KEY.path} ] || exit 0
echo "digest: $(sha256sum <{SIGNING_KEY.path} | cut -c 1-64)"
[ "$2" != key ] || echo "key: $(base64 -w 0 {SIGNING_KEY.path})"
sed -n 's/^SEC_TOKEN_REVOCATION_EXPR = stringListMember(jti ?: "", /revoked: /p' {CONFIG_DIR}/50-roost.conf
[ ! -f {REGISTER_COPY} ] || echo "register: $(cat {REGISTER_COPY})"
[ ! -f {KEYRING_COPY.path} ] || echo "keyring: $(cat {KEYRING_COPY.path})"
{shared.ASK}
"""
_IDENTIFY = f"""\
[ -s {HOST_RECORDS}/pool ] || exit 0
echo "pool: $(cat {HOST_RECORDS}/pool)"
[ ! -f {CONFIG_DIR}/50-roost.conf ] || sed -n 's/^TRUST_DOMAIN = /domain: /p' {CONFIG_DIR}/50-roost.conf
"""


@dataclass(frozen=True, repr=False)
class Recovered:
    """What the state directory lacks, and the managers have."""

    key: Keyring | None = None
    tokens: tuple[Issued, ...] = ()
    records: SharedRecords | None = None
    """What a command on another machine has left."""

    @property
    def summary(self) -> str:
        """Of the key and the tokens. Empty if there is neither."""
        parts = ["the pool's signing key"] if self.key else []
        parts += [f"the record of {counted(len(self.tokens), 'token')}"] if self.tokens else []
        return " and ".join(parts)

    def restore(self, pool: Pool, state: StateDir, targets: Sequence[Target]) -> None:
        if self.summary:
            state.create()
        # The key last: for as long as it is missing, every verb comes back for the rest.
        if self.tokens:
            credentials.merge(state, self.tokens)
        if self.records:
            self.records.adopt(state, targets)
        if self.key:
            Issuer(state, pool.domain).adopt(self.key)


def look(
    pool: Pool,
    state: StateDir,
    targets: Sequence[Target] = (),
    *,
    compare: bool = False,
    replace: bool = False,
) -> Recovered:
    """Writes nothing, and refuses if going on would lock members out or let revoked ones in.

    Hosts are asked if something is visibly missing. `compare` asks them in any case, which also finds a
    directory that was restored from an old backup. `replace` accepts a key that is not the hosts' own.
    """
    issuer = Issuer(state, pool.domain)
    if pool.htcondor.collectors or not state.exists:
        return Recovered()
    if not issuer.has_key and (copy := issuer.local_copy()):
        return Recovered(Keyring(keys={KEY_NAME: copy.read_bytes().hex()}))
    holders = key_holders(pool, state, targets)
    # A key with nothing that was ever signed with it has been copied here by hand.
    bare = not (Register.path(state).exists() or (state.secrets / "daemon.token").exists())
    if issuer.has_key and not (compare or bare):
        return Recovered()
    wanted = "digest" if issuer.has_key else "key"
    reports = dict(in_parallel(holders, lambda host: ssh.run_script(host, _ASK, state.pool_id, wanted)))
    answers = [reports[host] for host in holders if not reports[host].error and reports[host].said("digest")]
    silence = "; ".join(f"{host.name}: {report.error}" for host, report in reports.items() if report.error)
    if not answers:
        if issuer.key_is_lost:
            raise issuer.lost_key(f", and no manager has it{f' ({silence})' if silence else ''}")
        if issuer.has_key and silence and not compare:
            raise StateUnavailable(
                f"{Register.path(state)} is missing, and no manager says what is revoked ({silence})",
                "Restore it from a backup, or mend ssh. If no token was ever revoked, write {} in it.",
            )
        return Recovered()
    ours = Keyring.read(state)
    newest = max(_keyrings(answers), key=lambda ring: ring.step, default=None)
    if newest:
        key = newest if newest.step >= ours.step and newest != ours else None
    elif not issuer.has_key:
        key = Keyring(keys={KEY_NAME: base64.b64decode(answers[0].said("key")[0]).hex()})
    else:
        key = None
        if not replace:
            _refuse_another_key(issuer, answers)
    tokens = _news(Register.read(state), answers, (key or ours).accepted[-1])
    return Recovered(key, tokens, SharedRecords.news(state, answers))


def pools_of(hosts: Sequence[Target]) -> dict[str, str]:
    """The id of the pool that each host is in, for those that answer and are in one."""
    return {host.name: found for host, report in _identities(hosts).items() for found in report.said("pool")}


def identify(pool: Pool, holders: Sequence[Target]) -> str:
    """The id of the running pool that the file describes."""
    reports = _identities(holders)
    ids = {found for r in reports.values() if pool.domain in r.said("domain") for found in r.said("pool")}
    if len(ids) == 1 and re.fullmatch("[0-9a-f]{8}", pool_id := next(iter(ids))):
        return pool_id
    lines = [
        f"{host.name}: {r.error or ' '.join(r.said('domain') + r.said('pool')) or 'in no pool'}"
        for host, r in reports.items()
    ]
    fixes = [report.error.fix for report in reports.values() if report.error]
    raise RoostError(
        "\n    ".join([f"found no one pool of {pool.domain} on the managers and submit hosts", *lines]),
        fixes[0] if fixes else "See that this is the pool's own file. A new pool starts with `roost up`.",
    )


def _identities(hosts: Sequence[Target]) -> dict[Target, NodeReport]:
    return dict(sorted(in_parallel(hosts, lambda host: ssh.run_script(host, _IDENTIFY))))


def _keyrings(answers: Sequence[NodeReport]) -> list[Keyring]:
    try:
        return [Keyring.model_validate_json(text) for answer in answers for text in answer.said("keyring")]
    except ValidationError:
        problem = f"a manager's {KEYRING_COPY.path} is damaged, or from a newer roost"
        raise StateUnavailable(problem, "Upgrade roost, or delete the damaged file.") from None


def key_holders(pool: Pool, state: StateDir, targets: Sequence[Target]) -> list[Target]:
    """Managers first. A cloud machine counts once `up` has been there."""
    visited = {name: host.target for name, host in Roster.read(state).hosts.items()}
    current = {t.name: t for t in targets if t.name in visited or not pool.groups[t.group].provider}
    known = (visited | current).values()
    holders = [t for t in known if t.group in pool.groups and holds_key(pool.groups[t.group])]
    return sorted(holders, key=lambda target: "manager" not in pool.groups[target.group].roles)


def _refuse_another_key(issuer: Issuer, answers: Sequence[NodeReport]) -> None:
    digest = hashlib.sha256(issuer.keyring.files()[KEY_NAME]).hexdigest()
    if not any(digest in answer.said("digest") for answer in answers):
        raise StateUnavailable(
            f"{issuer.key_file} is not the signing key that the managers have; nothing was changed",
            "Move it away, and `roost up` fetches theirs. To give them this one, which ends every "
            "token that there is, run `roost up --replace`.",
        )


def _news(register: Register, answers: Sequence[NodeReport], newest_key: str) -> tuple[Issued, ...]:
    """The tokens that the register lacks, or does not know to be revoked."""
    ours = {token.id: token for token in register.tokens}
    theirs: dict[str, Issued] = {}
    revoked: set[str] = set()
    for answer in answers:
        revoked.update(re.findall("[0-9a-f]{32}", " ".join(answer.said("revoked"))))
        for copy in answer.said("register"):
            try:
                listed = Register.model_validate_json(copy)
            except ValidationError:
                continue  # The revocations are in the configuration too.
            theirs |= {token.id: token for token in listed.tokens}
            revoked |= listed.revoked
    now = datetime.now(UTC).replace(microsecond=0)
    unknown = {
        jti: Issued(id=jti, group="unknown", issued_for="join", issued=now, key=newest_key)
        for jti in sorted(revoked)
    }
    return tuple(
        token.model_copy(update={"revoked": jti in revoked})
        for jti, token in (unknown | theirs | ours).items()
        if jti not in ours or (jti in revoked and not token.revoked)
    )
