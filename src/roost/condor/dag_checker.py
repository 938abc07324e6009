"""What condor_dag_checker says of a DAG file. It submits nothing and runs no script."""

import json
from pathlib import Path
from typing import NamedTuple

from roost.condor.client import Client
from roost.errors import BatchUnavailable


class Objection(NamedTuple):
    """A line that DAGMan would refuse, and why."""

    reason: str
    file: str
    line: int


def objections(client: Client, dag: Path) -> list[Objection] | None:
    """None where there is no such tool, as before 24.10. Files are named from the DAG's directory."""
    try:
        (report,) = json.loads(
            client.run("condor_dag_checker", "-json", f"./{dag.name}", cwd=dag.parent).stdout, strict=False
        )
    except (BatchUnavailable, ValueError):
        return None
    return [
        Objection(each["Reason"], each.get("SourceFile", dag.name), each.get("SourceLine", 0))
        for each in report.get("Errors", ())
    ]
