"""What a backup holds, what restoring one refuses, and that restoring only adds. No daemon runs."""

import hashlib
import json
import shutil
import sqlite3
import time
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from roost.app.backup import books, restore, save
from roost.app.context import Context
from roost.condor.priorities import SubmitterRecord, reinstating
from roost.controller.store import Store
from roost.errors import RoostError, UsageError
from roost.hosts import credentials
from roost.hosts.credentials import Register
from roost.hosts.records import Roster, Visited
from roost.model.snapshot import Memory
from roost.model.spending import Spending
from roost.monitor.charges import Charge, ChargeKey
from roost.monitor.journal import HistoryDatabase
from roost.monitor.usage import Amounts, day_of
from roost.places.place import Target
from roost.state.tokens import Issuer

RELEASED = Path(__file__).parents[1] / "released"


def opened(directory):
    return Context.open(directory / "pool.toml")


@pytest.fixture
def pool(tmp_path):
    """One that is down, with a ledger of two jobs, usage, a key and a token."""
    shutil.copytree(RELEASED / "1", tmp_path / "pool")
    context = opened(tmp_path / "pool")
    Issuer(context.state, context.pool.domain).create_key()
    credentials.merge(context.state, [credentials.for_host("workers", "n1", "POOL")])
    spend(context, 5.0)
    return context


@pytest.fixture
def file(pool, tmp_path):
    save.backup(pool, tmp_path / "backup.zip", partial=True)
    return tmp_path / "backup.zip"


@pytest.fixture
def blank(tmp_path):
    (tmp_path / "blank").mkdir()
    shutil.copy(RELEASED / "1/pool.toml", tmp_path / "blank")
    return opened(tmp_path / "blank")


def spend(context, amount):
    Store(context.state.database).save(Memory(spending=Spending(time.time(), amount, amount)))


def restore_here(context, file):
    with restore.opened(context, file) as restoration:
        restoration.restore_here()


def in_ledger(context, statement):
    with closing(sqlite3.connect(context.state.root / books.LEDGER)) as database, database:
        return database.execute(statement).fetchall()


def figures(context):
    """What was spent this month, and how many jobs the usage and the ledger have."""
    [(_, usage)] = HistoryDatabase(context.state).usage(())
    month = Store(context.state.database, readonly=True).memory().spending.month
    return month, usage.jobs, len(in_ledger(context, "SELECT * FROM jobs"))


def test_the_first_format_opens_whole(blank):
    with restore.opened(blank, RELEASED / "backup-1.zip") as restoration:
        restoration.restore_here()
        [standing] = restoration.tree.standings()

    assert blank.state.pool_id == "503d6ea2"
    assert figures(blank) == (12.5, 2, 2)
    assert len(Register.read(blank.state).revoked) == 1
    assert Issuer(blank.state, "").keyring.accepted == ["POOL", "roost-1"]
    assert (standing.factor, standing.usage_s) == (77, 3600)


def test_only_its_owner_can_read_a_backup_or_what_comes_out_of_it(pool, file, blank):
    restore_here(blank, file)

    assert Issuer(blank.state, "").keyring == Issuer(pool.state, "").keyring
    assert [path.stat().st_mode & 0o077 for path in (file, blank.state.root)] == [0, 0]


def test_restoring_takes_nothing_away_and_counts_nothing_twice(pool, file):
    [token] = Register.read(pool.state).tokens
    credentials.revoke(pool.state, token.id)
    spend(pool, 9.0)
    Issuer(pool.state, "").keyring.advanced().advanced().advanced().write(pool.state)
    in_ledger(pool, "UPDATE jobs SET job_id = 'later' WHERE number = 2")

    for _ in range(2):
        restore_here(pool, file)

        assert figures(pool) == (9.0, 2, 3)
        assert Register.read(pool.state).revoked == {token.id}
        assert Issuer(pool.state, "").keyring.accepted == ["roost-1"]


def test_usage_that_began_anew_is_added_to_once(pool, file):
    history = HistoryDatabase(pool.state)
    key = next(key for key, amounts in history.usage(("day", "user", "group")) if amounts.jobs)
    history.path.unlink()
    notes = history.load(time.time())
    notes.unsaved_usage[key] = Amounts(jobs=1)
    history.save(notes, time.time())

    for _ in range(2):
        restore_here(pool, file)
        assert figures(pool)[1] == 3


def test_charges_come_back_too(pool, tmp_path, blank):
    notes = HistoryDatabase(pool.state).load(time.time())
    notes.unsaved_charges[ChargeKey(day_of(time.time()), "alice", "physics", "workers")] = Charge(jobs=4)
    HistoryDatabase(pool.state).save(notes, time.time())
    save.backup(pool, tmp_path / "charged.zip", partial=True)

    for _ in range(2):
        restore_here(blank, tmp_path / "charged.zip")
        assert [charge.jobs for _, charge in HistoryDatabase(blank.state).charges(())] == [4]


def test_a_ledger_that_was_lost_remembers_what_it_had_sent(pool, tmp_path, blank):
    in_ledger(pool, "REPLACE INTO sent VALUES ('job', '/outgoing', 1)")
    save.backup(pool, tmp_path / "sent.zip", partial=True)

    restore_here(blank, tmp_path / "sent.zip")

    assert ("job", "/outgoing", 1) in in_ledger(blank, "SELECT * FROM sent")


