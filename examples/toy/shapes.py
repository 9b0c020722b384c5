"""Shape inference, for a function into which all calls are inlined."""

from dialect import UNSHAPED, InfersShape

from pymlir import ir
from pymlir.rewrite import Pass


class InferShapes(Pass, name="toy-infer-shapes"):
    """Give a shape to each tensor that lacks one."""

    anchor = "toy.func"

    def run(self, root: ir.Operation) -> None:
        # Toy has no branches, so one walk meets each value before its uses.
        for op in root.walk():
            if UNSHAPED not in op.result_types:
                continue
            shaped = [type for type in op.operand_types if isinstance(type, ir.TensorType)]
            if not isinstance(op, InfersShape) or len(shaped) < len(op.operands):
                raise op.error("has a shape that cannot be inferred")
            op.results[0].type = op.infer_shape(*shaped)
