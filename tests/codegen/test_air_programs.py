"""MLIR-AIR's GPU programs: their machine code, what it computes, and MLIR-AIR's own pipelines."""

import re
from collections import Counter

import numpy as np
import pytest

import pymlir
from pymlir.chips import all_chips
from pymlir.dialects import gpu
from pymlir.driver.options import TUNING
from tests.codegen.code_objects import comgr_lookup, kernels
from tests.codegen.processors import AIRCC_PIPELINES, GPUS, compiled, emulator, fields, lld, run
from tests.support import ROOT, opt, refused, run_tool, shared, upstream_opt

MATMUL, COPY = "4k_4k_mul/air_sync.mlir", "dma_copy/air_dma_copy.mlir"
ADD = "simple_test/simple_test.mlir"
WIDE_LOAD = r"global_load_(?:dwordx4|b128)"


def program(name):
    lld()
    return (shared("corpus/air/gpu") / name).read_text()


def small_matmul():
    text = program(MATMUL).replace("%c4096", "%size").replace("4096", "256")
    return text.replace("%c32 = arith.constant 32", "%c32 = arith.constant 2")


def through_aircc(text):
    return pymlir.parse(text).run("air-to-rocdl", "air-gpu-outlining", *AIRCC_PIPELINES)


@pytest.mark.parametrize("chip", [each.name for each in all_chips("amdgpu")])
def test_the_matmuls_loop_is_fused_wide_and_in_registers(chip):
    assembly = compiled(program(MATMUL), chip, "isa", fp_contract=True)[1].decode()
    loop = re.search(r"^(\.LBB\w+):.*s_cbranch\w+ \1", assembly, re.MULTILINE | re.DOTALL)[0]
    assert len(re.findall(WIDE_LOAD, loop)) == loop.count("global_load") > 0
    assert loop.count("_fma") + 2 * loop.count("v_pk_fma") >= 8 * 64 and "_mul_f32" not in loop
    assert len(re.findall(r"s_barrier(?:_wait)?\b", loop)) == 1
    assert "; ScratchSize: 0\n" in assembly


def test_comgr_reads_the_metadata():
    binary = compiled(program(MATMUL), "gfx942")[1]
    assert comgr_lookup(binary, "amdhsa.target") == "amdgcn-amd-amdhsa--gfx942"
    wanted = {
        ".name": "forward_kernel",
        ".private_segment_fixed_size": "0",
        ".max_flat_workgroup_size": "256",
        ".kernarg_segment_size": str(3 * 7 * 8),
    }
    assert {key: comgr_lookup(binary, "amdhsa.kernels", 0, key) for key in wanted} == wanted


@pytest.mark.parametrize(
    ("where", "fused"), [("gfx942", False), ("gfx942", True), ("cuda", True), ("hip", True)]
)
def test_the_matmul_matches_numpy(where, fused):
    a, b, c = np.random.default_rng(0).standard_normal((3, 256, 256), np.float32)
    run(where, small_matmul(), "forward", a, b, c, fp_contract=fused)
    np.testing.assert_allclose(c, a.astype(np.float64) @ b, atol=2e-4)


@pytest.mark.parametrize("where", GPUS)
def test_the_copy_and_the_sum_match_numpy(where):
    source, target = np.random.default_rng(0).random((2, 64, 64), np.float32)
    run(where, program(COPY), "copy_kernel", source, target)
    np.testing.assert_array_equal(target, source)
    a, b, c = np.random.default_rng(1).random((3, 16, 16), np.float32)
    run(where, program(ADD), "simple_add", a, b, c)
    np.testing.assert_array_equal(c, a + b)


@pytest.mark.parametrize("name", [MATMUL, COPY, ADD, "our example"])
def test_mlir_airs_pipelines_leave_a_binary_and_host_code(name):
    lld()
    own = ROOT / "examples/air_matmul.mlir"
    module = through_aircc(own.read_text() if name == "our example" else program(name))
    others = {op.name for op in module.walk() if op.dialect_name != "llvm"}
    assert others == {"builtin.module", "gpu.binary", "gpu.launch_func"}
    (kernel,) = kernels(next(module.walk(gpu.Binary)).selected.data).values()
    assert kernel[".private_segment_fixed_size"] == 0
    assert "@mgpuLaunchKernel" in run_tool("mlir-translate-22", str(module), "--mlir-to-llvmir")


