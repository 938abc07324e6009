"""roost token"""

from datetime import timedelta
from enum import StrEnum
from typing import Annotated

import typer

from roost.app import tokens
from roost.app.context import Context
from roost.cli import options, proposals, rotation
from roost.cli.listener import PRINTER
from roost.cli.output import confirm, emit_json, err, print_table, table
from roost.errors import UsageError
from roost.hosts.credentials import SHORT_ID, Issued, Register
from roost.render import script
from roost.state.keyring import Keyring

_SHORTEST, _LONGEST = timedelta(seconds=1), timedelta(days=3650)


class TokenFormat(StrEnum):
    LINE = "line"
    SCRIPT = "script"
    TOKEN = "token"


def command(
    group: Annotated[str | None, typer.Argument(help="The group that the token lets machines join.")] = None,
    lifetime: Annotated[
        str, typer.Option(metavar="SPAN", help="How long machines that join with it stay members.")
    ] = "365d",
    format: Annotated[
        TokenFormat,
        typer.Option(
            case_sensitive=False,
            help="`line` and `script` need only a shell on the host; `token` is for `roost join`.",
        ),
    ] = TokenFormat.LINE,
    show_all: Annotated[bool, typer.Option("--list", help="List the tokens that were issued.")] = False,
    revoke: Annotated[str | None, typer.Option(metavar="ID", help="Withdraw a token.")] = None,
    rotate: Annotated[
        bool, typer.Option("--rotate", help="Sign with a new key. The old one is accepted until --finish.")
    ] = False,
    finish: Annotated[
        bool, typer.Option("--finish", help="With --rotate: retire the old key, and every token from it.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="With --rotate: go on although that shuts some machines out.")
    ] = False,
    dry_run: options.DryRun = False,
    yes: options.Yes = False,
    as_json: options.Json = False,
    file: options.File = None,
) -> None:
    """Issue a token with which machines join an execute-only group, list or revoke tokens, or change the key.

    By default this prints one shell command, token included, to paste into a terminal or any fleet tool.
    Its holder can offer a machine to the pool, and so receive jobs, but cannot submit or administer.
    """
    if [group is not None, show_all, revoke is not None, rotate].count(True) != 1:
        raise UsageError("say what to do", "Give one of GROUP, --list, --revoke ID and --rotate.")
    if (finish or force) and not rotate:
        raise UsageError("--finish and --force go with --rotate")
    context = Context.open(file)
    if rotate:
        rotation.rotate(context, finish=finish, force=force, dry_run=dry_run, yes=yes, as_json=as_json)
        return
    tokens.require_own_key(context.pool)
    if group is not None:
        _issue(context, context.group_named(group), _span(lifetime), format, as_json, dry_run)
    elif revoke is not None:
        _revoke(context, revoke, dry_run, yes)
    else:
        _list(tokens.register(context, PRINTER), Keyring.read(context.state), as_json)


def _span(text: str) -> timedelta:
    lifetime = options.span("--lifetime", text)
    if not _SHORTEST <= lifetime <= _LONGEST:
        raise UsageError("--lifetime: must be between 1s and 3650d")
    return lifetime


def _issue(
    context: Context, name: str, lifetime: timedelta, format: TokenFormat, as_json: bool, dry_run: bool
) -> None:
    tokens.require_joinable(context.pool, name)
    if dry_run:
        err.print(f"Would issue a token for group {name}.")
        return
    token, issued, text = tokens.issue(context, name, lifetime, PRINTER)
    if as_json:
        emit_json(
            {
                **_describe(issued, Keyring.read(context.state)),
                "token": token,
                "command": script.one_line(text),
            }
        )
        return
    typer.echo(
        {
            TokenFormat.LINE: script.one_line(text),
            TokenFormat.SCRIPT: text.rstrip(),
            TokenFormat.TOKEN: token,
        }[format]
    )
    short = issued.id[:SHORT_ID]
    err.print(
        f"A secret, good until {issued.expires:%Y-%m-%d}. Revoke it with `roost token --revoke {short}`."
    )


def _describe(token: Issued, keyring: Keyring) -> dict[str, str | None]:
    state = "revoked" if token.revoked else "expired" if token.has_expired(keyring) else "valid"
    return {**token.model_dump(mode="json", exclude={"revoked", "rendered"}), "state": state}


def _list(register: Register, keyring: Keyring, as_json: bool) -> None:
    if as_json:
        emit_json({"tokens": [_describe(token, keyring) for token in register.tokens]})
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
    states = [_describe(token, keyring)["state"] for token in register.tokens]
    columns = ("ID", "GROUP", "FOR", "ISSUED", "EXPIRES", "STATE")
    print_table(table(columns, [(*row, state) for row, state in zip(rows, states, strict=True)]))


def _revoke(context: Context, token_id: str, dry_run: bool, yes: bool) -> None:
    revocation = tokens.plan_revocation(context, token_id, PRINTER, dry_run=dry_run)
    if revocation is None:
        return
    proposals.show([revocation.proposal])
    if dry_run:
        return
    token = revocation.token
    confirm(f"Revoke {token.id[:SHORT_ID]}? Machines that hold it leave the pool.", yes)
    failures = tokens.revoke(context, revocation, PRINTER)
    if not revocation.plans:
        err.print("Revoked. It takes effect when the managers next get their configuration: render it again.")
        return
    proposals.raise_for(failures, "The revocation is recorded. Mend these, and run `roost up` to finish it.")
    err.print("Revoked.")
    if token.group in context.pool.elastic_groups:
        err.print(f"New nodes of group {token.group} cannot join until `roost up` has given them another.")
