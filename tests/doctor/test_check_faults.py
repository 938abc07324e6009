"""Each fault gives one finding, on its line, that says the right thing."""

import pytest

from roost.doctor.submit.check import Checker
from roost.doctor.submit.facts import SubmitHost

# The lines, from line 3; the finding; its line; words of the message or the fix.
FAULTS = [
    ("request_memory = 8000000000", "memory-unit", 3, "counts in MiB"),
    ("request_memory = 8000000000", "memory-unit", 3, "request_memory = 8GB"),
    ("request_memory = 8", "memory-unit", 3, "8 is 8 MiB. Give the unit: `request_memory = 8GB`"),
    ("RequestMemory=1.5", "memory-unit", 3, "1.5GB"),
    ("request_memory = 4 * 1024 * 1024", "memory-unit", 3, "4GB"),
    ("request_memory = $(m)\nqueue m in 2GB, 16", "memory-unit", 3, "16 is 16 MiB"),
    ("request_gpus = 1\ngpus_minimum_memory = 16", "memory-unit", 4, "16GB"),
    ("request_disk = 1024", "disk-unit", 3, "counts in KiB, so 1024 is 1 MiB"),
    ("request_disk = 20", "disk-unit", 3, "20GB"),
    ("request_disk = 10000000000", "disk-unit", 3, "10GB"),
    ("request_cpus = 0.5", "bad-count", 3, "0.5"),
    ("request_cpus = four", "bare-word", 3, "four"),
    ("requirements = OpSysAndVer == Debian12", "bare-word", 3, 'OpSysAndVer == "Debian12"'),
    ("requirements = (TARGET.Arch =?= X86_64) && HasAVX", "bare-word", 3, '"X86_64"'),
    ("requirements = Machine != node1.example.org", "bare-word", 3, '"node1.example.org"'),
    ("requirements = OpSys == 'LINUX'", "bare-word", 3, '== "LINUX"'),
    ("requirements = LINUX == OpSys", "bare-word", 3, '"LINUX" =='),
    ("os = Debian12\nrequirements = OpSysAndVer == $(os)", "bare-word", 4, '"$(os)"'),
    ("rank = Site == cern", "bare-word", 3, '"cern"'),
    ("+GPUJobLength = short", "bare-word", 3, '+GPUJobLength = "short"'),
    ("MY.ProjectName = deep-sky", "bare-word", 3, '"deep-sky"'),
    ("+AccountingGroup = group_a.ada", "bare-word", 3, '"group_a.ada"'),
    ("+WantFlocking = yes", "bare-word", 3, "+WantFlocking = true"),
    ("+Sample = $(s)\nqueue s in liver", "bare-word", 3, '"$(s)"'),
    ("environment = A=4;LD_LIBRARY_PATH=${LD_LIBRARY_PATH}", "shell-variable", 3, "$ENV(LD_LIBRARY_PATH)"),
    ('environment = "PATH=/opt/bin:$PATH"', "shell-variable", 3, "$ENV(PATH)"),
    ("arguments = $HOME/data", "shell-variable", 3, "$ENV(HOME)"),
    ("arguments = ~/data", "shell-variable", 3, "$ENV(HOME)"),
    ("output = out.$Process", "shell-variable", 3, "$(Process)"),
    ("output = slurm-%j.out", "shell-variable", 3, "$(Cluster)"),
    ("environment = A=1 B=2", "wrong-quoting", 3, "A space"),
    ('environment = "A=1;B=2"', "wrong-quoting", 3, "A semicolon"),
    ("arguments = --name 'two words'", "wrong-quoting", 3, "3 arguments"),
    ('output = "job.out"', "wrong-quoting", 3, "output = job.out"),
    ('environment = "OMP_NUM_THREADS=4"', "threads-exceed-cpus", 3, "4 threads, but the job gets 1 core"),
    ("request_cpus = 2\nenvironment = MKL_NUM_THREADS=8", "threads-exceed-cpus", 4, "request_cpus = 8"),
    ("arguments = --threads 16 x", "threads-exceed-cpus", 3, "16 threads"),
    ("requirements = CUDACapability >= 7.5", "gpu-not-requested", 3, "gpus_minimum_capability"),
    (
        "output = test.output\nlog = shared.log\nqueue 10",
        "shared-output",
        3,
        "9 of them is lost. Add $(Process)",
    ),
    ("error = $(Cluster).err\nqueue 2", "shared-output", 3, "error = $(Cluster).$(Process).err"),
    ("output = $(x).out\nqueue 2 x in a, b", "shared-output", 3, "$(Process)"),
    ("arguments = $(x)\nstdout = o\nqueue x from list.txt", "shared-output", 4, "2 jobs"),
    ("transfer_output_files = r.csv\nqueue 3", "shared-output", 3, "transfer_output_remaps"),
    ("output = o\nmax_idle = 5\nqueue 1000000000", "shared-output", 3, "999,999,999"),
    ("output = job.log\nlog = job.log", "file-clash", 3, "both `output` and `log`"),
    ("input = in.0\noutput = in.0", "file-clash", 4, "`input`"),
    ("transfer_input_files = a/data.txt, b/data.txt", "file-clash", 3, "preserve_relative_paths"),
    ("output = simple.\\$(Process).out", "stray-backslash", 3, "output = simple.$(Process).out"),
    ("arguments = \\$(Process)", "stray-backslash", 3, "stays in the value"),
    ("log = logs\\job.log", "stray-backslash", 3, "logs/job.log"),
    ("arguments = a > b.txt", "shell-in-arguments", 3, "3 arguments"),
    ('arguments = "a 2>&1"', "shell-in-arguments", 3, "no shell"),
    ("arguments = a | sort", "shell-in-arguments", 3, "`|`"),
    ("arguments = a && b", "shell-in-arguments", 3, "`&&`"),
    ("arguments = <in.0", "shell-in-arguments", 3, "input = FILE"),
    ("arguments = *.txt", "shell-in-arguments", 3, "queue file matching"),
    ("transfer_input_files = nope.txt", "missing-input", 3, "would be held once it is matched"),
    (
        "transfer_input_files = in.$(Process)\nqueue 5",
        "missing-input",
        3,
        "in.2 is not there (nor are 2 more)",
    ),
    ("transfer_input_files = in.*", "missing-input", 3, "Wildcards"),
    ("transfer_input_files = in.0 in.1", "missing-input", 3, "commas"),
    ("initialdir = a\ninput = in.0", "missing-input", 4, "/a."),
    ("executable = bare.sh", "bad-script", 3, "no `#!` line, so the job would be held"),
    ("executable = tool.py", "bad-script", 3, "python3"),
    ("executable = late.sh", "bad-script", 3, "after the very start"),
    ("executable = marked.sh", "bad-script", 3, "byte-order mark"),
    ("executable = relative.sh", "bad-script", 3, "full path"),
    ("executable = typo.sh", "missing-interpreter", 3, "/bin/bsh"),
    ("executable = /bin/sh\narguments = run.sh", "script-not-sent", 4, "transfer_input_files"),
    ("getenv = true", "getenv-all", 3, "secrets too"),
    ("GetEnv=YES", "getenv-all", 3, "getenv = PATH, HOME"),
    ("getenv = *", "getenv-all", 3, "history"),
    ('environment = "HF_TOKEN=hunter2"', "secret-in-job", 3, "HF_TOKEN"),
    ("queue 25000", "too-many-jobs", 3, "MAX_JOBS_PER_SUBMISSION"),
    ("queue 1000000000", "too-many-jobs", 3, "max_idle"),
    ("n = 150\nqueue $(n) * 200", "too-many-jobs", 4, "30,000"),
    ("arguments = $(x)\nqueue 10001 x from list.txt", "too-many-jobs", 4, "20,002"),
    ("queue 0", "no-jobs", 3, "no jobs"),
    ("arguments = $(f)\nqueue f matching *.none", "no-jobs", 4, "no jobs"),
    ("arguments = 1\nqueue\narguments = 2\nQueue", "several-queues", 6, "--fix"),
    ("queue\nrequest_cpus = 4", "after-queue", 4, "Move it above"),
    ("arguments = 1  # the seed", "comment-in-value", 3, "part of the value"),
    ("arguments = \u201ca b\u201d", "typographic-character", 3, "U+201C"),
    ("arguments = \u2013v", "typographic-character", 3, "en dash"),
    ("transfer_input_files = in.0\ntransfer_input_files = in.1", "overridden-line", 4, "line 3"),
    ("arguments = $(Proces)", "misspelt-macro", 3, "$(Process)"),
    ("arguments = $(HOME)/x", "misspelt-macro", 3, "$ENV(HOME)"),
    ("a = $(b)\nb = $(a)\narguments = $(a)", "macro-loop", 3, "a -> b -> a"),
    ("include : nope.inc", "bad-include", 3, "nope.inc"),
    ("request_memory = 8e9", "memory-unit", 3, "8GB"),
    ("request_memory = (8)", "memory-unit", 3, "8GB"),
    ("+RequestMemory = 8", "memory-unit", 3, "8GB"),
    ("request_memory = 1GB\nretry_request_memory = 4", "memory-unit", 4, "retry_request_memory = 4GB"),
    ("request_memory = 2,048", "bad-count", 3, "is 2, with no unit. Write `request_memory = 2048`"),
    ("request_memory = 1,5GB", "bad-count", 3, "1.5GB"),
    ('request_memory = "2GB"', "request-not-a-number", 3, "`request_memory = 2GB`"),
    ("request_memory = 2GiB", "submit-refused", 3, "Write GB"),
    ("requirements = regexp(node, Machine)", "bare-word", 3, 'regexp("node"'),
    ("periodic_remove = JobStatus == HELD", "bare-word", 3, "JobStatus == 5"),
    ('environment = "HERE=`pwd`"', "shell-variable", 3, "No shell runs"),
    ('environment = "HOME=~"', "shell-variable", 3, "$ENV(HOME)"),
    ('environment = "HERE=$(pwd)/x"', "misspelt-macro", 3, "$ENV(PWD)"),
    ("environment = SEED = 4", "wrong-quoting", 3, "SEED is not set"),
    ('environment = "NUM_THREADS=4"', "threads-exceed-cpus", 3, "4 threads"),
    ('environment = "TF_NUM_INTRAOP_THREADS=8"', "threads-exceed-cpus", 3, "8 threads"),
    ('environment = "LIB=/afs/x.org/user/ada/lib"', "afs-path", 3, "no AFS token"),
    ("arguments = a>b.txt", "shell-in-arguments", 3, "output = FILE"),
    ("arguments = a; rm b", "shell-in-arguments", 3, "`a;`"),
    ("arguments = a|sort", "shell-in-arguments", 3, "no shell"),
    ("transfer_output_files = *.txt", "shell-in-arguments", 3, "Wildcards"),
    ("output = o.$$(Process)", "misspelt-macro", 3, "one dollar sign"),
    ("output = o.${Process}\nqueue 3", "shell-variable", 3, "$(Process)"),
    ("initialdir = $(d)\noutput = ../o\nqueue d in a b", "shared-output", 4, "2 jobs"),
    ("container_image = nope.sif", "missing-input", 3, "nope.sif"),
    ("universe = java\narguments = Main\njar_files = nope.jar", "missing-input", 5, "nope.jar"),
    ("getenv = PATH, *", "getenv-all", 3, "secrets too"),
    ("all = true\ngetenv = $(all)", "getenv-all", 4, "secrets too"),
    ("transfer_input_files = s3://bucket/key", "submit-refused", 3, "key_file"),
    (
        "name = gone\ncontainer_image = ./$(name).sif\ntransfer_input_files = in.0",
        "missing-input",
        4,
        "gone.sif",
    ),
    (
        "x509userproxy = $ENV(UNSET_HERE)",
        "unset-variable",
        3,
        "UNSET_HERE is unset in this shell, so there is no proxy",
    ),
    ("transfer_input_files = $ENV(UNSET_HERE)/in.0", "unset-variable", 3, "export UNSET_HERE"),
    ("request_memory = Unset ? 4096 : 2048", "request-not-a-number", 3, "`Unset` is not set"),
    ("request_disk = ifThenElse(MY.Big, 2, 1) * 1000000", "request-not-a-number", 3, "`Big` is not set"),
    ("request_memory = MemoryUsage * 2", "request-not-a-number", 3, "(MemoryUsage ?: VALUE)"),
    ("initialdir = a\ntransfer_input_files = list.txt", "missing-input", 4, "Did you mean ../list.txt?"),
    ("transfer_input_files = lsit.txt", "missing-input", 3, "Did you mean list.txt?"),
    ("transfer_input_files = donn%C3%A9es.txt", "missing-input", 3, "Did you mean données.txt?"),
    ("transfer_input_files = A/data.txt", "missing-input", 3, "Did you mean a/data.txt?"),
    ("periodic_remove = MaxWallTimeMins * 60 < time() - QDate", "undefined-in-policy", 3, "+MaxWallTimeMins"),
    (
        'stream_output = true\noutput = o\ntransfer_output_remaps = "o = a/o"',
        "remap-ignored",
        5,
        "`output = a/o`",
    ),
    ("machine_count = 8", "unused-line", 3, "`request_cpus = 8`"),
    ("deferral_time = 99999999999999999", "bad-deferral-time", 3, "never starts"),
    ("deferral_time = 3600", "bad-deferral-time", 3, "is past"),
    ("arguments = $(a) $(b)\nqueue a,b from t.csv", "header-row", 4, "`queue a, b from [1:] t.csv`"),
    ("arguments = $(x) $(y)\nqueue x,y from (\nName, Seed\nliver, 1\n)", "header-row", 4, "`Name, Seed`"),
    # What condor_submit itself says is passed on, with its line.
    ("executable = windows.sh", "submit-refused", 3, "CRLF"),
    ("executable = nope", "submit-refused", 3, "xecutable file nope"),
    ("executable = python tool.py", "submit-refused", 3, "arguments = tool.py"),
    ('arguments = "a', "submit-refused", 3, "Unterminated double-quote"),
    ("request_memory = 2 gigs", "submit-refused", 3, "Parse error"),
    ('requirements = OpSys = "LINUX"', "submit-refused", 3, "compare with =="),
    ("arguments = $(x) $(n)\nqueue x, n from (\nin.0, 1\nin.0 in.1, 2\n)", "row-split", 4, "x is only in.0"),
    ('arguments = $(n)\n+X = "$(x)"\nqueue x, n from (\nNew York, 1\n)', "row-split", 5, "the last column"),
    ("output = $(Process).out\nqueue output in x, y", "variable-taken", 4, "replaces line 3"),
    ("output = $(d).out\nqueue d in a/, b/", "hidden-output", 3, "`output = $Fdb(d).out`"),
    (
        'output_destination = file:///r/\ntransfer_output_remaps = "a = b"',
        "remap-ignored",
        4,
        "as it is called",
    ),
    ("executable = /bin/slep", "submit-refused", 3, "Mend the path"),
    ("arguments = $(x)\nqueue x from marked.csv", "byte-order-mark", 4, "Save marked.csv"),
    ("universe = vanila", "submit-refused", 3, "Did you mean vanilla?"),
    ("universe = standard", "submit-refused", 3, "vanilla"),
    ("initialdir = nope", "submit-refused", 3, "No such directory"),
    ("request memory = 2GB", "submit-refused", 3, "`request_memory`"),
    ("when_to_transfer_output = sometimes", "submit-refused", 3, "invalid value"),
    ("queue ten", "submit-refused", 3, "whole number"),
    ("queue 99999999999", "submit-refused", 3, "whole number"),
    ("queue x from nope.txt", "submit-refused", 3, "nope.txt"),
    ("request_cpu = 2", "submit-warning", 3, "request_cpus"),
    ("reqest_memory = 2GB", "unused-line", 3, "`request_memory`"),
    ("memory = 2GB", "unused-line", 3, "`request_memory`"),
    ("gpus_minimum_capability = 7.5", "unused-line", 3, "request_gpus = 1"),
]


