"""The reference page of findings, which `make docs` writes."""

from roost.doctor.rules import by_module
from roost.providers.kinds import KINDS

_INTRODUCTION = """\
# Findings

Every finding of `roost check`, `roost why` and `roost doctor` has an id, which later releases keep.
[Finding out what is wrong](../how-to/troubleshoot.md) shows them in use, and how to silence one.

An `error` makes the command exit with 1. The severity here is the usual one: a few findings are milder
where they do no harm, such as `several-queues` under an HTCondor that still accepts it.

This page is made from the code by `make docs`.
"""
# The first prefix that a rule's module has decides its section.
_SECTIONS: dict[tuple[str, ...], str] = {
    ("roost.doctor.source",): "Any file",
    ("roost.doctor.submit", "roost.app.check"): "Submit files",
    ("roost.doctor.mismatch",): "Jobs that no node can run",
    ("roost.doctor.sandbox",): "What a job is not given, or does not bring back",
    ("roost.doctor.why.node",): "Nodes",
    ("roost.doctor.why",): "Jobs that wait, are held or restart",
    ("roost.grid",): "Grid gateways",
    **{(home,): f"The `{kind}` provider" for kind, home in KINDS.items()},
    ("roost",): "Hosts, settings and pools",
}


def markdown() -> str:
    rows: dict[str, list[str]] = {title: [] for title in _SECTIONS.values()}
    for module, rules in by_module().items():
        title = next(title for prefixes, title in _SECTIONS.items() if module.startswith(prefixes))
        rows[title] += [
            f"| `{rule.id}` | {rule.severity} | {rule.summary.replace('|', '&#124;')} |" for rule in rules
        ]
    sections = (
        "\n".join([f"## {title}", "", "| Id | Severity | Means |", "|---|---|---|", *sorted(lines), ""])
        for title, lines in rows.items()
        if lines
    )
    return "\n".join([_INTRODUCTION, *sections])
