"""Random programs on tensors, with loops, branches, slices and calls, and their values by NumPy.

Each value is built together with a function from the environment to its array.
"""

import random

import numpy as np

SIZE = 8


class Program:
    """`text` defines `@f(tensor, tensor, i1)`; `run(a, b, flag)` gives its results."""

    def __init__(self, seed, dynamic=False, length=9):
        self.random, self.count, self.dynamic = random.Random(seed), 0, dynamic
        self.functions, self.callees = [], []
        for number in range(self.random.randint(0, 2)):
            self.callees.append(self.function(f"private @g{number}", f"@g{number}", 4))
        _, self.run = self.function("@f", "@f", length)
        self.text = "\n".join(self.functions)

    def type(self, size):
        return f"tensor<{'?' if self.dynamic else size}xi32>"

    def name(self):
        self.count += 1
        return f"%v{self.count}"

    def function(self, head, symbol, length):
        a, b, whole = self.name(), self.name(), self.type(SIZE)
        lines = [f"%c{n} = arith.constant {n} : index" for n in range(SIZE + 1)]
        steps, results = self.block(
            lines, {a: SIZE, b: SIZE}, ["%c1", "%c2"], length, 0, [SIZE] * 2
        )
        self.functions.append(
            f"func.func {head}({a}: {whole}, {b}: {whole}, %flag: i1) -> ({whole}, {whole})"
            " attributes {no_inline} {\n" + "\n".join(lines)
            + f"\nreturn {', '.join(results)} : {whole}, {whole}\n}}"
        )  # fmt: skip

        def run(first, second, flag):
            known = {a: first, b: second, "%flag": flag} | {f"%c{n}": n for n in range(SIZE + 1)}
            return steps(known)

        return symbol, run

    def pick(self, scope, size):
        fitting = [name for name, each in scope.items() if each == size]
        return fitting[-1 - min(int(self.random.expovariate(0.6)), len(fitting) - 1)]

    def block(self, lines, scope, indices, length, depth, wanted):
        scope, steps = dict(scope), []
        kinds = ["insert", "insert", "add", "reverse", "fill", "slice", "put", "tile", "constant"]
        kinds += ["select", "reshape", "call"] + ["for", "for", "while", "if", "if", "forall"] * (
            depth < 2
        )
        for _ in range(length):
            size = self.random.choice(list(scope.values()))
            made = getattr(self, f"make_{self.random.choice(kinds)}")(
                lines, scope, indices, depth, size
            )
            if made:
                scope |= made[0]
                steps.append(made)
        results = [self.pick(scope, size) for size in wanted]

        def run(known):
            known = dict(known)
            for names, compute in steps:
                known.update(zip(names, compute(known), strict=True))
            return [known[name] for name in results]

        return run, results

    def make_insert(self, lines, scope, indices, depth, size):
        new, old, other = self.name(), self.pick(scope, size), self.pick(scope, SIZE)
        at, source = self.random.choice(indices), self.random.choice(indices)
        lines += [
            f"{new}e = tensor.extract {other}[{source}] : {self.type(SIZE)}",
            f"{new}d = arith.addi {new}e, {new}e : i32",
            f"{new} = tensor.insert {new}d into {old}[{at}] : {self.type(size)}",
        ]

        def compute(known):
            array = known[old].copy()
            array[known[at]] = (known[other] * 2)[known[source]]
            return [array]

        return {new: size}, compute

    def destination(self, lines, scope, size):
        if self.random.random() < 0.6:
            return self.pick(scope, size)
        new = self.name()
        lines.append(f"{new} = tensor.empty({f'%c{size}' * self.dynamic}) : {self.type(size)}")
        return new

    def make_add(self, lines, scope, indices, depth, size, reverse=False, into=None):
        new, type = self.name(), self.type(size)
        a, b = self.pick(scope, size), self.pick(scope, size)
        into = into or self.destination(lines, scope, size)
        accumulates = into in scope and self.random.random() < 0.5
        same, first = "affine_map<(i) -> (i)>", f"{size - 1} - i" if reverse else "i"
        lines.append(
            f"{new} = linalg.generic {{indexing_maps = [affine_map<(i) -> ({first})>, {same}, {same}],"
            f' iterator_types = ["parallel"]}} ins({a}, {b} : {type}, {type}) outs({into} : {type}) {{\n'
            f"^bb0({new}a: i32, {new}b: i32, {new}c: i32):\n{new}s = arith.addi {new}a, {new}b : i32\n"
            f"{new}t = arith.xori {new}s, {new}{'c' if accumulates else 'b'} : i32\n"
            f"linalg.yield {new}t : i32 }} -> {type}"
        )
        step = -1 if reverse else 1
        return {new: size}, lambda k: [(k[a][::step] + k[b]) ^ k[into if accumulates else b]]

    def make_reverse(self, *arguments):
        return self.make_add(*arguments, reverse=True)

    def make_fill(self, lines, scope, indices, depth, size):
        new, type, number = self.name(), self.type(size), self.random.randint(1, 99)
        into = self.destination(lines, scope, size)
        lines += [
            f"{new}c = arith.constant {number} : i32",
            f"{new} = linalg.fill ins({new}c : i32) outs({into} : {type}) -> {type}",
        ]
        return {new: size}, lambda known: [np.full(size, number, np.int32)]

    def make_constant(self, lines, scope, indices, depth, size):
        new, numbers = self.name(), [self.random.randint(1, 99) for _ in range(size)]
        lines += [
            f"{new}c = arith.constant dense<{numbers}> : tensor<{size}xi32>",
            f"{new} = tensor.cast {new}c : tensor<{size}xi32> to {self.type(size)}",
        ]
        return {new: size}, lambda known: [np.array(numbers, np.int32)]

    def box(self, indices):
        at, stride = self.random.choice([*indices, "0", "1"]), 1
        if at.isdigit():
            stride = self.random.choice([1, 2])

        def place(known):
            start = int(at) if at.isdigit() else known[at]
            return slice(start, start + 4 * stride, stride)

        return f"[{at}] [{'%c' * self.dynamic}4] [{stride}]", place

    def make_slice(self, lines, scope, indices, depth, size, box=None, whole=None):
        new, whole, (text, place) = (
            self.name(),
            whole or self.pick(scope, SIZE),
            box or self.box(indices),
        )
        lines.append(
            f"{new} = tensor.extract_slice {whole}{text} : {self.type(SIZE)} to {self.type(4)}"
        )
        return {new: 4}, lambda known: [known[whole][place(known)]]

    def make_put(self, lines, scope, indices, depth, size, box=None, whole=None):
        if 4 not in scope.values():
            return None
        new, whole, (text, place) = (
            self.name(),
            whole or self.pick(scope, SIZE),
            box or self.box(indices),
        )
        part = self.pick(scope, 4)
        lines.append(
            f"{new} = tensor.insert_slice {part} into {whole}{text} : {self.type(4)} into {self.type(SIZE)}"
        )

        def compute(known):
            array = known[whole].copy()
            array[place(known)] = known[part]
            return [array]

        return {new: SIZE}, compute

    def make_tile(self, lines, scope, indices, depth, size):
        """Take a slice out, work on it, and put it back."""
        box, whole = self.box(indices), self.pick(scope, SIZE)
        part, take = self.make_slice(lines, scope, indices, depth, size, box, whole)
        work, (done,) = self.block(lines, scope | part, indices, 2, depth + 1, [4])
        new, put = self.make_put(lines, {done: 4}, indices, depth, size, box, whole)

        def compute(known):
            inner = known | dict(zip(part, take(known), strict=True))
            return put(known | {done: work(inner)[0]})

        return new, compute

    def make_select(self, lines, scope, indices, depth, size):
        new, a, b = self.name(), self.pick(scope, size), self.pick(scope, size)
        lines.append(f"{new} = arith.select %flag, {a}, {b} : {self.type(size)}")
        return {new: size}, lambda known: [known[a if known["%flag"] else b]]

    def make_reshape(self, lines, scope, indices, depth, size):
        new, old, type = self.name(), self.pick(scope, size), self.type(size)
        rows = f"{'%c' * self.dynamic}{size // 2}"
        matrix = f"tensor<{'?' if self.dynamic else size // 2}x2xi32>"
        lines += [
            f"{new}m = tensor.expand_shape {old} [[0, 1]] output_shape [{rows}, 2] : {type} into {matrix}",
            f"{new}c = arith.constant 5 : i32",
            f"{new}i = tensor.insert {new}c into {new}m[%c1, %c0] : {matrix}",
            f"{new} = tensor.collapse_shape {new}i [[0, 1]] : {matrix} into {type}",
        ]
        return {new: size}, lambda known: [np.where(np.arange(size) == 2, 5, known[old])]

    def make_call(self, lines, scope, indices, depth, size):
        if not self.callees:
            return None
        (symbol, run), type = self.random.choice(self.callees), self.type(SIZE)
        new, a, b = [self.name(), self.name()], self.pick(scope, SIZE), self.pick(scope, SIZE)
        lines.append(
            f"{', '.join(new)} = func.call {symbol}({a}, {b}, %flag) : ({type}, {type}, i1) -> ({type}, {type})"
        )
        return dict.fromkeys(new, SIZE), lambda known: run(known[a], known[b], known["%flag"])

    def carried(self, scope, size):
        sizes = [size, SIZE][: self.random.randint(1, 2)]
        inits = [self.pick(scope, each) for each in sizes]
        inside, results = ({self.name(): each for each in sizes} for _ in range(2))
        pairs = ", ".join(f"{new} = {old}" for new, old in zip(inside, inits, strict=True))
        return sizes, inits, inside, results, pairs, ", ".join(map(self.type, sizes))

    def repeat(self, body, inits, inside, counter, trips):
        def compute(known):
            values = [known[each] for each in inits]
            for trip in range(trips):
                values = body(known | dict(zip(inside, values, strict=True)) | {counter: trip})
            return values

        return compute

    def make_for(self, lines, scope, indices, depth, size):
        sizes, inits, inside, results, pairs, types = self.carried(scope, size)
        at, trips = self.name(), self.random.choice([0, 1, 3, 3])
        lines.append(
            f"{', '.join(results)} = scf.for {at} = %c0 to %c{trips} step %c1 iter_args({pairs}) -> ({types}) {{"
        )
        body, yielded = self.block(lines, scope | inside, [*indices, at], 3, depth + 1, sizes)
        lines.append(f"scf.yield {', '.join(yielded)} : {types} }}")
        return results, self.repeat(body, inits, inside, at, trips)

    def make_while(self, lines, scope, indices, depth, size):
        sizes, inits, first, results, pairs, types = self.carried(scope, size)
        inside, at, trips = (
            {self.name(): each for each in sizes},
            self.name(),
            self.random.choice([0, 3]),
        )
        arguments = ", ".join(f"{name}: {self.type(each)}" for name, each in inside.items())
        lines.append(
            f"{at}r, {', '.join(results)} = scf.while ({at}b = %c0, {pairs}) : (index, {types}) -> (index, {types}) {{\n"
            f"{at}c = arith.cmpi slt, {at}b, %c{trips} : index\n"
            f"scf.condition({at}c) {at}b, {', '.join(first)} : index, {types}\n"
            f"}} do {{ ^bb0({at}: index, {arguments}):\n{at}n = arith.addi {at}, %c1 : index"
        )
        body, yielded = self.block(lines, scope | inside, [*indices, at], 3, depth + 1, sizes)
        lines.append(f"scf.yield {at}n, {', '.join(yielded)} : index, {types} }}")
        return results, self.repeat(body, inits, inside, at, trips)

    def make_if(self, lines, scope, indices, depth, size):
        sizes, _, _, results, _, types = self.carried(scope, size)
        branches = []
        for head in (f"{', '.join(results)} = scf.if %flag -> ({types}) {{", "else {"):
            lines.append(head)
            body, yielded = self.block(
                lines, scope, indices, self.random.randint(0, 2), depth + 1, sizes
            )
            lines.append(f"scf.yield {', '.join(yielded)} : {types} }}")
            branches.append(body)
        return results, lambda known: branches[not known["%flag"]](known)

    def make_forall(self, lines, scope, indices, depth, size):
        new, old, whole = self.name(), self.pick(scope, SIZE), self.type(SIZE)
        box = f"[{new}o] [{'%c' * self.dynamic}4] [1]"
        lines += [
            f"{new} = scf.forall ({new}t) in (2) shared_outs({new}s = {old}) -> ({whole}) {{",
            f"{new}o = arith.muli {new}t, %c4 : index",
            f"{new}p = tensor.extract_slice {new}s{box} : {whole} to {self.type(4)}",
        ]
        body, (done,) = self.block(lines, scope | {f"{new}p": 4}, indices, 2, 2, [4])
        lines.append(
            f"scf.forall.in_parallel {{ tensor.parallel_insert_slice {done} into {new}s{box}"
            f" : {self.type(4)} into {whole} }} }}"
        )

        def compute(known):
            return [
                np.concatenate(
                    [body(known | {f"{new}p": half})[0] for half in np.split(known[old], 2)]
                )
            ]

        return {new: SIZE}, compute
