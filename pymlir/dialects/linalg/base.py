"""The dialect itself, and what every structured op is."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.dialects.arith import materialize
from pymlir.ir import (
    AffineDim,
    AffineMap,
    Block,
    Folded,
    IntegerAttr,
    MemRefType,
    Operation,
    TensorType,
    Type,
    UnrankedMemRefType,
    UnrankedTensorType,
    Value,
    index,
)
from pymlir.ods import (
    Dialect,
    Effect,
    I64Attr,
    ImplicitTerminator,
    Op,
    OpValue,
    Pure,
    RecursiveEffects,
    ReturnLike,
    attr,
    result,
    variadic,
)
from pymlir.syntax import Parser, Printer

dialect = Dialect(
    "linalg",
    "Loop nests over tensors and memrefs, as ops.",
    constant=materialize,
    is_lane_wise=True,
)


def shape_of(value: Value) -> Sequence[int | None]:
    """The shape of a tensor or memref. Anything else, a vector too, is a scalar here."""
    return value.type.shape if isinstance(value.type, TensorType | MemRefType) else ()


def element_of(value: Value) -> Type:
    return value.type.element if isinstance(value.type, TensorType | MemRefType) else value.type


def is_tensor(value: Value) -> bool:
    return isinstance(value.type, TensorType | UnrankedTensorType)


def is_buffer(value: Value) -> bool:
    return isinstance(value.type, MemRefType | UnrankedMemRefType)


def absorb_memref_casts(op: Operation) -> bool:
    """Make `op` use the ranked memrefs that its operands are casts of."""
    operands = list(op.operands)
    for number, value in enumerate(operands):
        cast = value.op
        if cast and cast.name == "memref.cast" and isinstance(cast.operands[0].type, MemRefType):
            operands[number] = cast.operands[0]
    if operands == list(op.operands):
        return False
    op.operands = operands
    return True


class StructuredOp(Op):
    """A perfect loop nest. The `maps` take its iterators to an element of each operand.

    The body takes those elements and yields the new ones of `outs`. Memrefs are updated in place;
    for each tensor among `outs` there is a result.
    """

    traits = [ImplicitTerminator("linalg.yield"), RecursiveEffects]

    @property
    def outs(self) -> Sequence[Value]:
        """The trailing operands, which are written."""
        return self.operands[-1:]

    @property
    def ins(self) -> Sequence[Value]:
        return self.operands[: len(self.operands) - len(self.outs)]

    @property
    def maps(self) -> Sequence[AffineMap]:
        """One for each operand."""
        raise NotImplementedError

    @property
    def iterators(self) -> Sequence[str]:
        """Each loop's kind: "parallel" or, by default where no output has it, "reduction"."""
        written = self.maps[-1]
        return [
            "parallel" if AffineDim(loop) in written.results else "reduction"
            for loop in range(written.num_dims)
        ]

    @property
    def payload(self) -> Block:
        return self.regions[0].entry

    @property
    def is_on_tensors(self) -> bool:
        return any(map(is_tensor, self.operands))

    @property
    def loop_extents(self) -> dict[int, tuple[Value, int]]:
        """For each loop, the first operand and dimension that it runs over directly."""
        found: dict[int, tuple[Value, int]] = {}
        for value, map in zip(self.operands, self.maps, strict=True):
            for dim, expr in enumerate(map.results):
                if isinstance(expr, AffineDim):
                    found.setdefault(expr.position, (value, dim))
        return found

    @property
    def loop_sizes(self) -> list[int | None]:
        return [shape_of(value)[dim] for _, (value, dim) in sorted(self.loop_extents.items())]

    def infer_result_types(self) -> Sequence[Type]:
        return [value.type for value in self.outs if is_tensor(value)]

    def effects(self) -> list[Effect]:
        pairs = zip(self.operands, self.payload.arguments, strict=True)
        read = [v for n, (v, seen) in enumerate(pairs) if n < len(self.ins) or seen.has_uses]
        effects = [Effect("read", value) for value in read if is_buffer(value)]
        return effects + [Effect("write", value) for value in self.outs if is_buffer(value)]

    def is_speculatable(self) -> bool:
        inside = [op for op in self.payload if not (isinstance(op, Op) and op.is_speculatable())]
        return self.is_on_tensors and not inside

    def verify_operands(self) -> None:
        """Check what must hold before `maps` can be asked for."""

    def verify_types(self) -> None:
        if self.operands and self.is_on_tensors == any(is_buffer(v) for v in self.operands):
            raise self.error("expected to have pure tensor or buffer semantics")
        if not all(is_tensor(value) or is_buffer(value) for value in self.outs):
            raise self.error("expected each output to be a tensor or a memref")
        if any(isinstance(t, UnrankedTensorType | UnrankedMemRefType) for t in self.operand_types):
            raise self.error("expected ranked operands")
        self.verify_operands()
        maps = self.maps
        if len(maps) != len(self.operands):
            raise self.error(
                f"expected the number of indexing_map ({len(maps)}) to be equal to "
                f"the number of input/output operands ({len(self.operands)})"
            )
        loops = len(self.iterators)
        for number, (value, map) in enumerate(zip(self.operands, maps, strict=True)):
            if map.num_symbols:
                raise self.error(f"unexpected symbols in indexing_map #{number}")
            if map.num_dims != loops:
                raise self.error(f"expected indexing_map #{number} to have {loops} dim(s)")
            if len(map.results) != len(shape_of(value)):
                raise self.error(
                    f"expected operand rank ({len(shape_of(value))}) to match the result rank "
                    f"of indexing_map #{number} ({len(map.results)})"
                )
        if len(self.loop_extents) != loops:
            raise self.error("invalid indexing maps are non-invertible: a loop has no extent")
        self._verify_bounds()

    def _verify_bounds(self) -> None:
        last = [size - 1 for size in self.loop_sizes if size is not None]
        if len(last) != len(self.iterators):
            return
        for number, (value, map) in enumerate(zip(self.operands, self.maps, strict=True)):
            ends = map.evaluate([0] * len(last)) or (), map.evaluate(last) or ()
            for dim, (size, *reach) in enumerate(zip(shape_of(value), *ends, strict=False)):
                if not size:
                    continue
                if min(reach) < 0:
                    raise self.error(f"unexpected result less than 0 at expression #{dim} in {map}")
                is_exact, needed = isinstance(map.results[dim], AffineDim), max(reach) + 1
                if needed > size or (is_exact and needed != size):
                    raise self.error(
                        f"inferred input/output operand #{number} has shape's dimension #{dim} "
                        f"to be {'' if is_exact else 'at least '}{needed}, but found {size}"
                    )

    def verify(self) -> None:
        if not self.regions[0].blocks:
            raise self.error("expects to have 1 region with 1 block")
        if self.payload.argument_types != tuple(map(element_of, self.operands)):
            raise self.error("expected a block argument of each operand's element type")

    def fold(self) -> Folded:
        return absorb_memref_casts(self)


