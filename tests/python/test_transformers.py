"""Tiny random transformers models, against transformers and compressed-tensors themselves."""

import copy
import json
from pathlib import Path

import pytest

import nibblas as nb

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
nbt = nb.torch
assert_close = torch.testing.assert_close

pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore")]

TOKENS = torch.arange(3, 27).view(2, 12)
SIZES = {"vocab_size": 64, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
DECODER = {"intermediate_size": 64, "num_key_value_heads": 1, "head_dim": 32}
MIXTURE = {**DECODER, "num_local_experts": 4, "num_experts_per_tok": 2}
SETTINGS = {"llama": DECODER, "gpt2": {}, "gpt_oss": MIXTURE, "mixtral": MIXTURE}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with torch.no_grad():
        yield


def tiny(kind):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES, **SETTINGS[kind])
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for name, parameter in model.named_parameters():
        if parameter.ndim > 1 or name.endswith("bias"):
            parameter.normal_(std=0.15)
    return model


def decoded(dense, packed):
    """`dense` with the values that `packed` holds."""
    for name, layer in packed.named_modules():
        if isinstance(layer, nbt.PackedWeight):
            values = nb.dequantize(layer.blocks())
            k_first = dense.config.model_type in ("gpt2", "gpt_oss") and "self_attn" not in name
            dense.get_parameter(name).copy_(values.mT if k_first else values)
    return dense


def assert_same_logits(actual, expected):
    assert_close(actual(TOKENS).logits, expected(TOKENS).logits, rtol=1e-4, atol=1e-4)


def file_behind(tensor):
    for line in Path("/proc/self/maps").read_text().splitlines():
        begin, end = (int(address, 16) for address in line.split()[0].split("-"))
        if begin <= tensor.data_ptr() < end:
            return line.split()[-1]


def in_transformers(folder, **options):
    model, outcome = transformers.AutoModelForCausalLM.from_pretrained(
        folder, output_loading_info=True, **options
    )
    assert not outcome["missing_keys"] and not outcome["unexpected_keys"]
    return model


@pytest.mark.parametrize("kind", SETTINGS)
@pytest.mark.parametrize("format", ["mxfp4", "nvfp4"])
def test_a_quantized_model_is_the_dense_one_on_decoded_weights(kind, format):
    model = tiny(kind)
    report = nbt.quantize_model(model, format)
    assert len(report.swapped) == {"llama": 14, "gpt2": 8, "gpt_oss": 10, "mixtral": 10}[kind]
    assert set(report.left.values()) <= {"an embedding", "the output head", "a router"}
    assert report.bits_per_value == pytest.approx(4.25 if format == "mxfp4" else 4.5, abs=0.02)
    assert_same_logits(model, decoded(tiny(kind), model))
    original = tiny(kind)(TOKENS).logits
    assert 0.01 < (model(TOKENS).logits - original).norm() / original.norm() < 0.8

    nbt.save_pretrained(model, "out", shard_bytes=30_000)
    for prepack in (False, True):
        loaded = nbt.from_pretrained("out", prepack=prepack)
        assert torch.equal(loaded(TOKENS).logits, model(TOKENS).logits)


def test_layers_can_be_chosen(capsys):
    model = tiny("llama")
    weight = model.lm_head.weight
    report = nbt.quantize_model(
        model, "mxfp6_e2m3", "mxint8", include=["*.mlp.*", "lm_head"], exclude="*.1.*",
        filter=lambda name, _: "up" not in name, rule="rceil",
    )  # fmt: skip
    assert [name.split(".")[-1] for name in report.swapped] == ["gate_proj", "down_proj", "lm_head"]
    assert "left 1 x model.layers.*.mlp.up_proj: filtered out" in capsys.readouterr().out
    assert model.lm_head.activations == "mxint8"
    expected = nb.quantize(weight, "mxfp6_e2m3", rule="rceil")
    assert torch.equal(model.lm_head.weight.block_scales, expected.scales)
    with pytest.raises(ValueError, match="already quantized"):
        nbt.quantize_model(model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exclude": "*"}, "nothing to swap"),
        ({"include": "*embed*"}, "nothing to swap: model.embed_tokens is of the class Embedding"),
        ({"include": "mlp"}, "'mlp' matches no layer"),
        ({"activations": "int3"}, "int3"),
        ({"weights": "nvfp4", "rule": "ceil"}, "rule"),
    ],
)
def test_a_bad_request_changes_nothing(options, message):
    model = tiny("llama")
    with pytest.raises(ValueError, match=message):
        nbt.quantize_model(model, **options)
    assert not any(isinstance(layer, nbt.Linear) for layer in model.modules())


