import json
import os
import pty
import re
import resource
import shlex
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

INDEX = "model.safetensors.index.json"
QUANTIZE = "quantize model.safetensors --format mxfp4 --output model-mxfp4.safetensors"
SHAPES = {
    "embed_tokens.weight": (10, 64),
    "layers.0.attn.q.weight": (64, 64),
    "layers.0.conv.weight": (64, 1, 4),
    "layers.0.ln.weight": (64,),
    "layers.0.mlp.experts.down": (3, 8, 64),
    "layers.0.mlp.experts.down_bias": (3, 64),
    "layers.0.mlp.gate.weight": (3, 64),
    "layers.0.mlp.gate_proj.weight": (128, 64),
    "lm_head.weight": (10, 64),
}


@pytest.fixture
def model(cli, noise):
    """Saves one model as model.safetensors, and again in two shards in a folder."""
    tensors = {name: noise(*shape) for name, shape in SHAPES.items()}
    tensors["positions"] = np.arange(64).reshape(2, 32)
    save_file(tensors, "model.safetensors", {"format": "pt"})
    os.mkdir("shards")
    weight_map = {name: f"model-{1 + ('mlp' in name)}.safetensors" for name in tensors}
    for shard in set(weight_map.values()):
        own = {name: x for name, x in tensors.items() if weight_map[name] == shard}
        save_file(own, f"shards/{shard}", {"format": "pt"})
    index = {"metadata": {"total_size": 1, "kept": [1.5, {"a": None}]}, "weight_map": weight_map}
    Path("shards", INDEX).write_text(json.dumps(index))
    return tensors


def quantized_names(path="model-mxfp4.safetensors"):
    return {name.removesuffix(".codes") for name in load_file(path) if name.endswith(".codes")}


def test_the_default_takes_weights_and_says_what_it_left(cli, model):
    printed = cli(QUANTIZE)
    assert dict(re.findall(r"^(\S+) .* left: (.*)$", printed, re.MULTILINE)) == {
        "embed_tokens.weight": "an embedding",
        "layers.0.conv.weight": "shorter than a block",
        "layers.0.ln.weight": "not a matrix",
        "layers.0.mlp.experts.down_bias": "a bias",
        "layers.0.mlp.gate.weight": "a router",
        "lm_head.weight": "the output head",
        "positions": "not float32, bfloat16 or float16",
    }
    assert printed.count("to mxfp4, rms error") == len(quantized_names()) == 3
    assert "\x1b" not in printed

    cli("dequantize model-mxfp4.safetensors --output back.safetensors")
    back = load_file("back.safetensors")
    assert back.keys() == model.keys()
    for name, x in model.items():
        error = np.linalg.norm(back[name] - x) / np.linalg.norm(x)
        assert 0.08 < error < 0.14 if name in quantized_names() else error == 0


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ("--exclude '*.mlp.*'", {"layers.0.attn.q.weight"}),
        ("--include 'lm_*' --include '*.q.*'", {"lm_head.weight", "layers.0.attn.q.weight"}),
        ("--include '*.weight' --exclude 'l*'", {"embed_tokens.weight"}),
        ("--include layers.0.ln.weight", {"layers.0.ln.weight"}),
    ],
)
def test_patterns_select(cli, model, flags, names):
    cli(QUANTIZE.replace("quantize", f"quantize {flags}"))
    assert quantized_names() == names


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("--format", "--include mlp --format", "'mlp' matches no tensor"),
        ("--format", "--exclude '*' --format", "no tensor is selected"),
        ("--format", "--include '*.ln.*' --format", "'layers.0.ln.weight', float32 [64], is not a"),
        ("--format", "--dtype bf16 --format", "contradicts --dtype"),
        ("model-mxfp4", "model", "would replace the input"),
        ("model-mxfp4.safetensors", "x.npy", "holds 10 tensors: name one"),
        ("model.safetensors", "model.safetensors:attn", "but it has 'layers.0.attn.q.weight'"),
    ],
)
def test_bad_requests_write_nothing(cli, model, old, new, message):
    assert message in cli(QUANTIZE.replace(old, new), status=2)
    assert sorted(os.listdir()) == ["model.safetensors", "shards"]