def test_the_binary_of_mlir_airs_pipelines_multiplies():
    emulate = emulator().run
    module = through_aircc((ROOT / "examples/air_matmul.mlir").read_text())
    a, b, c = np.random.default_rng(0).standard_normal((3, 128, 128), np.float32)
    given = [field for each in (a, b, c) for field in fields(each)]
    emulate(next(module.walk(gpu.Binary)).selected.data, "matmul_kernel", [4, 4], [256], given)
    np.testing.assert_allclose(c, a.astype(np.float64) @ b, atol=1e-4)


@pytest.mark.parametrize(
    ("pipeline", "cause"),
    [
        ("rocdl-attach-target{chip=gfx999}", "unknown chip 'gfx999'"),
        ("rocdl-attach-target{chips=gfx942}", "'chip'"),
        ("rocdl-attach-target{O=4}", "between 0 and 3"),
        ("rocdl-attach-target{module=(}", "not a regular expression"),
        ("nvvm-attach-target{chip=gfx942}", "unknown chip 'gfx942'"),
        ("gpu.module(convert-gpu-to-rocdl{chipset=gfx999})", "unknown chip 'gfx999'"),
        ("gpu.module(convert-gpu-to-rocdl{runtime=CUDA})", "unknown runtime 'CUDA'"),
        ("gpu.module(convert-gpu-to-rocdl{index-bitwidth=-1})", "index-bitwidth"),
        ("gpu-module-to-binary{format=zip}", "unknown format 'zip'"),
        ("gpu-module-to-binary", "has no target"),
        ("rocdl-attach-target,gpu-module-to-binary", "'gpu.func'"),
        (
            "rocdl-attach-target{l=absent.bc},gpu.module(convert-gpu-to-rocdl),gpu-module-to-binary",
            "absent.bc",
        ),
    ],
)
def test_bad_pipelines_are_refused(pipeline, cause):
    module = pymlir.parse("gpu.module @m { gpu.func @k() kernel { gpu.return } }")
    with pytest.raises(pymlir.MLIRError, match=re.escape(cause)):
        module.run(f"builtin.module({pipeline})")


def test_exchanges_are_lowered_for_the_chip_that_they_run_on():
    text = """gpu.module @m { gpu.func @k(%x: i32) kernel {
      %sum = gpu.subgroup_reduce add %x : (i32) -> i32
      gpu.return } }"""
    pipeline = "builtin.module(rocdl-attach-target{chip=gfx1100},gpu.module(convert-gpu-to-rocdl{CHIP}),gpu-module-to-binary{format=isa})"
    assert ".wavefront_size: 32" in opt(text, pipeline.replace("{CHIP}", ""))
    wrong = pipeline.replace("CHIP", "chipset=gfx942")
    refused(text, "lowered for gfx942, and cannot run on gfx1100", wrong)


def test_aie_is_not_supported():
    refused((ROOT / "examples/air_matmul.mlir").read_text(), "AIE is not supported", "air-to-aie")


@pytest.mark.parametrize("tuning", [(), TUNING])
def test_upstream_can_do_the_steps_after_outlining(tuning):
    module = pymlir.parse(small_matmul()).run("air-to-rocdl", *tuning, "air-gpu-outlining")
    assert not any(op.dialect_name in ("affine", "linalg", "scf") for op in module.walk())
    text = str(module)
    for pipeline in AIRCC_PIPELINES:
        text = upstream_opt(
            text, f"--pass-pipeline={pipeline.replace('binary,', 'binary{format=isa},')}"
        )
    assert "gpu.binary" in text and text.count("s_barrier") > 0


def test_tuning_a_launch_is_as_tuning_its_kernel():
    def tuned(*steps):
        module = pymlir.parse(small_matmul()).run("air-to-rocdl", *steps, "cse")
        return Counter(op.name for op in module.walk() if not op.is_constant)

    before, after = tuned(*TUNING, "gpu-outline-launches"), tuned("gpu-outline-launches", *TUNING)
    assert before == after != tuned("gpu-outline-launches")
