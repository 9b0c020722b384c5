"""Rewrites on tensors that leave bufferization fewer ops to know, and fewer copies to make."""

from __future__ import annotations

from typing import Any

from pymlir.dialects import arith, bufferization, linalg, memref, scf, tensor
from pymlir.dialects.linalg.base import is_tensor
from pymlir.dialects.scf.canonical.passed_values import (
    drop_unused_receivers,
    forward_sole_origin,
    retyped,
)
from pymlir.dialects.tensor.slices import InsertingOp
from pymlir.ir import (
    UNIT,
    DenseElementsAttr,
    FloatType,
    Operation,
    TensorType,
    Value,
    after,
    before,
    insert,
)
from pymlir.ods import LoopOp, SignlessIntegerOrIndex
from pymlir.transforms.bufferization import buffers
from pymlir.transforms.bufferization.models import model_of
from pymlir.transforms.tensor.decomposition import decompose


def prepare(root: Operation, managed: bool) -> None:
    decompose(root)
    for op in root.walk(post_order=True):
        if op.dialect_name == "ml_program":
            _lower_global(op)
        elif isinstance(op, bufferization.ToTensor) and not op.restrict:
            _take_snapshot(op)
        elif isinstance(op, bufferization.DeallocTensor) and managed:
            op.erase()
        elif op.name == "vector.mask" and any(
            is_tensor(v) for each in op.walk() for v in each.operands
        ):
            _unmask(op)
        elif isinstance(op, arith.Constant) and managed:
            _fill_splat(op)
        elif isinstance(op, scf.For | scf.While) and any(map(is_tensor, op.operands)):
            _drop_invariants(op)
    for loop in root.walk(scf.While) if managed else ():
        _pass_on_tested(loop)
    for kind in (linalg.Fill, tensor.Empty):
        for op in root.walk(kind):
            if isinstance(op, tensor.Empty) or isinstance(op.operands[-1], tensor.Empty):
                _repeat_for_writers(op)


def _drop_invariants(loop: Operation) -> None:
    """A loop would need its own copy of a tensor that it merely passes round."""
    with before(loop):
        forward_sole_origin(loop)
        drop_unused_receivers(loop)


def _pass_on_tested(loop: scf.While) -> None:
    """A tensor that only the test reads keeps its buffer if the body gets it too, to fill anew."""
    test, given = loop.condition_op, loop.before.arguments
    static = [each for each in given if is_tensor(each) and getattr(each.type, "is_static", False)]
    missing = [each for each in static if each not in test.values]
    if missing and all(each in given for each in test.values):
        test.operands = [*test.operands, *missing]
        for each in missing:
            loop.after.entry.add_argument(each.type)
        with before(loop):
            twin = retyped(loop, loop.after.entry.argument_types)
        loop.replace_with(twin.results[: len(loop.results)])


def _unmask(op: Operation) -> None:
    """Its region may hold only one op, and so no copy."""
    from pymlir.transforms.vector.masking import dissolve_mask

    with before(op):
        op.replace_with(dissolve_mask.function(op))  # type: ignore[arg-type]


def _take_snapshot(op: bufferization.ToTensor) -> None:
    """Others may write the buffer while the tensor lives."""
    if isinstance(op.type, TensorType):
        with after(op):
            copy = bufferization.AllocTensor(copy=op, type=op.type)
        op.replace_all_uses_with(copy, but=[copy])


def _fill_splat(op: arith.Constant) -> None:
    """Its elements would all be stored in the program."""
    value, type = op.value, op.type
    if isinstance(type, TensorType) and isinstance(value, DenseElementsAttr) and value.is_splat:
        if isinstance(type.element, FloatType) or SignlessIntegerOrIndex.accepts(type.element):
            with before(op):
                op.replace_with(
                    linalg.Fill(
                        [arith.Constant(value.element())], [tensor.Empty(type=type)]
                    ).results
                )


def _lower_global(op: Any) -> None:
    with before(op):
        if op.name == "ml_program.global" and isinstance(op.value_type, TensorType):
            type: Any = buffers.buffer_type(op.value_type)
            memref.Global(
                op.sym_name,
                type,
                op.value or UNIT,
                not op.is_mutable,
                sym_visibility=op.sym_visibility,
            )
            op.erase()
        elif op.name == "ml_program.global_store" and is_tensor(op.value):
            held = memref.GetGlobal(op.symbol.leaf, type=buffers.buffer_type(op.value.type))
            bufferization.MaterializeInDestination(op.value, held, writable=True)
            op.erase()
        elif op.name in ("ml_program.global_load", "ml_program.global_load_const") and is_tensor(
            op
        ):
            held = memref.GetGlobal(op.symbol.leaf, type=buffers.buffer_type(op.type))
            loaded = bufferization.ToTensor(held, restrict=True, type=op.type)
            op.replace_with(loaded)
            if op.name == "ml_program.global_load":
                _take_snapshot(loaded)


def _repeat_for_writers(op: Operation) -> None:
    """Build an empty or filled tensor anew just before each op that writes it.

    That is cheaper than a copy, and the buffer lives no longer than it must.
    """
    value: Value = op.results[0]
    is_sliced = any(isinstance(user, tensor.ExtractSlice) for user in value.users)
    for user, number in list(value.uses()):
        model = model_of(user)
        writes = isinstance(user, LoopOp) or (model and model.tensor_use(number).writes)
        if writes and not (is_sliced and isinstance(user, InsertingOp)) and op.next_op is not user:
            with before(user):
                user.set_operand(number, insert(op.clone()).results[0])
    if not value.has_uses:
        op.erase()
