"""A copy of this machine's HTCondor that runs from a directory on the cluster, whatever Linux is there.

It has only what an execute node needs, with its own loader and libraries, so jobs inherit no variable.
"""

import io
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path, PurePath

from roost.engine import Engine
from roost.engine.fetch import patchelf
from roost.errors import RoostError

_DAEMONS = ("condor_master", "condor_startd", "condor_starter", "condor_procd")
_TOOLS = ("condor_config_val", "condor_version")
_HELPERS = ("condor_shared_port", "curl_plugin", "data_plugin", "condor_chirp")
_AS_THEY_ARE = ("condor_container_launcher.sh", "singularity_test_sandbox", "exit_37", "exit_37.sif")


def archive(engine: Engine, home: PurePath) -> bytes:
    """A .tar.gz, to be unpacked in `home`."""
    programs = {
        **{f"sbin/{name}": engine.program(name) for name in _DAEMONS},
        **{f"bin/{name}": engine.program(name) for name in _TOOLS},
        **{f"libexec/{name}": engine.libexec / name for name in _HELPERS},
    }
    packed = io.BytesIO()
    with tempfile.TemporaryDirectory() as work, tarfile.open(None, "w:gz", packed, compresslevel=1) as tar:
        libraries: dict[str, Path] = {}
        for name, program in programs.items():
            libraries |= _libraries(program)
            loader = home / "lib" / PurePath(patchelf("--print-interpreter", program).strip()).name
            tar.add(_patched(program, Path(work), home, "--set-interpreter", loader), name)
        for name, library in libraries.items():
            # HTCondor's own may name other directories, which would come before the program's.
            own = name.startswith(("libcondor", "libclassad"))
            tar.add(_patched(library, Path(work), home) if own else library.resolve(), f"lib/{name}")
        for path in filter(Path.exists, (engine.libexec / name for name in _AS_THEY_ARE)):
            tar.add(path, f"libexec/{path.name}")
    return packed.getvalue()


def _libraries(program: Path) -> dict[str, Path]:
    """By the name that is asked for. The program's own loader lists them, and itself."""
    try:
        listed = subprocess.check_output([program], env={"LD_TRACE_LOADED_OBJECTS": "1"}, text=True)
    except (OSError, subprocess.CalledProcessError) as error:
        fix = "Name the site's HTCondor with `htcondor` in the provider's table."
        raise RoostError(f"cannot copy {program} to the cluster: {error}", fix) from None
    found = re.findall(r"(?m)^\s*(?:(\S+) => )?(/.*) \(0x", listed)
    return {PurePath(name or path).name: Path(path) for name, path in found}


def _patched(source: Path, work: Path, home: PurePath, *options: str | PurePath) -> Path:
    copy = Path(shutil.copy(source, work))
    patchelf(*options, "--force-rpath", "--set-rpath", home / "lib", copy)
    return copy
