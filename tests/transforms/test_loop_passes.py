"""The passes on loops keep results, and do what they are for."""

import itertools
import os
import random
from functools import cache

import numpy as np
import pytest

import pymlir
from pymlir.analysis.constraints import System
from pymlir.dialects import affine, scf
from pymlir.transforms.scf import coalescing, fusion, unrolling
from tests.support import opt, refused, same_as_upstream
from tests.transforms.random_nests import SIDE, nests

EXAMPLES = int(os.environ.get("PYMLIR_EXAMPLES", 20)) // 5
NAMES = [f"f{seed}{'_apart' * (seed % 3 > 0)}" for seed in range(EXAMPLES)]


@cache
def module_text(structured):
    return "\n".join(nests(random.Random(name), name, structured) for name in NAMES)


def outcomes(module):
    program, found = pymlir.compile(module, target="cpu"), {}
    for name, n, shift in itertools.product(NAMES, (-3, 0, 3, 6), (SIDE, 0, 1)):
        if shift == SIDE or not name.endswith("_apart"):
            memory = np.arange(2 * SIDE * SIDE, dtype=np.int32).reshape(-1, SIDE) * 7919
            program[name](memory[:SIDE], memory[shift : shift + SIDE], n)
            found[name, n, shift] = memory.tobytes()
    return found


@cache
def expected(structured):
    return outcomes(pymlir.parse(module_text(structured)))


def check(module, structured=False):
    assert str(module) != str(pymlir.parse(module_text(structured)))
    pymlir.ir.verify(module)
    found = outcomes(module)
    assert [key for key, bits in expected(structured).items() if found[key] != bits] == []


@pytest.mark.parametrize(
    "passes",
    [
        "affine-loop-tile{tile-sizes=2,3 separate},affine-loop-normalize{promote-single-iter}",
        "affine-loop-unroll{unroll-factor=2 cleanup-unroll},affine-scalrep",
        "affine-simplify-structures,affine-super-vectorize{virtual-vector-size=4}",
        "affine-loop-fusion{maximal},affine-loop-invariant-code-motion,affine-scalrep",
        "affine-loop-invariant-code-motion,affine-loop-fusion,int-range-optimizations",
        "affine-parallelize,affine-loop-normalize,lower-affine,canonicalize,"
        "scf-parallel-loop-fusion,scf-parallel-loop-tiling{parallel-loop-tile-sizes=4,2}",
        "lower-affine,scf-for-loop-peeling{peel-front},scf-for-loop-peeling,remove-dead-values",
    ],
)
def test_random_nests_keep_their_results(passes):
    check(pymlir.parse(module_text(False)).run(passes))


def test_parallel_loops_may_run_backwards():
    module = pymlir.parse(module_text(False)).run("affine-parallelize", "lower-affine")
    for loop in module.walk(scf.Parallel):
        (counter,), (lower,), (upper,), (step,) = (
            loop.induction_variables, loop.lower_bounds, loop.upper_bounds, loop.steps,
        )  # fmt: skip
        users, (i, low, high, by) = counter.users, map(pymlir.ir.AffineDim, range(4))
        mirror = low + (high - 1 - low) // pymlir.ir.constant_int(step) * by - (i - low)
        mirror = mirror.substitute([i, low, high, pymlir.ir.constant_int(step)])
        with pymlir.ir.at_start(loop.body.entry):
            mirrored = affine.Apply(pymlir.ir.AffineMap(3, 0, (mirror,)), [counter, lower, upper])
        counter.replace_all_uses_with(mirrored, where=users.__contains__)
    check(module)


def test_jamming_keeps_results():
    from pymlir.transforms.affine.unrolling import unroll_and_jam

    module = pymlir.parse(module_text(False))
    for loop in module.walk(affine.For):
        if not loop.enclosing(affine.For):
            unroll_and_jam(loop, 2)
    check(module)


@pytest.mark.parametrize(
    "change",
    [
        lambda loop: unrolling.unroll_and_jam(loop, 3),
        coalescing.coalesce,
        lambda loop: isinstance(loop.previous_op, scf.For) and fusion.fuse(loop.previous_op, loop),
    ],
)
def test_functions_on_scf_loops_keep_results(change):
    module = pymlir.parse(module_text(True))
    for loop in module.walk(scf.For):
        if not loop.enclosing(scf.For):
            change(loop)
    check(module, structured=True)


