"""`check`: finding faults in submit files, and mending those that can be mended safely."""

import contextlib
import difflib
import getpass
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from roost.app.context import Context
from roost.app.own_condor import own_client, own_config
from roost.app.user_side import user_side
from roost.condor import submit_rules, unsubmitted
from roost.condor.adverts import Prospect
from roost.condor.batch import CondorBatch
from roost.condor.bindings import Bindings
from roost.condor.client import Client
from roost.condor.dry_run import DryRun
from roost.condor.knobs import NO_CONFIG
from roost.doctor import dag_file, source
from roost.doctor.submit.check import Checker
from roost.doctor.submit.facts import SubmitHost
from roost.doctor.submit.rewrite import rewrite
from roost.engine import account
from roost.engine.install import version_key
from roost.errors import RoostError
from roost.model.finding import Finding, Rule, Severity
from roost.model.job_limits import JobLimits
from roost.places.listener import SILENT, Listener
from roost.render.knob import string
from roost.state import write_file

NOT_COMPARED = Rule(
    "pool-not-asked", Severity.NOTE, "The pool did not answer, so jobs were not matched with it."
)
_POOL_TIMEOUT_S = 20


@dataclass
class _Pool:
    """The machines to compare with. A pool that fails to answer is not asked again."""

    bindings: Bindings
    live: bool
    notes: list[Finding]
    prospects: list[Prospect] = field(default_factory=list)
    failed: bool = False
    stamps: Mapping[str, str] = field(default_factory=dict)
    """What the pool's own settings would put in each job, while it is down and has none."""

    def match(self, ads: Sequence[Mapping[str, str]]) -> unsubmitted.Verdicts | None:
        if self.failed or not (self.live or self.prospects):
            return None
        question = [{**ad, **self.stamps} for ad in ads], self.prospects, self.live, getpass.getuser()
        try:
            return self.bindings.call(unsubmitted.verdicts, *question, timeout=_POOL_TIMEOUT_S)
        except RoostError as error:
            self.give_up(error)
            return None

    def limits(self, context: Context | None) -> JobLimits:
        """Those that bind now, or else those that the pool file would set."""
        if self.live and not self.failed:
            try:
                return self.bindings.call(submit_rules.advertised_limits, timeout=_POOL_TIMEOUT_S)
            except RoostError as error:
                self.give_up(error)
        return JobLimits.of(context.pool.jobs) if context else JobLimits()

    def give_up(self, error: RoostError) -> None:
        self.failed = True
        message = f"The jobs were not compared with the pool's machines: {error.message.rstrip('.')}."
        self.notes.append(NOT_COMPARED(message, error.fix or "`roost doctor` looks for the cause."))


@contextlib.contextmanager
def checker(context: Context | None, notes: list[Finding], listener: Listener = SILENT) -> Iterator[Checker]:
    """What finds faults in submit files. A pool that could not be asked is noted in `notes`."""
    client, live = _client(context, listener)
    # Bindings that start with no file at all never read one later, such as a group's.
    with Bindings(
        replace(client, config=Path(os.devnull)) if client.config == NO_CONFIG else client
    ) as bindings:
        pool = _Pool(bindings, live, notes)
        if live or context:
            bindings.start()
        if context:
            try:
                _add_offerings(pool, context, client)
            except RoostError as error:
                pool.give_up(error)
        user = account.name() if context and context.pool.local else getpass.getuser()
        site = replace(_site(client, context), limits=pool.limits(context), user=user)
        yield Checker(client, site, pool.match, user_side(context).from_nodes)


def _client(context: Context | None, listener: Listener) -> tuple[Client, bool]:
    """Whose condor_submit reads the files, and whether it has a pool to ask."""
    if context is None:
        return own_client(fetch=listener), own_config() is not None
    with contextlib.suppress(RoostError):
        if context.client.engine:
            return context.client, True
        return Client(context.client.config, own_client(fetch=listener).engine), True
    if context.pool.local:
        with contextlib.suppress(RoostError):
            return Client(NO_CONFIG, context.engine), False
    return Client(NO_CONFIG, own_client(fetch=listener).engine), False


def _add_offerings(pool: _Pool, context: Context, client: Client) -> None:
    fixed = [group for group in context.pool.with_role("execute").values() if not group.elastic]
    if not pool.live and (fixed or context.pool.htcondor.collectors):
        raise RoostError(f"pool {context.pool.name} is not up, or not from here", "Start it with `roost up`.")
    if not pool.live:
        pool.stamps = {"filesystemdomain": string(context.pool.domain)}
    batch = CondorBatch(client, context.pool, context.state)
    offerings = (offering for provider in context.providers.values() for offering in provider.offerings())
    pool.prospects = [batch.prospect(offering) for offering in offerings]


def _site(client: Client, context: Context | None) -> SubmitHost:
    version = client.engine.version if client.engine else client.run("condor_version").stdout.split()[1]
    limit = client.run("condor_config_val", "-subsystem", "SCHEDD", "-eval", "MAX_JOBS_PER_SUBMISSION")
    most_jobs = int(limit.stdout) if re.fullmatch(r"\d+\s*", limit.stdout) else SubmitHost(()).most_jobs
    nobody = context is not None and context.pool.users.run_as == "nobody" and not context.pool.local
    return SubmitHost(version_key(version), most_jobs, runs_as_nobody=nobody)


class Mended(NamedTuple):
    """A submit file that can be rewritten."""

    diff: list[str]
    jobs: int
    """How many jobs HTCondor made, the same from both versions. 0 if it could not be asked."""


def mend(path: Path, checker: Checker, *, dry_run: bool) -> Mended | None:
    """None if there is nothing to mend. Raises if the new version would make other jobs."""
    text = source.read(path) if path.is_file() else None
    if not isinstance(text, source.Source) or dag_file.is_dag(text):
        return None
    result = rewrite(text, DryRun(checker.client, checker.directory_for(text).absolute()))
    if result is None:
        return None
    if not dry_run:
        status = path.stat()
        write_file(path.resolve(), os.fsencode(result.text), status.st_mode & 0o777)
        with contextlib.suppress(PermissionError):  # Only root may give a file away.
            os.chown(path, status.st_uid, status.st_gid)
    before = (("<BOM>" if text.marked else "") + text.text).splitlines()
    diff = difflib.unified_diff(before, result.text.splitlines(), str(path), str(path), lineterm="")
    return Mended(list(diff), result.jobs)
