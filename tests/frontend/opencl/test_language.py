"""The C of OpenCL C, run on the CPU."""

import random
import textwrap

import numpy as np
import pytest

from pymlir.opencl import Program


def evaluate(expressions, setup="", prelude="", type="long"):
    """The values of expressions. `n` is 1 and `f` 1.0f, both unknown to the compiler."""
    stores = "".join(f"out[{at}] = {each};\n" for at, each in enumerate(expressions))
    source = f"{prelude}\nkernel void k(global {type} *out, int n, float f) {{ {setup}\n{stores} }}"
    out = np.zeros(len(expressions), {"long": np.int64, "double": np.float64}[type])
    Program(source).build().k(1, 1, out, 1, 1.0)
    return out.tolist()


def check(cases, **parts):
    assert dict(zip(cases, evaluate(list(cases), **parts), strict=True)) == cases


ARITHMETIC = {
    "-7 * N / 2": -3, "-7 * N % 2": -1, "7u * N / 2": 3, "-N < 1u": 0, "-N < 1L": 1,
    "(uchar)(200 * N) + (uchar)100": 300, "(char)(200 * N)": -56, "(ushort)-N": 65535,
    "-N >> 1": -1, "(uint)-N >> 31": 1, "N << 33": 2, "1L * N << 33": 1 << 33,
    "(uchar)N << 8": 256, "~(uchar)N": -2, "!N + !!(5 * N)": 1, "(N > 0) - (N < 0) * 2": 1,
    "-(N > 0)": -1, "(bool)(256 * N)": 1, "(int)(-2.7f * N)": -2, "0xffffffff + N": 0,
    "4294967295 + N": 1 << 32, "010 + 0b11 + 'a' + N": 109, "'\\xff' * N": -1,
    "(N ? 1 : 2u) - 2": 2**32 - 1, "(long)(16777217 * N + 0.0f)": 16777216,
    "(long)(16777217 * N + 0.0)": 16777217, "(long)(half)(2049 * N)": 2048,
    "sizeof(N + 1L) + sizeof(float3)": 24, "(N, 5)": 5, "(float)(N == 1) == 1.0f": 1,
    "(ulong)-N / 2": 2**63 - 1, "(ulong)(1e19 * N) / 10": 10**18, "vec_step(int3) * N": 4,
}  # fmt: skip


@pytest.mark.parametrize("one", ["1", "n"])
def test_promotions_and_conversions_folded_or_not(one):
    check({text.replace("N", one): value for text, value in ARITHMETIC.items()})


def test_division_by_zero_does_not_trap():
    values = evaluate(["5 / (n - 1)", "5 % (n - 1)", "(INT_MIN + n - 1) / -n", "7 / 0", "42"])
    assert values[-1] == 42


def test_side_effects_happen_once_and_only_where_reached():
    setup = """
        int a[4] = {0}, i = 0, calls = 0;
        a[i++] += 5; a[i++]++; --a[i];
        int x = n || calls++, y = !n && calls++, z = n && ++calls, w = n ? 7 : calls++;
        uchar c = 255; c += n; int s = sizeof(calls++); int t = ({ int q = 3; q * n; });
    """
    cases = {
        "a[0]": 5,
        "a[1]": 1,
        "a[2]": -1,
        "i": 2,
        "calls": 1,
        "x + y + z + w": 9,
        "c": 0,
        "t": 3,
    }
    check(cases, setup=setup)


def test_vectors():
    setup = """
        int4 v = (int4)(1, (int2)(2, 3), 4) * n, w = v;
        w.xz = w.zx; w.hi.y = 9;
        int8 e = (int8)(v, w); e.even = (int4)(0);
        int3 t = v.xyz; t.hi.x++; t[n] += 10;
        uchar2 u = (uchar2)(200, 100) * (uchar)n; u += u;
        int4 picked = v > 2 ? v : -v; int4 braces = {1, 2};
    """
    check({
        "w.x * 1000 + w.y * 100 + w.z * 10 + w.w": 3219, "e.s7 + e.s6 + e.s1": 11, "t.y + t.z": 16,
        "u.x": 144, "(v == 2).y": -1, "(!v).x": 0, "(v && v - 1).x + (v || 0).w": -1,
        "picked.x + picked.w": 3, "(int2)(5, 6).y": 6, "v.wzyx.lo.x": 4, "(v << 33).w": 8,
        "((float4)(f) / 2).z == 0.5f": 1, "braces.y + braces.w": 2, "v[n + 1]": 3,
    }, setup=setup)  # fmt: skip


