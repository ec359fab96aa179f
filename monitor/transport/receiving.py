"""Take all the messages that wait at a ZeroMQ socket, in one call.

Through pyzmq, receiving a message of two frames and making sure that it ends there costs several times as
much as all else that is done with a sample. So a compiled loop calls pyzmq's own libzmq, and writes what it
receives as one msgpack array, which msgspec then turns into a list.
"""

import ctypes
import errno
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import llvmlite.binding
import msgspec
import numpy as np
import zmq
from numba import types
from numpy.typing import NDArray

from firmon.core.compiled import kernel, step

from .sockets import Socket

Bytes = NDArray[np.uint8]
Received = tuple[list[Any], int]
"""For each message its first frame and then its second, or in place of that 1 for a message of one frame and
3 for one of more than two. Last, about how many bytes that is."""

_ADDRESS, _INT = types.uintp, types.intc
_LIBZMQ = (
    _init := types.ExternalFunction("zmq_msg_init", _INT(_ADDRESS)),
    _recv := types.ExternalFunction("zmq_msg_recv", _INT(_ADDRESS, _ADDRESS, _INT)),
    _more := types.ExternalFunction("zmq_msg_more", _INT(_ADDRESS)),
    _data := types.ExternalFunction("zmq_msg_data", _ADDRESS(_ADDRESS)),
    _close := types.ExternalFunction("zmq_msg_close", _INT(_ADDRESS)),
    _errno := types.ExternalFunction("zmq_errno", _INT()),
)
_memcpy = types.ExternalFunction("memcpy", _ADDRESS(_ADDRESS, _ADDRESS, types.uintp))
_FRAME_BYTES = 64
"""The size of libzmq's `zmq_msg_t`."""
_NOBLOCK, _INTERRUPTED = int(zmq.NOBLOCK), errno.EINTR
_ARRAY, _BINARY, _HEADER = 0xDD, 0xC6, 5
"""In msgpack, each of these bytes is followed by a length in four."""


@cache
def receiver() -> Callable[[Socket, int, int], Received]:
    """A function of a socket, the most messages to take, and the bytes after which to stop."""
    try:
        libzmq = ctypes.CDLL(inspect.getfile(zmq.backend.Socket))
        for function in _LIBZMQ:
            address = ctypes.cast(getattr(libzmq, function.symbol), ctypes.c_void_p).value
            llvmlite.binding.add_symbol(function.symbol, address)
    except (OSError, AttributeError):  # a build of pyzmq that hides libzmq, as on Windows
        return through_pyzmq
    _packed(0, np.empty(_FRAME_BYTES, np.uint8), 0, 0)  # compile it now, and not with the first samples
    return _through_libzmq


def through_pyzmq(socket: Socket, most: int, enough_bytes: int) -> Received:
    received, size = list[bytes | int](), 0
    with suppress(zmq.Again):
        while len(received) < 2 * most and size < enough_bytes:
            frames = socket.recv_multipart(_NOBLOCK)
            received += frames if len(frames) == 2 else [frames[0], min(len(frames), 3)]
            size += sum(map(len, frames))
    return received, size


def _through_libzmq(socket: Socket, most: int, enough_bytes: int) -> Received:
    packed = _packed(socket.underlying, np.empty(_FRAME_BYTES, np.uint8), most, enough_bytes)
    return msgspec.msgpack.decode(packed.data), len(packed)


@kernel
def _packed(socket: int, room: Bytes, most: int, enough_bytes: int) -> Bytes:
    """`room` is for libzmq to keep the present frame in."""
    packed = np.empty(2 * enough_bytes + _HEADER, np.uint8)
    frame, end, messages = room.ctypes.data, _HEADER, 0
    _init(frame)
    while messages < most and end < enough_bytes:
        size = _next_frame(frame, socket)
        if size < 0:
            break
        packed, end = _append(packed, end, frame, size)
        frames, second = 1, end
        while _more(frame):
            size, frames = _next_frame(frame, socket), frames + 1
            if size < 0:  # only a socket that is being closed fails within a message
                frames = 1
                break
            if frames == 2:
                packed, end = _append(packed, end, frame, size)
        if frames != 2:
            packed[second], end = min(frames, 3), second + 1
        messages += 1
    _close(frame)
    _put_header(packed, 0, _ARRAY, 2 * messages)
    return packed[:end]


@kernel
def _append(packed: Bytes, end: int, frame: int, size: int) -> tuple[Bytes, int]:
    """Return the array, which grows if it must, and its new end. One more byte then always fits."""
    start = end + _HEADER
    if start + size >= len(packed):
        earlier, packed = packed, np.empty(start + size + 1, np.uint8)
        for place in range(end):
            packed[place] = earlier[place]
    _put_header(packed, end, _BINARY, size)
    _memcpy(packed[start:].ctypes.data, _data(frame), size)
    return packed, start + size


@step
def _next_frame(frame: int, socket: int) -> int:
    """Its size, or -1 if none waits. The frames of a message always come together."""
    while True:
        size = _recv(frame, socket, _NOBLOCK)
        if size >= 0 or _errno() != _INTERRUPTED:
            return int(size)


@step
def _put_header(packed: Bytes, start: int, kind: int, length: int) -> None:
    packed[start] = kind
    for byte in range(1, _HEADER):
        packed[start + byte] = length >> 8 * (_HEADER - 1 - byte) & 0xFF
