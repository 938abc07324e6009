import re
from pathlib import Path

import roost
from roost.doctor import rules

ALL = [rule for found in rules.by_module().values() for rule in found]


def test_ids_are_unique_and_plain():
    ids = [rule.id for rule in ALL]
    assert sorted(ids) == sorted(set(ids))
    assert [each for each in ids if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", each)] == []


def test_no_rule_is_defined_where_the_list_would_miss_it():
    sources = (path.read_text() for path in Path(roost.__file__).parent.rglob("*.py"))
    assert sum(len(re.findall(r"\bRule\(", text)) for text in sources) == len(ALL)


def test_a_comment_silences_an_id_for_its_file(check):
    findings = check(
        "getenv = true\n#  Roost: ignore memory-unit, getenv-all\nrequest_memory = 8\nrequest_disk = 1"
    )
    assert [finding.id for finding in rules.silence(findings, [])] == ["disk-unit"]
    assert rules.silence(findings, ["DISK-UNIT,afs-path"]) == []
