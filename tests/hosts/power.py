"""A test host that reboots only shuts down. This starts it again, as its firmware would."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.hosts.harness import Host


@contextmanager
def restarted_on_request(*hosts: Host) -> Iterator[list[str]]:
    """Gives the names of the hosts that have rebooted, in order."""
    rebooted, over = [], threading.Event()

    def watch():
        while not over.wait(0.1):
            for host in hosts:
                if host.rebooting:
                    rebooted.append(host.name)
                    host.kill()
                    host.boot()

    with ThreadPoolExecutor(1) as executor:
        watcher = executor.submit(watch)
        try:
            yield rebooted
        finally:
            over.set()
        watcher.result()
