"""The default quantizer: its documented rules, and faults that other libraries have had."""

import numpy as np
import pytest
from helpers import FINITE_BF16, assert_same_bits, bf16, block, element_codes, spread_normal
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import nibblas as nb

BLOCK = {name: {"nvfp4": 16, "hif4": 64}.get(name, 32) for name in nb.FORMATS}
RULES = ["floor", "ceil", "even", "rceil"]


def test_the_end_codes_of_e8m0():
    scales = np.arange(256, dtype=np.uint8)[:, None]
    values = nb.dequantize(nb.BlockTensor(np.full_like(scales, 2), scales, "mxfp4", (256, 1)))[:, 0]
    assert values[0].view(np.uint32) == 0x00400000
    np.testing.assert_array_equal(values[:255], 2.0 ** (np.arange(255) - 127.0))
    assert np.isnan(values[255])


def test_the_largest_magnitude_is_not_rounded_first():
    assert nb.quantize(block(511.9), "mxfp8").scales == 127
    assert nb.quantize(block(np.uint32(0x40FFFFFF).view(np.float32)), "mxfp4").scales == 127
    assert (
        nb.quantize(block(np.uint32(0x43C00001).view(np.float32)), "mxfp4", rule="rceil").scales
        == 134
    )
    tiny = nb.quantize(block(2.0**-127), "mxfp8")
    assert (tiny.scales[0], tiny.codes[0], nb.dequantize(tiny)[0]) == (0, 0x38, 2.0**-127)


@pytest.mark.parametrize(
    ("rule", "scales"),
    [
        ("floor", [0, 0, 0, 0]),
        ("even", [0, 0, 0, 1]),
        ("rceil", [0, 0, 1, 1]),
        ("ceil", [0, 1, 1, 1]),
    ],
)
def test_scale_rules(rule, scales):
    q = nb.quantize(np.float32([[4], [5], [6.5], [7]]), "mxfp4", rule=rule)
    assert (q.scales[:, 0] - 127).tolist() == scales


@pytest.mark.parametrize(
    ("options", "codes"),
    [
        ({}, "20426476"),
        ({"rounding": "away"}, "21436577"),
        ({"rounding": "toward_zero"}, "10325476"),
        ({"preset": "ggml"}, "10325476"),
    ],
)
def test_ties(options, codes):
    q = nb.quantize(np.float32([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 6]), "mxfp4", **options)
    assert (q.scales[0], q.codes.tobytes().hex()) == (127, codes)


def test_floor_goes_toward_minus_infinity():
    q = nb.quantize(np.float32([5.9, -4.1, 1e-45, -1e-45]), "mxfp4", rounding="floor")
    assert nb.dequantize(q).tolist() == [4, -6, 0, -0.5]


def test_block_size_and_min_amax():
    x = np.repeat(np.float32([1, 4, 0, 0, 0.25]), 32)
    q = nb.quantize(x, "mxfp4", block_size=64)
    assert q.scales.tolist() == [127, 127, 0, 0, 123]
    np.testing.assert_array_equal(nb.dequantize(q), x)
    assert nb.quantize(x, "mxfp4", min_amax=2).scales.tolist() == [126, 127, 0, 0, 126]


def test_the_command_cuts_no_long_block_in_two(cli):
    x = spread_normal(700, 1000)
    np.save("x.npy", x)
    flags = "--format mxfp8 --axis 0 --block-size 96 --min-amax 0.5"
    cli(f"quantize x.npy {flags} --output q.safetensors")
    (stored,) = nb.load("q.safetensors").values()
    expected = nb.quantize(x, "mxfp8", 0, block_size=96, min_amax=0.5)
    np.testing.assert_array_equal(stored.scales, expected.scales)
    np.testing.assert_array_equal(stored.codes, expected.codes)


