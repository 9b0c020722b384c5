// A five-point Laplacian as plain tiled loops, for convert-to-air. The input has a border of one.

!input = memref<66x66xf32>
!output = memref<64x64xf32>
!view = memref<18x18xf32, strided<[66, 1], offset: ?>>
!tile = memref<18x18xf32, 1>

func.func @laplacian(%in: !input, %out: !output) {
  %four = arith.constant 4.0 : f32
  affine.parallel (%left, %top) = (0, 0) to (64, 64) step (16, 16) {
    %tile = memref.alloc() : !tile
    %view = memref.subview %in[%top, %left] [18, 18] [1, 1] : !input to !view
    memref.copy %view, %tile : !view to !tile
    affine.parallel (%j, %i) = (0, 0) to (16, 16) {
      %north = affine.load %tile[%i, %j + 1] : !tile
      %south = affine.load %tile[%i + 2, %j + 1] : !tile
      %west = affine.load %tile[%i + 1, %j] : !tile
      %east = affine.load %tile[%i + 1, %j + 2] : !tile
      %centre = affine.load %tile[%i + 1, %j + 1] : !tile
      %vertical = arith.addf %north, %south : f32
      %horizontal = arith.addf %west, %east : f32
      %around = arith.addf %vertical, %horizontal : f32
      %weighted = arith.mulf %centre, %four : f32
      %result = arith.subf %around, %weighted : f32
      affine.store %result, %out[%top + %i, %left + %j] : !output
    }
    memref.dealloc %tile : !tile
  }
  return
}
