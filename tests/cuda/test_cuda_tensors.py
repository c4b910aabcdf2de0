"""CUDA torch tensors through the usual functions: on the emulator, and on a GPU if there is one."""

import copy
import sys

import pytest

import nibblas as nb

pytestmark = pytest.mark.torch
torch = pytest.importorskip("torch")


def values(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


def assert_same(found, expected):
    assert found.is_cuda and (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert found.tolist() == expected.tolist()


def assert_same_blocks(found, expected):
    assert isinstance(found, nb.BlockTensor) and found.device.type == "cuda"
    assert (repr(found), found.nbytes) == (repr(expected), expected.nbytes)
    assert_same(found.codes, expected.codes)
    assert_same(found.scales, expected.scales)
    if expected.format == "nvfp4":
        assert_same(found.global_scale, expected.global_scale)
    assert_same(nb.dequantize(found, "bf16"), nb.dequantize(expected, "bf16"))


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("mxfp4", {}),
        ("mxfp8", {"axis": 1, "rule": "rceil", "layout": "swizzled"}),
        ("mxint8", {"block_size": 64, "min_amax": 4.0}),
        ("nvfp4", {"global_scale": "row", "layout": "ascend"}),
        ("nvfp4", {"global_scale": [0.5, 2.0]}),
        ("hif4", {"axis": 1, "layout": "ascend"}),
    ],
)
def test_quantized_tensors_and_their_views(to_gpu, format, options):
    x = values(2, 66, 96)
    found, expected = nb.quantize(to_gpu(x), format, **options), nb.quantize(x, format, **options)
    assert_same_blocks(found, expected)
    assert_same_blocks(found[1].T, expected[1].T)
    assert_same_blocks(found.to_layout("plain"), expected.to_layout("plain"))
    assert_same_blocks(nb.permute(found, (0, 2, 1)), nb.permute(expected, (0, 2, 1)))
    assert_same_blocks(copy.deepcopy(found), expected)
    assert_same_blocks(expected.to("cuda"), expected)
    assert_same_blocks(expected.mT.to("cuda"), expected.mT)
    assert torch.equal(nb.dequantize(found.to("cpu")), nb.dequantize(expected))


def test_wrapping_shares_the_memory(to_gpu):
    q = nb.quantize(values(8, 64), "nvfp4")
    codes, scales = to_gpu(q.codes), to_gpu(q.scales)
    global_scale = to_gpu(q.global_scale)
    wrapped = nb.BlockTensor(codes[2:], scales[2:], "nvfp4", global_scale=global_scale)
    assert wrapped.global_scale.data_ptr() == global_scale.data_ptr()
    assert wrapped.codes.data_ptr() == codes[2:].data_ptr()
    assert_same_blocks(wrapped, q[2:])


def test_numpy_tensors_move_too(to_gpu):
    x = values(4, 64)
    assert_same_blocks(nb.quantize(x.numpy(), "hif4").to("cuda"), nb.quantize(x, "hif4"))


def test_products(to_gpu):
    x, bias, residual = values(20, 64, dtype=torch.bfloat16), values(24), values(20, 24)
    a, w = nb.quantize(x, "mxfp4"), nb.quantize(values(3, 24, 64), "mxfp4")
    device_a, device_w = a.to("cuda"), w.to("cuda")
    assert_same(device_a @ device_w.mT, a @ w.mT)
    assert_same(
        nb.grouped_matmul(device_a, device_w.mT, to_gpu(torch.tensor([5, 0, 15])), to_gpu(bias)),
        nb.grouped_matmul(a, w.mT, [5, 0, 15], bias),
    )
    out = to_gpu(residual)
    assert nb.matmul(device_a, device_w[0].T, out=out, residual=out) is out
    assert_same(out, nb.matmul(a, w[0].T, residual=residual))
    whole = x.round()  # so that no sum is rounded
    assert_same(nb.matmul(to_gpu(whole)[:2], device_w[1].T), nb.matmul(whole[:2], w[1].T))
    assert_same(to_gpu(whole) @ device_w[1].T, whole @ w[1].T)


def test_permute(to_gpu):
    x = values(3, 20, 17, dtype=torch.float16)
    assert_same(nb.permute(to_gpu(x), (2, 0, 1)), x.permute(2, 0, 1))
    out = to_gpu(torch.zeros(17, 20, 3, dtype=x.dtype))
    assert nb.permute(to_gpu(x), (2, 1, 0), out) is out
    assert_same(out, x.permute(2, 1, 0))
    codes = (values(33, 16) * 99).to(torch.int8).view(torch.uint8)
    packed = nb.permute(nb.PackedTensor(to_gpu(codes), "e2m1"), (1, 0))
    assert repr(packed) == "PackedTensor('e2m1', shape=(32, 33))"
    assert_same(packed.codes, nb.permute(nb.PackedTensor(codes, "e2m1"), (1, 0)).codes)


