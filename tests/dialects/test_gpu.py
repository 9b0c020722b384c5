import pytest

from tests.support import opt, refused, same_as_upstream

DEVICE = """
gpu.module @m {
  gpu.func @k(%f: f32, %i: i32, %v: vector<4xf16>, %m: memref<32x32xf16>)
      workgroup(%w: memref<8xf32, 3> {llvm.align = 16 : i32}) private(%p: memref<2xf32, #gpu.address_space<private>>)
      kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %0 = gpu.thread_id x
    %1 = gpu.block_dim y upper_bound 8
    %2 = gpu.cluster_dim_blocks z
    %3 = gpu.global_id x
    %4 = gpu.lane_id upper_bound 64
    %5 = gpu.subgroup_id : index
    %6 = gpu.num_subgroups upper_bound 4 : index
    %7 = gpu.all_reduce add %f uniform {} : (f32) -> f32
    %8 = gpu.all_reduce %f {
    ^bb0(%a: f32, %b: f32):
      gpu.yield %a : f32
    } : (f32) -> f32
    %9 = gpu.subgroup_reduce maxsi %i cluster(size = 4, stride = 2) : (i32) -> i32
    %s, %ok = gpu.shuffle xor %v, %i, %i : vector<4xf16>
    %r, %ok2 = gpu.rotate %f, 3, 16 : f32
    %10 = gpu.subgroup_broadcast %f, specific_lane %i : f32
    %11 = gpu.subgroup_broadcast %f, first_active_lane : f32
    %12 = gpu.dynamic_shared_memory : memref<?xi8, #gpu.address_space<workgroup>>
    gpu.barrier
    gpu.printf "%d\\n", %i : i32
    gpu.printf "plain"
    %A = gpu.subgroup_mma_load_matrix %m[%0, %0] {leadDimension = 32 : index} : memref<32x32xf16> -> !gpu.mma_matrix<16x16xf16, "AOp">
    %B = gpu.subgroup_mma_load_matrix %m[%0, %0] {leadDimension = 32 : index, transpose} : memref<32x32xf16> -> !gpu.mma_matrix<16x16xf16, "BOp">
    %C = gpu.subgroup_mma_constant_matrix %f : !gpu.mma_matrix<16x16xf32, "COp">
    %D = gpu.subgroup_mma_compute %A, %B, %C : !gpu.mma_matrix<16x16xf16, "AOp">, !gpu.mma_matrix<16x16xf16, "BOp"> -> !gpu.mma_matrix<16x16xf32, "COp">
    %E = gpu.subgroup_mma_elementwise addf %D, %D : (!gpu.mma_matrix<16x16xf32, "COp">, !gpu.mma_matrix<16x16xf32, "COp">) -> !gpu.mma_matrix<16x16xf32, "COp">
    %e = gpu.subgroup_mma_extract_thread_local %E[%0] : !gpu.mma_matrix<16x16xf32, "COp"> -> f32
    %F = gpu.subgroup_mma_insert_thread_local %e, %E[%0] : f32, !gpu.mma_matrix<16x16xf32, "COp"> -> !gpu.mma_matrix<16x16xf32, "COp">
    gpu.subgroup_mma_store_matrix %F, %m[%0, %0] {leadDimension = 32 : index} : !gpu.mma_matrix<16x16xf32, "COp">, memref<32x32xf16>
    %x = gpu.warp_execute_on_lane_0(%4)[32] args(%v : vector<4xf16>) -> (vector<4xf16>) {
    ^bb0(%whole: vector<128xf16>):
      gpu.yield %whole : vector<128xf16>
    }
    gpu.warp_execute_on_lane_0(%4)[32] {}
    gpu.return
  }
}
"""

HOST = """
module attributes {gpu.container_module} {
  gpu.module @m {
    gpu.func @k(%a: f32) kernel { gpu.return }
  }
  func.func @f(%n: index, %l: i64, %i: i32, %a: f32, %u: memref<*xf32>) {
    %t = gpu.wait async
    %m, %t1 = gpu.alloc async [%t] (%n) : memref<?xf32>
    %h = gpu.alloc host_shared () : memref<4xf32>
    %t2 = gpu.memcpy async [%t1, %t] %m, %h : memref<?xf32>, memref<4xf32>
    gpu.memset %h, %a : memref<4xf32>, f32
    gpu.dealloc [%t2] %m : memref<?xf32>
    gpu.wait [%t2]
    gpu.wait
    gpu.host_register %u : memref<*xf32>
    gpu.host_unregister %u : memref<*xf32>
    gpu.set_default_device %i
    gpu.launch_func @m::@k blocks in (%n, %n, %n) threads in (%n, %n, %n) args(%a : f32)
    %t3 = gpu.launch_func async [%t] @m::@k clusters in (%l, %l, %l) blocks in (%l, %l, %l) threads in (%l, %l, %l) : i64 dynamic_shared_memory_size %i args(%a : f32)
    gpu.launch_func <%l : i64> @m::@k blocks in (%n, %n, %n) threads in (%n, %n, %n) args(%a : f32)
    %t4 = gpu.launch async [%t] clusters(%cx, %cy, %cz) in (%c0 = %n, %c1 = %n, %c2 = %n)
        blocks(%bx, %by, %bz) in (%g0 = %n, %g1 = %n, %g2 = %n) threads(%tx, %ty, %tz) in (%b0 = %n, %b1 = %n, %b2 = %n)
        dynamic_shared_memory_size %i module(@a) function(@b) workgroup(%w: memref<4xf32, 3>) private(%p: memref<4xf32, 5>) {
      "use"(%cx, %c0, %bx, %g0, %tx, %b0, %w, %p) : (index, index, index, index, index, index, memref<4xf32, 3>, memref<4xf32, 5>) -> ()
      gpu.terminator
    } {gpu.wave_size = 64 : i32}
    return
  }
}
"""

