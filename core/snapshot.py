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
    order = "F" if np.isfortran(value) else "C"
    return value.dtype.str, value.shape, order, value.tobytes(order)


def dump(state: Any) -> bytes:
    return msgspec.msgpack.encode(state, enc_hook=_encode)


def load(saved: bytes, kind: type[T], settings: Settings) -> T:
    """The settings are not stored: these take their place. Raises ValueError if the bytes are damaged."""

    def decode(wanted: type, value: Any) -> Any:
        if wanted is Settings:
            return settings
        if value is None:
            return None
        dtype, shape, order, data = value
        return np.frombuffer(data, dtype).reshape(shape, order=order).copy(order)

    try:
        return msgspec.msgpack.decode(saved, type=kind, dec_hook=decode)
    except msgspec.DecodeError as error:
        raise ValueError(f"the snapshot is damaged: {error}") from None
