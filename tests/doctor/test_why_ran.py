"""`why` on jobs that have run, on real daemons. All are submitted at once, and asked about when they end."""

import json
import re
import sys
import time

import pytest

from roost.app.why import explain
from tests.doctor.jobs import Project, asking, said
from tests.doctor.lacks import DATA, LACKS, ON_PATH, PYTHON, TOOL
from tests.support.pools import HEAD
from tests.support.waiting import wait_until

pytestmark = pytest.mark.scenarios

POOL = f"""{HEAD}
[htcondor.knobs]
SHADOW_QUEUE_UPDATE_INTERVAL = "1"
PERIODIC_EXPR_INTERVAL = "1"
DAGMAN_MAX_SUBMIT_ATTEMPTS = "1"
SUBMIT_REQUIREMENT_NAMES = "Tag"
SUBMIT_REQUIREMENT_Tag = "Strict =!= true || AcctGroup isnt undefined"
SUBMIT_REQUIREMENT_Tag_REASON = '"Name a group"'

[groups.nodes]
roles = ["execute"]
provider = "here"
size = {{ min = 1, max = 1 }}
machines = [{{ type = "small", cpus = 16, memory = "8GiB", disk = "40GiB" }}]

[groups.nodes.knobs]
STARTER_UPDATE_INTERVAL = "1"
STARTER_INITIAL_UPDATE_INTERVAL = "1"
"""
STEP = "executable = run.sh\narguments = $(JOB)\nerror = $(JOB).err\ngetenv = PATH\nqueue\n"
FLOW = """\
JOB fine step.sub
JOB fails step.sub
RETRY fails 1
JOB flaky step.sub
RETRY flaky 1
JOB unready step.sub
SCRIPT PRE unready /bin/false
JOB garbled garbled.sub
JOB next step.sub
JOB last step.sub
PARENT fine fails CHILD next
PARENT next CHILD last
"""
STEPS = "case $1 in fails) set -u; echo $SEED;; flaky) mkdir tried 2>/dev/null && exit 1;; esac; exit 0"
OTHERS = {
    "unknown": Project(
        "echo 'matrix is singular' >&2; exit 4",
        "transfer_input_files = data/in.txt",
        DATA,
        {"MATRIX_SIZE": "2"},
    ),
    "silent": Project("cat in.txt 2>/dev/null", "error = /dev/null", {"in.txt": ""}),
    "nowhere": Project("cat gone.txt"),
    "directory": Project("mkdir res; echo 1 > res/a; echo 2 > top.txt"),
    "directory in Python": Project(
        PYTHON + "import os\nos.makedirs('res')\nopen(os.path.join('res', 'a'), 'w')"
    ),
    "directory named": Project("mkdir res; echo 1 > res/a", "transfer_output_files = res"),
    "last command": Project("fit\necho done", files=TOOL, shell=ON_PATH),
    "held for it": Project("set -e; fit; touch r", "transfer_output_files = r", TOOL, ON_PATH),
    "one of ten": Project('[ "$1" != 7 ]', "arguments = $(Process)\nerror = e.$(Process)\nqueue 10"),
    "own success": Project("exit 2", "success_exit_code = 2"),
    "image": Project(
        lines=(
            'transfer_input_files = data/in.txt, ./gone.sif\n+ContainerImage = "gone.sif"\ncontainer_image ='
        ),
        files=DATA,
    ),
    "one level off": Project(
        lines="initialdir = a/b\ntransfer_input_files = ../data", files={**DATA, "a/b/x": ""}
    ),
    "ends early": Project("[ -f ready ] || exit 0\ndate > r.txt", "transfer_output_files = r.txt"),
    "written below": Project("mkdir a; cd a\ndate > r.txt", "transfer_output_files = r.txt"),
    "written alike": Project("date > result.txt", "transfer_output_files = results.txt"),
    "everything back": Project("for n in $(seq 30); do date > part$n; done"),
    "cores": Project(
        "sleep 3000", 'periodic_hold = true\nperiodic_hold_reason = "CPU usage exceeded the request"'
    ),
    "closed": Project("chmod 0 {dir}/data; cat {dir}/data/in.txt", files=DATA),
    "removed running": Project(
        "sleep 3000",
        "+Limit = 0\nperiodic_remove = DiskUsage > 1e9 || (JobStatus == 2 && time() - QDate > Limit)",
    ),
    "removed held": Project(lines="transfer_input_files = gone.txt\nperiodic_remove = JobStatus == 5"),
    "removed waiting": Project(lines="requirements = false\nperiodic_remove = JobStatus == 1"),
    "empty stdin": Project(PYTHON + "import json, sys\njson.load(sys.stdin)"),
    "own directory": Project("mkdir $PWD/a $PWD/a"),
    "remaps in a circle": Project("date > a", 'transfer_output_remaps = "a = b; b = a"'),
    "sent elsewhere": Project("date > a", "output_destination = file://{dir}/data/", DATA),
    "stdin": Project(lines="transfer_input_files = data/in.txt\ninput = gone.txt", files=DATA),
}
LASTING = {
    "hung": Project("echo waiting for the lock; touch -d '5 hours ago' _condor_std*; sleep 3000"),
    "in part": Project('[ "$1" = 1 ] && exit 1; sleep 3000', "arguments = $(Process)\nqueue 3"),
}
DAGS = {
    "flow": Project(
        STEPS,
        files={"step.sub": STEP, "garbled.sub": "no such line\nqueue", "a.dag": FLOW},
        shell={"SEED": "4"},
    ),
    "held flow": Project(
        files={
            "step.sub": "hold = true\n" + STEP,
            "a.dag": "JOB a step.sub\nJOB b step.sub\nPARENT a CHILD b\n",
        }
    ),
    "quiet parent": Project(
        files={
            "step.sub": STEP,
            "reads.sub": "should_transfer_files = yes\ntransfer_input_files = made.dat\n" + STEP,
            "a.dag": "JOB a step.sub\nJOB b reads.sub\nPARENT a CHILD b\n",
        }
    ),
    "cycle": Project(
        files={
            "step.sub": STEP,
            "a.dag": "JOB a step.sub\nJOB b step.sub\nPARENT a CHILD b\nPARENT b CHILD a\n",
        }
    ),
}
SPOOL_NOTHING = (
    sys.executable,
    "-c",
    "import htcondor2 as h; print(h.Schedd().submit(h.Submit('executable = /bin/true'), "
    "spool=True).cluster())",
)


