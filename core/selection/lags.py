"""Most process plants are a dead time and one or two lags. Where that fits, let it choose the structure.

Four numbers are far surer than a basis model's, so they tell an integrator from a slow lag, and give the
response outside the input's band. The basis is then the smallest that holds that response to within the
noise, its static gain included, which the best fit to noisy lines seldom does.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from ..arrays import TINY, Array, energy
from ..model.spectrum import flat
from ..process.descent import descend
from ..process.forms import DEAD_TIME, LOG_LAG, Form, two_lags, unit_response
from .scoring import NEGLIGIBLE, Candidate, Lines
from .search import Ranking, most_terms, rounded_pole

_MOST_CHANNELS = 4
_LEAST_DIMENSIONS = 8
"""For each input: twice the form's parameters, so that it can fail to fit."""
_STRONG = 1e-3
"""Of the strongest line's power. Weaker lines may be only the distortion of a sine."""
_PARAMETERS = 4
_ABOUT_AS_WELL = 1.2
"""Times the energy that the basis leaves. Its slow terms can always fit some of the loads."""
_FINITE_LAG = 5.0
"""A lag is told from an integrator if it explains this many times the noise in one dimension more."""
_BEYOND_THE_CORNER = 4.0
"""Or if the slowest lines lie at less than this many times its corner frequency."""
_ENDLESS = 3.0
"""A lag of this many times the slowest time that the lines tell is an integrator in any case."""
_CHANGED_LAG, _CHANGED_DEAD_TIME = math.log(1.2), 0.05
"""The basis must also hold a plant that is this much slower, or it would suit only the noise of this fit."""
_MOST_TERMS = 12
_TERMS_FOR_THREE_LAGS, _RICH_RECORD = 8, 24
"""A third lag that the terms cannot show would misplace the static gain, by up to a quarter. So there are
that many, where the record would bear this many."""
_CLEAR_SECOND_LAG = 1.5
"""A damping: that of two lags of which one is seven times the other."""
_SPAN = 0.9
"""A probe determines terms that span up to this share of its period. Several inputs share its lines."""
_SETTLING = 2.5
"""The terms must span this many of the slowest lag, even where faster ones would suit a dead time better."""
_BIAS = 1.25
"""What the basis may miss of the response, in standard deviations. A band reaches two or three."""
_STATIC_BIAS = 0.05
"""And of the static gain, as a share of it."""
_SEEN = 0.995
"""The response matters up to the line by which the output has this share of its energy, noise apart."""


@dataclass(frozen=True)
class Lagged:
    """One output's forms, one for each input, and the energy that they leave."""

    lines: Lines
    forms: Sequence[Form]
    left: float

    @property
    def noise(self) -> float:
        """In one dimension, the misfit included."""
        return (self.left + NEGLIGIBLE**2) / self.lines.dimensions

    @property
    def is_lag_dominant(self) -> bool:
        """Even on the slowest lines that tell much, the plant is all but an integrator."""
        corner = 2 * math.pi * self.lines.slowest_frequency * min(form.slowest for form in self.forms)
        return corner > _BEYOND_THE_CORNER


def fit_lags(parts: Sequence[Lines], ranking: Ranking, known: Mapping[str, Any]) -> list[Lagged] | None:
    """For each output of each part; None unless they fit about as well as the best basis model."""
    fits = []
    for part in parts:
        if max(len(part.u), len(part.y)) > _MOST_CHANNELS or not part.settings.offset:
            return None
        if 2 * _strong_lines(part) < _LEAST_DIMENSIONS * len(part.u):
            return None
        best = ranking.candidates[0]
        rivals = (part.integrated() if ranking.integrating else part).left_by(best)
        for output, rival in enumerate(rivals):
            lines = part.of_output(output)
            plain = _fitted(lines, _starts(lines, integrating=False), integrating=False)
            faster = [[f.dead_time, math.log(two_lags(f.lag, f.damping)[1])] for f in plain.forms]
            pair = plain, _fitted(lines, [*_starts(lines, integrating=True), *faster], integrating=True)
            saved = math.exp(lines.price * (best.order + 2 - _PARAMETERS))
            allowed = (rival + lines.floor[0]) * max(saved, _ABOUT_AS_WELL)
            if min(fit.left for fit in pair) + lines.floor[0] > allowed:
                return None
            fits.append(pair)
    integrating = known.get("integrating", all(_integrates(*pair) for pair in fits))
    return [integrated if integrating else plain for plain, integrated in fits]


