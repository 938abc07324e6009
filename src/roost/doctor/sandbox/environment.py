"""A command, a library or a variable that the user's shell has, and the job did not."""

import glob
import re
from collections.abc import Iterator
from pathlib import Path

from roost.doctor.sandbox.contents import SYSTEM_PATH
from roost.doctor.sandbox.files import INPUTS, file_gap
from roost.doctor.sandbox.gaps import NOT_INHERITED, NOT_SENT, NOT_THERE, NOWHERE, BothSides, Gap
from roost.doctor.sandbox.needs import Need, NeedKind

# These are functions that a login shell defines, and the line that defines each.
_LOGIN_FUNCTIONS = {
    **dict.fromkeys(("module", "ml"), "source /etc/profile"),
    **dict.fromkeys(("conda", "mamba"), "source CONDA_ROOT/etc/profile.d/conda.sh"),
}
_BASH_ONLY = ("source", "[[", "pushd", "popd", "declare", "shopt", "let", "function")
_SEARCH_VARIABLES = {
    NeedKind.LIBRARY: r"LD_LIBRARY_PATH",
    NeedKind.PYTHON: r"PYTHONPATH",
    NeedKind.R: r"R_LIBS|R_LIBS_USER|R_LIBS_SITE",
    NeedKind.PERL: r"PERL5LIB|PERLLIB",
    NeedKind.JAVA: r"CLASSPATH",
    NeedKind.FILE: r"(?!PATH$|MANPATH$)\w*(PATH|INPUTS)",
}
# Where things are installed, from the root and from a user's home.
_SYSTEM = {
    NeedKind.LIBRARY: ("usr/lib*", "usr/lib/*-linux-gnu", "usr/local/lib*"),
    NeedKind.PYTHON: ("usr/lib*/python3*/*-packages", "usr/local/lib*/python3*/*-packages"),
    NeedKind.R: ("usr/lib*/R/*library", "usr/local/lib*/R/*library"),
}
_PERSONAL = {NeedKind.PYTHON: (".local/lib/python3*/site-packages",), NeedKind.R: ("R/*/*",)}
_IF_UNSHARED = "If the nodes do not share {}, send it with transfer_input_files, or use a container."


def gap_for(need: Need, sides: BothSides) -> Gap | None:
    if need.sort is NeedKind.VARIABLE:
        return _variable(need, sides)
    if need.sort is NeedKind.COMMAND and "/" not in need.name:
        return _command(need.name, sides)
    if need.sort in (NeedKind.FILE, NeedKind.COMMAND) or need.name.startswith(("/", "./")):
        gap = file_gap(need.name, sides, certain=need.certain)
        if "/" in need.name or (gap and gap.rule is not NOWHERE) or not (need.certain or "." in need.name):
            return gap
        # Python and others report a command that they cannot start as a file that is not there.
        started = need.certain and sides.side.command(need.name)
        return _command(need.name, sides) if started else _on_search_path(need, sides) or gap
    return (
        _beside_script(need, sides)
        or _on_search_path(need, sides)
        or _named_by_job(need, sides)
        or _installed(need, sides)
    )


def _variable(need: Need, sides: BothSides) -> Gap | None:
    name = need.name
    if name in sides.sandbox.environment or name not in sides.side.variables:
        return None
    cause = f"{name} is set in this shell, but jobs do not inherit your variables."
    return Gap(NOT_INHERITED, cause, sides.passing(name), "getenv")


