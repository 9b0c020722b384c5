"""The buffers that only a call knows of are freed even when it fails or is interrupted."""

from __future__ import annotations

from collections.abc import Hashable

from pymlir.analysis.arguments import TENSOR, Access, BufferAccesses
from pymlir.analysis.memory import is_memref
from pymlir.analysis.sizes import buffer_bytes
from pymlir.dialects import func, gpu, llvm, memref
from pymlir.ir import UNIT, MemRefType, Operation, Symbols
from pymlir.ods import FunctionOp, LoopOp
from pymlir.rewrite import Pass

_SMALL = 256
"""LLVM may keep a buffer of so many bytes in registers, if it sees the `malloc`."""


class CpuMarkTemporaries(Pass, name="cpu-mark-temporaries"):
    """Treat an allocation as a tensor's if nothing outside the call can free or keep it."""

    def run(self, root: Operation) -> None:
        own = [op for op in root.walk() if _is_worth_holding(op)]
        if not own:
            return
        accesses, symbols = BufferAccesses(root), Symbols()
        known: set[Hashable] = set(accesses.lost)
        called: set[object] = set()
        for op in root.walk():
            callee = symbols.lookup(op, op.callee) if isinstance(op, func.Call) else None
            called |= {callee} - {None}
            is_foreign = isinstance(callee, FunctionOp) and callee.is_external
            if is_foreign or isinstance(op, memref.Realloc | gpu.HostRegister | func.CallIndirect):
                known.update(*[accesses.origins[each] for each in op.operands if is_memref(each)])
        for op in own:
            access = accesses[op.results[0]]
            # Each `free` searches what is held, so buffers that pile up are left out.
            may_repeat = op.enclosing(LoopOp) or op.enclosing(FunctionOp) in called
            piles_up = may_repeat and Access.FREE not in access
            if op.results[0] not in known and Access.ESCAPES not in access and not piles_up:
                op.set_attribute(TENSOR, UNIT)


def _is_worth_holding(op: Operation) -> bool:
    if not isinstance(op, memref.Alloc | gpu.Alloc):
        return False
    type = op.results[0].type
    assert isinstance(type, MemRefType)
    is_small = type.is_static and type.layout is None and buffer_bytes(type) <= _SMALL
    return TENSOR not in op.attributes and not is_small and not op.enclosing(gpu.Module)


class CpuHoldTensors(Pass, name="cpu-hold-tensors"):
    """Allocate tensors through the runtime's support code, which frees them after a failure."""

    def run(self, root: Operation) -> None:
        calls, symbols = list(root.walk(llvm.Call)), Symbols()
        held = [call for call in calls if call.callee == "malloc" and TENSOR in call.attributes]
        for call in [*held, *[call for call in calls if held and call.callee == "free"]]:
            name, table = f"pymlir.{call.callee}", symbols.table(root)
            if name not in table:
                declaration = table[call.callee or ""].clone()
                declaration.sym_name = name  # type: ignore[attr-defined]
                symbols.insert(root, declaration)
            call.callee = name
