from __future__ import annotations

import functools
import operator
from collections.abc import Iterable
from typing import SupportsIndex, TypeAlias

import numpy as np

from . import _arrays, _core
from ._arrays import Array, DType
from ._block_tensor import BlockTensor
from ._device import Call


class Prepacked:
    """A right operand in the kernels' own order. `pack` makes it. It cannot be saved."""

    __slots__ = ("_is_torch", "_packed")
    __array_ufunc__ = None  # so that `array @ self` comes here

    def __init__(self, b: Operand, *, threads: int | None = None) -> None:
        handle, self._is_torch, _ = _take(b, "b")
        self._packed = _core.pack(handle, threads)

    @property
    def format(self) -> str:
        """A block format, or the type of dense values."""
        return self._packed.format

    @property
    def shape(self) -> tuple[int, ...]:
        return self._packed.shape

    @property
    def nbytes(self) -> int:
        return self._packed.nbytes

    def __getitem__(self, index: SupportsIndex) -> Prepacked:
        """One index of the first batch axis, such as one expert, in the same memory."""
        count = self.shape[0] if len(self.shape) > 2 else 0
        if not -count <= operator.index(index) < count:
            raise IndexError(f"a prepacked operand of shape {self.shape} has no matrix {index}")
        part = object.__new__(Prepacked)
        part._packed = self._packed.select(operator.index(index) % count)
        part._is_torch = self._is_torch
        return part

    def __rmatmul__(self, other: Operand) -> Array:
        return matmul(other, self)

    def __repr__(self) -> str:
        return f"Prepacked({self.format!r}, shape={self.shape})"


Operand: TypeAlias = BlockTensor | Prepacked | Array
Counts: TypeAlias = Iterable[SupportsIndex] | Array


_Handle: TypeAlias = _core.Array | _core.Blocks | _core.Prepacked


def _take(x: Operand, what: str) -> tuple[_Handle, bool, str | None]:
    """The operand for the extension, whether it came from torch, and its type if it is dense."""
    if isinstance(x, BlockTensor):
        return x._blocks, x._is_torch, None
    if isinstance(x, Prepacked):
        return x._packed, x._is_torch, x._packed.format if x._packed.is_dense else None
    if not isinstance(x, np.ndarray) and not _arrays.is_tensor(x):
        kinds = "a NumPy array, a torch tensor or a BlockTensor"
        raise TypeError(f"{what} must be {kinds}, not {type(x).__name__}")
    view = _arrays.view(x, what)
    return view, view.is_torch, view.dtype


def _take_on_device(call: Call, x: Operand, what: str) -> tuple[_Handle, bool, str | None]:
    call.require(x, what)
    if isinstance(x, BlockTensor):
        return call.blocks(x, what), True, None
    view = call.view(x, what)
    return view, True, view.dtype


def _default_dtype(a: str | None, b: str | None) -> str:
    """The dense operand's type, where there is just one such type."""
    dtype = a or b
    return dtype if dtype in ("bfloat16", "float16") and b in (dtype, None) else "float32"


def _multiply(
    a: Operand,
    b: Operand,
    groups: Counts | None,
    groups_are_ends: bool,
    bias: Array | None,
    out_dtype: DType | None,
    out: Array | None,
    residual: Array | None,
    activation: str | None,
    accumulate: str,
    tiling: str | None,
    threads: int | None,
) -> Array:
    call = None
    try:
        left, a_is_torch, a_dtype = _take(a, "a")
        right, b_is_torch, b_dtype = _take(b, "b")
    except _arrays.OnDevice as found:
        call = Call(found.device)
    if call is not None:
        left, a_is_torch, a_dtype = _take_on_device(call, a, "a")
        right, b_is_torch, b_dtype = _take_on_device(call, b, "b")
    shape: tuple[int, ...] = ()
    if out is None:
        shape = _core.matmul_shape(left, right, activation)
        shape = shape if groups is None else shape[-2:]
        if out_dtype is None:
            out_dtype = _default_dtype(a_dtype, b_dtype)
    if call is None:
        result, array = _arrays.output(out, out_dtype, "out_dtype", shape, a_is_torch or b_is_torch)
        run = _core.matmul
    else:
        result, array = call.output(out, out_dtype, "out_dtype", shape)
        run = functools.partial(call.run, _core.matmul)
    run(
        left,
        right,
        groups,
        groups_are_ends,
        array,
        None if bias is None else (call or _arrays).view(bias, "bias"),
        None if residual is None else (call or _arrays).view(residual, "residual"),
        activation,
        accumulate,
        tiling,
        threads,
    )
    return result


def pack(b: Operand, *, threads: int | None = None) -> Prepacked:
    """Copies `b`, [..., K, N], for repeated use as the right operand. The copy keeps its width."""
    return Prepacked(b, threads=threads)


def matmul(
    a: Operand,
    b: Operand,
    bias: Array | None = None,
    out_dtype: DType | None = None,
    out: Array | None = None,
    *,
    residual: Array | None = None,
    activation: str | None = None,
    accumulate: str = "fast",
    tiling: str | None = None,
    threads: int | None = None,
) -> Array:
    """activation(a [..., M, K] @ b [..., K, N] + bias) + residual.

    Each operand is a BlockTensor blocked along K, or float32, bfloat16 or float16 values. Batch
    axes broadcast and vectors lose their axis, as in NumPy. For weights stored [N, K], pass `w.T`.

    Args:
        bias: [N], or [..., 1, N]. It is added in float32.
        out_dtype: float32, bfloat16 or float16. The default is the dense operand's type, and
            float32 if there is none or there are two different ones.
        out: An array to write to, with any strides.
        residual: It broadcasts to the output's shape, and may be `out` itself.
        activation: "swiglu_oai" is gpt-oss's clamped SwiGLU. It halves N.
        accumulate: "fast" sums in float32. "exact" rounds the exact sum once, as a product of two
            MXFP4 operands always does.
        tiling: Such as "512x240x1024". It changes the speed, never the result.
        threads: All cores by default.
    """
    return _multiply(
        a, b, None, False, bias, out_dtype, out, residual, activation, accumulate, tiling, threads
    )


def grouped_matmul(
    a: Operand,
    b: Operand,
    group_sizes: Counts | None = None,
    bias: Array | None = None,
    out_dtype: DType | None = None,
    out: Array | None = None,
    *,
    group_ends: Counts | None = None,
    residual: Array | None = None,
    activation: str | None = None,
    accumulate: str = "fast",
    tiling: str | None = None,
    threads: int | None = None,
) -> Array:
    """Multiplies each group of consecutive rows of a [M, K] by its own matrix of b [E, K, N].

    For experts stored [E, N, K], pass `w.mT`. The other arguments are those of `matmul`.

    Args:
        group_sizes: E counts of rows that add up to M. A group may be empty.
        bias: [N] or [E, N].
        group_ends: The running totals of the sizes, in their place.
    """
    if (group_sizes is None) == (group_ends is None):
        raise TypeError("give either group_sizes or group_ends")
    ends = group_sizes is None
    groups: Array = group_ends if ends else group_sizes
    groups = groups.tolist() if hasattr(groups, "tolist") else groups
    return _multiply(
        a, b, groups, ends, bias, out_dtype, out, residual, activation, accumulate, tiling, threads
    )
