"""Programs of several ranks, under mpiexec. PYMLIR_TEST_RANKS=4 adds larger worlds, and more faults."""

import os
import signal
import subprocess
import sys
import time
from functools import partial
from subprocess import PIPE
from types import MethodType

import numpy as np
import pytest

import pymlir
from pymlir.runtime.device import GPU_TARGETS, default_target
from tests.runtime.hip_stand_in import on_stand_in
from tests.support import ROOT, needs, shared

pytest.importorskip("mpi4py")

CHECKS = [sys.executable, "-m", "tests.runtime.ranks.checks"]
RUN = [sys.executable, "-m", "pymlir.tools.run", "--target", "cpu"]
EXAMPLES = "matmul_example", "stencil_example"
MOST_RANKS = int(os.environ.get("PYMLIR_TEST_RANKS", 2))
many = pytest.mark.skipif(MOST_RANKS <= 2, reason="slow: set PYMLIR_TEST_RANKS=4")


def mpiexec(ranks, *command, options=(), prefix=()):
    words = [*prefix, needs("mpiexec"), *options, "-n", str(ranks), *map(str, command)]
    return subprocess.run(words, cwd=ROOT, capture_output=True, text=True, timeout=300)


def passes(ranks, target, *names, **settings):
    done = mpiexec(ranks, *CHECKS, target, *names, **settings)
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(done.stdout.count(f"{name} passed") == ranks for name in names)
    return done.stdout


def wait_until(holds):
    deadline = time.monotonic() + 30
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(params=["cpu", "gpu"])
def target(request):
    if request.param == "gpu" and default_target() not in GPU_TARGETS:
        pytest.skip("there is no GPU")
    return "cpu" if request.param == "cpu" else default_target()


def test_channels_and_dmas_cross_ranks(target):
    passes(MOST_RANKS, target, "transfers")


def test_mlir_airs_programs_pass(target):
    count = len(list(shared("corpus/air/gpu/multi_gpu").glob("*/*.mlir")))
    assert passes(2, target, "corpus").count("ALL PASSED") == 2 * count > 0


@pytest.mark.parametrize("ranks", [pytest.param(1, marks=many), 2, pytest.param(4, marks=many)])
def test_the_examples_match_numpy(ranks, target):
    passes(ranks, target, *EXAMPLES)


@pytest.fixture
def two_hosts():
    """Two network namespaces that reach only each other. Gives their names, by address."""
    ip = needs("ip")
    hosts = {f"192.0.2.{n}": f"pymlir-{os.getpid()}-{n}" for n in (1, 2)}
    first, second = hosts.values()
    if os.geteuid() or subprocess.run([ip, "netns", "add", first]).returncode:
        pytest.skip("network namespaces need root")
    try:
        commands = [
            f"netns add {second}",
            f"-n {first} link add wire type veth peer name wire netns {second}",
        ]
        for address, name in hosts.items():
            steps = f"address add {address}/24 dev wire", "link set wire up", "link set lo up"
            commands += [f"-n {name} {each}" for each in steps]
        for command in commands:
            if subprocess.run([ip, *command.split()]).returncode:
                pytest.skip("this kernel has no veth pairs")
        for name in hosts.values():
            wait_until(
                lambda name=name: b"state UP" in subprocess.check_output([ip, "-n", name, "link"])
            )
        yield hosts
    finally:
        for name in hosts.values():
            subprocess.run([ip, "netns", "delete", name])


def test_ranks_on_two_hosts(two_hosts, tmp_path):
    first, second = two_hosts.values()
    (shell := tmp_path / "rsh").write_text(
        f'#!/bin/sh\nshift\nexec ip netns exec {second} sh -c "$*"\n'
    )
    shell.chmod(0o755)
    options = [
        "-hosts",
        ",".join(two_hosts),
        "-iface",
        "wire",
        "-launcher",
        "rsh",
        "-launcher-exec",
        shell,
    ]
    only_tcp = ["env", "UCX_TLS=tcp,self", "UCX_NET_DEVICES=wire", "FI_PROVIDER=tcp"]
    inside = ["ip", "netns", "exec", first]
    names = (
        *EXAMPLES,
        "ring",
        "dmas",
        *["transfers"] * (MOST_RANKS > 2),
        "translate_needs_shared_memory",
    )
    passes(2, "cpu", *names, options=options, prefix=[*inside, *only_tcp])
    sent = subprocess.check_output([*inside, "cat", "/sys/class/net/wire/statistics/tx_bytes"])
    assert int(sent) > 3 * 512 * 512 * 4  # What `ring` sends.


PAIR = """air.channel @c [2]
func.func private @mgpuBarrier()
func.func private @exit(i32)
func.func @main() {{
  %two = arith.constant 2 : index
  air.rank (%rank) in (%size=%two) {{
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %other = arith.xori %rank, %c1 : index
    %second = arith.cmpi eq, %rank, %c1 : index
    %m = memref.alloc() {{air.symmetric}} : memref<4xi32>
    {}
  }}
  return
}}"""
PUT, GET = [
    f"air.channel.{each} @c[%{{}}] (%m[] [] []) : (memref<4xi32>)".format for each in ("put", "get")
]
SPIN = """
    %zero = arith.constant 0 : i32
    memref.store %zero, %m[%c0] : memref<4xi32>
    scf.if %second {{ {} }}
    scf.while : () -> () {{
      %flag = memref.load %m[%c0] : memref<4xi32>
      %waits = arith.cmpi eq, %flag, %zero : i32
      scf.condition(%waits)
    }} do {{ scf.yield }}""".format


