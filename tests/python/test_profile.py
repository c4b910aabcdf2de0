import csv
import json
import os
from pathlib import Path

import numpy as np
import pytest

import nibblas as nb

STAGES = ["pack", "multiply", "store", "wait", "other"]


def read(folder):
    with open(Path(folder, "op_summary.csv"), newline="") as file:
        rows = list(csv.DictReader(file))
    return rows, json.loads(Path(folder, "trace.json").read_text())["traceEvents"]


def test_each_call_gets_a_row_and_each_thread_a_lane(tmp_path):
    x = np.random.default_rng(0).standard_normal((256, 512), np.float32)
    with nb.profile(tmp_path) as profile:
        q = nb.quantize(x, "mxfp4", threads=2)
        nb.matmul(q, q.T, threads=2)
        nb.dequantize(q, threads=2)
    nb.dequantize(q)

    rows, events = read(tmp_path)
    assert [row["Op Name"] for row in rows] == ["quantize", "matmul", "dequantize"]
    row = rows[1]
    assert row["Input Shapes"] == "256,512;512,256"
    assert int(row["bytes"]) == 2 * (q.codes.nbytes + q.scales.nbytes) + 256 * 256 * 4
    assert int(row["operations"]) == 2 * 256 * 256 * 512
    assert row["kernel"].endswith("int8_exact")
    assert row["tier"] in ("folded", "shifted")
    assert float(row["int8_peak_ratio"]) >= 0
    assert all(float(row[f"{stage}_time(us)"]) > 0 for stage in STAGES)
    for row in rows:
        times = sum(float(row[f"{stage}_time(us)"]) for stage in STAGES)
        assert times == pytest.approx(float(row["Task Duration(us)"]), abs=0.01)

    lanes = [event["tid"] for event in events if event["name"] == "thread_name"]
    assert len(lanes) == 2
    for lane in lanes:  # Perfetto drops slices that overlap without nesting
        slices = [e for e in events if e["ph"] == "X" and e["tid"] == lane]
        ends = []
        for begin, length in sorted((round(e["ts"] * 1e3), -round(e["dur"] * 1e3)) for e in slices):
            ends = [end for end in ends if end > begin]
            assert all(begin - length <= end for end in ends)
            ends.append(begin - length)

    lines = str(profile).splitlines()
    assert lines[0] == lines[-1] and lines[0].startswith("measured on ")
    assert str(profile).count("limited by") == 3
    assert json.loads((tmp_path / "op_summary.meta.json").read_text())["origin"] == lines[0]


def test_packing_and_conversions_get_one_row_each(tmp_path):
    x = np.ones((64, 64), np.float32)
    q = nb.quantize(x, "mxfp4")
    with nb.profile(tmp_path):
        nb.pack(q.T)
        nb.pack(x[:, :1])  # too thin for panels, so it is permuted
        nb.from_gguf(nb.to_gguf(q), "mxfp4")
        nb.from_nz(nb.to_nz(x), x.shape)
    names = [row["Op Name"] for row in read(tmp_path)[0]]
    assert names == ["pack", "pack", "to_gguf", "from_gguf", "to_nz", "from_nz"]


def test_a_failed_block_writes_nothing_and_ends_the_profile(tmp_path):
    with pytest.raises(ValueError, match="another profile"), nb.profile(tmp_path), nb.profile():
        pass
    assert not list(tmp_path.iterdir())
    with nb.profile() as profile:
        pass
    assert "no operator ran" in str(profile)


def test_ranks_share_a_folder(cli):
    np.save("x.npy", np.ones((64, 64), np.float32))
    command = "permute x.npy --axes 1,0 --output y.npy --profile out"
    cli(f"{command} --profile-rank 7")
    for rank in ("1", "0"):
        mpi = {"OMPI_COMM_WORLD_RANK": rank, "OMPI_COMM_WORLD_SIZE": "2"}
        assert "limited by" in cli(command, env=os.environ | mpi)
    rows, events = read("out")
    assert [row["Rank"] for row in rows] == ["0", "1"]
    assert len({event["pid"] for event in events if event["name"] == "permute"}) == 2


@pytest.mark.parametrize(
    ("command", "operator"),
    [
        ("quantize x.npy --format mxfp8 --output q.safetensors", "recode"),
        ("compare x.npy x.npy", "compare"),
        ("inspect x.npy --values", "summarize"),
        ("sample --m 64 --n 64 --k 64 --format mxfp4 --layout plain", "matmul"),
        ("bench --m 16 --n 16 --k 64 --seconds 0", "draw"),
    ],
)
def test_commands_take_profile(cli, command, operator):
    np.save("x.npy", np.ones((64, 64), np.float32))
    cli(f"{command} --profile out")
    assert operator in [row["Op Name"] for row in read("out")[0]]
    assert "cannot write to the folder" in cli(f"{command} --profile x.npy", 2)
