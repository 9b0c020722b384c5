"""`torch.compile` with pymlir, against PyTorch itself. Importing PyTorch is slow, so all are opt-in.

PYMLIR_TORCH=1 runs the small ones; PYMLIR_TORCH=models also downloads and runs two real models.
"""

import copy
import os
import re
import runpy

import pytest

import pymlir
from pymlir.chips import find_chip
from pymlir.driver import flow
from pymlir.driver.options import Options
from tests.support import ROOT

LEVEL = os.environ.get("PYMLIR_TORCH")
if not LEVEL:
    pytest.skip("set PYMLIR_TORCH", allow_module_level=True)
torch = pytest.importorskip("torch")
backend = pytest.importorskip("pymlir.torch").backend
real_model = pytest.mark.skipif(LEVEL != "models", reason="set PYMLIR_TORCH=models")
DEVICE = os.environ.get("PYMLIR_TORCH_DEVICE", "cpu")

from torch.utils._pytree import tree_leaves  # noqa: E402

from tests.torch_programs import PROGRAMS  # noqa: E402


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    torch.compiler.reset()


def check(function, *arguments, **settings):
    with torch.no_grad():
        found = torch.compile(function, backend=backend, fullgraph=True, **settings)(*arguments)
        torch.testing.assert_close(found, function(*arguments), equal_nan=True)


@pytest.mark.filterwarnings("ignore:pymlir cannot")
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(name, dynamic):
    function, arguments, trains = PROGRAMS[name]

    def run(wrap):
        own = copy.deepcopy(function)
        given = [each.to(DEVICE, copy=True) for each in arguments]
        leaves = [each.requires_grad_() for each in given if trains and each.is_floating_point()]
        state = own.to(DEVICE).state_dict(keep_vars=True) if hasattr(own, "state_dict") else {}
        found = tree_leaves(wrap(own)(*given))
        if trains:
            weighted = [y.flatten() * torch.arange(y.numel()).to(y).cos() for y in found]
            torch.cat(weighted).sum().backward()
        return found, given, state, [each.grad for each in (*leaves, *state.values())]

    found = run(lambda each: torch.compile(each, backend=backend, dynamic=dynamic))
    error = 2e-2 if name == "half" else 2e-4
    torch.testing.assert_close(
        found, run(lambda each: each), atol=error, rtol=error, equal_nan=True
    )


@pytest.fixture
def texts(monkeypatch):
    """Those that the backend compiles."""
    found, compile = [], pymlir.compile
    monkeypatch.setattr(pymlir, "compile", lambda t, **k: found.append(t) or compile(t, **k))
    return found


def test_attention_in_16_bits_is_one_kernel(texts, capsys):
    def function(q, k):
        q, k = q.transpose(1, 2), k.transpose(1, 2)
        return torch.nn.functional.scaled_dot_product_attention(
            q, k, k, is_causal=True, enable_gqa=True
        )

    q, k = [torch.randn(2, 40, heads, 16, device=DEVICE).half() for heads in (4, 2)]
    with torch.inference_mode():
        found = torch.compile(function, backend=backend)(q, k)
    torch.testing.assert_close(found.float(), function(q.float(), k.float()), atol=3e-3, rtol=0)
    flow.outline_kernels(pymlir.parse(texts[0]), Options(chip=find_chip("sm_90a"), verbose=True))
    assert re.findall(r"is this (\w+),", capsys.readouterr().err) == ["attention"]


def test_what_no_input_enters_is_computed_once(texts):
    def function(table):
        at = torch.arange(4, device=DEVICE)
        segments, totals = (at.diff() != 1).cumsum(0), at.cumsum(0)
        steps = (7 - 2 * at)[at.expand(3, 4)]
        return torch.nn.functional.embedding(at, table) ** 3.0, segments[at[:2]], totals, steps

    table, compiled = torch.randn(5, 3, device=DEVICE), torch.compile(function, backend=backend)
    for _ in range(2):
        torch.testing.assert_close(found := compiled(table), function(table))
        found[2].zero_()
    assert not re.search("cf.assert|scf.|powf", texts[-1])
    with pytest.raises(pymlir.MLIRError, match="index is out of range"):
        compiled(table[:3])


@pytest.mark.parametrize("in_order", [False, True])
def test_a_gpu_scatters_by_atomics_unless_asked_not_to(in_order, monkeypatch, request):
    texts, compile = [], pymlir.compile
    monkeypatch.setattr(pymlir, "compile", lambda text, **_: texts.append(text) or compile(text))
    request.addfinalizer(lambda: torch.use_deterministic_algorithms(False))
    torch.use_deterministic_algorithms(in_order)
    x, rows = torch.ones(5, 3), torch.tensor([4, 0, 4])
    check(lambda x, rows: x.index_put((rows,), x[:3], True), x, rows, options={"target": "cuda"})
    assert ("atomic_rmw" in texts[-1]) != in_order