def test_the_largest_element_saturates():
    assert nb.dequantize(nb.quantize(block(957), "mxfp8"))[0] == 896
    assert nb.dequantize(nb.quantize(block(957), "mxfp8", rule="rceil"))[0] == 960
    assert nb.quantize(np.float32([464, 465, 511]), "mxfp8").codes.tolist() == [0x7E] * 3
    assert nb.quantize(np.float32([1.999, -1.999, -0.0]), "mxint8").codes.view(
        np.int8
    ).tolist() == [127, -127, 0]


def test_the_even_element_is_the_low_nibble():
    q = nb.quantize(block(0.5, 6), "mxfp4")
    assert q.codes[0] == 0x71
    assert nb.to_gguf(q)[1:3].tolist() == [0x01, 0x07]


@pytest.mark.parametrize("name", nb.FORMATS)
@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_special_value_makes_its_own_block_nan(name, special, axis):
    size = BLOCK[name]
    x = np.ones((size, 2 * size), np.float32)
    clean = nb.dequantize(nb.quantize(x, name))
    np.fill_diagonal(x, special)
    values = nb.dequantize(nb.quantize(x.T, name, 0).T if axis == 0 else nb.quantize(x, name))
    assert np.isnan(values[:, :size]).all()
    np.testing.assert_array_equal(values[:, size:], clean[:, size:])


@pytest.mark.parametrize("name", nb.FORMATS)
def test_zero_blocks_decode_to_zero(name):
    x = np.repeat(np.float32([0, 0.001]), BLOCK[name])
    values = nb.dequantize(nb.quantize(x, name))
    assert not values[: BLOCK[name]].any()
    np.testing.assert_allclose(values[BLOCK[name] :], 0.001, rtol=0.15)
    assert not nb.dequantize(nb.quantize(x * 0, name)).any()


@pytest.mark.parametrize("name", nb.FORMATS)
def test_finite_input_never_gives_nan(name):
    limits = np.finfo(np.float32)
    x = np.append(FINITE_BF16.astype(np.float32), [limits.max, limits.smallest_subnormal])
    x = np.stack([x, -x / 3, 0 * x], 1)
    choices = [{"rule": rule} for rule in RULES] if name.startswith("mx") else [{}]
    if name == "nvfp4":
        choices += [{"global_scale": "row", "preset": preset} for preset in ("modelopt", "torchao")]
    for options in choices:
        assert not np.isnan(nb.dequantize(nb.quantize(x, name, **options))).any(), options


def test_a_column_slice_is_not_read_as_dense():
    x = spread_normal(2, 64, binades=0)
    x[:, 32:] = 1000
    sliced, copied = nb.quantize(x[:, :32], "mxfp4"), nb.quantize(x[:, :32].copy(), "mxfp4")
    assert (sliced.codes == copied.codes).all()
    assert (sliced.scales == copied.scales).all()


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    st.data(), st.sampled_from(nb.FORMATS), arrays.array_shapes(max_dims=3, min_side=0, max_side=70)
)
def test_any_view_and_axis_equals_the_last_axis_of_a_copy(data, name, shape):
    base = spread_normal(int(np.prod(shape)), 1, binades=3).reshape(shape).astype(bf16)
    x = base[tuple(data.draw(st.slices(size)) for size in shape)]
    x = x.transpose(data.draw(st.permutations(range(x.ndim))))
    axis = data.draw(st.integers(-x.ndim, x.ndim - 1))
    q = nb.quantize(x, name, axis)
    moved = nb.quantize(np.moveaxis(x, axis, -1).copy(), name)
    np.testing.assert_array_equal(np.moveaxis(q.scales, axis, -1), moved.scales)
    assert_same_bits(np.moveaxis(nb.dequantize(q), axis, -1), nb.dequantize(moved))


