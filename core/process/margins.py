"""How far a loop is from instability, with bounds, and a PI tuning that keeps it far enough."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..arrays import TINY, Array
from ..systems.given import Controller, Pid
from .bounded import Bounded
from .element import ranked
from .fit import FITS
from .fitting import Fits

POINTS = 160
"""Frequencies in the excited band, and as many again outside it."""
BELOW = 100
"""How many times below the band the curve is extrapolated, for values that come without bounds."""
FIRST_BINS, BELOW_THE_GRID = 4, 8
"""An input that does not repeat is known at a grid of frequencies. If it has power in the first few, it goes
on below them, and a form that fits is trusted that many times lower."""
DIFFERENCE = 1e-6
INTERPOLATION = 5e-4
"""The share by which a margin may be off because the curve is taken at points."""
ADVISED_SENSITIVITY = 1.6
"""A tuning at the limit itself would raise the alarm at the first change, so the advice stays below this."""


@dataclass(frozen=True, slots=True)
class Margins:
    gain: Bounded = field(default_factory=Bounded)
    """The factor on the loop's gain that would make it unstable."""
    phase: Bounded = field(default_factory=Bounded)
    """In degrees."""
    sensitivity: Bounded = field(default_factory=Bounded)
    """Ms, the peak of 1/|1 + L|. An unstable loop has no value."""
    crossover: float | None = None
    """Where the loop's gain falls through 1, in Hz or cycles a sample."""
    certified: bool = False
    """The crossover lies in the excited band."""
    stable: bool | None = None
    """By the estimate."""
    note: str | None = None
    """Why bounds are missing."""
    _distance: tuple[float, float] = field(default=(math.nan, math.nan), repr=False)
    """The least from the curve to −1 in the excited band, negative if it is unstable; and its error."""

    def exceeds(self, limit: float, caution: float) -> bool:
        """Whether Ms is shown to be over `limit`, by `caution` times the error."""
        distance, error = self._distance
        return distance + caution * error < 1 / limit

    def words(self) -> list[tuple[str, str]]:
        """Each margin's name, and its value with its bounds."""
        return [
            ("gain margin", self.gain.words()),
            ("phase margin", self.phase.words("degrees")),
            ("peak sensitivity Ms", "unstable" if self.stable is False else self.sensitivity.words()),
        ]


class Nyquist(NamedTuple):
    """The loop's response L lies within `radius` of `response`, at every frequency of the excited band."""

    frequency: Array
    """In cycles per sample."""
    response: Array
    radius: Array


class Tuning(NamedTuple):
    kp: float
    ti: float
    sensitivity: float
    """The largest Ms that it gives for any plant in the band."""


class Curve(NamedTuple):
    """The plant from far below the excited band up to the Nyquist frequency."""

    frequency: Array
    response: Array
    changes: Array
    """Of the response, for each unit of x."""
    inside: slice


def margins(fits: Fits, controller: Controller) -> Margins:
    """Of a loop with one input and one output."""
    if fits.obstacle:
        return Margins(note=fits.obstacle)
    element, curve = fits.element, _curve(fits)
    rate = element.design.settings.sample_rate or 1
    control = controller.response(curve.frequency, 1 / rate)
    loop, changes = control * curve.response, control * curve.changes
    values, places = _measures(loop[None])[:, :, 0]
    inverse_gain, phase, distance = values
    inside = (curve.inside.start < places) & (places < curve.inside.stop - 1)
    inside |= (places >= len(loop) - 2) & (curve.inside.stop == len(loop))  # nothing lies above the band
    errors = np.full(3, math.nan)
    certified = bool(inside[1]) and element.spread is not None
    if certified:
        errors = _errors(fits, loop, changes, values)
    # Whatever lies outside the band, the curve comes this near to −1 inside it.
    nearest = abs(1 + loop[curve.inside]).min() if distance > 0 else distance
    seen = float(distance if inside[2] else nearest), float(errors[2])
    errors[~inside] = math.nan
    crossover = np.interp(places[1], np.arange(len(loop)), curve.frequency) * rate
    return Margins(
        gain=_reciprocal(inverse_gain, errors[0]),
        phase=Bounded.of(phase, phase - errors[1], phase + errors[1]),
        sensitivity=_reciprocal(distance, errors[2], sum(seen)),
        crossover=Bounded.of(crossover).value,
        certified=certified,
        stable=bool(distance > 0),
        note=_note(inside, element.spread is not None),
        _distance=seen,
    )


