"""Strategies for whole modules, and for damaged text."""

from __future__ import annotations

import re

from hypothesis import assume
from hypothesis import strategies as st

from pymlir import ir
from pymlir.dialects.builtin import Module
from pymlir.ir.registry import find_dialect
from pymlir.ods import Op
from pymlir.testing.builtins import attributes, dictionaries, locations, types
from pymlir.testing.sampler import Sampler

_OPS_TRIED = 8


@st.composite
def dialect_modules(draw: st.DrawFn, *dialects: ir.Dialect | str) -> Module:
    """Valid modules that each hold one op of these dialects, with fields drawn at random.

    An op that is valid only in a special place, or with a special body, does not turn up.
    """
    found = [each if isinstance(each, ir.Dialect) else find_dialect(each) for each in dialects]
    if None in found:
        raise LookupError(f"unknown dialect '{dialects[found.index(None)]}'")
    known = [each for each in found if each is not None]
    kinds = [kind for each in known for kind in each.ops.values() if issubclass(kind, Op)]
    if not kinds:
        raise ValueError("these dialects declare no op")
    rng = draw(st.randoms(use_true_random=True))
    sampler = Sampler(rng, known)
    module = next(filter(None, map(sampler.module, rng.choices(kinds, k=_OPS_TRIED))), None)
    assume(module is not None)
    assert module is not None
    return module


@st.composite
def generic_modules(draw: st.DrawFn) -> Module:
    """Modules of unregistered ops, with properties, regions, successors and forward references."""
    some_types = st.lists(
        st.sampled_from(draw(st.lists(types(), min_size=1, max_size=3))), max_size=2
    )
    some_attributes = st.sampled_from(draw(st.lists(attributes(), min_size=1, max_size=3)))
    sites = st.sampled_from(draw(st.lists(locations(), min_size=1, max_size=3)))

    def fill(block: ir.Block, outer: list[ir.Value], targets: list[ir.Block], depth: int) -> None:
        visible = [*outer, *block.arguments]
        count = draw(st.integers(1, 3))
        for position in range(count):
            branches = targets and position == count - 1
            successors = draw(st.lists(st.sampled_from(targets), max_size=2)) if branches else []
            regions = [region(visible, depth - 1) for _ in range(draw(st.integers(0, depth)))]
            entries = draw(dictionaries(some_attributes)).mapping
            op = ir.UnregisteredOp.create(
                (), draw(some_types), entries, regions, successors, draw(sites)
            )
            op.name = draw(st.sampled_from(["foreign.op", "foreign.with space", "other.a.b"]))
            op.properties = draw(st.none() | dictionaries(some_attributes))
            block.insert(op)
            if visible:
                op.operands = draw(st.lists(st.sampled_from(visible), max_size=3))
            visible += op.results
        if not targets and visible and draw(st.booleans()):
            block.ops[0].operands = [visible[-1]]  # A lone block is a graph: any order will do.

    def region(outer: list[ir.Value], depth: int) -> ir.Region:
        blocks = [ir.Block(draw(some_types), draw(sites)) for _ in range(draw(st.integers(0, 3)))]
        for block in blocks:
            fill(block, outer, blocks[1:], depth)
        return ir.Region(*blocks)

    with ir.detached(draw(sites)):
        module = Module()
    fill(module.body.entry, [], [], 1)
    return module


_PIECE = re.compile(r'[\w%^#!@$.]+|"[^"\n]*"|\s+|.', re.S)
_INSERTS = [*'<>(){}[]:,=-"?*x\n', "->", "0", "-1", "1.5", "9" * 30, "%0", "^bb1", "i0", "\0", "é"]


@st.composite
def mangled(draw: st.DrawFn, texts: st.SearchStrategy[str]) -> str:
    """Texts with a few tokens dropped, repeated or replaced, or with their end cut off."""
    pieces = _PIECE.findall(draw(texts)) or [""]
    rng = draw(st.randoms(use_true_random=True))
    for _ in range(draw(st.integers(1, 3))):
        at = rng.randrange(len(pieces))
        other = rng.choice(rng.choice([pieces, _INSERTS]))
        pieces[at] = rng.choice(["", other, pieces[at] + other])
    return "".join(pieces[: rng.randrange(len(pieces))] if rng.random() < 0.1 else pieces)
