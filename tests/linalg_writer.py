"""Writes a function of linalg ops on memrefs from NumPy expressions, and evaluates it in NumPy.

    p = Writer()
    x, w = p.input(64, 32), p.input(32)
    p.output(p.sum("ij,j->i", x, w, body=lambda a, b: np.exp(a) * b))

A formula is as einsum's; `(2h+r)` is one subscript.
"""

import re
from functools import cached_property, reduce

import ml_dtypes
import numpy as np

ELEMENTS = {
    "f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64,
    "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64,
}  # fmt: skip
_OPS = {
    "add": "arith.addf arith.addi", "subtract": "arith.subf arith.subi",
    "multiply": "arith.mulf arith.muli", "divide": "arith.divf", "negative": "arith.negf",
    "maximum": "arith.maximumf arith.maxsi", "minimum": "arith.minimumf arith.minsi",
    "absolute": "math.absf math.absi", "exp": "math.exp", "tanh": "math.tanh", "sqrt": "math.sqrt",
}  # fmt: skip


def _is_integer(element):
    return element[0] == "i"


def _bits(element):
    return 8 * np.dtype(ELEMENTS[element]).itemsize


def _literal(number, element):
    if _is_integer(element):
        return str(int(number))
    return hex(np.array(number, ELEMENTS[element]).view(f"u{_bits(element) // 8}"))


class _Term(np.lib.mixins.NDArrayOperatorsMixin):
    """A value of a body. NumPy's functions on it add lines."""

    def __init__(self, lines, name, element):
        self.lines, self.name, self.element = lines, name, element

    def new(self, text, element=None):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return _Term(self.lines, f"%v{len(self.lines) - 1}", element or self.element)

    def like(self, other):
        if isinstance(other, _Term):
            return other
        return self.new(f"arith.constant {_literal(other, self.element)} : {self.element}")

    def to(self, element):
        if element == self.element:
            return self
        kinds = ("extsi", "trunci") if _is_integer(element) else ("extf", "truncf")
        kind = kinds[_bits(element) < _bits(self.element)]
        return self.new(f"arith.{kind} {self.name} : {self.element} to {element}", element)

    def __array_ufunc__(self, function, method, *inputs):
        names = ", ".join([self.like(each).name for each in inputs])
        op = _OPS[function.__name__].split()[_is_integer(self.element)]
        return self.new(f"{op} {names} : {self.element}")


class Buffer:
    def __init__(self, name, shape, element, compute, type):
        self.name, self.shape, self.element, self.type = name, tuple(shape), element, type
        self._compute = compute

    @cached_property
    def value(self):
        return np.asarray(self._compute()).astype(ELEMENTS[self.element])

    @property
    def wide(self):
        return self.value.astype(np.int64 if _is_integer(self.element) else np.float64)


def _subscripts(side):
    """Each as a list of (factor, loop)."""
    return [
        [(int(factor or 1), loop) for factor, loop in re.findall(r"(\d*)([a-z])", each)]
        for each in re.findall(r"\(.*?\)|[a-z]", side)
    ]


