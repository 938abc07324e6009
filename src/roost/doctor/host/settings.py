"""Gathers a configuration: this host's own, or files taken from another machine."""

import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from roost.condor import knobs
from roost.condor.bindings import Bindings
from roost.condor.client import Client
from roost.doctor import source
from roost.doctor.scan import brief, scan, unbounded
from roost.doctor.submit.gather import NOT_RUN
from roost.doctor.submit.script import harmless_lines
from roost.model.finding import Finding, Rule, Severity
from roost.model.statements import Statement, StatementKind, nesting
from roost.render.inert_config import CLOSING

SYNTAX = Rule("config-syntax", Severity.ERROR, "HTCondor cannot read the configuration, so nothing starts.")

# These would have the tool look for another machine's address or account.
_OF_THAT_MACHINE = re.compile(
    r"network_interface|enable_ipv[46]|(enable_)?persistent_config(_dir)?|condor_ids"
)
_MOST_REFUSALS = 10


@dataclass(frozen=True)
class Settings:
    """An HTCondor configuration: its statements as written, and the values that they come to."""

    statements: tuple[Statement, ...] = ()
    values: Mapping[str, str] = field(default_factory=dict)
    """As HTCondor expands them, with its defaults, by name in upper case. Empty if it cannot read them."""
    defaults: Mapping[str, str] = field(default_factory=dict)
    evaluated: Mapping[str, float | str | None] = field(default_factory=dict)
    """Each value that is set here, as `knobs.evaluate` takes it."""
    own: bool = True
    """Whether they are this host's."""

    def __getitem__(self, name: str) -> str:
        return self.values.get(name, "")

    def words(self, name: str) -> list[str]:
        return re.findall(r"[^\s,]+", self[name])

    @cached_property
    def assignments(self) -> dict[str, Statement]:
        """The last statement that sets each name."""
        return {s.name.upper(): s for s in self.statements if s.kind is StatementKind.ASSIGNMENT}

    def runs(self, daemon: str) -> bool:
        return daemon in map(str.upper, self.words("DAEMON_LIST"))

    def finding(self, name: str, rule: Rule, message: str, fix: str) -> Finding:
        statement = self.assignments.get(name)
        return statement.finding(rule, message, fix) if statement else rule(message, fix)


def of_host(client: Client, bindings: Bindings, main_file: Path) -> tuple[Settings, list[Finding]]:
    """`bindings` must have a configuration that can be read."""
    values = knobs.values(client)
    broken = values if isinstance(values, knobs.Unparsable) else None
    paths = [main_file, *([Path(broken.file)] if broken and broken.file else knobs.files(client))]
    texts = [source.read(path) for path in dict.fromkeys(paths) if path.is_file()]
    found = [
        finding for text in texts for finding in ([text] if isinstance(text, Finding) else text.findings())
    ]
    statements = [statement for text in texts if isinstance(text, source.Source) for statement in scan(text)]
    if broken and not found:
        at = (s for s in statements if s.file == broken.file and s.line <= (broken.line or 0) <= s.last_line)
        found.append(_syntax(broken, next(at, None)))
    return _settings(statements, values, client, bindings), found


def of_files(
    texts: Sequence[source.Source], client: Client, bindings: Bindings
) -> tuple[Settings, list[Finding]]:
    """The files in turn, as one configuration. Nothing that they include is read, and nothing is run."""
    statements = [statement for text in texts for statement in scan(text)]
    found = [finding for text in texts for finding in text.findings()]
    if refusal := unbounded(statements):
        return Settings(own=False), [refusal]
    for statement in (s for s in statements if s.kind is StatementKind.INCLUDE):
        message = f"`{brief(statement.value)}` is on the other machine, so it was neither read nor run."
        found.append(statement.finding(NOT_RUN, message, "Pass what it holds as a further --config."))
    usable = [
        s for s in statements if s.kind is not StatementKind.INCLUDE and not _OF_THAT_MACHINE.fullmatch(s.key)
    ]
    for _ in range(_MOST_REFUSALS):
        values, culprit = _parse(usable, client)
        if not isinstance(values, knobs.Unparsable):
            break
        found.append(replace(_syntax(values, culprit), file=culprit.file if culprit else texts[-1].name))
        if culprit is None or culprit.kind is StatementKind.CONDITIONAL:
            break
        usable.remove(culprit)
    return replace(_settings(statements, values, client, bindings), own=False), found


def _parse(
    statements: Sequence[Statement], client: Client
) -> tuple[dict[str, str] | knobs.Unparsable, Statement | None]:
    lines = [(line, statement) for statement in statements for line in harmless_lines(statement)]
    with tempfile.NamedTemporaryFile(prefix="roost-") as file:
        file.write("\n".join([*(line for line, _ in lines), CLOSING]).encode(errors="surrogateescape"))
        file.flush()
        values = knobs.values(replace(client, config=Path(file.name)))
    if isinstance(values, dict):
        return values, None
    values = replace(
        values,
        said=re.sub(
            r'^Error: |(Config source )?(Error )?"[^"]*roost-\w+", Line \d+:( at use.*)?', "", values.said
        ),
    )
    unclosed = [s for s, depth in nesting(statements) if depth and s.name.lower() == "if"]
    return values, lines[values.line - 1][1] if values.line and values.line <= len(lines) else next(
        reversed(unclosed), None
    )


def _syntax(broken: knobs.Unparsable, statement: Statement | None) -> Finding:
    reason = brief(broken.said, 300) or "it is not `NAME = value`"
    fix = "Mend the line. To continue a value on the next line, end it with a backslash."
    if statement is None:
        return SYNTAX(f"HTCondor cannot read its configuration: {reason}", "Mend that.", file=broken.file)
    return statement.finding(
        SYNTAX, f"HTCondor stops at `{brief(statement.text, 60)}`: {reason.rstrip('.')}.", fix
    )


def _settings(
    statements: Sequence[Statement],
    values: dict[str, str] | knobs.Unparsable,
    client: Client,
    bindings: Bindings,
) -> Settings:
    if not isinstance(values, dict):
        return Settings(tuple(statements))
    defaults = knobs.defaults(client)
    names = {*Settings(tuple(statements)).assignments, "MAX_JOBS_RUNNING"}
    wanted = {name: values[name] for name in names if values.get(name)}
    return Settings(tuple(statements), values, defaults, bindings.call(knobs.evaluate, wanted))
