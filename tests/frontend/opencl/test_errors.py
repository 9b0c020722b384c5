"""Bad OpenCL C gets its line, its column and its cause."""

import random
import re

import pytest

from pymlir.frontend.opencl import translate
from pymlir.ir import MLIRError, Source


def within(body):
    return f"kernel void k(global float *a, int n) {{\n  {body}\n}}\n"


# `@` marks where the caret belongs.
CASES = {
    within("a[0] = 1 @}"): "expected ';' before '}'",
    within("a[0] = @;"): "invalid expression",
    within("@flaot x = 1;"): "unknown type name 'flaot'",
    within("int count; a[0] = @cuont;"): "undeclared name 'cuont'; did you mean 'count'?",
    within("a[0] = @sqroot(a[1]);"): "undeclared function 'sqroot'; did you mean 'sqrt'?",
    within("a[0] = @a[1] % 2;"): "invalid operands to '%': 'float' and 'int'",
    within("@a[1.5f] = 0;"): "must be an integer, not 'float'",
    within("@n[0] = 0;"): "cannot subscript 'int'",
    within("float4 v; int4 w = @v;"): "cannot convert 'float4' to 'int4'; use convert_int4",
    within("float4 v; float2 w; v = @v + w;"): "do not go together",
    within("float2 v; v.@z = 0;"): "'float2' has no component 'z'",
    within("float2 v; @v.xx = v;"): "repeats a component",
    within("float4 v = @(float4)(1, 2);"): "takes 4 components, not 2",
    within("float4 v; if (@v) n++;"): "a condition must be a scalar",
    within("local float *p = @a;"): "the address spaces differ",
    within("const int c = 1; @c = 2;"): "read-only",
    within("@n + 1 = 2;"): "cannot be assigned to",
    within("float b[@n];"): "variable-length arrays are not supported",
    within("int b[2] = {1, 2, @3};"): "too many initializers",
    within("int x; int @x;"): "redefinition of 'x'",
    within("local int @x = 1;"): "cannot have an initializer",
    within("@break;"): "not in a loop",
    within("switch (n) { case 1: @case 1: break; }"): "duplicate case",
    within("@return 1;"): "returns 'void', not 'int'",
    within("a[0] = @pow(a[0]);"): "'pow' takes 2 arguments, not 1",
    within("a[0] = @clz(a[0]);"): "no overload of 'clz' takes (float)",
    within("n = @as_int(1.0);"): "takes 4 bytes",
    within('@printf("%d", 1.5f);'): "'%d' cannot print a 'float'",
    within('@printf("%n", &n);'): "invalid conversion",
    within("n = @09;"): "invalid number '09'",
    within("n = @99999999999999999999;"): "too large",
    within("n = @$;"): "stray '$'",
    within("n = @/* 1;"): "unterminated comment",
    within("@goto end;"): "undeclared label 'end'",
    within("end: n++; @end:;"): "redefinition of the label 'end'",
    within("n = ({ @goto end; 1; }); end:;"): "a goto inside an expression",
    within("int x __attribute__((@mode(QI)));"): "the attribute 'mode' is not supported",
    within("float @x __attribute__((vector_size(20)));"): "makes no OpenCL vector",
    "#@pragma pack(3)": "'#pragma pack' takes",
    "#if @1 / 0\n#endif": "invalid expression",
    within("int (@^f)(int);"): "blocks are not supported",
    within("int (@*f)(int) = 0;"): "function pointers are not supported",
    within("switch (n) { case 1 @... 3: break; }"): "ranges are not supported",
    within("@__typeof__(n) m = n;"): "typeof is not supported",
    "int f(int n, @...);": "variadic functions are not supported",
    within("n = @intel_sub_group_shuffle(n, 0);"): "Intel's extensions are not supported",
    within("@enqueue_marker(CLK_NULL_QUEUE);"): "device-side enqueue is not supported",
    within("n = @sub_group_clustered_reduce_add(n, 2);"): "cl_khr_subgroup_clustered_reduce",
    "__attribute__((intel_reqd_sub_group_size(12))) kernel void @k() {}": "power of two",
    "#define TWICE(x) (2 * (x))\n" + within("n = TWICE(@m);"): "undeclared name 'm'",
    "#define BAD (1 + m)\n" + within("n = @BAD;"): "undeclared name 'm'",
    "int f(int n) { return n ? @f(n - 1) : 0; }": "recursion is not supported: f calls f",
    "int g(int); int f(int n) { return @g(n); } int g(int n) { return f(n); }": "g calls f calls g",
    "int unused(void) { return @nothing; }": "undeclared name 'nothing'",
    "void f(int); kernel void k() { @f(1); }": "never defined",
    "void f(int x) {} kernel void k() { @f(); }": "takes 1 argument, not 0",
    "kernel void k(image1d_t a) { @write_imagef(a, 0, 0); }": "cannot take a read_only image",
    "kernel void k(image2d_t a) { @read_imagef(a, (int4)0); }": "no overload of 'read_imagef'",
    "kernel void k(image2d_t a) { image2d_t @b; }": "only be a parameter",
    "kernel void k(read_only @pipe int p) {}": "pipes are not supported",
    "kernel void k(float @*a) {}": "must be to __global, __constant or __local",
    "struct S { global int *p; }; kernel void k(global struct S *s) { *@s->p = 1; }": "shared virtual",
    within("n = @work_group_reduce_mul(n);"): "cl_khr_work_group_uniform_arithmetic",
    "kernel int @k() { return 1; }": "must return 'void'",
    "struct S { int @a : 3; };": "bit-fields are not supported",
    "struct S { int a; }; void f(struct S s) { s.@b = 1; }": "has no member named 'b'",
    "int @counter;": "must be __constant",
    '#@include "absent.h"': "cannot find the header 'absent.h'",
    "#@error too small": "#error too small",
    "#@ifdef": "malformed directive",
    "#if @1 +\n#endif": "invalid expression",
    "@#if 1\n": "unterminated #if 1",
    "kernel void k() @{": "unexpected end of file",
}


