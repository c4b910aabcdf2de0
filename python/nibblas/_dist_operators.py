"""A subscript r marks a size that may differ from rank to rank."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import _dist
from ._arrays import Array, DType
from ._dist_call import Call, Keywords, empty_rows, optional_view
from ._dist_communicator import Comm
from ._matmul import Operand

if TYPE_CHECKING:
    from typing_extensions import Unpack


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
    call = Call(comm, "all_gather_matmul", a, b, bias, keywords)
    rows = call.total_rows()
    result, array = call.output(out, out_dtype, rows, call.n)
    if not return_gathered:
        call.run(_dist.all_gather_matmul, array)
        return result
    with call:
        gathered, handle = empty_rows(call.left, rows)
    call.run(_dist.gather_and_keep, array, handle)
    return result, gathered


def matmul_reduce_scatter(
    a: Operand,
    b: Operand,
    comm: Comm,
    bias: Array | None = None,
    out_dtype: DType | None = None,
    out: Array | None = None,
    **keywords: Unpack[Keywords],
) -> Array:
    """This rank's rows of ((p0 + p1) + ...) + bias + residual, in float32.

    p_r is the float32 product a [M, K_r] @ b [K_r, N]. The rows are `shard(M, ranks, rank)`, or as
    many as `out` has. The bias counts once, so every rank passes the same.
    """
    call = Call(comm, "matmul_reduce_scatter", a, b, bias, keywords)
    result, array = call.output(out, out_dtype, call.share_of(call.m), call.n)
    call.run(_dist.matmul_reduce_scatter, array)
    return result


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
    call = Call(comm, "matmul_all_reduce", a, b, bias, keywords)
    result, array = call.output(out, out_dtype, call.m, call.n)
    if gamma is None:
        call.run(_dist.matmul_all_reduce, array, shots, None, None, None)
        return result
    with call:
        weights = optional_view(gamma, "gamma")
    normed, normed_array = call.output(None, array.dtype, call.m, call.n)
    call.run(_dist.matmul_all_reduce, array, shots, weights, normed_array, epsilon)
    return result, normed


def matmul_all_gather(
    a: Operand,
    b: Operand,
    comm: Comm,
    bias: Array | None = None,
    out_dtype: DType | None = None,
    out: Array | None = None,
    **keywords: Unpack[Keywords],
) -> Array:
    """Every rank's a [M_r, K_r] @ b [K_r, N], stacked."""
    call = Call(comm, "matmul_all_gather", a, b, bias, keywords)
    result, array = call.output(out, out_dtype, call.total_rows(), call.n)
    call.run(_dist.matmul_all_gather, array)
    return result


def matmul_all_to_all(
    a: Operand,
    b: Operand,
    comm: Comm,
    bias: Array | None = None,
    out_dtype: DType | None = None,
    out: Array | None = None,
    **keywords: Unpack[Keywords],
) -> Array:
    """This rank's columns of `matmul_all_gather`'s result.

    They are `shard(N, ranks, rank)`, or as many as `out` has.
    """
    call = Call(comm, "matmul_all_to_all", a, b, bias, keywords)
    result, array = call.output(out, out_dtype, call.total_rows(), call.share_of(call.n))
    call.run(_dist.matmul_all_to_all, array)
    return result


def all_to_all_matmul(
    a: Operand,
    b: Operand,
    comm: Comm,
    bias: Array | None = None,
    out_dtype: DType | None = None,
    out: Array | None = None,
    **keywords: Unpack[Keywords],
) -> Array:
    """(This rank's rows of every rank's a [M, K_r], side by side) @ b [K, N_r].

    The rows are `shard(M, ranks, rank)`, or as many as `out` has. Block-scaled parts start on block
    boundaries, and nvfp4 ones have equal global scales.
    """
    call = Call(comm, "all_to_all_matmul", a, b, bias, keywords)
    result, array = call.output(out, out_dtype, call.share_of(call.m), call.n)
    call.run(_dist.all_to_all_matmul, array)
    return result
