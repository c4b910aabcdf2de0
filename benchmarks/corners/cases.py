"""Draws one call of an operator at random, with PyTorch's way to do the same job."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.random import Generator

import nibblas as nb

# The usual size is one gpt-oss expert, with 512 tokens.
MOST_ELEMENTS = 10 * 5760 * 2880
MOST_PRODUCTS = 512 * MOST_ELEMENTS
FLOATS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass
class Case:
    label: str
    inputs: dict[str, Any]
    ours: Callable[[], Any]
    peer: Callable[[], object]
    flags: list[str]  # of the command, in which FILE stands for the file of inputs
    words: list[str] = field(default_factory=list)  # of corner-call
    operations: float = 0
    least_share: float = 0.35


def pick(rng: Generator, choices: Sequence[Any]) -> Any:
    return choices[rng.integers(len(choices))]


def draw_shape(rng: Generator, rank: int, least: float, most: float) -> tuple[int, ...]:
    """Its size is uniform in the logarithm. Half of the shapes have round extents."""
    size = math.exp(rng.uniform(math.log(least), math.log(most)))
    step = pick(rng, [1, 32])
    extents = size ** rng.dirichlet(np.full(rank, 2.0))
    return tuple(max(1, round(x)) if x < step else int(x // step * step) for x in extents)


def draw_values(rng: Generator, shape: Sequence[int], dtype: torch.dtype, data: str) -> Any:
    """A short sequence of prime length, repeated."""
    count = math.prod(shape)
    drawn = rng.standard_t(4, 65521) if data == "student-t" else rng.standard_normal(65521)
    if data == "sparse":
        drawn[np.sin(np.arange(65521) / 40) > 0] = 0
    x = torch.from_numpy(drawn).to(dtype).repeat(count // 65521 + 1)[:count].view(*shape)
    if data == "outliers":
        x[..., ::97] *= 60
    return x


def draw_data(rng: Generator) -> str:
    return str(pick(rng, ["gaussian", "student-t", "outliers", "sparse"]))


def draw_blocks(rng: Generator, x: Any, format: str, axis: int) -> nb.BlockTensor:
    """In any scale layout that this tensor can have."""
    try:
        return nb.quantize(x, format, axis, layout=pick(rng, ["plain", "ascend", "swizzled"]))
    except ValueError:
        return nb.quantize(x, format, axis)


def describe(x: Any) -> str:
    if isinstance(x, nb.BlockTensor):
        return f"{x.format} {list(x.shape)} axis {x.axis} {x.layout}"
    return f"{str(x.dtype).removeprefix('torch.')} {list(x.shape)}"


def draw_quantized(rng: Generator) -> tuple[Any, nb.BlockTensor, str]:
    shape = draw_shape(rng, pick(rng, [1, 2, 2, 2, 3, 4]), 100, MOST_ELEMENTS)
    data = draw_data(rng)
    x = draw_values(rng, shape, pick(rng, list(FLOATS.values())), data)
    long_axes = [axis for axis, extent in enumerate(shape) if extent >= 16] or [-1]
    return x, draw_blocks(rng, x, pick(rng, nb.FORMATS), pick(rng, long_axes)), data


# PyTorch has no block formats, so the peer of these two does less: it casts to or from float8.
def quantize(rng: Generator) -> Case:
    x, q, data = draw_quantized(rng)
    return Case(
        f"{describe(q)} from {x.dtype}, {data}".replace("torch.", ""),
        {"a": x},
        lambda: nb.quantize(x, q.format, q.axis, layout=q.layout),
        lambda: x.to(torch.float8_e4m3fn),
        ["FILE:a", f"--format={q.format}", f"--axis={q.axis}", f"--layout={q.layout}"],
    )


def dequantize(rng: Generator) -> Case:
    x, q, data = draw_quantized(rng)
    float8, dtype = x.to(torch.float8_e4m3fn), str(x.dtype).removeprefix("torch.")
    return Case(
        f"{describe(q)} to {dtype}, {data}",
        {"a": q},
        lambda: nb.dequantize(q, out=x),
        lambda: x.copy_(float8),
        ["FILE:a", f"--out-dtype={dtype}"],
    )


def permute(rng: Generator) -> Case:
    shape = draw_shape(rng, int(rng.integers(2, 7)), 100, MOST_ELEMENTS)
    axes = rng.permutation(len(shape)).tolist()
    kind = pick(rng, ["uint8", "bfloat16", "float32", "float64", "e2m1", "blocks"])
    expanded = draw_values(rng, shape, getattr(torch, kind, torch.uint8), "gaussian")
    x: Any = expanded
    if kind == "e2m1":
        x = nb.cast(expanded.bfloat16(), kind)
    elif kind == "blocks":
        x = nb.quantize(expanded.bfloat16(), pick(rng, nb.FORMATS), int(np.argmax(shape)))
    out = None if kind == "blocks" else nb.permute(x, axes)
    peer_out = expanded.permute(axes).clone(memory_format=torch.contiguous_format)
    is_odd = kind in ("e2m1", "blocks") and (shape[-1] % 2 == 1 or shape[axes[-1]] % 2 == 1)
    return Case(
        f"{describe(x)} by {axes}",
        {"a": x},
        lambda: nb.permute(x, axes, out),
        lambda: peer_out.copy_(expanded.permute(axes)),
        ["FILE:a", "--axes=" + ",".join(map(str, axes))],
        [str(axis) for axis in axes],
        least_share=0.3 if is_odd else 0.35,
    )


def draw_operand(rng: Generator, kind: str, shape: Sequence[int], k_last: bool, data: str) -> Any:
    """`shape` ends in rows and K."""
    x = draw_values(rng, shape, FLOATS.get(kind, torch.bfloat16), data)
    x = x if k_last else nb.permute(x, [*range(x.ndim - 2), -1, -2])
    return x if kind in FLOATS else draw_blocks(rng, x, kind, -1 if k_last else -2)


def draw_sizes(rng: Generator, matrices: int) -> tuple[int, ...]:
    """M, N and K, such that no tensor is over the limit."""
    while True:
        m, n, k = draw_shape(rng, 3, 1000 / matrices, MOST_PRODUCTS / matrices)
        m = pick(rng, [m, m, m, int(rng.integers(1, 33))])
        if max(m * n, m * k, n * k) * matrices <= MOST_ELEMENTS:
            return m, n, k


def matmul(rng: Generator) -> Case:
    structure = pick(rng, ["single"] * 4 + ["batch", "groups"])
    count = {"single": 1, "batch": round(1000 ** rng.uniform(0.1, 1)), "groups": 16}[structure]
    m, n, k = draw_sizes(rng, count)
    a_kind, b_kind = (pick(rng, pick(rng, [nb.FORMATS, ["mxfp4", *FLOATS]])) for _ in "ab")
    trans_a, trans_b, prepack = (bool(rng.random() < share) for share in (0.2, 0.7, 0.3))
    sizes = rng.multinomial(count * m, rng.dirichlet(np.ones(count))).tolist()
    a_shape = {"single": (m, k), "batch": (count, m, k), "groups": (count * m, k)}[structure]
    b_shape = (n, k) if structure == "single" else (count, n, k)
    data = draw_data(rng)
    stored_a = draw_operand(rng, a_kind, a_shape, not trans_a, data)
    stored_b = draw_operand(rng, b_kind, b_shape, trans_b, "gaussian")

    wide = torch.float32 if {a_kind, b_kind} & {"fp32", "fp16"} else torch.bfloat16

    def oriented(x: Any, transposed: bool) -> tuple[Any, Any]:
        values = nb.dequantize(x, wide) if isinstance(x, nb.BlockTensor) else x.to(wide)
        return (x.mT, values.mT) if transposed else (x, values)

    (a, peer_a), (b, peer_b) = oriented(stored_a, trans_a), oriented(stored_b, trans_b)
    b = nb.pack(b) if prepack else b
    out = torch.empty(*a_shape[:-1], n, dtype=wide)
    words = ["trans-a"] * trans_a + ["trans-b"] * trans_b
    case = Case(
        f"{a_kind} x {b_kind}, {m} x {n} x {k}"
        + (f", {count} in {structure}" if count > 1 else "")
        + "".join(f", {word}" for word in [*words, *["prepacked"] * prepack, data]),
        {"a": stored_a, "b": stored_b},
        lambda: nb.matmul(a, b, out=out),
        lambda: torch.matmul(peer_a, peer_b, out=out),
        ["--a=FILE:a", "--b=FILE:b", *(f"--{word}" for word in words)],
        words + ["prepack"] * prepack,
        operations=2.0 * count * m * n * k,
    )
    if structure == "groups":
        parts = list(zip(peer_a.split(sizes), peer_b, out.split(sizes), strict=True))
        case.ours = lambda: nb.grouped_matmul(a, b, sizes, out=out)
        case.peer = lambda: [torch.matmul(x, w, out=y) for x, w, y in parts]
        case.flags.append("--group-sizes=" + ",".join(map(str, sizes)))
        case.words += map(str, sizes)
    return case


OPERATORS = {draw.__name__: draw for draw in (matmul, quantize, dequantize, permute)}
