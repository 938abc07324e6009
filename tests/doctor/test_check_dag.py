"""`check` on DAG files."""

from pathlib import Path

import pytest

from roost.doctor import dag_file, source
from roost.doctor.submit import dag
from tests.doctor.jobs import said

STEPS = {
    "a.sub": "executable = run.sh\nqueue\n",
    "sized.sub": "executable = run.sh\nrequest_memory = $(memory)\nqueue\n",
    "listed.sub": "executable = run.sh\ninput = $(name)\nqueue name from made.txt\n",
    "matched.sub": "executable = made.sh\ninput = $(name)\nqueue name matching *.made\n",
    "more.inc": "JOB C a.sub\nPARENT B CHILD C\n",
}
TWO = "JOB A a.sub\nJOB B a.sub\n"
FAULTS = [
    (TWO + "PARENT A CHILD B\nparent B child A", "dag-cycle", 4, "in a cycle"),
    (TWO + "JOB Z a.sub\nINCLUDE more.inc\nPARENT Z C \\\n CHILD B", "dag-cycle", 5, "C -> B"),
    (TWO + "PARENT A CHILD A", "dag-cycle", 3, "A -> A"),
    ("JOB first a.sub\nJOB second a.sub\nPARENT first CHILD secnd", "dag-refused", 3, "Did you mean second?"),
    (TWO + 'VARS Q x="1"', "dag-refused", 3, "undefined node Q"),
    ("JOB a+b a.sub", "dag-refused", 1, "Take the + out"),
    (TWO + "RETRYY A 3", "dag-refused", 3, "Did you mean RETRY?"),
    (TWO + "JOB A a.sub", "dag-refused", 3, "already defined"),
    ("JOB step_$(Cluster) a.sub", "dag-macro-in-name", 1, "a plain name"),
    (TWO + "SCRIPT PRE A true", "dag-script-unusable", 3, "PATH is not searched"),
    (TWO + "SCRIPT DEFER 1 9 POST B a.sub", "dag-script-unusable", 3, "chmod +x a.sub"),
    ("JOB A {\n executable = run.sh\n request_memory = 8\n}", "memory-unit", 3, "8GB"),
    (
        "SUBMIT-DESCRIPTION d @=end\nexecutable = run.sh\nrequest_disk = 8\n@end\nJOB A d",
        "disk-unit",
        3,
        "8GB",
    ),
    ("JOB A listed.sub", "submit-refused", 3, "made.txt"),
]


@pytest.fixture
def check_dag(checker, project):
    def run(text):
        for name, content in {**STEPS, "flow.dag": f"{text}\n"}.items():
            (project / name).write_bytes(content.encode())
        return checker.file(Path("flow.dag"))

    return run


@pytest.mark.parametrize(("text", "rule", "line", "words"), FAULTS, ids=[row[3] for row in FAULTS])
def test_a_fault_is_named_on_its_line(check_dag, text, rule, line, words):
    (finding,) = check_dag(text)
    assert (finding.id, finding.line, finding.severity != "note") == (rule, line, True)
    assert words in said(finding)


def test_line_ends_and_case_change_nothing(check_dag):
    text = FAULTS[1][0]
    assert check_dag(text.replace("\n", "\r\n").replace("JOB", "job")) == check_dag(text)


def test_every_nodes_vars_are_checked(check_dag, monkeypatch):
    monkeypatch.setattr(dag, "MOST_NODES", 4)
    sizes = [*(f"{n}GB" for n in range(10, 99)), "8"]
    fault, rest = check_dag(
        "\n".join(f'JOB n{i} sized.sub\nVARS n{i} memory="{size}"' for i, size in enumerate(sizes))
    )
    assert (fault.id, fault.file, fault.evidence) == (
        "memory-unit",
        "sized.sub",
        ("For node n89 (VARS at flow.dag:180).",),
    )
    assert (rest.id, "86 more were not" in rest.message) == ("dag-partly-checked", True)


@pytest.mark.parametrize(
    "before", ["SCRIPT PRE A run.sh", "SCRIPT PRE ALL_NODES run.sh", "JOB B a.sub\nPARENT B CHILD A"]
)
def test_a_list_that_an_earlier_step_writes_is_no_fault(check_dag, checker, before):
    assert check_dag(f"JOB A listed.sub\n{before}") == []
    assert checker.file(Path("listed.sub")) == []


def test_nor_is_any_other_file_that_one_may_write(check_dag):
    findings = check_dag("JOB A a.sub\nJOB B matched.sub\nJOB C made.sub\nPARENT A CHILD B C")
    assert [(f.file, f.severity) for f in findings] == [("matched.sub", "note"), ("flow.dag", "note")]


def test_without_htcondors_own_checker_the_graph_is_still_checked(project):
    text = source.Source("flow.dag", TWO + "PARENT A CHILD Z\nPARENT A CHILD A\n")
    findings = dag.faults(dag_file.read(text, Path()), Path("flow.dag"), None)
    assert [(f.id, f.line) for f in findings] == [
        ("dag-partly-checked", None),
        ("dag-refused", 3),
        ("dag-cycle", 4),
    ]
