import contextlib
import types

import pytest


def emulate(monkeypatch, torch):
    """Makes tensors in the emulator's memory pass for CUDA ones, and returns the streams used."""
    import _cuda_emulated as emulated

    from nibblas import _device

    cuda, cpu, empty = torch.device("cuda:0"), torch.device("cpu"), torch.empty
    blocks, streams, host_address = {}, [], torch.Tensor.data_ptr

    def on_device(tensor):
        return tensor.untyped_storage().data_ptr() in blocks

    def new(shape, dtype=None, device="cpu"):
        tensor = empty(shape, dtype=dtype)
        if torch.device(device).type != "cuda":
            return tensor
        memory = torch.from_numpy(emulated.allocate(max(tensor.nbytes, 1)).numpy())
        blocks[host_address(memory)] = memory
        return tensor.set_(memory.untyped_storage(), 0, tensor.shape, tensor.stride())

    def data_ptr(tensor):
        return host_address(tensor) + (emulated.device_offset if on_device(tensor) else 0)

    def deep_copy(tensor, _):
        return new(tensor.shape, tensor.dtype, tensor.device).copy_(tensor)

    def make_device(stream, new_bytes):
        streams.append(stream)
        return emulated.CudaDevice(stream, new_bytes)

    for name, value in {
        "is_cuda": on_device,
        "is_cpu": lambda tensor: not on_device(tensor),
        "device": lambda tensor: cuda if on_device(tensor) else cpu,
    }.items():
        monkeypatch.setattr(torch.Tensor, name, property(value))
    monkeypatch.setattr(torch.Tensor, "data_ptr", data_ptr)
    monkeypatch.setattr(torch.Tensor, "__deepcopy__", deep_copy)
    monkeypatch.setattr(torch, "empty", new)
    monkeypatch.setattr(torch.cuda, "device", lambda _: contextlib.nullcontext())
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: types.SimpleNamespace(cuda_stream=7))
    monkeypatch.setattr(
        _device, "_extension", lambda: types.SimpleNamespace(CudaDevice=make_device)
    )
    return streams


@pytest.fixture
def emulated_streams(monkeypatch):
    return emulate(monkeypatch, pytest.importorskip("torch"))


@pytest.fixture(params=["emulator", "gpu"])
def to_gpu(request):
    """Copies a tensor to the device."""
    torch = pytest.importorskip("torch")
    if request.param == "emulator":
        request.getfixturevalue("emulated_streams")
    elif not torch.cuda.is_available():
        pytest.skip("no GPU")
    else:
        pytest.importorskip("nibblas._cuda")
    return lambda x: torch.empty(x.shape, dtype=x.dtype, device="cuda").copy_(x)
