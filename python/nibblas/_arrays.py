"""NumPy arrays and torch tensors to and from the extension's views. Torch is never imported."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from . import _core

Array: TypeAlias = Any
"""A NumPy array or a torch tensor."""

DType: TypeAlias = Any
"""A name such as "bf16" or "bfloat16", or a NumPy, ml_dtypes or torch dtype."""

FOUR_BIT = frozenset({"e2m1", "e1m2", "hif4", "int4"})

# What the array libraries call our types, where that differs. A type that they lack is uint8.
_LIBRARY_NAMES = {
    "e2m3": "float6_e2m3fn",
    "e3m2": "float6_e3m2fn",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "e8m0": "float8_e8m0fnu",
}

# From this many elements on, outputs take our aligned huge pages, which are much faster to fill.
LARGE = 1 << 19


class OnDevice(ValueError):
    """An argument is on a GPU. The operators that can run there catch this: see _device.py."""

    def __init__(self, what: str, device: Any) -> None:
        super().__init__(what, device)
        self.device = device

    def __str__(self) -> str:
        return f"{self.args[0]} is on {self.device}, but this call runs on the CPU"


@functools.cache
def _canonical_name(dtype: DType) -> str:
    if not isinstance(dtype, str):
        is_torch = type(dtype).__module__ == "torch"
        dtype = str(dtype).removeprefix("torch.") if is_torch else np.dtype(dtype).name
    return _core.dtype_name(dtype)


def dtype_name(dtype: DType, what: str) -> str:
    try:
        return _canonical_name(dtype)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{what}: {error}") from None


@functools.cache
def _stored_name(dtype: DType) -> str | None:
    """Our name for an array's own elements, if they are stored as ours are."""
    if str(dtype) == "torch.float4_e2m1fn_x2":
        return "uint8"
    try:
        name = _canonical_name(dtype)
    except ValueError:
        return None
    return name if name not in FOUR_BIT and getattr(dtype, "isnative", True) else None


def is_tensor(x: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(x, torch.Tensor)


def view(
    x: Array,
    what: str,
    name_of: Callable[[DType], str | None] = _stored_name,
    *,
    device: Any = None,
) -> _core.Array:
    """A view of `x`, whose elements are taken as the type that `name_of` gives for its dtype.

    A tensor on a GPU raises OnDevice, unless the caller has a `device` and checks that itself.
    """
    is_numpy = isinstance(x, np.ndarray)
    if not is_numpy and not is_tensor(x):
        raise TypeError(f"{what} must be a NumPy array or a torch tensor, not {type(x).__name__}")
    dtype = name_of(x.dtype)
    if dtype is None:
        raise TypeError(f"{what} has dtype {x.dtype}, which is not supported here")
    if is_numpy:
        if type(x) is not np.ndarray and np.ma.is_masked(x):
            raise TypeError(f"{what} has masked elements: fill them first")
        return _core.Array.from_numpy(x, dtype, what)
    if not x.is_cpu and device is None:
        if x.is_cuda:
            raise OnDevice(what, x.device)
        raise ValueError(f"{what} is on {x.device}, and nibblas runs on the CPU or CUDA")
    if x.is_neg() or x.is_conj():
        raise ValueError(f"{what} is a lazy view: call resolve_neg() or resolve_conj() first")
    try:
        return _core.Array.from_torch(x, dtype, what)
    except RuntimeError as error:
        raise TypeError(f"{what} must be a dense tensor with memory of its own") from error


@functools.cache
def _library_dtype(name: str, as_torch: bool) -> DType:
    name = _LIBRARY_NAMES.get(name, name)
    if as_torch:
        return getattr(sys.modules["torch"], name, sys.modules["torch"].uint8)
    return np.dtype(getattr(ml_dtypes, name, None) or np.sctypeDict.get(name, np.uint8))


def export(array: _core.Array, as_torch: bool, dtype: str | None = None) -> Array:
    """The same memory as an array: of `dtype`, or else of unsigned integers."""
    result: Array = array.numpy()
    if as_torch:
        # It comes as "unsigned long long" if it has 8 bytes, which torch does not know.
        bits = result.view(np.uint64) if result.itemsize == 8 else result
        result = sys.modules["torch"].from_numpy(bits)
    return result if dtype is None else result.view(_library_dtype(dtype, as_torch))


@functools.cache
def _allocator(
    dtype: str, as_torch: bool
) -> Callable[[tuple[int, ...]], tuple[Array, _core.Array]]:
    """What `empty` does for these arguments, with every lookup done once."""
    stored, viewed = _library_dtype(dtype, False), None
    if as_torch and stored.isbuiltin != 1:
        stored, viewed = np.dtype(f"i{stored.itemsize}"), _library_dtype(dtype, True)
    # Even for torch: its own empty() and the calls to read the result take twice as long.
    new, view_of, prod = np.empty, _core.Array.from_numpy, math.prod
    to_torch = sys.modules["torch"].from_numpy if as_torch else None

    def allocate(shape: tuple[int, ...]) -> tuple[Array, _core.Array]:
        if prod(shape) >= LARGE:
            array = _core.Array.empty(dtype, shape)
            return export(array, as_torch, dtype), array
        result = new(shape, stored)
        array = view_of(result, dtype, "out")
        if to_torch is None:
            return result, array
        return to_torch(result) if viewed is None else to_torch(result).view(viewed), array

    return allocate


def empty(dtype: str, shape: tuple[int, ...], as_torch: bool) -> tuple[Array, _core.Array]:
    """A new array, and a view of it."""
    return _allocator(dtype, as_torch)(shape)


def output(
    out: Array | None, dtype: DType | None, what: str, shape: tuple[int, ...], as_torch: bool
) -> tuple[Array, _core.Array]:
    """`out` and a view of it, or a new array. `dtype` is the argument `what`; None is float32."""
    name = "float32" if dtype is None else dtype_name(dtype, what)
    if out is None:
        if name not in ("float32", "bfloat16", "float16"):
            raise TypeError(f"{what} must be float32, bfloat16 or float16, not {name}")
        return _allocator(name, as_torch)(shape)
    array = view(out, "out")
    if dtype is not None and name != array.dtype:
        raise TypeError(f"{what} is {name}, but out is {array.dtype}")
    return out, array