def structure_for(fits: Sequence[Lagged], noise_share: float, known: Mapping[str, Any]) -> Ranking:
    """`noise_share` is the variance that a certificate will have, as a share of that of the lines."""
    forms = [form for fit in fits for form in fit.forms]
    most = min(_MOST_TERMS, *(most_terms(fit.lines) for fit in fits))
    has_two = any(not form.integrating and form.damping < _CLEAR_SECOND_LAG for form in forms)
    least = min(max(terms_for_three_lags(fits[0].lines) if has_two else fits[0].lines.least_terms, 3), most)
    orders = range(known["order"], known["order"] + 1) if "order" in known else range(least, most + 1)
    poles = [known["pole"]] if "pole" in known else _poles(forms)
    delays = [known["delay"]] if "delay" in known else _delays(forms, fits[0].lines.least_delay)
    targets = [_Target.of(fit, noise_share) for fit in fits]
    tried = []
    for pole, delay in product(poles, delays):
        biases = np.max([target.biases(pole, delay, orders[-1]) for target in targets], axis=0)
        tried += [
            Candidate(float(biases[order - 1]), "laguerre", pole, delay, order, math.nan) for order in orders
        ]
    if (settings := fits[0].lines.settings).periodic:
        longest = _SPAN * settings.period / settings.inputs
        tried = [each for each in tried if _span(each) <= longest] or tried
    shortest = _SETTLING * max(form.slowest for form in forms)
    tried = [each for each in tried if _span(each) >= shortest] or tried
    enough = max(_BIAS, 1.2 * min(tried).score)
    best = min((each for each in tried if each.score <= enough), key=lambda each: (each.order, each.score))
    return Ranking((best,), forms[0].integrating)


def terms_for_three_lags(lines: Lines) -> int:
    """The least order for a plant that may have so many."""
    is_wanted = lines.settings.process and most_terms(lines) >= _RICH_RECORD
    return _TERMS_FOR_THREE_LAGS if is_wanted else lines.least_terms


def _strong_lines(lines: Lines) -> int:
    power = (abs(lines.u) ** 2).sum(axis=0)
    return int((power > _STRONG * power.max()).sum())


def _fitted(lines: Lines, shapes_to_try: Iterable[list[float]], integrating: bool) -> Lagged:
    """An integrator takes the place of the slower lag."""
    moving, inputs = lines.frequency > 0, len(lines.u)
    frequency, u, y = (
        lines.frequency[moving],
        lines.u[:, moving],
        flat(np.ascontiguousarray(lines.y[0, moving])),
    )

    def outputs(shapes: Array) -> Array:
        return flat(np.ascontiguousarray(unit_response(shapes, frequency, integrating) * u))

    def gains(rows: Array) -> Array:
        normal = rows @ rows.swapaxes(-1, -2) + TINY * np.eye(inputs)
        result: Array = (np.linalg.pinv(normal, hermitian=True) @ (rows @ y)[..., None])[..., 0]
        return result

    def residuals(shapes: Array) -> Array:
        rows = outputs(shapes.reshape(len(shapes), inputs, -1))
        result: Array = y - (gains(rows)[..., None] * rows).sum(axis=1)
        return result

    starts = np.array(list(shapes_to_try))
    rows = outputs(starts[:, None])
    start = starts[((rows @ y) ** 2 / (energy(rows) + TINY)).argmax(axis=0)]
    for input in [*range(inputs)] * 2 if inputs > 1 else ():  # inputs that move together mislead that guess
        varied = np.repeat(start[None], len(starts), axis=0)
        varied[:, input] = starts
        start = varied[energy(residuals(varied.reshape(len(starts), -1))).argmin()]
    sides = [0, math.log(0.05), 0], [0.75 * lines.length, math.log(10 * lines.length), math.log(100)]
    low, high = (np.tile(side[: start.shape[1]], inputs) for side in sides)
    shapes = descend(residuals, np.clip(start.reshape(1, -1), low, high), low, high)[0].reshape(inputs, -1)
    forms = [
        Form(float(gain), shape, integrating)
        for gain, shape in zip(gains(outputs(shapes)), shapes, strict=True)
    ]
    return Lagged(lines, forms, float(energy(residuals(shapes.reshape(1, -1))[0])))


