import json
from contextlib import suppress
from math import nan

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firmon.monitor.sources.payload import PayloadError, PayloadFormat

T = 1_800_000_000.25


@pytest.mark.parametrize(
    ("payload", "t", "value"),
    [
        (b" 21.5\n", None, 21.5),
        (b"+.5", None, 0.5),
        (b"true", None, 1),
        (b"null", None, nan),
        (b"NaN", None, nan),
        (b'{"value": "7", "timestamp": 1800000000.25}', T, 7),
        (b'{"id": "x", "v": 7, "q": true, "t": 1800000000250}', T, 7),
        (b'{"val": 7, "ts": 1800000000250000000, "quality": 192}', T, 7),
        (b'{"Value": 7, "SourceTimestamp": "2027-01-15T08:00:00.25Z", "StatusCode": "Good"}', T, 7),
        (b'{"value": 7, "time": "2027-01-15T09:00:00.250+01:00", "quality": "Bad"}', T, nan),
        (b'{"value": 7, "quality": 0}', None, nan),
    ],
)
def test_usual_payloads(payload, t, value):
    assert PayloadFormat().read(payload) == pytest.approx((t, value), abs=1e-6, nan_ok=True)


def test_other_keys_and_qualities():
    payloads = PayloadFormat(["data.pv"], ["at"], ["data.code"], ["0"])
    assert payloads.read(b'{"at": 5, "Data": {"PV": 7, "code": 0}}') == (5, 7)


@pytest.mark.parametrize(
    "payload",
    [b"", b"offline", b"1,5", b"[1, 2]", b"{}", b'{"v": 1, "t": "noon"}', b"[" * 5000, b"1" * 70_000],
)
def test_what_is_no_reading_is_refused(payload):
    with pytest.raises(PayloadError):
        PayloadFormat().read(payload)


ANYTHING = st.none() | st.floats() | st.integers() | st.text() | st.lists(st.integers()) | st.just(10**400)


@settings(derandomize=True, deadline=None)
@given(st.binary() | st.dictionaries(st.sampled_from("vtq"), ANYTHING).map(lambda m: json.dumps(m).encode()))
def test_any_payload_gives_a_usable_reading_or_a_refusal(payload):
    with suppress(PayloadError):
        t, value = PayloadFormat().read(payload)
        assert t is None or abs(t) < 1e12
        assert abs(value) != float("inf")
