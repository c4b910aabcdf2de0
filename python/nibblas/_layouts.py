"""Lossless conversion to and from GGUF blocks and Ascend's NZ weight layout."""

from __future__ import annotations

from collections.abc import Sequence

from . import _arrays, _core
from ._arrays import Array
from ._block_tensor import BlockTensor, blocks_of
from ._packed_tensor import PackedTensor, empty_any, view_any


def _elements(x: Array | PackedTensor | BlockTensor) -> tuple[_core.Array, bool]:
    """As view_any, and a BlockTensor gives its codes."""
    return (x._blocks.codes, x._is_torch) if isinstance(x, BlockTensor) else view_any(x, "x")


def to_gguf(q: BlockTensor, *, threads: int | None = None) -> Array:
    """The uint8 GGUF blocks of an mxfp4 or nvfp4 tensor that is blocked along its last axis.

    GGUF keeps nvfp4's `global_scale` in a tensor of its own, so store that beside them.
    """
    blocks = blocks_of(q, "q")
    result, out = _arrays.empty("uint8", _core.gguf_shape(blocks), q._is_torch)
    _core.to_gguf(blocks, out, threads)
    return result


def from_gguf(
    blocks: Array,
    format: str,
    *,
    global_scale: Array | float | None = None,
    threads: int | None = None,
) -> BlockTensor:
    """The inverse of `to_gguf`. nvfp4 requires `global_scale`: 1.0 if the file has none."""
    array = _arrays.view(blocks, "blocks")
    q = BlockTensor._from(_core.from_gguf(array, format, threads), array.is_torch)
    return BlockTensor(q.codes, q.scales, format, q.shape, global_scale=global_scale)


def to_nz(
    x: Array | PackedTensor | BlockTensor, c0: int | None = None, *, threads: int | None = None
) -> Array | PackedTensor:
    """Matrices [..., R, C], or a BlockTensor's codes, as [..., ceil(C/c0), ceil(R/16), 16, c0].

    `c0` defaults to 32 bytes of elements. Ascend wants 32 for FP4 weights under FP8 activations,
    and 16 under 16-bit ones.
    """
    array, as_torch = _elements(x)
    result, out = empty_any(array.dtype, _core.nz_shape(array, c0 or 0), as_torch)
    _core.to_nz(array, out, threads)
    return result


def from_nz(
    nz: Array | PackedTensor, shape: Sequence[int], *, threads: int | None = None
) -> Array | PackedTensor:
    """The inverse of `to_nz`. `shape` is that of the matrices, without padding."""
    array, as_torch = view_any(nz, "nz")
    result, out = empty_any(array.dtype, shape, as_torch)
    _core.from_nz(array, out, threads)
    return result
