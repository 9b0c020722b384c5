"""The amdgpu dialect's text, its canonical forms, and its way down to assembly."""

import pytest

from pymlir import MLIRError, parse
from pymlir.codegen import targets
from pymlir.dialects import gpu
from tests.codegen.processors import compiled
from tests.support import opt, refused, same_as_upstream

GFX950 = """
func.func @memory(%m: memref<8x?xf32>, %h: memref<64xf16, strided<[1], offset: ?>>, %w: memref<64xi32>, %i: i32, %x: f32, %v: vector<2xf16>, %l: memref<64xf32, 3>, %t: memref<64xf16, 3>, %n: index, %size: i64, %g: memref<64xf32>) {
  %0 = amdgpu.raw_buffer_load {indexOffset = 3 : i32} %m[%i, %i] sgprOffset %i : memref<8x?xf32>, i32, i32 -> vector<4xf32>
  amdgpu.raw_buffer_store {boundsCheck = false} %v -> %h[%i] : vector<2xf16> -> memref<64xf16, strided<[1], offset: ?>>, i32
  amdgpu.raw_buffer_atomic_fadd %x -> %g[%i] : f32 -> memref<64xf32>, i32
  amdgpu.raw_buffer_atomic_smax %i -> %w[%i] : i32 -> memref<64xi32>, i32
  amdgpu.raw_buffer_atomic_umin %i -> %w[%i] : i32 -> memref<64xi32>, i32
  %1 = amdgpu.raw_buffer_atomic_cmpswap %x, %x -> %g[%i] : f32 -> memref<64xf32>, i32
  amdgpu.gather_to_lds %g[%n], %l[%n] : vector<4xf32>, memref<64xf32>, memref<64xf32, 3>
  %2 = amdgpu.transpose_load %t[%n] : memref<64xf16, 3> -> vector<4xf16>
  %3 = amdgpu.fat_raw_buffer_cast %h validBytes(%size) resetOffset : memref<64xf16, strided<[1], offset: ?>> to memref<64xf16, #amdgpu.address_space<fat_raw_buffer>>
  vector.store %2, %3[%n] : memref<64xf16, #amdgpu.address_space<fat_raw_buffer>>, vector<4xf16>
  amdgpu.lds_barrier
  amdgpu.sched_barrier allow = <valu|mfma_wmma|transcendental>
  amdgpu.memory_counter_wait load(1) store(2) ds(3)
  return
}
func.func @moves(%x: f32, %d: f64, %v: vector<3xf16>) -> (f32, f64, f32, vector<3xf16>, f32) {
  %0 = amdgpu.dpp %x %x quad_perm([1 : i32, 0 : i32, 3 : i32, 2 : i32]) : f32
  %1 = amdgpu.dpp %d %d row_shr(1 : i32) {bound_ctrl = true, row_mask = 10 : i32} : f64
  %2 = amdgpu.dpp %x %x row_bcast_15 : f32
  %3 = amdgpu.swizzle_bitmode %v 31 2 4 : vector<3xf16>
  %4 = amdgpu.permlane_swap %x 16 : f32
  return %0, %1, %2, %3, %4 : f32, f64, f32, vector<3xf16>, f32
}
func.func @packing(%q: vector<4xf8E4M3FN>, %x: f32, %i: i32, %n: vector<6xf4E2M1FN>) -> (vector<4xf8E4M3FN>, vector<8xf4E2M1FN>, vector<4xf8E5M2>) {
  %0 = amdgpu.ext_packed_fp8 %q[1] : vector<4xf8E4M3FN> to vector<2xf32>
  %1 = amdgpu.ext_packed_fp8 %q[3] : vector<4xf8E4M3FN> to f32
  %2 = amdgpu.packed_trunc_2xfp8 %1, undef into %q[word 1] : f32 to vector<4xf8E4M3FN> into vector<4xf8E4M3FN>
  %3 = amdgpu.packed_stoch_round_fp8 %x + %i into %2[2] : f32 to vector<4xf8E4M3FN> into vector<4xf8E4M3FN>
  %4 = amdgpu.scaled_ext_packed %n[2], %x : vector<6xf4E2M1FN> to vector<2xbf16>
  %5 = amdgpu.packed_scaled_trunc %4 into undef[1], %x : vector<2xbf16> to vector<8xf4E2M1FN>
  %6 = amdgpu.packed_scaled_trunc %0 into undef[0], %x : vector<2xf32> to vector<4xf8E5M2>
  return %3, %5, %6 : vector<4xf8E4M3FN>, vector<8xf4E2M1FN>, vector<4xf8E5M2>
}
func.func @products(%h: vector<4xf16>, %h8: vector<8xf16>, %b8: vector<8xbf16>, %c: vector<4xf32>, %d: f64, %e: vector<4xf64>, %n: vector<32xf4E2M1FN>, %q: vector<32xf8E5M2>, %s: vector<4xf8E8M0FNU>, %p: vector<4xi8>) -> (vector<4xf32>, vector<4xf64>) {
  %0 = amdgpu.mfma 4x4x4 %h * %h + %c {blocks = 16 : i32, cbsz = 1 : i32, abid = 1 : i32} blgp = bcast_first_32 : vector<4xf16>, vector<4xf16>, vector<4xf32>
  %1 = amdgpu.mfma 16x16x32 %b8 * %b8 + %0 blgp = none : vector<8xbf16>, vector<8xbf16>, vector<4xf32>
  %2 = amdgpu.mfma 16x16x128 %n * %q + %1 blgp = none : vector<32xf4E2M1FN>, vector<32xf8E5M2>, vector<4xf32>
  %3 = amdgpu.scaled_mfma 16x16x128 (%s[0] * %n) * (%s[3] * %q) + %2 : vector<4xf8E8M0FNU>, vector<32xf4E2M1FN>, vector<4xf8E8M0FNU>, vector<32xf8E5M2>, vector<4xf32>
  %4 = amdgpu.sparse_mfma 16x16x32 %h * %h8 + %3 sparse(%p : vector<4xi8>) : vector<4xf16>, vector<8xf16>, vector<4xf32>
  %5 = amdgpu.mfma 16x16x4 %d * %d + %e {negateA} blgp = none : f64, f64, vector<4xf64>
  return %4, %5 : vector<4xf32>, vector<4xf64>
}
"""