def test_a_write_that_is_under_way_is_not_in_the_backup(pool, tmp_path, blank):
    with closing(sqlite3.connect(pool.state.root / books.LEDGER)) as writer:
        writer.execute("DELETE FROM jobs")
        save.backup(pool, tmp_path / "during.zip", partial=True)

    restore_here(blank, tmp_path / "during.zip")

    assert figures(blank) == (5.0, 2, 2)


def test_a_backup_replaces_no_other_file_and_no_better_backup(pool, file):
    before = file.read_bytes()
    with pytest.raises(RoostError, match=r"would lack\s+the priorities: pool released is down"):
        save.backup(pool, file)
    with pytest.raises(UsageError, match="no backup of this pool"):
        save.backup(pool, pool.file, partial=True)

    assert file.read_bytes() == before


def test_a_backup_with_the_last_copy_of_a_ledger_is_not_replaced(pool, file):
    save.backup(pool, file, partial=True)
    before = file.read_bytes()
    (pool.state.root / books.LEDGER).unlink()

    with pytest.raises(RoostError, match=r"a new backup would lack: state/accounting/ledger\.db"):
        save.backup(pool, file, partial=True)

    assert file.read_bytes() == before


def test_a_partial_backup_does_not_replace_a_whole_one(pool, file):
    before = altered(file, {}).read_bytes()

    with pytest.raises(RoostError, match=r"a new backup would lack: priorities\.json"):
        save.backup(pool, file, partial=True)

    assert file.read_bytes() == before


def altered(path, changes, *, relist=True, **claims):
    """The first format's backup with other members, and a manifest that agrees unless told not to."""
    with zipfile.ZipFile(RELEASED / "backup-1.zip") as packed:
        members = {name: packed.read(name) for name in packed.namelist()} | changes
    manifest = json.loads(members.pop("manifest.json")) | claims
    members = {name: data for name, data in members.items() if data is not None}
    if relist:
        manifest["members"] = {name: hashlib.sha256(data).hexdigest() for name, data in members.items()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
        for name, data in {"manifest.json": json.dumps(manifest), **members}.items():
            packed.writestr(name, data)
    return path


FAULTS = {
    "not a zip file": lambda path: path.write_bytes((RELEASED / "backup-1.zip").read_bytes()[:-100]),
    "used: it is damaged": lambda path: path.write_bytes((RELEASED / "backup-1.zip").read_bytes()[100:]),
    "is not roost's": lambda path: altered(path, {"manifest.json": b'{"name": "another program"}'}),
    "no such file": lambda path: path.mkdir(),
    "which no backup does": lambda path: altered(path, {"state/../../outside": b""}),
    "'state/bin/condor_q', which": lambda path: altered(path, {"state/bin/condor_q": b""}),
    "has been altered": lambda path: altered(path, {"state/tokens.json": b"{}"}, relist=False),
    "not those that its manifest": lambda path: altered(path, {"state/tokens.json": None}, relist=False),
    "is over 64 MiB": lambda path: altered(path, {"pool.toml": bytes(65 * 2**20)}),
    "keyring.json is damaged": lambda path: altered(path, {"state/secrets/keyring.json": b'{"step": 4}'}),
    "not a database": lambda path: altered(path, {f"state/{books.LEDGER}": b"x" * 4096}),
    "SubmitterRecord.* is damaged": lambda path: altered(
        path, {"priorities.json": b'[{"name": "-resetall"}]'}
    ),
    "upgrade roost": lambda path: altered(path, {}, format=2),
    "of pool other": lambda path: altered(path, {}, pool_name="other"),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_bad_backup_is_refused_and_nothing_is_written(blank, tmp_path, message):
    FAULTS[message](tmp_path / "bad.zip")

    with pytest.raises(UsageError, match=message):
        restore_here(blank, tmp_path / "bad.zip")

    assert not blank.state.root.exists()


def test_a_namesakes_backup_is_refused(blank, file):
    blank.state.create()

    with pytest.raises(UsageError, match="the pool with the id 503d6ea2"):
        restore_here(blank, file)

    assert not blank.state.secrets.exists()


def test_ssh_options_are_never_taken_from_another_machine():
    command, jump = ("-o", "ProxyCommand=true"), ("-J", "me@gate:22")
    theirs = [("listed", command), ("left", command), ("behind", jump), ("odd", ("-J", "a b"))]
    roster = Roster(hosts={n: Visited(target=Target(n, "g", "elsewhere", o)) for n, o in theirs})

    ours = roster.reached_by([Target("listed", "g", "listed", user="me")])

    assert [host.target for host in ours.hosts.values()] == [
        Target("listed", "g", "listed", user="me"),
        Target("left", "g", "left"),
        Target("behind", "g", "behind", jump),
    ]


def test_only_a_submitter_whose_record_began_anew_gets_its_past_back():
    def standing(name, began, priority, usage_s):
        return SubmitterRecord(
            name=name, effective_priority=priority * 10, factor=10, usage_s=usage_s, began=began
        )

    saved = [standing("kept@x", 100, 8, 50), standing("anew@x", 100, 8, 50)]
    live = [standing("kept@x", 100, 2, 60), standing("anew@x", 900, 1, 5)]

    assert [command[1:] for command in reinstating(saved, live, in_pool_file={"anew@x"})] == [
        ("-setprio", "anew@x", "8.0"),
        ("-setaccum", "anew@x", "55.0"),
        ("-setbegin", "anew@x", "100"),
    ]