def test_a_system_with_a_solution_is_never_called_infeasible():
    generator, decided = random.Random(1), 0
    for _ in range(150):
        system = System()
        unknowns = [system.unknown(-3, 3) for _ in range(3)]
        rows = [[generator.randint(-5, 5) for _ in range(4)] for _ in range(4)]
        forms = [
            sum(map(type(unknowns[0]).__mul__, unknowns, row), unknowns[0] * 0) + row[3]
            for row in rows
        ]
        values = (
            np.array([(*p, 1) for p in itertools.product(range(-3, 4), repeat=3)])
            @ np.array(rows).T
        )
        has_solution = ((values[:, 0] == 0) & (values[:, 1:] >= 0).all(axis=1)).any()
        is_feasible = system.is_feasible(*forms[1:], zeros=forms[:1])
        assert is_feasible or not has_solution
        decided += is_feasible == has_solution
    assert decided > 135


MATMUL = """
func.func @f(%a: memref<8x8xf32>, %b: memref<8x8xf32>, %c: memref<8x8xf32> ATTRIBUTES) {
  linalg.matmul ins(%a, %b : memref<8x8xf32>, memref<8x8xf32>) outs(%c : memref<8x8xf32>)
  return
}"""
APART = MATMUL.replace("ATTRIBUTES", "{llvm.noalias}")


@pytest.mark.parametrize(
    "name",
    ["affine-loop-tile{tile-size=3}", "affine-parallelize", "affine-loop-unroll-jam"],
)
def test_arguments_may_overlap_unless_that_is_ruled_out(name):
    lowered = opt(MATMUL.replace("ATTRIBUTES", ""), "convert-linalg-to-affine-loops")
    assert opt(lowered, name) == lowered
    promised = name.replace("}", " ") if "}" in name else name + "{"
    changed = opt(lowered, promised + "assume-distinct-arguments}")
    assert changed != lowered
    assert (
        opt(APART, "convert-linalg-to-affine-loops", name).replace(" {llvm.noalias}", "") == changed
    )


@pytest.mark.parametrize(("before", "within", "count"), [("", "ALLOC", 1), ("ALLOC", "", 0)])
def test_a_new_buffer_is_not_one_that_a_branch_has_passed(before, within, count):
    text = f"""func.func @f(%first: memref<9xi32>, %again: i1) {{
      {before}
      cf.br ^step(%first : memref<9xi32>)
    ^step(%old: memref<9xi32>):
      {within}
      affine.for %i = 0 to 8 {{
        %x = affine.load %old[%i] : memref<9xi32>
        affine.store %x, %new[%i + 1] : memref<9xi32>
      }}
      cf.cond_br %again, ^step(%new : memref<9xi32>), ^end
    ^end:
      return
    }}""".replace("ALLOC", "%new = memref.alloc() : memref<9xi32>")
    assert opt(text, "affine-parallelize").count("affine.parallel") == count


def test_a_matmul_is_tiled_and_parallelized_as_upstream_does_it():
    passes = "convert-linalg-to-affine-loops", "affine-loop-tile{tile-size=3}", "affine-parallelize"
    same_as_upstream(APART, *passes)


def test_a_producer_is_fused_into_a_buffer_of_one_element():
    fused = opt("""
    func.func @f(%a: memref<9xf32>, %b: memref<9xf32> {llvm.noalias}) {
      %t = memref.alloc() : memref<9xf32>
      linalg.exp ins(%a : memref<9xf32>) outs(%t : memref<9xf32>)
      linalg.abs ins(%t : memref<9xf32>) outs(%b : memref<9xf32>)
      memref.dealloc %t : memref<9xf32>
      return
    }""", "convert-linalg-to-affine-loops", "affine-loop-fusion")  # fmt: skip
    assert (fused.count("affine.for"), fused.count("memref.alloc")) == (1, 1)
    assert "memref.dealloc %alloc : memref<1xf32>" in fused


def test_a_consumer_is_interchanged_so_that_its_producer_fits_in():
    text = """
    func.func @f(%out: memref<6x4xi32>) {
      %t = memref.alloc() : memref<6x4xi32>
      affine.for %i = 0 to 6 { affine.for %j = 0 to 4 {
        %n = arith.index_cast %i : index to i32
        affine.store %n, %t[%i, %j] : memref<6x4xi32>
      } }
      affine.for %k = 0 to 3 { affine.for %i = 0 to 6 { affine.for %j = 0 to 4 {
        %x = affine.load %t[%i, %j] : memref<6x4xi32>
        %y = affine.load %out[%i, %j] : memref<6x4xi32>
        %z = arith.muli %x, %y : i32
        affine.store %z, %out[%i, %j] : memref<6x4xi32>
      } } }
      return
    }"""
    same_as_upstream(text, "affine-loop-fusion")
    out = np.full((6, 4), 2, np.int32)
    pymlir.compile(opt(text, "affine-loop-fusion")).f(out)
    assert (out == 2 * np.arange(6)[:, None] ** 3).all()


