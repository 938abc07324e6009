"""Which statement one of condor_submit's messages is about. Most of them name no line."""

import re
from collections.abc import Sequence

from roost.condor.dry_run import Message
from roost.doctor.submit.facts import command_of
from roost.model.statements import Statement, StatementKind

# Messages that call a command something other than its name.
_NICKNAMES = {
    "no such directory": "initialdir",
    "environment": "environment",
    "arguments you specified": "arguments",
    "executable file": "executable",
    "universe": "universe",
    "urls require": "transferinputfiles",
    "proxy": "x509userproxy",
    "x509": "usex509userproxy",
    "scitoken": "usescitokens",
}


def blame(message: Message, statements: Sequence[Statement]) -> Statement | None:
    text = message.text.lower()
    if text.startswith("the queue variable") or "no jobs queued" in text:
        return next((s for s in statements if s.kind is StatementKind.QUEUE), None)
    assignments = [s for s in statements if s.kind is StatementKind.ASSIGNMENT]
    if unused := re.match(r"the line '(\S+) = ", text):
        return next((s for s in reversed(assignments) if s.key == unused[1]), None)
    words = re.findall(r"\w+", text.replace("_", ""))
    if broken := re.match(r"parse error in expression:\s+(\w+)", text):
        words = [f"my.{broken[1].replace('_', '')}", broken[1].replace("_", "")]
    nicknames = [command for phrase, command in _NICKNAMES.items() if phrase in text and not broken]
    for word in (*nicknames, *words):
        if named := [s for s in assignments if command_of(s) == word]:
            return next((s for s in reversed(named) if s.value and s.value.lower() in text), named[-1])
    quoted = [s for s in assignments if len(s.value) > 2 and s.value.lower() in text]
    return max(quoted, key=lambda statement: len(statement.value), default=None)
