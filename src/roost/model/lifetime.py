"""Machines that their provider takes back after a set time."""

from typing import NamedTuple


class Lifetime(NamedTuple):
    """How long such a machine lasts, and how that time is divided. Short lives get shorter margins."""

    seconds: int

    @property
    def leaving_s(self) -> int:
        """The last part, in which the node hands back its jobs and leaves the pool."""
        return min(120, self.seconds // 4)

    @property
    def margin_s(self) -> int:
        """Allowed for joining. A node with less than this to go is about to leave."""
        return min(300, self.seconds // 10)

    @property
    def longest_job_s(self) -> int:
        """The longest wall time for which a new machine is bought."""
        return self.seconds - self.leaving_s - self.margin_s
