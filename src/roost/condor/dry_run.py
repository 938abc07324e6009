"""What condor_submit makes of a text, without a schedd and without a job."""

import contextlib
import os
import re
import resource
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from roost.condor.client import Client
from roost.engine.install import INSTALL_ADVICE
from roost.errors import BatchUnavailable, RoostError

WITNESS = "ROOST_DRY_RUN"
"""In condor_submit's environment, so in that of a job which copies all of it."""
_MOST_MEMORY_BYTES = 2 * 2**30
_SETTINGS = {
    "SUBMIT_PREVENT_MULTI_QUEUE": "false",
    "SUBMIT_REQUEST_MISSING_UNITS": "warn",
    # A dry run would still start these programs, and open the job's files.
    "SEC_CREDENTIAL_PRODUCER": "",
    "SEC_CREDENTIAL_STORER": "",
    "SUBMIT_SKIP_FILECHECKS": "true",
}
_MESSAGE = re.compile(r"^(ERROR|WARNING|Warning|\|?Submit:-?\d+):", re.MULTILINE)
_PLACE = re.compile(r'on Line (\d+) of (?:<stdin>|submit file):|(?:Error|Warning) "<stdin>", Line (\d+):')


@dataclass(frozen=True, slots=True)
class Message:
    """An error or a warning from condor_submit."""

    fatal: bool
    text: str
    line: int | None = None


@dataclass(frozen=True, slots=True)
class DryRunResult:
    """What one dry run of condor_submit gave."""

    accepted: bool
    messages: tuple[Message, ...]
    jobs: tuple[Mapping[str, str], ...] = ()
    """Each job's attributes, by name in lower case, as ClassAd source."""
    count: int = 0


class Endless(RoostError):
    """condor_submit ran out of time or memory on this text."""


@dataclass(frozen=True)
class DryRun:
    """The text is parsed as it stands: the caller must take out whatever would run a command."""

    client: Client
    directory: Path

    def jobs(self, text: str, timeout: float = 20) -> DryRunResult:
        accepted, output, messages = self._submit(text, timeout, "-terse", "-dry-run:cluster=1,full")
        ads = (
            {name.lower(): value for name, value in re.findall(r"^(\S+) = (.*)", block, re.MULTILINE)}
            for block in output.split("\n\n")
        )
        jobs = tuple(ad for ad in ads if "procid" in ad)
        return DryRunResult(accepted, messages, jobs, len(jobs))

    def count(self, text: str, timeout: float = 20) -> DryRunResult:
        """As a factory, which counts the jobs and makes none."""
        accepted, output, messages = self._submit(text, timeout, "-factory", "-terse", "-dry-run:cluster=1")
        last = re.search(r"^1\.0 - 1\.(\d+)", output, re.MULTILINE)
        return DryRunResult(accepted, messages, count=int(last[1]) + 1 if last else 0)

    def _submit(self, text: str, timeout: float, *options: str) -> tuple[bool, str, tuple[Message, ...]]:
        engine = self.client.engine
        program = engine.program("condor_submit") if engine else shutil.which("condor_submit")
        environment = self.client.environment() | {f"_CONDOR_{k}": v for k, v in _SETTINGS.items()}
        environment[WITNESS] = "1"
        command = [*self.client.wrapper, str(program or "condor_submit"), *options, "-", "-"]
        pipe = subprocess.PIPE
        try:
            process = subprocess.Popen(
                command, env=environment, cwd=self.directory, stdin=pipe, stdout=pipe, stderr=pipe
            )
        except OSError as error:
            raise BatchUnavailable(f"cannot run condor_submit: {error.strerror}", INSTALL_ADVICE) from None
        with process:
            try:
                with contextlib.suppress(OSError):
                    resource.prlimit(process.pid, resource.RLIMIT_AS, (_MOST_MEMORY_BYTES,) * 2)
                streams = process.communicate(os.fsencode(text), timeout)
            except subprocess.TimeoutExpired:
                raise Endless(f"condor_submit was still reading the file after {timeout:g} s") from None
            finally:
                process.kill()
        if process.returncode < 0:
            raise Endless("condor_submit crashed or ran out of memory while reading the file")
        output, complaints = map(os.fsdecode, streams)
        messages = _messages(complaints)
        if process.returncode and not any(message.fatal for message in messages):
            messages += (Message(True, (complaints or output).strip()),)
        return process.returncode == 0, output, messages


def _messages(complaints: str) -> tuple[Message, ...]:
    _, *parts = _MESSAGE.split(complaints)
    messages: dict[Message, None] = {}
    for label, body in zip(parts[::2], parts[1::2], strict=True):
        text, line = body.strip(), None
        if place := _PLACE.match(text):
            text, line = text[place.end() :].strip(), int(place[1] or place[2])
        fatal = label.upper() != "WARNING" and not label.endswith(":0")
        if (text or line) and not text.startswith("Failed to parse command file"):
            messages[Message(fatal, text, line)] = None
    return tuple(messages)
