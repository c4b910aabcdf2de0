"""A subscript r marks a size that may differ from rank to rank."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from . import _arrays
from ._arrays import Array, DType
from ._dist_call import Call, Keywords, empty_rows
from ._dist_communicator import Comm
from ._matmul import Operand

if TYPE_CHECKING:
    from typing_extensions import Unpack


class _Operator(Protocol):
    def __call__(
        self,
        a: Operand,
        b: Operand,
        comm: Comm,
        bias: Array | None = None,
        out_dtype: DType | None = None,
        out: Array | None = None,
        **keywords: Unpack[Keywords],
    ) -> Array: ...


def _operator(shape: Callable[[Call], tuple[int, int]]) -> _Operator:
    """The operator that has this function's name and docstring, and a result of that shape."""

    def operator(
        a: Operand,
        b: Operand,
        comm: Comm,
        bias: Array | None = None,
        out_dtype: DType | None = None,
        out: Array | None = None,
        **keywords: Unpack[Keywords],
    ) -> Array:
        call = Call(comm, shape.__name__, (a, b, bias, out_dtype, out), keywords)
        return call.run(call.output(*shape(call)))

    operator.__name__ = operator.__qualname__ = shape.__name__
    operator.__doc__ = shape.__doc__
    return operator


def all_gather_matmul(
    a: Operand,
    b: Operand,
    comm: Comm,
    bias: Array | None = None,
    out_dtype: DType | None = None,
    out: Array | None = None,
    *,
    return_gathered: bool = False,
    **keywords: Unpack[Keywords],
) -> Array:
    """(Every rank's a [M_r, K], stacked) @ b [K, N_r]. Block-scaled rows travel as they are.

    With `return_gathered` it returns (result, stack). An nvfp4 stack has a global scale per row.
    """
    call = Call(comm, "all_gather_matmul", (a, b, bias, out_dtype, out), keywords)
    rows = call.total_rows()
    output = call.output(rows, call.n)
    if not return_gathered:
        return call.run(output, None)
    with call:
        gathered, handle = empty_rows(call.left, rows)
    return call.run(output, handle), gathered


@_operator
def matmul_reduce_scatter(call: Call) -> tuple[int, int]:
    """This rank's rows of ((p0 + p1) + ...) + bias + residual, in float32.

    p_r is the float32 product a [M, K_r] @ b [K_r, N]. The rows are `shard(M, ranks, rank)`, or as
    many as `out` has. The bias counts once, so every rank passes the same.
    """
    return call.share_of(call.m), call.n


def matmul_all_reduce(
    a: Operand,
    b: Operand,
    comm: Comm,
    bias: Array | None = None,
    out_dtype: DType | None = None,
    out: Array | None = None,
    *,
    gamma: Array | None = None,
    epsilon: float = 1e-6,
    shots: int | None = None,
    **keywords: Unpack[Keywords],
) -> Array:
    """The whole of `matmul_reduce_scatter`'s sum, y, with the same bits on every rank.

    Every rank passes the same bias and the same residual.

    Args:
        gamma: [N]. With it, the result is (y, gamma * y / sqrt(mean(y^2) + epsilon)), by rows.
        shots: 1 or 2. The default goes by size. It never changes the result.
    """
    call = Call(comm, "matmul_all_reduce", (a, b, bias, out_dtype, out), keywords)
    output = call.output(call.m, call.n)
    if gamma is None:
        return call.run(output, shots, None, None, None)
    with call:
        weights, y = _arrays.view(gamma, "gamma"), output[1]
        normed, handle = _arrays.output(None, y.dtype, "out_dtype", (call.m, call.n), call.is_torch)
    return call.run(output, shots, weights, handle, epsilon), normed


@_operator
def matmul_all_gather(call: Call) -> tuple[int, int]:
    """Every rank's a [M_r, K_r] @ b [K_r, N], stacked."""
    return call.total_rows(), call.n


@_operator
def matmul_all_to_all(call: Call) -> tuple[int, int]:
    """This rank's columns of `matmul_all_gather`'s result.

    They are `shard(N, ranks, rank)`, or as many as `out` has.
    """
    return call.total_rows(), call.share_of(call.n)


@_operator
def all_to_all_matmul(call: Call) -> tuple[int, int]:
    """(This rank's rows of every rank's a [M, K_r], side by side) @ b [K, N_r].

    The rows are `shard(M, ranks, rank)`, or as many as `out` has. Block-scaled parts start on block
    boundaries, and nvfp4 ones have equal global scales.
    """
    return call.share_of(call.m), call.n
