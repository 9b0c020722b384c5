"""The whole way down, for every target. Each step is a pass, imported when it first runs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any

from pymlir._forks import delaying_forks
from pymlir.analysis.alignment import UNALIGNED
from pymlir.analysis.memory import ASSUMES_APART
from pymlir.chips import Size3
from pymlir.codegen import targets, toolchain
from pymlir.codegen.workers import side_by_side
from pymlir.dialects import gpu
from pymlir.dialects.builtin import Module
from pymlir.driver.artifact import Artifact, HostCode, Runtime, Signature
from pymlir.driver.options import TUNING_BY_CHIP, Options
from pymlir.driver.signatures import (
    kernel_signatures,
    may_print,
    public_functions,
    public_signatures,
    signature_of,
    uses_ranks,
)
from pymlir.ir import UNIT, MLIRError, Operation, Symbols, detached
from pymlir.ir.collector import collector_paused
from pymlir.rewrite import Pass
from pymlir.rewrite.manager import Steps
from pymlir.transforms.structured import has_tensors, lower_structure, lower_views_and_affine

if TYPE_CHECKING:
    from pymlir.codegen.cpu.failures import Failure
    from pymlir.codegen.cpu.launches import Launch

Watcher = Callable[[str, Operation], None]
"""Sees the module at the stages "outlined", "lowered" and "final"."""


def compile(
    module: Operation,
    options: Options,
    runtime: Runtime | None = None,
    watch: Watcher = lambda stage, module: None,
) -> Artifact:
    """Compile a module, which is used up. The goals "program" and "kernels" need a `runtime`."""
    with delaying_forks(), collector_paused():
        toolchain.warm_up()
        if options.goal in ("program", "kernels"):
            assert runtime is not None
            return (_program if options.goal == "program" else _kernels)(module, options, runtime)
        is_for_c = options.goal in ("object", "shared") and not options.chip.has_host_memory
        source = module.clone() if is_for_c else None
        outline_kernels(module, options)
        if source is not None:
            _serve_any_arguments(module, source, options)
        watch("outlined", module)
        if options.goal in ("object", "shared", "header") or options.chip.has_host_memory:
            return Artifact(_ahead_of_time(module, options, watch))
        if options.goal == "mlir":
            Steps(module).run_if("gpu.launch_func", "gpu-reach-buffers", for_upstream=True)
            Steps(module).run_if("cf.assert", "gpu-report-failures")
        else:
            Steps(module).run("gpu-merge-modules")
        for kernels in module.walk(gpu.Module):
            lower_kernels(kernels, options)
        watch("lowered", module)
        if options.goal != "mlir":
            return Artifact(targets.serialize_first(next(module.walk(gpu.Module)), options.goal))
        lower_launches(module)
        watch("final", module)
        return Artifact(f"{module}\n")


def lower_ranks(module: Operation, options: Options) -> bool:
    """Leave the program of one process. Gives whether it is one of several."""
    steps = Steps(module)
    if found := uses_ranks(module):
        if options.goal in ("object", "shared", "header"):
            raise MLIRError("a program with ranks needs pymlir-run or pymlir.compile", module.site)
        steps.run_if(
            "air.channel.",
            "air-gpu-channel-to-cacheline",
            wave_size=options.lanes_of_pe,
            leave_others=True,
        )
        steps.run("air-rank-to-mpi", for_upstream=options.goal != "program")
        # A heap whose bases nothing asks for can grow.
        has_bases = any(name.startswith("mgpuGetHeapBase") for name in Symbols().table(module))
        steps.run("air-rank-to-mgpu", **{} if has_bases else {"heap_size": 0})
        steps.run("air-symmetric-alloc-to-mgpu")
    steps.run_if("air.translate", "air-translate-to-llvm")
    return found


def bufferize(module: Operation, options: Options) -> bool:
    """From tensors to memrefs, whose meaning public functions keep. Gives whether it had any."""
    steps = Steps(module)
    steps.run_if(
        ("stablehlo.", "chlo.", "sdy.", "shape."),
        "stablehlo-legalize-to-linalg",
        for_gpu=not options.chip.has_host_memory,
    )
    steps.run_if("tm_tensor.", "tm-tensor-to-linalg", for_gpu=not options.chip.has_host_memory)
    steps.run_if("tosa.", "tosa-to-linalg-pipeline")
    steps.run_if(
        ("linalg.softmax", "linalg.pack", "linalg.unpack", "linalg.winograd"),
        "linalg-decompose-ops",
    )
    if found := has_tensors(module):
        steps.run("tensor-inline-calls")
        steps.run_if("tensor.bitcast", "tensor-fold-signs")
        steps.run("convert-elementwise-to-linalg")
        steps.run("tensor-decompose-ops")
        steps.run_if("cf.assert", "linalg-hoist-assertions")
        steps.run("linalg-fuse-tensors", for_gpu=not options.chip.has_host_memory)
        if not options.chip.has_host_memory:
            steps.run_if("tensor.insert_slice", "linalg-insertions-to-selects")
        steps.run("tensor-reuse-carried")
        steps.run("one-shot-bufferize", bufferize_function_boundaries=True, managed=True)
        steps.run("drop-equivalent-buffer-results")
        steps.run("canonicalize")
        steps.run("buffer-deallocation-pipeline", managed=True)
    steps.run_if("bufferization.", "convert-bufferization-to-memref")
    return found


def outline_kernels(module: Operation, options: Options, tuner: Any = None) -> None:
    """Leave host code with `gpu.launch_func`, and `gpu.module`s whose kernels are structured."""
    chip, wave_size, steps = options.chip, options.wave_size, Steps(module)
    if wave_size is not None and not 1 <= wave_size <= 1024:
        raise MLIRError(f"the wave size must be from 1 to 1024, not {wave_size}")
    module.set_attribute(UNALIGNED, None if options.aligned else UNIT)
    if options.goal in ("program", "object", "shared") or chip.has_host_memory:
        steps.run_if("gpu.alloc", "gpu-clear-allocations")
        steps.run_if("gpu.launch", "cpu-drop-device-views")
    has_ranks = lower_ranks(module, options)
    had_tensors = bufferize(module, options)

    steps.run_if("memref.alloca", "refuse-stack-results")
    steps.run_if(
        ("linalg.", "memref.copy", "memref.cast", "memref.expand_shape", "gpu.memcpy"),
        "check-shapes",
    )
    if chip.has_host_memory and options.goal == "program":
        has_channels = steps.has("air.channel.")
        steps.run_if("air.channel.", "air-channels-to-async")
        if steps.has("async.") or (has_channels and not steps.has("air.channel.")):
            steps.run_if("linalg.", "convert-linalg-to-loops")
            steps.run_if("affine.", "lower-affine")
            steps.run("convert-async-to-runtime-calls")

    # Only a call from Python can have another version compiled when it meets an overlap.
    arguments_of_dmas = options.arguments if options.goal == "program" else "any"
    if options.goal in ("llvm", "isa", "binary") and not chip.has_host_memory:
        arguments_of_dmas = "bare"
    if chip.has_host_memory:
        options = options._replace(arguments="any")
    elif options.arguments == "apart" and options.goal in ("mlir", "object", "shared"):
        if steps.has("linalg.") and not steps.run("linalg-guard-arguments").is_complete:
            options = options._replace(arguments="any")
    steps.run_if(
        "linalg.",
        "linalg-serialize-overlaps",
        arguments=options.arguments,
        on_device=not chip.has_host_memory,
    )
    if chip.back_end == "cpu":
        steps.run_if("complex.", "convert-complex-to-standard")
        steps.run_if(
            "linalg.",
            "linalg-vectorize-for-cpu",
            vector_bytes=chip.vector_bytes,
            registers=chip.vector_registers,
            cores=chip.cores,
        )
    else:
        if had_tensors or steps.has("linalg.", "memref.copy"):
            steps.run("gpu-place-ops", report=options.verbose)
        if steps.has("linalg."):
            from pymlir.transforms.air.tile_linalg import AirTileLinalg

            tiler = AirTileLinalg(
                chip=chip,
                schedules=options.schedules,
                explain=options.verbose,
                arguments=options.arguments,
            )
            steps.run(tiler.tuned_by(tuner))
    steps.run_if(
        "air.",
        "air-to-rocdl",
        wave_size=options.lanes_of_pe,
        chip=chip,
        explain=options.verbose,
        arguments=arguments_of_dmas,
        copy_repeats=had_tensors and not options.verbose,
    )
    steps.run_if("linalg.", "convert-linalg-to-loops")
    steps.run_if("affine.", "lower-affine")
    steps.run_if("gpu.terminator", "gpu-launch-sink-index-computations")
    steps.run_if("gpu.terminator", "gpu-outline-launches")
    if had_tensors:
        steps.run_if("gpu.launch_func", "gpu-merge-identical-kernels")
        for function in public_functions(module):
            Steps(function).run("cse")  # Each op has worked out its sizes anew.
    if steps.has("xegpu.", "xevm."):
        wave_size = 16  # As Intel's programs are written.
        portable = chip.back_end != "xevm"
        steps.run_if("xegpu.", "xegpu-wg-to-sg-distribute", portable=portable)
        steps.run_if("xegpu.", "xegpu-subgroup-distribute", portable=portable)
        if chip.has_host_memory and options.check is not False:
            steps.run("cpu-check-xegpu-bounds")
        steps.run("convert-xegpu-to-xevm", portable=portable)
    steps.run_if("gpu.subgroup_mma_", "gpu-lower-subgroup-mma", chip=chip)
    steps.run_if("matrix_core.", "convert-matrix-core")
    steps.run_if("gpu.", "gpu-fit-launches", chip=chip, wave_size=wave_size or 0)
    if has_ranks:
        steps.run_if("gpu.func", "gpu-order-lanes")
        steps.run_if("scf.while", "fence-spin-loops", yields=chip.has_host_memory)
        if options.goal == "program" and not chip.has_host_memory:
            steps.run("air-place-symmetric-heap")
    for kernels in module.walk(gpu.Module) if not options.aligned else ():
        kernels.set_attribute(UNALIGNED, UNIT)


def _serve_any_arguments(module: Operation, source: Operation, options: Options) -> None:
    """Where a function would refuse its arguments, let it call a version that takes any."""
    from pymlir.codegen.gpu_runtime import general_versions as general

    Steps(module).run(general.GuardAlignment().of(public_functions(module)))
    if general.guards_in(module):
        Steps(source).run(general.RenameFunctions())
        plain = options._replace(arguments="any", aligned=False, schedules=(), verbose=False)
        outline_kernels(source, plain)
        Steps(module).run(general.CallGeneralVersions().of(source))


def tune_kernels(kernels: gpu.Module, options: Options) -> None:
    steps = Steps(kernels)
    steps.run("fuse-multiply-add", everywhere=options.fp_contract)
    for name in options.tuning:
        steps.run(name, **({"chip": options.chip} if name in TUNING_BY_CHIP else {}))
    if "gpu-choose-layouts" not in options.tuning:
        steps.run_if("warp.describe_matrix", "gpu-choose-layouts", only_needed=True)


def lower_kernels(kernels: gpu.Module, options: Options) -> None:
    """Tune the kernels for a GPU, and lower them to the llvm dialect with the chip's target."""
    tune_kernels(kernels, options)
    steps = Steps(kernels)
    steps.run_if(("math.", "arith.divf"), "gpu-narrow-math", has_tanh=options.chip.has_tanh)
    steps.run("gpu-set-target", chip=options.chip)
    for step in targets.back_end_of(options.chip).lowering(options.chip, options.runtime):
        steps.run(step)
    steps.run_if("builtin.unrealized_conversion_cast", "reconcile-unrealized-casts")
    steps.run("gpu-internalize")


