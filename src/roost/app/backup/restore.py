"""`restore`: adding to a pool whatever a backup has and the pool has lost. Nothing is ever taken away."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from roost.app import admins, control, keys, places, up
from roost.app.backup import archive, books, negotiator
from roost.app.backup.archive import BackupManifest, BackupTree
from roost.app.context import Context
from roost.app.places import PoolChange
from roost.controller import supervisor
from roost.errors import RoostError, UsageError
from roost.hosts import controller, credentials, recovery, ssh, transfer
from roost.hosts.credentials import Register
from roost.hosts.records import Roster
from roost.places.canary import WHOLE_POOL
from roost.places.listener import SILENT, Listener
from roost.places.place import Failures, Target, UpRequest
from roost.state import StateDir, write_file
from roost.state.keyring import Keyring
from roost.state.revision import files_matching
from roost.state.tokens import Issuer

_INBOX = f"{controller.STATE.root}/restoring"
_MERGE = f"""\
trap '' HUP PIPE
trap 'rm -rf {_INBOX}' EXIT
[ -x {controller.PYTHON} ] || {{ echo "error: it has no roost to keep the saved books" >&2; exit 1; }}
running=$(systemctl is-active {controller.UNIT})
case $running in activ*) systemctl stop {controller.UNIT} || exit ;; esac
(umask 077 && {controller.PYTHON} -m {books.__name__} {_INBOX} {controller.STATE.root} "$1" </dev/null)
status=$?
case $running in activ*) systemctl start {controller.UNIT} || exit ;; esac
exit $status
"""


@contextmanager
def opened(context: Context, path: Path, listener: Listener = SILENT) -> Iterator["Restoration"]:
    """Refuses a file that is damaged, or is another pool's, before anything is changed."""
    pool, state = context.pool, context.state
    with archive.scratch() as tree:
        manifest = archive.unpack(path, tree)
        fix = "Nothing was changed."
        if (manifest.pool_name, manifest.domain) != (pool.name, pool.domain):
            theirs = f"{manifest.pool_name} ({manifest.domain})"
            raise UsageError(f"{path} is a backup of pool {theirs}, not of {pool.name} ({pool.domain})", fix)
        known = {str(state.root): state.pool_id} if state.exists else {}
        known |= recovery.pools_of(keys.holders(context)) if admins.is_shared(context) else {}
        for where, pool_id in known.items():
            if pool_id != manifest.pool_id:
                problem = f"{path} is of the pool with the id {manifest.pool_id}, and {where} has {pool_id}"
                raise UsageError(problem, f"{fix} A state directory that no pool uses can be moved away.")
        restoration = Restoration(context, tree, manifest, listener)
        restoration.newer_keys()
        yield restoration


