"""transformers models from packed checkpoints, and back.

transformers does the loading, so its renaming, tying and buffers all apply. In place of a packed
weight it is given one value that is broadcast to the weight's shape. The address of that value then
shows which layer the weight belongs to.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from math import prod
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from .. import _checkpoints
from .._block_tensor import BlockTensor
from .._checkpoints import PathLike
from . import _swap
from ._layers import Linear, PackedWeight, format_name
from ._stack_experts import stack_experts

_METHODS = (None, "nibblas", "mxfp4", "compressed-tensors", "modelopt")
# Calibrated scales for activations and the cache. Ours are found as the model runs.
_UNUSED_SCALES = (".input_scale", ".input_global_scale", ".k_scale", ".v_scale")


def from_pretrained(
    folder: PathLike,
    *,
    activations: str | None = None,
    dtype: torch.dtype | None = None,
    prepack: bool = False,
    model_class: Any = None,
    **options: Any,
) -> nn.Module:
    """Builds a transformers model on a checkpoint's packed bytes, which stay mapped.

    Args:
        folder: It holds config.json, and safetensors that `nibblas.load` reads.
        activations: A format that each packed layer's input is quantized to, or None.
        dtype: Of the dense weights. The default is the config's.
        prepack: Hold each weight in the kernels' own order instead, which is faster for a few
            tokens. Loading then reads the whole checkpoint.
        model_class: The default is the architecture that the config names.
        options: For that class's `from_pretrained`, such as `attn_implementation`.

    Raises:
        ValueError: If nothing is packed, or the tensors do not fit the model.
    """
    activations = format_name(activations)
    config = _read_config(Path(folder))
    model_class = model_class or _model_class(config)
    dtype = dtype or config.dtype or torch.float32
    opened = _checkpoints.open_tensors(folder, as_torch=True, raw=False)
    tensors = {name: value for name, value, _ in opened if not name.endswith(_UNUSED_SCALES)}
    pages = {name: mapped for name, _, mapped in opened}

    def release(name: str) -> None:
        if name in pages:
            pages[name].evict()

    with torch.device("meta"):
        fused = [layer for layer in model_class(config).modules() if _swap.is_fused_experts(layer)]
    if fused:
        stack_experts(tensors, release)
    state = _with_stand_ins(tensors, dtype, any(map(_swap.keeps_k_first, fused)))
    packed = {
        state[name].data_ptr(): (name, value)
        for name, value in tensors.items()
        if isinstance(value, BlockTensor)
    }
    if not packed:
        raise ValueError(f"{folder} has no packed weight: load it with transformers, and then see "
                         "quantize_model")  # fmt: skip
    model, outcome = model_class.from_pretrained(
        None,
        config=config,
        state_dict=dict(state),
        dtype=dtype,
        output_loading_info=True,
        **options,
    )
    _check_outcome(model, outcome)
    _swap.replace(model, _packed_layers(model, packed, activations, prepack, release))
    _finish(model, Path(folder))
    return model


def _read_config(folder: Path) -> Any:
    import transformers

    if not (folder / "config.json").is_file():
        raise FileNotFoundError(f"{folder} must be a folder that holds config.json")
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    for part in (config, config.get_text_config()):
        described = vars(part).pop("quantization_config", None) or {}
        if described.get("quant_method") not in _METHODS:
            raise ValueError(f"nibblas does not read {described['quant_method']} checkpoints")
        if described.get("transform_config"):
            raise ValueError("the checkpoint has a transform_config, which nibblas does not apply")
    return config


def _model_class(config: Any) -> Any:
    import transformers

    for name in config.architectures or ():
        if hasattr(transformers, name):
            return getattr(transformers, name)
    if type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        raise ValueError("config.json names no architecture of transformers: give model_class")
    return transformers.MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]


def _with_stand_ins(
    tensors: dict[str, Any], dtype: torch.dtype, experts_keep_k_first: bool
) -> dict[str, Tensor]:
    state = {}
    for name, value in tensors.items():
        if isinstance(value, BlockTensor):
            state[name] = torch.zeros((), dtype=dtype).expand(value.shape)
            if experts_keep_k_first and value.ndim == 3 and value.axis == 2:
                state[name] = state[name].mT
        elif isinstance(value, Tensor) and not (value.is_floating_point() and value.itemsize == 1):
            state[name] = value
        else:
            raise ValueError(f"{name} is {value.dtype}: neither dense nor a block tensor")
    return state


def _check_outcome(model: nn.Module, outcome: dict[str, Any]) -> None:
    """transformers would only warn, and leave a model that runs and is wrong."""
    if missing := sorted(outcome["missing_keys"]):
        raise ValueError(f"the checkpoint lacks {len(missing)} tensors, such as {missing[0]}")
    layers = {name for name, layer in model.named_modules() if _swap.weight_names(layer)}
    for key in sorted(outcome["unexpected_keys"]):
        if key.rpartition(".")[0] in layers:
            raise ValueError(f"{key} is part of a kind of quantization that nibblas does not read")


def _packed_layers(
    model: nn.Module,
    packed: dict[int, tuple[str, BlockTensor]],
    activations: str | None,
    prepack: bool,
    release: Callable[[str], None],
) -> dict[nn.Module, nn.Module]:
    layers, unplaced = {}, dict(packed)
    for layer_name, layer in model.named_modules():
        weights = {}
        for key, parameter in layer.named_parameters(recurse=False):
            if parameter.data_ptr() not in packed:
                continue
            name, weight = packed[parameter.data_ptr()]
            if key not in _swap.weight_names(layer) or parameter.numel() != prod(weight.shape):
                raise ValueError(f"{name} is packed, and a {type(layer).__name__} cannot use that")
            weights[key] = _with_k_last(name, weight, layer)
            unplaced.pop(parameter.data_ptr(), None)
        if not weights:
            continue
        if len(weights) != len(_swap.weight_names(layer)):
            raise ValueError(f"{layer_name} needs both of its projections packed, or neither")
        layers[layer] = _swap.packed_layer(layer, weights, activations)
        for key in weights:
            if prepack:
                getattr(layers[layer], key).prepack()
            release(packed[getattr(layer, key).data_ptr()][0])  # in case it has been copied
    for name, _ in unplaced.values():
        raise ValueError(f"{name} is packed, and the model has no layer that takes it as it is")
    return layers


def _with_k_last(name: str, weight: BlockTensor, layer: nn.Module) -> BlockTensor:
    if _swap.keeps_k_first(layer) and weight.axis == weight.ndim - 2:
        return weight.mT
    if _swap.is_conv1d(layer) or weight.axis != weight.ndim - 1:
        wanted = 0 if _swap.is_conv1d(layer) else -1
        raise ValueError(f"{name} is not blocked along its inputs: quantize it along axis {wanted}")
    return weight


def _finish(model: nn.Module, folder: Path) -> None:
    import transformers

    model.name_or_path = model.config.name_or_path = os.fspath(folder)
    if model.can_generate() and (folder / "generation_config.json").is_file():
        model.generation_config = transformers.GenerationConfig.from_pretrained(folder)


def _origin(name_or_path: str) -> str | None:
    import huggingface_hub

    if os.path.isdir(name_or_path):
        return name_or_path
    try:
        config = huggingface_hub.try_to_load_from_cache(name_or_path, "config.json")
    except ValueError:  # no model's name
        return None
    return os.path.dirname(config) if isinstance(config, str) else None


def save_pretrained(
    model: nn.Module,
    folder: PathLike,
    convention: str = "nibblas",
    *,
    like: PathLike | None = None,
    shard_bytes: int | None = None,
) -> None:
    """Writes a transformers model with packed layers as a folder that `from_pretrained` opens.

    transformers itself opens the conventions "gpt-oss" and "compressed-tensors".

    Args:
        like: A model's folder, whose tokenizer and generation settings are copied. The default is
            the folder that the model came from, or its place in the hub's local cache.
        shard_bytes: As in `nibblas.save`.
    """
    packed = {
        name: layer
        for name, layer in model.named_modules(remove_duplicate=False)
        if isinstance(layer, PackedWeight)
    }
    tensors: dict[str, Any] = {}
    written = set()
    for name, value in model.state_dict(keep_vars=True).items():
        owner = name.rpartition(".")[0]
        if owner in packed:
            parent = model.get_submodule(owner.rpartition(".")[0])
            weight = packed[owner].blocks()
            is_conv1d = isinstance(parent, Linear) and parent._replaces_conv1d
            tensors[owner] = weight.T if is_conv1d else weight
        elif id(value) not in written:  # A tied weight is written once.
            written.add(id(value))
            tensors[name] = value.detach()
    config = json.loads(model.config.to_json_string())
    config["architectures"] = [type(model).__name__]
    config["dtype"] = str(model.dtype).removeprefix("torch.")
    like = _origin(model.name_or_path) if like is None else like
    _checkpoints.save(
        folder, tensors, convention, like=like, config=config, shard_bytes=shard_bytes
    )
