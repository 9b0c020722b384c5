// C += A * B as plain tiled loops. convert-to-air makes the outer parallel loop a launch, the inner
// one a herd, and the copies DMAs:
//
//   pymlir-opt examples/tiled_matmul.mlir --convert-to-air | pymlir-cc - --emit isa

!matrix = memref<128x128xf32>
!a_view = memref<32x16xf32, strided<[128, 1], offset: ?>>
!b_view = memref<16x32xf32, strided<[128, 1], offset: ?>>
!c_view = memref<32x32xf32, strided<[128, 1], offset: ?>>
!a_tile = memref<32x16xf32, 1>
!b_tile = memref<16x32xf32, 1>
!c_tile = memref<32x32xf32, 1>
!a_part = memref<2x16xf32, strided<[16, 1], offset: ?>, 1>
!b_part = memref<16x4xf32, strided<[32, 1], offset: ?>, 1>
!c_part = memref<2x4xf32, strided<[32, 1], offset: ?>, 1>
!sums = memref<2x4xf32, 2>

func.func @matmul(%A: !matrix, %B: !matrix, %C: !matrix) {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  %c128 = arith.constant 128 : index
  scf.forall (%top, %left) = (0, 0) to (128, 128) step (32, 32) {
    %a = memref.alloc() : !a_tile
    %b = memref.alloc() : !b_tile
    %c = memref.alloc() : !c_tile
    %c_view = memref.subview %C[%top, %left] [32, 32] [1, 1] : !matrix to !c_view
    memref.copy %c_view, %c : !c_view to !c_tile
    scf.for %k = %c0 to %c128 step %c16 {
      %a_view = memref.subview %A[%top, %k] [32, 16] [1, 1] : !matrix to !a_view
      %b_view = memref.subview %B[%k, %left] [16, 32] [1, 1] : !matrix to !b_view
      memref.copy %a_view, %a : !a_view to !a_tile
      memref.copy %b_view, %b : !b_view to !b_tile
      scf.forall (%j, %i) = (0, 0) to (32, 32) step (4, 2) {
        %a_part = memref.subview %a[%i, 0] [2, 16] [1, 1] : !a_tile to !a_part
        %b_part = memref.subview %b[0, %j] [16, 4] [1, 1] : !b_tile to !b_part
        %c_part = memref.subview %c[%i, %j] [2, 4] [1, 1] : !c_tile to !c_part
        %sums = memref.alloc() : !sums
        memref.copy %c_part, %sums : !c_part to !sums
        linalg.matmul ins(%a_part, %b_part : !a_part, !b_part) outs(%sums : !sums)
        memref.copy %sums, %c_part : !sums to !c_part
        memref.dealloc %sums : !sums
      }
    }
    memref.copy %c, %c_view : !c_tile to !c_view
    memref.dealloc %a : !a_tile
    memref.dealloc %b : !b_tile
    memref.dealloc %c : !c_tile
  }
  return
}
