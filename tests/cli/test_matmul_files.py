import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

JOB = "matmul --a a.safetensors --b q.safetensors:w --trans-b"


@pytest.fixture
def product(cli, noise):
    """Stores A [5, 70] and a layer with weights [9, 70], and returns their product and its bias."""
    bias = noise(9).astype(np.float16)
    np.save("a.npy", noise(5, 70))
    save_file({"w": noise(9, 70), "b": bias}, "layer.safetensors")
    cli("quantize a.npy --format mxfp4_e1m2 --layout ascend --output a.safetensors")
    cli("quantize layer.safetensors --format mxfp4 --layout swizzled --output q.safetensors")
    cli("dequantize a.safetensors --output a.npy")
    cli("dequantize q.safetensors:w --output w.npy")
    return (np.load("a.npy").astype(np.float64) @ np.load("w.npy").T).astype(np.float32), bias


def test_stored_operands_need_no_flags(cli, product):
    y, bias = product
    printed = cli(f"{JOB} --output y.npy")
    assert "B: mxfp4 [N, K] = [9, 70], swizzled scales" in printed
    np.testing.assert_array_equal(np.load("y.npy"), y, strict=True)
    cli(f"{JOB} --k 70 --bias q.safetensors:b --out-dtype fp16 --output y.safetensors:y")
    np.testing.assert_array_equal(load_file("y.safetensors")["y"], (y + bias).astype(np.float16))


@pytest.mark.parametrize(("kind", "sizes"), [("npy", ""), ("bin", "--m 5")])
def test_one_operand_may_be_in_parts(cli, product, kind, sizes):
    cli(f"convert a.safetensors --output codes.{kind} --output-scale scales.{kind}")
    a = f"codes.{kind} --a-scale scales.{kind} --a-format mxfp4_e1m2 --a-layout ascend {sizes}"
    cli(f"{JOB.replace('a.safetensors', a)} --output y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), product[0])


def test_dense_activations_with_an_epilogue(cli, product):
    y, _ = product
    np.save("r.npy", y)
    job = JOB.replace("a.safetensors", "a.npy")
    assert "A: float32 [M, K]" in cli(f"{job} --accumulate exact --residual r.npy --output y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), 2 * y, strict=True)


@pytest.mark.parametrize("groups", ["--group-sizes 2,0,3", "--group-ends ends.bin"])
def test_experts(cli, noise, groups):
    x, w, bias = noise(5, 40), noise(3, 6, 40), noise(3, 6)
    np.array([2, 2, 5], np.int64).tofile("ends.bin")
    np.save("x.npy", x)
    w.tofile("w.bin")
    bias.tofile("bias.bin")
    weights = "--b w.bin --b-format fp32 --n 6 --trans-b --bias bias.bin"
    cli(f"matmul --a x.npy {weights} {groups} --output y.npy")
    experts = [0, 0, 2, 2, 2]
    expected = np.einsum("mk,mnk->mn", x, w[experts]) + bias[experts]
    np.testing.assert_allclose(np.load("y.npy"), expected, rtol=1e-4, atol=1e-4)


def test_batches_broadcast(cli, noise):
    x, w = noise(2, 1, 5, 40), noise(3, 40, 6)
    np.save("x.npy", x)
    np.save("w.npy", w)
    cli("matmul --a x.npy --b w.npy --output y.npy")
    np.testing.assert_allclose(np.load("y.npy"), x @ w, rtol=1e-4, atol=1e-4)
    assert "[2, 3, 5, 3]" in cli(
        "matmul --a x.npy --b w.npy --activation swiglu_oai --output y.npy"
    )


@pytest.mark.parametrize("data", ["sample", "full", "wide", "gaussian"])
@pytest.mark.parametrize("formats", ["mxfp8 nvfp4", "bf16 hif4", "mxint8 mxfp6_e3m2"])
def test_sample_writes_golden_files_for_any_pair(cli, formats, data):
    a, b = formats.split()
    flags = f"--m 5 --n 6 --k 70 --a-format {a} --b-format {b} --layout ascend --out-dtype fp32"
    cli(f"sample {flags} --data {data}")
    files = "--a input/x1_gm.bin --b input/x2_gm.bin --b-scale input/x2_scale_gm.bin"
    files += " --a-scale input/x1_scale_gm.bin" * (a != "bf16")
    files += " --b-global-scale input/x2_global_scale_gm.bin" * (b == "nvfp4")
    cli(f"matmul {flags} {files} --accumulate exact --output y.bin")
    golden = np.fromfile("output/golden.bin", np.float32)
    assert np.isfinite(golden).all() and golden.any()
    np.testing.assert_array_equal(np.fromfile("y.bin", np.float32), golden)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("matmul", "matmul --m 6", "so M is 5, which contradicts 6"),
        ("matmul", "matmul --format mxfp4", "contradicts --format"),
        ("matmul", "matmul --b-layout plain", "contradicts --layout"),
        ("matmul", "matmul --a-scale-order k-outer", "contradicts --scale-order"),
        ("matmul", "matmul --bias q.safetensors:b --bias-dtype bf16", "contradicts --bias-dtype"),
        ("--trans-b", "", "give --trans-b, or quantize with --axis 0"),
        ("a.safetensors", "a.npy --a-format mxfp4", "give --a-scale"),
        ("matmul", "matmul --a-global-scale 2", "goes with --a-scale"),
        ("matmul", "matmul --group-sizes 2,3", "[E, K, N]"),
        ("a.safetensors", "a.bin --a-format mxfp4 --a-layout plain --m 5", "give --a-scale"),
        ("a.safetensors", "a.bin", "give --format"),
        (":w", "", "holds 2 tensors: name one"),
    ],
)
def test_flags_may_not_contradict_the_files(cli, product, old, new, message):
    assert message in cli(f"{JOB.replace(old, new)} --output y.npy", status=2)
