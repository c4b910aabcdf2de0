"""Presets against the gguf package, and against their producers' published steps in NumPy."""

import en_dtypes
import gguf
import ml_dtypes
import numpy as np
import pytest
from helpers import (
    assert_same_bits,
    bf16,
    block,
    element_codes,
    every_bf16_in_blocks,
    spread_normal,
)

import nibblas as nb

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

E2M1, E4M3 = ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e4m3fn
ELEMENTS = {
    "mxfp4": (en_dtypes.float4_e2m1, 6),
    "mxfp4_e1m2": (en_dtypes.float4_e1m2, 1.75),
    "mxfp8": (E4M3, 448),
    "mxfp8_e5m2": (ml_dtypes.float8_e5m2, 57344),
}
BLOCKS = np.vstack([every_bf16_in_blocks().astype(np.float32), spread_normal(5000, 32)])
LARGEST = np.abs(BLOCKS).max(1, keepdims=True)


def saturated_codes(values, dtype, top):
    return np.clip(values, -top, top).astype(np.float32).astype(dtype).view(np.uint8)


def assert_mx(q, exponents):
    exponents = np.where(LARGEST == 0, -127, np.clip(exponents, -127, 127))
    np.testing.assert_array_equal(q.scales, exponents + 127)
    expected = saturated_codes(BLOCKS / 2.0**exponents, *ELEMENTS[q.format])
    np.testing.assert_array_equal(element_codes(q), expected)


def exponent_of(x):
    return np.frexp(x)[1] - 1


@pytest.mark.parametrize("name", ELEMENTS)
def test_ascend_scale_alg_0(name):
    q = nb.quantize(BLOCKS, name, preset="ascend")
    assert_mx(q, exponent_of(LARGEST) - exponent_of(ELEMENTS[name][1]))


@pytest.mark.parametrize("name", ["mxfp8", "mxfp8_e5m2"])
def test_ascend_scale_alg_1(name):
    quotient = (LARGEST / np.float32(ELEMENTS[name][1])).astype(np.float64)
    assert_mx(nb.quantize(BLOCKS, name, preset="ascend", scale_alg=1), np.ceil(np.log2(quotient)))


@pytest.mark.parametrize("top", [0, 6, 7, 7.25, 12])
def test_ascend_scale_alg_2(top):
    if top in (0, 6, 7):
        largest = (LARGEST.view(np.uint32) & 0xFFFF0000).view(np.float32)
        exponents = exponent_of(LARGEST) - 2 + (np.frexp(largest)[0] * 8 > max(top, 6))
    else:
        quotient = (LARGEST / np.float32(top)).astype(np.float64)
        exponents = np.where(quotient < 2.0**-126, -127, np.ceil(np.log2(quotient)))
    assert_mx(
        nb.quantize(BLOCKS, "mxfp4", preset="ascend", scale_alg=2, dst_type_max=top), exponents
    )


def test_ascends_documented_example():
    q = nb.quantize(np.array([[0, 8, 64, 512]], bf16), "mxfp8", preset="ascend", layout="ascend")
    assert q.codes.tolist() == [[0, 72, 96, 120]]
    assert q.scales.tolist() == [[[128, 0]]]


def test_ggml_mxfp4_equals_the_gguf_package():
    # Its scale is undefined under 2^-125, and its search overflows at the top of the range.
    x = BLOCKS[((LARGEST >= 2.0**-125) & (LARGEST < 2.0**126) | (LARGEST == 0))[:, 0]]
    expected = gguf.quants.quantize(x, gguf.GGMLQuantizationType.MXFP4)
    np.testing.assert_array_equal(nb.to_gguf(nb.quantize(x, "mxfp4", preset="ggml")), expected)


def test_ggml_skips_nan():
    assert nb.dequantize(nb.quantize(block(np.nan, 3), "mxfp4", preset="ggml"))[:2].tolist() == [
        0,
        3,
    ]


NV_BLOCKS = np.vstack([every_bf16_in_blocks(16).astype(np.float32), spread_normal(9000, 16, 12)])
NV_BLOCKS = NV_BLOCKS[np.abs(NV_BLOCKS).max(1) < 1e5]
NV_LARGEST = np.abs(NV_BLOCKS).max(1, keepdims=True)


def test_ggml_nvfp4_uses_the_gguf_packages_scales():
    q = nb.quantize(NV_BLOCKS, "nvfp4", preset="ggml")
    scales = gguf.quants.NVFP4.fp32_to_ue4m3(NV_LARGEST / np.float32(6))
    values = gguf.quants.NVFP4.ue4m3_to_fp32(scales) * np.float32(gguf.quants.NVFP4.kvalues)
    nearest = np.abs(values[:, None, :] - NV_BLOCKS[:, :, None]).argmin(-1)
    assert q.global_scale == 1
    np.testing.assert_array_equal(q.scales, scales)
    np.testing.assert_array_equal(element_codes(q), nearest)


