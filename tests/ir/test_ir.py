"""Building, editing, comparing and verifying IR."""

import copy
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pymlir
from pymlir import ir
from pymlir.dialects import arith, builtin, func
from pymlir.syntax import parse_attribute, parse_type, print_op
from tests.ods import toy
from tests.support import refused


def sum_module():
    with builtin.Module() as module, func.define("f", ir.i32) as (x,):
        func.Return([toy.Add(x, toy.Constant(ir.IntegerAttr(1, ir.i32)), math="a")])
    return module


def test_builders_infer_types_and_take_the_callers_line():
    module = sum_module()
    ir.verify(module)
    add = next(module.walk(toy.Add))
    assert add.type is ir.i32
    assert add.location == ir.FileLoc(__file__, sum_module.__code__.co_firstlineno + 2, 1)
    assert ir.lookup_symbol(add, "f").function_type is parse_type("(i32) -> i32")


def test_ops_match_by_their_fields():
    match next(sum_module().walk(toy.Add)):
        case toy.Add(ir.BlockArgument(), toy.Constant(ir.IntegerAttr(value)), flags):
            assert (value, flags) == (1, {"a"})
        case _:
            pytest.fail("no match")


@pytest.mark.parametrize(
    "duplicate", [ir.Operation.clone, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_copies_are_equal_and_independent(duplicate):
    module = sum_module()
    twin = duplicate(module)
    assert ir.equivalent(module, twin)
    assert print_op(module, debuginfo=True) == print_op(twin, debuginfo=True)
    add = next(twin.walk(toy.Add))
    add.lhs = add.rhs
    assert not ir.equivalent(module, twin)


def test_attributes_pickle_to_the_same_object():
    attribute = parse_attribute(
        "[#toy<axis y>, !toy.fixed<8, 2>, affine_map<(i) -> (i + 1)>, 0x7FC00001 : f32]"
    )
    assert pickle.loads(pickle.dumps(attribute)) is attribute


def test_erased_ops_fail_at_once():
    module = sum_module()
    add, ret = next(module.walk(toy.Add)), next(module.walk(func.Return))
    with pytest.raises(ir.ErasedError, match="still uses it"):
        add.erase()
    add.replace_with(add.lhs)
    for misuse in (
        lambda: add.lhs,
        lambda: ret.set_operand(0, add),
        lambda: add.move_before(ret),
        add.erase,
    ):
        with pytest.raises(ir.ErasedError):
            misuse()


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", ">i4", "i8", "f2", "f4", "f8", "c8"])
def test_dense_attributes_convert_to_and_from_numpy(dtype):
    array = (np.arange(6).reshape(3, 2).T % 4).astype(dtype)
    dense = ir.DenseElementsAttr.from_numpy(array)
    np.testing.assert_array_equal(parse_attribute(str(dense)).to_numpy(), array)


def test_a_constant_takes_an_array():
    constant = arith.Constant(np.arange(3.0), ir.VectorType([3], ir.f16))
    assert constant.value is parse_attribute("dense<[0.0, 1.0, 2.0]> : vector<3xf16>")


def test_parse_names_what_it_takes():
    with pytest.raises(TypeError, match="a str, bytes or a Source, not int"):
        pymlir.parse(3)


def test_elements_that_numpy_lacks_widen():
    assert parse_attribute("dense<[1.5, -2.0]> : tensor<2xbf16>").to_numpy().tolist() == [1.5, -2]
    narrow = ir.DenseElementsAttr.from_numpy([-4, 3], parse_type("vector<2xi3>"))
    assert narrow.to_numpy().tolist() == [-4, 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            'func.func @f() { "t.use"(%a) : (i1) -> ()\n %a = "t.def"() : () -> i1\n return }',
            "does not dominate",
        ),
        (
            '%a = "t.def"() : () -> i1\nfunc.func @f() { "t.use"(%a) : (i1) -> ()\n return }',
            "defined outside",
        ),
        ("func.func @f() { %c = toy.constant 1 }", "no terminator"),
        ("func.func @f() { return\n return }", "must be the last"),
        ("func.func @f() { ^a: toy.jump ^a }", "may not have predecessors"),
        ("func.func private @f()\nfunc.func private @f()", "redefinition of symbol"),
        ("func.func @f() { call @g() : () -> ()\n return }", "valid function"),
    ],
)
def test_the_verifier_refuses(text, message):
    refused(text, message)


def test_each_faulty_function_is_reported():
    error = refused("func.func @f() -> i1 { return }\nfunc.func @g() -> i8 { return }", "@f")
    assert [each.position.line for each in error.diagnostics] == [1, 2]


def test_invalid_ir_still_prints():
    module = sum_module()
    next(module.walk(toy.Add)).operands = []
    assert '"toy.add"()' in str(module)


def test_a_notebook_gets_highlighted_and_escaped_text():
    html = pymlir.parse('module attributes {a.b = "<script>"} {}')._repr_html_()
    assert "<script>" not in html and "&lt;script&gt;" in html and "color:" in html


def test_threads_with_their_own_contexts_and_builders():
    def work(number):
        context = ir.Context(allow_unregistered=bool(number % 2))
        try:
            pymlir.parse('"t.op"() : () -> ()', context=context)
        except ir.MLIRError:
            return number % 2 == 0 and str(sum_module())
        return number % 2 == 1 and str(sum_module())

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(200))) == {str(sum_module())}


def test_importing_loads_little_and_changes_no_setting():
    script = """if True:
        import gc, sys
        state = lambda: (sys.getrecursionlimit(), gc.isenabled(), gc.get_threshold(), sys.get_int_max_str_digits())
        before = state()
        import pymlir
        assert not [m for m in sys.modules if m.startswith(("pymlir.dialects", "numpy", "llvmlite"))]
        pymlir.parse("module {}")
        assert state() == before
        assert pymlir.opencl.Program and not hasattr(pymlir, "opengl")"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
