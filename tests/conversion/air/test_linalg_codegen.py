"""air-linalg-codegen, and the way on from it to kernels and to channels."""

import numpy as np
import pytest

import pymlir
from pymlir.dialects import air, memref, scf
from tests.conversion.air.programs import numbers, program, run
from tests.support import refused

MATMUL = "linalg.matmul ins(%a, %b : !a, !b) outs(%c : !c)"
ROW_SCALE = """linalg.generic {
    indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
    iterator_types = ["parallel", "parallel"]} ins(%a, %b : !a, !b) outs(%c : !c) {
  ^bb0(%x: i32, %y: i32, %unused: i32):
    %column = linalg.index 1 : index
    %j = arith.index_cast %column : index to i32
    %scaled = arith.muli %x, %y : i32
    %sum = arith.addi %scaled, %j : i32
    linalg.yield %sum : i32
}"""


def tiled(body, options, **arguments):
    return pymlir.parse(program(body, **arguments)).run(f"air-linalg-codegen{{{options}}}")


def buffers(module):
    return [(op.type.shape, air.memory_space(op.type)) for op in module.walk(memref.Alloc)]


@pytest.mark.parametrize("where", ["cpu", "cuda", "hip"])
def test_a_tiled_matmul_becomes_a_herd(where):
    a, b, c = numbers(16, 24), numbers(24, 32), numbers(16, 32)
    module = tiled(MATMUL, "l1-tile-size=4,8,8 l2-tile-size=8,16,24", a=a, b=b, c=c)
    assert buffers(module)[2:4] == [((8, 16), air.SHARED), ((4, 8), air.PRIVATE)]
    expected = c + a @ b
    run(where, module.run("convert-to-air"), "f", a, b, c)
    np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize(
    ("options", "after"),
    [
        ("", "convert-to-air,air-dependency"),
        ("l1-tile-size=5,7,4 l1-tile-permute=2,0,1", "convert-to-air"),
        ("l1-tile-size=4,4,0 l2-tile-size=7,9,5 l2-promote-operands=0,1", "convert-to-air"),
    ],
)
def test_tiles_need_not_divide_a_matmul(options, after):
    a, b, c = numbers(12, 10), numbers(10, 18), numbers(12, 18)
    expected = c + a @ b
    run("cpu", tiled(MATMUL, options, a=a, b=b, c=c).run(after), "f", a, b, c)
    np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize("options", ["l1-size=512 herd-size=4,2", "l2-size=2048 l1-tile-size=3,5"])
def test_a_generic_is_cut_to_fit(options):
    a, b, c = numbers(16, 40), numbers(16), numbers(16, 40)
    module = tiled(ROW_SCALE, options, a=a, b=b, c=c)
    assert sum(4 * np.prod(shape) for shape, space in buffers(module) if space == 2) <= 1024
    run("cpu", module.run("convert-to-air"), "f", a, b, c)
    np.testing.assert_array_equal(c, a * b[:, None] + np.arange(40))


def test_a_convolution_is_tiled():
    a, b, c = numbers(1, 3, 8, 8), numbers(4, 3, 3, 3), numbers(1, 4, 6, 6)
    body = "linalg.conv_2d_nchw_fchw ins(%a, %b : !a, !b) outs(%c : !c)"
    windows = np.lib.stride_tricks.sliding_window_view(a, (3, 3), (2, 3))
    expected = c + np.einsum("nchwyx,fcyx->nfhw", windows, b)
    module = tiled(body, "l1-tile-size=1,2,4,3,2 herd-size=1,2", a=a, b=b, c=c)
    run("cpu", module.run("convert-to-air"), "f", a, b, c)
    np.testing.assert_array_equal(c, expected)


def test_only_the_filtered_ops_are_taken_and_bad_options_are_refused():
    arrays = dict.fromkeys("abc", numbers(4, 4))
    assert not any(tiled(MATMUL, "input-filter=other", **arrays).walk(scf.Parallel))
    text = program(MATMUL, **arrays)
    refused(text, "in the order", "air-linalg-codegen{l1-tile-permute=0,0,1}")
    with pytest.raises(pymlir.MLIRError, match="no negative size"):
        tiled(MATMUL, "l1-tile-size=-1", **arrays)
