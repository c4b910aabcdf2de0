import json
from pathlib import Path

import numpy as np
import pytest
import safetensors
from safetensors.numpy import load_file, save_file

FORMATS = [
    "mxfp4",
    "mxfp4_e1m2",
    "mxfp6_e2m3",
    "mxfp6_e3m2",
    "mxfp8",
    "mxfp8_e5m2",
    "mxint8",
    "nvfp4",
    "hif4",
]

# Version 1, as users' files hold it. Never change these to make a test pass.
VERSION_1_METADATA = {
    "nibblas.version": "1",
    "nibblas.tensor.mx": '{"format":"mxfp4","shape":[2,3],"axis":1,"layout":"ascend",'
    '"scale_order":"k-outer"}',
    "nibblas.tensor.nv": '{"format":"nvfp4","shape":[2,2],"axis":1,"layout":"plain",'
    '"scale_order":"follow","global_scope":"row"}',
    "nibblas.tensor.hi": '{"format":"hif4","shape":[2],"axis":0,"layout":"plain",'
    '"scale_order":"follow"}',
    "nibblas.tensor.cast": '{"dtype":"e1m2","shape":[3]}',
}
VERSION_1_ENTRIES = {
    "mx.codes": ("U8", [2, 2], bytes([0x71, 0x0A, 0x32, 0x04])),
    "mx.block_scales": ("U8", [1, 2, 2], bytes([127, 0, 129, 0])),
    "nv.codes": ("U8", [2, 1], bytes([0x42, 0xF1])),
    "nv.block_scales": ("U8", [2, 1], bytes([0x38, 0x40])),
    "nv.global_scale": ("F32", [2, 1], np.array([3, 0.25], "<f4").tobytes()),
    "hi.codes": ("U8", [1], bytes([0xF4])),
    "hi.block_scales": ("U8", [4], bytes([49 << 2, 1, 0, 0])),
    "cast.codes": ("U8", [2], bytes([0x91, 0x07])),
}
VERSION_1_VALUES = {
    "mx": [[0.5, 6, -1], [4, 6, 8]],
    "nv": [[3, 6], [0.25, -3]],
    "hi": [4, -7],
    "cast": [0.25, -0.25, 1.75],
}


def entries_of(path):
    entries = safetensors.deserialize(Path(path).read_bytes())
    return {name: (e["dtype"], e["shape"], bytes(e["data"])) for name, e in entries}


def metadata_of(path):
    with safetensors.safe_open(path, "numpy") as file:
        return file.metadata()


def test_a_version_1_file_opens_and_is_written_the_same(cli, write_by_hand):
    write_by_hand("old.safetensors", VERSION_1_ENTRIES, VERSION_1_METADATA)
    cli("dequantize old.safetensors --output values.safetensors")
    assert {k: v.tolist() for k, v in load_file("values.safetensors").items()} == VERSION_1_VALUES
    assert metadata_of("values.safetensors") is None

    cli("convert old.safetensors --output new.safetensors")
    assert entries_of("new.safetensors") == VERSION_1_ENTRIES
    written = {key: json.loads(text) for key, text in metadata_of("new.safetensors").items()}
    assert written == {key: json.loads(text) for key, text in VERSION_1_METADATA.items()}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"1"', '"2"', "version 2 of nibblas's stored form, and this release reads up to"),
        ("nibblas.version", "version", "no nibblas.version"),
        ("tensor.mx", "tensor.my", "its part 'my.codes' is missing"),
        ("[2,3]", "[2,5]", "its part 'mx.codes' is uint8 [2, 2]"),
        ("ascend", "plain", "its part 'mx.block_scales' is uint8 [1, 2, 2]"),
        ("mxfp4", "mxfp3", "tensor 'mx': unknown format 'mxfp3'"),
        (":0,", ":1,", "axis 1 is out of range"),
    ],
)
def test_a_description_that_does_not_fit_is_refused(cli, write_by_hand, old, new, message):
    metadata = json.loads(json.dumps(VERSION_1_METADATA).replace(old, new))
    write_by_hand("bad.safetensors", VERSION_1_ENTRIES, metadata)
    assert message in cli("inspect bad.safetensors", status=2)


