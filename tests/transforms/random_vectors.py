"""Random chains of vector ops and memref views, with the signature of `random_programs`."""

from math import prod

from tests.transforms.random_programs import SIGNATURE, Function

BUFFER = "memref<4x4x4xi32>"
VIEW = "memref<?x?x?xi32, strided<[?, ?, ?], offset: ?>>"
KINDS = "add mul minsi maxui xor and".split()


def vector(shape, element="i32"):
    return f"vector<{''.join(f'{size}x' for size in shape)}{element}>"


def part(shape):
    return vector(shape) if shape else "i32"


def joined(items):
    return ", ".join(map(str, items))


class VectorFunction(Function):
    """A vector is a pair of its name and its shape."""

    def shape(self, rank=None):
        return [self.random.randint(1, 3) for _ in range(rank or self.random.randint(1, 3))]

    def keep_vector(self, text, shape):
        name = self.emit(text)
        if shape:
            self.vectors.append((name, list(shape)))
        else:
            self.scope.append((name, "i32"))
        return name

    def of_shape(self, shape):
        """A scalar, if the shape is empty."""
        known = [name for name, each in self.vectors if each == list(shape)]
        kind, type = self.random.random(), vector(shape)
        if not shape:
            return self.value("i32")
        if known and kind < 0.5:
            return known[-1]
        if kind < 0.65:
            return self.keep_vector(f"vector.broadcast {self.value('i32')} : i32 to {type}", shape)
        if kind < 0.8:
            elements = joined(self.value("i32") for _ in range(prod(shape)))
            return self.keep_vector(f"vector.from_elements {elements} : {type}", shape)
        data = self.random.randbytes(4 * prod(shape)).hex()
        return self.keep_vector(f'arith.constant dense<"0x{data}"> : {type}', shape)

    def number(self, limit):
        """An index below `limit`, which may be known only at run time."""
        if self.random.random() < 0.6:
            return self.constant("index", self.random.randrange(limit))
        return self.emit(f"arith.remui {self.index(7)}, {self.constant('index', limit)} : index")

    def mask(self, shape):
        bounds = joined(self.number(size + 2) for size in shape)
        return self.emit(f"vector.create_mask {bounds} : {vector(shape, 'i1')}")

    def position(self, shape):
        return [
            self.number(size) if self.random.random() < 0.15 else self.random.randrange(size)
            for size in shape[: self.random.randint(1, len(shape))]
        ]

    def extract(self, name, shape):
        position = self.position(shape)
        rest = shape[len(position) :]
        types = f"{part(rest)} from {vector(shape)}"
        self.keep_vector(f"vector.extract {name}[{joined(position)}] : {types}", rest)

    def insert(self, name, shape):
        position = self.position(shape)
        rest = shape[len(position) :]
        operands = f"{self.of_shape(rest)}, {name}[{joined(position)}]"
        self.keep_vector(f"vector.insert {operands} : {part(rest)} into {vector(shape)}", shape)

    def broadcast(self, name, shape):
        new = [self.random.randint(1, 3) if size == 1 else size for size in [1, *shape][-3:]]
        self.keep_vector(f"vector.broadcast {name} : {vector(shape)} to {vector(new)}", new)

    def transpose(self, name, shape):
        order = self.random.sample(range(len(shape)), len(shape))
        new = [shape[axis] for axis in order]
        types = f"{vector(shape)} to {vector(new)}"
        self.keep_vector(f"vector.transpose {name}, {order} : {types}", new)

    def reshape(self, name, shape):
        cut = self.random.randint(0, len(shape))
        new = self.random.choice(
            [shape[::-1], [prod(shape)], [prod(shape[:cut]), *shape[cut:][:2]]]
        )
        if prod(new) == prod(shape):
            self.keep_vector(f"vector.shape_cast {name} : {vector(shape)} to {vector(new)}", new)

    def window(self, shape):
        sizes = [self.random.choice([size, self.random.randint(1, size)]) for size in shape]
        return [self.random.randint(0, a - b) for a, b in zip(shape, sizes, strict=True)], sizes

    def slice(self, name, shape):
        count = self.random.randint(1, len(shape))
        offsets, sizes = self.window(shape[:count])
        fields, new = f"{offsets=}, {sizes=}, strides={[1] * count}", sizes + shape[count:]
        types = f"{vector(shape)} to {vector(new)}"
        self.keep_vector(f"vector.extract_strided_slice {name} {{{fields}}} : {types}", new)

    def insert_slice(self, name, shape):
        offsets, sizes = self.window(shape)
        sizes = sizes[self.random.randrange(len(sizes)) :]
        operands = f"{self.of_shape(sizes)}, {name} {{{offsets=}, strides={[1] * len(sizes)}}}"
        types = f"{vector(sizes)} into {vector(shape)}"
        self.keep_vector(f"vector.insert_strided_slice {operands} : {types}", shape)

    def shuffle(self, name, shape):
        picks = self.random.choices(range(2 * shape[0]), k=self.random.randint(1, 4))
        operands = f"{name}, {self.of_shape(shape)} {picks} : {vector(shape)}, {vector(shape)}"
        self.keep_vector(f"vector.shuffle {operands}", [len(picks), *shape[1:]])

    def choose(self, name, shape):
        operands = f"{self.mask(shape)}, {name}, {self.of_shape(shape)}"
        self.keep_vector(f"arith.select {operands} : {vector(shape, 'i1')}, {vector(shape)}", shape)

    def reduce(self, name, shape):
        axes = sorted(self.random.sample(range(len(shape)), self.random.randint(1, len(shape))))
        rest = [size for axis, size in enumerate(shape) if axis not in axes]
        operands = f"<{self.random.choice(KINDS)}>, {name}, {self.of_shape(rest)} {axes}"
        text = f"vector.multi_reduction {operands} : {vector(shape)} to {part(rest)}"
        if self.random.random() < 0.3:
            types = f"{vector(shape, 'i1')} -> {part(rest)}"
            text = f"vector.mask {self.mask(shape)} {{ {text} }} : {types}"
        self.keep_vector(text, rest)

    def view(self):
        """A memref that covers some of the buffer, with its type."""
        name, type = "%buffer", BUFFER
        if self.random.random() < 0.5:
            name, type = self.emit(f"memref.cast {name} : {type} to {VIEW}"), VIEW
        if self.random.random() < 0.6:
            offsets, steps = (
                joined(self.number(2) for _ in range(3)),
                joined(self.constant("index", self.random.randint(1, 2)) for _ in range(3)),
            )
            sizes = joined([self.constant("index", 2)] * 3)
            entries = f"{name}[{offsets}] [{sizes}] [{steps}]"
            name, type = self.emit(f"memref.subview {entries} : {type} to {VIEW}"), VIEW
        return name, type

    def transfer(self, name, shape):
        axes = self.random.sample(range(3), len(shape))
        map = f"affine_map<(d0, d1, d2) -> ({joined(f'd{axis}' for axis in axes)})>"
        base, type = self.view()
        place = f"{base}[{joined(self.number(2) for _ in range(3))}]"
        in_memory_order = [size for _, size in sorted(zip(axes, shape, strict=True))]
        rest = f", {self.mask(in_memory_order)}" if self.random.random() < 0.3 else ""
        rest += f" {{permutation_map = {map}}}"
        if self.random.random() < 0.5:
            operands = f"{place}, {self.value('i32')}{rest}"
            self.keep_vector(f"vector.transfer_read {operands} : {type}, {vector(shape)}", shape)
        else:
            types = f"{vector(shape)}, {type}"
            self.lines.append(f"vector.transfer_write {name}, {place}{rest} : {types}")

    def text(self, head, size):
        self.vectors = []
        steps = [self.extract, self.insert, self.broadcast, self.transpose, self.reshape] * 2
        steps += [self.slice, self.insert_slice, self.shuffle, self.transfer] * 2
        steps += [self.choose, self.reduce]
        origin, whole = joined([self.constant("index", 0)] * 3), vector([4, 4, 4])
        start = self.emit(f'arith.constant dense<"0x{self.random.randbytes(256).hex()}"> : {whole}')
        self.lines.append(f"%buffer = memref.alloca() : {BUFFER}")
        self.lines.append(f"vector.store {start}, %buffer[{origin}] : {BUFFER}, {whole}")
        for _ in range(size):
            if not self.vectors or self.random.random() < 0.15:
                self.of_shape(self.shape())
            self.random.choice(steps)(*self.vectors[-1])
        self.keep_vector(f"vector.load %buffer[{origin}] : {BUFFER}, {whole}", [4, 4, 4])
        for name, shape in self.vectors:
            row = vector([prod(shape)])
            flat = self.emit(f"vector.shape_cast {name} : {vector(shape)} to {row}")
            weights = self.emit(f"arith.constant dense<{[*range(1, 2 * prod(shape), 2)]}> : {row}")
            weighted = self.emit(f"arith.muli {flat}, {weights} : {row}")
            self.keep(f"vector.reduction <add>, {weighted} : {row} into i32", "i32")
        return "\n".join([f"func.func {head}{SIGNATURE} {{", *self.finished()])


def vector_program(random):
    return VectorFunction(random, []).text("@f", random.randint(4, 12))
