"""Layout, enums, literals and `#if`. Where clang is installed, it must agree with each value."""

import shutil
import subprocess

import numpy as np
import pytest

from pymlir.opencl import Program
from tests.frontend.opencl.test_language import check

TYPES = """
#define ATTRIBUTE(...) __attribute__((__VA_ARGS__))
#define TWO 2
#pragma pack(push, outer, 1)
typedef struct { char c; int i; short s; } Tight;
#pragma pack(push, TWO)
typedef struct { char c; long l ATTRIBUTE(aligned(16)); } Limited;
struct ATTRIBUTE(aligned(8)) Raised { char c; int i; };
#pragma pack(pop, outer)
typedef struct { char c; int i; } Plain;
_Pragma("pack(2)") typedef union { char c[5]; int i; } Small; _Pragma("pack()")
typedef int Wide ATTRIBUTE(aligned(16));
typedef long ATTRIBUTE(aligned(2)) Narrow;
typedef struct { char c; Wide i; } HasWide;
typedef struct { char c; Narrow l[2]; } HasNarrow;
typedef struct ATTRIBUTE(packed) { char c; Wide i; int j ATTRIBUTE(aligned(2)); } Packed;
typedef struct { char c; } OfName ATTRIBUTE(aligned(16));
typedef struct { char c; } ATTRIBUTE(aligned(16)) OfStruct;
typedef struct { char c; int i; } NotPacked ATTRIBUTE(packed);
typedef struct { char a ATTRIBUTE(aligned(8)), b, c; } One;
typedef struct { ATTRIBUTE(aligned(8)) char a, b, c; } Each;
typedef struct { char c ATTRIBUTE(aligned(32), aligned(4)); } Twice;
typedef struct { char c ATTRIBUTE(aligned); } Default;
typedef struct { char c; struct { char d; int i; } ATTRIBUTE(packed) in; int j; } Nested;
typedef struct { char c; struct Tag { long l; }; short rest[]; } Open;
typedef struct { char c; float ATTRIBUTE(vector_size(8)) v; } HasVector;
typedef short Vector ATTRIBUTE(vector_size(16));
enum Positive { A, B }; enum Signed { C = -1 }; enum Top { D = 1, E = 0x80000000u };
enum Long { F = -1, G = 0x80000000u }; enum Next { H = 0xffffffffL, I };
enum ATTRIBUTE(packed) Byte { J = 200 }; enum Short { K = -200 } ATTRIBUTE(packed);
"""
VALUES = {
    "sizeof(Tight)": 7, "sizeof(Limited)": 10, "sizeof(struct Raised)": 8, "sizeof(Plain)": 8,
    "sizeof(Small)": 6, "sizeof(Wide)": 4, "_Alignof(Wide)": 16, "sizeof(HasWide)": 32,
    "sizeof(HasNarrow)": 18, "sizeof(Packed)": 10, "sizeof(OfName)": 1, "_Alignof(OfName)": 16,
    "sizeof(OfStruct)": 16, "sizeof(NotPacked)": 8, "sizeof(One)": 8, "sizeof(Each)": 24,
    "sizeof(Twice)": 32, "sizeof(Default)": 16, "sizeof(Nested)": 12, "sizeof(Open)": 2,
    "sizeof(HasVector)": 16, "sizeof(Vector)": 16, "(enum Positive)-1 > 0": 1, "A - 1 < 0": 1,
    "(enum Signed)-1 > 0": 0, "E": 2**31, "sizeof(enum Top)": 4, "D - 2 < 0": 0, "I": 2**32,
    "sizeof(enum Long)": 8, "sizeof(F)": 8, "sizeof(enum Byte)": 1, "sizeof(enum Short)": 2,
    "sizeof(J)": 4, "__builtin_offsetof(Nested, in.i)": 2,
    "'\\377\\377'": 65535, "'\\377abc'": -10395037, 'sizeof("\\u00e9")': 3,
    "1.00000005960464477539062500001f > 1": 1, "0x1.000001000000000001p0f > 1": 1,
    "0x1000001p-24f > 1": 0, "0x.8p1f == 1": 1, "1.00048828125000000001h > 1": 1,
}  # fmt: skip
CONDITIONS = {
    "-7 % 2 == -1 && -7 / 2 == -3": 1, "-1 < 0u": 0, "-1 < 0xffffffff": 1, "(1 ? -1 : 0u) > 0": 1,
    "1 << 40 > 0": 1, "(1 < 2) << 40": 1, "0 && 1 / 0": 0, "'\\377' < 0": 1, "~0u >> 127 == 1": 1,
    "9007199254740993 / 1 % 2": 1, "float == int": 1, "010 == 8 && !defined NOTHING": 1,
}  # fmt: skip
DECLARATIONS = TYPES + "".join(
    f"#if {text}\n#define IF{at} 1\n#else\n#define IF{at} 0\n#endif\n"
    for at, text in enumerate(CONDITIONS)
)
CASES = VALUES | {f"IF{at}": value for at, value in enumerate(CONDITIONS.values())}


def test_values():
    check(CASES, prelude=DECLARATIONS)


@pytest.mark.skipif(not shutil.which("clang-22"), reason="needs clang-22")
def test_clang_agrees():
    claims = [f'_Static_assert(({text}) == {value}L, "");\n' for text, value in CASES.items()]
    text = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n" + DECLARATIONS + "".join(claims)
    command = "clang-22 -x cl -target spir64 -fsyntax-only -w -".split()
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_misaligned_members_are_read_and_written():
    kernel = f"""{TYPES} kernel void k(global Tight *t, global HasNarrow *h) {{
        typedef int Pair ATTRIBUTE(vector_size(8));
        int i = get_global_id(0);
        t[i].i += t[i].s + sizeof(Pair); h[i].l[1] = t[i].i; }}"""
    tight = np.zeros(16, [("c", "i1"), ("i", "i4"), ("s", "i2")])
    layout = {"names": ["c", "l"], "formats": ["i1", "2i8"], "offsets": [0, 2], "itemsize": 18}
    narrow, tight["i"], tight["s"] = np.zeros(16, layout), 1000, range(16)
    Program(kernel).build().k(16, 16, tight, narrow)
    assert narrow["l"][:, 1].tolist() == list(range(1008, 1024))


def test_loops_keep_their_unsigned_and_wrapping_meaning():
    loops = {
        "ulong a = LONG_MAX - 3L * n; for (ulong i = a; i < a + 8; i++)": 8,
        "for (ulong i = ULONG_MAX - 9; i < ULONG_MAX - n; i += 2)": 4,
        "for (ulong i = -n; i < 5; i++)": 0,
        "uint step = -1; for (uint i = 5; i < 10; i += step)": 6,
        "for (uint i = 0; i < 0xd0000000 * n; i += 0x60000000)": 5,
        "for (int i = 0; i < 6 * n; i += 0x100000002L)": 3,
        "for (int i = 0; i < 10UL * n << 32; i += 0x40000000u)": 2,
        "for (uint i = 3 * n; i <= 9L; i += 2)": 4,
    }
    check(
        {f"({{ int turns = 0; {loop} turns++; turns; }})": count for loop, count in loops.items()}
    )
