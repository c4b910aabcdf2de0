import json
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def noise():
    """Draws float32 arrays of a shape."""
    rng = np.random.default_rng(0)
    return lambda *shape: rng.standard_normal(shape, np.float32)


@pytest.fixture
def write_by_hand():
    """Writes {name: (dtype, shape, bytes)} as safetensors, with the data at an odd offset."""

    def write(path, entries, metadata=None):
        header, data = {"__metadata__": metadata}, b""
        for name, (dtype, shape, payload) in entries.items():
            offsets = [len(data), len(data) + len(payload)]
            header[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
            data += payload
        text = json.dumps(header).encode()
        text += b" " * (1 - len(text) % 2)
        Path(path).write_bytes(len(text).to_bytes(8, "little") + text + data)

    return write
