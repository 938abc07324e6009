"""The tables that describe a grid site."""

import re
from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from roost.poolfile.fields import (
    Account,
    Amount,
    Count,
    FilePath,
    Flag,
    Folded,
    HostName,
    Invalid,
    Knobs,
    Mib,
    Name,
    Span,
    Table,
    Text,
    matching,
    nearest,
)

GATEWAY_PORT = 9619
CHECK_IN = re.compile(r"https://aai(-dev|-demo)?\.egi\.eu/auth/realms/egi")
Kind = Literal["jobs", "summary", "normalised", "sync", "batch", "blah"]

_WORD = r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}"
Vo = Annotated[str, matching(_WORD, "use letters, digits, dots, hyphens and underscores")]
# Any character may stand in a name that someone else chose; it is escaped wherever it is written.
_Foreign = Annotated[str, Field(min_length=1, max_length=1000)]
_Dn = Annotated[_Foreign, matching(r"(?s)/[^=/]+=.*", "write it with slashes: /DC=org/DC=example/CN=Name")]
_LineDn = Annotated[Text, matching(r"/[^=/]+=.*", "write it with slashes: /DC=org/DC=example/CN=Name")]
_Fqan = Annotated[str, matching(rf"/{_WORD}(/[\w.=-]+)*", "write /VO, /VO/GROUP or /VO/Role=ROLE")]
_Issuer = Annotated[Text, matching(r"https://[^\s,]+", "write the token's `iss`, which starts with https://")]
_Entitlement = Annotated[
    Text, matching(r"[a-z]+:\S+", "write all of it: urn:mace:egi.eu:group:VO:role=pilot")
]
_Score = Annotated[Amount, Field(ge=0.001, le=100_000)]


class Benchmarks(Table):
    """How fast one core is."""

    hepscore23_per_cpu: _Score | None = None
    """HEPscore23 for one core."""
    hs06_per_cpu: _Score | None = None
    """HEP-SPEC06 for one core."""

    @property
    def scores(self) -> dict[str, float]:
        """By APEL's name for each benchmark, the preferred one first."""
        named = {"HEPscore23": self.hepscore23_per_cpu, "HEPSPEC": self.hs06_per_cpu}
        return {name: score for name, score in named.items() if score}

    @model_validator(mode="after")
    def _has_a_score(self) -> Self:
        if not self.scores:
            raise Invalid((), "is empty; add hepscore23_per_cpu or hs06_per_cpu")
        return self


class Mapping(Table):
    """One grid identity, and the local account and VO that it gets."""

    issuer: _Issuer | None = None
    """Matches tokens from this issuer."""
    subject: _Foreign | None = None
    """With `issuer`: only tokens with this subject."""
    entitlement: _Entitlement | None = None
    """With `issuer`: only tokens that hold this entitlement. EGI Check-in needs one such mapping."""
    dn: _Dn | None = None
    """Matches the certificate with this subject, and its proxies."""
    fqan: _Fqan | None = None
    """Matches VOMS proxies that hold this attribute."""
    user: Account | None = None
    """The account that the jobs belong to."""
    vo: Vo | None = None
    """The VO that the jobs are routed and accounted under. By default the FQAN's or the entitlement's."""
    refuse: Flag = False
    """Turn this identity away, in place of `user` and `vo`."""

    @property
    def vo_name(self) -> str:
        """Empty for a refusal."""
        named = re.search(rf"(?:^/|:group:)({_WORD})", self.fqan or self.entitlement or "")
        return "" if self.refuse else self.vo or (named[1] if named else "")

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if sum(key is not None for key in (self.issuer, self.dn, self.fqan)) != 1:
            raise Invalid((), "needs exactly one of `issuer`, `dn` and `fqan`")
        for key in ("subject", "entitlement"):
            if getattr(self, key) and not self.issuer:
                raise Invalid((key,), "applies only with `issuer`; remove it")
        if self.refuse:
            if self.user or self.vo:
                raise Invalid(("refuse",), "stands in place of `user` and `vo`; keep one or the other")
        elif self.user is None or not self.vo_name:
            raise Invalid(("vo" if self.user else "user",), "is missing; add it")
        elif self.user in ("root", "condor"):
            raise Invalid(("user",), f"{self.user} administers HTCondor; give the VO an account of its own")
        return self


class CountRange(Table):
    """How many a job gets."""

    default: Count | None = None
    """For a job that does not say."""
    max: Count | None = None
    """A job that asks for more does not take this route."""


