"""Failures that a program's own words show, where what the job was given explains them."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from roost.doctor.sandbox.contents import inside_scratch
from roost.doctor.scan import brief
from roost.doctor.why.facts import Case
from roost.units import counted, format_mib


class Diagnosis(NamedTuple):
    """A cause of a program's failure, with its remedy and the submit command to change."""

    cause: str
    fix: str
    command: str = ""
    seen: str = ""
    """The line of its output that shows it."""


_Reading = Callable[[Case, re.Match[str]], Diagnosis | None]
_SYMPTOMS: dict[str, _Reading] = {}
_TEMPORARY = r"(?<![\w./-])(/(?:tmp|var/tmp|dev/shm)/[\w./+-]+)"


def _symptom(pattern: str) -> Callable[[_Reading], _Reading]:
    return lambda reading: _SYMPTOMS.setdefault(pattern, reading)


def recognised(case: Case) -> Iterator[Diagnosis]:
    """The last of its lines first; then how it ended, which stands in for a program that says nothing."""
    job = case.job
    signal = job.number("ExitSignal") if job.values.get("exitbysignal") else job.number("ExitCode") - 128
    for line in (*reversed(case.traces.stderr), *reversed(case.traces.stdout[-20:]), f"signal {signal}"):
        for pattern, reading in _SYMPTOMS.items():
            if (match := re.search(pattern, line)) and (diagnosis := reading(case, match)):
                yield diagnosis._replace(seen=line)


@_symptom(r"(?i)CUDA (error: )?out of memory|CUDA_ERROR_OUT_OF_MEMORY")
def _gpu_memory(case: Case, match: re.Match[str]) -> Diagnosis:
    fix = (
        "Ask for a larger GPU with `gpus_minimum_memory`, or have it use less; "
        "request_memory is not the GPU's."
    )
    return Diagnosis("It ran out of memory on its GPU.", fix, "request_gpus")


@_symptom(
    r"MemoryError|bad_alloc|[Cc]annot allocate (memory|vector)|(?i:out of memory|exceed\w* .{0,20}memory"
    r"|memory limit)|\bKilled\b|^signal 9$"
)
def _memory(case: Case, match: re.Match[str]) -> Diagnosis | None:
    used_mib, asked_mib = case.job.number("MemoryUsage"), case.job.number("RequestMemory")
    use = f"It requested {format_mib(asked_mib)}, and was last seen using {format_mib(used_mib)}."
    if match[0] not in ("Killed", "signal 9"):
        return Diagnosis(f"It ran out of memory. {use}", "Raise `request_memory`.", "request_memory")
    if used_mib < asked_mib / 2:
        return None
    cause = f"That is how a node ends a process that takes too much memory. {use}"
    return Diagnosis(cause, "Raise `request_memory`.", "request_memory")


@_symptom(r"No space left on device|Disk quota exceeded")
def _disk(case: Case, match: re.Match[str]) -> Diagnosis:
    used, asked = (format_mib(case.job.number(name) / 1024) for name in ("DiskUsage", "RequestDisk"))
    if case.sides.in_scratch:
        fix = "Raise `request_disk`, and have it write only in the directory where it starts."
    else:
        fix = f"It runs in {case.sides.sandbox.directory}; `df` and `quota` show the room there."
    return Diagnosis(
        f"A disk was full. It requested {asked}, and was last seen using {used}.", fix, "request_disk"
    )


@_symptom(
    r"(?i)pthread_create failed|thread creation failed|(failed|unable) to create (new native )?thread"
    r"|can't start new thread|fork: (retry: )?Resource temporarily"
)
def _threads(case: Case, match: re.Match[str]) -> Diagnosis:
    cores = counted(int(case.job.number("RequestCpus")) or 1, "core")
    cause = f"It started more threads or processes than {case.node} allows, having requested {cores}."
    fix = "Tell it how many to start, from $OMP_NUM_THREADS: programs often count the whole node's cores."
    return Diagnosis(cause, fix, "request_cpus")


@_symptom(r"Too many open files")
def _open_files(case: Case, match: re.Match[str]) -> Diagnosis:
    cause = f"It had more files open than a job on {case.node} may; your shell's `ulimit` is not passed on."
    return Diagnosis(cause, "Start the script with `ulimit -n $(ulimit -Hn)`, or have it close files sooner.")


@_symptom(r"getpwuid\(\): uid not found|cannot find name for user ID|No username set in the environment")
def _nameless_user(case: Case, match: re.Match[str]) -> Diagnosis:
    cause = f"It asked for its user's name, and {case.sides.host} has none for the account that runs it."
    return Diagnosis(
        cause, "Start the script with `export USER=job HOME=$PWD`, which most programs read first."
    )


@_symptom(r"Argument list too long")
def _long_command(case: Case, match: re.Match[str]) -> Diagnosis:
    cause = "A command's arguments and variables together are more than Linux passes to a program."
    return Diagnosis(cause, "Put the names in a file that it reads, or hand them over with xargs.")


