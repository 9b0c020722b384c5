"""How the cost of an op grows with the size of awkward IR: 1.0 is linear.

python benchmarks/scaling.py
"""

import gc
import time
import tracemalloc

from pymlir.ir import Source, verify
from pymlir.rewrite import run_passes
from pymlir.syntax import parse_source


def function(lines, result):
    return "\n".join(
        ["func.func @f(%v0: i32, %c: i1) -> i32 {", *lines, f"return {result} : i32", "}"]
    )


def chain(size):
    return function(
        [f"%v{i + 1} = arith.muli %v{i}, %v{i} : i32" for i in range(size)], f"%v{size}"
    )


def uses(size):
    return function([f"%v{i + 1} = arith.muli %v0, %v0 : i32" for i in range(size)], f"%v{size}")


def blocks(size):
    lines = [f"cf.cond_br %c, ^b{i}, ^b{size - 1}\n^b{i}:" for i in range(size)]
    return function(lines, "%v0")


STAGES = {
    "verify": verify,
    "clone": lambda module: module.clone(),
    "print": str,
    "cse, canonicalize": lambda module: run_passes(module, "cse,canonicalize", verify_each=False),
}


def costs(text):
    gc.collect()
    tracemalloc.start()
    module = parse_source(Source(text))
    found = [tracemalloc.get_traced_memory()[0]]
    tracemalloc.stop()
    for stage in [lambda _: parse_source(Source(text)), *STAGES.values()]:
        gc.collect()
        start = time.process_time()
        stage(module)
        found.append(time.process_time() - start)
    return found


def main():
    print(f"| | memory | parse | {' | '.join(STAGES)} |\n" + "|---" * (len(STAGES) + 3) + "|")
    for make, size in ((chain, 100_000), (uses, 100_000), (blocks, 20_000)):
        costs(make(10))
        small, large = costs(make(size // 10)), costs(make(size))
        ratios = " | ".join(f"{b / a / 10:.2f}" for a, b in zip(small, large, strict=True))
        print(f"| {make.__name__}, {size:,} against {size // 10:,} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
