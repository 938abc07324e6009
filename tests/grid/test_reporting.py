"""A gateway's routine run: handing over to the sender, a lost ledger, and a second reporter."""

import json
import shutil
import time

import pytest
from dirq.QueueSimple import QueueSimple

from roost.errors import RoostError, UsageError
from roost.grid.accounting import findings, last_run, sender
from roost.grid.accounting.gateway_jobs import GatewayJobs
from roost.model.apel_standing import ApelStanding
from roost.poolfile.grid import Apel
from tests.grid.apel import APRIL, MARCH, SITE, ad, records
from tests.grid.crash import GATEWAY
from tests.grid.test_accounting import Site

# It takes whatever is not locked, in order, as SSM does.
SENDER = """cd "${0%/*}"
for file in outgoing/*/*; do
    case $file in *.lck | *'*') ;; *) [ -e "$file.lck" ] || { cat "$file" >>received; rm "$file"; } ;; esac
done
"""


class Gateway(Site):
    def __init__(self, directory):
        super().__init__(directory)
        self.file.write_text(SITE + GATEWAY)
        self.finished = self.ledger.with_name("finished")
        self.spool = directory / ".roost/nodes/head-1/spool"
        self.finished.mkdir(parents=True)
        self.spool.mkdir(parents=True)

    def finish(self, *numbers, end=MARCH, **changes):
        """As the schedd records a job."""
        for number in numbers:
            text = ad(number, end + number, **{"RoostVO": '"biology"', **changes})
            (self.finished / f"history.{number}.0").write_text(text)
            with (self.spool / "history").open("a") as history:
                history.write(f"{text}*** Offset = 0 ClusterId = {number}\n")

    def rotate(self):
        (self.spool / "history").replace(self.spool / "history.20250303T000000")

    def send_with(self, script):
        (program := self.directory / "sender").write_text(script)
        keys = f'send = true, sender = ["sh", "{program}"], outgoing'
        self.file.write_text(SITE.replace("outgoing", keys, 1) + GATEWAY)

    def counts(self, *options, **more):
        """Each month's number of jobs, as a run tells APEL."""
        self.run("--kind", "sync", *options, **more)
        return {int(record["Month"]): int(record["NumberOfJobs"]) for record in records(*self.sent())}

    @property
    def standing(self):
        return last_run.read(self.ledger.with_name("roost-apel.ad"), "ce1")


@pytest.fixture
def gateway(tmp_path):
    return Gateway(tmp_path)


def test_the_sender_gets_each_job_once_and_its_success_is_noted(gateway):
    gateway.send_with(SENDER)
    gateway.finish(1, 2)

    sent = [json.loads(gateway.run("--json"))["sent"] for _ in range(2)]

    assert sent == [2, 0] and (gateway.directory / "received").read_text().count("LocalJobId") == 2
    assert gateway.standing == ApelStanding("ce1", last_success=pytest.approx(time.time(), abs=60))


@pytest.mark.parametrize("options", [("--dry-run",), ("--out", "-"), ("--history", "/dev/null")])
def test_only_a_routine_run_starts_the_sender(gateway, options):
    gateway.send_with('touch "$0.ran"')
    gateway.finish(1)

    gateway.run(*options)

    assert not (gateway.directory / "sender.ran").exists()


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (
            "echo 'T - ssmsend - ERROR - no \"x\\\\'; echo 'T - ssmsend - INFO - end'; exit 1",
            "with 1: no ?x?",
        ),
        ("true", "reported no fault, but left 2 messages"),
    ],
)
def test_a_sender_that_fails_or_looks_elsewhere_leaves_a_backlog_and_its_cause(gateway, script, cause):
    gateway.send_with(script)
    gateway.finish(1)

    with pytest.raises(RoostError):
        gateway.run()

    standing = gateway.standing
    assert (standing.waiting_messages, standing.last_success) == (2, 0) and cause in standing.failure
    gateway.send_with(SENDER)
    gateway.run()
    assert (gateway.standing.waiting_messages, gateway.standing.failure) == (0, "")


def test_a_sender_that_is_missing_or_hangs_is_named(tmp_path):
    with pytest.raises(RoostError, match=r"cannot run .*ssmsend: No such file"):
        sender.send([str(tmp_path / "ssmsend")], tmp_path)
    with pytest.raises(RoostError, match="sleep was stopped"):
        sender.send(["sleep", "60"], tmp_path, longest_s=0.01)


def test_totals_that_a_failed_sender_left_locked_go_before_the_newer_ones(gateway):
    gateway.finish(1)
    gateway.run("--kind", "sync")
    queue = QueueSimple(str(gateway.directory / "outgoing"))
    assert queue.lock(queue.first())
    gateway.send_with(SENDER)
    gateway.finish(2)

    gateway.run("--kind", "sync")

    received = (gateway.directory / "received").read_text()
    assert received.index("NumberOfJobs: 1") < received.index("NumberOfJobs: 2")


