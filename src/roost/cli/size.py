"""`roost size`"""

from typing import Annotated

import typer

from roost.cli.options import File, Json
from roost.cli.output import emit_json, out, print_table, table
from roost.errors import UsageError
from roost.render import sizing
from roost.units import counted

_MOST_CPUS = 10_000_000


def command(
    cpus: Annotated[
        int | None,
        typer.Option(min=1, max=_MOST_CPUS, metavar="N", help="Cores. By default the pool file's maximum."),
    ] = None,
    job_cpus: Annotated[int, typer.Option(min=1, max=_MOST_CPUS, metavar="N", help="Cores per job.")] = 1,
    node_cpus: Annotated[
        int, typer.Option(min=1, max=_MOST_CPUS, metavar="N", help="Cores per node.")
    ] = sizing.NODE_CPUS,
    file: File = None,
    as_json: Json = False,
) -> None:
    """Show the submit hosts, memory and limits that keep a number of cores busy.

    The figures come from measurements of HTCondor's daemons; `roost loadtest` checks them on your pool.
    """
    if cpus is None:
        cpus = _from_file(file)
    plan = sizing.plan(cpus, job_cpus=job_cpus, node_cpus=node_cpus)
    knobs = plan.submit_knobs | plan.manager_knobs
    if as_json:
        emit_json(
            {
                "cpus": cpus,
                "running_jobs": plan.running_jobs,
                "submit_hosts": plan.submit_hosts,
                "submit_memory_gib": plan.submit_memory_gib,
                "manager_memory_gib": plan.manager_memory_gib,
                "knobs": knobs,
            }
        )
        return
    jobs, nodes = counted(plan.running_jobs, "running job"), counted(plan.nodes, "node")
    out.print(f"{counted(cpus, 'core')}: {jobs} on {nodes}\n")
    rows = [
        ("submit", plan.submit_hosts, f"{plan.submit_memory_gib:g} GiB"),
        ("manager", 1, f"{plan.manager_memory_gib:g} GiB"),
    ]
    if plan.submit_hosts == 1:
        rows.append(("or both in one", 1, f"{plan.combined_memory_gib:g} GiB"))
    print_table(table(("ROLE", "HOSTS", "MEMORY EACH"), rows, right=("HOSTS", "MEMORY EACH")))
    out.print("\n# `roost up` sets these from the pool file and each host's memory.")
    for name, value in knobs.items():
        out.print(f"{name} = {value}")


def _from_file(file: File) -> int:
    from roost.app.context import Context

    context = Context.find(file)
    if context is None or not (cpus := sizing.most_cpus(context.pool)):
        raise UsageError("there is no pool file with execute nodes to size for", "Give --cpus N.")
    return cpus
