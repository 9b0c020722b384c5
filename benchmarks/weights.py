"""The time and memory from a file with weights, as hex text or as bytecode, to the first call.

usage: python benchmarks/weights.py [--megabytes 200] [--resource] [--bytecode] [--target cpu]

The peer is reading the same file and decoding its digits, which any reader has to do.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import pymlir

_CHUNK = 1 << 18


def write_program(path: Path, count: int, as_resource: bool) -> None:
    """A table whose element i is i, and a function that reads it."""
    type, tensor = f"memref<{count}xi32>", "dense_resource<w>"
    function = f"""func.func @at(%i: index) -> i32 {{
      %w = memref.get_global @w : {type}
      %x = memref.load %w[%i] : {type}
      return %x : i32
    }}\n"""
    head = f'{function}memref.global "private" constant @w : {type} = '
    section = '\n{-# dialect_resources: { builtin: { w: "0x04000000'
    with path.open("w") as file:
        file.write(head + (tensor + section if as_resource else 'dense<"0x'))
        for start in range(0, count, _CHUNK):
            file.write(np.arange(start, min(start + _CHUNK, count), dtype="<i4").tobytes().hex())
        file.write('" } } #-}\n' if as_resource else '">\n')


def first_call(path: Path, count: int, target: str) -> None:
    start = time.perf_counter()
    assert pymlir.compile(path.read_text(), target).at(count - 1) == count - 1
    seconds = time.perf_counter() - start
    usage = resource.getrusage(resource.RUSAGE_SELF)
    start = time.perf_counter()
    bytes.fromhex(path.read_text().rpartition('"0x')[2].partition('"')[0])
    ratio = seconds / (time.perf_counter() - start)
    print(f"{seconds:.1f} s to the first call, {ratio:.1f} times reading and decoding")
    print(f"{usage.ru_utime + usage.ru_stime:.1f} s of processor time")
    print(f"{usage.ru_maxrss * 1024 / (4 * count):.1f} times the weights in memory at the peak")


def read_bytecode(path: Path, count: int, target: str) -> None:
    start = time.perf_counter()
    data = path.read_bytes()
    loaded = time.perf_counter()
    module = pymlir.parse(data)
    read = time.perf_counter()
    print(f"{read - start:.2f} s to read, of which {loaded - start:.2f} s to load the file")
    assert pymlir.compile(module, target).at(count - 1) == count - 1
    print(f"{time.perf_counter() - start:.1f} s to the first call")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--resource", action="store_true", help="as a dense_resource")
    parser.add_argument("--bytecode", action="store_true", help="in place of hex text")
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--file", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    count = options.megabytes * 250_000
    if options.file:
        return (read_bytecode if options.bytecode else first_call)(
            options.file, count, options.target
        )
    with tempfile.TemporaryDirectory() as folder:
        write_program(path := Path(folder, "weights.mlir"), count, options.resource)
        if options.bytecode:
            convert = ["-m", "pymlir.tools.opt", path, "--emit-bytecode", "-o", path]
            subprocess.run([sys.executable, *convert], check=True)
        subprocess.run([sys.executable, *sys.argv, "--file", str(path)], check=True)


if __name__ == "__main__":
    main()
