import os

from dask.distributed import Client
from dask_jobqueue import HTCondorCluster


def square(n):
    return n * n, os.environ["_CONDOR_SCRATCH_DIR"]


LOOPBACK = {
    "scheduler_options": {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"},
    "worker_extra_args": ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
}
with HTCondorCluster(cores=1, memory="1GB", disk="100MB", **LOOPBACK) as cluster, Client(cluster) as client:
    cluster.scale(jobs=1)
    for result in client.gather(client.map(square, range(1, 5))):
        print(*result)