def compile_kernels(kernels: gpu.Module, options: Options) -> bytes:
    """The code object of an outlined module, which is used up."""
    lower_kernels(kernels, options)
    return targets.serialize_first(kernels, "binary")


def lower_launches(module: Operation) -> None:
    """With the kernels lowered: leave `gpu.binary`s, and host code in the llvm dialect."""
    steps = Steps(module)
    steps.run("gpu-module-to-binary")
    lower_structure(steps)
    steps.run("gpu-async-region")
    steps.run("gpu-to-llvm")
    steps.run("reconcile-unrealized-casts")
    steps.run("llvm-require-lowered", allowed=("gpu.binary", "gpu.launch_func"))


def lower_for_target(module: Operation, options: Options, attach_target: Pass) -> None:
    """Upstream's gpu-lower-to-* pipelines, whose options describe the binaries' target."""
    outline_kernels(module, options)
    for kernels in module.walk(gpu.Module):
        lower_kernels(kernels, options)
        kernels.targets = None
    attach_target.run(module)
    lower_launches(module)


def compile_work_group(
    kernels: gpu.Module,
    name: str,
    block: Size3 | None,
    options: Options,
    runtime: Runtime,
    known_variables: Collection[str],
) -> HostCode:
    """One kernel as a CPU function that runs a work-group, of this size if one is given."""
    from pymlir.codegen.cpu.group import LAUNCH_ARGUMENTS
    from pymlir.codegen.cpu.work_group import BuildWorkGroup

    with delaying_forks(), collector_paused():
        with detached(kernels.site):
            module = Module(kernels.sym_name)
        check, bounds = bool(options.check), options.check is not False
        step = BuildWorkGroup(kernel=name, block_size=block or (), check=check, bounds=bounds)
        Steps(module).run(step.reading(kernels))
        return _host_code(module, options, runtime, {name: 0}, LAUNCH_ARGUMENTS, known_variables)