def test_devices_do_not_mix(to_gpu, tmp_path):
    x = values(32, 32)
    q = nb.quantize(x, "mxfp4")
    device_x, device_q = to_gpu(x), q.to("cuda")
    for call in [
        lambda: nb.matmul(x, device_q.T),
        lambda: nb.matmul(x.numpy(), device_q.T),
        lambda: nb.matmul(device_x, q.T),
        lambda: nb.matmul(device_x, nb.pack(q.T)),
        lambda: nb.matmul(device_x, device_x, bias=x[0]),
        lambda: nb.matmul(device_x, device_x, out=x.numpy()),
        lambda: nb.dequantize(q, out=device_x),
        lambda: nb.dequantize(device_q, out=x),
        lambda: nb.permute(x, (1, 0), device_x),
        lambda: nb.permute(device_q, (0, 1), q),
        lambda: nb.BlockTensor(q.codes, device_q.scales, "mxfp4"),
    ]:
        with pytest.raises(ValueError, match="is on cpu, but another argument is on cuda"):
            call()
    for call in [
        lambda: nb.matmul(x, x, out=device_x),
        lambda: nb.pack(device_q.T),
        lambda: nb.cast(device_x, "e4m3"),
        lambda: nb.cast(nb.PackedTensor(device_q.codes, "e2m1"), "float32"),
        lambda: nb.PermutePlan("float32", (32, 32), (1, 0))(device_x),
        lambda: nb.to_gguf(device_q),
        lambda: nb.to_nz(device_q),
        lambda: nb.save(tmp_path / "q.safetensors", {"q": device_q}),
        lambda: nb.save(tmp_path / "x.safetensors", {"x": device_x}),
    ]:
        with pytest.raises(ValueError, match="is on cuda:0, but this call runs on the CPU"):
            call()


def test_the_torch_layers_say_that_they_need_the_cpu(to_gpu):
    x = values(32, 32)
    layer = nb.torch.Linear(nb.quantize(x, "mxfp4"))
    for call in [layer, lambda x: nb.torch.fake_quantize(x, "mxfp4")]:
        with pytest.raises(ValueError, match=r"nibblas\.torch runs on the CPU, not cuda:0"):
            call(to_gpu(x))


def test_bad_options_are_named(to_gpu):
    x = to_gpu(values(32, 32))
    with pytest.raises(ValueError, match="threads does not apply"):
        nb.quantize(x, "mxfp4", threads=2)
    with pytest.raises(ValueError, match="tiling does not apply"):
        nb.matmul(x, x, tiling="512x240x1024")
    with pytest.raises(ValueError, match="their K differ"):
        nb.matmul(x, x[:5])
    with pytest.raises(TypeError, match="out_dtype must be float32"):
        nb.matmul(x, x, out_dtype="int8")


def test_it_runs_on_the_current_stream(emulated_streams):
    nb.quantize(torch.empty((2, 32), dtype=torch.float32, device="cuda"), "mxfp4")
    assert emulated_streams == [torch.cuda.current_stream().cuda_stream]


def test_a_build_without_the_back_end_says_so(monkeypatch, request):
    from nibblas import _device

    load = _device._extension.__wrapped__
    request.getfixturevalue("emulated_streams")
    monkeypatch.setattr(_device, "_extension", load)
    monkeypatch.setitem(sys.modules, "nibblas._cuda", None)
    with pytest.raises(ImportError, match="NIBBLAS_CUDA=ON"):
        nb.quantize(torch.empty((2, 32), dtype=torch.float32, device="cuda"), "mxfp4")


def test_the_real_library_refuses_other_memory(monkeypatch, emulated_streams):
    """With no GPU, CUDA's own error comes first."""
    from nibblas import _device

    real = pytest.importorskip("nibblas._cuda")
    monkeypatch.setattr(_device, "_extension", lambda: real)
    message = "x is not in device memory|cudaPointerGetAttributes failed: .+"
    with pytest.raises((ValueError, RuntimeError), match=message):
        nb.quantize(torch.empty((2, 32), dtype=torch.float32, device="cuda"), "mxfp4")
