"""One stream's samples, cut into periods and handed to the regime that they belong to."""

from operator import attrgetter
from typing import NamedTuple

from ..arrays import Array
from ..detectors.data_loss import GAP, DataLoss
from ..estimation.periodic import PeriodicEstimator
from ..events import Alarm, Event
from ..excitation.framing import Fate, Framer, Periods, consecutive
from ..excitation.periodic import PeriodicStage
from ..excitation.stage import State
from ..settings import MAX_REGIMES, RegimeName, Settings
from .health import Verdict, judge
from .regime import Regime

_BATCH_VALUES = 2**17
"""Long input is worked through in batches that stay in the processor's cache."""
_BRIEF_MISS = 3
"""Up to this many periods in a row without the probe are flaws. More have their own alarm."""
_JUMP = "the input jumps, as when samples go missing uncounted. Check the link, and send `k`"


class Condition(NamedTuple):
    verdict: Verdict
    alarms: tuple[Alarm, ...]
    """Those that are active, with the present regime's first."""


class Stream:
    def __init__(self, settings: Settings, watched: bool = True) -> None:
        """With `watched` false it only estimates."""
        self.settings, self._watched = settings, watched
        self.framer = Framer(settings.period, settings.inputs + settings.outputs + settings.instruments)
        self.losses = DataLoss(settings)
        self.regimes: dict[RegimeName | None, Regime] = {}
        self.regime: RegimeName | None = None
        """That of the samples that come next."""
        self.settled = 0 if settings.warmup == "auto" else settings.warmup
        """The number of the first period after a warm-up, a restart or a change of regime."""
        self.samples = 0
        self.lost = 0
        """Periods that were dropped, apart from those that a regime counts."""
        self._condition: Condition | None = None

    @property
    def dropped(self) -> int:
        dropped = self.lost
        for regime in self.regimes.values():
            dropped += regime.dropped - regime.stage.undecided
        return dropped

    @property
    def condition(self) -> Condition:
        """A fleet asks for it after every period, so it is kept until something happens."""
        if not self._condition:
            regimes = sorted(self.regimes.values(), key=lambda regime: regime.name != self.regime)
            loss = self.losses.standing.alarm
            alarms = [*([loss] if loss else ()), *(alarm for regime in regimes for alarm in regime.alarms)]
            if obstacle := self._unwatched or self.losses.obstacle:
                verdict = Verdict("uncertified", obstacle)
            else:
                verdict = judge(self.regimes.get(self.regime) or Regime(self.settings, self.regime), alarms)
            self._condition = Condition(verdict, tuple(alarms))
        return self._condition

    def update(self, signals: Array) -> list[Event]:
        """Take (channels, samples)."""
        count, start = signals.shape[1], 0
        self.samples += count
        events: list[Event] = []
        while whole := (self.framer.filled + count - start) // self.framer.period:
            start += self._step(signals[:, start:], whole, events)
        if start < count:
            self.framer.hold(signals[:, start:])
        return events

    def skip(self, samples: int, excused: bool) -> list[Event]:
        first, self._condition = self.framer.position, None
        periods = self.framer.skip(samples) if samples else 0
        if not periods:
            return []
        self.lost += periods
        if regime := self.regimes.get(self.regime):
            regime.interrupt()
        return [] if excused else [*self.losses.note_gap(first, periods)]

    def restart(self) -> None:
        """Leave the unfinished period, and let the plant settle for as long as it took at first."""
        framer, settings = self.framer, self.settings
        self.skip(-framer.filled % framer.period, excused=True)
        warmup = 0
        if regime := self.regimes.get(self.regime):
            regime.interrupt()
            estimators = (channel.estimator for channel in regime.channels.values())
            warmups = [max(e.warmup, 1) for e in estimators if isinstance(e, PeriodicEstimator)]
            warmup = min(max(warmups, default=0), settings.baseline)
        self.settled = framer.position + (warmup if settings.warmup == "auto" else settings.warmup)

    def enter(self, name: RegimeName) -> list[Event]:
        """The samples that follow belong to another regime."""
        framer, events, self._condition = self.framer, list[Event](), None
        if left := self.regimes.get(self.regime):
            left.interrupt()
            events += left.excitation.standing.clear(framer.position, "the regime has changed")
            if self.regime is None and name not in self.regimes and not left.channels:
                self._forget(None)
        if self.samples:
            # The plant still answers what was done to it in the regime before.
            transient = self.settings.memory // 2 if self.settings.periodic else 0
            self.settled = max(
                self.settled, framer.position - (-(framer.filled + transient) // framer.period)
            )
        self.regime = name
        return events

    def rebaseline(self) -> list[Event]:
        """Forget the present regime and each that has an alarm; in a regime that is not watched, only
        those."""
        message, position = "an operator accepted the plant as it is", self.framer.position
        events: list[Event] = [*self.losses.standing.clear(position, message)]
        self.losses, self._condition = DataLoss(self.settings), None
        for name, regime in list(self.regimes.items()):
            if name == self.regime or regime.alarms:
                events += regime.clear(position, message)
                self._forget(name)
        return events

    def conclude(self) -> list[Event]:
        """At the end of a record."""
        self._condition = None
        return [event for regime in self.regimes.values() for event in regime.conclude()]

    @property
    def _unwatched(self) -> str | None:
        """Why the present regime is not watched."""
        name = self.regime
        if name is not None and str(name) in map(str, self.settings.idle_regimes):
            return f"regime {name!r} is not watched: it is one of `idle_regimes`"
        if name not in self.regimes and len(self.regimes) >= MAX_REGIMES:
            return (
                f"regime {name!r} is not watched: the stream has {MAX_REGIMES} regimes already, "
                "which is the limit"
            )
        return None

    def _forget(self, name: RegimeName | None) -> None:
        self.lost += self.regimes.pop(name).dropped

    def _step(self, signals: Array, whole: int, events: list[Event]) -> int:
        """Deal with one or more of the `whole` periods; return the samples that they took."""
        framer, settings, regime = self.framer, self.settings, self.regimes.get(self.regime)
        condition, self._condition = self._condition, None
        if framer.position < self.settled:
            return framer.advance(min(whole, self.settled - framer.position))
        if self.regime is not None and self._unwatched:
            return framer.advance(whole)
        if not regime:
            regime = self.regimes[self.regime] = Regime(settings, self.regime, self._watched)

        most = min(regime.appetite(framer.position) or whole, max(_BATCH_VALUES // framer.held.size, 1))
        offered = consecutive(framer.position, framer.whole(signals, min(whole, most)), settings.outputs)
        if regime.stage.state is State.SEARCHING and self._reframe(regime, offered):
            return framer.advance(1)
        periods, all_used, routine, found = regime.feed(offered)
        if not (all_used and self.losses.is_quiet):
            found = [*self._note_losses(regime, periods), *found]
        elif routine:
            self._condition = condition
        events += sorted(found, key=attrgetter("period")) if len(found) > 1 else found
        return framer.advance(periods.size)

    def _reframe(self, regime: Regime, offered: Periods) -> bool:
        """Cut periods of another length from now on, if a generator on a slipping clock repeats in that."""
        if not isinstance(regime.stage, PeriodicStage) or any(
            each.channels for each in self.regimes.values()
        ):
            return False
        length = regime.stage.better_length(offered.part(slice(1)))
        if length == self.framer.period:
            return False
        self.framer = Framer(length, len(self.framer.held), self.framer.position + 1)
        regime.interrupt()
        regime.dropped += 1
        return True

    def _note_losses(self, regime: Regime, periods: Periods) -> list[Alarm]:
        if self.losses.is_quiet and periods.worst < Fate.OUTLIER:
            return []
        alarms, inputs, worst = [], self.settings.inputs, periods.fates.max(axis=1)
        for row, (period, fate) in enumerate(zip(periods.number.tolist(), worst.tolist(), strict=True)):
            if fate < Fate.OUTLIER:
                alarms += [] if self.losses.is_quiet else self.losses.note(period)
                continue
            output = int(periods.fates[row].argmax())
            if fate >= Fate.BAD_OUTPUT:
                alarms += self.losses.note(period, GAP)
            elif fate == Fate.FROZEN:
                value = periods.samples[row, inputs + output, 0]
                alarms += self.losses.note(
                    period, f"output {output} is frozen at {value:.6g}. Check its sensor"
                )
            elif fate == Fate.OUTLIER:
                cause = f"output {output} has wild values. Check its sensor and its wiring"
                alarms += self.losses.note(period, cause, flaw=True)
            elif fate == Fate.GLITCH or (regime.channels and regime.excitation.idle <= _BRIEF_MISS):
                alarms += self.losses.note(period, _JUMP, flaw=True)
            else:
                alarms += self.losses.note(period)
        return alarms
