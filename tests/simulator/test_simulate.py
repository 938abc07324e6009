import gzip
import json
import math
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost.errors import RoostError
from roost.model.resources import Resources
from roost.providers import kinds
from roost.simulator import setting, trace
from roost.simulator.job import LoggedJob
from roost.simulator.run import Conditions, periods, simulate
from tests.support.pools import HEAD, roost

POOL = f"""{HEAD.replace('tick = "1s"', "")}
[groups.workers]
roles = ["execute"]
provider = "here"
size = {{ max = 1000 }}
idle_timeout = "30s"
attributes = {{ HasMatlab = true }}
machines = [
  {{ type = "small", cpus = 2, memory = "8GiB", price = 1.0 }},
  {{ type = "large", cpus = 16, memory = "64GiB", price = 8.0 }},
]
"""


def row(submitted=0, run=3600, cpus=2, memory_kib=-1):
    return f"1 {submitted} 0 {run} {cpus} -1 -1 -1 -1 {memory_kib} 1 7 1 -1 -1 1 -1 -1\n"


def play(jobs, text=POOL, every_tick=False, **conditions):
    pool = kinds.parse(text, Path("pool.toml"))
    given = Conditions(setting.habits(pool), **conditions)
    return simulate(pool, setting.declared_offerings(pool), jobs, given, every_tick=every_tick)


def mixed_jobs(count):
    rng = random.Random(1)
    sizes = [Resources(1, 2048), Resources(1, 7000), Resources(4, 4000), Resources(16, 9000)]
    return [
        LoggedJob(rng.uniform(0, 5000), rng.uniform(1, 900), rng.choice(sizes), rng.choice("abc"))
        for _ in range(count)
    ]


def test_one_job_pays_for_boot_run_and_idle_time():
    outcome = play([LoggedJob(50, 3600, Resources(2, 1024))], boot_s=90)
    assert outcome.wait_mean_s == 90.5
    # Seen empty at 3,700 s, and removed 30 s later.
    assert (outcome.cost, outcome.ideal_cost) == (pytest.approx(3730 / 3600), 1.0)
    assert sum(period.cost for period in periods(outcome.timeline, 7)) == pytest.approx(outcome.cost)


def test_leaving_out_quiet_ticks_changes_nothing():
    assert play(mixed_jobs(60), spot_loss=0.3) == play(mixed_jobs(60), spot_loss=0.3, every_tick=True)


def test_lost_machines_evict_by_the_seed_and_every_job_still_ends():
    first, again, other = (play(mixed_jobs(60), spot_loss=0.6, seed=seed) for seed in (1, 1, 2))
    assert first == again != other
    assert (first.finished, first.evictions > 0) == (60, True)


def test_a_small_job_does_not_pin_a_large_node():
    jobs = [LoggedJob(0, 100, Resources(16, 1024)), LoggedJob(195, 36_000, Resources(1, 1024))]
    assert play(jobs).cost < 12
    assert play(jobs, POOL.replace('"30s"', '"3m"')).cost > 80


def test_jobs_that_a_limit_bars_end_the_run_and_are_told():
    outcome = play(
        [LoggedJob(0, 60, Resources(16)), LoggedJob(0, 60, Resources(1))], POOL + "[limits]\nmax_cpus = 4\n"
    )
    assert (outcome.finished, outcome.unrunnable, list(outcome.held_back_job_hours)) == (1, 0, ["max-cpus"])


def test_the_pools_own_negotiator_interval_is_used():
    slow = play([LoggedJob(0, 60, Resources(1))], POOL + "[htcondor.knobs]\nnegotiator_interval = 300\n")
    assert slow.wait_mean_s == 150


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: gzip.compress(text.encode()),
        lambda text: f"\ufeff{text}".replace("\n", " \r\n\r\n").replace(" ", "\t").encode(),
    ],
    ids=["plain", "gzip", "windows"],
)
def test_swf_as_it_is_saved(tmp_path, save):
    path = tmp_path / "log"
    path.write_bytes(save("; Note: a header\n" + row(5, 10, 3, 1000) + row(run=0) + row(cpus=1)))
    read = trace.read_swf(path)
    assert trace.detect(path) is trace.TraceFormat.SWF
    assert (read.jobs, read.skipped) == (
        [LoggedJob(5, 10, Resources(3, 3), "7"), LoggedJob(0, 3600, Resources(1, 2048), "7")],
        1,
    )


