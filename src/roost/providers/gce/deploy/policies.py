"""IAM policies. Each is read, changed and written back under its etag, so that no other grant is lost."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from roost.errors import ProviderRefused
from roost.providers.gce.api import Json
from roost.providers.gce.deploy.project import Project
from roost.providers.gce.failures import AlreadyExists, NotFound

# Read at a lower version, conditional bindings come back mangled.
_VERSION = 3
_NOT_KNOWN_YET = re.compile("(does|may) not exist|not found|unknown service account", re.IGNORECASE)


@dataclass(frozen=True)
class Policy:
    """The policy of one resource."""

    project: Project
    service: str
    path: str
    title: str
    permission: str
    """What changing it takes."""

    @classmethod
    def of_project(cls, project: Project) -> Self:
        path, permission = f"v1/projects/{project.id}", "resourcemanager.projects.setIamPolicy"
        return cls(project, "cloudresourcemanager", path, f"project {project.id}", permission)

    @classmethod
    def of_account(cls, project: Project, email: str, title: str) -> Self:
        path = f"v1/projects/{project.id}/serviceAccounts/{email}"
        return cls(project, "iam", path, title, "iam.serviceAccounts.setIamPolicy")

    @classmethod
    def of_secret(cls, project: Project, name: str, title: str) -> Self:
        path = f"v1/projects/{project.id}/secrets/{name}"
        return cls(project, "secretmanager", path, title, "secretmanager.secrets.setIamPolicy")

    @classmethod
    def of_bucket(cls, project: Project, name: str) -> Self:
        return cls(
            project, "storage", f"storage/v1/b/{name}/iam", f"gs://{name}", "storage.buckets.setIamPolicy"
        )

    def grants(self) -> set[tuple[str, str]]:
        """Pairs of a role and a member that hold without condition. None, if the resource is not there."""
        try:
            bindings = self._read().get("bindings", ())
        except NotFound:
            return set()
        return {(b["role"], member) for b in bindings if "condition" not in b for member in b["members"]}

    def grant(self, role: str, member: str) -> None:
        def add(bindings: list[Json]) -> None:
            binding = next((b for b in bindings if b["role"] == role and "condition" not in b), None)
            if binding is None:
                bindings.append({"role": role, "members": [member]})
            elif member not in binding["members"]:
                binding["members"].append(member)

        def too_soon(error: ProviderRefused) -> bool:
            return isinstance(error, AlreadyExists | NotFound) or bool(_NOT_KNOWN_YET.search(error.message))

        self.project.persist(lambda: self._edit(add), too_soon)

    def revoke(self, role: str, member: str) -> None:
        def drop(bindings: list[Json]) -> None:
            for binding in bindings:
                if binding["role"] == role and "condition" not in binding and member in binding["members"]:
                    binding["members"].remove(member)

        if (role, member) in self.grants():
            self.project.persist(lambda: self._edit(drop), lambda error: isinstance(error, AlreadyExists))

    def _edit(self, change: Callable[[list[Json]], None]) -> None:
        policy = self._read()
        change(policy.setdefault("bindings", []))
        policy["bindings"] = [binding for binding in policy["bindings"] if binding["members"]]
        policy["version"] = _VERSION
        if self.service == "storage":
            self.project.api.rest("PUT", self.service, self.path, policy)
        else:
            self.project.api.rest("POST", self.service, f"{self.path}:setIamPolicy", {"policy": policy})

    def _read(self) -> Json:
        # The services each spell this call their own way.
        api, path = self.project.api, f"{self.path}:getIamPolicy"
        if self.service == "storage":
            query = {"optionsRequestedPolicyVersion": str(_VERSION)}
            return api.rest("GET", self.service, self.path, query=query)
        if self.service == "cloudresourcemanager":
            return api.rest("POST", self.service, path, {"options": {"requestedPolicyVersion": _VERSION}})
        verb = "GET" if self.service == "secretmanager" else "POST"
        return api.rest(verb, self.service, path, query={"options.requestedPolicyVersion": str(_VERSION)})
