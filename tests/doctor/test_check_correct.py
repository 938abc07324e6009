"""A correct file gets no error and no warning, however it was saved."""

from pathlib import Path

import pytest

from roost.condor.dry_run import DryRun
from roost.doctor.source import Source
from roost.doctor.submit.gather import gather
from tests.support.pools import roost

EXAMPLES = Path(__file__).parents[2] / "examples"
CORRECT = [
    "request_memory = 8GB\nrequest_disk = 10 G",
    "request_memory = 2048\nrequest_disk = 2000000",
    "request_memory = 64MB\nrequest_disk = 1024KB",
    "request_memory = 2 * 1024",
    "request_cpus = 4\nrequest_memory = RequestCpus * 1024",
    "request_memory = ifThenElse(MemoryUsage =!= undefined, MemoryUsage * 3 / 2, 2048)",
    "request_gpus = 1\nrequire_gpus = Capability >= 7.5\ngpus_minimum_memory = 16GB",
    'requirements = (OpSysAndVer == "Debian12" || OpSysMajorVer == 9) && HasAVX =?= True',
    "requirements = TARGET.Machine =!= MY.LastRemoteHost && Machine != MachineAttrMachine1",
    'requirements = regexp("a == b", Name) && Site == toLower("X")',
    '+Site = "a"\nrequirements = Location == Site',
    "rank = Memory",
    "arguments = $(n) $(x)\nqueue n, x from (\n1, two words\n2 three more words\n)",
    "arguments = $(a) $(b) $(c)\nqueue a, b, c from (\n1 2, 3\n)",
    "queue arguments in 1, 2",
    "queue arguments from [1:] marked.csv",
    "output = $Fdb(d).out\nerror = $(d)job.err\nqueue d in a/, b/",
    '+GPUJobLength = "short"\n+WantFlocking = true\n+Hours = 2\nMY.Cores = RequestCpus',
    "+Peak = MemoryUsage\n+Later = undefined",
    "periodic_release = HoldReasonCode == 34 && NumJobStarts < 5",
    "environment = \"A=4 LD_LIBRARY_PATH=$ENV(LD_LIBRARY_PATH) B='x y=z' C=a;b\"",
    "environment = A=1;B=two words",
    'request_cpus = 4\nenvironment = "OMP_NUM_THREADS=4 TOKEN_FILE=t"',
    'environment = "OMP_NUM_THREADS=$(request_cpus)"\nrequest_cpus = 8',
    "getenv = PATH, HOME",
    "getenv = false",
    "output = o.$(Process)\nerror = o.$(Process)\nlog = shared.log\nqueue 10",
    "output = /dev/null\nqueue 10",
    "initialdir = $(d)\noutput = o\nqueue d in a, b",
    'transfer_output_files = r.csv\ntransfer_output_remaps = "r.csv = r.$(Process).csv"\nqueue 3',
    "executable = /bin/sh\narguments = \"-c 'echo $HOME > b.txt; ls *.txt | wc'\"",
    "arguments = \"'>' --colour #ff0000 --pattern *.txt\"",
    "arguments = --cut pt>20 it's $$(OpSys)",
    "executable = /bin/sh\narguments = run.sh\ntransfer_input_files = run.sh",
    "executable = /opt/only/on/nodes\ntransfer_executable = false",
    "transfer_input_files = données.txt, a, b/, https://example.org/x.tar, \\\n  in.0",
    "transfer_input_files = in.0\ntransfer_input_files = $(transfer_input_files), in.1",
    "transfer_input_files = a/data.txt, b/data.txt\npreserve_relative_paths = true",
    "input = in.$(Process)\noutput = $Fn(input).$INT(Process,%03d)\nqueue 2",
    "arguments = $(seed:1) $(DOLLAR)",
    "max_idle = 100\noutput = o.$(Process)\nqueue 25000",
    "n = 3\nqueue $(n)",
    "arguments = $(a) $(b)\nqueue a, b from (\n  # comment\n  1, x\n  include, y z\n)",
    "queue arguments from list.txt",
    "input = $(f)\nqueue f matching files in.*",
    "arguments = $(Item)\nqueue in [1:] (a b c)",
    "include : common.inc\ninclude ifexist : nope.inc\narguments = $(flavour)",
    "arguments = a\nif defined more\n  arguments = $(more)\nendif",
    "description @=end\n  queue of work\n@end\nqueue",
    "universe = container\ncontainer_image = docker://debian:13",
    "universe = java\nexecutable = bare.sh\narguments = Main",
    "use_oauth_services = box",
    "executable = /afs/x.org/run.sh\ntransfer_executable = false\nsend_credential = true",
    "queue\n\n# the end",
    "requirements = CUDACapability =?= undefined && !(TotalGPUs > 0)",
    "on_exit_remove = ExitCode =!= SuccessCheckpointExitCode",
    "arguments = --url https://example.org/v1#part --title L\u2019\u00e9t\u00e9",
    "transfer_input_files = in.0, a/../in.0",
    'environment = "MAX_TOKEN=512 EOS_TOKEN=end ACCESS_TOKEN=/run/token"',
    "arguments = $(a) $(b)\nqueue a, b from [1:] t.csv",
    "arguments = $(a) $(b)\nqueue a, b from (\nliver, low\nheart, high\n)",
    "arguments = $ENV(UNSET_HERE:1)",
    "request_memory = Big ? 4096 : 2048\n+Big = true",
    "request_memory = max({2048, MemoryUsage})\nrequest_cpus = TARGET.Cpus",
    "request_gpus = size(AvailableGPUs) > 0 ? 1 : 0",
    "deferral_time = $(SUBMIT_TIME) + 3600",
    "output = o.$$([ProcId])\nqueue 2",
]
FAULTY = """\
# A sweep
executable = run.sh
request_memory = 8
transfer_input_files = données.txt, nope.txt
output = test.out
queue 3
"""
SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "tabs": lambda text: text.replace(" = ", "\t=\t").replace("\n", " \t\n\t"),
    "tight": lambda text: text.replace(" = ", "="),
    "case": lambda text: text.replace("request_memory", "Request_MEMORY").replace("queue", "QUEUE"),
    "no final newline": str.rstrip,
    "continued": lambda text: text.replace("queue 3", "queue \\\n# how many \\\n  3"),
    "comment that ends in a backslash": lambda text: text.replace("A sweep", "C:\\sweep\\"),
}


