"""What elastic machines have cost in this UTC day and month."""

from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any, NamedTuple


class BudgetPeriod(StrEnum):
    """The stretch of the calendar that one budget covers."""

    DAY = "day"
    MONTH = "month"

    @property
    def key(self) -> str:
        return f"max_cost_per_{self}"

    def around(self, moment: float) -> tuple[float, float]:
        """When the period that holds this moment begins, and when the next does."""
        midnight = moment // 86_400 * 86_400
        if self is BudgetPeriod.DAY:
            return midnight, midnight + 86_400
        first = datetime.fromtimestamp(midnight, UTC).replace(day=1)
        return first.timestamp(), (first + timedelta(days=32)).replace(day=1).timestamp()


class Spending(NamedTuple):
    """A meter reading. It holds for later times too, so it is written anew only when the rate changes."""

    at: float
    day: float = 0.0
    month: float = 0.0
    """Spent in the day and the month of `at`, up to then."""
    per_hour: float = 0.0
    """What the machines cost from then on."""
    guessed_at: float | None = None
    """When the figures were found to be lost, and the worst was assumed."""
    longest_run_s: float = 0.0
    longest_run_at: float = 0.0
    """The age of the oldest claim seen of late, and when it was seen."""

    def spent(self, period: BudgetPeriod, now: float) -> float:
        """In the period that holds `now`. A clock that was set back forgives nothing."""
        began = period.around(now)[0]
        counted = (self.day if period is BudgetPeriod.DAY else self.month) if self.at >= began else 0.0
        return counted + self.per_hour * max(0.0, now - max(began, self.at)) / 3600

    def as_of(self, now: float, per_hour: float) -> "Spending":
        day, month = (self.spent(period, now) for period in BudgetPeriod)
        return self._replace(at=now, day=day, month=month, per_hour=per_hour)


def merged(one: Spending | None, other: Spending | None) -> Spending | None:
    """Of two copies, the later, though with no less spent than the earlier has counted."""
    if one is None or other is None:
        return one or other
    earlier, later = sorted((other, one), key=lambda each: each.at)
    counted = earlier._replace(per_hour=0.0).as_of(later.at, 0.0)
    return later._replace(day=max(later.day, counted.day), month=max(later.month, counted.month))


class Balance(NamedTuple):
    """How one budget stands."""

    period: BudgetPeriod
    limit: float
    spent: float
    forecast: float
    """What will have been spent when it renews, if the pool keeps the machines that it has."""
    renews: float
    assumed: bool
    """The record was lost in this period, so `spent` is the most that it can be."""

    @property
    def left(self) -> float:
        return max(0.0, self.limit - self.spent)

    @property
    def renewal(self) -> str:
        return f"{datetime.fromtimestamp(self.renews, UTC):%Y-%m-%d %H:%M} UTC"

    def as_json(self) -> dict[str, Any]:
        amounts = {name: round(getattr(self, name), 6) for name in ("limit", "spent", "left", "forecast")}
        return {"period": self.period.value, **amounts, "renews": self.renews, "assumed": self.assumed}
