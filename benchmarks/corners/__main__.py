"""Times calls drawn at random through C++, Python and the command line, and lists the worst.

PYTHONPATH=build/test/python build/venv/bin/python benchmarks/corners --seed 1
"""

import argparse
import json
import subprocess
import tempfile
import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
from cases import OPERATORS, Case

import nibblas as nb

PROGRAMS = Path(nb.__file__).parents[2] / "bin"
SHORTEST = 100e-6  # a quicker call is never a slow corner
PEER_MARGIN = 1.1


@dataclass
class Result:
    operator: str
    index: int
    label: str
    cpp: float
    python: float
    command: float | None
    peer: float
    roofline: float
    least_share: float

    @property
    def share(self) -> float:
        return self.roofline / max(self.cpp, self.python)

    @property
    def speedup(self) -> float:
        return self.peer / self.python

    @property
    def margin(self) -> float:
        """Under 1 where it misses a target."""
        return min(self.share / self.least_share, self.speedup * PEER_MARGIN)


def run(program: str, *arguments: object) -> str:
    command = [PROGRAMS / program, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def best_seconds(job: Callable[[], object]) -> float:
    first = timeit.timeit(job, number=1)
    calls = max(1, int(1e-3 / first))
    return min(timeit.repeat(job, number=calls, repeat=8 if first < 5e-3 else 2)) / calls


def size_of(x: Any) -> int:
    return int(x.codes.nbytes if isinstance(x, nb.PackedTensor) else x.nbytes)


def time_command(operator: str, case: Case, file: Path) -> float:
    flags = [flag.replace("FILE", str(file)) for flag in case.flags]
    start = time.perf_counter()
    run("nibblas", operator, *flags, "--output", file.with_name("output.safetensors"))
    return time.perf_counter() - start


def measure(
    operator: str, index: int, options: argparse.Namespace, ceilings: dict[str, float]
) -> Result:
    case = OPERATORS[operator](np.random.default_rng([options.seed, index]))
    peer, python = best_seconds(case.peer), best_seconds(case.ours)
    tensors = {**case.inputs, "out": case.ours()}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "case.safetensors")
        nb.save(file, tensors)
        time.sleep(0.02)  # this process's threads stop spinning
        found = json.loads(run("corner-call", file, operator, *case.words))
        cpp = found["seconds"]
        command = None if options.no_command else time_command(operator, case, file)

    moved = sum(map(size_of, tensors.values()))
    roofline = moved / ceilings["copy"]
    if operator == "matmul":
        peak = ceilings[found["compute"].removesuffix("_exact")]
        roofline = max(moved / ceilings["read"], case.operations / peak)
    return Result(
        operator, index, case.label, cpp, python, command, peer, roofline, case.least_share
    )


def print_tables(results: list[Result], worst: int) -> None:
    judged = [result for result in results if result.python > SHORTEST]
    print("| Operator | Cases | Over 100 us | Of roofline | Against PyTorch | Slow corners |")
    print("|---|--:|--:|--:|--:|--:|")
    for operator in dict.fromkeys(result.operator for result in judged):
        own = [result for result in judged if result.operator == operator]
        print(
            f"| {operator} | {sum(result.operator == operator for result in results)} | {len(own)}"
            f" | {geometric_mean(result.share for result in own):.0%}"
            f" | {geometric_mean(result.speedup for result in own):.2f}x"
            f" | {sum(result.margin < 1 for result in own)} |"
        )
    print("\n| Case | C++, us | Python, us | Command, ms | Of roofline | Against PyTorch |")
    print("|---|--:|--:|--:|--:|--:|")
    for result in sorted(judged, key=lambda result: result.margin)[:worst]:
        command = "" if result.command is None else f"{result.command * 1e3:.0f}"
        print(
            f"| {result.operator} {result.index}: {result.label} | {result.cpp * 1e6:.0f}"
            f" | {result.python * 1e6:.0f} | {command} | {result.share:.0%}"
            f" | {result.speedup:.2f}x |"
        )


def plot(results: list[Result], path: str) -> None:
    from matplotlib import pyplot

    figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    for operator in dict.fromkeys(result.operator for result in results):
        own = [result for result in results if result.operator == operator]
        times = [result.python * 1e6 for result in own]
        left.scatter(times, [result.share * 100 for result in own], s=9, label=operator)
        right.scatter(times, [result.speedup for result in own], s=9)
    left.set(ylabel="% of the roofline")
    right.set(ylabel="Speed against PyTorch")
    for axes, target in [(left, 35), (right, 1 / PEER_MARGIN)]:
        axes.set(xscale="log", yscale="log", xlabel="Time of the call through Python, µs")
        axes.axhline(target, color="gray", linewidth=0.8)
        axes.axvline(SHORTEST * 1e6, color="gray", linewidth=0.8)
    left.legend(frameon=False)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--operators", default=",".join(OPERATORS))
    parser.add_argument("--cases", type=int, default=100, help="of each operator")
    parser.add_argument("--only", type=int, nargs="+", help="the cases with these numbers")
    parser.add_argument("--worst", type=int, default=20, help="how many cases to list")
    parser.add_argument("--no-command", action="store_true", help="leave the command line out")
    parser.add_argument("--plot", metavar="FILE")
    options = parser.parse_args()

    ceilings = json.loads(run("corner-call"))
    print(
        "Ceilings, in GB/s and GOP/s:", *(f"{k} {v / 1e9:.0f}" for k, v in ceilings.items()), "\n"
    )
    results = [
        measure(operator, index, options, ceilings)
        for operator in options.operators.split(",")
        for index in options.only or range(options.cases)
    ]
    print_tables(results, options.worst)
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