SPARSE = """
func.func @f(%n: index, %i: memref<?xindex>, %v: memref<?xf64>) {
  %t = gpu.wait async
  %a, %t1 = gpu.create_coo async [%t] %n, %n, %n, %i, %i, %v : memref<?xindex>, memref<?xindex>, memref<?xf64>
  %a2 = gpu.create_coo_aos %n, %n, %n, %i, %v : memref<?xindex>, memref<?xf64>
  %a3 = gpu.create_csr %n, %n, %n, %i, %i, %v : memref<?xindex>, memref<?xindex>, memref<?xf64>
  %a4 = gpu.create_csc %n, %n, %n, %i, %i, %v : memref<?xindex>, memref<?xindex>, memref<?xf64>
  %a5 = gpu.create_bsr %n, %n, %n, %n, %n, %i, %i, %v : memref<?xindex>, memref<?xindex>, memref<?xf64>
  %a6, %t6 = gpu.create_2to4_spmat async [%t] {PRUNE_ONLY} %n, %n, %v : memref<?xf64>
  %x, %t2 = gpu.create_dn_tensor async [%t1] %v, %n, %n : index, index into memref<?xf64>
  %s = gpu.spmv_buffer_size %a{TRANSPOSE}, %x, %x into f64
  gpu.spmv %a, %x, %x, %v : memref<?xf64> into f64
  %s1, %s2, %t3 = gpu.spmm_buffer_size async [%t] %a, %x{CONJUGATE_TRANSPOSE}, %x : index, index into f64
  gpu.spmm %a, %x, %x, %v, %v : memref<?xf64>, memref<?xf64> into f64
  %s3 = gpu.sddmm_buffer_size %x, %x, %a into f64
  gpu.sddmm %x, %x, %a, %v : memref<?xf64> into f64
  %d, %t4 = gpu.spgemm_create_descr async [%t]
  %s4, %t5 = gpu.spgemm_work_estimation_or_compute async [%t] {COMPUTE} %a, %a, %a, %d, %n, %v : f32 into memref<?xf64>
  gpu.spgemm_copy %a, %a, %a, %d : f32
  %r, %c, %z = gpu.spmat_get_size %a
  gpu.set_csr_pointers %a, %i, %i, %v : memref<?xindex>, memref<?xindex>, memref<?xf64>
  gpu.spgemm_destroy_descr %d
  gpu.destroy_sp_mat %a
  gpu.destroy_dn_tensor %x
  return
}
"""

ATTRIBUTES = """
"use"() {a = [#gpu.block<x>, #gpu.thread<linear_dim_3>, #gpu.warp<y>, #gpu.warpgroup<z>, #gpu.lane<linear_dim_0>, #gpu.mask<0x33>, #gpu.memory_space<workgroup>],
  b = #gpu.loop_dim_map<processor = block_x, map = (d0) -> (d0), bound = (d0) -> (d0 + 1)>, c = #gpu<dim x>} : () -> ()
"""

BINARIES = """
gpu.binary @a [#gpu.object<#rocdl.target, "x">]
gpu.binary @b <#gpu.select_object<1>> [#gpu.object<#rocdl.target<chip = "gfx90a">, properties = {O = 3}, bin = "\\00\\FF">,
  #gpu.object<#nvvm.target, kernels = <[#gpu.kernel_metadata<"z", (i32) -> ()>, #gpu.kernel_metadata<"k", () -> (), metadata = {n = 1}>]>, assembly = "y">]
gpu.module @c <#gpu.select_object<0>> [#nvvm.target] {}
"""


@pytest.mark.parametrize("text", [DEVICE, HOST, SPARSE, ATTRIBUTES, BINARIES], ids=range(5))
def test_text_is_upstreams(text):
    same_as_upstream(text)


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (DEVICE, "maxsi %i", "maxnumf %i", "not compatible"),
        (DEVICE, "size = 4", "size = 3", "power of two"),
        (DEVICE, "%f, 3, 16", "%f, 16, 16", "offset must be"),
        (DEVICE, "specific_lane %i", "specific_lane", "lane must be"),
        (DEVICE, "address_space<private>", "address_space<global>", "expected memory space"),
        (DEVICE, "all_reduce add", "all_reduce", "either an op attribute"),
        (DEVICE, "[32] args", "[16] args", "incompatible distribution"),
        (DEVICE, "gpu.return", "gpu.return %f : f32", "result operands"),
        (HOST, "attributes {gpu.container_module}", "", "container_module"),
        (HOST, "(%a: f32) kernel", "(%a: f32)", "gpu.kernel"),
        (HOST, "(%a: f32) kernel", "(%a: f64) kernel", "argument 0"),
        (HOST, "gpu.func @k", "gpu.func @other", "is undefined"),
        (HOST, "[%t] (%n)", "[%t] ()", "dynamic dimension count"),
        (ATTRIBUTES, "#gpu<dim x>", '!gpu.mma_matrix<16xf16, "AOp">', "two dimensions"),
    ],
    ids=range(14),
)
def test_invalid_ops_are_refused(text, old, new, message):
    refused(text.replace(old, new), message)


def test_needless_waits_and_barriers_go():
    text = "func.func @f() { %t = gpu.wait async\n gpu.wait [%t]\n gpu.barrier\n gpu.barrier\n return }"
    assert opt(text, "canonicalize") == opt("func.func @f() { gpu.barrier\n return }")
