"""Credentials, the project, its APIs, and what the caller may do there."""

from collections.abc import Iterator

from roost.errors import ProviderError, ProviderUnavailable
from roost.model.finding import Finding, Rule, Severity
from roost.providers.gce import failures, naming
from roost.providers.gce.catalog import Catalog
from roost.providers.gce.permissions import (
    ACT_AS,
    CONTROLLER,
    caller,
    grant_command,
    lacking,
    lacking_in_project,
)

CREDENTIALS = Rule(
    "gce-credentials", Severity.ERROR, "There are no Google credentials, or they have expired."
)
PROJECT = Rule("gce-project", Severity.ERROR, "The project does not exist, or cannot be used.")
API_DISABLED = Rule("gce-api-disabled", Severity.ERROR, "An API that roost calls is not enabled.")
UNAVAILABLE = Rule("gce-unavailable", Severity.ERROR, "Google's API does not answer.")
PERMISSION = Rule("gce-permission", Severity.ERROR, "The caller lacks a permission that scaling needs.")
ACCOUNT = Rule("gce-service-account", Severity.ERROR, "A service account in the pool file does not exist.")
CANNOT_ACT_AS = Rule("gce-act-as", Severity.ERROR, "The caller may not start VMs as the nodes' account.")
UNCHECKED = Rule("gce-unchecked", Severity.WARNING, "Google refused a question, so one check was left out.")

_NETWORK_KINDS = ("networks", "subnetworks", "routers")


def explain(catalog: Catalog, error: ProviderError, subject: str | None = None) -> Finding:
    """The finding for a failed call: the first one, or one made while checking `subject`."""
    project = catalog.api.project
    for kind, rule in (
        (failures.BadCredentials, CREDENTIALS),
        (failures.ApiDisabled, API_DISABLED),
        (ProviderUnavailable, UNAVAILABLE),
    ):
        if isinstance(error, kind):
            return rule(error.message, error.fix or "Try again later; see https://status.cloud.google.com.")
    if subject:
        return UNCHECKED(f"Could not check {subject}: {error}", "Mend the other findings, then check again.")
    fix = error.fix
    if isinstance(error, failures.Denied) or not fix:
        # Google gives the same answer for a project that does not exist and for one that is not yours.
        fix = (
            f"Check that `gcloud projects describe {project}` finds it and that billing is on; then run "
            f"`{grant_command(catalog.api, 'roles/compute.instanceAdmin.v1')}`."
        )
    return PROJECT(f"Cannot use project {project}: {error}", fix)


def permissions(catalog: Catalog) -> Iterator[Finding]:
    api = catalog.api
    if not any(group.elastic for group in catalog.groups.values()):
        return
    borrowed = {spec.region: spec for spec in catalog.specs if catalog.network_project(spec) != api.project}
    own_network = any(catalog.network_project(spec) == api.project for spec in catalog.specs)
    wanted = [each for each in CONTROLLER if own_network or each.split(".")[1] not in _NETWORK_KINDS]
    if missing := lacking_in_project(api, wanted):
        yield PERMISSION(
            f"Scaling needs permissions that you lack in {api.project}: {', '.join(missing)}.",
            f"Run `{grant_command(api, 'roles/compute.instanceAdmin.v1')}`.",
        )
    for region, spec in borrowed.items():
        owner, subnet = catalog.network_project(spec), catalog.subnet_name(spec)
        path = f"compute/v1/projects/{owner}/regions/{region}/subnetworks/{subnet}/"
        missing_subnet = isinstance(catalog.subnet(spec), failures.NotFound)
        if not missing_subnet and lacking(api, "compute", path, ["compute.subnetworks.use"]):
            yield PERMISSION(
                f"You may not use subnet {subnet} of the Shared VPC in {owner}, {region}.",
                f"Run `gcloud compute networks subnets add-iam-policy-binding {subnet} --project {owner} "
                f"--region {region} --member {caller(api)} --role roles/compute.networkUser`, and again "
                "for the member serviceAccount:PROJECT_NUMBER@cloudservices.gserviceaccount.com.",
            )


def service_accounts(catalog: Catalog) -> Iterator[Finding]:
    api = catalog.api
    for name, group in catalog.groups.items():
        account = naming.account(catalog.pool, name, catalog.pool_id)
        named = naming.placement(catalog.pool, name).service_account
        fix = (
            f"gcloud iam service-accounts add-iam-policy-binding {account} --member {caller(api)} "
            "--role roles/iam.serviceAccountUser"
        )
        try:
            missing = lacking(api, "iam", f"v1/projects/-/serviceAccounts/{account}:", [ACT_AS])
        except (failures.NotFound, failures.Denied):
            if named:
                yield ACCOUNT(
                    f"Group {name} runs as {account}, which does not exist or is hidden from you.",
                    f"Correct `groups.{name}.gce.service_account`, or remove it and `roost up` makes one.",
                )
                continue
            # `up` is yet to make it, so only a grant on the whole project can cover it.
            missing = lacking_in_project(api, [ACT_AS])
            fix = grant_command(api, "roles/iam.serviceAccountUser")
        if missing and group.elastic:
            yield CANNOT_ACT_AS(
                f"You may not start VMs as {account}. That takes roles/iam.serviceAccountUser, even for a "
                "Compute admin, and even for that account itself.",
                f"Run `{fix}`.",
            )


def secret_manager(catalog: Catalog) -> Iterator[Finding]:
    if any(group.elastic for group in catalog.groups.values()):
        try:
            path = f"v1/projects/{catalog.api.project}/secrets"
            catalog.api.rest("GET", "secretmanager", path, query={"pageSize": "1"})
        except failures.Denied:
            return  # The API is on. A controller may use its own secrets without listing any.
        except failures.ApiDisabled as error:
            yield explain(catalog, error)
