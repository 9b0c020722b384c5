"""Which work becomes kernels on a GPU target, and that those give the right values."""

import gc
import os

import numpy as np
import pytest

import pymlir
from pymlir.analysis.arguments import Access
from pymlir.driver import flow
from pymlir.driver.options import Options
from pymlir.driver.signatures import public_signatures
from pymlir.ir.diagnostics import handle_diagnostics
from tests.codegen.processors import emulator
from tests.runtime.conftest import hip  # noqa: F401
from tests.runtime.hip_stand_in import on_stand_in
from tests.transforms.random_tensors import Program
from tests.transforms.test_bufferization import FIRST, SECOND

T = "tensor<300xi32>"
X = np.arange(300, dtype=np.int32)[::-1].copy()
CONSTANTS = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 3, 100, 300))
PROGRAMS = {
    "a returned argument": ("return %x", X),
    "a constant": (
        f"%k = arith.constant dense<{list(range(300))}> : {T}\n%r = arith.addi %x, %k : {T}\nreturn %r",
        np.full(300, 299),
    ),
    "a gather": (
        f"""%r = tensor.generate {{ ^bb0(%i: index):
          %n = tensor.extract %x[%i] : {T}
          %at = arith.index_cast %n : i32 to index
          %v = tensor.extract %x[%at] : {T}
          tensor.yield %v : i32 }} : {T}
        return %r""",
        X[X],
    ),
    "a thread for each row": (
        f"""%r = scf.forall (%row) = (0) to (300) step (3) shared_outs(%s = %x) -> ({T}) {{
          %p = tensor.extract_slice %s[%row] [3] [1] : {T} to tensor<3xi32>
          %q = scf.for %i = %c1 to %c3 step %c1 iter_args(%t = %p) -> tensor<3xi32> {{
            %h = arith.subi %i, %c1 : index
            %a = tensor.extract %t[%h] : tensor<3xi32>
            %b = tensor.extract %t[%i] : tensor<3xi32>
            %sum = arith.addi %a, %b : i32
            %u = tensor.insert %sum into %t[%i] : tensor<3xi32>
            scf.yield %u : tensor<3xi32>
          }}
          scf.forall.in_parallel {{
            tensor.parallel_insert_slice %q into %s[%row] [3] [1] : tensor<3xi32> into {T}
          }}
        }}
        return %r""",
        X.reshape(-1, 3).cumsum(1).ravel(),
    ),
    "a sequential loop and a store": (
        f"""%zero = arith.constant 0 : i32
        %sum = scf.for %i = %c0 to %c100 step %c1 iter_args(%s = %zero) -> i32 {{
          %v = tensor.extract %x[%i] : {T}
          %t = arith.addi %s, %v : i32
          scf.yield %t : i32
        }}
        %r = tensor.insert %sum into %x[%c3] : {T}
        return %r""",
        np.where(X == 296, X[:100].sum(), X),
    ),
    "a condition": (
        f"""%limit = arith.constant 1000 : i32
        %r = scf.while (%t = %x) : ({T}) -> {T} {{
          %v = tensor.extract %t[%c1] : {T}
          %go = arith.cmpi slt, %v, %limit : i32
          scf.condition(%go) %t : {T}
        }} do {{ ^bb0(%t: {T}):
          %u = arith.addi %t, %t : {T}
          scf.yield %u : {T}
        }}
        return %r""",
        4 * X,
    ),
}


def function(name):
    return f"func.func @f(%x: {T}) -> {T} {{ {CONSTANTS}\n{PROGRAMS[name][0]} : {T} }}"


def outlined(text, verbose=False):
    module, told = pymlir.parse(text), []
    with handle_diagnostics(told.append):
        flow.outline_kernels(module, Options(verbose=verbose))
    return module, [f"{each.severity}: {each.message}" for each in told]


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_host_touches_no_tensor(name):
    module, told = outlined(function(name))
    assert public_signatures(module)[0].accesses[0] & ~Access.DEVICE == Access.NONE
    assert "host_shared" not in str(module.run("gpu-reach-buffers{apart}"))
    assert told == []


@on_stand_in
def _emulated(hip):  # noqa: F811
    hip.emulate = emulator().run
    for name, (_, wanted) in PROGRAMS.items():
        np.testing.assert_array_equal(pymlir.compile(function(name), "hip").f(X), wanted, name)
    for seed in range(int(os.environ.get("PYMLIR_TENSOR_SEEDS", 0))):
        program = Program(seed, dynamic=seed % 2 == 1, length=5)
        compiled = pymlir.compile(program.text, "hip")
        for flag in (False, True):
            wanted = program.run(FIRST, SECOND, flag)
            np.testing.assert_array_equal(compiled.f(FIRST, SECOND, flag), wanted, str(seed))
        del compiled
    gc.collect()
    hip.hipDeviceSynchronize()
    assert not hip.memory and not hip.managed


def test_kernels_give_the_right_values_in_the_emulator(hip):  # noqa: F811
    emulator()
    _emulated(hip)


def test_verbose_lists_host_work_and_heavy_work_is_a_warning():
    _, told = outlined(function("a condition"), verbose=True)
    assert [each for each in told if "on the schedule" not in each] == [
        "remark: 'scf.while' runs in one work-group: its steps are small"
    ]
    type = "memref<2048x2048xf32>"
    _, told = outlined(f"""
    func.func private @g(f32) -> f32
    func.func @f(%x: {type}) {{
      linalg.map ins(%x : {type}) outs(%x : {type}) (%a: f32, %b: f32) {{
        %r = func.call @g(%a) : (f32) -> f32
        linalg.yield %r : f32
      }}
      return
    }}""")
    assert told == ["warning: 'linalg.map' stays on the host: it calls a function"]
