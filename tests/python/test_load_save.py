"""load and save, against the safetensors and gguf packages and a decoder written here."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import pytest
from safetensors import deserialize
from safetensors.numpy import load_file, save_file

import nibblas as nb

E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)
E4M3 = ml_dtypes.float8_e4m3fn
FILE = "model.safetensors"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def draw(*shape, low=0, high=256):
    return np.random.default_rng(shape).integers(low, high, shape, np.uint8)


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def decode(codes, scales):
    values = np.stack([E2M1[codes & 15], E2M1[codes >> 4]], -1).reshape(*scales.shape, -1)
    return (values * scales[..., None]).reshape(*scales.shape[:-1], -1)


def gpt_oss(name="experts.down_proj", joint="_"):
    blocks, scales = draw(3, 5, 2, 16), draw(3, 5, 2, low=120, high=130)
    entries = {f"{name}{joint}blocks": blocks, f"{name}{joint}scales": scales}
    return name, entries, decode(blocks, 2.0 ** (scales - 127.0))


def compressed_mxfp4():
    codes, scales = draw(5, 32), draw(5, 2, low=120, high=130)
    entries = {"up.weight_packed": codes, "up.weight_scale": scales}
    return "up.weight", entries, decode(codes, 2.0 ** (scales - 127.0))


def nvfp4(codes_name, global_name, stored, multiplier, batch=()):
    codes, scales = draw(*batch, 5, 32), draw(*batch, 5, 4, high=127).view(E4M3)
    entries = {codes_name: codes, "up.weight_scale": scales, global_name: np.array(stored, "f")}
    return "up.weight", entries, decode(codes, scales.astype(np.float32)) * multiplier


PRODUCERS = {
    "gpt-oss": gpt_oss(),
    "gpt-oss original": gpt_oss("mlp.mlp1_weight", "."),
    "compressed-tensors mxfp4": compressed_mxfp4(),
    "compressed-tensors nvfp4": nvfp4("up.weight_packed", "up.weight_global_scale", [8], 1 / 8),
    "ModelOpt": nvfp4("up.weight", "up.weight_scale_2", 8, 8),
    "ModelOpt experts": nvfp4("up.weight", "up.weight_scale_2", [2, 4], [[[2]], [[4]]], (2,)),
}


def entries_of(path):
    return {
        name: {**entry, "data": bytes(entry["data"])}
        for name, entry in deserialize(Path(path).read_bytes())
    }


def mapped_file(array):
    for line in Path("/proc/self/maps").read_text().splitlines():
        begin, end = (int(address, 16) for address in line.split()[0].split("-"))
        if begin <= array.ctypes.data < end:
            return os.path.basename(line.split()[-1])


@pytest.mark.parametrize("producer", PRODUCERS)
def test_each_producers_weight_is_one_mapped_tensor(cli, producer):
    name, entries, values = PRODUCERS[producer]
    save_file({**entries, "norm": noise(4)}, FILE)
    tensors = nb.load(FILE)
    assert tensors.keys() == {name, "norm"}
    np.testing.assert_array_equal(nb.dequantize(tensors[name]), values)
    for array in (tensors[name].codes, tensors[name].scales, tensors["norm"]):
        assert mapped_file(array) == FILE
        assert not array.flags.writeable
    assert nb.load(FILE, raw=True).keys() == {*entries, "norm"}

    assert "these make 1 block tensor" in cli(f"inspect {FILE}")
    cli(f"dequantize {FILE} --output dense.safetensors")
    np.testing.assert_array_equal(load_file("dense.safetensors")[name], values)


@pytest.mark.parametrize("producer", list(PRODUCERS)[:4])
def test_saving_gives_the_producers_entries_back(cli, producer):
    name, entries, values = PRODUCERS[producer]
    save_file(entries, FILE)
    nb.save("back.safetensors", nb.load(FILE), producer.split()[0])
    assert entries_of("back.safetensors") == entries_of(FILE)
    cli(f"dequantize {FILE}:{name} --output one.npy")
    np.testing.assert_array_equal(np.load("one.npy"), values)


@pytest.mark.parametrize("producer", PRODUCERS)
def test_a_missing_part_is_named(producer):
    _, entries, _ = PRODUCERS[producer]
    for absent in entries:
        save_file({name: x for name, x in entries.items() if name != absent}, FILE)
        with pytest.raises(OSError, match=f"'{absent}'.* missing"):
            nb.load(FILE)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"up.weight_scale": draw(4, 5).view(E4M3)}, "fit no 4-bit format"),
        ({"up.weight_scale": noise(5, 4)}, "fit no 4-bit format"),
        ({"up.weight_global_scale": noise(3)}, "needs one float32 for the tensor"),
        ({"up.weight_global_scale": np.zeros(1, "f")}, "no finite reciprocal"),
        ({"up.weight": noise(5, 64)}, "both 'up.weight' and its packed form"),
    ],
)
def test_parts_that_contradict_each_other_are_refused(change, message):
    save_file({**PRODUCERS["compressed-tensors nvfp4"][1], **change}, FILE)
    with pytest.raises(OSError, match=message):
        nb.load(FILE)


def test_names_alone_make_no_block_tensor():
    entries = {
        "w_codes": draw(4, 16),
        "w_scales": draw(4, 1),
        "free_blocks": draw(4, 3),
        "fp8.weight": draw(4, 32).view(E4M3),
        "fp8.weight_scale": noise(1),
        "int4.weight_packed": np.zeros((4, 4), np.int32),
        "int4.weight_scale": noise(4, 1),
    }
    save_file(entries, FILE)
    assert {name: x.dtype for name, x in nb.load(FILE).items()} == {
        name: x.dtype for name, x in entries.items()
    }


def test_parts_may_be_in_different_shards(cli):
    name, entries, values = gpt_oss()
    os.mkdir("shards")
    for index, (part, x) in enumerate(entries.items()):
        save_file({part: x, f"dense{index}": noise(2)}, f"shards/{index}.safetensors")
    np.testing.assert_array_equal(nb.dequantize(nb.load("shards")[name]), values)
    cli("dequantize shards --output out")
    assert load_file("out/0.safetensors").keys() == {name, "dense0"}
    assert "is missing" in cli("inspect shards/0.safetensors")


@pytest.mark.parametrize("format", nb.FORMATS)
def test_our_own_form_keeps_any_block_tensor(format):
    q = nb.quantize(noise(2, 6, 130), format, global_scale="row" if format == "nvfp4" else None)
    tensors = {"q": q, "turned": q.mT, "part": q[1, 2:4], "paired": q.to_layout("ascend")}
    nb.save(FILE, tensors)
    for name, loaded in nb.load(FILE).items():
        assert repr(loaded) == repr(tensors[name])
        np.testing.assert_array_equal(nb.dequantize(loaded), nb.dequantize(tensors[name]))


def test_other_tensors_survive_in_shards():
    tensors = {
        "strided": noise(4, 6).T[::2],
        "bf16": noise(3).astype(ml_dtypes.bfloat16),
        "scalar": np.array(3),
        "empty": noise(0, 2),
        "flags": noise(5) > 0,
    }
    odd = {"e1m2": nb.cast(noise(3), "e1m2"), "f6": nb.OpaqueTensor("F6_E2M3", (4,), draw(3))}
    nb.save("out", tensors | odd, shard_bytes=16, metadata={"by": 'a "test"'})
    shards = set(json.loads(Path("out", f"{FILE}.index.json").read_text())["weight_map"].values())
    assert shards == {f"model-0000{i}-of-00003.safetensors" for i in (1, 2, 3)}
    loaded = nb.load("out")
    for name, x in tensors.items():
        np.testing.assert_array_equal(loaded[name], x, strict=True)
    assert loaded["e1m2"].codes.tobytes() == odd["e1m2"].codes.tobytes()
    assert (*loaded["f6"][:2], *loaded["f6"].data) == ("F6_E2M3", (4,), *draw(3))


def in_new_python(program, **environment):
    environment["PYTHONPATH"] = str(Path(nb.__file__).parent.parent)
    imports = "import resource, ml_dtypes, numpy as np, nibblas as nb\n"
    command = [sys.executable, "-c", imports + program]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_an_expert_stays_packed_with_no_compiler_at_hand():
    parts = {"w_blocks": draw(5760, 90, 16), "w_scales": draw(5760, 90, low=125, high=128)}
    save_file(parts, FILE)
    program = f"""
