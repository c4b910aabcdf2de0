"""NVFP4's global scale: the shapes that users give and get, and the library's own."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt

from . import _arrays
from ._arrays import Array


def with_every_axis(scale: Array | float, shape: tuple[int, ...], axis: int) -> npt.NDArray[Any]:
    """`scale` in float32, with the rank of the tensor and 1 along the blocked `axis`."""
    if _arrays.is_tensor(scale):
        scale = scale.float().numpy(force=True)  # type: ignore[union-attr]
    try:
        values = np.asarray(scale, np.float32)
    except (TypeError, ValueError):
        raise TypeError(f"global_scale must be a number or an array, not {scale!r}") from None
    if values.size == 1:
        return values.reshape((1,) * len(shape))
    if values.ndim < len(shape) and -len(shape) <= axis < len(shape):
        unblocked = values.reshape(values.shape + (1,) * (len(shape) - 1 - values.ndim))
        return np.expand_dims(unblocked, axis)
    return values


def scope_of(values: npt.NDArray[Any]) -> str:
    if values.size == 1:
        return "tensor"
    return "expert" if values.ndim > 2 and values.shape[-2:] == (1, 1) else "row"


def without_unit_axes(values: Array, axis: int) -> Array:
    """The inverse of with_every_axis: () for a tensor, [E] for experts, [..., M] for rows."""
    values = values.squeeze(axis)
    while values.ndim > 0 and values.shape[-1] == 1:
        values = values.squeeze(-1)
    return values
