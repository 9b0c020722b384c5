"""Lowers the nvvm ops that are no single intrinsic: `wgmma`, waits that loop, and predicates."""

from __future__ import annotations

from typing import Any

from pymlir.conversion.to_llvm.descriptors import pack
from pymlir.dialects import llvm, nvvm, scf
from pymlir.dialects.nvvm.base import CLUSTER, GENERIC, SHARED
from pymlir.ir import Operation, Value, at_end, before, f32, i32, insert
from pymlir.ods import FunctionOp
from pymlir.rewrite import Pass

__all__ = ["ConvertNVVMToLLVM", "lower_to_assembly"]

# The braces keep the names local, where an op is repeated.
_WAIT_FOR_PHASE = (
    "{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [$0], $1, $2; "
    "@!done bra again; }"
)


def _wait_for_phase(op: Any) -> None:
    barrier = llvm.AddrSpaceCast(op.addr, type=SHARED) if op.addr.type is GENERIC else op.addr
    operands = [llvm.PtrToInt(barrier, type=i32), op.phase, op.ticks]
    llvm.InlineAsm(operands, _WAIT_FOR_PHASE, "r,r,r,~{memory}", True, result_types=[])
    op.erase()


def _group_product(op: nvvm.WgmmaAsync) -> None:
    assert isinstance(op.type, llvm.StructType)
    (m, n, k), count, register = op.shape.arguments, len(op.type.body), op.type.body[0]
    word = f32 if op.d_element == "f32" else i32
    name = f"m{m}n{n}k{k}{'.satfinite' * (op.overflow == 'satfinite')}"
    name += f".{op.d_element}.{op.a_element}.{op.b_element}" + ".and.popc" * (op.a_element == "b1")
    modifiers = [int(op.keeps == "one")]
    if op.d_element != "s32":
        modifiers += [-1 if sign == "neg" else 1 for sign in (op.a_sign, op.b_sign)]
    if op.a_element in ("f16", "bf16"):
        modifiers += [int(op.a_order == "col"), int(op.b_order == "row")]
    sums = ", ".join([f"${number}" for number in range(count)])
    arguments = ", ".join(
        [f"{{{sums}}}", f"${2 * count}", f"${2 * count + 1}", *map(str, modifiers)]
    )
    constraints = [*["=f" if word is f32 else "=r"] * count, *map(str, range(count)), "l", "l"]

    def cast(value: Value, type: Any) -> Value:
        return value if value.type is type else llvm.Bitcast(value, type=type)

    words = [cast(llvm.ExtractValue(op.sums, [number]), word) for number in range(count)]
    made = llvm.InlineAsm(
        [*words, op.a, op.b],
        f"wgmma.mma_async.sync.aligned.{name} {arguments};",
        ",".join([*constraints, "~{memory}"]),
        True,
        result_types=[llvm.StructType([word] * count)],
    ).results[0]
    if register is not word:
        parts = [([n], cast(llvm.ExtractValue(made, [n]), register)) for n in range(count)]
        made = pack(op.type, parts)
    op.replace_with(made)


def _branch_on_predicate(op: Any) -> None:
    """Run the op, less its predicate, only where that holds."""
    predicate, op.predicate = op.predicate, None
    if op.name.endswith("cluster.global") and op.dstMem.type is SHARED:
        op.dstMem = llvm.AddrSpaceCast(op.dstMem, type=CLUSTER)
    if not isinstance(op.parent_op, FunctionOp):
        with scf.when(predicate):
            insert(op.clone())
        op.erase()
        return
    block = op.block
    rest, taken = block.split_before(op.next_op), block.split_before(op)
    with at_end(block, op.site):
        llvm.CondBr(predicate, taken, rest)
    with at_end(taken, op.site):
        llvm.Br(rest)


def lower_to_assembly(root: Operation) -> None:
    for op in list(root.walk()):
        if isinstance(op, nvvm.Instruction):
            with before(op):
                if isinstance(op, nvvm.WgmmaAsync):
                    _group_product(op)
                elif op.name == "nvvm.mbarrier.try_wait.parity":
                    _wait_for_phase(op)
                elif getattr(op, "predicate", None):
                    _branch_on_predicate(op)


class ConvertNVVMToLLVM(Pass, name="convert-nvvm-to-llvm"):
    """Lower the nvvm ops that LLVM has no intrinsic for, to inline PTX and branches."""

    def run(self, root: Operation) -> None:
        lower_to_assembly(root)
