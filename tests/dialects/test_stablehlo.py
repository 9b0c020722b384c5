"""jaxlib is the judge of the syntax of stablehlo, chlo and sdy."""

from pathlib import Path

import pytest
from hypothesis import given, settings

from pymlir import testing
from tests.support import opt, refused

EVERY_FORM = Path(__file__).with_name("stablehlo.mlir").read_text()


def by_jaxlib(text, generic=False):
    pytest.importorskip("jax")
    from jax.extend.mlir import ir
    from jax.interpreters.mlir import make_ir_context

    with make_ir_context():
        return ir.Module.parse(text).operation.get_asm(print_generic_op_form=generic)


def test_each_form_reads_back():
    text = opt(EVERY_FORM)
    assert opt(text) == text == opt(opt(text, generic=True))


def test_jaxlib_reads_what_we_print_as_the_same_module_and_we_read_it():
    theirs = by_jaxlib(EVERY_FORM)
    assert by_jaxlib(opt(EVERY_FORM)) == theirs == by_jaxlib(opt(EVERY_FORM, generic=True))
    assert opt(theirs) == opt(EVERY_FORM) == opt(by_jaxlib(theirs, generic=True))
    assert opt(theirs).split() == theirs.split()


@pytest.mark.parametrize("dialect", ["stablehlo", "chlo", "sdy"])
def test_random_ops_read_back(dialect):
    settings(max_examples=10)(given(testing.dialect_modules(dialect))(testing.check_round_trip))()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("%x, %d : (tensor<4xf32>, tensor<?xf32>) -> tensor<4xf32>", "%x, %d : (tensor<4xf32>, tensor<?xf32>) -> tensor<5xf32>", "result types (tensor<4xf32>)"),
        ("is_finite %x : (tensor<4xf32>)", "is_finite %i : (tensor<4xui32>)", "float"),
        ("-> tensor<4x4xi8>", "-> tensor<4x2xi8>", "matching shapes"),
        ("format = e5m10", "format = e5", "such as e5m10"),
        ("k = 2", "k = 5", "k to fit"),
        ("dims = [2, 0]", "dims = [2, 2]", "distinct and in [0, 3)"),
        ("dims = [2, 0]", "dims = [0, 2]", "size 4 to be 1 or 6"),
        ("-> tensor<24xf32>", "-> tensor<25xf32>", "number of elements"),
        ("[1:3, 0:6:2]", "[1:3, 0:7:2]", "0:7 to be within"),
        ("sizes = [1, 2]", "sizes = [5, 2]", "5 to fit in 4"),
        ("interior = [1, 0]", "interior = [1]", "2 entries in interior"),
        ("array<i64: 1, 6>", "array<i64: 2, 6>", "size 1 in the dropped"),
        ("update_window_dims = [1]", "update_window_dims = [0]", "matching shapes"),
        ("contracting_dims = [2] x [1]", "contracting_dims = [0] x [1]", "distinct"),
        ("stride = [2]", "stride = [0]", "positive strides"),
        ("stride = [2]", "stride = [1]", "result types (tensor<2x4x4xf32>)"),
        ("]x[0, i, o]->[b, f, 0]", "]x[0, i, i]->[b, f, 0]", "each of i, o, 0 once"),
        ('"ab,b->a"', '"ab,b->c"', "subscripts"),
        ("type = RFFT", "type = FFT", "complex"),
        ("stablehlo.return %a, %d : tensor<f32>, tensor<i32>", "stablehlo.return %a : tensor<f32>", "its region to return"),
        ("applies stablehlo.add", "applies stablehlo.abs", "binary elementwise"),
        ("decomposition = @twice", "decomposition = @shapes", "type of its decomposition"),
    ],
)  # fmt: skip
def test_broken_constraints_are_named(old, new, message):
    assert old in EVERY_FORM
    refused(EVERY_FORM.replace(old, new, 1), message)
