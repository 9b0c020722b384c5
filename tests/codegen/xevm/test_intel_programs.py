"""Intel's own programs, and the helpers that they call."""

import ctypes

import numpy as np
import pytest

import pymlir
from tests.codegen.xevm.kernels import spirv, validate
from tests.support import IS_LONG, ROOT, SHARED, filecheck

CORPUS = SHARED / "corpus/xe"
PROGRAMS = [
    ROOT / "examples/xegpu_matmul.mlir",
    *sorted(CORPUS.glob("XeGPU/SIMT/*.mlir")),
    *sorted(CORPUS.glob("XeVM/*.mlir")),
]
TILED = [ROOT / "examples/xegpu_workgroup_matmul.mlir", *sorted(CORPUS.glob("XeGPU/[SW]G/*.mlir"))]
PROGRAMS += TILED[:: 1 if IS_LONG else 9]
QUICK = [
    path
    for path in PROGRAMS
    if "CHECK" in path.read_text() and not any(word in path.name for word in ("4kx4k", "flash"))
]


def printed(capfd):
    ctypes.CDLL(None).fflush(None)
    return capfd.readouterr().out


@pytest.mark.parametrize("path", QUICK, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_check_lines_pass_on_the_cpu(path, capfd, tmp_path):
    pymlir.compile(path.read_text(), "cpu").main()
    filecheck(printed(capfd), path.read_text(), tmp_path)


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_spirv_is_valid(path):
    validate(spirv(path.read_text()))


def helper(name, *types):
    """The compiled helper, as a function of arrays and numbers."""
    names = [f"%a{n}" for n in range(len(types))]
    listed = ", ".join(types)
    return pymlir.compile(f"""
      func.func private @{name}({listed}) attributes {{llvm.emit_c_interface}}
      func.func @f({", ".join(map("{}: {}".format, names, types))}) {{
        call @{name}({", ".join(names)}) : ({listed}) -> ()
        return
      }}""").f


def dtype_of(kind):
    if kind == "bf16":
        return pytest.importorskip("ml_dtypes").bfloat16
    return f"{kind[0]}{int(kind[1:]) // 8}"


@pytest.mark.parametrize("kind", ["f16", "bf16", "f32", "i8"])
def test_filling(kind):
    array, memory = np.zeros((4, 100), dtype_of(kind)), f"memref<*x{kind}>"
    helper(f"fillResource1D{kind.upper()}", memory, "f32")(array[::2], 3.3)
    assert (array[::2] == np.array(3.3).astype(array.dtype)).all() and not array[1::2].any()
    fill = helper(f"fillResource1DRandom{kind.upper()}", memory, "f32", "f32", "i1")
    fill(array, 2.0, 5.0, True)
    assert set(array.astype("f4").ravel()) == {2, 3, 4}


@pytest.mark.parametrize("kind", ["f16", "bf16", "f32"])
def test_comparing(kind, capfd):
    wanted, memory = np.arange(8, dtype="f4"), f"memref<*x{kind}>"
    found = wanted.astype(dtype_of(kind))
    compare = helper(f"printAllclose{kind.upper()}", memory, "memref<*xf32>")
    compare(found, wanted * np.float32(1.0005))
    found[4] = 5
    compare(found, wanted)
    helper(f"printMaxError{kind.upper()}", memory, memory)(found, wanted.astype(found.dtype))
    assert printed(capfd).splitlines() == [
        "[ALLCLOSE: TRUE]",
        "[ALLCLOSE: FALSE]",
        "Max absolute error 1 at idx=4 (i=5, j=4)",
        "Max relative error 0.2 at idx=4 (i=5, j=4)",
    ]


@pytest.mark.parametrize(("kind", "total"), [("f16", "f16"), ("f16", "f32"), ("bf16", "f32")])
def test_reference_products(kind, total):
    a, b, c = np.random.default_rng(0).integers(-60, 60, (3, 8, 8))
    memory, found = f"memref<*x{kind}>", c.astype("f4")
    multiply = helper(f"gemm{(2 * kind + total).upper()}", memory, memory, "memref<*xf32>")
    multiply(a.astype(dtype_of(kind)), b.astype(dtype_of(kind)), found)
    np.testing.assert_array_equal(found, (a @ b + c).astype(dtype_of(total)))
    with pytest.raises(pymlir.MLIRError, match="cannot multiply shapes"):
        multiply(a.astype(dtype_of(kind)), b[:3].astype(dtype_of(kind)), found)
