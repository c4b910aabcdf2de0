"""Whatever stops a write, in any command or in `save`, the files stay as they were."""

import os
import resource
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import nibblas as nb

SAVE = "import sys, nibblas as nb; nb.save(sys.argv[1], nb.load('shards'), shard_bytes=1)"
MODEL = "--chip ascend950pr --dtype mxfp4 --m 512 --n 512 --k 512"

# Each line, and the last of the files that it writes.
WRITERS = {
    "quantize x.npy --format mxfp4 --output scales.bin --output-scale out.bin": "out.bin",
    "quantize shards --format nvfp4 --convention compressed-tensors --output out": (
        "out/config.json"
    ),
    "dequantize q.safetensors --output out.npy": "out.npy",
    "convert shards --output out.safetensors": "out.safetensors",
    "convert q.safetensors --to gguf --output out.bin": "out.bin",
    "permute x.npy --axes 1,0 --output out.npy": "out.npy",
    "matmul --a x.npy --b q.safetensors --trans-b --output out.npy": "out.npy",
    "sample --m 64 --n 64 --k 64": "output/golden.bin",
    "tune --m 16 --n 16 --k 64 --seconds 0.01 --no-store --output out.csv": "out.csv",
    f"model {MODEL} --profile out": "out/op_summary.csv",
    "inspect x.npy --profile out": "out/op_summary.csv",
    "save out": "out/model-00002-of-00002.safetensors",
    "save out.safetensors": "out.safetensors",
}
READERS = ["compare x.npy x.npy", "bench --m 16 --n 16 --k 64 --seconds 0", "info"]
COMMANDS = [line for line in [*WRITERS, *READERS] if not line.startswith("save")]


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch, noise):
    monkeypatch.chdir(tmp_path)
    x = noise(128, 256)
    np.save("x.npy", x)
    nb.save("q.safetensors", {"q": nb.quantize(x, "mxfp4")})
    nb.save("shards", {"a.weight": x, "b.weight": x}, config={}, shard_bytes=1)


@pytest.fixture
def start(cli_path):
    """Starts a command line, or `save PATH` in Python, under resource limits."""

    def start(line, *, ignored=(), stdout=subprocess.DEVNULL, **limits):
        def prepare():
            for name, size in {"CORE": 0, **limits}.items():
                resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (size, size))
            for number in ignored:
                signal.signal(number, signal.SIG_IGN)

        words = shlex.split(line)
        # Python ignores SIGXFSZ unless it is told otherwise.
        dies = "" if ignored else "import signal as s; s.signal(s.SIGXFSZ, s.SIG_DFL); "
        python = [sys.executable, "-Bc", dies + SAVE, words[-1]]
        return subprocess.Popen(
            python if words[0] == "save" else [cli_path, *words],
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=prepare,
            env={**os.environ, "PYTHONPATH": str(Path(nb.__file__).parent.parent)},
        )

    return start


def finish(process):
    errors = process.communicate(timeout=120)[1]
    return process.returncode, errors


def files():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def with_old_output(line):
    old = Path(WRITERS[line])
    old.parent.mkdir(exist_ok=True)
    old.write_text("old")
    return files()


def test_no_command_is_left_out(command_names):
    assert {line.split()[0] for line in COMMANDS} == set(command_names)


@pytest.mark.parametrize("line", WRITERS)
def test_a_full_disk_is_named(start, line):
    before = with_old_output(line)
    status, errors = finish(start(line, FSIZE=150, ignored=[signal.SIGXFSZ]))
    assert status == (1 if line.startswith("save") else 2)
    assert "cannot write" in errors and "File too large" in errors
    assert files() == before


@pytest.mark.parametrize("line", WRITERS)
def test_a_kill_in_mid_write_leaves_no_trace(start, line):
    before = with_old_output(line)
    assert finish(start(line, FSIZE=150))[0] == -signal.SIGXFSZ
    assert files() == before


@pytest.mark.parametrize("line", WRITERS)
def test_no_file_appears_if_the_last_has_no_room(start, line):
    last = Path(WRITERS[line])
    last.parent.mkdir(exist_ok=True)
    last.symlink_to("/dev/full")
    before = files()
    status, errors = finish(start(line))
    if line.startswith("tune"):
        assert status == 255  # It refuses any link.
    else:
        assert status > 0 and f"{last}: No space left on device" in errors
    assert files() == before


@pytest.mark.parametrize("line", COMMANDS)
@pytest.mark.parametrize("ignored", [[], [signal.SIGPIPE]])
def test_a_report_into_a_closed_pipe_ends_quietly_or_is_named(start, line, ignored):
    reader, writer = os.pipe()
    os.close(reader)
    status, errors = finish(start(line, ignored=ignored, stdout=writer))
    os.close(writer)
    if ignored:
        assert status == 2 and "nibblas: cannot write to " in errors
    else:
        assert status == -signal.SIGPIPE and "nibblas:" not in errors


