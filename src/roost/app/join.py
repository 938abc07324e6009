"""`join`: making this machine a member of a pool, from a token."""

import os
import subprocess

from roost.app.context import Context
from roost.app.tokens import joining_script
from roost.errors import UsageError
from roost.hosts import credentials
from roost.hosts.kit import BundleMaker


def script(context: Context, group: str, token_text: str) -> str:
    """What `run` takes. It holds the token."""
    token, wiring = credentials.read_join_token(token_text, context.pool, group)
    if os.geteuid() != 0:
        raise UsageError("joining installs packages and services, which takes root", "Run it with sudo.")
    return joining_script(BundleMaker(context.pool, context.file, context.state, wiring), group, token)


def run(script: str, *arguments: str) -> bool:
    """Whether `roost-host` succeeded with these arguments. It writes to this process's own output."""
    return subprocess.run(["sh", "-s", "--", *arguments], input=script.encode()).returncode == 0
