"""Pins specs/kernel-abi.md. Stored code objects and their callers rely on it: change nothing here."""

import re

import numpy as np

import pymlir
from pymlir.dialects import gpu
from pymlir.driver import flow
from pymlir.driver.options import Options
from pymlir.frontend.opencl import translate
from pymlir.ir import Source
from tests.codegen.code_objects import kernels, parameters
from tests.codegen.processors import compiled, emulator, launch, lld

VIEW = "memref<?x?xf64, strided<[?, ?], offset: ?>>"
# The body uses the parameters backwards, and %unused not at all.
EVERY_KIND = launch(
    f"%flag: i1, %byte: i8, %unused: f32, %half: f16, %view: {VIEW}, %n: index, %x: f32, %cell: memref<f64>",
    f"""%y = memref.load %cell[] : memref<f64>
      %wide = arith.extf %x : f32 to f64
      memref.store %y, %view[%b, %n] : {VIEW}
      %h = arith.extf %half : f16 to f64
      %i = arith.sitofp %byte : i8 to f64
      %chosen = arith.select %flag, %i, %y : f64
      %product = arith.mulf %wide, %h : f64
      %sum = arith.addf %chosen, %product : f64
      memref.store %sum, %view[%one, %n] : {VIEW}""",
    (1, 1, 1),
)


def layout(text, chip="gfx942"):
    """Each kernel's parameters, as `offset:size`, with `*` after a pointer."""
    lld()
    return {
        name: " ".join(
            f"{each['.offset']}:{each['.size']}{'*' * (each['.value_kind'] == 'global_buffer')}"
            for each in parameters(kernel)
        )
        for name, kernel in kernels(compiled(text, chip)[1]).items()
    }


def test_the_layout_on_amd():
    wanted = "0:1 1:1 2:2 8:8* 16:8* 24:8 32:8 40:8 48:8 56:8 64:8 72:4 80:8* 88:8* 96:8"
    assert layout(EVERY_KIND) == layout(EVERY_KIND, "gfx1201") == {"f_kernel": wanted}


def test_the_layout_on_nvidia():
    ptx = compiled(EVERY_KIND, "sm_90", "isa")[1].decode()
    bits = re.findall(
        r"\.param (?:\.align \d+ )?\.[a-z](\d+) .*?f_kernel_param_\d+(?:\[(\d+)\])?", ptx
    )
    sizes = [int(width) // 8 * int(count or 1) for width, count in bits]
    assert sizes == [1, 1, 2, *[8] * 8, 4, 8, 8, 8]


def test_the_fields_mean_what_the_specification_says():
    emulate, memory, cell = emulator().run, np.zeros(40), np.array(7.0)
    view = [0, memory, 3, 2, 5, 20, 2]
    arguments = [1, -4, np.float16(0.5), *view, 4, 3.0, 0, cell, 0]
    emulate(compiled(EVERY_KIND, "gfx942")[1], "f_kernel", [1], [1], arguments)
    assert {int(at): memory[at] for at in memory.nonzero()[0]} == {3 + 8: 7, 3 + 20 + 8: -2.5}


def test_parameters_are_in_the_order_of_definition():
    module = pymlir.parse("""func.func @f(%a: memref<?xindex>, %n: index) {
      %c1 = arith.constant 1 : index
      %first = gpu.alloc () : memref<index>
      scf.for %i = %c1 to %n step %c1 {
        %last = gpu.alloc () : memref<2xindex>
        gpu.launch blocks(%x, %y, %z) in (%gx = %c1, %gy = %c1, %gz = %c1) threads(%u, %v, %w) in (%sx = %c1, %sy = %c1, %sz = %c1) {
          %p = memref.load %last[%i] : memref<2xindex>
          %q = memref.load %first[] : memref<index>
          memref.store %p, %a[%q] : memref<?xindex>
          gpu.terminator
        }
      }
      return
    }""")
    flow.outline_kernels(module, Options())
    types = [str(each) for each in next(module.walk(gpu.Func)).input_types]
    assert types == ["memref<?xindex>", "memref<index>", "index", "memref<2xindex>"]


def test_the_names_of_kernels():
    once = launch("", "")
    twice = re.sub(r"(  gpu.launch.*)(  return)", r"\1\1\2", once, flags=re.DOTALL)
    odd = once.replace("@f", '@"2d.blur-é"')
    assert list(layout(twice + odd)) == ["f_kernel", "f_kernel_0", "_2d_blur___kernel"]


def test_an_opencl_kernel():
    source = "kernel void k(global float *a, char c, local int *l, double d) { l[c] = d; *a = *l; }"
    wanted = "0:8* 8:8* 16:8 24:8 32:8 40:1 48:8 56:8 64:8 72:8 80:8 88:8"
    assert layout(str(translate(Source(source)))) == {"k": wanted}
