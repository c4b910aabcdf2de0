"""CUDA torch tensors. See docs/cuda.md.

The operators come here when `_arrays.OnDevice` is raised, which costs the CPU's calls nothing. A
tensor on a device raises it in place of giving its view, so no CPU code can be handed that memory.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from . import _arrays, _core, _global_scale
from ._arrays import Array, DType
from ._block_tensor import BlockTensor
from ._packed_tensor import PackedTensor


@functools.cache
def _torch() -> Any:
    return importlib.import_module("torch")


@functools.cache
def _extension() -> Any:
    try:
        return importlib.import_module("._cuda", __package__)
    except ImportError as error:
        raise ImportError(
            "CUDA tensors need nibblas's CUDA back end, which is not built by default: reinstall "
            f"with `pip install . -C cmake.define.NIBBLAS_CUDA=ON`. The cause: {error}"
        ) from error


def _moved(tensor: Array, device: Any) -> Array:
    return _torch().empty(tensor.shape, dtype=tensor.dtype, device=device).copy_(tensor)


def _export(array: _core.Array, owner: Array, dtype: str | None = None) -> Array:
    """`array`, which lies in the memory of the tensor `owner`, as a view of that."""
    bits = array.numpy()  # only for its address, shape and strides
    start = owner.data_ptr() - owner.storage_offset() * owner.itemsize
    offset = (bits.ctypes.data - start) // bits.itemsize if bits.size else 0
    strides = [stride // bits.itemsize for stride in bits.strides]
    tensor = owner.new_empty(0, dtype=getattr(_torch(), dtype or bits.dtype.name))
    return tensor.set_(owner.untyped_storage(), offset, bits.shape, strides)


class Call:
    """One operator's call on one device."""

    def __init__(self, device: Any) -> None:
        self.device = device
        self._allocated: list[Array] = []

    def require(self, x: Any, what: str) -> None:
        found = getattr(x, "device", "cpu")
        if str(found) != str(self.device):
            raise ValueError(f"{what} is on {found}, but another argument is on {self.device}")

    def view(self, x: Array, what: str, *name_of: Callable[[DType], str]) -> _core.Array:
        array = _arrays.view(x, what, *name_of, device=self.device)
        self.require(x, what)
        return array

    def elements(self, x: Any, what: str, name_of: Callable[[DType], str]) -> _core.Array:
        """As `view`, and it takes a PackedTensor too."""
        if not isinstance(x, PackedTensor):
            return self.view(x, what, name_of)
        self.require(x, what)
        return x._inner._array

    def blocks(self, x: Any, what: str) -> _core.Blocks:
        self.require(x, what)
        if not isinstance(x, DeviceBlockTensor):
            raise TypeError(f"{what} must be a BlockTensor, not {type(x).__name__}")
        return x._inner._blocks

    def empty(self, shape: Sequence[int], dtype: DType) -> Array:
        return _torch().empty(shape, dtype=dtype, device=self.device)

    def empty_packed(self, shape: Sequence[int], dtype: str) -> PackedTensor:
        codes = self.empty((*shape[:-1], *((n + 1) // 2 for n in shape[-1:])), _torch().uint8)
        return PackedTensor(codes, dtype, shape)

    def output(
        self, out: Array | None, dtype: DType | None, what: str, shape: tuple[int, ...]
    ) -> tuple[Array, _core.Array]:
        """As `_arrays.output`."""
        if out is None:
            # The CPU's own checks choose the type.
            out = self.empty(shape, _arrays.output(None, dtype, what, (0,), True)[0].dtype)
        array = self.view(out, "out")
        if dtype is not None and (name := _arrays.dtype_name(dtype, what)) != array.dtype:
            raise TypeError(f"{what} is {name}, but out is {array.dtype}")
        return out, array

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Calls a function of `_core`, with torch's current stream in place of its `threads`."""
        if arguments[-1] is not None:
            raise ValueError(f"threads does not apply to tensors on {self.device}")
        make, cuda = _extension().CudaDevice, _torch().cuda
        with cuda.device(self.device):
            target = make(cuda.current_stream().cuda_stream, self._new_bytes)
            return function(*arguments[:-1], target)

    def result(self, blocks: _core.Blocks) -> BlockTensor:
        """The tensor that `run` has allocated."""
        return DeviceBlockTensor._over(BlockTensor._from(blocks, True), tuple(self._allocated))

    def with_every_axis(self, scale: Array | float, shape: tuple[int, ...], axis: int) -> Array:
        """As `_global_scale.with_every_axis`. A tensor on the device is not read or waited for."""
        if not getattr(scale, "is_cuda", False):
            values = _global_scale.with_every_axis(scale, shape, axis)
            return _moved(_torch().tensor(values), self.device)
        tensor: Array = scale
        stand_in = _global_scale.with_every_axis(np.empty(tensor.shape, np.float32), shape, axis)
        return tensor.detach().float().reshape(stand_in.shape)

    def adopt_blocks(self, tensor: BlockTensor, owners: tuple[Array, ...]) -> None:
        """Ends the constructor of a BlockTensor whose codes, scales and global scale are here."""
        tensor._inner, tensor._owners = BlockTensor._from(tensor._blocks, True), owners
        del tensor._blocks
        tensor.__class__ = DeviceBlockTensor

    def adopt_packed(self, tensor: PackedTensor, owner: Array) -> None:
        tensor._inner, tensor._owner = PackedTensor._from(tensor._array, True), owner
        del tensor._array
        tensor.__class__ = DevicePackedTensor

    def _new_bytes(self, count: int) -> _core.Array:
        self._allocated.append(self.empty((max(count, 1),), _torch().uint8))
        return self.view(self._allocated[-1], "out")


def _of_inner(name: str) -> Any:
    return property(lambda self: getattr(self._inner, name))


class DeviceBlockTensor(BlockTensor):
    """Its `_inner` tensor has the device's addresses, and is used only for shapes and views."""

    __slots__ = ()

    format = _of_inner("format")
    layout = _of_inner("layout")
    axis = _of_inner("axis")
    shape = _of_inner("shape")
    nbytes = _of_inner("nbytes")

    @classmethod
    def _over(cls, inner: BlockTensor, owners: tuple[Array, ...]) -> BlockTensor:
        tensor = cls.__new__(cls)
        tensor._inner, tensor._owners, tensor._is_torch = inner, owners, True
        return tensor

    @property
    def _blocks(self) -> NoReturn:  # type: ignore[override]
        raise _arrays.OnDevice("a BlockTensor", self.device)

    @property
    def device(self) -> Any:
        return self._owners[0].device

    @property
    def codes(self) -> Array:
        return _export(self._inner._blocks.codes, self._owners[0])

    @property
    def scales(self) -> Array:
        return _export(self._inner._blocks.scales, self._owners[1])

    @property
    def global_scale(self) -> Array | None:
        array = self._inner._blocks.global_scale
        if array is None:
            return None
        values = _export(array, self._owners[2], "float32")
        return _global_scale.without_unit_axes(values, self.axis)

    @property
    def mT(self) -> BlockTensor:
        return self._over(self._inner.mT, self._owners)

    def to_layout(self, layout: str, *, threads: int | None = None) -> BlockTensor:
        call = Call(self.device)
        return call.result(call.run(_core.to_layout, self._inner._blocks, layout, threads))

    def __getitem__(self, key: Any) -> BlockTensor:
        return self._over(self._inner[key], self._owners)

    def _is_transposed(self) -> bool:
        return self._inner._is_transposed()


class DevicePackedTensor(PackedTensor):
    """As DeviceBlockTensor."""

    __slots__ = ()

    dtype = _of_inner("dtype")
    shape = _of_inner("shape")

    @property
    def _array(self) -> NoReturn:  # type: ignore[override]
        raise _arrays.OnDevice("a PackedTensor", self.device)

    @property
    def device(self) -> Any:
        return self._owner.device

    @property
    def codes(self) -> Array:
        return _export(self._inner._array, self._owner)


def move_blocks(q: BlockTensor, device: Any) -> BlockTensor:
    from ._permute import permute

    if q._is_transposed():
        return move_blocks(q.mT, device).mT
    whole = permute(q, range(q.ndim))
    parts = [whole.codes, whole.scales]
    codes, scales = (_moved(p if q._is_torch else _torch().from_numpy(p), device) for p in parts)
    return BlockTensor(
        codes, scales, q.format, q.shape, q.axis, whole.layout, global_scale=whole.global_scale
    )
