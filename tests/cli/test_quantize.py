import os
import re
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

RAW = "--output codes.bin --output-scale scales.bin"
CODES = "codes.bin --scale scales.bin --format mxfp4 --layout plain --shape 6x64"


def raw(path):
    return np.fromfile(path, np.uint8).tolist()


@pytest.fixture
def x(cli, noise):
    values = noise(6, 64)
    np.save("x.npy", values)
    return values


@pytest.mark.parametrize(
    ("flags", "scales"),
    [
        ("", [127, 127, 127, 127]),
        ("--rule even", [127, 127, 127, 128]),
        ("--rule rceil", [127, 127, 128, 128]),
        ("--rule ceil", [127, 128, 128, 128]),
        ("--preset ascend --scale-alg 2", [127, 127, 128, 128]),
        ("--preset ascend --scale-alg 2 --dst-type-max 7", [127, 127, 127, 127]),
    ],
)
def test_scale_options_reach_the_quantizer(cli, flags, scales):
    np.save("x.npy", np.float32([[4], [5], [6.5], [7]]))
    cli(f"quantize x.npy --format mxfp4 {flags} {RAW}")
    assert raw("scales.bin") == scales


def test_rounding_and_saturation_reach_it_too(cli):
    np.save("x.npy", np.float32([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 6]))
    cli(f"quantize x.npy --format mxfp4 --rounding away {RAW}")
    assert raw("codes.bin") == [0x21, 0x43, 0x65, 0x77]
    np.save("x.npy", np.float32([1000]))
    assert "1 not finite" in cli("quantize x.npy --cast e4m3 --output codes.bin")
    cli("quantize x.npy --cast e4m3 --saturate --output codes.bin")
    assert raw("codes.bin") == [0x7E]
    np.save("x.npy", np.float32([257]))
    assert "(48.2 dB), largest 1\n" in cli("quantize x.npy --cast bf16 --output codes.bin")


def test_ascends_documented_sample_from_a_raw_file(cli):
    np.array([0, 8, 64, 512], ml_dtypes.bfloat16).tofile("x.bin")
    flags = "--shape 1x4 --format mxfp8 --layout ascend"
    printed = cli(f"quantize x.bin --dtype bf16 {flags} --preset ascend {RAW}")
    assert "read x.bin as bfloat16 [1, 4]" in printed
    assert "they are mxfp8 [1, 4], axis 1, ascend scales [1, 1, 2]" in printed
    assert (raw("codes.bin"), raw("scales.bin")) == ([0, 72, 96, 120], [128, 0])
    printed = cli(
        f"dequantize codes.bin --scale scales.bin {flags} --out-dtype bf16 --output y.bin"
    )
    assert "as mxfp8 [1, 4], axis 1, ascend scales [1, 1, 2]" in printed
    assert raw("y.bin") == raw("x.bin")


@pytest.mark.parametrize(("scope", "axes"), [("tensor", None), ("expert", (1, 2)), ("row", 2)])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_global_scales_cover_a_tensor_of_many_pieces(cli, noise, scope, axes, dtype):
    x = noise(2, 1100, 1000).astype(dtype)
    x[0, 0, 0], x[1, -1, -1], x[1, 5, 5] = 50, -70, np.inf
    np.save("x.npy", x)
    cli(f"quantize x.npy --format nvfp4 --global-scale {scope} --output q.safetensors")
    largest = np.abs(np.nan_to_num(x.astype(np.float32), posinf=0)).max(axes, keepdims=True)
    np.testing.assert_array_equal(load_file("q.safetensors")["x.global_scale"], largest / 2688)


def test_the_reported_error_is_the_real_one(cli, noise):
    x = noise(1031, 1033) * 1e25
    x[7, 7] = np.nan
    np.save("x.npy", x)
    printed = cli("quantize x.npy --format mxfp4 --axis 0 --output q.safetensors")
    cli("dequantize q.safetensors --output y.npy")
    y = np.load("y.npy").astype(np.float64)
    x, error = x[np.isfinite(y)].astype(np.float64), (y - x)[np.isfinite(y)]
    relative = np.linalg.norm(error) / np.linalg.norm(x)
    assert f"rms error {relative:.2%} ({-20 * np.log10(relative):.1f} dB)" in printed
    assert f"largest {np.abs(error).max():.3g}; 32 not finite" in printed
    finite = y[np.isfinite(y)]
    shown = re.search(r"from (\S+) to (\S+), rms (\S+); 32 not", cli("inspect q.safetensors:x"))
    expected = [finite.min(), finite.max(), np.sqrt(np.mean(finite**2))]
    np.testing.assert_allclose([float(text) for text in shown.groups()], expected, 1e-5)


@pytest.mark.parametrize("layout", ["ascend", "swizzled", "ascend_nz"])
def test_converting_a_layout_equals_quantizing_to_it(cli, x, layout):
    cli("quantize x.npy --format mxfp4 --output plain.safetensors")
    cli(f"quantize x.npy --format mxfp4 --layout {layout} --output direct.safetensors")
    cli(f"convert plain.safetensors --to-layout {layout} --output there.safetensors")
    assert raw("there.safetensors") == raw("direct.safetensors") != raw("plain.safetensors")
    cli("convert there.safetensors --to-layout plain --output back.safetensors")
    assert raw("back.safetensors") == raw("plain.safetensors")


