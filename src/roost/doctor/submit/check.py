"""Puts the parts of `check` together for one file."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from roost.condor import dag_checker
from roost.condor.client import Client
from roost.condor.dry_run import DryRun
from roost.condor.submit_rules import BrokenRule
from roost.condor.unsubmitted import Verdicts
from roost.doctor import dag_file, mismatch, source
from roost.doctor.dag_file import Dag, DagNode
from roost.doctor.sandbox.user_side import UserSide
from roost.doctor.scan import brief, macros_in, scan
from roost.doctor.submit import (
    afs,
    dag,
    files,
    job_limits,
    lacking,
    lists,
    requests,
    surprises,
    syntax,
    words,
)
from roost.doctor.submit.facts import DryRunJob, SubmitFacts, SubmitHost, command_of
from roost.doctor.submit.gather import NOT_RUN, gather
from roost.model.finding import Finding, Rule, Severity
from roost.model.statements import Statement, StatementKind
from roost.units import counted

ELSEWHERE = Rule(
    "other-directory", Severity.NOTE, "A file's relative names work only from its own directory."
)
SITE_RULE = Rule(
    "site-rule", Severity.ERROR, "The job does not meet one of the schedd's submit requirements."
)

_CHECKS = (
    *syntax.CHECKS,
    *words.CHECKS,
    *requests.CHECKS,
    *files.CHECKS,
    *afs.CHECKS,
    *surprises.CHECKS,
    *lists.CHECKS,
    *job_limits.CHECKS,
)
_SUBMITS_AT_ONCE = 4
_ABSENT = re.compile(r"(?i)no such (file|directory)|does not exist|can't (open|access)")
_MOST_SHAPES = 20
# These hold whatever an unknown macro turns out to be.
_CERTAIN = {
    NOT_RUN.id,
    syntax.UNDEFINED_MACRO.id,
    syntax.MISSPELT_MACRO.id,
    words.BACKSLASH.id,
    words.GETENV.id,
}
# On one line, the first of each pair is the cause and the second only its effect.
_EXPLAINS = (
    (afs.AFS, (syntax.REFUSED, files.MISSING_INPUT, files.CLOSED, files.NO_DIRECTORY)),
    (syntax.AFTER_QUEUE, (syntax.UNUSED,)),
    (mismatch.UNKNOWN_ATTRIBUTE, (requests.NO_GPU,)),
    (syntax.WARNED, (syntax.UNUSED,)),
    (words.SHELL_VARIABLE, (files.SHARED_OUTPUT, files.MISSING_INPUT)),
    (surprises.UNSET, (syntax.REFUSED, files.MISSING_INPUT)),
    (words.BARE_WORD, (mismatch.UNKNOWN_ATTRIBUTE, mismatch.NOT_A_NUMBER, surprises.IDLE_POLICY)),
)

Matcher = Callable[[Sequence[Mapping[str, str]]], Verdicts | None]


@dataclass(frozen=True)
class Checker:
    """Finds the faults of submit files and DAG files."""

    client: Client
    site: SubmitHost
    match: Matcher = lambda ads: None
    """Compares jobs with the pool's machines, if a pool is known."""
    from_nodes: Mapping[str, str] = field(default_factory=dict)
    """The user's variables that every job gets unasked."""

    def file(self, path: Path) -> list[Finding]:
        text = source.read(path)
        if isinstance(text, Finding):
            return [text]
        if dag_file.is_dag(text):
            return self._dag(text, path)
        if user := dag.user_of(path):
            return self._step(*user, user[0].prepared())
        directory = self.directory_for(text)
        found = self._text(text, directory, None)
        if directory != Path():
            message = f"The files that it names are in {directory}, so it was checked from there."
            found.insert(0, ELSEWHERE(message, f"Submit it from {directory}.", file=text.name))
        return found

    def directory_for(self, text: source.Source) -> Path:
        """Where the file is submitted from: here, unless its names only make sense from its own directory."""
        beside = Path(text.name).parent
        if beside.resolve() == Path.cwd().resolve() or not Path(text.name).is_file():
            return Path()
        return min(Path(), beside, key=lambda directory: -_names_found(text, directory))

    def _dag(self, text: source.Source, path: Path) -> list[Finding]:
        graph = dag_file.read(text, path.parent)
        found = [*text.findings(), *dag.faults(graph, path, dag_checker.objections(self.client, path))]
        (steps, left_out), prepared = dag.to_check(graph), graph.prepared()
        with ThreadPoolExecutor(_SUBMITS_AT_ONCE) as pool:
            results = list(pool.map(lambda step: self._step(graph, step, prepared), steps))
        places: dict[tuple[object, ...], list[tuple[DagNode, Finding]]] = {}
        for step, findings in zip(steps, results, strict=True):
            for finding in findings:
                places.setdefault((finding.id, finding.severity, finding.file, finding.line), []).append(
                    (step, finding)
                )
        found += (_for_nodes(graph, alike) for alike in places.values())
        if left_out:
            message = (
                f"{counted(len(steps), 'node')} were checked, one of each kind first; "
                f"{left_out:,} more were not."
            )
            found.append(
                dag.PARTLY_CHECKED(
                    message, "To check others, put them in a DAG of their own.", file=text.name
                )
            )
        return found

    def _step(self, graph: Dag, step: DagNode, prepared: Collection[str]) -> list[Finding]:
        text = source.read(step.description) if isinstance(step.description, Path) else step.description
        assert text
        if isinstance(text, Finding):
            found = [
                step.statement.finding(source.UNREADABLE, f"{step.description}: {text.message}", text.fix)
            ]
        else:
            found = self._text(
                text, step.directory, graph.variables(step.name), prepared=step.name in prepared
            )
        if not isinstance(step.description, Path):
            found = [finding for finding in found if finding.id != syntax.NO_QUEUE.id]
        return list(_unless_written_first(found)) if step.name in prepared else found

    def _text(
        self,
        text: source.Source,
        directory: Path,
        variables: Mapping[str, str] | None,
        *,
        prepared: bool = False,
    ) -> list[Finding]:
        runner = DryRun(self.client, directory.absolute())
        facts, found = gather(text, runner, self.site, variables, prepared=prepared)
        shapes = _shapes(facts.jobs)
        if shapes and (verdicts := self.match([job.ad for job in shapes])):
            site = replace(
                self.site,
                attributes=verdicts.attributes,
                extra_commands=verdicts.extra_commands,
                largest_memory_mib=verdicts.fits[0].largest.memory_mib,
            )
            facts = replace(facts, site=site)
            for job, fit, rules in zip(shapes, verdicts.fits, verdicts.broken_rules, strict=True):
                if not job_limits.excesses(site.limits, job):  # For that, every node refuses it too.
                    found += (_placed(each, job) for each in mismatch.mismatches(fit))
                found += (_against_rule(rule, job) for rule in rules)
        side = UserSide(from_nodes=self.from_nodes)
        return judge(facts, [*text.findings(), *lacking.lacks(facts, side), *found])


