// C = A * B^T for 16x16 matrices, by one MFMA of a wave of 64. Lane l has four values of k from row
// l % 16 of each factor, and gets four rows of column l % 16 of the result.

!factor = memref<16x16xf16>

func.func @product(%A: !factor, %B: !factor, %C: memref<16x16xf32>) {
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  gpu.launch blocks(%x, %y, %z) in (%nx = %c1, %ny = %c1, %nz = %c1)
      threads(%lane, %ty, %tz) in (%sx = %c64, %sy = %c1, %sz = %c1) {
    %own = affine.apply affine_map<(l) -> (l mod 16)>(%lane)
    %first = affine.apply affine_map<(l) -> (l floordiv 16 * 4)>(%lane)
    %a = vector.load %A[%own, %first] : !factor, vector<4xf16>
    %b = vector.load %B[%own, %first] : !factor, vector<4xf16>
    %zeros = arith.constant dense<0.0> : vector<4xf32>
    %d = amdgpu.mfma 16x16x16 %a * %b + %zeros blgp = none
        : vector<4xf16>, vector<4xf16>, vector<4xf32>
    vector.transfer_write %d, %C[%first, %own]
        {permutation_map = affine_map<(i, j) -> (i)>, in_bounds = [true]}
        : vector<4xf32>, memref<16x16xf32>
    gpu.terminator
  }
  return
}
