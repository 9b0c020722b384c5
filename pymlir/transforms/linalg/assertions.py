"""linalg-hoist-assertions: an op that tests its indices, as PyTorch's do, can still be a kernel."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects import arith, cf, linalg, tensor
from pymlir.ir import AffineDim, Operation, Value, before, f32, i32, insert
from pymlir.ods import is_effect_free
from pymlir.rewrite import Pass
from pymlir.transforms import indices as ix
from pymlir.transforms.linalg import builders, shapes

__all__ = ["HoistAssertions"]


class HoistAssertions(Pass, name="linalg-hoist-assertions"):
    """Test the assertions in the body of an op on tensors before it, by a reduction."""

    def run(self, root: Operation) -> None:
        for op in root.walk(linalg.Generic):
            asserts = [each for each in op.payload if isinstance(each, cf.Assert)]
            others = [each for each in op.payload if each not in asserts]
            if asserts and op.is_on_tensors and all(map(is_effect_free, others)):
                with before(op):
                    _hoist(op, asserts)


def _conditions(op: linalg.Generic, asserts: Sequence[cf.Assert]) -> list[Operation] | None:
    """The ops that compute them, unless one may rely on an assertion, or on an output."""
    needed: set[Operation | None] = {each.condition.op for each in asserts}
    for each in reversed(op.payload.ops):
        if each in needed:
            may_trap = isinstance(each, tensor.Extract) or "div" in each.name or "rem" in each.name
            if each.regions or (may_trap and asserts[0].is_before(each)):
                return None
            needed.update([operand.op for operand in each.operands])
    found = [each for each in op.payload if each in needed]
    outputs = op.payload.arguments[len(op.ins) :]
    return None if any(u in (*found, *asserts) for a in outputs for u in a.users) else found


def _hoist(op: linalg.Generic, asserts: Sequence[cf.Assert]) -> None:
    if (steps := _conditions(op, asserts)) is None:
        return
    used = {operand for each in (*steps, *asserts) for operand in each.operands}
    read = [n for n, each in enumerate(op.payload.arguments) if each in used]
    dims = {dim for n in read for expr in op.maps[n].results for dim in expr.walk()}
    dims |= {AffineDim(each.dim) for each in steps if isinstance(each, linalg.Index)}
    sizes = [shapes.size_of(*place) for _, place in sorted(op.loop_extents.items())]
    loops = [loop for loop in range(len(sizes)) if AffineDim(loop) in dims]
    renamed = [AffineDim(loops.index(n)) if n in loops else 0 for n in range(len(sizes))]
    inputs: list[builders.Access] = [
        (op.ins[n], [expr.substitute(renamed) for expr in op.maps[n].results]) for n in read
    ]
    # An operand that is never read gives the loops their sizes.
    inputs.append((shapes.empty([sizes[loop] for loop in loops], f32), range(len(loops))))

    def first_failure(*elements: Value) -> list[Value]:
        arguments: list[Value] = [op.payload.arguments[n] for n in read]
        values = dict(zip(arguments, elements, strict=False))
        for each in steps:
            if isinstance(each, linalg.Index):
                values[each] = linalg.Index(loops.index(each.dim))
            else:
                insert(each.clone(values))
        number = none
        for n, each in reversed(list(enumerate(asserts))):
            holds = values.get(each.condition, each.condition)
            number = arith.Select(holds, number, ix.value(n, i32))
        return [arith.MinSI(elements[-1], number)]

    none: Value = ix.value(len(asserts), i32)
    (found,) = builders.reduction(len(loops), inputs, [shapes.filled([], none)], first_failure)
    failed = arith.Select(ix.compare("eq", ix.product(sizes), 0), none, tensor.Extract(found))
    for n, each in enumerate(asserts):
        each.condition = arith.CmpI("ne", failed, ix.value(n, i32))
        insert(each)
