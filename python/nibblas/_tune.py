from __future__ import annotations

import os
from dataclasses import dataclass

from . import _core


@dataclass(frozen=True)
class TuneCase:
    id: int
    microseconds: float
    """0 if the case failed."""
    description: str
    tiling: str
    """As `matmul` takes it or, for a chip, as flags of `nibblas model`."""


class TuneReport:
    """What `tune` found. `print` it for mstuner_catlass's listing."""

    def __init__(self, report: _core.TuneReport) -> None:
        self._report = report
        self.origin: str = report.origin
        self.cases = tuple(
            TuneCase(c.id, c.microseconds, c.description, c.tiling) for c in report.cases
        )
        self.winner = self.cases[report.winner_id - 1]
        self.candidates: int = report.candidates
        self.notes = tuple(report.notes)

    def write_csv(self, path: str | os.PathLike[str]) -> None:
        """Writes every case, and a .meta.json beside the file."""
        self._report.write_csv(os.fspath(path))

    def __str__(self) -> str:
        return self._report.text()

    def __repr__(self) -> str:
        return f"<TuneReport of {len(self.cases)} cases, {self.origin}: {self.winner}>"


def tune(
    m: int,
    n: int,
    k: int,
    a: str | None = None,
    b: str | None = None,
    c: str | None = None,
    *,
    group_count: int | None = None,
    kernels: str | None = None,
    chip: str | None = None,
    seconds: float | None = None,
    exhaustive: bool = False,
    store: bool = True,
    data: str | None = None,
    accumulate: str | None = None,
    threads: int | None = None,
) -> TuneReport:
    """Finds the fastest tiling of [m, k] x [k, n] on this CPU. Later matmuls of that kind use it.

    Ctrl-C stores the best so far, and its KeyboardInterrupt carries the `report`, or None.

    Args:
        a, b, c: "TYPE:LAYOUT", by default "mxfp4:row", a's type, and "fp32:row". `w.T` is "column",
            and `pack(w.T)` is "packed".
        group_count: Tunes `grouped_matmul` with this many groups.
        kernels: Keeps the cases whose description holds this text.
        chip: Asks the Ascend model instead, and stores nothing.
        seconds: The time budget, 60 by default.
        exhaustive: Times every candidate, not the most promising tenth.
        store: Whether to keep the winner.
        data: The kind of random operands, as in `nibblas sample`.
    """
    request = _core.tune_request(m, n, k, a, b, c, kernels, group_count)
    if chip is not None:
        if exhaustive or any(x is not None for x in (seconds, data, accumulate, threads)):
            raise ValueError(
                "seconds, exhaustive, data, accumulate and threads do not go with chip"
            )
        return TuneReport(_core.tune_chip(request, chip))
    found, interruption = _core.tune_cpu(
        request, seconds, bool(exhaustive), bool(store), data, accumulate, threads
    )
    if interruption is not None:
        vars(interruption)["report"] = found and TuneReport(found)
        raise interruption
    return TuneReport(found)
