"""Bundles as a Puppet module, which needs no other module."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import PurePath

from roost.render import script
from roost.render.bundle import Bundle
from roost.render.salt import NOTICE


def module(bundles: Sequence[Bundle], secrets: PurePath) -> dict[str, bytes]:
    """`secrets` has a directory for each group, which Puppet reads when it compiles a host's catalog."""
    made = {
        "roost/manifests/init.pp": (files(__package__) / "puppet_class.pp").read_bytes(),
        "roost/functions/pool.pp": _pool(bundles, secrets).encode(),
    }
    for bundle in bundles:
        made |= {f"roost/files/{bundle.group}/{path}": data for path, data in script.tree(bundle).items()}
    return made


def _pool(bundles: Sequence[Bundle], secrets: PurePath) -> str:
    """A function, since Hiera would expand a `%{...}` in its data."""
    groups = "".join(map(_group, bundles))
    return (
        f"{NOTICE}function roost::pool() >> Hash {{\n  $pool = {{\n"
        f"    'secrets' => {_quoted(str(secrets))},\n"
        f"    'groups' => {{\n{groups}    }},\n  }}\n  $pool\n}}\n"
    )


def _group(bundle: Bundle) -> str:
    group = bundle.pool.groups[bundle.group]
    names = dict.fromkeys(secret.name for secret in bundle.part.secrets)
    return (
        f"      {_quoted(bundle.group)} => {{\n"
        f"        'hosts' => [{', '.join(map(_quoted, group.hosts))}],\n"
        f"        'secrets' => [{', '.join(map(_quoted, names))}],\n"
        # Each gateway has a certificate of its own.
        f"        'secrets_by_host' => {str('gateway' in group.roles).lower()},\n"
        "      },\n"
    )


def _quoted(text: str) -> str:
    """Between single quotes, Puppet expands nothing."""
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"