def nyquist(fits: Fits, controller: Controller) -> Nyquist | None:
    if fits.obstacle:
        return None
    frequency, response, radius = _band(fits, _curve(fits))
    control = controller.response(frequency, fits.element.design.settings.scan)
    return Nyquist(frequency, control * response, abs(control) * radius)


def advise(fits: Fits, limit: float) -> Tuning | None:
    """The PI that rejects a load best while Ms stays within `limit` for every plant in the band.

    That is the one with the greatest kp/ti. None if no such loop has its crossover and its peak in the band.
    """
    if fits.obstacle or fits.element.spread is None:
        return None
    curve = _curve(fits)
    frequency, response, radius = _band(fits, curve)
    scan = fits.element.design.settings.scan
    sign = math.copysign(1, fits.best.form.gain)
    sizes = abs(response) + TINY
    every_gain = sign * np.geomspace(0.05 / sizes.max(), 1 / sizes.min(), 120)
    best = None
    for ti in scan * np.geomspace(0.2 / frequency[-1], 5 / frequency[0], 60) / (2 * np.pi):
        unit = Pid(kp=1.0, ti=float(ti)).response(curve.frequency, scan)
        loop, doubt = unit[curve.inside] * response, abs(unit[curve.inside]) * radius
        # The crossover must lie in the band, and above it the loop's gain must be too small to matter.
        wanted = (abs(every_gain * loop[0]) > 1) & (1 - abs(every_gain * loop[-1]) >= 1 / limit)
        if best:
            wanted &= abs(every_gain) / ti > abs(best.kp) / best.ti
        gains = every_gain[wanted]
        nearest = (abs(1 + np.outer(gains, loop)) - np.outer(abs(gains), doubt)).min(axis=1)
        clear = nearest >= 1 / min(limit, ADVISED_SENSITIVITY)
        # Stability is lost only by passing through −1, so the greatest of each run of gains speaks for it.
        for index in np.flatnonzero(clear & ~np.append(clear[1:], False))[::-1]:
            if _is_stable(gains[index] * unit * curve.response[None])[0]:
                best = Tuning(float(gains[index]), float(ti), float(1 / nearest[index]))
                break
    return best


