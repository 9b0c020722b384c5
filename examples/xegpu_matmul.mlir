// C += A * B in XeGPU at lane level, for matrices of any size. A subgroup of 16 lanes computes a
// 16x32 tile of C. Loads past an edge give 0 and stores there are dropped, so no loop has a tail.
//
//   pymlir-run --target cpu examples/xegpu_matmul.mlir
//   pymlir-cc --gpu-arch pvc --emit binary examples/xegpu_matmul.mlir -o matmul.spv

!halves = memref<?x?xf16>
!floats = memref<?x?xf32>
!a_tile = !xegpu.tensor_desc<8x16xf16>
!b_tiles = !xegpu.tensor_desc<16x16xf16, #xegpu.block_tdesc_attr<array_length = 2>>
!c_tile = !xegpu.tensor_desc<8x16xf32>
// A lane holds one column of each tile.
!a_column = vector<8xf16>
!b_column = vector<16xf16>
!sums = vector<8xf32>
#cached = #xegpu.cache_hint<cached>

func.func @matmul(%A: !halves, %B: !halves, %C: !floats) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %c32 = arith.constant 32 : index
  %m = memref.dim %C, %c0 : !floats
  %n = memref.dim %C, %c1 : !floats
  %k = memref.dim %A, %c1 : !halves
  %across = arith.ceildivui %n, %c32 : index
  %down = arith.ceildivui %m, %c16 : index
  gpu.launch blocks(%x, %y, %z) in (%nx = %across, %ny = %down, %nz = %c1)
      threads(%tx, %ty, %tz) in (%sx = %c16, %sy = %c1, %sz = %c1) {
    %c8 = arith.constant 8 : index
    %top = arith.muli %y, %c16 : index
    %middle = arith.addi %top, %c8 : index
    %left = arith.muli %x, %c32 : index
    %centre = arith.addi %left, %c16 : index
    %a = xegpu.create_nd_tdesc %A : !halves -> !a_tile
    %b = xegpu.create_nd_tdesc %B : !halves -> !b_tiles
    %c = xegpu.create_nd_tdesc %C : !floats -> !c_tile
    %c00 = xegpu.load_nd %c[%top, %left] : !c_tile -> !sums
    %c01 = xegpu.load_nd %c[%top, %centre] : !c_tile -> !sums
    %c10 = xegpu.load_nd %c[%middle, %left] : !c_tile -> !sums
    %c11 = xegpu.load_nd %c[%middle, %centre] : !c_tile -> !sums
    %sums:4 = scf.for %step = %c0 to %k step %c16
        iter_args(%s00 = %c00, %s01 = %c01, %s10 = %c10, %s11 = %c11)
        -> (!sums, !sums, !sums, !sums) {
      %next = arith.addi %step, %c16 : index
      xegpu.prefetch_nd %b[%next, %left] <{l1_hint = #cached, l3_hint = #cached}> : !b_tiles
      %a0 = xegpu.load_nd %a[%top, %step] : !a_tile -> !a_column
      %a1 = xegpu.load_nd %a[%middle, %step] : !a_tile -> !a_column
      %both = xegpu.load_nd %b[%step, %left] <{packed}> : !b_tiles -> vector<32xf16>
      %b0 = vector.extract_strided_slice %both {offsets = [0], sizes = [16], strides = [1]}
          : vector<32xf16> to !b_column
      %b1 = vector.extract_strided_slice %both {offsets = [16], sizes = [16], strides = [1]}
          : vector<32xf16> to !b_column
      %t00 = xegpu.dpas %a0, %b0, %s00 : !a_column, !b_column, !sums -> !sums
      %t01 = xegpu.dpas %a0, %b1, %s01 : !a_column, !b_column, !sums -> !sums
      %t10 = xegpu.dpas %a1, %b0, %s10 : !a_column, !b_column, !sums -> !sums
      %t11 = xegpu.dpas %a1, %b1, %s11 : !a_column, !b_column, !sums -> !sums
      scf.yield %t00, %t01, %t10, %t11 : !sums, !sums, !sums, !sums
    }
    xegpu.store_nd %sums#0, %c[%top, %left] : !sums, !c_tile
    xegpu.store_nd %sums#1, %c[%top, %centre] : !sums, !c_tile
    xegpu.store_nd %sums#2, %c[%middle, %left] : !sums, !c_tile
    xegpu.store_nd %sums#3, %c[%middle, %centre] : !sums, !c_tile
    gpu.terminator
  }
  return
}

func.func private @fillResource1DRandomF16(memref<*xf16>, f32, f32, i1) attributes {llvm.emit_c_interface}
func.func private @fillResource1DF32(memref<*xf32>, f32) attributes {llvm.emit_c_interface}
func.func private @gemmF16F16F32(memref<*xf16>, memref<*xf16>, memref<*xf32>) attributes {llvm.emit_c_interface}
func.func private @printAllcloseF32(memref<*xf32>, memref<*xf32>) attributes {llvm.emit_c_interface}

func.func @main() {
  %m = arith.constant 50 : index
  %n = arith.constant 72 : index
  %k = arith.constant 40 : index
  %low = arith.constant -1.0 : f32
  %high = arith.constant 1.0 : f32
  %whole_numbers = arith.constant false
  %A = gpu.alloc host_shared (%m, %k) : !halves
  %B = gpu.alloc host_shared (%k, %n) : !halves
  %C = gpu.alloc host_shared (%m, %n) : !floats
  %expected = memref.alloc(%m, %n) : !floats
  %a = memref.cast %A : !halves to memref<*xf16>
  %b = memref.cast %B : !halves to memref<*xf16>
  %c = memref.cast %C : !floats to memref<*xf32>
  %e = memref.cast %expected : !floats to memref<*xf32>
  call @fillResource1DRandomF16(%a, %low, %high, %whole_numbers) : (memref<*xf16>, f32, f32, i1) -> ()
  call @fillResource1DRandomF16(%b, %low, %high, %whole_numbers) : (memref<*xf16>, f32, f32, i1) -> ()
  call @fillResource1DF32(%c, %high) : (memref<*xf32>, f32) -> ()
  call @fillResource1DF32(%e, %high) : (memref<*xf32>, f32) -> ()
  call @matmul(%A, %B, %C) : (!halves, !halves, !floats) -> ()
  call @gemmF16F16F32(%a, %b, %e) : (memref<*xf16>, memref<*xf16>, memref<*xf32>) -> ()
  // CHECK: [ALLCLOSE: TRUE]
  call @printAllcloseF32(%c, %e) : (memref<*xf32>, memref<*xf32>) -> ()
  gpu.dealloc %A : !halves
  gpu.dealloc %B : !halves
  gpu.dealloc %C : !floats
  memref.dealloc %expected : !floats
  return
}
