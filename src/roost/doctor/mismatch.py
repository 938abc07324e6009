"""Why no machine would run a job. `check` and `why` give the same answer."""

import re
from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from roost.condor.fit import Clause, Fit
from roost.doctor.scan import brief
from roost.doctor.vocabulary import MISTAKEN_COMMANDS
from roost.model.finding import Finding, Rule, Severity
from roost.model.resources import UNLIMITED_DISK_MIB, Resources
from roost.render.execute import GPU_JOB
from roost.render.lifetime import longest_job_in
from roost.render.owners import BESIDE_OWNERS
from roost.units import counted, format_mib, format_span

TOO_LARGE = Rule(
    "request-too-large", Severity.ERROR, "No node has the cores, memory, disk or GPUs asked for."
)
NOT_A_NUMBER = Rule("request-not-a-number", Severity.ERROR, "A request does not evaluate to a number.")
UNKNOWN_ATTRIBUTE = Rule(
    "unknown-attribute", Severity.ERROR, "The requirements name what no node advertises."
)
NO_SHARED_FILES = Rule("no-shared-filesystem", Severity.ERROR, "Files are not sent, and no node shares them.")
NO_FEATURE = Rule("missing-feature", Severity.ERROR, "No node has the container runtime or plugin needed.")
UNMET = Rule("requirements-unmet", Severity.ERROR, "No node meets a clause, or all the clauses at once.")
NO_DEDICATED = Rule(
    "no-dedicated-scheduler", Severity.ERROR, "No node is set aside for parallel-universe jobs."
)
BROKEN = Rule("slot-broken", Severity.ERROR, "A node could not make its slot, so it offers nothing.")
REFUSED = Rule("nodes-refuse", Severity.WARNING, "The nodes that suit the job turn it away by their START.")

_COMMANDS = ("request_cpus", "request_memory", "request_disk", "request_gpus")
_REPLACED = {
    "cudacapability": "gpus_minimum_capability = 7.5",
    "capability": "gpus_minimum_capability = 7.5",
    "cudaglobalmemorymb": "gpus_minimum_memory = 16GB",
    "globalmemorymb": "gpus_minimum_memory = 16GB",
    "cudaruntimeversion": "gpus_minimum_runtime = 12.0",
    "cudadriverversion": "gpus_minimum_runtime = 12.0",
    "cudadevicename": 'require_gpus = DeviceName == "NAME"',
    "devicename": 'require_gpus = DeviceName == "NAME"',
}
# Clauses that condor_submit adds: what each stands for, and the command that brings it in.
_FEATURES = {
    r"HasDocker\b": ("Docker", "docker_image"),
    r"Has(Container|Singularity|SIF|DockerURL|SandboxImage)": ("a container runtime", "container_image"),
    r"HasJava": ("Java", "universe"),
    r"HasVM": ("a hypervisor", "universe"),
    r"HasFileTransferPluginMethods": ("a plugin for that kind of URL", "transfer_input_files"),
}
_GROUP_POLICIES = {
    GPU_JOB: (
        "The nodes that suit the job take only jobs that ask for a GPU (`gpu_jobs_only`).",
        "Add `request_gpus = 1` if it uses one; otherwise make it fit the other nodes.",
    ),
    BESIDE_OWNERS: (
        "The nodes that suit the job are started only for their `owners`; guests run only beside those.",
        "If your accounting group owns them, name it in `accounting_group`. Otherwise ask the admin.",
    ),
}


class Mismatch(NamedTuple):
    """One reason why no node would run a job."""

    finding: Finding
    command: str
    """The submit command to change."""


def amounts(resources: Resources) -> tuple[str, ...]:
    cpus, memory_mib, disk_mib, gpus = resources
    memory, disk = f"{format_mib(memory_mib)} of memory", f"{format_mib(disk_mib)} of disk"
    return counted(cpus, "core"), memory, disk, counted(gpus, "GPU")


def describe(resources: Resources) -> str:
    """Cores and memory, and disk and GPUs where they matter."""
    cpus, memory, disk, gpus = amounts(resources)
    shown = [
        cpus,
        memory,
        *[disk] * (2048 < resources.disk_mib < UNLIMITED_DISK_MIB),
        *[gpus] * bool(resources.gpus),
    ]
    return f"{', '.join(shown[:-1])} and {shown[-1]}"


