import builtins
from collections.abc import Callable
from typing import NoReturn

from ._core import Array, Blocks

class CommunicationError(RuntimeError): ...
class TimeoutError(CommunicationError, builtins.TimeoutError): ...

class Communicator:
    rank: int
    size: int
    host_size: int
    threads: int
    def __init__(
        self, handle: int, timeout: float, ranks_per_host: int, max_shared_bytes: int, /
    ) -> None: ...
    def all_gather(self, value: int, /) -> list[int]: ...
    def refuse(self, name: str, error: BaseException, /) -> NoReturn: ...
    def start_timeline(self) -> None: ...
    def stop_timeline(self) -> list[tuple[str, int, float, float]]: ...
    def abandon(self, reason: str, /) -> None: ...
    def close(self) -> None: ...

class Route:
    tokens: int
    rows: int
    group_sizes: list[int]

class Rows:
    def blocks(self) -> Blocks: ...

def shard(length: int, ranks: int, rank: int, step: int, /) -> tuple[int, int]: ...
def empty_rows(like: Blocks, rows: int, /) -> Rows: ...
def route(comm: Communicator, ids: Array, experts: int, /) -> Route: ...
def dispatch(
    comm: Communicator, route: Route, x: object, out: Rows | Array, threads: int | None, /
) -> None: ...
def combine(
    comm: Communicator,
    route: Route,
    y: Array,
    weights: Array | None,
    out: Array,
    threads: int | None,
    /,
) -> None: ...

# Each takes (comm, name, a, b, out, options, threads), and some take more.
all_gather_matmul: Callable[..., None]
matmul_reduce_scatter: Callable[..., None]
matmul_all_reduce: Callable[..., None]
matmul_all_gather: Callable[..., None]
matmul_all_to_all: Callable[..., None]
all_to_all_matmul: Callable[..., None]
dispatch_matmul: Callable[..., None]
matmul_combine: Callable[..., None]
