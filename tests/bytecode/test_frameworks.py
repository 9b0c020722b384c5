"""Bytecode from jaxlib and from torch-mlir, whose MLIR is later than ours, compiled and run."""

import io
import os

import numpy as np
import pytest

import pymlir
from pymlir.bytecode import write_bytecode
from pymlir.ir.floats import FORMATS
from tests.support import refused

X = np.random.default_rng(0).normal(size=(2, 3, 6, 6)).astype(np.float32)


def bytecode_of(module):
    module.operation.write_bytecode(file := io.BytesIO())
    return file.getvalue()


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


def in_jaxlib(data):
    from jax.interpreters import mlir

    return mlir.ir.Module.parse(data, mlir.make_ir_context())


def test_stablehlo_from_jax_runs(jax):
    def function(x):
        y = jax.lax.conv(x, x[:, :, :2, :2], (1, 1), "SAME") @ x[0, 0]
        y = jax.numpy.where(np.arange(6) % 4 == 1, y, -y).at[np.array([1, 1])].add(1)
        return jax.lax.top_k(y[:, np.array([1, 0])], 2)[0]

    lowered = jax.jit(function).trace(X).lower(lowering_platforms=("pymlir",))
    theirs = lowered.compiler_ir()
    data = bytecode_of(theirs)
    np.testing.assert_allclose(pymlir.compile(data).main(X), function(X), rtol=1e-4, atol=1e-4)
    assert str(in_jaxlib(write_bytecode(pymlir.parse(data)))) == str(theirs)


def test_shardings_and_rarer_attributes_are_as_in_text(jax):
    t = "tensor<8x8xf32>"
    theirs = in_jaxlib(f"""sdy.mesh @m = <["x"=4, "y"=2, "z"=1]>
    func.func @f(
      %a: {t} {{sdy.sharding = #sdy.sharding<@m, [{{"x":(1)2, ?}}p1, {{}}], replicated={{"y"}}>}},
      %b: {t} {{sdy.sharding = #sdy.sharding<mesh<["w"=8]>, [{{?}}, {{}}], unreduced={{"w"}}>}},
      %t: !stablehlo.token, %c: tensor<?x2xf32, #stablehlo.bounds<4, ?>>
    ) attributes {{t.a = [
      #stablehlo<rng_distribution NORMAL>, #stablehlo<fft_type RFFT>, #stablehlo<transpose ADJOINT>,
      #stablehlo<rng_algorithm PHILOX>, #chlo<comparison_direction LT>, #sdy<manual_axes{{"x"}}>,
      #stablehlo.channel_handle<handle = 1, type = 2>,
      #stablehlo.output_operand_alias<output_tuple_indices = [1], operand_index = 2,
        operand_tuple_indices = []>,
      #stablehlo.dot_algorithm<lhs_precision_type = bf16, rhs_precision_type = bf16,
        accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1,
        num_primitive_operations = 3, allow_imprecise_accumulation = false>,
      #stablehlo.result_accuracy<atol = 0.5, ulps = 2,
        mode = #stablehlo.result_accuracy_mode<TOLERANCE>>
    ]}} {{
      %s = stablehlo.add %a, %a {{sdy.sharding = #sdy.sharding_per_value<[<@m, [{{}}, {{"z"}}]>]>}}
        : {t}
      %r = stablehlo.custom_call @g(%s) : ({t}) -> {t}
      return
    }}""")
    assert str(pymlir.parse(bytecode_of(theirs))) == str(pymlir.parse(str(theirs)))


def test_the_advice_for_vhlo_works(jax):
    from jaxlib.mlir.dialects import stablehlo

    exported = jax.export.export(jax.jit(lambda x: x * 2))(X)
    data = exported.mlir_module_serialized
    refused(data, "deserialize_portable_artifact_str")
    for given in (stablehlo.deserialize_portable_artifact_str(data), exported.mlir_module()):
        np.testing.assert_array_equal(pymlir.compile(given).main(X), X * 2)


@pytest.mark.skipif(not os.environ.get("PYMLIR_TORCH"), reason="set PYMLIR_TORCH")
@pytest.mark.parametrize("form", ["linalg-on-tensors", "tosa", "stablehlo"])
def test_a_model_from_torch_mlir_runs(form):
    torch, fx = pytest.importorskip("torch"), pytest.importorskip("torch_mlir.fx")
    nn, x = torch.nn, torch.from_numpy(X)
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 4, 3), nn.GELU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(16, 5)
    model = nn.Sequential(*layers, nn.LayerNorm(5), nn.ReLU(), nn.Softmax(1)).eval()
    data = bytecode_of(fx.export_and_import(model, x, output_type=form))
    np.testing.assert_allclose(pymlir.compile(data).main(X), model(x).detach(), atol=1e-5)


@pytest.mark.skipif(not os.environ.get("PYMLIR_TORCH"), reason="set PYMLIR_TORCH")
def test_builtin_encodings_that_came_later():
    ir = pytest.importorskip("torch_mlir.ir")
    text = f"""module attributes {{t.a = [
      affine_map<(a, b)[s] -> (a, b + s, b * 3, a mod 5, a floordiv 7, a ceildiv s, -4)>,
      affine_map<(a, b) -> (a, b)>, affine_map<(a, b) -> (b, a)>, affine_map<(a, b) -> (b)>,
      affine_set<(a, b)[s] : (a >= 0, b - s == 0)>, strided<[?, 1], offset: 3>, {", ".join(FORMATS)}
    ]}} {{}}"""
    data = bytecode_of(ir.Module.parse(text, ir.Context()))
    assert str(pymlir.parse(data)) == str(pymlir.parse(text))
