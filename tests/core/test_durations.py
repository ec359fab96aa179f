import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firmon.core.durations import duration, parse_duration, span

UNITS = {"µs": 1e-6, "ms": 1e-3, "s": 1, "min": 60, "h": 3600, "days": 86_400, "years": 31_557_600}


@pytest.mark.parametrize(
    ("seconds", "words"),
    [
        (0, "0 s"),
        (0.25, "250 ms"),
        (65.04, "65 s"),
        (150, "2 min 30 s"),
        (3599.7, "1 h"),
        (15_000, "4 h 10 min"),
        (172_790, "2 days"),
        (273_600, "3 days 4 h"),
        (14_745_599.97, "171 days"),
        (float("inf"), "an unknown time"),
    ],
)
def test_a_duration_reads_as_people_say_it(seconds, words):
    assert duration(seconds) == words


@settings(derandomize=True, deadline=None)
@given(st.floats(-6, 12))
def test_the_words_give_the_time_back(exponent):
    parts = re.findall(r"([\d,.]+) (\w+)", duration(10**exponent))
    total = sum(float(number.replace(",", "")) * UNITS[unit] for number, unit in parts)
    assert total == pytest.approx(10**exponent, rel=0.05)


def test_samples_are_counted_without_a_sample_rate():
    assert [span(1, None), span(12_345, None), span(600, 2.0)] == ["1 sample", "12,345 samples", "5 min"]


def test_a_typed_duration_is_read_whole_or_not_at_all():
    assert [parse_duration(text) for text in ("90s", "15m", " 1 h 30 min", "1,5 Days")] == [
        90,
        900,
        5400,
        129_600,
    ]
    assert {parse_duration(text) for text in ("", "10", "-5s", "1h30", "3 kg", "1e3s", "h", "1,200 s")} == {
        None
    }
