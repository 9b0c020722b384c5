"""The generic syntax, beside upstream's parser and printer."""

import random

import pytest

import pymlir
from pymlir.ir import FloatAttr, FloatType, MLIRError, Source, equivalent, f32
from pymlir.ir.floats import FORMATS
from pymlir.ir.nesting import MAX_DEPTH
from pymlir.syntax import parse_attribute, print_op
from tests.ods import toy  # noqa: F401  (defines the dialect)
from tests.support import opt, refused, same_as_upstream, upstream_opt


def holding(*attributes):
    return "\n".join(f'"t.op"() {{a = {each}}} : () -> ()' for each in attributes)


def test_attributes_and_types():
    same_as_upstream(
        holding(
            "255 : i8", "255 : ui8", "-128 : si8", "0x10", "[1, 1.5, 2 : i32, 0x7FF0000000000000 : f64]",
            "1.0e400 : f32", "-0.0 : bf16", "0.7 : f32", "123456789.0 : f64", "1.0e-310", "3. : f128",
            r'"a\00\FF\n\t\"\\é" : i32', '@a::@"b c"', "{z, a = unit, \"b c\" = {}}", "array<i1: true>",
            "array<f32: 1.5, 0x7FC00001>", "dense<> : tensor<0x2xi8>", "dense<[[1, 1], [1, 1]]> : vector<2x2xi7>",
            'dense<"0x0100000002000000"> : tensor<2xi32>', "dense<[(1.0, 2.0)]> : tensor<1xcomplex<f16>>",
            'dense<["a", "b>"]> : tensor<2x!t.string>', "dense<[1, // one\n 2]> : tensor<2xindex>",
            f"dense<{[i % 3 == 0 for i in range(101)]}> : tensor<101xi1>".lower(),
            "sparse<[[0, 1], [1, 0]], [1.0, 2.0]> : tensor<2x2xf32>", "sparse<> : tensor<2xi8>",
            "sparse<[1, 3], 7> : tensor<4xi8>", "strided<[?, -1], offset: ?>", "[distinct[7]<1>, distinct[3]<>, distinct[7]<1>]",
            "affine_set<(i)[n] : (i >= 0, i <= n, i * 2 == n + 1)>", "affine_set<() : ()>",
            "affine_map<(index, mod)[n] -> (index - n * 2, -index ceildiv 4, (index * 4 + 8) floordiv 2)>",
            "memref<0x4xf32, affine_map<(i, j) -> (i, j)>, 0>", 'memref<*xi8, "heap">', "vector<2x[4]xf8E4M3FN>",
            "tensor<?x0xvector<f32>>", "(() -> ()) -> (() -> i1)", "tuple<>",
            '!t.x<"]" -> (a)>', "!t<a b>", "#t.x : i32", f"{2**9000} : i16384",
        )
    )  # fmt: skip


@pytest.mark.parametrize("keyword", FORMATS)
def test_floats_keep_their_bits_and_print_as_upstream_does(keyword):
    type, rng = FloatType(keyword), random.Random(keyword)
    patterns = (
        range(1 << type.width)
        if type.width <= 8
        else [rng.getrandbits(type.width) for _ in range(200)]
    )
    if type.format.explicit_one:
        patterns = [bits | 1 << 63 for bits in patterns if bits >> 64 & 0x7FFF]
    decimals = [
        f"{rng.uniform(0, 4) * 10 ** rng.randint(-2, 0):.{rng.randint(1, 9)}f}" for _ in range(100)
    ]
    text = holding(
        *[f"0x{bits:X} : {keyword}" for bits in patterns], *[f"{d} : {keyword}" for d in decimals]
    )
    if type.width <= 64:
        assert opt(text) == upstream_opt(text)
    else:  # Upstream's own decimals lose the bits that a double lacks.
        assert upstream_opt(opt(text)) == upstream_opt(text)
        same_as_upstream(holding(*[f"{d} : {keyword}" for d in decimals]))
    for bits in patterns:
        assert parse_attribute(str(FloatAttr(bits, type))).bits == bits


