"""Failed assertions reach the host through memory: a trap would ruin the device for the process."""

from __future__ import annotations

from typing import Any

from pymlir.analysis.calls import CallGraph
from pymlir.dialects import arith, cf, gpu, memref, scf
from pymlir.ir import UNIT, MemRefType, Operation, Symbols, Value, after, before, i1, i32
from pymlir.ods import FunctionOp
from pymlir.ods.functions import attribute_lists
from pymlir.rewrite import Pass
from pymlir.transforms.gpu.reach_buffers import QUEUED, TEMPORARY

REPORTED = "pymlir.reported"
"""On a `cf.assert` that need only end its work-item."""
_STATUS = MemRefType([], i32)
_Reached = dict[Any, dict[cf.Assert, int]]
"""The assertions that each function may reach, with their numbers."""


class GpuReportFailures(Pass, name="gpu-report-failures"):
    """Give kernels that assert a word for the number of a failure, which the host then raises."""

    def run(self, root: Operation) -> None:
        reached: _Reached = {}
        launched = {launch.kernel.root for launch in root.walk(gpu.LaunchFunc)}
        for home in root.walk(gpu.Module):
            numbers = {op: number for number, op in enumerate(home.walk(cf.Assert), 1)}
            if numbers and home.sym_name in launched:
                reached |= _pass_status(home, numbers)
        symbols = Symbols()
        for launch in root.walk(gpu.LaunchFunc) if reached else ():
            if asserts := reached.get(symbols.lookup(launch, launch.kernel)):
                _raise_after(launch, asserts)


def _pass_status(home: gpu.Module, numbers: dict[cf.Assert, int]) -> _Reached:
    graph = CallGraph(home)
    calls = {op: callee for op in home.walk() if (callee := graph.callee(op))}
    reached: _Reached = {}
    for op, number in numbers.items():
        pending: list[Any] = [op.enclosing(FunctionOp)]
        for function in pending:
            if op not in reached.setdefault(function, {}):
                reached[function][op] = number
                pending += [each.enclosing(FunctionOp) for each in calls if calls[each] is function]
    if any(each is None or each.dialect_name == "llvm" for each in reached):
        return {}
    status = {function: _add_parameter(function) for function in reached}
    for call, callee in calls.items():
        if callee in reached:
            call.operands = [*call.operands, status[call.enclosing(FunctionOp)]]
    for op, number in numbers.items():
        op.set_attribute(REPORTED, UNIT)
        with before(op), scf.when(arith.XOrI(op.condition, arith.Constant(1, i1))):
            memref.Store(arith.Constant(number, i32), status[op.enclosing(FunctionOp)], [])
    return reached


def _add_parameter(function: Operation | None) -> Value:
    assert isinstance(function, FunctionOp) and isinstance(function, Operation)
    inputs, attributes = function.input_types, [*function.argument_attributes, {}]
    function.set_signature([*inputs, _STATUS], function.output_types)
    function.set_attribute("arg_attrs", attribute_lists(attributes, []).get("arg_attrs"))
    return function.regions[0].entry.add_argument(_STATUS, function.site, len(inputs))


def _raise_after(launch: gpu.LaunchFunc, asserts: dict[cf.Assert, int]) -> None:
    with before(launch):
        status = gpu.Alloc(result_types=[_STATUS], attributes={TEMPORARY: UNIT})
        gpu.Memset(status.memref, arith.Constant(0, i32)).set_attribute(QUEUED, UNIT)
    launch.arguments = [*launch.arguments, status.memref]
    with after(launch):
        if launch.results:
            gpu.Wait(async_dependencies=launch.results, result_types=())
        gpu.Memcpy(copy := memref.Alloca(type=_STATUS), status.memref)
        gpu.Dealloc(status.memref)
        found = memref.Load(copy, [])
        for op, number in asserts.items():
            cf.Assert(arith.CmpI("ne", found, arith.Constant(number, i32)), op.msg).site = op.site