def _starts(lines: Lines, integrating: bool) -> Iterator[list[float]]:
    dead_times = {round(share * lag) for lag in lines.lags for share in (0, 0.15, 0.3, 0.5, 0.75, 0.9, 1)}
    if len(lines.u) > 1:  # the lags tell only of the strongest input
        dead_times |= {round(share * (max(lines.lags) + 1)) for share in (1.5, 2.2, 3.3, 5)}
    for dead_time, main in product(dead_times, np.geomspace(0.5, lines.length, 8)):
        if integrating:
            yield [dead_time, math.log(main / 2)]
        else:
            yield from (
                [dead_time, math.log(main / ratio), math.log((ratio + 1 / ratio) / 2)] for ratio in (2, 6)
            )


def _integrates(plain: Lagged, integrated: Lagged) -> bool:
    if min(form.slowest for form in plain.forms) > _ENDLESS * plain.lines.length:
        return True
    return integrated.left - plain.left < _FINITE_LAG * plain.noise and plain.is_lag_dominant


def _span(candidate: Candidate) -> float:
    """The samples that a slow wave takes to pass through all its Laguerre terms."""
    pole = float(np.max(candidate.pole or 0.0))
    return candidate.order * (1 + pole) / (1 - pole)


def _poles(forms: Sequence[Form]) -> list[float]:
    slowest = max(form.slowest for form in forms)
    return list(
        dict.fromkeys(rounded_pole(-1 / lag).real for lag in np.geomspace(slowest / 12, 1.2 * slowest, 14))
    )


def _delays(forms: Sequence[Form], least: int) -> list[int]:
    """No basis can hold what comes before its delay, so that lies at or before the first dead time."""
    first = min(form.dead_time for form in forms)
    return list(dict.fromkeys(max(int(share * first + 0.2) + 1, least) for share in (1, 0.9)))


@dataclass(frozen=True)
class _Target:
    """A form's answers with no noise, and its responses at the frequencies that matter."""

    lines: Lines
    """Its outputs are the answer of the form, and that of a slower one."""
    frequency: Array
    responses: Array
    """As (the two forms, inputs, frequencies), without any integrator."""
    variance: float

    @classmethod
    def of(cls, fit: Lagged, noise_share: float) -> "_Target":
        lines, integrating = fit.lines, fit.forms[0].integrating
        lines = lines.integrated() if integrating else lines
        shapes = np.array([[form.shape for form in fit.forms]] * 2)
        shapes[1, :, LOG_LAG] += _CHANGED_LAG
        shapes[1, :, DEAD_TIME] += [_CHANGED_DEAD_TIME * min(f.dead_time, f.slowest) for f in fit.forms]

        def responses(frequency: Array) -> Array:
            whole = unit_response(shapes, frequency, integrating)
            return whole * (1 - np.exp(-2j * np.pi * frequency)) if integrating else whole

        answers = responses(np.maximum(lines.frequency, 1e-9)) * lines.u
        gains = np.linalg.lstsq(flat(np.ascontiguousarray(answers[0])).T, flat(lines.y)[0])[0][:, None]
        y = np.ascontiguousarray((gains * answers).sum(axis=1))
        energies = (abs(y[0]) ** 2).cumsum()
        highest = lines.frequency[np.argmax(energies >= _SEEN * energies[-1])]
        frequency = np.append(1e-9, np.geomspace(highest / 300, highest, 40))
        variance = fit.noise * noise_share
        return cls(replace(lines, y=y), frequency, gains * responses(frequency), variance)

    def biases(self, pole: Any, delay: int, most: int) -> Array:
        """For each order, the most that the best model misses, in standard deviations of its estimate."""
        estimates, variances = self.lines.estimates("laguerre", pole, delay, most, self.frequency)
        allowed = np.sqrt(self.variance * variances[:, None] + abs(NEGLIGIBLE * self.responses) ** 2 + TINY)
        # A static gain that is far off is no sounder for being uncertain.
        allowed[..., 0] = np.minimum(
            allowed[..., 0], _STATIC_BIAS * abs(self.responses[..., 0]) / _BIAS + TINY
        )
        result: Array = (abs(estimates - self.responses) / allowed).max(axis=(1, 2, 3))
        return result