class Writer:
    """With `dynamic`, no size is in a type. `draw(shape)` gives an input's numbers."""

    def __init__(self, dynamic=False, draw=None):
        self.dynamic, self.draw = dynamic, draw or np.random.default_rng(0).standard_normal
        self.inputs, self.outputs, self._allocations, self._lines = [], [], {}, []
        self._count = 0

    def _buffer(self, shape, element, compute):
        self._count += 1
        sizes = "".join(["?x" if self.dynamic else f"{size}x" for size in shape])
        return Buffer(f"%b{self._count}", shape, element, compute, f"memref<{sizes}{element}>")

    def input(self, *shape, element="f32", scale=1):
        self.inputs.append(made := self._buffer(shape, element, lambda: self.draw(shape) * scale))
        made.scale = scale
        return made

    def write(self, text):
        self._lines.append(text)

    def output(self, *buffers):
        self.outputs += buffers
        return self

    def _new(self, shape, element, compute, sources):
        """`sources` has, for each dimension, a buffer and a dimension of it with that size."""
        made, lines = self._buffer(shape, element, compute), []
        for dim, (buffer, at) in enumerate(sources if self.dynamic else ()):
            lines.append(
                f"{made.name}c{dim} = arith.constant {at if buffer else shape[dim]} : index"
            )
            found = f"memref.dim {buffer.name}, {made.name}c{dim} : {buffer.type}" if buffer else ""
            lines += [f"{made.name}d{dim} = {found}"] * bool(buffer)
        names = [f"{made.name}{'cd'[bool(each)]}{dim}" for dim, (each, _) in enumerate(sources)]
        lines.append(f"{made.name} = memref.alloc({', '.join(names * self.dynamic)}) : {made.type}")
        self._allocations[made] = "\n".join(lines)
        self._lines.append(made)
        return made

    def map(self, formula, *buffers, body=lambda a: a, element=None):
        return self._generic(formula, buffers, body, element, None, None, {})

    def sum(
        self, formula, *buffers, body=lambda *all: reduce(np.multiply, all), element=None, **sizes
    ):
        return self._generic(formula, buffers, body, element, np.add, 0, sizes)

    def max(self, formula, *buffers, body=lambda a: a, **sizes):
        lowest = -128 if _is_integer(buffers[0].element) else -np.inf
        return self._generic(formula, buffers, body, None, np.maximum, lowest, sizes)

    def softmax(self, x, letters, element=None, axis=-1):
        rest = letters.replace(letters[axis], "")
        top, with_row = self.max(f"{letters}->{rest}", x), f"{letters},{rest}->{letters}"
        powers = self.map(with_row, x, top, body=lambda a, b: np.exp(a - b))
        total = self.sum(f"{letters}->{rest}", powers)
        return self.map(with_row, powers, total, body=np.divide, element=element)

    def _generic(self, formula, buffers, body, element, combine, start, sizes):
        sides = [_subscripts(each) for each in re.split(",|->", formula)]
        kept, sources = [loop for ((_, loop),) in sides[-1]], dict.fromkeys(sizes, (None, 0))
        for side, buffer in zip(sides, buffers, strict=False):
            for dim, terms in enumerate(side):
                if len(terms) == 1 == terms[0][0]:
                    sizes = {terms[0][1]: buffer.shape[dim]} | sizes
                    sources.setdefault(terms[0][1], (buffer, dim))
        loops, element = [*kept, *sorted(set(sizes) - set(kept))], element or buffers[0].element

        def compute():
            at = dict(zip(loops, np.ogrid[tuple([slice(sizes[e]) for e in loops])], strict=True))
            parts = [
                buffer.wide[tuple([sum(n * at[loop] for n, loop in terms) for terms in side])]
                for side, buffer in zip(sides, buffers, strict=False)
            ]
            whole = np.broadcast_to(body(*parts), [sizes[loop] for loop in loops])
            axes = tuple(range(len(kept), len(loops)))
            return combine.reduce(whole, axes, initial=start) if combine else whole

        made = self._new([sizes[e] for e in kept], element, compute, [sources[e] for e in kept])
        if combine:
            self._lines.append(
                f"{made.name}s = arith.constant {_literal(start, element)} : {element}"
            )
            self._lines.append(f"linalg.fill ins({made.name}s : {element}) outs({_listed([made])})")
        lines, every = [], [*buffers, made]
        terms = [_Term(lines, f"%a{n}", each.element) for n, each in enumerate(every)]
        widest = max([each.element for each in every], key=_bits)
        result = body(*[each.to(widest) for each in terms[:-1]]).to(element)
        result = combine(terms[-1], result) if combine else result
        maps = [
            ", ".join([" + ".join([f"{loop} * {n}" for n, loop in terms]) for terms in side])
            for side in sides
        ]
        maps = ", ".join([f"affine_map<({', '.join(loops)}) -> ({each})>" for each in maps])
        kinds = ", ".join(['"parallel"' if loop in kept else '"reduction"' for loop in loops])
        self._lines += [
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}",
            f"ins({_listed(buffers)}) outs({_listed([made])}) {{",
            f"^bb0({', '.join([f'{each.name}: {each.element}' for each in terms])}):",
            *lines,
            f"linalg.yield {result.name} : {element} }}",
        ]
        return made

    def arrays(self):
        """The function's arguments. The outputs start with a number that no result has."""
        blank = [np.full(each.shape, 77, ELEMENTS[each.element]) for each in self.outputs]
        return [each.value.copy() for each in self.inputs] + blank

    def check(self, function, tolerance):
        """Call it, and compare with NumPy. The tolerance is a share of the largest result."""
        function(*(arrays := self.arrays()))
        for found, output in zip(arrays[len(self.inputs) :], self.outputs, strict=True):
            slack = tolerance * max(np.abs(wanted := output.wide).max(), 2**-6)
            np.testing.assert_allclose(found.astype(wanted.dtype), wanted, rtol=0, atol=slack)

    def __str__(self):
        own = {each: text for each, text in self._allocations.items() if each not in self.outputs}
        lines = [own.get(each, "") if isinstance(each, Buffer) else each for each in self._lines]
        lines += [f"memref.dealloc {_listed([each])}" for each in own]
        head = ", ".join([f"{each.name}: {each.type}" for each in self.inputs + self.outputs])
        return "\n".join([f"func.func @f({head}) {{", *lines, "return }"])


def _listed(buffers):
    return " : ".join([", ".join([getattr(e, part) for e in buffers]) for part in ("name", "type")])