def _kernels(module: Operation, options: Options, runtime: Runtime) -> Artifact:
    outline_kernels(module, options)
    signatures, prints = kernel_signatures(module), any(module.walk(gpu.Printf))
    binaries = _binaries(list(module.walk(gpu.Module)), options, runtime)
    return Artifact(kernels=signatures, binaries=binaries, prints=prints)


def _binaries(
    homes: Sequence[gpu.Module | gpu.Binary], options: Options, runtime: Runtime
) -> dict[str, Any]:
    """What the device loads, by name."""

    def build(home: gpu.Module | gpu.Binary) -> tuple[str, Any]:
        if isinstance(home, gpu.Binary):
            return home.sym_name, home.selected.data
        return home.sym_name, runtime.compile_kernels(home, options, bool(options.check))

    return dict(side_by_side(build, homes))


def _take_kernels(
    module: Operation, options: Options, runtime: Runtime
) -> tuple[Sequence[Launch], dict[str, Any]]:
    """Leave host code that calls a launcher for each launch. Gives those, and the binaries."""
    steps = Steps(module)
    launches, binaries = [], {}
    if not options.chip.has_host_memory:
        steps.run("gpu-reach-buffers", apart=options.arguments == "apart")
    steps.run_if(("memref.dealloc", "gpu.dealloc"), "buffer-plan-memory")
    if options.goal == "program":
        steps.run_if(("memref.alloc", "gpu.alloc"), "cpu-mark-temporaries")
    if not options.chip.has_host_memory:
        steps.run_if("cf.assert", "gpu-report-failures")
        steps.run("cpu-order-gpu-ops", test_status=runtime.calls_driver)
    if steps.has("gpu."):
        taken = steps.run("cpu-call-launchers")
        launches, binaries = taken.launches, _binaries(taken.homes, options, runtime)
    steps.run("cpu-remove-memory-spaces")
    if options.chip.has_host_memory:
        steps.run_if("gpu.", "cpu-lower-device-memory")
    steps.run_if(("memref.alloc", "memref.realloc", "gpu.alloc"), "cpu-check-allocations")
    return launches, binaries


