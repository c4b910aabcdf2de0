"""Checks and ranks matmul tilings for Huawei's Ascend chips. Every figure is a prediction."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from . import _core

__all__ = ["CHIPS", "Prediction", "compare", "model"]

CHIPS: tuple[str, ...] = tuple(_core.ascend_chips())


@dataclass(frozen=True)
class Prediction:
    """What `model` predicts. `print` it for a report.

    As in msprof, `task_us` follows the slowest core, and the other times are means over the cores.
    """

    origin: str
    flags: str
    """The whole tiling, as flags of `nibblas model`."""
    task_us: float
    aicore_us: float
    mac_us: float
    scalar_us: float
    mte1_us: float
    mte2_us: float
    fixpipe_us: float
    peak_us: float
    bottleneck: str
    busy_cores: int
    l1_bytes: int
    l0a_bytes: int
    l0b_bytes: int
    l0c_bytes: int
    transfer_bytes: int
    data_transfers: int
    scale_transfers: int
    read_bytes: float
    missed_bytes: float
    _kernel: _core.AscendKernel = field(repr=False, compare=False)

    @property
    def advice(self) -> str:
        """The change to one parameter that gains most."""
        return str(json.loads(self._kernel.to_json())["advice"])

    @property
    def source(self) -> str:
        """The tiling as constexpr C++."""
        return self._kernel.to_constexpr()

    @property
    def constants(self) -> dict[str, float]:
        """The chip's fitted constants."""
        return self._kernel.constants()

    def write_profile(self, folder: str | os.PathLike[str]) -> None:
        """Writes msprof's op_summary.csv, and a trace of the slowest core for Perfetto."""
        _core.write_ascend_profile([self._kernel], os.fspath(folder))

    def __str__(self) -> str:
        return compare(self)


def _text(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return str(int(value))
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ("," if name == "group_sizes" else "x").join(map(str, value))
    return str(value)


def model(
    chip: str,
    dtype: str,
    m: int,
    n: int,
    k: int,
    *,
    constants: Mapping[str, float] | None = None,
    **parameters: Any,
) -> Prediction:
    """Predicts a matmul's time. An illegal tiling raises ValueError, which names the rule.

    Args:
        parameters: The flags of `nibblas model`, such as `base=(256, 256, 256)`, `step_ka=2`,
            `mx_type_para=0x01010404`, `trans_b=True` or `group_sizes=[100, 0, 28]`. The base,
            steps and depths are proposed if they are left out or None.
        constants: Replaces some of the chip's fitted constants.
    """
    kernel = _core.AscendKernel()
    given = {"chip": chip, "dtype": dtype, "m": m, "n": n, "k": k}
    given |= {name: value for name, value in parameters.items() if value is not None}
    for name, value in sorted(given.items()):  # sorted, so that db_l0a overrides db_l0
        try:
            kernel.set(name, _text(name, value))
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    for name, constant in (constants or {}).items():
        kernel.set_constant(name, constant)

    kernel = kernel.propose()
    figures = kernel.predict()
    return Prediction(
        origin=f"predicted for {kernel.chip()}",
        flags=kernel.to_flags(),
        _kernel=kernel,
        **{
            f.name: getattr(figures, f.name) for f in fields(Prediction) if hasattr(figures, f.name)
        },
    )


def compare(*predictions: Prediction) -> str:
    """A report with the predictions side by side."""
    return _core.describe_ascend([prediction._kernel for prediction in predictions])
