"""Memory: allocation, addresses, loads, stores and atomics."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Self

from pymlir.dialects.llvm.attributes import DereferenceableAttr
from pymlir.dialects.llvm.constants import Constant, Undef
from pymlir.dialects.llvm.enums import AtomicOperation, NoWrap, Ordering
from pymlir.dialects.llvm.metadata import Access
from pymlir.dialects.llvm.types import (
    AnyLLVM,
    ArrayType,
    Float,
    Floats,
    Integers,
    Loadable,
    Pointer,
    Pointers,
    PointerType,
    StructType,
    TargetType,
    primitive_bits,
    ptr,
)
from pymlir.ir import (
    Attribute,
    Folded,
    IntegerAttr,
    IntegerType,
    Type,
    Value,
    VectorType,
    constant_int,
    i1,
)
from pymlir.ods import (
    Allocates,
    AllTypesMatch,
    DenseI32ArrayAttr,
    Directive,
    Effect,
    I64Attr,
    Op,
    OpValue,
    Pure,
    SignlessInteger,
    StrAttr,
    TypeAttr,
    TypeFrom,
    attr,
    flag,
    operand,
    result,
    variadic,
)
from pymlir.ods.interfaces import SlotAccess, SlotAllocation
from pymlir.syntax import OperandRef, Parser, Printer

DYNAMIC_INDEX = -(2**31)
_INDEX_LIMIT = 2**28
"""Upstream keeps a constant index in 29 bits."""
_SCOPE = "(`syncscope` `(` $syncscope^ `)`)?"


class Alloca(OpValue, SlotAllocation, name="llvm.alloca"):
    """Room for `size` values on the stack. The result is a `!llvm.ptr` unless `type` is given."""

    traits = [Allocates("res")]

    size: Value = operand(SignlessInteger)
    elem_type: Type = attr(TypeAttr)
    alignment: int | None = attr(I64Attr, default=None)
    inalloca: bool = flag(default=False)
    res = result(Pointer)

    def _construct(self, args: tuple[Any, ...], given: dict[str, Any]) -> None:
        super()._construct(args, given if "result_types" in given else {"type": ptr, **given})

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        inalloca, size = parser.accept("inalloca"), parser.operand()
        parser.expect("x")
        element, attributes = parser.type(), parser.attr_dict()
        parser.expect(":")
        start, signature = parser.position, parser.function_type()
        if (len(signature.inputs), len(signature.results)) != (1, 1):
            raise parser.error("expected a function type with one argument and one result", start)
        if (
            isinstance(alignment := attributes.get("alignment"), IntegerAttr)
            and not alignment.value
        ):
            del attributes["alignment"]
        count, type = parser.resolve(size, signature.inputs[0]), signature.results[0]
        return cls(count, element, inalloca=inalloca, type=type, attributes=attributes)

    def print(self, printer: Printer) -> str:
        shown = ["elem_type", "inalloca"] + ["alignment"] * (not self.alignment)
        return (
            f"{' inalloca' * self.inalloca} {printer.value(self.size)} x "
            f"{printer.type(self.elem_type)}{printer.attr_dict(self.attributes, shown)} : "
            f"{printer.function_type(self.operand_types, self.result_types)}"
        )

    def verify_types(self) -> None:
        if isinstance(self.elem_type, TargetType) and not self.elem_type.is_storable:
            raise self.error("this target extension type cannot be used in alloca")

    def slot_type(self) -> Type | None:
        return self.elem_type if self.block is not None and self.block.is_entry else None

    def initial_value(self, type: Type) -> Value:
        return Undef(type=type)


def _parse_indices(parser: Parser) -> tuple[list[OperandRef], list[int]]:
    refs: list[OperandRef] = []

    def entry() -> int:
        if (ref := parser.optional_operand()) is None:
            return parser.integer(32)
        refs.append(ref)
        return DYNAMIC_INDEX

    return refs, [] if parser.peek("]") else parser.separated(entry)


def _print_indices(printer: Printer, values: Sequence[Value], raw: Sequence[int]) -> str:
    left = iter(values)
    return ", ".join([printer.value(next(left)) if i == DYNAMIC_INDEX else str(i) for i in raw])


Indices = Directive(_parse_indices, _print_indices)


def _split_indices(indices: Sequence[int | Value]) -> tuple[list[Value], list[int]]:
    raw = [DYNAMIC_INDEX if isinstance(each, Value) else each for each in indices]
    return [each for each in indices if isinstance(each, Value)], raw


class GetElementPtr(OpValue, name="llvm.getelementptr"):
    """An address within memory that holds `elem_type`s.

    Built as `GetElementPtr(base, indices, elem_type)`, with integers or values as the indices.
    """

    traits = [Pure]
    format = """
        ($no_wrap^)? $base `[` custom<Indices>($dynamic_indices, $raw_indices) `]` attr-dict
        `:` functional-type(operands, results) `,` $elem_type
    """

    base: Value = operand(Pointers)
    dynamic_indices: Sequence[Value] = variadic(Integers)
    raw_indices: Sequence[int] = attr(DenseI32ArrayAttr, name="rawConstantIndices")
    elem_type: Type = attr(TypeAttr)
    no_wrap: Iterable[str] = attr(NoWrap, default="none", name="noWrapFlags")
    res = result(Pointers)

    def __init__(
        self,
        base: Value,
        indices: Sequence[int | Value],
        elem_type: Type,
        no_wrap: Iterable[str] = "none",
        **keywords: Any,
    ) -> None:
        fitting = [
            each
            if isinstance(each, Value) or abs(each) < _INDEX_LIMIT
            else Constant(each, IntegerType(64))
            for each in indices
        ]
        arguments = base, *_split_indices(fitting), elem_type, no_wrap
        self._construct(arguments, {"type": base.type, **keywords})

    @property
    def indices(self) -> list[int | Value]:
        left = iter(self.dynamic_indices)
        return [next(left) if each == DYNAMIC_INDEX else each for each in self.raw_indices]

    def verify_types(self) -> None:
        if self.raw_indices.count(DYNAMIC_INDEX) != len(self.dynamic_indices):
            raise self.error("expected as many dynamic indices as 'rawConstantIndices' has")
        if self.no_wrap == {"inbounds_flag"}:
            raise self.error("'inbounds_flag' cannot be used directly")
        type = self.elem_type
        for number, index in enumerate(self.raw_indices[1:], 1):
            if isinstance(type, ArrayType | VectorType):
                type = type.element
            elif not isinstance(type, StructType):
                raise self.error(f"type '{type}' cannot be indexed (index #{number})")
            elif index == DYNAMIC_INDEX:
                raise self.error(f"expected index {number} indexing a struct to be constant")
            elif type.is_reference:
                return
            elif not 0 <= index < len(type.body):
                raise self.error(f"index {number} indexing a struct is out of bounds")
            else:
                type = type.body[index]

    def fold(self) -> Folded:
        indices = self.indices
        for position, each in enumerate(indices):
            known = constant_int(each) if isinstance(each, Value) else None
            if known is not None and -_INDEX_LIMIT <= known < _INDEX_LIMIT:
                indices[position] = known
        if indices == [0] and self.base.type is self.type:
            return self.base
        if indices == self.indices:
            return None
        self.dynamic_indices, self.raw_indices = _split_indices(indices)
        return True


def _check_atomic_type(op: Op, type: Type) -> None:
    is_number = isinstance(type, IntegerType) or Float.accepts(type)
    bits = primitive_bits(type)
    if not isinstance(type, PointerType) and not (is_number and bits >= 8 and not bits & bits - 1):
        raise op.error(f"unsupported type '{type}' for atomic access")


class _Atomic(Access):
    syncscope: str | None = attr(StrAttr, default=None, kw_only=True)
    alignment: int | None = attr(I64Attr, default=None, kw_only=True)
    volatile: bool = flag(default=False, name="volatile_", kw_only=True)


class _LoadOrStore(_Atomic, SlotAccess):
    nontemporal: bool = flag(default=False, kw_only=True)
    invariant_group: bool = flag(default=False, name="invariantGroup", kw_only=True)
    ordering: str = attr(Ordering, default="not_atomic", kw_only=True)

    def _verify_access(self, type: Type, refused: str) -> None:
        if self.ordering == "not_atomic":
            if self.syncscope is not None:
                raise self.error("expected syncscope to be null for non-atomic access")
            return
        _check_atomic_type(self, type)
        if self.ordering in (refused, "acq_rel"):
            raise self.error(f"unsupported ordering '{self.ordering}'")
        if self.alignment is None:
            raise self.error("expected alignment for atomic access")

    def _with_ordering(self, own: Effect) -> list[Effect]:
        """A volatile or ordered access also stands for those of others."""
        is_plain = not self.volatile and self.ordering in ("not_atomic", "unordered")
        return [own] if is_plain else [own, Effect("write"), Effect("read")]


class Load(_LoadOrStore, OpValue, name="llvm.load"):
    """Reads a value of `type` from memory."""

    format = f"""
        (`volatile` $volatile^)? $addr (`atomic` {_SCOPE} $ordering^)? (`invariant` $invariant^)?
        (`invariant_group` $invariant_group^)? (`dereferenceable` `` $dereferenceable^)?
        attr-dict `:` type($addr) `->` type($res)
    """

    addr: Value = operand(Pointer)
    invariant: bool = flag(default=False, kw_only=True)
    dereferenceable: Attribute | None = attr(DereferenceableAttr, default=None, kw_only=True)
    res = result(Loadable)

    def verify_types(self) -> None:
        self._verify_access(self.type, "release")
        if self.dereferenceable is not None and not isinstance(self.type, PointerType):
            raise self.error("expected op to return a single LLVM pointer")

    def effects(self) -> list[Effect]:
        return self._with_ordering(Effect("read", self.addr))

    def can_promote(self, slot: Value, type: Type) -> bool:
        return self.type is type and not self.volatile


class Store(_LoadOrStore, name="llvm.store"):
    """Writes a value to memory."""

    format = f"""
        (`volatile` $volatile^)? $value `,` $addr (`atomic` {_SCOPE} $ordering^)?
        (`invariant_group` $invariant_group^)? attr-dict `:` type($value) `,` type($addr)
    """

    value: Value = operand(Loadable)
    addr: Value = operand(Pointer)

    def verify_types(self) -> None:
        self._verify_access(self.value.type, "acquire")

    def effects(self) -> list[Effect]:
        return self._with_ordering(Effect("write", self.addr))

    def can_promote(self, slot: Value, type: Type) -> bool:
        return self.value is not slot and self.value.type is type and not self.volatile

    def stored_value(self) -> Value:
        return self.value


def _check_ordered(op: Op, *orderings: str) -> None:
    if {"not_atomic", "unordered"} & set(orderings):
        raise op.error("expected at least 'monotonic' ordering")


class AtomicRMW(_Atomic, OpValue, name="llvm.atomicrmw"):
    """Combines a value with memory, atomically, and gives what was there."""

    traits = [AllTypesMatch("val", "res")]
    format = f"""
        (`volatile` $volatile^)? $bin_op $ptr `,` $val {_SCOPE} $ordering attr-dict
        `:` type($ptr) `,` type($val)
    """

    bin_op: str = attr(AtomicOperation)
    ptr: Value = operand(Pointer)
    val: Value = operand(Floats | Pointer | SignlessInteger)
    ordering: str = attr(Ordering)
    res = result()

    def verify_types(self) -> None:
        type = self.type
        if self.bin_op.startswith("f"):
            if not Floats.accepts(type) or (isinstance(type, VectorType) and type.is_scalable):
                raise self.error("expected LLVM IR floating point type, or a fixed vector of it")
        elif self.bin_op == "xchg":
            _check_atomic_type(self, type)
        elif not isinstance(type, IntegerType) or type.width not in (8, 16, 32, 64):
            raise self.error("expected LLVM IR integer type of 8, 16, 32 or 64 bits")
        _check_ordered(self, self.ordering)


class AtomicCmpXchg(_Atomic, OpValue, name="llvm.cmpxchg"):
    """Stores `val` if memory holds `cmp`, atomically. Gives what was there, and whether it did."""

    traits = [AllTypesMatch("cmp", "val"), TypeFrom("res", "val", lambda t: StructType((t, i1)))]
    format = f"""
        (`weak` $weak^)? (`volatile` $volatile^)? $ptr `,` $cmp `,` $val {_SCOPE}
        $success_ordering $failure_ordering attr-dict `:` type($ptr) `,` type($val)
    """

    ptr: Value = operand(Pointer)
    cmp: Value = operand(Pointer | SignlessInteger)
    val: Value = operand(Pointer | SignlessInteger)
    success_ordering: str = attr(Ordering)
    failure_ordering: str = attr(Ordering)
    weak: bool = flag(default=False)
    res = result()

    def verify_types(self) -> None:
        _check_atomic_type(self, self.val.type)
        _check_ordered(self, self.success_ordering, self.failure_ordering)
        if self.failure_ordering in ("release", "acq_rel"):
            raise self.error("failure ordering cannot be 'release' or 'acq_rel'")


class Fence(Op, name="llvm.fence"):
    """Orders the memory accesses around it."""

    format = f"{_SCOPE} $ordering attr-dict"

    ordering: str = attr(Ordering)
    syncscope: str | None = attr(StrAttr, default=None)

    def verify_types(self) -> None:
        if self.ordering in ("not_atomic", "unordered", "monotonic"):
            raise self.error("can be given only acquire, release, acq_rel, and seq_cst orderings")


class VaArg(OpValue, name="llvm.va_arg"):
    """The next argument of a variable argument list."""

    format = "$arg attr-dict `:` functional-type($arg, $res)"

    arg: Value = operand(Pointer)
    res = result(AnyLLVM)