@pytest.mark.parametrize(
    ("body", "messages"),
    [
        (f"{GET('rank')}\n{PUT('other')}", ["12:5: error: deadlock", "rank 1 is at the get on @c[1]"]),
        pytest.param(PUT("other"), ["12:5: error: the channel is unbalanced"], marks=many),
        pytest.param(f"{PUT('rank')}\n scf.if %second {{ {GET('c0')} }} else {{ {GET('c0')} }}", ["ranks 0 and 1 both get"], marks=many),
        pytest.param("scf.if %second { func.call @mgpuBarrier() : () -> () }", ["out of step", "rank 1 is at a barrier"], marks=many),
        (SPIN('%no = arith.constant false cf.assert %no, "it broke"'), ["error: it broke", "on rank 1 of 2"]),
    ],
    ids=["deadlock", "unbalanced", "two readers", "barrier", "assertion"],
)  # fmt: skip
def test_a_fault_ends_all_ranks(body, messages, tmp_path):
    (path := tmp_path / "pair.mlir").write_text(PAIR.format(body))
    done = mpiexec(2, *RUN, path)
    assert done.returncode and "Traceback" not in done.stderr
    assert all(each in done.stderr for each in messages), done.stderr


def test_a_lone_process_is_given_the_command(tmp_path):
    (path := tmp_path / "pair.mlir").write_text(PAIR.format(""))
    done = subprocess.run([*RUN, path], cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 1 and "6:3: error: air.rank asks for 2 ranks" in done.stderr
    assert f"run mpiexec -n 2 {' '.join(RUN)} {path}\n" in done.stderr


SCRIPT = """
import os, sys, time, pymlir
main = pymlir.compile(open(sys.argv[1]).read()).main
print(f"{os.getpid()}\\n", end="", flush=True)
try:
    main()
except pymlir.MLIRError:
    time.sleep(300)
"""


def is_alive(process):
    try:
        with open(f"/proc/{process}/stat") as file:
            return file.read().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.parametrize("how", [pytest.param("killed", marks=many), "caught"])
def test_no_rank_is_left_spinning(how, tmp_path):
    action = "%seven = arith.constant 7 : i32 func.call @exit(%seven) : (i32) -> ()"
    (path := tmp_path / "pair.mlir").write_text(PAIR.format(SPIN(action * (how == "caught"))))
    command = [needs("mpiexec"), "-n", "2", sys.executable, "-c", SCRIPT, path]
    with subprocess.Popen(command, cwd=ROOT, stdout=PIPE, stderr=PIPE, text=True) as job:
        ranks = [int(job.stdout.readline()) for _ in range(2)]
        if how == "killed":
            os.kill(ranks[0], signal.SIGKILL)
        errors = job.communicate(timeout=60)[1]
    assert job.returncode and (how == "killed" or "called exit(7)" in errors)
    wait_until(lambda: not any(map(is_alive, ranks)))


EXCHANGE = """
func.func private @mgpuSymmetricHeapInit(i64)
func.func private @mgpuSymmetricHeapDestroy()
func.func private @mgpuSymmetricAlloc(i64, !llvm.ptr) -> !llvm.ptr
func.func private @mgpuGetHeapBase(i32) -> !llvm.ptr
func.func private @mgpuBarrier()
func.func private @mgpuMemcpy(!llvm.ptr, !llvm.ptr, i64, !llvm.ptr)
func.func @f(%from: !llvm.ptr, %to: !llvm.ptr, %peer: i32) {
  %size = arith.constant 256 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  call @mgpuSymmetricHeapInit(%size) : (i64) -> ()
  %own = call @mgpuSymmetricAlloc(%size, %null) : (i64, !llvm.ptr) -> !llvm.ptr
  %theirs = call @mgpuGetHeapBase(%peer) : (i32) -> !llvm.ptr
  call @mgpuMemcpy(%theirs, %from, %size, %null) : (!llvm.ptr, !llvm.ptr, i64, !llvm.ptr) -> ()
  call @mgpuBarrier() : () -> ()
  call @mgpuMemcpy(%to, %own, %size, %null) : (!llvm.ptr, !llvm.ptr, i64, !llvm.ptr) -> ()
  call @mgpuSymmetricHeapDestroy() : () -> ()
  return
}"""


@partial(on_stand_in, launcher=["mpiexec", "-n", "2"])
def test_hip_ranks_take_a_gpu_each_and_map_the_others_heap(hip):
    from mpi4py import MPI

    from pymlir.runtime.ranks.world import world

    rank, f = MPI.COMM_WORLD.rank, pymlir.compile(EXCHANGE, "hip").f
    for call in range(2):
        given, found = np.arange(64, dtype=np.float32) + rank + call, np.zeros(64, np.float32)
        f(given.ctypes.data, found.ctypes.data, 1 - rank)
        assert (found == np.arange(64) + 1 - rank + call).all()
    assert hip.calls.count("hipIpcOpenMemHandle") == 1 and len(hip.memory) == 2
    assert [hip.device_of[each] for each in hip.files] == [rank]

    # A heap of another size is made anew. Now one GPU cannot reach the other.
    if rank:
        hip.hipIpcOpenMemHandle = MethodType(lambda self: 1, hip)
    f = pymlir.compile(EXCHANGE.replace("256", "128"), "hip").f
    found[:] = 0
    f(given.ctypes.data, found.ctypes.data, 1 - rank)
    assert (found[:32] == np.arange(32) + 2 - rank).all() and hip.registered
    world().leave()
    assert not hip.memory and not hip.registered