def test_a_run_that_cannot_use_its_ledger_says_so_in_the_standing(gateway):
    gateway.ledger.write_text("not a database, but perhaps worth saving")

    with pytest.raises(RoostError):
        gateway.run()

    assert "cannot use the ledger" in gateway.standing.failure


@pytest.mark.parametrize("backup", [False, True], ids=["lost", "restored from an old backup"])
def test_a_ledger_is_rebuilt_from_the_schedds_history(gateway, backup):
    gateway.finish(1)
    gateway.counts()
    old = gateway.ledger.read_bytes()
    gateway.finish(2, 3)
    gateway.rotate()
    assert gateway.counts() == {3: 3}

    gateway.ledger.write_bytes(old if backup else b"")
    gateway.finish(4)

    assert gateway.counts() == {3: 4}


def test_a_month_that_history_cannot_restore_is_refused_however_many_jobs_follow(gateway):
    gateway.finish(1, 2)
    gateway.counts()
    lost = (gateway.spool / "history").read_bytes()
    (gateway.spool / "history").unlink()
    shutil.rmtree(gateway.ledger.parent)
    gateway.finished.mkdir(parents=True)
    gateway.finish(3, 4, 5)
    gateway.finish(6, end=APRIL)

    assert gateway.counts() == {4: 1}
    assert gateway.standing.refused_months == "2025-03" and "has lost jobs of 2025-03" in gateway.said
    for kind in ("summary", "normalised", "sync"):
        with pytest.raises(RoostError, match="2025-03 would be too small"):
            gateway.run("--kind", kind, "--month", "2025-03")
    gateway.run("--kind", "jobs")
    assert len(records(*gateway.sent())) == 4

    assert gateway.counts(ads=lost) == {3: 5}
    gateway.run()
    assert gateway.standing.refused_months == ""


def test_part_of_a_saved_history_gives_smaller_totals_only_by_force(tmp_path):
    site = Gateway(tmp_path)
    site.counts(ads=[ad(1), ad(2)])
    site.ledger.unlink()
    assert site.counts(ads=[ad(2)]) == {}

    with pytest.raises(UsageError, match="one month"):
        site.run("--force")
    site.run("--month", "2025-03", "--force", "--out", "-")
    assert site.counts(ads=[ad(3, MARCH + 1)]) == {}
    assert site.counts("--month", "2025-03", "--force") == {3: 2}
    assert site.counts(ads=[ad(4)]) == {3: 3}


def test_with_no_mark_left_the_month_in_which_trimmed_history_starts_is_refused(gateway):
    gateway.finish(2)
    gateway.rotate()
    gateway.finish(3, end=APRIL)
    for file in gateway.finished.iterdir():
        file.unlink()

    assert gateway.counts() == {4: 1}


def test_a_ledger_from_before_the_marks_is_believed_and_then_guarded(gateway):
    gateway.finish(1, 2)
    gateway.counts()
    for marks in (gateway.ledger.with_name("months.json"), *gateway.directory.glob(".*-months.json")):
        marks.unlink()
    (gateway.spool / "history").unlink()
    assert gateway.counts("--month", "2025-03") == {3: 2}

    gateway.ledger.unlink()
    gateway.finish(3)
    assert gateway.counts() == {}


def test_a_gateway_that_has_had_no_job_gives_no_warning(gateway, monkeypatch):
    fresh = GatewayJobs(gateway.finished, [gateway.spool / "history"])
    monkeypatch.setattr(GatewayJobs, "here", lambda *_: fresh)

    gateway.run()

    assert "warning" not in gateway.said


def test_a_new_site_does_not_report_what_its_earlier_gateway_ran(gateway):
    gateway.finish(1, RoostVO=None)
    gateway.rotate()
    (gateway.finished / "history.1.0").unlink()
    gateway.finish(2)

    assert gateway.counts() == {3: 1}


def test_beside_htcondor_ce_apel_neither_reporter_takes_a_job_from_the_other(gateway, monkeypatch):
    gateway.finish(1)
    gateway.counts()
    shared = GatewayJobs(gateway.finished, [gateway.spool / "history"], True, True)
    monkeypatch.setattr(GatewayJobs, "here", lambda *_: shared)
    gateway.finish(2, 3)
    (gateway.finished / "history.2.0").unlink()

    assert gateway.counts() == {3: 3}
    assert (gateway.finished / "history.3.0").exists() and gateway.standing.second_reporter


@pytest.mark.parametrize(
    ("standing", "ids"),
    [
        ({}, []),
        ({"last_success": APRIL - 7200}, []),
        ({"last_success": MARCH}, ["accounting-stopped"]),
        ({"last_success": MARCH, "failure": "no"}, ["accounting-not-sent"]),
        ({"refused_months": "2025-03"}, ["accounting-month-refused"]),
        ({"second_reporter": True}, ["accounting-second-reporter"]),
    ],
)
def test_doctor_judges_a_gateways_standing(standing, ids):
    assert [f.id for f in findings.judge(Apel(send=True), ApelStanding("ce1", **standing), APRIL)] == ids
