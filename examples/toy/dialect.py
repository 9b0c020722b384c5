"""The toy dialect: its type, its ops, and their canonical forms."""

from collections.abc import Sequence

from pymlir import ir, ods
from pymlir.rewrite import canonical

toy = ods.Dialect("toy", "Tensors of doubles, in functions that take any shape.")

UNSHAPED = ir.UnrankedTensorType(ir.f64)
Shaped = ods.tensor_of(ir.f64).where(
    "of known shape", lambda type: isinstance(type, ir.TensorType) and type.is_static
)
Tensor = ods.any_of(Shaped, UNSHAPED)


class Struct(ods.TypeDef, name="toy.struct", format="`<` `[` $names `]` `:` $members `>`"):
    """Named tensors and structs."""

    names: Sequence[str]
    members: Sequence[ir.Type]

    def verify(self) -> None:
        if len(set(self.names)) != len(self.members) or len(self.names) != len(self.members):
            raise ir.MLIRError("each member of a struct needs a name of its own")


def generic(type: ir.Type) -> ir.Type:
    """`type` as a function or a struct holds it: without a shape."""
    return UNSHAPED if isinstance(type, ir.TensorType) else type


class InfersShape(ods.Interface):
    """An op whose result's shape follows from its operands'."""

    def infer_shape(self, *operands: ir.TensorType) -> ir.TensorType:
        raise NotImplementedError


class Constant(ods.OpValue, name="toy.constant"):
    """A literal tensor."""

    traits = [ods.ConstantLike, ods.Pure]
    format = "$value attr-dict"

    value: ir.DenseElementsAttr = ods.attr(ir.DenseElementsAttr)
    output = ods.result(Shaped)

    def infer_result_types(self) -> Sequence[ir.Type]:
        return [self.value.type]


class Binary(ods.OpValue, InfersShape):
    traits = [ods.Pure]
    format = "$lhs `,` $rhs attr-dict `:` functional-type(operands, results)"

    lhs: ir.Value = ods.operand(Tensor)
    rhs: ir.Value = ods.operand(Tensor)
    output = ods.result(Tensor)

    def verify_types(self) -> None:
        shaped = [type for type in (*self.operand_types, self.type) if type is not UNSHAPED]
        if len(set(shaped)) > 1:
            raise self.error(f"has shapes that differ: {' and '.join(map(str, shaped[:2]))}")

    def infer_shape(self, *operands: ir.TensorType) -> ir.TensorType:
        return operands[0]


class Add(Binary, name="toy.add"):
    """The sums of two tensors' elements."""


class Mul(Binary, name="toy.mul"):
    """The products of two tensors' elements."""


class Unary(ods.OpValue):
    traits = [ods.Pure]
    format = "$input attr-dict `:` type($input) `to` type($output)"

    input: ir.Value = ods.operand(Tensor)
    output = ods.result(Tensor)


class Transpose(Unary, InfersShape, name="toy.transpose"):
    """A tensor with its dimensions in reverse order."""

    def verify_types(self) -> None:
        source = self.input.type
        if isinstance(source, ir.TensorType):
            if self.type not in (UNSHAPED, self.infer_shape(source)):
                raise self.error("must reverse the shape")

    def infer_shape(self, *operands: ir.TensorType) -> ir.TensorType:
        return ir.TensorType(operands[0].shape[::-1], ir.f64)


class Reshape(Unary, name="toy.reshape"):
    """A tensor's elements, in the same order, under another shape."""

    def verify_types(self) -> None:
        source, target = self.input.type, self.type
        if not isinstance(target, ir.TensorType):
            raise self.error("needs a shape")
        if isinstance(source, ir.TensorType) and source.num_elements != target.num_elements:
            raise self.error(f"cannot make {target} of {source.num_elements} elements")

    def fold(self) -> ir.Folded:
        return self.input if self.input.type is self.type else None