class SizeRange(Table):
    """How much a job gets."""

    default: Annotated[Mib, Field(ge=1)] | None = None
    """For a job that does not say."""
    max: Annotated[Mib, Field(ge=1)] | None = None
    """A job that asks for more does not take this route."""


class SpanRange(Table):
    """How long a job may run."""

    default: Span | None = None
    """For a job that does not say."""
    max: Span | None = None
    """A job that asks for more does not take this route."""


class Route(Table):
    """A way from the gateway into the pool. A job takes the first route that it fits."""

    name: Name
    """The route's name."""
    vos: tuple[Vo, ...] = ()
    """The VOs that may take it. By default all."""
    cpus: CountRange = Field(default_factory=CountRange)
    """Cores. Without `default`, 1."""
    memory: SizeRange = Field(default_factory=SizeRange)
    """Memory for the whole job. Without `default`, 2000 MiB a core, up to `max`."""
    gpus: CountRange = Field(default_factory=CountRange)
    """GPUs. Without `default`, none."""
    wall_time: SpanRange = Field(default_factory=SpanRange)
    """Running time, after which a job is held and a pilot removed. By default 3 days, up to `max`."""
    pilots: Flag = False
    """The jobs are pilots: removed past their wall time, never run twice, and given `WantWholeNode`."""
    groups: tuple[Name, ...] = ()
    """The groups whose nodes run these jobs. By default any."""
    accounting_group: Vo | None = None
    """The fair-share group that the jobs count towards. By default the VO's name, with `_` for `.`."""
    max_jobs: Count = 10_000
    """The most jobs that each gateway has in the pool by this route."""
    max_idle: Count = 2_000
    """The most of those that may be waiting."""

    @model_validator(mode="after")
    def _defaults_fit(self) -> Self:
        for key, least in (("cpus", 1), ("memory", 1), ("gpus", 0), ("wall_time", timedelta(seconds=1))):
            given = getattr(self, key)
            for end in ("default", "max"):
                if getattr(given, end) is not None and getattr(given, end) < least:
                    raise Invalid((key, end), "leaves a job nothing; raise it")
            if given.default is not None and given.max is not None and given.default > given.max:
                raise Invalid((key, "default"), "is above `max`; lower it, or raise `max`")
        return self


class Voms(Table):
    """A VOMS server whose signature on a proxy is believed."""

    vo: Vo
    """The VO that it speaks for."""
    host: HostName
    """The server's name."""
    dn: _LineDn
    """The subject of the server's certificate."""
    ca_dn: _LineDn
    """The subject of the authority that issued it."""


class Gateway(Table):
    """What remote clients connect to."""

    port: Annotated[int, Field(ge=1024, le=65535, strict=True)] | None = None
    """By default 9619; in a local pool, a free one."""
    alias: HostName | None = None
    """A name that all the gateways answer to. Their certificates must carry it."""
    audiences: tuple[Annotated[Text, matching(r"[^\s,]+", "write one audience, with no comma")], ...] = ()
    """Token audiences to accept besides `NAME:PORT` and `condor://NAME:PORT`, for the host and the alias."""
    certificate: FilePath | None = None
    """The host certificate; `{host}` stands for each gateway's name. By default the one on the host."""
    key: FilePath | None = None
    """The file with that certificate's private key."""
    authorities: tuple[FilePath, ...] = ()
    """Certificate authorities to trust besides the IGTF's, each a PEM file."""
    knobs: Knobs = {}
    """Raw HTCondor settings for the gateway's own daemons, applied last."""

    @model_validator(mode="after")
    def _has_both_halves(self) -> Self:
        if (self.certificate is None) != (self.key is None):
            raise Invalid(("key" if self.certificate else "certificate",), "is missing; add it")
        return self


