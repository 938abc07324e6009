"""Service accounts, what each may do, and the secrets that workers join with.

roost grants a role only where it made the account or the resource. Between two things that the pool file
names, access is their owner's to arrange.
"""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from roost.hosts import credentials
from roost.providers.gce import naming, permissions
from roost.providers.gce.api import Json
from roost.providers.gce.deploy.change import Change
from roost.providers.gce.deploy.policies import Policy
from roost.providers.gce.deploy.project import Project
from roost.providers.gce.failures import Denied, NotFound
from roost.providers.gce.secrets import WorkerTokens, token_id

_ACCESSOR = "roles/secretmanager.secretAccessor"
_USER = "roles/iam.serviceAccountUser"
_TOKEN_CREATOR = "roles/iam.serviceAccountTokenCreator"


@dataclass(frozen=True)
class Account:
    """A service account that machines run as, and whether roost made it."""

    email: str
    title: str
    own: bool


def changes(project: Project) -> Iterator[Change]:
    accounts = {name: _account(project, name) for name in project.groups}
    for_jobs = {name: _jobs_account(project, name) for name in project.groups if project.where(name).buckets}
    own = {each.email: each for each in (*accounts.values(), *for_jobs.values()) if each.own}
    present = {record["email"] for record in own_accounts(project)} if own else set()
    yield from (_new_account(project, account) for email, account in own.items() if email not in present)
    managers = {accounts[name] for name, group in project.groups.items() if "manager" in group.roles}
    workers = {name: accounts[name] for name, group in project.groups.items() if group.elastic}
    # A deleted role keeps its name for weeks after it can no longer be undeleted, so none is used twice.
    scaling = f"projects/{project.id}/roles/roost_{project.pool_id}_controller_{secrets.token_hex(3)}"
    if workers and any(manager.own for manager in managers):
        found = next(iter(own_roles(project)), None)
        scaling = found["name"] if found else scaling
        yield from _controller_role(project, scaling, found)
    missing = {email for email in own if email not in present}
    for group_name in workers:
        yield from _secret(project, group_name)
    grants = list(_grants(project, managers, workers, scaling))
    for name, jobs in for_jobs.items():
        grants.append((Policy.of_account(project, jobs.email, jobs.title), _TOKEN_CREATOR, workers[name]))
    for policy, role, account in dict.fromkeys(grants):
        member = f"serviceAccount:{account.email}"
        # IAM answers 403, not 404, for the policy of an account that does not exist.
        unmade = account.email in missing or policy.path.rpartition("/")[2] in missing
        if unmade or (role, member) not in policy.grants():
            shown = "the controller's role" if role == scaling else role
            yield Change(
                f"grant {account.title} {shown} on {policy.title}",
                (policy.permission,),
                partial(policy.grant, role, member),
                partial(policy.revoke, role, member),
            )
    if (shared := naming.own_account(project.id, project.pool_id, "worker")) in present:
        yield from _inherit_users(project, shared, [w for w in workers.values() if w.email in missing])


def _inherit_users(project: Project, shared: str, heirs: list[Account]) -> Iterator[Change]:
    """The first release ran all elastic groups as one account. A controller on site was granted its use."""
    grants = Policy.of_account(project, shared, shared).grants() if heirs else set()
    for role, member in sorted(grants):
        if role == _USER and not project.owns_member(member) and not member.startswith("deleted:"):
            for policy in (Policy.of_account(project, heir.email, heir.title) for heir in heirs):
                text = f"grant {member} {role} on {policy.title}, as on the account that it replaces"
                yield Change(text, (policy.permission,), partial(policy.grant, role, member))


def own_accounts(project: Project) -> list[Json]:
    path = f"v1/projects/{project.id}/serviceAccounts"
    return list(filter(project.owns, project.api.rest_items("iam", path, "accounts", {"pageSize": "100"})))


def own_roles(project: Project) -> list[Json]:
    path = f"v1/projects/{project.id}/roles"
    return list(filter(project.owns, project.api.rest_items("iam", path, "roles", {"view": "FULL"})))


def delete_account(project: Project, email: str) -> None:
    try:
        project.delete("iam", f"v1/projects/{project.id}/serviceAccounts/{email}")
    except Denied:
        # That is also IAM's answer for an account that does not exist.
        if any(account["email"] == email for account in own_accounts(project)):
            raise


def _account(project: Project, group_name: str) -> Account:
    email = naming.account(project.pool, group_name, project.pool_id)
    if project.where(group_name).service_account:
        return Account(email, email, own=False)
    role = naming.account_role(project.groups[group_name])
    title = f"the account of group {group_name}" if role == "worker" else f"the {role} account"
    return Account(email, title, own=True)


