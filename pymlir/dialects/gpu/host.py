"""The ops that a host runs to manage device memory and order its work."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects.gpu.attributes import token
from pymlir.ir import (
    AffineMap,
    Folded,
    MemRefType,
    Operation,
    Type,
    UnrankedMemRefType,
    Value,
    element_type,
    i32,
    index,
)
from pymlir.ir.shaped import StridedLayout, compatible_shapes
from pymlir.ods import (
    AllElementTypesMatch,
    Allocates,
    Directive,
    Frees,
    Op,
    Reads,
    Writes,
    flag,
    memref_of,
    operand,
    optional_result,
    result,
    variadic,
)
from pymlir.ods.effects import effects_of
from pymlir.rewrite.patterns import canonical
from pymlir.syntax import OperandRef, Parser, Printer

AnyMemRef = memref_of()


def parse_async(parser: Parser) -> tuple[Type | None, list[OperandRef]]:
    kind = token if parser.accept("async") else None
    return kind, parser.operands("[") if parser.peek("[") else []


def print_async(printer: Printer, kind: Type | None, waits: Sequence[Value]) -> str:
    return " ".join(["async"] * bool(kind) + [f"[{printer.values(waits)}]"] * bool(waits))


AsyncDependencies = Directive(parse_async, print_async)
ASYNC = "custom<AsyncDependencies>(type($async_token), $async_dependencies) "


def token_result() -> Value | None:
    return optional_result(token, name="asyncToken")


class AsyncOp(Op):
    """The base of the ops that may wait for tokens, and give one in place of blocking."""

    async_dependencies: Sequence[Value] = variadic(token, default=(), kw_only=True)

    @property
    def given_token(self) -> Value | None:
        """The last result, if it is a token."""
        return self.results[-1] if self.results and self.results[-1].type is token else None


class Wait(AsyncOp, name="gpu.wait"):
    """Blocks until its tokens are done; or, if async, joins them into a new token."""

    format = ASYNC + "attr-dict"

    async_token = token_result()


def _is_bare_wait(value: Value) -> bool:
    return isinstance(value.op, Wait) and not value.op.operands


@canonical
def simplify_wait(op: Wait) -> Sequence[Value] | bool | None:
    if any(map(_is_bare_wait, op.operands)):
        op.async_dependencies = [each for each in op.operands if not _is_bare_wait(each)]
        return True
    if op.async_token is None:
        return None if op.operands else []
    if len(op.operands) == 1:
        return op.operands
    if op.is_unused:
        op.erase()
        return True
    return None


class Alloc(AsyncOp, name="gpu.alloc"):
    """Allocates device memory; with `host_shared`, memory that the host can use too."""

    traits = [Allocates("memref")]
    format = f"""
        {ASYNC} (` ` `host_shared` $host_shared^)? ` ` `(` $dynamic_sizes `)`
        (`` `[` $symbols^ `]`)? attr-dict `:` type($memref)
    """

    dynamic_sizes: Sequence[Value] = variadic(index, default=())
    symbols: Sequence[Value] = variadic(index, default=())
    host_shared: bool = flag(default=False, name="hostShared")
    memref = result(AnyMemRef)
    async_token = token_result()

    def verify_types(self) -> None:
        type = self.memref.type
        assert isinstance(type, MemRefType)
        if len(self.dynamic_sizes) != type.num_dynamic:
            raise self.error(
                "dimension operand count does not equal memref dynamic dimension count"
            )
        wanted = type.layout.num_symbols if isinstance(type.layout, AffineMap) else 0
        if isinstance(type.layout, StridedLayout):
            wanted = [type.layout.offset, *type.layout.strides].count(None)
        if len(self.symbols) != wanted:
            raise self.error("symbol operand count does not equal memref symbol count")


class Dealloc(AsyncOp, name="gpu.dealloc"):
    """Frees what `gpu.alloc` gave."""

    traits = [Frees("memref")]
    format = ASYNC + "$memref attr-dict `:` type($memref)"

    memref: Value = operand(AnyMemRef)
    async_token = token_result()


def _look_through_casts(op: Operation) -> bool | None:
    def source(value: Value) -> Value:
        cast = value.op
        if cast is None or cast.name != "memref.cast":
            return value
        return cast.operands[0] if isinstance(cast.operands[0].type, MemRefType) else value

    operands = tuple(map(source, op.operands))
    if operands == op.operands:
        return None
    op.operands = operands
    return True


class Memcpy(AsyncOp, name="gpu.memcpy"):
    """Copies a memref to another, each on the host or the device."""

    traits = [Writes("destination"), Reads("source")]
    format = ASYNC + "$destination `,` $source `:` type($destination) `,` type($source) attr-dict"

    destination: Value = operand(AnyMemRef)
    source: Value = operand(AnyMemRef)
    async_token = token_result()

    def verify_types(self) -> None:
        if element_type(self.source.type) is not element_type(self.destination.type):
            raise self.error("arguments have incompatible element type")
        if not compatible_shapes(self.source.type, self.destination.type):
            raise self.error("arguments have incompatible shape")

    def fold(self) -> Folded:
        return _look_through_casts(self)


@canonical
def drop_copy_never_read(op: Memcpy) -> Sequence[Value] | None:
    buffer = op.destination

    def only(user: Operation | None, kind: str) -> bool:
        return user is not None and effects_of(user) == [(kind, buffer)]

    if not only(buffer.op, "allocate") or len(op.async_dependencies) != len(op.results):
        return None
    unread = all(user is op or only(user, "free") for user in buffer.users)
    return op.async_dependencies if unread else None


class Memset(AsyncOp, name="gpu.memset"):
    """Fills a memref with a scalar."""

    traits = [Writes("destination"), AllElementTypesMatch("destination", "value")]
    format = ASYNC + "$destination `,` $value `:` type($destination) `,` type($value) attr-dict"

    destination: Value = operand(AnyMemRef)
    value: Value = operand()
    async_token = token_result()

    def fold(self) -> Folded:
        return _look_through_casts(self)


class _Registration(Op):
    format = "$value attr-dict `:` type($value)"

    value: Value = operand(UnrankedMemRefType)


class HostRegister(_Registration, name="gpu.host_register"):
    """Lets the device use a buffer of the host."""


class HostUnregister(_Registration, name="gpu.host_unregister"):
    """Undoes `gpu.host_register`."""


class SetDefaultDevice(Op, name="gpu.set_default_device"):
    """Chooses the device for later ops, by number."""

    traits = [Writes()]
    format = "attr-dict $device"

    device: Value = operand(i32)