def test_an_output_into_a_pipe_holds_no_report_and_may_be_cut_short(start):
    line = "dequantize q.safetensors --output /dev/stdout"
    with start(line, stdout=subprocess.PIPE) as process:
        data = process.stdout.buffer.read()
        assert "wrote /dev/stdout" in process.stderr.read()
    assert data == nb.dequantize(nb.load("q.safetensors")["q"]).tobytes()

    process = start(line, stdout=subprocess.PIPE, ignored=[signal.SIGPIPE])
    process.stdout.close()
    status, errors = finish(process)
    assert status == 2 and "cannot write /dev/stdout: Broken pipe" in errors


def test_closed_standard_streams_are_not_mistaken_for_the_output(cli, noise):
    nb.save("many.safetensors", {f"{i}.weight": noise(2, 32) for i in range(200)})
    line = "quantize many.safetensors --format mxfp4 --output"
    cli(f"{line} open.safetensors")
    cli(f"{line} closed.safetensors", preexec_fn=lambda: os.close(1))
    assert Path("closed.safetensors").read_bytes() == Path("open.safetensors").read_bytes()


def test_an_input_that_shrinks_is_named(start):
    np.save("long.npy", np.ones((16, 1 << 18), np.float32))
    line = "quantize long.npy --cast e4m3 --threads 1 --output /dev/stdout"
    with start(line, stdout=subprocess.PIPE) as process:
        process.stdout.buffer.read(1)  # The rest of the first piece waits for room in the pipe.
        os.truncate("long.npy", 0)
        process.stdout.buffer.read()
        assert "an input has shrunk" in process.stderr.read()
    assert process.returncode == 2


@pytest.mark.parametrize(
    "line",
    [
        "quantize x.npy --cast e4m3 --output x.npy",
        "quantize x.npy --format mxfp4 --output out.bin --output-scale soft.npy",
        "quantize shards --format mxfp4 --output shards",
        "quantize shards --format mxfp4 --convention nibblas --output ./shards/",
        "dequantize q.safetensors --output hard.safetensors",
        "convert shards --output shards/model-00002-of-00002.safetensors",
        "convert q.safetensors --to gguf --output q.safetensors",
        "permute soft.npy --axes 1,0 --output x.npy",
        "matmul --a x.npy --b q.safetensors --trans-b --output shards/../hard.safetensors",
    ],
)
def test_an_output_cannot_be_an_input_under_any_name(cli, line):
    os.symlink("x.npy", "soft.npy")
    os.link("q.safetensors", "hard.safetensors")
    before = files()
    assert "would replace the input" in cli(line, status=2)
    assert files() == before


HUGE = "--dtype bf16 --shape 4294967296x4294967296"
SQUARE = "--dtype bf16 --shape 16384x16384"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"quantize big.bin {HUGE} --format mxfp4 --output out.safetensors", "the limit is 2^56"),
        (f"permute {HUGE} --axes 1,0 --explain", "the limit is 2^56"),
        (f"inspect big.bin {HUGE}", "the limit is 2^56"),
        (f"compare big.bin big.bin {HUGE}", "the limit is 2^56"),
        ("convert x.npy --to nz --c0 4611686018427387904 --output out.bin", "c0"),
        ("sample --m 4294967296 --n 4294967296 --k 64", "the limit is 2^56"),
        ("bench --m 18446744073709551616", "from 0 to 2^63 - 1"),
        ("tune --m 4294967296", "m must be 1 to"),
        (f"model {MODEL.replace('512', '1073741824')}", "at most"),
        (f"permute big.bin {SQUARE} --axes 1,0 --output out.bin", "not enough memory"),
        (f"convert big.bin {SQUARE} --to nz --output out.bin", "not enough memory"),
        ("compare big.bin big.bin --dtype bf16", "cannot map big.bin: Cannot allocate memory"),
        ("matmul --a tall.npy --b tall.npy --trans-b --output out.bin", "not enough memory"),
        ("sample --m 32768 --n 32768 --k 64", "not enough memory"),
        ("bench --m 16 --n 32768 --k 32768", "not enough memory"),
        ("tune --m 32768 --n 32768 --k 64", "memory"),
    ],
)
def test_sizes_that_overflow_or_pass_a_memory_cap_are_named(start, line, message):
    with open("big.bin", "wb") as file:
        file.truncate(512 << 20)
    np.save("tall.npy", np.ones((32768, 1), np.float32))
    Path("out.bin").write_text("old")
    names = sorted(os.listdir())
    status, errors = finish(start(line, AS=900 << 20))
    assert status == 2 and message in errors
    assert (sorted(os.listdir()), Path("out.bin").read_text()) == (names, "old")


def test_a_tensor_larger_than_the_memory_cap_passes_through(start):
    with open("big.bin", "wb") as file:
        file.truncate(128 << 20)
    quantize = "quantize big.bin --dtype bf16 --shape 8192x8192 --format nvfp4"
    for line in (
        f"{quantize} --output big.safetensors",
        "dequantize big.safetensors --output /dev/null",
        "compare big.safetensors big.bin --dtype bf16",
    ):
        assert finish(start(f"{line} --threads 2", DATA=48 << 20)) == (0, "")


@pytest.mark.parametrize(
    "line", ["sample --m {} --n 0 --k 0", "bench --m 0 --n {} --k 0 --seconds 0"]
)
def test_a_long_axis_of_an_empty_tensor_costs_nothing(start, line):
    assert finish(start(line.format(1 << 55), CPU=10)) == (0, "")
