// The sum of each row as plain tiled loops, for convert-to-air. A work-group takes a row, each of
// its 32 PEs adds up 32 elements, and scf.reduce joins their sums.

!matrix = memref<16x1024xf32>
!view = memref<32xf32, strided<[1], offset: ?>>
!chunk = memref<32xf32, 2>

func.func @row_sums(%in: !matrix, %out: memref<16xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
  %c32 = arith.constant 32 : index
  %c1024 = arith.constant 1024 : index
  %zero = arith.constant 0.0 : f32
  scf.parallel (%row) = (%c0) to (%c16) step (%c1) {
    %total = scf.parallel (%start) = (%c0) to (%c1024) step (%c32) init (%zero) -> f32 {
      %chunk = memref.alloc() : !chunk
      %view = memref.subview %in[%row, %start] [1, 32] [1, 1] : !matrix to !view
      memref.copy %view, %chunk : !view to !chunk
      %part = scf.for %i = %c0 to %c32 step %c1 iter_args(%sum = %zero) -> f32 {
        %x = memref.load %chunk[%i] : !chunk
        %next = arith.addf %sum, %x : f32
        scf.yield %next : f32
      }
      memref.dealloc %chunk : !chunk
      scf.reduce(%part : f32) {
      ^bb0(%a: f32, %b: f32):
        %both = arith.addf %a, %b : f32
        scf.reduce.return %both : f32
      }
    }
    memref.store %total, %out[%row] : memref<16xf32>
  }
  return
}