def peak():
    return 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
before = peak()
with nb.profile() as profile:
    nb.matmul(np.ones((4, 2880), ml_dtypes.bfloat16), nb.load({FILE!r})["w"].T, threads=2)
print(peak() - before, profile)
"""
    growth, summary = in_new_python(program, PATH="").stdout.split(maxsplit=1)
    assert int(growth) < 2 * os.path.getsize(FILE)  # bfloat16 would take 3.8 times as much
    assert re.search(r"bfloat16;mxfp4 .* threads with \w+", summary, re.DOTALL)


def test_a_save_past_a_memory_cap_keeps_the_old_file():
    Path(FILE).write_text("old")
    program = f"""
resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))
nb.save({FILE!r}, {{"x": np.broadcast_to(np.float32(1), (1 << 16, 1 << 16))}})
"""
    assert "MemoryError" in in_new_python(program).stderr
    with pytest.raises(ValueError, match="too large"):
        nb.save(FILE, {"x": np.broadcast_to(np.uint8(1), (1 << 30, 1 << 30))})
    assert (os.listdir(), Path(FILE).read_text()) == ([FILE], "old")


def test_ctrl_c_or_a_closed_pipe_stops_a_save():
    os.mkfifo(FILE)
    x = np.zeros(256 << 20, np.uint8)

    def read(interrupts):
        with open(FILE, "rb") as pipe:
            pipe.read(1)
            if interrupts:
                signal.raise_signal(signal.SIGINT)
                count = 0
                while chunk := pipe.read(8 << 20):
                    count += len(chunk)
                    time.sleep(0.02)
                return count

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with ThreadPoolExecutor() as pool:
        pool.submit(read, interrupts=False)
        with pytest.raises(OSError, match="Broken pipe"):
            nb.save(FILE, {"x": x})
        count = pool.submit(read, interrupts=True)
        with pytest.raises(KeyboardInterrupt):
            nb.save(FILE, {"x": x})
    signal.signal(signal.SIGINT, previous)
    assert count.result() < x.size // 2


def test_an_opaque_tensor_that_could_not_be_read_back_is_refused():
    with pytest.raises(ValueError, match=r"F32 \[5\] takes 20 bytes"):
        nb.save(FILE, {"x": nb.OpaqueTensor("F32", (5,), draw(3))})


def test_a_path_that_is_not_utf_8_is_named():
    with pytest.raises(OSError, match="No such file"):
        nb.load(os.fsdecode(b"caf\xe9.safetensors"))


def test_a_config_may_list_thousands_of_layers():
    layers = [f"layers.{i}" for i in range(3000)]
    nb.save("out", {"x": noise(2)}, config={"kept": layers})
    assert json.loads(Path("out/config.json").read_text()) == {"kept": layers}


def test_a_loaded_file_may_be_replaced():
    nb.save(FILE, {"x": noise(9999)})
    before = nb.load(FILE)
    nb.save(FILE, {"y": before["x"][:5]})
    np.testing.assert_array_equal(before["x"], noise(9999))
    np.testing.assert_array_equal(nb.load(FILE)["y"], noise(9999)[:5])


@pytest.mark.parametrize(
    ("name", "q", "convention", "message"),
    [
        ("w", nb.quantize(noise(2, 32), "mxfp8"), "gpt-oss", "which is not mxfp4"),
        ("w", nb.quantize(noise(2, 40), "mxfp4"), "gpt-oss", "not a whole number of blocks"),
        ("w", nb.quantize(noise(32, 32), "mxfp4", 0), "gpt-oss", "not blocked along its last"),
        ("w", nb.quantize(noise(2, 32), "mxfp4"), "gpt-oss", "all of gpt-oss's experts"),
        ("w", nb.quantize(noise(2, 32), "mxfp4"), "compressed-tensors", "ends in 'weight'"),
        (
            "weight",
            nb.quantize(noise(2, 32), "nvfp4", global_scale="row"),
            "compressed-tensors",
            "several global scales",
        ),
        ("w", noise(2), "gguf", "convention"),
    ],
)
def test_what_a_convention_cannot_hold_writes_nothing(name, q, convention, message):
    with pytest.raises(ValueError, match=message):
        nb.save("out", {name: q}, convention, config={})
    assert os.listdir() == []


@pytest.mark.parametrize("format", ["mxfp4", "nvfp4"])
def test_the_command_line_transposes_gpt_oss_experts(cli, format):
    name = "layers.0.mlp.experts.gate_up_proj"
    dense = noise(2, 544, 520)  # more than one piece
    os.mkdir("in")
    save_file({name: dense, f"{name}_bias": noise(2, 520), "q.weight": noise(8, 32)}, f"in/{FILE}")
    line = f"quantize in --format {format} --output out --convention"
    assert "config.json" in cli(f"{line} nibblas", status=2)
    assert "that is not mxfp4" in cli(f"{line} gpt-oss".replace(format, "mxfp8"), status=2)
    for file in ("config.json", "tokenizer.json", "notes.json"):
        Path("in", file).write_text('{"model_type": "gpt_oss"}')
    cli(f"{line} {'gpt-oss' if format == 'mxfp4' else 'nibblas'}")
    assert sorted(os.listdir("out")) == [
        "config.json",
        FILE,
        f"{FILE}.index.json",
        "tokenizer.json",
    ]
    loaded = nb.load("out")
    expected = nb.dequantize(nb.quantize(dense.swapaxes(1, 2), format))
    np.testing.assert_array_equal(nb.dequantize(loaded[name]), expected)
    assert isinstance(loaded["q.weight"], np.ndarray) == (format == "mxfp4")


def test_gguf_tensors_have_the_values_that_gguf_decodes():
    kinds = gguf.GGMLQuantizationType
    blocks = {
        kind: gguf.quantize(noise(2, 3, 64), kind)
        for kind in (kinds.MXFP4, kinds.Q8_0, kinds.BF16, kinds.F16)
    }
    blocks[kinds.NVFP4] = draw(2, 3, 36, high=127)
    writer = gguf.GGUFWriter("model.gguf", "test")
    for kind, data in blocks.items():
        writer.add_tensor(f"{kind.name}.weight", data, raw_dtype=kind)
    writer.add_tensor("NVFP4.scale", np.array([2, 4], "f"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    tensors = nb.load("model.gguf")
    assert len(tensors) == len(blocks)
    for kind, data in blocks.items():
        found, expected = tensors[f"{kind.name}.weight"], gguf.dequantize(data, kind)
        found = nb.dequantize(found) if "FP4" in kind.name else found.astype(np.float32)
        factor = [[[2]], [[4]]] if kind == kinds.NVFP4 else 1
        np.testing.assert_array_equal(found, expected * factor)

    whole = Path("model.gguf").read_bytes()
    for length in (0, 3, 20, 100, len(whole) - 200):
        Path("cut.gguf").write_bytes(whole[:length])
        with pytest.raises(OSError, match="truncated GGUF"):
            nb.load("cut.gguf")


def test_importing_nibblas_leaves_torch_alone():
    script = "import sys, nibblas; assert not {'torch', 'gguf'} & sys.modules.keys()"
    subprocess.check_call(
        [sys.executable, "-c", script], env={"PYTHONPATH": nb.__path__[0] + "/.."}
    )