@pytest.mark.parametrize(("lines", "rule", "line", "words"), FAULTS, ids=[row[0] for row in FAULTS])
def test_a_fault_is_named_on_its_line(check, lines, rule, line, words):
    findings = check(lines)
    assert [(f.id, f.file, f.line) for f in findings] == [(rule, "job.sub", line)]
    assert findings[0].severity in ("error", "warning")
    assert words in f"{findings[0].message} {findings[0].fix}"


def test_a_refused_line_does_not_hide_the_others(check):
    findings = check("executable = nope\nrequest_disk = lots of it\nrequest_memory = 8\noutput = o\nqueue 2")
    assert [(f.id, f.line) for f in findings] == [
        ("submit-refused", 3),
        ("submit-refused", 4),
        ("memory-unit", 5),
        ("shared-output", 6),
    ]


def test_a_fault_in_an_included_file_is_placed_there(check):
    (finding,) = check("name = faulty\ninclude : $(name).inc")
    assert (finding.id, finding.file, finding.line) == ("memory-unit", "faulty.inc", 2)


def test_only_the_branch_in_force_is_judged(check):
    findings = check("if defined big\nrequest_memory = 64\nelse\nrequest_memory = 8\nendif")
    assert [(f.id, f.line) for f in findings] == [("memory-unit", 6)]