class Cast(Unary, InfersShape, name="toy.cast"):
    """The same tensor, with its shape forgotten or known again."""

    def verify_types(self) -> None:
        if len({self.input.type, self.type} - {UNSHAPED}) > 1:
            raise self.error("cannot change a shape")

    def infer_shape(self, *operands: ir.TensorType) -> ir.TensorType:
        return operands[0]

    def fold(self) -> ir.Folded:
        return self.input if self.input.type is self.type else None


class Pack(ods.OpValue, name="toy.pack"):
    """A struct of these members."""

    traits = [ods.Pure, ods.TypeFrom("members", "output", lambda struct: list(struct.members))]
    format = "$members attr-dict `:` qualified(type($output))"

    members: Sequence[ir.Value] = ods.variadic()
    output = ods.result(Struct)


class Access(ods.OpValue, name="toy.access"):
    """One member of a struct."""

    traits = [ods.Pure]
    format = "$input `[` $member `]` attr-dict `:` qualified(type($input))"

    input: ir.Value = ods.operand(Struct)
    member: str = ods.attr(ods.StrAttr)
    output = ods.result()

    def infer_result_types(self) -> Sequence[ir.Type]:
        struct = self.input.type
        if not isinstance(struct, Struct) or self.member not in struct.names:
            raise self.error(f"finds no member '{self.member}' in {struct}")
        return [struct.members[struct.names.index(self.member)]]

    def fold(self) -> ir.Folded:
        match self.input:
            case Pack(members, type=Struct(names)):
                return members[names.index(self.member)]
        return None


class Print(ods.Op, name="toy.print"):
    """Prints a tensor, or the buffer that it was lowered to."""

    traits = [ods.Reads("input"), ods.Writes()]
    format = "$input attr-dict `:` type($input)"

    input: ir.Value = ods.operand(Tensor | ods.memref_of(ir.f64))


class Func(ods.Function, name="toy.func"):
    """A function."""


class Return(ods.Op, name="toy.return"):
    """Leaves a function, with its result if it has one."""

    traits = [ods.Pure, ods.ReturnLike, ods.HasParent("toy.func")]
    format = "($value^ `:` type($value))? attr-dict"

    value: ir.Value | None = ods.optional()

    def verify(self) -> None:
        function = self.enclosing(Func)
        if function and [*map(generic, self.operand_types)] != [*function.output_types]:
            raise self.error("does not give what its function declares")


class Call(ods.Op, ods.CallOp, ods.InliningCasts, name="toy.generic_call"):
    """Calls a function, with tensors of any shape."""

    format = "$callee `(` $inputs `)` attr-dict `:` functional-type($inputs, results)"

    callee: str = ods.attr(ods.FlatSymbolRefAttr)
    inputs: Sequence[ir.Value] = ods.variadic()
    output = ods.optional_result()

    @property
    def call_target(self) -> ir.SymbolRefAttr:
        return ir.SymbolRefAttr(self.callee)

    @property
    def call_arguments(self) -> Sequence[ir.Value]:
        return self.inputs

    def cast(self, value: ir.Value, type: ir.Type) -> ir.Value:
        return Cast(value, type=type)

    def verify_symbol_uses(self, symbols: ir.Symbols) -> None:
        callee = symbols.lookup(self, self.callee)
        if not isinstance(callee, Func):
            raise self.error(f"finds no function '{self.callee}'")
        called = ir.FunctionType([*map(generic, self.operand_types)], self.result_types)
        if called is not callee.function_type:
            raise self.error(f"calls '{self.callee}' as {called}").note(
                f"it is {callee.function_type}", callee.site
            )


@canonical
def transpose_of_transpose(op: Transpose) -> ir.Value | None:
    match op:
        case Transpose(Transpose(x)):
            return x
    return None


@canonical
def simplify_reshape(op: Reshape) -> ir.Value | None:
    match op:
        case Reshape(Reshape(x)):
            return Reshape(x, type=op.type)
        case Reshape(Constant(value), type=ir.TensorType() as type):
            return Constant(ir.DenseElementsAttr(type, value.data))
    return None
