"""Builds lane-level kernels, runs them on the CPU, and compiles them to SPIR-V."""

import subprocess

import pymlir
from pymlir.chips import find_chip
from pymlir.driver import flow
from pymlir.driver.options import Options
from pymlir.ir.diagnostics import handle_diagnostics
from tests.support import needs


def kernel(signature, body, subgroups=1, clauses=""):
    """A function @f whose work-items, numbered %t, run `body`."""
    constants = "".join(f"%c{n} = arith.constant {n} : index\n" for n in (0, 1, 2, 3, 4, 8, 16, 32))
    return f"""
func.func @f({signature}) {{
  %one = arith.constant 1 : index
  %items = arith.constant {16 * subgroups} : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %one, %gy = %one, %gz = %one)
      threads(%t, %ty, %tz) in (%sx = %items, %sy = %one, %sz = %one) {clauses} {{
    {constants}
    %true = arith.constant true
    {body}
    gpu.terminator
  }}
  return
}}"""


def pointer(name, type):
    """Defines %NAME_at, the global pointer to the memref %NAME."""
    return f"""
    %{name}_index = memref.extract_aligned_pointer_as_index %{name} : {type} -> index
    %{name}_address = arith.index_cast %{name}_index : index to i64
    %{name}_at = llvm.inttoptr %{name}_address : i64 to !llvm.ptr<1>
    """


def spirv(text, chip="pvc", format="binary"):
    return flow.compile(pymlir.parse(text), Options(find_chip(chip), format, wave_size=16)).output


def validate(binary):
    done = subprocess.run([needs("spirv-val"), "-"], input=binary, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def run(text, *arguments):
    """Run @f on the CPU, and see that the same text gives valid SPIR-V."""
    pymlir.compile(text, "cpu", wave_size=16).f(*arguments)
    validate(spirv(text))


def warnings_of(work):
    found = []
    with handle_diagnostics(found.append):
        work()
    assert all(each.severity == "warning" and each.position for each in found)
    return [each.message for each in found]
