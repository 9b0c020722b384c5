"""From the toy dialect to loops over buffers, and from `toy.print` to C's `printf`."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import dialect as toy

from pymlir import ir
from pymlir.dialects import affine, func, llvm, memref
from pymlir.rewrite import Converted, Pass, TypeConverter, convert, lowering, pattern

types = TypeConverter()


@types.rule
def buffer_type(type: ir.TensorType) -> ir.MemRefType:
    return ir.MemRefType(type.shape, type.element)


def shape_of(value: ir.Value) -> Sequence[int]:
    assert isinstance(value.type, ir.ShapedType)
    return value.type.static_shape


def load(buffer: ir.Value, indices: Sequence[ir.Value]) -> ir.Value:
    return affine.Load(buffer, indices, ir.AffineMap.identity(len(indices)))


@contextmanager
def loops(shape: Sequence[int]) -> Iterator[list[ir.Value]]:
    with ExitStack() as nest:
        yield [nest.enter_context(affine.loop(0, size)) for size in shape]


def element(op: ir.Operation, indices: Sequence[ir.Value], new: Converted) -> ir.Value:
    """Build the element of `op`'s result that is at `indices`."""
    match op:
        case toy.Add(lhs, rhs):
            return load(new(lhs), indices) + load(new(rhs), indices)
        case toy.Mul(lhs, rhs):
            return load(new(lhs), indices) * load(new(rhs), indices)
        case toy.Transpose(source):
            return load(new(source), indices[::-1])
    assert isinstance(op, toy.Reshape)
    position: ir.AffineExpr = ir.AffineConstant(0)
    for dim, size in enumerate(shape_of(op)):
        position = position * size + ir.AffineDim(dim)
    old = shape_of(op.input)
    digits = [position // math.prod(old[dim + 1 :]) % size for dim, size in enumerate(old)]
    return affine.Load(new(op.input), indices, ir.AffineMap(len(indices), 0, digits))


@lowering
def lower_to_loops(op: toy.Binary | toy.Transpose | toy.Reshape, new: Converted) -> ir.Value:
    buffer = memref.Alloc([], [], type=new(op.type))
    with loops(shape_of(op)) as indices:
        identity = ir.AffineMap.identity(len(indices))
        affine.Store(element(op, indices, new), buffer, indices, identity)
    return buffer


@lowering
def lower_constant(op: toy.Constant, new: Converted) -> ir.Value:
    type = ir.MemRefType(shape_of(op), ir.f64)
    with ir.detached(op.site):
        table = memref.Global("constant", type, op.value, constant=True, sym_visibility="private")
    *_, module = op.ancestors()
    return memref.GetGlobal(ir.Symbols().insert(module, table), type=type)


@lowering
def print_buffer(op: toy.Print, new: Converted) -> ir.Operation:
    return toy.Print(new(op.input))


@pattern
def lower_function(op: toy.Func) -> ir.Operation:
    return func.Func(op.sym_name, op.function_type, regions=[op.body])


@pattern
def lower_return(op: toy.Return) -> ir.Operation:
    return func.Return([])


class LowerToAffine(Pass, name="toy-to-affine"):
    """Lower all but `toy.print`, once `main` is the only function and every shape is known."""

    def run(self, root: ir.Operation) -> None:
        patterns = [lower_to_loops, lower_constant, print_buffer, lower_function, lower_return]
        convert(
            root, patterns, illegal=[toy.toy], legal_if={toy.Print: types.is_legal}, types=types
        )


PRINTF = llvm.FuncType(ir.i32, [llvm.PointerType()], is_variadic=True)
FORMATS = {"element_format": "%f \0", "row_end": "\n\0"}


def printf(format: str, *values: ir.Value) -> None:
    arguments = [llvm.AddressOf(format), *values]
    llvm.Call("printf", arguments, var_callee_type=PRINTF, result_types=[ir.i32])


@pattern
def lower_print(op: toy.Print) -> list[ir.Value]:
    shape = shape_of(op.input)
    with loops(shape[:-1]) as row:
        with loops(shape[-1:]) as column:
            printf("element_format", load(op.input, row + column))
        printf("row_end")
    return []


class LowerPrint(Pass, name="toy-lower-print"):
    """Print each row of a buffer on a line. It comes last, since calls hinder the loop passes."""

    def run(self, root: ir.Operation) -> None:
        with ir.at_start(root.regions[0].entry):
            llvm.Func(sym_name="printf", function_type=PRINTF)
            for name, text in FORMATS.items():
                type = llvm.ArrayType(len(text), ir.i8)
                llvm.Global(
                    sym_name=name,
                    global_type=type,
                    value=ir.StringAttr(text),
                    constant=True,
                    linkage="internal",
                )
        convert(root, [lower_print], illegal=[toy.toy])
