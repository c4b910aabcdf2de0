"""Quantizes a pretrained language model to each format, and compares quality, size and speed.

    python examples/quantize_model.py --plot formats.png

It needs torch, transformers and, for the plot, matplotlib.
"""

import argparse
import copy
import math
import time
from pathlib import Path
from typing import Any, NamedTuple

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import nibblas as nb

PROMPT = "The capital of France is"
CONFIGURATIONS = [
    "bfloat16",
    "float32",
    *nb.FORMATS,
    "mxfp4+mxint8",
    *(f"{weights}+mxfp4" for weights in nb.FORMATS if weights.startswith("mx")),
    "nvfp4+nvfp4",
    "hif4+hif4",
]


class Result(NamedTuple):
    name: str
    bits: float
    perplexity: float
    prompt_rate: float
    generation_rate: float
    text: str


def prepare(original: Any, name: str) -> tuple[Any, float]:
    """The model in a configuration, and the bits that a value of its swappable weights takes."""
    if name == "bfloat16":
        return copy.deepcopy(original).bfloat16(), 16
    if name == "float32":
        return original, 32
    weights, _, activations = name.partition("+")
    # The copy shares the dense parameters, which quantize_model never writes to.
    model = copy.deepcopy(original, {id(p): p for p in original.parameters()})
    report = nb.torch.quantize_model(model, weights, activations or None, verbose=False)
    return model, report.bits_per_value


def perplexity(model: Any, tokens: torch.Tensor) -> tuple[float, float]:
    """And the tokens read in a second."""
    start = time.perf_counter()
    logits = model(tokens, use_cache=False).logits
    seconds = time.perf_counter() - start
    loss = torch.nn.functional.cross_entropy(logits[0, :-1].float(), tokens[0, 1:])
    return math.exp(loss), tokens.shape[1] / seconds


def generate(model: Any, tokenizer: Any, count: int) -> tuple[str, float]:
    """Greedy text, and the tokens written in a second."""
    prompt = tokenizer(PROMPT, return_tensors="pt")
    options = {"do_sample": False, "pad_token_id": tokenizer.eos_token_id}
    model.generate(**prompt, max_new_tokens=1, **options)
    start = time.perf_counter()
    tokens = model.generate(**prompt, min_new_tokens=count, max_new_tokens=count, **options)
    return tokenizer.decode(tokens[0]), count / (time.perf_counter() - start)


def plot(results: list[Result], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 1.2 + 0.28 * len(results)), layout="constrained")
    names = [f"{result.name} ({result.bits:.2f} bits)" for result in results]
    colours = ["C1" if "+" in r.name else "C7" if r.bits >= 16 else "C0" for r in results]
    columns = {
        "perplexity": "Perplexity (lower is better)",
        "prompt_rate": "Prompt tokens/s",
        "generation_rate": "Generated tokens/s",
    }
    for axes, (key, title) in zip(figure.subplots(1, 3, sharey=True), columns.items(), strict=True):
        bars = axes.barh(names, [getattr(result, key) for result in results], color=colours)
        axes.bar_label(bars, fmt="%.1f", padding=2)
        axes.set_title(title)
        axes.margins(x=0.22, y=0.01)
    axes.invert_yaxis()
    figure.savefig(path)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument(
        "configurations", nargs="*", default=CONFIGURATIONS, metavar="WEIGHTS[+ACTIVATIONS]"
    )
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M", help="a name or a folder")
    parser.add_argument(
        "--text",
        type=Path,
        default=Path(__file__).parent.parent / "LICENSE",
        help="for the perplexity; by default the Apache License 2.0",
    )
    parser.add_argument("--tokens", type=int, default=1024, help="how much of the text to read")
    parser.add_argument("--new-tokens", type=int, default=16)
    parser.add_argument("--plot", type=Path, help="an image file to write")
    return parser.parse_args()


@torch.inference_mode()
def main() -> None:
    arguments = parse_arguments()
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    original = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.float32)
    text = " ".join(arguments.text.read_text().split())
    tokens = tokenizer(text, return_tensors="pt").input_ids[:, : arguments.tokens]
    if tokens.shape[1] < 2:
        raise SystemExit("the perplexity needs at least two tokens")

    print(f"{arguments.model}, {tokens.shape[1]} tokens, {torch.get_num_threads()} threads\n")
    print("| Weights + activations | Bits | Perplexity | Prompt tokens/s | Generated tokens/s |")
    print("|---|--:|--:|--:|--:|")
    results = []
    for name in arguments.configurations:
        model, bits = prepare(original, name)
        text, rate = generate(model, tokenizer, arguments.new_tokens)
        results.append(row := Result(name, bits, *perplexity(model, tokens), rate, text))
        cells = f"{bits:.2f} | {row.perplexity:.2f} | {row.prompt_rate:.0f} | {rate:.1f}"
        print(f"| {name} | {cells} |", flush=True)
    print("", *(f"{result.name}: {result.text!r}" for result in results), sep="\n")
    if arguments.plot:
        plot(results, arguments.plot)


if __name__ == "__main__":
    main()
