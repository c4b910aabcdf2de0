"""Matmul fused with communication over MPI. See docs/distributed.md.

Every rank makes the same calls in the same order. `comm` is an mpi4py communicator, or a
`Communicator`. If an argument is wrong on one rank, every rank raises the same error.

The operators take `matmul`'s arguments, and `rounds`, which changes the speed and never the result.
`threads` defaults to the rank's share of its host's cores.
"""

try:
    from ._dist import CommunicationError, TimeoutError
except ImportError as error:
    raise ImportError(
        "nibblas.dist needs MPI, both when nibblas is built and now: install it (on Debian, "
        f"libopenmpi-dev and openmpi-bin), then reinstall nibblas. The cause: {error}"
    ) from error

from ._dist_communicator import Communicator, Event, shard
from ._dist_experts import Route, combine, dispatch, dispatch_matmul, matmul_combine
from ._dist_operators import (
    all_gather_matmul,
    all_to_all_matmul,
    matmul_all_gather,
    matmul_all_reduce,
    matmul_all_to_all,
    matmul_reduce_scatter,
)

__all__ = [
    "CommunicationError",
    "Communicator",
    "Event",
    "Route",
    "TimeoutError",
    "all_gather_matmul",
    "all_to_all_matmul",
    "combine",
    "dispatch",
    "dispatch_matmul",
    "matmul_all_gather",
    "matmul_all_reduce",
    "matmul_all_to_all",
    "matmul_combine",
    "matmul_reduce_scatter",
    "shard",
]