def _program(module: Operation, options: Options, runtime: Runtime) -> Artifact:
    from pymlir.transforms.gpu.device_globals import RELEASE, UPLOAD

    facts = Artifact(prints=may_print(module), has_linalg=Steps(module).has("linalg."))
    outline_kernels(module, options, runtime.tuner)
    facts = facts._replace(assumes_apart=ASSUMES_APART in module.attributes)
    functions = public_signatures(module)
    launches, binaries = _take_kernels(module, options, runtime)
    exports = {each.name: len(each.outputs) for each in functions}
    exports |= {UPLOAD: 0, RELEASE: 0} if UPLOAD in Symbols().table(module) else {}
    direct = launches if runtime.calls_driver else ()
    host = _host_code(module, options, runtime, exports, 0, runtime.variables, direct)
    return facts._replace(functions=functions, host=host, launches=launches, binaries=binaries)


def _ahead_of_time(module: Operation, options: Options, watch: Watcher) -> str | bytes:
    """Host code and kernels that need no Python, or their C header."""
    from pymlir.codegen.c_header import c_header
    from pymlir.codegen.cpu import standalone
    from pymlir.codegen.cpu.c_arguments import CheckArguments
    from pymlir.codegen.cpu.objects import host_file
    from pymlir.codegen.cpu.work_group import Settings
    from pymlir.codegen.gpu_runtime.standalone import STREAM_IN_C
    from pymlir.codegen.llvm_ir import translate

    if options.goal == "header":
        return c_header(
            public_functions(module), [] if options.chip.has_host_memory else [STREAM_IN_C]
        )
    steps = Steps(module)
    steps.run(standalone.RequestCInterfaces().of(public_functions(module)))
    functions = public_signatures(module)
    check_arguments = CheckArguments().of({each.name: each.accesses for each in functions})
    if not options.chip.has_host_memory:
        return _ahead_of_time_for_gpu(module, functions, check_arguments, options, watch)
    steps.run_if(("memref.dealloc", "gpu.dealloc"), "buffer-plan-memory")
    taken = steps.run("cpu-call-launchers")
    steps.run("cpu-remove-memory-spaces")
    steps.run(check_arguments)
    steps.run_if("gpu.", "cpu-lower-device-memory")
    steps.run_if(("memref.alloc", "memref.realloc"), "cpu-check-allocations")
    _check_bounds(steps, options)
    settings = Settings(check=options.check, has_cheap_masks=options.chip.vector_bytes == 64)
    groups = steps.run(standalone.EmbedKernels().of(taken.launches, taken.homes, settings)).groups
    renamed, failures = _lower_host(steps, options)
    steps.run(standalone.DefineLaunchers().of(groups))
    steps.run(standalone.ExportFunctions().restoring(renamed))
    watch("final", module)
    return host_file(translate(module), options.goal, failures, options.cpu)


