import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
from helpers import bf16, spread_normal

import nibblas as nb

X = spread_normal(3 * 6, 192, binades=3).reshape(3, 6, 192)


def rewrap(q, **changes):
    parts = {"codes": q.codes, "scales": q.scales, "format": q.format, "shape": q.shape}
    return nb.BlockTensor(**parts | {"global_scale": q.global_scale} | changes)


@pytest.mark.parametrize("name", nb.FORMATS)
def test_wrapping_copies_nothing(name):
    q = nb.quantize(X, name)
    wrapped = rewrap(q, shape=None)
    assert (wrapped.shape, wrapped.axis, wrapped.format) == (X.shape, 2, name)
    assert np.shares_memory(wrapped.codes, q.codes)
    assert np.shares_memory(wrapped.scales, q.scales)
    np.testing.assert_array_equal(nb.dequantize(wrapped), nb.dequantize(q))


def test_wrapping_other_shapes_of_the_same_bytes():
    q = nb.quantize(X, "mxfp4")
    as_gpt_oss = nb.BlockTensor(q.codes.reshape(3, 6, 6, 16), q.scales, "mxfp4")
    flat = rewrap(q, codes=q.codes.ravel(), scales=q.scales.ravel())
    for wrapped in (as_gpt_oss, flat):
        np.testing.assert_array_equal(nb.dequantize(wrapped), nb.dequantize(q))
    strided = nb.BlockTensor(q.codes[::-1, ::2, :32], q.scales[::-1, ::2, :2], "mxfp4")
    np.testing.assert_array_equal(nb.dequantize(strided), nb.dequantize(q)[::-1, ::2, :64])


def test_wrapping_bytes_that_do_not_fit():
    q = nb.quantize(X[0], "mxfp4")
    with pytest.raises(
        ValueError, match=r"codes has shape \[6, 96\], but must have shape \[192, 3\]"
    ):
        rewrap(q, shape=(192, 6), axis=0)
    with pytest.raises(
        ValueError, match=r"scales has shape \[6, 5\], but must have shape \[6, 6\]"
    ):
        rewrap(q, scales=q.scales[:, :5])
    with pytest.raises(ValueError, match="contiguous along its last axis"):
        rewrap(q, codes=np.asfortranarray(q.codes))
    with pytest.raises(TypeError, match="scales must hold e8m0 bytes, not float32"):
        rewrap(q, scales=q.scales.astype(np.float32))
    with pytest.raises(ValueError, match="needs a global scale"):
        rewrap(nb.quantize(X, "nvfp4"), global_scale=None)
    with pytest.raises(ValueError, match="negative"):
        rewrap(q, shape=(-6, 192))


@pytest.mark.parametrize("name", ["mxfp4", "mxfp8", "nvfp4", "hif4"])
@pytest.mark.parametrize(
    "key",
    [1, -1, (2, 3), np.s_[1:, 2:5], np.s_[:, 4, 64:171], np.s_[2:2], np.s_[..., 3, :], np.int64(0)],
)
def test_views_decode_as_numpys_do(name, key):
    q = nb.quantize(X, name, layout="ascend", global_scale="row" if name == "nvfp4" else None)
    values = nb.dequantize(q)
    np.testing.assert_array_equal(nb.dequantize(q[key]), values[key], strict=True)
    np.testing.assert_array_equal(nb.dequantize(q.mT), values.swapaxes(1, 2), strict=True)
    assert np.shares_memory(q[1].T.codes, q.codes)


def test_views_that_cannot_exist():
    q = nb.quantize(X, "mxfp4")
    assert len(list(q)) == len(q) == 3
    for key, message in [
        (np.s_[:, :, 16:], "multiple of 32"),
        (np.s_[:, :, 0], "blocked one"),
        (np.s_[::2], "step 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            q[key]
    with pytest.raises(ValueError, match="inside a byte"):
        nb.quantize(X, "mxfp4", axis=1)[:, :, 1]
    with pytest.raises(ValueError, match=r"use \.mT"):
        _ = q.T
    with pytest.raises(TypeError, match="use dequantize"):
        np.asarray(q)
    with pytest.raises(IndexError):
        q[3]


def test_a_column_of_4_bit_codes():
    q = nb.quantize(X[0], "mxfp4", axis=0)
    np.testing.assert_array_equal(nb.dequantize(q[:, 2]), nb.dequantize(q)[:, 2])
    np.testing.assert_array_equal(nb.dequantize(copy.deepcopy(q[:, 2])), nb.dequantize(q)[:, 2])


def test_memory_lives_as_long_as_any_view_and_no_longer():
    codes = np.full((2, 16), 0x22, np.uint8)
    alive = weakref.ref(codes)
    view = nb.BlockTensor(codes, np.full((2, 1), 127, np.uint8), "mxfp4").T.codes
    del codes
    gc.collect()
    assert alive() is not None
    del view
    assert alive() is None


def test_read_only_bytes_stay_read_only():
    q = nb.BlockTensor(
        np.frombuffer(bytes(16), np.uint8), np.frombuffer(b"\x7f", np.uint8), "mxfp4"
    )
    assert not q.codes.flags.writeable
    with pytest.raises(ValueError, match="out is read-only"):
        nb.dequantize(q, out=np.frombuffer(bytes(128), np.float32))


@pytest.mark.parametrize("name", ["mxfp4", "mxfp8", "nvfp4", "hif4"])
def test_pickling(name):
    whole = nb.quantize(X[..., :75], name, axis=1, layout="ascend")
    for q in (whole, whole.mT, whole[1]):
        back = pickle.loads(pickle.dumps(q))
        assert repr(back) == repr(q)
        np.testing.assert_array_equal(nb.dequantize(back), nb.dequantize(q))


def test_dequantizing_into_an_array():
    q = nb.quantize(X[0], "mxfp4")
    out = np.zeros((192, 12), bf16)
    assert nb.dequantize(q, out=out.T[::2]).base is out
    np.testing.assert_array_equal(out.T[::2], nb.dequantize(q, "bf16"))
    assert not out.T[1::2].any()
    with pytest.raises(TypeError, match="dtype is float16, but out is bfloat16"):
        nb.dequantize(q, np.float16, out=out.T[::2])
    with pytest.raises(ValueError, match=r"\[6, 192\], but out has shape \[192, 12\]"):
        nb.dequantize(q, out=out)