@pytest.mark.parametrize("fmt", FORMATS)
def test_the_numpy_front_end_opens_every_format(cli, noise, fmt):
    np.save("w.npy", noise(3, 70))
    cli(f"quantize w.npy --format {fmt} --output q.safetensors")
    cli("dequantize q.safetensors --output whole.npy")
    flags = f"--scale w.block_scales.npy --format {fmt} --layout plain"
    flags += " --global-scale w.global_scale.npy" * (fmt == "nvfp4")
    for name, part in load_file("q.safetensors").items():
        np.save(f"{name}.npy", part)
    cli(f"dequantize w.codes.npy {flags} --output parts.npy")
    np.testing.assert_array_equal(np.load("parts.npy"), np.load("whole.npy"))


@pytest.mark.torch
def test_the_torch_front_end_opens_blocks_and_casts(cli, noise):
    import torch
    from safetensors.torch import load_file, save_file

    x = torch.from_numpy(noise(3, 34)).bfloat16()
    save_file({"a": x[0, :3].to(torch.int8), "b": x[1].double(), "w": x}, "x.safetensors")
    cli("quantize x.safetensors --format nvfp4 --output q.safetensors")
    q = load_file("q.safetensors")
    assert q["w.codes"].shape == (3, 17)
    assert q["w.global_scale"] == x.float().abs().max() / 2688
    assert torch.equal(q["b"], x[1].double())
    cli("quantize x.safetensors --cast e4m3 --output q.safetensors")
    assert torch.equal(load_file("q.safetensors")["w"].float(), x.to(torch.float8_e4m3fn).float())
    cli("quantize x.safetensors --cast e2m1 --output q.safetensors")
    assert load_file("q.safetensors")["w"].dtype == torch.float4_e2m1fn_x2


def test_every_dtype_and_the_metadata_are_carried_over(cli, write_by_hand):
    names = {
        4: "F4",
        6: "F6_E2M3 F6_E3M2",
        8: "BOOL U8 I8 F8_E4M3 F8_E5M2 F8_E8M0 F8_E4M3FNUZ F8_E5M2FNUZ",
        16: "U16 I16 F16 BF16",
        32: "U32 I32 F32",
        64: "U64 I64 F64 C64",
    }
    entries = {
        name: (name, [3, 4], bytes(range(12 * bits // 8)))
        for bits in names
        for name in names[bits].split()
    }
    entries["odd"] = ("F4", [2, 3], b"abc")
    write_by_hand("x.safetensors", entries, {"format": "pt", "é": '"\n'})
    cli("convert x.safetensors --output y.safetensors")
    assert entries_of("y.safetensors") == entries
    assert metadata_of("y.safetensors") == {"format": "pt", "é": '"\n'}

    write_by_hand("x.safetensors", {"new": ("F3", [8], b"abc"), "w": ("F32", [1, 32], bytes(128))})
    cli("quantize x.safetensors --format mxfp4 --output y.safetensors")
    assert "3 bytes  F3 [8]" in cli("inspect y.safetensors")
    cli("compare y.safetensors:new x.safetensors:new")


def test_a_name_that_a_part_needs_is_refused(cli, noise):
    save_file({"w": noise(2, 32), "w.codes": noise(2)}, "x.safetensors")
    printed = cli("quantize x.safetensors --format mxfp4 --output q.safetensors", status=2)
    assert "both need the name 'w.codes'" in printed


def test_text_from_a_file_cannot_drive_the_terminal(cli, write_by_hand):
    name = "é\x1b[2J\x9b\u202e\r"
    entries = {name: (name, [1], b"x"), name + "2": ("F32", [1, 32], bytes(128))}
    write_by_hand("x.safetensors", entries, {name: name})
    write_by_hand("bad.safetensors", {name: ("F32", [1], b"x")})
    for line, status in [
        ("inspect x.safetensors", 0),
        ("inspect bad.safetensors", 2),
        ("quantize x.safetensors --format mxfp4 --output q.safetensors", 0),
    ]:
        printed = cli(line, status)
        assert r"é\u{1b}[2J\u{9b}\u{202e}\r" in printed
        assert printed.replace("\n", "").isprintable()
