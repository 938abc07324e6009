"""One installation of HTCondor."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from roost.errors import RoostError

INSTALL_ADVICE = (
    "Install HTCondor's daemons: `apt install condor` or `dnf install condor` after adding the repository "
    "described at https://htcondor.org/downloads, or unpack its tarball and set ROOST_HTCONDOR to that "
    "directory. The PyPI and conda packages have no daemons."
)


@dataclass(frozen=True)
class Engine:
    """An installation of HTCondor: where its programs are, and its version."""

    prefix: Path
    """The directory that holds `bin` and `sbin`: HTCondor's RELEASE_DIR."""
    version: str
    source: str

    @classmethod
    def at(cls, directory: Path, source: str) -> "Engine":
        prefixes = [p for p in (directory, directory / "usr") if (p / "sbin/condor_master").is_file()]
        if not prefixes:
            raise RoostError(f"{source}: {directory} has no sbin/condor_master", INSTALL_ADVICE)
        try:
            answer = subprocess.run(
                [prefixes[0] / "bin/condor_version"],
                env={"CONDOR_CONFIG": "ONLY_ENV"},
                capture_output=True,
                text=True,
                timeout=60,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise RoostError(f"the HTCondor in {directory} does not run: {error}", INSTALL_ADVICE) from None
        version = re.search(r"CondorVersion: (\S+)", answer.stdout)
        if not version:
            raise RoostError(f"the HTCondor in {directory} does not run: {answer.stderr}", INSTALL_ADVICE)
        return cls(prefixes[0].absolute(), version[1], source)

    @property
    def libexec(self) -> Path:
        packaged = self.prefix / "libexec/condor"
        return packaged if packaged.is_dir() else self.prefix / "libexec"

    def program(self, name: str) -> Path:
        administrative = self.prefix / "sbin" / name
        return administrative if administrative.exists() else self.prefix / "bin" / name


def version_key(version: str) -> tuple[int, ...]:
    """The numbers of `25.14.1`, or of a package version such as `1:25.14.1+dfsg-2`."""
    upstream = re.match(r"(?:\d+:)?([\d.]*)", version)
    return tuple(int(number) for number in re.findall(r"\d+", upstream[1] if upstream else ""))


def in_series(version: str, series: str | None) -> bool:
    wanted = version_key(series or "")
    return version_key(version)[: len(wanted)] == wanted
