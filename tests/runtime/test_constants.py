"""Globals hold their values, whether they travel as bytes or, when small, as typed constants."""

import shutil

import numpy as np
import pytest

import pymlir
from pymlir.chips import find_chip
from pymlir.codegen.llvm_ir import translate
from pymlir.dialects import gpu
from pymlir.driver import flow
from pymlir.driver.options import Options
from pymlir.rewrite import run_passes

# The bytes of an element in the text, and the integer that its bits are read as.
ELEMENTS = {
    "i1": 1, "i4": 1, "i8": 1, "i24": 3, "i64": 8, "index": 8, "f16": 2, "bf16": 2, "f32": 4,
    "f64": 8, "f8E4M3FN": 1,
}  # fmt: skip


def width(element):
    return {"i1": 1, "i4": 4}.get(element, 8 * ELEMENTS[element])


def reader(name, type, element):
    bits = f"i{width(element)}"
    cast = "index_cast" if element == "index" else "bitcast"
    return f"""func.func @{name}(%i: index) -> {bits} {{
      %w = memref.get_global @g_{name} : {type}
      %x = memref.load %w[%i] : {type}
      %bits = arith.{cast} %x : {element} to {bits}
      return %bits : {bits}
    }}\n"""


@pytest.mark.parametrize("count", [24, 5000])
def test_every_element_type_in_every_spelling(count):
    random, text, blobs, wanted = np.random.default_rng(0), "", [], {}
    for element, size in ELEMENTS.items():
        values = [int(each) for each in random.integers(0, 2 ** min(width(element), 63), count)]
        values[-1] |= 1
        stored = b"".join(each.to_bytes(size, "little") for each in values)
        packed = np.packbits(values, bitorder="little").tobytes() if element == "i1" else stored
        splat = "true" if element == "i1" else f'"0x{stored[-size:].hex()}"'
        spellings = {
            "hex": (f'dense<"0x{packed.hex()}">', values),
            "resource": (f"dense_resource<r{element}>", values),
            "splat": (f"dense<{splat}>", values[-1:] * count),
        }
        blobs.append(f'r{element}: "0x08000000{stored.hex()}"')
        for kind, (literal, elements) in spellings.items():
            name, type = f"{kind}_{element}", f"memref<{count}x{element}>"
            text += reader(name, type, element)
            text += f'memref.global "private" constant @g_{name} : {type} = {literal}\n'
            wanted[name] = elements, 2 ** width(element)
    program = pymlir.compile(
        text + f"{{-# dialect_resources: {{ builtin: {{ {', '.join(blobs)} }} }} #-}}"
    )
    for name, (elements, modulus) in wanted.items():
        places = [0, 1, count // 2, count - 1]
        assert [program[name](i) % modulus for i in places] == [elements[i] for i in places], name


@pytest.mark.parametrize("count", [3, 3000])
def test_a_complex_splat(count):
    type = f"!llvm.array<{count} x struct<(f32, f32)>>"
    program = pymlir.compile(f"""
    llvm.mlir.global private constant @w(dense<(1.0, 2.0)> : tensor<{count}xcomplex<f32>>) : {type}
    llvm.func @at(%i: i64) -> f32 {{
      %w = llvm.mlir.addressof @w : !llvm.ptr
      %p = llvm.getelementptr %w[%i] : (!llvm.ptr, i64) -> !llvm.ptr, f32
      %x = llvm.load %p : !llvm.ptr -> f32
      llvm.return %x : f32
    }}""")
    assert [program.at(i) for i in (0, 1, 2 * count - 2, 2 * count - 1)] == [1, 2, 1, 2]


def test_each_program_has_its_own_copy_of_a_large_variable():
    text = """memref.global "private" @g : memref<9000xi32> = dense<7> {alignment = 8192}
    func.func @bump() -> (i32, index) {
      %g = memref.get_global @g : memref<9000xi32>
      %i = arith.constant 8999 : index
      %x = memref.load %g[%i] : memref<9000xi32>
      %y = arith.addi %x, %x : i32
      memref.store %y, %g[%i] : memref<9000xi32>
      %address = memref.extract_aligned_pointer_as_index %g : memref<9000xi32> -> index
      return %y, %address : i32, index
    }"""
    first, second = pymlir.compile(text), pymlir.compile(text)
    assert [first.bump()[0], first.bump()[0], second.bump()[0]] == [14, 28, 14]
    assert first.bump()[1] % 8192 == 0


def test_the_loader_gets_the_bytes_and_the_text_does_not():
    data = np.arange(1 << 16, dtype="<i4").tobytes()
    module = pymlir.parse(
        f'memref.global constant @w : memref<256x256xi32> = dense<"0x{data.hex()}">'
    )
    run_passes(module, "finalize-memref-to-llvm")
    images = {}
    assert len(translate(module, images)) < 200
    assert images["w"].data == data


def test_a_resource_without_data_is_an_error_at_its_global():
    with pytest.raises(pymlir.MLIRError, match=r":1:1: error: .* no data for the resource 'w'"):
        pymlir.compile("memref.global constant @g : memref<9000xi32> = dense_resource<w>")


@pytest.mark.parametrize("chip", ["gfx942", "sm_90", "pvc"])
def test_a_table_in_a_kernel(chip):
    if chip == "gfx942" and not (shutil.which("ld.lld") or shutil.which("ld.lld-22")):
        pytest.skip("needs lld")
    data = np.random.default_rng(0).integers(1, 256, 8192, np.uint8).tobytes()
    module = pymlir.parse(f"""gpu.module @m {{
      memref.global "private" constant @w : memref<2048xf32> = dense<"0x{data.hex()}">
      gpu.func @k(%out: memref<2048xf32>) kernel {{
        %w = memref.get_global @w : memref<2048xf32>
        %i = gpu.block_id x
        %x = memref.load %w[%i] : memref<2048xf32>
        memref.store %x, %out[%i] : memref<2048xf32>
        gpu.return
      }}
    }}""")
    assert any(module.walk(gpu.Func))
    output = flow.compile(
        module, Options(find_chip(chip), "isa" if chip == "pvc" else "binary")
    ).output
    wanted = {
        "gfx942": data,
        "sm_90": ", ".join(map(str, data)).encode(),
        "pvc": b"OpConstantComposite",
    }
    assert wanted[chip] in output
