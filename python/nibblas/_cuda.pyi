from collections.abc import Callable

from ._core import Array

class CudaDevice:
    def __init__(self, stream: int, new_bytes: Callable[[int], Array], /) -> None: ...
