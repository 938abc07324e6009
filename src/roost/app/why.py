"""`why`: explaining jobs that do not run, and nodes that take none."""

import contextlib
import getpass
import os
import socket
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from roost.app.context import Context
from roost.app.own_condor import own_client, own_config
from roost.app.user_side import user_side
from roost.condor import inquiry
from roost.condor.batch import CondorBatch
from roost.condor.bindings import Bindings
from roost.condor.client import Client
from roost.condor.observe import node_of
from roost.doctor import source
from roost.doctor.why import node
from roost.doctor.why.facts import Scaler
from roost.doctor.why.jobs import JOB_ID, QUERY_S, Inquirer, ask_negotiator, schedd_logs
from roost.doctor.why.traces import LOG_BYTES, failed_claims
from roost.errors import ProviderError, RoostError, StateUnavailable
from roost.model.finding import Finding, Severity
from roost.model.hostnames import same_host
from roost.monitor.journal import HistoryDatabase
from roost.places.listener import SILENT, Listener
from roost.this_machine.node import all_nodes


def explain(
    context: Context | None, subjects: Sequence[str], listener: Listener = SILENT, *, everyone: bool = False
) -> list[Finding]:
    """`subjects` are job ids and node names. With none, it explains the user's jobs, or `everyone`'s."""
    names = [subject.strip() for subject in subjects]
    job_ids = [name for name in names if JOB_ID.fullmatch(name)]
    with _inquirer(context) as inquirer:
        findings = inquirer.about(job_ids) if job_ids else []
        for name in (name for name in names if name not in job_ids):
            findings += node.explain(_node_facts(name, inquirer.bindings, context, listener))
        if not names:
            findings = inquirer.of_user(None if everyone or os.geteuid() == 0 else getpass.getuser())
    return findings


@contextlib.contextmanager
def _inquirer(context: Context | None) -> Iterator[Inquirer]:
    if context is None:
        if own_config() is None and "_CONDOR_COLLECTOR_HOST" not in os.environ:
            raise RoostError(
                "there is no pool to ask: no pool.toml here, and no HTCondor configuration",
                "Run this beside the pool file, or name it with -f, or set CONDOR_CONFIG.",
            )
        with Bindings(client := own_client()) as bindings:
            yield Inquirer(bindings, client=client, node_logs=partial(_node_logs, None, client))
        return
    with context.batch() as batch:
        batch.bindings.start()
        prospects = []
        # A provider that fails is reported by the scaler's own view.
        for provider in context.providers.values():
            with contextlib.suppress(ProviderError):
                prospects += [batch.prospect(offering) for offering in provider.offerings()]
        scaler, logs = partial(_scaler, context, batch), partial(_node_logs, context, batch.client)
        yield Inquirer(
            batch.bindings, prospects, scaler, batch.client, logs, user_side(context), has_pool_file=True
        )


def _node_logs(context: Context | None, client: Client, host: str) -> Path | None:
    """A node's LOG directory, if the node is one of a local pool's or is this machine."""
    if context and context.pool.local:
        return next(
            (each.home / "log" for each in all_nodes(context.state) if each.id == node_of(host)), None
        )
    with contextlib.suppress(RoostError):
        if same_host(host, socket.gethostname()):
            return Path(client.output("condor_config_val", "LOG").strip())
    return None


def _scaler(context: Context, batch: CondorBatch, jobs: str) -> Scaler:
    tick = context.preview(batch.narrowed(jobs))
    return Scaler(tick.snapshot, tick.plan, not context.lacks_controller)


def _node_facts(name: str, bindings: Bindings, context: Context | None, listener: Listener) -> node.NodeFacts:
    from roost.app import doctor

    label, asked = node_of(name).lower(), name.rpartition("@")[2]
    startd = bindings.call(inquiry.startd, name, timeout=QUERY_S)
    facts = node.NodeFacts(name, time.time(), startd)
    if startd.node:
        claims = failed_claims(source.tail(schedd_logs(bindings)[0], LOG_BYTES))
        failed_claim = claims.get(startd.slot.text("Machine"), "")
        facts = replace(facts, negotiation=ask_negotiator(bindings), failed_claim=failed_claim)
    faults = []
    if same_host(asked, socket.gethostname()):
        faults = doctor.examine_this_host(context, listener)
    if context:
        instances = (each for provider in context.providers.values() for each in provider.instances())
        groups = context.pool.groups.items()
        group = next((key for key, each in groups for host in each.hosts if same_host(host, asked)), "")
        facts = replace(
            facts, instance=next((each for each in instances if each.id == label), None), group=group
        )
        with contextlib.suppress(StateUnavailable):
            if not startd.node and (removal := HistoryDatabase(context.state).removal_of(label)):
                facts = replace(facts, removal=(removal.time, removal.reason))
        if here := next((each for each in all_nodes(context.state) if each.id == label), None):
            facts = replace(facts, complaint=here.complaint(), group=here.record().get("group", ""))
            faults = doctor.examine_node(here, context)
    # A comment after a value is only a warning, unless the node is missing: then it is the likely cause.
    serious = (Severity.ERROR,) if startd.node else (Severity.ERROR, Severity.WARNING)
    return replace(facts, faults=tuple(fault for fault in faults if fault.severity in serious))
