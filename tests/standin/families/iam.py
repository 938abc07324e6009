"""Service accounts, custom roles and policies.

A call with no credentials is the project's owner. One with an account's token, which the metadata server
hands out, can do only what the account has been granted.
"""

import re
import secrets
from collections.abc import Callable
from typing import Any

from tests.standin import errors
from tests.standin.core import Call, Family, StandIn
from tests.standin.errors import HttpError, OperationFailed
from tests.standin.families.instances import Instances

PROPAGATION_SECONDS = 5.0
_PREDEFINED = {
    "roles/iam.serviceAccountUser": {"iam.serviceAccounts.actAs"},
    "roles/iam.serviceAccountTokenCreator": {"iam.serviceAccounts.getAccessToken"},
    "roles/storage.objectViewer": {"storage.objects.get", "storage.objects.list"},
    "roles/storage.objectUser": {f"storage.objects.{verb}" for verb in ("create", "delete", "get", "list")},
    "roles/logging.logWriter": {"logging.logEntries.create"},
    "roles/secretmanager.secretAccessor": {"secretmanager.versions.access"},
    "roles/secretmanager.secretVersionManager": {
        f"secretmanager.versions.{verb}" for verb in ("add", "destroy", "disable", "enable", "get", "list")
    },
}
# Methods whose permission is not simply their own name.
_VERBS = {
    "insert": "create",
    "aggregatedList": "list",
    "createInstances": "update",
    "deleteInstances": "update",
    "listManagedInstances": "list",
    "listErrors": "list",
}
_PERMISSIONS = {
    "iamcredentials.projects.serviceAccounts.generateAccessToken": "iam.serviceAccounts.getAccessToken",
    "cloudresourcemanager.projects.getEffectiveOrgPolicy": "orgpolicy.policy.get",
}


def paged(call: Call, key: str, items: list[Any]) -> dict[str, Any]:
    """Two to a page, which Google may do whatever the caller asks for."""
    start = int(call.params.get("pageToken", 0))
    more = {"nextPageToken": str(start + 2)} if start + 2 < len(items) else {}
    return {key: items[start : start + 2], **more} if items else {}


def resource(call: Call) -> str:
    return call.path.removeprefix("/v1/").replace("%40", "@").rsplit(":", 1)[0]


