"""Round-trip fuzzing. `pytest tests/testing --hypothesis-profile long` runs it at length."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.agreement import run_upstream, upstream
from pymlir import testing
from pymlir.ir import Context
from pymlir.ir.registry import bundled_dialect_names
from pymlir.syntax import parse_attribute, print_op
from tests.ods import toy
from tests.support import needs, opt

NOT_UPSTREAM = {
    "air",
    "builtin",
    "chlo",
    "dlti",
    "matrix_core",
    "sdy",
    "stablehlo",
    "tm_tensor",
    "warp",
}
LENIENT = {"shape", "tosa", "transform"}
"""Upstream refuses some ops of these that pymlir takes."""
UPSTREAM_DIALECTS = sorted({*bundled_dialect_names()} - NOT_UPSTREAM)


def assert_upstream_prints(texts, given, *flags, may_refuse=False):
    needs("mlir-opt-22")
    for theirs, ours, text in zip(upstream(given, *flags), texts, given, strict=True):
        if theirs:
            assert theirs.split("\n") == ours.split("\n")
        elif not may_refuse:  # Some odd ops crash upstream, which then has no verdict on them.
            done = run_upstream(text, *flags)
            assert done.returncode != 1, done.stderr


def is_newer_than_upstream(module):
    """MLIR-AIR packs memrefs, which mlir-opt 22 refuses."""
    return any(op.name.endswith("pack") and not op.results for op in module.walk())


def drops_attributes_as_upstream_does(module):
    """A kind with no accumulator, and an alignment of 0, mean nothing and are not printed."""
    return any(
        (op.name == "vector.outerproduct" and op.acc is None)
        or (op.name == "llvm.alloca" and op.alignment == 0)
        for op in module.walk()
    )


@given(testing.attributes())
def test_attributes_read_back_as_the_same_object(attribute):
    assert parse_attribute(str(attribute), Context(allow_unregistered=True)) is attribute


def test_generic_modules_round_trip_and_print_as_upstream_does():
    texts = []

    @given(testing.generic_modules())
    def collect(module):
        testing.check_round_trip(module)
        texts.append(print_op(module, debuginfo=True, local_scope=True))

    collect()
    assert_upstream_prints(texts, texts, "--mlir-print-debuginfo", "--mlir-print-local-scope")


@pytest.mark.parametrize("dialect", UPSTREAM_DIALECTS)
def test_declared_ops_round_trip_and_print_as_upstream_does(dialect):
    texts = []

    @given(testing.dialect_modules(dialect))
    def collect(module):
        if not drops_attributes_as_upstream_does(module):
            testing.check_round_trip(module)
        if not is_newer_than_upstream(module):
            texts.append(opt(str(module)))

    collect()
    # Upstream cannot read all that it prints, such as an empty list of types after a colon.
    assert_upstream_prints(
        texts, [opt(text, generic=True) for text in texts], may_refuse=dialect in LENIENT
    )


@given(testing.dialect_modules(toy.dialect, "air", "matrix_core"))
def test_a_new_dialect_is_fuzzed_with_no_further_work(module):
    testing.check_round_trip(module)


@pytest.mark.parametrize("dialect", [None, *UPSTREAM_DIALECTS, "air"])
@settings(max_examples=settings().max_examples // 3)
@given(data=st.data())
def test_mangled_text_gives_only_a_located_error(dialect, data):
    modules = testing.dialect_modules(dialect) if dialect else testing.generic_modules()
    text = print_op(data.draw(modules), generic=data.draw(st.booleans()))
    for _ in range(5):
        testing.check_only_located_errors(data.draw(testing.mangled(st.just(text))))
