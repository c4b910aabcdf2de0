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
    with pytest.raises(TypeError, match="a must be a BlockTensor, not ndarray"):
        EXACT @ W.T
    with pytest.raises(TypeError, match="out_dtype must be float32"):
        nb.matmul(A, W.T, out_dtype="int8")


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