def alarms(findings):
    return [finding for finding in findings if finding.severity != "note"]


@pytest.mark.parametrize("lines", CORRECT)
def test_a_correct_file_is_clean(check, lines):
    assert check(lines) == []


@pytest.mark.parametrize(
    "path", sorted([*EXAMPLES.rglob("*.sub"), *EXAMPLES.rglob("*.dag")]), ids=lambda p: p.name
)
def test_the_examples_are_clean(checker, path):
    assert alarms(checker.file(path)) == []


@pytest.mark.parametrize("way", SAVED)
def test_how_a_file_was_saved_changes_nothing(check, way):
    clean = check(FAULTY.encode())
    assert [finding.line for finding in clean] == [3, 4, 5]
    assert check(SAVED[way](FAULTY).encode()) == clean


def test_a_byte_order_mark_is_named_and_the_rest_is_still_checked(check):
    mark, *rest = check(FAULTY.encode("utf-8-sig"))
    assert (mark.id, mark.line, rest) == ("byte-order-mark", 1, check(FAULTY.encode()))
    assert "UTF-16 byte-order mark" in check(FAULTY.encode("utf-16"))[0].message


def test_accents_in_names_are_found_in_an_ascii_locale(project):
    (project / "job.sub").write_bytes("executable = run.sh\ninput = données.txt\nqueue\n".encode())
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "nothing wrong" in roost("check", "job.sub", cwd=project, env=ascii_only).stderr


