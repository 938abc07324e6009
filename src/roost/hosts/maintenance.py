"""Closes, reopens and reboots hosts over ssh. Each host keeps its own record of it."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import timedelta

from roost.errors import RoostError
from roost.hosts import ssh
from roost.hosts.fleet import Results, in_parallel
from roost.places.listener import Listener
from roost.places.place import Failures, Target
from roost.places.report import NodeReport
from roost.render import script
from roost.render.knob import literal
from roost.units import counted, format_span

_LONGEST_PAUSE_S = 30


@dataclass(frozen=True)
class Maintenance:
    """The maintenance actions of `roost-host`, for one pool and with one reason."""

    pool_id: str
    reason: str

    def run(self, target: Target, action: str) -> NodeReport:
        program = script.without_bundle(self.pool_id)
        return ssh.run_script(target, program, action, "--reason-expression", literal(self.reason))

    def on_each(self, targets: Sequence[Target], action: str) -> Results:
        return in_parallel(targets, lambda target: self.run(target, action))


@dataclass
class RollingReboot:
    """Empties, reboots and reopens hosts that are marked for it. The first failure stops it."""

    hosts: Maintenance
    at_once: int
    timeout: timedelta
    """For a host to be back in the pool. Waiting for its jobs has no limit."""
    listener: Listener
    rebooted: list[Target] = field(default_factory=list)
    _failures: Failures = field(default_factory=dict)
    _halted: threading.Event = field(default_factory=threading.Event)
    _interrupted: threading.Event = field(default_factory=threading.Event)

    def run(self, targets: Sequence[Target]) -> Failures:
        with ThreadPoolExecutor(self.at_once) as executor:
            try:
                list(executor.map(self._reboot, targets))
            finally:
                self._interrupted.set()
                self._halted.set()
        return self._failures

    def _reboot(self, target: Target) -> None:
        began = alive = time.monotonic()
        told, gone_down = "", False
        while not self._interrupted.is_set():
            if self._halted.is_set() and not gone_down:
                if told:  # It was closed for a reboot that is now put off.
                    self.hosts.run(target, "reboot-defer")
                return
            report = self.hosts.run(target, "reboot-advance")
            stage = "".join(report.said("reboot"))
            if stage == "done":
                self.rebooted.append(target)
                self.listener.say("; ".join([f"{target.name}: back in the pool", *report.said("note")]))
                return
            if stage and not gone_down:
                alive, gone_down = time.monotonic(), stage == "begun"
                began = alive if gone_down else began
            if stage and told != (told := _progress(stage, report)):
                self.listener.say(f"{target.name}: {told}")
            if time.monotonic() - alive > self.timeout.total_seconds():
                self._failures[target.name] = self._not_back(report)
                self._halted.set()
                return
            pause_s = min(1 + (time.monotonic() - began) / 20, _LONGEST_PAUSE_S)
            (self._interrupted if gone_down else self._halted).wait(pause_s)

    def _not_back(self, last: NodeReport) -> RoostError:
        cause = last.error or RoostError("it has not shut down", "Reboot it by hand.")
        return RoostError(f"not back after {format_span(self.timeout)}: {cause.message}", cause.fix)


def _progress(stage: str, report: NodeReport) -> str:
    if stage != "emptying":
        return "rebooting"
    return f"closed; waiting for {counted(report.jobs, 'job') if report.jobs else 'HTCondor to restart'}"
