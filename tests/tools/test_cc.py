"""pymlir-cc, as a user runs it."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import pymlir
from pymlir.chips import all_chips
from pymlir.codegen import toolchain
from pymlir.dialects import gpu
from pymlir.tools import cc
from tests.codegen.code_objects import kernels, metadata
from tests.codegen.processors import device, launch, lld
from tests.support import ROOT, run_tool

MATMUL = ROOT / "examples/air_matmul.mlir"
ROW = "memref<64xf32>"


def kernel(middle, **settings):
    """A kernel that loads %x on line 12, runs `middle` from line 13, and stores its %y."""
    body = f"%x = memref.load %row[%t] : {ROW}\n{middle}\nmemref.store %y, %row[%t] : {ROW}"
    return launch(f"%row: {ROW}", body, **settings)


def through(kind, type):
    middle = f"memref.store %x, %m[%t] : {type}\n%y = memref.load %m[%b] : {type}"
    return kernel(middle, clauses=f"{kind}(%m: {type})")


SQUARE = kernel("%p = arith.mulf %x, %x : f32\n%y = arith.addf %p, %x : f32")


@pytest.fixture
def run(tmp_path, monkeypatch, capfdbinary):
    """Runs the command in an empty folder, on a file or on text. Gives status, output and errors."""
    lld()
    monkeypatch.chdir(tmp_path)

    def run(program, *flags):
        if isinstance(program, str):
            (tmp_path / "in.mlir").write_text(program)
            program = "in.mlir"
        status = cc.main([str(program), *flags])
        output, errors = capfdbinary.readouterr()
        return status, output, errors.decode()

    return run


def command(*flags, text=SQUARE, python=("-m", "pymlir.tools.cc"), **environment):
    arguments = [sys.executable, *python, "-", *flags]
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    return subprocess.run(
        arguments, input=text.encode(), capture_output=True, cwd=ROOT, env=environment
    )


@pytest.mark.parametrize("chip", [each.name for each in all_chips("amdgpu")])
def test_each_chip_gets_a_linked_code_object(run, chip):
    status, binary, errors = run(MATMUL, "--gpu-arch", chip, "--emit", "binary")
    assert (status, errors) == (0, "")
    assert metadata(binary)["amdhsa.target"] == f"amdgcn-amd-amdhsa--{chip}"
    assert metadata(binary)["amdhsa.version"] == [1, 2]  # Code object version 5.
    assert kernels(binary)["matmul_kernel"][".reqd_workgroup_size"] == [256, 1, 1]


def test_the_default_output_holds_the_binary_and_upstream_translates_it(run, tmp_path):
    assert run(MATMUL, "--target", "gpu", "-o", "out.mlir") == (0, b"", "")
    text = (tmp_path / "out.mlir").read_text()
    module = pymlir.parse(text)
    others = {op.name for op in module.walk() if op.dialect_name != "llvm"}
    assert others == {"builtin.module", "gpu.binary", "gpu.launch_func"}
    held = [name for each in module.walk(gpu.Binary) for name in kernels(each.selected.data)]
    assert held == list(kernels(run(MATMUL, "--emit=binary")[1]))
    assert "@mgpuLaunchKernel" in run_tool("mlir-translate-22", text, "--mlir-to-llvmir")


@pytest.mark.parametrize(
    ("flags", "present", "absent"),
    [
        ("--emit input", "gpu.launch ", "llvm."),
        ("--emit llvm", "define amdgpu_kernel void @f_kernel", "llvm.fma"),
        ("--emit isa", "v_mul_f32", "v_fma"),
        ("--emit isa --fp-contract", "v_fma", "v_mul_f32"),
        ("--emit isa --gpu-arch sm_90", "mul.rn.f32", "fma."),
        ("--emit isa --gpu-arch sm_90 --fp-contract", "fma.rn.f32", "mul.rn"),
        ("--gpu-arch sm_80", '#nvvm.target<O = 3, chip = "sm_80">', "gpu.module"),
    ],
)
def test_what_is_emitted(run, flags, present, absent):
    status, output, _ = run(SQUARE, *flags.split())
    assert status == 0 and present in output.decode() and absent not in output.decode()


def test_the_wave_size_sets_the_size_of_a_herd(run):
    binary = run(MATMUL, "--wave-size", "32", "--emit", "binary")[1]
    assert kernels(binary)["matmul_kernel"][".reqd_workgroup_size"] == [128, 1, 1]


def test_the_runtime_chooses_the_printf(run):
    text = launch("", 'gpu.printf "%ld\\n", %t : index')
    for runtime, buffer in (("HIP", "hidden_hostcall_buffer"), ("OpenCL", "hidden_printf_buffer")):
        _, binary, errors = run(text, "--gpu-runtime", runtime, "--emit", "binary")
        if "needs ockl.bc" in errors:
            pytest.skip("ROCm's device libraries are not installed")
        assert buffer in [each[".value_kind"] for each in kernels(binary)["f_kernel"][".args"]]
    assert metadata(binary)["amdhsa.printf"][0].endswith("%ld\\n")


def test_stages_are_kept_and_tuning_can_be_left_out(run, tmp_path):
    for folder, flags in (("on", []), ("off/deep", ["--no-tuning"])):
        assert run(MATMUL, "--tmpdir", folder, *flags)[0] == 0
        names = sorted(each.name for each in (tmp_path / folder).iterdir())
        assert names == [f"air_matmul.{each}.mlir" for each in ("final", "lowered", "outlined")]
    on, off = [(tmp_path / each / names[1]).read_text() for each in ("on", "off/deep")]
    assert "llvm.freeze" in on and "llvm.freeze" not in off


def test_opencl_takes_defines_and_include_folders(run, tmp_path):
    (tmp_path / "headers").mkdir()
    (tmp_path / "headers/name.h").write_text("#define NAME scale")
    source = '#include "name.h"\nkernel void NAME(global TYPE *a) { a[get_global_id(0)] *= 3; }'
    (path := tmp_path / "k.cl").write_text(source)
    assert list(kernels(run(path, "-DTYPE=int", "-Iheaders", "--emit=binary")[1])) == ["scale"]
    assert b"memref<?xf64" in run(path, "-D", "TYPE=double", "-I", "headers", "--emit=input")[1]


def test_the_report_agrees_with_the_code_object(run):
    text = through("workgroup", "memref<100xf32, 3>")
    text += through("private", "memref<5000xf32, 5>").replace("@f", "@g")
    _, binary, report = run(text, "-v", "--emit", "binary")
    pattern = r"(\w+) on gfx942:\n  registers: (\d+) vector and (\d+) scalar\n  work-group memory: (\d+) bytes\n  scratch: (\d+) bytes\n  occupancy: [1-8] waves per SIMD\n"
    keys = ".name .vgpr_count .sgpr_count .group_segment_fixed_size .private_segment_fixed_size"
    wanted = [tuple(str(each[key]) for key in keys.split()) for each in kernels(binary).values()]
    assert re.findall(pattern, report) == wanted
    assert wanted[0][3] == "400" and int(wanted[1][4]) >= 20000


def test_the_report_asks_the_cuda_driver_for_registers(run):
    report = run(MATMUL, "-v", "--gpu-arch", device("cuda").chip, "--emit", "isa")[2]
    assert re.search(r"registers: \d+\n.*\n  scratch: 0 bytes\n  occupancy: \d+ warps", report)


WMMA = """%v = vector.broadcast %x : f32 to vector<8xf32>
  %h = arith.truncf %v : vector<8xf32> to vector<8xf16>
  %r = rocdl.wmma.f32.16x16x16.f16 %h, %h, %v : (vector<8xf16>, vector<8xf16>, vector<8xf32>) -> vector<8xf32>
  %y = vector.extract %r[0] : f32 from vector<8xf32>"""
NO_LOWERING = "%a = async.runtime.num_worker_threads : index\n%y = arith.addf %x, %x : f32"
CALL = kernel("%y = func.call @g(%x) : (f32) -> f32") + "\nfunc.func private @g(f32) -> f32"
DYNAMIC = launch("", "", clauses="dynamic_shared_memory_size %bytes").replace("1024", "65537")
LOCATED = {
    "syntax": (kernel("%y = arith.addf %x %x : f32"), "", "13:20", "expected ','"),
    "verifier": (kernel("%y = arith.addi %x, %x : f32"), "", "13:6", "but got 'f32'"),
    "no lowering": (kernel(NO_LOWERING), "", "13:6", "'async.runtime.num_worker_threads'"),
    "no lowering on the host": ("func.func @f(%a: tuple<f32>) { return }", "", "1:1", "cannot be lowered"),
    "work-group memory": (through("workgroup", "memref<16385xf32, 3>"), "", "9:3", "65540 bytes of work-group memory, but gfx942 allows 65536"),
    "shared memory": (through("workgroup", "memref<16000xf32, 3>"), "--gpu-arch sm_90", "9:3", "but sm_90 allows 49152"),
    "dynamic memory": (DYNAMIC, "", "9:3", "65537 bytes of dynamic work-group memory"),
    "scratch": (through("private", "memref<40000xf32, 5>"), "", "9:3", "private memory"),
    "work-items": (launch("", "", (2048, 1, 1)), "", "9:3", "2048 work-items"),
    "depth": (launch("", "", (1, 1, 128)), "--gpu-arch sm_90", "9:3", "128 work-items along z"),
    "undefined": (CALL, "", "13:6", "'g' is not defined on the device"),
    "another chip's intrinsic": (kernel(WMMA), "-v", "15:8", "which gfx942 lacks"),
    "no kernel": ("func.func @f() { return }", "--emit binary", "1:1", "no kernels"),
}  # fmt: skip


@pytest.mark.parametrize("case", LOCATED)
def test_bad_input_is_located_and_leaves_the_output_whole(run, tmp_path, case):
    text, flags, place, cause = LOCATED[case]
    (tmp_path / "out").write_text("earlier")
    status, output, errors = run(text, "-o", "out", *flags.split())
    message, line, caret = errors.splitlines()[:3]
    assert (status, output) == (1, b"") and errors.count("error:") == 1
    assert message.startswith(f"in.mlir:{place}: error: ") and cause in message
    assert line.strip() == text.split("\n")[int(place.split(":")[0]) - 1].strip() and "^" in caret
    assert (
        sorted(os.listdir()) == ["in.mlir", "out"] and (tmp_path / "out").read_text() == "earlier"
    )


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--gpu-arch gfx924", "unknown chip 'gfx924'; did you mean 'gfx942'"),
        ("--target aie", "invalid choice: 'aie'"),
        ("--emit elf", "invalid choice: 'elf'"),
        ("--gpu-runtime CUDA", "invalid choice: 'CUDA'"),
        ("--wave-size 0", "the wave size must be from 1 to 1024"),
        ("--fast", "unrecognized arguments: --fast"),
        ("-o absent/out", "absent/out: No such file or directory"),
        ("--tmpdir in.mlir", "in.mlir: File exists"),
        ("--load-plugin absent.py", "cannot load the plug-in"),
    ],
)
def test_a_bad_command_line_gets_one_message(run, flags, cause):
    status, output, errors = run(SQUARE, *flags.split())
    assert (status, output, errors.count("\n")) == (1, b"", 1) and cause in errors


def test_a_missing_file_linker_or_library_is_named(run, tmp_path, monkeypatch):
    assert run(tmp_path / "absent.mlir")[2].endswith("absent.mlir: No such file or directory\n")
    monkeypatch.setattr(toolchain, "install_prefixes", lambda *given: [])
    for name in ("PATH", "PYMLIR_CACHE_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    assert "in.mlir:9:3: error: linking needs ld.lld: install" in run(SQUARE)[2]
    assert run(SQUARE, "--emit", "isa")[0] == 0
    errors = run(kernel("%y = math.tanh %x : f32"), "--emit", "isa")[2]
    assert "in.mlir:13:6: error: '__ocml_tanh_f32' needs ocml.bc: install" in errors


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['llvmlite'] = sys.modules['numpy'] = None; from pymlir.tools.cc import main; sys.exit(main())"
    done = command(python=("-c", code))
    assert done.returncode == 1 and b"install pymlir with its 'codegen' extra" in done.stderr
    assert b"Traceback" not in done.stderr


def test_the_cache_is_used_and_its_damage_costs_only_time(run, tmp_path, monkeypatch):
    monkeypatch.setenv("PYMLIR_CACHE_DIR", str(tmp_path / "cache"))
    wanted = run(SQUARE, "--emit", "binary")
    (entry,) = (tmp_path / "cache/kernels").iterdir()
    whole = entry.read_bytes()
    with monkeypatch.context() as patch:
        patch.delattr(os, "fork")
        assert run(f"// Another text.\n{SQUARE}", "--emit", "binary") == wanted
    for damaged in (b"", whole[:-1], whole[:99] + bytes(99) + whole[198:]):
        entry.write_bytes(damaged)
        assert run(SQUARE, "--emit", "binary") == wanted and entry.read_bytes() == whole
    assert run(SQUARE, "--emit", "binary", "--gpu-arch", "gfx90a") != wanted
    # Permissions do not stop the superuser, but nobody can make a folder inside a file.
    monkeypatch.setenv("PYMLIR_CACHE_DIR", str(entry))
    assert run(SQUARE, "--emit", "binary") == wanted


def test_processes_share_a_cache(tmp_path):
    lld()
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: command("--emit=binary", PYMLIR_CACHE_DIR=tmp_path), "abc"))
    ((status, binary, errors),) = {(each.returncode, each.stdout, each.stderr) for each in runs}
    assert (status, errors, list(kernels(binary))) == (0, b"", ["f_kernel"])
    assert len(list((tmp_path / "kernels").iterdir())) == 1
