"""A pool that roost did not deploy. Only the state directory is ever written; its hosts are left alone."""

import atexit
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import jwt

from roost import engine
from roost.condor import peers
from roost.condor.bindings import Bindings
from roost.condor.client import Client
from roost.errors import BatchUnavailable, PoolFileError
from roost.poolfile import Pool
from roost.render.knob import Knob, config_text, text
from roost.render.local import NO_KNOWN_HOSTS
from roost.render.security import WORKER_RIGHTS
from roost.render.settings import raw
from roost.state import StateDir, write_file

_LARGEST_TOKEN_FILE = 65_536
_ANSWER_S = 30
SITE_CONFIG = Path("/etc/condor/condor_config")


def client(pool: Pool, state: StateDir) -> Client:
    """Before the first `up`, its files last only as long as this process."""
    if not state.exists:
        state = StateDir(Path(tempfile.mkdtemp(prefix="roost-")))
        atexit.register(shutil.rmtree, state.root, ignore_errors=True)
    tokens = None
    if pool.htcondor.token_file:
        # HTCondor takes a directory, and passes over a token that others can read.
        tokens = state.secrets / "client-tokens"
        write_file(tokens / "given", read_token(pool.htcondor.token_file, "token_file") + "\n")
    # With no token named, the way in may be one that the site has set up, such as Kerberos.
    site = f"include ifexist : {SITE_CONFIG}\n" if tokens is None else ""
    write_file(state.client_config, site + config_text(_client_knobs(pool, tokens)))
    return Client(state.client_config, engine.find())


def up(pool: Pool, state: StateDir) -> None:
    """Check the way in, and note where new nodes get their token."""
    for name, group in pool.groups.items():
        if pool.is_local(name) and not group.elastic:
            raise PoolFileError(
                f"groups.{name}.roles: local nodes of a pool that already runs can only execute",
                'Write roles = ["execute"] and a `size`, or remove the group.',
            )
    joining = pool.htcondor.worker_token_file
    if joining:
        read_token(joining, "worker_token_file")
    elif pool.groups:
        raise PoolFileError(
            "htcondor.worker_token_file is missing, and new nodes cannot join without a token",
            "On the pool's manager, run `condor_token_create -identity NAME@DOMAIN "
            f"{' '.join(f'-authz {right}' for right in WORKER_RIGHTS)}`; save the token and name its file.",
        )
    with Bindings(client(pool, state)) as bindings:
        try:
            bindings.call(peers.knock, timeout=_ANSWER_S * len(pool.htcondor.collectors))
        except BatchUnavailable as error:
            raise BatchUnavailable(
                f"cannot read the pool at {', '.join(pool.htcondor.collectors)}: {error}",
                "Check htcondor.collectors, and that the pool allows READ to htcondor.token_file.",
            ) from None
    state.create()
    client(pool, state)
    # A link, so that nodes get the new token once the admin has renewed it.
    link = state.secrets / "given-worker.token"
    if joining and (not link.is_symlink() or link.readlink() != joining.absolute()):
        state.secrets.mkdir(mode=0o700, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(joining.absolute())


def _client_knobs(pool: Pool, tokens: Path | None) -> Iterator[Knob]:
    yield Knob("COLLECTOR_HOST", ", ".join(pool.htcondor.collectors), "A pool that already runs.")
    yield Knob("SEC_CLIENT_AUTHENTICATION", "PREFERRED", "Say who we are, where the pool lets us.")
    if pool.users.domain:
        yield Knob("UID_DOMAIN", pool.users.domain)
    if tokens:
        yield Knob("SEC_CLIENT_AUTHENTICATION_METHODS", "IDTOKENS", "From htcondor.token_file.")
        yield Knob("SEC_TOKEN_DIRECTORY", text(tokens))
        yield Knob("SEC_TOKEN_SYSTEM_DIRECTORY", text(tokens))
        yield Knob("LOCAL_CONFIG_DIR", "")
        yield NO_KNOWN_HOSTS
    yield from raw(pool.htcondor.knobs, "htcondor.knobs")


def read_token(path: Path, key: str) -> str:
    """The one token in a file. No message repeats what the file holds."""
    advice = "Ask the pool's admin for one from `condor_token_create`, and save it there."
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = [line.strip() for line in file.read(_LARGEST_TOKEN_FILE).splitlines()]
        (token,) = (line for line in lines if line and not line.startswith("#"))
        expiry = float(jwt.decode(token, options={"verify_signature": False}).get("exp", "inf"))
    except OSError as error:
        raise PoolFileError(f"htcondor.{key}: cannot read {path}: {error.strerror}", advice) from None
    except (ValueError, TypeError, jwt.InvalidTokenError):
        raise PoolFileError(f"htcondor.{key}: {path} does not hold exactly one IDTOKEN", advice) from None
    if expiry < time.time():
        raise PoolFileError(f"htcondor.{key}: the token in {path} has expired", advice)
    return token