@pytest.mark.parametrize("marked", CASES, ids=CASES.values())
def test_located_error(marked):
    source = Source(marked.replace("@", ""), "k.cl")
    with pytest.raises(MLIRError) as caught:
        translate(source)
    line, column = source.line_and_column(marked.index("@"))
    first, shown, caret = str(caught.value).splitlines()[:3]
    assert first.startswith(f"k.cl:{line}:{column}: error: ")
    assert CASES[marked] in first
    assert (shown, caret) == (source.text.splitlines()[line - 1], " " * (column - 1) + "^")


def test_error_in_a_header_names_the_header(tmp_path):
    (tmp_path / "a.h").write_text("\nint f(void) { return x; }\n")
    (tmp_path / "self.h").write_text('#include "self.h"\n')
    with pytest.raises(MLIRError, match=r"a\.h:2:22: error: use of undeclared"):
        translate(Source('#include "a.h"'), [f"-I{tmp_path}"])
    with pytest.raises(MLIRError, match="nested too deeply"):
        translate(Source('#include "self.h"'), [f"-I{tmp_path}"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["-O9"], "unknown build option"),
        (["-D"], "needs NAME"),
        (["-cl-std=CLC++"], "the versions are CL1.0"),
    ],
)
def test_bad_option(options, cause):
    with pytest.raises(MLIRError, match=cause):
        translate(Source(""), options)


@pytest.mark.parametrize(
    "helper",
    [
        "int f(int n) { return qcom_get_physical_sub_group_id() + f(n); }",
        "void f(read_only pipe int p) { int (^block)(int); }",
        'int g(int n, ...); int f(float32 v) { asm("nop"); return g(1, 2); }',
    ],
)
def test_a_function_that_no_kernel_reaches_cannot_stop_a_file(helper):
    text = f"{helper}\nint used(int n) {{ return n; }}\n" + within("a[0] = used(n);")
    assert "gpu.func @k" in str(translate(Source(text)))
    with pytest.raises(MLIRError):
        translate(Source(text.replace("used(n);", "f(n);")))


def test_deep_nesting_is_an_error():
    with pytest.raises(MLIRError, match="nested too deeply"):
        translate(Source(within("n = " + "(" * 5000 + "1" + ")" * 5000 + ";")))


SAMPLE = """#define N 4
typedef struct { float2 at; int id[N]; } P;
constant int table[] = {1, 2, [3] = 4};
float f(P *p, int i) { switch (i) { case 0: return p->at.x; default: break; } return p->id[i]; }
kernel void k(global float4 *a, local int *b, uint n) {
  P p = {(float2)(1, 2), {0}};
  for (int i = 0; i < n && i < N; i++) { a[i].xy += f(&p, table[i]) * (n ? 2 : sizeof(P)); }
  do { atomic_add(b, convert_int(dot(a[0], a[1]))); } while (!*b);
  printf("%d\\n", max(*b, 1));
}"""


def mutant(seed):
    chance, tokens = random.Random(seed), re.findall(r'"[^"]*"|\w+|\s+|->|&&|.', SAMPLE)
    solid = [at for at, token in enumerate(tokens) if token.strip()]
    for _ in range(chance.randint(1, 2)):
        at = chance.choice(solid)
        alike = [each for each in tokens if each.isalnum() == tokens[at].isalnum()]
        tokens[at] = chance.choice(["", chance.choice(alike), chance.choice(alike)])
    return "".join(tokens)


def test_damaged_programs_compile_or_get_a_located_error():
    refused = 0
    for seed in range(150):
        try:
            translate(Source(mutant(seed), "k.cl"))
        except MLIRError as error:
            assert str(error).startswith("k.cl:") and "became invalid" not in str(error), mutant(
                seed
            )
            refused += 1
    assert 0 < refused < 150
