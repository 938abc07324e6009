"""`doctor`: finding faults in a host, its configuration and a pool."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from roost.app.context import Context
from roost.app.own_condor import own_client, own_config, with_account
from roost.condor.client import Client
from roost.doctor.host import examine, pool
from roost.doctor.why.supply import NO_CONTROLLER
from roost.engine import account
from roost.errors import RoostError
from roost.model.finding import Finding, Rule, Severity
from roost.places.listener import SILENT, Listener
from roost.state.tokens import KEY_NAME, Issuer
from roost.this_machine.node import LocalNode, all_nodes

POOL_DOWN = Rule("pool-down", Severity.WARNING, "The pool is not up, or its manager cannot be reached.")
NODE_DOWN = Rule("node-down", Severity.ERROR, "A local manager or submit node is not running.")


def given_files(
    configs: Sequence[Path], hosts_files: Sequence[Path], listener: Listener = SILENT
) -> list[Finding]:
    """Copies of another machine's files."""
    findings = examine.config_files(list(configs), own_client(fetch=listener)) if configs else []
    return findings + [finding for path in hosts_files for finding in examine.hosts_file(path)]


def without_pool_file(listener: Listener = SILENT) -> list[Finding]:
    """This host, and the pool that the user's own configuration points at, if there is one."""
    main_file = own_config()
    return (
        list(_host_and_pool(own_client(fetch=listener), main_file, None))
        if main_file
        else examine.bare_host()
    )


def examine_node(node: LocalNode, context: Context) -> list[Finding]:
    client = Client(node.config, context.engine, account.wrapper())
    return examine.host(client, node.config, _keys(context), whole_machine=False).findings


def examine_this_host(context: Context | None, listener: Listener) -> list[Finding]:
    main_file = own_config()
    return examine.host(own_client(fetch=listener), main_file, _keys(context)).findings if main_file else []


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


def without_manager(context: Context, error: RoostError, listener: Listener = SILENT) -> Iterator[Finding]:
    """For a pool whose manager, where the rest would be checked, cannot be reached."""
    yield POOL_DOWN(f"Only the pool file was checked: {error.message}.", error.fix or "Try ssh by hand.")
    yield from _pool_file(context, listener)


def whole_pool(context: Context, listener: Listener = SILENT) -> Iterator[Finding]:
    """The pool file, its providers and gateways, this host, and the running pool."""
    described, state = context.pool, context.state
    yield from _pool_file(context, listener)
    try:
        client = context.client
    except RoostError as error:
        yield POOL_DOWN(f"Only the pool file was checked: {error.message}.", error.fix or "")
        yield from pool.undersized(described, {})
        return
    client = with_account(
        client if client.engine else replace(client, engine=own_client(fetch=listener).engine)
    )
    # The client's file repeats the pool file's knobs, which were judged above.
    seen = _host_and_pool(client, state.client_config, context)
    yield from (finding for finding in seen if finding.file != str(state.client_config))
    if described.with_role("gateway"):
        from roost.grid import unfit_nodes
        from roost.grid.accounting import findings as accounting

        yield from accounting.findings(described, state, client)
        yield from unfit_nodes.findings(described, client)
    effects = ["the pool neither grows nor shrinks"] * bool(described.elastic_groups)
    if keys := described.controller_keys:
        effects.append(f"no node is drained for {', '.join(keys)}")
    if effects and context.lacks_controller:
        finding = NO_CONTROLLER(f"No controller runs, so {', and '.join(effects)}.", "`roost up` starts one.")
        yield replace(finding, severity=Severity.WARNING)
    for node in all_nodes(state):
        if not node.elastic and not node.process():
            yield NODE_DOWN(
                f"{node.id} is not running. {node.complaint()}".strip(), "`roost up` starts it again."
            )
    if not described.local and own_config() != state.client_config:
        yield from examine_this_host(context, listener)


def _pool_file(context: Context, listener: Listener) -> Iterator[Finding]:
    described = context.pool
    own = described.htcondor
    if own.knobs or own.config or any(group.knobs or group.config for group in described.groups.values()):
        yield from examine.pool_file_knobs(described, context.file, own_client(fetch=listener))
    for name, provider in described.providers.items():
        yield from context.drivers[provider.type].findings(name)
    if described.with_role("gateway"):
        from roost.grid import checks

        yield from checks.findings(described, context.state)
