"""A controller, a deployed model and lists of regimes, as users type them or keep them in files."""

import json
import os
import re
import tomllib
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from firmon.core.durations import parse_duration
from firmon.core.systems.given import MOST_STEP_SAMPLES

from ..config.toml import read_toml
from ..errors import InputError
from ..protocol.regimes import regime_label
from ..recordings.files.numbers import read_numbers
from ..recordings.steps import read_step_response

ALIASES = {
    "controller": {"kc": "kp", "k": "kp", "gain": "kp", "tn": "ti", "tv": "td"},
    "reference": {
        "k": "gain",
        "kp": "gain",
        "tau": "time_constant",
        "lag": "time_constant",
        "t": "time_constant",
    }
    | {"theta": "dead_time", "deadtime": "dead_time", "delay": "dead_time", "l": "dead_time"},
}
_FORMS = {
    "controller": "kp=1.4,ti=65 or num=[91,1.4],den=[65,0], or name a JSON or TOML file",
    "reference": "gain=1.5,time_constant=60,dead_time=10 or num=[1.5],den=[60,1] or θ, or name a file",
}
_TIMES = ("ti", "td", "time_constant", "dead_time")
_KEY = re.compile(r"[,;\s]*[\"']?([^\W\d][\w-]*(?: (?:constant|time))?)[\"']? *[=:]")
_LARGEST_FILE = 1 << 24


def understood(given: Mapping[str, Any]) -> dict[str, Any]:
    """The settings with those values in the form that a configuration has."""
    settings = dict(given)
    for name in ALIASES.keys() & given.keys():
        try:
            settings[name] = _tables(name, _parsed(name, given[name]))
        except (InputError, ValueError, OSError, RecursionError) as error:
            raise InputError(f"--{name}: {error}") from None
    if isinstance(regimes := given.get("idle_regimes"), str):
        settings["idle_regimes"] = [regime_label(label) for label in re.split("[,;]", regimes.strip("[]"))]
    return settings


def names_a_file(value: Any) -> bool:
    return isinstance(value, str) and os.path.isfile(value)  # which a name that is too long does not upset


def at_rate(value: Any, sample_rate: float | None) -> Any:
    """A reference in which each step response that has its own times is taken at the record's samples."""
    if isinstance(value, list):
        return [at_rate(item, sample_rate) for item in value]
    if not isinstance(value, Mapping) or "times" not in value:
        return value
    times = np.multiply(value["times"], sample_rate or 1)
    if times[-1] > MOST_STEP_SAMPLES:
        raise InputError(f"--reference: its step response lasts over {MOST_STEP_SAMPLES:,} samples")
    step = value["step"]
    if times[0] > 0:  # the step itself comes at time 0
        times, step = np.append(0, times), [0, *step]
    return {"step": np.interp(np.arange(int(times[-1] + 1e-6) + 1), times, step).tolist()}


def number(text: str, is_time: bool = False) -> float:
    """As a spreadsheet may spell it. A time may have a unit, and is then in seconds."""
    text = unicodedata.normalize("NFKC", text).strip()
    if is_time and (seconds := parse_duration(text)) is not None:
        return seconds
    return read_numbers([text], [0])[0]


def _parsed(name: str, value: Any) -> Any:
    if name == "controller" and isinstance(value, int | float | tuple):
        if np.size(value) > 3:
            raise ValueError("plain numbers are kp, ti and td, so there are at most three")
        return dict(zip(("kp", "ti", "td"), np.ravel(value).tolist(), strict=False))
    if not isinstance(value, str):
        return value
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(f"value = {value}")["value"]
    _, *pairs = parts = _KEY.split(value.strip().removeprefix("{").removesuffix("}"))
    if pairs and not parts[0].strip() and not names_a_file(value):
        if twice := [key for key in pairs[::2] if pairs[::2].count(key) > 1]:
            raise ValueError(f"{twice[0]} is given twice")
        return {key: text.strip(" ,;") for key, text in zip(pairs[::2], pairs[1::2], strict=True)}
    if not names_a_file(value):
        raise ValueError(f"there is no file {value!r}; write {_FORMS[name]}")
    return _from_file(name, Path(value))


def _from_file(name: str, path: Path) -> Any:
    if path.stat().st_size > _LARGEST_FILE:
        raise ValueError(f"{path} is larger than {_LARGEST_FILE >> 20} MB")
    match path.suffix.lower():
        case ".json":
            try:
                content = json.loads(path.read_bytes())
            except ValueError as error:
                raise ValueError(f"{path} is not valid JSON: {error}") from None
        case ".toml":
            content = read_toml(path)
        case _ if name == "reference":
            return read_step_response(path)
        case _:
            raise ValueError(f"{path} must be named .json or .toml")
    models = content if isinstance(content, list) else [content]
    if name == "reference" and all(isinstance(m, dict) and m.get("kind") == "model" for m in models):
        return [_exported_steps(model) for model in models]
    return content.get(name, content) if isinstance(content, dict) else content


def _exported_steps(model: Mapping[str, Any]) -> list[dict[str, Any]]:
    if not (isinstance(model.get("step"), list) and isinstance(model.get("dt"), int | float)):
        raise ValueError("the exported model lacks `step` or `dt`; export it again")
    return [
        {"step": step, "times": (np.arange(np.size(step)) * model["dt"]).tolist()} for step in model["step"]
    ]


def _tables(name: str, value: Any) -> Any:
    """With the settings' own keys, and numbers for texts."""
    if isinstance(value, list | tuple):
        return [_tables(name, item) for item in value]
    if not isinstance(value, Mapping):
        return value
    table = {}
    for typed, item in value.items():
        key = re.sub("[ -]", "_", str(typed).lower())
        key = ALIASES[name].get(key, key)
        if key in table:
            raise ValueError(f"{key} is given twice")
        if isinstance(item, str) and key in ("num", "den", "step"):
            item = [number(part) for part in re.split(r"[,;\s]+", item.strip("[]() "))]
        table[key] = number(item, key in _TIMES) if isinstance(item, str) else item
    return table
