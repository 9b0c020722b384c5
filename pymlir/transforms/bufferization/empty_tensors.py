"""Computing a tensor where it is to end up, instead of in an empty one."""

from __future__ import annotations

from pymlir.dialects import bufferization, scf, tensor
from pymlir.dialects._views import slice_fields
from pymlir.dialects.linalg.base import is_tensor
from pymlir.dialects.tensor.slices import InsertingOp
from pymlir.ir import Operation, Value, before
from pymlir.ir.dominance import Dominance
from pymlir.rewrite import Pass
from pymlir.transforms.bufferization.models import model_of

__all__ = ["EliminateEmptyTensors", "EmptyTensorToAllocTensor", "TensorReuseCarried"]


def _first_write(value: Value) -> tuple[Operation, int] | None:
    """The use of the `tensor.empty` in whose buffer `value` would be computed."""
    while value.op is not None and (model := model_of(value.op)) is not None:
        op = value.op
        uses = {n: model.tensor_use(n) for n, each in enumerate(op.operands) if is_tensor(each)}
        numbers = [n for n, use in uses.items() if use.result == value.number and use.writes]
        if not numbers:
            break
        if isinstance(value := op.operands[numbers[0]], tensor.Empty):
            return op, numbers[0]
    return None


def _redirect(op: Operation, number: int, destination: Value) -> None:
    old = op.operands[number]
    op.set_operand(number, destination)
    if old.op is not None and not old.has_uses:
        old.op.erase()


class EliminateEmptyTensors(Pass, name="eliminate-empty-tensors"):
    """Compute what is inserted into a tensor in a slice of that tensor, which saves the copy."""

    def run(self, root: Operation) -> None:
        dominance = Dominance()
        for op in root.walk():
            if not isinstance(op, InsertingOp | bufferization.MaterializeInDestination):
                continue
            if (found := _first_write(op.source)) is None:
                continue
            if all(dominance.is_available(each, found[0]) for each in op.operands[1:]):
                with before(found[0]):
                    if (destination := _destination(op)) is not None:
                        _redirect(*found, destination)


def _destination(op: InsertingOp | bufferization.MaterializeInDestination) -> Value | None:
    type = op.source.type
    if isinstance(op, InsertingOp):
        fields = slice_fields(op.mixed_offsets, op.mixed_sizes, op.mixed_strides)
        return tensor.ExtractSlice(op.dest, *fields, type=type)
    if op.results:
        return op.dest if op.dest.type is type else None
    if not op.restrict:
        return None
    op.restrict = False  # It moves to the tensor.
    return bufferization.ToTensor(op.dest, True, True, type=type)


class TensorReuseCarried(Pass, name="tensor-reuse-carried"):
    """Compute a loop's next tensor in the one that it carries, unless that is still to be read."""

    def run(self, root: Operation) -> None:
        for loop in root.walk():
            if isinstance(loop, scf.For):
                carried = dict(enumerate(loop.carried))
            elif isinstance(loop, scf.While):
                pairs = zip(loop.condition_op.values, loop.after.arguments, strict=True)
                carried = {old.number: new for old, new in pairs if old in loop.before.arguments}
            else:
                continue
            for number, current in carried.items():
                found = _first_write(loop.yielded[number])
                if found and getattr(current.type, "is_static", False):
                    model = model_of(found[0])
                    if found[0].block is current.block and not model.tensor_use(found[1]).reads:  # type: ignore[union-attr]
                        _redirect(*found, current)


class EmptyTensorToAllocTensor(Pass, name="empty-tensor-to-alloc-tensor"):
    """Make each `tensor.empty` a `bufferization.alloc_tensor`."""

    def run(self, root: Operation) -> None:
        for op in root.walk(tensor.Empty):
            with before(op):
                op.replace_with(bufferization.AllocTensor(op.dynamic_sizes, type=op.type))