def mismatches(fit: Fit) -> list[Mismatch]:
    """Empty if some machine, live or for sale, would run the job, and when there are no machines at all."""
    if fit.rooms or not (fit.live or fit.for_sale):
        return []
    if fit.broken:
        return [Mismatch(broken_nodes("Only nodes that are out of order suit the job", fit), "")]
    found = [*_size(fit), *(_unmet(clause, fit) for clause in fit.clauses if not clause.matching)]
    if fit.request and fit.request.gpus > fit.largest.gpus:
        found = [each for each in found if each.command != "require_gpus"]
    distinct = {each.finding.message: each for each in reversed(found)}
    return [each for each in found if distinct[each.finding.message] is each] or [
        _refusal(fit) if fit.wanted else _conflict(fit)
    ]


def broken_slot(lead: str, reason: str, *evidence: str) -> Finding:
    fix = (
        "Its SLOT_TYPE_ settings must fit the machine, and EXECUTE must exist; "
        "`roost doctor` there shows the line."
    )
    return BROKEN(
        f"{lead}: its slot is broken, and SlotBrokenReason is `{brief(reason)}`.", fix, evidence=evidence
    )


def broken_nodes(lead: str, fit: Fit) -> Finding:
    (node, reason), *others = fit.broken.items()
    return broken_slot(
        f"{lead}, such as {node}", reason, *(f"{name}: {brief(why)}" for name, why in others[:5])
    )


def _looked_at(fit: Fit) -> str:
    sale = f" and {counted(fit.for_sale, 'machine type')} that the pool can start" if fit.for_sale else ""
    return f"Compared with {counted(fit.live, 'running slot')}{sale}."


def undefined_request(command: str, name: str) -> Finding:
    message = f"`{name}` is not set, so `{command}` is undefined and the job matches no node."
    return NOT_A_NUMBER(message, f"Give it a value with `+{name} = ...`, or a default: `({name} ?: VALUE)`.")


def _size(fit: Fit) -> Iterator[Mismatch]:
    if fit.request is None:
        command = fit.unreadable_request
        message = f"`{command}` is not a number, so it matches no node."
        fix = "Write a number, with no quotes, as in `request_cpus = 4` or `request_memory = 2GB`."
        finding = undefined_request(command, fit.undefined) if fit.undefined else NOT_A_NUMBER(message, fix)
        yield Mismatch(finding, command)
        return
    sizes = zip(_COMMANDS, fit.request, fit.largest, amounts(fit.request), amounts(fit.largest), strict=True)
    for command, asked, most, asked_text, most_text in sizes:
        if asked > most:
            sized = f"{most}MB" if most % 1024 else f"{most // 1024}GB"
            limit = sized if command in ("request_memory", "request_disk") else most
            fix = f"Lower `{command}` to at most {limit}" if most else f"Remove `{command}`"
            if asked_text == most_text:  # Rounding has hidden the difference.
                asked_text, most_text = f"{asked:,} MiB of {most_text.split()[-1]}", f"{most:,} MiB"
            message = f"No node has {asked_text}; the largest has {most_text.partition(' of ')[0]}."
            message = message if most else f"No node has any {most_text.split()[-1]}."
            yield Mismatch(
                TOO_LARGE(message, f"{fix}, or add such nodes.", evidence=(_looked_at(fit),)), command
            )
    if not fit.big_enough and fit.largest.holds(fit.request):
        message = f"No one node has {describe(fit.request)} together."
        fix = "Ask for less of one of them; `condor_status -compact` lists the nodes' sizes."
        yield Mismatch(TOO_LARGE(message, fix, evidence=(_looked_at(fit),)), "request_memory")


def values_of(clause: Clause) -> tuple[str, ...]:
    known = (f"{name} is {brief(' or '.join(values), 200)}." for name, values in clause.values.items())
    return (*known, *(f"{name} is undefined." for name in clause.unknown))


def _unmet(clause: Clause, fit: Fit) -> Mismatch:
    text, evidence = brief(clause.text), (*values_of(clause), _looked_at(fit))
    if "FileSystemDomain" in clause.text:
        message = "No node shares this machine's file system, and the job does not transfer its files."
        fix = "Write `should_transfer_files = yes`, and list the inputs in transfer_input_files."
        return Mismatch(NO_SHARED_FILES(message, fix), "should_transfer_files")
    for pattern, (feature, command) in _FEATURES.items():
        if re.search(pattern, clause.text):
            fix = f"Do without `{command}`, or ask the admin to install it on the nodes."
            return Mismatch(
                NO_FEATURE(f"No node has {feature}.", fix, evidence=(f"It needs {text}.",)), command
            )
    if "AvailableGPUs" in clause.text:
        fix = "Loosen require_gpus, gpus_minimum_capability or gpus_minimum_memory."
        return Mismatch(
            UNMET("No node has GPUs of the kind asked for.", fix, evidence=evidence), "require_gpus"
        )
    if clause.unknown:
        return _unknown(clause, fit)
    if platform := re.fullmatch(r'TARGET\.(Arch|OpSys) == ".*"', clause.text):
        fix = f"It defaults to this machine's; name the nodes' {platform[1]} in `requirements`."
    elif (quoted := re.search(r'= "([\d.]+|true|false)"', clause.text)) and '"' not in "".join(evidence):
        fix = f"Write {quoted[1]} without the quotes: the attribute is not text."
    else:
        fix = "Change or remove that clause of `requirements`."
    return Mismatch(UNMET(f"No node meets `{text}`.", fix, evidence=evidence), "requirements")


