"""Prints the progress of a long operation."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from rich.text import Text

from roost.cli.output import err, plain, print_findings
from roost.model.finding import Finding
from roost.places.listener import Listener
from roost.places.report import NodeReport
from roost.units import counted


class Printer(Listener):
    def say(self, line: str) -> None:
        err.print(plain(line))

    def found(self, findings: Sequence[Finding]) -> None:
        print_findings(findings, console=err)

    def node_done(self, name: str, report: NodeReport) -> None:
        outcome = [counted(len(report.changes), "change")] if report.changes else []
        outcome = ["failed"] if report.error else outcome + report.said("waiting") + report.said("note")
        err.print(Text(plain(f"{name}: {'; '.join(outcome) or 'no change'}"), "red" if report.error else ""))

    @contextlib.contextmanager
    def progress(self) -> Iterator[Callable[[str, float], None]]:
        """A bar on a terminal, from the first call on; elsewhere, a line for each step."""
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

        columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn()
        bar = Progress(*columns, console=err, transient=True)
        task = bar.add_task("", total=1.0)

        def show(step: str, done: float) -> None:
            if err.is_terminal:
                bar.start()
            elif step != bar.tasks[0].description:
                err.print(f"{step}...")
            bar.update(task, description=step, completed=done)

        with contextlib.ExitStack() as stack:
            if err.is_terminal:
                stack.callback(bar.stop)
            yield show


PRINTER = Printer()
