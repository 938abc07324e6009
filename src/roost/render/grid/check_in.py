"""Tokens from EGI Check-in, which HTCondor calls foreign, and the plugin that maps them.

Of a foreign token HTCondor checks the signature, the dates and the scopes. It shows the mapfile only the
issuer and the subject, and lets any audience pass. So the plugin sees to the audience and the entitlements.
"""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from roost.poolfile.grid import Mapping
from roost.render.knob import Knob, text

PLUGIN = "ROOST"
ENTITLEMENT_CLAIMS = ("eduperson_entitlement", "entitlements")
ANY_AUDIENCE = ("https://wlcg.cern.ch/jwt/v1/any", "ANY")
_HTCONDORS_OWN = "https://aai-dev.egi.eu/auth/realms/egi"
"""The one issuer whose foreign tokens HTCondor takes unasked."""

# It never exits with 1, "no match": HTCondor would then take the plugin's own name for the user's.
_HEAD = """#!/bin/sh
# Written by roost from grid.mappings in the pool file. Prints the user that a token is mapped to.
# HTCondor gives the token's claims as variables. The argument is the list of the gateway's audiences.
set -f
is() {{ echo "$1"; exit 0; }}

# Whether any of a claim's values is this one. What follows a # only says who vouches for an entitlement.
holds() {{ # CLAIM VALUE
    index=0
    while eval "value=\\${{BEARER_TOKEN_0_CLAIM_$1_$index+given}}" && [ -n "$value" ]; do
        eval "value=\\$BEARER_TOKEN_0_CLAIM_$1_$index"
        [ "${{value%%#*}}" != "${{2%%#*}}" ] || return 0
        index=$((index + 1))
    done
    return 1
}}
entitled() {{ {entitled}; }}

# Check-in's tokens often name no audience.
meant_for_us() {{
    [ -n "${{BEARER_TOKEN_0_CLAIM_aud_0+given}}" ] || return 0
    IFS=', '
    for audience in $1 {any_audience}; do ! holds aud "$audience" || return 0; done
    return 1
}}
meant_for_us "$1" || is {refused}

"""


def issuers(mappings: Sequence[Mapping]) -> list[str]:
    """Those with a mapping by entitlement. Naming Check-in is not enough: anyone can get a token from it."""
    foreign = (m.issuer for m in mappings if m.issuer and (m.entitlement or m.issuer == _HTCONDORS_OWN))
    return list(dict.fromkeys(foreign))


def knobs(mappings: Sequence[Mapping], plugin: PurePath) -> Iterator[Knob]:
    foreign = issuers(mappings)
    reason = "Tokens that are neither SciTokens nor WLCG's, from these issuers only."
    yield Knob("SEC_SCITOKENS_ALLOW_FOREIGN_TOKEN_TYPES", bool(foreign), reason)
    if foreign:
        yield Knob("SEC_SCITOKENS_FOREIGN_TOKEN_ISSUERS", ", ".join(map(text, foreign)))
        script = text(plugin).replace("'", "''")
        yield Knob(
            f"SEC_SCITOKENS_PLUGIN_{PLUGIN}_COMMAND", f"/bin/sh '{script}' '$(SCITOKENS_SERVER_AUDIENCE)'"
        )


def plugin(users: Sequence[tuple[Mapping, str]], refused: str) -> str:
    """`users` are the mappings in their order, each with the name that it gives."""
    entitled = " || ".join(f'holds {claim} "$1"' for claim in ENTITLEMENT_CLAIMS)
    lines = []
    for mapping, user in users:
        tests = [f'[ "$BEARER_TOKEN_0_ISSUER" = {shlex.quote(mapping.issuer or "")} ]']
        if mapping.subject:
            tests.append(f'[ "$BEARER_TOKEN_0_SUBJECT" = {shlex.quote(mapping.subject)} ]')
        if mapping.entitlement:
            tests.append(f"entitled {shlex.quote(mapping.entitlement)}")
        lines.append(f"{' && '.join(tests)} && is {shlex.quote(user)}\n")
    head = _HEAD.format(entitled=entitled, any_audience=" ".join(ANY_AUDIENCE), refused=refused)
    return f"{head}{''.join(lines)}is {refused}\n"