GFX1250 = """
func.func @gfx1250(%g: memref<64xi32>, %l: memref<64xi32, 3>, %n: index, %i: i32, %r: vector<4xi16>, %mask: vector<16xi1>, %t: i1, %a: vector<64xf8E4M3FN>, %s: vector<4xf8E8M0FNU>, %c: vector<8xf32>, %p: vector<8xf4E2M1FN>) {
  %0 = amdgpu.make_dma_base %g[%n], %l[%n] : memref<64xi32>, memref<64xi32, 3> -> !amdgpu.tdm_base<i32>
  %1 = amdgpu.make_dma_descriptor %0 globalSize [%n, 8] globalStride [8, 1] sharedSize [4, 8] padShared(%i every %i) workgroupMask %mask earlyTimeout %t atomicBarrier(%l[%n] : memref<64xi32, 3>) iterate %n, %i, %n : !amdgpu.tdm_base<i32> -> !amdgpu.tdm_descriptor
  amdgpu.tensor_load_to_lds %1 : !amdgpu.tdm_descriptor
  %2 = amdgpu.make_gather_dma_base %g[%n], %l[%n] : memref<64xi32>, memref<64xi32, 3> -> !amdgpu.tdm_gather_base<i32, i16>
  %3 = amdgpu.make_gather_dma_descriptor %2[%r] globalSize [8] globalStride [1] sharedSize [8] : !amdgpu.tdm_gather_base<i32, i16>, vector<4xi16> -> !amdgpu.tdm_descriptor
  amdgpu.tensor_store_from_lds %3 : !amdgpu.tdm_descriptor
  %4 = amdgpu.scaled_wmma 16x16x128 (%s * %a) * (%s * %a) + %c {a_first_scale_lane = 0 : i32, b_first_scale_lane = 16 : i32} : vector<4xf8E8M0FNU>, vector<64xf8E4M3FN>, vector<4xf8E8M0FNU>, vector<64xf8E4M3FN>, vector<8xf32>
  %5 = amdgpu.scaled_ext_packed_matrix %p scale(%s) blockSize(32) firstScaleLane(0) firstScaleByte(2) : vector<8xf4E2M1FN>, vector<4xf8E8M0FNU> -> vector<8xf16>
  return
}
"""


def test_ops_print_as_upstream_does():
    same_as_upstream(GFX950 + GFX1250)


def test_canonical_forms_are_upstreams():
    same_as_upstream(
        """func.func @f(%m: memref<4x4xf32>, %l: memref<4xf32, 3>, %x: f32, %n: index) -> (f32, f32) {
          %c3 = arith.constant 3 : i32
          %c4 = arith.constant 4 : i32
          %in = amdgpu.raw_buffer_load %m[%c3, %c3] : memref<4x4xf32>, i32, i32 -> f32
          %out = amdgpu.raw_buffer_load %m[%c3, %c4] : memref<4x4xf32>, i32, i32 -> f32
          amdgpu.raw_buffer_store %x -> %m[%c4, %c3] : f32 -> memref<4x4xf32>, i32, i32
          amdgpu.memory_counter_wait load(4) ds(1)
          amdgpu.memory_counter_wait load(2) exp(3)
          amdgpu.lds_barrier
          amdgpu.lds_barrier
          %any = memref.cast %m : memref<4x4xf32> to memref<?x?xf32>
          amdgpu.gather_to_lds %any[%n, %n], %l[%n] : f32, memref<?x?xf32>, memref<4xf32, 3>
          return %in, %out : f32, f32 }""",
        "canonicalize",
    )