def test_structs_unions_and_initializers():
    prelude = """
        typedef struct { char tag; float2 at; short counts[3]; } Item;
        typedef struct __attribute__((packed)) { char a; int b; } Tight;
        struct Wide { char a; int b __attribute__((aligned(16))); };
        enum { RED, GREEN = 5, BLUE };
        constant Item table[] = {{1, (float2)(2, 3), {4, 5}}, [2] = {.counts[1] = 7, 8}};
        constant int grid[2][3] = {1, 2, 3, 4};
        Item bumped(Item item) { item.tag++; return item; }
        int tags(Item a, Item b) { return a.tag * 10 + b.tag; }
    """
    setup = """
        Item a = table[n - 1], b = bumped(a), many[20] = {[19].tag = 3};
        union { float f; uint u; uchar bytes[4]; } pun = {f};
        Tight tight[2] = {{1, 2}, {3, 0x01020304}}; tight[n].b += n; Tight copy = tight[n];
        char text[] = "ab" "c"; struct { int x; struct { int y; }; } nested = {1, {2}};
    """
    check({
        "sizeof(Item)": 24, "sizeof table / sizeof *table": 3, "sizeof(Tight)": 5, "BLUE": 6,
        "sizeof(struct Wide)": 32, "a.tag + b.tag * 10": 21, "b.at.y": 3, "b.counts[2]": 0,
        "table[n + 1].counts[2]": 8, "grid[n][0] + grid[n][1]": 4, "pun.u": 0x3F800000,
        "pun.bytes[n + 2]": 0x3F, "copy.b": 0x01020305, "sizeof text + text[n]": 102,
        "tags(bumped(a), bumped(b))": 23, "(n ? b : a).tag": 2, "many[18 + n].tag + many[n].tag": 3,
        "((Item){.tag = 9}).tag": 9, "nested.y": 2,
    }, setup=setup, prelude=prelude)  # fmt: skip


def test_pointers():
    prelude = """
        constant char *constant names[] = {"one", "three"};
        void swap(int **a, int **b) { int *t = *a; *a = *b; *b = t; }
        int *find(int *p, int *end, int x) { for (; p != end; p++) if (*p == x) return p; return 0; }
        int count(constant char *s) { int n = 0; while (*s++) n++; return n; }
    """
    setup = """
        int a[4] = {1, 2, 3, 4}, b[4] = {5, 6, 7, 8}, *p = a, *q = b + 1, m[2][2] = {1, 2, 3, 4};
        swap(&p, &q);
        int *from = a, *to = b;
        for (int i = 0; i < 3 * n; i++) { to[0] = from[0] * 2; int *t = from; from = to; to = t; }
        int *either = n ? b : a, *back = a + 3, (*row)[2] = m;
        if (n) back -= 2; else back--;
        struct { int *at; } holder = {a - 1};
    """
    check({
        "*p": 6, "q[1]": 2, "from[0]": 8, "to[0]": 4, "either[3]": 8, "*back": 2, "back - a": 1,
        "find(a + 1, a + 4, 3) - a": 2, "find(a, a + 4, 99) == NULL": 1, "count(names[n])": 5,
        "either == b": 1, "either == a": 0, "holder.at[n + 1]": 2, "row[n][n]": 4, "2[a]": 3,
        "*(int *)((char *)a + 8 * n)": 3, "*(int *)((size_t)a + 4)": 2, "((int2 *)b)[n].y": 8,
    }, setup=setup, prelude=prelude)  # fmt: skip


def test_loops_leave_their_counters_as_c_does():
    setup = """
        int i, j, k, turns = 0; size_t s; uint u;
        for (i = 0; i < 10 * n; i += 4) turns++;
        for (j = 7; j <= n; j++) turns += 100;
        for (k = 9; k >= n; k -= 2) turns += 10;
        for (s = n - 2; s < 5; s++) turns += 1000;
        for (u = 0x7ffffffe; u < 0x80000000u + n; u++) turns += 10000;
        int m = 5, c = 0; for (int x = 0; x < m; x++) { m--; c++; }
        int d = 0; for (int x = -n; x < 3u; x++) d++;
    """
    check(
        {"i": 12, "j": 7, "k": -1, "s": -1, "u": 0x80000001, "turns": 30053, "c": 3, "d": 0},
        setup=setup,
    )


def test_preprocessor(tmp_path):
    (tmp_path / "inc").mkdir()
    (tmp_path / "inc" / "far.h").write_text("#pragma once\nconstant int far = FROM_OPTION;\n")
    (tmp_path / "near.h").write_text(
        "#define GLUE(a, b) a##b\n#define SUM(a, ...) (a + __VA_ARGS__)\n"
    )
    (tmp_path / "k.cl").write_text(r"""#include "near.h"
#include <far.h>
#include <far.h>
#if defined(FLAG) && FLAG + 0x1 == 2 && __OPENCL_C_VERSION__ >= CL_VERSION_1_2
kernel void k(global float *out) {
  _Pragma("unroll") out[0] = GLUE(1.5, f) + SUM(far, 0x1p1f) + .5e1f + 1.f; out[1] = __LI\
NE__; out[2] = TWICE(M_PI_F); out[3] = sizeof(0.5);
}
#else
#error not reached
#endif""")
    options = ["-I", str(tmp_path / "inc"), "-DFLAG", "-D", "FROM_OPTION=10", "-DTWICE(x)=2*x"]
    out = np.zeros(4, np.float32)
    Program(tmp_path / "k.cl").build([*options, "-cl-single-precision-constant"]).k(1, 1, out)
    assert out.tolist() == [19.5, 6, 2 * np.float32(np.pi), 4]


