"""No pass crashes on the corpus or prints what upstream refuses.

This takes one chunk in twenty; PYMLIR_LONG_TESTS=1 takes them all.
"""

from functools import cache

import pytest

import pymlir
from benchmarks.agreement import chunks_in, upstream
from tests.support import IS_LONG, needs, shared

NEVER_REFUSE = [
    "canonicalize", "cse", "symbol-dce", "inline", "sccp", "loop-invariant-code-motion", "mem2reg",
    "convert-linalg-to-loops", "expand-strided-metadata", "convert-vector-to-scf", "arith-expand",
    "convert-math-to-llvm", "convert-index-to-llvm", "convert-ub-to-llvm",
    "reconcile-unrealized-casts",
]  # fmt: skip
# These give a located error where they run too early, or meet what LLVM cannot hold.
MAY_REFUSE = [
    "lower-affine", "convert-scf-to-cf", "convert-arith-to-llvm", "convert-cf-to-llvm",
    "convert-func-to-llvm", "convert-vector-to-llvm", "finalize-memref-to-llvm",
    "convert-math-to-libm",
]  # fmt: skip
if IS_LONG:
    NEVER_REFUSE += """
        affine-expand-index-ops affine-simplify-structures arith-unsigned-when-equivalent
        affine-super-vectorize{virtual-vector-size=4} buffer-hoisting buffer-loop-hoisting
        control-flow-sink duplicate-function-elimination expand-realloc fold-tensor-subset-ops
        linalg-specialize-generic-ops loop-invariant-subset-hoisting optimize-allocation-liveness
        promote-buffers-to-stack remove-dead-values resolve-shaped-type-result-dims scf-for-to-while
        scf-for-loop-specialization scf-parallel-loop-specialization scf-parallel-for-to-nested-fors
    """.split()


@cache
def chunks():
    """Each chunk's name and generic text, which any dialect's ops can be read from."""
    found = {}
    for chunk in chunks_in(shared("corpus/upstream"), 1 if IS_LONG else 20):
        module = pymlir.parse(chunk.generic, allow_unregistered=True)
        found[chunk.name] = module, str(module)
    return found


def upstream_reads(text):
    """In either form: upstream cannot read back a few of its own custom ones."""
    generic = pymlir.syntax.print_op(pymlir.parse(text, allow_unregistered=True), generic=True)
    return upstream([generic])[0]


@pytest.mark.parametrize("name", NEVER_REFUSE + MAY_REFUSE)
def test_the_result_is_valid(name):
    needs("mlir-opt-22")
    changed, refused = {}, []
    for chunk, (module, before) in chunks().items():
        try:
            if (after := str(module.clone().run(name))) != before:
                changed[chunk] = after
        except pymlir.MLIRError as error:
            assert name in MAY_REFUSE and error.diagnostic.position, f"{chunk}: {error}"
            refused.append(chunk)
    verdicts = zip(changed, upstream(list(changed.values())), strict=True)
    unread = [chunk for chunk, verdict in verdicts if not verdict]
    print(
        f"{name}: {len(chunks())} chunks, {len(changed)} changed, {len(refused)} refused; {unread}"
    )
    assert [chunk for chunk in unread if not upstream_reads(changed[chunk])] == []
