import en_dtypes
import ml_dtypes
import numpy as np
import pytest
from helpers import EVERY_BF16, assert_same_bits, bf16, unpack

import nibblas as nb

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

TYPES = {
    "e2m1": ml_dtypes.float4_e2m1fn,
    "e1m2": en_dtypes.float4_e1m2,
    "e2m3": ml_dtypes.float6_e2m3fn,
    "e3m2": ml_dtypes.float6_e3m2fn,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e8m0": ml_dtypes.float8_e8m0fnu,
    "hif8": en_dtypes.hifloat8,
}
EVERY_FP16 = EVERY_BF16.view(np.float16)
BESIDE_BF16 = (EVERY_BF16.astype(np.float32).view(np.int32) + np.int32([[-1], [1]])).view(
    np.float32
)


def codes_of(result):
    return unpack(result.codes) if isinstance(result, nb.PackedTensor) else result.view(np.uint8)


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("x", [EVERY_BF16, EVERY_FP16, BESIDE_BF16], ids=["bf16", "fp16", "fp32"])
def test_every_input_gives_the_librarys_code(name, x):
    expected = x.astype(np.float32).astype(TYPES[name]).view(np.uint8)
    np.testing.assert_array_equal(codes_of(nb.cast(x, name)), expected)


def test_e2m1_also_equals_en_dtypes_apart_from_nan():
    x = EVERY_BF16.astype(np.float32)
    x = x[~np.isnan(x)]
    expected = x.astype(en_dtypes.float4_e2m1).view(np.uint8)
    np.testing.assert_array_equal(codes_of(nb.cast(x, "e2m1")), expected)


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("dtype", [np.float32, bf16, np.float16])
def test_every_code_gives_the_librarys_value(name, dtype):
    codes = np.arange({"e2m3": 64, "e3m2": 64}.get(name, 256), dtype=np.uint8)
    if name in ("e2m1", "e1m2"):
        actual, codes = nb.cast(nb.PackedTensor(codes, name), dtype), unpack(codes)
    else:
        actual = nb.cast(codes, dtype, source=name)
    assert_same_bits(actual, codes.view(TYPES[name]).astype(np.float32).astype(dtype))


@pytest.mark.parametrize("x", [EVERY_BF16, EVERY_FP16, BESIDE_BF16.T])
@pytest.mark.parametrize("dtype", [np.float32, bf16, np.float16])
def test_between_the_dense_types(x, dtype):
    assert_same_bits(nb.cast(x, dtype), x.astype(np.float32).astype(dtype))


def test_e4m3_overflows_to_nan_unless_asked_to_saturate():
    x = np.float32([464, 465, 1000, -np.inf])
    assert nb.cast(x, "e4m3").dtype == ml_dtypes.float8_e4m3fn
    assert nb.cast(x, "e4m3").tobytes().hex() == "7e7f7fff"
    assert nb.cast(x, "e4m3", saturate=True).tobytes().hex() == "7e7e7efe"
    assert nb.cast(nb.cast(x * 1e3, "e5m2", saturate=True), "fp32").tolist() == [57344] * 3 + [
        -57344
    ]


def test_hif8_vectors():
    x = [1, 1.0625, 0.5, 2, 14, 15.5, 18, 0.1, 100, 256, 40959, 40960, 2**-16, 1.5 * 2**-16, 2**-22]
    assert nb.cast(np.float32(x), "hif8").tobytes().hex() == "080918102e4041524a606e6f077e01"
    assert nb.cast(np.float32([-np.inf, np.nan]), "hif8", saturate=True).tolist() == [0xEE, 0]


def test_odd_rows_and_scalars():
    assert nb.cast(np.full((2, 3), -6, np.float32), "e2m1").codes.tolist() == [[0xFF, 0x0F]] * 2
    assert nb.cast(nb.cast(np.array(3, np.float32), "e2m1"), "fp32") == 3


def test_casts_that_do_not_exist():
    with pytest.raises(TypeError, match="no cast from float32 to int8"):
        nb.cast(np.zeros(2, np.float32), "int8")
    with pytest.raises(ValueError, match="saturate does not apply"):
        nb.cast(np.zeros(2, np.float32), "bf16", saturate=True)
