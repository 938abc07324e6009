"""Changing a running local node: reconfiguring it, seeing that it works, and putting it back."""

import contextlib
import re
import signal
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from roost.condor.client import Client
from roost.engine import master
from roost.errors import RoostError
from roost.places.canary import CanaryRollout, Cohort
from roost.places.report import NodeReport
from roost.poolfile import Machine
from roost.render.knob import string
from roost.state import write_file
from roost.this_machine.node import LocalNode, NodeMaker

_PROVED_WITHIN_S = 120
_SETTLE_S = 2
_KEPT = ("node.json", "condor_config")
_DIED = re.compile(r"The (\w+) \(pid \d+\) (?:exited with status [1-9]|died due to)")
# A startd reads these once, and ignores a reconfiguration that changes them.
_READ_AT_START = re.compile(
    r"(?mi)^[ \t]*use[ \t]+FEATURE[ \t]*:.*(?:GPUs|Slot).*"
    r"|^[ \t]*(?:STARTD\.)?(?:NUM_CPUS|(?:RESERVED_)?(?:MEMORY|DISK)|EXECUTE|MACHINE_RESOURCE_\w+"
    r"|NUM_SLOTS(?:_TYPE_\d+)?|SLOT_TYPE_\d+(?:_PARTITIONABLE)?)[ \t]*=.*"
)


@dataclass(frozen=True)
class Fixed:
    """A node that is there whenever the pool is up."""

    node: LocalNode
    group: str
    machine: Machine | None
    port: int | None


def is_due(maker: NodeMaker, fixed: Fixed) -> bool:
    """Whether a running node lacks its configuration, or has yet to prove it."""
    wanted = maker.config(fixed.node, fixed.group, fixed.machine, fixed.port)
    return fixed.node.config.read_text() != wanted or _good(fixed.node.config).exists()


def forget_last_good(node: LocalNode) -> None:
    for name in reversed(_KEPT):
        _good(node.home / name).unlink(missing_ok=True)


