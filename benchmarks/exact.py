"""Times accumulate="exact" against NumPy's float64 matmul on operands that are already expanded."""

import sys
import timeit

import numpy as np

import nibblas as nb

SIZE = 4096


def main(formats: list[str]) -> None:
    random = np.random.default_rng(1)
    print("| Operands | Exact, GOP/s | NumPy float64, GOP/s | Ratio |\n|---|--:|--:|--:|")
    for format in formats:
        a, b = (random.standard_normal((SIZE, SIZE), np.float32) for _ in "ab")
        x, w = (a, b) if format == "fp32" else (nb.quantize(a, format), nb.quantize(b, format))
        p, q = (v if format == "fp32" else nb.dequantize(v) for v in (x, w))
        p, q, ours, theirs = p.astype(float), q.astype(float), a * 0, np.zeros((SIZE, SIZE))
        jobs = [
            timeit.Timer(
                "nb.matmul(x, w.T, accumulate='exact', out=ours)", globals=vars() | globals()
            ),
            timeit.Timer("np.matmul(p, q.T, out=theirs)", globals=vars() | globals()),
        ]
        exact, peer = np.min([[job.timeit(1) for job in jobs] for _ in range(3)], axis=0)
        np.testing.assert_allclose(ours[:64], theirs[:64], rtol=1e-6, atol=1e-6)
        giga = 2e-9 * SIZE**3
        print(f"| {format} | {giga / exact:.0f} | {giga / peer:.0f} | {peer / exact:.2f} |")


if __name__ == "__main__":
    main(sys.argv[1:] or ["mxfp8", "fp32"])
