"""How to reach one pool, with HTCondor's tools or its bindings."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from roost.engine import Engine
from roost.engine.install import INSTALL_ADVICE
from roost.errors import BatchUnavailable, RoostError


@dataclass(frozen=True)
class Client:
    """The configuration and the tools with which one pool is reached.

    With no arguments: whichever pool the user's own HTCondor configuration points at.
    """

    config: Path | None = None
    engine: Engine | None = None
    wrapper: tuple[str, ...] = ()

    def environment(self) -> dict[str, str]:
        if self.config is None:
            return dict(os.environ)
        # _CONDOR_ variables outrank any file, and were meant for some other pool.
        kept = {name: value for name, value in os.environ.items() if not name.upper().startswith("_CONDOR_")}
        return {**kept, "CONDOR_CONFIG": str(self.config)}

    def output(self, tool: str, *arguments: str, timeout: float = 30) -> str:
        """What a tool prints. Its failure is raised, in its own words."""
        done = self.run(tool, *arguments, timeout=timeout)
        if done.returncode:
            raise RoostError(f"{tool} failed: {(done.stderr.strip() or done.stdout).strip()}")
        return done.stdout

    def run(
        self, tool: str, *arguments: str, timeout: float = 30, stdin: str = "", cwd: Path | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Run one of HTCondor's tools. The caller judges its exit status."""
        program = self.engine.program(tool) if self.engine else shutil.which(tool) or f"/usr/sbin/{tool}"
        try:
            return subprocess.run(
                [*self.wrapper, program, *arguments],
                env=self.environment(),
                cwd=cwd,
                input=stdin,
                capture_output=True,
                errors="replace",
                timeout=timeout,
            )
        except subprocess.TimeoutExpired:
            raise BatchUnavailable(f"{tool} had no answer within {timeout:g} s") from None
        except OSError as error:
            raise BatchUnavailable(f"cannot run {tool}: {error.strerror}", INSTALL_ADVICE) from None
