"""The page at 2,000 nodes: its size, how soon it is served and drawn, and what 50 viewers do to a tick.

The controller, its server, the collector and the schedd are real. The slot ads are copies of a real node's,
and the provider only remembers what it is told, so that no machine is started.
Searches need a job on each core, so they are timed on made-up ticks, with the real server and Chromium.
"""

import argparse
import contextlib
import http.client
import json
import multiprocessing
import os
import random
import re
import shutil
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks.tick import CORES, POOL, Remembering, node_ids, real_ads, submit
from roost.app.context import Context
from roost.app.control import Control
from roost.app.serve import shown
from roost.condor.library import classad, htcondor
from roost.controller import supervisor
from roost.monitor.history import Sample
from roost.monitor.journal import HistoryDatabase, Notes
from roost.poolfile.web import ListenAddress
from roost.web.site import noted_url
from tests.support.pools import LocalPool
from tests.support.waiting import wait_until
from tests.web import scenes

VIEWERS, POLL_S, USERS, WARM_UP_TICKS = 50, 2, 30, 4
SEARCHES = ("user01", "sweep-3", "401.7", "lab39 missing", "sweep", "cloud-1")


def advertise(ad, count):
    """Each core has a job, of a user picked at random: the largest page that so many nodes make."""
    rng, ads = random.Random(1), []
    for name in node_ids(count):
        whole = classad.parseOne(ad.replace("workers-template", name))
        for attribute in [a for a in whole if a.startswith("Child")]:
            whole[attribute] = list(whole[attribute]) * CORES
        whole["ChildRemoteUser"] = [f"user{rng.randrange(USERS):02}@example.org" for _ in range(CORES)]
        whole["Cpus"], whole["NumDynamicSlots"] = 0, CORES
        ads.append(whole)
    htcondor.Collector().advertise(ads, "UPDATE_STARTD_AD")


def write_a_month_of_history(state):
    now, rng = time.time(), random.Random(1)
    notes = Notes(began=now)
    for series in notes.series.values():
        for at in range(int(now - series.span), int(now), series.step):
            series.add(Sample(at, *(rng.uniform(0, 30_000) for _ in range(7))), at + series.step)
    HistoryDatabase(state).save(notes, now)


def fetch(connection, path, **headers):
    began = time.perf_counter()
    connection.request(
        "GET", path, headers={name.replace("_", "-"): value for name, value in headers.items()}
    )
    reply = connection.getresponse()
    size = len(reply.read())
    assert reply.status in (200, 304), reply.status
    return time.perf_counter() - began, size, reply.headers.get("ETag", "")


def audience(address, watching, served):
    """Each viewer polls as the page does, for as long as `watching` is set."""

    def viewer(offset):
        connection, tag = http.client.HTTPConnection(address), ""
        while True:
            time.sleep((offset - time.monotonic()) % POLL_S)
            if watching.is_set():
                *_, tag = fetch(connection, "/page.json", If_None_Match=tag, Accept_Encoding="gzip")
                with served.get_lock():
                    served.value += 1
            else:
                connection.close()

    for number in range(VIEWERS):
        threading.Thread(target=viewer, args=(POLL_S * number / VIEWERS,)).start()
    threading.Event().wait()


def timed_ticks(control, show):
    """Each with the seconds that it took."""
    for tick in control.ticks():
        began = time.perf_counter()
        show(tick)
        yield sum(tick.seconds) + time.perf_counter() - began


def serving(ticks, address, rounds):
    """The first view of each picture pays for encoding it; later ones do not."""
    first, later, connection = [], [], http.client.HTTPConnection(address)
    fetch(connection, "/")
    for _ in range(rounds):
        next(ticks)
        wait_until(lambda: psutil.Process().cpu_percent(0.1) < 5, "the new picture", interval=0)
        first.append(fetch(connection, "/")[0])
        later.append(fetch(connection, "/")[0])
    return {
        "page_bytes": fetch(connection, "/")[1],
        "page_gzip_bytes": fetch(connection, "/", Accept_Encoding="gzip")[1],
        "first_view_ms": round(1000 * statistics.median(first), 1),
        "slowest_first_view_ms": round(1000 * max(first), 1),
        "later_view_ms": round(1000 * statistics.median(later), 1),
    }


