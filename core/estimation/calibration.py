"""From a record of an input that need not repeat, all that its meter needs."""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import TINY, Array, energy, median
from ..excitation.framing import Fate, Periods, sound
from ..excitation.nominal import varies
from ..model.design import Design
from ..model.filters import filtered
from ..model.spectrum import radians, to_spectrum
from ..settings import Settings
from .whitening import Fitted, Predictor, Stretch, fit, least_squares, settled, settling_samples, whiten

_WILD = 10.0
"""A sample this many times the signal's whole range beyond it is left out of the fit."""
_IDLE = 0.025
"""A block with less than this share of a loud one's information is idle."""
_NEGLIGIBLE_SHARE = 0.01
"""Of all information, the quietest blocks may together take this share with them."""
_LOUD, _FEWEST_LOUD, _BY_CHANCE = 4.0, 6, 1.5
"""Distortion is judged on blocks with that many times the median information, if there are that many,
by their residual beyond that many times the usual."""
_GRID = 4
"""The spectrum is resolved over this many times the basis' memory."""
_FAINT = 1e-3
"""Bins below this share of the peak amplitude are left out."""


class Calibration(NamedTuple):
    design: Design
    whitener: Predictor
    instrument: Predictor
    x: Array
    noise: float
    """The usual energy of a block's residual."""
    least_information: float
    """A block with less is idle."""
    distortion: float
    """By what share of the usual noise a block's residual grows with each unit of information."""
    misfit_share: float
    """The share of the residual that the excitation predicts, by a longer filter or a nonlinear one."""
    may_rest: bool


class Evidence(NamedTuple):
    """How clearly a record shows each link, as a signal's energy over the variance of the noise."""

    instrument: float
    """From r to u."""
    response: float
    """From u to y."""


def stretches_of(settings: Settings, periods: Periods, output: int) -> list[Stretch]:
    """Those long enough for the filters to settle, with no bad or wild sample."""
    inputs, first_r = settings.inputs, settings.inputs + settings.outputs
    own = periods.samples[:, [*range(inputs), inputs + output, *range(first_r, periods.samples.shape[1])]]
    usable = sound(own).all(axis=1) & (periods.fates[:, output] < Fate.OUTLIER)
    if usable.any():
        usable &= np.all([_within_reach(own[:, signal], usable) for signal in range(inputs + 1)], axis=0)
    kept = periods._replace(samples=own).part(usable)
    signals = [kept.part(rows).signals() for rows in kept.stretches()]
    return [
        Stretch(*np.split(each, [inputs, inputs + 1]))
        for each in signals
        if each.shape[1] > settling_samples(settings)
    ]


def _within_reach(blocks: Array, usable: Array) -> Array:
    """For each block of a signal, whether it lies near the signal's range.

    A value that is held counts once, or a sensor that sticks at its error code would widen the range.
    """
    samples = blocks[usable].ravel()
    low, high = np.quantile(samples[np.diff(samples, prepend=np.nan) != 0], [0.01, 0.99])
    reach = _WILD * (high - low) if high > low else np.inf
    return np.asarray(((blocks >= low - reach) & (blocks <= high + reach)).all(axis=1))


def calibrate(settings: Settings, stretches: list[Stretch]) -> tuple[Calibration, Evidence, Fitted] | None:
    """None where the record holds too little to fit a model."""
    length = settings.period
    samples = sum(stretch.y.shape[1] - settling_samples(settings) for stretch in stretches)
    if samples < max(2 * length, 2 * settings.parameters):
        return None
    fitted = fit(settings, stretches)
    if not fitted.z.any():
        return None
    blocks = samples // length
    z, phi = (_in_blocks(terms, length) for terms in (fitted.regressors, fitted.measured_regressors))
    residuals = energy(_in_blocks(fitted.residual[None], length)[:, 0])
    noise = float(median(residuals))
    found = _design(settings, fitted, z, residuals / (noise + TINY))
    if not found:
        return None
    design, least_information, distortion = found
    ages = settled(settings, (np.arange(stretch.y.shape[1]) for stretch in stretches))[
        : blocks * length : length
    ]
    design = design.without_drowned(_drowning(design, z, phi, ages > settings.memory))
    response = float(energy(fitted.theta @ fitted.regressors) / (np.mean(fitted.residual**2) + TINY))
    y = settled(settings, (stretch.y[0] for stretch in stretches))[: blocks * length].reshape(blocks, length)
    calibration = Calibration(
        design,
        fitted.whitener,
        fitted.instrument,
        design.x_map @ fitted.theta,
        noise,
        least_information,
        distortion,
        _misfit_share(settings, stretches, fitted),
        may_rest=bool(varies(y).any() and not varies(y).all()) or response > 1e6 * samples,
    )
    return calibration, Evidence(fitted.instrument_strength, response), fitted


def _in_blocks(rows: Array, length: int) -> Array:
    """(blocks, rows, length)."""
    blocks = rows.shape[1] // length
    return rows[:, : blocks * length].reshape(len(rows), blocks, length).transpose(1, 0, 2)


def _design(
    settings: Settings, fitted: Fitted, z: Array, residuals: Array
) -> tuple[Design, float, float] | None:
    """Scaled to one usual block, with the least information and the distortion on that scale."""
    weights, (size, spectrum) = np.ones(len(z)), _spectrum(settings, fitted.z)
    for _ in range(2):
        weighted = (z * np.sqrt(weights)[:, None, None]).transpose(1, 0, 2).reshape(z.shape[1], -1)
        gram = weighted @ weighted.T
        if gram.max() < math.sqrt(TINY) or not spectrum.any():
            return None
        design = Design.from_gram(settings, gram, size, spectrum)
        information = energy(design.theta_map.T @ z).mean(axis=1) + TINY
        distortion = _distortion(information, residuals)
        weights = 1 / (1 + distortion * information)
    least = _least_information(information * weights, exact=settings.instruments > 0)
    usual = float(np.mean(information * weights, where=information * weights >= least))
    design = Design.from_gram(settings, gram * usual, size, spectrum)
    return design, least / usual, distortion * usual


