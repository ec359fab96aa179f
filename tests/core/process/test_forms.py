import control
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from firmon.core.process.bounded import Bounded
from firmon.core.process.forms import Form
from firmon.core.systems.sampling import Rational

FREQUENCIES = np.geomspace(1e-3, 0.5, 30)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.tuples(st.integers(0, 20), st.floats(-1, 4), st.floats(-3, 2), st.sampled_from([-2, 0.1, 1.5])),
    st.integers(2, 5),
    st.booleans(),
)
@example((3, 1.0, 0.0, 0.1), 5, False)
def test_each_form_is_sampled_as_python_control_samples_it(shape, parameters, integrating):
    three_lags = [*shape[:3], 0, np.e]
    form = Form(-1.7, np.array(three_lags if parameters == 5 else shape[:parameters], float), integrating)
    z = np.exp(2j * np.pi * FREQUENCIES)
    expected = control.c2d(control.ss(control.tf(*form.polynomials())), 1)(z) / z ** shape[0]
    np.testing.assert_allclose(form.response(FREQUENCIES), expected, rtol=1e-4, atol=1e-9)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.tuples(st.floats(0, 9), st.floats(-1, 4), st.floats(-3, 2), st.floats(-2, 2)), st.booleans())
def test_the_closed_form_the_state_space_and_the_step_agree_at_any_dead_time(shape, integrating):
    form = Form(0.8, np.array(shape), integrating)
    rational = Rational.of(*form.polynomials(), form.dead_time)
    system = control.ss(*rational.state_space(), 1)
    for response in (rational.response(FREQUENCIES), system(np.exp(2j * np.pi * FREQUENCIES))):
        np.testing.assert_allclose(response, form.response(FREQUENCIES), rtol=1e-4, atol=1e-9)
    np.testing.assert_allclose(
        rational.step(40), control.step_response(system, np.arange(40)).outputs, atol=1e-9
    )


@pytest.mark.parametrize(
    ("bounded", "words"),
    [
        (Bounded(1.4993, 1.4971, 1.5015), "1.499 s (1.497 to 1.502)"),
        (Bounded(65.04, 51.26, None), "65.0 s (at least 51.2)"),
        (Bounded(-1234.0), "-1,230 s (no bound)"),
        (Bounded(0.0, 0.0, 0.016), "0.00 s (0.00 to 0.02)"),
        (Bounded(), "unknown"),
    ],
)
def test_bounds_are_rounded_outwards(bounded, words):
    assert bounded.words("s") == words
