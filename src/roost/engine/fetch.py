"""A private copy of HTCondor, from the apt mirror that this system already uses.

apt runs on directories of its own and an empty package database, so it needs no root, changes
nothing, verifies signatures as usual, and downloads all that `condor` needs, libc included.
"""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePath
from typing import NamedTuple

from roost.engine.install import INSTALL_ADVICE, in_series, version_key
from roost.errors import RoostError

Progress = Callable[[str, float], None]
"""Told the step under way, and how much of that step is done, from 0 to 1."""


class Fetched(NamedTuple):
    """A private copy of HTCondor that has been downloaded and unpacked."""

    tree: Path
    home: Path
    """Where the tree must be moved; its programs name that path."""
    newest: bool


def fetch(series: str | None, work: Path, cache: Path, progress: Progress) -> Fetched:
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        raise RoostError("HTCondor is not installed, and this system has no apt to fetch it", INSTALL_ADVICE)
    apt = _PrivateApt(work, progress)
    offers = _offers(apt)
    wanted = [version for version in offers if in_series(version, series)]
    if not wanted:
        problem = f"this system's apt mirror has no HTCondor of series {series}, only {', '.join(offers)}"
        raise RoostError(problem, f"Change `series`. Or: {INSTALL_ADVICE}")
    version = max(wanted, key=version_key)
    release = ".".join(map(str, version_key(version)))
    apt.get(
        f"Downloading HTCondor {release}",
        *("install", "--yes", "--download-only", "--no-install-recommends"),
        *("--target-release", offers[version], f"condor={version}"),
    )
    tree, home = work / "tree", cache / f"condor-{release}"
    packages = sorted((work / "cache/archives").glob("*.deb"))
    for index, package in enumerate(packages):
        progress("Unpacking", index / len(packages))
        _run("dpkg-deb", "--extract", package, tree)
    _relocate(tree, home, progress)
    return Fetched(tree, home, version == max(offers, key=version_key))


class _PrivateApt:
    def __init__(self, work: Path, progress: Progress) -> None:
        self.sources = work / "sources.list"
        self._progress = progress
        for directory in ("lists/partial", "cache/archives/partial", "empty"):
            (work / directory).mkdir(parents=True)
        (work / "status").touch()
        # The system's settings stay, for proxies and credentials; its hooks would act on the system.
        hooks = ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success")
        (work / "apt.conf").write_text("".join(f"#clear APT::Update::{hook};\n" for hook in hooks))
        options = {
            "Dir::Etc::SourceList": self.sources,
            "Dir::Etc::SourceParts": work / "empty",
            "Dir::Etc::Preferences": work / "status",
            "Dir::Etc::PreferencesParts": work / "empty",
            "Dir::State": work,
            "Dir::State::Lists": work / "lists",
            "Dir::State::status": work / "status",
            "Dir::Cache": work / "cache",
            "Dir::Cache::archives": work / "cache/archives",
            "Dir::Cache::pkgcache": work / "cache/packages.bin",
            "Dir::Log": work,
            "Debug::NoLocking": "true",
            "Acquire::Languages": "none",
            "APT::Default-Release": "",
            # For root, apt would switch to an account that cannot reach the cache.
            "APT::Sandbox::User": "root",
        }
        self.flags = ["-c", str(work / "apt.conf"), *(f"-o{name}={value}" for name, value in options.items())]

    def get(self, step: str, *arguments: str, check: bool = True) -> str:
        """Run apt-get, passing its progress on. Returns its complaints."""
        self._progress(step, 0.0)
        command = ["apt-get", *self.flags, "-qq", "-oAPT::Status-Fd=1", *arguments]
        complaints = []
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as apt:
            for line in apt.stdout or ():
                if line.startswith("dlstatus:"):
                    self._progress(step, float(line.split(":")[2].replace(",", ".")) / 100)
                else:
                    complaints.append(line.strip())
        said = "\n".join(complaints[-5:])
        if check and apt.returncode:
            raise RoostError(f"apt could not download HTCondor:\n{said}", INSTALL_ADVICE)
        return said


def _offers(apt: _PrivateApt) -> dict[str, str]:
    """The suite that has each version of `condor`."""
    system = platform.freedesktop_os_release()
    ubuntu = system.get("UBUNTU_CODENAME")
    codename = ubuntu or system.get("DEBIAN_CODENAME") or system.get("VERSION_CODENAME", "")
    keyring = f"/usr/share/keyrings/{'ubuntu' if ubuntu else 'debian'}-archive-keyring.gpg"
    suites = (
        [f"{codename} main universe"] if ubuntu else [f"{s} main" for s in (codename, "stable", "testing")]
    )
    mirrors = _run(
        *("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"),
        *("Identifier: Packages", f"Release: {codename}", "Component: main"),
    )
    complaints = f"apt has no source for {codename or 'this release'}"
    for mirror in dict.fromkeys(mirrors.split()):
        apt.sources.write_text("".join(f"deb [signed-by={keyring}] {mirror} {suite}\n" for suite in suites))
        # A mirror may lack one of the suites; those that it has are enough.
        complaints = apt.get("Reading the package lists", "update", check=False)
        rows = [line.split("|") for line in _run("apt-cache", *apt.flags, "madison", "condor").splitlines()]
        if rows:
            return {row[1].strip(): row[2].split()[1].split("/")[0] for row in rows}
    raise RoostError(f"HTCondor is not installed, and apt offers none. {complaints}".strip(), INSTALL_ADVICE)


def _relocate(tree: Path, home: Path, progress: Progress) -> None:
    """Point each program at the copy's own loader and libraries, so that jobs inherit no variable."""
    loader = next(tree.glob("**/lib/*-linux-gnu*/ld-linux*.so.*")).relative_to(tree)
    libraries = ["usr/lib", "usr/lib/condor", f"usr/lib/{loader.parent.name}", str(loader.parent)]
    rpath = ":".join(str(home / directory) for directory in dict.fromkeys(libraries))

    def patch(program: Path) -> None:
        probe = subprocess.run([_patchelf(), "--print-interpreter", program], capture_output=True)
        if probe.returncode == 0:  # Scripts and libraries have no interpreter entry.
            patchelf("--set-interpreter", home / loader, "--force-rpath", "--set-rpath", rpath, program)

    patterns = ("usr/bin/condor_*", "usr/bin/classad_*", "usr/sbin/condor_*", "usr/libexec/condor/*")
    programs = [p for pattern in patterns for p in tree.glob(pattern) if p.is_file() and not p.is_symlink()]
    with ThreadPoolExecutor(4) as workers:
        for index, _ in enumerate(workers.map(patch, programs)):
            progress("Relocating", index / len(programs))


def patchelf(*arguments: str | PurePath) -> str:
    return _run(_patchelf(), *arguments)


def _patchelf() -> str:
    if found := shutil.which("patchelf", path=f"{Path(sys.executable).parent}:{os.environ.get('PATH', '')}"):
        return found
    raise RoostError("patchelf, which roost depends on, is missing", "Run `pip install patchelf`.")


def _run(*command: str | PurePath) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RoostError(f"{command[0]} failed while copying HTCondor: {done.stderr.strip()}", INSTALL_ADVICE)
    return done.stdout