def test_names_that_are_not_utf8_are_taken_as_they_stand(check, project):
    (project / "caf\udce9.txt").touch()
    assert check("executable = run.sh\n# café\ninput = café.txt\nqueue\n".encode("latin-1")) == []


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"\x7fELF\0\1", "binary"),
        (b"x = y\n" * 3_000_000, "too large"),
        (b"x = y\n" * 30_000, "20,000 statements"),
        (b"executable = run.sh\rqueue\r", "carriage return"),
        (b"", "No 'executable'"),
        (b"include : job.sub\n", "includes itself"),
        (b"executable = run.sh\nif false\nqueue\n", "endif"),
        (b"executable = run.sh\nqueue x from (\n a\n", "closing brace"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_submit_file_gets_one_clear_error(check, content, words):
    (finding,) = check(content)
    assert finding.severity == "error"
    assert words in finding.message


@pytest.mark.parametrize(
    "lines",
    [
        "include command : /usr/bin/touch ran",
        "INCLUDE : /usr/bin/touch ran |",
        "@include command into cache : /usr/bin/touch ran",
        "what = /usr/bin/touch ran |\ninclude : $(what)",
        "inc\\\nlude command : /usr/bin/touch ran",
        "include : runs.inc",
        "input = $(x)\nqueue x from /usr/bin/touch ran |",
        "bar = |\ninput = $(x)\nqueue x from /usr/bin/touch ran $(bar)",
        "how = from /usr/bin/touch ran |\ninput = $(Item)\nqueue $(how)",
        "input = $(x)\niterate x from /usr/bin/touch ran |",
        "input = $(x)\nqueue x from -",
    ],
)
def test_a_command_that_the_file_names_is_not_run(check, project, lines):
    (project / "runs.inc").write_text("include command : /usr/bin/touch ran\n")
    findings = check(lines)
    assert not (project / "ran").exists()
    assert [f.id for f in findings if f.id != "several-queues"] == ["command-not-run"]


@pytest.mark.parametrize(
    "lines",
    [
        "if false\nx @=end\nendif\ninclude command : /usr/bin/touch ran\nif false\n@end\nendif",
        "if false\nqueue x from (\nendif\ninclude command : /usr/bin/touch ran\n)",
        "bar = |\nqueue x from /usr/bin/touch ran $(DOLLAR)(bar)",
        "inc\\\\\n\nlude command : /usr/bin/touch ran",
    ],
)
def test_nor_is_one_where_htcondor_would_read_the_lines_differently(check, project, lines):
    check(lines)
    assert not (project / "ran").exists()


def test_fewer_jobs_are_made_when_each_is_sent_a_large_directory(checker, project):
    for number in range(2000):
        (project / "a" / str(number)).touch()
    text = Source("job.sub", "executable = run.sh\nfiles = a\ntransfer_input_files = $(files)\nqueue 1000\n")
    facts, findings = gather(text, DryRun(checker.client, project), checker.site)
    assert (facts.total, len(facts.jobs), findings) == (1000, 49, [])


def test_checking_writes_nothing(check, project):
    (project / "old.out").write_text("results")
    before = set(project.rglob("*"))
    check("output = old.out\nerror = new.err\nlog = logs/new.log")
    assert set(project.rglob("*")) - before == {project / "job.sub"}
    assert (project / "old.out").read_text() == "results"


def test_a_macro_from_the_command_line_is_only_noted(check):
    findings = check("input = $(sample).txt\nrequest_memory = $(gigabytes)GB")
    assert [(f.id, f.severity) for f in findings] == [("undefined-macro", "note")] * 2


def test_a_dag_gives_its_nodes_their_macros_and_inputs(checker, project):
    (project / "step.sub").write_text("executable = $(program)\ninput = made-earlier.txt\nqueue\n")
    (project / "flow.dag").write_text('JOB A step.sub\nVARS A program="run.sh"\nJOB B gone.sub\n')
    assert alarms(checker.file(Path("step.sub"))) == []
    assert [(f.file, f.line) for f in alarms(checker.file(Path("flow.dag")))] == [("flow.dag", 3)]


def test_a_file_is_checked_from_the_directory_that_has_its_inputs(checker, project):
    (project / "a/job.sub").write_text("executable = /bin/cat\ninput = data.txt\nqueue\n")
    assert [f.id for f in checker.file(Path("a/job.sub"))] == ["other-directory"]


def test_a_pool_that_does_not_answer_is_only_noted(project):
    settings = "COLLECTOR_HOST = 127.0.0.1:1\nNETWORK_HOSTNAME = localhost\nNETWORK_INTERFACE = 127.0.0.1\n"
    (project / "config").write_text(settings)
    (project / "job.sub").write_text("executable = run.sh\nqueue\n")
    said = roost("check", "job.sub", cwd=project, env={"CONDOR_CONFIG": str(project / "config")}).stdout
    assert "[pool-not-asked]" in said and ".. " not in said
