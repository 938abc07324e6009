"""Hosts that are not as roost left them: files changed by hand, and another version of HTCondor."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from roost.model.finding import Finding, Rule, Severity
from roost.places.place import Target
from roost.places.report import NodeReport
from roost.units import some_of

EDITED = Rule("host-file-edited", Severity.WARNING, "A file that roost wrote on a host has been changed.")
FOREIGN = Rule(
    "host-foreign-config",
    Severity.NOTE,
    "A host has HTCondor configuration from neither roost nor a package.",
)
VERSION = Rule("host-version-differs", Severity.NOTE, "A host has another HTCondor than most of the pool.")
NOT_COMPARED = Rule("host-not-compared", Severity.NOTE, "A host's files could not be looked at over ssh.")

_LEGEND = "Lines with - are the host's, and those with + the original's."
_KINDS = {
    "drift": (EDITED, "`roost up` undoes it. To keep it, put it in the pool file first."),
    "foreign": (FOREIGN, "`roost up` leaves it. Move it into the pool file, so that it is checked and kept."),
    "skew": (VERSION, "Upgrade the packages to one version; `htcondor.series` chooses among series."),
}


def with_versions_compared(plans: Mapping[Target, NodeReport]) -> dict[Target, NodeReport]:
    """Adds a diff to the plan of each host whose version is not the commonest, or else the first host's."""
    versions = {
        target: found[0]
        for target, plan in plans.items()
        if (found := re.match(r"\d+(\.\d+)+", "".join(plan.said("version"))))
    }
    compared = dict(plans)
    for usual, _ in Counter(versions.values()).most_common(1):
        for target, version in versions.items():
            if version != usual:
                lines = ("skew: HTCondor differs from that of most hosts", f"    -{version}", f"    +{usual}")
                compared[target] = replace(plans[target], lines=(*plans[target].lines, *lines))
    return compared


def findings(plans: Mapping[Target, NodeReport]) -> Iterator[Finding]:
    """Hosts with the same drift share one."""
    alike, silent = defaultdict(list), defaultdict(list)
    for target, plan in with_versions_compared(plans).items():
        if plan.error:
            silent[plan.error.message.partition(" (")[0], plan.error.fix].append(target.name)
        for kind in _KINDS:
            for passage in plan.passages(kind):
                alike[kind, passage].append(target.name)
    for (kind, (heading, *diff)), names in alike.items():
        rule, fix = _KINDS[kind]
        legend = [_LEGEND] * (kind != "skew" and any(line.startswith(("-", "+")) for line in diff))
        yield rule(f"On {some_of(names)}, {heading}.", fix, evidence=(*diff, *legend))
    for (problem, advice), names in silent.items():
        message = f"The files of {some_of(names)} were not compared: {problem}."
        yield NOT_COMPARED(message, advice or "`roost up --dry-run` says more.")
