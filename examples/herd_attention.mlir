// Flash attention, O = softmax(Q * K^T / 8) * V, for 16 heads of 2048 tokens by 64, as ops on whole
// tiles. A PE has 64 queries, and keeps their running maximum and sum while it walks the keys.
//
//   pymlir-cc examples/herd_attention.mlir -v --emit isa -o attention.s

!heads = memref<16x2048x64xf16>
!shared = memref<64x64xf16, 1>
!half = memref<64x64xf16, 2>
!tile = memref<64x64xf32, 2>
!column = memref<64xf32, 2>

#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#with_row = {indexing_maps = [#all, #row, #all], iterator_types = ["parallel", "parallel"]}

func.func @attention(%Q: !heads, %K: !heads, %V: !heads, %O: !heads) {
  %c16 = arith.constant 16 : index
  air.launch (%bx, %by) in (%bands=%c16, %count=%c16) args(%lq=%Q, %lk=%K, %lv=%V, %lo=%O) : !heads, !heads, !heads, !heads {
    air.segment args(%band=%bx, %head=%by, %q=%lq, %k=%lk, %v=%lv, %o=%lo) : index, index, !heads, !heads, !heads, !heads {
      %c2 = arith.constant 2 : index
      %zero = arith.constant 0.0 : f32
      %lowest = arith.constant -1.0e30 : f32
      %keys = memref.alloc() : !shared
      %values = memref.alloc() : !shared
      %queries = memref.alloc() : !half
      %sums = memref.alloc() : !tile
      %top = memref.alloc() : !column
      %total = memref.alloc() : !column
      linalg.fill ins(%zero : f32) outs(%sums : !tile)
      linalg.fill ins(%zero : f32) outs(%total : !column)
      linalg.fill ins(%lowest : f32) outs(%top : !column)

      air.herd tile (%pe) in (%pes=%c2) args(%own=%queries, %in=%q, %h=%head, %b=%band) : !half, !heads, index, index {
        %first = affine.apply affine_map<(b, pe) -> (b * 128 + pe * 64)>(%b, %pe)
        air.dma_memcpy_nd (%own[] [] [], %in[%h, %first, 0] [64, 64] [64, 1]) : (!half, !heads)
      }

      affine.for %n = 0 to 2048 step 64 {
        air.dma_memcpy_nd (%keys[] [] [], %k[%head, %n, 0] [64, 64] [64, 1]) : (!shared, !heads)
        air.dma_memcpy_nd (%values[] [] [], %v[%head, %n, 0] [64, 64] [64, 1]) : (!shared, !heads)
        air.herd tile (%pe) in (%pes=%c2) args(%qt=%queries, %kt=%keys, %vt=%values, %acc=%sums, %max=%top, %sum=%total)
            : !half, !shared, !shared, !tile, !column, !column {
          %none = arith.constant 0.0 : f32
          %scale = arith.constant 0.18033688 : f32  // log2(e) / 8
          %scores = memref.alloc() : !tile
          %weights = memref.alloc() : !half
          %decay = memref.alloc() : !column
          linalg.fill ins(%none : f32) outs(%scores : !tile)
          linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
              ins(%qt, %kt : !half, !shared) outs(%scores : !tile)

          // A greater maximum shrinks all that was summed so far.
          linalg.copy ins(%max : !column) outs(%decay : !column)
          linalg.reduce { arith.maximumf } ins(%scores : !tile) outs(%max : !column) dimensions = [1]
          linalg.map ins(%decay, %max : !column, !column) outs(%decay : !column) (%old: f32, %new: f32, %_: f32) {
            %gap = arith.subf %old, %new : f32
            %scaled = arith.mulf %gap, %scale : f32
            %power = math.exp2 %scaled fastmath<afn> : f32
            linalg.yield %power : f32
          }
          linalg.mul ins(%sum, %decay : !column, !column) outs(%sum : !column)
          linalg.generic #with_row ins(%acc, %decay : !tile, !column) outs(%acc : !tile) {
          ^bb0(%old: f32, %factor: f32, %_: f32):
            %new = arith.mulf %old, %factor : f32
            linalg.yield %new : f32
          }

          linalg.generic #with_row ins(%scores, %max : !tile, !column) outs(%scores : !tile) {
          ^bb0(%score: f32, %most: f32, %_: f32):
            %gap = arith.subf %score, %most : f32
            %scaled = arith.mulf %gap, %scale : f32
            %power = math.exp2 %scaled fastmath<afn> : f32
            linalg.yield %power : f32
          }
          linalg.reduce { arith.addf } ins(%scores : !tile) outs(%sum : !column) dimensions = [1]
          linalg.copy ins(%scores : !tile) outs(%weights : !half)
          linalg.matmul ins(%weights, %vt : !half, !shared) outs(%acc : !tile)
        }
      }

      air.herd tile (%pe) in (%pes=%c2) args(%acc=%sums, %sum=%total, %out=%o, %h=%head, %b=%band) : !tile, !column, !heads, index, index {
        %result = memref.alloc() : !half
        linalg.generic #with_row ins(%acc, %sum : !tile, !column) outs(%result : !half) {
        ^bb0(%weighted: f32, %weight: f32, %_: f16):
          %mean = arith.divf %weighted, %weight : f32
          %narrow = arith.truncf %mean : f32 to f16
          linalg.yield %narrow : f16
        }
        %first = affine.apply affine_map<(b, pe) -> (b * 128 + pe * 64)>(%b, %pe)
        air.dma_memcpy_nd (%out[%h, %first, 0] [64, 64] [64, 1], %result[] [] []) : (!heads, !half)
      }
    }
  }
  return
}
