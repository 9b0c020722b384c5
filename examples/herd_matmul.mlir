// C = A * B for 4096x4096 matrices of f16, as ops on whole tiles. The compiler spreads each tile
// over the lanes of its PE, and multiplies on matrix cores.
//
//   pymlir-cc examples/herd_matmul.mlir -v --emit isa -o matmul.s

!matrix = memref<4096x4096xf16>
!a_tile = memref<128x64xf16, 1>
!b_tile = memref<64x128xf16, 1>
!band = memref<64x64xf16, strided<[64, 1], offset: ?>, 1>
!sums = memref<64x128xf32, 2>
!result = memref<64x128xf16, 2>

func.func @matmul(%A: !matrix, %B: !matrix, %C: !matrix) {
  %tiles = arith.constant 32 : index
  air.launch (%bx, %by) in (%nx=%tiles, %ny=%tiles) args(%la=%A, %lb=%B, %lc=%C) : !matrix, !matrix, !matrix {
    air.segment args(%x=%bx, %y=%by, %a=%la, %b=%lb, %c=%lc) : index, index, !matrix, !matrix, !matrix {
      %c2 = arith.constant 2 : index
      %zero = arith.constant 0.0 : f32
      %top = affine.apply affine_map<(y) -> (y * 128)>(%y)
      %left = affine.apply affine_map<(x) -> (x * 128)>(%x)
      %a_tile = memref.alloc() : !a_tile
      %b_tile = memref.alloc() : !b_tile
      %sums = memref.alloc() : !sums
      linalg.fill ins(%zero : f32) outs(%sums : !sums)

      affine.for %k = 0 to 4096 step 64 {
        air.dma_memcpy_nd (%a_tile[] [] [], %a[%top, %k] [128, 64] [4096, 1]) : (!a_tile, !matrix)
        air.dma_memcpy_nd (%b_tile[] [] [], %b[%k, %left] [64, 128] [4096, 1]) : (!b_tile, !matrix)
        // Each of two PEs owns 64 rows of the tile.
        air.herd tile (%pe) in (%pes=%c2) args(%at=%a_tile, %bt=%b_tile, %own=%sums) : !a_tile, !b_tile, !sums {
          %row = affine.apply affine_map<(pe) -> (pe * 64)>(%pe)
          %band = memref.subview %at[%row, 0] [64, 64] [1, 1] : !a_tile to !band
          linalg.matmul ins(%band, %bt : !band, !b_tile) outs(%own : !sums)
        }
      }

      air.herd tile (%pe) in (%pes=%c2) args(%own=%sums, %out=%c, %i=%top, %j=%left) : !sums, !matrix, index, index {
        %result = memref.alloc() : !result
        linalg.copy ins(%own : !sums) outs(%result : !result)
        %row = affine.apply affine_map<(i, pe) -> (i + pe * 64)>(%i, %pe)
        air.dma_memcpy_nd (%out[%row, %j] [64, 128] [4096, 1], %result[] [] []) : (!matrix, !result)
      }
    }
  }
  return
}
