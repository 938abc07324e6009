"""Faults in how the file is written, and what condor_submit itself has to say."""

import difflib
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace

from roost.condor.dry_run import Message
from roost.doctor.scan import brief, macros_in, unquoted
from roost.doctor.submit.facts import SubmitFacts, command_of
from roost.doctor.submit.script import factory_keys
from roost.doctor.vocabulary import BUILT_IN_MACROS, COMMANDS, MISTAKEN_COMMANDS, UNIVERSES, is_attribute
from roost.model.finding import Finding, Rule, Severity
from roost.model.statements import Statement, StatementKind

REFUSED = Rule("submit-refused", Severity.ERROR, "condor_submit would refuse the file.")
WARNED = Rule("submit-warning", Severity.WARNING, "condor_submit would accept the file with a warning.")
UNUSED = Rule("unused-line", Severity.WARNING, "A line is no submit command, and no macro uses it.")
SEVERAL_QUEUES = Rule("several-queues", Severity.ERROR, "The file has more than one queue statement.")
AFTER_QUEUE = Rule("after-queue", Severity.ERROR, "A line follows the last queue statement.")
NO_QUEUE = Rule("no-queue", Severity.WARNING, "The file has no queue statement.")
NO_JOBS = Rule("no-jobs", Severity.WARNING, "The queue statement makes no jobs.")
TOO_MANY = Rule("too-many-jobs", Severity.ERROR, "More jobs than the schedd takes in one submission.")
COMMENT = Rule("comment-in-value", Severity.WARNING, "A `#` after a value is part of that value.")
TYPOGRAPHY = Rule(
    "typographic-character", Severity.WARNING, "A curly quote, long dash or odd space from a word processor."
)
OVERRIDDEN = Rule("overridden-line", Severity.WARNING, "A second line replaces the first; it does not add.")
MISSPELT_MACRO = Rule("misspelt-macro", Severity.WARNING, "A macro is undefined, and looks like a mistake.")
UNDEFINED_MACRO = Rule("undefined-macro", Severity.NOTE, "A macro is not defined in the file.")

_ONE_QUEUE_SINCE = (25, 14)
_ADDITIVE = ("requirements", "transfer_input_files", "transfer_output_files", "environment", "arguments")
_USUAL_VARIABLES = {"HOME", "USER", "PATH", "PWD", "LD_LIBRARY_PATH", "PYTHONPATH", "CONDA_PREFIX", "SCRATCH"}
_SHELL_COMMANDS = ("pwd", "whoami", "hostname", "nproc")
_LOOKALIKE = re.compile(
    r"[\u2018\u201c\u201d\u00a0\u200b\ufeff]|(?<!\w)\u2019|\u2019(?!\w)|(?<!\S)[\u2013\u2014\u2212](?=\w)"
)
_FIXES = {
    "CRLF": "Run dos2unix on the script.",
    "double-quote": 'Put the whole value in double quotes; inside, group words with \' and write "" for ".',
    "Parse error in expression": 'Mend it: compare with ==, quote text with ", write sizes as 2GB.',
    "supported universe": "Remove the line: the default, vanilla, runs any program.",
    "No such directory": "Make the directory before you submit.",
    "No 'executable'": "Add a line `executable = PROGRAM`.",
    "Queue count|invalid Queue statement": "Write a whole number below 2,147,483,647, as in `queue 10`.",
    "can't open file": "Mend the name of the list, or make the file.",
}


def from_condor_submit(facts: SubmitFacts) -> Iterator[Finding]:
    for message, statement in facts.messages:
        place = statement or Statement(facts.file, 0, 0, "", StatementKind.OTHER)
        text = brief(message.text.partition(" && (TARGET.")[0], 300).rstrip(".?")
        if message.fatal:
            said = text or f"`{brief(place.text, 60)}` is neither `name = value` nor a queue statement"
            yield place.finding(REFUSED, f"condor_submit refuses this: {said}.", _mending(message, place))
        elif "Is it a typo?" in message.text:
            yield from _unused(facts, message, place)
        elif not re.search("units suffix|multiple queue statements|no jobs queued", message.text):
            yield place.finding(WARNED, f"condor_submit warns: {text}.", "Change the line as it says.")


