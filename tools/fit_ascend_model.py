#!/usr/bin/env python3
"""Compares the Ascend model with a table of measurements, and can fit its constants to the table.

docs/ascend-model.md gives the table's columns. --fit needs SciPy, and --plot matplotlib.
"""

from __future__ import annotations

import argparse
import csv
import math
import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nibblas import ascend

Constants = dict[str, dict[str, float]]

CHIPS = {"950": "ascend950pr", "910B": "ascend910b1"}
# How much an error in each column counts in the fit.
WEIGHTS = {"task_us": 1, "mac_us": 0.5, "mte2_us": 0.5, "mte1_us": 0.2, "scalar_us": 0.1}
# These are read straight off single measurements, which the others would only disturb.
FIXED = {"launch_us", "sync_cycles", "fixpipe_rate"}


@dataclass
class Row:
    case: str
    family: str
    grade: str
    is_fitted: bool
    arguments: dict[str, Any]
    measured: dict[str, float]

    def predict(self, constants: Constants) -> ascend.Prediction:
        return ascend.model(**self.arguments, constants=constants.get(self.family))


def from_notes(notes: str) -> dict[str, Any]:
    """What the table has no column for."""

    def find(pattern: str) -> str | None:
        match = re.search(pattern, notes)
        return match[1] if match else None

    uses_api = re.search("MDL|Norm|mdl|norm", notes)
    return {
        "out_dtype": find(r"out=(\w+)"),
        "passes": find(r"passes=(\d+)"),
        "l1_k": find(r"l1_k=(\d+)"),
        "swizzle": find(r"swizzle(\d+x\d)"),
        "template": "norm" if "norm template" in notes.lower() else "mdl",
        "unit_flag": "unitflag=1" in notes,
        "nz_b": "NZ weights" in notes,
        "style": "constant" if "static tiling" in notes else "dynamic" if uses_api else "direct",
    }


def arguments_of(cells: dict[str, str], family: str, earlier: dict[str, Any]) -> dict[str, Any]:
    notes = cells["notes"]
    numbers = ("m", "n", "k", "cores", "step_ka", "step_kb", "depth_a1", "depth_b1", "db_l0c")
    arguments = {name: int(cells[name]) for name in numbers if cells[name]} | from_notes(notes)
    arguments |= {
        name: cells[name] or None for name in ("dtype", "trans_a", "trans_b", "mx_type_para")
    }
    arguments["base"] = [cells[f"base_{axis}"] for axis in "mnk"]
    arguments["chip"] = (
        "ascend910b3" if family == "910B" and cells["cores"] == "20" else CHIPS[family]
    )
    if cells["single_m"] and not arguments["l1_k"]:
        arguments["single_core"] = (cells["single_m"], cells["single_n"])
    if "single-buffered" in notes and arguments["style"] == "direct":
        arguments["db_l0"] = 1
    if "column-major" in notes:
        arguments["swizzle"] = "1x1"
    if "adds " in notes:  # to the row before
        arguments["swizzle"] = "4x0"
        arguments["split_tail"] = "tile split" in notes or earlier.get("split_tail")
        arguments["unit_flag"] |= earlier["unit_flag"]
    return arguments


def read_rows(path: str) -> Iterator[Row]:
    """The rows of grades A and B that say enough. Every second B row is held out of the fit."""
    arguments: dict[str, Any] = {}
    count = 0
    with open(path, newline="", encoding="utf-8") as file:
        for cells in csv.DictReader(file):
            notes = cells["notes"]
            has_chunks = "l1_k=" in notes or (cells["depth_a1"] and cells["depth_b1"])
            if notes[1] not in "AB" or not (has_chunks and cells["trans_b"] and cells["task_us"]):
                continue
            family = "950" if "950" in cells["chip"] else "910B"
            arguments = arguments_of(cells, family, arguments)
            cells |= dict(re.findall(r"(\w+_us)=([\d.]+)", notes))
            measured = {name: float(cells[name]) for name in WEIGHTS if cells.get(name)}
            measured = {
                name: time for name, time in measured.items() if time <= measured["task_us"]
            }
            count += notes[1] == "B"
            is_fitted = notes[1] == "A" or count % 2 == 0
            yield Row(cells["case"], family, notes[1], is_fitted, arguments, measured)


