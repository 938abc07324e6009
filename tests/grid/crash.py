"""Kills accounting with SIGKILL before each line that it runs, in turn, and prints what then gets sent.

It is a program of its own because it forks, which a test process with threads must not.
"""

import contextlib
import itertools
import json
import os
import shutil
import signal
import sys
from pathlib import Path

from roost.app.context import Context
from roost.cli import report_apel
from roost.condor.library import classad
from tests.grid.apel import SITE, ad, records, send

WATCHED = ("accounting/intake.py", "accounting/ledger.py", "accounting/outbox.py", "dirq/QueueSimple.py")
# A kill in one of these leaves what a kill just after it would.
READ_ONLY = ("Month.", "Ledger.months", "Ledger.tallies", "Ledger.has")
GATEWAY = """
[providers.here]
type = "local"
[groups.head]
roles = ["manager", "gateway"]
provider = "here"
"""


def account(home, kill_at=None):
    """Whether the run was killed."""
    if child := os.fork():
        _, status = os.waitpid(child, 0)
        assert status in (0, signal.SIGKILL), status
        return bool(status)
    lines = itertools.count()

    def trace(frame, event, argument):
        if not frame.f_code.co_filename.endswith(WATCHED) or frame.f_code.co_qualname.startswith(READ_ONLY):
            return None
        if event == "line" and next(lines) == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace

    sys.settrace(trace if kill_at is not None else None)
    with (home / "said").open("w") as said, contextlib.redirect_stderr(said):
        report_apel.command(home / "pool.toml", kind=["jobs"])
    os._exit(0)


def trial(home, kill_at):
    finished = home / ".roost/accounting/finished"
    finished.mkdir(parents=True)
    (home / "pool.toml").write_text(SITE + GATEWAY)
    (finished / "history.1.0").write_text(ad(1))
    (finished / "history.2.0").write_text(ad(2, RemoteWallClockTime=None))
    killed = account(home, kill_at)
    # The sender takes what it finds, and another job ends, before the next run.
    messages = send(home / "outgoing")
    (finished / "history.3.0").write_text(ad(3))
    account(home)
    messages += send(home / "outgoing")
    return {
        "killed": killed,
        "sent": sorted(record["LocalJobId"][16] for record in records(*messages)),
        "set_aside": len(list(finished.parent.glob("set-aside/*.ad"))),
        "left": [path.name for path in (*finished.iterdir(), *home.glob("outgoing/.*"))],
    }


if __name__ == "__main__":
    # Loaded once here, and not in every child.
    classad.ClassAd()
    (warm := Path(sys.argv[1]) / "pool.toml").write_text(SITE + GATEWAY)
    Context.open(warm)
    for point in itertools.count():
        outcome = trial(Path(sys.argv[1]) / "site", point)
        shutil.rmtree(Path(sys.argv[1]) / "site")
        print(json.dumps(outcome), flush=True)
        if not outcome["killed"]:
            break