def test_afs_gets_the_acl_lines_with_the_parents(check):
    findings = check("executable = /afs/x.org/user/ada/run.sh\noutput = /afs/x.org/user/ada/out/o.txt")
    assert [(f.id, f.line) for f in findings] == [("afs-path", 3), ("afs-path", 4)]
    read, written = findings
    assert "no AFS token" in read.message
    assert read.fix.splitlines()[1:] == [
        "fs setacl -dir /afs/x.org/user -acl system:anyuser l",
        "fs setacl -dir /afs/x.org/user/ada -acl system:anyuser rl",
    ]
    assert written.fix.endswith("/afs/x.org/user/ada/out -acl system:anyuser rlidwk")


def test_a_link_into_afs_is_followed(check, project):
    (project / "linked").symlink_to("/afs/x.org/data/set.txt")
    assert [(f.id, f.line) for f in check("transfer_input_files = linked")] == [("afs-path", 3)]


@pytest.mark.parametrize("line", ["transfer_input_files = a/data.txt", "output = a/o.txt"])
def test_a_directory_that_is_closed_to_the_user(check, project, line):
    (project / "a").chmod(0o000)
    try:
        assert [(f.id, f.line) for f in check(line)] == [("file-closed", 3)]
    finally:
        (project / "a").chmod(0o755)


