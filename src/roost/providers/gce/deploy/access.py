"""The way in to the pool's fixed VMs: ssh, through Identity-Aware Proxy, with a key of the pool's own."""

import re
import shlex
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from roost.places.place import Target
from roost.places.report import HostUnreachable, NoConnection, WayBarred
from roost.poolfile import Pool
from roost.providers.gce import boot, naming
from roost.state import StateDir, write_file

# What gcloud says, whether waiting can help, and the fix. A VM that is still booting gives 4003 or 4047.
_TUNNEL_FAULTS = (
    (
        r"gcloud auth login|active account|Reauthentication",
        WayBarred,
        "Run `gcloud auth login`: the tunnel does not use the application-default login.",
    ),
    (
        r"\[4033\b|Required 'compute\.",
        WayBarred,
        "The account in `gcloud auth list` needs roles/iap.tunnelResourceAccessor and roles/compute.viewer "
        "on the project. A new grant takes a few minutes.",
    ),
    (r"gcloud: (command )?not found", WayBarred, "Install the Google Cloud CLI."),
    (
        r"\[4003\b",
        HostUnreachable,
        "See that the VM runs, and that the firewall lets TCP port 22 in from 35.235.240.0/20.",
    ),
)


def public_key(state: StateDir) -> str:
    """Makes the pair, unless there is one."""
    file = _key_file(state)
    if not file.exists():
        encoding, form = serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH
        write_file(
            file, Ed25519PrivateKey.generate().private_bytes(encoding, form, serialization.NoEncryption())
        )
    key = serialization.load_ssh_private_key(file.read_bytes(), password=None).public_key()
    return key.public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH).decode()


def targets(pool: Pool, state: StateDir) -> list[Target]:
    found = []
    for vm in naming.fixed_vms(pool, state.pool_id):
        tunnel = ["gcloud", "compute", "start-iap-tunnel", vm.name, "22", "--listen-on-stdin"]
        options = {
            "ProxyCommand": shlex.join([*tunnel, *_place(pool, vm), "--verbosity=warning"]),
            "IdentityFile": _quoted(_key_file(state)),
            "IdentitiesOnly": "yes",
            "UserKnownHostsFile": _quoted(_known_host_file(state, vm)),
            # At first contact, it is Google that vouches for the far end of the tunnel.
            "StrictHostKeyChecking": "accept-new",
        }
        words = tuple(word for name, value in options.items() for word in ("-o", f"{name}={value}"))
        found.append(Target(vm.host, vm.group, vm.host, words, boot.ADMIN_ACCOUNT))
    return found


def explain(error: NoConnection) -> NoConnection:
    for pattern, kind, fix in _TUNNEL_FAULTS:
        if re.search(pattern, error.message):
            return kind(error.message, fix)
    return error


def login_commands(pool: Pool, state: StateDir) -> list[str]:
    """How users reach each submit VM."""
    return [
        shlex.join(["gcloud", "compute", "ssh", vm.name, "--tunnel-through-iap", *_place(pool, vm)])
        for vm in naming.fixed_vms(pool, state.pool_id)
        if "submit" in pool.groups[vm.group].roles
    ]


def forget_host_key(state: StateDir, vm: naming.FixedVm) -> None:
    """For a VM that is made anew under an old name."""
    _known_host_file(state, vm).unlink(missing_ok=True)


def _place(pool: Pool, vm: naming.FixedVm) -> list[str]:
    return [f"--project={naming.provider(pool, vm.group).project}", f"--zone={vm.zone}"]


def _key_file(state: StateDir) -> Path:
    return state.secrets / "gce-ssh-key"


def _known_host_file(state: StateDir, vm: naming.FixedVm) -> Path:
    return state.secrets / f"gce-host-{vm.name}"


def _quoted(path: Path) -> str:
    """ssh splits an option's value at spaces and expands what follows a percent sign."""
    return '"' + str(path).replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'
