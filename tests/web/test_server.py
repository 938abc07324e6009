import base64
import contextlib
import gzip
import json
import re
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from roost.errors import PoolFileError, RoostError, UsageError
from roost.model.pool_view import PoolView, Unavailable
from roost.poolfile.web import ListenAddress, Web
from roost.state import StateDir
from roost.web import metrics
from roost.web.access import Access
from roost.web.server import Server
from roost.web.site import PageHost, noted_url
from tests.support.programs import need
from tests.web.scenes import Stage, claim, get, large_stage, node, pool, tick

RULES = Path(__file__).parents[2] / "examples/alerts.yml"
ROUTES = ("", "page.json", "search.json?for=a", "api/status", "metrics", "static/live.js")
TOKEN = "0123456789abcdef0123"
ANY_PORT = 'listen = "127.0.0.1:0"\n'


def nothing(_):
    return None


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    with large_stage(tmp_path_factory.mktemp("large")) as stage:
        yield stage


def samples(text):
    families = text_string_to_metric_families(text.decode())
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_the_page_of_2000_nodes_and_a_month_of_history_is_small(large):
    plain, packed = get(large.url), get(large.url, Accept_Encoding="gzip")
    assert len(plain.body) < 300_000
    assert len(packed.body) < 100_000
    assert gzip.decompress(packed.body).count(b'["cloud-') == 1600


def test_an_unchanged_picture_is_not_sent_again(stage):
    stage.show(tick())
    tag = get(stage.url + "page.json").headers["ETag"]
    assert get(stage.url + "page.json", If_None_Match=tag).status == 304
    stage.show(tick(node("cloud-a")))
    assert b"cloud-a" in get(stage.url + "page.json", If_None_Match=tag).body


def test_nothing_can_be_written_or_read_from_disk(large):
    assert {
        get(large.url + route, method).status for route in ROUTES for method in ("POST", "PUT", "DELETE")
    } == {405}
    assert {
        get(large.url + path).status for path in ("static/../app.py", "static/..%2Fapp.js", "static/x.js")
    } == {404}


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((host, 200) for host in ("localhost:9000", "LOCALHOST", "127.0.0.1", "[::1]:8618", "localhost.")),
        *(
            (host, 403)
            for host in ("example.org", "localhost.example.org", "127.0.0.1.example.org:80", "a@localhost")
        ),
    ],
)
def test_foreign_host_headers_are_refused_on_loopback(large, host, status):
    assert {get(large.url + route, Host=host).status for route in ("", "metrics")} == {status}


def test_a_proxys_name_is_admitted_and_any_name_off_loopback():
    behind_proxy = Access(Web(proxy_hosts=["Pool.example.org"]), ListenAddress("127.0.0.1", 1))
    assert behind_proxy.admits_host("pool.example.org:443")
    assert not behind_proxy.admits_host("example.org")
    assert Access(Web(public=True), ListenAddress("192.0.2.1", 1)).admits_host("example.org")


def test_a_token_guards_all_but_health_and_can_be_changed_while_serving(tmp_path):
    file = tmp_path / "token"
    file.write_bytes(f"\ufeff{TOKEN} \r\n\r\n".encode())
    with contextlib.closing(Stage(tmp_path, pool(f'[web]\ntoken_file = "{file}"'))) as stage:
        stage.show(tick())

        def answers(**headers):
            return {get(stage.url + route, **headers).status for route in ROUTES}

        basic = base64.b64encode(f"anyone:{TOKEN}".encode()).decode()
        assert answers(Authorization=f"Bearer {TOKEN}") == answers(Authorization=f"Basic {basic}") == {200}
        assert (
            answers()
            == answers(Authorization=f"Bearer {TOKEN[:-1]}é")
            == answers(Authorization="Basic !")
            == {401}
        )
        assert get(stage.url + "healthz").status == 200
        file.write_text("")
        assert answers() == answers(Authorization=f"Bearer {TOKEN}") == {503}
        assert get(stage.url + "healthz").status == 200


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ('listen = "0.0.0.0:8618"', "add token_file"),
        ('listen = "localhost.example.org:80"', "not a loopback address"),
        ('listen = "127.0.0.1"', "HOST:PORT"),
        ("listen = 8618", "HOST:PORT"),
        ('listen = "127.0.0.1:70000"', "HOST:PORT"),
        ('public = true\ntoken_file = "t"', "keep one"),
    ],
)
def test_a_bad_table_names_the_fix(table, said):
    with pytest.raises(PoolFileError, match=said):
        pool(f"[web]\n{table}")


