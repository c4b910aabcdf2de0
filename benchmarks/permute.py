"""permute through Python against NumPy and PyTorch, on shapes drawn at random."""

import math
import sys
import timeit
from collections.abc import Callable

import numpy as np
import torch

import nibblas as nb


def microseconds(job: Callable[[], object]) -> float:
    calls = max(1, int(2e-3 / min(timeit.repeat(job, number=1, repeat=2))))
    return min(timeit.repeat(job, number=calls, repeat=5)) / calls * 1e6


def measure(x: np.ndarray, axes: tuple[int, ...]) -> tuple[float, float]:
    """Our time and the faster peer's, each into an output that exists already."""
    out = np.empty_like(x.transpose(axes), order="C")
    x_tensor, out_tensor = torch.from_numpy(x), torch.from_numpy(out)
    numpy_time = microseconds(lambda: np.copyto(out, x.transpose(axes)))
    torch_time = microseconds(lambda: out_tensor.copy_(x_tensor.permute(axes)))
    return microseconds(lambda: nb.permute(x, axes, out)), min(numpy_time, torch_time)


def main(seed: int) -> None:
    rng = np.random.default_rng(seed)
    results = []
    while len(results) < 200:
        weights = rng.dirichlet(np.ones(rng.integers(2, 7)))
        shape = tuple(max(2, round(extent)) for extent in (10 ** rng.uniform(2, 6.7)) ** weights)
        if math.prod(shape) < 100:
            continue
        axes = tuple(rng.permutation(len(shape)).tolist())
        x = np.ones(shape, rng.choice(["uint8", "float16", "float32", "float64"]))
        results.append((*measure(x, axes), f"{x.dtype} {shape} by {axes}"))

    speedup = math.exp(np.mean([math.log(peer / ours) for ours, peer, _ in results]))
    behind = sum(ours > peer + 2 for ours, peer, _ in results)
    print(f"{speedup:.2f}x the faster peer (geometric mean); {behind} of 200 over 2 us behind")
    for ours, peer, label in sorted(results, key=lambda row: row[1] - row[0])[:8]:
        print(f"{ours:9.1f} us against {peer:9.1f}: {label}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 0)
