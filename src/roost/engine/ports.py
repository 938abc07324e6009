"""Ports on loopback for a local pool's daemons."""

import random
import socket
from collections.abc import Iterator

# Below the range from which the kernel gives ports to outgoing connections.
_PORTS = range(20_000, 32_000)


def free() -> Iterator[int]:
    return filter(is_free, random.SystemRandom().sample(_PORTS, len(_PORTS)))


def is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True
