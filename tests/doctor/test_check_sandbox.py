"""`check` foresees what a job will lack, and keeps quiet where the script sees to it."""

from dataclasses import replace
from pathlib import Path

import pytest

from tests.doctor.jobs import Project, said
from tests.doctor.lacks import DATA, LACKS, ON_PATH, PYTHON, TOOL

SOUND = {
    "paths kept": Project(
        "cat data/in.txt", "transfer_input_files = data/in.txt\npreserve_relative_paths = true", DATA
    ),
    "the new name": Project("cat in.txt", "transfer_input_files = data/in.txt", DATA),
    "put back by the script": Project(
        "mkdir data; mv in.txt data\ncat data/in.txt", "transfer_input_files = data/in.txt", DATA
    ),
    "unpacked": Project(
        "tar xzf d.tgz\ncat data/in.txt", "transfer_input_files = d.tgz", {**DATA, "d.tgz": ""}
    ),
    "left by an earlier run": Project("date > r.txt\ncat r.txt", files={"r.txt": ""}),
    "written by the program": Project(
        "./a.sh\ncat r.txt", "transfer_input_files = a.sh", {"r.txt": "", "a.sh": "#!/bin/sh"}
    ),
    "an output as an argument": Project('date > "$1"', "arguments = r.txt", {"r.txt": ""}),
    "tested for": Project("if [ -f state ]; then cat state; fi", files={"state": ""}),
    "only mentioned": Project(
        "# cat in.txt\necho 'cat in.txt'\ncat <<END\nfit\nEND", files={"in.txt": "", **TOOL}, shell=ON_PATH
    ),
    "PATH passed": Project("fit", "getenv = PATH", TOOL, ON_PATH),
    "PATH set by the script": Project("export PATH=/opt/bin:$PATH\nfit", files=TOOL, shell=ON_PATH),
    "a set-up script": Project(
        "source /opt/setup.sh\nmodule load x\nfit $DATA", files=TOOL, shell={**ON_PATH, "DATA": "x"}
    ),
    "a login shell": Project("#!/bin/bash -l\nmodule load x\nfit", files=TOOL, shell=ON_PATH),
    "a function": Project("fit() { true; }\nfit", files=TOOL, shell=ON_PATH),
    "a container": Project("fit", "container_image = docker://debian", TOOL, ON_PATH),
    "a default": Project("sleep ${SEED:-1}\nfor N in 1; do sleep $N; done", shell={"SEED": "4", "N": "1"}),
    "no transfer": Project("cat data/in.txt; mkdir res; date > res/a", "should_transfer_files = no", DATA),
    "results packed": Project("mkdir res; date > res/a\ntar czf res.tgz res"),
    "results summed up": Project("mkdir parts; date > parts/a\ncat parts/a > all.txt"),
    "a temporary directory": Project("mkdir tmp; date > tmp/a"),
    "a module that is sent": Project(
        PYTHON + "import helper, json\nopen('r.txt', 'w')",
        "transfer_input_files = helper.py",
        {"helper.py": "", "r.txt": ""},
    ),
}


@pytest.fixture
def checked(checker, tmp_path, monkeypatch):
    def run(project, **more):
        project.write(tmp_path)
        monkeypatch.chdir(tmp_path)
        for name, value in project.variables(tmp_path).items():
            monkeypatch.setenv(name, value)
        return replace(checker, **more).file(Path("job.sub"))

    return run


@pytest.mark.parametrize("name", [name for name, lack in LACKS.items() if lack.foreseen])
def test_a_lack_is_foreseen(checked, name):
    (finding,) = checked(LACKS[name].project)
    assert (finding.id, finding.severity) == (LACKS[name].foreseen, "warning")
    assert finding.id == "output-left-behind" or LACKS[name].fix in finding.fix


def test_a_path_that_nodes_hand_on_serves_all_but_the_scheduler_universe(checked, tmp_path):
    given = {"PATH": f"{tmp_path}/tools:/bin"}
    assert checked(Project("fit", files=TOOL, shell=ON_PATH), from_nodes=given) == []
    (finding,) = checked(Project("fit", "universe = scheduler", TOOL, ON_PATH), from_nodes=given)
    assert finding.id == "not-in-job-environment"


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_job_is_clean(checked, name):
    assert checked(SOUND[name]) == []


@pytest.mark.parametrize(
    "project",
    [
        Project("mkdir -p res && date > res/a"),
        Project(lines="executable = /bin/true\narguments = --output-dir=res"),
    ],
)
def test_results_that_would_stay_on_the_node(checked, project):
    (finding,) = checked(project)
    assert "`transfer_output_files = res`" in said(finding)


def test_what_depends_on_the_node_is_only_noted(checked):
    (finding,) = checked(
        Project("cat data/in.txt", "should_transfer_files =\ntransfer_input_files = data/in.txt", DATA)
    )
    assert (finding.id, finding.severity, finding.line) == ("input-elsewhere", "note", 6)
