"""What the back ends take from ROCm's many versions, and the atomics that they ask of a chip."""

import re
import sys

import pytest

import pymlir
from pymlir.chips import find_chip
from pymlir.codegen import toolchain
from pymlir.codegen.amdgpu.bitcode import without_new_attributes
from pymlir.codegen.linker import find_lld
from pymlir.driver import flow
from pymlir.driver.options import Options
from pymlir.frontend.opencl import translate
from tests.codegen.processors import compiled, launch


def test_attributes_of_a_later_llvm_are_dropped_from_bitcode():
    llvm = toolchain.llvm()
    text = """define range(i128 1, 5) i128 @f(i32 range(i32 0, 9) %x, ptr initializes((0, 4)) byval(i8) %p)
      nounwind "key"="value" mustprogress memory(none) { ret i128 1 }"""
    bitcode = llvm.parse_assembly(text).as_bitcode()
    assert without_new_attributes(bitcode) == bitcode and without_new_attributes(b"BC") == b"BC"
    read = str(llvm.parse_bitcode(without_new_attributes(bitcode, first_unknown=70)))
    assert "memory" not in read and "mustprogress" not in read
    assert all(each in read for each in ("nounwind", '"key"="value"', "range(i128 1, 5)", "byval"))


def test_an_old_lld_is_passed_over_or_named_and_a_wheels_is_found(tmp_path, monkeypatch):
    def program(path, version):
        path.parent.mkdir(parents=True)
        path.write_text(f"#!/bin/sh\necho 'Debian LLD {version}.0.6'")
        path.chmod(0o755)
        return str(path)

    for name in ("ROCM_PATH", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(toolchain, "install_prefixes", lambda variables, *usual: usual[:-1])
    monkeypatch.setenv("PATH", f"{tmp_path}/old:{tmp_path}/new")
    old = program(tmp_path / "old/ld.lld", 14)
    with pytest.raises(pymlir.MLIRError, match=f"15 or later, which {re.escape(old)} is not"):
        find_lld()
    assert program(tmp_path / "new/ld.lld", 19) == find_lld()
    wheels = program(tmp_path / "site/_rocm_sdk_core/lib/llvm/bin/ld.lld", 23)
    monkeypatch.setattr(sys, "path", [str(tmp_path / "site"), *sys.path])
    assert find_lld() == wheels


def synchronizing(assembly):
    return re.findall(
        r"(?m)^\s*(\w+_atomic_[a-z]+|buffer_wbl2|buffer_inv|atom|fence[\w.]*)", assembly.decode()
    )


def test_opencls_atomics_are_one_instruction_each():
    source = "kernel void k(global int *x) { x[9] = atomic_max(x, 1) + atomic_or(x + 1, 2); }"
    module = translate(pymlir.Source(source), [])
    assembly = flow.compile(module, Options(find_chip("gfx942"), "isa")).output
    assert synchronizing(assembly) == ["global_atomic_smax", "global_atomic_or"]


@pytest.mark.parametrize(
    ("chip", "alone", "ordered"),
    [
        ("gfx942", ["global_atomic_add"], ["buffer_wbl2", "global_atomic_add", "buffer_inv"]),
        ("sm_80", ["atom"], ["fence.acq_rel.gpu", "atom", "fence.acq_rel.gpu"]),
    ],
)
def test_a_memrefs_atomics_order_memory_only_where_that_can_be_seen(chip, alone, ordered):
    body = "%old = memref.atomic_rmw addf %x, %m[%b] : (f32, memref<8xf32>) -> f32\n"
    for more, wanted in (("", alone), ("memref.store %old, %m[%t] : memref<8xf32>", ordered)):
        assembly = compiled(
            launch("%m: memref<8xf32>, %x: f32", body + more, (8, 1, 1)), chip, "isa"
        )[1]
        assert synchronizing(assembly) == wanted
