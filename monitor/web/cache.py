"""Work shared between clients. The server runs under the same interpreter lock as ingestion."""

import threading
import time
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Cache(Generic[T]):
    """Keeps each result for as long as it takes for making it to cost only `share` of a core.

    So cheap results are always fresh, and no result is older than `longest` seconds.
    """

    def __init__(self, share: float, longest: float) -> None:
        self._share = share
        self._longest = longest
        self._lock = threading.Lock()
        self._kept: dict[Hashable, tuple[float, T]] = {}

    def get(self, make: Callable[[], T], key: Hashable = None) -> T:
        with self._lock:
            now = time.monotonic()
            self._kept = {other: entry for other, entry in self._kept.items() if entry[0] > now}
            if key not in self._kept:
                before = time.thread_time()
                result = make()
                life = min((time.thread_time() - before) / self._share, self._longest)
                self._kept[key] = (time.monotonic() + life, result)
            return self._kept[key][1]

    def clear(self) -> None:
        with self._lock:
            self._kept.clear()
