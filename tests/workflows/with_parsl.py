import parsl
from parsl.executors import HighThroughputExecutor
from parsl.providers import CondorProvider


@parsl.python_app
def square(n):
    import os

    return n * n, os.environ["_CONDOR_SCRATCH_DIR"]


provider = CondorProvider(cores_per_slot=1, mem_per_slot=1)
executor = HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=1, provider=provider)
with parsl.load(parsl.Config(executors=[executor], usage_tracking=0)):
    for future in [square(n) for n in range(1, 5)]:
        print(*future.result())
