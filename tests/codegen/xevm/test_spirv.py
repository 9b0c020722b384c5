"""What SPIR-V lacks, and the commands and passes that give it."""

import re
import subprocess
import sys

import numpy as np
import pytest

import pymlir
from pymlir.codegen.xevm import legalize
from pymlir.dialects import gpu
from tests.codegen.xevm.kernels import kernel, spirv, validate, warnings_of
from tests.support import ROOT, refused, same_as_upstream

EXAMPLE = ROOT / "examples/xegpu_matmul.mlir"


def arithmetic(count, type):
    """A signature, and a body that mixes the rows of %m in many ways."""
    memory, row = f"memref<8x64x{type}>", f"vector<{count}x{type}>"
    octets, bits = f"vector<{count * int(type[-2:]) // 8}xi8>", f"vector<{count}xi1>"
    places, backwards = f"vector<{count}xi32>", list(range(count))[::-1]
    masked = f"""
      %some = vector.maskedload %m[%c0, %c0], %less, %k : {memory}, {bits}, {row} into {row}
      vector.maskedstore %m[%c1, %c0], %less, %total : {memory}, {bits}, {row}
      %places = arith.constant dense<{backwards}> : {places}
      %turned = vector.gather %m[%c3, %c0][%places], %less, %some : {memory}, {places}, {bits}, {row} into {row}
      vector.scatter %m[%c0, %c0][%places], %less, %turned : {memory}, {places}, {bits}, {row}"""
    mask = ", ".join(str((5 * n + 1) % (2 * count)) for n in range(count))
    return f"%m: {memory}, %i: index", f"""
      %x = vector.load %m[%c0, %c0] : {memory}, {row}
      %y = vector.load %m[%c1, %c0] : {memory}, {row}
      %k = arith.constant dense<0.3> : {row}
      %total = scf.for %n = %c0 to %c3 step %c1 iter_args(%s = %k) -> {row} {{
        %p = arith.mulf %s, %x : {row}
        %q = arith.subf %p, %y : {row}
        scf.yield %q : {row}
      }}
      %less = arith.cmpf olt, %x, %y : {row}
      %size = math.absf %total : {row}
      %picked = arith.select %less, %size, %y : {bits}, {row}
      %mixed = vector.shuffle %picked, %x [{mask}] : {row}, {row}
      %most = vector.reduction <maxnumf>, %x : {row} into {type}
      %one_of = vector.extract %total[%i] : {type} from {row}
      %whole = arith.fptosi %one_of : {type} to i32
      %back = arith.sitofp %whole : i32 to {type}
      %changed = vector.insert %most, %mixed[%i] : {type} into {row}
      %wide = arith.extf %changed : {row} to vector<{count}xf64>
      %narrow = arith.truncf %wide : vector<{count}xf64> to {row}
      %bytes = vector.bitcast %narrow : {row} to {octets}
      %odd = arith.constant dense<1> : {octets}
      %flipped = arith.xori %bytes, %odd : {octets}
      %again = vector.bitcast %flipped : {octets} to {row}
      vector.store %again, %m[%c2, %c0] : {memory}, {row}
      vector.store %total, %m[%c3, %c0] : {memory}, {row}
      {masked if count < 10 else ""}
      memref.store %back, %m[%c4, %c0] : {memory}"""  # fmt: skip


