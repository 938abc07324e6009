"""The parts of `roost run` that need no pool."""

from pathlib import Path

import pytest

from roost.app.runs import summary
from roost.app.runs.follow import time_left_s
from roost.app.runs.request import from_words
from roost.doctor.why.held import HELD
from roost.model.job_result import JobResult, JobState


@pytest.mark.parametrize(
    ("before", "after", "file", "command"),
    [
        (["n=1", "job"], [], "job", ()),
        ([], ["job", "n=1"], "job", ()),
        (["n=1"], ["absent.sub"], "absent.sub", ()),
        (["n=1"], ["./script", "m=2"], "", ("./script", "m=2")),
        (["n=1"], ["cat", "job"], "", ("cat", "job")),
    ],
)
def test_what_follows_the_dashes_is_a_command_unless_it_is_a_submit_file(
    tmp_path, monkeypatch, before, after, file, command
):
    monkeypatch.chdir(tmp_path)
    for name, text in (("job", "executable = x\nqueue\n"), ("script", "#!/bin/sh\nqueue x\n")):
        Path(name).write_text(text)
        Path(name).chmod(0o755)
    request = from_words(before, after, ())
    assert (request.file, request.command, request.assignments) == (file, command, ("n=1",))


@pytest.mark.parametrize(
    ("fix", "left"),
    [
        ("Make room; then `condor_release 1.0`.", "Make room."),
        ("Ask for more. For what is queued: `condor_qedit 1 X 2`.", "Ask for more."),
        ("Add it, then `condor_release 1`; or mend `input`.", "Add it or mend `input`."),
    ],
)
def test_nobody_is_told_to_release_a_job_that_is_being_removed(fix, left):
    assert summary.for_removed_jobs(HELD("It is held.", fix)).fix == left


@pytest.mark.parametrize(
    ("wall_s", "cpu_s", "peak", "suggested"),
    [
        (100, 95, 200, {"request_memory": "256MB", "request_cpus": "1"}),
        (100, 390, 3000, {}),
        (2, 1, 200, {}),
        (2, 1, 5000, {"request_memory": "6272MB"}),
    ],
)
def test_requests_are_raised_on_any_evidence_and_lowered_only_on_good(wall_s, cpu_s, peak, suggested):
    used = {"wall_s": wall_s, "cpu_s": cpu_s, "peak_memory_mib": peak}
    job = JobResult("1.0", JobState.SUCCEEDED, request_memory_mib=4096, request_cpus=4, **used)
    assert summary.suggested_requests([job]) == suggested


def test_the_time_left_follows_the_pace_so_far():
    assert time_left_s(60, done=0, running=4, unended=100) is None
    assert time_left_s(60, done=8, running=4, unended=32) == 180