def test_addresses_as_people_type_them():
    assert pool('[web]\nlisten = " LocalHost:80 "').web.listen == ("localhost", 80)
    assert str(pool('[web]\nlisten = "[::]:80"\npublic = true').web.listen) == "[::]:80"


def test_nothing_is_opened_without_a_usable_token(tmp_path):
    with pytest.raises(UsageError, match="not a loopback address"):
        PageHost(pool(), StateDir(tmp_path), nothing, ListenAddress("192.0.2.1", 0))
    (tmp_path / "short").write_text("hunter2")
    for name, said in (("short", "16 to"), ("absent", "cannot read")):
        with pytest.raises(PoolFileError, match=said) as caught:
            PageHost(pool(f'[web]\ntoken_file = "{tmp_path / name}"'), StateDir(tmp_path), nothing)
        assert "hunter2" not in str(caught.value)


def test_a_busy_port_is_an_error_if_chosen_and_is_passed_over_if_not():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(RoostError, match=f"127.0.0.1:{port}: Address already in use"):
            Server("p", Web(listen=f"127.0.0.1:{port}"), nothing)
        with contextlib.closing(Server("p", Web(), nothing, earlier_port=port)) as server:
            assert server.endpoint.port != port
            assert get(server.url + "healthz").body == b"starting\n"


def test_after_a_crash_a_busy_port_does_not_keep_the_controller_from_starting(tmp_path):
    state = StateDir(tmp_path)
    (tmp_path / "page.url").write_text("http://127.0.0.1:1/")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        chosen = pool(f'[web]\nlisten = "127.0.0.1:{taken.getsockname()[1]}"')
        with contextlib.closing(PageHost(chosen, state, nothing)) as site:
            assert site.url is noted_url(state) is None
            site.follow(pool(f"[web]\n{ANY_PORT}"))
            assert get(noted_url(state) + "metrics").status == 200


def test_a_token_added_to_the_file_takes_effect_without_a_restart(tmp_path):
    (tmp_path / "token").write_text(TOKEN)
    with contextlib.closing(PageHost(pool(f"[web]\n{ANY_PORT}"), StateDir(tmp_path), nothing)) as site:
        assert get(site.url).status == 200
        site.follow(pool(f'[web]\n{ANY_PORT}token_file = "{tmp_path}/token"'))
        assert get(site.url).status == 401


def test_a_token_file_that_cannot_be_read_closes_the_page_and_not_its_health(tmp_path, caplog):
    lost = pool(f'[web]\n{ANY_PORT}token_file = "{tmp_path}/token"')
    with contextlib.closing(PageHost(pool(f"[web]\n{ANY_PORT}"), StateDir(tmp_path), nothing)) as site:
        site.follow(lost)
        assert f"cannot read {tmp_path}/token" in caplog.text
        assert get(site.url + "healthz").body == b"starting\n"
        closed = get(site.url)
        assert (closed.status, b"token_file" in closed.body, bytes(tmp_path) in closed.body) == (
            503,
            True,
            False,
        )
        (tmp_path / "token").write_text(TOKEN)
        assert get(site.url, Authorization=f"Bearer {TOKEN}").status == 200


