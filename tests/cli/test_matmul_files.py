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


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("matmul", "matmul --m 6", "so M is 5, which contradicts 6"),
        ("matmul", "matmul --format mxfp4", "contradicts --format"),
        ("matmul", "matmul --b-layout plain", "contradicts --layout"),
        ("matmul", "matmul --a-scale-order k-outer", "contradicts --scale-order"),
        ("matmul", "matmul --bias q.safetensors:b --bias-dtype bf16", "contradicts --bias-dtype"),
        ("--trans-b", "", "give --trans-b, or quantize with --axis 0"),
        ("a.safetensors", "a.npy", "quantize it first"),
        ("a.safetensors", "a.bin", "give --a-scale"),
        (":w", "", "holds 2 tensors: name one"),
    ],
)
def test_flags_may_not_contradict_the_files(cli, product, old, new, message):
    assert message in cli(f"{JOB.replace(old, new)} --output y.npy", status=2)
