"""Jobs that differ only in what decides nothing become one shape, and no others do."""

from roost.condor.ads import Ad
from roost.condor.adverts import DEFAULT_ROUNDING
from roost.condor.bindings import Bindings
from roost.condor.client import Client
from roost.condor.demand import Waiting
from roost.condor.knobs import NO_CONFIG
from roost.condor.library import classad
from roost.condor.matching import EmptyMachine, Matcher
from roost.model.resources import Resources


def counts(jobs):
    machine = Ad(classad.ClassAd("[Start = TARGET.Level =!= 3; Cpus = 4]"))
    matcher = Matcher([EmptyMachine("m", machine, Resources(4, 4096, 100), DEFAULT_ROUNDING, True)])
    rows = [Waiting(Ad(classad.ClassAd(f"[ProcId = {n}; {job}]")), 1) for job in jobs for n in range(6)]
    return [
        [(s.count, bool(s.fits)) for s in matcher.shapes(rows[n : n + 6])] for n in range(0, len(rows), 6)
    ]


def test_only_the_numbers_that_are_read_tell_jobs_apart(monkeypatch, request):
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath), prepend=":")
    sized = "RequestMemory = 100 + ProcId; Requirements = "
    jobs = {
        f"{sized}true": [(6, True)],
        "RequestMemory = 1024 * ProcId / 4 / 1024 * 5000; Requirements = true": [(4, True), (2, False)],
        f"{sized}ProcId < 1": [(1, True), *[(1, False)] * 5],
        f"{sized}true; Level = ProcId": [(1, n != 3) for n in range(6)],
    }
    with Bindings(Client(NO_CONFIG)) as bindings:
        assert bindings.call(counts, list(jobs), timeout=120) == list(jobs.values())
