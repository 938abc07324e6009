"""What `check`, `why`, `doctor` and preflight report."""

from dataclasses import dataclass
from enum import StrEnum


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"


@dataclass(frozen=True, slots=True)
class Finding:
    """One fault or remark, with its fix, and the place in a file that it is about."""

    id: str
    severity: Severity
    message: str
    fix: str
    file: str | None = None
    line: int | None = None
    evidence: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Rule:
    """A kind of finding. Rules are module constants, from which the docs list every id."""

    id: str
    severity: Severity
    summary: str

    def __call__(
        self,
        message: str,
        fix: str,
        *,
        file: str | None = None,
        line: int | None = None,
        evidence: tuple[str, ...] = (),
    ) -> Finding:
        return Finding(self.id, self.severity, message, fix, file, line, evidence)
