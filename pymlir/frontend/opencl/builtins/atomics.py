"""The atomic functions, as `atomic_*` and as the `atom_*` of the extensions."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects import arith, memref
from pymlir.frontend.opencl.builtins.call import Builtin, Call
from pymlir.frontend.opencl.c_types import FLOAT
from pymlir.frontend.opencl.numbers import Number, known
from pymlir.ir import Value, at_end

_KINDS = {
    "add": "addi", "sub": "addi", "inc": "addi", "dec": "addi", "xchg": "assign", "and": "andi",
    "or": "ori", "xor": "xori", "min": "min", "max": "max", "cmpxchg": "",
}  # fmt: skip


def _atomic(call: Call) -> Number:
    name = call.name.partition("_")[2]
    call.expect({"inc": 1, "dec": 1, "cmpxchg": 3}.get(name, 2))
    pointer, type = call.pointer(0, writes=True)
    is_word = not type.is_float and not type.is_vector and type.bits >= 32
    if pointer.target.space == "private" or not (is_word or (name, type) == ("xchg", FLOAT)):
        raise call.mismatch()
    operands = [call.number(at, type).emit() for at in range(1, len(call.arguments))]
    if name in ("inc", "dec"):
        operands = [known(1 if name == "inc" else -1, type).emit()]
    elif name == "sub":
        operands = [arith.SubI(known(0, type).emit(), operands[0])]
    kind = _KINDS[name] + (type.kind if name in ("min", "max") else "")

    def update(buffer: Value, subscript: Value) -> Sequence[Value]:
        if kind:
            return [memref.AtomicRMW(kind, operands[0], buffer, [subscript])]
        exchange = memref.GenericAtomicRMW(buffer, [subscript])
        with at_end(block := exchange.regions[0].add_block([type.mlir])):
            old, (expected, new) = block.arguments[0], operands
            memref.AtomicYield(arith.Select(arith.CmpI("eq", old, expected), new, old))
        return exchange.results

    return Number(type, call.memory.access(pointer, type, [type.mlir], update, writes=True)[0])


BUILTINS: dict[str, Builtin] = {
    f"{prefix}_{name}": _atomic for prefix in ("atomic", "atom") for name in _KINDS
}
