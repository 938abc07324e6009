"""Who was refused which right by this host's daemons, and whether its own admin may stop them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from roost.condor import survey
from roost.condor.client import Client
from roost.doctor.host.settings import Settings
from roost.doctor.scan import brief
from roost.doctor.source import tail
from roost.model.finding import Finding, Rule, Severity

NOT_ADMINISTRATOR = Rule(
    "own-master-refuses",
    Severity.WARNING,
    "This host's master refuses its own condor_off and condor_reconfig.",
)

_LOG_BYTES = 2**16
_REFUSED_COMMAND = re.compile(
    r"PERMISSION DENIED to .* for command \d+ \((?!DC_NOP|DC_SEC_QUERY).*ADMINISTRATOR"
)


def own_master(client: Client, settings: Settings) -> Iterator[Finding]:
    address = "".join(tail(Path(settings["MASTER_ADDRESS_FILE"]), _LOG_BYTES).splitlines()[:1])
    log = tail(Path(settings["MASTER_LOG"]), _LOG_BYTES)
    # roost's own nodes are stopped from the manager by design, so it matters only once someone has tried.
    tried = bool(_REFUSED_COMMAND.search(log))
    by_design = bool(settings["ROOSTPOOL"]) and not tried
    if not address or (by_design and "required authentication of" not in log):
        return
    knock = survey.knock(client, address, "ADMINISTRATOR")
    if knock.allowed or knock.unreachable or knock.no_handshake:
        return
    allowed = brief(settings["ALLOW_ADMINISTRATOR"], 200) or "empty"
    if knock.identity:
        cause = f"it takes you for {knock.identity}, who lacks the right ADMINISTRATOR"
        fix = f"Add {knock.identity} to ALLOW_ADMINISTRATOR, and do not limit its token's rights."
    else:
        cause = "it cannot tell who you are, so no identity has the right ADMINISTRATOR there"
        fix = (
            "A host with no signing key can check no token. Add FS to its SEC_DEFAULT_AUTHENTICATION_METHODS."
        )
    if settings["ROOSTPOOL"]:
        fix = "Use `roost drain` on the manager, or `systemctl stop condor` here."
    message = f"This host's master refuses condor_off and condor_reconfig from here: {cause}."
    finding = NOT_ADMINISTRATOR(message, fix, evidence=(f"ALLOW_ADMINISTRATOR is {allowed}.",))
    yield finding if tried else replace(finding, severity=Severity.NOTE)
