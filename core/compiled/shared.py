"""State that both Python and compiled code read and change.

numba would take a tuple of arrays apart at every call, which costs more than the work on a period, and
would copy it from one compiled function to the next. A `Shared` is passed as one address.
"""

import ctypes
import inspect
from typing import TYPE_CHECKING, Annotated, Any, get_args

import numba
import numpy as np
from numba.core import types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)
from numba.np.arrayobj import populate_array

from ..arrays import Array

Vector = Annotated[Array, numba.float64[::1]]
Matrix = Annotated[Array, numba.float64[:, ::1]]
Matrices = Annotated[Array, numba.float64[:, :, ::1]]
Integers = Annotated[Array, numba.int64[::1]]

_NUMBERS = {
    bool: (ctypes.c_bool, numba.boolean),
    int: (ctypes.c_int64, numba.int64),
    float: (ctypes.c_double, numba.float64),
}


class _Address(types.Type):
    """What a `Shared` is to compiled code. `fields` gives each one's type, and its offset in bytes."""

    def __init__(self, name: str, fields: dict[str, tuple[Any, int]]) -> None:
        super().__init__(name)
        self.fields = fields


class _Reference:
    """A field that holds an array or another `Shared`. Setting it notes where compiled code finds that."""

    def __init__(self, name: str, kind: Any) -> None:
        self._name, self._words, self._kind = name, f"_at_{name}", kind
        self._layout = isinstance(kind, types.Array) and (np.dtype(kind.dtype.name), kind.ndim, True)

    def __set__(self, owner: "Shared", value: Any) -> None:
        if self._layout and (value.dtype, value.ndim, value.flags.c_contiguous) == self._layout:
            words = (value.ctypes.data, *value.shape)
        elif getattr(value, "_numba_type_", None) is self._kind:
            words = (ctypes.addressof(value),)
        else:
            raise TypeError(f"{self._name} must be {self._kind}")
        getattr(owner, self._words)[:] = words
        owner.__dict__[self._name] = value


if TYPE_CHECKING:
    from _ctypes import _PyCStructType as _StructureType
else:
    _StructureType = type(ctypes.Structure)


class _Layout(_StructureType):
    """Lays out a class's annotated fields in memory: a number as it is, an array as address and shape."""

    def __init__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any]) -> None:
        super().__init__(name, bases, namespace)
        slots, kinds = {}, {}
        for field, annotation in inspect.get_annotations(cls).items():
            if annotation in _NUMBERS:
                slots[field], kinds[field] = _NUMBERS[annotation]
            else:
                kinds[field] = kind = getattr(annotation, "_numba_type_", None) or get_args(annotation)[1]
                slots[f"_at_{field}"] = ctypes.c_int64 * (1 + getattr(kind, "ndim", 0))
                setattr(cls, field, _Reference(field, kind))
        cls._fields_ = list(slots.items())
        offsets = (getattr(cls, slot).offset for slot in slots)
        cls._numba_type_ = _Address(
            f"{cls.__module__}.{name}", {field: (kind, next(offsets)) for field, kind in kinds.items()}
        )


class Shared(ctypes.Structure, metaclass=_Layout):
    """Declare the fields as in a dataclass. Numbers begin at zero, and compiled code may change them.

    It may also change the values in an array, but only Python can put another array in its place.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy must hold the addresses of its own arrays."""
        values = {field: getattr(self, field) for field in inspect.get_annotations(type(self))}
        return type(self), (), values

    def __setstate__(self, values: dict[str, Any]) -> None:
        for field, value in values.items():
            setattr(self, field, value)


register_model(_Address)(models.OpaqueModel)
typeof_impl.register(Shared)(lambda shared, _: shared._numba_type_)


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _Address

    def generic_resolve(self, address: _Address, field: str) -> Any:
        return address.fields[field][0]


@unbox(_Address)  # type: ignore[untyped-decorator]
def _unbox(address: _Address, shared: Any, c: Any) -> Any:
    buffer = c.pyapi.alloca_buffer()
    c.pyapi.get_buffer(shared, buffer)
    start = c.builder.load(c.builder.bitcast(buffer, c.pyapi.voidptr.as_pointer()))  # Py_buffer.buf
    c.pyapi.release_buffer(buffer)
    return NativeValue(start)


@lower_getattr_generic(_Address)  # type: ignore[untyped-decorator]
def _read(context: Any, builder: Any, address: _Address, start: Any, field: str) -> Any:
    kind, offset = address.fields[field]
    if not isinstance(kind, types.Array | _Address):
        return context.unpack_value(builder, kind, _place(context, builder, start, kind, offset))

    def word(number: int) -> Any:
        value = builder.load(_place(context, builder, start, types.int64, offset + 8 * number))
        # It cannot change during a call, so a loop need not read it again after each store.
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    if isinstance(kind, _Address):
        return builder.inttoptr(word(0), start.type)
    shape, strides = [word(1 + axis) for axis in range(kind.ndim)], [context.get_constant(types.intp, 8)]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(kind)(context, builder)
    data = builder.inttoptr(word(0), array.data.type)
    return populate_array(array, data, shape, strides, itemsize=8, meminfo=None)._getvalue()


@lower_setattr_generic(_Address)  # type: ignore[untyped-decorator]
def _write(context: Any, builder: Any, signature: Any, values: Any, field: str) -> None:
    (address, given), (start, value) = signature.args, values
    kind, offset = address.fields[field]
    assert isinstance(kind, types.Number | types.Boolean), f"only Python can set {field}"
    value = context.cast(builder, value, given, kind)
    context.pack_value(builder, kind, value, _place(context, builder, start, kind, offset))


def _place(context: Any, builder: Any, start: Any, kind: Any, offset: int) -> Any:
    byte = builder.gep(start, [context.get_constant(types.intp, offset)], inbounds=True)
    return builder.bitcast(byte, context.get_data_type(kind).as_pointer())
