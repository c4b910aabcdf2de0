import multiprocessing
import signal
import threading

import numpy as np
import pytest
from helpers import bf16, spread_normal

import nibblas as nb

A = nb.quantize(spread_normal(37, 300, binades=4, seed=1), "mxfp4")
W = nb.quantize(spread_normal(53, 300, binades=4, seed=2), "mxfp4_e1m2", layout="swizzled")
EXACT = (nb.dequantize(A).astype(np.float64) @ nb.dequantize(W).T).astype(np.float32)


def test_every_way_to_call_it():
    packed = nb.pack(W.T)
    assert (packed.shape, packed.format) == ((300, 53), "mxfp4_e1m2")
    for y in (A @ W.T, A @ packed, nb.matmul(A, W.T, threads=1, tiling="16x16x64"), (W @ A.T).T):
        np.testing.assert_array_equal(y, EXACT, strict=True)
    np.testing.assert_array_equal(A[3:9] @ W.T, EXACT[3:9])


@pytest.mark.parametrize("dtype", ["bf16", "bfloat16", bf16, np.dtype(bf16)])
def test_bias_and_output_type(dtype):
    bias = np.arange(53, dtype=np.float16)
    y = nb.matmul(A, W.T, bias=bias, out_dtype=dtype)
    np.testing.assert_array_equal(y, (EXACT + bias).astype(bf16), strict=True)


def test_a_strided_output():
    out = np.zeros((60, 40), np.float32).T[:37, :53]
    assert nb.matmul(A, W.T, out=out) is out
    np.testing.assert_array_equal(out, EXACT)


def test_errors_name_the_argument_and_the_shapes():
    with pytest.raises(ValueError, match=r"b has shape \[53, 300\].*\.T or \.mT.*axis=-2"):
        A @ W
    with pytest.raises(ValueError, match=r"a has shape \[37, 64\] and b has shape \[300, 53\]"):
        A[:, :64] @ W.T
    with pytest.raises(TypeError, match="a must be float32, bfloat16 or float16, not float64"):
        np.ones((2, 300)) @ W.T
    with pytest.raises(TypeError, match="b must be a NumPy array, a torch tensor or a BlockTensor"):
        A @ [1.0]
    with pytest.raises(ValueError, match="accumulate"):
        nb.matmul(A, W.T, accumulate="kahan")
    with pytest.raises(TypeError, match="out_dtype must be float32"):
        nb.matmul(A, W.T, out_dtype="int8")


@pytest.mark.parametrize("format", nb.FORMATS)
def test_weight_only_in_the_activations_type(format):
    x = spread_normal(6, 300, binades=2).astype(bf16).reshape(2, 3, 300)
    options = {"global_scale": 1.0} if format == "nvfp4" else {}
    w = nb.quantize(spread_normal(48, 300, binades=2), format, **options)
    exact = x.astype(np.float64) @ nb.dequantize(w).T
    y = x @ w.T
    assert y.dtype == bf16
    np.testing.assert_allclose(y.astype(np.float64), exact, rtol=2**-8, atol=1e-3)
    np.testing.assert_array_equal(x @ nb.pack(w.T), y, strict=True)
    np.testing.assert_array_equal(x[1, 2] @ w.T, y[1, 2], strict=True)
    np.testing.assert_array_equal(
        nb.matmul(x, w.T, out_dtype="float32", accumulate="exact"), exact.astype(np.float32)
    )


def test_dense_types_promote_as_in_numpy():
    x = np.arange(6, dtype=np.float16).reshape(2, 3)
    np.testing.assert_array_equal(nb.matmul(x, x.T), x @ x.T, strict=True)
    assert nb.matmul(x, x.T.astype(bf16)).dtype == np.float32
    packed = nb.pack(x.T)
    assert packed.format == "float16"
    assert (A[:, :3] @ packed).dtype == np.float16


def test_a_mixture_of_experts():
    x = spread_normal(5, 64, binades=1)
    w = nb.quantize(spread_normal(4 * 6, 64, binades=1).reshape(4, 6, 64), "mxfp4")
    bias = spread_normal(4, 6, binades=1)
    experts = [1, 1, 1, 3, 3]
    sums = np.einsum("mk,mnk->mn", x, nb.dequantize(w)[experts].astype(np.float64)) + bias[experts]
    gate, up = np.minimum(sums[:, ::2], 7), np.clip(sums[:, 1::2], -7, 7)
    expected = gate / (1 + np.exp(-1.702 * gate)) * (up + 1) + x[:, :3]
    options = {"activation": "swiglu_oai", "residual": x[:, :3]}
    y = nb.grouped_matmul(x, w.mT, [0, 3, 0, 2], bias, **options)
    np.testing.assert_allclose(y, expected, rtol=1e-4, atol=1e-5)
    packed = nb.pack(w.mT)
    ends = np.array([0, 3, 3, 5], np.int32)
    again = nb.grouped_matmul(x, packed, group_ends=ends, bias=bias, **options)
    np.testing.assert_array_equal(again, y, strict=True)
    np.testing.assert_array_equal(x @ packed[-1], x @ w[3].T)
    assert len(list(packed)) == 4

    with pytest.raises(TypeError, match="either group_sizes or group_ends"):
        nb.grouped_matmul(x, packed)
    with pytest.raises(TypeError, match="group_sizes must hold integers"):
        nb.grouped_matmul(x, packed, [0, 2.5, 0, 2.5])
    with pytest.raises(ValueError, match="cover 4 rows, but a has 5"):
        nb.grouped_matmul(x, packed, [1, 1, 1, 1])


def test_no_expert_has_a_token():
    w = nb.quantize(np.ones((4, 96, 64), np.float32), "mxfp4")
    for experts in (w.mT, nb.pack(w.mT)):
        assert nb.grouped_matmul(np.ones((0, 64), bf16), experts, [0] * 4).shape == (0, 96)


def endless():
    """An operand whose product with itself takes minutes."""
    codes = np.broadcast_to(np.full(1 << 18, 0x22, np.uint8), (8192, 1 << 18))
    return nb.BlockTensor(codes, np.broadcast_to(np.uint8(127), (8192, 1 << 14)), "mxfp4")


def test_other_threads_run_meanwhile_and_ctrl_c_stops_it():
    a = endless()
    # The timer's thread needs the GIL to send the signal.
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            nb.matmul(a, a.T, out_dtype="bf16", tiling="64x48x1024")
    finally:
        signal.signal(signal.SIGINT, previous)


def product_with_threads():
    return nb.matmul(A, W.T, tiling="16x16x64", threads=3)


def test_in_a_forked_child():
    product_with_threads()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        child = pool.apply_async(nb.matmul, (A, W.T), {"tiling": "16x16x64", "threads": 3})
        np.testing.assert_array_equal(child.get(60), EXACT)
