"""This machine's files: certificates, HTCondor's directories, and what an old install left behind."""

import contextlib
import os
import shlex
import shutil
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509

from roost.doctor.host.settings import Settings
from roost.model.finding import Finding, Rule, Severity
from roost.units import counted, format_mib, format_span

CERTIFICATE = Rule(
    "certificate-expired", Severity.ERROR, "A host certificate has expired, or is not yet valid."
)
CERTIFICATE_SOON = Rule(
    "certificate-expiring", Severity.WARNING, "A host certificate expires within 30 days."
)
CRL = Rule("crl-expired", Severity.WARNING, "A revocation list is out of date, so its users are refused.")
CLOSED_EXECUTE = Rule("execute-closed", Severity.ERROR, "Jobs cannot get to the EXECUTE directory.")
DISK_FULL = Rule("disk-full", Severity.WARNING, "The disk under SPOOL, LOG or EXECUTE is nearly full.")
OLD_INSTALL = Rule("old-install", Severity.WARNING, "HTCondor is gone, but its files or account are not.")

_LEAST_FREE_MIB = 200
_REMAINS = (
    *("etc/condor", "etc/condor-ce", "var/lib/condor", "var/log/condor", "etc/init.d/condor"),
    *("etc/systemd/system/condor*", "etc/systemd/system/*.wants/condor*", "usr/lib/systemd/system/condor*"),
)
_MASTERS = ("usr/sbin/condor_master", "usr/local/sbin/condor_master", "opt/*condor*/**/sbin/condor_master")


@dataclass(frozen=True, slots=True)
class HostFacts:
    """What `doctor` reads from this machine's disk."""

    certificates: tuple[tuple[str, datetime, datetime], ...] = ()
    crls: tuple[tuple[str, datetime], ...] = ()
    closed: str = ""
    """The directory, at or above EXECUTE, that a job's user may not enter."""
    free_mib: tuple[tuple[str, float], ...] = ()
    remains: tuple[str, ...] = ()
    remaining_account: bool = False


def gather(settings: Settings, root: Path = Path("/")) -> HostFacts:
    serves = len(settings.words("DAEMON_LIST")) > 1
    directories = {
        settings[name] for name in ("SPOOL", "LOG", "EXECUTE") if serves and os.path.lexists(settings[name])
    }
    installed = any(any(root.glob(pattern)) for pattern in _MASTERS) or _own_install(settings, root)
    remains = (
        () if installed else tuple(str(path) for pattern in _REMAINS for path in sorted(root.glob(pattern)))
    )
    named = (
        settings.words("AUTH_SSL_SERVER_CERTFILE")
        if "AUTH_SSL_SERVER_CERTFILE" in settings.assignments
        else []
    )
    authorities = [settings["AUTH_SSL_SERVER_CADIR"], settings["AUTH_SSL_CLIENT_CADIR"]]
    return HostFacts(
        tuple(_certificates({*map(Path, named), root / "etc/grid-security/hostcert.pem"})),
        tuple(crls({*map(Path, filter(None, authorities)), root / "etc/grid-security/certificates"})),
        closed(settings),
        tuple((name, shutil.disk_usage(name).free / 2**20) for name in sorted(directories)),
        remains,
        not installed and _has_account(root),
    )


def _own_install(settings: Settings, root: Path) -> bool:
    """Whether the files under /etc/condor belong to an HTCondor that was unpacked somewhere else."""
    from_etc = any(Path(s.file).is_relative_to(root / "etc/condor") for s in settings.statements)
    return from_etc and os.path.lexists(settings["MASTER"])


def _has_account(root: Path) -> bool:
    with contextlib.suppress(OSError):
        return b"\ncondor:" in b"\n" + (root / "etc/passwd").read_bytes()
    return False


def _certificates(paths: Iterable[Path]) -> Iterator[tuple[str, datetime, datetime]]:
    for path in sorted(paths):
        with contextlib.suppress(OSError, ValueError):
            certificate = x509.load_pem_x509_certificate(path.read_bytes())
            yield str(path), certificate.not_valid_before_utc, certificate.not_valid_after_utc


def crls(directories: Iterable[Path]) -> Iterator[tuple[str, datetime]]:
    for path in sorted(path for directory in directories for path in directory.glob("*.r[0-9]")):
        with contextlib.suppress(OSError, ValueError):
            if until := x509.load_pem_x509_crl(path.read_bytes()).next_update_utc:
                yield str(path), until


def closed(settings: Settings) -> str:
    execute = Path(settings["EXECUTE"])
    with contextlib.suppress(OSError):
        # Daemons started by root write their logs as another account, and run each job as its user.
        personal = Path(settings["LOG"]).stat().st_uid == os.geteuid()
        return barrier(execute, personal=personal) if settings.runs("STARTD") else ""
    return ""


def barrier(execute: Path, *, personal: bool) -> str:
    """The first directory on the way that a job may not enter. A personal pool's jobs run as we do."""
    for directory in (*reversed(execute.parents), execute):
        status = directory.stat()
        ours = stat.S_IXUSR if status.st_uid == os.geteuid() else stat.S_IXGRP | stat.S_IXOTH
        if not status.st_mode & (ours if personal else stat.S_IXOTH):
            return str(directory)
    return ""


def judge(machine: HostFacts, now: datetime | None = None) -> Iterator[Finding]:
    now = now or datetime.now(UTC)
    for file, start, end in machine.certificates:
        renew = "Install a new certificate, then run condor_reconfig."
        if not start <= now <= end:
            when = (
                f"expired on {end:%Y-%m-%d}"
                if now > end
                else f"is not valid until {start:%Y-%m-%d %H:%M} UTC"
            )
            yield CERTIFICATE(f"The host certificate {when}.", renew, file=file)
        elif end - now < timedelta(days=30):
            yield CERTIFICATE_SOON(
                f"The host certificate expires in {format_span(end - now)}.", renew, file=file
            )
    if stale := sorted((until, file) for file, until in machine.crls if until < now):
        message = (
            f"{counted(len(stale), 'revocation list')} (CRL) expired, the oldest on {stale[0][0]:%Y-%m-%d}."
        )
        yield CRL(message, "Run `fetch-crl -v`, and enable its timer.", file=stale[0][1])
    if machine.closed:
        message = f"Jobs may not enter {machine.closed}, so each fails to start and looks idle."
        yield CLOSED_EXECUTE(message, f"chmod a+x {shlex.quote(machine.closed)}, or move EXECUTE.")
    for directory, free_mib in machine.free_mib:
        if free_mib < _LEAST_FREE_MIB:
            yield DISK_FULL(
                f"{directory} has {format_mib(free_mib)} free.", "Make room: daemons stop on a full disk."
            )
    if machine.remains or machine.remaining_account:
        yield _old_install(machine)


def _old_install(machine: HostFacts) -> Finding:
    left = [*machine.remains, *["the account condor"] * machine.remaining_account]
    commands = [f"rm -r {shlex.join(machine.remains)}"] if machine.remains else []
    if any("systemd" in path for path in machine.remains):
        commands = ["systemctl disable --now condor", *commands, "systemctl daemon-reload"]
    commands += ["userdel condor"] * machine.remaining_account
    message = f"HTCondor is not installed, but an old install left {', '.join(left)}."
    return OLD_INSTALL(
        message, "\n".join(["Keep a copy of any key or history that you want; then, as root:", *commands])
    )