def test_an_empty_comdat_reads_back():
    printed = opt('"llvm.comdat"() <{sym_name = "a"}> ({ ^bb0: }) : () -> ()')
    assert opt(printed) == printed


def test_blocks_results_and_forward_references():
    same_as_upstream("""
        "t.graph"() <[1]> ({
          %a, %b:2 = "t.op"(%c, %b#1) : (i1, f32) -> (i8, i16, f32)
          %c = "t.op"(%b#0) : (i16) -> i1
        }, {}, {
        ^entry:
          "t.br"()[^x, ^x, ^y] : () -> ()
        ^y:
          "t.br"()[^x] : () -> ()
        ^x(%v: i1):
          "t.end"(%v) : (i1) -> ()
        ^dead:
          "t.end"() : () -> ()
        }) : () -> ()""")


def test_the_metadata_section_is_kept():
    same_as_upstream(
        holding("dense_resource<w> : tensor<2xi8>", "dense_resource<missing> : tensor<1xf32>")
        + '\n{-# dialect_resources: { builtin: { w: "0x010000000A0B", unused: "0x0100000000" } },'
        + ' external_resources: { tool: { on: true, note: "text" } } #-}'
    )


def test_locations_and_their_aliases():
    text = """#a = loc("a.py":1:2)
        func.func @f(%x: i32 loc(#late)) { return loc(fused<"m">[#a, "n"(#a), unknown]) } loc("b":3:4 to 5:6)
        #late = loc(callsite(#a at "c":7))"""
    source = Source(text, "<stdin>")
    assert print_op(pymlir.parse(source), debuginfo=True) == upstream_opt(
        text, "--mlir-print-debuginfo"
    )


def test_lines_alike_but_for_their_names_keep_their_own_meaning():
    body = "".join(
        f"%r{i} = affine.load %m[{a}, {b}] : memref<4x4xf32>\n%s{i} = arith.subi {b}, {a} : index\n"
        f'"t.say"({a}) {{text = "{b}"}} : (index) -> ()\n'
        for i, (a, b) in enumerate([("%i", "%j"), ("%i", "%i"), ("%j", "%i"), ("%i", "%j")] * 2)
    )
    same_as_upstream(
        f"func.func @f(%m: memref<4x4xf32>, %i: index, %j: index) {{\n{body}return\n}}"
    )
    refused(
        "func.func @f(%a: i32, %b: i32, %c: f32) {\n%0 = arith.addi %a, %b : i32\n%1 = arith.addi %a, %b : i32\n"
        "%2 = arith.addi %a, %c : i32\n%3 = arith.addi %a, %b : i32\nreturn\n}",
        "<string>:4:21: error: use of value '%c' expects different type",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (holding("256 : i8"), "out of range"),
        (holding("1 : f32"), "decimal integer literal"),
        (holding("dense<[1, 2]> : tensor<3xi8>"), "shape of the elements"),
        (holding("dense<[[1], 2]> : tensor<2x1xi8>"), "shape of the elements"),
        (holding("dense<1> : tensor<?xi8>"), "static shape"),
        (holding('"open'), "unterminated string"),
        (holding("affine_map<(i) -> (i * i)>"), "non-affine"),
        (holding("#nope"), "undefined symbol alias"),
        (holding("vector<0xf32>"), "positive"),
        (holding("flot"), "found 'flot'"),
        (holding("!t.x<(>"), "unbalanced"),
        (holding("9" * 5000 + " : i8"), "out of range"),
        ('"t.op"() {a, a} : () -> ()', "duplicate key"),
        ('"t.op"(%x) : (i1) -> ()', "undeclared SSA value"),
        ('%x = "t.op"() : () -> i1\n%x = "t.op"() : () -> i1', "redefinition"),
        ('%x:2 = "t.op"() : () -> i1', "defines 1 results"),
        ('"t.op"() ({ "t.br"()[^no] : () -> () }) : () -> ()', "undefined block"),
        ('"t.op"() : () -> () loc(#a)\n#a = loc(fused[#a])', "refers to itself"),
        ("func.fnuc @f()", "did you mean 'func.func'"),
        ("arth.addi", "did you mean 'arith'"),
        ("shard.grid @g(shape = 2)", "unsupported dialect 'shard'"),
        ("}", "expected an operation"),
        ("ML\udcefR\0\1", "give its bytes"),
    ],
    ids=lambda each: ascii(each[:30]),
)
def test_bad_text_is_refused_with_a_location(text, message):
    refused(text, message)


