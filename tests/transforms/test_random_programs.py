"""Random programs give the same bits before and after random pipelines."""

import os
import random

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import pymlir
from pymlir.dialects import arith
from tests.support import upstream_opt, upstream_run
from tests.transforms.random_programs import program
from tests.transforms.random_vectors import vector_program

PASSES = [
    "canonicalize", "canonicalize{region-simplify=aggressive}", "canonicalize{top-down=false}",
    "cse", "sccp", "inline", "symbol-dce", "loop-invariant-code-motion", "mem2reg", "arith-expand",
    "lower-affine", "lower-affine,convert-scf-to-cf", "lower-affine,convert-scf-to-cf,mem2reg",
]  # fmt: skip
VECTOR_PASSES = [
    "canonicalize", "canonicalize{top-down=false}", "cse", "sccp", "expand-strided-metadata",
    "convert-vector-to-scf", "convert-vector-to-scf{full-unroll}",
]  # fmt: skip
INPUTS = [(0, 0, 0.0), (5, -3, 1.5), (-(2**63), 2**31 - 1, -1e30), (123456789123, 77, -0.3)]
TO_LLVM = "--lower-affine --convert-scf-to-cf --convert-to-llvm".split()
# Lowered first, a program is out of the reach of the passes that `compile` itself runs.
LOWER = (
    "expand-strided-metadata,lower-affine,convert-scf-to-cf,"
    "convert-to-llvm{filter-dialects=arith,cf,index,math,memref,ub,vector},"
    "reconcile-unrealized-casts"
)
EXAMPLES = int(os.environ.get("PYMLIR_EXAMPLES", 16))


def results(text, *passes):
    compiled = pymlir.compile(pymlir.parse(text).run(*passes, LOWER), target="cpu")
    return [compiled.f(*arguments) for arguments in INPUTS]


def check_pipelines(examples, generate=program, choices=PASSES):
    @settings(max_examples=examples, phases=[Phase.generate])
    @given(st.integers(0, 2**32), st.lists(st.sampled_from(choices), min_size=2, max_size=6))
    def same_bits(seed, passes):
        text = generate(random.Random(seed))
        assert results(text, *passes) == results(text), text

    same_bits()


def test_pipelines_keep_results():
    check_pipelines(EXAMPLES)


def test_pipelines_keep_the_results_of_vector_ops():
    check_pipelines(EXAMPLES // 2, vector_program, VECTOR_PASSES)


def test_a_wrong_fold_is_caught(monkeypatch):
    # Signed and unsigned minima differ only where one number is negative.
    monkeypatch.setattr(arith.MinSI, "compute", staticmethod(arith.MinUI.compute))
    with pytest.raises(AssertionError):
        check_pipelines(60)


@pytest.mark.parametrize("seed", range(max(6, EXAMPLES // 10)))
def test_upstream_agrees(seed):
    text = program(random.Random(seed))
    a, b, x = INPUTS[1]
    main = f"""
    func.func @main() -> i64 {{
      %a = arith.constant {a} : i64
      %b = arith.constant {b} : i32
      %x = arith.constant {x} : f64
      %sum = call @f(%a, %b, %x) : (i64, i32, f64) -> i64
      return %sum : i64
    }}"""
    lowered = upstream_opt(text + main, *TO_LLVM, "--reconcile-unrealized-casts")
    theirs = upstream_run(lowered, "i64", "float16_utils")
    assert results(text, "inline", "mem2reg", "sccp", "canonicalize", "cse")[1] == int(theirs)
