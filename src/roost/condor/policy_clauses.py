"""Which part of a periodic expression held or removed a job. Runs in the bindings' process."""

import re
from collections.abc import Iterator

from roost.condor.ads import names_in
from roost.condor.inquiry import IDLE, PlainAd
from roost.condor.library import classad

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|\|\||[()]')


def fired(expression: str, job: PlainAd) -> list[str]:
    """Each alternative that was true of the job as it was just before, with the values that it read."""
    status = job.number("LastJobStatus")
    began = job.number("QDate") if status == IDLE else job.number("JobCurrentStartDate")
    before = {**job.values, "jobstatus": status, "enteredcurrentstatus": began}
    ad = classad.ClassAd(
        {name: value for name, value in before.items() if isinstance(value, int | float | str)}
    )
    moment = str(job.number("EnteredCurrentStatus"))
    found = []
    for clause in _alternatives(expression):
        try:
            true = (
                classad.ExprTree(re.sub(r"(?i)\btime\(\)|\bCurrentTime\b", moment, clause)).eval(ad) is True
            )
        except Exception:  # The parser's errors have no common class.
            return []
        if true:
            read = (
                word for word in dict.fromkeys(re.findall(r"\w+", clause)) if word.lower() in names_in(clause)
            )
            values = [
                f"{word} was {before[word.lower()]}"
                for word in read
                if word.lower() in before.keys() - {"enteredcurrentstatus"}
            ]
            found.append(f"This part was true: `{clause}`. {', '.join(values)}{'.' * bool(values)}".rstrip())
    return found


def _alternatives(text: str) -> Iterator[str]:
    text, depth, start, closed_at = text.strip(), 0, 0, None
    for token in _TOKEN.finditer(text):
        depth += (token[0] == "(") - (token[0] == ")")
        if depth == 0 and token[0] == "||":
            yield from _alternatives(text[start : token.start()])
            start = token.end()
        closed_at = closed_at or (token.end() if depth == 0 else None)
    if start:
        yield from _alternatives(text[start:])
    elif text.startswith("(") and closed_at == len(text):
        yield from _alternatives(text[1:-1])
    else:
        yield text
