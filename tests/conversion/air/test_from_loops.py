"""Loops into AIR: the converted program must compute what the loops do."""

import numpy as np
import pytest

import pymlir
from tests.conversion.air.programs import numbers, program, run, zeros
from tests.support import opt, refused

ADD = """scf.reduce(%part : i32) {
  ^bb0(%u: i32, %v: i32):
    %both = arith.addi %u, %v : i32
    scf.reduce.return %both : i32
}"""


def converted(where, body, expected, passes=("convert-to-air",), types=None, **arguments):
    module = pymlir.parse(program(body, types=types, **arguments)).run(*passes)
    text = str(module)
    run(where, module, "f", *arguments.values())
    np.testing.assert_array_equal(arguments["out"], expected)
    return text


def levels(text):
    kinds = "air.launch", "air.segment", "air.herd"
    return [op.name[4:] for op in pymlir.parse(text).walk() if op.name in kinds]


LOOPS = {
    "scf.parallel": "scf.parallel (%{0}) = (%c{1}) to (%c{2}) step (%c{3})",
    "scf.forall": "scf.forall (%{0}) = ({1}) to ({2}) step ({3})",
    "affine.parallel": "affine.parallel (%{0}) = ({1}) to ({2}) step ({3})",
}


def nest(kind):
    loops = [LOOPS[kind].format(*each) for each in [("p", 1, 5, 2), ("q", 0, 3, 1), ("r", 2, 8, 3)]]
    return f"""{" { ".join(loops)} {{
      %v = memref.load %a[%p, %q, %r]
      memref.store %v, %out[%r, %q, %p]
    }} }} }}"""


@pytest.mark.parametrize("kind", LOOPS)
@pytest.mark.parametrize(
    ("passes", "made"),
    [
        (["convert-to-air"], ["launch", "segment", "segment", "herd"]),
        (
            ["air-par-to-herd{depth=2}", "air-par-to-segment{depth=1}", "air-par-to-launch"],
            ["launch", "segment", "herd"],
        ),
        (
            ["air-par-to-herd{depth=-1 first-dim=1}", "air-insert-launch-around-herd"],
            ["launch", "segment", "herd"],
        ),
    ],
    ids=["chained", "by depth", "innermost"],
)
def test_each_kind_of_loop_becomes_each_level(where, kind, passes, made):
    a, expected = numbers(5, 3, 8), zeros(8, 3, 5)
    expected[2::3, :, 1::2] = a.T[2::3, :, 1::2]
    text = converted(where, nest(kind), expected, passes, a=a, out=zeros(8, 3, 5))
    assert levels(text) == made


def test_tiles_may_be_ragged_and_dynamic(where):
    view, part = "memref<?xi32, strided<[1], offset: ?>>", "memref<?xi32, strided<[1]>, 1>"
    body = f"""scf.parallel (%start) = (%c0) to (%n) step (%c16) {{
      %size = affine.min affine_map<(at)[n] -> (16, n - at)>(%start)[%n]
      %tile = alloc 16xi32, 1
      %used = memref.subview %tile[0] [%size] [1] : !tile to {part}
      %from = memref.subview %out[%start] [%size] [1] : !out to {view}
      memref.copy %from, %used : {view} to {part}
      scf.parallel (%x) = (%c0) to (%size) step (%c1) {{
        %v = memref.load %tile[%x]
        %w = arith.muli %v, %v : i32
        memref.store %w, %tile[%x]
      }}
      linalg.copy ins(%used : {part}) outs(%from : {view})
    }}"""
    out = numbers(50)
    expected = np.r_[out[:37] ** 2, out[37:]]
    text = converted(where, body, expected, types={"out": "memref<?xi32>"}, out=out, n=37)
    assert text.count("air.dma_memcpy_nd") == 2 and "subview" not in text


def test_the_host_may_use_a_reduction(where):
    body = f"""%total = scf.parallel (%x, %y) = (%c0, %c0) to (%c5, %c7) step (%c1, %c2) init (%i9) -> i32 {{
      %part = memref.load %a[%x, %y]
      {ADD}
    }}
    %square = arith.muli %total, %total : i32
    memref.store %square, %out[]"""
    a = numbers(5, 7)
    converted(where, body, (a[:, ::2].sum() + 9) ** 2, a=a, out=zeros())


