"""The one pipeline from samples to events, as a stream (`Tracker`) or in one call (`certify`)."""

from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import LibController, ThreadpoolController

from . import snapshot
from .arrays import Array
from .events import Alarm, Event, Quality, Uncertified
from .interrupts import plain_interrupts
from .names import Health
from .settings import RegimeName, Settings
from .tracking.channel import Channel
from .tracking.health import Verdict
from .tracking.stream import Stream

_CHANNELS = ("inputs", "outputs", "instruments")
_LONGEST_REGIME = 255
_FLOAT = np.dtype(float)
_CHUNK = 2**15
"""Long input is joined into one table this many samples at a time, which the processor's cache holds."""


class Tracker:
    """Certifies and watches one stream. The keywords are the stream settings.

    >>> tracker = Tracker(period=64, basis="laguerre", order=8, pole=0.7)
    >>> for event in tracker.update(u_chunk, y_chunk):
    ...     print(event.kind)  # "quality" or "alarm"

    The events do not depend on how the samples are chunked.
    """

    _watched = True

    def __init__(self, **settings: Any) -> None:
        # The channels come from the first data, and only then can `reference` be held against them.
        self._keywords: dict[str, Any] | None = settings
        shaped = "inputs" in settings and "outputs" in settings
        self._begin(Settings.of(**(settings if shaped else settings | {"reference": None})))

    @classmethod
    def resume(cls, settings: Settings, saved: bytes | None = None) -> Self:
        """A tracker that goes on from a `snapshot`, if there is one.

        Raises ValueError if that is damaged, or was taken under other model settings.
        """
        tracker = cls.__new__(cls)
        tracker._keywords, tracker.settings = None, settings
        with np.errstate(all="ignore"):
            tracker._stream = Stream(settings) if saved is None else snapshot.load(saved, settings)
        return tracker

    def snapshot(self) -> bytes:
        """All that the tracker has learned."""
        return snapshot.dump(self._stream)

    @property
    def samples(self) -> int:
        return self._stream.samples

    @property
    def position(self) -> int:
        """The number of the period that is being filled, from 0 at the stream's first sample."""
        return self._stream.framer.position

    @property
    def dropped_periods(self) -> int:
        return self._stream.dropped

    @property
    def periods(self) -> int:
        """Whole periods that were not dropped."""
        return self.position - self.dropped_periods

    @property
    def needed(self) -> int:
        """The samples that complete the next period. Nothing can happen sooner."""
        return self._stream.framer.period - self._stream.framer.filled

    @property
    def idle(self) -> int:
        """Periods since the present regime last had excitation."""
        regime = self._stream.regimes.get(self.regime)
        return regime.excitation.idle if regime else 0

    @property
    def regime(self) -> RegimeName | None:
        """The present one."""
        return self._stream.regime

    @property
    def regimes(self) -> list[RegimeName | None]:
        """Those that have been watched."""
        return list(self._stream.regimes)

    @property
    def alarms(self) -> list[Alarm]:
        """Those that are active, with their present words and values."""
        return list(self._stream.condition.alarms)

    @property
    def verdict(self) -> Verdict:
        """`health` and `reason` for the price of one."""
        return self._stream.condition.verdict

    @property
    def health(self) -> Health:
        return self.verdict.health

    @property
    def reason(self) -> str:
        """The health in a sentence."""
        return self.verdict.reason

    def latest(self, output: int = 0, regime: RegimeName | None = None) -> Quality | None:
        """The certificate as of now, in the present regime unless told; None before there are two periods."""
        channel = self._channel(output, regime)
        with np.errstate(all="ignore"), plain_interrupts():
            return channel.latest() if channel else None

    def held(self, output: int = 0, regime: RegimeName | None = None) -> int:
        """The periods that are in one window now."""
        channel = self._channel(output, regime)
        return len(channel.estimator.window) if channel else 0

    def published(self, output: int = 0, regime: RegimeName | None = None) -> Quality | None:
        """The certificate that `update` or `conclude` last returned, on which the health rests."""
        channel = self._channel(output, regime)
        return channel.published.quality if channel and channel.published else None

    def update(
        self, u: ArrayLike, y: ArrayLike, r: ArrayLike | None = None, regime: RegimeName | None = None
    ) -> list[Event]:
        """Take one sample, or several as (samples,) or (samples, channels). NaN marks a bad sample.

        `r` holds signals from outside the loop that move it. `regime` holds until the next is given.
        """
        stream = self._stream
        plain = r is None and regime is None and self._keywords is None
        if plain and isinstance(u, float) and isinstance(y, float) and stream.framer.hold_one(u, y):
            stream.samples += 1
            return []
        name = None if regime is None else _regime_name(regime)
        signals, stream = self._signals(u, y, r), self._stream
        events = [] if name is None or name == stream.regime else stream.enter(name)
        count = signals[0].shape[1]
        spinning = _spinning_blas(self.settings, count)
        try:
            for library in spinning:
                library.set_num_threads(1)
            with np.errstate(all="ignore"):
                for start in range(0, count, _CHUNK):
                    part = signals if count <= _CHUNK else [x[:, start : start + _CHUNK] for x in signals]
                    events += stream.update(np.concatenate(part))
        except SystemError:
            with plain_interrupts():  # entered only now, as it would cost every call a microsecond
                raise
        finally:
            for library, threads in spinning.items():
                library.set_num_threads(threads)
        return events

    def skip(self, samples: int, excused: bool = False) -> list[Event]:
        """Move past samples that were lost. An `excused` gap, whose cause is known, raises no alarm."""
        if samples < 0:
            raise ValueError(f"samples must be 0 or more, not {samples}")
        return self._stream.skip(samples, excused)

    def restart(self) -> list[Event]:
        """The source has restarted: find the phase again, let the plant settle, and keep the baseline."""
        self._stream.restart()
        return []

    def rebaseline(self) -> list[Event]:
        """Accept the plant and the probe as they are now: forget both, and return each alarm to normal.

        Of several regimes, that is the present one and each that has an alarm.
        """
        return self._stream.rebaseline()

    def conclude(self) -> list[Event]:
        """At the end of a record: a closing update for each output whose latest is not as of now."""
        with np.errstate(all="ignore"), plain_interrupts():
            return self._stream.conclude()

    def _begin(self, settings: Settings) -> None:
        self.settings, self._stream = settings, Stream(settings, self._watched)

    def _channel(self, output: int, regime: RegimeName | None) -> Channel | None:
        known = self._stream.regimes.get(self.regime if regime is None else regime)
        return known.channels.get(output) if known else None

    def _signals(self, u: ArrayLike, y: ArrayLike, r: ArrayLike | None) -> list[Array]:
        """Each as (channels, samples). The first samples settle the numbers of channels."""
        settings = self.settings
        signals = [_table("u", u, settings.inputs), _table("y", y, settings.outputs)]
        if r is not None:
            signals.append(_table("r", r, settings.instruments or 1))
        (inputs, count), (outputs, y_count) = signals[0].shape, signals[1].shape
        instruments, r_count = (0, count) if r is None else signals[2].shape
        if not count == y_count == r_count:
            signal, has = ("y", y_count) if y_count != count else ("r", r_count)
            raise ValueError(f"u has {count} samples but {signal} has {has}")
        found = (inputs, outputs, instruments)
        if self._keywords is not None and count:
            earlier = self._stream
            self._begin(Settings.of(**dict(zip(_CHANNELS, found, strict=True)) | self._keywords))
            self._keywords, settings, self._stream.regime = None, self.settings, earlier.regime
            self.skip(earlier.framer.position * settings.period + earlier.framer.filled, excused=True)
        wanted = (settings.inputs, settings.outputs, settings.instruments)
        if found != wanted and count:
            signal, has, needs = next(
                each for each in zip("uyr", found, wanted, strict=True) if each[1] != each[2]
            )
            raise ValueError(f"{signal} has {has} channels (columns), but the stream has {needs}")
        return signals


