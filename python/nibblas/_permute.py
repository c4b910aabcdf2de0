from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _arrays, _core
from ._arrays import Array, DType
from ._block_tensor import BlockTensor, blocks_of
from ._device import Call
from ._packed_tensor import PackedTensor, empty_any, view_any

_BY_SIZE = {1: "uint8", 2: "uint16", 4: "uint32", 8: "uint64", 16: "complex128"}


@functools.cache
def _moved_as(dtype: DType) -> str:
    """A type of ours of the same size, since only bits move."""
    if str(dtype) == "torch.float4_e2m1fn_x2":
        raise TypeError(
            "permuting pairs of 4-bit codes would mix them: wrap them in a PackedTensor"
        )
    is_plain = not getattr(dtype, "hasobject", False) and not str(dtype).startswith("torch.q")
    if not is_plain or dtype.itemsize not in _BY_SIZE:
        raise TypeError(f"permute moves plain elements of 1, 2, 4, 8 or 16 bytes, not {dtype}")
    return _BY_SIZE[dtype.itemsize]


def _view(x: Array | PackedTensor, what: str) -> _core.Array:
    if isinstance(x, PackedTensor):
        return x._array
    return _arrays.view(x, what, _moved_as)


def _output(x: Array | PackedTensor, axes: Sequence[int], out: Any) -> Array | PackedTensor:
    if out is not None:
        if getattr(out, "dtype", None) != x.dtype:
            raise TypeError(f"out must have x's dtype, {x.dtype}, not {getattr(out, 'dtype', out)}")
        return out
    shape = _core.permuted_shape(x.shape, axes)
    if isinstance(x, PackedTensor):
        return empty_any(x.dtype, shape, x._is_torch)[0]
    is_numpy = isinstance(x, np.ndarray)
    if (x.size if is_numpy else x.numel()) >= _arrays.LARGE:
        return _arrays.empty(_moved_as(x.dtype), shape, not is_numpy)[0].view(x.dtype)
    return np.empty(shape, x.dtype) if is_numpy else x.new_empty(shape)


def permute(x: Any, axes: Sequence[int], out: Any = None, *, threads: int | None = None) -> Any:
    """A row-major copy whose axis i is axis `axes[i]` of `x`, bits unchanged.

    `x` is an array of any plain dtype, a PackedTensor, or a BlockTensor, whose scales move with its
    codes. The result is of the same kind. `out` may have any strides, and may not overlap `x`.
    """
    if type(x) is np.ndarray and (out is None or type(out) is np.ndarray):
        dtype = _moved_as(x.dtype)
        if out is None or out.dtype is not x.dtype:
            out = _output(x, axes, out)
        _core.permute_numpy(x, axes, out, dtype, threads)
        return out
    try:
        if isinstance(x, BlockTensor):
            target = None if out is None else blocks_of(out, "out")
            blocks = _core.permute_blocks(x._blocks, axes, target, threads)
            return BlockTensor._from(blocks, x._is_torch) if out is None else out
        array = _view(x, "x")
        out = _output(x, axes, out)
        _core.permute(array, axes, _view(out, "out"), threads)
        return out
    except _arrays.OnDevice as found:
        call = Call(found.device)
    return _permute_on_device(call, x, axes, out, threads)


def _permute_on_device(call: Call, x: Any, axes: Sequence[int], out: Any, threads: Any) -> Any:
    if isinstance(x, BlockTensor):
        target = None if out is None else call.blocks(out, "out")
        blocks = call.run(_core.permute_blocks, call.blocks(x, "x"), axes, target, threads)
        return call.result(blocks) if out is None else out
    array = call.elements(x, "x", _moved_as)
    if out is not None:
        out = _output(x, axes, out)
    elif isinstance(x, PackedTensor):
        out = call.empty_packed(_core.permuted_shape(x.shape, axes), x.dtype)
    else:
        out = call.empty(_core.permuted_shape(x.shape, axes), x.dtype)
    call.run(_core.permute, array, axes, call.elements(out, "out", _moved_as), threads)
    return out


class PermutePlan:
    """A permute of contiguous arrays or PackedTensors of one dtype and shape, planned once."""

    def __init__(self, dtype: DType, shape: Sequence[int], axes: Sequence[int]) -> None:
        self.dtype = _arrays.dtype_name(dtype, "dtype")
        self.shape = tuple(shape)
        self.axes = tuple(axes)
        self._plan = _core.PermutePlan(self.dtype, self.shape, self.axes)
        self._planned = (self.dtype, self.shape, _core.permuted_shape(self.shape, self.axes))

    def __call__(self, x: Any, out: Any = None, *, threads: int | None = None) -> Any:
        array, _ = view_any(x, "x")
        out = _output(x, self.axes, out)
        target, _ = view_any(out, "out")
        if (given := (array.dtype, array.shape, target.shape)) != self._planned:
            raise ValueError(
                "the plan is for {} {} to {}, not {} {} to {}".format(*self._planned, *given)
            )
        _core.run_permute_plan(self._plan, array, target, threads)
        return out

    def explain(self, chip: str | None = None) -> str:
        """The plan in words and, for a chip such as "ascend960pr", a prediction of its choice."""
        text = self._plan.explain()
        if chip is None:
            return text
        return f"{text}\n{_core.predict_permute(chip, self.dtype, self.shape, self.axes)}"
