"""What linalg ops compute, as one expression for each element of a result.

Substituting a producer's expression for a load is all that fusion takes. Subscripts are forms over
*axes*, which stand for loops.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, TypeVar

from pymlir.analysis.forms import Atom, Form
from pymlir.dialects import affine, arith, linalg, memref
from pymlir.dialects.linalg.base import element_of, is_buffer, shape_of
from pymlir.dialects.vector.combining import neutral
from pymlir.ir import (
    AffineConstant,
    AffineDim,
    AffineExpr,
    AffineMap,
    AffineSymbol,
    Attribute,
    FloatType,
    IndexType,
    IntegerType,
    Operation,
    Type,
    Value,
    f32,
    i1,
    index,
)
from pymlir.ir.attributes import number_attr
from pymlir.ods import Elementwise, is_effect_free
from pymlir.transforms.linalg.argmax import ArgMax, argmax_of
from pymlir.transforms.linalg.combiners import combiner_of

Size = int | tuple[Value, int]
"""A number, or a memref and one of its dimensions."""
Axis = Atom
N = TypeVar("N", bound="Node")

_LONGEST_AXIS = 2**40
_MOST_NODES = 3000
"""A stack of stencils grows exponentially when it is inlined."""


class Inexpressible(Exception):
    """Says why an op is no expression over tiles."""


def size_of(axis: Axis) -> Size:
    size: Size = axis.source[0]
    return size


@dataclass(frozen=True, eq=False)
class Node:
    """Equal nodes of one `Graph` are one object."""

    type: Type
    operands: tuple[Node, ...]

    @cached_property
    def axes(self) -> frozenset[Axis]:
        """Those that its value depends on."""
        return frozenset().union(*[each.axes for each in self.operands])

    def walk(self, stop: Callable[[Node], bool] = lambda node: False) -> Iterator[Node]:
        """Each node once, operands first. It does not look inside those that `stop`."""
        seen: set[Node] = set()
        pending = [self]
        while pending:
            node = pending[-1]
            if missing := [e for e in (() if stop(node) else node.operands) if e not in seen]:
                pending += reversed(missing)
            elif pending.pop() not in seen:
                seen.add(node)
                yield node

    def find(self, kind: builtins.type[N]) -> list[N]:
        return [node for node in self.walk() if isinstance(node, kind)]


@dataclass(frozen=True, eq=False)
class Scalar(Node):
    """A value from outside the ops, or a constant."""

    source: Value | Attribute

    @property
    def number(self) -> Any:
        known = self.source.constant_value() if isinstance(self.source, Value) else self.source
        return getattr(known, "value", None)


@dataclass(frozen=True, eq=False)
class Coordinate(Node):
    form: Form

    @cached_property
    def axes(self) -> frozenset[Axis]:
        return self.form.leaves


@dataclass(frozen=True, eq=False)
class Load(Node):
    """The operands are the subscripts."""

    buffer: Value

    @property
    def forms(self) -> list[Form] | None:
        """None if a subscript depends on data."""
        found = [each.form for each in self.operands if isinstance(each, Coordinate)]
        return found if len(found) == len(self.operands) else None

    @property
    def plain_axes(self) -> list[Axis] | None:
        """The axes of its dimensions, if it is all of its buffer, each element once."""
        if (forms := self.forms) is None:
            return None
        axes = [next(iter(form.terms)) for form in forms if form.terms]
        sizes = [size_of(axis) for axis in axes if not axis.parts]
        known = [size if isinstance(size, int) else None for size in sizes]
        is_plain = [form for form in forms if form.terms] == list(map(Form.of, axes))
        is_whole = known == [size for size in shape_of(self.buffer) if size != 1]
        return axes if forms and is_plain and is_whole and len(set(axes)) == len(axes) else None


@dataclass(frozen=True, eq=False)
class Apply(Node):
    op: type[Operation]
    attributes: tuple[tuple[str, Attribute], ...] = ()


@dataclass(frozen=True, eq=False)
class Reduce(Node):
    """`init`, combined with `term` at each point of the `bound` axes."""

    kind: str
    bound: tuple[Axis, ...]
    may_fuse: bool = False
    """Whether its products need not be rounded before they are added."""

    @property
    def term(self) -> Node:
        return self.operands[0]

    @property
    def init(self) -> Node:
        return self.operands[1]

    @cached_property
    def axes(self) -> frozenset[Axis]:
        return self.term.axes - set(self.bound) | self.init.axes

    @property
    def factors(self) -> tuple[Node, Node] | None:
        """Those of a sum of products, before any widening that they share."""
        term = self.term
        if self.kind != "add" or not is_op(term, arith.MulF, arith.MulI):
            return None
        a, b = term.operands
        while all(is_op(each, arith.ExtF, arith.ExtSI) for each in (a, b)):
            if a.operands[0].type is not b.operands[0].type:
                break
            a, b = a.operands[0], b.operands[0]
        return a, b


def is_op(node: Node, *kinds: type[Operation]) -> bool:
    return isinstance(node, Apply) and node.op in kinds


def _is_number(type: Type) -> bool:
    return isinstance(type, IntegerType | IndexType | FloatType)


def _is_only_combined(total: Value) -> bool:
    user = total.users[0]
    is_last = len(user.results) == 1 and all(each.is_terminator for each in user.results[0].users)
    return total.has_one_use and is_last


def _form_of(expr: AffineExpr, loops: Sequence[Form], symbols: Sequence[Form] = ()) -> Form:
    def leaf(each: AffineExpr) -> Form:
        if isinstance(each, AffineDim):
            return loops[each.position]
        if isinstance(each, AffineSymbol):
            return symbols[each.position]
        assert isinstance(each, AffineConstant)
        return Form(each.value)

    def combine(kind: str, a: Form, b: Form) -> Form:
        if kind == "+" or (kind == "*" and not (a.terms and b.terms)):
            return a + b if kind == "+" else a * b
        if a.low < 0 or b.terms or b.constant < 1:
            raise Inexpressible("a map divides what may be negative")
        quotient, rest = (a + (b.constant - 1) * (kind == "ceildiv")).divmod(b.constant)
        return rest if kind == "mod" else quotient

    return expr.reduce(leaf, combine)


Producer = Callable[[linalg.StructuredOp, Value], tuple[linalg.StructuredOp, Value] | None]
"""For an op and a buffer that it reads: the op to inline, and the output of that one."""


class Graph:
    """Builds expressions. `same` gives one size for all that are known to be equal.

    Where `unrolls`, a reduction is written out term by term.
    """

    def __init__(
        self,
        producer: Producer = lambda op, buffer: None,
        same: Mapping[Size, Size] = {},
        unrolls: Callable[[linalg.StructuredOp], bool] = lambda op: False,
    ) -> None:
        self._producer, self._same, self._unrolls = producer, dict(same), unrolls
        self._nodes: dict[Any, Any] = {}
        self.reads: set[tuple[linalg.StructuredOp, Load]] = set()
        """Each load, with the op that makes it."""
        self.inlined: set[tuple[linalg.StructuredOp, Load, Node]] = set()
        """Each producer, with a place that it would write and the value that stands for it."""
        self.multiples: dict[Any, int] = {}
        """What some run-time sizes and strides are known to be multiples of."""

    def node(self, kind: type[N], *fields: Any) -> N:
        if (kind, fields) not in self._nodes:
            self._nodes[kind, fields] = made = kind(*fields)
            made.axes  # noqa: B018  Computed from the leaves up, it needs no deep recursion.
        found: N = self._nodes[kind, fields]
        return found

    def size(self, buffer: Value, dim: int) -> Size:
        known = shape_of(buffer)[dim]
        return self._same.get((buffer, dim), (buffer, dim)) if known is None else known

    def equate(self, buffer: Value, sizes: Sequence[Size]) -> None:
        self._same |= {(buffer, dim): size for dim, size in enumerate(sizes)}

    def axis(self, size: Size, taken: Sequence[Axis], scope: Sequence[Axis] = ()) -> Axis:
        """One that is not taken. Reusing one from the scope lets loops share their work."""
        high = size - 1 if isinstance(size, int) else _LONGEST_AXIS
        fresh = [Atom("axis", 0, high, (size, number)) for number in range(len(taken) + 1)]
        return next(e for e in (*scope[::-1], *fresh) if size_of(e) == size and e not in taken)

    def load(self, buffer: Value, subscripts: Sequence[Form]) -> Load:
        operands = tuple([self.node(Coordinate, index, (), each) for each in subscripts])
        return self.node(Load, element_of(buffer), operands, buffer)

    def cast(self, node: Node, type: Type) -> Node:
        if node.type is type:
            return node
        kind = arith.ExtF if type is f32 else arith.TruncF
        return self.node(Apply, type, (node,), kind, ())

    def replaced(self, root: Node, old: Node, new: Node) -> Node:
        done = {old: new}
        for node in root.walk(stop=lambda each: each is old):
            if node is not old:
                fields = [getattr(node, name) for name in node.__dataclass_fields__]
                fields[1] = tuple([done[each] for each in node.operands])
                done[node] = self.node(type(node), *fields)
        return done[root]

    def outputs(
        self, op: linalg.StructuredOp, cuts: Mapping[Axis, int] = {}
    ) -> tuple[list[Axis], list[tuple[Load, Node]]]:
        """The op's parallel axes; and each place that it writes, with what it writes there.

        An axis in `cuts` becomes two, of which the inner has that size. With 0 it becomes none,
        and there is a place for each of its points.
        """
        written = [map.positions for map in op.maps[len(op.ins) :]]
        parallel = [loop for loop, kind in enumerate(op.iterators) if kind == "parallel"]
        if any(each is None or sorted(each) != parallel for each in written):
            raise Inexpressible("an output's map is no permutation of the parallel loops")
        axes: dict[int, Axis] = {}
        for loop in written[-1] or ():
            axes[loop] = self.axis(self.size(*op.loop_extents[loop]), list(axes.values()))
        forms, parts = {loop: Form.of(axis) for loop, axis in axes.items()}, list[Axis]()
        points: dict[int, list[Form]] = {}
        for loop, axis in axes.items():
            if inner := cuts.get(axis):
                for size in ((axis.high + 1) // inner, inner):
                    parts.append(self.axis(size, [*axes.values(), *parts]))
                forms[loop] = Form.of(parts[-2]) * inner + Form.of(parts[-1])
            elif inner == 0:
                points[loop] = list(map(Form, range(axis.high + 1)))
            elif axis.high:
                parts.append(axis)
        scope = tuple(parts)
        found: list[tuple[Load, Node]] = []
        for number, (output, loops) in enumerate(zip(op.outs, written, strict=True)):
            for at in product(*[points.get(loop, [forms[loop]]) for loop in loops or ()]):
                found.append((self.load(output, at), self._result(op, number, at, scope)))
        return list(scope), found

    def _read(self, op: linalg.StructuredOp, buffer: Value, at: Sequence[Form], scope: Any) -> Node:
        if (found := self._producer(op, buffer)) is None:
            self.reads.add((op, load := self.load(buffer, at)))
            return load
        if len(self._nodes) > _MOST_NODES:
            raise Inexpressible("its producers are read at too many places")
        producer, output = found
        if shape_of(output) != shape_of(buffer):
            number = Form()
            for form, size in zip(at, shape_of(buffer), strict=True):
                number = number * (size or 0) + form
            digits = []
            for size in reversed(shape_of(output)):
                number, digit = number.divmod(size or 1)
                digits.append(digit)
            at = digits[::-1]
        node = self._result(producer, list(producer.outs).index(output), tuple(at), scope)
        self.inlined.add((producer, self.load(output, at), node))
        return node

    def _result(
        self, op: linalg.StructuredOp, number: int, at: tuple[Form, ...], scope: tuple[Axis, ...]
    ) -> Node:
        key = op, number, at, scope if "reduction" in op.iterators else ()
        if key not in self._nodes:
            self._nodes[key] = self._expand(op, number, at, scope)
        found: Node = self._nodes[key]
        return found

    def _expand(
        self, op: linalg.StructuredOp, number: int, at: tuple[Form, ...], scope: tuple[Axis, ...]
    ) -> Node:
        position = len(op.ins) + number
        known = dict(zip(op.maps[position].positions or (), at, strict=False))
        taken, bound = [leaf for form in at for leaf in form.leaves], []
        for loop, iterator in enumerate(op.iterators):
            if (loop in known) != (iterator == "parallel"):
                raise Inexpressible("an output's map is no permutation of the parallel loops")
            if loop not in known:
                axis = self.axis(self.size(*op.loop_extents[loop]), taken, scope)
                known[loop] = Form.of(axis)
                taken.append(axis)
                bound += [axis] if axis.high else []
        loops, inner = [known[loop] for loop in sorted(known)], (*scope, *bound)
        total, result = op.payload.arguments[position], op.payload.terminator.operands[number]
        if not bound:
            return self._payload(op, result, loops, scope)
        if found := argmax_of(op):
            winner = self._winner(op, found, loops, inner, tuple(bound))
            return self._payload(op, result, loops, scope, winner)
        if (combiner := combiner_of(total, result)) is None:
            raise Inexpressible("its body does not combine the result with one other value")
        joint, kind, other = combiner
        others = [each for each in op.payload.arguments[len(op.ins) :] if each is not total]
        if any(each.has_uses and not _is_only_combined(each) for each in others):
            raise Inexpressible("one of its results depends on another")
        init = self._read(op, op.outs[number], at, scope)
        is_narrow = kind == "add" and isinstance(init.type, FloatType) and init.type.width < 32
        type = f32 if is_narrow else init.type

        def term(point: list[Form], scope: tuple[Axis, ...]) -> Node:
            node = self._payload(op, other, point, scope)
            if is_narrow and is_op(node, arith.MulF):
                factors = tuple([self.cast(each, f32) for each in node.operands])
                return self.node(Apply, f32, factors, arith.MulF, ())
            return self.cast(node, type)

        made = self.cast(init, type)
        if self._unrolls(op):
            for steps in product(*[range(axis.high + 1) for axis in bound]):
                fixed = dict(zip(map(Form.of, bound), map(Form, steps), strict=True))
                operands = made, term([fixed.get(each, each) for each in loops], scope)
                attributes = tuple(joint.attributes.items())
                made = self.node(Apply, type, operands, joint.__class__, attributes)
        else:
            flags = [getattr(each, "fastmath", None) or () for each in (result, other)]
            may_fuse = all("contract" in each for each in flags)
            made = self.node(Reduce, type, (term(loops, inner), made), kind, tuple(bound), may_fuse)
        return self.cast(made, init.type)

    def _winner(
        self,
        op: linalg.StructuredOp,
        found: ArgMax,
        loops: list[Form],
        scope: tuple[Axis, ...],
        bound: tuple[Axis, ...],
    ) -> dict[Value, Node]:
        """The term that wins, and the least index that has it, as two plain reductions."""

        def start(kind: str, type: Type) -> Node:
            return self.node(Scalar, type, (), number_attr(neutral(kind, type), type))

        def compare(predicate: str, a: Node, b: Node) -> Node:
            is_float = isinstance(a.type, FloatType)
            kind = arith.CmpFPredicate if is_float else arith.CmpIPredicate
            attributes = (("predicate", kind.attribute(predicate)),)
            return self.node(Apply, i1, (a, b), arith.CmpF if is_float else arith.CmpI, attributes)

        term, position = [self._payload(op, each, loops, scope) for each in found[1:]]
        top = self.node(Reduce, term.type, (term, start(found.kind, term.type)), found.kind, bound)
        has_it = compare("oeq" if isinstance(term.type, FloatType) else "eq", term, top)
        if "imum" in found.kind:
            has_it = self.node(Apply, i1, (has_it, compare("uno", term, term)), arith.OrI, ())
        none = start("minsi", position.type)
        own = self.node(Apply, position.type, (has_it, position, none), arith.Select, ())
        first = self.node(Reduce, position.type, (own, none), "minsi", bound)
        return {found.term: top, found.position: first}

    def _payload(
        self,
        op: linalg.StructuredOp,
        result: Value,
        loops: list[Form],
        scope: tuple[Axis, ...],
        given: Mapping[Value, Node] = {},
    ) -> Node:
        needed, body = {result}, op.payload
        for inner in reversed(body.ops[:-1]):
            is_index = isinstance(inner, linalg.Index | affine.Apply)
            is_plain = inner.has(Elementwise) or inner.is_constant or is_index
            if not (isinstance(inner, memref.Load) or (is_plain and is_effect_free(inner))):
                raise Inexpressible(f"its body has '{inner.name}', which is not elementwise")
            if needed.intersection(inner.results).difference(given):
                needed.update(inner.operands)
        nodes = dict(given)
        needed.difference_update(given)
        for value, map, argument in zip(op.operands, op.maps, body.arguments, strict=True):
            if argument in needed and is_buffer(value):
                at = [_form_of(expr, loops) for expr in map.results]
                nodes[argument] = self._read(op, value, at, scope)
            elif argument in needed:
                nodes[argument] = self._scalar(value)

        def node_of(value: Value) -> Node:
            return nodes.get(value) or self._scalar(value)

        for inner in body.ops[:-1]:
            if needed.isdisjoint(inner.results) or inner.is_constant:
                continue
            value = inner.results[0]
            if isinstance(inner, linalg.Index):
                nodes[value] = self.node(Coordinate, index, (), loops[inner.dim])
            elif isinstance(inner, affine.Apply):
                nodes[value] = self._applied(inner.map, [node_of(each) for each in inner.operands])
            elif isinstance(inner, memref.Load):
                subscripts = tuple([node_of(each) for each in inner.indices])
                nodes[value] = load = self.node(Load, value.type, subscripts, inner.operands[0])
                self.reads.add((op, load))
            elif len(inner.results) == 1:
                operands = tuple([node_of(each) for each in inner.operands])
                attributes = tuple(inner.attributes.items())
                nodes[value] = self.node(Apply, value.type, operands, type(inner), attributes)
            else:
                raise Inexpressible(f"its body has '{inner.name}', which gives several results")
        if others := [each.type for each in nodes.values() if not _is_number(each.type)]:
            raise Inexpressible(f"its body works on '{others[0]}'")
        return node_of(result)

    def _applied(self, map: AffineMap, operands: Sequence[Node]) -> Node:
        forms = [each.form for each in operands if isinstance(each, Coordinate)]
        if len(forms) < len(operands):
            raise Inexpressible("its body applies a map to what is no index of a loop")
        form = _form_of(map.results[0], forms, forms[map.num_dims :])
        return self.node(Coordinate, index, (), form)

    def _scalar(self, value: Value) -> Node:
        if not _is_number(value.type):
            raise Inexpressible(f"its body works on '{value.type}'")
        return self.node(Scalar, value.type, (), value.constant_value() or value)
