"""Shows what `up`, `down` or a revocation would do, and what failed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from rich.text import Text

from roost.cli.output import err, out, plain
from roost.errors import RoostError
from roost.places.place import Failures, NodePlan, Proposal
from roost.units import counted, some_of


def show(proposals: Iterable[Proposal]) -> None:
    for proposal in proposals:
        for step in proposal.steps:
            out.print(f"{step}, on this machine" if proposal.here else step)
        _show_nodes(proposal.nodes)


def _show_nodes(plans: Sequence[NodePlan]) -> None:
    """Hosts with the same changes share one listing."""
    alike: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
    for name, group, plan, leaving in plans:
        remark = "no longer in the pool file" if leaving else group
        if plan.error:
            alike[remark, (f"cannot go on: {plan.error.message.splitlines()[0]}",)].append(name)
        elif plan.changes or plan.drifted:
            alike[remark, plan.diff].append(name)
    for (remark, lines), names in alike.items():
        out.print(Text.assemble((some_of(names), "bold"), f" ({remark})"))
        for line in lines:
            style = {"    +": "green", "    -": "red"}.get(line[:5], "")
            out.print(Text(f"  {plain(line)}", style))
    for node in plans:
        for warning in node.report.said("warning"):
            err.print(Text.assemble((f"{node.name}: ", "bold yellow"), plain(warning)))


def raise_for(failures: Failures, fix: str) -> None:
    """Lists each host that failed, with its cause."""
    if not failures:
        return
    err.print()
    for name, error in failures.items():
        err.print(Text.assemble((f"{name}: ", "bold red"), plain(error.message)))
        if error.fix:
            err.print(Text.assemble(("  fix: ", "bold"), plain(error.fix)))
    raise RoostError(f"{counted(len(failures), 'host')} failed: {some_of(list(failures))}", fix)
