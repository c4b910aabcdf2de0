"""What the operators of nibblas.dist share."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias, TypedDict

from . import _arrays, _core, _dist
from ._arrays import Array, DType
from ._block_tensor import BlockTensor
from ._dist_communicator import Comm, Shared
from ._matmul import Operand, _default_dtype, _Handle, _take


class Keywords(TypedDict, total=False):
    """The keyword arguments of every fused operator. All but `rounds` are those of `matmul`."""

    residual: Array | None
    activation: str | None
    accumulate: str
    tiling: str | None
    threads: int | None
    rounds: int | None


Arguments: TypeAlias = tuple[Operand, Operand, Array | None, DType | None, Array | None]
"""(a, b, bias, out_dtype, out)"""


class Taken(NamedTuple):
    handle: _Handle
    is_torch: bool
    dense_dtype: str | None


def take(x: Operand, what: str) -> Taken:
    return Taken(*_take(x, what))


def optional_view(x: Array | None, what: str) -> _core.Array | None:
    return None if x is None else _arrays.view(x, what)


def shape_of(taken: Taken, what: str, axes: int = 2) -> tuple[int, ...]:
    shape = taken.handle.shape
    if len(shape) != axes:
        raise ValueError(f"{what} must have {axes} axes, not shape {shape}")
    return shape


def empty_rows(like: Taken, rows: int) -> tuple[Operand, _dist.Rows | _core.Array]:
    """New rows of an operand's format, and the extension's handle for writing them."""
    if isinstance(like.handle, _core.Blocks):
        handle = _dist.empty_rows(like.handle, rows)
        return BlockTensor._from(handle.blocks(), like.is_torch), handle
    if isinstance(like.handle, _core.Prepacked):
        raise TypeError("only the right operand can be prepacked")
    return _arrays.output(
        None, like.dense_dtype, "its dtype", (rows, like.handle.shape[-1]), like.is_torch
    )


class Call(Shared):
    """One fused product, with its arguments converted."""

    __slots__ = ("is_torch", "left", "m", "n", "options", "out", "out_dtype", "right", "threads")

    def __init__(
        self, comm: Comm, name: str, arguments: Arguments, keywords: Keywords, b_axes: int = 2
    ) -> None:
        a, b, bias, self.out_dtype, self.out = arguments
        super().__init__(comm, name)
        with self:
            if unknown := keywords.keys() - Keywords.__optional_keys__:
                raise TypeError(f"there is no argument {min(unknown)!r}")
            self.left, self.right = take(a, "a"), take(b, "b")
            self.is_torch = self.left.is_torch or self.right.is_torch
            activation = keywords.get("activation")
            self.m = shape_of(self.left, "a")[0]
            self.n = shape_of(self.right, "b", b_axes)[-1] // (
                1 if activation in (None, "none") else 2
            )
            self.threads = keywords.get("threads")
            self.options = (
                optional_view(bias, "bias"),
                optional_view(keywords.get("residual"), "residual"),
                activation,
                keywords.get("accumulate", "fast"),
                keywords.get("tiling"),
                keywords.get("rounds"),
            )

    def share_of(self, length: int) -> int:
        begin, end = _dist.shard(length, self.native.size, self.native.rank, 1)
        return end - begin

    def total_rows(self) -> int:
        """Collective."""
        return sum(self.native.all_gather(self.m))

    def output(self, rows: int, columns: int) -> tuple[Array, _core.Array]:
        """`out` or a new array, and the extension's handle for it."""
        with self:
            dtype = self.out_dtype
            if self.out is None and dtype is None:
                dtype = _default_dtype(self.left.dense_dtype, self.right.dense_dtype)
            return _arrays.output(self.out, dtype, "out_dtype", (rows, columns), self.is_torch)

    def run(self, output: tuple[Array, _core.Array], *more: Any) -> Array:
        """Calls the extension's function of this name."""
        operands = self.left.handle, self.right.handle, output[1]
        getattr(_dist, self.name)(
            self.native, self.name, *operands, self.options, self.threads, *more
        )
        return output[0]
