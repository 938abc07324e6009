"""The picture as Prometheus metrics. No label names a node, job or user; unknown figures are left out."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from roost import __version__
from roost.model.snapshot import Cause
from roost.monitor.census import STATES
from roost.monitor.picture import Picture
from roost.monitor.recorder import Published

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_SOURCES = ("htcondor", "queue", "provider", "quota", "pool file", "stored history")
_BUDGET = (
    ("limit", "limit", "The pool file's budget for this UTC day or month."),
    ("spent", "spent", "What elastic machines have cost in it."),
    ("left", "left", "What is left of the budget."),
    ("forecast", "forecast", "What will have been spent by its end, at the present cost per hour."),
    ("renewal_timestamp_seconds", "renews", "When the budget renews."),
)


def exposition(published: Published | None) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Once(_metrics(published)))
    ProcessCollector(namespace="roost", registry=registry)
    return generate_latest(registry)


class _Once(Collector):
    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._metrics = list(metrics)

    def collect(self) -> Iterable[Metric]:
        return self._metrics


def _metric(name: str, meaning: str, values: Mapping[Any, float | None], *labels: str) -> Metric:
    """`values` is keyed by one label's value, or by a tuple of them."""
    family = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    metric = family(f"roost_{name}", meaning, labels=labels)
    for key, value in values.items():
        if value is not None:
            metric.add_metric(key if isinstance(key, tuple) else [key], float(value))
    return metric


def _metrics(published: Published | None) -> Iterator[Metric]:
    yield _metric("build_info", "The version of roost.", {__version__: 1}, "version")
    if published:
        yield from _controller(published)
        yield from _work(published.picture)
        yield from _ceilings(published.picture.summary)
        yield from _accounting(published.picture.summary["accounting"])


def _controller(published: Published) -> Iterator[Metric]:
    summary = published.picture.summary
    yield _metric("ticks_total", "Ticks since the controller started.", {(): published.ticks})
    yield _metric("last_tick_timestamp_seconds", "When the controller last looked.", {(): summary["time"]})
    yield _metric(
        "last_tick_duration_seconds", "What the last tick took.", published.seconds._asdict(), "phase"
    )
    actions = {
        (verb, outcome): published.actions[verb, outcome == "done"]
        for verb in ("launch", "remove", "reopen", "close")
        for outcome in ("done", "failed")
    }
    yield _metric("node_actions_total", "Nodes that the controller acted on.", actions, "action", "outcome")
    sources = [each["source"].lower() for each in summary["unavailable"]]
    failing = {
        kind.replace(" ", "_"): sum(source.startswith(kind) for source in sources) for kind in _SOURCES
    }
    yield _metric("unavailable_sources", "Sources that could not be read or written.", failing, "kind")
    yield _metric("holds", "Reasons for which the controller is holding back.", {(): len(summary["hold"])})


def _work(picture: Picture) -> Iterator[Metric]:
    summary = picture.summary
    nodes = Counter({(group["name"], state): 0 for group in summary["groups"] for state in STATES})
    nodes.update((node.group or "", node.state) for node in picture.nodes)
    yield _metric(
        "nodes", "Nodes that run jobs, or should.", nodes if summary["up"] else {}, "group", "state"
    )
    if summary["up"]:
        cpus, gpus = summary["cpus"], summary["gpus"]
        by_state = {state: cpus[state] for state in ("busy", "free", "booting")}
        by_state["closed"] = cpus["total"] - cpus["busy"] - cpus["free"]
        yield _metric("cpus", "Cores. Closed ones are on draining or owned nodes.", by_state, "state")
        yield _metric(
            "gpus",
            "GPUs of joined nodes.",
            {"busy": gpus["busy"], "free": gpus["total"] - gpus["busy"]},
            "state",
        )
    if summary["jobs"]["idle"] is not None:
        unserved = Counter(dict.fromkeys(map(str, Cause), 0))
        for each in summary["shortfall"]:
            unserved[each["cause"]] += each["jobs"]
        yield _metric("shortfall_jobs", "Waiting jobs with no room, and none on its way.", unserved, "cause")
    yield _metric("jobs", "Jobs in the queues that answered.", summary["jobs"], "state")


def _ceilings(summary: Mapping[str, Any]) -> Iterator[Metric]:
    elastic = [group for group in summary["groups"] if group["elastic"]]
    costs = {
        group["name"]: group["cost_per_hour"] for group in elastic if summary["cost_per_hour"] is not None
    }
    yield _metric("cost_per_hour", "The price of the elastic nodes that exist.", costs, "group")
    yield _metric("max_cost_per_hour", "The limit on that price.", {(): summary["max_cost_per_hour"]})
    for name, key, meaning in _BUDGET:
        yield _metric(f"budget_{name}", meaning, {b["period"]: b[key] for b in summary["budgets"]}, "period")
    yield _metric(
        "elastic_cpus", "Cores of elastic nodes, booting ones included.", {(): summary["cpus"]["elastic"]}
    )
    yield _metric("max_elastic_cpus", "The limit on elastic cores.", {(): summary["cpus"]["limit"]})
    yield _metric(
        "max_nodes", "A group's largest size.", {g["name"]: g["max"] for g in summary["groups"]}, "group"
    )
    for key, meaning in (("used", "Use of a provider's quota."), ("limit", "A provider's quota.")):
        values = {(quota["region"], quota["metric"]): quota[key] for quota in summary["quota"]}
        yield _metric(f"quota_{key}", meaning, values, "region", "metric")


def _accounting(gateways: Sequence[Mapping[str, Any]]) -> Iterator[Metric]:
    if not gateways:
        return
    backlog = {kind: sum(each[f"waiting_{kind}"] for each in gateways) for kind in ("jobs", "messages")}
    yield _metric("apel_backlog", "Jobs yet to be accounted, and messages yet to be sent.", backlog, "kind")
    yield _metric(
        "apel_last_success_timestamp_seconds",
        "When the gateway that is furthest behind last sent all that it had; 0 if it never has.",
        {(): min(each["last_success"] or 0 for each in gateways)},
    )