@pytest.mark.parametrize("writer", ["command line", "python"])
def test_gpt_oss_runs_in_place_and_goes_back(cli, writer):
    dense = tiny("gpt_oss")
    dense.generation_config.max_new_tokens = 5
    dense.save_pretrained("dense")
    packed = copy.deepcopy(dense)
    nbt.quantize_model(packed, include="*.experts")
    if writer == "python":
        nbt.save_pretrained(packed, "out", "gpt-oss", like="dense")
    else:
        cli("quantize dense --format mxfp4 --convention gpt-oss --output out")

    model = nbt.from_pretrained("out")
    for tensor in (model.model.layers[1].mlp.experts.down_proj.codes, model.lm_head.weight):
        assert file_behind(tensor).endswith("out/model.safetensors")
    theirs = in_transformers("out", quantization_config=transformers.Mxfp4Config(dequantize=True))
    assert_same_logits(model, theirs.float())
    assert_same_logits(model, decoded(dense, packed))
    assert torch.equal(model.generate(TOKENS[:1]), dense.generate(TOKENS[:1]))


@pytest.mark.parametrize("format", ["mxfp4", "nvfp4"])
def test_transformers_loads_our_compressed_tensors_folder(cli, format):
    tiny("llama").bfloat16().save_pretrained("dense")
    cli(f"quantize dense --format {format} --convention compressed-tensors --output out")
    config = transformers.CompressedTensorsConfig(dequantize=True)
    theirs, ours = in_transformers("out", quantization_config=config), nbt.from_pretrained("out")
    expected = theirs(TOKENS).logits.float()
    assert (ours(TOKENS).logits - expected).norm() < 0.03 * expected.norm()
    for name, q in nb.load("out", framework="torch").items():
        if isinstance(q, nb.BlockTensor):
            assert_close(
                theirs.get_parameter(name).data, nb.dequantize(q, "bf16"), rtol=2**-7, atol=0
            )


@pytest.mark.parametrize("preset", ["MXFP4A16", "NVFP4A16"])
def test_what_compressed_tensors_writes_has_its_values(preset):
    from compressed_tensors.compressors import BaseCompressor
    from compressed_tensors.quantization import preset_name_to_scheme, utils
    from safetensors.torch import save_file

    scheme = preset_name_to_scheme(preset, ["Linear"])
    weight = torch.randn(24, 128, dtype=torch.bfloat16)
    state = {"weight": weight}
    if preset == "NVFP4A16":
        state["weight_global_scale"] = utils.generate_gparam(*weight.float().aminmax())
    blocks = weight.view(24, -1, scheme.weights.group_size)
    state["weight_scale"], _ = utils.calculate_qparams(
        *blocks.aminmax(dim=-1), scheme.weights, state.get("weight_global_scale")
    )
    compressor = BaseCompressor.get_value_from_registry(f"{preset[:5].lower()}-pack-quantized")
    packed = compressor.compress(state, scheme)
    save_file({f"up.{name}": part for name, part in packed.items()}, "up.safetensors")
    values = nb.dequantize(nb.load("up.safetensors", framework="torch")["up.weight"], "bf16")
    tolerance = 2**-7 if preset == "NVFP4A16" else 0  # It divides, and rounds to bfloat16.
    assert_close(values, compressor.decompress(packed, scheme)["weight"], rtol=tolerance, atol=0)
    assert (values - weight).norm() < 0.15 * weight.norm()


