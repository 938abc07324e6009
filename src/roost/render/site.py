"""The settings for users' accounts and shared file systems."""

from collections.abc import Iterator

from roost.poolfile import Group, Pool
from roost.render.knob import Knob, append, literal


def knobs(pool: Pool, group: Group) -> Iterator[Knob]:
    yield Knob("UID_DOMAIN", pool.domain, "Users have one name across the pool.")
    provider = pool.providers.get(group.provider or "")
    if provider.shares_files(pool) if provider else pool.filesystems.shared:
        yield Knob("FILESYSTEM_DOMAIN", pool.domain, "These nodes see the same files.")
    if provider and provider.on_this_machine:
        return
    yield from _local_accounts(pool, group)
    if "execute" in group.roles:
        yield from _run_as(pool, group)
    if "submit" in group.roles:
        yield from _transfer_unless_shared(pool)


def _local_accounts(pool: Pool, group: Group) -> Iterator[Knob]:
    yield Knob(
        "SEC_DEFAULT_AUTHENTICATION_METHODS",
        "IDTOKENS, FS",
        "Local accounts need no token for this host's daemons. Only root is an administrator.",
    )
    if not {"manager", "submit"} & set(group.roles):
        return
    yield Knob(
        "SEC_READ_AUTHENTICATION_METHODS",
        "$(SEC_DEFAULT_AUTHENTICATION_METHODS), ANONYMOUS",
        "Nor does it need one for condor_status: whoever is on a submit host may look, and only look.",
    )
    submit_groups = pool.with_role("submit").values()
    # A provider's submit hosts have no name beforehand; the network's firewall stands in for the list.
    readers = [host for submit in submit_groups for host in submit.hosts or ["*"]]
    yield append("ALLOW_READ", [f"*/{host}" for host in readers])
    if "submit" in group.roles:
        yield Knob("TOOL.SEC_CLIENT_AUTHENTICATION_METHODS", "$(SEC_READ_AUTHENTICATION_METHODS)")


def _run_as(pool: Pool, group: Group) -> Iterator[Knob]:
    if pool.users.run_as == "nobody":
        yield Knob("STARTER_ALLOW_RUNAS_OWNER", False, "Jobs run as nobody.")
        return
    yield Knob(
        "STARTER_ALLOW_RUNAS_OWNER", True, "Jobs run as their submitter, whatever the submit host is called."
    )
    yield Knob("TRUST_UID_DOMAIN", True)
    if group.provider is not None:
        yield Knob(
            "SOFT_UID_DOMAIN", True, "A provider's node has no accounts, so the user's number must do."
        )


def _transfer_unless_shared(pool: Pool) -> Iterator[Knob]:
    """To HTCondor, hosts share either every directory or none, and any account can write there."""
    usable = pool.filesystems.shared if pool.users.run_as == "owner" else ()
    prefixes = [directory.rstrip("/") + "/" for directory in usable]
    outside = [f'substr(strcat(Iwd, "/"), 0, {len(p.encode())}) =!= {literal(p)}' for p in prefixes]
    condition = " && ".join(['ShouldTransferFiles == "IF_NEEDED"', *outside])
    yield Knob(
        "JOB_TRANSFORM_RoostTransfer",
        f'REQUIREMENTS {condition}\nSET ShouldTransferFiles "YES"',
        "Files are copied, unless the job is in a shared directory and runs as its owner.",
    )
    yield append("JOB_TRANSFORM_NAMES", ["RoostTransfer"])
