"""Run a tracker over a simulated plant, and compare events."""

import numpy as np
import pytest
from scipy.stats import binom

from firmon.core import Tracker


def track(plant, periods, **settings):
    tracker = Tracker(**plant.model | settings)
    return tracker, tracker.update(*plant.run(periods * plant.period))


def alarms(events, active=True):
    return [event for event in events if event.kind == "alarm" and event.active == active]


def names(events, active=True):
    return [alarm.name for alarm in alarms(events, active)]


def qualities(events):
    return [event for event in events if event.kind == "quality"]


def assert_rate_at_least(outcomes, rate):
    """Fails once in a thousand if the true rate is `rate`."""
    assert np.sum(outcomes) >= binom.ppf(0.001, len(outcomes), rate), f"{np.mean(outcomes):.3f} < {rate}"


def assert_same_events(found, expected):
    assert [(e.kind, e.output, e.period) for e in found] == [(e.kind, e.output, e.period) for e in expected]
    for one, other in zip(found, expected, strict=True):
        if one.kind == "alarm":
            assert (one.name, one.active, one.since_period) == (other.name, other.active, other.since_period)
            assert one.value == pytest.approx(other.value, rel=1e-6)
        else:
            assert (one.periods, one.certificate.p_hat) == (other.periods, other.certificate.p_hat)
            assert one.drift == pytest.approx(other.drift, abs=1e-8)
            np.testing.assert_allclose(one.theta, other.theta, rtol=1e-6, atol=1e-8)
            np.testing.assert_allclose(
                [one.region.radius2, one.fit, one.noise_rms],
                [other.region.radius2, other.fit, other.noise_rms],
                1e-6,
            )