def fit(rows: list[Row], family: str) -> dict[str, float]:
    from scipy.optimize import least_squares

    rows = [row for row in rows if row.family == family and row.is_fitted]
    start = {k: v for k, v in rows[0].predict({}).constants.items() if k not in FIXED}

    def constants_at(logs: Any) -> dict[str, float]:
        return {k: v * math.exp(x) for (k, v), x in zip(start.items(), logs, strict=True)}

    def residuals(logs: Any) -> list[float]:
        errors = [0.01 * x for x in logs]  # holds a constant that the rows say nothing about
        for row in rows:
            prediction = row.predict({family: constants_at(logs)})
            trust = 1 if row.grade == "A" else 0.4
            for name, time in row.measured.items():
                errors.append(trust * WEIGHTS[name] * math.log(getattr(prediction, name) / time))
        return errors

    first = [-0.01] * len(start)
    most = [-math.log(value) if name == "memory_efficiency" else 3 for name, value in start.items()]
    found = least_squares(
        residuals, first, loss="soft_l1", f_scale=0.02, max_nfev=25, bounds=(-3, most)
    )
    return {name: float(f"{value:.3g}") for name, value in constants_at(found.x).items()}


def report(rows: list[Row], predictions: list[ascend.Prediction]) -> None:
    groups: dict[tuple[str, str, str], list[float]] = {}
    print(f"{'':42}{'measured':>12}" + "".join(f"{name:>11}" for name in WEIGHTS))
    for row, prediction in zip(rows, predictions, strict=True):
        errors = {name: getattr(prediction, name) / t - 1 for name, t in row.measured.items()}
        use = "fitted" if row.is_fitted else "held out"
        groups.setdefault((row.family, row.grade, use), []).append(abs(errors["task_us"]))
        cells = "".join(
            f"{errors[name]:>+11.1%}" if name in errors else " " * 11 for name in WEIGHTS
        )
        label = f"{row.family} {row.grade}{'*' if row.is_fitted else ' '} {row.case}"
        print(f"{label:42}{row.measured['task_us']:>12.1f}{cells}".rstrip())
    print("\nError in Task Duration (* above marks the fitted rows):")
    for (family, grade, use), sizes in sorted(groups.items()):
        print(
            f"{family} grade {grade}, {use}: {len(sizes)} rows, "
            f"median {statistics.median(sizes):.1%}, worst {max(sizes):.1%}"
        )


def plot(rows: list[Row], predictions: list[ascend.Prediction], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 5.5), layout="constrained")
    axes = figure.subplots()
    axes.set(
        xscale="log", yscale="log", xlabel="Measured Task Duration (us)", ylabel="Predicted (us)"
    )
    ends = [8, 2e6]
    axes.fill_between(
        ends, [0.9 * x for x in ends], [1.1 * x for x in ends], color="0.85", label="Within 10%"
    )
    for family, color in (("950", "tab:blue"), ("910B", "tab:orange")):
        for is_fitted, marker in ((True, "x"), (False, "o")):
            points = [
                (row.measured["task_us"], prediction.task_us)
                for row, prediction in zip(rows, predictions, strict=True)
                if (row.family, row.is_fitted) == (family, is_fitted)
            ]
            label = f"{family}, {'fitted' if is_fitted else 'held out'}"
            axes.plot(
                *zip(*points, strict=True), marker, color=color, fillstyle="none", label=label
            )
    axes.legend()
    figure.savefig(path, dpi=110, metadata={"Software": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help="a CSV file of measurements")
    parser.add_argument("--fit", action="store_true", help="fit and print the constants first")
    parser.add_argument("--plot", metavar="PNG", help="draw predicted against measured")
    options = parser.parse_args()

    rows = list(read_rows(options.table))
    families = {row.family for row in rows if row.is_fitted and options.fit}
    constants = {family: fit(rows, family) for family in sorted(families)}
    for family, values in constants.items():
        print(f"{family}:", *(f".{name} = {value:g}," for name, value in values.items()))
    predictions = [row.predict(constants) for row in rows]
    report(rows, predictions)
    if options.plot:
        plot(rows, predictions, options.plot)


if __name__ == "__main__":
    main()
