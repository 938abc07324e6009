"""HTCondor's programs on this machine: finding them, fetching them, and running a master."""

from roost.engine.catalog import ensure, find, require
from roost.engine.install import Engine

__all__ = ["Engine", "ensure", "find", "require"]
