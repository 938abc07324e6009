"""The user's own HTCondor and its configuration, for verbs that work with no pool file."""

import os
import pwd
import shutil
from dataclasses import replace
from pathlib import Path

from roost import engine
from roost.condor.client import Client
from roost.condor.knobs import NO_CONFIG
from roost.doctor import source
from roost.engine import account
from roost.places.listener import Listener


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