def _unless_written_first(findings: Iterable[Finding]) -> Iterator[Finding]:
    for finding in findings:
        if finding.severity is Severity.ERROR and _ABSENT.search(finding.message):
            earlier = "That is no fault if an earlier step of the DAG writes it."
            yield replace(finding, severity=Severity.NOTE, evidence=(*finding.evidence, earlier))
        elif not (finding.id == NOT_RUN.id and "standard input" in finding.message):
            yield finding


def _for_nodes(graph: Dag, alike: Sequence[tuple[DagNode, Finding]]) -> Finding:
    """One finding for the nodes that have it, which names the first."""
    step, finding = alike[0]
    given = [statement for statement, _ in graph.given.get(step.name.lower(), ())]
    if not given or (finding.line == step.statement.line and finding.file == step.statement.file):
        return finding
    others = f", and {counted(len(alike) - 1, 'more node')}" if alike[1:] else ""
    where = f"For node {step.name} (VARS at {given[-1].file}:{given[-1].line}){others}."
    return replace(finding, evidence=(where, *finding.evidence))


def _names_found(text: source.Source, directory: Path) -> int:
    inputs = (s for s in scan(text)[:1000] if command_of(s) not in ("output", "error", "log"))
    names = {name for statement in inputs for name in re.findall(r"[^\s,()]+", statement.value)[:100]}
    return sum(os.path.lexists(directory / name) for name in names if name[0] != "/")


