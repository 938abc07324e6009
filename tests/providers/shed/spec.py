from typing import Literal

from roost.poolfile.fields import FilePath, Table
from roost.render.spec import Spec


class Shelf(Table):
    """Where in the shed a group's nodes are."""

    shelf: str


class Shed(Spec):
    """Nodes in a directory."""

    type: Literal["shed"]
    directory: FilePath

    group_table = Shelf
    reaches_loopback = property(lambda self: True)


SPEC = Shed