def watched(ticks, address, rounds):
    """Ticks with and without viewers take turns, so that other load falls on both alike."""
    spawn = multiprocessing.get_context("spawn")
    watching, served = spawn.Event(), spawn.Value("i")
    process = spawn.Process(target=audience, args=(address, watching, served))
    process.start()
    seconds, cpu_s = {False: [], True: []}, {False: 0, True: 0}
    try:
        watching.set()
        while served.value < VIEWERS:
            next(ticks)
        for viewed in (False, True) * rounds:
            watching.set() if viewed else watching.clear()
            began = time.process_time()
            seconds[viewed].append(next(ticks))
            cpu_s[viewed] += time.process_time() - began
    finally:
        process.kill()
    alone, with_viewers = (statistics.median(seconds[viewed]) for viewed in (False, True))
    return {
        "tick_s": round(alone, 3),
        "tick_with_viewers_s": round(with_viewers, 3),
        "tick_ratio": round(with_viewers / alone, 3),
        "controller_cpu_ms": round(1000 * cpu_s[False] / rounds),
        "with_viewers_cpu_ms": round(1000 * cpu_s[True] / rounds),
        "requests": served.value,
    }


@contextlib.contextmanager
def opened(url):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(url)
        page.wait_for_selector("#matrix .cell")
        yield page


def drawing(url):
    redraw = """by => {
        const began = performance.now();
        document.querySelector(`[value=${by}]`).click();
        document.body.offsetHeight;
        return performance.now() - began;
    }"""
    with opened(url) as page:
        times = [page.evaluate(redraw, by) for by in ("user", "group") * 4]
        return {"cells": page.locator("#matrix .cell").count(), "redraw_ms": round(statistics.median(times))}


def searching():
    """From the keystroke until the matrix has changed and is laid out."""
    search = """text => new Promise(done => {
        const [began, input] = [performance.now(), document.querySelector("[type=search]")];
        new MutationObserver((_, observer) => {
            observer.disconnect();
            document.body.offsetHeight;
            done(performance.now() - began);
        }).observe(document.getElementById("matrix"), { attributeFilter: ["class"], subtree: true });
        input.value = text;
        input.dispatchEvent(new Event("input", { bubbles: true }));
    })"""
    with tempfile.TemporaryDirectory() as directory, scenes.large_stage(Path(directory)) as stage:
        with opened(stage.url) as page:
            times = [page.evaluate(search, text) for text in SEARCHES * 3]
        return {
            "searched_cores": stage.recorder.latest().picture.summary["cpus"]["total"],
            "searched_page_bytes": len(scenes.get(stage.url).body),
            "search_ms": round(statistics.median(times)),
            "slowest_search_ms": round(max(times)),
        }


def measure(nodes, rounds):
    from benchmarks import page as by_name  # The bindings' process cannot import `__main__`.

    class Benched(Control):
        def _open(self, file):
            context = Context.open(file)
            context.providers["here"] = Remembering(context.providers["here"], node_ids(nodes))
            return context

    with tempfile.TemporaryDirectory() as directory:
        pool = LocalPool(Path(directory))
        pool.file.write_text(
            re.sub(r"max = \d+", f"max = {nodes}", POOL).replace('tick = "1s"', 'tick = "2s"')
        )
        pool.roost("up", "--no-controller", "--allow-undersized")
        try:
            ad, _ = real_ads(pool)
            submit(pool, 2000, 20)
            with pool.context.batch(learn=True) as batch:
                batch.bindings.call(by_name.advertise, ad, nodes, timeout=900)
            write_a_month_of_history(pool.state)
            with Benched(pool.file) as control, shown(control, ListenAddress("127.0.0.1", 0)) as show:
                ticks, url = timed_ticks(control, show), noted_url(pool.state)
                for _ in range(WARM_UP_TICKS):
                    next(ticks)
                address = urlsplit(url).netloc
                return {**serving(ticks, address, 8), **watched(ticks, address, rounds), **drawing(url)}
        finally:
            # Or `down` would stop this process, which was the controller.
            supervisor.pid_file(pool.state.root, "controller").unlink(missing_ok=True)
            pool.roost("down", "--force")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=20, help="ticks with viewers, and as many without")
    parser.add_argument("--only-search", action="store_true", help="start no daemons")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    os.environ["PYTHONPATH"] = sys.path[0]  # For the bindings' process.
    figures = searching() | ({} if arguments.only_search else measure(arguments.nodes, arguments.rounds))
    print(
        json.dumps(figures, indent=2)
        if arguments.json
        else "\n".join(f"{k:<24}{v:>10,}" for k, v in figures.items())
    )


if __name__ == "__main__":
    main()