class Apel(Table):
    """What is reported to APEL."""

    kinds: Annotated[tuple[Annotated[Kind, Folded], ...], Field(min_length=1)] = ("jobs", "sync")
    """What each run writes: `jobs`, `summary` or `normalised`, with `sync`; or `batch` and `blah` logs."""
    outgoing: FilePath | None = None
    """Where APEL's sender looks. By default /var/spool/apel/outgoing; in a local pool, in `state_dir`."""
    logs: FilePath | None = None
    """Where `apelparser` looks. By default /var/lib/condor-ce/apel; in a local pool, in `state_dir`."""
    every: Span = timedelta(hours=1)
    """How often each gateway host reports."""
    send: Flag = False
    """After each run, have APEL's sender (SSM), which you install and set up, send the messages."""
    sender: Annotated[tuple[Text, ...], Field(min_length=1)] = ("ssmsend",)
    """That sender's program and arguments. SSM reads /etc/apel/sender.cfg unless it is given `-c FILE`."""

    @model_validator(mode="after")
    def _reports_once(self) -> Self:
        if len({"jobs", "summary", "normalised"} & set(self.kinds)) > 1:
            raise Invalid(("kinds",), "would report each job twice; keep one of jobs, summary and normalised")
        if self.every < timedelta(minutes=1):
            raise Invalid(("every",), 'must be at least "1m"')
        return self


class Grid(Table):
    """The site as the grid sees it."""

    site: Annotated[str, matching(_WORD, "write the name as it is registered, such as UKI-EXAMPLE")]
    """The site's registered name."""
    benchmarks: Benchmarks | None = None
    """The site's average. Accounting needs it."""
    mappings: tuple[Mapping, ...] = ()
    """Who may submit. The first match wins; an identity with no match is refused."""
    routes: tuple[Route, ...] = ()
    """Tried in order. By default one route with no caps, for every VO."""
    voms: tuple[Voms, ...] = ()
    """VOMS servers, besides those that the hosts have in /etc/grid-security/vomsdir."""
    bdii: Flag = False
    """Run a BDII on each gateway host, which serves the site's GLUE2 description to anyone on port 2170."""
    anonymous_read: Flag = False
    """Let anyone read each gateway's collector, as grid monitoring does. The queue stays closed."""
    gateway: Gateway = Field(default_factory=Gateway)
    apel: Apel = Field(default_factory=Apel)

    @property
    def vos(self) -> list[str]:
        return list(dict.fromkeys(mapping.vo_name for mapping in self.mappings if not mapping.refuse))

    @property
    def accounts(self) -> list[str]:
        return list(dict.fromkeys(mapping.user for mapping in self.mappings if mapping.user))

    @property
    def all_routes(self) -> tuple[Route, ...]:
        return self.routes or (Route(name="default"),)

    @model_validator(mode="after")
    def _routes_can_be_taken(self) -> Self:
        names: set[str] = set()
        vos = self.vos
        for index, route in enumerate(self.routes):
            if route.name in names:
                raise Invalid(("routes", index, "name"), "is the name of an earlier route; choose another")
            names.add(route.name)
            if stranger := next((vo for vo in route.vos if vo not in vos), None):
                advice = nearest(stranger, vos) if vos else "add one"
                raise Invalid(("routes", index, "vos"), f"no mapping gives the VO {stranger}; {advice}")
        return self

    @model_validator(mode="after")
    def _entitlements_have_accounts(self) -> Self:
        # A job does not record its token's entitlements, so its account has to tell its VO.
        for index, mapping in enumerate(self.mappings):
            for other in self.mappings if mapping.entitlement else ():
                alike = (other.issuer, other.user) == (mapping.issuer, mapping.user)
                if alike and other.vo_name != mapping.vo_name:
                    problem = f"also serves the VO {other.vo_name}; give each VO an account of its own"
                    raise Invalid(("mappings", index, "user"), problem)
        return self

    @model_validator(mode="after")
    def _check_in_is_not_open_to_all(self) -> Self:
        issuers = {m.issuer for m in self.mappings if m.entitlement and CHECK_IN.fullmatch(m.issuer or "")}
        for index, mapping in enumerate(self.mappings):
            if mapping.issuer in issuers and not (mapping.subject or mapping.entitlement or mapping.refuse):
                problem = "would let in anyone who has a Check-in account; add `entitlement` or `subject`"
                raise Invalid(("mappings", index), problem)
        return self

    def check_groups(self, speeds: dict[str, list[Benchmarks]]) -> None:
        """The rules that need the pool's execute groups, each with its own and its hosts' benchmarks."""
        for index, route in enumerate(self.routes):
            if stranger := next((name for name in route.groups if name not in speeds), None):
                raise Invalid(("grid", "routes", index, "groups"), f"{stranger} is not an execute group")
        average = self.benchmarks.scores if self.benchmarks else {}
        for name, given in speeds.items():
            if average and any(not average.keys() & speed.scores.keys() for speed in given):
                problem = "shares no benchmark with the site's average; give both the same one"
                raise Invalid(("groups", name, "benchmarks"), problem)