def _distortion(information: Array, residuals: Array) -> float:
    """On a real plant the residual grows with the move. `residuals` are energies, in usual ones."""
    loud = information > _LOUD * median(information)
    loud &= information > _IDLE * (information @ information) / information.sum()
    if loud.sum() < _FEWEST_LOUD:
        return 0.0
    return max(float(np.median((residuals[loud] - _BY_CHANCE) / information[loud])), 0.0)


def _drowning(design: Design, z: Array, phi: Array, late: Array) -> Array:
    """As `Design.without_drowned` takes it. `late` marks the blocks in which no filter remembers its
    start."""
    z, phi = design.theta_map.T @ z, design.theta_map.T @ phi
    information = energy(z)
    from_noise: Array = ((z @ (phi - z).transpose(0, 2, 1)) ** 2).sum(axis=(0, 1)) / information.sum(axis=0)
    # A direction that only the filters' start excites is not excited at all.
    late_shares = information[late].sum(axis=0) / information.sum(axis=0)
    return np.where(late_shares < late_shares[0] / 2, np.inf, from_noise)


def _spectrum(settings: Settings, z: Array) -> tuple[int, Array]:
    """The period and the spectrum of a periodic input with the same power at each frequency as z."""
    inputs = settings.inputs
    size = settings.period if settings.periodic and inputs == 1 else _grid_size(settings)
    cross = _cross_spectra(z, size, tapered=not settings.periodic)
    # The bins take turns at the columns of a square root of the cross-spectra, which keeps the inputs apart.
    powers, axes = np.linalg.eigh(cross)
    bins = np.arange(len(cross))
    roots = (axes * np.sqrt(np.maximum(powers, 0))[:, None]) @ axes.conj().transpose(0, 2, 1)
    spectrum = np.ascontiguousarray(roots[bins, :, bins % inputs].T)
    spectrum[abs(spectrum) < _FAINT * abs(spectrum).max(axis=1, keepdims=True)] = 0
    if settings.offset:
        spectrum[:, 0] = 0
    if settings.integrating:
        spectrum *= 1 - np.exp(-1j * radians(size))
    return size, spectrum


def _least_information(information: Array, exact: bool) -> float:
    """Below this a block is idle. The small moves of an `exact` instrument are no noise, and may add up."""
    loud = float(information @ information / information.sum())
    ordered = np.sort(information)
    negligible = ordered[ordered.cumsum().searchsorted(_NEGLIGIBLE_SHARE * ordered.sum())]
    return min(_IDLE * loud, max(float(negligible), _IDLE**2 * loud)) if exact else _IDLE * loud


def _grid_size(settings: Settings) -> int:
    wanted = _GRID * settings.inputs * settings.memory
    if settings.periodic:
        return settings.period * -(-wanted // settings.period)
    return 1 << max(wanted - 1, 63).bit_length()


def _cross_spectra(z: Array, size: int, tapered: bool) -> Array:
    """(bins, inputs, inputs), by Welch's method. The tapers' squares add up to 1, so each sample counts
    once."""
    hop, taper = size, np.ones(size)
    if tapered:
        hop, taper = size // 2, np.sin(np.pi * (np.arange(size) + 0.5) / size)
        z = np.pad(z, [(0, 0), (hop, size)])
    elif z.shape[1] < size:
        z = np.pad(z, [(0, 0), (0, size - z.shape[1])])
    segments = np.lib.stride_tricks.sliding_window_view(z, size, axis=1)[:, ::hop]
    spectra = to_spectrum(segments * taper).transpose(2, 0, 1)
    result: Array = spectra @ spectra.conj().transpose(0, 2, 1)
    return result


def _misfit_share(settings: Settings, stretches: list[Stretch], fitted: Fitted) -> float:
    """How much of the residual a richer model of the excitation explains, beyond what chance would."""
    slow = max(1 - 8 / settings.memory, 0.5)
    outside = [stretch.r if len(stretch.r) else stretch.u for stretch in stretches]
    joined = np.concatenate(outside, axis=1)
    centre, size = joined.mean(axis=1, keepdims=True), joined.std(axis=1, keepdims=True) + TINY
    theta = fitted.theta.reshape(settings.inputs, -1)

    def features(signals: Array) -> Array:
        signals = (signals - centre) / size
        rows = []
        for signal, terms in zip(signals, np.resize(theta, (len(signals), settings.order)), strict=True):
            start = signal[0]
            lagged = start + filtered(signal - start, slow, 1, 1)[0] * (1 - slow)
            powers = np.array([signal**2, signal**3, signal * lagged, lagged**2, lagged**3])
            linear, *curved = whiten(settings, fitted.whitener, np.vstack([signal, powers]))
            rows += [
                filtered(linear, None, 4, 0),
                filtered(linear, slow, 8, 0),
                filtered(linear, slow**0.25, 4, 0),
            ]
            for row in curved:
                rows += [
                    row[None],
                    terms[None] @ filtered(row, settings.pole, settings.order, settings.delay),
                ]
        return np.concatenate(rows)

    rows, residual = settled(settings, map(features, outside)), fitted.residual
    if len(residual) < 4 * len(rows):
        return 0.0
    explained = float(energy(least_squares(rows, residual) @ rows) / (energy(residual) + TINY))
    chance = (len(rows) + 4 * math.sqrt(2 * len(rows))) / len(residual)
    return max(explained - chance, 0.0) / max(1 - chance, 0.5)
