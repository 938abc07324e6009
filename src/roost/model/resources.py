"""What a machine offers and a job asks for."""

from typing import NamedTuple

UNLIMITED_DISK_MIB = 2**40


class Resources(NamedTuple):
    """Cores, memory, disk and GPUs."""

    cpus: int = 0
    memory_mib: int = 0
    disk_mib: int = 0
    gpus: int = 0

    def holds(self, request: "Resources") -> bool:
        return (
            self[0] >= request[0]
            and self[1] >= request[1]
            and self[2] >= request[2]
            and self[3] >= request[3]
        )

    def plus(self, other: "Resources", times: int = 1) -> "Resources":
        return Resources(*(a + b * times for a, b in zip(self, other, strict=True)))

    def minus(self, other: "Resources", times: int = 1) -> "Resources":
        return self.plus(other, -times)
