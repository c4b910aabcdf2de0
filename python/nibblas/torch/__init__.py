"""PyTorch layers on packed weights, and transformers models made of them (docs/pytorch.md).

Importing this registers the operators as `torch.ops.nibblas.*`. They run on as many threads as
`torch.get_num_threads()` gives.
"""

from ._experts import Experts
from ._layers import Linear, PackedWeight
from ._ops import fake_quantize
from ._pretrained import from_pretrained, save_pretrained
from ._quantize_model import Report, quantize_model

__all__ = [
    "Experts",
    "Linear",
    "PackedWeight",
    "Report",
    "fake_quantize",
    "from_pretrained",
    "quantize_model",
    "save_pretrained",
]
