"""roost: one file in, a secured and elastic HTCondor pool out.

The names in `__all__` are public. Each is imported when it is first used, which keeps `import roost` quick.
"""

import importlib

TYPE_CHECKING = False  # Importing it from typing would take longer than all the rest.
if TYPE_CHECKING:
    from roost.api.pools import PoolHandle, local_pool, open_pool
    from roost.app.runs.result import RunResult
    from roost.errors import RoostError
    from roost.model.job_result import JobResult

__version__ = "0.1.0"
__all__ = ["JobResult", "PoolHandle", "RoostError", "RunResult", "__version__", "local_pool", "open_pool"]

_MODULES = {
    "local_pool": "api.pools",
    "open_pool": "api.pools",
    "PoolHandle": "api.pools",
    "RunResult": "app.runs.result",
    "JobResult": "model.job_result",
    "RoostError": "errors",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'roost' has no attribute {name!r}")
    return getattr(importlib.import_module(f"roost.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