def _mending(message: Message, statement: Statement) -> str:
    if re.search("access executable|Executable file .* does not exist", message.text):
        program, _, rest = statement.value.partition(" ")
        if rest and not rest.startswith("#"):
            return f"Name only the program: `executable = {program}`, and `arguments = {rest}`."
        path = "Mend the path" if "/" in program else "Give its path; PATH is not searched"
        return f"{path}. If only nodes have it: `transfer_executable = false`."
    if "I don't know about the" in message.text:
        near = difflib.get_close_matches(statement.value.lower()[:80], UNIVERSES, 1)
        return f"Did you mean {near[0]}?" if near else f"Choose among {', '.join(UNIVERSES)}."
    if size := re.search(r"(?i)\d\s*([KMGT])iB$", statement.value):
        return f"Write {size[1].upper()}B: HTCondor's units are powers of 1024 already."
    if re.search(r"^(&&|\|\||\()|(&&|\|\||[+>,])$", statement.text):
        return "To go on in the next line, end the line with a backslash."
    fixes = (fix for phrase, fix in _FIXES.items() if re.search(phrase, message.text))
    return (
        next(fixes, None) or _nearest_command(statement.name or statement.text) or "Mend or remove the line."
    )


def _nearest_command(name: str) -> str:
    word = re.sub(r"[\s-]+", "_", name.partition("=")[0].strip().lower())[:80]
    near = (
        [MISTAKEN_COMMANDS[word]]
        if word in MISTAKEN_COMMANDS
        else difflib.get_close_matches(word, COMMANDS, 1, 0.75)
    )
    return f"Did you mean `{near[0]}`?" if near and near[0] != name.lower() else ""


def _unused(facts: SubmitFacts, message: Message, statement: Statement) -> Iterator[Finding]:
    if variable := re.search(r"Queue variable '(.*?)'", message.text):
        fix = f"Use it as $({variable[1]}), for instance in `arguments`."
        yield statement.finding(UNUSED, f"No line uses the queue variable `{variable[1]}`.", fix)
        return
    # A refused line was taken out before this run, and with it its use of macros.
    if not statement.line or statement.key in facts.used or statement.key in facts.site.extra_commands:
        return
    if statement.key == "send_credential" or statement.key in factory_keys([statement]):
        return
    if statement.key.startswith(("gpus_", "require_gpus")) and statement.key in COMMANDS:
        fix = "It counts only together with `request_gpus = 1`."
    elif statement.key in ("machine_count", "node_count"):
        fix = (
            "It gives no cores: it is for the parallel universe. "
            f"Write `request_cpus = {brief(statement.value)}`."
        )
    elif statement.key in COMMANDS or re.match(r"(vm|ec2|gce|azure|arc|batch|deferral)_", statement.key):
        fix = "It does not apply to this kind of job; remove it."
    else:
        fix = _nearest_command(statement.name) or f"Remove it, or write `+{statement.name}` for an attribute."
    yield statement.finding(
        UNUSED, f"`{statement.name}` is unused by condor_submit, so it has no effect.", fix
    )


def queue_statements(facts: SubmitFacts) -> Iterator[Finding]:
    queues = list(facts.queues)
    if not queues:
        return
    strict = facts.site.version >= _ONE_QUEUE_SINCE
    severity = Severity.ERROR if strict else Severity.WARNING
    if len(queues) > 1:
        message = f"The file has {len(queues)} queue statements, which HTCondor 25.14 and later refuse."
        fix = "`roost check --fix` rewrites them as one `queue ... from`, and proves the jobs are the same."
        yield replace(queues[1].finding(SEVERAL_QUEUES, message, fix), severity=severity)
    if late := facts.statements[facts.statements.index(queues[-1]) + 1 :]:
        message = "No job gets this line, since it follows `queue`; HTCondor 25.14 and later refuse the file."
        yield replace(late[0].finding(AFTER_QUEUE, message, "Move it above `queue`."), severity=severity)
    if not queues[0].line and facts.jobs:
        message = "There is no queue statement; older HTCondor releases submit nothing."
        yield NO_QUEUE(message, "End the file with `queue`. `roost check --fix` adds it.", file=facts.file)
    if not facts.total and not any(message.fatal for message, _ in facts.messages):
        fix = "Check the count, the list, or the pattern and the directory that you submit from."
        yield queues[0].finding(NO_JOBS, f"`{brief(queues[0].text, 60)}` makes no jobs.", fix)
    if facts.total > facts.site.most_jobs and not factory_keys(facts.statements):
        message = (
            f"This is {facts.total:,} jobs, and the schedd takes {facts.site.most_jobs:,} at once "
            "(MAX_JOBS_PER_SUBMISSION), so none would be queued."
        )
        fix = "Add `max_idle = 1000` above it: the schedd then makes the jobs as they are needed."
        yield queues[-1].finding(TOO_MANY, message, fix)


