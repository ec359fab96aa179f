"""How often something arrives, and so how long a silence is too long."""

import math

LEAST_TIMEOUT = 5.0
"""Seconds. Networks and schedulers alone cause shorter silences."""
FIRST_TIMEOUT = 60.0
"""Seconds, while nothing is known of the rate of arrivals."""
MARGIN = 3.0
"""A silence this many times the usual one is an outage."""
PATIENCE = 1.5
"""Seconds for which samples may be gathered on their way to a stream. It takes no such wait for an outage."""
MEMORY = 10.0
"""The rate is that of about this many time-outs."""
LEARN_EVERY = LEAST_TIMEOUT / MARGIN
"""Seconds. A shorter silence cannot lengthen the time-out."""


class ArrivalTimer:
    """Learns from arrivals. One outage teaches it nothing, so an outage never hides the next."""

    def __init__(self, now: float, usual_silence: float | None = None) -> None:
        self.heard = now
        self.usual_silence = usual_silence
        """The longest recent silence that was no outage."""
        self.started = False
        self._learn_after = -math.inf
        self._fixed_timeout: float | None = None
        self._signal_seconds: float | None = None
        self._seconds = self._samples = 0.0
        self._total = 0
        self._outage = 0.0
        self._resumed = self._learned = now
        self.timeout = self._timeout()
        """The seconds of silence that make an outage."""

    def fix_timeout(self, seconds: float | None) -> None:
        """Use this time-out in place of a learned one; None goes back to that."""
        self._fixed_timeout = seconds
        self.timeout = self._timeout()

    @property
    def patience(self) -> float:
        """Seconds for which its samples may be gathered: `PATIENCE`, or less for a short time-out."""
        return min(PATIENCE, (self._fixed_timeout or math.inf) / MARGIN)

    def is_silent(self, now: float) -> bool:
        return now - self.heard > self.timeout

    @property
    def seconds_per_sample(self) -> float:
        return self._seconds / self._samples if self._samples else 0.0

    def arrive(self, now: float, total: int = 0, signal_seconds: float | None = None) -> bool:
        """Note an arrival that follows `total` samples. Return whether it is the first or ends an outage.

        `signal_seconds` is the time that the message's samples span, where the sample rate is known.
        """
        resumed = now > self._learn_after and self._examine(now, total)
        self.heard = now
        if signal_seconds != self._signal_seconds:
            self._signal_seconds = signal_seconds
            self.timeout = self._timeout()
        return resumed

    def _timeout(self) -> float:
        if self._fixed_timeout:
            return self._fixed_timeout
        if self.usual_silence is None and self._signal_seconds is None:
            return FIRST_TIMEOUT
        return max(LEAST_TIMEOUT, MARGIN * (self.usual_silence or 0), MARGIN * (self._signal_seconds or 0))

    def _examine(self, now: float, total: int) -> bool:
        silence, timeout = now - self.heard, self.timeout
        elapsed, samples = now - self._learned, total - self._total
        resumed = silence > timeout or not self.started
        if not resumed:
            self._learn(silence, elapsed, samples, math.exp(-elapsed / (MEMORY * timeout)))
        elif self.started:
            if self._outage and self.heard - self._resumed < silence:
                # A second long silence after a short burst: that is how this publisher works.
                self._learn(min(silence, self._outage), elapsed, samples, 1.0)
            self._outage, self._resumed = silence, now
        self._learned, self._total, self.started = now, total, True
        self._learn_after = now + (min(LEARN_EVERY, timeout) if self._samples else 0)
        return resumed

    def _learn(self, silence: float, elapsed: float, samples: int, fade: float) -> None:
        self.usual_silence = max(silence, (self.usual_silence or 0) * fade)
        self._seconds = self._seconds * fade + elapsed
        self._samples = self._samples * fade + samples
        self.timeout = self._timeout()
