"""Checkpoints in and out. The C++ library knows the files and each producer's names."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, MutableMapping
from typing import Any, NamedTuple, TypeAlias

from . import _arrays, _core
from ._arrays import Array
from ._block_tensor import BlockTensor
from ._packed_tensor import PackedTensor, view_any
from ._permute import permute

PathLike: TypeAlias = str | os.PathLike[str]


class OpaqueTensor(NamedTuple):
    """A safetensors entry of a dtype that nibblas cannot decode. `save` writes it back."""

    dtype: str
    shape: tuple[int, ...]
    data: Array


def load(
    path: PathLike, *, framework: str = "numpy", raw: bool = False
) -> MutableMapping[str, Any]:
    """Maps a safetensors file, an index, a folder of shards or a .gguf file.

    The parts of a weight from nibblas, gpt-oss, compressed-tensors, ModelOpt or GGUF come as one
    BlockTensor, and other tensors as arrays. Nothing is copied from safetensors.

    Args:
        framework: "numpy" gives read-only arrays. "torch" gives tensors, and a write to one of
            them stays in this process.
        raw: Give other producers' parts as the file has them, each an array.

    Raises:
        OSError: If the file is damaged, or a weight lacks a part, which the message names.
    """
    if framework not in ("numpy", "torch"):
        raise ValueError(f"framework must be 'numpy' or 'torch', not {framework!r}")
    as_torch = framework == "torch"
    if as_torch:
        import torch  # noqa: F401  (export looks it up)
    if _is_gguf(path):
        from ._gguf import load_gguf

        return load_gguf(path, as_torch, raw)
    return {name: value for name, value, _ in open_tensors(path, as_torch, raw)}


def open_tensors(path: PathLike, as_torch: bool, raw: bool) -> list[tuple[str, Any, _core.Pages]]:
    """Each tensor of a safetensors checkpoint, with its name and the pages that it maps."""
    opened = _core.open_tensors(os.fsencode(path), not raw, as_torch)
    return [(name, _wrap(contents, as_torch), pages) for name, contents, pages in opened]


def _is_gguf(path: PathLike) -> bool:
    return os.fsdecode(path).lower().endswith(".gguf") and not os.path.isdir(path)


def _wrap(contents: Any, as_torch: bool) -> Any:
    if isinstance(contents, _core.Blocks):
        return BlockTensor._from(contents, as_torch)
    if isinstance(contents, tuple):
        dtype, shape, data = contents
        return OpaqueTensor(dtype, shape, _arrays.export(data, as_torch))
    if contents.dtype in _arrays.FOUR_BIT:
        return PackedTensor._from(contents, as_torch)
    array = _arrays.export(contents, as_torch, contents.dtype)
    if as_torch and array.data_ptr() % array.element_size():
        return array.clone()  # torch's kernels assume that elements are aligned
    return array


def save(
    path: PathLike,
    tensors: Mapping[str, Any],
    convention: str = "nibblas",
    *,
    like: PathLike | None = None,
    config: Mapping[str, Any] | None = None,
    metadata: Mapping[str, str] | None = None,
    shard_bytes: int | None = None,
) -> None:
    """Writes arrays and BlockTensors to a .safetensors file, or else to a folder with an index.

    The output appears whole or not at all.

    Args:
        convention: "nibblas" holds every format and layout. "gpt-oss" holds mxfp4, and
            "compressed-tensors" mxfp4 and nvfp4, both blocked along the last axis.
        like: A model's folder, whose config.json, tokenizer and generation settings are copied.
            The config gets the `quantization_config` that transformers needs.
        config: What config.json is to hold, instead of that folder's.
        metadata: Strings for the header of each file.
        shard_bytes: The most that a shard of several tensors holds. 5 GB by default.
    """
    if _is_gguf(path):
        raise ValueError("save writes safetensors: for GGUF, give to_gguf() to the gguf package")
    if not isinstance(tensors, Mapping):
        raise TypeError(f"tensors must map names to tensors, not be a {type(tensors).__name__}")
    plain = convention != "nibblas"
    _core.save_tensors(
        os.fsencode(path),
        {name: _contiguous(value, repr(name), plain) for name, value in tensors.items()},
        convention,
        b"" if like is None else os.fsencode(like) or b".",
        "" if config is None else json.dumps(dict(config)),
        dict(metadata or {}),
        shard_bytes,
    )


def _contiguous(value: Any, what: str, plain: bool) -> Any:
    """The extension's view of `value`, or of a row-major copy if a file cannot take it as it is."""
    if isinstance(value, OpaqueTensor):
        return value.dtype, value.shape, _contiguous(value.data, what, plain)
    if plain and isinstance(value, BlockTensor) and value.layout != "plain":
        value = value.to_layout("plain")

    def view(x: Any) -> _core.Blocks | _core.Array:
        return x._blocks if isinstance(x, BlockTensor) else view_any(x, what)[0]

    return view(value if _core.is_row_major(view(value)) else permute(value, range(value.ndim)))
