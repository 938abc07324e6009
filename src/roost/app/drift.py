"""The part of `doctor` that needs ssh to every host, and so runs where `up` does."""

from roost.app import keys, places
from roost.app.context import Context
from roost.errors import RoostError
from roost.hosts.drift import NOT_COMPARED
from roost.hosts.place import SshHosts
from roost.hosts.records import Roster
from roost.model.finding import Finding
from roost.places.listener import SILENT


def of_hosts(context: Context) -> list[Finding]:
    try:
        if not Roster.read(context.state).hosts:
            return []
        keys.recover(context, SILENT, dry_run=True, compare=True)  # Another admin's work is no drift.
        found = places.of(context, SILENT)
        return [finding for place in found if isinstance(place, SshHosts) for finding in place.drift()]
    except RoostError as error:
        message = f"The hosts' files were not compared: {error.message}."
        return [NOT_COMPARED(message, error.fix or "`roost up --dry-run` says more.")]