def test_a_function_may_return_a_reduction():
    text = f"""func.func @sum(%a: memref<64xi32>) -> i32 {{
      %c0 = arith.constant 0 : index
      %c8 = arith.constant 8 : index
      %c64 = arith.constant 64 : index
      %zero = arith.constant 0 : i32
      %total = scf.parallel (%x) = (%c0) to (%c64) step (%c8) init (%zero) -> i32 {{
        %part = affine.parallel (%y) = (0) to (8) reduce ("addi") -> i32 {{
          %at = arith.addi %x, %y : index
          %v = memref.load %a[%at] : memref<64xi32>
          affine.yield %v : i32
        }}
        {ADD}
      }}
      return %total : i32
    }}"""
    a = numbers(64)
    assert pymlir.compile(opt(text, "convert-to-air")).sum(a) == a.sum()


def test_iterations_that_fill_one_private_buffer_share_it(where):
    body = """scf.forall (%b) in (2) {
      %row = alloc 8xi32, 2
      scf.forall (%x) in (8) {
        %v = memref.load %a[%b, %x]
        memref.store %v, %row[%x]
      }
      scf.forall (%x) in (8) {
        %y = arith.subi %c7, %x : index
        %v = memref.load %row[%y]
        memref.store %v, %out[%b, %x]
      } }"""
    a = numbers(2, 8)
    converted(where, body, a[:, ::-1], a=a, out=zeros(2, 8))


def test_a_loop_that_joins_tokens_becomes_a_launch(where):
    body = """%start = air.wait_all async
    %all = scf.parallel (%x) = (%c0) to (%c8) step (%c4) init (%start) -> !air.async.token {
      %one = dma async [%start] (%out[%x] [4] [1], %a[%x] [4] [1])
      scf.reduce(%one : !air.async.token) {
      ^bb0(%u: !air.async.token, %v: !air.async.token):
        %both = air.wait_all async [%u, %v]
        scf.reduce.return %both : !air.async.token
      } }
    air.wait_all [%all]"""
    a = numbers(8)
    assert levels(converted(where, body, a, ["air-par-to-launch"], a=a, out=zeros(8))) == ["launch"]


@pytest.mark.parametrize(
    ("views", "type", "model"),
    [
        (
            """%s = memref.subview %a[1, %n] [4, 6] [1, 1] : !a to memref<4x6xi32, strided<[8, 1], offset: ?>>
            %v = memref.subview %s[1, 1] [2, 3] [2, 2] : memref<4x6xi32, strided<[8, 1], offset: ?>> to !v""",
            "memref<2x3xi32, strided<[16, 2], offset: ?>>",
            lambda a: a[2:5:2, 3:8:2],
        ),
        (
            "%v = memref.subview %a[1, %n] [6, 1] [1, 1] : !a to !v",
            "memref<6xi32, strided<[8], offset: ?>>",
            lambda a: a[1:7, 2],
        ),
        (
            """%e = memref.expand_shape %a [[0, 1], [2]] output_shape [2, 4, 8] : !a into memref<2x4x8xi32>
            %v = memref.transpose %e (i, j, k) -> (k, i, j) : memref<2x4x8xi32> to !v""",
            "memref<8x2x4xi32, strided<[1, 32, 8]>>",
            lambda a: a.reshape(2, 4, 8).transpose(2, 0, 1),
        ),
        (
            "%v = memref.reinterpret_cast %a to offset: [%n], sizes: [3, 2], strides: [1, 16] : !a to !v",
            "memref<3x2xi32, strided<[1, 16], offset: ?>>",
            lambda a: a[0:3:2, 2:5].T,
        ),
        (
            """%c = memref.cast %a : !a to memref<?x?xi32>
            %v = memref.subview %c[%n, 0] [2, 8] [1, 1] : memref<?x?xi32> to !v""",
            "memref<2x8xi32, strided<[?, 1], offset: ?>>",
            lambda a: a[2:4],
        ),
    ],
    ids=["strided", "column", "transposed", "reinterpreted", "dynamic"],
)
def test_a_copy_through_views_keeps_its_elements(views, type, model):
    a = numbers(8, 8)
    shape = model(a).shape
    body = f"""air.launch () in () {{
      {views}
      %tile = alloc {"".join(f"{n}x" for n in shape)}i32, 1
      memref.copy %v, %tile : !v to !tile
      memref.copy %tile, %out : !tile to !out
    }}"""
    passes = ["air-copy-to-dma", "canonicalize"]
    text = converted("cpu", body, model(a), passes, {"v": type}, a=a, out=zeros(*shape), n=2)
    assert "memref.copy" not in text


def test_a_reduction_cannot_be_a_launch():
    body = f"""%r = scf.parallel (%x) = (%c0) to (%c4) step (%c1) init (%i0) -> i32 {{
      %part = memref.load %a[%x]
      {ADD} }}"""
    refused(program(body, a=zeros(4)), "only 'air.herd'", "air-par-to-launch")
