import os
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

INPUTS = (
    "--a input/x1_gm.bin --a-scale input/x1_scale_gm.bin "
    "--b input/x2_gm.bin --b-scale input/x2_scale_gm.bin"
)
JOB = f"--m 64 --n 96 --k 160 --format mxfp4_e1m2 --layout ascend --out-dtype bf16 {INPUTS}"
VALUES = {"mxfp4": [0, 0.5, 1, 1.5, 2, 3, 4, 6], "mxfp4_e1m2": np.arange(8) / 4}
DTYPES = {"fp32": np.float32, "bf16": ml_dtypes.bfloat16, "fp16": np.float16}


def read_operand(name, rows, k, fmt, layout, k_inner, scales_k_inner):
    """The float64 values, as [rows, k]."""
    lines, length = (rows, k) if k_inner else (k, rows)
    pairs = np.fromfile(f"input/{name}_gm.bin", np.uint8).reshape(lines, (length + 1) // 2)
    codes = np.stack([pairs & 15, pairs >> 4], -1).reshape(lines, -1)[:, :length]
    values = np.concatenate([VALUES[fmt], np.negative(VALUES[fmt])])[codes if k_inner else codes.T]

    group = 2 if layout == "ascend" else 1
    scales = np.fromfile(f"input/{name}_scale_gm.bin", np.uint8)
    if not scales_k_inner:
        scales = scales.reshape(-1, rows, group).swapaxes(0, 1)
    return values * np.repeat(2.0 ** (scales.reshape(rows, -1) - 127.0), 32, axis=1)[:, :k]


@pytest.mark.parametrize("seed", range(16))
def test_sample_and_matmul_agree_with_numpy(cli, seed):
    rng = np.random.default_rng(seed)
    m, n, k = rng.integers(1, 200, 3)
    trans_a, trans_b, a_scales_inner, b_scales_inner = (bool(seed >> bit & 1) for bit in range(4))
    a_format, b_format = rng.choice(list(VALUES), 2)
    layout, dtype = rng.choice(["plain", "ascend"]), rng.choice(list(DTYPES))
    flags = f"--m {m} --n {n} --k {k} --a-format {a_format} --b-format {b_format} "
    flags += f"--layout {layout} --out-dtype {dtype}"
    flags += " --trans-a" * trans_a + " --trans-b" * trans_b
    if a_scales_inner == trans_a:
        flags += " --a-scale-order " + ("k-inner" if a_scales_inner else "k-outer")
    if b_scales_inner != trans_b:
        flags += " --b-scale-order " + ("k-inner" if b_scales_inner else "k-outer")

    assert "bit for bit" in cli(f"sample {flags} --data full --seed {seed}")
    a = read_operand("x1", m, k, a_format, layout, not trans_a, a_scales_inner)
    b = read_operand("x2", n, k, b_format, layout, trans_b, b_scales_inner)
    product = (a @ b.T + 0.0).astype(np.float32)
    assert Path("output/golden.bin").read_bytes() == product.astype(DTYPES[dtype]).tobytes()

    bias = rng.normal(size=n).astype(np.float16)
    bias.tofile("bias.bin")
    cli(f"matmul {flags} {INPUTS} --bias bias.bin --bias-dtype fp16 --output out.bin")
    assert Path("out.bin").read_bytes() == (product + bias).astype(DTYPES[dtype]).tobytes()


@pytest.fixture
def sample(cli):
    cli("sample --m 64 --n 96 --k 160")


def test_the_samples_three_steps(cli, sample):
    printed = cli(f"matmul {JOB} --output output/output.bin")
    assert "A: mxfp4_e1m2 [M, K] = [64, 160], ascend scales [64, 3, 2]" in printed
    assert "B: mxfp4_e1m2 [K, N] = [160, 96], ascend scales [3, 96, 2]" in printed
    assert "test pass!" in cli("compare output/output.bin output/golden.bin --dtype bf16")
    assert not np.fromfile("input/x1_scale_gm.bin", np.uint8).reshape(64, 6)[:, 5].any()


def test_wide_data_is_not_promised_to_be_exact(cli):
    assert "with a tolerance" in cli("sample --m 8 --n 8 --k 256 --data wide")


@pytest.mark.parametrize("sizes", [(0, 3, 5), (3, 0, 5), (3, 5, 0)])
def test_empty_sizes(cli, sizes):
    flags = "--m {} --n {} --k {} --format mxfp4 --layout plain --out-dtype fp32".format(*sizes)
    cli(f"sample {flags}")
    cli(f"matmul {flags} {INPUTS} --output out.bin")
    assert Path("out.bin").read_bytes() == bytes(4 * sizes[0] * sizes[1])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("--m 64", "--m 60", "5120 bytes, but A in mxfp4_e1m2 of shape [60, 160] takes 4800"),
        ("--m 64", "--m 60", "the size for shape [64, 160]"),
        ("ascend", "plain", "the size for --layout ascend"),
        ("--layout ascend", "", "give --layout"),
        ("--format mxfp4_e1m2", "--a-format mxfp4", "give --format or --b-format"),
        ("mxfp4_e1m2", "fp5", "choose from mxfp4"),
        ("--k 160", "--k -160", "--k: '-160' is not a whole number"),
        ("--k 160", "--k 1e2", "not a whole number"),
        ("--k 160", "--k 9223372036854775807", "too large"),
        ("bf16", "int8", "choose from fp32"),
        ("input/x2_gm.bin", "absent.bin", "absent.bin: No such file"),
        ("bf16", "bf16 --bias input/x1_gm.bin", "the bias in float32 of shape [96] takes 384"),
        ("bf16", "bf16 --tiling 16x16x16", "k must be a multiple of 64"),
        ("bf16", "bf16 --threads 100000", "the limit is 1024"),
    ],
)
def test_bad_input_is_named_and_keeps_the_old_output(cli, sample, old, new, message):
    Path("out.bin").write_text("old")
    assert message in cli(f"matmul {JOB.replace(old, new)} --output out.bin", status=2)
    assert Path("out.bin").read_text() == "old"
    assert sorted(os.listdir()) == ["input", "out.bin", "output"]


def test_bench_and_info(cli):
    printed = cli("bench --m 64 --n 64 --k 64 --prepack --seconds 0")
    assert "GOP/s" in printed
    assert "% of the int8 peak" in printed
    assert "in use:  portable" in cli("info", env={"NIBBLAS_ISA": "portable"})
    assert "NIBBLAS_ISA: unknown" in cli("info", status=2, env={"NIBBLAS_ISA": "z80"})
