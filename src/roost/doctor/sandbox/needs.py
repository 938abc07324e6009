"""What a program looked for and did not find, read from what it printed."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum

from roost.doctor.sandbox.contents import inside_scratch

MOST_NEEDS = 200
"""Each costs a few looks at the disk."""


class NeedKind(Enum):
    """What a program can look for, by its name in a message."""

    FILE = "file"
    COMMAND = "command"
    VARIABLE = "variable"
    LIBRARY = "library"
    PYTHON = "Python module"
    R = "R package"
    PERL = "Perl module"
    JAVA = "Java class"


@dataclass(frozen=True, slots=True)
class Need:
    """Something that a program looks for."""

    sort: NeedKind
    name: str
    seen: str
    """The line that shows it."""
    certain: bool = True
    """False for a word that merely stands in a complaint: it counts only if the user has such a file."""


_QUOTE = "['\"`\u2018\u2019]"
_PATTERNS = (
    (NeedKind.PYTHON, rf"No module named {_QUOTE}?(\w+)"),
    (NeedKind.R, rf"there is no package called {_QUOTE}?([\w.]+)"),
    (NeedKind.PERL, r"Can't locate (\S+\.p[ml]) in @INC"),
    (NeedKind.JAVA, r"(?:ClassNotFoundException:|NoClassDefFoundError:|find or load main class) ([\w./]+)"),
    (NeedKind.LIBRARY, r"([^\s:]+): cannot open shared object file"),
    (NeedKind.COMMAND, r"([^\s:]+): [Cc]ommand not found"),
    (NeedKind.COMMAND, r"command not found: (\S+)"),
    (NeedKind.COMMAND, r"(?:\d+|exec): ([^\s:]+): not found"),
    (NeedKind.COMMAND, rf"\benv: {_QUOTE}?([\w.+-]+){_QUOTE}?: No such file"),
    (NeedKind.COMMAND, r"which: no (\S+) in"),
    (NeedKind.COMMAND, r'"([^"]+)": executable file not found'),
    (NeedKind.COMMAND, r"(?:init' before|configured to use) '(conda|mamba) activate"),
    (NeedKind.VARIABLE, r"(\w+): (?:unbound variable|parameter (?:null or )?not set|Undefined variable)"),
    (NeedKind.VARIABLE, r"KeyError\W+(?:key\W+)?([A-Z][A-Z\d_]+)\b"),
    (NeedKind.FILE, r"No such file or directory: b?['\"]([^'\"]+)['\"]"),
    (NeedKind.FILE, rf"(?:^|: ){_QUOTE}?([^\s:'\"]+){_QUOTE}?: No such file or directory"),
    (
        NeedKind.FILE,
        rf"(?i:can(?:not|'t) (?:open|access|stat|create)(?: file)?) {_QUOTE}([^'\"\u2019]+){_QUOTE}",
    ),
)
_MISSED = re.compile(
    r"no such|not found|n[o']t exist|nonexistent|not ?found|missing|ENOENT|not (?:set|defined)"
    r"|is unset|must be set"
    r"|(?:can ?not|can't|could ?n[o']t|unable to|fail(?:ed|ure) to|error) "
    r"(?:open|find|read|load|locate|access|stat|creat|writ|sav)",
    re.IGNORECASE,
)
# Programs warn of optional parts that they do without.
_HARMLESS = re.compile(r"^\W*warning|Warning:|\] W |: W \w+/|^\s*File \"", re.IGNORECASE)
_ABOUT_VARIABLES = re.compile(
    r"variable|environ|\b(set|export|define|specify|undefined|empty)\b", re.IGNORECASE
)
_SPEAKER = re.compile(r"^\S+: (line \d+: |\d+: )?(?=.*\w.*: |.* .* )")
_WORD = re.compile(r"[\w~$./+@%-]+")
_VARIABLE = re.compile(r"\$?([A-Z][A-Z\d_]{2,})")


def needs_in(lines: Iterable[str]) -> Iterator[Need]:
    """Most programs word their complaints in ways of their own, so each word of one is a candidate too."""
    for line in lines:
        if _HARMLESS.search(line):
            continue
        matches = ((sort, re.search(pattern, line)) for sort, pattern in _PATTERNS)
        if exact := next(((sort, match[1]) for sort, match in matches if match), None):
            yield Need(exact[0], inside_scratch(exact[1]), line)
            continue
        # A program puts its own name first.
        words = [word.rstrip(".") for word in _WORD.findall(_SPEAKER.sub("", line))]
        missed = _MISSED.search(line)
        for word in words:
            if (variable := _VARIABLE.fullmatch(word)) and (missed or _ABOUT_VARIABLES.search(line)):
                yield Need(NeedKind.VARIABLE, variable[1], line, certain=False)
            if missed and re.search(r"\w", word):
                yield Need(NeedKind.FILE, inside_scratch(word), line, certain=False)
