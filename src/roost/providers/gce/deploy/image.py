"""Baking a group's image: a VM installs what every node would, and its disk is kept."""

import re
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from roost.errors import OutOfCapacity, OutOfQuota, PoolFileError, ProviderUnavailable, RoostError
from roost.model.finding import Finding
from roost.poolfile import Pool
from roost.providers.gce import boot, naming, node
from roost.providers.gce.api import Api, Json
from roost.providers.gce.deploy import checks, machines, network
from roost.providers.gce.deploy.change import Change, Say, UndoLog, alone, journal
from roost.providers.gce.deploy.project import Connect, Project, projects
from roost.providers.gce.machines import VmSpec
from roost.state import StateDir
from roost.state.wiring import wiring

SETUP_BYTES_MAX = 100 * 1024
"""The script travels in the VM's metadata, where a value holds 256 KiB, beside the bundle."""

_BAKE_TIME = timedelta(hours=1)
_POLL_SECONDS = 3.0
_IMAGES_KEPT = 2
_TRIES_MAX = 30
_LINES_SHOWN = 20
_REPORT = re.compile(r"roost-image (step|failed|ready)(?:: (.*))?")
# Google's older guest agent tags a script's output in the first way, and its current one in the second.
_OUTPUT = re.compile(r'(?:startup-script|Metadata key\("startup-script"\), command\("[^"]*"\)): (.*)')


@dataclass(frozen=True)
class _Bake:
    """One way to make an image: a machine in a zone, and the image that it starts from."""

    spec: VmSpec
    base: Json


class ImageBuild:
    """One image for each processor architecture among the group's machines. Only `run` writes."""

    def __init__(
        self, pool: Pool, state: StateDir, group_name: str, say: Say, connect: Connect = Api.of
    ) -> None:
        _require_bakeable(pool, group_name)
        self._group = group_name
        self._say = say
        self._setup = _read_setup(naming.placement(pool, group_name).setup, group_name)
        [self._project] = [each for each in projects(pool, state, connect) if group_name in each.groups]
        specs: dict[str, list[VmSpec]] = {}
        for spec in machines.on_offer(self._project, group_name):
            specs.setdefault(spec.type.architecture, []).append(spec)
        self._choices = [self._plan(each) for each in specs.values()]
        self._bakes = [choices[0] for choices in self._choices]

    def check(self) -> list[Finding]:
        steps = [step for bake in self._bakes for step in self._steps(bake, "image")]
        return list(checks.permissions(self._project, [*self._network(self._bakes), *steps]))

    def changes(self) -> list[str]:
        steps = [step.text for bake in self._bakes for step in self._steps(bake, "image")]
        way_out = [change.text for change in self._network(self._bakes)]
        return [*way_out, *steps, "delete all of this but the image"]

    def run(self) -> list[str]:
        """Returns the images' names."""
        project, names = self._project, []
        with alone(project.state), journal(self._say, keep=False) as scaffolding:
            for choices in self._choices:
                stamp = datetime.fromtimestamp(project.api.clock.time(), UTC)
                # Names sort by age.
                names.append(f"{project.prefix}-{self._group}-{stamp:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}")
                *preparation, imaging = self._start_first(choices, names[-1], scaffolding)
                scaffolding.apply(preparation)
                with journal(self._say) as product:
                    product.apply([imaging])
                self._prune(choices[0])
        return names

    def _start_first(self, choices: list[_Bake], image_name: str, scaffolding: UndoLog) -> list[Change]:
        """Starts the first VM that Google has room for, and returns the steps that are left."""
        bake, *others = choices
        start, *rest = self._steps(bake, image_name)
        scaffolding.apply(self._network([bake]))
        try:
            scaffolding.apply([start])
        except (OutOfCapacity, OutOfQuota) as error:
            if not others:
                raise
            self._say(f"  {error.message}")
            return self._start_first(others, image_name, scaffolding)
        return rest

    def _plan(self, specs: list[VmSpec]) -> list[_Bake]:
        """For machines of one architecture. Only one with GPUs can prove the driver that such a one needs."""
        specs = [each for each in specs if each.resources.gpus] or specs
        spec = specs[0]
        architecture = spec.type.architecture
        base = node.base_image(self._project.api, self._project.pool, self._group, architecture)
        if base.get("architecture", architecture) != architecture:
            raise PoolFileError(
                f"groups.{self._group}.gce.base_image: {base['name']} cannot boot a {spec.type.name}",
                f"Name an image for {architecture}, or give such machines a group of their own.",
            )
        # A preemption would waste the work.
        where = spec.where.model_copy(update={"purchase": "standard"})
        return [_Bake(replace(each, where=where), base) for each in specs[:_TRIES_MAX]]

    def _network(self, bakes: list[_Bake]) -> list[Change]:
        regions = {bake.spec.region for bake in bakes}
        return list(network.way_out(self._project, self._group, regions))

    def _steps(self, bake: _Bake, image_name: str) -> Iterator[Change]:
        name = f"bake-{secrets.token_hex(4)}"
        project, spec, api = self._project, bake.spec, self._project.api
        wires = wiring(project.pool, project.state)
        script = boot.bake_script(project.pool, self._group, wires, self._setup, spec.resources.gpus)
        vm = machines.body(project, "builder", spec, bake.base, script)
        del vm["serviceAccounts"]
        # Google deletes it even if roost is killed.
        limit = {"seconds": str(int(2 * _BAKE_TIME.total_seconds()))}
        vm["scheduling"] |= {"maxRunDuration": limit, "instanceTerminationAction": "DELETE"}
        text = f"start a {spec.type.name} in {spec.zone} from {bake.base['name']}"
        yield project.creation("instances", name, vm, text, *machines.CREATING, zone=spec.zone)
        yield Change(
            "install HTCondor on it" + (f" and run {spec.where.setup}" if spec.where.setup else ""),
            ("compute.instances.getSerialPortOutput",),
            lambda: _follow(project, name, spec.zone, self._say),
        )
        yield Change(
            "stop it",
            ("compute.instances.stop",),
            # Google refuses to stop a VM that has local SSDs, unless told what is to become of them.
            lambda: api.wait(
                api.write("instances.stop", zone=spec.zone, instance=name, discard_local_ssd=True)
            ),
        )
        labels = {naming.LABEL: project.pool_id, naming.GROUP_LABEL: self._group}
        labels[naming.GPU_LABEL] = "checked" if spec.resources.gpus else "unchecked"
        image = {
            "family": self._family(bake),
            "description": project.description(f"Group {self._group}, from {bake.base['name']}"),
            "labels": {**spec.where.labels, **labels},
            "architecture": spec.type.architecture,
            "sourceDisk": f"projects/{project.id}/zones/{spec.zone}/disks/{name}",
        }
        yield project.creation(
            "images", image_name, image, "make an image of its disk", "compute.disks.useReadOnly"
        )

    def _family(self, bake: _Bake) -> str:
        return naming.image_family(self._project.pool_id, self._group, bake.spec.type.architecture)

    def _prune(self, bake: _Bake) -> None:
        """The one before stays: a template names it until the controller has seen the new one."""
        project = self._project
        family = project.api.items("images.list", filter=f'family = "{self._family(bake)}"')
        ours = filter(project.owns, family)
        for old in sorted(ours, key=lambda image: image["name"])[:-_IMAGES_KEPT]:
            self._say(f"delete the older image {old['name']}")
            if deletion := project.start_deleting("images", old):
                project.api.wait(deletion)