@pytest.mark.parametrize(
    ("count", "type"), [(1, "f32"), (6, "f16"), (64, "f16"), (32, "f32"), (8, "bf16"), (24, "bf16")]
)
def test_split_vectors_and_bfloats_compute_the_same(count, type):
    signature, body = arithmetic(count, type)
    validate(spirv(kernel(signature, body)))

    constants = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(5))
    text = f"func.func @f({signature}) {{ {constants} {body}\n return }}"
    module = pymlir.parse(text).run(
        "convert-scf-to-cf", "convert-to-llvm", "reconcile-unrealized-casts"
    )
    legalize(module)
    pymlir.verify(module)
    assert set(re.findall(r"vector<(\d+)x|bf16", str(module))) <= {"2", "3", "4", "8", "16"}

    dtype = (
        pytest.importorskip("ml_dtypes").bfloat16 if type == "bf16" else f"f{int(type[1:]) // 8}"
    )
    expected = (np.random.default_rng(0).normal(size=(8, 64)) * 3).astype(dtype)
    found = expected.copy()
    pymlir.compile(text).f(expected, count // 2)
    address = found.ctypes.data
    pymlir.compile(module).f(address, address, 0, 8, 64, 64, 1, count // 2)
    assert found.tobytes() == expected.tobytes()


BODIES = {
    "math": """
      %v = vector.load %m[%t] : memref<?xf32>, vector<8xf32>
      %a = math.exp %v : vector<8xf32>
      %b = math.powf %a, %v : vector<8xf32>
      %c = math.rsqrt %b : vector<8xf32>
      %d = arith.maximumf %c, %v : vector<8xf32>
      %e = math.fma %d, %c, %b : vector<8xf32>
      %f = math.tanh %e : vector<8xf32>
      %g = math.ceil %f : vector<8xf32>
      vector.store %g, %m[%t] : memref<?xf32>, vector<8xf32>""",
    "printing": """
      %v = memref.load %m[%t] : memref<?xf32>
      gpu.printf "%d has %f\\n", %t, %v : index, f32
      %ok = arith.cmpf ord, %v, %v : f32
      cf.assert %ok, "100% a number" """,
    "a stack buffer": """
      %own = memref.alloca() : memref<32xf32>
      %v = vector.load %m[%t] : memref<?xf32>, vector<32xf32>
      vector.store %v, %own[%c0] : memref<32xf32>, vector<32xf32>
      %x = memref.load %own[%t] : memref<32xf32>
      memref.store %x, %m[%t] : memref<?xf32>""",
    "collectives": """
      %v = vector.load %m[%t] : memref<?xf32>, vector<4xf32>
      %two = arith.constant 2 : i32
      %all = arith.constant 16 : i32
      %w, %ok = gpu.shuffle down %v, %two, %all : vector<4xf32>
      %x = vector.reduction <add>, %w : vector<4xf32> into f32
      %y = gpu.all_reduce add %x uniform {} : (f32) -> f32
      %z = gpu.subgroup_broadcast %y, first_active_lane : f32
      %old = memref.atomic_rmw addf %z, %m[%c0] : (f32, memref<?xf32>) -> f32""",
    "masks": """
      %zero = arith.constant 0.0 : f32
      %v = vector.transfer_read %m[%t], %zero : memref<?xf32>, vector<32xf32>
      vector.transfer_write %v, %m[%c4] : vector<32xf32>, memref<?xf32>""",
    "a carried memref": """
      %last = scf.for %n = %c0 to %t step %c1 iter_args(%view = %m) -> memref<?xf32> {
        %v = memref.load %view[%n] : memref<?xf32>
        memref.store %v, %view[%t] : memref<?xf32>
        %shorter = memref.subview %m[0] [%n] [1] : memref<?xf32> to memref<?xf32>
        %even = arith.cmpf ord, %v, %v : f32
        %next = arith.select %even, %view, %shorter : memref<?xf32>
        scf.yield %next : memref<?xf32>
      }""",
    "a grid of values": """
      %v = vector.load %m[%t] : memref<?xf32>, vector<64xf32>
      %grid = vector.shape_cast %v : vector<64xf32> to vector<2x32xf32>
      %turned = vector.transpose %grid, [1, 0] : vector<2x32xf32> to vector<32x2xf32>
      %zero = arith.constant dense<0.0> : vector<32xf32>
      %sums = vector.multi_reduction <add>, %turned, %zero [1] : vector<32x2xf32> to vector<32xf32>
      vector.store %sums, %m[%t] : memref<?xf32>, vector<32xf32>""",
}


@pytest.mark.parametrize("name", BODIES)
def test_other_dialects_give_valid_spirv(name):
    validate(spirv(kernel("%m: memref<?xf32>", BODIES[name], 2)))


@pytest.mark.parametrize("chip", ["pvc", "bmg"])
def test_the_command_writes_a_kernel_module(chip, tmp_path):
    output = tmp_path / "matmul.spv"
    flags = ["--gpu-arch", chip, "--emit", "binary", "-o", output]
    subprocess.run([sys.executable, "-m", "pymlir.tools.cc", EXAMPLE, *flags], check=True)
    validate(binary := output.read_bytes())
    assert b"2d_block_read_transform_16b_16r16x2c" in binary and b"f16_f16_matrix_mad_k16" in binary


def test_the_pipeline_leaves_a_binary_and_host_code():
    options = "xegpu-op-level=lane zebin-chip=pvc igc-cmd-options=-ze-opt-large-register-file"
    module = pymlir.parse(EXAMPLE.read_text()).run(f"gpu-lower-to-xevm-pipeline{{{options}}}")
    (binary,) = module.walk(gpu.Binary)
    validate(binary.selected.data)
    assert '"pvc", flags = {"cmd-options" = ["-ze-opt-large-register-file"]}' in str(binary)
    assert {op.dialect_name for op in module.walk()} == {"builtin", "gpu", "llvm"}


def test_attaching_a_target():
    text = "gpu.module @mine {}\ngpu.module @other {}"
    same_as_upstream(text, "xevm-attach-target")
    same_as_upstream(text, "xevm-attach-target{module=m.* chip=pvc O=3 cmd-options=-g}")


@pytest.mark.parametrize(("rows", "count"), [(8, 1), (16, 0)])
def test_a_tile_with_no_built_in_gets_a_warning(rows, count):
    tile = f"!xegpu.tensor_desc<{rows}x16xf16>"
    body = f"""
      %d = xegpu.create_nd_tdesc %m : memref<32x32xf16> -> {tile}
      %v = xegpu.load_nd %d[0, 0] <{{packed}}> : {tile} -> vector<{rows}xf16>
      vector.store %v, %m[%t, %c0] : memref<32x32xf16>, vector<{rows}xf16>"""
    found = warnings_of(lambda: spirv(kernel("%m: memref<32x32xf16>", body)))
    assert ["packed tiles of 16 rows or more" in each for each in found] == [True] * count


def test_too_much_shared_memory():
    buffer = "memref<40000xf32, 3>"
    body = f"%v = xegpu.load %slm[%t], %true : {buffer}, index, i1 -> f32"
    text = kernel("", body, clauses=f"workgroup(%slm: {buffer})")
    refused(text, "160000 bytes of work-group memory", "gpu-lower-to-xevm-pipeline")
