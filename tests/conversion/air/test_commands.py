"""AIR through the commands, as a user meets its faults."""

import subprocess
import sys

import pytest

from tests.support import ROOT

MAIN = """{top}
func.func @main() {{
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %data = memref.alloc() : memref<4xi32>
  air.launch () in () args(%a=%data) : memref<4xi32> {{
    %pes = arith.constant 4 : index
    air.herd tile (%x) in (%n=%pes) args(%m=%a) : memref<4xi32> {{
      %own = memref.alloc() : memref<2xi32, 2>
      {body}
    }}
  }}
  return
}}"""
CHANNEL = "air.channel @c [4]"
PUT = "air.channel.put @c[%x] (%own[] [] []) : (memref<2xi32, 2>)"
GET = "air.channel.get @c[%x] (%m[%x] [2] [1]) : (memref<4xi32>)"
DMA = "air.dma_memcpy_nd (%m[%x] [2] [1], %own[] [] []) : (memref<4xi32>, memref<2xi32, 2>)"
LOAD = "%v = memref.load %own[%x] : memref<2xi32, 2>"
STORE = "memref.store %v, %m[%x] : memref<4xi32>"
BARRIER = "%odd = arith.index_cast %x : index to i1\nscf.if %odd {\ngpu.barrier\n}"


def command(name, *arguments, text=None):
    line = [sys.executable, "-m", f"pymlir.tools.{name}", *map(str, arguments)]
    return subprocess.run(line, input=text, capture_output=True, text=True, cwd=ROOT)


@pytest.mark.parametrize(
    ("top", "body", "culprit", "message"),
    [
        ("", DMA, DMA, "out of bounds"),
        ("", f"{LOAD}\n{STORE}", LOAD, "out of bounds"),
        (CHANNEL, f"{PUT}\n{GET}", GET, "out of bounds"),
        ("", BARRIER, "gpu.barrier", "barrier"),
        (CHANNEL, f"{GET}\n{PUT}", GET, "deadlock"),
    ],
    ids=["dma", "load", "get", "barrier", "deadlock"],
)
def test_check_names_the_source_line(tmp_path, top, body, culprit, message):
    text, path = MAIN.format(top=top, body=body), tmp_path / "faulty.mlir"
    path.write_text(text)
    done = command("run", "--check", path)
    line = text[: text.index(culprit)].count("\n") + 1
    error = next(each for each in done.stderr.splitlines() if "error:" in each)
    assert done.returncode == 1
    assert error.startswith(f"{path}:{line}:") and message in error


def test_what_air_to_async_prints_runs():
    text = (ROOT / "examples/air_matmul.mlir").read_text()
    refusal = command("opt", "--air-to-async", text=text)
    assert refusal.returncode == 1 and "needs a work-group" in refusal.stderr
    body = f"""%v = arith.index_cast %x : index to i32
      linalg.fill ins(%v : i32) outs(%own : memref<2xi32, 2>)
      {PUT}
      air.channel.get @c[%x] (%m[%x] [2] [0]) : (memref<4xi32>)
      %w = memref.load %m[%x] : memref<4xi32>
      vector.print %w : i32"""
    tasks = command("opt", "--air-to-async", text=MAIN.format(top=CHANNEL, body=body)).stdout
    assert "air.herd " not in tasks.replace("air.herd =", "") and "async.execute" in tasks
    assert command("run", "--target", "cpu", "-", text=tasks).stdout == "0\n1\n2\n3\n"
