"""Inputs that would make a pass run for ever, or leave invalid IR."""

import pytest

from pymlir.ir import handle_diagnostics
from pymlir.transforms.core import inline
from tests.support import opt, refused, upstream_opt

HUGE = "vector<100000x100000xf32>"


def test_inlining_stops_where_each_level_doubles_the_code(monkeypatch):
    monkeypatch.setattr(inline, "_MIN_COPIES", 0)
    monkeypatch.setattr(inline, "_COPIES_PER_OP", 10)
    levels = [
        f"func.func @f{n}() {{ {f'call @f{n + 1}() : () -> () ' * 2} return }}" for n in range(40)
    ]
    with handle_diagnostics((reported := []).append):
        text = opt("\n".join([*levels, "func.func private @f40()"]), "inline")
    assert text.count("call") < 4000 and "inline stopped" in reported[0].message


def test_maps_that_would_double_are_composed_only_so_far():
    map = "affine_map<(d0) -> (d0 floordiv 3 + d0 mod 5)>"
    chain = "".join(f"%v{n + 1} = affine.apply {map}(%v{n})\n" for n in range(40))
    text = opt(
        f"func.func @f(%v0: index) -> index {{ {chain} return %v40 : index }}", "canonicalize"
    )
    assert 1 < text.count("affine.apply") < 20 and len(text) < 50_000


@pytest.mark.parametrize(
    ("op", "name"),
    [
        (f"%r = arith.negf %v : {HUGE}", "convert-arith-to-llvm"),
        (f"%r = math.tan %v : {HUGE}", "convert-math-to-libm"),
        (f"%r = vector.transpose %v, [1, 0] : {HUGE} to {HUGE}", "convert-vector-to-llvm"),
        (f"vector.print %v : {HUGE}", "convert-vector-to-scf"),
        ("%r = math.ipowi %i, %i : i8000000", "convert-math-to-llvm"),
    ],
)
def test_what_is_too_large_to_unroll_is_refused(op, name):
    error = refused(f"func.func @f(%v: {HUGE}, %i: i8000000) {{\n{op}\nreturn }}", "cannot", name)
    assert str(error).startswith("<string>:2:")


def test_a_shuffle_of_a_huge_splat_folds():
    type = "vector<4000000000xi8>"
    text = f"""func.func @f() -> vector<2xi8> {{
      %ones = arith.constant dense<1> : {type}
      %r = vector.shuffle %ones, %ones [0, 4000000000] : {type}, {type}
      return %r : vector<2xi8>
    }}"""
    assert "dense<1> : vector<2xi8>" in opt(text, "canonicalize")


VALID_AFTER = {
    "canonicalize": """func.func @f(%a: memref<2xf32>, %b: memref<4xf32>) {
      %any = memref.cast %a : memref<2xf32> to memref<?xf32>
      memref.copy %any, %b : memref<?xf32> to memref<4xf32>
      return
    }""",
    "expand-strided-metadata": """func.func @f(%m: memref<?xf32>, %n: index) {
      %c0 = arith.constant 0 : index
      affine.for %i = 0 to 4 {
        %part = memref.subview %m[%i] [%n] [1] : memref<?xf32> to memref<?xf32, strided<[1], offset: ?>>
        %size = memref.dim %part, %c0 : memref<?xf32, strided<[1], offset: ?>>
        affine.for %j = 0 to %size { "any.use"() : () -> () }
      }
      return
    }""",
    "convert-func-to-llvm": """func.func private @g(tensor<f32>)
    func.func @f() {
      %g = func.constant @g : (tensor<f32>) -> ()
      return
    }""",
    "convert-vector-to-llvm": """func.func @f(%m: memref<8xf32>, %i: index, %k: vector<1x4xi1>, %v: vector<1x4xf32>) {
      %r = vector.maskedload %m[%i], %k, %v : memref<8xf32>, vector<1x4xi1>, vector<1x4xf32> into vector<1x4xf32>
      return
    }""",
    "convert-vector-to-scf": """func.func @f(%v: vector<2xf32>) -> vector<2xf32> {
      vector.print %v : vector<2xf32>
      %r = arith.negf %v : vector<2xf32>
      return %r : vector<2xf32>
    }""",
}


@pytest.mark.parametrize("name", VALID_AFTER)
def test_upstream_reads_the_result(name):
    assert "@f(" in upstream_opt(opt(VALID_AFTER[name], name))