def parse_ins_outs(parser: Parser) -> tuple[list[Value], list[Value]]:
    """`ins(%a : type) outs(%b : type)`, of which each part is optional."""

    def group(keyword: str) -> list[Value]:
        if not parser.accept(keyword):
            return []
        parser.expect("(")
        values = parser.typed_operands()
        parser.expect(")")
        return values

    return group("ins"), group("outs")


def print_ins_outs(printer: Printer, op: StructuredOp) -> str:
    groups = ("ins", op.ins), ("outs", op.outs)
    return "".join([f" {word}({printer.typed_values(group)})" for word, group in groups if group])


def _structured_parent(op: Operation) -> StructuredOp | None:
    """None under an unregistered op, which may be a structured one of another dialect."""
    parent = op.parent_op
    if isinstance(parent, StructuredOp):
        return parent
    if parent is None or parent.is_registered:
        raise op.error("expected parent op with LinalgOp interface")
    return None


class Yield(Op, name="linalg.yield"):
    """Ends a structured op's body, with the new element of each output."""

    traits = [Pure, ReturnLike]
    format = "($values^)? attr-dict (`:` type($values)^)?"

    values: Sequence[Value] = variadic(default=())

    def verify(self) -> None:
        if (parent := _structured_parent(self)) is None:
            return
        wanted = tuple(map(element_of, parent.outs))
        if self.operand_types != wanted:
            shown = ", ".join(map(str, wanted))
            raise self.error(f"expected to yield the element type of each output: ({shown})")


class Index(OpValue, name="linalg.index"):
    """The current value of an iterator of the structured op around it."""

    traits = [Pure]
    format = "$dim attr-dict `:` type($output)"

    dim: int = attr(I64Attr.where("that is not negative", lambda value: value >= 0))
    output = result(index)

    def verify(self) -> None:
        parent = _structured_parent(self)
        if parent is not None and self.dim >= (loops := len(parent.iterators)):
            raise self.error(f"expected dim ({self.dim}) to be lower than the {loops} loops")

    def fold(self) -> Folded:
        parent = self.parent_op
        is_single = isinstance(parent, StructuredOp) and parent.loop_sizes[self.dim] == 1
        return IntegerAttr(0, index) if is_single else None
