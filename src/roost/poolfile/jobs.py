"""The table that sets the rules for jobs."""

from roost.poolfile.fields import Flag, Table


class JobRules(Table):
    """What every job is held to."""

    enforce_memory: Flag = False
    """Hold a job that uses more memory than it requested. It needs no root."""