@pytest.mark.parametrize("preset", [None, "modelopt"])
def test_nvfp4_follows_modelopt(preset):
    q = nb.quantize(NV_BLOCKS, "nvfp4", preset=preset)
    global_scale = NV_LARGEST.max() / np.float32(2688)
    wanted = NV_LARGEST / (np.float32(6) * global_scale)
    scales = np.clip(np.where(wanted == 0, 1, wanted), 2.0**-9, 448).astype(E4M3)
    divisors = scales.astype(np.float32) * global_scale
    codes = saturated_codes(NV_BLOCKS / divisors + np.float32(0), E2M1, 6)
    assert q.global_scale == global_scale
    np.testing.assert_array_equal(q.scales, scales.view(np.uint8))
    np.testing.assert_array_equal(element_codes(q), codes)
    assert_same_bits(nb.dequantize(q), codes.view(E2M1).astype(np.float32) * divisors)


def test_ascend_scale_alg_3():
    x = NV_BLOCKS[NV_LARGEST[:, 0] > 0.01]
    q = nb.quantize(x, "nvfp4", preset="ascend", scale_alg=3)
    scales = saturated_codes(np.abs(x).max(1, keepdims=True) * np.float32(1 / 6), E4M3, 448)
    np.testing.assert_array_equal(q.scales, scales)
    codes = saturated_codes(x * (1 / scales.view(E4M3).astype(np.float32)), E2M1, 6)
    np.testing.assert_array_equal(element_codes(q), codes)
    special = nb.quantize(block(np.nan, 3), "nvfp4", preset="ascend")
    assert (special.codes[0], special.scales.tolist()) == (0x77, [0x30, 0])
    alone = nb.quantize(block(np.nan, -np.nan), "nvfp4", preset="ascend")
    assert (alone.codes[0], alone.scales.tolist()) == (0x77, [0, 0])


INDEX = np.arange(64)
RAMP = (INDEX - 32) / 8
STEPS = (37 * INDEX % 64 - 31) * 2.0 ** -(INDEX // 8)
RAMP_CODES = "eeeededdddccccbceedecdcceecdab9a10224365434455667677445455556666"
STEP_CODES = "2f4d6bf8c2a5073e3a49e1b4831c2a49a0918102091898908000080808808080"


@pytest.mark.parametrize(
    ("x", "options", "word", "codes"),
    [
        (0, {}, 0, "00" * 32),
        (1, {}, 0xFFFFFFB5, "66" * 32),
        (2**20, {}, 0xFFFFFFFE, "77" * 32),
        (RAMP, {}, 0xEC3FC3BD, RAMP_CODES),
        (STEPS, {"preset": "ascend"}, 0x001F01C8, STEP_CODES),
        (
            RAMP,
            {"preset": "ascend", "scale_alg": 1},
            0xFC3FC3BD,
            RAMP_CODES[:48] + "3344" + RAMP_CODES[52:],
        ),
        (STEPS, {"preset": "hif4_paper"}, 0x001F01C8, "2f4d7bf8d2a517"),
    ],
)
def test_hif4_vectors(x, options, word, codes):
    q = nb.quantize(np.broadcast_to(np.float32(x), 64), "hif4", **options)
    assert q.scales[0] == word
    assert q.codes.tobytes().hex().startswith(codes)


def round_to_bits(x, bits):
    fraction, exponent = np.frexp(x)
    return np.ldexp(np.rint(fraction * 2**bits), exponent - bits)


def test_hif4_paper_rounds_no_product():
    x = spread_normal(4000, 64, binades=25)
    # Values beside the midpoints of a block whose base scale is 1.25, where a float32 product errs.
    midpoints = np.float32((np.arange(7) + 0.5) / 4 / round_to_bits(1 / 1.25, 8))
    x[0] = 0
    x[0, :21] = (midpoints.view(np.int32) + np.int32([[-1], [0], [1]])).view(np.float32).ravel()
    x[0, 63] = 8.75

    groups = np.abs(x.astype(np.float64)).reshape(-1, 8, 2, 4)
    seventh = round_to_bits(groups.max((1, 2, 3), keepdims=True) * round_to_bits(1 / 7, 8), 8)
    base = round_to_bits(np.clip(seventh, 2.0**-48, 49152), 3)
    scaled = groups * round_to_bits(1 / base, 8)
    doublings = 1 + (scaled.max((2, 3), keepdims=True) >= 4)
    doublings = doublings * (1 + (scaled.max(3, keepdims=True) / doublings >= 2))
    magnitudes = np.minimum(np.floor(4 * scaled / doublings + 0.5), 7) / 4 * doublings * base
    expected = np.copysign(magnitudes.reshape(x.shape), x)
    np.testing.assert_array_equal(
        nb.dequantize(nb.quantize(x, "hif4", preset="hif4_paper")), expected
    )
