"""`roost token --rotate`."""

from roost.app import rotation
from roost.app.context import Context
from roost.app.rotation import RotationResult
from roost.cli import proposals
from roost.cli.listener import PRINTER
from roost.cli.output import confirm, emit_json, err, plain
from roost.errors import RoostError
from roost.state.keyring import RotationPhase

_FINISH = "`roost token --rotate --finish`"


def rotate(context: Context, *, finish: bool, force: bool, dry_run: bool, yes: bool, as_json: bool) -> None:
    result = rotation.look(context, PRINTER, dry_run=dry_run)
    if result is None:
        return
    if finish:
        action = "retire the old signing key, which ends every token that it signed"
    elif result.keyring.phase is RotationPhase.SETTLED:
        action = "make a new signing key, and give every node a token from it"
    else:
        action = "carry on with the rotation that is under way"
    if not dry_run:
        confirm(f"{action.capitalize()}?", yes or context.pool.all_on_this_machine)
        result = (rotation.finish if finish else rotation.begin)(context, PRINTER, force=force)
    _report(context, result, as_json)
    if dry_run:
        err.print(f"Would {action}.")
    elif finish and result.keyring.phase is RotationPhase.OVERLAP:
        raise RoostError("the old key is still needed", "See to those above, or shut them out with --force.")
    else:
        again = _FINISH if finish else "`roost token --rotate`"
        proposals.raise_for(
            result.failures, f"Run {again} again when these are mended, or out of the pool file."
        )


def _report(context: Context, result: RotationResult, as_json: bool) -> None:
    ring = result.keyring
    if as_json:
        state = {"phase": ring.phase.name.lower(), "signing": ring.signing, "accepted": ring.accepted}
        emit_json({**state, "waiting_for": result.dependants})
        return
    if ring.phase is RotationPhase.SETTLED and result.failures:
        lines = ["The old key is retired, but the hosts below may still accept it."]
    elif ring.phase is RotationPhase.SETTLED:
        lines = [f"Only key {ring.signing} is accepted." + " Make a new backup." * bool(ring.step)]
    elif ring.phase is RotationPhase.SPREADING:
        lines = [f"Key {ring.signing} signs until every manager and submit host has {ring.accepted[-1]} too."]
    else:
        lines = [f"Key {ring.signing} signs now. Tokens from {ring.accepted[0]} work until {_FINISH}."]
        lines += [f"  {dependant}" for dependant in result.dependants]
        if not context.pool.local:
            lines.append(
                "  users: accounts on submit hosts need no token. Make any other again on a manager, with "
                f"`condor_token_create -key {ring.signing}`"
            )
    if not result.delivered:
        lines.append(
            "No host was set up by `roost up`: render and apply, managers first, before the next step."
        )
    err.print(plain("\n".join(lines)))
