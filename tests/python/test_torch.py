"""Torch tensors in and out, and the torchao preset against torchao itself."""

import subprocess
import sys

import numpy as np
import pytest
from helpers import EVERY_BF16, every_bf16_in_blocks, spread_normal

import nibblas as nb

pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


def from_bf16(torch, x):
    return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)


@pytest.mark.parametrize("rule", ["floor", "ceil", "even", "rceil"])
@pytest.mark.parametrize("name", ["mxfp4", "mxfp6_e2m3", "mxfp6_e3m2", "mxfp8", "mxfp8_e5m2"])
def test_mx_equals_torchao(torch, name, rule):
    from torchao.prototype.mx_formats.config import ScaleCalculationMode
    from torchao.prototype.mx_formats.mx_tensor import to_mx

    element = {
        "mxfp4": torch.float4_e2m1fn_x2,
        "mxfp8": torch.float8_e4m3fn,
        "mxfp8_e5m2": torch.float8_e5m2,
    }.get(name, name[2:])
    blocks = np.vstack([every_bf16_in_blocks(), np.roll(EVERY_BF16, 31).reshape(-1, 32)])
    for x in (from_bf16(torch, blocks), torch.from_numpy(spread_normal(3000, 32))):
        scales, codes = to_mx(x, element, 32, ScaleCalculationMode[rule.upper()])
        q = nb.quantize(x, name, rule=rule, preset="torchao")
        assert torch.equal(q.scales, scales.view(torch.uint8))
        # Under a NaN scale, torchao's codes depend on the NaN's payload. Ours are zero.
        kept = q.scales[:, 0] != 255
        assert torch.equal(q.codes[kept], codes.view(torch.uint8)[kept])


@pytest.mark.parametrize("with_global", [False, True])
def test_nvfp4_equals_torchao(torch, with_global):
    from torchao.prototype.mx_formats import nvfp4_tensor

    every = from_bf16(torch, every_bf16_in_blocks(16))
    for x in (
        every,
        every[every.abs().amax(1) < 999],
        torch.from_numpy(spread_normal(9000, 16, 8)),
    ):
        scale = nvfp4_tensor.per_tensor_amax_to_scale(x.abs().max()) if with_global else None
        scales, codes = nvfp4_tensor.nvfp4_quantize(x, 16, scale)
        q = nb.quantize(x, "nvfp4", preset="torchao", global_scale=None if with_global else 1.0)
        assert torch.equal(q.scales, scales.view(torch.uint8))
        assert torch.equal(q.codes, codes)


def test_the_swizzle_equals_torchao(torch):
    from torchao.prototype.mx_formats.utils import to_blocked

    q = nb.quantize(torch.from_numpy(spread_normal(130, 2880)), "mxfp4")
    assert torch.equal(q.to_layout("swizzled").scales.flatten(), to_blocked(q.scales))


@pytest.mark.parametrize("rows", [5, 5000])
def test_tensors_come_back_as_tensors(torch, rows):
    x = torch.nn.Parameter(torch.randn(128, rows, dtype=torch.bfloat16)).T
    q = nb.quantize(x, "mxfp4")
    expected = nb.dequantize(nb.quantize(x.detach().float().numpy(), "mxfp4"))
    values = nb.dequantize(q, torch.bfloat16)
    assert values.dtype == torch.bfloat16
    np.testing.assert_array_equal(values.float(), expected)
    assert torch.equal(q @ q[:3].T, (values.double() @ values[:3].double().T).float())
    assert (
        nb.cast(x, torch.float8_e4m3fn)
        .view(torch.uint8)
        .equal(x.to(torch.float8_e4m3fn).view(torch.uint8))
    )


def test_torchs_own_code_types_are_wrapped_in_place(torch):
    codes = torch.full((2, 16), 0x22, dtype=torch.uint8)
    scales = torch.full((2, 1), 128, dtype=torch.uint8)
    q = nb.BlockTensor(
        codes.view(torch.float4_e2m1fn_x2), scales.view(torch.float8_e8m0fnu), "mxfp4"
    )
    assert q.codes.data_ptr() == codes.data_ptr()
    assert (nb.dequantize(q) == 2).all()


def test_tensors_without_plain_memory_are_refused(torch):
    with pytest.raises(ValueError, match="x is on meta"):
        nb.quantize(torch.empty(32, device="meta"), "mxfp4")
    with pytest.raises(ValueError, match="lazy view"):
        nb.quantize(torch.ones(32, dtype=torch.complex64).conj().imag, "mxfp4")
    with pytest.raises(TypeError, match="x must be a dense tensor"):
        nb.quantize(torch.ones(32).to_sparse(), "mxfp4")


@pytest.mark.parametrize("imports", ["nibblas, torch", "torch, nibblas"])
def test_one_openmp_runtime_is_loaded(imports):
    script = f"""import {imports}
nibblas.quantize(torch.ones(999, 999), "mxfp4")
print(len({{line.split()[-1] for line in open("/proc/self/maps") if "libgomp" in line}}))"""
    path = {"PYTHONPATH": nb.__path__[0] + "/.."}
    assert subprocess.check_output([sys.executable, "-c", script], env=path, text=True) == "1\n"
