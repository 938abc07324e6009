"""The user's own HTCondor and its configuration, for verbs that work with no pool file."""

import os
import pwd
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from roost import engine
from roost.condor.client import Client
from roost.condor.knobs import NO_CONFIG
from roost.doctor import source
from roost.engine import account
from roost.places.listener import Listener
from roost.poolfile import Group, Pool
from roost.poolfile.site import Users


def own_config() -> Path | None:
    """The configuration file that HTCondor's tools would read for this user."""
    if named := os.environ.get("CONDOR_CONFIG"):
        return None if named in (str(NO_CONFIG), os.devnull) else Path(named)
    usual = ("/etc/condor/condor_config", "/usr/local/etc/condor_config", "~condor/condor_config")
    return next(filter(source.is_file, map(Path, map(os.path.expanduser, usual))), None)


def own_client(*, fetch: Listener | None = None) -> Client:
    """The user's own HTCondor, or else our copy of the tools. With `fetch`, a missing copy is fetched."""
    tools = None
    if os.environ.get("ROOST_HTCONDOR") or not shutil.which("condor_submit"):
        tools = engine.find()
        if tools is None and fetch:
            with fetch.progress() as show:
                tools = engine.ensure(None, show)
    return with_account(Client(None if own_config() else NO_CONFIG, tools))


@dataclass(frozen=True)
class OwnPool:
    """The roost pool that this host is in, as far as an ordinary user can know it."""

    client: Client
    id: str
    domain: str

    @property
    def pool(self) -> Pool:
        return self.with_groups(())

    def with_groups(self, names: Iterable[str]) -> Pool:
        """A stand-in for the pool file. It is not checked, as no part of it is deployed."""
        workers = Group.model_construct(roles=("execute",))
        return Pool.model_construct(
            schema_version=1,
            name=self.domain.removesuffix(".roost.internal"),
            users=Users.model_construct(domain=self.domain),
            groups=dict.fromkeys(names, workers),
        )


def own_pool() -> OwnPool | None:
    """None unless roost configured this host's HTCondor."""
    if not (own_config() and shutil.which("condor_config_val")):
        return None
    client = own_client()
    done = client.run("condor_config_val", "RoostPool", "UID_DOMAIN")
    values = [line.strip('" ') for line in done.stdout.splitlines()]
    return OwnPool(client, *values) if done.returncode == 0 and len(values) == 2 else None


def with_account(client: Client) -> Client:
    """The client, made to work for root on a machine that has no account for HTCondor."""
    return replace(client, wrapper=account.wrapper()) if _lacks_account(client) else client


def _lacks_account(client: Client) -> bool:
    """Run by root, HTCondor's tools stop unless they have an account of their own to change to."""
    if (
        os.geteuid() != 0
        or client.config == NO_CONFIG
        or "condor" in (user.pw_name for user in pwd.getpwall())
    ):
        return False
    return "CONDOR_IDS" not in os.environ and client.run("condor_config_val", "CONDOR_IDS").returncode != 0
