"""Lengths of time as people say and type them."""

import math
import re

MINUTE, HOUR, DAY, YEAR = 60, 3600, 86_400, 31_557_600
_UNITS = {
    "ns|nanos(econds?)?": 1e-9,
    "[uµμ]s(ec)?|micros(econds?)?": 1e-6,
    "ms(ec)?|millis(econds?)?": 1e-3,
    "s|secs?|[sS]econds?": 1.0,
    "mins?|minutes?": MINUTE,
    "h|hrs?|hours?": HOUR,
    "d|days?": DAY,
}
_COUNTED_UNIT = re.compile(r"(\d+(?:[.,]\d+)?) *([^\W\d]+) *")
_AMBIGUOUS = re.compile(r"(?<![\d.,])[1-9]\d{0,2},\d{3}(?!\d)")
"""Such as 1,200, whose comma may mark decimals or thousands."""


def seconds_in(unit: str) -> float | None:
    """None for a word that is no unit of time. A bare m is none: over a column it means metres."""
    return next((float(seconds) for name, seconds in _UNITS.items() if re.fullmatch(name, unit)), None)


def parse_duration(text: str) -> float | None:
    """The seconds in `90s`, `15m` or `1 h 30 min`; None for any other text."""
    total, text = 0.0, text.strip().lower()
    if not text or _COUNTED_UNIT.sub("", text) or _AMBIGUOUS.search(text):
        return None
    for count, unit in _COUNTED_UNIT.findall(text):
        if (seconds := MINUTE if unit == "m" else seconds_in(unit)) is None:
            return None
        total += float(count.replace(",", ".")) * seconds
    return total


def duration(seconds: float) -> str:
    """Such as "250 ms", "65 s", "2 min 30 s", "4 h 10 min", "3 days 4 h" or "171 days"."""
    if seconds < 0:
        return f"-{duration(-seconds)}"
    if not math.isfinite(seconds):
        return "an unknown time"
    if 0 < seconds < 1e-3:
        return f"{figures(seconds * 1e6)} µs"
    if 0 < seconds < 1:
        return f"{figures(seconds * 1e3)} ms"
    if seconds < 2 * MINUTE:
        return f"{figures(seconds)} s"
    if round(seconds) < HOUR:
        return _two_units(round(seconds), 60, "min", "s")
    if round(seconds / MINUTE) < 2 * DAY // MINUTE:
        return _two_units(round(seconds / MINUTE), 60, "h", "min")
    if seconds < 10 * DAY:
        return _two_units(round(seconds / HOUR), 24, "days", "h")
    if seconds < 2 * YEAR:
        return f"{seconds / DAY:.0f} days"
    return f"{figures(seconds / YEAR, 2)} years"


def span(samples: float, sample_rate: float | None) -> str:
    """That many samples as a duration, or as a count where the sample rate is not known."""
    if sample_rate:
        return duration(samples / sample_rate)
    count = figures(samples) if abs(samples) < 1000 else f"{samples:,.0f}"
    return f"{count} sample" if count == "1" else f"{count} samples"


def time_unit(time: float, sample_rate: float | None) -> tuple[str, float]:
    """One unit, and its size, for comparing times near this one: seconds, or samples without a rate."""
    if not sample_rate:
        return "samples", 1
    for unit, size, least in (("h", HOUR, 3 * HOUR), ("min", MINUTE, 5 * MINUTE), ("s", 1, 0.1)):
        if time >= least:
            return unit, size
    return "ms", 1e-3


def figures(number: float, digits: int = 3) -> str:
    """Rounded to significant digits, with an exponent only where it is very large or small."""
    return f"{float(f'{number:.{digits}g}'):,.9g}"


def percent(share: float, digits: int = 3) -> str:
    return f"{figures(100 * share, digits)} %"


def _two_units(count: int, per_larger: int, larger: str, smaller: str) -> str:
    whole, rest = divmod(count, per_larger)
    return f"{whole} {larger} {rest} {smaller}" if rest else f"{whole} {larger}"
