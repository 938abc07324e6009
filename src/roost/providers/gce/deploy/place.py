"""A pool's Google Cloud projects, as a place for `up` and `down`."""

from collections.abc import Sequence

from roost.errors import RoostError
from roost.model.finding import Severity
from roost.places.listener import Listener
from roost.places.place import Failures, Place, Proposal, Target, UpRequest
from roost.places.report import NoConnection
from roost.poolfile import Pool
from roost.providers.gce.deploy import access
from roost.providers.gce.deploy.site import Cloud
from roost.state import StateDir


class CloudProjects(Place):
    """Adapts `Cloud` to the steps that `up` and `down` take in every place."""

    def __init__(self, pool: Pool, state: StateDir, listener: Listener) -> None:
        self._pool = pool
        self._state = state
        self._listener = listener

    def plan(self, request: UpRequest) -> Proposal:
        if request.scope.only:
            return Proposal()
        cloud = self._cloud()
        findings = cloud.check(allow_undersized=request.allow_undersized)
        self._listener.found(findings)
        if any(finding.severity is Severity.ERROR for finding in findings):
            fix = "Mend these, and run `roost up` again."
            raise RoostError("the cloud project is not ready; nothing was changed", fix)
        return Proposal(cloud.changes())

    def apply(self, request: UpRequest) -> Failures:
        if self.changing:
            self._cloud().up()
        return {}

    def directions(self) -> Sequence[str]:
        return [f"Users log in with: {login}" for login in self._cloud().logins()]

    def plan_removal(self, *, force: bool) -> Proposal:
        deletions, doubts = self._cloud().survey()
        return Proposal(deletions, doubts=doubts)

    def remove(self, *, force: bool) -> Failures:
        for line in self._cloud().down() if self.changing else ():
            self._listener.say(f"Still costs money: {line}")
        return {}

    def hosts(self) -> Sequence[Target]:
        return self._cloud().targets()

    def explain(self, error: NoConnection) -> NoConnection:
        return access.explain(error)

    def running_hosts(self) -> Sequence[Target]:
        return self._cloud().existing()

    def _cloud(self) -> Cloud:
        # Made afresh at each use: it reads the pool's id, which the first `up` settles halfway through.
        return Cloud(self._pool, self._state, self._listener.say)