def test_overloads():
    prelude = """
        #define OVERLOAD __attribute__((overloadable))
        int OVERLOAD kind(int x) { return 1; }
        int OVERLOAD kind(float x) { return 2; }
        int OVERLOAD kind(float2 x) { return 3; }
    """
    check({"kind((char)n)": 1, "kind(f)": 2, "kind((float2)f)": 3}, prelude=prelude)


def test_long_expressions_and_many_early_returns():
    returns = "".join(f"if (n == {each}) return {each * 2};" for each in range(60, 0, -1))
    check(
        {"+".join(["n"] * 1200): 1200, "pick(n)": 2},
        prelude=f"int pick(int n) {{ {returns} return 0; }}",
    )


class Twin:
    """Writes one random function of jumps in both C and Python."""

    def __init__(self, seed):
        self.random, self.loops = random.Random(seed), 0

    def test(self):
        text = f"({self.random.choice('abx')} >> {self.random.randrange(3)} & 3) == {self.random.randrange(4)}"
        return text, text

    def block(self, depth, jumps):
        parts = [self.statement(depth, jumps) for _ in range(self.random.randint(1, 3))]
        return "{" + " ".join(c for c, _ in parts) + "}", textwrap.indent(
            "\n".join(p for _, p in parts), " "
        )

    def statement(self, depth, jumps):
        kinds = ["set", "set", "jump"] + ["if", "for", "while", "do", "switch"] * (depth < 3)
        kind, (test, _) = self.random.choice(kinds), self.test()
        if kind == "set":
            text = (
                f"{self.random.choice('ab')} = (a * 3 + b + x + {self.random.randrange(9)}) & 1023"
            )
            return text + ";", text
        if kind == "jump":
            jump = self.random.choice(["return a + b", *jumps])
            return f"if ({test}) {jump};", f"if {test}: {jump}"
        if kind == "if":
            (c1, p1), (c2, p2) = self.block(depth + 1, jumps), self.block(depth + 1, jumps)
            return f"if ({test}) {c1} else {c2}", f"if {test}:\n{p1}\nelse:\n{p2}"
        self.loops += 1
        i = f"i{self.loops}"
        if kind == "switch":
            sections = [self.block(depth + 1, ["break"]) for _ in range(3)]
            c = "".join(
                f"{label}: {each}"
                for label, (each, _) in zip(["case 2", "default", "case 0"], sections, strict=True)
            )
            python = "\n".join(f"if {i} <= {at}:\n{each}" for at, (_, each) in enumerate(sections))
            return (
                f"switch (a & 3) {{ {c} }}",
                f"for {i} in [[2, 1, 0, 1][a & 3]]:\n{textwrap.indent(python, ' ')}",
            )
        c, python = self.block(depth + 1, ["break", "continue"])
        c = {
            "for": f"for (int {i} = 0; {i} < (x & 3) + 1; {i}++) {c}",
            "while": f"{{ int {i} = 0; while ({i}++ <= (x & 3)) {c} }}",
            "do": f"{{ int {i} = x & 3; do {c} while ({i}--); }}",
        }[kind]
        return c, f"for {i} in range((x & 3) + 1):\n{python}"


@pytest.mark.parametrize("seed", range(12))
def test_random_jumps_agree_with_python(seed):
    c, python = Twin(seed).block(0, [])
    scope = {}
    exec(f"def f(x):\n a, b = x, 1\n{python}\n return a - b", scope)
    source = f"""int f(int x) {{ int a = x, b = 1; {c} return a - b; }}
        kernel void k(global int *out) {{ out[get_global_id(0)] = f(get_global_id(0)); }}"""
    out = np.zeros(64, np.int32)
    Program(source).build().k(64, 16, out)
    assert out.tolist() == [scope["f"](x) for x in range(64)]


def test_case_labels_inside_loops_and_branches():
    prelude = """
    int duff(int count) {
        int sum = 0, i = 0, rounds = (count + 2) / 3;
        switch (count % 3) {
            case 0: do { sum += ++i; case 2: sum += ++i; case 1: sum += ++i; } while (--rounds);
        }
        return sum;
    }
    int tangled(int x) {
        int trace = 0, i = 7;
        switch (x) {
            for (i = 0; i < 9; i++) { int lost = trace += 100; case 0: trace += 1; }
            break;
            case 1: if (x == 0) { case 2: trace += 20; } else { default: trace += 30; }
            trace += 4;
        }
        return trace;
    }"""
    cases = {f"duff({count} * n)": count * (count + 1) // 2 for count in range(1, 8)}
    cases |= {f"tangled({x} * n)": trace for x, trace in enumerate([102, 34, 24, 34])}
    check(cases, prelude=prelude)


def test_printf_pads_a_string_chosen_at_run_time(capfd):
    setup = 'constant char *s = n ? "yes" : "no"; printf("[%s][%5s][%-5s][%4.1s]", s, s, s, s);'
    evaluate(["0"], setup)
    assert capfd.readouterr().out == "[yes][  yes][yes  ][   y]"