def test_health_fails_when_ticks_stop_or_htcondor_does(stage):
    fresh, down = stage.show(tick()), stage.show(tick(view=Unavailable("secret-host refused")))
    answers = []
    for published in (
        replace(fresh, stale_after_s=1e6),
        replace(fresh, stale_after_s=0),
        replace(down, stale_after_s=1e6),
    ):
        with contextlib.closing(Server("p", Web(listen="127.0.0.1:0"), lambda _, p=published: p)) as server:
            reply = get(server.url + "healthz")
            answers.append((reply.status, reply.body.decode().strip().partition(":")[0]))
    assert answers == [(200, "ok"), (503, "stale"), (503, "HTCondor does not answer")]


def test_metrics_agree_with_the_api_and_name_no_node_job_or_user(large):
    text, status = get(large.url + "metrics").body, json.loads(get(large.url + "api/status").body)
    found = samples(text)
    assert (
        sum(value for (name, *_), value in found.items() if name == "roost_nodes")
        == len(status["nodes"])
        == 2000
    )
    assert found["roost_cpus", "busy"] == sum(each["busy_cpus"] for each in status["nodes"])
    assert found["roost_cost_per_hour", "cloud"] == status["cost_per_hour"] == 320
    assert found["roost_shortfall_jobs", "quota"] == 5200
    assert found["roost_node_actions_total", "launch", "failed"] == 25
    assert all(name.startswith("roost_") for name, *_ in found)
    assert not re.search(rb"cloud-|lab\d|user\d|sweep", text)


def test_an_unknown_figure_is_left_out_of_the_metrics(stage):
    found = samples(
        metrics.exposition(stage.show(tick(node("cloud-a", claim("ann")), view=Unavailable("down"))))
    )
    assert found["roost_unavailable_sources", "htcondor"] == 1
    assert not {"roost_jobs", "roost_cpus", "roost_nodes"} & {name for name, *_ in found}


def test_no_shortfall_is_claimed_while_every_queue_is_silent(stage):
    view = PoolView(silent_queues={"head": Unavailable("timed out")})
    assert b"roost_shortfall_jobs{" not in metrics.exposition(stage.show(tick(view=view)))


def promtool(*arguments, stdin=b""):
    done = subprocess.run(
        [need("promtool", package="prometheus"), *arguments], input=stdin, capture_output=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_promtool_accepts_the_metrics_and_the_rules(large):
    text = get(large.url + "metrics").body
    promtool("check", "metrics", stdin=text)
    promtool("check", "rules", RULES)
    assert set(re.findall(r"roost_\w+", RULES.read_text())) <= {name for name, *_ in samples(text)}


def test_the_rules_fire_on_real_metrics_when_they_should(large, stage, tmp_path):
    def case(published, *alerts):
        lines = (
            line.rpartition(" ")
            for line in metrics.exposition(published).decode().splitlines()
            if line[0] != "#"
        )
        firing = [{"labels": f'{{alertname="Roost{name}"}}', "value": 1} for name in alerts]
        query = {
            "expr": 'group by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": "5h",
            "exp_samples": firing,
        }
        series = [{"series": name, "values": f"{float(value):f}+0x310"} for name, _, value in lines]
        return {"interval": "1m", "input_series": series, "promql_expr_test": [query]}

    cases = [
        case(stage.show(tick(node("cloud-a", claim("ann"))))),
        case(stage.show(tick(node("cloud-a"), held=101)), "PayingForNoWork", "ManyJobsHeld"),
        case(stage.show(tick(view=Unavailable("down"), now=1)), "SourceUnavailable", "TicksStalled"),
        case(large.recorder.latest(), "JobsAtALimit", "QuotaNearlyUsed", "NodesMissing"),
    ]
    (tmp_path / "test.yml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": cases}))
    promtool("test", "rules", tmp_path / "test.yml")


def test_the_controller_starts_without_loading_the_web_framework():
    heavy = {"flask", "waitress", "jinja2", "prometheus_client"}
    code = f"import sys, roost.cli.serve; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
