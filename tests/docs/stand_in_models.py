"""Tiny random models in the folders that the manual gives published ones."""

import json
from pathlib import Path

import numpy as np

import nibblas as nb

HIDDEN, INNER, EXPERTS, WORDS = 64, 256, 8, ["?", "Four", "bits", "are"]
LAYER = "model.layers.0"
CONFIG = {
    "vocab_size": len(WORDS),
    "hidden_size": HIDDEN,
    "intermediate_size": INNER,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": HIDDEN // 2,
    "bos_token_id": None,
    "eos_token_id": None,
}


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32) / 4


def decoder():
    shapes = {f"{LAYER}.self_attn.{part}_proj": (HIDDEN, HIDDEN) for part in "qkvo"}
    shapes |= dict.fromkeys(["model.embed_tokens", "lm_head"], (len(WORDS), HIDDEN))
    norms = ["model.norm", f"{LAYER}.input_layernorm", f"{LAYER}.post_attention_layernorm"]
    shapes |= dict.fromkeys(norms, (HIDDEN,))
    return {f"{name}.weight": noise(*shape) for name, shape in shapes.items()}


def llama(folder):
    shapes = {"gate": (INNER, HIDDEN), "up": (INNER, HIDDEN), "down": (HIDDEN, INNER)}
    mlp = {f"{LAYER}.mlp.{name}_proj.weight": noise(*shape) for name, shape in shapes.items()}
    nb.save(folder, decoder() | mlp, config=CONFIG | {"model_type": "llama"})


def gpt_oss(folder, packed):
    tensors = decoder() | {f"{LAYER}.self_attn.{part}_proj.bias": noise(HIDDEN) for part in "qkvo"}
    tensors[f"{LAYER}.self_attn.sinks"] = noise(2)
    tensors[f"{LAYER}.mlp.router.weight"] = noise(EXPERTS, HIDDEN)
    tensors[f"{LAYER}.mlp.router.bias"] = noise(EXPERTS)
    for name, n, k in [("gate_up_proj", 2 * INNER, HIDDEN), ("down_proj", HIDDEN, INNER)]:
        weight = nb.quantize(noise(EXPERTS, n, k), "mxfp4") if packed else noise(EXPERTS, k, n)
        tensors[f"{LAYER}.mlp.experts.{name}"] = weight
        tensors[f"{LAYER}.mlp.experts.{name}_bias"] = noise(EXPERTS, n)
    config = CONFIG | {"model_type": "gpt_oss", "num_local_experts": EXPERTS}
    nb.save(folder, tensors, "gpt-oss", config=config)

    vocabulary = {word: index for index, word in enumerate(WORDS)}
    tokenizer = {
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "?"},
    }
    Path(folder, "tokenizer.json").write_text(json.dumps(tokenizer))
