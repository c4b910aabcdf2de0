"""What the operators compute, on real tensors. Weights are [N, K] or [E, N, K], blocked along K."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from .._block_tensor import BlockTensor
from .._matmul import Prepacked, grouped_matmul, matmul
from .._quantize import dequantize, quantize

# The backward pass decodes this many weights at a time.
_DECODED_ELEMENTS = 1 << 21


def threads_for(x: Tensor) -> int:
    if x.is_cuda:
        raise ValueError(f"nibblas.torch runs on the CPU, not {x.device}: use nibblas's functions")
    return int(torch.get_num_threads())


def wrap(
    codes: Tensor, scales: Tensor, global_scale: Tensor | None, format: str, k: int
) -> BlockTensor:
    """An operator cannot return None, so an empty global scale stands for none."""
    if format != "nvfp4" and global_scale is not None and global_scale.numel() == 0:
        global_scale = None
    return BlockTensor(codes, scales, format, (*codes.shape[:-1], k), global_scale=global_scale)


def quantize_rows(x: Tensor, format: str, threads: int) -> BlockTensor:
    """Each row has its own global scale, so that a token never depends on its batch."""
    return quantize(x, format, global_scale="row" if format == "nvfp4" else None, threads=threads)


def product_shape(x: Sequence[int], n: int, activation: str | None) -> tuple[int, ...]:
    return (*x[:-1], n if activation is None else n // 2)


def linear(
    x: Tensor,
    transposed: BlockTensor | Prepacked,
    bias: Tensor | None,
    group_sizes: Tensor | None,
    activations: str | None,
    activation: str | None,
    out_dtype: torch.dtype | None,
) -> Tensor:
    threads = threads_for(x)
    shape = product_shape(x.shape, transposed.shape[-1], activation)
    result = out = torch.empty(shape, dtype=out_dtype or x.dtype, device="cpu")
    if x.ndim != 2 and (group_sizes is not None or activations is not None):
        x, out = torch.atleast_2d(x).flatten(0, -2), torch.atleast_2d(out).flatten(0, -2)
    if group_sizes is not None:
        sizes = group_sizes.tolist()
        if 0 <= (used := sum(sizes)) < len(x):
            out[used:] = 0
            x, out = x[:used], out[:used]
    a = x if activations is None else quantize_rows(x, activations, threads)
    if group_sizes is None:
        matmul(a, transposed, bias, out=out, activation=activation, threads=threads)
    else:
        grouped_matmul(a, transposed, sizes, bias, out=out, activation=activation, threads=threads)
    return result


def input_gradient(grad: Tensor, weight: BlockTensor, group_sizes: Tensor | None) -> Tensor:
    """grad @ weight. That sum runs across the blocks, so the weight is decoded, strip by strip."""
    n, k = weight.shape[-2:]
    result = torch.zeros((*grad.shape[:-1], k), dtype=torch.float32, device="cpu")
    grad, out = torch.atleast_2d(grad).flatten(0, -2), torch.atleast_2d(result).flatten(0, -2)
    step = max(_DECODED_ELEMENTS // max(k, 1), 1)
    decoded = result.new_empty((min(step, n), k))
    end = 0
    for index, size in enumerate([len(grad)] if group_sizes is None else group_sizes.tolist()):
        matrix = weight if group_sizes is None else weight[index]
        rows, end = slice(end, end + size), end + size
        for first in range(0, n if size else 0, step):
            strip = matrix[first : first + step]
            values = dequantize(strip, out=decoded[: len(strip)], threads=torch.get_num_threads())
            out[rows].addmm_(grad[rows, first : first + step].float(), values)
    return result


def route(ids: Tensor, experts: int) -> tuple[Tensor, Tensor, Tensor]:
    """Sorts the choices [tokens, top_k] by expert, with -1 (no expert) last.

    Returns each sorted row's token, each choice's row, and each expert's count of rows.
    """
    if ids.is_floating_point():
        raise TypeError(f"expert ids must be integers, not {ids.dtype}")
    flat = ids.numpy().astype(np.int64).ravel()
    if (wrong := flat[(flat < -1) | (flat >= experts)]).size:
        raise ValueError(f"an expert id must be 0 to {experts - 1}, or -1, not {wrong[0]}")
    keys = flat % (experts + 1)
    order = keys.argsort(kind="stable")
    return (
        torch.from_numpy(order // ids.shape[-1]),
        torch.from_numpy(order.argsort().reshape(ids.shape)),
        torch.from_numpy(np.bincount(keys, minlength=experts)[:experts]),
    )
