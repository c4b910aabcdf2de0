from pathlib import Path

import numpy as np
import pytest


def test_an_array(cli, noise):
    x = noise(4, 5, 6)
    np.save("x.npy", x)
    cli("permute x.npy --axes -1,0,1 --output y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), x.transpose(2, 0, 1))


def test_raw_4_bit_codes_with_odd_rows(cli):
    Path("x.bin").write_bytes(bytes.fromhex("21f3 54f6"))
    cli("permute x.bin --dtype e2m1 --shape 2x3 --perm 1,0 --output y.bin")
    assert Path("y.bin").read_bytes().hex() == "415263"


@pytest.mark.parametrize("flags", ["mxfp4 --layout ascend", "hif4", "nvfp4 --global-scale expert"])
def test_a_block_tensor(cli, noise, flags):
    np.save("x.npy", noise(3, 5, 70))
    cli(f"quantize x.npy --format {flags} --output q.safetensors")
    cli("permute q.safetensors --axes 1,2,0 --output p.safetensors")
    cli("dequantize q.safetensors --output q.npy")
    cli("dequantize p.safetensors --output p.npy")
    np.testing.assert_array_equal(np.load("p.npy"), np.load("q.npy").transpose(1, 2, 0))


def test_explaining_needs_no_file(cli):
    printed = cli("permute --dtype e2m1 --shape 4096x4096 --axes 1,0 --explain --chip ascend960pr")
    assert "transpose" in printed
    assert "10009" in printed
    assert "predict" in printed.lower()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--axes 0,0 --output y.npy", "repeated"),
        ("--axes 1,x --output y.npy", "--axes"),
        ("--axes 1,0", "give --output or --explain"),
        ("--axes 1,0 --output y.npy --chip ascend960pr", "goes with --explain"),
        ("--axes 1,0 --output x.npy", "would replace"),
    ],
)
def test_bad_input(cli, noise, flags, message):
    np.save("x.npy", noise(2, 3))
    assert message in cli(f"permute x.npy {flags}", status=2)
    assert not Path("y.npy").exists()