class Bench:
    def __init__(self, pool, ask):
        self.pool, self.ask, self.clusters, self.shells = pool, ask, {}, {}

    def submit(self, name, project, *command):
        directory = self.pool.directory / str(len(self.clusters))
        self.clusters[name] = project.submit(self.pool, directory, *command)
        self.shells[name] = project.variables(directory)

    def why(self, name, until="JobStatus == 5", proc=""):
        """Once each of its jobs has left the queue, or meets `until`."""
        cluster = self.clusters[name]
        unready = ("-constraint", f"ClusterId == {cluster} && ({until}) =!= true", "-af", "ProcId")
        wait_until(lambda: not self.pool.tool("condor_q", *unready).stdout, name, 240)
        return self.ask(cluster + proc, shell=self.shells[name])


@pytest.fixture(scope="module")
def bench(pools):
    pool = pools.up(POOL)
    wait_until(lambda: pool.ads("condor_status"), "the node")
    # As on a pool of other hosts. Each starter reads this anew; the submit host's still hand variables on.
    with pool.elastic_nodes()[0].config.open("a") as file:
        file.write("\nJOB_INHERITS_STARTER_ENVIRONMENT = false\n")
    with asking(pool) as ask:
        made = Bench(pool, ask)
        for name, project in DAGS.items():
            made.submit(name, project, "condor_submit_dag", "a.dag")
        for name, project in {
            **LASTING,
            **OTHERS,
            **{name: lack.project for name, lack in LACKS.items()},
        }.items():
            made.submit(name, project)
        made.submit(
            "spooled", LACKS["an input loses its directory"].project, "condor_submit", "-spool", "job.sub"
        )
        yield made


