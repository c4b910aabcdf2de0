"""The custom operators, `torch.ops.nibblas.*`.

A block tensor is passed as its codes, its plain scales, its global scale and its format's name. It
is blocked along its last axis.
"""

from typing import Any

import torch
from torch import Tensor
from torch.library import custom_op

from .. import _core, _matmul, _quantize
from . import _compute
from ._compute import threads_for, wrap


def _global_shape(x: Tensor, format: str, scope: str | None) -> tuple[int, ...]:
    if format != "nvfp4":
        return (0,)
    return tuple({"row": x.shape[:-1], "expert": x.shape[:-2]}.get(scope or "tensor", ()))


@custom_op("nibblas::quantize", mutates_args=())
def quantize(
    x: Tensor,
    format: str,
    rule: str | None = None,
    rounding: str | None = None,
    preset: str | None = None,
    global_scope: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    q = _quantize.quantize(
        x, format, rule=rule, rounding=rounding, preset=preset, global_scale=global_scope,
        threads=threads_for(x),
    )  # fmt: skip
    found = q.global_scale
    global_scale = x.new_empty(_global_shape(x, format, global_scope), dtype=torch.float32)
    if found is not None:
        global_scale.copy_(found.reshape(global_scale.shape))
    return q.codes, q.scales.view(torch.uint8), global_scale


@quantize.register_fake
def _(
    x: Tensor,
    format: str,
    rule: str | None = None,
    rounding: str | None = None,
    preset: str | None = None,
    global_scope: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    *rows, k = x.shape
    block = _core.block_size(format)
    code_bytes = (k * _core.code_bits(format) + 7) // 8
    scale_bytes = (k + block - 1) // block * _core.scale_bytes(format)
    return (
        x.new_empty((*rows, code_bytes), dtype=torch.uint8),
        x.new_empty((*rows, scale_bytes), dtype=torch.uint8),
        x.new_empty(_global_shape(x, format, global_scope), dtype=torch.float32),
    )


@custom_op("nibblas::dequantize", mutates_args=())
def dequantize(
    codes: Tensor, scales: Tensor, global_scale: Tensor | None, format: str, k: int,
    dtype: torch.dtype,
) -> Tensor:  # fmt: skip
    q = wrap(codes, scales, global_scale, format, k)
    out = codes.new_empty(q.shape, dtype=dtype)
    return _quantize.dequantize(q, out=out, threads=threads_for(codes))


@dequantize.register_fake
def _(codes: Tensor, scales: Any, global_scale: Any, format: str, k: int, dtype: Any) -> Tensor:
    return codes.new_empty((*codes.shape[:-1], k), dtype=dtype)


@custom_op("nibblas::matmul", mutates_args=())
def matmul(
    a_codes: Tensor, a_scales: Tensor, a_global_scale: Tensor | None, a_format: str,
    b_codes: Tensor, b_scales: Tensor, b_global_scale: Tensor | None, b_format: str,
    k: int, dtype: torch.dtype,
) -> Tensor:  # fmt: skip
    """a [..., M, K] times the transpose of b [..., N, K]."""
    a = wrap(a_codes, a_scales, a_global_scale, a_format, k)
    b = wrap(b_codes, b_scales, b_global_scale, b_format, k)
    out = _new_product(a_codes, b_codes, dtype)
    return _matmul.matmul(a, b.mT, out=out, threads=threads_for(a_codes))


def _new_product(a: Tensor, b: Tensor, dtype: torch.dtype) -> Tensor:
    batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return a.new_empty((*batch, *a.shape[-2:-1], *b.shape[-2:-1]), dtype=dtype)


matmul.register_fake(lambda *args: _new_product(args[0], args[4], args[-1]))


@custom_op("nibblas::linear", mutates_args=())
def linear(
    x: Tensor, codes: Tensor, scales: Tensor, global_scale: Tensor | None, format: str,
    bias: Tensor | None = None, group_sizes: Tensor | None = None, activations: str | None = None,
    activation: str | None = None, out_dtype: torch.dtype | None = None,
) -> Tensor:  # fmt: skip
    """x @ weight.T + bias, with x first quantized to `activations` if that is given.

    With `group_sizes` the weight is [E, N, K], and rows past the last group give zeros.
    """
    weight = wrap(codes, scales, global_scale, format, x.shape[-1])
    return _compute.linear(x, weight.mT, bias, group_sizes, activations, activation, out_dtype)


@linear.register_fake
def _(
    x: Tensor, codes: Tensor, scales: Any, global_scale: Any, format: str, bias: Any = None,
    group_sizes: Any = None, activations: Any = None, activation: Any = None, out_dtype: Any = None,
) -> Tensor:  # fmt: skip
    shape = _compute.product_shape(x.shape, codes.shape[-2], activation)
    return x.new_empty(shape, dtype=out_dtype or x.dtype)


@custom_op("nibblas::linear_backward", mutates_args=())
def linear_backward(
    grad: Tensor, codes: Tensor, scales: Tensor, global_scale: Tensor | None, format: str, k: int,
    group_sizes: Tensor | None,
) -> Tensor:  # fmt: skip
    return _compute.input_gradient(grad, wrap(codes, scales, global_scale, format, k), group_sizes)


linear_backward.register_fake(
    lambda grad, *args: grad.new_empty((*grad.shape[:-1], args[4]), dtype=torch.float32)
)


def _remember_linear(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, codes, scales, global_scale, ctx.format, _, group_sizes, _, ctx.activation, _ = inputs
    ctx.k = x.shape[-1]
    ctx.save_for_backward(codes, scales, global_scale, group_sizes)


def _bias_gradient(grad: Tensor, group_sizes: Tensor | None) -> Tensor:
    rows = grad.reshape(-1, grad.shape[-1]).float()
    if group_sizes is None:
        return rows.sum(0)
    places = torch.arange(rows.shape[0], device=grad.device)
    groups = torch.searchsorted(group_sizes.cumsum(0), places, right=True)
    return rows.new_zeros(group_sizes.shape[0] + 1, rows.shape[1]).index_add(0, groups, rows)[:-1]


def _differentiate_linear(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    """Quantizing the activations passes the gradient straight through."""
    if ctx.activation is not None:
        raise RuntimeError(f"the fused {ctx.activation} has no gradient: apply it apart")
    *weight, group_sizes = ctx.saved_tensors
    needed = ctx.needs_input_grad
    grads: list[Tensor | None] = [None] * len(needed)
    if needed[0]:
        grads[0] = linear_backward(grad, *weight, ctx.format, ctx.k, group_sizes)
    if any(needed[5:6]):
        grads[5] = _bias_gradient(grad, group_sizes)
    return tuple(grads)


linear.register_autograd(_differentiate_linear, setup_context=_remember_linear)


route = custom_op("nibblas::route", _compute.route, mutates_args=())


@route.register_fake
def _(ids: Tensor, experts: int) -> tuple[Tensor, ...]:
    shapes = (ids.numel(),), ids.shape, (experts,)
    return tuple(ids.new_empty(shape, dtype=torch.int64) for shape in shapes)


@custom_op("nibblas::fake_quantize", mutates_args=())
def _fake_quantize(
    x: Tensor, format: str, axis: int, rule: str | None, rounding: str | None, preset: str | None,
    global_scope: str | None,
) -> Tensor:  # fmt: skip
    threads = threads_for(x)
    q = _quantize.quantize(
        x, format, axis, rule=rule, rounding=rounding, preset=preset, global_scale=global_scope,
        threads=threads,
    )  # fmt: skip
    return _quantize.dequantize(q, out=x.new_empty(x.shape), threads=threads)


_fake_quantize.register_fake(lambda x, *_: x.new_empty(x.shape))
_fake_quantize.register_autograd(lambda _, grad: (grad, *[None] * 6))


def fake_quantize(
    x: Tensor,
    format: str,
    axis: int = -1,
    *,
    rule: str | None = None,
    rounding: str | None = None,
    preset: str | None = None,
    global_scale: str | None = None,
) -> Tensor:
    """`x` quantized and decoded again, in its own dtype. The gradient passes straight through.

    The options are those of `nibblas.quantize`; `global_scale` is "tensor", "expert" or "row".
    """
    return _fake_quantize(x, format, axis, rule, rounding, preset, global_scale)
