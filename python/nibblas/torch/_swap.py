"""Which of a model's layers have a packed counterpart, and how to put it in their place."""

from __future__ import annotations

import copy
import sys
from collections.abc import Mapping

from torch import Tensor, nn

from .._block_tensor import BlockTensor
from ._experts import ALPHA, LIMIT, Experts
from ._layers import Linear

PROJECTIONS = ("gate_up_proj", "down_proj")


def is_conv1d(layer: nn.Module) -> bool:
    utilities = sys.modules.get("transformers.pytorch_utils")
    return utilities is not None and type(layer) is utilities.Conv1D


def is_fused_experts(layer: nn.Module) -> bool:
    """transformers gives the experts that share its one interface these attributes."""
    return (
        getattr(layer, "has_gate", False)
        and not getattr(layer, "has_post_expert_norm", False)
        and all(isinstance(getattr(layer, name, None), Tensor) for name in PROJECTIONS)
    )


def weight_names(layer: nn.Module) -> tuple[str, ...]:
    """The weights that the packed counterpart takes. Empty if there is none."""
    if is_fused_experts(layer):
        return PROJECTIONS
    is_linear = isinstance(layer, nn.Linear) and type(layer).forward is nn.Linear.forward
    return ("weight",) if is_linear or is_conv1d(layer) else ()


def keeps_k_first(layer: nn.Module) -> bool:
    """Whether its dense weights are [..., K, N]."""
    return is_conv1d(layer) or getattr(layer, "is_transposed", False)


class _Gate(nn.Module):
    """The gating function of transformers' experts, without their weights."""

    def __init__(self, experts: nn.Module) -> None:
        super().__init__()
        self.source = copy.copy(experts)
        self.source._parameters = {
            name: parameter
            for name, parameter in experts._parameters.items()
            if name.removesuffix("_bias") not in PROJECTIONS
        }

    def forward(self, gate_up: Tensor) -> Tensor:
        return self.source._apply_gate(gate_up)


def packed_layer(
    layer: nn.Module, weights: Mapping[str, BlockTensor], activations: str | None
) -> nn.Module:
    """The counterpart of `layer`, whose biases it shares. `weights` are [..., N, K]."""
    dtype = getattr(layer, weight_names(layer)[0]).dtype
    packed: nn.Module
    if is_fused_experts(layer):
        constants = getattr(layer, "alpha", None), getattr(layer, "limit", None)
        is_gpt_oss = type(layer).__name__ == "GptOssExperts" and constants == (ALPHA, LIMIT)
        packed = Experts(
            weights["gate_up_proj"],
            weights["down_proj"],
            getattr(layer, "gate_up_proj_bias", None),
            getattr(layer, "down_proj_bias", None),
            gate=None if is_gpt_oss else _Gate(layer),
            activations=activations,
            dtype=dtype,
        )
    else:
        packed = Linear(weights["weight"], layer.bias, activations=activations, dtype=dtype)
        packed._replaces_conv1d = is_conv1d(layer)
    return packed.train(layer.training)


def replace(model: nn.Module, packed: Mapping[nn.Module, nn.Module]) -> None:
    """Puts each value in every place that its key has in the model."""
    for name, layer in list(model.named_modules(remove_duplicate=False)):
        if layer in packed:
            model.set_submodule(name, packed[layer])