@pytest.mark.parametrize("source", ["shards", f"shards/{INDEX}"])
def test_shards_get_a_new_index(cli, model, source):
    flags = "--format nvfp4 --global-scale expert"
    cli(f"quantize {source} {flags} --output out-0.5b")
    index = json.loads(Path("out-0.5b", INDEX).read_text())
    shards = {path.name: load_file(path) for path in Path("out-0.5b").glob("*.safetensors")}
    assert index["weight_map"] == {name: shard for shard in shards for name in shards[shard]}
    size = sum(x.nbytes for shard in shards.values() for x in shard.values())
    assert index["metadata"] == {"total_size": size, "kept": [1.5, {"a": None}]}

    cli(f"quantize model.safetensors {flags} --output whole.safetensors")
    cli("convert out-0.5b --output merged.safetensors")
    cli("compare merged.safetensors whole.safetensors")
    assert "metadata format: pt" in cli("inspect merged.safetensors")


def test_inconsistent_shards_are_refused(cli, model):
    line = "quantize shards --format mxfp4 --output"
    assert "would replace the input" in cli(f"{line} shards", status=2)
    assert "model.safetensors, which is no part" in cli(f"{line} .", status=2)
    text = Path("shards", INDEX).read_text()
    for old, new, message in [
        ("positions", "absent", "puts 'absent' in model-1.safetensors, which does not hold it"),
        ("model-2", "model-3", "model-3.safetensors: No such file"),
        ("model-2", "../model", "must be a file beside the index"),
        ("weight_map", "map", "'weight_map' is missing"),
    ]:
        Path("shards", INDEX).write_text(text.replace(old, new))
        assert message in cli(f"{line} out", status=2)
    os.remove(f"shards/{INDEX}")
    assert "10 tensors in 2 safetensors files" in cli("inspect shards")
    os.rename("model.safetensors", "shards/model.safetensors")
    assert "both shards/model-1.safetensors and" in cli("inspect shards", status=2)


def test_no_shard_appears_if_a_later_one_fails(cli, model):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))

    printed = cli("convert shards --output out", status=2, preexec_fn=limit_file_size)
    assert "out/model-2.safetensors: File too large" in printed
    assert not Path("out").exists()


def test_a_terminal_gets_a_progress_bar(cli, model):
    ours, terminal = pty.openpty()
    cli(QUANTIZE, preexec_fn=lambda: os.dup2(terminal, 2))
    os.close(terminal)
    shown = b""
    while b"100%" not in shown:
        shown += os.read(ours, 4096)
    os.close(ours)
    assert b"[" + b"#" * 30 + b"] 100% of" in shown


def peak_memory(cli, line):
    """A child's peak starts at its parent's size, so a small process stands between."""
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    script = f'{shlex.join([sys.executable, "-c", measure])} "$0" {line}'  # $0 is nibblas
    return 1024 * int(cli(shlex.join(["-c", script]), executable="/bin/sh").split()[-1])


@pytest.mark.parametrize("flags", ["--format nvfp4", "--format mxfp4 --axis 0 --layout ascend"])
def test_a_huge_tensor_is_never_resident(cli, flags):
    with open("x.bin", "wb") as file:
        file.truncate(256 << 20)
    line = f"quantize x.bin --dtype fp32 --shape 8192x8192 {flags} --output q.safetensors"
    assert peak_memory(cli, line) < 64 << 20
    assert peak_memory(cli, "dequantize q.safetensors --output /dev/null") < 64 << 20


def test_comparing_checkpoints(cli, model):
    assert "10 tensors, 0 failed" in cli("compare shards model.safetensors")
    cli(QUANTIZE)
    line = "compare model-mxfp4.safetensors model.safetensors"
    assert "10 tensors, 3 failed" in cli(line, status=1)
    cli(f"{line} --atol 1")

    model["positions"][1, 1] = -1
    model["lm_head.weight"] = model["lm_head.weight"].reshape(64, 10)
    model["new"] = model.pop("embed_tokens.weight")
    save_file(model, "other.safetensors")
    printed = cli("compare other.safetensors model.safetensors", status=1)
    assert "positions: 1 of 64 elements miss" in printed
    assert "lm_head.weight: expected float32 [10, 64], actual float32 [64, 10]" in printed
    assert "new: only in other.safetensors" in printed
    assert "embed_tokens.weight: only in model.safetensors" in printed