def typography(statement: Statement) -> Iterator[Finding]:
    # An apostrophe inside a quoted text is likely to be meant.
    if found := _LOOKALIKE.search(unquoted(statement.text) if "\u2019" in statement.text else statement.text):
        name = unicodedata.name(found[0]).lower()
        message = (
            f"This line has the character {name} (U+{ord(found[0]):04X}), which HTCondor takes as a letter."
        )
        yield statement.finding(TYPOGRAPHY, message, "Type the plain quote, hyphen or space instead.")


def comment_in(statement: Statement) -> str:
    """The end of a value, if it was meant as a comment. `run #3`, a colour and a URL's fragment were not."""
    value = unquoted(statement.value)
    after_amount = r"(?i)^(?:[\d.]+ ?[a-z]{0,2}|true|false)\s*(#)"
    found = re.search(after_amount, value) or re.search(r"(?<!\S)(#)(?![0-9a-fA-F]{6}\b|\d)", value)
    if not found or statement.body or value[: found.start(1)].count("'") % 2:
        return ""
    return brief(statement.value[found.start(1) :], 40)


def stray_characters(facts: SubmitFacts) -> Iterator[Finding]:
    for statement in facts.statements:
        if not statement.line:
            continue
        yield from typography(statement)
        if rest := comment_in(statement):
            message = f"`{rest}` is part of the value: a comment must have a line of its own."
            yield statement.finding(COMMENT, message, "Move the comment to the line above.")


def overridden(facts: SubmitFacts) -> Iterator[Finding]:
    additive = {command.replace("_", "") for command in _ADDITIVE}
    earlier: dict[str, Statement] = {}
    for statement in facts.statements:
        if statement.kind is StatementKind.QUEUE:
            earlier = {}
        elif statement.kind is StatementKind.ASSIGNMENT and command_of(statement) in additive:
            first = earlier.get(statement.key)
            adds = statement.operator.startswith("+") or statement.key in map(
                str.lower, macros_in(statement.value)
            )
            deliberate = adds or statement in facts.conditional or not statement.value
            if (
                first
                and first.file == statement.file
                and first.value not in statement.value
                and not deliberate
            ):
                message = f"This replaces `{statement.name}` of line {first.line}; it does not add to it."
                yield statement.finding(OVERRIDDEN, message, "Join the two lines, or remove the first.")
            earlier[statement.key] = statement


def is_defined(macro: str, facts: SubmitFacts) -> bool:
    return macro.lower() in facts.defined or macro.lower() in map(str.lower, BUILT_IN_MACROS)


def undefined_macros(facts: SubmitFacts) -> Iterator[Finding]:
    spelling = {name.lower(): name for name in (*facts.defined, *BUILT_IN_MACROS)}
    reported: set[str] = set()
    for statement in facts.statements:
        for name in macros_in(statement.value, optional=False):
            if is_defined(name, facts) or name.lower() in reported or name.isdecimal() or len(reported) >= 20:
                continue
            reported.add(name.lower())
            message = f"$({name}) is not defined here, so it expands to nothing."
            guess = re.sub(r"_?(id|num(ber)?)$", "", name.lower())
            others = [other for other in spelling if other != statement.key and other not in COMMANDS]
            if name in _USUAL_VARIABLES or (name.isupper() and name in facts.environment):
                yield statement.finding(
                    MISSPELT_MACRO, message, f"For the shell's variable, write $ENV({name})."
                )
            elif name in _SHELL_COMMANDS:
                fix = "This is a macro, and no shell runs it. Work the value out in the job's script."
                yield statement.finding(MISSPELT_MACRO, message, "Write $ENV(PWD)." if name == "pwd" else fix)
            elif near := difflib.get_close_matches(name.lower(), others, 1, 0.82) or {guess} & {
                "process",
                "cluster",
            }:
                yield statement.finding(MISSPELT_MACRO, message, f"Did you mean $({spelling[min(near)]})?")
            else:
                fix = "Define it, unless a DAG's VARS or condor_submit's command line does."
                yield statement.finding(UNDEFINED_MACRO, message, fix)


def match_time_macros(facts: SubmitFacts) -> Iterator[Finding]:
    own = {"process", "procid", "clusterid", "item", "step"}
    own |= {name.lower() for queue in facts.queues.values() for name in queue.variables}
    for statement in facts.assignments:
        for name in re.findall(r"\$\$\((\w+)\)", statement.value):
            if name.lower() in own - facts.site.attributes and not is_attribute(name.removesuffix("Id")):
                message = (
                    f"$$({name}) is looked up in the node's ad, which lacks it, so the job would be held."
                )
                yield statement.finding(MISSPELT_MACRO, message, f"Write $({name}), with one dollar sign.")


CHECKS = (
    from_condor_submit,
    queue_statements,
    stray_characters,
    overridden,
    undefined_macros,
    match_time_macros,
)
