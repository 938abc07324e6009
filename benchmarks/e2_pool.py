"""The pool that the simulator's figures scale: 14 of Google's E2 types, at us-central1 list prices."""

from pathlib import Path

from roost.providers import kinds

CORE_HOUR, GIB_HOUR, DISK_HOUR = 0.021811, 0.002923, 0.0027
FAMILIES = {"highcpu": (1, 32), "standard": (4, 32), "highmem": (8, 16)}
"""GiB a core, and the most cores."""
FILES = "job logs; a .toml file among them replaces the E2 pool"
POOL = """
schema = 1
name = "bench"
providers.here.type = "local"
groups.head = {{ roles = ["manager", "submit"], provider = "here" }}
groups.workers = {{ roles = ["execute"], provider = "here", size.max = 5000, machines = [{machines}] }}
"""


def machine(family, cpus, gib):
    offered_mib = int(gib * 1024 * 0.95) - 256
    price = cpus * CORE_HOUR + gib * GIB_HOUR + DISK_HOUR
    return f'{{ type = "e2-{family}-{cpus}", cpus = {cpus}, memory = "{offered_mib}MiB", price = {price:f} }}'


def load(file=None):
    """That pool, unless a file names another."""
    if file:
        return kinds.load(file)
    machines = [
        machine(family, cpus, cpus * gib)
        for family, (gib, most) in FAMILIES.items()
        for cpus in (2, 4, 8, 16, 32)
        if cpus <= most
    ]
    return kinds.parse(POOL.format(machines=", ".join(machines)), Path("pool.toml"))


def pool_and_logs(files):
    pool_file = next((file for file in files if file.suffix == ".toml"), None)
    return load(pool_file), [file for file in files if file != pool_file]
