"""An estimate with its bounds."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True, slots=True)
class Bounded:
    """None stands for a side that the data does not bound, or for a value that it does not give."""

    value: float | None = None
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, value: float, one: float = math.nan, other: float = math.nan, unit: float = 1.0) -> Self:
        """From a value and its lower and upper side, all times `unit`, which may be negative."""
        low, high = (one, other) if unit >= 0 else (other, one)
        return cls(*(float(x * unit) if math.isfinite(x * unit) else None for x in (value, low, high)))

    def holds(self, truth: float) -> bool:
        return (self.low is None or self.low <= truth) and (self.high is None or truth <= self.high)

    def at_most(self, high: float) -> "Bounded":
        return Bounded(self.value, self.low, float(high if self.high is None else min(high, self.high)))

    def moved(self, other: Self) -> "Bounded":
        """With bounds that would still hold if they were moved to the other's value."""
        shift = (other.value or 0) - (self.value or 0)
        low = None if self.low is None else self.low + min(shift, 0)
        high = None if self.high is None else self.high + max(shift, 0)
        return Bounded(self.value, low, high)

    def words(self, unit: str = "", size: float = 1.0) -> str:
        """Such as "65.0 s (64.8 to 65.2)", in units of `size`. The bounds are rounded outwards."""
        if self.value is None:
            return "unknown"
        sides = [side for side in (self.low, self.high) if side is not None]
        nearest = min((abs(side - self.value) for side in sides if side != self.value), default=0)
        largest = max(abs(number) for number in (self.value, *sides[:1])) / size
        decimals = 2 - math.floor(math.log10(largest or 1))
        if nearest:  # a tight bound needs more figures than three, but nobody reads more than five
            decimals = min(max(decimals, -math.floor(math.log10(nearest / size))), decimals + 2)

        def say(number: float, rounded: Callable[[float], int] = round) -> str:
            return f"{rounded(number / size * 10**decimals) / 10**decimals:,.{max(decimals, 0)}f}"

        bounds = "no bound"
        if self.low is not None and self.high is not None:
            bounds = f"{say(self.low, math.floor)} to {say(self.high, math.ceil)}"
        elif self.low is not None:
            bounds = f"at least {say(self.low, math.floor)}"
        elif self.high is not None:
            bounds = f"at most {say(self.high, math.ceil)}"
        return " ".join(filter(None, [say(self.value), unit, f"({bounds})"]))
