"""From grid identities to accounts and VOs: the gateway's two mapfiles."""

import re
from collections.abc import Collection, Iterator, Sequence

from roost.poolfile.grid import Mapping
from roost.render.grid import check_in

DOMAIN = "users.htcondor.org"
"""HTCondor-CE's name for mapped users, which clients and its tools expect."""
VO_MAP = "RoostVO"
# The attributes here are set by the schedd from the credential, and a submitter cannot write them.
# The account is part of the key, because a job may carry a proxy other than the one that submitted it.
VO_OF_JOB = (
    f'userMap("{VO_MAP}", strcat(Owner, '
    'AuthTokenIssuer isnt undefined ? strcat(" token ", AuthTokenIssuer, ",", (AuthTokenSubject ?: "")) : '
    '(x509UserProxyFQAN isnt undefined ? strcat(" voms ", x509UserProxyFQAN) : '
    '(x509userproxysubject isnt undefined ? strcat(" dn ", x509userproxysubject) : " no proxy"))))'
)

_HEADER = "# Written by roost from grid.mappings in the pool file. The first line that matches wins.\n"
_REFUSED = "refused@banned.htcondor.org"
_UNPRINTABLE = re.compile(r"[^ -~]+")
_SPECIAL = re.compile(rb"[^A-Za-z0-9=,:@_ /.-]")


def openssl_text(text: str) -> str:
    r"""As OpenSSL, and so HTCondor, writes a DN: each byte that is not printable ASCII as \xNN."""
    return _UNPRINTABLE.sub(
        lambda run: "".join(f"\\x{byte:02X}" for byte in run[0].encode(errors="replace")), text
    )


def mapfile(mappings: Sequence[Mapping], daemon_account: str) -> str:
    """Who is let in, and as which account."""
    lines = [
        "# A line break in a token's subject would stop the schedd when it records the job.",
        rf"SCITOKENS /[\x00-\x1F]/ {_REFUSED}",
    ]
    foreign = check_in.issuers(mappings)
    lines += [f"SCITOKENS /^{_exactly(f'{issuer},')}/ PLUGIN:{check_in.PLUGIN}" for issuer in foreign]
    lines += [
        f"{'SCITOKENS' if mapping.issuer else 'SSL'} /^{_credential(mapping)}/ {_user(mapping)}"
        for mapping in mappings
        if mapping.issuer not in foreign
    ]
    lines += [
        "# Of this host's accounts, root and HTCondor's own run the gateway; the others may only look.",
        f"FS /^(root|{_exactly(daemon_account)})\\z/ condor@{DOMAIN}",
        "FS /(.*)/ \\1@local",
    ]
    return _HEADER + "\n".join(lines) + "\n"


def plugin(mappings: Sequence[Mapping]) -> str:
    """The rest of the mapfile: the script that maps foreign tokens."""
    foreign = check_in.issuers(mappings)
    return check_in.plugin([(m, _user(m)) for m in mappings if m.issuer in foreign], _REFUSED)


def vo_map(mappings: Sequence[Mapping], *, one_account: bool = False) -> str:
    """The VO of a job that was let in, by the key in `VO_OF_JOB`. A local pool has `one_account`."""
    keys = [(m.user, _vo_key(m), m.vo_name) for m in mappings if m.user]
    keys += [(user, r"no proxy\z", vo) for user, vo in _certificate_vos(mappings, one_account)]
    return _HEADER + "".join(f"* /^{_exactly(user)} {key}/ {vo}\n" for user, key, vo in keys)


def _certificate_vos(mappings: Sequence[Mapping], one_account: bool) -> Iterator[tuple[str, str]]:
    """A job does not record the certificate that submitted it, so with no proxy its account must tell."""
    vos: dict[str, list[str]] = {}
    for mapping in sorted(mappings, key=lambda mapping: not mapping.dn):
        if mapping.user and not mapping.issuer:
            vos.setdefault(mapping.user, []).append(mapping.vo_name)
    return ((user, names[0]) for user, names in vos.items() if one_account or len(set(names)) == 1)


def first_match(
    mappings: Sequence[Mapping], name: str, *, token: bool, entitlements: Collection[str] = ()
) -> Mapping | None:
    """What the gateway makes of `ISSUER,SUBJECT`, or of `DN,FQAN,...`."""
    held = {entitlement.partition("#")[0] for entitlement in entitlements}
    for mapping in mappings:
        if mapping.entitlement and mapping.entitlement.partition("#")[0] not in held:
            continue
        # Python spells PCRE's end of text with a capital.
        pattern = _credential(mapping).replace(r"\z", r"\Z").encode()
        if bool(mapping.issuer) == token and re.match(pattern, name.encode(errors="replace")):
            return mapping
    return None


def _user(mapping: Mapping) -> str:
    return f"{mapping.user}@{DOMAIN}" if mapping.user else _REFUSED


def _credential(mapping: Mapping) -> str:
    if mapping.issuer:
        return _exactly(f"{mapping.issuer},") + (_exactly(mapping.subject) + r"\z" if mapping.subject else "")
    if mapping.dn:
        return rf"({_exactly(openssl_text(mapping.dn))}\z|{_before_fqans(mapping.dn)})"
    return _holding(mapping.fqan or "")


def _vo_key(mapping: Mapping) -> str:
    if mapping.dn:
        return rf"(dn {_exactly(openssl_text(mapping.dn))}\z|voms {_before_fqans(mapping.dn)})"
    return f"{'token' if mapping.issuer else 'voms'} {_credential(mapping)}"


def _before_fqans(dn: str) -> str:
    # In a list of FQANs, HTCondor writes the DN's own commas and ampersands as entities.
    return _exactly(openssl_text(dn).replace("&", "&amp;").replace(",", "&comma;") + ",/")


def _holding(fqan: str) -> str:
    short = fqan.removesuffix("/Capability=NULL").removesuffix("/Role=NULL")
    return rf".*,{_exactly(short)}(\/Role=NULL)?(\/Capability=NULL)?(,|\z)"


def _exactly(text: str) -> str:
    """A pattern for this text alone. Hex escapes, because the mapfile's parser eats backslashes."""
    escaped = _SPECIAL.sub(lambda byte: b"\\x%02X" % byte[0][0], text.encode(errors="replace")).decode()
    return escaped.replace("/", r"\/").replace(".", r"\.")
