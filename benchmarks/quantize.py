"""The Python package against torchao under torch.compile, and its cost on tiny tensors."""

import sys
import timeit
from collections.abc import Callable
from functools import partial

import torch
from torchao.prototype.mx_formats import mx_tensor, nvfp4_tensor

import nibblas as nb

ELEMENTS = {
    "mxfp4": torch.float4_e2m1fn_x2,
    "mxfp6_e2m3": "fp6_e2m3",
    "mxfp8": torch.float8_e4m3fn,
}


def best_seconds(job: Callable[[], object], calls: int = 1) -> float:
    job()
    return min(timeit.repeat(job, number=calls, repeat=5)) / calls


def to_nvfp4(x: torch.Tensor) -> nvfp4_tensor.NVFP4Tensor:
    scale = nvfp4_tensor.per_tensor_amax_to_scale(x.abs().max())
    return nvfp4_tensor.NVFP4Tensor.to_nvfp4(x, per_tensor_scale=scale)


def compare(name: str, dtype: torch.dtype) -> None:
    x = torch.randn(8192, 8192, dtype=dtype)
    torch.compiler.reset()
    encode = torch.compile(
        to_nvfp4 if name == "nvfp4" else lambda x: mx_tensor.MXTensor.to_mx(x, ELEMENTS[name])
    )
    decode = torch.compile(lambda q: q.dequantize(dtype))
    cells = []
    for ours, theirs in [
        (partial(nb.quantize, x, name), partial(encode, x)),
        (partial(nb.dequantize, nb.quantize(x, name), dtype), partial(decode, encode(x))),
    ]:
        our_time, their_time = best_seconds(ours), best_seconds(theirs)
        cells.append(f"{our_time * 1e3:.1f} ms, {their_time / our_time:.1f}x")
    print(f"| {name}, {str(dtype).removeprefix('torch.')} | {' | '.join(cells)} |", flush=True)


def tiny_calls() -> None:
    for kind, x in [("NumPy", torch.randn(2, 32).numpy()), ("torch", torch.randn(2, 32))]:
        q = nb.quantize(x, "mxfp4")
        jobs = {
            "quantize": partial(nb.quantize, x, "mxfp4"),
            "dequantize": partial(nb.dequantize, q),
            "dequantize to bfloat16": partial(nb.dequantize, q, "bfloat16"),
            "matmul": partial(nb.matmul, q, q.T),
        }
        times = (f"{name} {best_seconds(job, 5000) * 1e6:.1f} us" for name, job in jobs.items())
        print(f"2 x 32, {kind}, whole call: {', '.join(times)}")


if __name__ == "__main__":
    tiny_calls()
    print("\n| 8192 x 8192 | Quantize | Dequantize |\n|---|--:|--:|")
    for name in sys.argv[1:] or [*ELEMENTS, "nvfp4"]:
        for dtype in (torch.float32, torch.bfloat16):
            compare(name, dtype)
