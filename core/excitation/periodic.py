"""The input stage for a periodic probe: find it, learn it, and follow it."""

import numpy as np

from ..arrays import Array, power_of_two
from ..model.design import Design
from ..settings import Settings
from .framing import Fate, Periods, sound
from .learning import learn_probe
from .matching import CLEAN, Probe, follow, look_closely
from .nominal import varies
from .repetition import alike, better_length, diagnosis, other_period
from .stage import Lesson, State

LEARNING_PERIODS = 32
"""The nominal input is refitted at each doubling up to this many periods, and then stays."""
_DOUBT = 4
"""After this many periods without the probe, as many must repeat before it is believed: two can by chance."""
_HISTORY_PERIODS, _HISTORY_SAMPLES = 16, 8192
"""How much input is kept in which to look for another period."""
_STOPPED = 0.05
_FALTERING = 8.0
"""Times the usual share of the input that strays."""
_HOLDS_PROBE = np.isin(list(Fate), [Fate.USED, Fate.OUTLIER, Fate.FROZEN, Fate.BAD_OUTPUT])
"""By fate: whatever went wrong, it was only the output."""


class PeriodicStage:
    """`admit` fills in the phases and fates of periods; once the outputs have had them, `learn` follows."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.state = State.SEARCHING
        self.probe: Probe | None = None
        self.record: Periods | None = None
        """While learning, the periods that hold the probe."""
        self._design: Design | None = None
        """And the design that they last gave."""
        self.candidates: Periods | None = None
        """The latest periods, which are like each other but not like any probe known."""
        self.history = np.zeros((settings.inputs, 0))
        self.misses = 0
        """Periods in a row without the probe."""
        self.faltered = False
        """The period before the first of them was already unlike the probe, so it stopped within that one."""
        self.cause: str | None = None
        """Why the probe is not found."""

    @property
    def fruitless(self) -> bool:
        """The search has gone on for long enough to say so."""
        return self.state is State.SEARCHING and self.settings.idle_limit is None and self.misses > 2

    @property
    def undecided(self) -> int:
        """Periods that count as dropped, but may yet prove to be the probe's first."""
        return self.candidates.dropped if self.candidates and self.state is State.SEARCHING else 0

    @property
    def appetite(self) -> int | None:
        """The most periods worth offering at once, where that is few."""
        return 1 if self.misses or not self.probe else LEARNING_PERIODS // 2 if self.record else None

    def interrupt(self) -> None:
        """The next period does not follow on from the last."""
        self.candidates, self.history = None, np.zeros((self.settings.inputs, 0))

    def admit(self, periods: Periods) -> Periods:
        """The leading one or more of these periods, with their phases and fates."""
        self.faltered = False
        if self.record:
            # The period that doubles the record comes alone.
            periods = periods.part(slice(max(2 * power_of_two(self.record.size) - self.record.size - 1, 1)))
        if self.probe and (plain := follow(self.probe, periods, False)):
            if self.misses and periods.fates[0, 0] != Fate.BAD_INPUT:
                return self._regained(periods)
            return periods if plain == periods.size else periods.part(slice(plain))
        period = periods.part(slice(1))
        if not sound(period.samples[0, : self.settings.inputs]).all():
            period.fates[0] = Fate.BAD_INPUT
            return period
        if self.probe:
            sighting = look_closely(self.probe, period)
            if sighting.fate != Fate.NO_PROBE:
                return self._regained(period) if self.misses else period
            self.cause = _loss_in_words(sighting.size)
            phase = self.probe.phase
            self.faltered = not self.misses and phase.stray > _FALTERING * phase.usual_stray + CLEAN
        self.misses += 1
        period.fates[0] = Fate.NO_PROBE if self.settings.idle_limit is None else Fate.IDLE
        return period

    def lesson_follows(self, periods: Periods) -> bool:
        """Whether the last of the admitted periods doubles the record."""
        if not self.record:
            return False
        count = self.record.size + int(_holds_probe(periods).sum())
        return count > self.record.size and count == power_of_two(count)

    def learn(self, periods: Periods) -> Lesson | None:
        """Take the admitted periods. A lesson is returned when the outputs are to be estimated afresh."""
        if self.state is State.RUNNING:
            return None
        self._remember(periods)
        if self.misses or not self.record:
            return self._search(periods)
        due = self.lesson_follows(periods)
        self.record = self.record.then(periods if periods.all_used else periods.part(_holds_probe(periods)))
        return self._refit(self.record, self.record.dropped) if due else None

    def better_length(self, periods: Periods) -> int:
        """While searching: the length of period in which a probe on a slipping clock would repeat."""
        length = int(periods.samples.shape[2])
        if not self.candidates or length != self.settings.period or periods.fates[0, 0] == Fate.BAD_INPUT:
            return length
        pair = self.candidates.part(slice(-1, None)).then(periods)
        return better_length(pair.signals()[: self.settings.inputs], length)

    def probe_in_r(self, periods: Periods) -> Periods | None:
        """While searching: the period before the first of these, if r repeats from that one to this."""
        if self.state is not State.SEARCHING or not self.settings.instruments or not self.candidates:
            return None
        before = self.candidates.part(slice(-1, None))
        earlier, later = (each.samples[0, -self.settings.instruments :] for each in (before, periods))
        # A ramp is alike in each period too, but for its level.
        level = abs(later.mean(axis=1) - earlier.mean(axis=1)) < later.std(axis=1) / 2
        repeats = any(alike(earlier[row, None], later[row, None]) for row in np.flatnonzero(level))
        return before if repeats else None

    def _regained(self, period: Periods) -> Periods:
        """The plant's answer to a probe that has only just begun is not yet periodic."""
        if self.misses > 1:
            np.maximum(period.fates, Fate.SETTLING, out=period.fates)
        self.misses, self.candidates = 0, None
        return period

    def _remember(self, periods: Periods) -> None:
        if not periods.all_used and len(bad := np.flatnonzero(periods.fates[:, 0] == Fate.BAD_INPUT)):
            self.interrupt()
            periods = periods.part(slice(bad[-1] + 1, None))
        keep = max(_HISTORY_PERIODS * self.settings.period, _HISTORY_SAMPLES)
        u = periods.signals()[: self.settings.inputs]
        self.history = np.concatenate([self.history, u], axis=1)[:, -keep:]

    def _search(self, period: Periods) -> Lesson | None:
        """Look for a new probe in a period that holds no known one."""
        if period.fates[0, 0] == Fate.BAD_INPUT:
            return None
        inputs = self.settings.inputs
        if self.record and self.record.size < _DOUBT <= self.misses:
            self._give_up()
        if self.candidates and alike(self.candidates.samples[-1, :inputs], period.samples[0, :inputs]):
            self.candidates = self.candidates.then(period).part(slice(-_DOUBT, None))
        else:
            self.candidates = period.part(np.ones(1, bool))
        if self.state is State.SEARCHING and self.misses == power_of_two(self.misses):
            self.cause = diagnosis(self.history, self.settings.period)
        doubted = self.record is not None or self.misses > _DOUBT
        if self.candidates.size < (_DOUBT if doubted else 2):
            return None
        found, self.candidates = self.candidates, self.candidates.part(slice(-1, None))
        y = found.samples[:, inputs : inputs + self.settings.outputs]
        fates = np.select([~sound(y), ~varies(y)], [Fate.BAD_OUTPUT, Fate.FROZEN], Fate.USED)
        return self._refit(found._replace(fates=fates.astype(np.int8)), found.dropped)

    def _refit(self, record: Periods, dropped: int) -> Lesson | None:
        settings = self.settings
        learned = learn_probe(settings, record, self._design)
        if learned and not learned.periods.exact.all() and other_period(self.history, settings.period):
            learned = None
        if not learned:
            self._give_up()
            return None
        self.probe, self.misses, self.candidates = learned.probe, 0, None
        if record.size < min(LEARNING_PERIODS, power_of_two(settings.baseline)):
            self.state, self.record, self._design = State.LEARNING, learned.periods, learned.design
        else:
            self.state, self.record, self._design = State.RUNNING, None, None
            self.interrupt()
        return Lesson(learned.periods, dropped, learned.design)

    def _give_up(self) -> None:
        self.misses += self.record.size if self.record else 0
        self.state, self.probe, self.record = State.SEARCHING, None, None
        self.cause = diagnosis(self.history, self.settings.period)


def _holds_probe(periods: Periods) -> Array:
    result: Array = _HOLDS_PROBE[periods.fates[:, 0]]
    return result


def _loss_in_words(size: float) -> str:
    if size < _STOPPED:
        return "the probe has stopped. Check the generator and the actuator"
    what = (
        f"has stopped or is at {100 * size:.0f} % of its size"
        if size < 0.4
        else "has changed shape or period"
    )
    return f"the probe {what}. Check the generator and the actuator, or rebaseline if this is meant"
