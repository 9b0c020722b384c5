"""The atomic functions: those of OpenCL C 1.2, which order nothing, and those of C11."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pymlir.dialects import arith, memref, scf
from pymlir.dialects.memref.access import UNORDERED
from pymlir.frontend.opencl.builtins.call import Builtin, Call
from pymlir.frontend.opencl.c_types import BOOL, FLOAT, INT, UINT, PointerTo
from pymlir.frontend.opencl.flow import NOTHING
from pymlir.frontend.opencl.memory import fence
from pymlir.frontend.opencl.numbers import Number, convert, known, reinterpret, truth
from pymlir.frontend.opencl.operators import binary, unary
from pymlir.frontend.opencl.pointers import Operand, Pointer
from pymlir.ir import UNIT, MLIRError, Value, at_end

_KINDS = {
    "add": "addi", "sub": "addi", "inc": "addi", "dec": "addi", "xchg": "assign", "and": "andi",
    "or": "ori", "xor": "xori", "min": "min", "max": "max", "cmpxchg": "",
}  # fmt: skip
# By C11's operation: the update that does it, and the number of arguments before the order.
_C11 = {
    "load": ("", 1), "store": ("xchg", 2), "exchange": ("xchg", 2),
    "flag_test_and_set": ("xchg", 1), "flag_clear": ("xchg", 1),
    **{f"compare_exchange_{each}": ("cmpxchg", 3) for each in ("strong", "weak")},
    **{f"fetch_{each}": (each, 2) for each in "add sub and or xor min max".split()},
}  # fmt: skip
_ORDERINGS = {0: None, 2: "acquire", 3: "release", 4: "acq_rel"}
"""By the value of `memory_order`. Any other is seq_cst."""


def _update(call: Call, name: str, pointer: Pointer, *numbers: Number) -> Number:
    """One atomic read-modify-write. Gives the old value."""
    type = numbers[0].type
    if name == "sub":
        numbers = (convert(unary("-", numbers[0]), type),)
    kind = _KINDS[name] + (type.kind if name in ("min", "max") else "")
    operands = [each.emit() for each in numbers]

    def build(buffer: Value, subscript: Value) -> Sequence[Value]:
        if kind:
            return [
                memref.AtomicRMW(
                    kind, operands[0], buffer, [subscript], attributes={UNORDERED: UNIT}
                )
            ]
        exchange = memref.GenericAtomicRMW(buffer, [subscript], attributes={UNORDERED: UNIT})
        with at_end(block := exchange.regions[0].add_block([type.mlir])):
            old, (expected, new) = block.arguments[0], operands
            memref.AtomicYield(arith.Select(arith.CmpI("eq", old, expected), new, old))
        return exchange.results

    return Number(type, call.memory.access(pointer, type, [type.mlir], build, writes=True)[0])


def _atomic(call: Call) -> Number:
    name = call.name.partition("_")[2]
    call.expect({"inc": 1, "dec": 1, "cmpxchg": 3}.get(name, 2))
    pointer, type = call.pointer(0, writes=True)
    is_word = not type.is_float and not type.is_vector and type.bits >= 32
    if pointer.target.space == "private" or not (is_word or (name, type) == ("xchg", FLOAT)):
        raise call.mismatch()
    operands = [call.number(at, type) for at in range(1, len(call.arguments))]
    return _update(call, name, pointer, *operands or [known(1 if name == "inc" else -1, type)])


def _ordering(call: Call, position: int) -> str | None:
    if position >= len(call.arguments) or not (order := call.number(position, INT)).is_known:
        return "seq_cst"
    return _ORDERINGS.get(order.data, "seq_cst")


def _compare_exchange(call: Call, pointer: Pointer, desired: Number) -> Number:
    """It compares bits, and writes what it found to `expected` only if they differ."""
    place, type = call.pointer(1, writes=True)
    if type != desired.type:
        raise call.mismatch()
    bits = type.with_kind("u")
    expected = reinterpret(call.memory.load_number(place, type), bits)
    found = _update(call, "cmpxchg", pointer, expected, reinterpret(desired, bits))
    with scf.when(truth(binary("!=", found, expected)).emit()):
        call.memory.store(place, reinterpret(found, type))
    return truth(binary("==", found, expected))


def _c11(call: Call) -> Operand:
    """A relaxed access between the fences that its order asks for."""
    name = call.name.removeprefix("atomic_").removesuffix("_explicit")
    update, count = _C11[name]
    orders = (1 + (update == "cmpxchg")) * call.name.endswith("_explicit")
    has_scope = orders > 0 and len(call.arguments) > count + orders
    call.expect(count + orders + has_scope)
    pointer, type = call.pointer(0, writes=name != "load")
    if type.is_float and name.startswith("fetch"):
        raise MLIRError(f"'{call.name}' of '{type}': cl_ext_float_atomics is not supported")
    if type.is_vector or type.bits < 32:
        raise call.mismatch()
    ordering = _ordering(call, count)
    if ordering in ("release", "acq_rel", "seq_cst"):
        fence("seq_cst" if ordering == "seq_cst" else "release")
    result: Operand
    if name == "load":
        polled = pointer.target.with_qualifiers("volatile")
        result = call.memory.load_number(replace(pointer, type=PointerTo(polled)), type)
    elif update == "cmpxchg":
        result = _compare_exchange(call, pointer, call.number(2, type))
        ordering = "acquire" if orders and _ordering(call, count + 1) else ordering
    elif name.startswith("flag"):
        result = convert(_update(call, update, pointer, known(name != "flag_clear", type)), BOOL)
    else:
        result = _update(call, update, pointer, call.number(1, type))
    if ordering in ("acquire", "acq_rel", "seq_cst"):
        fence("acquire")
    return NOTHING if name in ("store", "flag_clear") else result


def _initialize(call: Call) -> Operand:
    call.expect(2)
    pointer, type = call.pointer(0, writes=True)
    call.memory.store(pointer, call.number(1, type))
    return NOTHING


def _fence(call: Call) -> Operand:
    call.expect(3)
    call.number(0, UINT)
    if ordering := _ordering(call, 1):
        fence(ordering)
    return NOTHING


BUILTINS: dict[str, Builtin] = {
    **{f"{prefix}_{name}": _atomic for prefix in ("atomic", "atom") for name in _KINDS},
    **{f"atomic_{name}{suffix}": _c11 for name in _C11 for suffix in ("", "_explicit")},
    "atomic_init": _initialize,
    "atomic_work_item_fence": _fence,
}
