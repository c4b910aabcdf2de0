from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import nn

from .. import _core
from .._block_tensor import BlockTensor
from .._quantize import quantize
from . import _swap
from ._layers import PackedWeight

# These compute with their children's weights, and never call the children.
_READ_WEIGHTS = (nn.MultiheadAttention, nn.TransformerEncoderLayer)


@dataclass
class Report:
    """What `quantize_model` did, by the layers' names."""

    swapped: dict[str, str] = field(default_factory=dict)
    """The class that each layer had."""
    left: dict[str, str] = field(default_factory=dict)
    """Why each other layer that has a matrix was left."""
    values: int = 0
    nbytes: int = 0

    @property
    def bits_per_value(self) -> float:
        """Of the swapped weights, scales included."""
        return 8 * self.nbytes / self.values

    def __str__(self) -> str:
        lines = [
            f"swapped {len(self.swapped)} and left {len(self.left)} layers: {self.values:,} values "
            f"now take {self.bits_per_value:.2f} bits each"
        ]
        for verb, layers in [("swapped", self.swapped), ("left", self.left)]:
            alike = Counter((re.sub(r"\.\d+\.", ".*.", name), why) for name, why in layers.items())
            lines += [f"  {verb} {n} x {name}: {why}" for (name, why), n in alike.items()]
        return "\n".join(lines)


def quantize_model(
    model: nn.Module,
    weights: str = "mxfp4",
    activations: str | None = None,
    *,
    include: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    filter: Callable[[str, nn.Module], bool] | None = None,
    verbose: bool = True,
    **options: Any,
) -> Report:
    """Swaps a model's Linear, Conv1D and fused expert layers for packed ones, in place.

    By default it leaves embeddings, the output head and routers. After an error the model is as it
    was.

    Args:
        weights: One of `nibblas.FORMATS`.
        activations: A format that each layer's input is quantized to, or None.
        include: Shell patterns for whole layer names, which replace the default choice.
        exclude: Patterns for layers to leave.
        filter: Is asked about each layer that would be swapped, with its name. False leaves it.
        verbose: Print the report.
        options: For the weights, as in `nibblas.quantize`. nvfp4's experts get a global scale each.

    Raises:
        ValueError: If the model is quantized already, or nothing would be swapped.
    """
    _check_is_dense(model)
    include, exclude = ([p] if isinstance(p, str) else list(p) for p in (include, exclude))
    layers = {
        name: layer
        for name, layer in model.named_modules()
        if any(parameter.ndim > 1 for parameter in layer.parameters(recurse=False))
    }
    for pattern in include + exclude:
        if not any(_matches(name, [pattern]) for name in layers):
            raise ValueError(f"the pattern {pattern!r} matches no layer's whole name")

    report, packed = Report(), {}
    for name, layer in layers.items():
        reason = _reason_in_choice(model, name, include, exclude)
        reason = reason or _reason_in_layer(model, name, _core.block_size(weights))
        if reason or (filter is not None and not filter(name, layer)):
            report.left[name] = reason or "filtered out"
            continue
        blocks = {key: _pack(layer, key, weights, options) for key in _swap.weight_names(layer)}
        packed[layer] = _swap.packed_layer(layer, blocks, activations)
        report.swapped[name] = type(layer).__name__
        report.values += sum(getattr(layer, key).numel() for key in blocks)
        report.nbytes += sum(q.nbytes for q in blocks.values())
    if not packed:
        examples = [f"{name or 'the model'} is {why}" for name, why in report.left.items()]
        raise ValueError(f"nothing to swap: {'; '.join(examples[:3]) or 'no layer has a matrix'}")

    if _output_head(model) in packed:
        model.config.tie_word_embeddings = False
    _swap.replace(model, packed)
    if verbose:
        print(report)
    return report


def _check_is_dense(model: nn.Module) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    for name, layer in model.named_modules():
        if isinstance(layer, PackedWeight):
            raise ValueError(f"the model is already quantized: {name} is {layer.format}")
    if getattr(model, "is_quantized", False):
        raise ValueError("the model is already quantized, by transformers")


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def _output_head(model: nn.Module) -> nn.Module | None:
    return model.get_output_embeddings() if hasattr(model, "get_output_embeddings") else None


def _reason_in_choice(model: nn.Module, name: str, include: list[str], exclude: list[str]) -> str:
    if _matches(name, exclude):
        return "excluded"
    if include:
        return "" if _matches(name, include) else "not included"
    if model.get_submodule(name) is _output_head(model):
        return "the output head"
    return _core.role_left_by_default(f"{name}.weight")


def _reason_in_layer(model: nn.Module, name: str, block_size: int) -> str:
    layer = model.get_submodule(name)
    keys = _swap.weight_names(layer)
    if not keys:
        return f"of the class {type(layer).__name__}, which has no packed counterpart"
    if layer is model:
        return "a lone layer, which cannot be swapped in place: use nibblas.torch.Linear"
    if isinstance(model.get_submodule(name.rpartition(".")[0]), _READ_WEIGHTS):
        return "read directly by its parent"
    k = min(getattr(layer, key).shape[-2 if _swap.keeps_k_first(layer) else -1] for key in keys)
    return "shorter than a block" if k < block_size else ""


def _pack(layer: nn.Module, key: str, format: str, options: dict[str, Any]) -> BlockTensor:
    weight = getattr(layer, key).detach()
    options = {"threads": torch.get_num_threads(), **options}
    scope = options.get("global_scale")
    if _core.format_name(format) == "nvfp4" and (scope is None or str(scope) == "expert"):
        options["global_scale"] = "expert" if weight.ndim > 2 else "tensor"
    return quantize(weight.mT if _swap.keeps_k_first(layer) else weight, format, **options)