def _command(name: str, sides: BothSides) -> Gap | None:
    sandbox, found = sides.sandbox, sides.side.command(name)
    if name in _BASH_ONLY:
        cause = f"`{name}` is bash's, and the script is run by sh, which is another shell on {sides.host}."
        return Gap(NOT_THERE, cause, "Start the script with `#!/bin/bash`.", "executable")
    if name in _LOGIN_FUNCTIONS:
        line = _LOGIN_FUNCTIONS[name]
        if conda := sides.side.variables.get("CONDA_EXE") or found:
            line = line.replace("CONDA_ROOT", str(Path(conda).parent.parent))
        cause = f"`{name}` is set up by your login shell, and a job runs none of its start-up files."
        return Gap(NOT_INHERITED, cause, f"Put `{line}` before it in the script.", "executable")
    if sides.job_has(name):
        cause = f"{name} is in the job's directory, which is not searched for commands."
        return Gap(NOT_INHERITED, cause, f"Call it as ./{name}.", "executable")
    if found is None or found.parent == sandbox.directory:
        gap = file_gap(name, sides, certain=False)
        if not gap and (other := sides.side.versioned(name)):
            cause = (
                f"Neither {sides.host} nor this shell has a command called {name}; here it is {other.name}."
            )
            return Gap(NOT_THERE, cause, f"Call it {other.name}.", "executable")
        cause = f"Neither {sides.host} nor this shell has a command called {name}."
        return gap or Gap(NOWHERE, cause, "Check its spelling; then send it, or use a container that has it.")
    return _off_path(name, found, sides)


def _off_path(name: str, found: Path, sides: BothSides) -> Gap:
    sandbox, directory = sides.sandbox, str(found.parent)
    if sandbox.image or directory in sandbox.path:
        cause = f"This machine has {found}, but {sides.host} does not."
        remedy = (
            "Add it to the image" if sandbox.image else "Have the admin install it there, use a container"
        )
        return Gap(
            NOT_THERE, cause, f"{remedy}, or send it with {INPUTS} and call it as ./{name}.", "executable"
        )
    if "PATH" in sandbox.variables:
        cause = (
            f"{name} is in {directory}, which the job's own PATH lacks: {sandbox.variables['PATH'][:200]}."
        )
        added = ":".join(dict.fromkeys([directory, "/usr/bin", "/bin"]))
        return Gap(
            NOT_INHERITED, cause, f"Add {added} to it; `$ENV(PATH)` stands for this shell's.", "environment"
        )
    cause = f"{name} is in {directory}, which is on this shell's PATH, and jobs do not get that PATH."
    if "PATH" in sandbox.inherited:
        cause += " They get the one that the pool was started with."
    unshared = "" if sandbox.on_submit_host else f" {_IF_UNSHARED.format(directory)}"
    return Gap(NOT_INHERITED, cause, f"{sides.passing('PATH')} Or call it as {found}.{unshared}", "getenv")


def _patterns(need: Need) -> list[str]:
    """The files that would satisfy it."""
    name = glob.escape(need.name)
    if need.sort is NeedKind.PYTHON:
        return [f"{name}.py", f"{name}.*so", name]
    return [f"{name.replace('.', '/')}.class"] if need.sort is NeedKind.JAVA else [name]


def _beside_script(need: Need, sides: BothSides) -> Gap | None:
    places = (*(script.path.parent for script in sides.scripts if script.path), sides.sandbox.directory)
    for place in places:
        if found := sides.side.first(place, _patterns(need)):
            name = str(found.relative_to(place))
            if not sides.job_has(name):
                return file_gap(name, sides, certain=True)
            if need.sort is not NeedKind.R and sides.in_scratch:
                variable = _variable_for(need.sort)
                cause = f"{name} is in the job's directory, which is not searched for a {need.sort.value}."
                return Gap(NOT_INHERITED, cause, f'Add `environment = "{variable}=."`.', "environment")
    return None


def _on_search_path(need: Need, sides: BothSides) -> Gap | None:
    for variable, directory in sides.side.search_paths():
        if re.fullmatch(_SEARCH_VARIABLES[need.sort], variable) and sides.side.first(
            directory, _patterns(need)
        ):
            where = f"The {need.sort.value} {need.name} is in {directory}"
            if str(directory) in sides.sandbox.variables.get(variable, "").split(":"):
                return Gap(
                    NOT_THERE,
                    f"{where}, which {sides.host} does not have.",
                    _IF_UNSHARED.format(directory),
                    INPUTS,
                )
            cause = f"{where}, which is on this shell's {variable}, and jobs do not get that {variable}."
            return Gap(
                NOT_INHERITED, cause, f"{sides.passing(variable)} {_IF_UNSHARED.format(directory)}", "getenv"
            )
    return None


