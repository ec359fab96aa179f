"""Lets the streams of a very large fleet compute several periods at a time.

Most of a job's cost does not grow with its periods. Without this, such a fleet would keep the loop fully
busy, and its periods would wait just as well, but in a backlog.
"""

import math

from ..stream.pipeline import Pipeline
from .timers import Timers

JOBS_A_SECOND = 1000
"""About a quarter of a core."""
MOST_UNPACED = 10_000
"""One core keeps up with this many streams at 10 Hz, so such a fleet need not pay with later alarms."""
LONGEST_WAIT = 20.0
"""Seconds by which an alarm may come later, and of samples that a crash may cost."""
RATE_MEMORY = 30.0
"""Seconds. A fleet's periods often all end together, so the rate is taken over several."""
MOST_PERIODS = 8
"""A job counts for no more than this, so that one fast stream slows no fleet."""
WAITING_BYTES = 2**14
"""A stream with more samples than this does not wait."""


def longest_wait(streams: int) -> float:
    """The seconds for which a period may wait in a fleet of this size."""
    return min(streams / JOBS_A_SECOND, LONGEST_WAIT) if streams > MOST_UNPACED else 0.0


class Pacer:
    """Times are the loop's seconds of listening."""

    def __init__(self) -> None:
        self._interval = 0.0
        """The least time between two jobs of one stream, now."""
        self._latest_jobs: dict[str, float] = {}
        self._timers = Timers()
        self._recent_periods = self._faded = 0.0

    def note_job(self, name: str, periods: float, now: float) -> None:
        self._latest_jobs[name] = now
        self._recent_periods += min(periods, MOST_PERIODS)

    def forget(self, name: str) -> None:
        self._latest_jobs.pop(name, None)

    def defers(self, pipeline: Pipeline, now: float) -> bool:
        """Whether a stream's job is to wait. If so, `pop` gives its name later."""
        turn = self._latest_jobs.get(pipeline.name, -math.inf) + self._interval
        if turn <= now or pipeline.sequencer.buffer.waiting_bytes > WAITING_BYTES:
            return False
        self._timers.set(pipeline.name, turn)
        return True

    def pop(self, now: float) -> str | None:
        return self._timers.pop(now)

    def adjust(self, streams: int, now: float) -> None:
        self._recent_periods *= math.exp((self._faded - now) / RATE_MEMORY)
        self._faded = now
        crowded = self._recent_periods > JOBS_A_SECOND * RATE_MEMORY
        self._interval = longest_wait(streams) if crowded else 0.0
