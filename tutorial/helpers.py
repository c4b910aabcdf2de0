"""Builds and runs the tutorial's programs for the notebooks."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
from IPython.display import Markdown

ROOT = Path(__file__).resolve().parent.parent
SOURCES = ROOT / "tutorial/src"
LIBRARY = ROOT / "build/test"
BUILD = ROOT / "build/tutorial"

Timeline = list[tuple[str, int, float, float]]


def run(*command: object, must_pass: bool = True) -> str:
    """Returns what the command printed."""
    done = subprocess.run(
        [str(word) for word in command],
        cwd=ROOT,
        env={**os.environ, "PYTHONPATH": str(LIBRARY / "python")},
        capture_output=True,
        text=True,
    )
    if must_pass and done.returncode != 0:
        raise RuntimeError(done.stdout + done.stderr)
    return done.stdout.rstrip()


def install_library() -> None:
    run("cmake", "--preset", "test")
    targets = ["nibblas-dist", "nibblas-aclnn", "nibblas-cli", "_core", "_dist"]
    run("cmake", "--build", LIBRARY, "--target", *targets)
    run("cmake", "--install", LIBRARY, "--prefix", BUILD / "prefix")


def build(program: str) -> Path:
    """Builds one of tutorial/src's programs against the installed library."""
    options = [f"-DCMAKE_PREFIX_PATH={BUILD / 'prefix'}", "-DCMAKE_BUILD_TYPE=Release"]
    run("cmake", "-S", SOURCES, "-B", BUILD, "-G", "Ninja", *options)
    run("cmake", "--build", BUILD, "--target", program)
    return BUILD / program


def launch(
    ranks: int, program: str, *arguments: object, megabits: int = 0, must_pass: bool = True
) -> str:
    """Runs a program of tutorial/src. `megabits` a second slows the link between its ranks."""
    start = [sys.executable, SOURCES / program] if program.endswith(".py") else [build(program)]
    link = ["scripts/on-slow-link", megabits * 10**6, 1 << 17] if megabits else []
    if link and run(*link, "echo", "works", must_pass=False) != "works":
        print("This machine allows no network namespace, so the link is not slowed.")
        link = []
    return run(*link, "scripts/launch", ranks, *start, *arguments, must_pass=must_pass)


def show(file: str) -> Markdown:
    language = "python" if file.endswith(".py") else "cpp"
    return Markdown(f"`tutorial/src/{file}`\n```{language}\n{(SOURCES / file).read_text()}```")


def draw(runs: dict[str, list[Timeline]]) -> None:
    """One chart for each run, with a lane for each rank."""
    colors = {"agree": "black", "multiply": "tab:blue", "add": "tab:orange", "wait": "lightgray"}
    figure, charts = plt.subplots(len(runs), sharex=True, squeeze=False, layout="constrained")
    figure.set_size_inches(9, 0.6 + 1.2 * len(runs))
    for chart, (rounds, ranks) in zip(charts[:, 0], runs.items(), strict=True):
        start = min(events[0][2] for events in ranks)
        for rank, events in enumerate(ranks):
            for activity, _, begin, end in events:
                width, left = 1e3 * (end - begin), 1e3 * (begin - start)
                chart.barh(f"rank {rank}", width, left=left, color=colors[activity], ec="w", lw=0.3)
        chart.set_title(f"rounds={rounds}", loc="left")
    chart.set_xlabel("milliseconds")
    keys = [plt.Rectangle((0, 0), 1, 1, color=color) for color in colors.values()]
    figure.legend(keys, list(colors), loc="outside upper right", ncols=len(colors))
    plt.show()
