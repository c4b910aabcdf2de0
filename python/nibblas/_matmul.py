from __future__ import annotations

from . import _arrays, _core
from ._arrays import Array, DType
from ._block_tensor import BlockTensor, blocks_of


class Prepacked:
    """A right operand in the kernels' own order. `pack` makes it. It cannot be saved."""

    __slots__ = ("_is_torch", "_packed")
    __array_ufunc__ = None  # so that `array @ self` comes here

    def __init__(self, b: BlockTensor, *, threads: int | None = None) -> None:
        self._packed = _core.pack(blocks_of(b, "b"), threads)
        self._is_torch = b._is_torch

    @property
    def format(self) -> str:
        return self._packed.format

    @property
    def shape(self) -> tuple[int, ...]:
        return self._packed.shape

    @property
    def nbytes(self) -> int:
        return self._packed.nbytes

    def __rmatmul__(self, other: BlockTensor) -> Array:
        return matmul(other, self)

    def __repr__(self) -> str:
        return f"Prepacked({self.format!r}, shape={self.shape})"


def pack(b: BlockTensor, *, threads: int | None = None) -> Prepacked:
    """Copies `b`, [K, N], for repeated use as matmul's right operand. The copy stays 4-bit."""
    return Prepacked(b, threads=threads)


def matmul(
    a: BlockTensor,
    b: BlockTensor | Prepacked,
    bias: Array | None = None,
    out_dtype: DType | None = None,
    out: Array | None = None,
    *,
    tiling: str | None = None,
    threads: int | None = None,
) -> Array:
    """a [M, K] @ b [K, N] + bias, for mxfp4 and mxfp4_e1m2 operands blocked along K.

    Each sum is exact, and rounded once to float32. For weights stored [N, K], pass `w.T`.

    Args:
        bias: [N], added in float32.
        out_dtype: float32 (the default), bfloat16 or float16.
        out: An [M, N] array to write to, with any strides.
        tiling: Such as "512x240x1024". It changes the speed, never the result.
        threads: All cores by default.
    """
    left = blocks_of(a, "a")
    right = b._packed if isinstance(b, Prepacked) else blocks_of(b, "b")
    a_shape, b_shape = left.shape, right.shape
    # The library refuses operands that do not fit, and nothing should be allocated for them.
    fits = len(a_shape) == len(b_shape) == 2 and a_shape[1] == b_shape[0]
    shape = (a_shape[0], b_shape[1]) if fits else (0, 0)
    result, array = _arrays.output(out, out_dtype, "out_dtype", shape, a._is_torch or b._is_torch)
    bias_view = None if bias is None else _arrays.view(bias, "bias")
    _core.matmul(left, right, array, bias_view, tiling, threads)
    return result
