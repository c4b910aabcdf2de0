from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from . import _core


class Profile:
    """What `profile` has recorded. `print` it for a summary that names each limiting stage."""

    def __init__(self, recording: _core.Profile) -> None:
        self._recording = recording

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Writes op_summary.csv, summary.txt, and trace.json for Perfetto."""
        self._recording.write(os.fspath(folder))

    def __str__(self) -> str:
        return self._recording.summary()


@contextlib.contextmanager
def profile(
    folder: str | os.PathLike[str] | None = None, *, rank: int | None = None
) -> Iterator[Profile]:
    """Records every operator that runs within the `with` block, on any Python thread.

    Args:
        folder: Where the profile is written when the block ends without an exception.
        rank: Tells apart the processes that share the folder. By default, the one that MPI's
            launcher gave this process.
    """
    recording = _core.Profile(rank)
    if folder is not None:
        os.makedirs(folder, exist_ok=True)
    recording.start()
    try:
        yield Profile(recording)
    finally:
        recording.stop()
    if folder is not None:
        recording.write(os.fspath(folder))
