"""Random programs with no undefined behaviour. `@f` gives a checksum of all that it computes."""

INTEGERS = {"i1": 1, "i8": 8, "i13": 13, "i32": 32, "i64": 64}
FLOATS = {"f16": 16, "bf16": 16, "f32": 32, "f64": 64}
NUMBERS = ["i8", "i13", "i32", "i64", *FLOATS]
TOTAL = "addi subi muli andi ori xori addi subi maxsi maxui minsi minui".split()
DIVISIONS = "divsi divui remsi remui ceildivsi ceildivui floordivsi".split()
FLOAT_OPS = "addf subf mulf divf maximumf minimumf".split()
EXACT_FUNCTIONS = "arith.negf math.absf math.floor math.ceil math.roundeven math.sqrt".split()
SIGNATURE = "(%a: i64, %b: i32, %x: f64) -> i64"
CELLS = 4


class Function:
    """`random` is a `random.Random`, which Hypothesis may control."""

    def __init__(self, random, callees):
        self.random, self.callees, self.lines, self.count = random, callees, [], 0
        self.scope = [("%a", "i64"), ("%b", "i32"), ("%x", "f64")]
        self.slots = {}

    def name(self):
        self.count += 1
        return f"%v{self.count}"

    def emit(self, text):
        name = self.name()
        self.lines.append(f"{name} = {text}")
        return name

    def keep(self, text, type):
        self.scope.append((self.emit(text), type))
        return self.scope[-1][0]

    def constant(self, type, number=None):
        if number is None and type in FLOATS:
            number = self.random.choice([0.0, -0.0, 1.0, -1.0, 0.1, 2.5, -7.75, 3.0e4])
        elif number is None:
            half = 1 << INTEGERS[type] - 1
            number = self.random.choice([0, 1, -1, 2, 7, -5, half - 1, -half])
            number = number & 1 if type == "i1" else number
        return self.emit(f"arith.constant {number} : {type}")

    def value(self, type):
        known = [name for name, each in self.scope if each == type]
        if not known or self.random.random() < 0.3:
            return self.constant(type)
        return self.random.choice(known[-4:])

    def masked(self, type, mask):
        return self.emit(f"arith.andi {self.value(type)}, {self.constant(type, mask)} : {type}")

    def index(self, mask):
        return self.emit(f"arith.index_cast {self.masked('i32', mask)} : i32 to index")

    def condition(self):
        type = self.random.choice(NUMBERS)
        names = "oeq olt ule une uno" if type in FLOATS else "eq ne slt sge ult ugt"
        op = f"arith.cmp{'f' if type in FLOATS else 'i'} {self.random.choice(names.split())}"
        return self.keep(f"{op}, {self.value(type)}, {self.value(type)} : {type}", "i1")

    def arithmetic(self, type):
        choose, lhs, kind = self.random.choice, self.value(type), self.random.random()
        if type in FLOATS and kind < 0.25:
            return self.keep(f"{choose(EXACT_FUNCTIONS)} {lhs} : {type}", type)
        if type in FLOATS or kind < 0.7:
            op, rhs = choose(FLOAT_OPS if type in FLOATS else TOTAL), self.value(type)
        elif kind < 0.85:
            op, rhs = choose(["shli", "shrsi", "shrui"]), self.masked(type, INTEGERS[type] - 1)
        else:
            op, base = choose(DIVISIONS), self.constant(type, choose([1, 3, -70]))
            rhs = self.emit(f"arith.addi {self.masked(type, 63)}, {base} : {type}")
        return self.keep(f"arith.{op} {lhs}, {rhs} : {type}", type)

    def cast(self, type):
        # No op casts between the two floats of 16 bits, and LLVM rounds twice on the way to bf16.
        sources = ["f32", "i8"] if type == "bf16" else {**INTEGERS, **FLOATS}
        source = self.random.choice([each for each in sources if type not in (each, each[1:])])
        value, sign = self.value(source), self.random.choice(["si", "ui"])
        if source in INTEGERS and type in INTEGERS:
            op = "trunci" if INTEGERS[source] > INTEGERS[type] else f"ext{sign}"
        elif source in INTEGERS:
            op = f"{sign}tofp"
        elif type in FLOATS:
            op = "extf" if FLOATS[type] > FLOATS[source] else "truncf"
        else:
            size, limit = self.emit(f"math.absf {value} : {source}"), self.constant(source, 99.0)
            fits = self.emit(f"arith.cmpf olt, {size}, {limit} : {source}")
            op, value = "fptosi", self.emit(f"arith.select {fits}, {value}, {limit} : {source}")
        self.keep(f"arith.{op} {value} : {source} to {type}", type)

    def select(self, type):
        choices = f"{self.value(type)}, {self.value(type)}"
        condition = self.value("i1") if self.random.random() < 0.5 else self.condition()
        self.keep(f"arith.select {condition}, {choices} : {type}", type)

    def access(self, type):
        scalar, array = self.slots[type]
        place = f"{scalar}[] : memref<{type}>"
        if self.random.random() < 0.4:
            place = f"{array}[{self.index(CELLS - 1)}] : memref<{CELLS}x{type}>"
        if self.random.random() < 0.5:
            self.keep(f"memref.load {place}", type)
        else:
            self.lines.append(f"memref.store {self.value(type)}, {place}")

    def call(self, type):
        if self.callees:
            arguments = ", ".join(map(self.value, ["i64", "i32", "f64"]))
            callee = self.random.choice(self.callees)
            self.keep(f"func.call @{callee}({arguments}) : (i64, i32, f64) -> i64", "i64")

    def body(self, depth, type, ending, *arguments):
        """Some statements, and then `ending` with a value of `type` in place of its `$`."""
        outer = list(self.scope)
        self.scope += arguments
        self.statements(self.random.randint(0, 4), depth + 1)
        self.lines.append(ending.replace("$", f"{self.value(type)} : {type}"))
        self.scope = outer

    def branch(self, type, depth):
        result = self.emit(f"scf.if {self.condition()} -> {type} {{")
        self.body(depth, type, "scf.yield $\n} else {")
        self.body(depth, type, "scf.yield $\n}")
        self.scope.append((result, type))

    def loop(self, type, depth):
        counter, carried = self.name(), self.name()
        state = f"iter_args({carried} = {self.value(type)}) -> ({type}) {{"
        if self.random.random() < 0.3:
            dialect, bounds = "affine", f"0 to {self.random.randint(0, 3)}"
        else:
            step = self.constant("index", self.random.randint(1, 2))
            dialect, bounds = "scf", f"{self.index(1)} to {self.index(3)} step {step}"
        result = self.emit(f"{dialect}.for {counter} = {bounds} {state}")
        number = self.emit(f"arith.index_cast {counter} : index to i32")
        self.body(depth, type, f"{dialect}.yield $\n}}", (carried, type), (number, "i32"))
        self.scope.append((result, type))

    def countdown(self, type, depth):
        left, carried, one = self.name(), self.name(), self.constant("i32", 1)
        inits = f"{left} = {self.masked('i32', 3)}, {carried} = {self.value(type)}"
        result, types = self.name(), f"i32, {type}"
        self.lines.append(f"{result}:2 = scf.while ({inits}) : ({types}) -> ({types}) {{")
        again = self.emit(f"arith.cmpi sge, {left}, {one} : i32")
        self.lines.append(f"scf.condition({again}) {left}, {carried} : {types}\n}} do {{")
        self.lines.append(f"^body({left}: i32, {carried}: {type}):")
        fewer, outer = self.emit(f"arith.subi {left}, {one} : i32"), list(self.scope)
        self.scope += [(left, "i32"), (carried, type)]
        self.statements(self.random.randint(0, 3), depth + 1)
        self.lines.append(f"scf.yield {fewer}, {self.value(type)} : {types}\n}}")
        self.scope = [*outer, (f"{result}#1", type)]

    def switch(self, type, depth):
        result = self.emit(f"scf.index_switch {self.index(3)} -> {type} case 1 {{")
        self.body(depth, type, "scf.yield $\n} case 2 {")
        self.body(depth, type, "scf.yield $\n} default {")
        self.body(depth, type, "scf.yield $\n}")
        self.scope.append((result, type))

    def expression(self, depth):
        if not depth:
            return self.random.choice(["d0", "d0", "d1", "5"])
        operator = self.random.choice(["+", "-", "*", "mod", "floordiv", "ceildiv"])
        rhs = self.expression(depth - 1) if operator in "+-" else self.random.choice([2, 3, 4, 8])
        return f"({self.expression(depth - 1)} {operator} {rhs})"

    def affine(self, type, depth):
        """Maps of a counter, whose range and step the simplifier may use."""
        counter, carried, lower = self.name(), self.name(), self.random.randint(-4, 4)
        bounds = f"{lower} to {self.random.randint(0, 9)} step {self.random.choice([1, 2, 4])}"
        state = f"iter_args({carried} = {self.index(7)}) -> index"
        result, last = self.emit(f"affine.for {counter} = {bounds} {state} {{"), counter
        for op in self.random.choice([["apply", "apply"], ["apply", "min"], ["max"]]):
            results = ", ".join(self.expression(2) for _ in range(1 if op == "apply" else 2))
            last = self.emit(f"affine.{op} affine_map<(d0, d1) -> ({results})>({last}, {counter})")
        scaled = self.emit(f"arith.muli {carried}, {self.constant('index', 31)} : index")
        self.lines.append(f"affine.yield {self.emit(f'index.add {scaled}, {last}')} : index\n}}")
        self.keep(f"arith.index_cast {result} : index to i32", "i32")

    def blocks(self, type, depth):
        """A counted loop of branches, with a switch inside."""
        left, carried, joined = self.name(), self.name(), self.name()
        start, one, zero = self.masked("i32", 3), self.constant("i32", 1), self.constant("i32", 0)
        result = self.emit(f"scf.execute_region -> {type} {{")
        self.lines.append(f"cf.br ^head({start}, {self.value(type)} : i32, {type})")
        self.lines.append(f"^head({left}: i32, {carried}: {type}):")
        cases = f"default: ^first, 1: ^second, 2: ^join({carried} : {type})"
        self.lines.append(f"cf.switch {self.masked('i32', 3)} : i32, [{cases}]\n^first:")
        self.body(depth, type, "cf.br ^join($)\n^second:", (carried, type))
        self.body(depth, type, f"cf.br ^join($)\n^join({joined}: {type}):", (left, "i32"))
        again = self.emit(f"arith.cmpi sgt, {left}, {zero} : i32")
        fewer = self.emit(f"arith.subi {left}, {one} : i32")
        self.lines.append(f"cf.cond_br {again}, ^head({fewer}, {joined} : i32, {type}), ^exit")
        self.lines.append(f"^exit:\nscf.yield {joined} : {type}\n}}")
        self.scope.append((result, type))

    def statements(self, count, depth):
        simple = [self.arithmetic] * 6 + [self.cast, self.select, self.call] + [self.access] * 3
        nested = [self.branch, self.loop, self.blocks, self.countdown, self.switch, self.affine]
        for _ in range(count):
            type = self.random.choice(self.types)
            if depth < 2 and self.random.random() < 0.25:
                self.random.choice(nested)(type, depth)
            else:
                self.random.choice(simple)(type)

    def bits(self, value, type):
        if type in FLOATS:
            # Which NaN an op gives is not defined.
            is_nan = self.emit(f"arith.cmpf uno, {value}, {value} : {type}")
            value = self.emit(
                f"arith.select {is_nan}, {self.constant(type, 9.0)}, {value} : {type}"
            )
            value = self.emit(f"arith.bitcast {value} : {type} to i{FLOATS[type]}")
            type = f"i{FLOATS[type]}"
        return value if type == "i64" else self.emit(f"arith.extui {value} : {type} to i64")

    def text(self, head, size):
        self.types = self.random.sample(NUMBERS, 2)
        for type in self.types:
            array_type = f"memref<{CELLS}x{type}>"
            scalar = self.emit(f"memref.alloca() : memref<{type}>")
            array = self.emit(f"memref.alloca() : {array_type}")
            self.slots[type] = scalar, array
            self.lines.append(f"memref.store {self.value(type)}, {scalar}[] : memref<{type}>")
            for cell in range(CELLS):
                value, at = self.value(type), self.constant("index", cell)
                self.lines.append(f"memref.store {value}, {array}[{at}] : {array_type}")
        self.statements(size, 0)
        for type, (scalar, _) in self.slots.items():
            self.keep(f"memref.load {scalar}[] : memref<{type}>", type)
        return "\n".join([f"func.func {head}{SIGNATURE} {{", *self.finished()])

    def finished(self):
        """The lines, ending with the return of the checksum."""
        total, prime = self.constant("i64", 17), self.constant("i64", 1099511628211)
        for value, type in self.scope:
            mixed = self.emit(f"arith.xori {total}, {self.bits(value, type)} : i64")
            total = self.emit(f"arith.muli {mixed}, {prime} : i64")
        return [*self.lines, f"return {total} : i64\n}}"]


def program(random):
    helper = Function(random, []).text("private @helper", random.randint(0, 4))
    return helper + "\n" + Function(random, ["helper"]).text("@f", random.randint(8, 24))
