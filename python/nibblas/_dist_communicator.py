from __future__ import annotations

import contextlib
import functools
import numbers
import operator
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from . import _dist

Comm: TypeAlias = Any
"""An mpi4py intracommunicator, or a Communicator."""


class Event(NamedTuple):
    """A stretch of one rank's time, in seconds of `time.monotonic`."""

    activity: str
    round: int
    begin: float
    end: float


class Communicator:
    """The ranks of an mpi4py communicator, and their windows. Creating and closing are collective.

    The operators make one with the defaults for any mpi4py communicator, and close it on `Free`.

    Args:
        timeout: The seconds that any one wait may take.
        ranks_per_host: Treats each host as several, of this many ranks. With 1, everything goes by
            MPI messages.
        max_shared_bytes: A call whose windows on one host would take more goes by MPI messages.
    """

    __slots__ = ("_native",)

    def __init__(
        self,
        comm: Comm,
        *,
        timeout: float = 300,
        ranks_per_host: int | None = None,
        max_shared_bytes: int | None = None,
    ) -> None:
        handle = _checked(comm).py2f()
        # Bad options are raised on every rank, so this one must join the others all the same.
        options, problem = (300.0, 0, 0), None
        try:
            if not isinstance(timeout, numbers.Real):
                raise TypeError(f"timeout must be a number, not {timeout!r}")
            shared = sys.maxsize if max_shared_bytes is None else max_shared_bytes
            options = float(timeout), _clipped(ranks_per_host or 0, 31), _clipped(shared, 63)
        except TypeError as error:
            problem = error
        self._native = _dist.Communicator(handle, *options)
        try:
            if problem is not None:
                self._native.refuse("Communicator", problem)
            self._native.all_gather(0)
        except TypeError:
            self.close()
            raise

    @property
    def rank(self) -> int:
        return self._native.rank

    @property
    def size(self) -> int:
        return self._native.size

    @property
    def host_size(self) -> int:
        """The ranks that read this one's window directly, itself included."""
        return self._native.host_size

    @property
    def threads(self) -> int:
        """This rank's share of its host's cores."""
        return self._native.threads

    @contextlib.contextmanager
    def timeline(self) -> Iterator[list[Event]]:
        """Gives a list that holds this rank's events once the block has ended."""
        events: list[Event] = []
        self._native.start_timeline()
        try:
            yield events
        finally:
            events.extend(map(Event._make, self._native.stop_timeline()))

    def close(self) -> None:
        """Frees the windows. Garbage collection never does, as it would wait for every rank."""
        self._native.close()

    def __enter__(self) -> Communicator:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if error is None:
            self.close()
        else:
            self._native.abandon(repr(error))


def _clipped(value: int, bits: int) -> int:
    return max(-(1 << bits), min(operator.index(value), (1 << bits) - 1))


def _checked(comm: Comm) -> Comm:
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None or not isinstance(comm, mpi.Intracomm):
        raise TypeError(f"comm must be an mpi4py intracommunicator, not {type(comm).__name__}")
    if mpi.Is_finalized() or not mpi.Is_initialized():
        raise ValueError("nibblas.dist needs MPI to be initialized, and not yet finalized")
    if not comm:
        raise ValueError("comm is null, or has been freed")
    return comm


@functools.cache
def _attribute_key() -> Any:
    def delete(_comm: Comm, _key: int, kept: Communicator) -> None:
        kept.close()

    return sys.modules["mpi4py.MPI"].Comm.Create_keyval(delete_fn=delete)


def native_of(comm: Comm) -> _dist.Communicator:
    if isinstance(comm, Communicator):
        return comm._native
    kept: Communicator | None = _checked(comm).Get_attr(_attribute_key())
    if kept is None:
        kept = Communicator(comm)
        comm.Set_attr(_attribute_key(), kept)
    return kept._native


class Shared:
    """An exception in this block stands in for the rank's next call, and all ranks raise it."""

    __slots__ = ("name", "native")

    def __init__(self, comm: Comm, name: str) -> None:
        self.native, self.name = native_of(comm), name

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, Exception):
            self.native.refuse(self.name, error)
        if error is not None:  # such as Ctrl-C, which should not wait for the others
            self.native.abandon(repr(error))


def shard(length: int, ranks: int, rank: int, step: int = 1) -> slice:
    """One rank's part of `length` indices, cut at multiples of `step`: the block size, along K.

    The parts cover every index, and the first ones are longer by at most one step.
    """
    return slice(*_dist.shard(*map(operator.index, (length, ranks, rank, step))))
