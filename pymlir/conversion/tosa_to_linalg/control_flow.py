"""TOSA's branches, loops, scatter and variables."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.conversion.tosa_to_linalg.common import as_type, scalar_in
from pymlir.conversion.tosa_to_linalg.moving import clamped
from pymlir.dialects import ml_program, scf, tensor, tosa
from pymlir.ir import Operation, Region, SymbolRefAttr, Value, insert
from pymlir.transforms.linalg import shapes


def _like(op: Operation, values: Sequence[Value], models: Sequence[Value]) -> list[Value]:
    pairs = zip(values, models, strict=True)
    return [new if new.type is old.type else as_type(op, new, old.type) for new, old in pairs]


def _applied(op: Operation, region: Region, values: Sequence[Value]) -> Sequence[Value]:
    """Move the region's ops here, and give what it yields."""
    for argument, value in zip(region.arguments, _like(op, values, region.arguments), strict=True):
        argument.replace_all_uses_with(value)
    *ops, end = region.entry.ops
    for each in ops:
        insert(each)
    return end.operands


def lower_branch(op: tosa.CondIf, condition: Value, *inputs: Value) -> Sequence[Value]:
    def run(region: Region) -> list[Value]:
        return _like(op, _applied(op, region, op.inputs), op.results)

    return scf.if_(
        scalar_in(condition).value, lambda: run(op.then_graph), lambda: run(op.else_graph)
    )


def lower_loop(op: tosa.WhileLoop, *inputs: Value) -> Sequence[Value]:
    carried = op.body_graph.arguments
    return scf.while_(
        _like(op, op.inputs, carried),
        lambda *values: scalar_in(_applied(op, op.cond_graph, values)[0]).value,
        lambda *values: _like(op, _applied(op, op.body_graph, values), carried),
    )


def lower_scatter(op: tosa.Scatter, values: Value, indices: Value, updates: Value) -> Value:
    (batch, count, channels), sizes = shapes.sizes_of(values), shapes.sizes_of(updates)
    rows, picks = shapes.sizes_of(indices)
    box = [1, 1, shapes.same_size(channels, sizes[2])]

    def row(n: Value, start: Value) -> Sequence[Value]:
        def put(w: Value, whole: Value) -> list[Value]:
            place: list[int | Value] = [n, clamped(tensor.Extract(indices, [n, w]), count), 0]
            return [
                shapes.insert_slice(shapes.extract_slice(updates, [n, w, 0], box), whole, place)
            ]

        return scf.for_(0, shapes.same_size(picks, sizes[1]), 1, [start], put)

    return scf.for_(0, shapes.same_size(batch, rows, sizes[0]), 1, [values], row)[0]


def lower_variable(op: tosa.Variable) -> list[Value]:
    ml_program.Global(op.sym_name, op.tensor_type, True, op.initial_value, "private")
    return []


def lower_read(op: tosa.VariableRead) -> Value:
    return ml_program.GlobalLoad(SymbolRefAttr(op.variable), type=op.type)


def lower_write(op: tosa.VariableWrite, value: Value) -> list[Value]:
    ml_program.GlobalStore(SymbolRefAttr(op.variable), op.input1)
    return []


TO_SCF = lower_branch, lower_loop, lower_scatter
TO_GLOBALS = lower_variable, lower_read, lower_write