def test_reductions_are_parallelized_only_on_request():
    text = """
    func.func @f(%a: memref<9xi32>, %start: i32) -> i32 {
      %sum = affine.for %i = 0 to 9 iter_args(%total = %start) -> i32 {
        %x = affine.load %a[%i] : memref<9xi32>
        %next = arith.addi %total, %x : i32
        affine.yield %next : i32
      }
      return %sum : i32
    }"""
    assert opt(text, "affine-parallelize") == opt(text)
    same_as_upstream(text, "affine-parallelize{parallel-reductions}")


def test_parallel_loops_become_a_launch_that_computes_the_same():
    module = pymlir.parse(APART).run(
        "convert-linalg-to-parallel-loops",
        "scf-parallel-loop-tiling{parallel-loop-tile-sizes=3,4}",
        "gpu-map-parallel-loops",
        "convert-parallel-loops-to-gpu",
    )
    assert "gpu.launch" in str(module) and "scf.parallel" not in str(module)
    a, b, c = np.random.default_rng(0).integers(9, size=(3, 8, 8)).astype(np.float32)
    wanted = c + a @ b
    pymlir.compile(module, target="cpu").f(a, b, c)
    assert (c == wanted).all()


def test_an_effect_beside_a_mapped_loop_is_refused():
    text = """
    func.func @f(%m: memref<4xindex>, %n: index) {
      scf.parallel (%i) = (%n) to (%n) step (%n) {
        memref.store %i, %m[%i] : memref<4xindex>
        scf.parallel (%j) = (%n) to (%n) step (%n) {}
      }
      return
    }"""
    refused(text, "cannot stand beside", "gpu-map-parallel-loops", "convert-parallel-loops-to-gpu")


def test_forall_becomes_loops_that_carry_its_tensors():
    module = pymlir.parse("""
    func.func @f(%a: tensor<4xi32>) -> tensor<4xi32> {
      %r = scf.forall (%i) in (4) shared_outs(%out = %a) -> tensor<4xi32> {
        %j = affine.apply affine_map<(i) -> (3 - i)>(%i)
        %x = tensor.extract_slice %a[%j] [1] [1] : tensor<4xi32> to tensor<1xi32>
        scf.forall.in_parallel {
          tensor.parallel_insert_slice %x into %out[%i] [1] [1] : tensor<1xi32> into tensor<4xi32>
        }
      }
      return %r : tensor<4xi32>
    }""").run("scf-forall-to-for")
    assert "forall" not in str(module)
    assert pymlir.compile(module, target="cpu").f(np.arange(4, dtype=np.int32)).tolist() == [
        3,
        2,
        1,
        0,
    ]


def test_a_loop_of_any_length_is_vectorized():
    module = pymlir.parse("""
    func.func @f(%a: memref<?x?xf32>, %s: memref<?xf32>, %b: memref<?x?xf32> {llvm.noalias}) {
      linalg.broadcast ins(%s : memref<?xf32>) outs(%b : memref<?x?xf32>) dimensions = [1]
      linalg.mul ins(%a, %b : memref<?x?xf32>, memref<?x?xf32>) outs(%b : memref<?x?xf32>)
      return
    }""").run("convert-linalg-to-affine-loops", "affine-super-vectorize{virtual-vector-size=4}")
    assert str(module).count("step 4") == 2
    a, b = np.arange(42, dtype=np.float32).reshape(2, 3, 7)
    pymlir.compile(module, target="cpu").f(a, scale := np.float32([2, 3, 5]), b)
    assert (b == a * scale[:, None]).all()


def test_peeling_keeps_a_loop_with_reversed_bounds_empty():
    module = pymlir.parse("""
    func.func @f(%low: index, %high: index) -> index {
      %four = arith.constant 4 : index
      %r = scf.for %i = %low to %high step %four iter_args(%last = %low) -> index {
        %next = arith.addi %last, %four : index
        scf.yield %next : index
      }
      return %r : index
    }""").run("scf-for-loop-peeling")
    f = pymlir.compile(module, target="cpu").f
    assert [f(5, 4), f(5, 14)] == [5, 17]
