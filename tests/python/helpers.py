import ml_dtypes
import numpy as np

bf16 = ml_dtypes.bfloat16
EVERY_BF16 = np.arange(65536, dtype=np.uint16).view(bf16)
FINITE_BF16 = EVERY_BF16[(np.arange(65536) & 0x7F80) != 0x7F80]


def unpack(pairs):
    pairs = np.asarray(pairs)
    return np.stack([pairs & 15, pairs >> 4], -1).reshape(*pairs.shape[:-1], -1)


def element_codes(q):
    """One code per byte."""
    four_bit = q.format in ("mxfp4", "mxfp4_e1m2", "nvfp4", "hif4")
    return unpack(q.codes)[..., : q.shape[-1]] if four_bit else np.asarray(q.codes)


def block(*values, size=32):
    return np.pad(np.array(values, np.float32), (0, size - len(values)))


def every_bf16_in_blocks(size=32):
    """Every finite bfloat16 as a block's largest magnitude, and as an element at several depths."""
    values = FINITE_BF16.astype(np.float32)
    rng = np.random.default_rng(0)
    as_largest = values[:, None] * rng.uniform(-1, 1, (len(values), size)).astype(np.float32)
    as_largest[:, 5] = values
    parts = [as_largest]
    runs = values.reshape(-1, size // 2)
    for depth in (0, 1, 2, 3, 5, 8, 13, 17, 30):
        top = np.minimum(np.abs(runs).max(1, keepdims=True).astype(np.float64) * 2.0**depth, 3e38)
        parts.append(np.hstack([runs, np.broadcast_to(top, runs.shape)]))
    return np.vstack(parts).astype(bf16)


def spread_normal(rows, columns, binades=30, seed=0):
    """float32 rows whose sizes lie far apart."""
    rng = np.random.default_rng(seed)
    sizes = 2.0 ** rng.uniform(-binades, binades, (rows, 1))
    return (rng.standard_normal((rows, columns)) * sizes).astype(np.float32)


def assert_same_bits(actual, expected):
    """NaNs may differ in sign and payload."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    nan = np.isnan(expected.astype(np.float32))
    np.testing.assert_array_equal(np.isnan(actual.astype(np.float32)), nan)
    assert actual[~nan].tobytes() == expected[~nan].tobytes()