def _named_by_job(need: Need, sides: BothSides) -> Gap | None:
    """In a directory that the job names, though not so that it is searched."""
    settings = [f"{name}={value}" for name, value in sides.sandbox.variables.items()]
    for line in (*settings, *(line for script in sides.scripts for line in script.lines)):
        for name, value in re.findall(r"(\w+)=(\S+)", line):
            listed = (Path(each) for each in re.findall(r"(?<![\w}])/[^:\"']+", value))
            if found := next((each for each in listed if sides.side.first(each, _patterns(need))), None):
                where, variable = f"The {need.sort.value} {need.name} is in {found}", _variable_for(need.sort)
                if name == variable and (line in settings or sides.mentions(rf"export .*\b{name}\b")):
                    return Gap(
                        NOT_THERE, f"{where}, which {sides.host} does not have.", _IF_UNSHARED.format(found)
                    )
                cause = f"{where}, which the job puts in {name}, and only an exported {variable} is searched."
                return Gap(NOT_INHERITED, cause, f"Write `export {variable}={found}`.", "executable")
    return None


def _variable_for(sort: NeedKind) -> str:
    return _SEARCH_VARIABLES[sort].partition("|")[0]


def _installed(need: Need, sides: BothSides) -> Gap:
    def under(root: Path, directories: tuple[str, ...]) -> Path | None:
        return sides.side.first(root, (f"{each}/{name}" for each in directories for name in _patterns(need)))

    what = f"The {need.sort.value} {need.name}"
    for python in _own_pythons(sides) if need.sort is NeedKind.PYTHON else ():
        if under(python.parent.parent, ("lib/python3*/site-packages",)):
            return _other_python(what, python, sides)
    home = Path(sides.side.variables.get("HOME", "/nonexistent"))
    if found := under(home, _PERSONAL.get(need.sort, ())):
        cause = f"{what} is installed in your home, in {found.parent}, where the job did not find it."
        variable = _variable_for(need.sort)
        fix = f'Add `environment = "{variable}={found.parent}"`. {_IF_UNSHARED.format("your home")}'
        return Gap(NOT_SENT, cause, fix, "environment")
    if found := under(Path("/"), _SYSTEM.get(need.sort, ())):
        cause = f"{what} is installed on this machine, in {found.parent}, but not on {sides.host}."
        return Gap(
            NOT_THERE, cause, "Have the admin install it there, or use a container that has it.", "executable"
        )
    cause = f"{what} is not on {sides.host}, nor anywhere that this shell would look."
    return Gap(NOWHERE, cause, "Activate the environment that has it and ask again; or install it.")


def _own_pythons(sides: BothSides) -> Iterator[Path]:
    """Those of a virtual or conda environment."""
    found = filter(None, map(sides.side.command, ("python3", "python")))
    return (python for python in found if str(python.parent) not in SYSTEM_PATH)


def _other_python(what: str, python: Path, sides: BothSides) -> Gap:
    sandbox, root = sides.sandbox, python.parent.parent
    where = f"{what} is in your environment {root}"
    if sides.in_scratch and sandbox.program.parent == python.parent and sandbox.carrier_of(sandbox.program):
        cause = f"{where}, but its python is copied to the node by itself, and a copy knows no environment."
        return Gap(
            NOT_SENT, cause, f"Add `transfer_executable = false`. {_IF_UNSHARED.format(root)}", "executable"
        )
    if sandbox.image or (str(python.parent) in sandbox.path and not sides.mentions("/usr/bin/python")):
        return Gap(
            NOT_THERE, f"{where}, which {sides.host} does not use.", _IF_UNSHARED.format(root), "executable"
        )
    cause = f"{where}, which is active in this shell; the job does not inherit that, and ran another Python."
    fix = f"Run the script with {python}, by its whole path. {_IF_UNSHARED.format(root)}"
    return Gap(NOT_INHERITED, cause, fix, "executable")