@pytest.mark.parametrize("name", LACKS)
def test_what_the_job_lacked_is_named_with_the_line_that_brings_it(bench, name):
    (finding,) = bench.why(name)
    assert (finding.id, finding.severity) == ("program-failed", "error")
    assert LACKS[name].cause in finding.message
    assert LACKS[name].fix in finding.fix
    assert "hunter2" not in said(finding)


def test_what_a_local_pool_hands_on_is_not_said_to_be_missing(bench, monkeypatch):
    monkeypatch.setenv("FIT_SEED", "1")
    script = 'echo "fit seed, home and path: ${HOME:+given}" >&2; exit 4'
    bench.submit("inherits", Project(script, "universe = local"))
    bench.why("inherits")
    (finding,) = explain(bench.pool.context, [bench.clusters["inherits"]])
    assert "| fit seed, home and path: given" in finding.evidence
    (lacking,) = (line for line in finding.evidence if "did not get" in line)
    assert "FIT_SEED" in lacking and not re.search(r"\b(HOME|PATH)\b", lacking)


@pytest.mark.parametrize(
    ("name", "from_nodes", "words"),
    [
        ("no locale", {"LANG": "C"}, "started with, C, which is not UTF-8"),
        ("no locale", {"LANG": "C.UTF-8"}, "The cause is not known"),
        ("a tool on the login shell's PATH", {"PATH": "/bin"}, "the one that the pool was started with"),
    ],
)
def test_the_cause_allows_for_what_nodes_hand_on(bench, name, from_nodes, words):
    bench.why(name)
    (finding,) = bench.ask(bench.clusters[name], shell=bench.shells[name], from_nodes=from_nodes)
    assert words in said(finding)


def test_the_finding_points_at_the_line(bench):
    (finding,) = bench.why("an input loses its directory", proc=".0")
    assert (finding.file.endswith("job.sub"), finding.line) == (True, 5)
    assert "| cat: data/in.txt: No such file or directory" in finding.evidence


def test_an_unknown_cause_gets_the_evidence_and_the_next_step(bench):
    (finding,) = bench.why("unknown")
    assert finding.message.endswith("its program exited with status 4.")
    for words in (
        "| matrix is singular",
        "input sent, started. Not passed: ran",
        "with in.txt, run.sh",
        "env -i",
        "did not get: MATRIX_SIZE, HOME, PATH",
    ):
        assert words in said(finding)
    assert "Mend" not in finding.fix


def test_a_program_that_says_nothing_gets_a_lead_and_no_verdict(bench):
    (finding,) = bench.why("silent")
    assert finding.message.endswith("status 1.") and "Add `error = " in finding.fix
    assert "A possible cause, from `run.sh: cat in.txt 2>/dev/null`: in.txt is on your side" in said(finding)


def test_a_file_that_the_user_lacks_too_is_not_blamed_on_transfer(bench):
    (finding,) = bench.why("nowhere")
    assert "gone.txt, which is neither in the job nor at" in finding.message
    assert "transfer" not in finding.fix


@pytest.mark.parametrize("name", ["directory", "directory in Python"])
def test_results_in_a_directory_do_not_come_back(bench, name):
    lost, finished = bench.why(name)
    assert (lost.id, finished.id) == ("output-left-behind", "job-ended")
    assert "only new files at the top" in lost.message and "`transfer_output_files = res`" in lost.fix
    assert ("top.txt" if name == "directory" else "No file came back") in said(lost)


@pytest.mark.parametrize("name", ["directory named", "own success"])
def test_a_success_is_left_alone(bench, name):
    assert [finding.id for finding in bench.why(name)] == ["job-ended"]


def test_a_failure_that_the_last_command_hides(bench):
    hidden, _ = bench.why("last command")
    assert "with status 0. But a step of it failed: fit is in" in hidden.message


def test_a_hold_for_output_leads_to_the_programs_own_trouble(bench):
    (finding,) = bench.why("held for it")
    assert "jobs do not get that PATH" in finding.message
    assert "condor_release" not in finding.fix


@pytest.mark.parametrize(
    ("name", "command", "line"), [("image", "container_image", 7), ("stdin", "input", 6)]
)
def test_a_missing_input_is_blamed_on_the_line_that_names_it(bench, name, command, line):
    (finding,) = bench.why(name)
    assert (finding.id, finding.line, f"mend `{command}`" in finding.fix) == ("held-for-input", line, True)


