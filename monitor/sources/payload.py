"""An MQTT payload as readings: a bare value, or JSON with values, times and qualities."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple

from .tags import number

MAX_BYTES = 1 << 20
MAX_DEPTH = 16
VALUE_KEYS = ("value", "val", "v")
TIME_KEYS = ("sourcetimestamp", "timestamp", "time", "ts", "t")
QUALITY_KEYS = ("quality", "statuscode", "status", "q")
ID_KEYS = ("id", "tagname", "tag", "name")
GOOD = ("good", "true", "192")
"""0 is absent because it is Good in OPC UA and Bad in OPC DA."""

_POOR = re.compile("bad|uncertain|false")
_NOT_FINITE = re.compile(r'("(?>(?:\\.|[^"\\]++)*)"?)|[-+]?\b(?:nan|inf(?:inity)?)\b', re.IGNORECASE)
"""As C's printf writes it. The first alternative steps over strings."""
_DECODER = json.JSONDecoder(object_pairs_hook=lambda pairs: {key.lower(): value for key, value in pairs})

Scope = dict[str, Any]
"""A JSON object, with its keys in lower case."""


class PayloadError(ValueError):
    """The text names a kind of payload, and never quotes one."""


class Reading(NamedTuple):
    t: float | None
    """The source time, if there is one."""
    value: Any
    """None if its quality is not good."""


@dataclass(frozen=True)
class PayloadFormat:
    """Keys are in lower case, and match in any case; dots lead into nested objects."""

    value_keys: Sequence[str] = VALUE_KEYS
    time_keys: Sequence[str] = TIME_KEYS
    quality_keys: Sequence[str] = QUALITY_KEYS
    good: Collection[str] = GOOD

    def beside(self, keys: Collection[str]) -> "PayloadFormat":
        """For a topic whose tags have these keys. A temperature T or a flow Q is no time and no quality."""
        signals = {key.rpartition(".")[2] for key in keys}
        time_keys, quality_keys = (
            [k for k in some if k not in signals] for some in (self.time_keys, self.quality_keys)
        )
        return replace(self, time_keys=time_keys, quality_keys=quality_keys)


class Payload:
    """One message, from which the tags of its topic take their readings.

    A tag's key is a dotted path, the id of an item in an array, or "" for the payload as a whole.
    """

    def __init__(self, payload: bytes, keys: Collection[str], form: PayloadFormat) -> None:
        self._form, self._keys = form, keys
        self._found: dict[str, list[tuple[Any, list[Scope], str]]] = defaultdict(list)
        """For each key: what stands there, the objects around it from the nearest outwards, and its name."""
        self._fault, self._bare = "", False
        try:
            root = _parse(payload)
            self._bare = not isinstance(root, dict | list)
            self._walk(root, "", [], "")
        except PayloadError as error:
            self._fault = str(error)

    def readings(self, key: str) -> list[Reading]:
        """In the order of time. A key that is left out has none, as its value has not changed."""
        if self._fault or (key and self._bare):
            raise PayloadError(self._fault or "payloads that are no JSON object")
        readings = [self._reading(*place) for place in self._found.get(key, [])]
        if not key and not readings:
            raise PayloadError("payloads with no value (see TOPIC#KEY)")
        if len(readings) > 1:
            if any(reading.t is None for reading in readings):
                raise PayloadError("payloads with several values and no time for each")
            readings.sort(key=lambda reading: reading.t or 0.0)
        return readings

    def _walk(
        self, node: Any, path: str, around: list[Scope], name: str, depth: int = 0, in_array: bool = False
    ) -> None:
        if depth > MAX_DEPTH:
            raise PayloadError(f"payloads nested more than {MAX_DEPTH} deep")
        if isinstance(node, list):
            for item in node:
                self._walk(item, path, around, name, depth + 1, in_array=True)
            return
        identity = (
            next((str(node[key]).lower() for key in ID_KEYS if key in node), None)
            if isinstance(node, dict)
            else None
        )
        # An array's items that have ids are different signals, and only their ids reach them.
        if path in self._keys and not (identity and in_array):
            self._found[path].append((node, around, name))
        if isinstance(node, dict):
            if identity and identity in self._keys and (in_array or identity != path):
                self._found[identity].append((node, around, name))
            inner = [node, *around]
            for key, child in node.items():
                self._walk(child, f"{path}.{key}" if path else key, inner, key, depth + 1)

    def _reading(self, value: Any, around: list[Scope], name: str) -> Reading:
        form = self._form
        if isinstance(value, dict):
            values = list(_find(value, form.value_keys))
            if not values:
                raise PayloadError("payloads with no value (see TOPIC#KEY)")
            if len(values) > 1 and tuple(form.value_keys) != VALUE_KEYS:
                raise PayloadError("payloads with several of the --value-key (give each tag as TOPIC#KEY)")
            value, inner, name = values[0]
            around = inner + around

        quality_keys = [f"{name}_quality", *form.quality_keys]
        stamp = next((found for scope in around for found, _, _ in _find(scope, form.time_keys)), None)
        qualities = [str(found).lower() for scope in around for found, _, _ in _find(scope, quality_keys)]
        # The nearest quality must be good. A further one, such as a gateway's status, must not be poor.
        good = not qualities or qualities[0] in form.good
        good = good and not any(_POOR.match(quality) and quality not in form.good for quality in qualities)
        return Reading(None if stamp is None else _unix_time(stamp), value if good else None)


def _parse(payload: bytes) -> Any:
    if len(payload) > MAX_BYTES:
        raise PayloadError(f"payloads over {MAX_BYTES} bytes")
    text = payload.decode("utf-8-sig", "replace")
    if not text.lstrip().startswith(("{", "[", '"')):
        return None if text.strip().lower() in ("null", "nan") else text
    with suppress(ValueError, RecursionError):
        return _DECODER.decode(text)
    with suppress(ValueError, RecursionError):
        return _DECODER.decode(_NOT_FINITE.sub(lambda match: match[1] or "null", text))
    raise PayloadError("payloads that are broken JSON")


def _find(scope: Scope, keys: Sequence[str]) -> Iterator[tuple[Any, list[Scope], str]]:
    """What stands under each key that is there, with the objects around it and its own name."""
    for key in keys:
        if key in scope:
            yield scope[key], [scope], key
        elif "." in key:
            first, _, rest = key.partition(".")
            if isinstance(scope.get(first), dict):
                yield from (
                    (value, [*around, scope], name) for value, around, name in _find(scope[first], [rest])
                )


def _unix_time(stamp: Any) -> float:
    """From ISO 8601, or from seconds, milli-, micro- or nanoseconds, told apart by their size."""
    t = number(stamp)
    if not 0 <= t < 1e20:
        try:
            return datetime.fromisoformat(stamp).timestamp()
        except (TypeError, ValueError, OverflowError, OSError):
            raise PayloadError("payloads whose time is neither Unix time nor ISO 8601") from None
    while t >= 1e11:
        t /= 1000
    return t
