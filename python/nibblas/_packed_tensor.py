from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from . import _arrays, _core
from ._arrays import Array, DType


class PackedTensor:
    """4-bit codes with no scales, two to a byte, the even index in the low nibble.

    It wraps `codes` without a copy. `dtype` is "e2m1", "e1m2", "hif4" or "int4". `shape` counts
    codes, and defaults to that of the bytes with the last axis doubled.
    """

    # On a GPU it becomes a _device.DevicePackedTensor, which needs the same slots.
    __slots__ = ("_array", "_inner", "_is_torch", "_owner")
    _inner: PackedTensor
    _owner: Array

    def __init__(self, codes: Array, dtype: DType, shape: Sequence[int] | None = None) -> None:
        name = _arrays.dtype_name(dtype, "dtype")
        if name not in _arrays.FOUR_BIT:
            raise TypeError(f"dtype must be e2m1, e1m2, hif4 or int4, not {name}")
        call = None
        try:
            array = _arrays.view(codes, "codes")
        except _arrays.OnDevice as found:
            from ._device import Call

            call = Call(found.device)
            array = call.view(codes, "codes")
        if shape is None:
            shape = (*array.shape[:-1], *(2 * extent for extent in array.shape[-1:]))
        self._array = array.as_codes(name, shape)
        self._is_torch = array.is_torch
        if call is not None:
            call.adopt_packed(self, codes)

    @classmethod
    def _from(cls, array: _core.Array, is_torch: bool) -> PackedTensor:
        tensor = cls.__new__(cls)
        tensor._array, tensor._is_torch = array, is_torch
        return tensor

    @property
    def codes(self) -> Array:
        """The bytes, as uint8."""
        return _arrays.export(self._array, self._is_torch)

    @property
    def dtype(self) -> str:
        return self._array.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._array.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __repr__(self) -> str:
        return f"PackedTensor({self.dtype!r}, shape={self.shape})"

    def __reduce__(self) -> tuple[Any, ...]:
        return PackedTensor, (self.codes, self.dtype, self.shape)


def view_any(x: Array | PackedTensor, what: str) -> tuple[_core.Array, bool]:
    """A view of `x`, and whether results should be torch tensors."""
    if isinstance(x, PackedTensor):
        return x._array, x._is_torch
    array = _arrays.view(x, what)
    return array, array.is_torch


def empty_any(
    dtype: str, shape: Sequence[int], as_torch: bool
) -> tuple[Array | PackedTensor, _core.Array]:
    """A new array, or a PackedTensor if the type has 4 bits, and a view of it."""
    if dtype not in _arrays.FOUR_BIT:
        return _arrays.empty(dtype, tuple(shape), as_torch)
    array = _core.Array.empty(dtype, shape)
    return PackedTensor._from(array, as_torch), array
