"""tensor-fold-signs: a function's signed and unsigned tensors become signless, at no cost."""

from __future__ import annotations

from pymlir.analysis.calls import CallGraph
from pymlir.dialects import func, tensor
from pymlir.ir import Operation, Type, element_type
from pymlir.ods.functions import attribute_lists
from pymlir.rewrite import Pass
from pymlir.transforms.arith.numbers import signless
from pymlir.transforms.tensor import ELEMENT_TYPE

__all__ = ["TensorFoldSigns"]


def _drops_sign(signed: Type, plain: Type) -> bool:
    return signed is not plain and signed.with_(element=signless(element_type(signed))) is plain


class TensorFoldSigns(Pass, name="tensor-fold-signs"):
    """Fold `tensor.bitcast`s of integers into one another, and into functions that nothing calls.

    An argument or a result keeps its element type as the attribute `pymlir.element_type`.
    """

    def run(self, root: Operation) -> None:
        for op in root.walk(tensor.Bitcast):
            inner = op.source
            if isinstance(inner, tensor.Bitcast) and inner.source.type is op.type:
                op.replace_with(inner.source)
                if not inner.has_uses:
                    inner.erase()
        graph = CallGraph(root)
        called = {function for _, function in graph.references(root)}
        for function in graph.functions:
            if isinstance(function, func.Func) and function not in called:
                _fold_into(function)


def _fold_into(function: func.Func) -> None:
    inputs, outputs = list(function.argument_attributes), list(function.result_attributes)
    ends, types = list(function.walk(func.Return)), list(function.output_types)
    for number, type in enumerate(types if len(ends) == 1 else ()):
        cast = ends[0].operands[number]
        if isinstance(cast, tensor.Bitcast) and _drops_sign(type, cast.source.type):
            outputs[number] = {**outputs[number], ELEMENT_TYPE: element_type(type)}
            types[number] = cast.source.type
            ends[0].set_operand(number, cast.source)
            if not cast.has_uses:
                cast.erase()
    for each in function.body.arguments:
        casts = [user for user in each.users if not isinstance(user, tensor.Dim)]
        if casts and all(
            isinstance(c, tensor.Bitcast) and _drops_sign(each.type, c.type) for c in casts
        ):
            inputs[each.number] = {**inputs[each.number], ELEMENT_TYPE: element_type(each.type)}
            each.type = casts[0].results[0].type
            for user in casts:
                user.replace_with(each)
    function.set_signature(function.body.entry.argument_types, types)
    function.attributes = {**function.attributes, **attribute_lists(inputs, outputs)}