def _ahead_of_time_for_gpu(
    module: Operation,
    functions: Sequence[Signature],
    check_arguments: Pass,
    options: Options,
    watch: Watcher,
) -> bytes:
    """The host code is that of this process; a wrapper does what the binder would."""
    from pymlir.codegen.cpu.objects import host_file
    from pymlir.codegen.cpu.standalone import ExportFunctions
    from pymlir.codegen.gpu_runtime import standalone
    from pymlir.codegen.llvm_ir import translate

    steps = Steps(module)
    runtime = Runtime(lambda home, *_: compile_kernels(home, options), lambda name: False, True)
    launches, binaries = _take_kernels(module, options._replace(arguments="any"), runtime)
    steps.run(check_arguments)
    _check_bounds(steps, options)
    renamed, failures = _lower_host(steps, options, launches)
    exports = [(renamed.get(f.name, f.name), f.inputs, f.accesses, f.outputs) for f in functions]
    steps.run(standalone.WrapExports().of(exports))
    steps.run(ExportFunctions().restoring(renamed))
    watch("final", module)
    source, library = translate(module), standalone.library(options.chip, launches, binaries)
    return host_file(source + standalone.STREAM, options.goal, failures, options.cpu, [library])


def _check_bounds(steps: Steps, options: Options) -> None:
    if options.check is not False:
        steps.run_if(("memref.", "vector."), "cpu-check-bounds", strict=bool(options.check))


