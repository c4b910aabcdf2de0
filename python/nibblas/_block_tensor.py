from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NoReturn

from . import _arrays, _core, _global_scale
from ._arrays import Array


class BlockTensor:
    """Low-precision codes, and the scales that blocks of them share along one axis.

    The constructor wraps bytes without a copy; `quantize` makes one from values.

    Args:
        codes: Row-major bytes. 4-bit codes pair along the last axis, the even index in the low
            nibble. The last axis may be split, as in gpt-oss's [..., K/32, 16].
        scales: Bytes, or 32-bit words for hif4, in the shape that `layout` gives.
        format: One of `nibblas.FORMATS`.
        shape: In elements. By default it is that of `codes`, the last axis doubled for 4 bits.
        axis: The blocked axis.
        layout: "plain", "ascend", "swizzled" or "ascend_nz".
        scale_order: "k-inner" or "k-outer", if the scales are not oriented as the codes are.
        global_scale: The float32 multiplier that nvfp4 requires: one value, one per expert or one
            per row. compressed-tensors stores its reciprocal.
    """

    # On a GPU it becomes a _device.DeviceBlockTensor, which needs the same slots.
    __slots__ = ("_blocks", "_inner", "_is_torch", "_owners")
    _inner: BlockTensor
    _owners: tuple[Array, ...]
    __array_ufunc__ = None  # so that `array @ self` comes here

    def __init__(
        self,
        codes: Array,
        scales: Array,
        format: str,
        shape: Sequence[int] | None = None,
        axis: int = -1,
        layout: str = "plain",
        *,
        scale_order: str = "follow",
        global_scale: Array | float | None = None,
    ) -> None:
        call = None
        try:
            code_view, scale_view = _arrays.view(codes, "codes"), _arrays.view(scales, "scales")
        except _arrays.OnDevice as found:
            from ._device import Call

            call = Call(found.device)
        if call is not None:
            code_view, scale_view = call.view(codes, "codes"), call.view(scales, "scales")
        if shape is None:
            shape = _implied_shape(code_view.shape, scale_view.shape, format, layout)
        values = global_view = None
        if global_scale is not None:
            values = (call or _global_scale).with_every_axis(global_scale, tuple(shape), axis)
            global_view = (call or _arrays).view(values, "global_scale")
        self._blocks = _core.wrap_blocks(
            code_view, scale_view, format, shape, axis, layout, scale_order, global_view
        )
        self._is_torch = code_view.is_torch
        if call is not None:
            call.adopt_blocks(self, (codes, scales, values))

    @classmethod
    def _from(cls, blocks: _core.Blocks, is_torch: bool) -> BlockTensor:
        tensor = cls.__new__(cls)
        tensor._blocks, tensor._is_torch = blocks, is_torch
        return tensor

    @property
    def codes(self) -> Array:
        """The bytes of the codes, as uint8."""
        return _arrays.export(self._blocks.codes, self._is_torch)

    @property
    def scales(self) -> Array:
        """The scales, oriented as the codes are: uint8, or uint32 for hif4."""
        return _arrays.export(self._blocks.scales, self._is_torch)

    @property
    def global_scale(self) -> Array | None:
        """nvfp4's multiplier: of shape (), [E] for experts or [..., M] for rows. Otherwise None."""
        array = self._blocks.global_scale
        if array is None:
            return None
        values = _arrays.export(array, self._is_torch, "float32")
        return _global_scale.without_unit_axes(values, self.axis)

    @property
    def format(self) -> str:
        return self._blocks.format

    @property
    def layout(self) -> str:
        return self._blocks.layout

    @property
    def axis(self) -> int:
        """The blocked axis, counted from the front."""
        return self._blocks.axis

    @property
    def shape(self) -> tuple[int, ...]:
        return self._blocks.shape

    @property
    def device(self) -> Any:
        """The string "cpu", or a torch.device."""
        return "cpu"

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        parts = (self._blocks.codes, self._blocks.scales, self._blocks.global_scale)
        return sum(part.numpy().nbytes for part in parts if part is not None)

    @property
    def mT(self) -> BlockTensor:
        """A view with the last two axes exchanged."""
        return self._from(self._blocks.transposed(), self._is_torch)

    @property
    def T(self) -> BlockTensor:
        """The transposed view of a matrix."""
        if self.ndim > 2:
            raise ValueError(f".T is for matrices, not shape {self.shape}: use .mT or permute")
        return self.mT if self.ndim == 2 else self

    def to_layout(self, layout: str, *, threads: int | None = None) -> BlockTensor:
        """The same tensor with its scales in another layout. The codes are shared."""
        return self._from(_core.to_layout(self._blocks, layout, threads), self._is_torch)

    def to(self, device: Any) -> BlockTensor:
        """A copy in torch tensors on `device`, such as "cuda" or "cpu"."""
        from ._device import move_blocks

        return move_blocks(self, device)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> BlockTensor:
        """A view, by integers, slices and `...`. It cannot start inside a byte or a block."""
        keys = list(key) if isinstance(key, tuple) else [key]
        for at in [i for i, part in enumerate(keys) if part is ...][:1]:
            keys[at : at + 1] = [slice(None)] * (self.ndim - len(keys) + 1)
        if len(keys) > self.ndim:
            raise IndexError(f"{len(keys)} indices are too many for shape {self.shape}")
        blocks = self._blocks
        for axis, part in reversed(list(enumerate(keys))):
            indices = range(self.shape[axis])
            if isinstance(part, slice):
                start, stop, step = part.indices(len(indices))
                if step != 1:
                    raise ValueError(f"a slice of a BlockTensor must have step 1, not {step}")
                blocks = blocks.slice(axis, start, max(start, stop))
            elif -len(indices) <= operator.index(part) < len(indices):
                blocks = blocks.select(axis, indices[part])
            else:
                raise IndexError(f"index {part} is outside axis {axis} of shape {self.shape}")
        return self._from(blocks, self._is_torch)

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError("a BlockTensor is not an array: use dequantize(), or .codes and .scales")

    def __matmul__(self, other: Any) -> Array:
        from ._matmul import matmul

        return matmul(self, other)

    def __rmatmul__(self, other: Any) -> Array:
        from ._matmul import matmul

        return matmul(other, self)

    def __repr__(self) -> str:
        return (
            f"BlockTensor({self.format!r}, shape={self.shape}, axis={self.axis}, "
            f"layout={self.layout!r})"
        )

    def _is_transposed(self) -> bool:
        """Whether the codes are contiguous along the second to last axis, not the last."""
        strides = self._blocks.codes.strides
        return len(strides) >= 2 and strides[-2] == 1 and strides[-1] != 1

    def __reduce__(self) -> tuple[Any, ...]:
        from ._permute import permute

        plain = permute(self, range(self.ndim)).to_layout("plain")
        parts = (plain.codes, plain.scales, self.format, self.shape, self.axis)
        return _rebuild, (parts, self.global_scale, self.layout)


def _rebuild(parts: tuple[Any, ...], global_scale: Array | None, layout: str) -> BlockTensor:
    return BlockTensor(*parts, global_scale=global_scale).to_layout(layout)


def _implied_shape(
    codes: tuple[int, ...], scales: tuple[int, ...], format: str, layout: str
) -> tuple[int, ...]:
    if not codes:
        raise ValueError("codes must have at least one axis")
    per_byte = 8 // _core.code_bits(format)
    if layout == "plain" and codes == (*scales, _core.block_size(format) // per_byte) and scales:
        codes = (*codes[:-2], codes[-2] * codes[-1])
    return (*codes[:-1], codes[-1] * per_byte)


def blocks_of(x: object, what: str) -> _core.Blocks:
    if not isinstance(x, BlockTensor):
        raise TypeError(f"{what} must be a BlockTensor, not {type(x).__name__}: see quantize()")
    return x._blocks
