"""Lowers loads, stores, atomics and hints."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import combinations

from pymlir.conversion.finalize_memref_to_llvm.common import descriptor, open_block
from pymlir.conversion.to_llvm import element_address, llvm_types
from pymlir.dialects import llvm, memref
from pymlir.dialects._structured import inline_body
from pymlir.dialects.memref.access import ORDERING, SYNCSCOPE
from pymlir.ir import IntegerType, Operation, Type, Value, at_end, bit_width, i1, i32
from pymlir.rewrite import Converted, lowering
from pymlir.transforms.core.block_splitting import split_off_head

_Indexed = memref.Load | memref.Store | memref.AtomicRMW | memref.GenericAtomicRMW | memref.Prefetch

_ATOMICS = {
    "addf": "fadd", "addi": "add", "andi": "_and", "assign": "xchg", "maximumf": "fmaximum",
    "maxnumf": "fmax", "maxs": "max", "maxu": "umax", "minimumf": "fminimum", "minnumf": "fmin",
    "mins": "min", "minu": "umin", "ori": "_or", "xori": "_xor",
}  # fmt: skip


def _ordering(op: Operation) -> str:
    return getattr(op.attributes.get(ORDERING), "value", "acq_rel")


def _scope(op: Operation) -> str | None:
    return getattr(op.attributes.get(SYNCSCOPE), "value", None)


def _address(op: _Indexed, new: Converted) -> Value:
    in_bounds = not isinstance(op, memref.Prefetch)
    return element_address(
        llvm_types(new), op.memref.type, new(op.memref), new(op.indices), in_bounds
    )


@lowering
def lower_load(op: memref.Load, new: Converted) -> Value:
    address, type = _address(op, new), new(op.type)
    return llvm.Load(address, type=type, alignment=op.alignment, nontemporal=op.nontemporal)


@lowering
def lower_store(op: memref.Store, new: Converted) -> Operation:
    address = _address(op, new)
    return llvm.Store(new(op.value), address, alignment=op.alignment, nontemporal=op.nontemporal)


@lowering
def lower_prefetch(op: memref.Prefetch, new: Converted) -> Sequence[Value]:
    llvm.intrinsic("prefetch")(_address(op, new), int(op.is_write), op.locality, int(op.is_data))
    return []


def _bitcast(value: Value, type: Type) -> Value:
    return value if value.type is type else llvm.Bitcast(value, type=type)


def _exchange_until_done(
    op: memref.AtomicRMW | memref.GenericAtomicRMW, new: Converted, update: Callable[[Value], Value]
) -> Value:
    """Build a compare-and-exchange loop that stores `update(old)`. Gives the value that it saw."""
    type, address = new(op.type), _address(op, new)
    bits = IntegerType(bit_width(type))
    first, head = llvm.Load(address, type=bits), open_block(op)
    retry, rest = split_off_head(op), op.block
    assert rest is not None
    expected = retry.add_argument(bits, op.site)
    with at_end(head):
        llvm.Br(retry, [first])
    with at_end(retry):
        llvm.Br(rest)
    old = _bitcast(expected, type)
    outcome = llvm.AtomicCmpXchg(
        address,
        expected,
        _bitcast(update(old), bits),
        _ordering(op),
        "monotonic",
        syncscope=_scope(op),
    )
    seen, succeeded = llvm.ExtractValue(outcome, [0]), llvm.ExtractValue(outcome, [1])
    with at_end(split_off_head(op)):
        llvm.CondBr(succeeded, rest, retry, (), [seen])
    return old


@lowering
def lower_atomic(op: memref.AtomicRMW, new: Converted) -> Value:
    value = new(op.value)
    if op.kind in _ATOMICS:
        return llvm.AtomicRMW(
            _ATOMICS[op.kind], _address(op, new), value, _ordering(op), syncscope=_scope(op)
        )
    multiply = llvm.FMul if op.kind == "mulf" else llvm.Mul
    return _exchange_until_done(op, new, lambda old: multiply(old, value))


@lowering
def lower_generic_atomic(op: memref.GenericAtomicRMW, new: Converted) -> Value:
    def update(old: Value) -> Value:
        return new(inline_body(op.body, op, [new.cast(old, op.type)])[0])

    return _exchange_until_done(op, new, update)


def _assume(tag: str, *operands: Value) -> None:
    llvm.intrinsic("assume")(llvm.Constant(1, i1), [operands], [tag])


@lowering
def lower_assume_alignment(op: memref.AssumeAlignment, new: Converted) -> Value:
    buffer = descriptor(new, op.memref)
    _assume("align", buffer.data(), llvm.Constant(op.alignment, i32))
    return buffer.value


@lowering
def lower_distinct_objects(op: memref.DistinctObjects, new: Converted) -> Sequence[Value]:
    buffers = [descriptor(new, each) for each in op.memrefs]
    for pair in combinations([each.aligned() for each in buffers], 2):
        _assume("separate_storage", *pair)
    return [each.value for each in buffers]
