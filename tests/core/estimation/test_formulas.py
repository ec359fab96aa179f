"""Each formula against a literal computation."""

from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import hadamard
from scipy.signal import dlsim, lfilter
from scipy.stats import binom

from firmon.core import Settings, Tracker, certify
from firmon.core.bounds.hadamard import transform
from firmon.core.bounds.response import frequency_response, step_response
from firmon.core.estimation.weighting import Weighting
from firmon.core.model.basis import state_space
from firmon.core.model.design import Design
from firmon.core.tracking import lessons
from support import literal

BASES = [
    {"basis": "fir"},
    {"basis": "laguerre", "pole": 0.7},
    {"basis": "laguerre", "pole": -0.4},
    {"basis": "kautz", "pole": (0.5, 0.6)},
]
PAPER_U = np.array([2.330, 1.254, 0.150, 0.703])


@pytest.mark.parametrize("bits", range(11))
def test_the_fast_transform_is_the_sylvester_matrix(bits):
    x = np.random.default_rng(bits).standard_normal((2**bits, 3))
    np.testing.assert_allclose(transform(x), hadamard(2**bits) @ x, atol=1e-10)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    basis=st.sampled_from(BASES),
    period=st.integers(12, 33),
    order=st.integers(1, 4),
    inputs=st.integers(1, 2),
    delay=st.integers(0, 3),
    offset=st.booleans(),
    chunk=st.integers(1, 200),
    seed=st.integers(0, 2**32),
)
def test_every_update_equals_equations_2_and_5(basis, period, order, inputs, delay, offset, chunk, seed):
    rng = np.random.default_rng(seed)
    u_period = rng.standard_normal((period, inputs)) + 1
    u = np.tile(u_period, (50, 1))
    y = np.tanh(np.roll(u[:, 0], 1)) + 0.3 * rng.standard_normal(len(u)) + 2
    model = basis | {"order": order, "delay": delay}
    tracker = Tracker(period=period, offset=offset, warmup=0, window=32, hop=9, epsilon=0.2, **model)
    chunks = [slice(k, k + chunk) for k in range(0, len(u), chunk)]
    # The equations count all lines alike. With `offset`, white noise too gets weights now and then.
    with patch.object(lessons, "weigh", return_value=Weighting(None, period)) if offset else nullcontext():
        events = [event for part in chunks for event in tracker.update(u[part], y[part])]
    updates = [event for event in events if event.kind == "quality"]

    assert [(q.period + 1, q.periods) for q in updates] == [
        (n, min(n, 32)) for n in (2, 4, 8, 16, 32, 41, 50)
    ]
    for q in updates:
        phi = literal.regressors(u_period, q.periods, **model)
        level = literal.without_ramps(y, period, min(q.period + 1, 32)) if offset else y
        window = level[(q.period + 1 - q.periods) * period : (q.period + 1) * period]
        centred = phi - offset * phi.mean(axis=1, keepdims=True)
        theta, flips = literal.estimate(centred, window), literal.flips(centred, window, q.periods)
        np.testing.assert_allclose(q.theta, theta, rtol=1e-7, atol=1e-9)
        np.testing.assert_allclose(q.flips, flips, rtol=1e-7, atol=1e-12)
        np.testing.assert_allclose(q.region.matrix(), centred @ centred.T, atol=1e-7 * len(window))
        assert q.certificate.p_hat == np.mean(flips >= 0.2)
        assert q.offset == pytest.approx(offset * np.mean(window - theta @ phi), abs=1e-7)


@pytest.mark.parametrize(("pole", "least", "most"), [(0.0, 0, 5), (0.95, 90, 100)])
def test_lines_are_weighed_under_a_wandering_load_and_seldom_under_white_noise(pole, least, most):
    period, weighed = 32, 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        u_period = rng.standard_normal((period, 1))
        u = np.tile(u_period[:, 0], 32)
        y = np.roll(u, 1) + lfilter([0.3], [1, -pole], rng.standard_normal(len(u)))
        plain = literal.estimate(
            literal.regressors(u_period - u_period.mean(), 32, 2), literal.without_ramps(y, period, 32)
        )
        weighed += not np.allclose(certify(u, y, period=period, order=2, warmup=0).theta, plain)
    assert least <= weighed <= most


