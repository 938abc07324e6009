import json
import tomllib
from datetime import timedelta
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.errors import PoolFileError
from roost.poolfile.loader import MAX_BYTES
from roost.poolfile.schema import json_schema
from roost.providers import kinds
from roost.render.knob import config_text
from roost.render.settings import Wiring
from roost.render.settings import settings as knobs_of
from tests.support.pools import pool_text, roost

ROOT = Path(__file__).parents[2]
EXAMPLES = [ROOT / "examples/pool.toml", *sorted((ROOT / "src/roost/poolfile/examples").glob("*.toml"))]
GOOD = pool_text()


def load(tmp_path, content):
    path = tmp_path / "pool.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return kinds.load(path)


def test_values_arrive_in_their_units_and_paths_follow_the_file(tmp_path):
    pool = load(tmp_path, GOOD)
    workers = pool.groups["workers"]
    assert (workers.machines[0].memory, workers.idle_timeout) == (4096, timedelta(seconds=1))
    assert (workers.elastic, pool.groups["head"].elastic, pool.local) == (True, False, True)
    assert pool.state_dir == tmp_path / ".roost"


@pytest.mark.parametrize(
    "saved",
    [
        GOOD.replace("\n", "\r\n"),
        "\ufeff" + GOOD,
        GOOD.replace(" = ", "\t=  ").replace("\n", "  \n\n").rstrip(),
        GOOD.replace("roles", "Roles").replace('"execute"', '" Execute"').replace('"local"', '"LOCAL"'),
        GOOD.replace("[groups.workers]", "[Groups.Workers]")
        .replace("groups.", "Groups.")
        .replace("GiB", " gib"),
    ],
)
def test_a_file_as_people_save_it_means_the_same(tmp_path, saved):
    assert load(tmp_path, saved) == load(tmp_path, GOOD)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "idle_timeout",
            "idle_timout",
            "groups.workers.idle_timout: unknown key; did you mean `idle_timeout`?",
        ),
        ('"4GiB"', "4096", "groups.workers.machines[0].memory: '4096' is not a size"),
        ('idle_timeout = "1s"', 'idle_timeout = "1GiB"', "idle_timeout: '1GiB' is not a span of time"),
        ("max = 2", "min = 3, max = 2", "groups.workers.size.min: 3 is more than max = 2"),
        ("max = 2", "max = true", "groups.workers.size.max: should be a whole number"),
        ("size = { max = 2 }", "", "groups.workers.size: an elastic group needs a ceiling"),
        ("cpus = 2, ", "", "groups.workers.machines[0]: a local machine needs its size"),
        ("price = 0.1", "price = nan", "machines[0].price: should be a finite number"),
        ('["execute"]', '["worker"]', "groups.workers.roles[0]: should be 'manager', 'submit', 'execute'"),
        ('["manager", "submit"]', '["manager"]', "no group has the role `submit`"),
        ("[providers.here]", "[providers.hear]", "no [providers.here] table; did you mean `hear`?"),
        ('type = "local"', 'type = "aws"', 'providers.here: needs type = "local" or "gce"'),
        ("size =", 'hosts = ["a"]\nsize =', "needs either `hosts` or `provider`"),
        ("size =", "attributes = { Memory = 1 }\nsize =", "attributes.Memory: is set by HTCondor"),
        ("size =", 'attributes = { A = "x\\ny" }\nsize =', "attributes.A: holds a line break"),
        ("size =", 'knobs = { "A = 1\\nB" = 2 }\nsize =', "write the name of an HTCondor setting"),
        ("size =", "knobs = { A = 'x\\' }\nsize =", "ends in a backslash"),
        (
            "[groups.head]",
            '[groups.Workers]\nroles = "submit"\nprovider = "here"\n[groups.head]',
            "given twice",
        ),
        ("schema = 1", "", "schema: write schema = 1"),
        ("schema = 1", "schema = 2", "format 2 is newer than this roost"),
        ('name = "test"', "name = test", "line 3"),
        ('name = "test"', 'name =\u00a0"test"', "name =\\xa0"),
    ],
)
def test_a_fault_is_named_with_its_file_key_and_fix(tmp_path, old, new, message):
    with pytest.raises(PoolFileError) as raised:
        load(tmp_path, GOOD.replace(old, new))
    assert message in raised.value.message
    assert raised.value.message.startswith(f"{tmp_path}/pool.toml: ")
    assert len(raised.value.message.splitlines()) == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GOOD.encode("utf-16"), "not UTF-8"),
        (b"#" * (MAX_BYTES + 1), "larger than 2 MiB"),
        (b"a = " + b"[" * 100_000, "pool.toml"),
    ],
    ids=["utf-16", "huge", "nested"],
)
def test_files_that_cannot_be_pool_files(tmp_path, content, message):
    with pytest.raises(PoolFileError, match=message):
        load(tmp_path, content)


def test_the_command_exits_2_and_makes_nothing(tmp_path):
    (tmp_path / "pool.toml").write_text(GOOD.replace("size", "sise"))
    done = roost("up", cwd=tmp_path, check=False)
    assert done.returncode == 2
    assert "pool.toml: groups.workers.sise: unknown key; did you mean `size`?" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["pool.toml"]


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_examples_load_and_fit_the_json_schema(path):
    assert kinds.load(path).groups
    jsonschema.validate(tomllib.loads(path.read_text()), json_schema(kinds.model()))


def test_the_json_schema_catches_a_misspelt_key(tmp_path):
    schema = json.loads(roost("init", "--schema", cwd=tmp_path).stdout)
    with pytest.raises(jsonschema.ValidationError, match="sise"):
        jsonschema.validate(tomllib.loads(GOOD.replace("size", "sise")), schema)


SCALARS = st.one_of(
    st.integers(), st.floats().map(repr), st.text().map(json.dumps), st.sampled_from(["true", "1979-05-27"])
)
VALUES = st.recursive(
    SCALARS.map(str),
    lambda inner: (
        st.lists(inner, max_size=2).map(lambda items: f"[{', '.join(items)}]")
        | st.tuples(st.sampled_from(["type", "max", "a", "cpus"]), inner).map(
            lambda pair: "{{ {} = {} }}".format(*pair)
        )
    ),
    max_leaves=4,
)


@settings(max_examples=300)
@given(st.sampled_from(EXAMPLES), st.integers(0, 1000), VALUES)
def test_any_value_anywhere_gives_a_pool_that_renders_or_a_pool_file_error(example, choice, value):
    lines = example.read_text().splitlines()
    keyed = [index for index, line in enumerate(lines) if " = " in line and line[0].isalpha()]
    index = keyed[choice % len(keyed)]
    lines[index] = f"{lines[index].partition(' = ')[0]} = {value}"
    try:
        pool = kinds.parse("\n".join(lines), example)
    except PoolFileError as error:
        assert error.message.startswith(str(example))
    else:
        for group in pool.groups:
            assert "DAEMON_LIST" in config_text(knobs_of(pool, group, Wiring("0" * 8, ("cm",))))


def test_a_cost_limit_needs_no_price_that_is_looked_up(tmp_path):
    text = (ROOT / "README.md").read_text().partition("```toml")[2].partition("```")[0]
    assert load(tmp_path, text.replace(", price = 0.19", "")).limits.max_cost_per_hour == 400
