"""`roost doctor`."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from roost.cli import options
from roost.cli.context import Context
from roost.cli.findings import Ignore, own_client, own_config, report, with_account
from roost.condor.client import Client
from roost.controller import supervisor
from roost.doctor.host import examine, pool
from roost.doctor.why.supply import NO_CONTROLLER
from roost.engine import account
from roost.errors import RoostError
from roost.model.finding import Finding, Rule, Severity
from roost.state.tokens import KEY_NAME, Issuer
from roost.this_machine.node import LocalNode, all_nodes

POOL_DOWN = Rule("pool-down", Severity.WARNING, "The pool is not up, or its manager cannot be reached.")
NODE_DOWN = Rule("node-down", Severity.ERROR, "A local manager or submit node is not running.")

Files = list[Path] | None


def command(
    file: options.File = None,
    config: Annotated[
        Files,
        typer.Option("--config", metavar="FILE", help="Check this configuration or mapfile. Repeatable."),
    ] = None,
    hosts_file: Annotated[
        Files, typer.Option("--hosts-file", metavar="FILE", help="Check this copy of an /etc/hosts.")
    ] = None,
    ignore: Ignore = None,
    as_json: options.Json = False,
) -> None:
    """Find faults in this host, its HTCondor configuration and the pool. Nothing is changed.

    With --config or --hosts-file, only those files are checked, as coming from another machine.
    With no pool file, it looks at the pool that your HTCondor configuration points at.
    """
    if config or hosts_file:
        findings = examine.config_files(config, own_client(fetch=True)) if config else []
        findings += [finding for path in hosts_file or () for finding in examine.hosts_file(path)]
        subject = "Checked the files"
    elif context := Context.find(file):
        findings, subject = list(_with_pool_file(context, file)), f"Checked pool {context.pool.name}"
    elif main_file := own_config():
        findings = list(_host_and_pool(own_client(fetch=True), main_file, None))
        subject = f"Checked this host, {main_file} and its pool"
    else:
        findings, subject = (
            examine.bare_host(),
            "Checked this host, which has no pool file and no HTCondor settings",
        )
    report(list(dict.fromkeys(findings)), ignore, as_json, subject)


def examine_node(node: LocalNode, context: Context) -> list[Finding]:
    client = Client(node.config, context.engine, account.wrapper())
    return examine.host(client, node.config, _keys(context), whole_machine=False).findings


def examine_this_host(context: Context | None) -> list[Finding]:
    main_file = own_config()
    return examine.host(own_client(fetch=True), main_file, _keys(context)).findings if main_file else []


def _keys(context: Context | None) -> dict[str, Path]:
    return {KEY_NAME: Issuer(context.state, context.pool.domain).key_file} if context else {}


def _host_and_pool(client: Client, main_file: Path, context: Context | None) -> Iterator[Finding]:
    host = examine.host(client, main_file, _keys(context), whole_machine=context is None)
    yield from host.findings
    if host.admitted:
        findings, members = examine.whole_pool(client, host.settings, context.pool if context else None)
        yield from findings
        if context:
            yield from _local_nodes(context, members)
    elif context:
        yield from examine.crashing(all_nodes(context.state))


def _local_nodes(context: Context, members: Collection[str]) -> Iterator[Finding]:
    absent = [node for node in all_nodes(context.state) if node.id not in members and node.process()]
    for node in absent[:3]:
        # What is wrong in its configuration came from the pool file, and was reported there.
        found = examine_node(node, context)
        yield from (finding for finding in found if finding.file != str(node.config))


def _with_pool_file(context: Context, file: Path | None) -> Iterator[Finding]:
    described, state = context.pool, context.state
    try:
        # Where the controller runs elsewhere, the whole command is run there, and this does not return.
        Context.open(file, at_manager=True)
    except RoostError as error:
        yield POOL_DOWN(f"Only the pool file was checked: {error.message}.", error.fix or "Try ssh by hand.")
        yield from _pool_file(context)
        return
    yield from _pool_file(context)
    try:
        client = context.client
    except RoostError as error:
        yield POOL_DOWN(f"Only the pool file was checked: {error.message}.", error.fix or "")
        yield from pool.undersized(described, {})
        return
    client = with_account(client if client.engine else replace(client, engine=own_client(fetch=True).engine))
    # The client's file repeats the pool file's knobs, which were judged above.
    seen = _host_and_pool(client, state.client_config, context)
    yield from (finding for finding in seen if finding.file != str(state.client_config))
    if described.elastic_groups and not supervisor.running(state.root):
        finding = NO_CONTROLLER(
            "No controller runs, so the pool neither grows nor shrinks.", "`roost up` starts one."
        )
        yield replace(finding, severity=Severity.WARNING)
    for node in all_nodes(state):
        if not node.elastic and not node.process():
            yield NODE_DOWN(
                f"{node.id} is not running. {node.complaint()}".strip(), "`roost up` starts it again."
            )
    if not described.local and own_config() != state.client_config:
        yield from examine_this_host(context)


def _pool_file(context: Context) -> Iterator[Finding]:
    described = context.pool
    if described.htcondor.knobs or any(group.knobs for group in described.groups.values()):
        yield from examine.pool_file_knobs(described, context.file, own_client(fetch=True))
    for name, provider in described.providers.items():
        yield from context.drivers[provider.type].findings(name)
    if described.with_role("gateway"):
        from roost.grid import checks

        yield from checks.findings(described, context.state)
