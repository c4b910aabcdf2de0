"""nibblas.torch's operators and layers, against torch on the decoded weights."""

import copy
import pickle

import pytest

import nibblas as nb

torch = pytest.importorskip("torch")
nbt = nb.torch
ops = torch.ops.nibblas
assert_close = torch.testing.assert_close

pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def linear(format="mxfp4", **options):
    weight = nb.quantize(torch.randn(24, 70), format)
    return nbt.Linear(weight, torch.randn(24, requires_grad=True), **options)


def experts(format="mxfp4", **options):
    weights = [nb.quantize(torch.randn(shape) / 2, format) for shape in [(4, 64, 96), (4, 96, 32)]]
    biases = [torch.randn(4, n, requires_grad=True) for n in (64, 96)]
    return nbt.Experts(*weights, *biases, **options)


def routed(ids):
    ids = torch.tensor(ids, dtype=torch.int64).view(-1, 2)
    return (
        torch.randn(len(ids), 96, requires_grad=True),
        ids,
        torch.rand(ids.shape, requires_grad=True),
    )


def dense_experts(layer, x, ids, weights):
    first, second = (nb.dequantize(w.blocks()) for w in (layer.gate_up_proj, layer.down_proj))
    both = torch.einsum("th,tjnh->tjn", x, first[ids]) + layer.gate_up_proj_bias[ids]
    gate, up = both[..., 0::2].clamp(max=7), both[..., 1::2].clamp(-7, 7)
    inner = gate / (1 + torch.exp(-1.702 * gate)) * (up + 1)
    outputs = torch.einsum("tji,tjhi->tjh", inner, second[ids]) + layer.down_proj_bias[ids]
    return (outputs * (weights * (ids >= 0))[..., None]).sum(1)


def assert_same_with_gradients(actual, expected, leaves):
    assert_close(actual, expected, rtol=1e-4, atol=1e-3)
    grad = torch.randn_like(expected)
    gradients = [torch.autograd.grad(y, leaves, grad) for y in (actual, expected)]
    assert_close(*gradients, rtol=1e-4, atol=2e-3)


@pytest.mark.parametrize("format", nb.FORMATS)
@pytest.mark.parametrize("rows", [(), (0,), (5,), (2, 3)])
def test_linear_equals_torch_on_the_decoded_weight(format, rows):
    layer, x = linear(format), torch.randn(*rows, 70, requires_grad=True)
    expected = torch.nn.functional.linear(x, nb.dequantize(layer.weight.blocks()), layer.bias)
    with torch.no_grad():
        assert_close(layer(x), expected, rtol=1e-4, atol=1e-4)
    assert_same_with_gradients(layer(x).relu_(), expected.relu(), [x, layer.bias])


def test_the_gradient_of_a_weight_of_several_strips():
    q = nb.quantize(torch.randn(1100, 2048), "nvfp4", global_scale="row")
    x = torch.randn(2, 2048, requires_grad=True)
    assert_same_with_gradients(nbt.Linear(q)(x), x @ nb.dequantize(q).T, [x])


@pytest.mark.parametrize("format", ["mxint8", "mxfp4", "nvfp4"])
def test_activations_are_quantized_row_by_row(format):
    layer, x = linear(activations=format), torch.randn(5, 70, requires_grad=True)
    rounded = nbt.fake_quantize(x, format, global_scale="row" if format == "nvfp4" else None)
    assert not torch.equal(rounded, x)
    expected = rounded @ nb.dequantize(layer.weight.blocks()).T + layer.bias
    assert_same_with_gradients(layer(x), expected, [x])
    assert torch.equal(layer(x)[1], layer(x[1]))


def test_fake_quantize_passes_the_gradient_straight_through():
    x = torch.randn(64, 3, dtype=torch.bfloat16, requires_grad=True)
    y = nbt.fake_quantize(x, "mxfp4", 0, rule="rceil")
    assert torch.equal(y, nb.dequantize(nb.quantize(x, "mxfp4", 0, rule="rceil"), x.dtype))
    grad = torch.randn_like(y)
    assert torch.equal(torch.autograd.grad(y, x, grad)[0], grad)


@pytest.mark.parametrize("format", ["mxfp4", "nvfp4"])
@pytest.mark.parametrize("ids", [[3, 1, 1, 0, 1, 3], [-1, 0, 2, -1, -1, -1], [-1, -1], []])
def test_experts_equal_torch_on_the_decoded_weights(format, ids):
    layer, (x, ids, weights) = experts(format), routed(ids)
    expected = dense_experts(layer, x, ids, weights)
    with torch.no_grad():
        assert_close(layer(x, ids, weights), expected, rtol=1e-4, atol=1e-3)
    assert_same_with_gradients(layer(x, ids, weights), expected, [x, weights, *layer.parameters()])


def test_bad_arguments_are_named():
    for absent in (4, -2):
        with pytest.raises(ValueError, match=f"must be 0 to 3, or -1, not {absent}"):
            experts()(*routed([0, absent]))
    with pytest.raises(ValueError, match=r"must be \[..., 70\], not \[69\]"):
        linear()(torch.randn(69))
    with pytest.raises(ValueError, match="blocked along K"):
        nbt.Linear(nb.quantize(torch.randn(32, 32), "mxfp4", 0))
    with pytest.raises(ValueError, match="fp5"):
        linear(activations="fp5")