def test_an_integer_divided_by_zero_raises():
    with pytest.raises(pymlir.MLIRError, match="divided by zero"):
        torch.compile(lambda x: 7 // x, backend=backend)(torch.arange(3))


@pytest.mark.parametrize("row", [4, -5])
def test_an_index_out_of_range_raises(row):
    x, rows = torch.ones(4, 3, device=DEVICE), torch.tensor([0, row], device=DEVICE)
    for function in lambda x, rows: x[rows], lambda x, rows: x.index_put((rows,), x[0]):
        with pytest.raises(pymlir.MLIRError, match="index is out of range"):
            torch.compile(function, backend=backend)(x, rows)


@pytest.mark.parametrize("dynamic", [False, True])
def test_scans_sorts_and_scatters(dynamic):
    def function(x, rows):
        added = x.index_put((rows,), x[:3], accumulate=True)
        return x.cumsum(1), x.cumsum(0), x.sort(1).values, x.topk(2).values, added, 1 / x.relu()

    x = torch.randn(5, 7, device=DEVICE)
    x[1, 2] = torch.nan
    check(function, x, torch.tensor([4, 0, 4], device=DEVICE), dynamic=dynamic)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float64", "int32", "uint8", "bool"])
def test_types_and_views(dtype):
    x = (torch.rand(4, 6, device=DEVICE) * 3).to(getattr(torch, dtype))
    check(lambda x: (torch.where(x != 0, x, x.flip(0)), x[1:].sum()), x.T)


def test_gradients_and_updates_in_place():
    def gradients(wrap):
        torch.manual_seed(0)
        layers = torch.nn.Linear(6, 5), torch.nn.GELU(), torch.nn.LayerNorm(5)
        model, x = torch.nn.Sequential(*layers).to(DEVICE), torch.randn(3, 6, device=DEVICE)
        wrap(lambda x: model(x.mul_(2)).pow(3).sum())(x).backward()
        return x, [each.grad for each in model.parameters()]

    compiled = gradients(lambda function: torch.compile(function, backend=backend))
    torch.testing.assert_close(compiled, gradients(lambda function: function), atol=1e-4, rtol=1e-4)


@pytest.mark.filterwarnings("error:pymlir cannot")
@pytest.mark.parametrize("dynamic", [False, True])
def test_pytorchs_own_transformer(dynamic):
    layer = torch.nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval().to(DEVICE)
    x = torch.randn(3, 5, 16, device=DEVICE)
    check(lambda x: (layer(x), layer.linear1(x), layer.self_attn(x, x, x)), x, dynamic=dynamic)


def test_pytorch_runs_what_has_no_rule_and_draws_the_random_numbers():
    def function(x):
        return torch.nn.functional.dropout(x.exp()).median(1).values * 2 + x[:, 0]

    x, found = torch.randn(9, 7, device=DEVICE), []
    with pytest.warns(UserWarning, match="cannot lower aten.median.dim;"):
        for each in function, torch.compile(function, backend=backend):
            torch.manual_seed(1)
            found.append(each(x))
    torch.testing.assert_close(*found)


def test_autograd_notices_that_a_call_wrote_a_saved_tensor():
    copy = pymlir.compile("""
    func.func @main(%from: memref<3xf32>, %to: memref<3xf32>) {
      memref.copy %from, %to : memref<3xf32> to memref<3xf32>
      return
    }""").main
    w = torch.ones(3, requires_grad=True)
    for _ in range(2):  # The second call takes the fast way.
        source, target = torch.full((3,), 2.0), torch.ones(3)
        kept, spoilt = (w * source).sum(), (w * target).sum()
        copy(source, target)
        assert torch.autograd.grad(kept, w)[0].tolist() == [2, 2, 2]
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            spoilt.backward()
    with torch.inference_mode():
        copy(source, target := torch.ones(3))
    assert target.tolist() == [2, 2, 2]


@real_model
def test_distilgpt2_gives_pytorchs_tokens():
    transformers, name = pytest.importorskip("transformers"), "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name).eval().to(DEVICE)
    prompt = transformers.AutoTokenizer.from_pretrained(name)("A compiler is", return_tensors="pt")

    def greedy(model):
        ids = prompt.input_ids.to(DEVICE)
        for _ in range(20):
            ids = torch.cat([ids, model(ids, use_cache=False).logits[:, -1:].argmax(-1)], 1)
        return ids.tolist()

    with torch.no_grad():
        assert greedy(
            torch.compile(model, backend=backend, dynamic=True, fullgraph=True)
        ) == greedy(model)


@real_model
def test_resnet18_gives_pytorchs_logits():
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    model = runpy.run_path(ROOT / "benchmarks/torch_models.py")["resnet18"]()
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    model, image = model.eval().to(DEVICE), torch.randn(1, 3, 224, 224, device=DEVICE)
    with torch.no_grad():
        found = torch.compile(model, backend=backend, fullgraph=True)(image)
        torch.testing.assert_close(found, model(image), atol=1e-4, rtol=1e-4)
