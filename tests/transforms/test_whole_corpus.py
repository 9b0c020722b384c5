"""No pass crashes on the corpus or prints what upstream refuses.

This takes one file in twelve; PYMLIR_WHOLE_CORPUS=1 takes them all.
"""

import os
from functools import cache

import pytest

import pymlir
from tests.support import needs, shared
from tests.test_conformance import conform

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
BATCH = 300


@cache
def chunks():
    """Each chunk's name and generic text, which any dialect's ops can be read from."""
    files = sorted(shared("corpus/upstream").rglob("*.mlir"))
    judge, found = conform(), {}
    for file in files[:: 1 if os.environ.get("PYMLIR_WHOLE_CORPUS") else 12]:
        texts = judge.upstream(judge.MARKER.split(file.read_text()), judge.GENERIC)
        for number, text in enumerate(texts):
            if text:
                module = pymlir.parse(text, allow_unregistered=True)
                found[f"{file.parent.name}/{file.name} chunk {number}"] = module, str(module)
    return found


def upstream_reads(text):
    """In either form: upstream cannot read back a few of its own custom ones."""
    generic = pymlir.syntax.print_op(pymlir.parse(text, allow_unregistered=True), generic=True)
    return conform().upstream([generic])[0]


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
    texts = list(changed.values())
    batches = [conform().upstream(texts[at : at + BATCH]) for at in range(0, len(texts), BATCH)]
    verdicts = zip(changed, [each for batch in batches for each in batch], strict=True)
    unread = [chunk for chunk, verdict in verdicts if not verdict]
    print(
        f"{name}: {len(chunks())} chunks, {len(changed)} changed, {len(refused)} refused; {unread}"
    )
    assert [chunk for chunk in unread if not upstream_reads(changed[chunk])] == []
