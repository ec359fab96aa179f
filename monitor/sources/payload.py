"""An MQTT payload as a reading: a bare number, or a JSON object with a value, a time and a quality."""

import json
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from .bridge import number

MAX_BYTES = 65_536
VALUE_KEYS = ("value", "val", "v")
TIME_KEYS = ("sourcetimestamp", "timestamp", "time", "ts", "t")
QUALITY_KEYS = ("quality", "statuscode", "status", "q")
GOOD = ("good", "true", "192")
"""0 is absent because it is Good in OPC UA and Bad in OPC DA."""


class PayloadError(ValueError):
    """The text names a kind of payload, and never quotes one."""


@dataclass(frozen=True)
class PayloadFormat:
    """Keys are in lower case, and match in any case; dots lead into nested objects."""

    value_keys: Sequence[str] = VALUE_KEYS
    time_keys: Sequence[str] = TIME_KEYS
    quality_keys: Sequence[str] = QUALITY_KEYS
    good: Collection[str] = GOOD

    def read(self, payload: bytes) -> tuple[float | None, float]:
        """The source time, if there is one, and the value, which is NaN if its quality is not good."""
        if len(payload) > MAX_BYTES:
            raise PayloadError(f"payloads over {MAX_BYTES} bytes")
        try:
            message = json.loads(payload)
        except (ValueError, RecursionError):
            message = payload  # "+1.5" and ".5" are numbers, though not to JSON
        if not isinstance(message, dict):
            return None, _value(message)
        values = _find(message, self.value_keys)
        if not values:
            raise PayloadError("payloads with no value (see --value-key)")
        times, qualities = _find(message, self.time_keys), _find(message, self.quality_keys)
        t = _unix_time(times[0]) if times and times[0] is not None else None
        if qualities and str(qualities[0]).lower() not in self.good:
            return t, math.nan
        return t, _value(values[0])


def _find(message: dict[str, Any], keys: Sequence[str]) -> list[Any]:
    """The value under the first of `keys` that is there, in a list; or an empty list."""
    for key in keys:
        found: list[Any] = [message]
        for part in key.split("."):
            found = [
                v for item in found if isinstance(item, dict) for k, v in item.items() if k.lower() == part
            ]
        if found:
            return found
    return []


def _value(value: Any) -> float:
    sample = number(value)
    if math.isnan(sample) and not isinstance(value, float | None):
        raise PayloadError("payloads whose value is no number")
    return sample


def _unix_time(stamp: Any) -> float:
    """From ISO 8601, or from seconds, milli-, micro- or nanoseconds, told apart by their size."""
    t = number(stamp)
    if not 0 <= t < 1e20:
        try:
            return datetime.fromisoformat(stamp).timestamp()
        except (TypeError, ValueError, OverflowError):
            raise PayloadError("payloads whose time is neither Unix time nor ISO 8601") from None
    while t >= 1e11:
        t /= 1000
    return t
