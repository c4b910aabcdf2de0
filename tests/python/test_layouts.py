import gguf
import numpy as np
import pytest
from helpers import bf16, spread_normal, unpack

import nibblas as nb

X = spread_normal(2 * 130, 200).reshape(2, 130, 200)


def padded(array, *multiples):
    extra = [(0, -size % step) for size, step in zip(array.shape[-2:], multiples, strict=True)]
    return np.pad(array, [(0, 0)] * (array.ndim - 2) + extra)


def expected_scales(by_row, layout, axis):
    """From scales as [batch, row, block]."""
    batch = len(by_row)
    if layout == "swizzled":
        tiles = padded(by_row, 128, 4)
        return tiles.reshape(batch, -1, 4, 32, tiles.shape[2] // 4, 4).transpose(0, 1, 4, 3, 2, 5)
    if layout == "ascend_nz":
        tiles = padded(by_row, 16, 2)
        return tiles.reshape(batch, -1, 16, tiles.shape[2] // 2, 2).swapaxes(2, 3)
    pairs = padded(by_row, 1, 2).reshape(*by_row.shape[:2], -1, 2)
    return pairs if axis == 2 else pairs.swapaxes(1, 2)


@pytest.mark.parametrize("name", ["mxfp4", "mxfp8", "nvfp4"])
@pytest.mark.parametrize("layout", ["ascend", "swizzled", "ascend_nz"])
@pytest.mark.parametrize("axis", [1, 2])
def test_scale_layouts(name, layout, axis):
    plain = nb.quantize(X, name, axis)
    expected = expected_scales(np.moveaxis(plain.scales, axis, 2), layout, axis)
    for q in (plain.to_layout(layout), nb.quantize(X, name, axis, layout=layout)):
        assert q.scales.tobytes() == expected.tobytes()
        np.testing.assert_array_equal(q.to_layout("plain").scales, plain.scales)
        np.testing.assert_array_equal(q.mT[1].to_layout("plain").scales, plain.scales[1].T)
    wrapped = nb.BlockTensor(
        plain.codes, expected.ravel(), name, X.shape, axis, layout, global_scale=plain.global_scale
    )
    np.testing.assert_array_equal(nb.dequantize(wrapped), nb.dequantize(plain))
    assert np.shares_memory(plain.to_layout(layout).codes, plain.codes)


def test_one_swizzled_scale_has_511_zeros_and_poisoned_padding_is_ignored():
    q = nb.quantize(np.ones((1, 32), np.float32), "mxfp4", layout="swizzled")
    assert q.scales.ravel().tolist() == [125] + [0] * 511
    q.scales.ravel()[1:] = 255
    assert q @ q.T == 32


def test_scale_order():
    q = nb.quantize(X[0], "mxfp4")
    for layout in ("plain", "ascend"):
        stored = np.ascontiguousarray(q.to_layout(layout).scales.swapaxes(0, 1))
        wrapped = nb.BlockTensor(q.codes, stored, "mxfp4", layout=layout, scale_order="k-outer")
        np.testing.assert_array_equal(nb.dequantize(wrapped), nb.dequantize(q))


def test_hif4_in_ascends_layout():
    along = nb.quantize(X, "hif4")
    np.testing.assert_array_equal(along.to_layout("ascend").scales, along.scales[..., None])

    down = nb.quantize(X, "hif4", axis=1)
    planes = np.concatenate([down.scales & 0xFFFF, down.scales >> 16], -1).astype(np.uint16)
    for q in (down.to_layout("ascend"), nb.quantize(X, "hif4", axis=1, layout="ascend")):
        assert q.scales.shape == (2, 3, 200, 1)
        assert q.scales.tobytes() == planes.tobytes()
    wrapped = nb.BlockTensor(down.codes, q.scales.view(np.float32), "hif4", axis=1, layout="ascend")
    np.testing.assert_array_equal(nb.dequantize(wrapped.mT), nb.dequantize(down.mT))


@pytest.mark.parametrize(("name", "global_scale"), [("mxfp4", None), ("nvfp4", 1.0)])
def test_gguf_blocks_decode_in_the_gguf_package(name, global_scale):
    x = spread_normal(6, 192, binades=4).reshape(2, 3, 192)
    q = nb.quantize(x, name, layout="ascend", global_scale=global_scale)
    blocks = nb.to_gguf(q)
    decoded = gguf.quants.dequantize(blocks, gguf.GGMLQuantizationType[name.upper()])
    np.testing.assert_array_equal(decoded, nb.dequantize(q))
    back = nb.from_gguf(blocks, name, global_scale=global_scale)
    np.testing.assert_array_equal(back.codes, q.codes)
    np.testing.assert_array_equal(back.scales, q.to_layout("plain").scales)


def test_what_gguf_cannot_hold():
    with pytest.raises(ValueError, match="multiple of 32 elements"):
        nb.to_gguf(nb.quantize(X, "mxfp4"))
    with pytest.raises(ValueError, match="not mxfp8"):
        nb.to_gguf(nb.quantize(X[..., :64], "mxfp8"))
    with pytest.raises(ValueError, match="along the last axis"):
        nb.to_gguf(nb.quantize(X[..., :64], "mxfp4", axis=1))
    with pytest.raises(ValueError, match="needs a global scale"):
        nb.from_gguf(np.zeros(36, np.uint8), "nvfp4")


def expected_nz(x, c0):
    x = padded(x, 16, c0)
    return x.reshape(len(x), -1, 16, x.shape[2] // c0, c0).transpose(0, 3, 1, 2, 4)


@pytest.mark.parametrize(("dtype", "c0"), [(np.float32, 8), (bf16, 16), (np.uint8, 32)])
def test_nz(dtype, c0):
    x = np.arange(2 * 17 * 45).reshape(2, 17, 45).astype(dtype)
    nz = nb.to_nz(x)
    np.testing.assert_array_equal(nz, expected_nz(x, c0), strict=True)
    np.testing.assert_array_equal(nb.from_nz(nz, x.shape), x, strict=True)


@pytest.mark.parametrize("c0", [None, 32, 16])
def test_nz_of_4_bit_codes(c0):
    q = nb.quantize(X[:, :17, :75], "mxfp4")
    nz = nb.to_nz(q, c0)
    np.testing.assert_array_equal(
        unpack(nz.codes), expected_nz(unpack(q.codes)[..., :75], c0 or 64)
    )
    np.testing.assert_array_equal(nb.from_nz(nz, q.shape).codes, q.codes)


def test_transposed_views_are_converted_as_their_copies_are():
    q = nb.quantize(X[0, :64], "mxfp4", axis=0)
    copy = nb.quantize(X[0, :64].T, "mxfp4")
    np.testing.assert_array_equal(nb.to_gguf(q.T), nb.to_gguf(copy))
    np.testing.assert_array_equal(nb.to_nz(q.T).codes, nb.to_nz(copy).codes)
    np.testing.assert_array_equal(nb.to_nz(X.swapaxes(1, 2)), expected_nz(X.swapaxes(1, 2), 8))
