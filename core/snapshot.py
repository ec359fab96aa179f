"""A tracker's state as bytes: its dataclasses in msgpack, field by field. Loading runs no stored code."""

from typing import Any, TypeVar

import msgspec
import numpy as np

from .settings import Settings

T = TypeVar("T")


def _encode(value: Any) -> Any:
    if isinstance(value, Settings):
        return None
    if isinstance(value, np.generic):
        return value.item()
    return value.dtype.str, value.shape, value.tobytes()


def dump(state: Any) -> bytes:
    return msgspec.msgpack.encode(state, enc_hook=_encode)


def load(saved: bytes, kind: type[T], settings: Settings) -> T:
    """The settings are not stored: these take their place. Raises ValueError if the bytes are damaged."""

    def decode(wanted: type, value: Any) -> Any:
        if wanted is Settings:
            return settings
        if value is None:
            return None
        dtype, shape, data = value
        return np.frombuffer(data, dtype).reshape(shape).copy()

    try:
        return msgspec.msgpack.decode(saved, type=kind, dec_hook=decode)
    except msgspec.DecodeError as error:
        raise ValueError(f"the snapshot is damaged: {error}") from None