@_symptom(r"(?i)AF_UNIX path too long|socket (path|name) (is )?too long")
def _socket_path(case: Case, match: re.Match[str]) -> Diagnosis:
    cause = "A socket's path may have 107 bytes, and a job's TMPDIR lies deep in the node's scratch space."
    return Diagnosis(cause, "Start the script with `export TMPDIR=$(mktemp -d /tmp/XXXX)`; remove it after.")


@_symptom(rf"{_TEMPORARY}\W?: File exists|File exists: \W{_TEMPORARY}")
def _name_taken(case: Case, match: re.Match[str]) -> Diagnosis | None:
    if (name := match[1] or match[2]) != inside_scratch(name):
        return None
    cause = f"{name} was there already, in a directory that the jobs on {case.node} share."
    return Diagnosis(cause, "Have it use $TMPDIR, which is each job's own.")


@_symptom(r"(?i)address already in use")
def _port_taken(case: Case, match: re.Match[str]) -> Diagnosis:
    cause = f"The port that it listens on was taken, and the jobs on {case.node} share its ports."
    return Diagnosis(cause, "Have it choose a free port, or give each job its own with $(Process).")


@_symptom(r"unsupported pickle protocol|[Bb]ad magic number in|UnsupportedClassVersionError")
def _other_version(case: Case, match: re.Match[str]) -> Diagnosis:
    cause = f"It read a file from another version of Python or Java than the one on {case.sides.host}."
    return Diagnosis(cause, "Use one version on both sides: send your environment, or use `container_image`.")


@_symptom(
    r"(?i)no CUDA|no NVIDIA driver|CUDA_ERROR_NO_DEVICE|no (GPUs?|devices) (were |is |are )?(found|available)"
)
def _no_gpu(case: Case, match: re.Match[str]) -> Diagnosis | None:
    if case.job.number("RequestGPUs"):
        return None
    return Diagnosis("It needs a GPU and requested none, so it was shown none.", "Add `request_gpus = 1`.")


@_symptom(
    r"no kernel image is available|CUDA driver version is insufficient"
    r"|CUDA capability sm_\d+ is not compatible"
)
def _wrong_gpu(case: Case, match: re.Match[str]) -> Diagnosis:
    fix = "Choose GPUs with gpus_minimum_capability, gpus_maximum_capability and gpus_minimum_runtime."
    return Diagnosis(f"It was built for another GPU or driver than {case.node} has.", fix, "request_gpus")


@_symptom(r"Illegal instruction|^signal 4$")
def _processor(case: Case, match: re.Match[str]) -> Diagnosis:
    fix = 'Build it without -march=native, or require a processor: `requirements = Microarch >= "x86_64-v3"`.'
    return Diagnosis(f"It uses an instruction that the processor of {case.node} lacks.", fix, "requirements")


@_symptom(r"version [`']((?:GLIBC|GLIBCXX|CXXABI)_[\d.]+)' not found")
def _system_library(case: Case, match: re.Match[str]) -> Diagnosis:
    fix = "Run it in a container, or name the system that it was built on in `requirements` (OpSysAndVer)."
    return Diagnosis(
        f"It was built on a newer system: {case.sides.host} lacks {match[1]}.", fix, "requirements"
    )


@_symptom(r"\$'[^']*\\r'|\\r\W?: No such file|\^M: bad interpreter|\r\W?: (not found|No such file|numeric)")
def _line_ends(case: Case, match: re.Match[str]) -> Diagnosis:
    names = [script.name for script in case.sides.scripts if "\r\n" in script.text] or ["the script"]
    return Diagnosis(
        f"Windows line ends (CRLF) in {names[0]} become part of its words.", f"Run dos2unix on {names[0]}."
    )


@_symptom(
    r"(?i)(cannot|can't|could ?n[o']t|unable to) (open|connect to)( X)? (display|server)|no display name"
)
def _display(case: Case, match: re.Match[str]) -> Diagnosis:
    fix = 'Run it without windows, as with `environment = "MPLBACKEND=Agg QT_QPA_PLATFORM=offscreen"`.'
    return Diagnosis("It tried to open a window, and a job has no display.", fix, "environment")


@_symptom(r"EOFError: EOF when reading|not a (tty|terminal)|/dev/tty: No such device|End of file.*stdin")
def _keyboard(case: Case, match: re.Match[str]) -> Diagnosis | None:
    if case.has_stdin:
        return None
    fix = "Give the answers as arguments, or in a file named by `input`."
    return Diagnosis("It waited for someone to type, and a job has no terminal.", fix, "input")