def _jobs_account(project: Project, group_name: str) -> Account:
    email = naming.jobs_account(project.pool, group_name, project.pool_id)
    return Account(email, f"the account of the jobs in group {group_name}", own=True)


def _new_account(project: Project, account: Account) -> Change:
    path, name = f"v1/projects/{project.id}/serviceAccounts", account.email.partition("@")[0]
    fields = {
        "displayName": f"roost {project.pool.name}: {account.title}"[:100],
        "description": project.description("The identity of machines"),
    }
    return Change(
        f"create {account.title}",
        ("iam.serviceAccounts.create", "iam.serviceAccounts.delete", permissions.ACT_AS),
        lambda: project.post_new("iam", path, {"accountId": name, "serviceAccount": fields}),
        lambda: delete_account(project, account.email),
    )


def _controller_role(project: Project, path: str, found: Json | None) -> Iterator[Change]:
    wanted = sorted(permissions.CONTROLLER + permissions.OPTIONAL + permissions.DIAGNOSIS)
    if found is None:
        parent, _, name = path.rpartition("/")
        role = {
            "title": f"roost controller ({project.pool.name})",
            "description": project.description("What scaling takes"),
            "includedPermissions": wanted,
            "stage": "GA",
        }
        yield Change(
            "create the controller's role, which holds what scaling takes",
            ("iam.roles.create", "iam.roles.delete"),
            lambda: project.post_new("iam", f"v1/{parent}", {"roleId": name, "role": role}),
            lambda: project.delete("iam", f"v1/{path}"),
        )
    elif sorted(found.get("includedPermissions", ())) != wanted:

        def update() -> None:
            body, query = {"includedPermissions": wanted}, {"updateMask": "includedPermissions"}
            project.api.rest("PATCH", "iam", f"v1/{path}", body, query)

        yield Change("update the permissions of the controller's role", ("iam.roles.update",), update)


def _secret(project: Project, group_name: str) -> Iterator[Change]:
    tokens = WorkerTokens(project.api, project.pool, project.groups[group_name].provider or "", project.state)
    path = tokens.path(group_name)
    try:
        project.api.rest("GET", "secretmanager", path)
    except NotFound:
        if named := project.where(group_name).secret:
            fix = f"Correct `groups.{group_name}.gce.secret`, or run `gcloud secrets create {named}`."
            raise NotFound(f"Project {project.id} has no secret {named}.", fix) from None
        yield Change(
            f"create a secret for group {group_name}",
            ("secretmanager.secrets.create", "secretmanager.secrets.delete"),
            lambda: tokens.create(group_name),
            lambda: project.delete("secretmanager", path),
        )
    yield from _token(project, tokens, group_name)


def _token(project: Project, tokens: WorkerTokens, group_name: str) -> Iterator[Change]:
    register = credentials.Register.read(project.state)
    issued_here = not project.pool.htcondor.collectors

    def converge() -> None:
        token = tokens.publish(group_name, register.revoked)
        if issued_here:
            credentials.register(project.state, token, group_name, "up")

    current = tokens.current(group_name, register.revoked)
    if current is None:
        needs = ("secretmanager.versions.add", "secretmanager.versions.access")
        yield Change(f"put an advertise-only token in the secret for group {group_name}", needs, converge)
    elif issued_here and token_id(current) not in {known.id for known in register.tokens}:
        yield Change(f"note the renewed token of group {group_name} for `roost token --list`", (), converge)


def _grants(
    project: Project, managers: set[Account], workers: dict[str, Account], scaling: str
) -> Iterator[tuple[Policy, str, Account]]:
    whole = Policy.of_project(project)
    for group_name, worker in workers.items():
        name = naming.secret(project.pool, group_name, project.pool_id)
        secret = Policy.of_secret(project, name, f"the secret for group {group_name}")
        own_secret = not project.where(group_name).secret
        if own_secret or worker.own:
            yield secret, _ACCESSOR, worker
        if worker.own:
            # A start-up script's output is then still to be had once its VM is gone.
            yield whole, "roles/logging.logWriter", worker
        for manager in sorted(managers, key=lambda account: account.email):
            if manager.own:
                yield whole, scaling, manager
            if manager.own or worker.own:
                yield Policy.of_account(project, worker.email, worker.title), _USER, manager
            if manager.own or own_secret:
                yield secret, _ACCESSOR, manager
                yield secret, "roles/secretmanager.secretVersionManager", manager
