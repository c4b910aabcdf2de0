"""Checks on a pretrained model, which must be downloaded. scripts/check-release runs them."""

import math
import tempfile
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, CompressedTensorsConfig

import nibblas as nb

MODEL = "HuggingFaceTB/SmolLM2-135M"


def check_round_trip(scratch: str) -> None:
    text = " ".join((Path(__file__).parent.parent / "LICENSE").read_text().split())
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    tokens = AutoTokenizer.from_pretrained(MODEL)(text, return_tensors="pt").input_ids[:, :128]

    def perplexity(model: torch.nn.Module) -> float:
        return math.exp(model(tokens, labels=tokens).loss)

    dense = perplexity(model)
    nb.torch.quantize_model(model, "nvfp4")
    packed = perplexity(model)
    nb.torch.save_pretrained(model, scratch, "compressed-tensors")
    ours = nb.torch.from_pretrained(scratch)
    theirs = AutoModelForCausalLM.from_pretrained(
        scratch, dtype=torch.bfloat16, quantization_config=CompressedTensorsConfig(dequantize=True)
    )
    found = perplexity(ours), perplexity(theirs.float())
    print(f"perplexity: dense {dense:.3f}, nvfp4 {packed:.3f}, loaded again {found}")
    assert packed < 1.6 * dense
    assert all(math.isclose(value, packed, rel_tol=0.02) for value in found)

    tokenizer = AutoTokenizer.from_pretrained(scratch)
    prompt = tokenizer("Monday, Tuesday, Wednesday,", return_tensors="pt")
    assert "Thursday" in tokenizer.decode(ours.generate(**prompt, max_new_tokens=2)[0])


def check_inductor() -> None:
    """The default compiler needs a C++ compiler, and too much of CI's time."""
    weights = [nb.quantize(torch.randn(shape), "nvfp4") for shape in [(4, 64, 96), (4, 96, 32)]]
    layer = nb.torch.Experts(*weights)
    inputs = torch.randn(5, 96), torch.randint(4, (5, 2)), torch.rand(5, 2)
    torch.testing.assert_close(torch.compile(layer, fullgraph=True)(*inputs), layer(*inputs))


if __name__ == "__main__":
    with torch.no_grad(), tempfile.TemporaryDirectory() as scratch:
        check_round_trip(scratch)
        check_inductor()
