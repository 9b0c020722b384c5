"""Hand-scheduled f32 matmuls in AIR, beside the same schedules in CUDA C. Needs PyTorch and CuPy.

    python -m benchmarks.air_schedules

The CUDA kernel gets the best of three paddings of its tiles. Both sides fuse multiply-adds.
"""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import cupy
import torch

import pymlir
from benchmarks.gpu_linalg import microseconds

N = 4096


class Schedule(NamedTuple):
    """A work-group's tile, a lane's, and whether B lies transposed, in memory and in its tile."""

    m: int
    n: int
    k: int
    tall: int
    wide: int
    is_turned: bool

    @property
    def threads(self):
        return self.m * self.n // (self.tall * self.wide)


SCHEDULES = [
    Schedule(64, 64, 32, 4, 4, True),
    Schedule(128, 64, 16, 8, 4, False),
    Schedule(32, 128, 32, 2, 8, False),
]


def air(s):
    rows, columns = (s.n, s.k) if s.is_turned else (s.k, s.n)
    across = s.n // s.wide
    row = f"(%pe * 64 + %lane) floordiv {across} * {s.tall} + %i"
    column = f"((%pe * 64 + %lane) mod {across}) * {s.wide} + %j"
    return f"""
!m = memref<{N}x{N}xf32>
!a = memref<{s.m}x{s.k}xf32, 1>
!b = memref<{rows}x{columns}xf32, 1>
!c = memref<{s.tall}x{s.wide}xf32, 2>
func.func @f(%A: !m, %B: !m, %C: !m) {{
  %gx = arith.constant {N // s.n} : index
  %gy = arith.constant {N // s.m} : index
  air.launch (%bx, %by) in (%nx=%gx, %ny=%gy) args(%la=%A, %lb=%B, %lc=%C) : !m, !m, !m {{
    air.segment args(%x=%bx, %y=%by, %a=%la, %b=%lb, %c=%lc) : index, index, !m, !m, !m {{
      %pes = arith.constant {s.threads // 64} : index
      %zero = arith.constant 0.0 : f32
      %top = affine.apply affine_map<(y) -> (y * {s.m})>(%y)
      %left = affine.apply affine_map<(x) -> (x * {s.n})>(%x)
      %at = memref.alloc() : !a
      %bt = memref.alloc() : !b
      %sums = memref.alloc() : !c
      linalg.fill ins(%zero : f32) outs(%sums : !c)
      affine.for %k = 0 to {N} step {s.k} {{
        air.dma_memcpy_nd (%at[] [] [], %a[%top, %k] [{s.m}, {s.k}] [{N}, 1]) : (!a, !m)
        air.dma_memcpy_nd (%bt[] [] [], %b[{"%left, %k" if s.is_turned else "%k, %left"}]
            [{rows}, {columns}] [{N}, 1]) : (!b, !m)
        air.herd tile (%pe) in (%n=%pes) args(%p=%at, %q=%bt, %r=%sums) : !a, !b, !c {{
          %lane = gpu.lane_id
          affine.for %d = 0 to {s.k} {{
          affine.for %i = 0 to {s.tall} {{ affine.for %j = 0 to {s.wide} {{
            %u = affine.load %p[{row}, %d] : !a
            %v = affine.load %q[{f"{column}, %d" if s.is_turned else f"%d, {column}"}] : !b
            %old = affine.load %r[%i, %j] : !c
            %product = arith.mulf %u, %v : f32
            %new = arith.addf %old, %product : f32
            affine.store %new, %r[%i, %j] : !c
          }} }} }}
        }}
      }}
      air.herd tile (%pe) in (%n=%pes) args(%r=%sums, %out=%c, %t=%top, %l=%left)
          : !c, !m, index, index {{
        %lane = gpu.lane_id
        affine.for %i = 0 to {s.tall} {{ affine.for %j = 0 to {s.wide} {{
          %sum = affine.load %r[%i, %j] : !c
          affine.store %sum, %out[%t + {row}, %l + {column}] : !m
        }} }}
      }}
    }}
  }}
  return
}}"""


