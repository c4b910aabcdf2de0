import csv
import json
import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import nibblas as nb

SMALL = "tune --m=48 --n=96 --k=128"


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("NIBBLAS_TUNING_DIR", str(tmp_path / "store"))
    return lambda: sorted((tmp_path / "store").glob("*/*"))


def read_csv(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def test_an_mstuner_command_line_works(cli, store):
    lines = cli(f"{SMALL} --device=0 --output=result.csv").splitlines()
    assert lines[0] == lines[-1] and lines[0].startswith("[INFO ] measured on ")
    assert json.loads(Path("result.meta.json").read_text())["origin"] == lines[0][8:]
    rows = read_csv("result.csv")
    assert [int(row["case_id"]) for row in rows] == list(range(1, len(rows) + 1))
    assert all(row["description"].startswith("nibblas_cpu_matmul_mxfp4xRowMajor_") for row in rows)
    top = list(csv.DictReader(lines[lines.index("Top 10:") + 1 :][: min(len(rows), 10) + 1]))
    times = [float(row["task_duration(us)"]) for row in top]
    assert times == sorted(times) and times[0] > 0
    assert all(row in rows for row in top)
    assert len(store()) == 1
    assert "[WARN ] ignored the unknown argument --colour=red" in cli(f"{SMALL} --colour=red")


def test_each_kind_of_call_has_its_own_entry(cli, store):
    cli(f"{SMALL} --no-store")
    assert not store()
    for flags in ("--B=:column", "--B=:column:ascend", "--A=bf16 --B=nvfp4:packed", "--threads=3"):
        cli(f"{SMALL} {flags}")
    text = cli(f"{SMALL} --kernels=grouped --group_count=5 --output=groups")
    assert "group_count : 5" in text and "nibblas_cpu_grouped_matmul_" in text
    assert read_csv("groups.csv")[0]["group_count"] == "5"
    assert len(store()) == 5


def test_later_processes_use_the_entry_and_survive_a_damaged_one(cli, store):
    cli(f"{SMALL} --B=:column")
    (path,) = store()
    odd = "16x32x64_swizzle2x1_micro16"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"tiling": odd}))
    sample = "sample --m 48 --n 96 --k 128 --format mxfp4 --layout plain --trans-b --profile out"
    cli(sample)
    assert read_csv("out/op_summary.csv")[-1]["tiling"] == odd
    golden = Path("output/golden.bin").read_bytes()

    script = (
        "import nibblas as nb, numpy as np\n"
        "a, w = (nb.quantize(np.ones((rows, 128), 'f'), 'mxfp4') for rows in (48, 96))\n"
        "with nb.profile('out'): a @ w.T"
    )
    package = {"PYTHONPATH": str(Path(nb.__file__).parents[1])}
    subprocess.run([sys.executable, "-c", script], env=os.environ | package, check=True)
    assert read_csv("out/op_summary.csv")[0]["tiling"] == odd

    path.write_text(path.read_text()[:50])
    assert f'skipped the tuning entry "{path}"' in cli(sample)
    assert read_csv("out/op_summary.csv")[0]["tiling"] != odd
    assert Path("output/golden.bin").read_bytes() == golden


def test_ctrl_c_keeps_what_was_measured(cli_path, store, tmp_path):
    screen, terminal = pty.openpty()
    command = [cli_path, "tune", "--m=300", "--exhaustive", f"--output={tmp_path}/r.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, text=True) as tuner:
        os.close(terminal)
        assert b"cases" in os.read(screen, 1000)  # the progress bar
        tuner.send_signal(signal.SIGINT)
        text = tuner.communicate(timeout=60)[0]
    os.close(screen)
    assert tuner.returncode == 130
    timed, candidates = map(int, re.search(r"timed (\d+) of (\d+).*interrupted", text).groups())
    assert len(read_csv(tmp_path / "r.csv")) == timed < candidates
    assert len(store()) == 1


@pytest.mark.parametrize(
    ("flags", "status", "error"),
    [
        ("--kernels=43_ascend950_basic_matmul", 2, "give a chip"),
        ("--kernels=00_basic_matmul", 2, "give a chip"),
        ("--kernels=nothing", 2, "no case's description"),
        ("--kernels=a,b", 2, "only letters"),
        ("--A=int8:row", 2, "A: unknown"),
        ("--A=mxfp4:packed", 2, "only B can be packed"),
        ("--C=mxfp4", 2, "choose from fp32"),
        ("--group_count=65536", 2, "1 to 65535"),
        ("--m=2000000000 --n=2000000000", 2, "GB of memory"),
        ("--seconds=nan", 2, "above 0"),
        ("--output=folder.csv", 255, "a link or a folder"),
    ],
)
def test_errors_name_the_cause(cli, store, flags, status, error):
    Path("folder.csv").mkdir()
    assert error in cli(f"tune {flags}", status)
    assert not store()


def test_python_tunes_and_keeps_the_best_on_an_interrupt(store, tmp_path):
    report = nb.tune(40, 64, 64, "mxfp8", "mxfp4:packed", threads=1)
    assert report.origin.startswith("measured on ") and report.winner in report.cases
    assert json.loads(store()[0].read_text())["b"] == "mxfp4:packed"
    report.write_csv(tmp_path / "r.csv")
    assert len(read_csv(tmp_path / "r.csv")) == len(report.cases)

    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            nb.tune(300, 512, 1024, exhaustive=True, store=False)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    partial = caught.value.report
    assert partial is None or len(partial.cases) < partial.candidates