def test_separate_experts_keep_their_own_global_scales(cli):
    dense = tiny("mixtral")
    dense.model.layers[0].mlp.experts.gate_up_proj[:, 64:] *= 3
    dense.save_pretrained("dense")
    cli("quantize dense --format nvfp4 --convention compressed-tensors --output out")
    assert any(name.endswith("experts.3.w3.weight") for name in nb.load("out"))
    cli("dequantize out --output decoded")
    dense.config.save_pretrained("decoded")
    assert_same_logits(nbt.from_pretrained("out"), in_transformers("decoded"))


def test_conv1d_weights_must_be_blocked_along_their_inputs(cli):
    tiny("gpt2").save_pretrained("dense")
    line = "quantize dense --format mxfp4 --output out --convention"
    assert "Conv1D" in cli(f"{line} compressed-tensors", status=2)
    cli(f"{line} nibblas")
    with pytest.raises(ValueError, match="quantize it along axis 0"):
        nbt.from_pretrained("out")
    cli(f"{line} nibblas --axis 0")
    expected = tiny("gpt2")
    nbt.quantize_model(expected)
    assert_same_logits(nbt.from_pretrained("out"), expected)


def test_a_checkpoint_that_does_not_fit_is_refused():
    model = tiny("llama")
    model.save_pretrained("dense")
    with pytest.raises(ValueError, match="no packed weight"):
        nbt.from_pretrained("dense")
    nbt.quantize_model(model)
    nbt.save_pretrained(model, "good")
    tensors, up = nb.load("good", framework="torch"), "model.layers.0.mlp.up_proj"
    for change, message in [
        ({"model.norm.weight": None}, "lacks 1 tensors, such as model.norm.weight"),
        ({f"{up}.pre_quant_scale": torch.ones(64)}, "a kind of quantization"),
        ({f"{up}.weight": torch.ones(64, 64).to(torch.float8_e4m3fn)}, "neither dense nor"),
        ({"model.embed_tokens.weight": tensors[f"{up}.weight"]}, "Embedding cannot use"),
        ({"extra.weight": tensors[f"{up}.weight"]}, "no layer that takes it"),
    ]:
        changed = {name: x for name, x in (tensors | change).items() if x is not None}
        nb.save("bad", changed, like="good")
        with pytest.raises(ValueError, match=message):
            nbt.from_pretrained("bad")
    config = json.loads(Path("good/config.json").read_text())
    config["quantization_config"] = {"quant_method": "awq"}
    Path("good/config.json").write_text(json.dumps(config))
    with pytest.raises(ValueError, match="does not read awq"):
        nbt.from_pretrained("good")


@pytest.mark.parametrize("kind", ["llama", "gpt_oss"])
def test_lora_on_packed_weights_has_the_dense_models_gradients(kind):
    import peft

    packed = tiny(kind)
    nbt.quantize_model(packed)
    gradients = []
    for base in (decoded(tiny(kind), packed), packed):
        torch.manual_seed(1)
        config = peft.LoraConfig(r=2, target_modules=["q_proj", "v_proj"], init_lora_weights=False)
        model = peft.get_peft_model(base, config)
        with torch.enable_grad():
            model(TOKENS, labels=TOKENS).loss.backward()
        gradients.append([p.grad for p in model.parameters() if p.requires_grad])
    assert len(gradients[0]) == 8 and all(grad.any() for grad in gradients[0])
    assert_close(*gradients, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("kind", ["gpt_oss", "mixtral"])
def test_a_whole_model_has_no_graph_break(kind):
    model = tiny(kind)
    nbt.quantize_model(model)
    assert_same_logits(torch.compile(model, fullgraph=True, backend="eager"), model)
