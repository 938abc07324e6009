"""How often Slurm is asked: once a tick at most, and more rarely while nothing changes."""

import contextlib
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from pydantic import BaseModel

from roost.errors import ProviderUnavailable, StateUnavailable
from roost.providers.slurm.allocations import Allocation
from roost.state import write_file

_SLOWEST_TICKS = 6
_SHARE_OF_CALM = 1 / 4
_JITTER = 0.95
"""A tick that comes a moment early still gets its answer."""


class SqueueAnswer(BaseModel):
    """What squeue last said, with what roost has done since."""

    allocations: list[Allocation] = []
    trouble: str = ""
    """Why the allocations are unknown."""
    asked: float = 0.0
    changed: float = 0.0
    due: float = 0.0


class Listing:
    """The controller keeps its answer in `file`, so that `status`, `why` and `run` need not ask too."""

    def __init__(
        self,
        query: Callable[[], list[Allocation]],
        file: Path,
        tick_s: float,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._query = query
        self._file = file
        self._tick_s = tick_s
        self._clock = clock
        self._last = SqueueAnswer()
        self._acting = False
        """Only the process that launches can know that nothing was launched since it last asked."""

    def current(self) -> list[Allocation]:
        if not self._is_fresh(self._last):
            self._last = self._kept() or self._ask()
        if self._last.trouble:
            raise ProviderUnavailable(self._last.trouble, "`roost doctor` checks the cluster.")
        return self._last.allocations

    def amend(self, allocations: Iterable[Allocation], trouble: str = "") -> None:
        """After a write. With `trouble`, its outcome is unknown until Slurm is asked again."""
        last = self._last
        last.allocations = list({each.job: each for each in (*last.allocations, *allocations)}.values())
        last.trouble, last.changed = trouble, self._clock()
        last.due = last.asked + self._tick_s * _JITTER
        self.keep()

    def keep(self) -> None:
        self._acting = True
        with contextlib.suppress(StateUnavailable):
            write_file(self._file, self._last.model_dump_json())

    def discard(self) -> None:
        """Before a write, so that a crash leaves no answer that lacks it."""
        with contextlib.suppress(OSError):
            self._file.unlink()

    def _is_fresh(self, answer: SqueueAnswer) -> bool:
        return answer.asked <= self._clock() < answer.due

    def _kept(self) -> SqueueAnswer | None:
        with contextlib.suppress(OSError, ValueError):
            kept = SqueueAnswer.model_validate_json(self._file.read_bytes())
            return kept if self._is_fresh(kept) and not self._acting else None
        return None

    def _ask(self) -> SqueueAnswer:
        answer = SqueueAnswer(asked=self._clock())
        try:
            answer.allocations = self._query()
        except ProviderUnavailable as error:
            # From now, or a silent cluster would hold up every tick for as long as squeue waits.
            answer.trouble, answer.asked = error.message, self._clock()
        same = self._last.asked and _gist(answer) == _gist(self._last)
        answer.changed = self._last.changed if same else answer.asked
        calm_ticks = (answer.asked - answer.changed) * _SHARE_OF_CALM / self._tick_s if self._acting else 0
        answer.due = answer.asked + self._tick_s * _JITTER * min(max(1, calm_ticks), _SLOWEST_TICKS)
        return answer


def _gist(answer: SqueueAnswer) -> object:
    return bool(answer.trouble), {(each.job, each.state) for each in answer.allocations if not each.gone}
