"""Tensors at the boundaries of functions: their memref types, and what calls do to them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pymlir.analysis.arguments import TENSOR
from pymlir.dialects import func, memref, tensor
from pymlir.dialects.bufferization import always_casts
from pymlir.dialects.linalg.base import is_tensor
from pymlir.ir import (
    FALSE,
    UNIT,
    AffineMap,
    MemRefType,
    Operation,
    StridedLayout,
    StringAttr,
    Symbols,
    TensorType,
    Type,
    Value,
    insert,
)
from pymlir.ir.symbols import symbol_visibility
from pymlir.ods import FunctionOp
from pymlir.ods.functions import attribute_lists
from pymlir.ods.interfaces import Allocator, Bufferizable, TensorUse
from pymlir.transforms.bufferization import buffers

LAYOUTS = "infer-layout-map", "identity-layout-map", "fully-dynamic-layout-map"


class _Summary(NamedTuple):
    written: set[int]
    returned: dict[int, int]
    """For an argument's number, the result that is its buffer."""


class Boundaries:
    """Functions are recorded callees first. One that is called sooner is sealed.

    A sealed function writes no argument and returns none. So are the public ones, if `managed`.
    """

    def __init__(self, is_enabled: bool, layout: str, managed: bool) -> None:
        self.is_enabled, self.layout, self.managed = is_enabled, layout, managed
        self._symbols = Symbols()
        self._summaries: dict[Operation, _Summary] = {}
        self._sealed: set[Operation] = set()
        self._signatures: dict[Operation, tuple[list[Type], list[Type]]] = {}

    def is_root(self, op: Operation) -> bool:
        """Whether it is analysed by itself."""
        return isinstance(op, FunctionOp)

    def converts(self, op: Operation | None) -> bool:
        return self.is_enabled and isinstance(op, func.Func)

    def is_sealed(self, function: Operation) -> bool:
        is_public = symbol_visibility(function) == "public"
        return function in self._sealed or (self.managed and is_public)

    def is_writable(self, argument: Value) -> bool:
        function = argument.block.parent_op if argument.block else None
        if not isinstance(function, func.Func) or not self.is_enabled or self.is_sealed(function):
            return False
        allowed = function.argument_attributes[argument.number].get("bufferization.writable")
        return allowed is not FALSE and isinstance(argument.type, TensorType)

    def record(self, function: Operation, written: set[int], returned: dict[int, int]) -> None:
        self._summaries[function] = _Summary(written, returned)

    def seal_if_called_early(self, function: Operation) -> None:
        """Before its analysis: what it calls must have a summary by then."""
        for call in function.walk(func.Call):
            callee = self._symbols.lookup(call, call.callee)
            if callee is not None and callee not in self._summaries:
                self._sealed.add(callee)

    def summary(self, function: func.Func) -> _Summary:
        if function.is_external and function not in self._summaries:
            written = {n for n in range(len(function.input_types)) if _may_write(function, n)}
            self.record(function, written, {})
        return self._summaries.get(function) or _Summary(set(), {})

    def call_model(self, op: Operation) -> Bufferizable | None:
        if not self.is_enabled or not isinstance(op, func.Call):
            return None
        callee = self._symbols.lookup(op, op.callee)
        assert isinstance(callee, func.Func)
        return _Call(op, self.summary(callee), *self.signature(callee))

    def signature(self, function: func.Func) -> tuple[list[Type], list[Type]]:
        """With memrefs for its tensors."""
        if function not in self._signatures:
            if function.is_external and any(map(buffers.is_tensor_type, function.output_types)):
                raise function.error(
                    "has no body, so the tensor that it returns has no known owner"
                )
            inputs = []
            for type, given in zip(function.input_types, function.argument_attributes, strict=True):
                type = buffers.buffer_type(type, any_layout=self.layout != "identity-layout-map")
                layout = given.get("bufferization.buffer_layout")
                if isinstance(layout, AffineMap | StridedLayout) and isinstance(type, MemRefType):
                    type = type.with_(layout=layout)
                inputs.append(type)
            is_dynamic = self.layout == "fully-dynamic-layout-map"
            outputs = [
                buffers.buffer_type(each, None, is_dynamic) for each in function.output_types
            ]
            for argument, result in self.summary(function).returned.items():
                if function.input_types[argument] is function.output_types[result]:
                    outputs[result] = inputs[argument]
            self._signatures[function] = inputs, outputs
        return self._signatures[function]

    def retype(self, function: func.Func) -> None:
        """Change the signature alone."""
        lists = []
        for types, given in (
            (function.input_types, function.argument_attributes),
            (function.output_types, function.result_attributes),
        ):
            marks = [
                {TENSOR: UNIT} if self.managed and buffers.is_tensor_type(t) else {} for t in types
            ]
            kept = [
                {k: v for k, v in each.items() if not k.startswith("bufferization.")}
                for each in given
            ]
            lists.append([old | new for old, new in zip(kept, marks, strict=True)])
        function.set_signature(*self.signature(function))
        function.arg_attrs = function.res_attrs = None
        function.attributes = {**function.attributes, **attribute_lists(*lists)}


def _may_write(declaration: func.Func, number: int) -> bool:
    access = declaration.argument_attributes[number].get("bufferization.access")
    return not isinstance(access, StringAttr) or "write" in access.value


class _Call(Bufferizable):
    __slots__ = ("inputs", "op", "outputs", "summary")

    def __init__(self, op: func.Call, summary: _Summary, inputs: list[Type], outputs: list[Type]):
        self.op, self.summary, self.inputs, self.outputs = op, summary, inputs, outputs

    def tensor_use(self, number: int) -> TensorUse:
        # A tensor of unknown rank cannot be copied; the functions that take one print it.
        given = self.op.operands[number]
        is_ranked = isinstance(
            (given.source if isinstance(given, tensor.Cast) else given).type, TensorType
        )
        return TensorUse(
            True, is_ranked and number in self.summary.written, self.summary.returned.get(number)
        )

    def bufferize(self, operands: Sequence[Value], allocate: Allocator) -> Sequence[Value]:
        op, passed = self.op, list(operands)
        for number, type in enumerate(self.inputs):
            if is_tensor(op.operands[number]):
                passed[number] = buffers.coerce(operands[number], type, allocate)
        results = list(insert(op.create(passed, self.outputs, op.attributes, site=op.site)).results)
        for number, result in self.summary.returned.items():
            given = operands[number]
            if self.tensor_use(number).writes and not always_casts(given.type, self.inputs[number]):
                memref.Copy(passed[number], given)
            results[result] = buffers.with_shape_of(given, op.results[result].type)
        return results