def _shapes(jobs: Iterable[DryRunJob]) -> list[DryRunJob]:
    """One job for each different thing that is asked of a node, the largest first."""
    shapes = {
        tuple(value for name, value in job.ad.items() if name.startswith(("request", "require", "gpus"))): job
        for job in jobs
        if job.runs_on_a_node
    }
    return sorted(shapes.values(), key=lambda job: -(job.number("RequestMemory") or 0))[:_MOST_SHAPES]


def _placed(each: mismatch.Mismatch, job: DryRunJob) -> Finding:
    commands = [each.command]
    if each.command == "require_gpus":
        commands += ["gpus_minimum_capability", "gpus_minimum_memory", "request_gpus"]
    statement = next(filter(None, map(job.said, commands)), job.queue)
    return replace(each.finding, file=statement.file, line=statement.line)


def _against_rule(rule: BrokenRule, job: DryRunJob) -> Finding:
    message = (
        "The schedd would refuse the job: "
        f"{brief(rule.reason, 300).rstrip('.') or f'its rule {rule.name} is not met'}."
    )
    evidence = [f"SUBMIT_REQUIREMENT_{rule.name} is `{brief(rule.expression, 300)}`."]
    return job.queue.finding(SITE_RULE, message, "Change the file to meet it, or ask the admin.", evidence)


def judge(facts: SubmitFacts, so_far: Sequence[Finding]) -> list[Finding]:
    """Every finding, once for each line and kind, in the order of the file."""
    found = [*(finding for check in _CHECKS for finding in check(facts)), *so_far]
    unsure = {(statement.file, statement.line) for statement in _unsure(facts, found)}
    if any(s.kind is StatementKind.INCLUDE and (s.file, s.line) in unsure for s in facts.statements):
        found = [f for f in found if f.line and f.id not in (syntax.UNUSED.id, syntax.MISSPELT_MACRO.id)]
    places = {(finding.id, finding.file, finding.line) for finding in found}
    kept: dict[tuple[object, ...], Finding] = {}
    for finding in found:
        place = finding.file, finding.line
        causes = (cause for cause, effects in _EXPLAINS if finding.id in (effect.id for effect in effects))
        if (place not in unsure or finding.id in _CERTAIN) and not any(
            (c.id, *place) in places for c in causes
        ):
            kept.setdefault((finding.id, *place), replace(finding, line=finding.line or None))
    return sorted(
        kept.values(), key=lambda finding: (finding.file != facts.file, finding.file, finding.line or 0)
    )


def _unsure(facts: SubmitFacts, found: Sequence[Finding]) -> Iterator[Statement]:
    """The statements that depend on what we cannot know: a command's output, or a macro given later."""
    noted = {(f.file, f.line) for f in found if f.id in (NOT_RUN.id, syntax.UNDEFINED_MACRO.id)}
    unknown = {
        name.lower()
        for queue in facts.queues.values()
        if queue.external
        for name in queue.variables or ["item"]
    }
    unknown |= {
        name.lower()
        for statement in facts.statements
        if (statement.file, statement.line) in noted
        for name in macros_in(statement.value)
        if not syntax.is_defined(name, facts)
    }
    # Twice, since a macro may be used above the line that defines it.
    for statement in facts.statements * 2 if noted else ():
        if (statement.file, statement.line) in noted or unknown & set(
            map(str.lower, macros_in(statement.value))
        ):
            unknown.add(statement.key)
            yield statement