@pytest.mark.parametrize(
    ("name", "rule", "words"),
    [
        ("one level off", "held-for-input", "Did you mean ../../data?"),
        ("ends early", "held-for-output", "It can end before that, in `[ -f ready ] || exit 0`"),
        ("written below", "held-for-output", "has left the directory from which outputs are taken"),
        ("written alike", "held-for-output", "It writes result.txt instead"),
        ("everything back", "job-ended", "`transfer_output_files = NAMES`"),
        ("removed running", "job-ended", "true: `JobStatus == 2 && time() - QDate > Limit`. JobStatus was 2"),
        ("removed held", "job-ended", "gone.txt: (errno 2) No such file or directory Mend what held it"),
        ("removed waiting", "job-ended", "It never started. `roost check job.sub`"),
        ("cores", "held-for-cores", "Raise `request_cpus`"),
        ("closed", "program-failed", "/data is closed to others"),
        ("empty stdin", "program-failed", "with no `input` line, its stdin is empty"),
        ("own directory", "program-failed", "The cause is not known"),
        ("remaps in a circle", "held-for-output", "Mend the remaps"),
        ("sent elsewhere", "job-ended", "Its output is in file://"),
    ],
)
def test_the_users_side_tells_what_htcondor_does_not(bench, name, rule, words):
    (finding,) = bench.why(name, until="JobStatus == 5 && PeriodicRemove =!= true")
    assert finding.id == rule and words in said(finding)


@pytest.mark.parametrize(
    ("lines", "rule", "words"),
    [
        ("universe = local\nrequirements = false", "submit-host-unsuited", "does not meet `false`"),
        ('universe = local\nrequirements = OpSys == "PLAN9"', "submit-host-unsuited", 'OpSys is "LINUX"'),
        ("universe = scheduler\nrequest_cpus = 4096", "submit-host-unsuited", "Lower `request_cpus`"),
        ("universe = parallel\nmachine_count = 2", "no-dedicated-scheduler", "never starts"),
        ("deferral_time = 99999999999999999", "job-deferred", "100 years or more"),
    ],
)
def test_a_job_that_waits_for_no_node(bench, lines, rule, words):
    bench.submit(lines, Project(lines=lines))
    (finding,) = bench.why(lines, until="true")
    assert (finding.id, finding.line in (5, 6)) == (rule, True) and words in said(finding)


def test_check_knows_what_the_pool_would_refuse_or_never_start(bench):
    lines = {
        "rule": "+Strict = true",
        "met": "+Strict = true\naccounting_group = a",
        "mpi": "universe = parallel\nmachine_count = 2",
    }
    for name, more in lines.items():
        (bench.pool.directory / f"{name}.sub").write_text(f"executable = /bin/true\n{more}\nqueue\n")
    findings = bench.pool.json("check", *(f"{name}.sub" for name in lines), check=False)["findings"]
    assert [(f["file"], f["id"], f["severity"]) for f in findings] == [
        ("rule.sub", "site-rule", "error"),
        ("mpi.sub", "no-dedicated-scheduler", "error"),
    ]
    assert "Name a group" in findings[0]["message"]
    assert "Name a group" in bench.pool.tool("condor_submit", "rule.sub", check=False).stderr


def test_one_failure_among_ten_is_not_hidden(bench):
    findings = {finding.id: finding for finding in bench.why("one of ten")}
    cluster = bench.clusters["one of ten"]
    assert findings["program-failed"].message.startswith(f"Job {cluster}.7 ended")
    assert "were: [7]. 9 other jobs succeeded" in said(findings["program-failed"])
    assert "(and 8 like it) finished" in findings["job-ended"].message
    shown = bench.pool.roost("why", cluster, "--json", check=False)
    assert (shown.returncode, json.loads(shown.stdout)["findings"][0]["id"]) == (1, "program-failed")


def test_nor_is_one_while_the_others_run(bench):
    findings = bench.why("in part", until="ProcId != 1 && JobStatus == 2")
    assert [finding.id for finding in findings] == ["program-failed", "nothing-waits"]
    assert findings[0].message.startswith(f"Job {bench.clusters['in part']}.1 ")


