"""Loads and stores through pointers, and the memrefs that buffers become.

A buffer's memref is settled last: it has the one scalar type that the kernel accesses it as, or
else holds bytes, with a view for each type.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from pymlir.dialects import arith, gpu, memref, scf, vector
from pymlir.dialects.builtin import UnrealizedConversionCast
from pymlir.dialects.memref.access import WITHIN_DEVICE
from pymlir.frontend.opencl import pointers
from pymlir.frontend.opencl.c_types import (
    BOOL,
    LONG,
    UCHAR,
    ULONG,
    Array,
    CType,
    Numeric,
    PointerTo,
    Qualified,
    Record,
)
from pymlir.frontend.opencl.casts import as_condition, is_within
from pymlir.frontend.opencl.numbers import (
    Number,
    assemble,
    choose,
    convert,
    from_index,
    known,
    lanes,
    reinterpret,
    truth,
)
from pymlir.frontend.opencl.operators import binary
from pymlir.frontend.opencl.pointers import Aggregate, Buffer, Operand, Pointer, at_address
from pymlir.ir import (
    UNIT,
    Block,
    MemRefType,
    MLIRError,
    Operation,
    Type,
    Value,
    at_start,
    before,
    bit_width,
    i8,
    index,
)

ALIGNMENT = 16
"""Enough for any access: a vector's is that of its elements."""
_UNROLLED_ELEMENTS = 16
_NOWHERE = known(1 << 58, LONG)
"""Added to the subscript of a null or stray pointer, so that it is out of bounds."""
_Access = Callable[[Buffer], Sequence[Value]]