def test_a_flip_is_a_quarter_of_the_distance_between_two_partial_estimates():
    y = np.tile([4.0, 6, -2, 6], 16) + np.random.default_rng(0).standard_normal(64)
    q = certify(np.tile(PAPER_U, 16), y, period=4, order=3, offset=False, warmup=0)
    phi = literal.regressors(PAPER_U, 16, 3)
    for beta, flip in zip(hadamard(16)[1:], q.flips, strict=True):
        plus = np.repeat(beta, 4) > 0
        apart = literal.estimate(phi[:, plus], y[plus]) - literal.estimate(phi[:, ~plus], y[~plus])
        assert flip == pytest.approx(apart @ phi @ phi.T @ apart / 4)


def test_the_papers_example_and_its_bounds():
    u = np.tile(PAPER_U, 512)
    clean = (0.9 * np.roll(u, 1) + 0.3 * np.roll(u, 2) + 0.6 * np.roll(u, 3)) ** 2
    model = {"period": 4, "order": 3, "offset": False, "warmup": 0, "epsilon": 0.70335}
    np.testing.assert_allclose(certify(u, clean, **model).theta, [2.02705, 0.93539, 0.79095], atol=1e-5)
    singular = Design.of(Settings.of(**model), PAPER_U).singular * np.sqrt(512)
    np.testing.assert_allclose(singular, [89.72, 50.88, 30.15], atol=0.01)

    found = certify(u, clean + 0.3 * np.random.default_rng(0).standard_normal(2048), **model).certificate
    assert 1 - np.exp(-2 * 511 * found.rho**2) == pytest.approx(0.95)
    assert found.p_bound == found.p_hat + found.rho
    assert binom.cdf(round(found.p_hat * 511), 511, found.p_bound_exact) == pytest.approx(0.05)


@pytest.mark.parametrize("offset", [True, False])
def test_fit_is_that_of_the_mean_period_and_the_residual_is_split(offset):
    rng = np.random.default_rng(0)
    u_period = rng.standard_normal(32) + 1
    phi = literal.regressors(u_period, 256, 3)
    phi -= offset * phi.mean(axis=1, keepdims=True)
    clean = np.tanh(np.roll(np.tile(u_period, 256), 1))
    y = clean + 0.2 * rng.standard_normal(len(clean))
    q = certify(np.tile(u_period, 256), y, period=32, order=3, offset=offset, warmup=0)

    mean = (literal.without_ramps(y, 32, 32) if offset else y).reshape(-1, 32).mean(axis=0)
    modelled = q.theta @ phi[:, :32] + offset * mean.mean()
    assert q.fit == pytest.approx(1 - np.linalg.norm(mean - modelled) / np.linalg.norm(mean - mean.mean()))
    shown = q.mean_period()
    np.testing.assert_allclose([shown.u[:, 0], shown.measured, shown.modelled], [u_period, mean, modelled])
    unexplained = clean - offset * clean.mean() - literal.estimate(phi, clean) @ phi
    assert q.misfit_rms == pytest.approx(np.sqrt(np.mean(unexplained**2)), rel=0.05)
    assert q.noise_rms == pytest.approx(0.2, rel=0.03)


@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize(("order", "delay"), [(1, 1), (5, 0), (4, 3)])
def test_responses_and_the_state_space_model_are_the_filters(basis, order, delay):
    model = Settings.of(period=8, order=order, delay=delay, inputs=2, **basis)
    theta = np.random.default_rng(order).standard_normal((2, order))
    for channel in (0, 1):
        step = theta[channel] @ literal.filtered(np.ones(400), order, delay=delay, **basis)
        np.testing.assert_allclose(step_response(model, theta, 400, channel), step, atol=1e-7)
        driven = dlsim((*state_space(model, theta), 1), np.tile(np.eye(2)[channel], (400, 1)))[1]
        np.testing.assert_allclose(driven[:, 0], step, atol=1e-9)
        bode = frequency_response(model, theta, np.fft.rfftfreq(400), channel)
        np.testing.assert_allclose(bode, np.fft.rfft(np.diff(step, prepend=0)), atol=1e-9)
