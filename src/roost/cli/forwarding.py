"""Sends the command that is being run to the pool's manager, or to its gateways."""

import sys
from collections.abc import Sequence, Set
from itertools import dropwhile, islice
from typing import Any

import typer

from roost.app import remote_roost
from roost.app.context import Context
from roost.cli import app
from roost.cli.listener import PRINTER


def forward(context: Context) -> None:
    """Run this very command where the controller is, and exit as it does. Returns if none was deployed."""
    terminal = sys.stdin.isatty() and sys.stdout.isatty()
    status = remote_roost.on_a_manager(context, without_file_option(sys.argv[1:]), PRINTER, terminal=terminal)
    if status is not None:
        raise typer.Exit(status)


def forward_to_gateways(context: Context) -> None:
    """Run this very command on each gateway host, and exit with 1 if any fails. Returns if there is none."""
    if statuses := remote_roost.on_each_gateway(context, without_file_option(sys.argv[1:]), PRINTER):
        raise typer.Exit(1 if any(statuses) else 0)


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
