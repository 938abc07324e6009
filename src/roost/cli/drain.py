"""`roost drain`."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated

import typer

from roost.app import drain
from roost.app.context import Context
from roost.app.named_nodes import NamedNode
from roost.cli import options, proposals
from roost.cli.listener import PRINTER
from roost.cli.opening import open_pool
from roost.cli.output import confirm, plain
from roost.errors import UsageError
from roost.units import counted, some_of


def command(
    names: Annotated[
        list[str],
        typer.Argument(metavar="NODE...", help="Names from `roost status nodes`, ranges, or groups."),
    ],
    cancel: Annotated[bool, typer.Option("--cancel", help="Let the nodes take jobs again.")] = False,
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What `status`, `why` and the page show.")
    ] = None,
    left_out: Annotated[
        list[str] | None, typer.Option("--except", metavar="NODE", help="Leave these out. Repeatable.")
    ] = None,
    reboot: Annotated[
        bool, typer.Option("--reboot", help="Reboot each host once it is empty, and reopen it.")
    ] = False,
    at_once: Annotated[
        int | None,
        typer.Option(min=1, max=1000, metavar="N", help="Hosts to reboot at a time. By default a tenth."),
    ] = None,
    timeout: Annotated[
        str | None,
        typer.Option(metavar="SPAN", help="Stop if a rebooted host is not back by then. By default 15m."),
    ] = None,
    file: options.File = None,
    dry_run: options.DryRun = False,
    yes: options.Yes = False,
) -> None:
    """Empty nodes for maintenance: they take no new jobs, and those that are running finish.

    A node that `roost up` configured stays closed through restarts, reboots and `up`, until --cancel.
    A reboot that stopped or was interrupted goes on when the command is run again.
    """
    if cancel and (reboot or reason is not None):
        raise UsageError("--cancel goes with neither --reboot nor --reason", "Alone, it also ends a reboot.")
    if not reboot and (at_once or timeout):
        raise UsageError("--at-once and --timeout are for --reboot")
    patience = options.span("--timeout", timeout or "15m")
    context = open_pool(file, or_applied=True)
    drainer = drain.Drainer(context, reason, PRINTER)
    spared = {node.name for node in drainer.finder.find(left_out or ())}
    nodes = [node for node in drainer.finder.find(names) if node.name not in spared]
    if not nodes:
        raise UsageError("no node is named", "`roost status nodes` lists them.")
    if drainer.finder.unheard:
        PRINTER.say(f"warning: going by the pool file's hosts alone: {drainer.finder.unheard}")
    consent = _Consent(dry_run, yes or context.pool.local)
    if reboot:
        _reboot(drainer, drainer.plan_reboot(nodes, at_once), patience, consent)
    elif cancel:
        _reopen(drainer, nodes, consent)
    elif reason is None and all(drain.by_hand(node) and not drain.lasts(node) for node in nodes):
        PRINTER.say(f"{_subject(nodes)} already draining.")
    else:
        _close(context, drainer, nodes, consent)


class _Consent:
    def __init__(self, dry_run: bool, yes: bool) -> None:
        self._dry_run, self._yes = dry_run, yes

    def to(self, action: str) -> bool:
        if self._dry_run:
            PRINTER.say(f"Would {action}.")
        else:
            confirm(f"Go ahead and {action}?", self._yes)
        return not self._dry_run


def _listed(nodes: Sequence[NamedNode]) -> str:
    return plain(some_of([node.name for node in nodes]))


def _subject(nodes: Sequence[NamedNode]) -> str:
    return f"{_listed(nodes)} {'is' if len(nodes) == 1 else 'are'}"


def _close(context: Context, drainer: drain.Drainer, nodes: Sequence[NamedNode], consent: _Consent) -> None:
    jobs = counted(sum(node.jobs for node in nodes), "job")
    if not consent.to(f"drain {_listed(nodes)}, which run{'s' * (len(nodes) == 1)} {jobs}"):
        return
    failures = drainer.set_open(nodes, reopen=False)
    if done := [node for node in nodes if node.name not in failures]:
        PRINTER.say(f"{_subject(done)} draining, until `roost drain NODE... --cancel`.")
    elastic = context.pool.elastic_groups
    if fleeting := [node for node in done if not drain.lasts(node) and node.group not in elastic]:
        PRINTER.say(
            f"note: {_subject(fleeting)} closed only until HTCondor restarts there, as roost cannot reach "
            "the configuration from here. On a host, `roost-host drain` makes it last."
        )
    for group in sorted({node.group for node in done} & set(elastic)):
        PRINTER.say(f"note: group {group} may start other nodes; `roost scale` can pause it.")
    proposals.raise_for(failures, "They may still take jobs. Mend them, and run the command again.")


def _reopen(drainer: drain.Drainer, nodes: Sequence[NamedNode], consent: _Consent) -> None:
    if not consent.to(f"reopen {_listed(nodes)}"):
        return
    failures = drainer.set_open(nodes, reopen=True)
    done = [node for node in nodes if node.name not in failures]
    kept = [node for node in done if drain.is_controllers(node)]
    if opened := [node for node in done if node not in kept]:
        PRINTER.say(f"{_listed(opened)} take{'s' * (len(opened) == 1)} jobs again.")
    if kept:
        PRINTER.say(f"{_subject(kept)} drained by the controller ({kept[0].drain_reason}), which ends that.")
    proposals.raise_for(failures, "Mend them, and run the command again.")


def _reboot(drainer: drain.Drainer, plan: drain.RebootPlan, timeout: timedelta, consent: _Consent) -> None:
    if plan.resumed:
        PRINTER.say(f"Going on with an unfinished reboot, which has {counted(len(plan.nodes), 'host')} left.")
    if not consent.to(f"empty and reboot {_listed(plan.nodes)}, {plan.at_once} at a time"):
        return
    back, failures = drainer.reboot(plan, timeout)
    PRINTER.say(f"Rebooted {back} of {counted(len(plan.nodes), 'host')}.")
    proposals.raise_for(
        failures, "The reboot has stopped. The same command goes on with it; --except leaves a host out."
    )