class Iam(Family):
    def __init__(self, cloud: StandIn) -> None:
        super().__init__(cloud)
        self.project = f"projects/{cloud.project}"
        self.accounts: dict[str, dict[str, Any]] = {}
        """By e-mail address."""
        self.roles: dict[str, dict[str, Any]] = {}
        owner = {"role": "roles/owner", "members": ["user:owner@example.org"]}
        self.policies: dict[str, dict[str, Any]] = {self.project: {"etag": "AA==", "bindings": [owner]}}
        self._seeded: set[str] = set()
        self._usable: set[str] = set()
        self._fresh: set[str] = set()
        """Accounts whose own policy cannot be reached yet, though other policies may take them."""
        self._tokens: dict[str, str] = {}
        accounts, roles = "iam.projects.serviceAccounts.", "iam.projects.roles."
        cloud.route(accounts + "create", self._create_account)
        cloud.route(accounts + "list", lambda call: paged(call, "accounts", list(self.accounts.values())))
        cloud.route(accounts + "get", self._account)
        cloud.route(accounts + "delete", self._delete_account)
        # There is no `undelete`: it works for a week, and the name stays taken for a month more.
        cloud.route(roles + "create", self._create_role)
        cloud.route(roles + "list", self._list_roles)
        cloud.route(roles + "patch", self._patch_role)
        cloud.route(roles + "delete", self._delete_role)
        self.serve_policies("iam.projects.serviceAccounts", self._account)
        self.serve_policies("cloudresourcemanager.projects", lambda _: None)
        cloud.route("iamcredentials.projects.serviceAccounts.generateAccessToken", self._mint)
        cloud.guards.append(self._guard)
        cloud[Instances].checks.append(self._has_account)

    def seed_account(self, name: str) -> str:
        """An account that was there before the test. Returns its address."""
        email = self._store_account(name, {})["email"]
        self._seeded.add(email)
        self._usable.add(email)
        return email

    def token(self, email: str) -> str:
        token = f"standin.{secrets.token_hex(16)}"
        self._tokens[f"Bearer {token}"] = email
        return token

    def permissions(self, email: str, path: str) -> set[str]:
        """What an account may do to a resource, by grants on it or on the project."""
        return {
            permission
            for scope, policy in self.policies.items()
            if f"{path}/".startswith(f"{scope}/")
            for binding in policy.get("bindings", ())
            if f"serviceAccount:{email}" in binding["members"]
            for permission in self._included(binding["role"])
        }

    def leftovers(self) -> list[str]:
        made = [each["name"] for email, each in self.accounts.items() if email not in self._seeded]
        made += [path for path, role in self.roles.items() if not role.get("deleted")]
        return made + [
            f"{path}: {binding['role']} for {member}"
            for path, policy in self.policies.items()
            for binding in policy.get("bindings", ())
            for member in binding["members"]
            if "serviceAccount:" in member and member.partition(":")[2] not in self._seeded
        ]

    def serve_policies(self, collection: str, find: Callable[[Call], object]) -> None:
        def found(call: Call) -> str:
            find(call)
            return resource(call)

        self.cloud.route(f"{collection}.getIamPolicy", lambda call: self.read_policy(found(call)))
        self.cloud.route(
            f"{collection}.setIamPolicy", lambda c: self.write_policy(found(c), c.body["policy"])
        )

    def read_policy(self, path: str) -> dict[str, Any]:
        return self.policies.get(path, {"etag": "AA=="})

    def write_policy(self, path: str, policy: dict[str, Any]) -> dict[str, Any]:
        assert "etag" in policy, "a policy without an etag overwrites other people's changes"
        if policy["etag"] != self.read_policy(path)["etag"]:
            raise HttpError(409, "", "There were concurrent policy changes.")
        for binding in policy.get("bindings", ()):
            if not binding["members"] or ("condition" in binding and policy.get("version") != 3):
                raise errors.invalid(f"The binding for {binding['role']} is invalid.")
            for kind, _, email in (member.partition(":") for member in binding["members"]):
                if kind == "serviceAccount" and email not in self._usable:
                    raise HttpError(400, "", f"Service account {email} does not exist.")
        self.policies[path] = policy | {"etag": secrets.token_hex(4)}
        return self.policies[path]

    def caller(self, call: Call) -> str | None:
        """The account that makes a call, or None for the project's owner."""
        return self._tokens.get(call.headers.get("authorization", ""))

    def _mint(self, call: Call) -> dict[str, Any]:
        assert call.params["projectsId"] == "-" and call.body["scope"]
        return {"accessToken": self.token(self._account(call)["email"])}

    def _included(self, role: str) -> set[str]:
        custom = self.roles.get(role, {"deleted": True})
        return _PREDEFINED.get(role) or set(() if custom.get("deleted") else custom["includedPermissions"])

    def _guard(self, call: Call) -> None:
        if "authorization" not in call.headers or call.method.endswith(".testIamPermissions"):
            return
        if (email := self.caller(call)) not in self.accounts:
            raise errors.expired_credentials()
        service, *_, kind, verb = call.method.split(".")
        if service == "compute" and call.params["project"] != self.cloud.project:
            return  # Public images.
        kind, verb = ("versions", "add") if verb == "addVersion" else (kind, _VERBS.get(verb, verb))
        path = self.project if service == "compute" else resource(call)
        permission = _PERMISSIONS.get(call.method, f"{service}.{kind}.{verb}")
        if service == "storage":
            path = f"buckets/{call.params['bucket']}"
        if permission not in self.permissions(email, path.replace("projects/-/", f"{self.project}/")):
            raise errors.denied(permission, path)

    def _has_account(self, zone: str, properties: dict[str, Any]) -> None:
        for email in (account["email"] for account in properties.get("serviceAccounts", ())):
            if email in self.accounts and email not in self._usable:
                raise OperationFailed("EXTERNAL_RESOURCE_NOT_FOUND", f"The resource '{email}' was not found.")

    def _store_account(self, name: str, fields: dict[str, Any]) -> dict[str, Any]:
        email = f"{name}@{self.cloud.project}.iam.gserviceaccount.com"
        self.accounts[email] = fields | {"name": f"{self.project}/serviceAccounts/{email}", "email": email}
        return self.accounts[email]

    def _create_account(self, call: Call) -> dict[str, Any]:
        name = call.body["accountId"]
        if not re.fullmatch(r"[a-z][-a-z0-9]{4,28}[a-z0-9]", name):
            raise errors.invalid(f"The account ID {name} is not valid.")
        if any(email.startswith(f"{name}@") for email in self.accounts):
            raise errors.already_exists(name)
        account = self._store_account(name, call.body["serviceAccount"])
        self.cloud.after(PROPAGATION_SECONDS, lambda: self._usable.add(account["email"]))
        self._fresh.add(account["email"])
        self.cloud.after(3 * PROPAGATION_SECONDS, lambda: self._fresh.discard(account["email"]))
        return account

    def _account(self, call: Call) -> dict[str, Any]:
        email, verb = call.params["serviceAccountsId"], call.method.rpartition(".")[2]
        if email not in self.accounts or (verb.endswith("IamPolicy") and email in self._fresh):
            message = f"Permission 'iam.serviceAccounts.{verb}' denied on resource (or it may not exist)."
            raise HttpError(403, "", message)
        return self.accounts[email]

    def _delete_account(self, call: Call) -> dict[str, Any]:
        account = self.accounts.pop(self._account(call)["email"])
        self._usable.discard(account["email"])
        self.policies.pop(account["name"], None)
        # Its grants elsewhere stay behind, under another name.
        member = f"serviceAccount:{account['email']}"
        for policy in self.policies.values():
            for binding in policy.get("bindings", ()):
                binding["members"] = [f"deleted:{m}?uid=1" if m == member else m for m in binding["members"]]
        return {}

    def _create_role(self, call: Call) -> dict[str, Any]:
        path = f"{self.project}/roles/{call.body['roleId']}"
        if not re.fullmatch(r"[\w.]{3,64}", call.body["roleId"]):
            raise errors.invalid("The role_id is invalid.")
        if path in self.roles:  # Deleted ones too.
            raise errors.already_exists(path)
        self.roles[path] = call.body["role"] | {"name": path}
        return self.roles[path]

    def _role(self, call: Call) -> dict[str, Any]:
        if resource(call) not in self.roles:
            raise errors.not_found(resource(call))
        return self.roles[resource(call)]

    def _list_roles(self, call: Call) -> dict[str, Any]:
        hidden = () if call.params.get("view") == "FULL" else ("includedPermissions",)
        live = (role for role in self.roles.values() if not role.get("deleted"))
        return paged(call, "roles", [{k: v for k, v in role.items() if k not in hidden} for role in live])

    def _patch_role(self, call: Call) -> dict[str, Any]:
        role = self._role(call)
        if role.get("deleted"):
            raise errors.invalid("A deleted role cannot be changed.")
        role.update({key: call.body[key] for key in call.params["updateMask"].split(",")})
        return role

    def _delete_role(self, call: Call) -> dict[str, Any]:
        role = self._role(call)
        if role.get("deleted"):
            raise errors.invalid("The role is already deleted.")
        role["deleted"] = True
        return role