def test_an_error_shows_its_line_and_a_caret():
    error = refused('\n  "t.op"() : (i32 -> ()', "expected")
    assert (
        str(error)
        == "<string>:2:19: error: expected ')'\n  \"t.op\"() : (i32 -> ()\n" + " " * 18 + "^"
    )


def test_unknown_dialects_must_be_allowed():
    with pytest.raises(MLIRError, match="--allow-unregistered-dialect"):
        pymlir.parse('"t.op"() : () -> ()')


CLEAN = b"func.func @f() {\n  return // done\n}\n"


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + CLEAN,
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"done", b"\xff\x00\xe9"),
    ],
)
def test_odd_files_read_like_the_clean_one(data):
    assert opt(Source.decode(data, "f")) == opt(CLEAN.decode())


def test_an_empty_file_is_an_empty_module():
    assert opt("") == "module {\n}"


NESTED = {
    "custom regions": lambda n: "toy.scope {\n" * n + "}" * n,
    "generic regions": lambda n: '"t.op"() ({\n' * n + "}) : () -> ()" * n,
    "types": lambda n: holding("tuple<" * n + ">" * n),
    "dialect types": lambda n: holding("!toy.box<" * n + "i1" + ">" * n),
    "attributes": lambda n: holding("[{a = " * n + "1" + "}]" * n),
    "locations": lambda n: holding("loc(" + '"n"(' * n + "unknown" + ")" * n + ")"),
    "affine": lambda n: holding(
        "affine_map<(i)[s] -> (" + "(" * n + "i" + " + 1) floordiv s" * n + ")>"
    ),
}


@pytest.mark.parametrize("kind", NESTED)
def test_nesting_a_thousand_deep(kind):
    module = pymlir.parse(NESTED[kind](1000), allow_unregistered=True)
    assert equivalent(module, pymlir.parse(str(module.clone()), allow_unregistered=True))


@pytest.mark.parametrize("kind", NESTED)
def test_nesting_past_the_limit_is_refused(kind):
    refused(NESTED[kind](7 * MAX_DEPTH), "nesting is limited")


def test_a_splat_costs_one_element():
    text = "dense<1.500000e+00> : tensor<1000000x1000000xf32>"
    splat = parse_attribute(text)
    assert (len(splat.data), str(splat), splat.to_numpy()[-1, -1]) == (4, text, 1.5)


def test_integers_wider_than_python_prints_by_default():
    text = "-1" + "0" * 4900 + " : i16384"
    assert str(parse_attribute(text)) == text


@pytest.mark.parametrize(
    "spoil",
    [
        lambda f, one, add: setattr(add, "type", f32),
        lambda f, one, add: setattr(f.regions[0].arguments[0], "type", f32),
        lambda f, one, add: one.move_after(add),
        lambda f, one, add: add.set_operand(0, add),
        lambda f, one, add: one.replace_all_uses_with(add),
        lambda f, one, add: one.set_attribute("value", None),
        lambda f, one, add: add.add_region(),
        lambda f, one, add: add.next_op.erase(),
        lambda f, one, add: f.regions[0].add_block(),
        lambda f, one, add: f.regions[0].entry.add_argument(f32),
    ],
)
def test_a_module_spoilt_since_it_was_verified_prints_in_the_generic_form(spoil):
    module = pymlir.parse("""func.func @f(%x: i32) {
      %one = arith.constant 1 : i32
      %add = arith.addi %x, %one : i32
      return
    }""")
    assert '"arith.addi"' not in str(module)
    spoil(*list(module.walk())[1:4])
    assert '"arith.addi"' in str(module)
