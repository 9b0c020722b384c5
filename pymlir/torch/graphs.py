"""A run of a graph's ops as one compiled function."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from operator import call, getitem, methodcaller
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

import pymlir
from pymlir.dialects import builtin, func
from pymlir.dialects.tensor.casts import cast_to
from pymlir.ir import TensorType, Type, Value, index
from pymlir.ods import is_effect_free
from pymlir.torch.aten import ELEMENTS, RULES, Result, Tensor
from pymlir.torch.nodes import arguments, is_number, memory_order, symbols_in, traced
from pymlir.torch.sizes import Sizes
from pymlir.transforms.arith.numbers import signless
from pymlir.transforms.indices import Index
from pymlir.transforms.linalg import builders, shapes


def _order(node: Any) -> list[int]:
    """Tensors come and go with their dimensions in the order that they have in memory."""
    return memory_order(traced(node)) or list(range(traced(node).ndim))


def _inverse(order: Sequence[int]) -> list[int]:
    return list(map(order.index, range(len(order))))


class _Lowering:
    """Builds `@main`, with an argument for each node that it needs and does not compute."""

    def __init__(self, ops: Sequence[Any], outputs: Sequence[Any], for_gpu: bool) -> None:
        self.inputs: list[Any] = []
        self._for_gpu, self._symbols = for_gpu, symbols_in(ops[0].graph)
        self._values: dict[Any, Any] = {}
        self._size = Sizes(self._symbol)
        with builtin.Module() as self.module, func.define("main"):
            (self._function,) = self.module.walk(func.Func)
            for node in ops:
                self._values[node] = self._lower(node)
            func.Return([builders.transpose(self._values[n].value, _order(n)) for n in outputs])
        block = self._function.body.entry
        self._function.set_signature(block.argument_types, block.terminator.operand_types)
        for op in reversed(block.ops[:-1]):
            if not any(each.has_uses for each in op.results) and is_effect_free(op):
                op.erase()

    def _argument(self, node: Any, type: Type) -> Value:
        self.inputs.append(node)
        return self._function.body.entry.add_argument(type)

    def _symbol(self, symbol: Any) -> Index:
        node, dim = self._symbols[symbol]
        return (
            self._argument(node, index) if dim is None else shapes.size_of(self._input(node), dim)
        )

    def _input(self, node: Any) -> Value:
        if (node, "input") not in self._values:
            example, order = traced(node), _order(node)
            sizes = [example.shape[dim] for dim in order]
            shape = tuple([n if isinstance(n, int) else n.node.maybe_as_int() for n in sizes])
            given = self._argument(node, TensorType(shape, signless(ELEMENTS[example.dtype])))
            self._values[node, "input"] = builders.transpose(given, _inverse(order))
        found: Value = self._values[node, "input"]
        return found

    def _tensor(self, value: Value, example: Any) -> Tensor:
        shape, element = list(map(self._size, example.shape)), ELEMENTS[example.dtype]
        return Tensor(cast_to(value, shapes.tensor_type(shape, signless(element))), shape, element)

    def _operand(self, node: Any) -> Any:
        value = traced(node)
        if is_number(node):
            return self._size(value) if isinstance(value, torch.SymInt) else value
        if node not in self._values:
            self._values[node] = self._tensor(self._input(node), value)
        return self._values[node]

    def _lower(self, node: Any) -> Any:
        if node.target is getitem:
            return self._values[node.args[0]][node.args[1]]
        examples = tree_leaves(traced(node))
        first = next(each for each in examples if each is not None)
        out = Result(list(map(self._size, first.shape)), ELEMENTS[first.dtype], self._for_gpu)
        if len(examples) == 1 and 0 in out.shape:
            found: Any = [shapes.empty(out.shape, signless(out.element))]
        else:
            found = RULES[node.target].build(out, *torch.fx.map_arg(arguments(node), self._operand))
        pairs = zip([found] if isinstance(found, Value) else found, examples, strict=True)
        tensors = [None if each is None else self._tensor(value, each) for value, each in pairs]
        return tensors[0] if torch.is_tensor(traced(node)) else tensors


class Compiled(torch.nn.Module):  # type: ignore[misc]
    """Takes the values of the nodes `inputs`, and gives those of the nodes `outputs`."""

    def __init__(
        self, ops: Sequence[Any], outputs: Sequence[Any], options: Mapping[str, Any]
    ) -> None:
        super().__init__()
        lowering = _Lowering(ops, outputs, for_gpu=options["target"] != "cpu")
        self.inputs, self._device = lowering.inputs, traced(outputs[0]).device
        self._adapters = list(map(self._adapter, self.inputs))
        self._results = [(traced(each).dtype, _inverse(_order(each))) for each in outputs]
        # Text is what the cache of artifacts goes by.
        self._function = pymlir.compile(str(lowering.module), **options).main

    def forward(self, *given: Any) -> list[Any]:
        found = self._function(*map(call, self._adapters, given))
        results = found if isinstance(found, tuple) else [found]
        return list(map(self._as_torch, results, self._results))

    def _adapter(self, node: Any) -> Callable[[Any], Any]:
        """What makes an argument of its value. A model has hundreds, and most need nothing."""
        if is_number(node):
            return lambda value: value
        example, order, device = traced(node), _order(node), self._device
        if order == sorted(order) and example.device == device and not example.is_neg():
            return methodcaller("contiguous")
        return lambda value: value.permute(order).to(device).resolve_neg().contiguous()

    def _as_torch(self, result: Any, form: tuple[Any, Sequence[int]]) -> Any:
        # Integers have lost their signs, and NumPy exports no bfloat16.
        if isinstance(result, np.ndarray) and result.itemsize <= 2:
            result = result.view(f"i{result.itemsize}")
        # Autograd forbids some writes to a view, which this is not to PyTorch's users.
        return torch.from_dlpack(result).view(form[0]).to(self._device).permute(form[1]).data
