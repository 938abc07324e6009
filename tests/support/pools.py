"""Real local pools, driven through the command line as a user would."""

import contextlib
import json
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil

from roost.app.context import Context
from roost.controller import supervisor
from roost.engine import master
from roost.grid import local_gateway
from roost.state import StateDir
from roost.this_machine import local_pool
from roost.this_machine.node import all_nodes

HEAD = """
schema = 1
name = "test"
tick = "1s"

[providers.here]
type = "local"

[groups.head]
roles = ["manager", "submit"]
provider = "here"
"""


def pool_text(*, max_nodes=2, cpus=2, idle_timeout="1s", more=""):
    """A head, and an elastic group `workers`. `more` continues that group's table."""
    return f"""{HEAD}
[groups.workers]
roles = ["execute"]
provider = "here"
size = {{ max = {max_nodes} }}
idle_timeout = "{idle_timeout}"
machines = [{{ type = "small", cpus = {cpus}, memory = "4GiB", price = 0.1 }}]
{textwrap.dedent(more)}
"""


def roost(*arguments, cwd, check=True, env=None, stdin="", timeout=240):
    """Run the command. Whatever its status, it must show no traceback."""
    done = subprocess.run(
        [sys.executable, "-m", "roost", *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        input=stdin,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    said = f"roost {' '.join(map(str, arguments))} exited {done.returncode}:\n{done.stdout}\n{done.stderr}"
    assert "Traceback (most recent" not in done.stderr, said
    assert not check or done.returncode == 0, said
    return done


def pull_the_plug(node):
    """End a node as a deleted machine ends: nothing on it gets to say goodbye."""
    doomed = master.processes([node])
    for act in (psutil.Process.suspend, psutil.Process.kill):
        for process in doomed:
            with contextlib.suppress(psutil.NoSuchProcess):
                act(process)


class LocalPool:
    def __init__(self, directory: Path):
        self.directory = directory
        self.file = directory / "pool.toml"
        self.state = StateDir(directory / ".roost")

    @property
    def context(self):
        return Context.open(self.file)

    def roost(self, *arguments, **options):
        return roost(*arguments, cwd=self.directory, **options)

    def json(self, *arguments, **options):
        return json.loads(self.roost(*arguments, "--json", **options).stdout)

    def tool(self, name, *arguments, check=True, stdin=""):
        """Run one of HTCondor's tools, without the cost of `roost exec`."""
        done = subprocess.run(
            [self.state.root / "bin" / name, *map(str, arguments)],
            cwd=self.directory,
            env={**os.environ, "CONDOR_CONFIG": str(self.state.client_config)},
            input=stdin,
            capture_output=True,
            errors="replace",  # HTCondor passes on whatever bytes a job's ad holds.
            timeout=240,
        )
        assert not check or done.returncode == 0, (
            f"{name} exited {done.returncode}: {done.stdout}{done.stderr}"
        )
        return done

    def submit(self, text):
        """The cluster id."""
        done = self.tool("condor_submit", "-terse", "-", stdin=textwrap.dedent(text))
        return int(re.search(r"(\d+)\.\d+", done.stdout)[1])

    def ads(self, tool, *arguments):
        """What condor_q, condor_status or condor_history lists."""
        return json.loads(self.tool(tool, "-json", *arguments).stdout.strip() or "[]")

    def elastic_nodes(self):
        return [node for node in all_nodes(self.state) if node.elastic]

    def processes(self):
        return master.processes(all_nodes(self.state))


class Pools:
    """Makes pools, and leaves no process of theirs behind."""

    def __init__(self, tmp_path_factory):
        self._directories = tmp_path_factory
        self._made = []

    def write(self, text=None, name="pool"):
        """A directory with that pool file, or with none. Nothing is started."""
        pool = LocalPool(self._directories.mktemp(name))
        if text is not None:
            pool.file.write_text(textwrap.dedent(text))
        self._made.append(pool)
        return pool

    def up(self, text, controller=True, name="pool"):
        pool = self.write(text, name)
        pool.roost("up", "--allow-undersized", *([] if controller else ["--no-controller"]))
        return pool

    def close(self):
        for pool in self._made:
            if pool.state.exists:
                pool.roost("down", "--force", check=False)
                supervisor.stop(pool.state.root)
                local_gateway.down(pool.state)
                local_pool.down(pool.state)
