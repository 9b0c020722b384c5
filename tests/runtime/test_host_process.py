"""The library shares its process with the caller's threads, signals, children and files."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import pymlir
from pymlir._cache import cached
from pymlir._files import replace_file
from pymlir.codegen import toolchain, workers
from pymlir.codegen.cpu.machine import host_machine

PRELUDE = """
import os, signal, sys, threading, time, pymlir
def constant(n):
    text = f"func.func @f() -> i64 {{ %r = arith.constant {n} : i64 return %r : i64 }}"
    return pymlir.compile(text).f()
def children():
    return [int(each) for each in open(f"/proc/self/task/{os.getpid()}/children").read().split()]
"""


def run(script, tmp_path):
    environment = os.environ | {"PYMLIR_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", PRELUDE + script]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_an_unusual_host(tmp_path):
    """It must not be forked, has no stdout, reaps no children, and loses a helper."""
    script = """
os.register_at_fork(before=lambda: os.write(2, b"forked"))
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
sys.stdout = None
assert constant(1) == 1
(helper,) = children()
os.kill(helper, signal.SIGKILL)
while children():
    time.sleep(0.01)
assert constant(2) == 2
os.write(1, b"%d" % children()[0])
"""
    state = Path(f"/proc/{run(script, tmp_path)}/stat")
    for _ in range(2000):
        if not state.exists() or state.read_text().rpartition(")")[2].split()[0] == "Z":
            return
        threading.Event().wait(0.01)
    pytest.fail("the helper outlives its parent")


def test_a_fork_while_another_thread_compiles(tmp_path):
    script = """
import logging  # It takes a lock of its own for a fork.
thread = threading.Thread(target=lambda: [constant(n) for n in range(5)])
thread.start()
time.sleep(0.1)
if not (child := os.fork()):
    signal.alarm(100)
    os._exit(constant(-1) != -1)
assert os.waitpid(child, 0)[1] == 0
thread.join()
"""
    assert run("import warnings; warnings.simplefilter('ignore')" + script, tmp_path) == ""


def test_llvm_works_again_after_a_fatal_error():
    fatal = "declare void @llvm.amdgcn.s.barrier()\ndefine void @f() { call void @llvm.amdgcn.s.barrier()\nret void }"
    with pytest.raises(pymlir.MLIRError, match="LLVM failed: Cannot select"):
        toolchain.emit(fatal, host_machine(), "object")
    assert b"ret i8 3" in toolchain.emit("define i8 @f() { ret i8 3 }", host_machine(), "llvm")


def test_jobs_side_by_side_start_in_order_and_give_the_first_failure():
    started = []

    def work(n):
        started.append(n)
        return toolchain.emit(f"define i8 @f() {{ ret i8 {n} }}", host_machine(), "llvm")

    outputs = workers.side_by_side(work, range(3))
    assert started == [0, 1, 2]
    assert all(b"ret i8 %d" % n in output for n, output in enumerate(outputs))
    with pytest.raises(pymlir.MLIRError, match="%first"):
        workers.side_by_side(work, [1, "%first", "%second"])


def test_a_cache_entry_is_bound_to_its_key(tmp_path, monkeypatch):
    monkeypatch.setenv("PYMLIR_CACHE_DIR", str(tmp_path))
    cached("kind", b"one", lambda: b"1")
    (one,) = (tmp_path / "kind").iterdir()
    cached("kind", b"two", lambda: b"2")
    (two,) = set((tmp_path / "kind").iterdir()) - {one}
    one.write_bytes(two.read_bytes())
    assert cached("kind", b"one", lambda: b"made") == b"made"
    assert cached("kind", b"two", lambda: b"made") == b"2"


@pytest.mark.parametrize("folder", [".", "kind"])
def test_a_cache_that_others_can_write_is_not_used(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("PYMLIR_CACHE_DIR", str(tmp_path))
    cached("kind", b"key", lambda: b"old")
    (tmp_path / folder).chmod(0o777)
    assert cached("kind", b"key", lambda: b"new") == b"new"


def test_a_path_that_names_a_stream_writes_to_it(tmp_path):
    with open(tmp_path / "log", "ab", buffering=0) as log:
        log.write(b"before ")
        replace_file(f"/dev/fd/{log.fileno()}", b"output")
        log.write(b" after")
    assert (tmp_path / "log").read_bytes() == b"before output after"


ENDLESS = """
import numpy as np
program = pymlir.compile('''
func.func @host(%m: memref<?xf32>, %n: index) {
  affine.for %i = 0 to %n {
    %x = affine.load %m[0] : memref<?xf32>
    %y = math.cos %x : f32
    affine.store %y, %m[0] : memref<?xf32>
  }
  return
}
func.func @kernel(%m: memref<?xf32>, %n: index) {
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  gpu.launch blocks(%b, %by, %bz) in (%gx = %c9, %gy = %c1, %gz = %c1)
             threads(%t, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    scf.for %i = %t to %n step %c1 {
      %x = memref.load %m[%b] : memref<?xf32>
      %y = math.cos %x : f32
      memref.store %y, %m[%b] : memref<?xf32>
    }
    gpu.terminator
  }
  return
}
func.func @launches(%m: memref<?xf32>, %n: index) {
  %c1 = arith.constant 1 : index
  affine.for %i = 0 to %n {
    func.call @kernel(%m, %c1) : (memref<?xf32>, index) -> ()
  }
  return
}''')
for function in (program.host, program.kernel, program.kernel, program.launches, program.host):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    other = np.zeros(9, np.float32)
    bystander = threading.Thread(target=program.host, args=(other, 2 * 10**7))
    bystander.start()
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
    try:
        function(np.zeros(9, np.float32), 2**60)
    except KeyboardInterrupt:
        bystander.join()
        function(m := np.zeros(9, np.float32), 1)
        print(m[0], round(float(other[0]), 3))
"""


def test_ctrl_c_stops_the_main_threads_call_and_no_other(tmp_path):
    assert run(ENDLESS, tmp_path) == "1.0 0.739\n" * 5


COUNTING = """func.func @count(%m: memref<?xi32>, %groups: index, %times: index) {
  %c1 = arith.constant 1 : index
  affine.for %i = 0 to %times {
    gpu.launch blocks(%b, %by, %bz) in (%gx = %groups, %gy = %c1, %gz = %c1)
               threads(%t, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
      %x = memref.load %m[%b] : memref<?xi32>
      %one = arith.constant 1 : i32
      %y = arith.addi %x, %one : i32
      memref.store %y, %m[%b] : memref<?xi32>
      gpu.terminator
    }
  }
  return
}"""


def test_launches_do_not_enter_python():
    count, counts, entered = pymlir.compile(COUNTING).count, np.zeros(9, np.int32), []
    count(counts, 9, 1)
    sys.setprofile(lambda *event: entered.append(event))
    try:
        count(counts, 9, 5000)
    finally:
        sys.setprofile(None)
    assert counts.tolist() == [5001] * 9 and len(entered) < 5000
    assert count.profile(counts, 9, 3).kernels[0].launches == 3


def test_threads_that_launch_at_once_each_get_their_own_results_and_failures():
    count = pymlir.compile(COUNTING).count

    def work(size):
        counts = np.zeros(size, np.int32)
        for _ in range(20):
            count(counts, size, 50)
            with pytest.raises(pymlir.MLIRError, match=f"is {size}\\b"):
                count(counts.copy(), size + 1, 1)
        return counts.tolist()

    sizes = 1, 50, 3000, 7
    with ThreadPoolExecutor(len(sizes)) as threads:
        assert list(threads.map(work, sizes)) == [[1000] * size for size in sizes]
