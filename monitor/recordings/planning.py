"""From a recording and what the user gave, the settings and the stretch to analyze."""

from collections.abc import Mapping
from typing import Any

from firmon.core import Settings, Uncertified

from ..errors import InputError
from .analysis import Plan, named_settings
from .files import Recording


def plan(recording: Recording, given: Mapping[str, Any]) -> Plan:
    """With an order and a period, the model is given, and the other settings have their usual defaults."""
    fixed = _stated(recording, given)
    if "order" in fixed and "pole" not in fixed:
        fixed.setdefault("basis", "fir")
    if "order" in fixed and "basis" in fixed and ("pole" in fixed or fixed["basis"] == "fir"):
        fixed.setdefault("delay", Settings.model_fields["delay"].default)
        if "period" in fixed or fixed.get("periodic") is False:
            return Plan(named_settings(recording, fixed))

    from .choosing import chosen_plan  # slow to import

    return chosen_plan(recording, fixed, given)


def _stated(recording: Recording, given: Mapping[str, Any]) -> dict[str, Any]:
    """What the user gave, with what the file tells."""
    channels = {
        "inputs": recording.inputs,
        "outputs": recording.outputs,
        "instruments": recording.instruments,
    }
    for (name, signals), flag in zip(channels.items(), "uyr", strict=True):
        if given.get(name, len(signals)) != len(signals):
            raise InputError(
                f"--{name} is {given[name]}, but {len(signals)} are read; name each with --{flag}"
            )
    told = {"sample_rate": recording.sample_rate} | {name: len(signals) for name, signals in channels.items()}
    told |= {"period": recording.period} if given.get("periodic", True) else {}
    fixed = {name: value for name, value in told.items() if value} | {"process": True} | dict(given)
    if recording.samples < 2 * (period := fixed.get("period", 0)):
        raise Uncertified(
            f"the record is too short: {recording.samples:,} samples, under two periods of {period:,}"
        )
    return fixed