@_symptom(
    r"""(?:Permission denied|Read-only file system): ['"]([^'"]+)"""
    r"""|['"\u2018]?([^\s:'"\u2018\u2019]+)['"\u2019]?: (?:Permission denied|Read-only)"""
)
def _denied(case: Case, match: re.Match[str]) -> Diagnosis | None:
    name, sides = inside_scratch(match[1] or match[2]).removeprefix("./"), case.sides
    if re.match(r"/(\.\w|nonexistent|usr/sbin/\.)", name) or (
        "HOME" not in sides.sandbox.environment and re.match(r"/(home|root)\b.*/\.\w", name)
    ):
        fix = "Start the script with `export HOME=$PWD`."
        return Diagnosis(
            f"It writes its settings to {name}, and has no home of its own on {sides.host}.", fix
        )
    path = sides.sandbox.directory / name
    called = sides.side.script(path).startswith("#!") or sides.mentions(rf"^\s*(\./)?{re.escape(name)}\b")
    if called and sides.side.has(path) and not sides.side.may_run(path):
        cause = f"{name} may not be executed: only the job's own executable is made so on the way."
        return Diagnosis(cause, f"chmod +x {name}", "transfer_input_files")
    if name.startswith("/"):
        fix = (
            "Send what it reads with transfer_input_files, "
            "and have it write in the directory where it starts."
        )
        if closed := sides.side.closed_to_others(path):
            cause = (
                f"The account that runs it on {sides.host} may not use {name}: {closed} is closed to others."
            )
            return Diagnosis(
                cause, f"Open it with chmod, or have the admin run jobs as their users. Or: {fix}"
            )
        return Diagnosis(f"The account that runs it on {sides.host} may not use {name}.", fix)
    return None


@_symptom(
    r"(?i)^usage:|unrecogni[sz]ed (argument|option)|arguments? (is|are) required|requires an argument"
    r"|invalid option"
)
def _arguments(case: Case, match: re.Match[str]) -> Diagnosis:
    words = case.sides.sandbox.arguments
    given = f"{counted(len(words), 'argument')}: {case.arguments}" if words else "none"
    fix = "Mend `arguments`. To keep words together, write `arguments = \"one 'two words'\"`."
    return Diagnosis(f"It did not accept its arguments, and HTCondor gave it {given}.", fix, "arguments")


@_symptom(r"\d+: ([Ss]yntax error|Bad substitution|set: Illegal option)")
def _shell_syntax(case: Case, match: re.Match[str]) -> Diagnosis | None:
    scripts = [script for script in case.sides.scripts if script.is_shell]
    for script in scripts:
        if error := case.side.syntax_error(script.text):
            cause = f"The shell cannot read {script.name}: {error}."
            return Diagnosis(cause, "Mend that line.", "executable" if script.path else "arguments")
    cause = f"Its script is written for bash and run by sh, which is another shell on {case.sides.host}."
    return (
        Diagnosis(cause, "Start the script with `#!/bin/bash`, and run it with bash.", "executable")
        if scripts
        else None
    )


@_symptom(
    r"""Exec format error(?:: ['"]([^'"]+))?|([^\s:]+): (?:cannot execute binary file|Exec format error)"""
)
def _not_a_program(case: Case, match: re.Match[str]) -> Diagnosis:
    name = inside_scratch(match[1] or match[2] or "")
    if (text := case.side.script(case.sides.sandbox.directory / name)) and not text.startswith("#!"):
        return Diagnosis(
            f"{name} has no `#!` line, which only a shell forgives.", "Start it with `#!/bin/bash`."
        )
    cause = (
        f"{name or 'What it starts'} has no `#!` line, "
        f"or is built for another kind of machine than {case.node}."
    )
    return Diagnosis(cause, "`file` says what it is.")


@_symptom(
    r"'ascii' codec can't|ANSI_X3\.4|[Ss]etting locale failed|unsupported locale|invalid multibyte|US-ASCII"
)
def _locale(case: Case, match: re.Match[str]) -> Diagnosis | None:
    if {"LANG", "LC_ALL", "LC_CTYPE"} & case.sides.sandbox.variables.keys():
        return None
    cause = "Jobs do not get your LANG, so it took all text for ASCII."
    if given := case.sides.sandbox.inherited.get("LANG"):
        if re.search(r"(?i)utf-?8", given):
            return None
        cause = f"Jobs get the LANG that the pool was started with, {brief(given)}, which is not UTF-8."
    return Diagnosis(cause, 'Add `environment = "LANG=C.UTF-8"`.', "environment")


@_symptom(
    r"(?i)no (valid )?(grid |voms |x509 )?proxy|proxy (file |certificate )?(was )?not found"
    r"|find a valid proxy"
)
def _proxy(case: Case, match: re.Match[str]) -> Diagnosis | None:
    if case.job.text("x509userproxy"):
        return None
    return Diagnosis(
        "It needs a grid proxy, and none is sent unless the file asks.", "Add `use_x509userproxy = true`."
    )


@_symptom(
    r"(?i)could not resolve host|name or service not known|failure in name resolution|network is unreachable"
    r"|no route to host|connection (timed out|refused)|timed out (trying to |while )?connect"
)
def _network(case: Case, match: re.Match[str]) -> Diagnosis:
    cause = (
        f"It could not reach another host from {case.node}, whose network may be more closed than this one."
    )
    if proxy := next(filter(case.sides.lacks, ("https_proxy", "HTTPS_PROXY", "http_proxy")), None):
        return Diagnosis(
            f"{cause} This shell has {proxy}, and the job does not.", case.sides.passing(proxy), "getenv"
        )
    return Diagnosis(
        cause, "Send what it fetches with transfer_input_files, or ask the admin which ports are open."
    )
