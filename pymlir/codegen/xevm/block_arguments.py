"""Passes arrays and structs between blocks member by member: LLVM's SPIR-V fails on their phis."""

from __future__ import annotations

from collections.abc import Iterator

from pymlir.dialects import llvm
from pymlir.ir import Block, Operation, Type, Value, at_start, before
from pymlir.ods import BranchOp


def _leaves(type: Type, *path: int) -> Iterator[tuple[tuple[int, ...], Type]]:
    """The position and type of each member that has none of its own."""
    if isinstance(type, llvm.ArrayType | llvm.StructType):
        members = type.body if isinstance(type, llvm.StructType) else [type.element] * type.count
        for number, member in enumerate(members):
            yield from _leaves(member, *path, number)
    else:
        yield path, type


def _spread(value: Value) -> list[Value]:
    return [llvm.ExtractValue(value, path) if path else value for path, _ in _leaves(value.type)]


def _split(block: Block) -> None:
    for branch in block.branches:
        assert isinstance(branch, BranchOp)
        for number in [n for n, each in enumerate(branch.successors) if each is block]:
            with before(branch):
                parts = [p for each in branch.successor_operands(number) for p in _spread(each)]
            branch.set_successor_operands(number, parts)
    olds = list(block.arguments)
    with at_start(block):
        for old in olds:
            whole: Value = llvm.Poison(type=old.type)
            for path, type in _leaves(old.type):
                part = block.add_argument(type, old.site)
                whole = llvm.InsertValue(whole, part, path) if path else part
            old.replace_all_uses_with(whole)
    block.erase_arguments(range(len(olds)))


def split_block_arguments(module: Operation) -> None:
    for function in module.walk(llvm.Func):
        for block in list(function.body.blocks)[1:]:
            if any(isinstance(t, llvm.ArrayType | llvm.StructType) for t in block.argument_types):
                _split(block)
