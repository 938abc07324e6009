"""Jobs from their ClassAds, matched against the offerings as the controller would match them.

`read_history` and `from_ads` run in the bindings' process.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from roost.condor import adverts
from roost.condor.ads import Ad
from roost.condor.demand import Waiting
from roost.condor.library import classad
from roost.condor.matching import EmptyMachine, Matcher
from roost.condor.patience import own_patience_s, sweep_of
from roost.model.universes import NODE_UNIVERSES
from roost.simulator.job import LoggedJob
from roost.simulator.trace import EXPORT, LONGEST_S, BadTrace, Trace, TraceFormat, lines, opened

Source = Mapping[str, str]
"""A job's attributes, by name in lower case, as ClassAd text."""

_LARGEST_AD = 2_000_000
_DEEPEST_LIST = 10
_BETWEEN_ADS = re.compile(r"[\s\[\],]+")
_ATTRIBUTE = re.compile(r"(\w+)\s*=\s*(.+)")
_SEEDS = (
    *("qdate", "user", "owner", "jobuniverse", "requirements", "requestcpus", "requestmemory", "requestdisk"),
    *("requestgpus", "committedtime", "completiondate", "jobcurrentstartdate", "remotewallclocktime"),
    *("cmd", "roostpatience"),
)


def read_history(path: Path, form: TraceFormat, prospects: Sequence[adverts.Prospect], match: bool) -> Trace:
    return from_ads(path, _json_ads(path) if form is TraceFormat.JSON else _long_ads(path), prospects, match)


def from_ads(
    path: Path, sources: Iterable[tuple[int, Source]], prospects: Sequence[adverts.Prospect], match: bool
) -> Trace:
    """`sources` come with their line numbers. Without `match`, only the jobs' sizes count."""
    targets = [
        EmptyMachine(each.offering.key, ad, each.offering.resources, rounding, for_sale=True)
        for each, (ad, rounding) in zip(prospects, map(adverts.advert, prospects), strict=True)
    ]
    matcher, trace = Matcher(targets), Trace()
    seeds = {*_SEEDS, *(name for target in targets for name in target.ad.reads(["start"]))}
    key_sets: dict[frozenset[str], frozenset[str]] = {}
    for number, source in sources:
        try:
            ad = _parsed(
                {"requirements": "true", **source} if match else {**source, "requirements": "true"}, seeds
            )
            submitted, run_s = _times(ad)
        except ValueError as error:
            raise BadTrace(f"{path}: the job at line {number}: {error}", EXPORT) from None
        if run_s <= 0 or ad.number("jobuniverse", 5) not in NODE_UNIVERSES:
            trace.skipped += 1
            continue
        (shape,) = matcher.shapes([Waiting(ad, 1)])
        if not shape.fits:
            trace.mismatches[shape.mismatch] = trace.mismatches.get(shape.mismatch, 0) + 1
        request, keys = shape.request, frozenset(shape.fits)
        if shape.fits and not request.cpus:
            # It depends on the machine, as `TARGET.Cpus` does. A simulated job has one size: the least.
            request = min(shape.fits.values())
            keys = frozenset(key for key, takes in shape.fits.items() if takes == request)
        user = shape.user or ad.text("owner")
        trace.jobs.append(
            LoggedJob(
                submitted,
                run_s,
                request,
                user,
                key_sets.setdefault(keys, keys),
                own_patience_s(ad),
                sweep_of(ad).program,
            )
        )
    return trace


def _parsed(source: Source, seeds: Iterable[str]) -> Ad:
    """Only what matching can read is parsed, which is a tenth of a job's ad."""
    wanted, todo = {}, list(seeds)
    while todo:
        name = todo.pop()
        if name in source and name not in wanted:
            wanted[name] = f"{name} = {source[name]}"
            todo += re.findall(r"[a-z_]\w*", source[name].lower())
    if (ad := _classad("\n".join(wanted.values()))) is not None and len(ad) == len(wanted):
        return Ad(ad)
    broken = next((line for line in wanted.values() if not _classad(line)), "an attribute")
    raise ValueError(f"{broken[:100]} is not a ClassAd expression")


def _classad(text: str) -> Any:
    try:
        return classad.parseOne(text, classad.ParserType.Old)
    except Exception:  # The parser's errors have no common class.
        return None


def _times(ad: Ad) -> tuple[float, float]:
    """When it was submitted, and how long its last run took."""
    submitted = ad.number("qdate", -1)
    if not 0 <= submitted < 10**10:
        raise ValueError("QDate is missing, or is not a time")
    started, ended = ad.number("jobcurrentstartdate"), ad.number("completiondate")
    run_s = ad.number("committedtime") or (started and max(0, ended - started))
    if not run_s:
        run_s = ad.number("remotewallclocktime", -1)
    if run_s > LONGEST_S or (run_s < 0 and not ended):
        raise ValueError("RemoteWallClockTime is missing, or is not a number of seconds up to ten years")
    return submitted, run_s


def _long_ads(path: Path) -> Iterator[tuple[int, Source]]:
    """Ads end at a blank line or, in a history file itself, at a banner."""
    source: dict[str, str] = {}
    first = last = 0
    for number, line in lines(path):
        if source and (number > last + 1 or line.startswith("***")):
            yield first, source
            source = {}
        last = number
        if line.startswith(("***", "#")):
            continue
        if not (pair := _ATTRIBUTE.fullmatch(line)):
            raise BadTrace(f"{path}: line {number}: {line[:60]!r} is not `Name = value`", EXPORT)
        first = first if source else number
        name = pair[1].lower()
        if name == "qdate" and name in source:
            raise BadTrace(f"{path}: line {number}: a second job begins with no blank line before it", EXPORT)
        source[name] = pair[2]
    if source:
        yield first, source


def _json_ads(path: Path) -> Iterator[tuple[int, Source]]:
    """An array of ads, or one after another, with any line breaks. Only a few are held at a time."""
    decoder = json.JSONDecoder(strict=False)
    text, at, number = "", 0, 1
    with opened(path) as file:
        while True:
            if len(text) - at < 2 * _LARGEST_AD and (more := file.read(2 * _LARGEST_AD)):
                text, at = text[at:] + more, 0
            if at == len(text):
                return
            if gap := _BETWEEN_ADS.match(text, at):
                end = gap.end()
            else:
                try:
                    value, end = decoder.raw_decode(text, at)
                except (ValueError, RecursionError) as error:
                    fault = getattr(error, "pos", at)
                    if fault - at > _LARGEST_AD:
                        raise BadTrace(f"{path}: line {number}: too long for one job's ad", EXPORT) from None
                    number += text.count("\n", at, fault)
                    raise BadTrace(
                        f"{path}: line {number}: {getattr(error, 'msg', 'not JSON')}", EXPORT
                    ) from None
                if not isinstance(value, dict):
                    raise BadTrace(f"{path}: line {number}: this is not a job's ad", EXPORT)
                yield number, {name.lower(): _source(each) for name, each in value.items()}
            number += text.count("\n", at, end)
            at = end


def _source(value: object, depth: int = 0) -> str:
    if isinstance(value, str) and value.startswith("/Expr("):
        return value[6:-2]
    if isinstance(value, list) and depth < _DEEPEST_LIST:
        return "{" + ", ".join(_source(each, depth + 1) for each in value) + "}"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | int | float) else "undefined"
