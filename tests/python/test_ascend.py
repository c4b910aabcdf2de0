import json

import numpy as np
import pytest

import nibblas as nb

SAMPLE = {"single_core": (2048, 1024), "base": "256x256x256", "step_ka": 2, "step_kb": 2}


def sample(**more):
    return nb.ascend.model("ascend950pr", "mxfp4", 8192, 8192, 8192, **SAMPLE | more)


def test_python_and_the_command_agree(cli, tmp_path):
    prediction = sample(mx_type_para=0x01010404, trans_b=True, depth_a1=None)
    assert prediction.l1_bytes == 320 << 10
    for name, value in json.loads(cli(f"model {prediction.flags} --json")).items():
        if name != "parameter_to_change":
            assert getattr(prediction, name) == pytest.approx(value), name
    assert f"{prediction}\n" == cli(f"model {prediction.flags}")
    prediction.write_profile(tmp_path / "out")
    assert (tmp_path / "out/op_summary.csv").exists()
    assert "less time than 1" in nb.ascend.compare(sample(), prediction)


@pytest.mark.parametrize("chip", nb.ascend.CHIPS)
def test_a_proposal_comes_near_the_peak(chip):
    prediction = nb.ascend.model(chip, "fp16", 4096, 4096, 4096, trans_b=True)
    assert 0.6 < prediction.peak_us / prediction.task_us < 1


def test_group_sizes_may_be_an_array():
    sizes = np.array([100, 0, 14, 14])
    prediction = nb.ascend.model("ascend950pr", "a8w4", 128, 512, 1024, group_sizes=sizes)
    assert "mxfp8_mxfp4 --m 128 --n 512 --k 1024 --group-sizes 100,0,2x14" in str(prediction)


def test_constants_can_be_replaced():
    launch = sample().constants["launch_us"]
    assert sample(constants={"launch_us": launch + 5}).task_us == pytest.approx(
        sample().task_us + 5
    )


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"db_l0c": 2}, "rule 4"),
        ({"stepka": 2}, "unknown parameter"),
        ({"step_ka": 2.5}, "step_ka: '2.5' is not a whole number"),
        ({"constants": {"speed": 1}}, "not one of"),
        ({"constants": {"copy_rate": float("nan")}}, "copy_rate must be"),
    ],
)
def test_errors_name_the_cause(arguments, error):
    with pytest.raises(ValueError, match=error):
        sample(**arguments)


def test_tune_asks_the_model():
    report = nb.tune(256, 512, 1024, chip="ascend950pr", kernels="43_ascend950")
    assert (report.origin, len(report.cases)) == ("predicted for ascend950pr", 354)
    assert report.winner.microseconds == min(case.microseconds for case in report.cases)
    with pytest.raises(ValueError, match="do not go with chip"):
        nb.tune(256, 512, 1024, chip="ascend950pr", threads=2)