class _Certifier(Tracker):
    _watched = False


def certify(u: ArrayLike, y: ArrayLike, r: ArrayLike | None = None, **settings: Any) -> Quality:
    """Certify a recording of one output, on its latest power-of-two number of settled periods.

    The keywords are the stream settings; `window` is the most periods used. With `periodic = False` all
    blocks that carry information are used, up to that many. Raises `Uncertified`, with the cause, if
    the recording allows no certificate.

    >>> q = certify(u, y, period=4, order=3, offset=False, warmup=0, epsilon=0.70335)
    >>> q.theta, q.certificate.p_hat, q.region.contains(theta)
    """
    if (outputs := len(_table("y", y))) != 1:
        raise ValueError(f"y has {outputs} channels, but certify takes one output; pass each column in turn")
    tracker = _Certifier(**settings)
    tracker.update(u, y, r)
    tracker.conclude()
    stream = tracker._stream
    regime = stream.regimes.get(None)
    if obstacle := stream.losses.obstacle or (regime and regime.obstacle):
        raise Uncertified(obstacle)
    if quality := tracker.latest():
        return quality
    cause = stream.losses.cause or (regime and regime.why_no_model)
    raise Uncertified(
        cause or f"the recording holds {tracker.position} whole periods, and two settled ones are needed"
    )


def prepare() -> None:
    """Load the compiled loops now, and not with the first samples. The very first call compiles them."""
    # An input and a plant that both drift a little take every path.
    drifting = np.linspace(1, 1.01, 800)
    u = np.tile([1.0, -1.0, -1.0, 0.5], 200) * drifting
    certify(u, np.roll(u, 1) * drifting, period=4, order=1, warmup=0)
    certify(u[:200], np.roll(u, 1)[:200], periodic=False, order=1)


@cache
def _blas() -> list[LibController]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _spinning_blas(settings: Settings, samples: int) -> dict[LibController, int]:
    """The BLAS libraries, with their threads, that would start those only to leave them spinning.

    That happens on mid-sized products. threadpoolctl's own context takes longer than a whole period.
    """
    parameters = settings.parameters
    if parameters * max(samples, settings.window) <= 2**14 or parameters >= 256:
        return {}
    return {library: threads for library in _blas() if (threads := library.get_num_threads()) > 1}


def _regime_name(regime: object) -> RegimeName:
    name = regime.item() if isinstance(regime, np.generic) else regime
    if type(name) is int and abs(name) < 2**63:
        return name
    if isinstance(name, str) and name.isprintable() and len(name.encode()) <= _LONGEST_REGIME:
        return name
    raise ValueError(f"regime must be an integer, or up to {_LONGEST_REGIME} bytes of printable text")


def _table(name: str, values: ArrayLike, channels: int = 1) -> Array:
    """Channels × samples. Where there are several channels, a flat row of that many is one sample."""
    try:
        table = np.asarray(values)
        if table.dtype != _FLOAT:
            table = table.astype(float, casting="unsafe" if table.dtype == object else "same_kind")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers: {error}") from None
    if table.ndim > 2:
        raise ValueError(f"{name} must be (samples,) or (samples, channels), not {table.shape}")
    return table.T if table.ndim == 2 else table.reshape(channels if table.size == channels else 1, -1)
