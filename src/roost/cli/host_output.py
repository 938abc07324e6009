"""Shows what will happen, and what did, on many hosts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from rich.text import Text

from roost.cli.output import err, out, plain
from roost.errors import RoostError
from roost.hosts.fleet import Results
from roost.hosts.ssh import Target
from roost.places.report import Report
from roost.units import counted

Failures = dict[str, RoostError]
_NAMES_SHOWN = 4


def show_plans(plans: Mapping[Target, Report], remark: str = "") -> None:
    """Hosts with the same changes share one listing."""
    alike: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
    for target, plan in plans.items():
        if plan.error:
            alike[target.group, (f"cannot go on: {plan.error.message.splitlines()[0]}",)].append(target.name)
        elif plan.changes:
            alike[target.group, plan.diff].append(target.name)
    for (group, lines), names in alike.items():
        out.print(Text.assemble((some_of(names), "bold"), f" ({remark or group})"))
        for line in lines:
            style = {"    +": "green", "    -": "red"}.get(line[:5], "")
            out.print(Text(f"  {plain(line)}", style))


def show_results(results: Results) -> Failures:
    failures = {}
    for target, report in results:
        if report.error:
            failures[target.name] = report.error
            outcome = ["failed"]
        else:
            outcome = [counted(len(report.changes), "change")] if report.changes else []
            outcome += report.said("waiting") + report.said("note")
        line = plain(f"{target.name}: {'; '.join(outcome) or 'no change'}")
        err.print(Text(line, "red" if report.error else ""))
    return failures


def failures_in(reports: Mapping[Target, Report]) -> Failures:
    return {target.name: report.error for target, report in reports.items() if report.error}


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


def some_of(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
