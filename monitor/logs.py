"""Logging whose rate no peer can raise."""

import logging
import time

log = logging.getLogger("firmon")

BURST = 20
SECONDS_PER_LINE = 2.0
SECONDS_BETWEEN_REPEATS = 60.0
MAX_LINE = 600


def log_to_stderr() -> None:
    """For a command that runs as a service."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(logging.INFO)


class Throttle:
    """Logs a burst of lines, then one every few seconds, and says how many it left out."""

    def __init__(self, level: int = logging.WARNING, repeats_after: float = SECONDS_BETWEEN_REPEATS) -> None:
        self._level, self._repeats_after = level, repeats_after
        self._credit, self._credited = float(BURST), time.monotonic()
        self._recent: dict[str, float] = {}
        self._left_out = 0

    def __call__(self, line: str, error: BaseException | None = None) -> None:
        now = time.monotonic()
        self._credit = min(self._credit + (now - self._credited) / SECONDS_PER_LINE, BURST)
        self._credited = now
        if self._credit < 1 or self._recent.get(line, now) > now:
            self._left_out += 1
            return
        self._credit -= 1
        self._recent = {old: until for old, until in self._recent.items() if until > now}
        self._recent[line] = now + self._repeats_after
        text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line[:MAX_LINE])
        note = f" ({self._left_out} more such lines were left out)" if self._left_out else ""
        log.log(self._level, "%s%s", text, note, exc_info=error)
        self._left_out = 0
