"""Small projects that are submitted to a real pool, each with its user's shell."""

import contextlib
import os
import re
import subprocess
from dataclasses import dataclass, field, replace

from roost.condor.bindings import Bindings
from roost.doctor.sandbox.user_side import UserSide
from roost.doctor.why.jobs import Inquirer

SYSTEM_PATH = "/usr/bin:/bin"


@dataclass(frozen=True)
class Project:
    """`{dir}` stands for its directory. A file that starts with `#!` may be executed."""

    script: str = "true"
    lines: str = ""
    files: dict = field(default_factory=dict)
    shell: dict = field(default_factory=dict)

    def write(self, directory):
        """Its own lines start at line 5 of job.sub."""
        script = self.script if self.script.startswith("#!") else f"#!/bin/bash\n{self.script}\n"
        head = "executable = run.sh\nshould_transfer_files = yes\nerror = job.err\noutput = job.out\n"
        submit = f"{head}{self.lines}\n{'' if 'queue' in self.lines else 'queue'}\n"
        for name, text in {"run.sh": script, "job.sub": submit, **self.files}.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_bytes(text.replace("{dir}", str(directory)).encode())
            (directory / name).chmod(0o755 if text.startswith("#!") else 0o644)

    def variables(self, directory):
        own = {name: value.replace("{dir}", str(directory)) for name, value in self.shell.items()}
        return {"PATH": SYSTEM_PATH, "HOME": str(directory / "home"), **own}

    def submit(self, pool, directory, *command):
        """The cluster."""
        self.write(directory)
        tool, *arguments = command or ("condor_submit", "job.sub")
        variables = self.variables(directory)
        path = f"{variables['PATH']}{os.pathsep}{pool.state.root / 'bin'}"
        done = subprocess.run(
            [pool.state.root / "bin" / tool, *arguments],
            cwd=directory,
            env={**variables, "PATH": path, "CONDOR_CONFIG": str(pool.state.client_config)},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return re.search(r"to cluster (\d+)", done.stdout)[1]


@contextlib.contextmanager
def asking(pool):
    """A function that answers as `roost why` does, in a given shell, without starting anew each time."""
    client = pool.context.client
    logs = {f"{node.id}.{pool.context.pool.domain}": node.home / "log" for node in pool.elastic_nodes()}
    with Bindings(client) as bindings:
        inquirer = Inquirer(bindings, client=client, node_logs=logs.get)
        yield lambda *jobs, shell=None, **more: replace(inquirer, side=UserSide(shell or {}, **more)).about(
            jobs
        )


def said(finding):
    return " ".join([finding.message, *finding.evidence, finding.fix])
