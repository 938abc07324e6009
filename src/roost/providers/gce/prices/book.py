"""One provider's prices: typed, or looked up, kept and refreshed."""

import re
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import timedelta

from roost.errors import ProviderError, ProviderUnavailable
from roost.model.price import Price, PriceSource
from roost.providers.gce.api import Api, together
from roost.providers.gce.machines import VmSpec
from roost.providers.gce.prices import skus, spot
from roost.providers.gce.prices.cache import CacheFile, ListPrices, OwnEndings, PreemptionHistory
from roost.state import StateDir

_FRESH_S = 86_400
_RETRY_S = 600
_PAGE_BUDGET = timedelta(seconds=20)
_PAGES_MAX = 1000
_QUESTIONS_AT_ONCE = 8
_WITH_LOCAL_SSD = re.compile(r".*lssd.*|(a2-ultragpu|a3|a4x?|z3)-.*")


class PriceBook:
    """Prices a provider's VMs. Where every price is typed, it asks Google nothing.

    A refresh is made of short steps, so that the controller can take one in each tick.
    """

    def __init__(self, api: Api, state: StateDir, provider: str, *, keep_before_up: bool = False) -> None:
        """Without `keep_before_up`, nothing is written for a pool that has no state directory yet."""
        self.directory = state.prices / provider
        self.failure: ProviderError | None = None
        """Why the last refresh failed."""
        self._api = api
        self._state = state
        self._keep_before_up = keep_before_up
        self._list = ListPrices.load(self.directory)
        self._history = PreemptionHistory.load(self.directory)
        self._own = OwnEndings.load(self.directory)
        self._draft: skus.Rates = {}
        self._token, self._pages = "", 0
        self._due = {"catalog": 0.0, "history": 0.0}

    def prices(self, specs: Sequence[VmSpec]) -> list[Price]:
        """Waits for Google only where there is no figure at all. It raises nothing."""
        if all(spec.price is not None for spec in specs):
            return [self._price(spec) for spec in specs]
        if self._list.fetched is None:
            self.refresh(specs)
        known = (self._history.shares.get(_place(spec), (None,))[0] for spec in specs if spec.spot)
        # An offering with no history is taken to be like the others, not to be safe.
        usual = statistics.fmean([share for share in known if share is not None] or [0.0])
        return [replace(self._price(spec), waste=self._waste(spec, usual)) for spec in specs]

    def refresh(self, specs: Sequence[VmSpec], *, force: bool = False) -> None:
        """Look up whatever is a day old, or everything. What went wrong is left in `failure`."""
        if force and any(spec.price is None for spec in specs):
            self._read_page()
            self._history.shares = {key: (share, 0.0) for key, (share, _) in self._history.shares.items()}
        while self.step(specs):
            pass

    def step(self, specs: Sequence[VmSpec]) -> bool:
        """Read one page of the catalog, or a few histories. False if nothing was due."""
        if all(spec.price is not None for spec in specs):
            return False
        now = self._api.clock.time()
        if self._token or (now >= self._due["catalog"] and _stale(self._list.fetched, now)):
            self._read_page()
            return True
        asked = {key: at for key, (_, at) in self._history.shares.items()}
        waiting = {_place(s): s for s in specs if s.spot and _stale(asked.get(_place(s)), now)}
        if waiting and now >= self._due["history"]:
            self._read_histories(list(waiting.values())[:_QUESTIONS_AT_ONCE])
            return True
        return False

    def note_endings(self, endings: Iterable[tuple[VmSpec, bool]]) -> None:
        """Each VM that has ended, and whether it stopped before the controller removed it."""
        now, known = self._api.clock.time(), self._own.endings
        ended = [(_place(spec), lost) for spec, lost in endings if spec.spot]
        for key, lost in ended:
            known[key] = known.get(key, spot.Endings()).plus(lost, now)
        if ended:
            self._save(self._own)

    def _read_page(self) -> None:
        """A reading counts only once it is whole: a later page may make a match ambiguous."""
        try:
            with self._api.within(_PAGE_BUDGET):
                found, self._token = skus.page(self._api, self._token)
            skus.add(self._draft, found)
            self._pages += 1
            if self._token and self._pages < _PAGES_MAX:
                return
            if self._token or not self._draft:
                raise ProviderUnavailable("Google's catalog has no end, or no price that roost knows")
        except ProviderError as error:
            self.failure, self._due["catalog"] = error, self._api.clock.time() + _RETRY_S
        else:
            self.failure, self._list = None, ListPrices(fetched=self._api.clock.time(), rates=self._draft)
            self._save(self._list)
        self._draft, self._token, self._pages = {}, "", 0

    def _read_histories(self, specs: Sequence[VmSpec]) -> None:
        def ask(spec: VmSpec) -> None:
            key, now = _place(spec), self._api.clock.time()
            try:
                shares[key] = spot.preempted_share(self._api, spec.type.name, spec.zone, spec.region), now
            except ProviderUnavailable:
                self._due["history"] = now + _RETRY_S
            except ProviderError:  # Such as a type that it does not cover, or a missing permission.
                shares[key] = shares.get(key, (None,))[0], now

        shares = self._history.shares
        with self._api.within(timedelta()):
            together(ask, specs)
        self._save(self._history)

    def _price(self, spec: VmSpec) -> Price:
        where = spec.group, spec.machine.type, spec.zone
        if spec.price is not None:
            return Price(*where, spec.price, PriceSource.POOL_FILE)
        if self._list.fetched is None:
            return Price(*where, None, PriceSource.UNKNOWN, f"Google's prices cannot be read: {self.failure}")
        try:
            per_hour = skus.machine_price(self._list.rates, spec)
        except skus.NoPrice as cause:
            return Price(*where, None, PriceSource.UNKNOWN, str(cause))
        notes = ["without its local SSD"] if _WITH_LOCAL_SSD.fullmatch(spec.type.name) else []
        try:
            per_hour += skus.disk_price(self._list.rates, spec)
        except skus.NoPrice as cause:
            notes.append(f"without its disk: {cause}")
        age_s = max(0.0, self._api.clock.time() - self._list.fetched)
        return Price(*where, round(per_hour, 6), PriceSource.CATALOG, "; ".join(notes), age_s)

    def _waste(self, spec: VmSpec, usual: float) -> float:
        if not spec.spot:
            return 0.0
        share = self._history.shares.get(_place(spec), (None,))[0]
        own = self._own.endings.get(_place(spec), spot.Endings()).aged(self._api.clock.time())
        return spot.waste(usual if share is None else share, own)

    def _save(self, file: CacheFile) -> None:
        if self._keep_before_up or self._state.exists:
            file.save(self.directory)


def _place(spec: VmSpec) -> str:
    return f"{spec.type.name}/{spec.zone}"


def _stale(at: float | None, now: float) -> bool:
    """A time in the future is from a clock that was wrong."""
    return at is None or abs(now - at) >= _FRESH_S
