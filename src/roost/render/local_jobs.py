"""What jobs find on a node on this machine: a few variables, and Apptainer where it is installed."""

import shlex
from collections.abc import Iterator
from pathlib import PurePath

from roost.render import execute
from roost.render.knob import Knob, text

SHARED_VARIABLES = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "TZ")
"""All that jobs get of the environment in which the pool was started. None of them holds a secret."""
NODE_PATH = "ROOST_NODE_PATH"
"""A copy of the node's PATH, which tells it from one that the job asked for."""
CONTAINER_ATTRIBUTES = dict.fromkeys(
    ("HasSingularity", "HasContainer", "HasSIF", "HasSandboxImage", "HasDockerURL"), True
)


def environment() -> Knob:
    return Knob(
        "JOB_INHERITS_STARTER_ENVIRONMENT",
        ", ".join((*SHARED_VARIABLES, NODE_PATH)),
        "Jobs get these variables, unless they set their own.",
    )


def containers(launcher: PurePath) -> Iterator[Knob]:
    yield Knob("SINGULARITY", text(launcher), "Apptainer is installed, so jobs may name a container_image.")
    yield Knob("SINGULARITY_TARGET_DIR", "/srv", "A container's own /tmp would hide a sandbox below ours.")
    yield Knob("MOUNT_UNDER_SCRATCH", '""', "With it, a job that is submitted from below /tmp cannot start.")
    # Debian's HTCondor lacks the image with which a node would find out that it can run a SIF file.
    yield from execute.attributes(CONTAINER_ATTRIBUTES)


def launcher(apptainer: PurePath) -> str:
    """The script that HTCondor runs in place of Apptainer."""
    return f"""#!/bin/sh
# An image has a PATH of its own, which only the job may replace.
[ "${{APPTAINERENV_PATH-}}" = "${{{NODE_PATH}-}}" ] && unset APPTAINERENV_PATH
[ "${{SINGULARITYENV_PATH-}}" = "${{{NODE_PATH}-}}" ] && unset SINGULARITYENV_PATH
# Apptainer looks for its helpers, such as unsquashfs, on a PATH that HTCondor does not give it.
export PATH={shlex.quote(str(apptainer.parent))}:/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin
exec {shlex.quote(str(apptainer))} "$@"
"""
