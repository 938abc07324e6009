"""Mapfiles, which turn credentials into accounts."""

import re
from collections.abc import Iterator

from roost.doctor.host.access import REMOVED
from roost.doctor.source import Source
from roost.model.finding import Finding

_METHODS = "GSI|SSL|SCITOKENS|KERBEROS|MUNGE|FS|FS_REMOTE|CLAIMTOBE|PASSWORD|IDTOKENS|TOKEN|ANONYMOUS"
_MAPPING = re.compile(rf"\s*(?:{_METHODS}|\*|@include)\s+[^=:\s]", re.IGNORECASE)


def is_mapfile(text: Source) -> bool:
    lines = [line for line in text.text.split("\n") if line.strip() and not line.lstrip().startswith("#")]
    return 2 * sum(bool(_MAPPING.match(line)) for line in lines) > len(lines)


def judge(text: Source) -> Iterator[Finding]:
    numbers = [
        n for n, line in enumerate(text.text.split("\n"), 1) if re.match(r"\s*GSI\s+[^=\s]", line, re.I)
    ]
    if numbers:
        others = f" (nor do the {len(numbers) - 1} others like it)" if numbers[1:] else ""
        message = f"GSI has been removed from HTCondor, so this line maps nobody{others}."
        fix = "Write SSL in place of GSI for certificates, or map tokens with SCITOKENS lines."
        yield REMOVED(message, fix, file=text.name, line=numbers[0])
