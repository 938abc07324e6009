"""What makes a VM a member of the pool: its image, network, account and start-up script."""

from roost.model.supply import Offering
from roost.poolfile import Pool
from roost.providers.gce import boot, naming
from roost.providers.gce.api import SCOPE, Api, Json
from roost.providers.gce.failures import Denied, NotFound
from roost.providers.gce.tables import GcePlacement
from roost.render.settings import Wiring

_DEBIAN = {"X86_64": "debian-cloud/family/debian-13", "ARM64": "debian-cloud/family/debian-13-arm64"}


def properties(pool: Pool, group_name: str, wiring: Wiring, region: str, offering: Offering) -> Json:
    """The half of an elastic node's template that is not hardware."""
    script = boot.worker_script(pool, group_name, wiring, offering)
    member = membership(pool, group_name, wiring.pool_id, region, script)
    # Where a node that fails to boot leaves the cause.
    member["metadata"]["items"].append({"key": "enable-guest-attributes", "value": "TRUE"})
    return member


def membership(pool: Pool, group_name: str, pool_id: str, region: str, startup_script: str) -> Json:
    where, project = naming.placement(pool, group_name), naming.provider(pool, group_name).project
    interface: Json = {"subnetwork": subnet_path(where, project, pool_id, region)}
    if where.external_ip:
        interface["accessConfigs"] = [{"name": "External NAT", "type": "ONE_TO_ONE_NAT"}]
    items = metadata(where) | {"startup-script": startup_script}
    return {
        "networkInterfaces": [interface],
        # Secret Manager accepts no narrower scope. The account's roles set the real limit.
        "serviceAccounts": [{"email": naming.account(pool, group_name, pool_id), "scopes": [SCOPE]}],
        "tags": {"items": list(dict.fromkeys([naming.prefix(pool_id), *where.tags]))},
        "metadata": {"items": [{"key": key, "value": value} for key, value in items.items()]},
    }


def metadata(where: GcePlacement) -> dict[str, str]:
    """Google's agent gives sudo to every ssh key in the project's metadata, unless the VM blocks them."""
    return {"block-project-ssh-keys": "TRUE", **where.metadata}


def subnet_path(where: GcePlacement, project: str, pool_id: str, region: str) -> str:
    owner = naming.shared_vpc_project(where) or project
    return f"projects/{owner}/regions/{region}/subnetworks/{naming.subnet(where, pool_id)}"


def boot_image(api: Api, pool: Pool, group_name: str, pool_id: str, architecture: str = "X86_64") -> Json:
    """The image that the pool file names, or else the last one baked for the group, or else the base."""
    if named := naming.placement(pool, group_name).image:
        return _image(api, named, f"groups.{group_name}.gce.image")
    baked = api.find("images.getFromFamily", family=naming.image_family(pool_id, group_name, architecture))
    return baked or base_image(api, pool, group_name, architecture)


def base_image(api: Api, pool: Pool, group_name: str, architecture: str) -> Json:
    named = naming.placement(pool, group_name).base_image or _DEBIAN[architecture]
    return _image(api, named, f"groups.{group_name}.gce.base_image")


def _image(api: Api, reference: str, key: str) -> Json:
    """`[PROJECT/][family/]NAME` or a whole path. A bare name is an image, or else a family."""
    parts = reference.split("/")
    if len(parts) > 3:
        parts = [parts[1], *parts[4:]]
    *qualifiers, name = parts
    project = next((part for part in qualifiers if part != "family"), api.project)
    fix = f"Correct `{key}`; `gcloud compute images list --project {project}` shows images and families."
    try:
        found = None if "family" in qualifiers else api.find("images.get", project=project, image=name)
        found = found or api.find("images.getFromFamily", project=project, family=name)
    except Denied as error:
        raise Denied(f"The image {reference} cannot be read: {error}", fix) from error
    if found is None:
        raise NotFound(f"Project {project} has no image or image family {name}.", fix)
    return found
