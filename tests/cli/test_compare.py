import numpy as np
import pytest

COMPARE = "compare output.bin golden.bin --dtype fp32"


@pytest.fixture
def golden(cli):
    values = np.arange(2000, dtype=np.float32)
    values[0] = np.nan
    values.tofile("golden.bin")
    return values


def test_it_is_exact_by_default_and_lists_misses(cli, golden):
    golden.tofile("output.bin")
    assert "test pass!" in cli(COMPARE)
    golden[1003] += 0.25
    golden.tofile("output.bin")
    printed = cli(f"{COMPARE} --shape 20x100", status=1)
    assert "2000 elements, 1 mismatches" in printed
    assert "at [10, 3]: expected 1003, actual 1003.25" in printed
    assert "test pass!" not in printed
    cli(f"{COMPARE} --atol 0.25")
    cli(f"{COMPARE} --rtol 1e-4", status=1)


def test_the_ascend_preset_allows_one_miss_in_a_thousand(cli, golden):
    golden *= 1.0005
    golden[1:3] = -1
    golden.tofile("output.bin")
    cli(f"{COMPARE} --preset ascend")
    cli(f"{COMPARE} --preset ascend --max-error-ratio 0", status=1)
    golden[3] = -1
    golden.tofile("output.bin")
    cli(f"{COMPARE} --preset ascend", status=1)


def test_bad_input_exits_with_2(cli, golden):
    assert "No such file" in cli(COMPARE, status=2)
    golden[:-1].tofile("output.bin")
    assert "has 7996 bytes" in cli(COMPARE, status=2)
    golden.tofile("output.bin")
    assert "rtol must be" in cli(f"{COMPARE} --rtol nan", status=2)
    assert "--dtype" in cli("compare output.bin golden.bin", status=2)


def test_a_raw_file_takes_its_shape_from_the_other(cli, noise):
    x = noise(1100, 1000).astype(np.float16)
    np.save("golden.npy", x.astype(np.float32))
    x[1099, 3] = 9
    x.tofile("output.bin")
    printed = cli("compare output.bin golden.npy --dtype fp16", status=1)
    assert "1100000 elements, 1 mismatches" in printed
    assert "at [1099, 3]: expected" in printed
    assert "expected 9, actual" in cli("compare golden.npy output.bin --dtype fp16", status=1)
    np.save("output.npy", x.T)
    assert "[1000, 1100] cannot be compared" in cli("compare output.npy golden.npy", status=2)


def test_block_tensors_are_compared_by_value(cli, noise):
    np.save("x.npy", noise(5, 70))
    cli("quantize x.npy --format mxfp4 --output a.safetensors:a")
    cli("quantize x.npy --format mxfp4 --layout swizzled --output b.safetensors:b")
    cli("compare a.safetensors b.safetensors")
    cli("quantize x.npy --format mxfp4 --rule ceil --output b.safetensors")
    assert "350 elements" in cli("compare a.safetensors b.safetensors", status=1)
