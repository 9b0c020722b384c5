"""What every GPU target must do. Each check takes a target: a real GPU's, or the stand-in's."""

import gc

import numpy as np
import pytest

import pymlir
from pymlir.opencl import Program

M, T = "memref<64xf32>", "{pymlir.tensor}"
X = np.arange(64, dtype=np.float32)


def kernel(body):
    """A launch of 64 work-items, in which %t is the id."""
    return f"""scf.execute_region {{
    %one = arith.constant 1 : index
    %n = arith.constant 64 : index
    gpu.launch blocks(%bx, %by, %bz) in (%gx = %one, %gy = %one, %gz = %one) threads(%t, %ty, %tz) in (%sx = %n, %sy = %one, %sz = %one) {{
      {body}
      gpu.terminator
    }}
    scf.yield }}"""


def add(source, target, before=""):
    """A launch that adds one buffer to another."""
    return kernel(f"""{before}
      %x = memref.load {source}[%t] : {M}
      %y = memref.load {target}[%t] : {M}
      %sum = arith.addf %x, %y : f32
      memref.store %sum, {target}[%t] : {M}""")


ADD = f"func.func @f(%a: {M}, %b: {M}) {{ {add('%a', '%b')} return }}"
DOUBLED = f"""func.func @f(%a: {M} {T}) -> ({M} {T}) {{
  %b = gpu.alloc () : {M}
  %lost = gpu.alloc () : {M}
  {add("%a", "%lost")} {add("%lost", "%b")} {add("%a", "%b")}
  return %b : {M}
}}"""
SHIFTED = f"""func.func @shift(%a: {M}, %b: {M}, %c: {M}) {{
  linalg.add ins(%a, %a : {M}, {M}) outs(%b : {M})
  linalg.add ins(%b, %b : {M}, {M}) outs(%c : {M})
  return
}}"""
STEPS = f"""func.func @f(%a: {M}, %b: {M}, %steps: index, %step: f32) {{
  affine.for %i = 0 to %steps {{
    linalg.map ins(%a : {M}) outs(%b : {M}) (%x: f32, %old: f32) {{
      %y = arith.addf %x, %step : f32
      linalg.yield %y : f32
    }}
    {kernel(f"%x = memref.load %b[%t] : {M} memref.store %x, %a[%t] : {M}")}
  }}
  return
}}"""
REACHING = f"""func.func @main() -> f32 {{
  %a = memref.alloc() : {M}
  %b = memref.alloc() : {M}
  %any = memref.cast %a : {M} to memref<*xf32>
  gpu.host_register %any : memref<*xf32>
  %two = arith.constant 2.0 : f32
  %zero = arith.constant 0 : index
  memref.store %two, %a[%zero] : {M}
  memref.store %two, %b[%zero] : {M}
  {add("%a", "%b")}
  %sum = memref.load %b[%zero] : {M}
  gpu.host_unregister %any : memref<*xf32>
  return %sum : f32
}}"""


def results_come_out_where_the_arguments_were(target):
    f = pymlir.compile(DOUBLED, target).f
    assert type(result := f(X)) is np.ndarray and (result == 2 * X).all()
    result = f(f(f(pymlir.to_device(X, target))))
    assert isinstance(result, pymlir.Array) and (result.numpy() == 8 * X).all()


def kernels_reach_every_buffer(target):
    f = pymlir.compile(
        f"""
    memref.global "private" constant @table : {M} = dense<2.0>
    memref.global "private" @total : {M} = dense<1.0>
    func.func private @make() -> {M} {{
      %new = memref.alloc() : {M}
      return %new : {M}
    }}
    func.func @f(%a: {M}) -> (f32, {M}) {{
      %heap = call @make() : () -> {M}
      %stack = memref.alloca() : {M}
      %table = memref.get_global @table : {M}
      %total = memref.get_global @total : {M}
      %any = memref.cast %heap : {M} to memref<*xf32>
      gpu.host_register %any : memref<*xf32>
      memref.copy %a, %heap : {M} to {M}
      memref.copy %heap, %stack : {M} to {M}
      {add("%table", "%heap")} {add("%heap", "%stack")} {add("%stack", "%total")}
      %last = arith.constant 63 : index
      %found = memref.load %total[%last] : {M}
      memref.dealloc %heap : {M}
      return %found, %table : f32, {M}
    }}""",
        target,
    ).f
    for given, wanted in ((X, 129), (pymlir.to_device(X, target), 257)):
        found, table = f(given)
        assert found == wanted and (np.asarray(table) == 2).all()


def a_failed_assertion_is_told_and_survived(target):
    test = f"""%first = memref.load %a[%t] : {M}
      func.call @test(%first) : (f32) -> ()"""
    f = pymlir.compile(
        f"""func.func private @test(%x: f32) {{
      %zero = arith.constant 0.0 : f32
      %fine = arith.cmpf oge, %x, %zero : f32
      cf.assert %fine, "it is negative"
      return
    }}
    func.func @f(%a: {M}, %b: {M}) {{ {add("%a", "%b", test)} return }}""",
        target,
    ).f
    with pytest.raises(pymlir.MLIRError, match=":4:7: error: it is negative"):
        f(X - 1, out := np.zeros_like(X))
    f(X, out)
    assert (out == X).all()


