"""A group's `gce` table, and the grammar of Google's names."""

from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from roost.poolfile.fields import FilePath, Flag, Folded, Invalid, Mib, Span, Table, matching

# These values become parts of request paths, so each is held to Google's own grammar.
_NAME = r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?"
PROJECT = r"([a-z0-9.-]{1,100}:)?[a-z][-a-z0-9]{4,28}[a-z0-9]"
_DISK_MIB_MIN, _DISK_MIB_MAX = 20 * 1024, 64 * 1024**2
_LABELS_MAX = 50
_TAGS_MAX = 63  # Google allows 64, and the pool has one of its own.
_METADATA_BYTES_MAX = 200 * 1024  # Of Google's 512 KB; the start-up script may take 256 KiB.
_OWN_METADATA = ("startup-script", "startup-script-url", "enable-guest-attributes")
_RUN_MIN, _RUN_MAX = timedelta(minutes=10), timedelta(days=120)

Trimmed = BeforeValidator(lambda value: value.strip() if isinstance(value, str) else value)
_Name = Annotated[str, Folded, matching(_NAME, "write a name of lower-case letters, digits and hyphens")]
_Zone = Annotated[
    str,
    Folded,
    matching(r"[a-z]{2,20}-[a-z]{2,20}\d{1,2}-[a-z0-9]{1,4}", "write a zone such as us-central1-a"),
]
_Image = Annotated[
    str,
    Folded,
    matching(
        f"({PROJECT}/|projects/{PROJECT}/global/images/)?(family/)?{_NAME}",
        "write NAME, family/NAME or PROJECT/NAME, such as rocky-linux-cloud/rocky-linux-9",
    ),
]
_Label = Annotated[
    str, Folded, matching(r"(?!roost-)[a-z][a-z0-9_-]{0,62}", "use letters, digits, - and _, but not roost-")
]
_MetadataKey = Annotated[str, matching(r"[\w-]{1,127}", "use letters, digits, - and _")]
_MetadataValue = Annotated[
    str, BeforeValidator(lambda value: str(value).upper() if isinstance(value, bool) else value)
]
_Bucket = Annotated[
    str,
    BeforeValidator(lambda name: str(name).strip().lower().removeprefix("gs://").rstrip("/")),
    matching(r"[a-z0-9][a-z0-9._-]{1,220}[a-z0-9]", "write a bucket's name, with no path"),
]


def region_of(zone: str) -> str:
    return zone.rpartition("-")[0]


def api_address(endpoint: str | None, service: str) -> str:
    address = (endpoint or "{service}.googleapis.com").replace("{service}", service).rstrip("/")
    return address if "://" in address else f"https://{address}"


