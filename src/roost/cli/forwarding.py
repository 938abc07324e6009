"""Sends a command to the manager on which the pool's controller runs."""

import subprocess
import sys
from collections.abc import Sequence, Set
from contextlib import suppress
from itertools import dropwhile, islice
from typing import Any

import typer

from roost import poolfile
from roost.cli import app
from roost.cli.context import Context
from roost.cli.output import err
from roost.errors import PoolFileError, RoostError
from roost.hosts import ssh
from roost.hosts.controller import PROGRAM
from roost.hosts.records import Roster
from roost.render.knob import digest


def forward(context: Context) -> None:
    """Run this very command where the controller is, and exit as it does. Returns if none was deployed."""
    roster = Roster.read(context.state)
    managers = [host.target for host in roster.hosts.values() if host.controller]
    if not managers:
        return
    with suppress(PoolFileError):  # Opening the context has told of a file that cannot be read.
        if roster.pool_file != digest(poolfile.read(context.file)):
            err.print(
                f"note: {context.file.name} has changed since the managers got it; `roost up` applies it."
            )
    if len(managers) > 1:
        # Trying each in turn would make every command wait for a dead one to time out.
        managers = [ssh.first_to_answer(managers)]
    argv = ["sh", PROGRAM, *without_file_option(sys.argv[1:])]
    terminal = sys.stdin.isatty() and sys.stdout.isatty()
    status = subprocess.run(ssh.command(managers[0], argv, terminal=terminal)).returncode
    if status == ssh.SSH_FAILED:
        raise RoostError(f"cannot reach the controller on {managers[0].name}", "See that ssh gets you there.")
    raise typer.Exit(status)


def without_file_option(arguments: Sequence[str]) -> list[str]:
    """The manager has its own copy of the pool file. The verb's own options say how each word is read."""
    arguments = list(dropwhile(lambda word: word == "--", arguments))
    verb = next(name.split() for name in app.VERBS if name.split() == list(arguments[: len(name.split())]))
    command: Any = typer.main.get_command(app.build(lambda name: name.split() == verb))
    for word in verb:
        command = command.commands[word]
    options = [each for each in command.params if each.param_type_name == "option"]
    valued = {name for each in options if not (each.is_flag or each.count) for name in each.opts}
    kept, words = list(verb), iter(arguments[len(verb) :])
    for word in words:
        is_option = word.startswith("-") and word != "-"
        if word == "--" or not (is_option or command.context_settings.get("allow_interspersed_args", True)):
            return [*kept, word, *words]
        flags, name, has_value = _split(word, valued) if is_option else ("", "", False)
        value = list(islice(words, name in valued and not has_value))
        if name not in ("-f", "--file"):
            kept += [word, *value]
        elif flags:
            kept.append(f"-{flags}")
    return kept


def _split(word: str, valued: Set[str]) -> tuple[str, str, bool]:
    """The leading flags of a word such as `-wfFILE`, the option after them, and whether it has its value."""
    if word.startswith("--"):
        return "", word.partition("=")[0], "=" in word
    at = next((index for index, letter in enumerate(word) if f"-{letter}" in valued), len(word))
    return word[1:at], f"-{word[at : at + 1]}", at + 1 < len(word)
