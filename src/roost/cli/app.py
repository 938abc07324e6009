"""The table of verbs. Only the verb that is asked for is imported, which keeps start-up quick."""

import gc
import importlib
import os
import signal
import sys
import warnings
from collections.abc import Callable
from typing import Annotated, NoReturn

import typer

from roost import __version__
from roost.cli import examples
from roost.errors import RoostError

# Each verb's function is `command` in the module of its name, unless another is given after a colon.
VERBS = {
    "run": ("run", "Run a submit file or a command, starting a pool for it if need be."),
    "wait": ("run:wait", "Follow a detached run to its end."),
    "init": ("init", "Write a pool file."),
    "up": ("up", "Bring the pool to what its file says."),
    "down": ("down", "Stop the pool and remove its machines."),
    "attach": ("attach", "Take up a running pool on another admin's machine."),
    "backup": ("backup", "Save keys, revocations, priorities, spending and the ledger."),
    "restore": ("backup:restore", "Bring back what a backup has and the pool has lost."),
    "exec": ("exec", "Run a command, such as condor_q, against the pool."),
    "env": ("env", "Print the shell settings that point HTCondor's tools at the pool."),
    "status": ("status", "Show nodes, jobs, users and cost."),
    "plan": ("plan", "Show what the controller would do now."),
    "scale": ("scale", "Fix a group's size, pause it, or hand it back."),
    "drain": ("drain", "Empty a node for maintenance."),
    "why": ("why", "Say why a job waits or a node takes no jobs."),
    "check": ("check", "Find faults in submit files."),
    "doctor": ("doctor", "Find faults in this host, its configuration and the pool."),
    "serve": ("serve", "Run the controller and its web page in the foreground."),
    "render": ("render", "Write a group's configuration as files, a script or Salt states."),
    "join": ("join", "Make this machine a member of the pool."),
    "token": ("token", "Issue or revoke a token, or change the signing key."),
    "image build": ("image", "Bake a cloud image for a group."),
    "quota": ("quota", "Show cloud quota: use, limit and what binds."),
    "prices": ("prices", "Show what each offering costs, and the figure's source."),
    "size": ("size", "Size the managers and submit hosts for a number of cores."),
    "loadtest": ("loadtest", "Time a run of sleep jobs."),
    "simulate": ("simulate", "Work out cost and wait for a job log."),
    "gateway test": ("gateway", "Send a test job through the grid gateway."),
    "gateway import": ("gateway:import_mapfile", "Turn an old mapfile into [[grid.mappings]]."),
    "report jobs": ("report_jobs", "What ran, how it ended, and what it used and cost."),
    "report usage": ("report_usage", "Core-hours, cost and waiting, by user, group, batch and day."),
    "report apel": ("report_apel", "Accounting messages for APEL."),
    "report glue2": ("report_glue2", "The site as GLUE2 LDIF, for a BDII."),
    "engine install": ("engine:install", "Fetch a private copy of HTCondor, unless there is one."),
    "engine show": ("engine:show", "Show which HTCondor local pools use."),
}
_FAMILIES = {
    "image": "Bake cloud images.",
    "gateway": "Work with the grid gateway.",
    "report": "Report jobs, usage, APEL accounting or GLUE2.",
    "engine": "Fetch or show the HTCondor that local pools use.",
}


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"roost {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """One file in, a secured and elastic HTCondor pool out."""


def _listed_only() -> None:
    """Stands for a verb that appears in a listing and is not being run."""


def _load(target: str) -> Callable[..., None]:
    module, _, function = target.partition(":")
    loaded: Callable[..., None] = getattr(
        importlib.import_module(f"roost.cli.{module}"), function or "command"
    )
    return loaded


def build(wanted: Callable[[str], bool] = lambda verb: True) -> typer.Typer:
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    families = {name: typer.Typer(help=summary, no_args_is_help=True) for name, summary in _FAMILIES.items()}
    for verb, (target, summary) in VERBS.items():
        family, _, name = verb.rpartition(" ")
        function = _load(target) if wanted(verb) else _listed_only
        settings = {"allow_interspersed_args": False} if verb == "exec" else {}
        families.get(family, app).command(
            name, short_help=summary, epilog=examples.epilog(verb), context_settings=settings
        )(function)
    for name, family_app in families.items():
        app.add_typer(family_app, name=name)
    return app


def _words() -> list[str]:
    """Those after `roost`. A shell that asks for completions gives them in a variable."""
    if "_ROOST_COMPLETE" in os.environ:
        return os.environ.get("COMP_WORDS", os.environ.get("_TYPER_COMPLETE_ARGS", "")).split()[1:]
    return sys.argv[1:]


def main() -> None:
    gc.set_threshold(100_000)  # By default, a tenth of start-up goes on collecting what imports have made.
    # Several of the IGTF's authorities have the serial number 0, which no admin can change.
    warnings.filterwarnings("ignore", "Parsed a .*serial number")
    words = [word for word in _words() if word != "--"]
    # However a command is told to end, it takes back what it has begun, as on Ctrl-C.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
            signal.signal(number, signal.default_int_handler)
    try:
        build(lambda verb: verb.split() == words[: len(verb.split())])(prog_name="roost")
    except RoostError as error:
        _fail(error)
    except OSError as error:
        _fail(RoostError(f"{error.filename}: {error.strerror}" if error.filename else str(error)))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _fail(error: RoostError) -> NoReturn:
    from roost.cli.output import print_error

    print_error(error)
    sys.exit(error.exit_code)
