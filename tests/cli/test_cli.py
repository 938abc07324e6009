import functools
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import roost as package
from roost.cli.app import VERBS, build
from roost.cli.examples import EXAMPLES
from roost.providers import kinds
from roost.state import StateDir
from tests.support.pools import pool_text, roost


def test_version(tmp_path):
    assert roost("--version", cwd=tmp_path).stdout == f"roost {package.__version__}\n"


def test_help_lists_every_verb_and_loads_nothing_heavy(tmp_path):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "roost", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert all(f"  {verb.split()[0]} " in done.stdout for verb in VERBS)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"pydantic", "rich.console", "flask", "htcondor2", "google"}


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("roost up --no", "--no-controller"), ("roost sim", "simulate"), ("roost report usage --cs", "--csv")],
)
def test_the_script_for_bash_completes_verbs_and_options(typed, offered):
    script = f"""
        source <(roost --show-completion bash)
        COMP_WORDS=({typed}) COMP_CWORD={typed.count(" ")}
        _roost_completion roost
        echo "${{COMPREPLY[@]}}"
    """
    env = {
        "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
        "_TYPER_COMPLETE_TEST_DISABLE_SHELL_DETECTION": "1",
    }
    assert subprocess.check_output(["bash", "-c", script], env=env, text=True).split() == [offered]


def test_zsh_is_offered_a_verbs_options(tmp_path):
    asking = {"_ROOST_COMPLETE": "complete_zsh", "_TYPER_COMPLETE_ARGS": "roost up --no"}
    assert "--no-controller" in roost(cwd=tmp_path, env=asking).stdout


def test_each_example_is_in_its_verbs_help_and_parses():
    root = typer.main.get_command(build())
    for verb, shown in EXAMPLES.items():
        command = functools.reduce(lambda family, word: family.commands[word], verb.split(), root)
        for words in shown:
            command.make_context(verb, shlex.split(words))
            assert f"roost {verb} {words}".strip() in command.get_help(typer.Context(command))


def test_init_writes_a_pool_the_size_of_this_machine_and_never_overwrites(tmp_path):
    roost("init", cwd=tmp_path)
    written = (tmp_path / "pool.toml").read_text()
    cores = int(subprocess.run(["nproc"], capture_output=True, check=True).stdout)
    assert kinds.load(tmp_path / "pool.toml").groups["workers"].machines[0].cpus == cores
    again = roost("init", "--example", "gce", cwd=tmp_path, check=False)
    assert (again.returncode, (tmp_path / "pool.toml").read_text()) == (1, written)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["up"], 2, "no such pool file"),
        (["init", "--example", "campsu"], 2, "did you mean `campus`?"),
        (["run", "nope.sub"], 1, "nope.sub: no such submit file"),
        (["frobnicate"], 2, "No such command"),
    ],
)
def test_mistakes_get_a_message_and_leave_nothing(tmp_path, words, status, message):
    done = roost(*words, cwd=tmp_path, check=False)
    assert (done.returncode, list(tmp_path.iterdir())) == (status, [])
    assert message in done.stderr


def test_a_state_directory_from_a_later_roost_is_refused_untouched(tmp_path):
    (tmp_path / "pool.toml").write_text(pool_text())
    (tmp_path / ".roost").mkdir()
    (tmp_path / ".roost/pool.json").write_text(json.dumps({"format": 99, "id": "0123abcd"}))
    done = roost("up", cwd=tmp_path, check=False)
    assert done.returncode == 1
    assert "has format 99" in done.stderr
    assert [path.name for path in (tmp_path / ".roost").iterdir()] == ["pool.json"]


def test_a_directory_that_is_in_use_is_not_taken_for_state(tmp_path):
    (tmp_path / "pool.toml").write_text('state_dir = "."' + pool_text())
    (tmp_path / "nodes/mine").mkdir(parents=True)
    done = roost("up", cwd=tmp_path, check=False)
    roost("down", cwd=tmp_path)
    assert (done.returncode, "holds other files" in done.stderr) == (2, True)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["mine", "nodes", "pool.toml"]


def test_two_pool_files_cannot_share_a_state_directory(tmp_path):
    StateDir(tmp_path / ".roost", "other").create()
    (tmp_path / "pool.toml").write_text(pool_text())
    done = roost("down", cwd=tmp_path, check=False)
    assert (done.returncode, "belongs to pool other" in done.stderr) == (2, True)
