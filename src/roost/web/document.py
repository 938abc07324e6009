"""The two pages: the live one, and that of a simulated run. The browser draws both from embedded JSON."""

import base64
import functools
import hashlib
import itertools
import json
import math
import secrets
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from roost import __version__
from roost.monitor.census import NodeEntry
from roost.monitor.history import Sample, Series
from roost.monitor.recorder import Published

_SIMULATED_POINTS = 600
_SIMULATED_MODULES = ("simulated", "charts", "dom", "format")
_templates = Environment(loader=PackageLoader("roost.web"), autoescape=True, undefined=StrictUndefined)


@functools.cache
def assets() -> Mapping[str, str]:
    """Read once, so that an upgrade under a running controller cannot mix two versions."""
    files = sorted(resources.files("roost.web").joinpath("static").iterdir(), key=lambda file: file.name)
    return {file.name: file.read_text("utf-8") for file in files}


@functools.cache
def program() -> str:
    """An open page loads itself again when this changes."""
    return hashlib.sha256(repr((__version__, assets())).encode()).hexdigest()[:12]


def live_data(published: Published | None) -> str:
    data: dict[str, Any] = {"program": program(), "status": None}
    if published:
        data |= {
            "status": _without_repeats(published.picture.summary),
            "stale_after": published.stale_after_s,
            "history": published.history(),
            "now": sample._asdict() if (sample := published.picture.sample) else None,
            **_packed(published.picture.nodes),
        }
    return _embeddable(data)


def live_page(title: str, data: str, age_s: float) -> str:
    scripts = (name for name in assets() if name.endswith(".js"))
    modules = {f"roost/{name.removesuffix('.js')}": f"./static/{name}?{program()}" for name in scripts}
    return _render("live.html", title, data, modules, age=f"{age_s:.1f}")


def simulation_page(
    title: str,
    facts: Sequence[tuple[str, str, str]],
    samples: Sequence[Sample],
    max_cost_per_hour: float | None = None,
) -> str:
    """One file that needs nothing else. Each fact is a label, a value and a note."""
    end = max(1.0, samples[-1].time if samples else 0.0)
    series = Series(math.ceil(end / _SIMULATED_POINTS), end)
    for sample, following in itertools.pairwise(samples):
        series.add(sample, following.time)
    data = {"facts": facts, "history": series.as_json(), "end": end, "max_cost_per_hour": max_cost_per_hour}
    modules = {
        f"roost/{name}": "data:text/javascript;base64,"
        + base64.b64encode(assets()[f"{name}.js"].encode()).decode()
        for name in _SIMULATED_MODULES
    }
    return _render("simulated.html", title, _embeddable(data), modules)


def _render(template: str, title: str, data: str, modules: Mapping[str, str], **more: str) -> str:
    return _templates.get_template(template).render(
        title=title,
        data=Markup(data),
        modules=modules,
        style=Markup(assets()["page.css"] + assets()["marks.css"]),
        nonce=secrets.token_urlsafe(16),
        version=__version__,
        **more,
    )


def _embeddable(data: object) -> str:
    """JSON with no `<` in it cannot end the script element that holds it."""
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


def _without_repeats(summary: Mapping[str, Any]) -> dict[str, Any]:
    """A batch's `hold_reason` is the first of its `holds`."""
    batches = [
        {key: value for key, value in each.items() if key != "hold_reason"} for each in summary["batches"]
    ]
    return {**summary, "batches": batches}


def _packed(nodes: Sequence[NodeEntry]) -> dict[str, Any]:
    """Rows that refer to tables of what nodes share: a fifth of the size of the public form."""
    kinds: dict[tuple[object, ...], int] = {}
    names: dict[str, int] = {}
    rows = []
    for node in nodes:
        total, busy = node.total, node.busy
        place = (node.group, node.machine, node.zone, node.state)
        kind = kinds.setdefault(
            (*place, total.cpus, total.memory_mib, total.gpus, node.cost_per_hour, node.note), len(kinds)
        )
        users = [
            n for user, held in node.held_by.items() for n in (names.setdefault(user, len(names)), held.cpus)
        ]
        rows.append((node.name, kind, busy.cpus, busy.memory_mib, busy.gpus, users))
    return {"kinds": list(kinds), "names": list(names), "nodes": rows}