class GcePlacement(Table):
    """Where and how a group's machines run on Compute Engine."""

    zones: Annotated[
        tuple[_Zone, ...],
        BeforeValidator(lambda zones: [zones] if isinstance(zones, str) else zones),
        Field(min_length=1, max_length=200),
        AfterValidator(lambda zones: tuple(dict.fromkeys(zones))),
    ]
    """The zones to use, in any regions."""
    purchase: Annotated[Literal["standard", "spot"], Folded] = "standard"
    """Spot machines cost less and can be taken away."""
    disk: Mib = 50 * 1024
    """The size of each boot disk, which also holds the jobs' scratch space."""
    disk_type: _Name | None = None
    """By default `pd-balanced`, or `hyperdisk-balanced` for the series that need it."""
    accelerator: _Name | None = None
    """The GPU to attach, such as `nvidia-tesla-t4`, to machines that have `gpus` and none built in."""
    network: (
        Annotated[str, Folded, matching(f"({PROJECT}/)?{_NAME}", "write NAME, or PROJECT/NAME")] | None
    ) = None
    """The VPC network: `NAME`, or `PROJECT/NAME` for a Shared VPC. By default one that `up` makes."""
    subnet: _Name | None = None
    """The subnet's name, the same in each region. By default the network's name."""
    external_ip: Flag = False
    """Gives each machine a public address, in place of Cloud NAT."""
    nat: Flag = True
    """Whether `up` adds Cloud NAT where the subnet has none. Machines need a way out to install packages
    and to reach a manager on site."""
    image: _Image | None = None
    """The boot image or its family. By default what `roost image build` made, or else Debian."""
    base_image: _Image | None = None
    """What `roost image build` starts from. By default Debian."""
    setup: FilePath | None = None
    """A script that `roost image build` runs as root, after HTCondor is installed."""
    secret: Annotated[str, Trimmed, matching(r"[\w-]{1,255}", "write the secret's name")] | None = None
    """An existing Secret Manager secret to hold the group's token. By default one that `up` makes."""
    service_account: (
        Annotated[
            str,
            Folded,
            matching(
                r"[a-z0-9._-]{1,100}@[a-z0-9.-]{1,100}\.gserviceaccount\.com", "write the account's e-mail"
            ),
        ]
        | None
    ) = None
    """The account that the machines run as. By default one that roost makes."""
    labels: dict[
        _Label, Annotated[str, Folded, matching(r"[a-z0-9_-]{0,63}", "use letters, digits, - and _")]
    ] = Field(default={}, max_length=_LABELS_MAX)
    """More labels for the machines and their disks, for billing reports."""
    tags: Annotated[tuple[_Name, ...], Field(max_length=_TAGS_MAX)] = ()
    """More network tags, for your own firewall rules and routes."""
    metadata: dict[_MetadataKey, _MetadataValue] = Field(default={})
    """More instance metadata, such as `enable-oslogin`. Keep secrets out of it."""
    secure_boot: Flag = False
    """Boots only signed kernels and modules, as the organisation policy `requireShieldedVm` demands."""
    reservation: (
        Annotated[str, Folded, matching(f"({PROJECT}/)?{_NAME}", "write NAME, or PROJECT/NAME")] | None
    ) = None
    """The reservation that the machines come from: `NAME`, or `PROJECT/NAME` for a shared one."""
    max_run_duration: Span | None = None
    """Ends each elastic node this long after it starts. Its running jobs go back to the queue."""
    keep_disk: Flag | None = None
    """For a manager or submit VM: its disk outlives it, even through `down`, and the VM is protected from
    deletion. By default both are left as they are."""
    buckets: dict[_Bucket, Annotated[Literal["read", "write"], Folded]] = Field(default={}, max_length=20)
    """The buckets that an elastic group's jobs may name in `gs://` addresses, each `read` or `write`."""

    @property
    def regions(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(region_of, self.zones)))

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not _DISK_MIB_MIN <= self.disk <= _DISK_MIB_MAX:
            raise Invalid(("disk",), 'must be between "20GiB", to hold the system, and "64TiB"')
        if self.subnet and not self.network:
            raise Invalid(("subnet",), "needs the `network` that it belongs to; add that")
        if self.reservation and self.purchase == "spot":
            raise Invalid(("reservation",), "cannot supply Spot machines; remove it, or `purchase`")
        if self.max_run_duration is not None and not _RUN_MIN <= self.max_run_duration <= _RUN_MAX:
            raise Invalid(("max_run_duration",), 'must be between "10m" and "120d"')
        for key in _OWN_METADATA:
            if key in self.metadata:
                raise Invalid(("metadata", key), "is roost's own; to install software, use `setup`")
        if sum(len(f"{key}{value}".encode()) for key, value in self.metadata.items()) > _METADATA_BYTES_MAX:
            raise Invalid(("metadata",), f"is larger than {_METADATA_BYTES_MAX // 1024} KiB; shorten it")
        return self

    def check_kind(self, *, elastic: bool) -> None:
        """Refuses the keys that are for the other kind of group."""
        for key in ("keep_disk",) if elastic else ("max_run_duration", "buckets"):
            if getattr(self, key):
                kind = "manager and submit VMs" if elastic else "groups whose only role is execute"
                raise Invalid(("gce", key), f"is only for {kind}; remove it")
