"""MLIR-AIR's own tests, in ../shared. docs/air.md gives these figures."""

import re
import shlex

import pytest

import pymlir
from pymlir.ir.diagnostics import handle_diagnostics
from pymlir.rewrite.passes import find_pass
from pymlir.tools.opt import main
from tests.conversion.air.programs import lowered, numbers, zeros
from tests.support import IS_LONG, SHARED, filecheck, shared, upstream_opt

CORPUS = SHARED / "corpus/air"
FLAGS = {"%s", "split-input-file", "verify-diagnostics", "allow-unregistered-dialect"}
DIFFERENT = {
    "air_canonicalize": "canonicalize keeps dependencies",
    "canonicalize_subview_dep": "canonicalize keeps dependencies",
    "air_memcpy": "canonicalize folds no subview into a DMA",
    "air_herd_compute_memspace": "a herd may load from any memory",
    "air_channel_invalid": "errors are in other words",
    "air_memcpy_invalid": "errors are in other words",
    "dma_to_channel_nested_par_in_herd": "a warning is in other words",
}


def pymlir_opt(tmp_path, *arguments):
    """The output; None if the input is refused."""
    output = tmp_path / "out.mlir"
    return None if main([*map(str, arguments), "-o", str(output)]) else output.read_text()


def test_files_that_expect_no_error_print_to_a_fixed_point(tmp_path):
    files = sorted(shared("corpus/air").rglob("*.mlir"))
    files = [each for each in files if "expected-error" not in each.read_text()]
    flags, missed = ["--allow-unregistered-dialect", "--split-input-file"], []
    for path in files[:: 1 if IS_LONG else 3]:
        first = pymlir_opt(tmp_path, path, *flags)
        if first is None or first != pymlir_opt(tmp_path, tmp_path / "out.mlir", *flags):
            missed.append(path.name)
    assert files and not missed


@pytest.mark.parametrize("name", ["channel", "memcpy", "rank"])
def test_invalid_files_are_refused_at_the_marked_lines(name):
    chunks = shared(f"corpus/air/lit/Dialect/AIR/air_{name}_invalid.mlir").read_text()
    for chunk in chunks.split("// -----"):
        mark = re.search(r"expected-error *(@\+1|@below)?", chunk)
        if mark is None:
            pymlir.parse(chunk)
            continue
        with pytest.raises(pymlir.MLIRError) as caught:
            pymlir.parse(chunk)
        line = chunk[: mark.start()].count("\n") + 1 + bool(mark[1])
        assert caught.value.diagnostic.position.line == line


def is_ours(flag):
    name = flag.lstrip("-").partition("=")[0]
    try:
        return name in FLAGS or find_pass(name).name != "air-to-aie"
    except pymlir.MLIRError:
        return False


def run_lines():
    for path in sorted(CORPUS.rglob("*.mlir")):
        for line in re.findall(r"RUN: air-opt (.*)", path.read_text().replace("\\\n// RUN:", "")):
            flags, _, judge = re.sub(r"2>\S+", "", line).partition("|")
            if all(map(is_ours, shlex.split(flags))):
                reason = DIFFERENT.get(path.stem)
                marks = [pytest.mark.xfail(reason=reason, strict=True)] if reason else []
                yield pytest.param(
                    path, shlex.split(flags), shlex.split(judge), id=path.stem, marks=marks
                )


@pytest.mark.parametrize(("path", "flags", "judge"), list(run_lines()))
def test_run_lines_pass_their_check_lines(tmp_path, path, flags, judge):
    output = pymlir_opt(tmp_path, *[path if each == "%s" else each for each in flags])
    assert output is not None
    if judge:
        filecheck(output, path.read_text(), tmp_path, *judge[2:])


@pytest.mark.parametrize(
    "name", ["4k_4k_mul/air_sync", "dma_copy/air_dma_copy", "simple_test/simple_test"]
)
def test_upstream_accepts_the_gpu_programs_as_lowered(name):
    text = str(lowered(shared(f"corpus/air/gpu/{name}.mlir").read_text()))
    assert "gpu.launch" in upstream_opt(text) and "air.herd" not in text


def test_the_conversion_whose_warning_differs_keeps_its_meaning():
    path = shared("corpus/air/lit/Transform/AIRDmaToChannel/dma_to_channel_nested_par_in_herd.mlir")
    with handle_diagnostics(lambda warning: None):
        module = pymlir.parse(path.read_text()).run("air-dma-to-channel,air-to-rocdl")
    a, b, c = numbers(512, 512), numbers(512, 512).T.copy(), zeros(512, 512)
    pymlir.compile(module).mmult(a, b, c)
    assert (c == a.astype(float) @ b).all()