@dataclasses.dataclass(frozen=True)
class Restoration:
    """A backup that has been checked against a pool. Call `restore_here`, `plan` and `apply`, in turn."""

    context: Context
    tree: BackupTree
    manifest: BackupManifest
    listener: Listener

    def newer_keys(self) -> Keyring | None:
        """The backup's, if this machine has none or older ones."""
        saved, ours = (Issuer(each, self.manifest.domain) for each in (self.tree.state, self.context.state))
        if not saved.has_key:
            return None
        if not ours.has_key or saved.keyring.step > ours.keyring.step:
            return saved.keyring
        if saved.keyring.step == ours.keyring.step and saved.keyring != ours.keyring:
            problem = f"{ours.key_file} is not the signing key that the backup has; nothing was changed"
            raise UsageError(
                problem, "To go back to the backup's, move it away, with any keyring.json beside it."
            )
        return None

    def restore_here(self) -> None:
        """The state directory. Whatever the managers know that is newer then comes on top."""
        context, state, saved = self.context, self.context.state, self.tree.state
        state.create(self.manifest.pool_id)
        with places.alone(state):
            credentials.merge(state, Register.read(saved).tokens)
            if ring := self.newer_keys():
                Issuer(state, context.pool.domain).adopt(ring)
            if not Roster.path(state).exists():
                Roster.read(saved).reached_by(places.ssh_targets(context)).write(state)
            present = files_matching(state, archive.RECORDS)
            for name, path in files_matching(saved, archive.RECORDS).items():
                if name not in present and path != Keyring.path(saved):
                    write_file(state.root / name, path.read_bytes())
            self._merge_books_here()
        keys.recover(context, self.listener, compare=True)

    def plan(self) -> PoolChange | None:
        """What bringing the pool up would change. None where another tool deploys it."""
        request = self._request()
        return up.plan(self.context, request, self.listener) if request else None

    def apply(self, change: PoolChange | None) -> Failures:
        context, failures = self.context, {}
        for host, files in self._shares().items():
            with suppress(RoostError):  # It is tried again below, and reported.
                self._seed(host, files)
        if change and (request := self._request()):
            failures = up.apply(context, request, change).failures
        with admins.turn(context):
            for host, files in self._shares().items():
                try:
                    self._merge_books_on(host, files)
                except RoostError as error:
                    failures.setdefault(host.name, error)
            if saved := self.tree.standings():
                try:
                    negotiator.reinstate(context, saved)
                except RoostError as error:
                    failures["the negotiator"] = error
        return failures | self._ledgers_left_over()

    def _request(self) -> UpRequest | None:
        if deployed := up.request_as_deployed(self.context):
            return dataclasses.replace(deployed, scope=WHOLE_POOL)
        return None if admins.is_shared(self.context) else UpRequest(allow_undersized=True)

    def _merge_books_here(self) -> None:
        state = self.context.state
        had_controller = supervisor.running(state.root)
        supervisor.stop(state.root)
        try:
            books.merge(self.tree.state, state, self.manifest.made.timestamp())
        finally:
            if had_controller:
                control.start_supervised(self.context)

    def _shares(self) -> dict[Target, dict[str, Path]]:
        """The files for each host: its own, or else those of a host that has left the pool file."""
        pool, saved, hosts = self.context.pool, self.tree.hosts(), keys.holders(self.context)
        shares: dict[Target, dict[str, Path]] = {}
        for role, names in (("manager", books.OF_A_CONTROLLER), ("gateway", (books.LEDGER,))):
            heirs = [host for host in hosts if role in pool.groups[host.group].roles]
            sources = [name for name, kept in saved.items() if any((kept.root / n).exists() for n in names)]
            departed = (name for name in sources if name not in {host.name for host in heirs})
            for host in heirs:
                if source := host.name if host.name in sources else next(departed, None):
                    files = {name: saved[source].root / name for name in names}
                    shares.setdefault(host, {}).update({n: f for n, f in files.items() if f.exists()})
        return shares

    def _ledgers_left_over(self) -> Failures:
        taken = {files.get(books.LEDGER) for files in self._shares().values()}
        fix = "List a gateway for it, and restore again. Keep the backup until then."
        return {
            name: RoostError("the pool has no gateway left to take its ledger", fix)
            for name, kept in self.tree.hosts().items()
            if (ledger := kept.root / books.LEDGER).exists() and ledger not in taken
        }

    def _seed(self, host: Target, files: dict[str, Path]) -> None:
        """Before a new controller can spend its whole budget, or a new gateway report too little."""
        with archive.scratch() as clean:
            for source in {file.parents[name.count("/")] for name, file in files.items()}:
                books.merge(StateDir(source), StateDir(clean.root), self.manifest.made.timestamp())
            for name in files:
                if (clean.root / name).exists():
                    transfer.send(host, clean.root / name, f"{controller.STATE.root}/{name}", replace=False)

    def _merge_books_on(self, host: Target, files: dict[str, Path]) -> None:
        for name, file in files.items():
            transfer.send(host, file, f"{_INBOX}/{name}")
        if error := ssh.run_script(host, _MERGE, str(self.manifest.made.timestamp())).error:
            raise error
        self.listener.say(f"{host.name}: merged {', '.join(files)}")