@pytest.mark.parametrize(("scope", "axes"), [("tensor", None), ("expert", (1, 2)), ("row", 2)])
def test_nvfp4_global_scales(scope, axes):
    x = spread_normal(15, 40, binades=8).reshape(3, 5, 40)
    q = nb.quantize(x, "nvfp4", global_scale=scope)
    expected = np.abs(x).max(axes) / np.float32(2688)
    np.testing.assert_array_equal(q.global_scale, expected, strict=True)
    given_back = nb.quantize(x, "nvfp4", global_scale=expected)
    np.testing.assert_array_equal(given_back.codes, q.codes)
    down = nb.quantize(x.swapaxes(1, 2).copy(), "nvfp4", axis=1, global_scale=scope)
    np.testing.assert_array_equal(nb.dequantize(down.mT), nb.dequantize(q))
    alone = nb.quantize(x[2, 4], "nvfp4", global_scale=q[2, 4].global_scale)
    np.testing.assert_array_equal(element_codes(alone), element_codes(q)[2, 4])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("mxfp5", {}, "unknown format 'mxfp5'"),
        ("mxfp4", {"axis": 2}, "axis 2 is out of range for rank 2"),
        ("nvfp4", {"rule": "ceil"}, "rule ceil does not apply to nvfp4"),
        ("mxfp4", {"global_scale": 2.0}, "mxfp4 has no global scale"),
        ("mxfp4", {"global_scale": "tensor"}, "mxfp4 has no global scale"),
        ("nvfp4", {"global_scale": 0.0}, "must be above 0"),
        ("nvfp4", {"global_scale": np.nan}, "must be above 0"),
        ("nvfp4", {"global_scale": np.ones(3)}, r"global_scale has shape \[3, 1\]"),
        ("nvfp4", {"global_scale": "expert"}, "needs a stack of matrices"),
        ("nvfp4", {"preset": "ggml", "global_scale": 2.0}, "without a global scale"),
        ("mxint8", {"preset": "torchao"}, "preset torchao does not write mxint8"),
        ("mxfp4", {"scale_alg": 0}, "scale_alg needs preset ascend"),
        ("mxfp4", {"preset": "ascend", "scale_alg": 1}, "scale_alg 1 does not apply to mxfp4"),
        ("mxfp8", {"preset": "ascend", "rounding": "away"}, "rounding away does not apply"),
        ("mxfp4", {"preset": "ascend", "dst_type_max": 6}, "needs preset ascend with scale_alg 2"),
        ("mxfp4", {"preset": "ascend", "scale_alg": 2, "dst_type_max": 5}, "from 6 to 12"),
        ("nvfp4", {"block_size": 32}, "block_size needs an MX format"),
        ("mxfp4", {"preset": "ggml", "min_amax": 1}, "min_amax needs .* no preset but ascend"),
        ("mxfp4", {"block_size": 48}, "multiple of 32"),
        ("mxfp4", {"block_size": 0}, "multiple of 32"),
        ("mxfp4", {"block_size": 1056}, "up to 1024"),
        ("mxfp4", {"min_amax": -1}, "at least 0"),
        ("mxfp4", {"min_amax": np.nan}, "at least 0"),
        ("mxfp4", {"min_amax": 1e39}, "a float32"),
        ("hif4", {"layout": "swizzled"}, "hif4 has no swizzled layout"),
        ("mxfp4", {"threads": 0}, "threads must be"),
    ],
)
def test_options_that_do_not_apply(name, options, message):
    with pytest.raises(ValueError, match=message):
        nb.quantize(np.ones((2, 32), np.float32), name, **options)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.ones(32), "x must be float32, bfloat16 or float16, not float64"),
        (np.ones(32, ">f4"), "x has dtype >f4"),
        (np.array([None]), "x has dtype object"),
        (np.ma.masked_equal(np.float32([1, 2]), 1), "masked"),
        ([1.0], "x must be a NumPy array or a torch tensor, not list"),
    ],
)
def test_inputs_of_the_wrong_type(x, message):
    with pytest.raises(TypeError, match=message):
        nb.quantize(x, "mxfp4")


@pytest.mark.parametrize("argument", ["format", "axis", "layout", "rule", "scale_alg", "threads"])
def test_an_option_of_the_wrong_type_is_named(argument):
    with pytest.raises(TypeError, match=f"^{argument} must be .*, not 1.5"):
        nb.quantize(np.ones(32, np.float32), **{"format": "mxfp4", argument: 1.5})
