// A producer and a consumer, joined by channels: the running sum of squares down each column.
//
// Four producer PEs square a strip of columns each, row by row, and four consumer PEs accumulate
// them. On the CPU the herds run side by side. On a GPU the puts and gets
// become copies through work-group memory.

!matrix = memref<32x64xf32>
!strip = memref<16xf32, 2>

air.channel @squares [4] {depth = 2}

func.func @pipeline(%In: !matrix, %Out: !matrix) {
  air.launch () in () args(%in=%In, %out=%Out) : !matrix, !matrix {
    air.segment args(%source=%in, %target=%out) : !matrix, !matrix {
      %c4 = arith.constant 4 : index
      %produced = air.herd @producer async tile (%pe) in (%n=%c4) args(%m=%source) : !matrix {
        %strip = memref.alloc() : !strip
        %left = affine.apply affine_map<(pe) -> (pe * 16)>(%pe)
        affine.for %row = 0 to 32 {
          air.dma_memcpy_nd (%strip[] [] [], %m[%row, %left] [16] [1]) : (!strip, !matrix)
          linalg.square ins(%strip : !strip) outs(%strip : !strip)
          air.channel.put @squares[%pe] (%strip[] [] []) : (!strip)
        }
        memref.dealloc %strip : !strip
      }
      %consumed = air.herd @consumer async tile (%pe) in (%n=%c4) args(%m=%target) : !matrix {
        %zero = arith.constant 0.0 : f32
        %strip = memref.alloc() : !strip
        %sums = memref.alloc() : !strip
        %left = affine.apply affine_map<(pe) -> (pe * 16)>(%pe)
        linalg.fill ins(%zero : f32) outs(%sums : !strip)
        affine.for %row = 0 to 32 {
          air.channel.get @squares[%pe] (%strip[] [] []) : (!strip)
          linalg.add ins(%sums, %strip : !strip, !strip) outs(%sums : !strip)
          air.dma_memcpy_nd (%m[%row, %left] [16] [1], %sums[] [] []) : (!matrix, !strip)
        }
        memref.dealloc %strip : !strip
        memref.dealloc %sums : !strip
      }
      air.wait_all [%produced, %consumed]
    }
  }
  return
}
