"""The nvvm dialect's text, and its way down to PTX."""

import re
import subprocess

import pytest

from pymlir import MLIRError, parse
from pymlir.codegen import targets
from pymlir.codegen.llvm_ir import translate
from pymlir.dialects import gpu
from tests.support import needs, opt, refused, run_tool, same_as_upstream

INTRINSICS = """
llvm.func @k(%p: !llvm.ptr<3>, %g: !llvm.ptr<1>, %f: !llvm.ptr, %c: !llvm.ptr<7>, %i: i32, %l: i64, %h: vector<2xf16>, %x: f32, %b: i1, %s: i16, %d: f64, %acc: !llvm.struct<(f32, f32, f32, f32)>) attributes {nvvm.kernel} {
  %0 = nvvm.read.ptx.sreg.tid.x range <i32, 0, 32> : i32
  %1 = nvvm.read.ptx.sreg.clock64 : i64
  %2 = nvvm.read.ptx.sreg.lanemask.lt : i32
  nvvm.barrier0
  nvvm.barrier
  nvvm.barrier id = %i
  nvvm.barrier id = %i number_of_threads = %i
  %3 = nvvm.barrier #nvvm.reduction<popc> %i -> i32
  nvvm.barrier.arrive id = %i number_of_threads = %i
  nvvm.bar.warp.sync %i : i32
  nvvm.cluster.arrive
  nvvm.cluster.arrive.relaxed {aligned}
  nvvm.cluster.wait {aligned}
  nvvm.memory.barrier #nvvm.mem_scope<gpu>
  nvvm.fence.mbarrier.init
  nvvm.fence.sc.cluster
  nvvm.fence.proxy {kind = #nvvm.proxy_kind<async>}
  nvvm.fence.proxy {kind = #nvvm.proxy_kind<async.shared>, space = #nvvm.shared_space<cta>}
  nvvm.setmaxregister increase 232
  nvvm.nanosleep %i
  nvvm.griddepcontrol wait
  %4 = nvvm.shfl.sync bfly %i, %x, %i, %i : f32 -> f32
  %5 = nvvm.shfl.sync idx %i, %i, %i, %i {return_value_and_is_valid} : i32 -> !llvm.struct<(i32, i1)>
  %6 = nvvm.vote.sync ballot %i, %b -> i32
  %7 = nvvm.redux.sync umax %i, %i : i32 -> i32
  %8 = nvvm.elect.sync -> i1
  %9 = nvvm.rcp.approx.ftz.f %x : f32
  %10 = nvvm.mapa %p, %i : !llvm.ptr<3> -> !llvm.ptr<7>
  nvvm.cp.async.shared.global %p, %g, 16, cache = cg : !llvm.ptr<3>, !llvm.ptr<1>
  nvvm.cp.async.shared.global %p, %g, 8, cache = ca, %i : !llvm.ptr<3>, !llvm.ptr<1>, i32
  nvvm.cp.async.commit.group
  nvvm.cp.async.wait.group 1
  nvvm.cp.async.mbarrier.arrive %p {noinc = true} : !llvm.ptr<3>
  nvvm.cp.async.bulk.commit.group
  nvvm.cp.async.bulk.wait_group 0 {read}
  nvvm.cp.async.bulk.shared.cluster.global %c, %g, %p, %i : !llvm.ptr<7>, !llvm.ptr<1>
  nvvm.cp.async.bulk.shared.cluster.global %p, %g, %p, %i l2_cache_hint = %l : !llvm.ptr<3>, !llvm.ptr<1>
  nvvm.cp.async.bulk.global.shared.cta %g, %p, %i : !llvm.ptr<1>, !llvm.ptr<3>
  nvvm.cp.async.bulk.tensor.shared.cluster.global %c, %f, %p, box[%i, %i] multicast_mask = %s : !llvm.ptr<7>, !llvm.ptr
  nvvm.cp.async.bulk.tensor.shared.cluster.global %p, %f, %p, box[%i, %i] {isCTAOnly = true} : !llvm.ptr<3>, !llvm.ptr
  nvvm.cp.async.bulk.tensor.global.shared.cta %f, %p, box[%i, %i] : !llvm.ptr, !llvm.ptr<3>
  nvvm.prefetch tensormap, %f : !llvm.ptr
  nvvm.prefetch level = L2, %g : !llvm.ptr<1>
  nvvm.mbarrier.init %p, %i : !llvm.ptr<3>, i32
  nvvm.mbarrier.inval %f : !llvm.ptr
  %11 = nvvm.mbarrier.arrive %p : !llvm.ptr<3> -> i64
  nvvm.mbarrier.arrive %c, %i {scope = #nvvm.mem_scope<cluster>} : !llvm.ptr<7>
  nvvm.mbarrier.arrive.expect_tx %p, %i : !llvm.ptr<3>, i32
  nvvm.mbarrier.expect_tx %p, %i : !llvm.ptr<3>, i32
  %12 = nvvm.mbarrier.test.wait %p, %l : !llvm.ptr<3>, i64 -> i1
  %13 = nvvm.mbarrier.try_wait %p, %i : !llvm.ptr<3>, i32 -> i1
  %113 = nvvm.mbarrier.try_wait %p, %l, %i {relaxed = true} : !llvm.ptr<3>, i64, i32 -> i1
  %14 = nvvm.ldmatrix %p {num = 4 : i32, layout = #nvvm.mma_layout<col>, shape = #nvvm.ld_st_matrix_shape<m = 8, n = 8>, eltType = #nvvm.ld_st_matrix_elt_type<b16>} : (!llvm.ptr<3>) -> !llvm.struct<(i32, i32, i32, i32)>
  nvvm.stmatrix %p, %i, %i {layout = #nvvm.mma_layout<row>, shape = #nvvm.ld_st_matrix_shape<m = 8, n = 8>, eltType = #nvvm.ld_st_matrix_elt_type<b16>} : !llvm.ptr<3>, i32, i32
  %15 = nvvm.mma.sync A[%h, %h, %h, %h] B[%h, %h] C[%x, %x, %x, %x] {layoutA = #nvvm.mma_layout<row>, layoutB = #nvvm.mma_layout<col>, shape = #nvvm.shape<m = 16, n = 8, k = 16>} : (vector<2xf16>, vector<2xf16>, f32) -> !llvm.struct<(f32, f32, f32, f32)>
  %16 = nvvm.mma.sync A[%i, %i, %i, %i] B[%i, %i] C[%i, %i, %i, %i] {layoutA = #nvvm.mma_layout<row>, layoutB = #nvvm.mma_layout<col>, multiplicandAPtxType = #nvvm.mma_type<s8>, multiplicandBPtxType = #nvvm.mma_type<u8>, intOverflowBehavior = #nvvm.mma_int_overflow<satfinite>, shape = #nvvm.shape<m = 16, n = 8, k = 32>} : (i32, i32, i32) -> !llvm.struct<(i32, i32, i32, i32)>
  %17 = nvvm.mma.sync A[%d] B[%d] C[%d, %d] {layoutA = #nvvm.mma_layout<row>, layoutB = #nvvm.mma_layout<col>, shape = #nvvm.shape<m = 8, n = 8, k = 4>} : (f64, f64, f64) -> !llvm.struct<(f64, f64)>
  %117 = nvvm.mma.sync A[%i, %i, %i, %i] B[%i, %i] C[%x, %x, %x, %x] {layoutA = #nvvm.mma_layout<row>, layoutB = #nvvm.mma_layout<col>, multiplicandAPtxType = #nvvm.mma_type<bf16>, multiplicandBPtxType = #nvvm.mma_type<bf16>, shape = #nvvm.shape<m = 16, n = 8, k = 16>} : (i32, i32, f32) -> !llvm.struct<(f32, f32, f32, f32)>
  nvvm.wgmma.fence.aligned
  %18 = nvvm.wgmma.mma_async %l, %l, %acc, #nvvm.shape<m = 64, n = 8, k = 16>, D[<f32>, <one>], A[<f16>, <one>, <row>], B[<f16>, <neg>, <row>] : !llvm.struct<(f32, f32, f32, f32)> -> !llvm.struct<(f32, f32, f32, f32)>
  nvvm.wgmma.commit.group.sync.aligned
  nvvm.wgmma.wait.group.sync.aligned 0
  nvvm.mbarrier.try_wait.parity %p, %i, %i : !llvm.ptr<3>, i32, i32
  nvvm.mbarrier.init %p, %i, predicate = %b : !llvm.ptr<3>, i32, i1
  llvm.return
}
"""


