"""The local provider's table in the pool file."""

from typing import Annotated, Literal

from pydantic import Field

from roost.poolfile import Group
from roost.poolfile.fields import Folded, Invalid
from roost.render.spec import Spec


class LocalProvider(Spec):
    """Nodes as processes on this machine."""

    type: Annotated[Literal["local"], Folded]
    """The kind of provider."""
    port: Annotated[int, Field(ge=1024, le=65535, strict=True)] | None = None
    """The manager's port on loopback. By default a free one."""

    on_this_machine = True

    def check_group(self, group: Group) -> None:
        group.refuse_gpu_rule_without_gpus()
        for index, machine in enumerate(group.machines):
            key = ("machines", index)
            if machine.cpus is None or machine.memory is None:
                raise Invalid(key, 'a local machine needs its size; add, say, cpus = 2, memory = "4GiB"')
            if isinstance(machine.price, dict):
                raise Invalid((*key, "price"), "a local machine has no region; write one number")

    def fixed_nodes(self, group: Group) -> int:
        return max(1, group.bounds.min)

    def manager_port(self) -> int | None:
        return self.port


SPEC = LocalProvider
