"""Most checkpoints keep each expert's projections apart, and transformers' models fuse them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch

from .._block_tensor import BlockTensor

_PART = re.compile(r"(.*\.experts)\.(\d+)\.(gate_proj|up_proj|down_proj|w1|w2|w3)\.weight")


def stack_experts(tensors: dict[str, Any], release: Callable[[str], None]) -> None:
    """Replaces such weights by `gate_up_proj` and `down_proj`. Each is released once copied."""
    layers: dict[str, list[re.Match[str]]] = defaultdict(list)
    for name, value in tensors.items():
        if isinstance(value, BlockTensor) and (match := _PART.fullmatch(name)):
            layers[match[1]].append(match)
    for layer, found in layers.items():
        count = 1 + max(int(match[2]) for match in found)
        is_numbered = found[0][3].startswith("w")
        gate, up, down = (
            ("w1", "w3", "w2") if is_numbered else ("gate_proj", "up_proj", "down_proj")
        )
        if len(found) != 3 * count:
            raise ValueError(f"{layer} has {len(found)} packed weights for {count} experts")
        for fused, parts in [("gate_up_proj", (gate, up)), ("down_proj", (down,))]:
            names = [f"{layer}.{expert}.{part}.weight" for expert in range(count) for part in parts]
            tensors[f"{layer}.{fused}"] = _stack(tensors, names, count, release)


def _stack(
    tensors: dict[str, Any], names: list[str], experts: int, release: Callable[[str], None]
) -> BlockTensor:
    first = tensors[names[0]].to_layout("plain")
    codes = first.codes.new_empty((len(names), *first.codes.shape))
    scales = first.scales.new_empty((len(names), *first.scales.shape))
    # The gate and the up projection have global scales of their own, so every row gets one.
    row_scales = torch.empty((len(names), len(first)), dtype=torch.float32)
    for index, name in enumerate(names):
        part = tensors.pop(name, None)
        alike = isinstance(part, BlockTensor) and part.format == first.format
        if not alike or part.shape != first.shape or part.axis != 1:
            raise ValueError(f"{name} must be like {names[0]}, and blocked along its last axis")
        codes[index], scales[index] = part.codes, part.to_layout("plain").scales
        if first.format == "nvfp4":
            row_scales[index] = part.global_scale
        release(name)
    rows = len(names) * len(first) // experts
    return BlockTensor(
        codes.view(experts, rows, -1),
        scales.view(experts, rows, -1),
        first.format,
        (experts, rows, first.shape[1]),
        global_scale=row_scales.view(experts, rows) if first.format == "nvfp4" else None,
    )
