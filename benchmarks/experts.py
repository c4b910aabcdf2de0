"""One gpt-oss-20b expert layer, against PyTorch on the decoded weights.

python benchmarks/experts.py [TOKENS...]
"""

import sys
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import linear

import nibblas as nb

EXPERTS, TOP_K, WIDTH = 32, 4, 2880
SECONDS = 1.0

Routed = tuple[Tensor, Tensor, Tensor]


def random_weight(rows: int) -> nb.BlockTensor:
    """Each expert has its own memory, so that none is found in the cache for another's sake."""
    one = nb.quantize(torch.randn(1, rows, WIDTH) / WIDTH**0.5, "mxfp4")
    return nb.BlockTensor(
        one.codes.repeat(EXPERTS, 1, 1), one.scales.repeat(EXPERTS, 1, 1), "mxfp4"
    )


def dense_experts(weights: list[Tensor], biases: list[Tensor], routed: Routed) -> Tensor:
    """transformers' loop, but with weights [N, K], which PyTorch multiplies faster."""
    x, ids, shares = routed
    x, total = x.to(weights[0].dtype), torch.zeros(x.shape)
    for expert in ids.unique().tolist():
        tokens, places = torch.where(ids == expert)
        both = linear(x[tokens], weights[0][expert], biases[0][expert])
        gate, up = both[:, ::2].clamp(max=7), both[:, 1::2].clamp(-7, 7)
        inner = gate * torch.sigmoid(1.702 * gate) * (up + 1)
        output = linear(inner, weights[1][expert], biases[1][expert])
        total.index_add_(0, tokens, output * shares[tokens, places, None])
    return total


def route(tokens: int) -> Routed:
    logits, ids = torch.randn(tokens, EXPERTS).topk(TOP_K)
    return torch.randn(tokens, WIDTH).bfloat16(), ids, logits.softmax(-1)


def median_seconds(jobs: dict[str, Callable[[Routed], Tensor]], tokens: int) -> dict[str, float]:
    """The jobs take turns until each has had its time. Every call has a new routing."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    while waiting := [name for name in jobs if sum(times[name]) < SECONDS]:
        for name in waiting:
            routed, start = route(tokens), time.perf_counter()
            jobs[name](routed)
            times[name].append(time.perf_counter() - start)
    return {name: sorted(found)[(len(found) - 1) // 2] for name, found in times.items()}


@torch.inference_mode()
def main(token_counts: list[int]) -> None:
    packed = [random_weight(2 * WIDTH), random_weight(WIDTH)]
    biases = [torch.randn(q.shape[:2]).bfloat16() / 10 for q in packed]
    jobs: dict[str, Callable[[Routed], Tensor]] = {}
    for dtype in (torch.bfloat16, torch.float32):
        weights = [nb.dequantize(q, dtype) for q in packed]
        jobs[str(dtype)] = partial(dense_experts, weights, [bias.to(dtype) for bias in biases])
    peers = list(jobs)
    for format, prepack in [
        (None, False),
        (None, True),
        ("mxint8", False),
        ("mxint8", True),
        ("mxfp4", False),
    ]:
        layer = nb.torch.Experts(*packed, *biases, activations=format)
        for weight in layer.children() if prepack else ():
            weight.prepack()
        name = (format or "bfloat16") + (", prepacked" if prepack else "")
        jobs[name] = lambda routed, layer=layer: layer(*routed)

    sample = route(2)
    expected = jobs["torch.float32"](sample)
    for name, job in jobs.items():
        error = float((job(sample) - expected).norm() / expected.norm())
        assert error < (0.3 if name == "mxfp4" else 0.03), f"{name} is off by {error}"

    print(
        "| Tokens | Activations | ms | PyTorch bfloat16, ms | Ratio | PyTorch float32, ms | Ratio |"
    )
    print("|--:|---|--:|--:|--:|--:|--:|")
    for tokens in token_counts:
        seconds = median_seconds(jobs, tokens)
        for name in list(jobs)[len(peers) :]:
            cells = (f"{seconds[p] * 1e3:.1f} | {seconds[p] / seconds[name]:.2f}" for p in peers)
            print(
                f"| {tokens} | {name} | {seconds[name] * 1e3:.1f} | {' | '.join(cells)} |",
                flush=True,
            )


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or [1, 32, 512])
