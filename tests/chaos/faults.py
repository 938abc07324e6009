"""The faults. Each is done to a process or a file of the campaign's own pool."""

import contextlib
import errno
import re
import signal
import time

import psutil

from roost.controller import spending_file, supervisor
from roost.model.spending import BudgetPeriod
from roost.this_machine.node import LocalNode
from tests.support.pools import pull_the_plug
from tests.support.waiting import wait_until

AMPLE_BUDGET = 10_000


class Faults:
    """A fault's length is part of the fault, so here a sleep is not a stand-in for a condition."""

    def __init__(self, pool, rng, work, slurm):
        self.pool = pool
        self.rng = rng
        self.work = work
        self.slurm = slurm
        self.busy_node = None
        """The id of one on which a job runs until the fault is over."""
        self.old_key_holders = None
        """During a rotation, the allocations that may have a token from the old key."""
        self.keys_retired = 0
        self.killed_nodes = set()
        self.full_disk = []
        """From when to when."""
        self.problems = []

    def every_kind(self):
        """Each with the group in which it needs a busy node, if it matters."""
        anywhere = [
            *(self.kill_controller, self.kill_collector, self.kill_negotiator, self.kill_schedd),
            *(self.freeze_schedd, self.second_controller, self.edit_pool_file, self.break_pool_file),
            *(self.delete_database, self.corrupt_database, self.fill_state_directory),
            *(self.spend_budget, self.switch_patience, self.rotate_key, self.drain_node),
        ]
        local = [self.kill_node, self.kill_startd]
        borrowed = [self.cancel_allocation, self.freeze_slurmctld] if self.slurm else []
        return dict.fromkeys(anywhere) | dict.fromkeys(local, "workers") | dict.fromkeys(borrowed, "borrowed")

    def kill_controller(self):
        self._controller().kill()

    def kill_collector(self):
        self._daemon("collector").kill()

    def kill_negotiator(self):
        self._daemon("negotiator").kill()

    def kill_schedd(self):
        self._daemon("schedd").kill()

    def kill_node(self):
        node = LocalNode(self.pool.state.nodes / self.busy_node)
        pull_the_plug(node)
        self.killed_nodes.add(node.id)

    def kill_startd(self):
        node = LocalNode(self.pool.state.nodes / self.busy_node)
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
        self._delete_databases()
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
        text, line = self.pool.file.read_text(), f"attributes.Edit{self.rng.randrange(10**6)} = true\n"
        self.pool.file.write_text(text.replace("idle_timeout", f"{line}idle_timeout"))

    def break_pool_file(self):
        good = self.pool.file.read_text()
        self.pool.file.write_text(self.rng.choice([good + "[[[", good.replace("max =", "mxa ="), ""]))
        try:
            self._replace_controller()
        finally:
            self.pool.file.write_text(good)

    def second_controller(self):
        self._controller()
        done = self.pool.roost("serve", check=False, timeout=60)
        if done.returncode != 1 or "already has a controller" not in done.stderr:
            self.problems.append(f"a second controller was not refused: {done.stderr}")

    def spend_budget(self):
        """The budget is lowered under what is spent, and a new controller with no database must keep it."""
        spent = wait_until(lambda: spending_file.read(self.pool.state.database)[0], "a meter reading")
        spent = spent.spent(BudgetPeriod.MONTH, time.time())
        with self._until_logged("not buying: limits.max_cost_per_month"):
            self._set("max_cost_per_month", spent / 2)
        machines = self._machines()
        # A node that was taking a job when the money ran out closes a tick later, and may take some of these.
        with self.work.lasting(17):
            self._replace_controller(meanwhile=self._delete_databases)
            self._plan_with("budget")
            if bought := self._machines() - machines:
                self.problems.append(f"{sorted(bought)} were bought after the budget was spent")
        self._set("max_cost_per_month", AMPLE_BUDGET)

    def switch_patience(self):
        """More jobs than the pool may have cores, so that some wait whatever it has."""
        self._set("patience", '"1h"')
        with self.work.lasting(17):
            self._plan_with("patience")
            self._set("patience", '"0s"')
            self._plan_with("patience", present=False)

    def rotate_key(self):
        keys = self.pool.json("token", "--rotate", "--yes")
        if keys["phase"] != "overlap" or keys["accepted"][1:] != [keys["signing"]]:
            self.problems.append(f"the new key does not sign: {keys}")
        if self.slurm and not any("borrowed" in each for each in keys["waiting_for"]):
            self.problems.append(f"the rotation does not wait for Slurm's nodes: {keys}")
        self.old_key_holders = set(self.slurm.jobs() if self.slurm else ())

    def retire_old_key(self):
        """An allocation keeps its token, and roost waits out the time limit. We know when they have ended."""
        if self.old_key_holders is None or (self.slurm and self.old_key_holders & self.slurm.jobs().keys()):
            return
        keys = self.pool.json("token", "--rotate", "--finish", "--yes", *(["--force"] if self.slurm else []))
        if keys["accepted"] != [keys["signing"]]:
            self.problems.append(f"the old key is still accepted: {keys}")
        self.old_key_holders = None
        self.keys_retired += 1

    def drain_node(self):
        """A person's drain outlasts the controller."""
        ours = f'RoostNodeId == "{self.busy_node}" && PartitionableSlot'
        wait_until(lambda: self.pool.ads("condor_status", "-constraint", ours), "the node's ad")
        self.pool.roost("drain", self.busy_node, "--reason", "chaos", "--yes")
        self._replace_controller()
        closed = f'{ours} && DrainReason =?= "chaos"'
        wait_until(lambda: self.pool.ads("condor_status", "-constraint", closed), "the node to stay drained")
        self.pool.roost("drain", self.busy_node, "--cancel", "--yes")

    def cancel_allocation(self):
        (allocation,) = self.slurm.jobs(f":{self.busy_node}")
        self.slurm.tool("scancel", allocation)
        self.killed_nodes.add(self.busy_node)

    def freeze_slurmctld(self):
        try:
            with self._until_logged("leaving the machines of provider hpc alone"):
                self.slurm.signal("slurmctld", signal.SIGSTOP)
        finally:
            self.slurm.signal("slurmctld", signal.SIGCONT)

    def _maybe_kill_controller(self):
        """A running controller carries on from its memory; a new one has nothing."""
        if self.rng.random() < 0.5:
            self.kill_controller()

    def _replace_controller(self, meanwhile=lambda: None):
        before = self._controller()
        before.kill()
        meanwhile()
        wait_until(lambda: supervisor.find(self.pool.state.root, "ticking") not in (None, before), "a tick")

    def _delete_databases(self):
        for path in self.pool.state.root.glob("*.db*"):
            path.unlink(missing_ok=True)

    def _set(self, key, value):
        self.pool.file.write_text(re.sub(f"(?m)^{key} = .*", f"{key} = {value}", self.pool.file.read_text()))

    @contextlib.contextmanager
    def _until_logged(self, text):
        """After the block, waits for the controller to say this once more."""
        log = self.pool.state.controller_log
        before = log.read_text().count(text)
        yield
        wait_until(lambda: log.read_text().count(text) > before, f"the controller to say {text!r}")

    def _plan_with(self, cause, *, present=True):
        """The plan, once jobs wait for that cause, or once none does."""

        def found():
            plan = self.pool.json("plan")
            return present == any(each["cause"] == cause for each in plan["shortfall"]) and plan

        return wait_until(found, f"{'some' if present else 'no'} job to wait for {cause}")

    def _machines(self):
        allocations = self.slurm.jobs(states="all") if self.slurm else ()
        return {*(node.id for node in self.pool.elastic_nodes()), *allocations}

    def _controller(self):
        return wait_until(lambda: supervisor.find(self.pool.state.root, "controller"), "a controller")

    def _daemon(self, name):
        def find():
            with contextlib.suppress(psutil.Error):
                children = LocalNode(self.pool.state.nodes / "head-1").process().children()
                return [c for c in children if c.name().startswith(f"condor_{name}"[:15])]

        return wait_until(find, f"a {name}")[0]
