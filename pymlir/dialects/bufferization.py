"""The bufferization dialect: the seams between tensors and memrefs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from pymlir.dialects import memref, tensor
from pymlir.dialects._views import sizes_agree
from pymlir.dialects.memref.base import AnyMemRef
from pymlir.dialects.memref.casts import can_cast
from pymlir.dialects.tensor.base import AnyTensor, type_of, verify_dynamic_sizes
from pymlir.ir import (
    Attribute,
    Folded,
    MemRefType,
    ShapedType,
    TensorType,
    Type,
    UnrankedMemRefType,
    Value,
    constant_int,
    i1,
    index,
)
from pymlir.ods import (
    AllElementTypesMatch,
    Allocates,
    AnyAttr,
    Dialect,
    Effect,
    Op,
    OpValue,
    Pure,
    Reads,
    SameOperandsAndResultElementType,
    Writes,
    attr,
    flag,
    operand,
    optional,
    optional_result,
    result,
    variadic,
    variadic_result,
)
from pymlir.rewrite.patterns import canonical
from pymlir.syntax import Parser, Printer

__all__ = [
    "AllocTensor",
    "Clone",
    "Dealloc",
    "DeallocTensor",
    "MaterializeInDestination",
    "ToBuffer",
    "ToTensor",
    "dialect",
]

dialect = Dialect("bufferization", "The seams between tensors and memrefs.")


class AllocTensor(OpValue, name="bufferization.alloc_tensor"):
    """A tensor in a buffer of its own. Its elements are those of `copy`, or else undefined."""

    dynamic_sizes: Sequence[Value] = variadic(index, default=())
    copy: Value | None = optional(AnyTensor, default=None)
    size_hint: Value | None = optional(index, default=None)
    memory_space: Attribute | None = attr(AnyAttr, default=None)
    output = result(TensorType)

    def effects(self) -> list[Effect]:
        return [Effect("allocate", self)]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        sizes, copy, hint = parser.resolve_all(parser.operands("("), index), [], None
        if parser.accept("copy"):
            copy = parser.operands("(")
        if parser.accept("size_hint"):
            parser.expect("=")
            hint = parser.resolve(parser.operand(), index)
        attributes, type = parser.attr_dict(), parser.colon_type()
        source = parser.resolve_all(copy, [type])[0] if copy else None
        return cls(sizes, source, hint, attributes=attributes, type=type)

    def print(self, printer: Printer) -> str:
        text = f"({printer.values(self.dynamic_sizes)})"
        text += f" copy({printer.value(self.copy)})" if self.copy else ""
        text += f" size_hint={printer.value(self.size_hint)}" if self.size_hint else ""
        text += printer.attr_dict(self.attributes, ["operandSegmentSizes"])
        return f"{text} : {printer.type(self.type)}"

    def verify_types(self) -> None:
        if self.copy is None:
            verify_dynamic_sizes(self, self.dynamic_sizes)
        elif self.dynamic_sizes:
            raise self.error("dynamic sizes not needed when copying a tensor")
        elif self.copy.type is not self.type:
            raise self.error("expected that `copy` and return type match")


class DeallocTensor(Op, name="bufferization.dealloc_tensor"):
    """Frees the buffer of a tensor."""

    format = "$tensor attr-dict `:` type($tensor)"

    tensor: Value = operand(AnyTensor)


class MaterializeInDestination(Op, name="bufferization.materialize_in_destination"):
    """Puts the elements of `source` in the buffer of `dest`, a tensor or a `writable` memref."""

    traits = [AllElementTypesMatch("source", "dest")]
    format = """
        $source `in` (`restrict` $restrict^)? (`writable` $writable^)? $dest
        attr-dict `:` functional-type(operands, results)
    """

    source: Value = operand(AnyTensor)
    dest: Value = operand(AnyTensor | AnyMemRef)
    restrict: bool = flag(default=False)
    writable: bool = flag(default=False)
    output = optional_result(AnyTensor)

    def infer_result_types(self) -> Sequence[Type]:
        return [self.dest.type] if AnyTensor.accepts(self.dest.type) else []

    def effects(self) -> list[Effect]:
        return [] if self.results else [Effect("write", self.dest)]

    def verify_types(self) -> None:
        source, dest = self.operand_types
        if self.restrict and self.results:
            raise self.error("'restrict' is valid only for memref destinations")
        if self.writable == bool(self.results):
            raise self.error("'writable' must be given if and only if the destination is a memref")
        shapes = [each.shape for each in (source, dest) if isinstance(each, ShapedType)]
        if len(shapes) == 1 or (shapes and not sizes_agree(*shapes)):
            raise self.error("source/destination shapes are incompatible")


class _Boundary(OpValue):
    """Between a tensor and a buffer of the same shape and elements."""

    traits = [SameOperandsAndResultElementType]

    def verify_types(self) -> None:
        source, result = [getattr(each, "shape", ()) for each in (*self.operand_types, self.type)]
        if source != result:
            raise self.error("shapes do not match")


class ToTensor(_Boundary, name="bufferization.to_tensor"):
    """The elements of a buffer, as a tensor.

    With `restrict` no other tensor comes from this memory, and with `writable` it may be written.
    """

    traits = [Reads("buffer")]
    format = """
        $buffer (`restrict` $restrict^)? (`writable` $writable^)? attr-dict
        `:` type($buffer) `to` type($output)
    """

    buffer: Value = operand(AnyMemRef)
    restrict: bool = flag(default=False)
    writable: bool = flag(default=False)
    output = result(AnyTensor)

    def fold(self) -> Folded:
        # An op between the two might write the buffer.
        source = self.buffer
        is_fresh = isinstance(source, ToBuffer) and source.next_op is self
        return source.tensor if is_fresh and source.tensor.type is self.type else None  # type: ignore[attr-defined]


class ToBuffer(_Boundary, name="bufferization.to_buffer"):
    """The buffer that holds a tensor. With `read_only`, nothing writes it."""

    traits = [Pure]
    format = "$tensor (`read_only` $read_only^)? attr-dict `:` type($tensor) `to` type($output)"

    tensor: Value = operand(AnyTensor)
    read_only: bool = flag(default=False)
    output = result(AnyMemRef)

    def fold(self) -> Folded:
        source = self.tensor
        is_same = isinstance(source, ToTensor) and source.buffer.type is self.type
        return source.buffer if is_same else None  # type: ignore[attr-defined]


class Clone(OpValue, name="bufferization.clone"):
    """A new buffer with the same elements. Neither is written afterwards."""

    traits = [Reads("input"), Writes("output"), Allocates("output")]
    format = "$input attr-dict `:` type($input) `to` type($output)"

    input: Value = operand(AnyMemRef)
    output = result(AnyMemRef)


class Dealloc(Op, name="bufferization.dealloc"):
    """Frees, once, each memref whose condition holds and whose memory is not `retained`.

    Gives, for each retained memref, whether it took over a buffer whose condition holds.
    """

    format = """
        (` ` `` `(` $memrefs^ `:` type($memrefs) `)` `if` ` ` `(` $conditions `)`)?
        (`retain` ` ` `(` $retained^ `:` type($retained) `)`)? attr-dict
    """

    memrefs: Sequence[Value] = variadic(AnyMemRef, default=())
    conditions: Sequence[Value] = variadic(i1, default=())
    retained: Sequence[Value] = variadic(AnyMemRef, default=())
    updated_conditions = variadic_result(i1)

    def infer_result_types(self) -> Sequence[Type]:
        return [i1] * len(self.retained)

    def verify_types(self) -> None:
        if len(self.memrefs) != len(self.conditions):
            raise self.error("must have the same number of conditions as memrefs to deallocate")


def always_casts(source: Type, target: Type) -> bool:
    """Whether `memref.cast` holds for every buffer of the first type whose sizes fit."""
    if not can_cast(source, target):
        return False
    if isinstance(source, UnrankedMemRefType) or isinstance(target, UnrankedMemRefType):
        return True
    assert isinstance(source, MemRefType) and isinstance(target, MemRefType)
    if source.layout is target.layout:
        return True
    have, want = source.strided, target.strided
    assert have is not None and want is not None
    pairs = zip((have.offset, *have.strides), (want.offset, *want.strides), strict=True)
    is_known = all(wanted in (None, found) for found, wanted in pairs)
    return is_known and (target.layout is not None or None not in want.strides)


@canonical
def buffer_of_tensor_of_buffer(op: ToBuffer) -> Value | None:
    source = op.tensor
    if isinstance(source, ToTensor) and always_casts(source.buffer.type, op.type):
        return memref.Cast(source.buffer, type=op.type)
    return None


@canonical
def size_of_seam(op: tensor.Dim | memref.Dim) -> Value | None:
    source = op.source
    if isinstance(source, ToTensor):
        return memref.Dim(source.buffer, op.index)
    if isinstance(source, ToBuffer):
        return tensor.Dim(source.tensor, op.index)
    if not isinstance(source, AllocTensor) or not isinstance(op, tensor.Dim):
        return None
    if source.copy is not None:
        return tensor.Dim(source.copy, op.index)
    shape = type_of(source).shape
    is_dynamic = op.dimension is not None and shape[op.dimension] is None
    return source.dynamic_sizes[shape[: op.dimension].count(None)] if is_dynamic else None


@canonical
def load_of_tensor(op: memref.Load) -> Value | None:
    source = op.memref
    is_constant = isinstance(source, ToBuffer) and (source.read_only or source.has_one_use)
    return tensor.Extract(source.tensor, op.indices) if is_constant else None  # type: ignore[attr-defined]


@canonical
def allocate_static_tensor(op: AllocTensor) -> Value | None:
    if all(constant_int(size) is None or constant_int(size) < 0 for size in op.dynamic_sizes):  # type: ignore[operator]
        return None
    given, shape, sizes = iter(op.dynamic_sizes), list(type_of(op).shape), []
    for dim in [dim for dim, size in enumerate(shape) if size is None]:
        size = next(given)
        if (known := constant_int(size)) is None or known < 0:
            sizes.append(size)
        else:
            shape[dim] = known
    type = type_of(op).with_(shape=tuple(shape))
    return tensor.Cast(
        AllocTensor(sizes, None, op.size_hint, op.memory_space, type=type), type=op.type
    )


@canonical
def drop_what_is_never_freed(op: Dealloc) -> Dealloc | Sequence[Value] | None:
    from pymlir.dialects import arith

    kept = [
        pair for pair in zip(op.memrefs, op.conditions, strict=True) if constant_int(pair[1]) != 0
    ]
    if not kept:
        return [arith.Constant(0, i1) for _ in op.results]
    if len(kept) == len(op.memrefs):
        return None
    return Dealloc([each for each, _ in kept], [each for _, each in kept], op.retained)
