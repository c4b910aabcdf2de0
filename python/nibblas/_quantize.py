from __future__ import annotations

import functools

from . import _arrays, _core, _global_scale
from ._arrays import Array, DType
from ._block_tensor import BlockTensor, blocks_of
from ._device import Call
from ._packed_tensor import PackedTensor, empty_any, view_any


def quantize(
    x: Array,
    format: str,
    axis: int = -1,
    *,
    rule: str | None = None,
    rounding: str | None = None,
    preset: str | None = None,
    scale_alg: int | None = None,
    dst_type_max: float | None = None,
    block_size: int | None = None,
    min_amax: float | None = None,
    layout: str = "plain",
    global_scale: str | float | Array | None = None,
    threads: int | None = None,
) -> BlockTensor:
    """Quantizes float32, bfloat16 or float16 values, of any rank and strides, along `axis`.

    Args:
        format: One of `nibblas.FORMATS`.
        rule: How an MX block picks its scale: "floor" (the default), "ceil", "even" or "rceil".
        rounding: "even" (the default), "away", "toward_zero" or "floor".
        preset: A producer whose bytes to write: "ascend", "torchao", "ggml", "modelopt" or
            "hif4_paper".
        scale_alg: Ascend's scaleAlg.
        dst_type_max: Ascend's dstTypeMax, for scale_alg=2.
        block_size: How many elements share an MX scale: a multiple of 32, up to 1024. The scale
            is still stored once for every 32.
        min_amax: An MX block that is not all zero is scaled as if its largest magnitude were at
            least this.
        layout: Of the scales: "plain", "ascend", "swizzled" or "ascend_nz".
        global_scale: For nvfp4. "tensor" (the default), "expert" or "row" takes the largest
            magnitude of each, over 2688. A number or an array gives the multipliers themselves.
        threads: All cores by default.

    Raises:
        ValueError: If an option does not apply to the format or the preset.
    """
    call, run = None, _core.quantize
    try:
        array = _arrays.view(x, "x")
    except _arrays.OnDevice as found:
        call = Call(found.device)
        array, run = call.view(x, "x"), functools.partial(call.run, run)
    scope, given = None, None
    if isinstance(global_scale, str):
        scope = global_scale
    elif global_scale is not None:
        values = _global_scale.with_every_axis(global_scale, array.shape, axis)
        scope, given = _global_scale.scope_of(values), _arrays.view(values, "global_scale")
    blocks = run(
        array, format, axis, layout, rule, rounding, preset, scale_alg, dst_type_max, scope, given,
        block_size, min_amax, threads,
    )  # fmt: skip
    return BlockTensor._from(blocks, array.is_torch) if call is None else call.result(blocks)


def dequantize(
    q: BlockTensor,
    dtype: DType | None = None,
    *,
    out: Array | None = None,
    threads: int | None = None,
) -> Array:
    """Decodes to float32 (the default), bfloat16 or float16, or into `out`.

    The result for a transposed view is a transposed view too.
    """
    if out is None and isinstance(q, BlockTensor) and q._is_transposed():
        return dequantize(q.mT, dtype, threads=threads).swapaxes(-1, -2)
    try:
        blocks = blocks_of(q, "q")
        result, array = _arrays.output(out, dtype, "dtype", blocks.shape, q._is_torch)
        _core.dequantize(blocks, array, threads)
        return result
    except _arrays.OnDevice as found:
        call = Call(found.device)
    blocks = call.blocks(q, "q")
    result, array = call.output(out, dtype, "dtype", blocks.shape)
    call.run(_core.dequantize, blocks, array, threads)
    return result


def cast(
    x: Array | PackedTensor,
    dtype: DType,
    *,
    source: DType | None = None,
    saturate: bool = False,
    threads: int | None = None,
) -> Array | PackedTensor:
    """Converts each element, with no scale, to the bytes that ml_dtypes or en_dtypes give.

    One side is float32, bfloat16 or float16. The other is one of those, "e2m1", "e1m2", "e2m3",
    "e3m2", "e4m3", "e5m2", "e8m0" or "hif8". 4-bit results are a PackedTensor, and a type that the
    array library lacks comes as uint8.

    Args:
        source: The type of the codes in `x`, if it is an array of bytes.
        saturate: Overflow gives the largest finite value, not infinity or NaN.
    """
    array, as_torch = view_any(x, "x")
    if source is not None:
        name = _arrays.dtype_name(source, "source")
        if name in _arrays.FOUR_BIT:
            raise TypeError(f"source cannot be {name}: wrap 4-bit codes in a PackedTensor")
        if array.dtype != "uint8":
            raise TypeError(f"source is for arrays of uint8, and x is {array.dtype}")
        array = array.as_codes(name, array.shape)
    result, out = empty_any(_arrays.dtype_name(dtype, "dtype"), array.shape, as_torch)
    _core.cast(array, out, saturate, threads)
    return result
