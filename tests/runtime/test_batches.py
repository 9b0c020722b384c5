"""Launches gathered and replayed as graphs. CI has no CUDA, so HIP's stand-in takes its place."""

import gc
import struct

import pytest

import pymlir
from pymlir.codegen.gpu_runtime import BATCHING, HIP
from tests.runtime.gpu_checks import STEPS, X
from tests.runtime.hip_stand_in import on_stand_in


def prepared(text=STEPS):
    BATCHING.add(HIP)
    return pymlir.compile(text, "hip").f, [pymlir.to_device(X, "hip") for _ in "ab"]


def launches_of(hip, call, *arguments, **keywords):
    """What ran, and how many graphs that took."""
    hip.launches, hip.calls = [], []
    call(*arguments, **keywords)
    hip.hipDeviceSynchronize()
    return [(*each[:5], each.stream) for each in hip.launches], hip.calls.count("hipGraphLaunch")


@on_stand_in
def test_what_comes_again_is_replayed(hip):
    f, given = prepared()
    for steps, graphs in (1, [0] * 4), (2, [0, 0, 1, 1]), (129, [0, 0, 1, 1]), (200, [1, 1, 2, 2]):
        first, *rest = [launches_of(hip, f, *given, steps, steps) for _ in range(4)]
        assert len(first[0]) == 2 * steps and struct.pack("f", steps) in first[0][0][4]
        assert [first, *rest] == [(first[0], count) for count in graphs]
    for arguments, updates in ((*given, 2, 2), 0), ((*given, 2, 3), 2), ((*given[::-1], 2, 3), 4):
        wanted = launches_of(hip, f.profile, *arguments)[0]
        assert launches_of(hip, f, *arguments) == (wanted, 1)
        assert hip.calls.count("hipGraphExecKernelNodeSetParams") == updates
    assert launches_of(hip, f, *given, 2, 2, stream=5)[1] == 0
    f(*given, 0, 0)

    hip.graphs[0] = []
    assert launches_of(hip, f, *given, 2, 2)[1] == 0 and len(hip.graphs.pop(0)) == 4
    for stream in range(10, 80):
        for _ in range(3):
            f(*given, 2, 1, stream=stream)
    assert sum(isinstance(each, list) for each in hip.handles) == 2 * 64
    assert launches_of(hip, f, *given, 2, 1, stream=79)[1] == 1

    pymlir.compile(STEPS, "hip")
    gc.collect()
    assert launches_of(hip, f, *given, 2, 1, stream=79)[1] == 0


@on_stand_in
def test_what_came_before_a_failure_runs(hip):
    failing = '%no = arith.constant false cf.assert %no, "stop" return'
    f, given = prepared(STEPS.replace("return", failing))
    with pytest.raises(pymlir.MLIRError, match="stop"):
        f(*given, 2, 1)
    hip.hipDeviceSynchronize()
    assert len(hip.launches) == 4


@on_stand_in
def test_temporaries_are_freed_after_the_launches_that_use_them(hip):
    m = "memref<?xf32>"
    f, given = prepared(f"""func.func @f(%a: {m}) {{
      %zero = arith.constant 0 : index
      %n = memref.dim %a, %zero : {m}
      affine.for %i = 0 to 4 {{
        %b = memref.alloc(%n) : {m}
        affine.for %j = 0 to 2 {{ linalg.copy ins(%a : {m}) outs(%b : {m}) }}
        memref.dealloc %b : {m}
      }}
      return
    }}""")
    for _ in range(3):
        launches, graphs = launches_of(hip, f, given[0])
        assert len(launches) == 8 and len(hip.memory) == 2
    assert graphs == 1
