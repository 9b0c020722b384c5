"""`goto` and its kin, in random programs, beside the same programs compiled as C."""

import ctypes
import random
import shutil
import subprocess

import numpy as np
import pytest

from pymlir.opencl import Program

ITEMS = 16


class Generator:
    """Statements that fold their path into `h`. Every jump and turn spends fuel, so all end."""

    def __init__(self, seed):
        self.chance, self.labels, self.count = random.Random(seed), [], 0

    def number(self):
        self.count += 1
        return self.count

    def test(self):
        return f"(h >> {self.chance.randrange(8, 28)} & 1)"

    def block(self, depth, exits):
        count = self.chance.randint(1, 3)
        return "{" + " ".join(self.statement(depth, exits) for _ in range(count)) + "}"

    def statement(self, depth, exits):
        kinds = ["step", "goto", "label", "exit"] + ["if", "loop", "switch"] * (depth > 0)
        match self.chance.choice(kinds):
            case "goto":
                return f"if (fuel-- > 0 && {self.test()}) goto @;"
            case "label":
                self.labels.append(name := f"l{self.number()}")
                return f"{name}: {self.statement(depth, exits)}"
            case "exit":
                return f"if ({self.test()} && {self.test()}) {self.chance.choice(exits)};"
            case "if":
                arms = [self.block(depth - 1, exits) for _ in range(2)]
                return f"if ({self.test()}) {arms[0]} else {arms[1]}"
            case "loop":
                body = self.block(depth - 1, ["break", "continue", "return h"])
                again = f"fuel-- > 0 && (h = h * 69069 + 1, {self.test()} || {self.test()})"
                forms = f"while ({again}) {body}", f"do {body} while ({again});"
                return self.chance.choice([*forms, f"for (h += 3; {again}; h ^= 5) {body}"])
            case "switch":
                a, b, c, d = (self.block(depth - 1, [*exits, "break"]) for _ in range(4))
                last = self.chance.choice(["default", "case 3"])
                inner = f"if ({self.test()}) {{ {b} case 2: {c} }}"
                return f"switch (h >> 12 & 3) {{ case 0: {a} {inner} {last}: {d} }}"
        return f"h = h * 1664525 + {self.number()};"

    def function(self, name):
        body = " ".join(self.statement(2, ["return ~h"]) for _ in range(4))
        while "@" in body:
            body = body.replace("@", self.chance.choice([*self.labels, "end"]), 1)
        return f"unsigned {name}(unsigned h) {{ int fuel = 30; {body} end: return h; }}\n"


def check_against_c(seeds, folder):
    functions = "".join(Generator(seed).function(f"f{seed}") for seed in seeds)
    command = ["clang-22", "-w", "-shared", "-fPIC", "-xc", "-", "-o", folder / "c.so"]
    subprocess.run(command, input=functions.encode(), check=True)
    library = ctypes.CDLL(str(folder / "c.so"))
    kernels = "".join(
        f"kernel void k{s}(global uint *h) {{ int i = get_global_id(0); h[i] = f{s}(h[i]); }}"
        for s in seeds
    )
    program = Program(functions + kernels).build()
    for seed in seeds:
        values = np.random.default_rng(seed).integers(0, 2**32, ITEMS, np.uint32)
        expected = [library[f"f{seed}"](ctypes.c_uint(each)) % 2**32 for each in values.tolist()]
        getattr(program, f"k{seed}")(ITEMS, ITEMS, values)
        assert values.tolist() == expected, Generator(seed).function("f")


@pytest.mark.skipif(not shutil.which("clang-22"), reason="needs clang-22")
def test_random_jumps_agree_with_c(tmp_path):
    check_against_c(range(3), tmp_path)


def test_declarations_among_jumps():
    program = Program("""kernel void k(global int *out) {
        int i = get_global_id(0), turns = 0;
    again:
        if (turns) goto later;
        int kept = 100 + i, pair[] = {i, 7};
        global int *place = out + i;
    later:
        kept += pair[1];
        if (++turns <= i) goto again;
        *place = kept + pair[0];
    }""").build()
    program.k(16, 16, out := np.zeros(16, np.int32))
    assert out.tolist() == [107 + 9 * i for i in range(16)]


def test_barrier_in_an_outer_loop_of_jumps():
    program = Program("""kernel void k(global int *out) {
        local int shared[32];
        int i = get_local_id(0), round = 0, total = 0, n;
    outer:
        n = 0;
    inner:
        if (++n < i) goto inner;
        shared[i] = n + round;
        barrier(CLK_LOCAL_MEM_FENCE);
        total += shared[31 - i];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (++round < 3) goto outer;
        out[i] = total;
    }""").build()
    program.k(32, 32, out := np.zeros(32, np.int32))
    assert out.tolist() == [3 * max(31 - i, 1) + 3 for i in range(32)]
