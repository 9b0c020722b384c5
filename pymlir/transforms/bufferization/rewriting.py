"""Replacing tensors by buffers, once every write may be in place.

Each new buffer stands behind a `to_tensor` until the ops that use it have their turn.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from pymlir.analysis.arguments import TENSOR
from pymlir.dialects import arith, bufferization, func, linalg, memref, scf, tensor
from pymlir.dialects.linalg.base import is_tensor
from pymlir.dialects.memref.base import any_memref
from pymlir.ir import (
    UNIT,
    Attribute,
    ElementsAttr,
    MemRefType,
    Operation,
    Region,
    StridedLayout,
    Symbols,
    TensorType,
    Type,
    Value,
    after,
    at_start,
    before,
    detached,
    insert,
)
from pymlir.ir.shaped import shape_text
from pymlir.ir.symbols import nearest_symbol_table
from pymlir.ods import BranchOp, LoopOp, OwnsBuffers, RegionBranchOp
from pymlir.transforms.bufferization import buffers
from pymlir.transforms.bufferization.boundaries import Boundaries
from pymlir.transforms.bufferization.in_place import (
    blocks_in_order,
    edges_from,
    exits_of,
    is_choice,
)
from pymlir.transforms.bufferization.models import model_of


def _common_type(types: Sequence[Type]) -> Type:
    """The one that knows most, of those to which all can be cast."""
    first = types[0]
    if len(set(types)) == 1 or not isinstance(first, MemRefType):
        return first
    layouts = [each.strided for each in types]  # type: ignore[attr-defined]
    numbers = zip(*[(each.offset, *each.strides) for each in layouts], strict=True)
    offset, *strides = [each[0] if len(set(each)) == 1 else None for each in numbers]
    common: Type = first.with_(layout=StridedLayout(tuple(strides), offset))
    return common


class Rewriter:
    def __init__(
        self,
        boundaries: Boundaries,
        fixed: Collection[Value],
        alignment: int,
        unknown_layouts: bool,
        encoding_is_space: bool,
    ) -> None:
        self.boundaries, self.fixed, self.alignment = boundaries, fixed, alignment
        self.unknown_layouts, self.encoding_is_space = unknown_layouts, encoding_is_space
        self.left: list[Operation] = []
        """The ops on tensors that it could not rewrite."""
        self._seams: list[bufferization.ToTensor] = []
        self._symbols = Symbols()
        self._in_kernel = False
        self._constants: dict[tuple[Operation, Attribute], str] = {}

    def run(self, root: Operation) -> None:
        self._visit(root)
        for seam in self._seams:
            if not seam.is_erased and not seam.has_uses:
                source = seam.buffer
                seam.erase()
                if isinstance(source, memref.Alloc | memref.GetGlobal) and not source.has_uses:
                    source.erase()

    def allocate(self, type: Type, dynamic_sizes: Sequence[Value] = ()) -> Value:
        space = type.encoding if self.encoding_is_space and isinstance(type, TensorType) else None
        if self._in_kernel and not dynamic_sizes:
            return memref.Alloca(type=buffers.buffer_type(type, space))
        return memref.Alloc(
            dynamic_sizes,
            alignment=self.alignment or None,
            attributes={TENSOR: UNIT} if self.boundaries.managed else {},
            type=buffers.buffer_type(type, space),
        )

    def _buffer(self, value: Value) -> Value:
        if isinstance(value, bufferization.ToTensor):
            return buffers.with_shape_of(value.buffer, value.type)
        if not is_tensor(value):
            return value
        type = buffers.buffer_type(value.type, any_layout=self.unknown_layouts)
        return bufferization.ToBuffer(value, True, type=type)

    def _stand_in(self, value: Value, buffer: Value, type: Type) -> None:
        """Give the uses of `value` a tensor of this type that lies in `buffer`."""
        seam = bufferization.ToTensor(buffer, restrict=True, type=type)
        value.replace_all_uses_with(seam, but=[seam])
        self._seams.append(seam)

    def _receive(self, value: Value, type: Type, known: Value | None = None) -> None:
        """Make a block's argument or an op's result a memref. It may be `known` already."""
        assert value.block is not None
        old, value.type = value.type, type
        with after(value.op) if value.op else at_start(value.block, value.site):
            self._stand_in(value, known or value, old)

    def _pass(self, op: Operation, number: int, type: Type) -> None:
        with before(op):
            op.set_operand(
                number, buffers.coerce(self._buffer(op.operands[number]), type, self.allocate)
            )

    def _replace(self, op: Operation, values: Sequence[Value]) -> None:
        for old, new in zip(op.results, values, strict=True):
            if is_tensor(old):
                self._stand_in(old, new, old.type)
            else:
                old.replace_all_uses_with(new)
        op.erase()

    def _visit_region(self, region: Region) -> None:
        blocks = [(block, block.ops) for block in blocks_in_order(region)]
        for block, _ in blocks[1:]:
            if all(isinstance(branch, BranchOp) for branch in block.branches):
                for each in filter(is_tensor, block.arguments):
                    self._receive(each, buffers.buffer_type(each.type))
        for _, ops in blocks:
            for op in ops:
                self._visit(op)

    def _visit(self, op: Operation) -> None:
        if self.boundaries.converts(op):
            return self._visit_function(op)  # type: ignore[arg-type]
        if isinstance(op, RegionBranchOp):
            return self._visit_control_flow(op)
        if isinstance(op, scf.Forall):
            return self._visit_forall(op)
        in_kernel = self._in_kernel
        self._in_kernel |= self.boundaries.managed and isinstance(op, OwnsBuffers)
        for region in op.regions:
            self._visit_region(region)
        self._in_kernel = in_kernel
        if not any(map(is_tensor, (*op.operands, *op.results))):
            return
        parent = op.parent_op
        if isinstance(op, BranchOp):
            for number, each in enumerate(op.operands):
                if is_tensor(each):
                    self._pass(op, number, buffers.buffer_type(each.type))
        elif op.is_terminator and (isinstance(parent, RegionBranchOp | func.Func)):
            pass
        elif isinstance(op, bufferization.ToTensor):
            self._seams.append(op)
        else:
            with before(parent if isinstance(op, tensor.ParallelInsertSlice) else op):  # type: ignore[arg-type]
                if (values := self._bufferized(op)) is not None:
                    self._replace(op, values)
                elif not isinstance(op, func.Call):
                    self.left.append(op)

    def _bufferized(self, op: Operation) -> Sequence[Value] | None:
        if isinstance(op, arith.Constant):
            return [self._constant(op)] if isinstance(op.value, ElementsAttr) else None
        if is_choice(op):
            condition, *choices = map(self._buffer, op.operands)
            type = _common_type([each.type for each in choices])
            operands = condition, *[buffers.coerce(each, type, self.allocate) for each in choices]
            return insert(op.create(operands, [type], op.attributes, site=op.site)).results
        if isinstance(op, linalg.StructuredOp) and self.boundaries.managed:
            op.set_attribute(TENSOR, UNIT)
        model = self.boundaries.call_model(op) or model_of(op)
        if model is None:
            return None
        return model.bufferize(list(map(self._buffer, op.operands)), self.allocate)

    def _constant(self, op: arith.Constant) -> Value:
        table, type = nearest_symbol_table(op), buffers.buffer_type(op.type)
        assert table is not None and isinstance(type, MemRefType)
        if (table, op.value) not in self._constants:
            name = f"__constant_{shape_text(type.shape) or 'x'}{type.element}"
            with detached(op.site):
                held = memref.Global(
                    name, type, op.value, True, self.alignment or None, sym_visibility="private"
                )
            first = table.regions[0].entry.first_op
            self._constants[table, op.value] = self._symbols.insert(table, held, first)
        return memref.GetGlobal(self._constants[table, op.value], type=type)

    def _visit_function(self, function: func.Func) -> None:
        inputs, outputs = self.boundaries.signature(function)
        self.boundaries.retype(function)
        for argument in reversed(list(filter(is_tensor, function.body.arguments))):
            self._receive(argument, inputs[argument.number])
        self._visit_region(function.body)
        for end in exits_of(function):
            for number, each in enumerate(end.operands):
                if is_tensor(each):
                    self._pass(end, number, outputs[number])

    def _visit_forall(self, op: scf.Forall) -> None:
        with before(op):
            shared = list(map(self._buffer, op.shared))
            for each, buffer in zip(op.shared_arguments, shared, strict=True):
                self._stand_in(each, buffer, each.type)
        op.body.entry.erase_arguments([each.number for each in op.shared_arguments])
        self._visit_region(op.body)
        if shared:
            with before(op):
                op.shared = ()
                insert(op.create(op.operands, (), op.attributes, op.regions, site=op.site))
                self._replace(op, shared)

    def _visit_control_flow(self, op: Any) -> None:
        """The receivers of each edge get one type, and the buffer itself where it is always one."""
        senders: dict[Value, list[tuple[Operation, int]]] = defaultdict(list)
        for source in (op, *exits_of(op)):
            for _, passed, receivers in edges_from(op, source):
                for number, each in enumerate(receivers, len(source.operands) - len(passed)):
                    if is_tensor(each):
                        senders[each].append((source, number))
        decided: dict[tuple[Operation, int], tuple[Type, Value | None]] = {}

        def receive(value: Value) -> None:
            slots = senders[value]
            if slots[0] not in decided:
                decided.update(dict.fromkeys(slots, self._decide(op, value, slots)))
            self._receive(value, *decided[slots[0]])

        for region in op.regions:
            for each in [each for each in region.arguments if each in senders]:
                receive(each)
            self._visit_region(region)
        for each in [each for each in op.results if each in senders]:
            receive(each)
        for (source, number), (type, known) in decided.items():
            if known is None:
                self._pass(source, number, type)
            else:
                source.set_operand(number, known)

    def _decide(
        self, op: Operation, receiver: Value, slots: list[tuple[Operation, int]]
    ) -> tuple[Type, Value | None]:
        is_carried = isinstance(op, LoopOp) and slots[0][0] is op
        arriving = []
        for source, number in slots[:1] if is_carried else slots:
            with before(source):
                arriving.append(self._buffer(source.operands[number]))
        first = arriving[0]
        if is_carried and receiver not in self.fixed:
            return buffers.buffer_type(receiver.type, any_memref(first.type).memory_space), None
        is_known = len(set(arriving)) == 1 and not op.contains(first)
        return _common_type([each.type for each in arriving]), first if is_known else None
