import csv
import itertools
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SAMPLE = (
    "model --chip ascend950pr --dtype mxfp4 --m 8192 --n 8192 --k 8192 --cores 32 "
    "--single-core 2048x1024 --base 256x256x256 --step-ka 2 --step-kb 2 --depth-a1 4 --depth-b1 4"
)


def read_csv(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def test_two_tilings_side_by_side(cli):
    lines = cli(f"{SAMPLE} --versus mx-type-para=0x01010404").splitlines()
    assert lines[0] == lines[-1] == "predicted for ascend950pr"
    text = re.sub(" +", " ", "\n".join(lines))
    assert "L1 272 KiB of 512 320 KiB of 512" in text
    assert "per transfer 136 KiB 160 KiB" in text
    assert "scale transfers a tile 16 4" in text
    assert "635.5 us" in text
    assert "1: limited by mte2; change mxTypePara (--mx-type-para 0x" in text
    both = json.loads(cli(f"{SAMPLE} --versus unit-flag=1 --json"))
    assert both[1] == json.loads(cli(f"{SAMPLE} --unit-flag --json")) != both[0]


def test_the_profile_has_msprofs_columns_and_a_lane_for_each_pipe(cli):
    figures = json.loads(cli(f"{SAMPLE} --json --profile out"))
    (row,) = read_csv("out/op_summary.csv")
    assert row["Block Num"] == "32"
    assert float(row["Task Duration(us)"]) == pytest.approx(figures["task_us"], abs=1e-3)
    assert json.loads(Path("out/op_summary.meta.json").read_text())["origin"] == figures["origin"]

    events = json.loads(Path("out/trace.json").read_text())["traceEvents"]
    lanes = {e["args"]["name"]: e["tid"] for e in events if e["name"] == "thread_name"}
    assert list(lanes) == ["mac", "scalar", "mte1", "mte2", "fixpipe"]
    for pipe, lane in lanes.items():
        time = float(row[f"aic_{pipe}_time(us)"])
        drawn = sum(e["dur"] for e in events if e["ph"] == "X" and e["tid"] == lane)
        assert drawn == pytest.approx(time, rel=1e-3) == figures[f"{pipe}_us"]
        ratio = time / float(row["aicore_time(us)"])
        assert float(row[f"aic_{pipe}_ratio"]) == pytest.approx(ratio, abs=1e-3)
    assert sum(e["name"] == "copy A's scales" for e in events) == 32 * 16


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        ("--db-l0c 2", "rule 4 (L0 capacity)"),
        ("--mx-type-para 0", "rule 10"),
        ("--template fast", "choose from mdl, norm"),
        ("--versus depth-a1=5", "--versus: rule 6"),
        ("--versus unit-flag", "FLAG=VALUE"),
    ],
)
def test_errors_name_the_cause(cli, flags, error):
    assert error in cli(f"{SAMPLE} {flags} --profile out", 2)
    assert not Path("out").exists()


def test_mstuners_cases_keep_their_ids(cli):
    text = cli(
        "tune --chip=ascend950pr --kernels=43_ascend950_basic_matmul --device=3 --output=a/r"
    )
    sizes = range(128, 257, 16)
    operands = "_".join(["fp32xRowMajor"] * 3)
    expected = [
        f"catlass_gemm_43_ascend950_basic_matmul_{operands}_{m}x{n}x{k}_{m}x{n}x{k0}_swizzle3x1"
        for m, n, k, k0 in itertools.product(sizes, sizes, sizes, (32, 48, 64))
        if 2 * (m + n) * k * 4 <= 512 << 10 and 2 * max(m, n) * k0 * 4 <= 64 << 10
    ]
    rows = read_csv("a/r.csv")
    assert [row["description"] for row in rows] == expected
    assert [int(row["case_id"]) for row in rows] == list(range(1, 355))
    assert json.loads(Path("a/r.meta.json").read_text())["origin"] == "predicted for ascend950pr"

    lines = text.splitlines()
    assert lines[0] == lines[-1] == "[INFO ] predicted for ascend950pr"
    assert lines[1:4] == ["=" * 32, "", "             case_id : 1"]
    assert " ".join(line[:20].strip() for line in lines[4:17]) == (
        "task_duration(us) device_id operation description l0_tile_shape l1_tile_shape swizzle "
        "m n k A B C"
    )
    top = lines[lines.index("Top 10:") + 1 :]
    assert top[0] == "case_id,task_duration(us),device_id,operation,description,m,n,k,A,B,C"
    assert any(re.match(r"3,[\d.]+,3,Gemm,.*,256,512,1024,fp32:row,", line) for line in top[1:11])
    assert top[11] == f"[INFO ] Save profile data to {Path('a/r.csv').absolute()} success"
    assert cli("tune --chip=ascend910b1 --kernels=00_basic").count("case_id :") == 1701


def test_a_winner_can_be_modelled_again_and_compiled(cli):
    text = cli("tune --chip=ascend950dt --m=1024 --n=2048 --k=4096 --B=:column")
    assert "_mx01010404" in text
    winners = re.findall(
        r"best for (\w+):row is case \d+, ([\d.]+) us: nibblas (.*)\n((?:.*\n){3})", text
    )
    assert sorted(winner[0] for winner in winners) == ["fp16", "fp32", "int8", "mxfp4", "mxfp8"]
    source = '#include "nibblas/ascend_rules.h"\nusing namespace nibblas;\n'
    for name, time, command, definitions in winners:
        assert f"{json.loads(cli(f'{command} --json'))['task_us']:.3f}" == time
        source += f"namespace {name} {{ {definitions} }}\n"
    compiler = [os.environ.get("CXX", "c++"), "-std=c++20", "-fsyntax-only", "-xc++", "-"]
    subprocess.run([*compiler, f"-I{ROOT}/include"], input=source, text=True, check=True)
    assert not list(Path(os.environ["NIBBLAS_TUNING_DIR"]).rglob("1024x2048x4096*"))


def test_tune_takes_groups_and_mixed_widths(cli):
    text = cli("tune --chip=ascend950pr --A=mxfp8 --B=mxfp4:column --group_count=4")
    assert "ascendc_grouped_gemm_mdl_mxfp8xRowMajor_mxfp4xColumnMajor_" in text
    time, command = re.search(r"([\d.]+) us: nibblas (.* --group-sizes .*)", text).groups()
    cli(f"{command} --profile out")
    with open("out/op_summary.csv", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["Task Duration(us)"], row["OP Type"]) == (time, "GroupedMatmul")
    assert (row["Input Shapes"], row["Input Data Types"]) == ("256,1024;4,1024,512", "mxfp8;mxfp4")


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        ("--kernels=99_none", "no case matches"),
        ("--A=fp16 --B=int8", "of one type"),
        ("--A=mxfp4 --n=33", "rule 11"),
        ("--A=mxfp4 --B=mxfp8", "or mxfp8 and mxfp4"),
        ("--group_count=1025", "at most 1024 groups"),
        ("--seconds=1", "do not go with --chip"),
        ("--m=0", "m must be 1 to"),
    ],
)
def test_tune_refuses_what_the_chip_cannot_do(cli, flags, error):
    assert error in cli(f"tune --chip=ascend950pr {flags}", 2)