def test_a_private_directory_is_closed_to_jobs_that_run_as_nobody(checker, project):
    project.chmod(0o700)
    (project / "job.sub").write_text("executable = run.sh\nshould_transfer_files = no\nqueue\n")
    strict = Checker(checker.client, SubmitHost(checker.site.version, runs_as_nobody=True))
    assert checker.file(project / "job.sub") == []
    assert "nobody" in strict.file(project / "job.sub")[0].message


def test_older_releases_do_not_make_an_output_directory(checker, project):
    (project / "job.sub").write_text("executable = run.sh\noutput = results/o\nqueue\n")
    (finding,) = Checker(checker.client, SubmitHost((23, 9, 6))).file(project / "job.sub")
    assert (finding.id, finding.fix) == ("missing-directory", f"mkdir -p {project}/results")


def test_inputs_larger_than_the_disk_request(check, project):
    (project / "big").write_bytes(b"x" * 3 * 2**20)
    assert [f.id for f in check("transfer_input_files = big\nrequest_disk = 2MB")] == ["inputs-exceed-disk"]


@pytest.mark.parametrize("name", ["a/big", "a"])
def test_one_large_file_for_a_thousand_jobs(check, project, name):
    with (project / "a/big").open("wb") as file:
        file.truncate(2**30)
    (finding,) = check(f"transfer_input_files = {name}\nqueue 1000")
    assert (finding.id, finding.line) == ("repeated-transfer", 3)
    assert "1 GiB: 1,000 GiB in all" in finding.message.replace("1000", "1,000") and "share" in finding.fix
    assert check(f"transfer_input_files = {name}\nqueue 3") == []


def test_what_lies_inside_a_directory_that_is_sent(check, project):
    (project / "a/link").symlink_to("../b")
    for number in range(1000):
        (project / "b" / str(number)).touch()
    assert [f.id for f in check("transfer_input_files = a")] == ["linked-directory"]
    assert "1,001 files" in check("transfer_input_files = b\nqueue 200")[0].message


def test_a_secret_is_never_printed(check):
    assert "hunter2" not in repr(check('environment = "DB_PASSWORD=hunter2"'))
