"""GGUF files, whose container the `gguf` package reads."""

from __future__ import annotations

import os
from collections import UserDict
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

from . import _arrays
from ._layouts import from_gguf


class _OnDemand(UserDict[str, Any]):
    """GGUF's blocks must be rearranged or decoded, so each tensor waits until it is asked for."""

    def __getitem__(self, name: str) -> Any:
        value = self.data[name]
        if isinstance(value, partial):
            value = self.data[name] = value()
        return value

    def __repr__(self) -> str:
        return f"<{len(self)} GGUF tensors>"


def load_gguf(path: str | os.PathLike[str], as_torch: bool, raw: bool) -> _OnDemand:
    try:
        import gguf
    except ImportError as error:
        raise ImportError(
            "reading a .gguf file needs the gguf package: pip install gguf"
        ) from error
    try:
        reader = gguf.GGUFReader(path, "c" if as_torch else "r")
    except (ValueError, IndexError, KeyError, OverflowError) as error:
        raise OSError(f"{os.fsdecode(path)}: bad or truncated GGUF file: {error}") from error

    def hand_over(array: Any) -> Any:
        view = _arrays.view(np.asarray(array), "a tensor")
        return _arrays.export(view, as_torch, view.dtype)

    def convert(tensor: Any, global_scale: Any) -> Any:
        kind, data = tensor.tensor_type.name, tensor.data
        if kind == "BF16":
            return hand_over(data.view(ml_dtypes.bfloat16))
        if raw or data.dtype != np.uint8:
            return hand_over(data)
        if kind in ("MXFP4", "NVFP4"):
            return from_gguf(hand_over(data), kind.lower(), global_scale=global_scale)
        return hand_over(gguf.dequantize(data, tensor.tensor_type))

    entries = {tensor.name: tensor for tensor in reader.tensors}
    global_scales = {}
    for name, tensor in list(entries.items()):
        if tensor.tensor_type.name == "NVFP4" and not raw:
            scale = entries.pop(name.removesuffix(".weight") + ".scale", None)
            global_scales[name] = 1.0 if scale is None else np.asarray(scale.data)
    return _OnDemand(
        {name: partial(convert, entry, global_scales.get(name)) for name, entry in entries.items()}
    )