def memory_that_runs_out_is_an_error_and_no_more(target):
    f = pymlir.compile(
        f"""func.func @f(%a: {M}, %size: index) {{
      %small = gpu.alloc () : {M}
      %large = gpu.alloc (%size) : memref<?xi8>
      {add("%small", "%a")}
      gpu.dealloc %large : memref<?xi8>
      return
    }}""",
        target,
    ).f
    with pytest.raises(pymlir.MLIRError, match=":3:16: error: the device is out of memory"):
        f(out := X.copy(), 2**42)
    with pytest.raises(pymlir.MLIRError, match="out of memory"):
        pymlir.empty(2**42, "uint8", target)
    f(out, 8)
    assert (out == X).all()


def overlapping_arguments_give_the_result_of_plain_loops(target):
    f = pymlir.compile(
        f"func.func @f(%a: {M}, %b: {M}) {{ linalg.add ins(%a, %a : {M}, {M}) outs(%b : {M}) return }}",
        target,
    ).f
    both, same = np.ones(65, np.float32), pymlir.to_device(X, target)
    f(same, pymlir.empty(64, target=target))
    f(same, same)
    f(both[:64], both[1:])
    assert (same.numpy() == 2 * X).all() and (both == 2.0 ** np.arange(65)).all()

    # Only the op whose operands overlap runs in one thread.
    f = pymlir.compile(SHIFTED, target).shift
    out, both = np.zeros_like(X), np.ones(65, np.float32)
    blocks = [each.block for each in f.profile(both[:64], both[1:], out)]
    assert (out == 2 * both[1:]).all()
    assert (both == 2.0 ** np.arange(65)).all() and blocks[0] == (1, 1, 1) != blocks[1]


def a_callee_that_is_given_one_buffer_twice(target):
    square = "memref<8x8xf32>"
    f = pymlir.compile(
        f"""func.func private @flip(%a: {square}, %b: {square}) {{
      %t = memref.alloc() : {square}
      linalg.transpose ins(%a : {square}) outs(%t : {square}) permutation = [1, 0]
      linalg.add ins(%t, %t : {square}, {square}) outs(%b : {square})
      memref.dealloc %t : {square}
      return
    }}
    func.func @f(%a: {square}) {{
      call @flip(%a, %a) : ({square}, {square}) -> ()
      gpu.dealloc %a : {square}
      return
    }}""",
        target,
    ).f
    assert len(f.profile(given := pymlir.to_device(X.reshape(8, 8), target)).kernels) == 2
    assert (given.numpy() == 2 * X.reshape(8, 8).T).all()


def memsets_of_any_width_and_upstreams_device_views(target):
    f = pymlir.compile(
        f"""func.func private @mgpuMemGetDeviceMemRef1dFloat(memref<?xf32>) -> memref<?xf32>
    func.func @f(%wide: memref<7xf64>, %bits: memref<3xi1>, %a: {M}) {{
      %tenth = arith.constant 0.1 : f64
      %true = arith.constant true
      gpu.memset %wide, %tenth : memref<7xf64>, f64
      gpu.memset %bits, %true : memref<3xi1>, i1
      %any = memref.cast %a : {M} to memref<?xf32>
      %view = call @mgpuMemGetDeviceMemRef1dFloat(%any) : (memref<?xf32>) -> memref<?xf32>
      %b = memref.cast %view : memref<?xf32> to {M}
      {add("%a", "%b")}
      return
    }}""",
        target,
    ).f
    f(wide := np.zeros(7), bits := np.zeros(3, bool), out := X.copy())
    assert (wide == 0.1).all() and bits.all() and (out == 2 * X).all()


def opencl_runs_on_device_arrays(target):
    source = "kernel void k(global float *x, float by) { x[get_global_id(0)] *= by; }"
    scale, given = Program(source, target).build().k, pymlir.to_device(X, target)
    for _ in range(3):
        scale(64, 64, given, 2.0)
    del scale
    gc.collect()
    assert (given.numpy() == 8 * X).all()
    assert (given.view(np.uint8).numpy() == (8 * X).view(np.uint8)).all()
    with pytest.raises(pymlir.MLIRError, match="not a contiguous and aligned row"):
        given.view("3f4")


def arrays_that_are_only_read_keep_their_distance(target):
    source = """kernel void k(global uchar *a, global float *b, global float *c, global float *out) {
      out[0] = b == c, out[1] = (global uchar *)b - a, out[2] = b[1] + a[0];
    }"""
    out, row = np.zeros(3, np.float32), X[1:]
    Program(source, target).build().k(1, 1, X.view(np.uint8)[1:], row, row, out)
    assert out.tolist() == [1, 3, 2]


CHECKS = [
    results_come_out_where_the_arguments_were,
    kernels_reach_every_buffer,
    a_failed_assertion_is_told_and_survived,
    memory_that_runs_out_is_an_error_and_no_more,
    overlapping_arguments_give_the_result_of_plain_loops,
    a_callee_that_is_given_one_buffer_twice,
    memsets_of_any_width_and_upstreams_device_views,
    opencl_runs_on_device_arrays,
    arrays_that_are_only_read_keep_their_distance,
]
