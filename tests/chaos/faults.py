"""The faults. Each is done to a process or a file of the campaign's own pool."""

import contextlib
import errno
import time

import psutil

from roost.controller import supervisor
from roost.this_machine.node import LocalNode
from tests.support.pools import pull_the_plug
from tests.support.waiting import wait_until


class Faults:
    """A fault's length is part of the fault, so here a sleep is not a stand-in for a condition."""

    def __init__(self, pool, rng):
        self.pool = pool
        self.rng = rng
        self.killed_nodes = set()
        self.full_disk = []
        """From when to when."""
        self.problems = []

    def every_kind(self):
        return [
            *(self.kill_controller, self.kill_collector, self.kill_negotiator, self.kill_schedd),
            *(self.kill_node, self.kill_startd, self.freeze_schedd, self.second_controller),
            *(self.delete_database, self.corrupt_database, self.fill_state_directory),
            *(self.edit_pool_file, self.break_pool_file),
        ]

    def kill_controller(self):
        self._controller().kill()

    def kill_collector(self):
        self._daemon("collector").kill()

    def kill_negotiator(self):
        self._daemon("negotiator").kill()

    def kill_schedd(self):
        self._daemon("schedd").kill()

    def kill_node(self):
        node = self._busy_node()
        pull_the_plug(node)
        self.killed_nodes.add(node.id)

    def kill_startd(self):
        node = self._busy_node()
        for process in node.process().children():
            if process.name() == "condor_startd":
                process.kill()
        self.killed_nodes.add(node.id)

    def freeze_schedd(self):
        schedd = self._daemon("schedd")
        schedd.suspend()
        try:
            time.sleep(self.rng.uniform(15, 30))
        finally:
            schedd.resume()

    def delete_database(self):
        for path in self.pool.state.root.glob("*.db*"):
            path.unlink(missing_ok=True)
        self._maybe_kill_controller()

    def corrupt_database(self):
        wait_until(self.pool.state.database.exists, "a database")
        for path in self.pool.state.root.glob("*.db"):
            with contextlib.suppress(FileNotFoundError), path.open("r+b") as file:
                file.seek(self.rng.choice([0, 100, 4096]))
                file.write(self.rng.randbytes(8192))
        self._maybe_kill_controller()

    def fill_state_directory(self):
        began, filler = time.time(), self.pool.state.root / "filler"
        with filler.open("wb", buffering=0) as file:
            while time.time() - began < 8:
                try:
                    file.write(bytes(2**20))
                except OSError as error:
                    assert error.errno == errno.ENOSPC
                    time.sleep(0.01)
        filler.unlink()
        self.full_disk.append((began, time.time()))
        # HTCondor's own master exits when it cannot write its log. The admin frees space, and runs `up`.
        self.pool.roost("up")

    def edit_pool_file(self):
        """A new attribute makes every node outdated."""
        text = self.pool.file.read_text()
        self.pool.file.write_text(f"{text}attributes.Edit{self.rng.randrange(10**6)} = true\n")

    def break_pool_file(self):
        good = self.pool.file.read_text()
        self.pool.file.write_text(self.rng.choice([good + "[[[", good.replace("max =", "mxa ="), ""]))
        try:
            before = self._controller()
            before.kill()
            wait_until(
                lambda: supervisor.find(self.pool.state.root, "ticking") not in (None, before), "a new tick"
            )
        finally:
            self.pool.file.write_text(good)

    def second_controller(self):
        self._controller()
        done = self.pool.roost("serve", check=False, timeout=60)
        if done.returncode != 1 or "already has a controller" not in done.stderr:
            self.problems.append(f"a second controller was not refused: {done.stderr}")

    def _maybe_kill_controller(self):
        """A running controller carries on from its memory; a new one has nothing."""
        if self.rng.random() < 0.5:
            self.kill_controller()

    def _busy_node(self):
        def busy():
            nodes = [node for node in self.pool.elastic_nodes() if node.id not in self.killed_nodes]
            return [
                n for n in nodes if any(self.pool.directory.glob(f"runs/*.{n.id}.*.running")) and n.process()
            ]

        return self.rng.choice(wait_until(busy, "a busy node", timeout=300))

    def _controller(self):
        return wait_until(lambda: supervisor.find(self.pool.state.root, "controller"), "a controller")

    def _daemon(self, name):
        def find():
            with contextlib.suppress(psutil.Error):
                children = LocalNode(self.pool.state.nodes / "head-1").process().children()
                return [c for c in children if c.name().startswith(f"condor_{name}"[:15])]

        return wait_until(find, f"a {name}")[0]