def cuda(s, padding):
    rows, columns = (s.n, s.k) if s.is_turned else (s.k, s.n)
    source = f"""
template <int ROWS, int COLUMNS>
__device__ void fetch(float (*tile)[COLUMNS + {padding}], const float* from) {{
  for (int n = threadIdx.x * 4; n < ROWS * COLUMNS; n += {4 * s.threads}) {{
    float4 v = *(const float4*)(from + n / COLUMNS * {N} + n % COLUMNS);
    float* to = &tile[n / COLUMNS][n % COLUMNS];
    to[0] = v.x, to[1] = v.y, to[2] = v.z, to[3] = v.w;
  }}
}}
extern "C" __global__ __launch_bounds__({s.threads}) void f(float* a, float* b, float* c) {{
  __shared__ __align__(16) float at[{s.m}][{s.k + padding}], bt[{rows}][{columns + padding}];
  float sums[{s.tall}][{s.wide}] = {{}};
  int top = blockIdx.y * {s.m}, left = blockIdx.x * {s.n};
  int row = threadIdx.x / {s.n // s.wide} * {s.tall};
  int column = threadIdx.x % {s.n // s.wide} * {s.wide};
  for (int k = 0; k < {N}; k += {s.k}) {{
    fetch<{s.m}, {s.k}>(at, a + top * {N} + k);
    fetch<{rows}, {columns}>(bt, b + {f"left * {N} + k" if s.is_turned else f"k * {N} + left"});
    __syncthreads();
    #pragma unroll
    for (int d = 0; d < {s.k}; d++)
      for (int i = 0; i < {s.tall}; i++)
        for (int j = 0; j < {s.wide}; j++)
          sums[i][j] += at[row + i][d] * bt{"[column+j][d]" if s.is_turned else "[d][column+j]"};
    __syncthreads();
  }}
  for (int i = 0; i < {s.tall}; i++)
    for (int j = 0; j < {s.wide}; j++) c[(top + row + i) * {N} + left + column + j] = sums[i][j];
}}"""
    kernel, grid = cupy.RawKernel(source, "f"), (N // s.n, N // s.m)
    return lambda *given: kernel(grid, (s.threads,), tuple(map(cupy.asarray, given)))


def milliseconds(s, function):
    a, b, c = torch.randn(3, N, N, device="cuda")
    time = microseconds(partial(function, a, b, c)) / 1e3
    torch.testing.assert_close(c, a @ (b.T if s.is_turned else b), atol=1e-2, rtol=0)
    return time


def example(name, peer, count, *shape):
    """One of the herds that work on whole tiles, in f16, beside PyTorch."""
    path = Path(__file__).parents[1] / "examples" / f"herd_{name}.mlir"
    function = pymlir.compile(path.read_text(), "cuda")[name]
    *given, found = torch.randn(count + 1, *shape, device="cuda").half()
    ours, theirs = map(microseconds, (partial(function, *given, found), partial(peer, *given)))
    assert (found - (wanted := peer(*given))).float().norm() < 2e-3 * wanted.float().norm()
    print(f"{path.name}: {ours:.0f} µs, PyTorch {theirs:.0f} µs, {theirs / ours:.0%}")


def attention(*heads):
    return torch.nn.functional.scaled_dot_product_attention(*[each[None] for each in heads])[0]


if __name__ == "__main__":
    for each in SCHEDULES:
        ours = milliseconds(each, pymlir.compile(air(each), "cuda", fp_contract=True).f)
        theirs = min([milliseconds(each, cuda(each, padding)) for padding in (0, 1, 4)])
        print(f"{each}: AIR {ours:.2f} ms, CUDA C {theirs:.2f} ms, {theirs / ours:.0%}")
    example("matmul", torch.matmul, 2, N, N)
    example("attention", attention, 3, 16, 2048, 64)