@dataclass(frozen=True)
class Reconfiguration:
    """Gives running local nodes their new configuration, a canary first."""

    maker: NodeMaker
    client: Client

    def run(self, running: Sequence[Fixed], *, force: bool) -> Iterator[tuple[Fixed, NodeReport]]:
        cohorts = []
        for group in dict.fromkeys(fixed.group for fixed in running):
            alike = [fixed for fixed in running if fixed.group == group]
            due = [fixed for fixed in alike if is_due(self.maker, fixed)]
            for fixed in alike:
                if fixed not in due:
                    self._write(fixed)  # Its credentials may be due all the same.
            due.sort(key=lambda fixed: (not _good(fixed.node.config).exists(), fixed.node.jobs()))
            cohorts += [Cohort(due, proved=len(due) < len(alike))] if due else []
        return CanaryRollout(lambda fixed: fixed.node.id, self._change, self._roll_back, force).run(cohorts)

    def check_cores_offered(self, fixed: Fixed, since: float) -> None:
        """For a node that has just started: a startd with no usable slot runs on all the same."""
        if fixed.machine and (lack := _lack_of_cores(self._advertised(fixed, since))):
            raise _failure(f"{fixed.node.id}: {lack}", fixed.node, {})

    def _write(self, fixed: Fixed) -> None:
        self.maker.write(fixed.node, fixed.group, fixed.machine, fixed.port)

    def _change(self, nodes: Sequence[Fixed], evict: bool) -> Iterator[tuple[Fixed, NodeReport]]:
        for fixed in nodes:
            node = fixed.node
            if not _good(node.config).exists():
                for name in _KEPT:
                    with contextlib.suppress(FileNotFoundError):
                        write_file(_good(node.home / name), (node.home / name).read_bytes())
            self._write(fixed)
            yield fixed, self._take_up(fixed, _good(node.config).read_text(), evict)

    def _roll_back(self, fixed: Fixed) -> NodeReport:
        failed = fixed.node.config.read_text()
        for path in (fixed.node.home / name for name in _KEPT):
            with contextlib.suppress(FileNotFoundError):
                write_file(path, _good(path).read_bytes())
        report = self._take_up(fixed, failed, evict=False)
        forget_last_good(fixed.node)
        return NodeReport(("restored: yes",), report.error)

    def _take_up(self, fixed: Fixed, before: str, evict: bool) -> NodeReport:
        """Have the daemons read the node's file, in place of `before`."""
        node = fixed.node
        resized = fixed.machine and _READ_AT_START.findall(before) != _READ_AT_START.findall(
            node.config.read_text()
        )
        written = node.config.stat().st_mtime
        resized = resized and not any(
            p.create_time() > written + 1 for p in master.named(master.processes([node]), "condor_startd")
        )
        if resized and node.jobs() and not evict:
            node.signal(signal.SIGHUP)
            ours = f"RoostNodeId == {string(node.id)}"
            self.client.run("condor_restart", "-peaceful", "-startd", "-constraint", ours)
            return NodeReport(("waiting: takes its new size when its jobs have ended",))
        restart = resized or not node.process()
        if restart:
            master.stop([node])  # A fast stop, after which a schedd takes up its jobs again.
        marks, began = {log: log.stat().st_size for log in node.home.glob("log/*Log")}, time.time()
        try:
            node.start(self.maker.engine) if restart else node.signal(signal.SIGHUP)
            self._prove(fixed, marks, began)
        except RoostError as error:
            return NodeReport(error=error)
        forget_last_good(node)
        return NodeReport()

    def _prove(self, fixed: Fixed, marks: dict[Path, int], began: float) -> None:
        node = fixed.node
        while True:
            waited_s = time.time() - began
            died = _DIED.search(_since(marks, node.home / "log/MasterLog"))
            if died or (waited_s > _SETTLE_S and not node.process()):
                raise _failure(f"the {died[1].lower() if died else 'master'} died", node, marks)
            if waited_s > _SETTLE_S and (ads := self._advertised(fixed, began)):
                if fixed.machine and (lack := _lack_of_cores(ads)):
                    raise _failure(lack, node, marks)
                return
            if waited_s > _PROVED_WITHIN_S:
                raise _failure("it did not come back into the pool", node, marks)
            time.sleep(0.2)

    def _advertised(self, fixed: Fixed, since: float) -> list[str]:
        """For each ad that the node has sent since: whether it offers cores, and if not, why."""
        fresh = f"RoostNodeId == {string(fixed.node.id)} && DaemonLastReconfigTime >= {int(since)}"
        offer = ("SlotBrokenReason =?= undefined && TotalSlotCpus > 0", 'SlotBrokenReason ?: "it has none"')
        kind = () if fixed.machine else ("-master",)
        done = self.client.run("condor_status", *kind, "-constraint", fresh, "-af", *offer)
        return done.stdout.splitlines() if done.returncode == 0 else []


def _lack_of_cores(ads: list[str]) -> str | None:
    if not ads or any(ad.startswith("true") for ad in ads):
        return None
    return f"the startd offers no cores: {ads[0].partition(' ')[2]}"


def _good(path: Path) -> Path:
    """Where a file's last good content is, while the new one is unproved."""
    return path.with_name(f"{path.name}.good")


def _since(marks: dict[Path, int], log: Path) -> str:
    try:
        data, mark = log.read_bytes(), marks.get(log, 0)
    except FileNotFoundError:
        return ""
    return data[mark if mark <= len(data) else 0 :].decode(errors="replace")


def _failure(problem: str, node: LocalNode, marks: dict[Path, int]) -> RoostError:
    logs = sorted(node.home.glob("log/*Log"))
    said = [f"    {line}" for log in logs for line in re.findall(r".*\bERROR\b.*", _since(marks, log))[-2:]]
    return RoostError(
        "\n".join([problem, *said]), "Mend `knobs` in the pool file, then run `roost up` again."
    )
