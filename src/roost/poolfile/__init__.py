"""The pool file: its tables, and how it is read. `providers.kinds.load` reads a whole one."""

from roost.poolfile.group import Group, Machine, Role
from roost.poolfile.loader import read, read_standalone, standalone
from roost.poolfile.pool import Pool

__all__ = ["Group", "Machine", "Pool", "Role", "read", "read_standalone", "standalone"]
