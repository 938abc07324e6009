import textwrap
from pathlib import Path

import pytest

from roost import engine
from roost.condor.client import Client
from roost.doctor.submit.check import Checker
from roost.doctor.submit.facts import SubmitHost
from roost.engine.install import version_key

FILES = {
    "run.sh": "#!/bin/sh\necho hello\n",
    "bare.sh": "echo hello\n",
    "late.sh": "\n#!/bin/sh\n",
    "marked.sh": "\ufeff#!/bin/sh\n",
    "relative.sh": "#!bin/sh\n",
    "typo.sh": "#!/bin/bsh\n",
    "windows.sh": "#!/bin/sh\r\necho hello\r\n",
    "tool.py": "print(1)\n",
    "in.0": "0",
    "in.1": "1",
    "données.txt": "é",
    "a/data.txt": "a",
    "b/data.txt": "b",
    "list.txt": "one\ntwo\n",
    "t.csv": "a,b\r\nx,y\r\n",
    "marked.csv": "\ufeff1\r\n2\r\n",
    "common.inc": "request_cpus = 2\nflavour = mild\n",
    "faulty.inc": "# shared\nrequest_memory = 8\n",
}


@pytest.fixture(scope="session")
def checker():
    tools = engine.ensure()
    return Checker(Client(Path("ONLY_ENV"), tools), SubmitHost(version_key(tools.version)))


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A working directory with the files that the submit files name."""
    for name, content in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content.encode())
        (tmp_path / name).chmod(0o755)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def check(checker, project):
    """Checks lines that start at line 3 of an otherwise correct file; bytes are a whole file."""

    def run(lines):
        if isinstance(lines, str):
            lines = textwrap.dedent(lines).strip("\n")
            ending = "" if "queue" in lines.lower() else "queue\n"
            lines = f"executable = run.sh\nshould_transfer_files = yes\n{lines}\n{ending}".encode()
        Path("job.sub").write_bytes(lines)
        return checker.file(Path("job.sub"))

    return run
