"""The parts of a queue statement: enough to screen it, and to ask HTCondor for fewer jobs."""

import re
from dataclasses import dataclass, replace
from typing import Self

_FORM = re.compile(
    r"(?P<head>.*?)(?:^|(?<=[\s,]))(?P<mode>in|from|matching)(?=[\s(\[]|$)"
    r"(?P<qualifier>\s+(?:files|dirs|any|table(?:\([^)]*\))?)(?=\s))?\s*(?P<slice>\[[-\d\s:]*\])?\s*(?P<source>.*)",
    re.IGNORECASE | re.DOTALL,
)
_VARIABLE = re.compile(r"[A-Za-z_][\w.]*")


@dataclass(frozen=True, slots=True)
class QueueStatement:
    """`queue [count] [variables] [in|from|matching [qualifier] [slice] source]`."""

    count: str = ""
    variables: tuple[str, ...] = ()
    mode: str = ""
    qualifier: str = ""
    slice: str = ""
    source: str = ""

    @classmethod
    def parse(cls, arguments: str) -> Self:
        form = _FORM.fullmatch(arguments.strip())
        if not form:
            return cls(arguments.strip())
        words = form["head"].replace(",", " , ").split()
        start = len(words)
        while start and (words[start - 1] == "," or _VARIABLE.fullmatch(words[start - 1])):
            start -= 1
        variables = tuple(word for word in words[start:] if word != ",")
        rest = (form[part] or "" for part in ("qualifier", "slice", "source"))
        return cls(" ".join(words[:start]), variables, form["mode"].lower(), *rest)

    def __str__(self) -> str:
        parts = self.count, ", ".join(self.variables), self.mode, self.qualifier, self.slice, self.source
        return " ".join(part for part in parts if part)

    @property
    def external(self) -> bool:
        """Whether the items come from a command, or from standard input."""
        return str(self).endswith("|") or (self.mode == "from" and self.source == "-")

    def first(self, items: int) -> Self:
        """The same statement, for at most that many of its items."""
        start, _, step = (*self.slice.strip("[]").replace(" ", "").split(":"), "", "")[:3]
        if not all(part.isdecimal() for part in (start, step) if part):
            return self
        end = int(start or 0) + items * int(step or 1)
        return replace(self, slice=f"[{start or 0}:{end}:{step or 1}]")