@pytest.mark.parametrize("format", ["mxfp4", "nvfp4", "hif4"])
def test_the_operators_pass_opcheck(format):
    x = torch.randn(3, 70, requires_grad=True)
    a, b = ops.quantize(x.detach(), format), ops.quantize(torch.randn(2, 8, 70), format)
    bias = torch.randn(2, 8, requires_grad=True)
    cases = [
        (
            ops.quantize,
            (x.detach(), format, None, None, None, "row" if format == "nvfp4" else None),
        ),
        (ops.dequantize, (*a, format, 70, torch.bfloat16)),
        (ops.matmul, (*a, format, *b, format, 70, torch.float32)),
        (ops.linear, (x, *a, format)),
        (ops.linear, (x, *b, format, bias, torch.tensor([2, 1]), "mxint8")),
        (ops.linear_backward, (torch.randn(5, 3), *a, format, 70, None)),
        (ops.route, (torch.tensor([[1, -1], [0, 1]]), 3)),
        (ops.fake_quantize, (x, format, -1, None, None, None, None)),
    ]
    # The other formats differ only in the shapes that quantize gives.
    for operator, arguments in cases if format == "nvfp4" else cases[:1]:
        torch.library.opcheck(operator.default, arguments)


def test_torchs_own_code_types_are_taken():
    x = torch.randn(3, 64)
    codes, scales, _ = ops.quantize(x, "mxfp4")
    typed = codes.view(torch.float4_e2m1fn_x2), scales.view(torch.float8_e8m0fnu), None, "mxfp4"
    values = ops.dequantize(*typed, 64, torch.float32)
    assert torch.equal(values, nb.dequantize(nb.quantize(x, "mxfp4")))
    assert_close(ops.linear(x, *typed), x @ values.T)
    assert_close(ops.matmul(*typed, *typed, 64, torch.float32), values @ values.T)


def test_layers_compile_as_one_graph():
    for layer, inputs in [
        (linear("nvfp4"), [torch.randn(2, 3, 70, requires_grad=True)]),
        (experts(activations="mxint8"), routed([3, 1, 1, 0])),
    ]:
        compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend="aot_eager")
        assert_same_with_gradients(compiled(*inputs), layer(*inputs), inputs[:1])


@pytest.mark.parametrize("format", ["nvfp4", "hif4"])
@pytest.mark.parametrize("assign", [False, True])
@torch.no_grad()
def test_state_round_trips(format, assign):
    for make, inputs in [(linear, [torch.randn(2, 70)]), (experts, routed([3, 1]))]:
        source, target = make(format), make(format)
        next(target.children()).prepack()
        assert not torch.equal(target(*inputs), source(*inputs))
        target.load_state_dict(source.state_dict(), assign=assign)
        for twin in (target, copy.deepcopy(source), pickle.loads(pickle.dumps(source))):
            assert torch.equal(twin(*inputs), source(*inputs))


def test_the_state_of_another_format_is_refused():
    layer = linear("mxfp4")
    codes = layer.weight.codes.clone()
    with pytest.raises(ValueError, match="holds mxfp4_e1m2 weights"):
        layer.load_state_dict(linear("mxfp4_e1m2").state_dict())
    assert torch.equal(layer.weight.codes, codes)


def test_changing_the_dtype_keeps_the_weight():
    layer = linear("nvfp4")
    before = nb.dequantize(layer.weight.blocks())
    assert layer.bfloat16().weight.dtype == torch.bfloat16
    assert torch.equal(nb.dequantize(layer.weight.blocks()), before)


@pytest.mark.parametrize("framework", ["numpy", "torch"])
def test_writing_to_a_mapped_weight_leaves_the_file_alone(tmp_path, framework):
    path = tmp_path / "w.safetensors"
    nb.save(path, {"w": linear().weight.blocks()})
    before = path.read_bytes()
    layer, other = nbt.Linear(nb.load(path, framework=framework)["w"], torch.zeros(24)), linear()
    layer.load_state_dict(other.state_dict())
    assert torch.equal(layer(torch.ones(70)), other(torch.ones(70)))
    assert path.read_bytes() == before


def test_torchs_thread_count_is_followed(monkeypatch):
    asked, multiply = [], nb._core.matmul
    monkeypatch.setattr(nb._core, "matmul", lambda *a: (asked.append(a[-1]), multiply(*a)))
    before = torch.get_num_threads()
    for threads in (3, 1, before):
        torch.set_num_threads(threads)
        linear()(torch.ones(70))
    assert asked == [3, 1, before]


@torch.no_grad()
def test_data_loader_workers_can_multiply():
    layer, rows = nbt.Linear(nb.quantize(torch.randn(512, 512), "mxfp4")), torch.randn(4, 64, 512)
    expected = layer(rows)  # starts the threads that a fork leaves behind

    def collate(row):
        torch.set_num_threads(2)
        return layer(row)

    loader = torch.utils.data.DataLoader(
        rows, None, num_workers=2, collate_fn=collate, timeout=60, multiprocessing_context="fork"
    )
    assert torch.equal(torch.stack(list(loader)), expected)
