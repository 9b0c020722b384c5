"""Nested pipelines on threads. With a GIL they are forced on, and made to switch often."""

import os
import subprocess
import sys
import threading

import pytest

import pymlir
from benchmarks.workloads import workload
from pymlir import ir
from pymlir.rewrite import Nested, Pass, manager, single_threaded
from tests.support import ROOT, needs

FUNCTIONS = "".join(f"func.func @f{number}() {{ return }}\n" for number in range(40))


@pytest.fixture
def threads(monkeypatch):
    monkeypatch.setattr(sys, "_is_gil_enabled", lambda: False, raising=False)
    monkeypatch.setattr("pymlir.rewrite.threads.core_count", lambda: 4)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    yield
    sys.setswitchinterval(interval)
    assert manager.python_threads() == 4


def test_the_output_is_that_of_one_thread(threads):
    pipeline = "func.func(canonicalize,cse,convert-scf-to-cf)"
    for kind in ("kernels", "fold", "cfg"):
        text = workload(kind, 1500)
        with single_threaded():
            expected = str(pymlir.parse(text).run(pipeline))
        assert str(pymlir.parse(text).run(pipeline)) == expected


def test_diagnostics_and_the_error_come_in_order(threads):
    later_failed = threading.Event()

    class Speak(Pass, thread_safe=True):
        def run(self, root):
            ir.emit("remark", root.sym_name)
            if root.sym_name == "f5":
                assert later_failed.wait(60)
            if root.sym_name in ("f5", "f9"):
                later_failed.set()
                raise root.error(f"fails in {root.sym_name}")

    heard = []
    with ir.handle_diagnostics(heard.append), pytest.raises(ir.MLIRError, match="fails in f5"):
        pymlir.parse(FUNCTIONS).run(Nested("func.func", [Speak()]))
    assert [each.message for each in heard] == [f"f{number}" for number in range(6)]


def test_a_pass_stays_on_one_thread_unless_it_says_otherwise(threads):
    class Safe(Pass, thread_safe=True):
        pass

    class Collect(Safe):
        def run(self, root):
            seen.append((root.sym_name, threading.current_thread()))

    seen = []
    pymlir.parse(FUNCTIONS).run(Nested("func.func", ["cse", Collect()]))
    assert seen == [(f"f{number}", threading.current_thread()) for number in range(40)]


def test_without_a_gil_and_with_dialects_loaded_on_the_way():
    """Each thread's first rewrite imports the dialects that it lowers to."""
    text = "".join(
        f"""func.func @f{number}(%x: memref<{number + 1}xf32>) {{
          linalg.exp ins(%x : memref<{number + 1}xf32>) outs(%x : memref<{number + 1}xf32>)
          return
        }}"""
        for number in range(200)
    )
    passes = "convert-linalg-to-affine-loops,lower-affine,convert-scf-to-cf,canonicalize,cse"
    command = [
        needs("python3.14t"),
        "-m",
        "pymlir.tools.opt",
        f"--pass-pipeline=any(any({passes}))",
    ]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    one, many = (
        subprocess.check_output(command + flags, input=text, text=True, env=environment)
        for flags in (["--mlir-disable-threading"], [])
    )
    assert one == many and one.count("cf.cond_br") == 200
