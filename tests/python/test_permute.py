import numpy as np
import pytest
from helpers import assert_same_bits, bf16, spread_normal, unpack
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import nibblas as nb

quick = settings(max_examples=150, deadline=None, derandomize=True, database=None)
DTYPES = [bool, np.int8, bf16, ">f4", "datetime64[s]", "S8", np.complex128, "i2,i2"]


@quick
@given(
    st.data(),
    st.sampled_from(DTYPES),
    arrays.array_shapes(min_dims=0, max_dims=5, min_side=0, max_side=9),
)
def test_any_view_equals_numpy(data, dtype, shape):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    base = np.frombuffer(np.random.default_rng(size).bytes(size), dtype).reshape(shape)
    x = base[(*(data.draw(st.slices(extent)) for extent in shape), ...)]
    axes = [
        axis - x.ndim * data.draw(st.booleans())
        for axis in data.draw(st.permutations(range(x.ndim)))
    ]
    y = nb.permute(x, axes)
    assert (y.dtype, y.shape, y.flags.c_contiguous) == (x.dtype, x.transpose(axes).shape, True)
    assert y.tobytes() == x.transpose(axes).tobytes()


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_a_large_array_and_a_strided_output(index_type):
    x = spread_normal(900, 700).astype(bf16)
    axes = np.array([1, 0], index_type)
    assert_same_bits(nb.permute(x, axes), x.T)
    out = np.zeros((700, 1800), bf16)[:, ::2]
    assert nb.permute(x, axes, out=out) is out
    assert_same_bits(out, x.T)


def test_4_bit_codes():
    assert (
        nb.permute(nb.PackedTensor(np.uint8([[0x21], [0x43]]), "e2m1"), (1, 0))
        .codes.tobytes()
        .hex()
        == "3142"
    )
    pairs = np.random.default_rng(0).integers(0, 256, (5, 3, 4), np.uint8)
    y = nb.permute(nb.PackedTensor(pairs, "int4", shape=(5, 3, 7)), (2, 0, 1))
    assert (y.dtype, y.shape) == ("int4", (7, 5, 3))
    np.testing.assert_array_equal(
        unpack(y.codes)[..., :3], unpack(pairs)[..., :7].transpose(2, 0, 1)
    )
    assert not unpack(y.codes)[..., 3].any()


@quick
@given(
    st.data(), st.sampled_from(nb.FORMATS), arrays.array_shapes(max_dims=3, min_side=0, max_side=70)
)
def test_a_block_tensor_decodes_to_the_permuted_values(data, name, shape):
    x = spread_normal(int(np.prod(shape)), 1, binades=5).reshape(shape)
    axis = data.draw(st.integers(0, x.ndim - 1))
    is_matrix = x.ndim >= 2 and axis >= x.ndim - 2
    layouts = ["plain", "ascend"] + ["swizzled", "ascend_nz"] * (name != "hif4")
    scopes = ["tensor", "row"] + ["expert"] * (is_matrix and x.ndim == 3)
    q = nb.quantize(
        x,
        name,
        axis,
        layout=data.draw(st.sampled_from(layouts)) if is_matrix else "plain",
        global_scale=data.draw(st.sampled_from(scopes)) if name == "nvfp4" else None,
    )
    axes = data.draw(st.permutations(range(x.ndim)))
    y = nb.permute(q, axes)
    assert y.axis == axes.index(axis)
    assert y.layout == q.layout or y.axis < x.ndim - 2
    assert_same_bits(nb.dequantize(y), nb.dequantize(q).transpose(axes))


def test_a_block_tensor_into_another_layout():
    x = spread_normal(33, 70)
    out = nb.quantize(x.T * 0, "mxfp4", 0, layout="ascend")
    assert nb.permute(nb.quantize(x, "mxfp4"), (1, 0), out=out) is out
    expected = nb.quantize(x.T, "mxfp4", 0, layout="ascend")
    assert (out.codes.tobytes(), out.scales.tobytes()) == (
        expected.codes.tobytes(),
        expected.scales.tobytes(),
    )
    with pytest.raises(ValueError, match="blocked along axis 0"):
        nb.permute(nb.quantize(x, "mxfp4"), (1, 0), out=nb.quantize(x.T, "mxfp4"))


def test_errors_leave_the_output_untouched():
    x, out = np.ones((3, 3), np.float32), np.zeros((3, 3), np.float32)
    for axes, message in [((0, 0), "repeated"), ((0, 2), "out of range"), ((0,), "each axis")]:
        with pytest.raises(ValueError, match=message):
            nb.permute(x, axes, out=out)
    with pytest.raises(ValueError, match=r"out has shape \[2, 3\]"):
        nb.permute(x, (1, 0), out=out[:2])
    with pytest.raises(ValueError, match="overlaps"):
        nb.permute(out, (1, 0), out=out)
    with pytest.raises(TypeError, match="x's dtype"):
        nb.permute(x, (1, 0), out=out.view(np.int32))
    with pytest.raises(TypeError, match="axes must be a sequence of integers"):
        nb.permute(x, (1.0, 0), out=out)
    with pytest.raises(TypeError, match="not object"):
        nb.permute(x.astype(object), (1, 0))
    assert not out.any()


def test_a_plan_is_reused_and_explained():
    plan = nb.PermutePlan("float32", (40, 50), (1, 0))
    for seed in range(2):
        x = spread_normal(40, 50, seed=seed)
        np.testing.assert_array_equal(plan(x), x.T)
    with pytest.raises(ValueError, match=r"the plan is for float32 \(40, 50\)"):
        plan(x[:39])
    with pytest.raises(ValueError, match="contiguous"):
        plan(np.asfortranarray(x))
    assert "10009" in nb.PermutePlan("e2m1", (64, 64), (1, 0)).explain("ascend960pr")


@pytest.mark.torch
@pytest.mark.parametrize("rows", [5, 5000])
def test_torch_tensors(rows):
    import torch

    for dtype in (torch.bfloat16, torch.bool, torch.complex64, torch.complex128):
        x = torch.randn(rows, 7, 31).to(dtype)[:, 1:]
        assert torch.equal(nb.permute(x, (2, 0, 1)), x.permute(2, 0, 1))
    with pytest.raises(TypeError, match="PackedTensor"):
        nb.permute(torch.zeros(2, 2, dtype=torch.uint8).view(torch.float4_e2m1fn_x2), (1, 0))
