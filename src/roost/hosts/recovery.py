"""Gets back from the managers what the state directory has lost: the signing key and the list of tokens."""

import base64
import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import ValidationError

from roost.errors import StateUnavailable
from roost.hosts import credentials, ssh
from roost.hosts.credentials import Issued, Register
from roost.hosts.fleet import in_parallel
from roost.hosts.records import Roster
from roost.places.place import Target
from roost.places.report import NodeReport
from roost.poolfile import Pool
from roost.render.bundle import CONFIG_DIR, SIGNING_KEY, holds_key
from roost.state import StateDir, write_file
from roost.state.tokens import Issuer
from roost.units import counted

_RECORDS = "/var/lib/roost/host"
_REGISTER_COPY = f"{_RECORDS}/tokens.json"
_OURS_ONLY = f'[ "$(cat {_RECORDS}/pool 2>/dev/null)" = "$1" ] || exit 0'
_ASK = f"""\
{_OURS_ONLY}
[ -s {SIGNING_KEY.path} ] || exit 0
echo "digest: $(sha256sum <{SIGNING_KEY.path} | cut -c 1-64)"
[ "$2" != key ] || echo "key: $(base64 -w 0 {SIGNING_KEY.path})"
sed -n 's/^SEC_TOKEN_REVOCATION_EXPR = stringListMember(jti ?: "", /revoked: /p' {CONFIG_DIR}/50-roost.conf
[ ! -f {_REGISTER_COPY} ] || echo "register: $(cat {_REGISTER_COPY})"
"""
_DEPOSIT = f"{_OURS_ONLY}; cat >{_REGISTER_COPY}.$$ && mv {_REGISTER_COPY}.$$ {_REGISTER_COPY}"


@dataclass(frozen=True, repr=False)
class Recovered:
    """What the state directory lacks, and the managers have."""

    key: bytes | None = None
    tokens: tuple[Issued, ...] = ()

    @property
    def summary(self) -> str:
        """Empty if there is nothing."""
        parts = ["the pool's signing key"] if self.key else []
        parts += [f"the record of {counted(len(self.tokens), 'token')}"] if self.tokens else []
        return " and ".join(parts)

    def restore(self, pool: Pool, state: StateDir) -> None:
        if self.summary:
            state.create()
        # The key last: for as long as it is missing, every verb comes back for the rest.
        if self.tokens:
            credentials.merge(state, self.tokens)
        if self.key:
            write_file(Issuer(state, pool.domain).key_file, self.key)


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
        return Recovered(copy.read_bytes())
    holders = _key_holders(pool, state, targets)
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
    if issuer.has_key and not replace:
        _refuse_another_key(issuer, answers)
    key = None if issuer.has_key else base64.b64decode(answers[0].said("key")[0])
    return Recovered(key, _news(Register.read(state), answers))


def deposit(pool: Pool, state: StateDir, targets: Sequence[Target]) -> None:
    """Leave the list of tokens with the key's holders. One that misses it still has the revocations."""
    text = Register.read(state).model_dump_json()
    holders = list(filter(Roster.read(state).is_member, _key_holders(pool, state, targets)))
    list(in_parallel(holders, lambda host: ssh.run(host, ["sh", "-c", _DEPOSIT, "sh", state.pool_id], text)))


def _key_holders(pool: Pool, state: StateDir, targets: Sequence[Target]) -> list[Target]:
    """Managers first. A cloud machine counts once `up` has been there."""
    visited = {name: host.target for name, host in Roster.read(state).hosts.items()}
    current = {t.name: t for t in targets if t.name in visited or not pool.groups[t.group].provider}
    known = (visited | current).values()
    holders = [t for t in known if t.group in pool.groups and holds_key(pool.groups[t.group])]
    return sorted(holders, key=lambda target: "manager" not in pool.groups[target.group].roles)


def _refuse_another_key(issuer: Issuer, answers: Sequence[NodeReport]) -> None:
    digest = hashlib.sha256(issuer.key_file.read_bytes()).hexdigest()
    if not any(digest in answer.said("digest") for answer in answers):
        raise StateUnavailable(
            f"{issuer.key_file} is not the signing key that the managers have; nothing was changed",
            "Move it away, and `roost up` fetches theirs. To give them this one, which ends every "
            "token that there is, run `roost up --replace`.",
        )


def _news(register: Register, answers: Sequence[NodeReport]) -> tuple[Issued, ...]:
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
    unknown = {jti: Issued(id=jti, group="unknown", issued_for="join", issued=now) for jti in sorted(revoked)}
    return tuple(
        token.model_copy(update={"revoked": jti in revoked})
        for jti, token in (unknown | theirs | ours).items()
        if jti not in ours or (jti in revoked and not token.revoked)
    )
