"""Random loop nests over two arguments, which may be one array, and some local buffers."""

SIDE = 12
TYPE = f"memref<{SIDE}x{SIDE}xi32>"


class Nests:
    """Every counter stays in 0..5, and so every subscript within the buffers."""

    def __init__(self, random, name, structured):
        self.random, self.structured, self.lines, self.count = random, structured, [], 0
        self.buffers = ["%a", "%b"]
        noalias = " {llvm.noalias}" if name.endswith("_apart") else ""
        self.lines.append(f"func.func @{name}(%a: {TYPE}{noalias}, %b: {TYPE}, %n: index) {{")
        self.lines += [f"%c{n} = arith.constant {n} : index" for n in range(7)]
        self.lines.append("%three = arith.constant 3 : i32")
        # The nests of a program mostly agree, or nothing would ever be fused.
        self.habit = [self.bounds(), self.bounds()]
        for _ in range(random.randrange(3)):
            self.local()
        for _ in range(random.randint(2, 4)):
            self.nest([], random.choice([1, 2, 2, 2, 3]))
        self.lines += [f"memref.dealloc {each} : {TYPE}" for each in self.buffers[2:]]
        self.lines.append("return }")

    def value(self, text):
        self.count += 1
        self.lines.append(f"%v{self.count} = {text}")
        return f"%v{self.count}"

    def local(self):
        buffer = self.value(f"memref.alloc() : {TYPE}")
        self.lines.append(f"affine.for %x = 0 to {SIDE} {{ affine.for %y = 0 to {SIDE} {{")
        element = self.value(f"affine.load {self.random.choice(self.buffers)}[%y, %x] : {TYPE}")
        self.lines.append(f"affine.store {element}, {buffer}[%x, %y] : {TYPE} }} }}")
        self.buffers.append(buffer)

    def bounds(self):
        pick = self.random.choice
        return pick([0, 0, 0, 1]), pick([6, 6, 5, 4, 1, "%n"]), pick([1, 1, 1, 1, 2, 4])

    def place(self, counters):
        pick, subscripts = self.random.choice, []
        for dim in range(2):
            i, j = counters[dim % len(counters)], pick(counters)
            odd = [f"{i} + 1", j, f"{i} + {j}", f"{i} * 2", f"5 - {i}", f"{i} floordiv 2", "1"]
            subscripts.append(pick(odd) if self.random.random() < 0.3 else i)
        return subscripts

    def access(self, counters, text, buffer):
        subscripts = self.place(counters)
        if not self.structured:
            return f"affine.{text} {buffer}[{', '.join(subscripts)}] : {TYPE}"
        dims = ", ".join(counters).replace("%", "")
        maps = [f"affine_map<({dims}) -> ({each.replace('%', '')})>" for each in subscripts]
        indices = [self.value(f"affine.apply {map}({', '.join(counters)})") for map in maps]
        return f"memref.{text} {buffer}[{', '.join(indices)}] : {TYPE}"

    def statement(self, counters):
        total = "%three"
        for _ in range(self.random.randrange(3)):
            element = self.value(self.access(counters, "load", self.random.choice(self.buffers)))
            total = self.value(f"arith.muli {total}, %three : i32")
            total = self.value(f"arith.addi {total}, {element} : i32")
        at = self.value(f"arith.index_cast {self.random.choice(counters)} : index to i32")
        total = self.value(f"arith.xori {total}, {at} : i32")
        self.lines.append(
            self.access(counters, f"store {total},", self.random.choice(self.buffers))
        )

    def nest(self, counters, depth):
        usual = self.habit[len(counters) % 2]
        lower, upper, step = usual if self.random.random() < 0.8 else self.bounds()
        counters = [*counters, f"%i{len(counters)}"]
        if self.structured:
            upper = upper if upper == "%n" else f"%c{upper}"
            self.lines.append(f"scf.for {counters[-1]} = %c{lower} to {upper} step %c{step} {{")
        else:
            self.lines.append(f"affine.for {counters[-1]} = {lower} to {upper} step {step} {{")
        if depth == 1 or self.random.random() < 0.15:
            self.statement(counters)
        if depth > 1:
            self.nest(counters, depth - 1)
        if self.random.random() < 0.2:
            self.statement(counters)
        self.lines.append("}")


def nests(random, name, structured=False):
    """A function `@name(%a, %b, %n)`. One whose name ends in `_apart` may not get one array twice."""
    return "\n".join(Nests(random, name, structured).lines)
