"""Writes each Linear layer's weight, and its input on real text, for real-matmul-benchmark.

python benchmarks/real_operands.py operands.safetensors [MODEL]
"""

import sys
from functools import partial
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import nibblas as nb

TOKENS = 256


@torch.no_grad()
def main(output: str, name: str = "HuggingFaceTB/SmolLM2-135M") -> None:
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).base_model
    tensors = {}

    def record(name: str, layer: torch.nn.Linear, inputs: tuple[torch.Tensor]) -> None:
        tensors[f"{name}.input"] = inputs[0][0].bfloat16()
        tensors[f"{name}.weight"] = nb.quantize(layer.weight, "mxfp4")

    for layer_name, layer in model.named_modules():
        if isinstance(layer, torch.nn.Linear):
            layer.register_forward_pre_hook(partial(record, layer_name))
    text = " ".join((Path(__file__).parent.parent / "LICENSE").read_text().split())
    model(AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids[:, :TOKENS])
    nb.save(output, tensors)


if __name__ == "__main__":
    main(*sys.argv[1:])
