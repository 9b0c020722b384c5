"""pymlir beside xDSL and mlir-opt-22: parsing, verifying, printing, rewriting, memory and start-up.

    pip install xdsl==0.75.*
    python benchmarks/toolkit.py [--ops 10000 100000] [--workloads kernels fold cfg]

Each figure is CPU time, the least of a few runs, each in a new process.
"""

import argparse
import gc
import io
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

BIN = Path(sys.executable).parent
STAGES = ("parse", "verify", "print", "canonicalize+cse")


def pymlir_stages():
    from pymlir.ir import Context, Source, verify
    from pymlir.rewrite import run_passes
    from pymlir.syntax import parse_source

    def parse(text):
        return parse_source(Source(text), Context(allow_unregistered=True))

    return parse, verify, str, lambda m: run_passes(m, "canonicalize,cse", verify_each=False)


def xdsl_stages():
    from xdsl.context import Context
    from xdsl.dialects import get_all_dialects
    from xdsl.parser import Parser
    from xdsl.printer import Printer
    from xdsl.transforms.canonicalize import CanonicalizePass
    from xdsl.transforms.common_subexpression_elimination import CommonSubexpressionElimination

    context = Context(allow_unregistered=True)
    for name, factory in get_all_dialects().items():
        context.register_dialect(name, factory)

    def simplify(module):
        CanonicalizePass().apply(context, module)
        CommonSubexpressionElimination().apply(context, module)

    return (
        lambda text: Parser(context, text).parse_module(),
        lambda module: module.verify(),
        lambda module: Printer(io.StringIO()).print_op(module),
        simplify,
    )


def time_stages(stages, text, collect=True):
    seconds, module = [], text
    for stage in stages:
        if collect:
            gc.collect()
        start = time.process_time()
        made = stage(module)
        seconds.append(time.process_time() - start)
        if module is text:
            module, ops = made, sum(1 for _ in made.walk())
    return ops, seconds


def worker(tool, mode, warm_up, path):
    """Runs in a process of its own, once dialects have been loaded on other text."""
    stages = {"pymlir": pymlir_stages, "xdsl": xdsl_stages}[tool]()
    text = Path(path).read_text()
    if mode == "files":
        figures = {}
        for number, chunk in enumerate(json.loads(text) * 2):
            try:
                figures[number] = time_stages(stages[:3], chunk, collect=False)[1]
            except Exception:
                continue
        return figures
    time_stages(stages, Path(warm_up).read_text())
    if mode == "memory":
        tracemalloc.start()
        module = stages[0](text)
        gc.collect()
        return tracemalloc.get_traced_memory()[0] / sum(1 for _ in module.walk())
    ops, seconds = time_stages(stages, text)
    return [each / ops * 1e6 for each in seconds]


def in_worker(*arguments):
    command = [sys.executable, __file__, "--worker", *map(str, arguments)]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def command_seconds(command, repeats):
    def once():
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    return min(once() for _ in range(repeats))


def row(title, ours, xdsl, upstream=None):
    third = "" if upstream is None else f"{upstream:.1f}"
    print(f"| {title} | {ours:.1f} | {xdsl:.1f} | {third} | {xdsl / ours:.1f} |", flush=True)


def workload(folder, name, ops, generic=False):
    import workloads  # Here, so that xDSL's processes do not load pymlir.

    text = workloads.workload(name, ops).encode()
    if generic:
        command = ["mlir-opt-22", "--mlir-print-op-generic"]
        text = subprocess.run(command, input=text, check=True, capture_output=True).stdout
    path = folder / f"{name}-{ops}-{generic}.mlir"
    path.write_bytes(text)
    return path


def stage_rows(folder, name, ops, repeats):
    for generic in (False, True):
        files = workload(folder, name, 100, generic), workload(folder, name, ops, generic)
        ours, theirs = (
            list(
                map(
                    min,
                    zip(*[in_worker(tool, "time", *files) for _ in range(repeats)], strict=True),
                )
            )
            for tool in ("pymlir", "xdsl")
        )
        for stage, *figures in list(zip(STAGES, ours, theirs, strict=True))[
            : 1 if generic else None
        ]:
            row(f"{name} {ops}: {stage}{' generic' * generic}, us an op", *figures)


def corpus_rows(folder, corpus):
    """On the chunks that both tools take; the second time round, so that dialects are loaded."""
    files = sorted(corpus.rglob("*.mlir"))
    chunks = [chunk for file in files for chunk in file.read_text().split("// -----")][::4]
    (folder / "chunks.json").write_text(json.dumps(chunks))
    both = [in_worker(tool, "files", "", folder / "chunks.json") for tool in ("pymlir", "xdsl")]
    common = [key for key in both[0].keys() & both[1].keys() if int(key) >= len(chunks)]
    for position, stage in enumerate(STAGES[:3]):
        totals = [sum(figures[key][position] for key in common) * 1e3 for figures in both]
        row(f"{len(common)} corpus chunks: {stage}, ms", *totals)


def command_rows(folder, repeats):
    (folder / "empty.mlir").write_text("module {}\n")
    tools = [BIN / "pymlir-opt", BIN / "xdsl-opt", shutil.which("mlir-opt-22")]
    for title, path, runs in (
        ("command, 40,000 ops, ms", workload(folder, "kernels", 40_000), repeats),
        ("command, empty module, ms", folder / "empty.mlir", 10),
    ):
        row(title, *[command_seconds([tool, path], runs) * 1e3 for tool in tools])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--ops", type=int, nargs="*", default=[10_000, 100_000])
    parser.add_argument("--workloads", nargs="*", default=["kernels", "fold", "cfg"])
    parser.add_argument("--rest", nargs="*", default=["memory", "commands"])
    parser.add_argument("--corpus", type=Path, help="a folder of small .mlir files to time as well")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--worker", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        return print(json.dumps(worker(*options.worker)))
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print("| | pymlir | xDSL | mlir-opt | xDSL / pymlir |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for ops in options.ops:
            for name in options.workloads:
                stage_rows(folder, name, ops, options.repeats if ops < 50_000 else 1)
        if "memory" in options.rest:
            files = workload(folder, "kernels", 100), workload(folder, "kernels", 10_000)
            row("bytes an op", *[in_worker(tool, "memory", *files) for tool in ("pymlir", "xdsl")])
        if options.corpus:
            corpus_rows(folder, options.corpus)
        if "commands" in options.rest:
            command_rows(folder, options.repeats)


if __name__ == "__main__":
    main()
