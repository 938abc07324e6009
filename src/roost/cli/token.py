"""roost token"""

import dataclasses
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Annotated

import typer

from roost.cli import options, remote
from roost.cli.context import Context
from roost.cli.host_output import raise_for, show_plans, show_results
from roost.cli.output import confirm, emit_json, err, print_table, table
from roost.errors import UsageError
from roost.hosts import credentials
from roost.hosts.credentials import SHORT_ID, Issued, Register
from roost.hosts.fleet import Fleet
from roost.hosts.records import Roster
from roost.render import script
from roost.render.bundle import TOKEN, holds_key
from roost.units import parse_span

_SHORTEST, _LONGEST = timedelta(seconds=1), timedelta(days=3650)


class Format(StrEnum):
    LINE = "line"
    SCRIPT = "script"
    TOKEN = "token"


def command(
    group: Annotated[str | None, typer.Argument(help="The group that the token lets machines join.")] = None,
    lifetime: Annotated[
        str, typer.Option(metavar="SPAN", help="How long machines that join with it stay members.")
    ] = "365d",
    format: Annotated[
        Format,
        typer.Option(
            case_sensitive=False,
            help="`line` and `script` need only a shell on the host; `token` is for `roost join`.",
        ),
    ] = Format.LINE,
    show_all: Annotated[bool, typer.Option("--list", help="List the tokens that were issued.")] = False,
    revoke: Annotated[str | None, typer.Option(metavar="ID", help="Withdraw a token.")] = None,
    dry_run: options.DryRun = False,
    yes: options.Yes = False,
    as_json: options.Json = False,
    file: options.File = None,
) -> None:
    """Issue a token with which machines join an execute-only group, list the tokens, or revoke one.

    By default this prints one shell command, token included, to paste into a terminal or any fleet tool.
    Its holder can offer a machine to the pool, and so receive jobs, but cannot submit or administer.
    """
    if [group is not None, show_all, revoke is not None].count(True) != 1:
        raise UsageError("say what to do", "Give one of GROUP, --list and --revoke ID.")
    context = Context.open(file)
    if context.pool.local or context.pool.htcondor.collectors:
        reason = (
            "listens on loopback only" if context.pool.local else "is not roost's, which has no key for it"
        )
        raise UsageError(f"pool {context.pool.name} {reason}, so there is no token to give")
    if group is not None:
        _issue(context, remote.group_named(context, group), _span(lifetime), format, as_json, dry_run)
    elif revoke is not None:
        if remote.recover(context, dry_run=dry_run, compare=True) and dry_run:
            return
        _revoke(context, Register.read(context.state).find(revoke), dry_run, yes)
    else:
        _list(Register.read(context.state), as_json)


def _span(text: str) -> timedelta:
    try:
        lifetime = parse_span(text)
    except ValueError as error:
        raise UsageError(f"--lifetime: {error}") from None
    if not _SHORTEST <= lifetime <= _LONGEST:
        raise UsageError("--lifetime: must be between 1s and 3650d")
    return lifetime


def _issue(
    context: Context, name: str, lifetime: timedelta, format: Format, as_json: bool, dry_run: bool
) -> None:
    group = context.pool.groups[name]
    if holds_key(group):
        fix = "List the host in the group and run `roost up`, or use `roost render`."
        raise UsageError(f"hosts of group {name} need the pool's signing key, which no token carries", fix)
    if group.provider:
        raise UsageError(f"group {name} gets its machines from a provider", "Add a group with hosts = [].")
    if dry_run:
        err.print(f"Would issue a token for group {name}.")
        return
    kit = remote.kit_with_key(context)
    token, issued = credentials.join_token(kit.issuer, name, kit.wiring, lifetime)
    text = script.script_with_secrets(kit.bundle(name), {TOKEN.name: f"{token}\n".encode()})
    if as_json:
        emit_json({**_describe(issued), "token": token, "command": script.one_line(text)})
        return
    typer.echo(
        {Format.LINE: script.one_line(text), Format.SCRIPT: text.rstrip(), Format.TOKEN: token}[format]
    )
    short = issued.id[:SHORT_ID]
    err.print(
        f"A secret, good until {issued.expires:%Y-%m-%d}. Revoke it with `roost token --revoke {short}`."
    )


def _describe(token: Issued) -> dict[str, str | None]:
    expired = token.expires is not None and token.expires < datetime.now(UTC)
    state = "revoked" if token.revoked else "expired" if expired else "valid"
    return {**token.model_dump(mode="json", exclude={"revoked", "rendered"}), "state": state}


def _list(register: Register, as_json: bool) -> None:
    if as_json:
        emit_json({"tokens": [_describe(token) for token in register.tokens]})
        return
    rows = [
        (
            t.id[:SHORT_ID],
            t.group,
            t.host or t.issued_for,
            t.issued.date(),
            t.expires.date() if t.expires else "never",
        )
        for t in register.tokens
    ]
    states = [_describe(token)["state"] for token in register.tokens]
    columns = ("ID", "GROUP", "FOR", "ISSUED", "EXPIRES", "STATE")
    print_table(table(columns, [(*row, state) for row, state in zip(rows, states, strict=True)]))


def _revoke(context: Context, token: Issued, dry_run: bool, yes: bool) -> None:
    visited = Roster.read(context.state).hosts.values()
    kit = remote.kit(context, controller=any(host.controller for host in visited))
    fleet = Fleet(dataclasses.replace(kit, revoked=kit.revoked | {token.id}), remote.targets(context))
    # Those that check tokens; and those that `up` gave this one, which get a new one.
    affected = [
        target
        for target in fleet.targets
        if target.name in fleet.roster.hosts
        and (
            holds_key(context.pool.groups[target.group])
            or ((token.issued_for, token.group) == ("up", target.group) and token.host in (None, target.name))
        )
    ]
    plans = fleet.plan(affected)
    show_plans(plans)
    if dry_run:
        return
    confirm(f"Revoke {token.id[:SHORT_ID]}? Machines that hold it leave the pool.", yes)
    credentials.revoke(context.state, token.id)
    if not affected:
        err.print("Revoked. It takes effect when the managers next get their configuration: render it again.")
        return
    with remote.converging(context):
        fleet = Fleet(dataclasses.replace(fleet.kit, issuing=True), fleet.targets)
        failures = show_results(fleet.apply(plans))
    raise_for(failures, "The revocation is recorded. Mend these, and run `roost up` to finish it.")
    err.print("Revoked.")
    if token.group in context.pool.elastic_groups:
        err.print(f"New nodes of group {token.group} cannot join until `roost up` has given them another.")
