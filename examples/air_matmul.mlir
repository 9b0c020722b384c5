// C = A * B for 128x128 matrices, in AIR.
//
//   pymlir-run examples/air_matmul.mlir
//   pymlir-cc examples/air_matmul.mlir --emit binary -o matmul.hsaco

!matrix = memref<128x128xf32>
!a_tile = memref<32x16xf32, 1>  // Space 1 is shared by a work-group.
!b_tile = memref<16x32xf32, 1>
!sums = memref<4xf32, 2>        // Space 2 is private to a work-item.

func.func @matmul(%A: !matrix, %B: !matrix, %C: !matrix) {
  %tiles = arith.constant 4 : index
  // One work-group for each 32x32 tile of C.
  air.launch (%bx, %by) in (%nx=%tiles, %ny=%tiles) args(%a=%A, %b=%B, %c=%C) : !matrix, !matrix, !matrix {
    air.segment args(%x=%bx, %y=%by, %sa=%a, %sb=%b, %sc=%c) : index, index, !matrix, !matrix, !matrix {
      %c0 = arith.constant 0 : index
      %c4 = arith.constant 4 : index
      %c16 = arith.constant 16 : index
      %c32 = arith.constant 32 : index
      %c128 = arith.constant 128 : index
      %zero = arith.constant 0.0 : f32
      %top = arith.muli %y, %c32 : index
      %left = arith.muli %x, %c32 : index
      %a_tile = memref.alloc() : !a_tile
      %b_tile = memref.alloc() : !b_tile
      %sums = memref.alloc() : !sums
      linalg.fill ins(%zero : f32) outs(%sums : !sums)

      scf.for %k = %c0 to %c128 step %c16 {
        // The whole work-group shares these copies, and the compiler places the barriers.
        air.dma_memcpy_nd (%a_tile[] [] [], %sa[%top, %k] [32, 16] [128, 1]) : (!a_tile, !matrix)
        air.dma_memcpy_nd (%b_tile[] [] [], %sb[%k, %left] [16, 32] [128, 1]) : (!b_tile, !matrix)
        // 4 PEs of 64 lanes. Each lane owns 4 neighbours in a row of the tile.
        air.herd tile (%pe) in (%pes=%c4) args(%at=%a_tile, %bt=%b_tile, %acc=%sums) : !a_tile, !b_tile, !sums {
          %lane = gpu.lane_id
          affine.for %i = 0 to 16 {
            %u = affine.load %at[%pe * 8 + %lane floordiv 8, %i] : !a_tile
            affine.for %j = 0 to 4 {
              %v = affine.load %bt[%i, (%lane mod 8) * 4 + %j] : !b_tile
              %old = affine.load %acc[%j] : !sums
              %product = arith.mulf %u, %v : f32
              %new = arith.addf %old, %product : f32
              affine.store %new, %acc[%j] : !sums
            }
          }
        }
      }

      air.herd tile (%pe) in (%pes=%c4) args(%acc=%sums, %out=%sc, %r=%top, %l=%left) : !sums, !matrix, index, index {
        %lane = gpu.lane_id
        %row = affine.apply affine_map<(r, pe, lane) -> (r + pe * 8 + lane floordiv 8)>(%r, %pe, %lane)
        %column = affine.apply affine_map<(l, lane) -> (l + (lane mod 8) * 4)>(%l, %lane)
        air.dma_memcpy_nd (%out[%row, %column] [4] [1], %acc[] [] []) : (!matrix, !sums)
      }
    }
  }
  return
}

// Small whole numbers, so that every order of summation gives the same result.
func.func private @fill(%m: !matrix, %seed: index) {
  affine.for %i = 0 to 128 {
    affine.for %j = 0 to 128 {
      %n = affine.apply affine_map<(i, j)[s] -> ((i * 7 + j * 3 + s) mod 11 - 5)>(%i, %j)[%seed]
      %whole = arith.index_cast %n : index to i32
      %x = arith.sitofp %whole : i32 to f32
      affine.store %x, %m[%i, %j] : !matrix
    }
  }
  return
}

func.func @main() {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %zero = arith.constant 0.0 : f32
  %true = arith.constant true
  %A = memref.alloc() : !matrix
  %B = memref.alloc() : !matrix
  %C = memref.alloc() : !matrix
  call @fill(%A, %c1) : (!matrix, index) -> ()
  call @fill(%B, %c2) : (!matrix, index) -> ()

  %a = gpu.alloc () : !matrix
  %b = gpu.alloc () : !matrix
  %c = gpu.alloc () : !matrix
  gpu.memcpy %a, %A : !matrix, !matrix
  gpu.memcpy %b, %B : !matrix, !matrix
  call @matmul(%a, %b, %c) : (!matrix, !matrix, !matrix) -> ()
  gpu.memcpy %C, %c : !matrix, !matrix

  %expected = memref.alloc() : !matrix
  linalg.fill ins(%zero : f32) outs(%expected : !matrix)
  linalg.matmul ins(%A, %B : !matrix, !matrix) outs(%expected : !matrix)
  %matches = affine.for %n = 0 to 16384 iter_args(%so_far = %true) -> i1 {
    %found = affine.load %C[%n floordiv 128, %n mod 128] : !matrix
    %wanted = affine.load %expected[%n floordiv 128, %n mod 128] : !matrix
    %same = arith.cmpf oeq, %found, %wanted : f32
    %all = arith.andi %so_far, %same : i1
    affine.yield %all : i1
  }
  cf.assert %matches, "the kernel's product differs from the host's"
  vector.print str "PASS: the kernel's 128x128 product matches the host's\n"
  return
}
