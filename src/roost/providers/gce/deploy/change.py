"""Steps that are shown before they are taken, and taken back if a later one fails."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass

from roost.errors import ProviderError, RoostError
from roost.state import StateDir

Say = Callable[[str], None]


@dataclass(frozen=True)
class Change:
    """One step that `up` takes in a project, with the permissions that it needs and its undoing."""

    text: str
    """Starts with a verb."""
    permissions: tuple[str, ...]
    apply: Callable[[], None]
    undo: Callable[[], None] | None = None
    """Safe to call however far `apply` got."""
    undo_text: str = ""
    """What `undo` does, where that can be put more plainly than as taking `text` back."""


class UndoLog:
    """The changes of one command, in the order in which they were begun."""

    def __init__(self, say: Say) -> None:
        self._say = say
        self._begun: list[Change] = []

    def apply(self, changes: Iterable[Change]) -> None:
        for change in changes:
            self._say(change.text)
            # Noted first: a write whose answer is lost may still have happened.
            self._begun.append(change)
            try:
                change.apply()
            except ProviderError as error:
                raise type(error)(f"cannot {change.text}: {error.message}", error.fix) from error

    def take_back(self) -> list[str]:
        """Undo all, newest first. Returns what could not be undone, and why."""
        while self._begun:
            change = self._begun[-1]
            if change.undo:
                with suppress(OSError):  # The terminal may be gone.
                    self._say(change.undo_text or f"take back: {change.text}")
                try:
                    change.undo()
                except RoostError as error:
                    # The earlier steps are what this one rests on.
                    return [str(error), *(each.text for each in reversed(self._begun) if each.undo)]
            self._begun.pop()
        return []


def alone(state: StateDir) -> AbstractContextManager[None]:
    """One command's scaffolding must not be taken for finished work by another."""
    return state.alone("cloud", "this pool's project")


@contextmanager
def journal(say: Say, *, keep: bool = True) -> Iterator[UndoLog]:
    """All or nothing. Without `keep`, the changes are scaffolding and go in any case."""
    changes = UndoLog(say)
    try:
        yield changes
    except BaseException as error:
        if left := changes.take_back():
            raise _stranded(left, error) from error
        raise
    if not keep and (left := changes.take_back()):
        raise _stranded(left, None)


def _stranded(left: list[str], cause: BaseException | None) -> RoostError:
    reason, *steps = left
    lines = [str(cause)] if cause and str(cause) else []
    lines += [f"These steps could not be taken back ({reason}):", *(f"  {step}" for step in steps)]
    fix = getattr(cause, "fix", None)
    again = "Run the command again to finish it, or `roost down` to remove the whole pool."
    return RoostError("\n".join(lines), f"{fix} {again}" if fix else again)