def _require_bakeable(pool: Pool, group_name: str) -> None:
    if naming.placement(pool, group_name).image:
        raise PoolFileError(
            f"groups.{group_name}.gce.image: the group boots from this image, and would not use a baked one",
            "Rename the key to `base_image`.",
        )


def _read_setup(path: Path | None, group_name: str) -> str | None:
    """With Unix line ends, whichever editor saved it."""
    if path is None:
        return None
    key = f"groups.{group_name}.gce.setup: {path}"
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(SETUP_BYTES_MAX + 1)
    except OSError as error:
        raise PoolFileError(f"{key}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise PoolFileError(f"{key} is not UTF-8 text", "Name a script, and save it as UTF-8.") from None
    if len(text.encode()) > SETUP_BYTES_MAX:
        raise PoolFileError(
            f"{key} is larger than {SETUP_BYTES_MAX // 1024} KiB", "Have it download the rest."
        )
    # `#!` counts only as the first two bytes.
    return text.lstrip()


def _follow(project: Project, name: str, zone: str, say: Say) -> None:
    """Returns once the VM's console says that its disk is ready."""
    output: list[str] = []
    for line in _console(project, name, zone, output):
        if not (written := _OUTPUT.search(line)):
            continue
        report = _REPORT.search(written[1])
        if report is None:
            output.append(written[1])
        elif report[1] == "step":
            say(f"  {report[2]}")
        elif report[1] == "ready":
            return
        else:
            raise _failure(f"the image's VM failed while {report[2]}", output)


def _console(project: Project, name: str, zone: str, output: list[str]) -> Iterator[str]:
    api, start, partial = project.api, 0, ""
    deadline = api.clock.time() + _BAKE_TIME.total_seconds()
    while api.clock.time() < deadline:
        vm = api.find("instances.get", zone=zone, instance=name)
        if vm is None or vm["status"] not in ("PROVISIONING", "STAGING", "RUNNING"):
            raise _failure("the image's VM stopped before it had finished", output)
        try:
            if vm["status"] == "RUNNING":
                piece = api.get("instances.getSerialPortOutput", zone=zone, instance=name, start=start)
                start = int(piece.get("next", start))
                *lines, partial = (partial + piece.get("contents", "")).split("\n")
                yield from (line.rstrip("\r") for line in lines)
        except ProviderUnavailable:
            pass  # The VM works on, and what it wrote can be read later.
        api.clock.sleep(_POLL_SECONDS)
    raise _failure("the image's VM had not finished after an hour", output)


def _failure(message: str, output: list[str]) -> RoostError:
    return RoostError(
        "\n    ".join([message, *output[-_LINES_SHOWN:]]),
        "No image was made. A set-up script must exit 0 and ask nothing. If it reboots, it is run again.",
    )
