// C += A * B^T in XeGPU at work-group level, for matrices of any size. A work-group of 8 subgroups
// computes a 64x64 tile of C. Only the product states a layout; the rest follow from it.
//
//   pymlir-run --target cpu examples/xegpu_workgroup_matmul.mlir
//   pymlir-cc --gpu-arch pvc --emit binary examples/xegpu_workgroup_matmul.mlir -o matmul.spv

!halves = memref<?x?xf16>
!floats = memref<?x?xf32>
!factor = !xegpu.tensor_desc<64x32xf16>
!sums = !xegpu.tensor_desc<64x64xf32>
#sums = #xegpu.layout<sg_layout = [4, 2], sg_data = [16, 32]>

func.func @matmul(%A: !halves, %B: !halves, %C: !floats) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %c128 = arith.constant 128 : index
  %m = memref.dim %C, %c0 : !floats
  %n = memref.dim %C, %c1 : !floats
  %k = memref.dim %A, %c1 : !halves
  %across = arith.ceildivui %n, %c64 : index
  %down = arith.ceildivui %m, %c64 : index
  gpu.launch blocks(%x, %y, %z) in (%nx = %across, %ny = %down, %nz = %c1)
      threads(%tx, %ty, %tz) in (%sx = %c128, %sy = %c1, %sz = %c1) {
    %c32 = arith.constant 32 : index
    %top = arith.muli %y, %c64 : index
    %left = arith.muli %x, %c64 : index
    %a = xegpu.create_nd_tdesc %A : !halves -> !factor
    %b = xegpu.create_nd_tdesc %B : !halves -> !factor
    %c = xegpu.create_nd_tdesc %C : !floats -> !sums
    %first = xegpu.load_nd %c[%top, %left] : !sums -> vector<64x64xf32>
    %last = scf.for %step = %c0 to %k step %c32 iter_args(%sums = %first) -> vector<64x64xf32> {
      %rows = xegpu.load_nd %a[%top, %step] : !factor -> vector<64x32xf16>
      %lying = xegpu.load_nd %b[%left, %step] : !factor -> vector<64x32xf16>
      %columns = vector.transpose %lying, [1, 0] : vector<64x32xf16> to vector<32x64xf16>
      %next = xegpu.dpas %rows, %columns, %sums {layout_cd = #sums}
          : vector<64x32xf16>, vector<32x64xf16>, vector<64x64xf32> -> vector<64x64xf32>
      scf.yield %next : vector<64x64xf32>
    }
    xegpu.store_nd %last, %c[%top, %left] : vector<64x64xf32>, !sums
    gpu.terminator
  }
  return
}

func.func @main() {
  %c72 = arith.constant 72 : index
  %c80 = arith.constant 80 : index
  %half = arith.constant 0.5 : f16
  %zero = arith.constant 0.0 : f32
  %twenty = arith.constant 20.0 : f32
  %A = memref.alloc(%c72, %c80) : !halves
  %C = memref.alloc(%c72, %c72) : !floats
  %expected = memref.alloc(%c72, %c72) : !floats
  linalg.fill ins(%half : f16) outs(%A : !halves)
  linalg.fill ins(%zero : f32) outs(%C : !floats)
  linalg.fill ins(%twenty : f32) outs(%expected : !floats)
  call @matmul(%A, %A, %C) : (!halves, !halves, !floats) -> ()
  %found = memref.cast %C : !floats to memref<*xf32>
  %wanted = memref.cast %expected : !floats to memref<*xf32>
  // CHECK: [ALLCLOSE: TRUE]
  call @printAllcloseF32(%found, %wanted) : (memref<*xf32>, memref<*xf32>) -> ()
  memref.dealloc %A : !halves
  memref.dealloc %C : !floats
  memref.dealloc %expected : !floats
  return
}

func.func private @printAllcloseF32(memref<*xf32>, memref<*xf32>) attributes {llvm.emit_c_interface}
