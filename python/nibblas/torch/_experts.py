from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor, nn

from .._block_tensor import BlockTensor
from . import _compute, _ops
from ._layers import PackedWeight, as_parameter, format_name, is_traced, needs_gradient

ALPHA, LIMIT = 1.702, 7.0


def swiglu_oai(gate_up: Tensor) -> Tensor:
    """What matmul's epilogue of that name computes, in operations that have gradients."""
    gate, up = gate_up[..., ::2].clamp(max=LIMIT), gate_up[..., 1::2].clamp(-LIMIT, LIMIT)
    return gate * torch.sigmoid(ALPHA * gate) * (up + 1)


class Experts(nn.Module):
    """A mixture-of-experts layer on packed weights, gpt-oss's by default.

    Gradients reach the input, the routing weights and the biases.

    Args:
        gate_up_proj: [E, 2 x intermediate, hidden], blocked along its last axis.
        down_proj: [E, hidden, intermediate], likewise.
        gate_up_proj_bias: [E, 2 x intermediate].
        down_proj_bias: [E, hidden].
        gate: Turns rows of 2 x intermediate values into rows of half as many. The default is
            gpt-oss's clamped SwiGLU, in which each even column gates the next.
        activations: A block format that the input of each projection is quantized to.
        dtype: See `PackedWeight`.
    """

    def __init__(
        self,
        gate_up_proj: BlockTensor,
        down_proj: BlockTensor,
        gate_up_proj_bias: Tensor | None = None,
        down_proj_bias: Tensor | None = None,
        *,
        gate: Callable[[Tensor], Tensor] | None = None,
        activations: str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.gate_up_proj = PackedWeight(gate_up_proj, dtype)
        self.down_proj = PackedWeight(down_proj, dtype)
        up, down = gate_up_proj.shape, down_proj.shape
        if len(down) != 3 or up != (down[0], 2 * down[2], down[1]):
            raise ValueError(f"the weights must be [E, 2I, H] and [E, H, I], not {up} and {down}")
        for name, bias, shape in [
            ("gate_up_proj_bias", gate_up_proj_bias, up[:2]),
            ("down_proj_bias", down_proj_bias, down[:2]),
        ]:
            if bias is not None and bias.shape != shape:
                raise ValueError(f"{name} must be {list(shape)}, not {list(bias.shape)}")
            self.register_parameter(name, as_parameter(bias))
        self.num_experts = down[0]
        self.gate = gate
        self.activations = format_name(activations)

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        """Sums each token's experts, by weight. The id -1 stands for no expert.

        Args:
            hidden_states: [tokens, hidden].
            top_k_index: [tokens, top_k] expert ids.
            top_k_weights: [tokens, top_k].
        """
        shapes = hidden_states.shape, top_k_index.shape, top_k_weights.shape
        if len(shapes[0]) != 2 or shapes[1][:-1] != shapes[0][:1] or shapes[1] != shapes[2]:
            raise ValueError(f"expected [tokens, hidden] and twice [tokens, top_k], not {shapes}")
        route = _ops.route if is_traced(top_k_index) else _compute.route
        tokens, places, sizes = route(top_k_index, self.num_experts)
        rows = self._gated(hidden_states.index_select(0, tokens), sizes)
        rows = self.down_proj.multiply(
            rows, self.down_proj_bias, sizes, self.activations, out_dtype=torch.float32
        )
        weights = top_k_weights.float()
        total = nn.functional.embedding_bag(places, rows, mode="sum", per_sample_weights=weights)
        return total.to(hidden_states.dtype)

    def _gated(self, rows: Tensor, sizes: Tensor) -> Tensor:
        arguments = rows, self.gate_up_proj_bias, sizes, self.activations
        if self.gate is not None:
            return self.gate(self.gate_up_proj.multiply(*arguments))
        if not needs_gradient(rows, self.gate_up_proj_bias):
            return self.gate_up_proj.multiply(*arguments, activation="swiglu_oai")
        gate_up = self.gate_up_proj.multiply(*arguments, out_dtype=torch.float32)
        return swiglu_oai(gate_up).to(rows.dtype)

    def extra_repr(self) -> str:
        return f"activations={self.activations}"
