"""Hands files over to APEL's sender or parser, each exactly once.

Files are written to a hidden directory beside their destination, and the ledger then notes, in one commit,
both that they are whole and which jobs they cover. Only after that are they renamed into place. So after a
crash, a directory that is not noted as whole is thrown away, and any other is carried on with.
"""

import secrets
import shutil
import time
from collections.abc import Iterable
from pathlib import Path

from dirq.QueueSimple import QueueSimple

from roost.grid.accounting.intake import sync
from roost.grid.accounting.ledger import Ledger
from roost.grid.accounting.messages import HEADERS


def deliver(ledger: Ledger, kind: str, destination: Path, files: Iterable[str], *, mark_sent: bool) -> None:
    batch = secrets.token_hex(4)
    staging = destination / f".roost-{batch}"
    destination.mkdir(parents=True, exist_ok=True)
    ledger.note_delivery(staging, ready=False)
    staging.mkdir()
    if kind in HEADERS:
        queue = QueueSimple(str(staging))
        for content in files:
            queue.add(content.encode("ascii"))
    else:
        stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
        for number, content in enumerate(files):
            (staging / f"{kind}-{stamp}-{batch}-{number:04}").write_text(content, "ascii")
    for path in (*staging.rglob("*"), staging, destination):
        sync(path)
    if mark_sent:
        ledger.mark_sent(kind, destination)
    ledger.note_delivery(staging, ready=True)
    finish(ledger)


def finish(ledger: Ledger) -> None:
    """Complete or undo whatever delivery has been begun, by this run or by one that was killed."""
    for staging, ready in ledger.deliveries():
        if ready:
            _publish(staging)
        if staging.exists():
            shutil.rmtree(staging)
        ledger.forget_delivery(staging)


def _publish(staging: Path) -> None:
    # dirq's own `add_path` links and then unlinks, and a crash between the two would send the file twice.
    for file in sorted(path for path in staging.rglob("*") if path.is_file()):
        target = staging.parent / file.relative_to(staging)
        target.parent.mkdir(exist_ok=True)
        file.rename(target)
        for directory in {target.parent, staging.parent}:
            sync(directory)
