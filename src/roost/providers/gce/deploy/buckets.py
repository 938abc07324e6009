"""The grants that let jobs use the buckets in the pool file, and no others.

Google cannot say which buckets an account has been granted, so the state directory remembers them.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from pydantic import Field

from roost.providers.gce import naming
from roost.providers.gce.deploy.change import Change
from roost.providers.gce.deploy.policies import Policy
from roost.providers.gce.deploy.project import Project
from roost.providers.gce.failures import Denied, NotFound
from roost.providers.gce.permissions import caller
from roost.state import StateDir
from roost.state.record import StateRecord

_ROLES = {"read": "roles/storage.objectViewer", "write": "roles/storage.objectUser"}


class GrantedBuckets(StateRecord):
    """The buckets on which `up` has granted the jobs of each project a role."""

    by_project: dict[str, list[str]] = Field(default={})

    @classmethod
    def path(cls, state: StateDir) -> Path:
        return state.root / "gce-buckets.json"


def changes(project: Project) -> Iterator[Change]:
    wanted: dict[str, set[tuple[str, str]]] = {}
    for group in project.groups:
        member = f"serviceAccount:{naming.jobs_account(project.pool, group, project.pool_id)}"
        for bucket, access in project.where(group).buckets.items():
            wanted.setdefault(bucket, set()).add((_ROLES[access], member))
    for bucket in known(project):
        policy, grants = Policy.of_bucket(project, bucket), wanted.get(bucket, set())
        if grants:
            _require_grantable(project, bucket)
        held = {(role, member) for role, member in policy.grants() if project.owns_member(member)}
        # The right to change a bucket's policy is the bucket's to give, so the project is not asked for it.
        for role, member in sorted(grants - held):
            text = f"grant {member.partition(':')[2]} {role} on {policy.title}"
            grant = partial(_grant, project, bucket, role, member)
            yield Change(text, (), grant, partial(policy.revoke, role, member))
        for role, member in sorted(held - grants):
            text = f"take {role} on {policy.title} from {member.rpartition(':')[2]}"
            yield Change(text, (), partial(policy.revoke, role, member), partial(policy.grant, role, member))


def known(project: Project) -> list[str]:
    """The buckets that the pool file names, and those that it once did."""
    named = {bucket for group in project.groups for bucket in project.where(group).buckets}
    return sorted(named | set(GrantedBuckets.read(project.state).by_project.get(project.id, ())))


def _grant(project: Project, bucket: str, role: str, member: str) -> None:
    record = GrantedBuckets.read(project.state)
    record.by_project[project.id] = known(project)
    record.write(project.state)
    Policy.of_bucket(project, bucket).grant(role, member)


def _require_grantable(project: Project, bucket: str) -> None:
    policy = Policy.of_bucket(project, bucket)
    try:
        project.api.rest("GET", policy.service, policy.path, query={"optionsRequestedPolicyVersion": "3"})
    except NotFound:
        fix = f"Correct `gce.buckets`, or run `gcloud storage buckets create gs://{bucket}`."
        raise NotFound(f"There is no bucket {bucket}.", fix) from None
    except Denied as error:
        raise Denied(
            f"You may not grant access to gs://{bucket}: {error.message}",
            f"Have its owner run `gcloud storage buckets add-iam-policy-binding gs://{bucket} "
            f"--member {caller(project.api)} --role roles/storage.admin`.",
        ) from error