def ptx(text, chip):
    module = parse(f'gpu.module @m [#nvvm.target<chip = "{chip}">] {{{text}}}')
    module.run("convert-nvvm-to-llvm")
    return targets.serialize_first(next(module.walk(gpu.Module)), "isa").decode()


def test_ops_print_as_upstream_does():
    same_as_upstream(INTRINSICS)


def test_ops_call_the_intrinsics_that_upstream_does():
    lines = INTRINSICS.splitlines()
    # Upstream writes most of these as PTX, and takes Hopper's form of the last where we need not.
    assembly = "wgmma.mma", "predicate", "wait.parity", "nvvm.barrier.arrive", "test.wait"
    text = "\n".join([line for line in lines if not any(word in line for word in assembly)])
    theirs = run_tool("mlir-translate-22", text, "--mlir-to-llvmir")
    calls = [
        re.findall(r"call .*@llvm\.nvvm\.([\w.]+?)(?:\.p\d)?\(", each)
        for each in (translate(parse(text)), theirs)
    ]
    assert len(calls[0]) > 50 and calls[0] == calls[1]


def test_nvidias_assembler_takes_every_op(tmp_path):
    (tmp_path / "k.ptx").write_text(text := ptx(INTRINSICS, "sm_90a"))
    assert re.search(r"m64n8k16\.f32\.f16\.f16 \{.*\}, %rd\d+, %rd\d+, 1, 1, -1, 0, 1;", text)
    command = [needs("ptxas"), "-arch", "sm_90a", "k.ptx"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_an_instruction_that_the_chip_lacks():
    with pytest.raises(
        MLIRError, match=r"'nvvm\.cluster\.arrive' op needs sm_90 or later, not sm_80"
    ):
        ptx(INTRINSICS, "sm_80")


def test_other_ops_and_attributes_pass_in_generic_form():
    text = """
      "nvvm.tcgen05.fence"() <{kind = #nvvm.tcgen05_fence<before>}> : () -> ()
      "test.op"() {mode = #nvvm<match_sync_kind any>, known = #nvvm<shfl_kind up>} : () -> ()"""
    assert "#nvvm.tcgen05_fence<before>" in opt(text) and "#nvvm<match_sync_kind any>" in opt(text)


def test_a_product_with_too_few_registers():
    refused(
        INTRINSICS.replace("A[%h, %h, %h, %h]", "A[%h, %h]"), "needs 4 of 'vector<2xf16>' for A"
    )