def memref_type(buffer: Buffer, element: Type) -> MemRefType:
    length = None if buffer.size is None else max(1, buffer.size * 8 // bit_width(element))
    space = gpu.AddressSpace.attribute("workgroup") if buffer.declared.space == "local" else None
    return MemRefType([length], element, None, space)


def fence(ordering: str = "seq_cst") -> None:
    from pymlir.dialects import llvm

    llvm.Fence(ordering, attributes={WITHIN_DEVICE: UNIT})


class Memory:
    """The memory accesses of one kernel."""

    def __init__(self, entry: Block) -> None:
        self.entry = entry
        self.buffers: list[Buffer] = []
        self._views: dict[Buffer, dict[Type, Operation]] = {}
        self._unresolved: list[tuple[Operation, Pointer, _Access]] = []
        self._lookups: list[tuple[Operation, PointerTo]] = []

    def _view(self, buffer: Buffer, element: Type) -> Value:
        """A stand-in for the memref, until `bind`."""
        views = self._views.setdefault(buffer, {})
        if element not in views:
            with at_start(self.entry):
                views[element] = UnrealizedConversionCast(
                    [], result_types=[memref_type(buffer, element)]
                )
        return views[element].results[0]

    def access(
        self,
        pointer: Pointer,
        type: Numeric,
        results: Sequence[Type],
        build: Callable[[Value, Value], Sequence[Value]],
        writes: bool = False,
    ) -> Sequence[Value]:
        """Have `build(memref, subscript)` make an access to values of `type`."""
        subscript = pointers.subscript(pointer.offset, type.scalar.size)

        def within(buffer: Buffer) -> Sequence[Value]:
            buffer.is_written |= writes
            at = subscript
            if isinstance(pointer.buffer, Number):
                is_here = truth(binary("==", pointer.buffer, known(buffer.number, LONG)))
                at = arith.AddI(at, choose(is_here, known(0, LONG), _NOWHERE).as_index())
            return build(self._view(buffer, type.scalar.mlir), at)

        return self._in_its_buffer(pointer, results, within)

    def _in_its_buffer(
        self, pointer: Pointer, results: Sequence[Type], within: _Access
    ) -> Sequence[Value]:
        if isinstance(pointer.buffer, Buffer):
            return within(pointer.buffer)
        stand_in = UnrealizedConversionCast([], result_types=results)
        self._unresolved.append((stand_in, pointer, within))
        return stand_in.results

    def load(self, pointer: Pointer) -> Operand:
        """What a pointer points to. An array decays."""
        type = pointer.target.type
        if isinstance(type, Array):
            return pointer.retyped(type.element)
        if isinstance(type, Record):
            return Aggregate(type, pointer)
        if isinstance(type, PointerTo):
            _refuse_shared_pointer(pointer)
            return at_address(self.load_number(pointer, ULONG), type)
        if not isinstance(type, Numeric):
            raise MLIRError(f"cannot dereference '{pointer.type}'")
        return self.load_number(pointer, type)

    def load_number(self, pointer: Pointer, type: Numeric) -> Number:
        if type == BOOL:
            return convert(self.load_number(pointer, UCHAR), BOOL)
        if "packed" in pointer.target.qualifiers and type.bits > 8:
            size, raw = type.scalar.size, UCHAR.with_lanes(type.scalar.size)
            places = [pointer.retyped(raw, size * each) for each in range(type.lanes)]
            return assemble([reinterpret(self.load_number(p, raw), type.scalar) for p in places])

        def read(source: Value, subscript: Value) -> Sequence[Value]:
            if "volatile" in pointer.target.qualifiers and pointer.may_be_shared:
                fence("acquire")  # memref has no volatile load; this keeps one in a polling loop.
            if type.is_vector:
                return [vector.Load(source, [subscript], type=type.mlir)]
            return [memref.Load(source, [subscript])]

        return Number(type, self.access(pointer, type, [type.mlir], read)[0])

    def store(self, pointer: Pointer, operand: Operand) -> None:
        if isinstance(operand, Aggregate):
            self.fill(pointer, operand.place)
        elif isinstance(operand, Pointer):
            _refuse_shared_pointer(pointer)
            self._store_number(pointer, operand.address())
        elif isinstance(operand, Number):
            self._store_number(
                pointer, convert(operand, UCHAR) if operand.type == BOOL else operand
            )

    def _store_number(self, pointer: Pointer, number: Number) -> None:
        type = number.type
        if "packed" in pointer.target.qualifiers and type.bits > 8:
            size, raw = type.scalar.size, UCHAR.with_lanes(type.scalar.size)
            for position, each in enumerate(lanes(number)):
                self._store_number(pointer.retyped(raw, size * position), reinterpret(each, raw))
            return
        value = number.emit()

        def write(destination: Value, subscript: Value) -> Sequence[Value]:
            (vector.Store if type.is_vector else memref.Store)(value, destination, [subscript])
            return ()

        self.access(pointer, type, (), write, writes=True)

    def fill(self, place: Pointer, source: Pointer | None) -> None:
        """Copy an object from `source`, or without one zero it, each part as its own type."""
        type: CType = place.target.type
        if isinstance(type, Record) and type.keyword == "union":
            word = Numeric("u", 8 * min(type.alignment, 8))
            type = Array(word, type.size // word.size)
        if isinstance(type, Record):
            for _, declared, offset in type.members:
                parts = [each and each.retyped(declared.type, offset) for each in (place, source)]
                if "packed" in declared.qualifiers:
                    parts = [p and p.retyped(Array(UCHAR, declared.type.size)) for p in parts]
                assert parts[0] is not None
                self.fill(parts[0], parts[1])
        elif isinstance(type, Array):
            first, read = place.retyped(type.element), source and source.retyped(type.element)
            for_each(type.length or 0, lambda i: self.fill(first.moved(i), read and read.moved(i)))
        else:
            type = type if isinstance(type, Numeric) else ULONG
            self.store(place, self.load_number(source, type) if source else known(0, type))

    def true_address(self, pointer: Pointer) -> Number:
        """As an integer, or to compare: the machine's, since two arguments may be one array."""
        buffer = pointer.buffer
        is_own = buffer.is_known if isinstance(buffer, Number) else not buffer.is_from_host
        if is_own or not _may_be_from_host(pointer.type):
            return pointer.address()
        start = self._in_its_buffer(pointer, [ULONG.mlir], lambda each: [_start(each).emit()])[0]
        base = choose(as_condition(pointer), Number(ULONG, start), known(0, ULONG))
        return binary("+", base, pointers.count_of(pointer.offset, 1))

    def as_integer(self, pointer: Pointer) -> Number:
        if isinstance(pointer.buffer, Buffer):
            pointer.buffer.has_escaped = True
        return self.true_address(pointer)

    def as_pointer(self, address: Number, type: PointerTo) -> Pointer:
        """The inverse of `as_integer`."""
        if address.is_known or not _may_be_from_host(type):
            return at_address(address, type)
        operands, types = [convert(address, ULONG).emit()], [LONG.mlir] * 2
        self._lookups.append(
            (found := UnrealizedConversionCast(operands, result_types=types), type)
        )
        number, offset = [Number(LONG, each) for each in found.results]
        return Pointer(type, number, pointers.scaled(offset.as_index(), 1))

    def resolve(self, shared: Sequence[Buffer]) -> None:
        """Make the accesses whose buffer is not known. `shared` are those at program scope."""
        escaped = [buffer for buffer in (*self.buffers, *shared) if buffer.has_escaped]
        stray = Buffer(-1, "", Qualified(UCHAR), 0)
        self.buffers.append(stray)
        # Last first, since an access may take the stand-in of an earlier one.
        for stand_in, pointer, within in reversed(self._unresolved):
            if stand_in.is_erased:
                continue
            assert isinstance(pointer.buffer, Number)
            possible = [
                each for each in escaped if is_within(each.declared.space, pointer.target.space)
            ]
            with before(stand_in):
                if pointer.buffer.is_known:
                    possible = [each for each in possible if each.number == pointer.buffer.data]
                stand_in.replace_with(_dispatch(pointer.buffer, possible or [stray], within))
        for stand_in, type in self._lookups:
            if not stand_in.is_erased:
                possible = [b for b in escaped if is_within(b.declared.space, type.target.space)]
                with before(stand_in):
                    stand_in.replace_with(_nearest(Number(ULONG, stand_in.operands[0]), possible))

    def element_types(self, buffer: Buffer) -> list[Type]:
        """The scalar types that the kernel accesses a buffer as."""
        return [type for type, view in self._views.get(buffer, {}).items() if not view.is_unused]

    def bind(
        self, buffer: Buffer, whole: Value, start: Value | None = None, end: Value | None = None
    ) -> None:
        """Give a buffer its memref, or its place from `start` to `end` in a memref of bytes."""
        for element, stand_in in self._views.get(buffer, {}).items():
            view, type = whole, stand_in.result_types[0]
            if not stand_in.is_unused and (start is not None or whole.type is not type):
                sizes = []
                if buffer.size is None:
                    length = end or memref.Dim(whole, arith.Constant(0, index))
                    length = length if start is None else arith.SubI(length, start)
                    sizes = [arith.DivUI(length, arith.Constant(bit_width(element) // 8, index))]
                view = memref.View(whole, start or arith.Constant(0, index), sizes, type=type)
            stand_in.results[0].replace_all_uses_with(view)


def _may_be_from_host(type: PointerTo) -> bool:
    return is_within("global", type.target.space) or type.target.space == "constant"


def _start(buffer: Buffer) -> Number:
    if buffer.argument is None or not buffer.is_from_host:
        return known(buffer.number << pointers.OFFSET_BITS, ULONG)
    return from_index(memref.ExtractAlignedPointerAsIndex(buffer.argument), ULONG)


def _nearest(address: Number, possible: Sequence[Buffer]) -> list[Value]:
    """The number of the buffer that starts closest below an address, and the offset in it."""
    starts = [(each, _start(each)) for each in possible]
    # A union can make an integer of a pointer as memory holds it.
    starts += [
        (b, known(b.number << pointers.OFFSET_BITS, ULONG)) for b in possible if b.is_from_host
    ]
    number, offset = known(0, LONG), address
    for buffer, start in starts:
        is_closer = truth(binary("<", distance := binary("-", address, start), offset))
        number = choose(is_closer, known(buffer.number, LONG), number)
        offset = choose(is_closer, distance, offset)
    return [number.emit(), offset.emit()]


def _refuse_shared_pointer(place: Pointer) -> None:
    if isinstance(buffer := place.buffer, Buffer) and buffer.is_from_host:
        raise MLIRError(
            "a pointer inside an argument needs shared virtual memory, which is not supported"
        )


def stored_type(buffer: Buffer, accessed: Sequence[Type]) -> MemRefType:
    """The type of a buffer's own memref, given those that it is accessed as."""
    if not accessed and isinstance(type := buffer.declared.type, Numeric) and type != BOOL:
        accessed = [type.scalar.mlir]
    return memref_type(buffer, accessed[0] if len(set(accessed)) == 1 else i8)


def for_each(count: int, body: Callable[[Number], None]) -> None:
    if count <= _UNROLLED_ELEMENTS:
        for position in range(count):
            body(known(position, LONG))
    else:
        with scf.loop(0, count) as position_value:
            body(from_index(position_value, LONG))


def _dispatch(number: Number, possible: Sequence[Buffer], within: _Access) -> Sequence[Value]:
    """A binary search among buffers for the one that has a number."""
    if len(possible) == 1:
        return within(possible[0])
    ordered = sorted(possible, key=lambda buffer: buffer.number)
    low, high = ordered[: len(ordered) // 2], ordered[len(ordered) // 2 :]
    is_low = arith.CmpI("slt", number.emit(), known(high[0].number, LONG).emit())
    return scf.if_(is_low, *[partial(_dispatch, number, half, within) for half in (low, high)])