def test_gguf_blocks_both_ways(cli, x):
    theirs = gguf.quantize(x, gguf.GGMLQuantizationType.MXFP4)
    cli("quantize x.npy --format mxfp4 --preset ggml --layout swizzled --output q.safetensors")
    cli("convert q.safetensors --to gguf --output x-blocks.npy")
    np.testing.assert_array_equal(np.load("x-blocks.npy"), theirs, strict=True)
    back = "--from gguf --format mxfp4 --to-layout swizzled --output back.safetensors:x"
    cli(f"convert x-blocks.npy {back}")
    assert raw("back.safetensors") == raw("q.safetensors")


def test_gguf_never_drops_a_global_scale(cli, x):
    cli("quantize x.npy --format nvfp4 --global-scale 0.125 --output q.safetensors")
    there = "convert q.safetensors --to gguf --output blocks.bin"
    assert "give --output-global-scale" in cli(there, status=2)
    cli(f"{there} --output-global-scale g.npy")
    assert np.load("g.npy") == 0.125
    back = "convert blocks.bin --from gguf --format nvfp4 --shape 6x64 --output b.safetensors:x"
    assert "give --global-scale" in cli(back, status=2)
    cli(f"{back} --global-scale 0.125")
    assert raw("b.safetensors") == raw("q.safetensors")


def test_nz_both_ways(cli, x):
    cli("convert x.npy --to nz --c0 16 --output nz.npy")
    expected = np.pad(x, ((0, 10), (0, 0))).reshape(1, 16, 4, 16).transpose(2, 0, 1, 3)
    np.testing.assert_array_equal(np.load("nz.npy"), expected)
    cli("convert nz.npy --from nz --c0 16 --shape 6x64 --output back.npy")
    np.testing.assert_array_equal(np.load("back.npy"), x)

    cli("quantize x.npy --format mxfp4 --output q.safetensors")
    cli(f"convert q.safetensors --to nz {RAW}")
    assert len(raw("codes.bin")) == 512
    cli(f"convert {CODES} --from nz --output back.safetensors:x")
    assert raw("back.safetensors") == raw("q.safetensors")


def test_parts_may_be_tensors_of_another_producers_file(cli, x):
    cli("quantize x.npy --format mxfp4 --output q.safetensors")
    codes, scales = (load_file("q.safetensors")[f"x.{part}"] for part in ("codes", "block_scales"))
    parts = {"blocks": codes.reshape(6, 2, 16), "scales": scales, "turned": scales.T.copy()}
    save_file(parts, "f.safetensors")
    line = "convert f.safetensors:blocks --format mxfp4 --layout plain --shape 6x64"
    line += " --output ours.safetensors:x --scale f.safetensors"
    cli(f"{line}:scales")
    assert raw("ours.safetensors") == raw("q.safetensors")
    assert "must be e8m0 [6, 2]" in cli(f"{line}:turned", status=2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("quantize x.npy", "give either --format or --cast"),
        ("quantize x.npy --format mxfp4", "give --output-scale"),
        ("quantize x.npy --format mxfp4 --output-scale ./out.bin", "two outputs would both be"),
        ("quantize x.npy --format mxfp4 --output-scale x.npy", "would replace the input"),
        ("quantize x.npy --format mxfp4 --axis 2", "axis 2 is out of range"),
        ("quantize x.npy --format mxfp4 --global-scale row", "mxfp4 has none"),
        ("quantize x.npy --format mxfp4 --saturate", "goes with --cast"),
        ("quantize x.npy --cast e4m3 --rule ceil", "takes only --saturate"),
        ("quantize x.npy --cast e4m3 --output-scale s.bin", "there is no scale array"),
        ("quantize codes.bin --cast e4m3", "give --dtype"),
        ("quantize codes.bin --cast e4m3 --dtype fp16", "give --shape"),
        ("quantize codes.bin --cast e4m3 --dtype fp16 --shape 6x15", "size for shape [6, 16]"),
        ("quantize codes.bin --cast e4m3 --dtype fp64 --shape 24", "is not float32, bfloat16"),
        ("quantize absent.bin --cast e4m3", "No such file"),
        ("dequantize x.npy", "is not a block tensor"),
        (f"dequantize {CODES.replace('--layout plain', '')}", "give --layout"),
        (f"dequantize {CODES.replace('--format mxfp4', '')}", "give --format"),
        (f"dequantize {CODES.replace('--scale scales.bin', '')}", "give --scale"),
        (f"dequantize {CODES} --global-scale 2", "mxfp4 has none"),
        ("convert x.npy --to gguf", "not a block tensor"),
        ("convert x.npy --c0 16", "goes with --from nz or --to nz"),
    ],
)
def test_bad_input_is_named_and_keeps_the_old_output(cli, x, line, message):
    cli(f"quantize x.npy --format mxfp4 {RAW}")
    Path("out.bin").write_text("old")
    assert message in cli(f"{line} --output out.bin", status=2)
    assert Path("out.bin").read_text() == "old"
    assert sorted(os.listdir()) == ["codes.bin", "out.bin", "scales.bin", "x.npy"]
