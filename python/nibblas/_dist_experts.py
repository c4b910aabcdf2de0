from __future__ import annotations

from typing import TYPE_CHECKING

from . import _arrays, _dist
from ._arrays import Array, DType
from ._dist_call import Call, Keywords, empty_rows, optional_view, shape_of, take
from ._dist_communicator import Comm, Shared
from ._matmul import Operand

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Route:
    """Which token goes to which expert. Rank r holds the experts `shard(experts, ranks, r)`.

    Making one is collective, and it serves any number of calls.

    Args:
        expert_ids: [tokens, top_k] for this rank's tokens, int32 or int64. -1 chooses no expert.
        experts: How many there are on all ranks together.
    """

    __slots__ = ("_comm", "_native")

    def __init__(self, expert_ids: Array, experts: int, comm: Comm) -> None:
        call = Shared(comm, "Route")
        with call:
            ids = _arrays.view(expert_ids, "expert_ids")
        self._comm, self._native = comm, _dist.route(call.native, ids, experts)

    @property
    def tokens(self) -> int:
        return self._native.tokens

    @property
    def rows(self) -> int:
        """How many come to this rank. They are ordered by expert, then source rank, then token."""
        return self._native.rows

    @property
    def group_sizes(self) -> list[int]:
        """The rows of each of this rank's experts, for `grouped_matmul`."""
        return self._native.group_sizes


def _comm_of(route: Route) -> Comm:
    if not isinstance(route, Route):
        raise TypeError(f"route must be a Route, not {type(route).__name__}")
    return route._comm


def dispatch(x: Operand, route: Route, *, threads: int | None = None) -> Operand:
    """The tokens of every rank's x [tokens, K] that chose this rank's experts, in x's format."""
    call = Shared(_comm_of(route), "dispatch")
    with call:
        taken = take(x, "x")
        shape_of(taken, "x")
        result, handle = empty_rows(taken, route.rows)
    _dist.dispatch(call.native, route._native, taken.handle, handle, threads)
    return result


def combine(
    y: Array,
    route: Route,
    weights: Array | None = None,
    out_dtype: DType | None = None,
    out: Array | None = None,
    *,
    threads: int | None = None,
) -> Array:
    """Returns y [rows, N] by the route. Each token gets (w0 y0 + w1 y1) + ..., in float32.

    `weights` is [tokens, top_k], and ones by default. `out_dtype` defaults to that of y.
    """
    call = Shared(_comm_of(route), "combine")
    with call:
        rows, factors = _arrays.view(y, "y"), optional_view(weights, "weights")
        shape = route.tokens, shape_of(take(y, "y"), "y")[1]
        out_dtype = rows.dtype if out is None and out_dtype is None else out_dtype
        result, array = _arrays.output(out, out_dtype, "out_dtype", shape, rows.is_torch)
    _dist.combine(call.native, route._native, rows, factors, array, threads)
    return result


def dispatch_matmul(
    a: Operand,
    b: Operand,
    route: Route,
    bias: Array | None = None,
    out_dtype: DType | None = None,
    out: Array | None = None,
    **keywords: Unpack[Keywords],
) -> Array:
    """`dispatch` of a [tokens, K], then `grouped_matmul` by this rank's experts b [E_r, K, N]."""
    arguments = a, b, bias, out_dtype, out
    call = Call(_comm_of(route), "dispatch_matmul", arguments, keywords, b_axes=3)
    return call.run(call.output(route.rows, call.n), route._native)


def matmul_combine(
    a: Operand,
    b: Operand,
    route: Route,
    weights: Array | None = None,
    bias: Array | None = None,
    out_dtype: DType | None = None,
    out: Array | None = None,
    **keywords: Unpack[Keywords],
) -> Array:
    """`grouped_matmul` of a [rows, K] by b [E_r, K, N] in float32, then `combine`."""
    arguments = a, b, bias, out_dtype, out
    call = Call(_comm_of(route), "matmul_combine", arguments, keywords, b_axes=3)
    with call:
        factors = optional_view(weights, "weights")
    return call.run(call.output(route.tokens, call.n), route._native, factors)