@pytest.mark.parametrize(
    "bad",
    [
        "1 2 3\n",
        row(run="soon"),
        row(run="nan"),
        row(submitted=-5),
        row(cpus="1e99"),
        row().strip() + " " + row(),
    ],
)
def test_a_bad_row_is_named_by_its_line(tmp_path, bad):
    (tmp_path / "log").write_text(row() + "\n" + bad)
    with pytest.raises(RoostError, match="line 3"):
        trace.read_swf(tmp_path / "log")


def test_a_truncated_archive_is_refused(tmp_path):
    (tmp_path / "log").write_bytes(gzip.compress((row() * 100).encode())[:-12])
    with pytest.raises(RoostError, match="ended before"):
        trace.read_swf(tmp_path / "log")


FIELD = st.sampled_from(["1", "-1", "0", "3.5", "1e400", "x", "99999999999", ";", "\n"])


@given(
    st.one_of(
        st.binary(max_size=200), st.lists(FIELD, min_size=17, max_size=40).map(" ".join).map(str.encode)
    )
)
def test_any_bytes_give_sound_jobs_or_a_message(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "any.swf"
    path.write_bytes(data)
    try:
        trace.detect(path)
        jobs = trace.read_swf(path).jobs
    except RoostError as error:
        assert str(path) in error.message
    else:
        assert all(0 < job.run_s < math.inf and job.request.cpus > 0 for job in jobs)


@pytest.fixture
def here(tmp_path):
    (tmp_path / "pool.toml").write_text(POOL)
    return tmp_path


def simulated(here, text, *options):
    (here / "log").write_text(text)
    return json.loads(roost("simulate", "log", "--json", *options, cwd=here).stdout)


MEMORY = "ifThenElse(MemoryUsage =!= undefined, MemoryUsage, 1)"
HISTORY = [
    {"QDate": 100, "RemoteWallClockTime": 3600.0, "RequestCpus": 1, "MemoryUsage": 8192, "Owner": "ann"},
    {"QDate": 100, "RemoteWallClockTime": 9.0, "CommittedTime": 1800, "RequestCpus": 16, "MemoryUsage": 1},
    {"QDate": 100, "RemoteWallClockTime": 0.0, "RequestCpus": 1},
    {"QDate": 100, "RemoteWallClockTime": 50.0, "JobUniverse": 7},
    {"QDate": 100, "RemoteWallClockTime": 50.0, "Needs": "octave"},
]
EXPRESSIONS = {"RequestMemory": MEMORY, "Requirements": "TARGET.HasMatlab && Needs is undefined"}
AS_JSON = [{**ad, **{name: f"/Expr({text})/" for name, text in EXPRESSIONS.items()}} for ad in HISTORY]
AS_LONG = [
    "".join(f"{k} = {v}\n" for k, v in ({k: json.dumps(v) for k, v in ad.items()} | EXPRESSIONS).items())
    for ad in HISTORY
]
EXPORTS = {
    "long": "\n".join(AS_LONG),
    "history file": "*** Offset = 0\n".join(AS_LONG),
    "json": json.dumps([{**ad, "Nested": {"a": 1}} for ad in AS_JSON], indent=2),
    "jsonl": "\n".join(map(json.dumps, AS_JSON)),
}


@pytest.mark.parametrize("text", EXPORTS.values(), ids=EXPORTS)
def test_history_in_each_form(here, text):
    result = simulated(here, text)
    assert [result[key] for key in ("jobs", "finished", "unrunnable", "skipped", "ideal_cost")] == [
        3,
        2,
        1,
        2,
        5.0,
    ]


def test_a_submit_file(here):
    result = simulated(here, "executable = missing.sh\nrequest_cpus = 8\nqueue 1500\n", "--runtime", "30m")
    assert (result["finished"], result["ideal_cost"], result["peak_cpus"]) == (1500, 3000, 12_000)


def test_the_trade_of_waiting_for_money(here):
    trade = simulated(here, row(run=10, cpus=1) * 500, "--patience", "20m, 5m", "--patience", "0")["patience"]
    assert [each["patience_s"] for each in trade] == [0, 300, 1200]
    assert trade[2]["cost"] * 5 < trade[0]["cost"]
    assert trade[0]["wait_longest_s"] < trade[2]["wait_longest_s"] <= 1200
    assert "Over the ideal" in roost("simulate", "log", "--patience", "20m", cwd=here).stdout


def test_a_submit_files_own_patience(here):
    text = 'executable = x\n+RoostPatience = "20m"\nqueue 500\n'
    assert "patience" in simulated(here, text, "--runtime", "10s")["held_back_job_hours"]


def test_text_and_page_and_no_state(here):
    (here / "log").write_text(row() + row(cpus=99))
    shown = roost("simulate", "log", "--boot", "10s", "--html", "out.html", cwd=here).stdout
    assert "1 of 2  (1 fit no machine)" in shown
    assert "<svg" in (here / "out.html").read_text()
    assert not (here / ".roost").exists()


@pytest.mark.parametrize(
    ("text", "options", "status", "words"),
    [
        (row(), ["--spot-loss", "5"], 2, "0.05 or 5%"),
        (row(), ["--patience", "5m,soon"], 2, "--patience: 'soon'"),
        (row(), ["--html", "log"], 2, "overwrite"),
        (" ID     OWNER   SUBMITTED   RUN_TIME\n", [], 1, "-long"),
        ("QDate = 1\nRemoteWallClockTime = 5\n\nQDate = 2\nRequestCpus = 1 +\n", [], 1, "line 4"),
        ('[\n{\n"QDate": 1,\n"x": oops\n}\n]\n', [], 1, "line 4"),
        ("executable = x\nqueue a from touch ran |\n", [], 1, "line 2: this runs a command"),
        ("executable = x\nqueue 0\n", [], 1, "queues no job"),
        ("executable = x\nqueue 5000000\nqueue 3\n", [], 1, "more than 2,000,000 jobs"),
        ("executable = x\n[oops]\nqueue\n", [], 1, "line 2: condor_submit cannot read"),
        ("<?xml?>\n", [], 1, "line 1: '<?xml?>' begins no SWF log"),
        ("RemoteWallClockTime = 5\n", [], 1, "QDate is missing"),
    ],
)
def test_bad_input(here, text, options, status, words):
    (here / "log").write_text(text)
    done = roost("simulate", "log", *options, cwd=here, check=False)
    assert (done.returncode, done.stdout) == (status, "")
    assert words in done.stderr


def test_a_long_json_array_on_one_line(here):
    ad = {"QDate": 1, "RemoteWallClockTime": 60, "Environment": "x" * 100_000}
    assert simulated(here, json.dumps([ad] * 100))["finished"] == 100


def test_a_deeply_nested_list_is_no_obstacle(here):
    text = f'{{"QDate": 1, "RemoteWallClockTime": 60, "Odd": {"[" * 800}{"]" * 800}}}'
    assert simulated(here, text)["finished"] == 1


def test_a_job_that_asks_for_the_whole_machine_gets_one(here):
    ad = "QDate = 1\nRemoteWallClockTime = 3600\nRequestCpus = TARGET.Cpus\n\n"
    result = simulated(here, ad * 6)
    assert (result["nodes_launched"], result["ideal_cost"]) == (6, 6)


def test_a_submit_files_macros_conditions_and_factories_are_followed(here):
    text = "N = 1200\nexecutable = x\nmax_idle = 5\nif false\nqueue 7\nendif\nqueue \\\n $(N)\n"
    assert simulated(here, text)["finished"] == 1200


@pytest.mark.parametrize("statement", ["queue a from touch \\\n ran |", "include : more"])
def test_a_submit_file_runs_nothing(here, statement):
    (here / "more").write_text("include command : touch ran\n")
    (here / "log").write_text(f"executable = x\n{statement}\nqueue\n")
    done = roost("simulate", "log", cwd=here, check=False)
    assert ("this runs a command" in done.stderr, (here / "ran").exists()) == (True, False)


@pytest.mark.parametrize("job", [row(), "QDate = 1\n\n", '{"QDate": 1},'])
def test_too_many_jobs_are_refused_before_any_is_read(tmp_path, monkeypatch, job):
    monkeypatch.setattr(trace, "MOST_JOBS", 3)
    (tmp_path / "log").write_text(job * 3)
    trace.refuse_oversized(tmp_path / "log")
    (tmp_path / "log").write_text(job * 4)
    with pytest.raises(RoostError, match="more than 3 jobs"):
        trace.refuse_oversized(tmp_path / "log")
