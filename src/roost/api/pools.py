"""`roost.local_pool` and `roost.open_pool`."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from roost.api.guard import guarding
from roost.app import run, temporary_pool
from roost.app.context import Context
from roost.app.runs.lease import LocalPoolLease
from roost.app.runs.request import RunRequest
from roost.app.runs.result import RunListener, RunResult


class PoolHandle:
    """A running pool, as `local_pool` and `open_pool` give it."""

    def __init__(self, context: Context) -> None:
        self._context = context

    @property
    def file(self) -> Path:
        """The pool file, for commands such as `roost status -f`."""
        return self._context.file

    @property
    def env(self) -> dict[str, str]:
        """The variables that point HTCondor's tools and bindings at the pool. Add them to `os.environ`."""
        return self._context.tool_environment()

    def run(
        self,
        file: str | os.PathLike[str],
        *,
        values: Mapping[str, object] | None = None,
        append: Sequence[str] = (),
        resume: bool = False,
    ) -> RunResult:
        """Run a submit file or a DAG to its end, as `roost run` does with NAME=VALUE, -a and --resume.

        A job that fails raises nothing: see `ok`. A file that cannot be submitted raises `RoostError`.
        """
        assignments = tuple(f"{name}={value}" for name, value in (values or {}).items())
        lines = (append,) if isinstance(append, str) else tuple(append)
        request = RunRequest(os.fspath(file), assignments=assignments, appended=lines)
        return run.run(request, self._context, RunListener(), resuming=resume)


@contextlib.contextmanager
def local_pool(*, cpus: int | None = None, memory: str | None = None, nodes: int = 1) -> Iterator[PoolHandle]:
    """A new pool on this machine. It goes, with any jobs, when the `with` or the interpreter ends.

    It grows from no node to `nodes` as jobs wait. Each offers `cpus` and `memory`, such as "4GiB"; by
    default, this machine's.
    """
    directory = Path(tempfile.mkdtemp(prefix="roost-")).resolve()
    with guarding(directory):
        try:
            yield PoolHandle(temporary_pool.start(directory, cpus, memory, nodes))
        finally:
            temporary_pool.remove(directory)


@contextlib.contextmanager
def open_pool(file: str | os.PathLike[str] = "pool.toml") -> Iterator[PoolHandle]:
    """The pool that a file describes. A local pool that is down is up for the length of the `with`."""
    context = Context.open(Path(file))
    with guarding(context.file), LocalPoolLease(context):
        yield PoolHandle(context)