def test_every_op_reaches_its_instruction():
    passes = (
        "rocdl-attach-target{chip=gfx950}",
        "convert-gpu-to-rocdl",
        "reconcile-unrealized-casts",
    )
    module = parse(f"gpu.module @m {{{GFX950}}}").run(*passes)
    assembly = targets.serialize_first(next(module.walk(gpu.Module)), "isa").decode()
    for instruction in """
        buffer_store_dword buffer_atomic_add_f32 buffer_atomic_smax buffer_atomic_umin
        buffer_atomic_cmpswap global_load_lds_dwordx4 ds_read_b64_tr_b16 buffer_store_dwordx2
        s_barrier vmcnt(3) quad_perm:[1,0,3,2] row_shr:1 row_bcast:15 ds_swizzle_b32
        v_permlane16_swap v_cvt_pk_f32_fp8 v_cvt_pk_fp8_f32 v_cvt_sr_fp8_f32
        v_cvt_scalef32_pk_bf16_fp4 v_cvt_scalef32_pk_fp4_bf16 v_cvt_scalef32_pk_bf8_f32
        v_mfma_f32_4x4x4_16b_f16 blgp:1 v_mfma_f32_16x16x32_bf16 v_mfma_scale_f32_16x16x128_f8f6f4
        v_smfmac_f32_16x16x32_f16 v_mfma_f64_16x16x4_f64 neg:[1,0,0]""".split():
        assert instruction in assembly


@pytest.mark.parametrize(
    ("chip", "wait"),
    [("gfx942", "s.waitcnt 883"), ("gfx1100", "s.waitcnt 3127"), ("gfx1200", "dscnt 3")],
)
def test_waits_are_encoded_for_the_chip(chip, wait):
    text = "func.func @f() { amdgpu.memory_counter_wait load(1) store(2) ds(3) return }"
    assert wait in opt(text, f"convert-amdgpu-to-rocdl{{chipset={chip}}}")


def kernel(signature, body):
    return f"gpu.module @m {{ gpu.func @k({signature}) kernel {{\n{body}\ngpu.return }} }}"


@pytest.mark.parametrize(
    ("chip", "factor", "total", "op", "message"),
    [
        ("gfx1100", "4xf16", "4xf32", "mfma 16x16x16", "gfx1100 lacks; it has wmma 16x16x16 f16"),
        ("gfx942", "8xf16", "4xf32", "mfma 16x16x32", "gfx942 lacks; it has mfma 16x16x16 f16"),
        ("gfx942", "2xbf16", "4xf32", "mfma 16x16x8", "an instruction that gfx942 lacks"),
        (
            "gfx1200",
            "16xf16",
            "8xf32",
            "wmma 16x16x16",
            "with 16 elements in a lane, which gfx1200",
        ),
        ("sm_90", "4xf16", "4xf32", "mfma 16x16x16", "sm_90 lacks; it has mma-sync"),
    ],
)
def test_an_instruction_that_the_chip_lacks(chip, factor, total, op, message):
    a, c = f"vector<{factor}>", f"vector<{total}>"
    text = kernel(
        f"%a: {a}, %c: {c}, %out: memref<{c}>",
        f"""%d = amdgpu.{op} %a * %a + %c {"blgp = none" * ("mfma" in op)} : {a}, {a}, {c}
        memref.store %d, %out[] : memref<{c}>""",
    )
    with pytest.raises(MLIRError, match=message) as caught:
        compiled(text, chip, "isa")
    assert ":2:" in str(caught.value)


def test_ops_of_other_chips_say_which_have_them():
    refused(GFX950, "the chips that have it for 128 bits are gfx950", "convert-amdgpu-to-rocdl")
    refused(GFX1250, "is for gfx1250", "convert-amdgpu-to-rocdl")


def test_a_share_of_the_wrong_size():
    text = """func.func @f(%a: vector<4xf16>, %c: vector<4xf32>) {
      %d = amdgpu.mfma 32x32x8 %a * %a + %c blgp = none : vector<4xf16>, vector<4xf16>, vector<4xf32>
      return }"""
    refused(text, "expected 16 result values, but got 4")
