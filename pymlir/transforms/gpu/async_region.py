"""Chains a block's blocking gpu ops by tokens, so that the host waits only where it must."""

from __future__ import annotations

from pymlir.dialects import gpu
from pymlir.ir import Block, DenseArrayAttr, Operation, Value, before, i32, insert
from pymlir.ods import is_effect_free
from pymlir.rewrite import Pass


def _with_token(op: gpu.AsyncOp) -> Operation:
    """A twin of the op that gives a token, in its place."""
    attributes = dict(op.attributes)
    if isinstance(sizes := attributes.get("resultSegmentSizes"), DenseArrayAttr):
        attributes["resultSegmentSizes"] = DenseArrayAttr(i32, (*sizes.values[:-1], 1))
    types = [*op.result_types, gpu.token]
    twin = insert(type(op).create(op.operands, types, attributes, op.regions, site=op.site))
    op.replace_with(twin.results[:-1])
    return twin


def _chain(block: Block) -> None:
    token: Value | None = None
    for op in block:
        with before(op):
            if isinstance(op, gpu.Launch):
                raise op.error("must be replaced with gpu.launch_func first")
            if isinstance(op, gpu.Wait):
                if token is not None:
                    op.async_dependencies = [*op.async_dependencies, token]
                token = op.given_token
            elif isinstance(op, gpu.AsyncOp):
                token = token or gpu.Wait(result_types=[gpu.token]).results[0]
                op.async_dependencies = [*op.async_dependencies, token]
                token = op.given_token or _with_token(op).results[-1]
            elif token is not None and (op.is_terminator or not is_effect_free(op)):
                gpu.Wait(async_dependencies=[token], result_types=[])
                token = None


class GpuAsyncRegion(Pass, name="gpu-async-region"):
    """Make gpu ops asynchronous, and wait for them before the next op that has side effects."""

    def run(self, root: Operation) -> None:
        for block in dict.fromkeys([op.block for op in root.walk(gpu.AsyncOp)]):
            if block is not None:
                _chain(block)