def _unknown(clause: Clause, fit: Fit) -> Mismatch:
    name, nearest = next(iter(clause.unknown.items()))
    message, command = (
        f"No node has the attribute {name}, so `{brief(clause.text)}` is never true.",
        "requirements",
    )
    if re.fullmatch(rf"TARGET\.{name} >= Request{name}", clause.text, re.IGNORECASE):
        command = f"request_{name}".lower()
        meant = MISTAKEN_COMMANDS.get(name.lower()) or (nearest and f"request_{nearest.lower()}")
        message = f"`{command}` asks for a resource called {name}, which no node has."
        fix = f"Did you mean `{meant}`?" if meant else f"Remove `{command}`."
    elif better := _REPLACED.get(name.lower()):
        if number := re.search(r"[>=]\s*([\d.]+)", clause.text):
            better = f"{better.partition(' = ')[0]} = {number[1]}{'MB' if 'memory' in better else ''}"
        fix = f"Replace the clause with the lines `request_gpus = 1` and `{better}`."
    elif word := _unquoted_text(clause):
        fix = f'If {word} is text, spell it as the nodes do, and put it in double quotes: "{word}".'
    else:
        fix = (
            f"Did you mean {nearest}?"
            if nearest
            else "Remove the clause; `condor_status -l` shows what nodes have."
        )
    known = values_of(clause)[: len(clause.values)]
    return Mismatch(UNKNOWN_ATTRIBUTE(message, fix, evidence=(*known, _looked_at(fit))), command)


def _unquoted_text(clause: Clause) -> str:
    """An unknown word that an attribute is compared with. The parser has read its hyphens as minus signs."""
    if any(value.startswith('"') for values in clause.values.values() for value in values):
        for word in re.findall(r"[=<>]\s*(\w+(?: - \w+)*)", clause.text):
            if clause.unknown.keys() & word.split(" - "):
                return str(word.replace(" ", ""))
    return ""


def _conflict(fit: Fit) -> Mismatch:
    machines = max([fit.big_enough, *(clause.matching for clause in fit.clauses)])
    narrow = [
        f"{c.matching} meet `{brief(c.text)}`." for c in fit.clauses if c.matching < max(machines, fit.live)
    ]
    evidence = (f"{fit.big_enough} are large enough.", *narrow, _looked_at(fit))
    message = "Each requirement is met by some node, but no node meets them all."
    return Mismatch(UNMET(message, "Drop or loosen one of them.", evidence=evidence), "requirements")


def _refusal(fit: Fit) -> Mismatch:
    for clause in fit.refusals:
        if policy := _GROUP_POLICIES.get(clause.text.removeprefix("MY.")):
            return Mismatch(REFUSED(*policy), "")
    if longest_s := max((longest_job_in(clause.text) or 0 for clause in fit.refusals), default=0):
        message = (
            "The nodes that suit the job end too soon for it: "
            f"even a new one has time only for {format_span(timedelta(seconds=longest_s))}."
        )
        fix = f"Lower `allowed_execute_duration` to {longest_s}, or ask the admin for longer-lived nodes."
        return Mismatch(REFUSED(message, fix), "allowed_execute_duration")
    evidence = [line for c in fit.refusals for line in (f"START needs `{brief(c.text)}`.", *values_of(c))]
    if any(clause.text == "START" for clause in fit.refusals):
        evidence = ["START is not true there, whatever the job."]
    wanted = next((name for clause in fit.refusals for name in clause.unknown), None)
    fix = "Wait if that is a passing state, such as a desktop in use; otherwise ask the admin."
    if read := [name for clause in fit.refusals for name in re.findall(r"(?i)\btarget\.(\w+)", clause.text)]:
        fix = (
            f"It reads the job's {' and '.join(dict.fromkeys(read))}: change that to suit, or ask the admin."
        )
    if wanted:
        fix = (
            "If the job is entitled to those nodes, "
            f"give it the attribute that they look for: `+{wanted} = ...`."
        )
    message = "Every node that suits the job refuses it, by its START policy."
    return Mismatch(REFUSED(message, fix, evidence=tuple(dict.fromkeys(evidence))), "")
