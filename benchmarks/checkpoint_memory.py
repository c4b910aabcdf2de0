"""The memory that from_pretrained takes for two layers like gpt-oss-20b's, over their files' size.

It fails if loading, or reading every weight, adds more than 1.15 times that size.
"""

import re
import tempfile
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForCausalLM

import nibblas as nb

LIMIT = 1.15


def packed(*rows: int, k: int) -> nb.BlockTensor:
    codes = torch.full((*rows, k // 2), 0x9A, dtype=torch.uint8)
    return nb.BlockTensor(codes, torch.full((*rows, k // 32), 120, dtype=torch.uint8), "mxfp4")


def write_checkpoint(folder: Path, kind: str, width: int) -> None:
    """gpt-oss's experts run in place. Mixtral's are stored apart, so loading stacks them."""
    config = AutoConfig.for_model(
        kind, vocab_size=1024, num_hidden_layers=2, num_local_experts=32, head_dim=64,
        hidden_size=width, intermediate_size=width, dtype="bfloat16",
    )  # fmt: skip
    with torch.device("meta"):
        parameters = dict(AutoModelForCausalLM.from_config(config).named_parameters())
    tensors = {}
    for name, parameter in parameters.items():
        if parameter.ndim < 3:
            tensors[name] = torch.full(parameter.shape, 0.01, dtype=torch.bfloat16)
        elif kind == "gpt_oss":
            tensors[name] = packed(32, parameter.shape[2], k=width)
        elif name.endswith("down_proj"):
            layer, weight = name.removesuffix(".down_proj"), packed(width, k=width)
            tensors |= {f"{layer}.{e}.w{i}.weight": weight for e in range(32) for i in (1, 2, 3)}
    convention = "gpt-oss" if kind == "gpt_oss" else "compressed-tensors"
    nb.save(folder, tensors, convention, config=config.to_dict())


def resident_bytes(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", status)[0])


def peaks(folder: Path, prepack: bool) -> tuple[int, int]:
    """How far resident memory rises while loading, and once every expert has run."""
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = resident_bytes("VmRSS")
    model = nb.torch.from_pretrained(folder, prepack=prepack)
    loading = resident_bytes("VmHWM") - before
    model.generate(torch.tensor([[1, 2, 3]]), max_new_tokens=2)
    x = torch.ones(8, model.config.hidden_size, dtype=torch.bfloat16)
    for layer in model.model.layers:
        layer.mlp.experts(x, torch.arange(32).view(8, 4), torch.ones(8, 4))
    return loading, resident_bytes("VmHWM") - before


@torch.no_grad()
def measure(kind: str, prepack: bool = False) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        small, real = Path(scratch, "small"), Path(scratch, "real")
        write_checkpoint(small, kind, 64)
        peaks(small, prepack)  # so that the libraries' own code is resident already
        write_checkpoint(real, kind, 2880)
        size = sum(shard.stat().st_size for shard in real.glob("*.safetensors"))
        loading, running = (peak / size for peak in peaks(real, prepack))
    name = kind + (", prepacked" if prepack else "")
    print(f"{name}: {size / 1e6:.0f} MB; {loading:.3f}x while loading, {running:.3f}x in use")
    if running > LIMIT:
        raise SystemExit(f"that is over {LIMIT}x")


if __name__ == "__main__":
    measure("gpt_oss")
    measure("gpt_oss", prepack=True)
    measure("mixtral")
