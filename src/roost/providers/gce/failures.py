"""Google's errors, as exceptions that say what the caller does next."""

from collections.abc import Mapping
from typing import Any

from roost.errors import OutOfCapacity, OutOfQuota, ProviderError, ProviderRefused, ProviderUnavailable

LOGIN_FIX = "Run `gcloud auth application-default login`, or point GOOGLE_APPLICATION_CREDENTIALS at a key."

_STOCK_OUT_CODES = frozenset(
    {
        "ZONE_RESOURCE_POOL_EXHAUSTED",
        "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS",
        "RESOURCE_POOL_EXHAUSTED",
        "INSUFFICIENT_CAPACITY",
    }
)
# Rate limits arrive as 403 and may speak of "quota", so only the reason tells them from a lack of CPUs.
_PASSING_REASONS = frozenset(
    {
        "rateLimitExceeded",
        "userRateLimitExceeded",
        "resourceNotReady",
        "RATE_LIMIT_EXCEEDED",
        "CONCURRENT_OPERATIONS_QUOTA_EXCEEDED",
        "RESOURCE_OPERATION_RATE_EXCEEDED",
        "RESOURCE_NOT_READY",
        "INTERNAL_ERROR",
    }
)


class NotFound(ProviderRefused):
    """The resource does not exist. Make it, or count it as removed."""


class AlreadyExists(ProviderRefused):
    """The name is taken, or an etag is stale. Use the resource if it is ours, or read it again."""


class Denied(ProviderRefused):
    """The caller needs another role."""


class ApiDisabled(ProviderRefused):
    """The API has to be enabled in the project."""


class BadCredentials(ProviderRefused):
    """Google does not accept the caller's credentials. Log in again."""


def from_reply(status: int, body: Any, project: str) -> ProviderError:
    """The error in an HTTP reply. `body` is its JSON, or None: proxies answer in HTML."""
    error = body.get("error") if isinstance(body, Mapping) else None
    if not isinstance(error, Mapping):
        error = {}
    message = error.get("message") or f"HTTP status {status}"
    notes = [*error.get("errors", ()), *error.get("details", ())]
    reasons = {note.get("reason") for note in notes}
    if status >= 500 or status in (408, 429) or reasons & _PASSING_REASONS:
        return ProviderUnavailable(f"Google answered {status}: {message}")
    if status == 401:
        return BadCredentials(f"Google rejected the credentials: {message}", LOGIN_FIX)
    if reasons & {"accessNotConfigured", "SERVICE_DISABLED"}:
        services = (note.get("metadata", {}).get("service") for note in notes)
        service = next(filter(None, services), "compute.googleapis.com")
        return ApiDisabled(
            message,
            f"Run `gcloud services enable {service} --project {project}`. If it is on, your login names "
            f"another project: run `gcloud auth application-default set-quota-project {project}`.",
        )
    if reasons & {"quotaExceeded", "QUOTA_EXCEEDED"}:
        return from_code("QUOTA_EXCEEDED", message, project)
    if status == 403:
        return Denied(
            message, "Run `roost doctor`, which lists the missing permissions and how to grant them."
        )
    return {404: NotFound, 409: AlreadyExists}.get(status, ProviderRefused)(message)


def from_code(code: str, message: str, project: str) -> ProviderError:
    """The error in a finished operation, or in a group member's last attempt."""
    message = " ".join(message.split()) or code
    if code in _STOCK_OUT_CODES:
        return OutOfCapacity(message, "Give the group more zones or machine types.")
    if code == "QUOTA_EXCEEDED":
        return OutOfQuota(message, f"Ask for more at {quota_page(project)}; `roost quota` shows what binds.")
    if code.startswith("IP_SPACE_EXHAUSTED"):
        return OutOfQuota(message, "Widen the subnet with `gcloud compute networks subnets expand-ip-range`.")
    if code in _PASSING_REASONS:
        return ProviderUnavailable(message)
    if code == "SERVICE_ACCOUNT_ACCESS_DENIED":
        return Denied(message, "Grant the caller roles/iam.serviceAccountUser on the VMs' service account.")
    known = {
        "RESOURCE_NOT_FOUND": NotFound,
        "RESOURCE_ALREADY_EXISTS": AlreadyExists,
        "PERMISSIONS_ERROR": Denied,
    }
    return known.get(code, ProviderRefused)(f"{message} ({code})")


def quota_page(project: str) -> str:
    return f"https://console.cloud.google.com/iam-admin/quotas?project={project}"
