from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

NARROW = ["float4_e2m1fn", "float6_e2m3fn", "float6_e3m2fn", "float8_e4m3fn", "float8_e5m2"]


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">f2", ">i8", ">c8", "|b1"])
def test_every_version_order_and_endianness(cli, noise, version, order, dtype):
    x = np.asarray((noise(19, 3, 2, 5) * 9).astype(dtype), order=order)
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, x, version)
    cli("convert x.npy --output y.npy")
    native = x.astype(x.dtype.newbyteorder("="))
    np.testing.assert_array_equal(np.load("y.npy"), native, strict=True)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (7,)])
def test_scalars_and_empty_arrays(cli, shape):
    x = np.full(shape, 1.5, np.float32)
    np.save("x.npy", x)
    cli("quantize x.npy --cast e2m1 --output q.npy")
    cli("convert q.npy --dtype e2m1 --output q.safetensors")
    cli("dequantize q.safetensors --output y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), x, strict=True)


def test_bfloat16_needs_no_flag(cli, noise):
    x = noise(4, 5).astype(ml_dtypes.bfloat16)
    np.save("x.npy", x)
    assert "read x.npy as bfloat16 [4, 5]" in cli("convert x.npy --output y.npy")
    assert np.load("y.npy").tobytes() == x.tobytes()


@pytest.mark.parametrize("dtype", NARROW)
def test_casts_read_and_write_ml_dtypes_arrays(cli, noise, dtype):
    x = noise(5, 7)
    expected = x.astype(getattr(ml_dtypes, dtype))
    np.save("x.npy", x)
    cli(f"quantize x.npy --cast {dtype} --output q.npy")
    assert np.load("q.npy").tobytes() == expected.tobytes()

    np.save("theirs.npy", np.asfortranarray(expected))
    cli(f"dequantize theirs.npy --dtype {dtype} --output y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), expected.astype(np.float32))
    if dtype == "float8_e5m2":
        assert "as e5m2" in cli("inspect theirs.npy")
    else:
        assert "--dtype" in cli("inspect theirs.npy", status=2)


def test_odd_rows_of_4_bit_codes_across_pieces(cli, noise):
    x = noise(2, 1_100_001)
    np.save("x.npy", x)
    cli("quantize x.npy --cast e2m1 --output q.npy")
    assert np.load("q.npy").tobytes() == x.astype(ml_dtypes.float4_e2m1fn).tobytes()


def test_bad_files_and_flags_are_named(cli, noise):
    np.save("x.npy", noise(4, 8))
    assert "contradicts --dtype" in cli("inspect x.npy --dtype bf16", status=2)
    assert "contradicts --shape" in cli("inspect x.npy --shape 8x4", status=2)
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-1])
    assert "cut.npy: cannot read the .npy file: it is truncated" in cli("inspect cut.npy", status=2)
    np.save("e4m3.npy", np.ones(4, ml_dtypes.float8_e4m3fn))
    assert "no 4-bit code" in cli("inspect e4m3.npy --dtype e2m1", status=2)