def test_a_job_that_neither_computes_nor_prints(bench):
    quiet = "CpusUsage < 0.01 && StdoutMtime < time() - 3600"
    (fresh,) = bench.why("hung", until=quiet)
    assert fresh.id == "nothing-waits" and "It uses 0.0" in said(fresh)
    bench.pool.tool(
        "condor_qedit", bench.clusters["hung"], "JobCurrentStartDate", int(time.time()) - 5 * 3600 - 60
    )
    alone = bench.why("hung", until=quiet)
    among = bench.ask(bench.clusters["hung"], bench.clusters["in part"])
    for finding in (alone[0], among[0]):
        assert finding.id == "job-stalled"
        for words in (
            "may be hung",
            "for 5h",
            "last changed 5h",
            "| waiting for the lock",
            "condor_ssh_to_job",
        ):
            assert words in said(finding)


def test_spooled_input_is_no_fault_and_spooled_output_must_be_fetched(bench):
    failure, waiting = bench.why("spooled", until="JobStatus == 4")
    assert "arrives as in.txt" in failure.message
    assert f"condor_transfer_data {bench.clusters['spooled']}.0" in waiting.fix
    bench.pool.tool("condor_transfer_data", bench.clusters["spooled"])
    assert "output-in-spool" not in [
        finding.id for finding in bench.why("spooled", until="StageOutFinish > 0")
    ]

    with_bindings = bench.pool.roost("exec", "--", *SPOOL_NOTHING).stdout.strip()
    (finding,) = bench.ask(with_bindings)
    assert (finding.id, finding.severity) == ("input-spooling", "note")
    assert "condor_release" not in finding.fix


def test_a_dag_names_the_nodes_that_failed_and_those_that_they_block(bench):
    overview, failure = (finding for finding in bench.why("flow") if finding.severity == "error")
    assert overview.id == "dag-nodes-failed"
    assert sorted(overview.message.partition(": ")[2].removesuffix(" failed.").split(", ")) == [
        "fails",
        "garbled",
        "unready",
    ]
    for words in (
        "fails: its job failed with status 1",
        "unready: its PRE script failed",
        "garbled: it could not be submitted (ERROR: on Line 1",
        "): next, last.",
    ):
        assert words in said(overview)
    assert "(node fails) ended" in failure.message and "`ENV GET SEED`" in failure.fix


def test_a_dag_that_waits_for_a_held_node(bench):
    node = f"DAGManJobId == {bench.clusters['held flow']}"
    wait_until(lambda: bench.pool.ads("condor_q", "-constraint", node), "the first node")
    held, overview = bench.why("held flow", until="JobStatus == 2")
    assert "(node a) is held" in held.message
    assert "Blocked by the nodes that are held (a): b." in overview.evidence


def test_a_node_whose_parent_succeeded_without_making_its_input(bench):
    node = f"DAGManJobId == {bench.clusters['quiet parent']} && JobStatus == 5"
    wait_until(lambda: bench.pool.ads("condor_q", "-constraint", node), "the second node's hold", 240)
    held, overview, *_ = bench.why("quiet parent", until="JobStatus == 2")
    assert held.id == "held-for-input" and "If an earlier node makes it" in held.fix
    assert "Nodes done: 1 of 2." in overview.evidence


def test_a_dag_that_dagman_gives_up_on(bench):
    (finding,) = bench.why("cycle")
    assert finding.id == "program-failed" and "a cycle exists" in said(finding)


def test_a_large_cluster_whose_jobs_all_differ_is_sampled(bench):
    sizes = "request_memory = $(Process) == 700 ? 999999 : 100 + $(Process)\ndeferral_time = time() + 86400"
    bench.submit("varied", Project(lines=f"{sizes}\nqueue 1100"))
    findings = bench.why("varied", until="true")
    bench.pool.tool("condor_rm", bench.clusters["varied"])
    assert [(f.id, f.message.split()[1].partition(".")[2]) for f in findings if f.id != "job-deferred"] == [
        ("request-too-large", "700"),
        ("more-jobs", ""),
    ]
    assert findings[-1].message.startswith("1,097 more jobs")