def _lower_host(
    steps: Steps, options: Options, launches: Sequence[Launch] = (), is_work_group: bool = False
) -> tuple[dict[str, str], Sequence[Failure]]:
    """To the llvm dialect. Gives the symbols that got new names, and what may fail at run time."""
    renamed = steps.run("cpu-rename-library-symbols").renamed
    failures = steps.run("cpu-lower-failures", check=bool(options.check)).failures
    if not is_work_group:
        steps.run_if("scf.", "cpu-outline-loop-nests")
    steps.run("cpu-expand-ops")
    lower_views_and_affine(steps)
    steps.run("fuse-multiply-add", everywhere=options.fp_contract)
    steps.run_if("scf.", "cpu-outline-deep-loops")
    steps.run_if("scf.", "convert-scf-to-cf")
    steps.run("cpu-convert-to-llvm")
    steps.run("reconcile-unrealized-casts")
    steps.run("llvm-require-lowered")
    steps.run("llvm-hoist-allocas")
    if launches:
        unsure = tuple([each.symbol for each in launches if not each.is_reachable])
        queued = tuple([each.symbol for each in launches if each.is_queued])
        steps.run("cpu-define-launchers", unsure=unsure, queued=queued)
    return renamed, failures


def _host_code(
    module: Operation,
    options: Options,
    runtime: Runtime,
    result_counts: dict[str, int],
    direct_arguments: int = 0,
    known_variables: Collection[str] | None = None,
    launches: Sequence[Launch] = (),
) -> HostCode:
    """From a module without kernels to LLVM IR for this process."""
    from pymlir.codegen.cpu.entries import external_uses
    from pymlir.codegen.llvm_ir import translate
    from pymlir.dialects import llvm

    steps = Steps(module)
    if not direct_arguments:  # A work-group has its tests.
        _check_bounds(steps, options)
    renamed, failures = _lower_host(steps, options, launches, bool(direct_arguments))

    uses = external_uses(module)
    helpers = [
        each for each in uses if isinstance(each, llvm.Func) and runtime.has_helper(each.sym_name)
    ]
    if any(each.sym_name == "malloc" for each in uses):
        steps.run("cpu-hold-tensors")
    exports = [renamed.get(name, name) for name in result_counts]
    entries = steps.run(
        "cpu-add-entries",
        exports=tuple(exports),
        result_counts=tuple(result_counts.values()),
        direct_arguments=direct_arguments,
        helpers=tuple([each.sym_name for each in helpers]),
    )
    variables: Sequence[Any] = (), ()
    if known_variables is not None:
        shared = steps.run("cpu-share-variables", known=tuple(known_variables))
        variables = shared.defined, shared.imported
    images: dict[str, Any] = {}
    return HostCode(
        translate(module, images),
        images,
        {name: entries.symbols[own] for name, own in zip(result_counts, exports, strict=True)},
        [(signature_of(each), uses[each]) for each in helpers],
        {each.sym_name: site for each, site in uses.items() if each not in helpers},
        failures,
        entries.constructors,
        *variables,
    )
