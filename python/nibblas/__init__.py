"""Block-scaled low-precision tensors: MXFP4/6/8, MXINT8, NVFP4 and HiFloat4.

Operators take NumPy arrays (with ml_dtypes) and torch tensors without a copy, return the kind
that came in, and release the GIL while they run.
"""

import importlib
from types import ModuleType

from . import _core, ascend
from ._block_tensor import BlockTensor
from ._checkpoints import OpaqueTensor, load, save
from ._layouts import from_gguf, from_nz, to_gguf, to_nz
from ._matmul import Prepacked, grouped_matmul, matmul, pack
from ._packed_tensor import PackedTensor
from ._permute import PermutePlan, permute
from ._profile import Profile, profile
from ._quantize import cast, dequantize, quantize
from ._tune import TuneCase, TuneReport, tune

__version__: str = _core.version

FORMATS: tuple[str, ...] = tuple(_core.formats())

__all__ = [
    "FORMATS",
    "BlockTensor",
    "OpaqueTensor",
    "PackedTensor",
    "PermutePlan",
    "Prepacked",
    "Profile",
    "TuneCase",
    "TuneReport",
    "ascend",
    "cast",
    "dequantize",
    "from_gguf",
    "from_nz",
    "grouped_matmul",
    "load",
    "matmul",
    "pack",
    "permute",
    "profile",
    "quantize",
    "save",
    "to_gguf",
    "to_nz",
    "tune",
]


def __getattr__(name: str) -> ModuleType:
    """`dist` and `torch` are imported on first use, since they load MPI and PyTorch."""
    if name not in ("dist", "torch"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f".{name}", __name__)
