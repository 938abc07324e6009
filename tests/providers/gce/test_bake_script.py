"""The script that prepares an image, on a machine that may be going down. systemd's answers are made up."""

import os
import subprocess
from importlib.resources import files

import pytest

REBOOTING, FAILED = "roost-image step: rebooting", "roost-image failed: installing HTCondor"


@pytest.mark.parametrize(
    ("answers", "report"),
    [
        (["stopping"], REBOOTING),
        (["unknown", "", "stopping"], REBOOTING),
        (["degraded", "stopping"], FAILED),
        (["unknown", "running", "stopping"], FAILED),
        ([], FAILED),
    ],
)
def test_a_call_that_systemd_drops_does_not_turn_a_reboot_into_a_failure(tmp_path, answers, report):
    programs = {
        "systemctl": f"sed -n 1p {tmp_path}/answers; sed -i 1d {tmp_path}/answers",
        "roost-host": "exit 1",
        "busctl": "exit 1",
        "sleep": "",
    }
    for name, body in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "answers").write_text("\n".join(answers))
    script = (files("roost.providers.gce") / "guest/bake.sh").read_text()
    for directory in ("/var/lib/", "/run/"):
        script = script.replace(directory, f"{tmp_path}/")
    environment = {"PATH": f"{tmp_path}:{os.defpath}"}
    done = subprocess.run(
        ["sh", "-c", script, "bake", tmp_path], env=environment, capture_output=True, text=True
    )
    assert done.stdout.splitlines()[-1].startswith(report)