def _curve(fits: Fits) -> Curve:
    """Outside the band, the form continues the estimate from the band's edge."""
    fit, (low, high) = fits.best, fits.element.band
    design = fits.element.design
    if not design.settings.periodic and low * design.period <= FIRST_BINS and fit.share >= FITS:
        low /= BELOW_THE_GRID
    below = np.geomspace(low / BELOW, low, POINTS // 2, endpoint=False)
    above = np.geomspace(high, 0.5, POINTS // 2 + 1)[1:] if high < 0.45 else np.empty(0)
    frequency = np.r_[below, np.geomspace(low, high, POINTS), above]
    inside = slice(len(below), len(below) + POINTS)
    response, changes = fit.response(frequency[inside])
    edge = np.clip(np.arange(len(frequency)), inside.start, inside.stop - 1)
    form = fit.form.response(frequency)
    onwards = form / (form[edge] + TINY)
    edge -= inside.start
    return Curve(frequency, response[edge] * onwards, changes[:, edge] * onwards, inside)


def _band(fits: Fits, curve: Curve) -> tuple[Array, Array, Array]:
    """The plant's response in the excited band, and radii that all hold together."""
    frequency, response, changes, inside = curve
    spread = fits.element.spread
    radius = np.full(POINTS, np.inf) if spread is None else spread.band(changes[:, inside].T)
    return frequency[inside], response[inside], radius + _unmodelled(fits) * abs(response[inside])


def _unmodelled(fits: Fits) -> float:
    """The share of the response that may lie outside both the basis and the form."""
    fit = fits.best
    outside_basis = 1 - fits.element.basis_fit
    return outside_basis if fit.share < FITS else outside_basis * (1 - fit.share) / (1 - FITS)


def _errors(fits: Fits, loop: Array, changes: Array, values: Array) -> Array:
    """Bounds on the errors of the three measures: by their slopes, or if more by the flips themselves."""
    spread, step = fits.element.spread, DIFFERENCE * fits.element.size
    assert spread is not None
    slopes = np.nan_to_num(_measures(loop + step * changes)[0] - values[:, None]) / step
    moves = np.nan_to_num(abs(_measures(loop + spread.flips.T @ changes)[0] - values[:, None]), nan=np.inf)
    noise = np.maximum(spread.each(slopes), [ranked(spread, row) for row in moves])
    scales = np.array([values[0], math.degrees(1), 1])  # of each measure, for a relative error of L
    result: Array = noise + (INTERPOLATION + _unmodelled(fits)) * scales
    return result


def _measures(loops: Array) -> Array:
    """For each row, three measures that are near linear in L, and where along the row each is found.

    They are 1/(gain margin), the phase margin, and the least distance to −1, negative for an unstable loop.
    """
    rows, points = np.arange(len(loops)), np.arange(loops.shape[1] - 1)
    sizes, phases = np.log(abs(loops) + TINY), _phases(loops)

    def crossings(falling: Array, other: Array) -> tuple[Array, Array]:
        """Wherever `falling` goes down through 0: `other` there, and the place."""
        through = (falling[:, :-1] > 0) & (falling[:, 1:] <= 0)
        share = np.where(through, falling[:, :-1] / (TINY - np.diff(falling)), np.nan)
        return other[:, :-1] + share * np.diff(other), points + share

    def least(values: Array, places: Array) -> tuple[Array, Array]:
        index = np.where(np.isnan(values), np.inf, values).argmin(axis=1)
        return values[rows, index], places[rows, index]

    # At the Nyquist frequency a response is real, so the phase may end on −180° itself.
    log_margin, phase_crossover = least(*crossings(phases + np.pi - 1e-9, -sizes))
    phase, gain_crossover = least(*crossings(sizes, np.degrees(phases + np.pi)))
    distances = abs(1 + loops)
    distance = np.where(_is_stable(loops), 1, -1) * _least_between_points(distances)
    values = np.exp(-log_margin), phase, distance
    return np.array([values, (phase_crossover, gain_crossover, distances.argmin(axis=1))])


def _least_between_points(values: Array) -> Array:
    """The least of each row of distances, by a parabola through the squares around its lowest point."""
    lowest = values.argmin(axis=1)
    around = np.clip(lowest[:, None] + [-1, 0, 1], 0, values.shape[1] - 1)
    left, middle, right = np.take_along_axis(values, around, axis=1).T ** 2
    dip = np.where(
        np.ptp(around, axis=1) == 2, (right - left) ** 2 / (8 * (left - 2 * middle + right) + TINY), 0
    )
    result: Array = np.sqrt(np.maximum(middle - dip, 0))
    return result


def _phases(curves: Array) -> Array:
    """Unwrapped. A loop starts between 0° and −180°, so a start near +90° is one of the wrong sign."""
    turns = curves.copy()
    turns[:, 1:] *= curves[:, :-1].conj()
    steps = np.angle(turns)
    steps[steps[:, 0] > np.pi / 4, 0] -= 2 * np.pi
    return steps.cumsum(axis=1)


def _is_stable(loops: Array) -> Array:
    """Nyquist's criterion for a plant that is stable or integrates: 1 + L has not gone round the origin."""
    result: Array = abs(_phases(1 + loops)[:, -1]) < np.pi / 2
    return result


def _reciprocal(value: float, error: float, most: float | None = None) -> Bounded:
    """Of a positive measure, which is within `error` of `value`, or at most `most`."""
    sides = value, value + error if most is None else most, value - error
    return Bounded.of(*(1 / side if side > 0 else math.nan for side in sides))


def _note(inside: Array, noise_is_known: bool) -> str | None:
    if not inside[1]:
        return "the margins are not certified: the loop's crossover lies outside the excited band"
    if not noise_is_known:
        return "the margins are not certified: the data does not bound the model"
    if not inside[2]:
        return "the sensitivity peaks above the excited band, so Ms has no upper bound"
    return (
        None
        if inside[0]
        else "the phase does not reach −180° in the excited band: the gain margin has no bounds"
    )
