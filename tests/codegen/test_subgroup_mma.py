"""`gpu.subgroup_mma_*` give NumPy's values everywhere, on matrix cores where the chip has them."""

import numpy as np
import pytest

from tests.codegen.processors import EMULATED, compiled, launch, run
from tests.support import IS_LONG


def program(factor, total, subgroup="gpu.subgroup_id : index", stored=None, threads=128):
    """Each subgroup takes 16 rows of `C = 2 * (A * B^T + C)`, with a K of 32."""
    a, b, c = [
        f'!gpu.mma_matrix<16x16x{t}, "{r}Op">'
        for t, r in zip((factor, factor, total), "ABC", strict=True)
    ]
    left, right, out = (
        f"memref<64x32x{stored or factor}>",
        f"memref<16x32x{stored or factor}>",
        f"memref<64x16x{total}>",
    )
    body = f"""
      %c0 = arith.constant 0 : index
      %c16 = arith.constant 16 : index
      %c32 = arith.constant 32 : index
      %c64 = arith.constant 64 : index
      %id = {subgroup}
      %count = gpu.num_subgroups : index
      %first = arith.muli %id, %c16 : index
      %step = arith.muli %count, %c16 : index
      scf.for %row = %first to %c64 step %step {{
        %old = gpu.subgroup_mma_load_matrix %C[%row, %c0] {{leadDimension = 16 : index}} : {out} -> {c}
        %sum = scf.for %k = %c0 to %c32 step %c16 iter_args(%acc = %old) -> {c} {{
          %x = gpu.subgroup_mma_load_matrix %A[%row, %k] {{leadDimension = 32 : index}} : {left} -> {a}
          %y = gpu.subgroup_mma_load_matrix %B[%c0, %k] {{leadDimension = 32 : index, transpose}} : {right} -> {b}
          %next = gpu.subgroup_mma_compute %x, %y, %acc {{b_transpose}} : {a}, {b} -> {c}
          scf.yield %next : {c}
        }}
        %two = arith.constant {2 if total == "i32" else 2.0} : {total}
        %twos = gpu.subgroup_mma_constant_matrix %two : {c}
        %new = gpu.subgroup_mma_elementwise mul{total[0]} %sum, %twos : ({c}, {c}) -> {c}
        %own = gpu.subgroup_mma_extract_thread_local %new[%c0] : {c} -> {total}
        %same = gpu.subgroup_mma_insert_thread_local %own, %new[%c0] : {total}, {c} -> {c}
        gpu.subgroup_mma_store_matrix %same, %C[%row, %c0] {{leadDimension = 16 : index}} : {c}, {out}
      }}"""
    return launch(f"%A: {left}, %B: {right}, %C: {out}", body, (threads, 1, 1))


BY_THREAD = "arith.divui %t, %c32 : index"
CASES = {
    "f16": (program("f16", "f32"), "f2", "f4"),
    "warps of f16 sums": (program("f16", "f16", BY_THREAD), "f2", "f2"),
    "f32": (program("f32", "f32"), "f4", "f4"),
    "bytes": (program("si8", "i32", stored="i8"), "i1", "i4"),
    "unsigned bytes": (program("ui8", "i32", stored="i8"), "u1", "i4"),
}


@pytest.mark.parametrize("where", ["cpu", "cuda", "hip", *EMULATED * IS_LONG])
@pytest.mark.parametrize("case", CASES)
def test_values(where, case):
    text, factor, total = CASES[case]
    random = np.random.default_rng(0)
    a, b = [random.integers(-3, 4, (rows, 32)).astype(factor) for rows in (64, 16)]
    c = random.integers(-3, 4, (64, 16)).astype(total)
    expected = 2 * (a.astype(total) @ b.T.astype(total) + c)
    run(where, text, "f", *[each.view("i1") if factor == "u1" else each for each in (a, b)], c)
    np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize(
    ("chip", "case", "instruction"),
    [
        ("gfx942", "f16", "v_mfma_f32_16x16x16"),
        ("gfx942", "unsigned bytes", "v_mfma_i32_"),
        ("gfx942", "f32", "v_mfma_f32_16x16x4"),
        ("gfx1100", "f16", "v_wmma_f32"),
        ("gfx1201", "bytes", "v_wmma_i32"),
        ("sm_80", "f16", "mma.sync.aligned.m16n8k16"),
        ("sm_80", "bytes", "s32.s8.s8.s32"),
        ("pvc", "f16", "f16_f16_matrix_mad_k16"),
    ],
)
def test_matrix_cores_are_reached(chip, case, instruction):
    assert instruction in compiled(CASES[case][0], chip, "isa")[1].decode()
