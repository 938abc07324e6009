import shutil
import sqlite3
from contextlib import closing

import pytest

from roost.controller import store as store_module
from roost.controller.store import Store
from roost.controller.tick import Controller
from roost.errors import StateUnavailable
from roost.model.resources import Resources
from roost.model.snapshot import Cause, Memory, Override, Phase, Record, Rest
from roost.simulator.batch import Habits
from roost.simulator.job import LoggedJob
from roost.simulator.run import Conditions, World
from tests.planner.situations import LARGE, pool

MEMORY = Memory(
    {name: Record("a", "a/large/z1", 16, 1.0, 5.0, Phase.IDLE, 6.0, 3) for name in ("z", "a", "m")},
    {"key'; --": Rest("a", Cause.STOCK_OUT, "none left", 1.0, 2.0, 1)},
)
PAUSE = Override(paused=True, at=5)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "odd name?#%.db"


def files(directory):
    return {each.name: (each.read_bytes(), each.stat().st_mtime_ns) for each in directory.iterdir()}


def sql(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)


def test_memory_comes_back_in_its_order(path):
    Store(path).save(MEMORY)
    assert Store(path).memory() == MEMORY
    assert list(Store(path).memory().records) == ["z", "a", "m"]


def test_another_writers_override_is_seen_and_an_older_one_ignored(path):
    controller = Store(path)
    Store(path).set_override("a", PAUSE)
    Store(path).set_override("a", Override(nodes=1, at=4))
    assert controller.overrides() == {"a": PAUSE}


DAMAGE = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "overwritten": lambda path: path.write_bytes(b"junk" * 2000),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:5000]),
    "table dropped": lambda path: sql(path, "DROP TABLE overrides"),
    "wrong value": lambda path: sql(path, "UPDATE overrides SET nodes = 'many'"),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_running_controller_puts_a_damaged_database_back(path, damage):
    store = Store(path)
    store.set_override("a", PAUSE)
    store.save(MEMORY)
    damage(path)
    assert store.overrides() == {"a": PAUSE}
    store.save(store.memory())
    assert (Store(path).memory(), Store(path).overrides()) == (MEMORY, {"a": PAUSE})


@pytest.mark.parametrize("damage", [*DAMAGE.values(), lambda path: None], ids=[*DAMAGE, "sound"])
def test_a_reader_changes_nothing(path, damage):
    Store(path).set_override("a", PAUSE)
    damage(path)
    before = files(path.parent)
    reader = Store(path, readonly=True)
    assert reader.memory() == Memory()
    with pytest.raises(StateUnavailable):
        reader.save(MEMORY)
    assert files(path.parent) == before


def test_a_newer_format_is_refused_and_kept(path):
    sql(path, "PRAGMA user_version = 99")
    before = files(path.parent)
    with pytest.raises(StateUnavailable, match="format 99"):
        Store(path)
    assert files(path.parent) == before


def test_an_older_format_is_read_as_it_is_and_migrated_by_the_first_write(path):
    class Later(Store):
        migrations = (*store_module.MIGRATIONS, ("UPDATE nodes SET cpus = cpus * 2",))

    Store(path).save(MEMORY)
    before = files(path.parent)
    assert Later(path, readonly=True).memory().records["a"].cpus == 32
    assert files(path.parent) == before
    Later(path).set_override("a", PAUSE)
    assert Later(path).memory().records["a"].cpus == 32
    with pytest.raises(StateUnavailable, match=f"format {len(Store.migrations) + 1}"):
        Store(path)


def test_a_database_that_cannot_be_written_stops_launches_and_not_scale_in(tmp_path):
    directory = tmp_path / "state"
    directory.mkdir()
    world = World(pool(), [LARGE], [LoggedJob(0, 20, Resources(16))], Conditions(Habits(), boot_s=5))
    controller = Controller(
        pool(), world.batch, {"cloud": world.provider}, Store(directory / "db"), world.clock
    )

    def tick():
        world.clock.advance(world.clock.now + 10)
        return controller.tick().plan

    assert tick().launches
    shutil.rmtree(directory)
    for _ in range(10):
        tick()
    assert (world.all_finished, world.provider.machines) == (True, {})
    world.batch.submit(LoggedJob(0, 20, Resources(16)))
    assert "cannot write" in tick().holds[0]
    assert not world.provider.machines
    directory.mkdir()
    assert tick().launches
