"""Which values may be the dimensions and symbols of an affine map.

A symbol is fixed for one run of the closest `AffineScope` op. A dimension may also vary with the
affine loops inside that scope.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pymlir.dialects import memref
from pymlir.dialects.memref.metadata import dynamic_size
from pymlir.ir import MemRefType, Operation, Region, Value, constant_int, index
from pymlir.ods import AffineScope, CallOp, FunctionOp, IsolatedFromAbove, is_effect_free
from pymlir.ods.interfaces import InliningLimit

if TYPE_CHECKING:
    from pymlir.dialects.affine.composition import Applied

_KEEP_DIMS = ("affine.apply", "affine.delinearize_index", "affine.linearize_index")
_SIZE_QUERIES = ("memref.dim", "tensor.dim")


def _owner(value: Value) -> Operation | None:
    return value.block.parent_op if value.block is not None else None


def _is_top_level(value: Value) -> bool:
    owner = _owner(value)
    return owner is not None and owner.has(AffineScope)


def _is_induction_variable(value: Value) -> bool:
    owner = _owner(value)
    if value.op is not None or owner is None:
        return False
    return owner.name == "affine.parallel" or (owner.name == "affine.for" and not value.number)


def _size_depends_on(query: Operation) -> Sequence[Value] | None:
    """The values that make the size that a `dim` op asks for a symbol; None if it is not one."""
    source, dim = query.operands[0], constant_int(query.operands[1])
    if _is_top_level(source):
        return ()
    while isinstance(source, memref.Cast):
        source = source.source
    if not isinstance(source, memref.Alloc | memref.View | memref.SubView):
        return None
    assert isinstance(source.type, MemRefType)
    if dim is None or not 0 <= dim < source.type.rank:
        return None
    size = dynamic_size(source, dim) if source.type.shape[dim] is None else None
    return () if size is None else (size,)


class Scope:
    """The affine scope around an op. A `trusting` one takes unregistered ops for scopes."""

    def __init__(self, op: Operation, trusting: bool = False) -> None:
        self.fixed: set[Region | None] = set()
        """The regions whose own values do not change within the scope."""
        for outer in op.ancestors():
            if self.fixed or outer.has(AffineScope) or (trusting and not outer.is_registered):
                self.fixed.add(op.parent_region)
                if outer.has(IsolatedFromAbove):
                    break
            op = outer

    def _is_fixed(self, value: Value) -> bool:
        return value.block is not None and value.block.parent_region in self.fixed

    def is_symbol(self, value: Value) -> bool:
        pending, seen = [value], set()
        while pending:
            value = pending.pop()
            if value.type is not index:
                return False
            if value in seen or self._is_fixed(value):
                continue
            seen.add(value)
            if (op := value.op) is None:
                return False
            if op.name in _SIZE_QUERIES:
                needed = _size_depends_on(op)
            else:
                needed = op.operands if op.is_constant or _is_pure(op) else None
            if needed is None:
                return False
            pending += needed
        return True

    def is_dim(self, value: Value) -> bool:
        pending, seen = [value], set()
        while pending:
            value = pending.pop()
            if value in seen or (value.type is index and self._is_fixed(value)):
                continue
            seen.add(value)
            if value.op is not None and value.op.name in _KEEP_DIMS:
                pending += value.op.operands
            elif not (_is_induction_variable(value) or self.is_symbol(value)):
                return False
        return True


def _is_pure(op: Operation) -> bool:
    return is_effect_free(op) and op.is_speculatable()  # type: ignore[attr-defined]


def is_symbol(value: Value) -> bool:
    """Whether `value` is a symbol in the scope where it is defined."""
    if value.type is index and _is_top_level(value):
        return True
    return value.op is not None and Scope(value.op).is_symbol(value)


def is_dim(value: Value) -> bool:
    """Whether `value` is a dimension in the scope where it is defined."""
    if value.op is not None:
        return Scope(value.op).is_dim(value)
    return value.type is index and (_is_induction_variable(value) or _is_top_level(value))


def check_inputs(op: Operation, inputs: Sequence[Value], num_dims: int) -> None:
    """Refuse the operands of a map unless they are so many dimensions, and then symbols."""
    if not inputs:
        return
    scope = Scope(op, trusting=True)
    if not all(map(scope.is_dim, inputs[:num_dims])):
        raise op.error("operand cannot be used as a dimension id")
    if not all(map(scope.is_symbol, inputs[num_dims:])):
        raise op.error("operand cannot be used as a symbol")


def stay_valid_at(call: Operation, dims: Sequence[Value], symbols: Sequence[Value]) -> bool:
    """Whether these values of a callee are still dimensions and symbols once it is inlined."""
    assert isinstance(call, CallOp)
    if call.parent_op is not None and call.parent_op.has(AffineScope):
        return True
    scope, seen = Scope(call), set()
    pending = [*[(each, False) for each in dims], *[(each, True) for each in symbols]]
    while pending:
        value, as_symbol = entry = pending.pop()
        if entry in seen or _is_induction_variable(value):
            continue
        seen.add(entry)
        if value.op is not None and (value.op.is_constant or value.op.name in _KEEP_DIMS):
            pending += [(each, as_symbol) for each in value.op.operands]
            continue
        is_parameter = value.op is None and value.block is not None and value.block.is_entry
        if not is_parameter or not isinstance(_owner(value), FunctionOp):
            return False
        if not (scope.is_symbol if as_symbol else scope.is_dim)(call.call_arguments[value.number]):
            return False
    return True


class MapUser(InliningLimit):
    """An op whose maps take only valid dimensions and symbols."""

    def map_inputs(self) -> Sequence[Applied]:
        raise NotImplementedError

    def can_inline_at(self, call: Operation) -> bool:
        return all(stay_valid_at(call, each.dims, each.symbols) for each in self.map_inputs())
