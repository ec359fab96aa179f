"""One output's window, and when it is due for an update: at N = 2, 4 … window, and then every hop."""

from abc import ABC, abstractmethod
from typing import ClassVar

from ..arrays import Array, norm, power_of_two
from ..bounds.region import BLOCKS, Spread
from ..excitation.framing import Periods
from ..model.design import Design
from .assessment import Findings
from .window import Slots, Window

_SURE_ENOUGH = 0.5
"""An estimate replaces the model that residuals are taken from if its radius is below this share of it."""


class Estimator(ABC):
    alike: ClassVar[bool]
    """Its periods have about the same input, and so the same information."""
    model: Array
    """The latest estimate of x."""

    def __init__(self, design: Design, output: int) -> None:
        settings = design.settings
        self.design, self.output = design, output
        self.window = Window(design.rank, settings.inputs, settings.capacity, self.alike)
        self.due = 2
        """The window's count at the next update."""

    @property
    def scheduled_periods(self) -> int:
        """N for an update now."""
        return min(power_of_two(len(self.window)), self.design.settings.window)

    @property
    def usable_periods(self) -> int:
        """The largest N that there can be now."""
        return self.scheduled_periods if self.alike else min(len(self.window), self.design.settings.window)

    @property
    def updates_between_doublings(self) -> bool:
        """Without a probe a doubling can take a day, for which the `margin` alarm must not wait."""
        settings = self.design.settings
        return not self.alike and bool(settings.controller) and BLOCKS <= len(self.window) < settings.window

    @property
    def obstacle(self) -> str | None:
        """Why no estimate from these periods can be believed."""
        return None

    @property
    def room(self) -> int:
        """How many periods may be added before anything has to be decided."""
        return max(min(self.due - self.window.count, self.window.room), 1)

    def schedule(self) -> None:
        settings, periods = self.design.settings, self.scheduled_periods
        wait = settings.stride if periods == settings.window else max(2 * periods, 2) - len(self.window)
        if self.updates_between_doublings:
            quarter = periods // 4
            wait = quarter - len(self.window) % quarter
        self.due = self.window.count + wait

    def restart(self, periods: int) -> None:
        """Forget all but the latest `periods`, which show a new plant."""
        self.window.keep(periods)
        self.schedule()

    def follow(self, spread: Spread, radius: float) -> None:
        """Take residuals from this estimate from now on, if it is sure enough."""
        if radius < _SURE_ENOUGH * max(norm(spread.mean), norm(self.model)):
            self.adopt(spread.mean)

    def adopt(self, x: Array) -> None:
        self.model[:] = x

    def drop_warmup(self) -> bool:
        """Before an update: drop a transient from the head of the window, and say whether there was one."""
        return False

    @abstractmethod
    def interrupt(self) -> None:
        """The next period does not follow on from the last."""

    @abstractmethod
    def slots(self, periods: int) -> Slots:
        """Where the statistics of the next periods go. Answer with `add`."""

    @abstractmethod
    def add(self, offered: Periods, rows: slice, added: int) -> None:
        """These rows of the offered periods have been measured, and that many of them have filled a slot."""

    @abstractmethod
    def examine(self, periods: int) -> Findings:
        """Of the window's latest periods. Changes nothing."""
