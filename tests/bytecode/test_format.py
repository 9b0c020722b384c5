"""Bytecode, read and written, against mlir-opt."""

import pickle
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import pymlir
from pymlir import ir
from pymlir.bytecode import properties, write_bytecode
from pymlir.bytecode.codecs import ATTRIBUTE
from pymlir.bytecode.encodings import dwarf
from pymlir.ir.registry import bundled_dialect_names, find_dialect
from pymlir.syntax import print_op
from tests.bytecode.samples import OPS, SAMPLES
from tests.support import needs, refused

WHOLE = "--mlir-print-op-generic", "--mlir-print-debuginfo"


def upstream(data, *flags):
    command = [needs("mlir-opt-22"), "--allow-unregistered-dialect", *flags]
    done = subprocess.run(command, input=data, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def read(data):
    return pymlir.parse(data, allow_unregistered=True)


def whole(module):
    return print_op(module, generic=True, debuginfo=True)


@pytest.mark.parametrize(
    ("sample", "version"), [*[(name, 6) for name in SAMPLES], *[("ops", n) for n in range(6)]]
)
def test_each_side_reads_the_other(sample, version):
    text = SAMPLES[sample]
    if version < 5:  # Upstream loses these flags there.
        text = text.replace("overflow<nuw>", "").replace("disjoint", "")
    text = upstream(text.encode(), "--mlir-print-debuginfo")
    theirs = upstream(text, "--emit-bytecode", f"--emit-bytecode-version={version}")
    module = read(ir.Source(text.decode(), "<stdin>"))
    assert whole(read(theirs)) == whole(module)
    ours = write_bytecode(module, version=version)
    assert whole(read(ours)) == whole(module)
    assert upstream(ours, *WHOLE) == upstream(text, *WHOLE)


def test_properties_of_unknown_ops_last():
    text = '"t.op"() <{a = 1}> {b} : () -> ()\n"t.op"() <[2]> : () -> ()'
    expected = str(read(text))
    assert str(read(upstream(write_bytecode(read(text)), "--emit-bytecode"))) == expected
    with pytest.raises(pymlir.MLIRError, match="need bytecode version 5"):
        write_bytecode(read(text), version=4)


def test_upstream_keeps_the_attributes_of_a_dialect_that_it_lacks():
    module = read("""func.func @f(%x: tensor<2x3xf32>) {
      %t = stablehlo.transpose %x, dims = [1, 0] : (tensor<2x3xf32>) -> tensor<3x2xf32>
      %c = stablehlo.compare LT, %t, %t : (tensor<3x2xf32>, tensor<3x2xf32>) -> tensor<3x2xi1>
      return
    }""")
    for flags in ([], ["--emit-bytecode"]):
        assert str(read(upstream(write_bytecode(module), *flags))) == str(module)


def test_identities_last_within_attributes_stored_as_text():
    module = read("""#d = #llvm.alias_scope_domain<id = distinct[0]<>>
    "t.op"() {a = #llvm.alias_scope<id = distinct[1]<>, domain = #d>, b = distinct[1]<>,
              c = #llvm.alias_scope<id = distinct[2]<>, domain = #d>} : () -> ()""")
    assert str(read(write_bytecode(module))) == str(module)


def test_dwarf_numbers_are_upstreams():
    unit = 'id = distinct[{0}]<>, file = <"" in "">, isOptimized = true, emissionKind = Full'
    forms = {
        dwarf.TAGS: "di_derived_type<tag = {1}>",
        dwarf.ENCODINGS: 'di_basic_type<name = "", encoding = {1}>',
        dwarf.LANGUAGES: f"di_compile_unit<{unit}, sourceLanguage = {{1}}>",
        dwarf.CONVENTIONS: "di_subroutine_type<callingConvention = {1}>",
        dwarf.OPERATIONS: "di_expression<[{1}]>",
    }
    items = [
        "#llvm." + form.format(number, name)
        for family, form in forms.items()
        for name, number in family.numbers.items()
        if name != "DW_OP_LLVM_convert"
    ]
    text = f'"t.op"() {{all = [{", ".join(items)}]}} : () -> ()'
    assert str(read(upstream(text.encode(), "--emit-bytecode"))) == str(read(text))


def test_every_op_stores_its_properties_as_upstream_does():
    """Upstream's generated readers list each op's properties in order, and how each is read."""
    headers = Path(needs("mlir-opt-22")).resolve().parent.parent / "include/mlir"
    if not headers.exists():
        pytest.skip("upstream's headers are not installed")
    ours = {name: d.ops for name in bundled_dialect_names() if (d := find_dialect(name))}
    steps = r"(Optional)?Attribute\(prop\.(\w+)\)|prop\.(\w+);\s+auto readProp"
    compared = 0
    for path in headers.rglob("*.cpp.inc"):
        if "::readProperties(" not in (code := path.read_text()):
            continue
        classes = path.with_name(path.name.replace(".cpp.", ".h.")).read_text()
        names = dict(
            re.findall(r'\nclass (\w+) : public ::mlir::Op<.*?Literal\("(.*?)"', classes, re.S)
        )
        for title, body in re.findall(r"Result (\w+)::readProperties\((.*?)\n}", code, re.S):
            name = names.get(title, "")
            kind = ours.get(name.partition(".")[0], {}).get(name)
            if kind is not None:
                expected = [(a or b, bool(a and not o)) for o, a, b in re.findall(steps, body)]
                found = [(n, c is ATTRIBUTE) for n, c in properties.slots(kind, 6).items()]
                assert found == expected, name
                compared += 1
    assert compared > 500


def test_resources_are_views_of_the_input_and_run():
    data = write_bytecode(
        read("""
    memref.global "private" constant @w : memref<2xi32> = dense_resource<w>
    func.func @at(%i: index) -> i32 {
      %w = memref.get_global @w : memref<2xi32>
      %x = memref.load %w[%i] : memref<2xi32>
      return %x : i32
    }
    {-# dialect_resources: { builtin: { w: "0x400000000500000007000000" } } #-}""")
    )
    weights = read(data).body.entry.ops[0].attributes["initial_value"]
    assert np.shares_memory(np.asarray(weights.resource.data), np.frombuffer(data, np.uint8))
    assert data.index(weights.resource.data) % 64 == 0
    assert pickle.loads(pickle.dumps(weights)).resource.data == weights.resource.data
    assert pymlir.compile(data).at(1) == 7
    module = pymlir.parse(reused := bytearray(data))
    reused[:] = bytes(len(data))
    assert pymlir.compile(module).at(1) == 7


def test_files_of_one_name_are_not_mistaken_for_one_another_by_the_cache():
    for number in (1, 2):
        text = f"func.func @f() -> i32 {{ %c = arith.constant {number} : i32 return %c : i32 }}"
        source = ir.Source.decode(write_bytecode(read(text)), "program.mlirbc")
        assert pymlir.compile(source).f() == number


def test_deep_nesting():
    depth = 1500
    attribute = f"{'[' * depth}{']' * depth}"
    text = (
        '"t.op"() ({' * depth + f'"t.op"() {{a = {attribute}}} : () -> ()' + "}) : () -> ()" * depth
    )
    module = read(text)
    assert ir.equivalent(read(write_bytecode(module)), module)


def test_an_op_within_a_module_can_be_written_alone():
    module = read(OPS)
    declaration = ir.lookup_symbol(module, "external")
    assert ir.equivalent(read(write_bytecode(declaration)).body.entry.ops[0], declaration)
    with pytest.raises(pymlir.MLIRError, match="cannot be a file's top op"):
        write_bytecode(next(module.walk("scf.for")))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("func.func private @f(!quant.uniform<i8:f32, 2.0>)", "a type in the encoding of"),
        ("%0 = shape.const_size 3", "the properties of 'shape.const_size' in the encoding of"),
    ],
)
def test_an_encoding_that_we_lack_is_named_with_advice_that_works(text, message):
    data = upstream(text.encode(), "--emit-bytecode")
    advice = re.search("get text with mlir-opt (.*)", str(refused(data, message)))[1]
    assert str(read(upstream(data, *advice.split()))) == str(read(upstream(text.encode(), advice)))
