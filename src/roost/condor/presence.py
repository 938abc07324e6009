"""Which of a local pool's daemons answer, for `up`. Runs in the bindings' process."""

from roost.condor import demand, observe, queues
from roost.condor.ads import Ad
from roost.condor.library import htcondor

NAMES = {"Scheduler": "schedd", "Machine": "startd", "Negotiator": "negotiator"}


def answering() -> set[tuple[str, str]]:
    """The type and node of each daemon that the collector lists; a schedd must also answer for itself."""
    source, _ = observe.collector()
    kinds = 'member(MyType, {"Machine", "Negotiator"}) && DynamicSlot =!= true'
    ads = map(Ad, source.query(htcondor.AdType.Any, kinds, ["MyType", "Machine"]))
    present = {(ad.text("mytype"), observe.node_of(ad.text("machine"))) for ad in ads}
    heard, _ = queues.ask(source, lambda schedd, _: demand.counts(schedd)).partial()
    return present | {("Scheduler", observe.node_of(ad.text("machine"))) for ad, _ in heard}
