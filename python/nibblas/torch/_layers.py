from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .. import _core
from .._block_tensor import BlockTensor, blocks_of
from .._matmul import Prepacked, pack
from .._permute import permute
from . import _compute, _ops


def needs_gradient(*tensors: Tensor | None) -> bool:
    return torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors)


def is_traced(x: Tensor) -> bool:
    return (
        torch.compiler.is_compiling()
        or type(x) is not Tensor
        or torch.jit.is_tracing()
        or torch._C._len_torch_dispatch_stack() > 0
    )


def _as_tensor(part: Any) -> Tensor:
    """torch cannot mark memory as read-only, so a read-only array is copied."""
    if isinstance(part, Tensor):
        return part
    return torch.from_numpy(part if part.flags.writeable else part.copy())


def as_parameter(bias: Tensor | None) -> nn.Parameter | None:
    if bias is None or isinstance(bias, nn.Parameter):
        return bias
    return nn.Parameter(bias, requires_grad=bias.requires_grad)


def format_name(activations: str | None) -> str | None:
    return None if activations is None else _core.format_name(activations)


class PackedWeight(nn.Module):
    """A frozen weight, [N, K] or [E, N, K], blocked along K.

    It shares the memory of a row-major BlockTensor with plain scales, and copies any other. Its
    buffers are `codes`, `block_scales` and, for nvfp4, `global_scale`. `dtype` is the type that it
    stands in for, which libraries such as peft ask a weight for.
    """

    codes: Tensor
    block_scales: Tensor
    global_scale: Tensor | None

    def __init__(self, weight: BlockTensor, dtype: torch.dtype | None = None) -> None:
        super().__init__()
        blocks_of(weight, "weight")
        if weight.ndim < 2 or weight.axis != weight.ndim - 1:
            raise ValueError(f"a weight must be [..., N, K] and blocked along K, not {weight}")
        threads = torch.get_num_threads()
        if weight.layout != "plain":
            weight = weight.to_layout("plain", threads=threads)
        if not _core.is_row_major(weight._blocks):
            weight = permute(weight, range(weight.ndim), threads=threads)
        self.format, self.shape = weight.format, torch.Size(weight.shape)
        global_scale = weight.global_scale
        self.register_buffer("codes", _as_tensor(weight.codes))
        self.register_buffer("block_scales", _as_tensor(weight.scales).view(torch.uint8))
        self.register_buffer(
            "global_scale", None if global_scale is None else _as_tensor(global_scale).clone()
        )
        self.register_buffer("_like", torch.empty(0, dtype=dtype), persistent=False)
        self._view: tuple[list[int], BlockTensor | Prepacked] | None = None
        self._prepacks = False

    @property
    def dtype(self) -> torch.dtype:
        return self._like.dtype

    @property
    def device(self) -> torch.device:
        return self.codes.device

    def blocks(self) -> BlockTensor:
        """The weight, in the same memory."""
        parts = (self.codes, self.block_scales, self.global_scale)
        return _compute.wrap(*parts, self.format, self.shape[-1])

    def prepack(self) -> None:
        """Keeps a copy in the kernels' own order, which is faster for a few rows.

        Calls that are compiled or need a gradient do not use it. After writing to a buffer other
        than by `load_state_dict`, call this again.
        """
        self._prepacks, self._view = True, None
        self._transposed()

    def multiply(
        self,
        x: Tensor,
        bias: Tensor | None = None,
        group_sizes: Tensor | None = None,
        activations: str | None = None,
        activation: str | None = None,
        out_dtype: torch.dtype | None = None,
    ) -> Tensor:
        """As `torch.ops.nibblas.linear`."""
        if x.ndim == 0 or x.shape[-1] != self.shape[-1]:
            raise ValueError(f"the input must be [..., {self.shape[-1]}], not {list(x.shape)}")
        options = (bias, group_sizes, activations, activation, out_dtype)
        if is_traced(x) or needs_gradient(x, bias):
            parts = (self.codes, self.block_scales, self.global_scale)
            return _ops.linear(x, *parts, self.format, *options)
        # The dispatcher and a new view would take longer than a small layer does for one token.
        return _compute.linear(x, self._transposed(), *options)

    def _transposed(self) -> BlockTensor | Prepacked:
        places = [part.data_ptr() for part in self._buffers.values() if part is not None]
        if self._view is None or self._view[0] != places:
            view, threads = self.blocks().mT, torch.get_num_threads()
            self._view = places, pack(view, threads=threads) if self._prepacks else view
        return self._view[1]

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> PackedWeight:
        """Keeps the global scale in float32 when the model changes its dtype."""
        self._view = None
        if self.global_scale is None:
            return super()._apply(fn, recurse)  # type: ignore[no-any-return]
        self.global_scale = self.global_scale.view(torch.int32)
        try:
            return super()._apply(fn, recurse)  # type: ignore[no-any-return]
        finally:
            self.global_scale = self.global_scale.view(torch.float32)

    def get_extra_state(self) -> Tensor:
        """The format's name, since several formats have parts of the same shapes."""
        return torch.tensor(list(self.format.encode()), dtype=torch.uint8, device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        if (found := bytes(state.tolist()).decode(errors="replace")) != self.format:
            raise ValueError(f"the state holds {found} weights, and this layer {self.format}")

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        if (key := f"{prefix}_extra_state") in state:
            self.set_extra_state(state[key])  # before any byte is overwritten
        self._view = None
        super()._load_from_state_dict(state, prefix, *rest)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_view": None}

    def extra_repr(self) -> str:
        return f"{self.format}, {list(self.shape)}"


class Linear(nn.Linear):
    """`torch.nn.Linear` on a packed weight. Gradients reach the input and the bias.

    Args:
        weight: [out_features, in_features], blocked along its last axis.
        activations: A block format that each input is quantized to, or None to use it as it is.
        dtype: See `PackedWeight`. The output always has the input's dtype.
    """

    def __init__(
        self,
        weight: BlockTensor,
        bias: Tensor | None = None,
        *,
        activations: str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        nn.Module.__init__(self)
        self.weight = PackedWeight(weight, dtype)
        if weight.ndim != 2:
            raise ValueError(f"weight must be a matrix, not {weight}")
        self.out_features, self.in_features = weight.shape
        if bias is not None and bias.shape != (self.out_features,):
            raise ValueError(f"bias must be [{self.out_features}], not {list(bias.shape)}")
        self.register_parameter("bias", as_parameter(bias))
        self.activations = format_name(activations)
        # It stands in for transformers' Conv1D, whose checkpoints hold the transpose.
        self._replaces_conv1d = False

    def forward(self, input: Tensor) -> Tensor:
        return self.weight.multiply(input, self.bias, None, self.activations)

    def reset_parameters(self) -> None:
        raise TypeError("a packed weight cannot be drawn again")

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, activations={self.activations}"
