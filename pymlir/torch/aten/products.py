"""Matrix products. 16-bit floats are summed in f32, and rounded once."""

from __future__ import annotations

from typing import Any

from pymlir.ir import Value
from pymlir.torch.aten.common import Result, Tensor, aten, lowers, mapped, rounded, scalar
from pymlir.transforms.arith.numbers import Number, constant
from pymlir.transforms.linalg import builders


def _product(out: Result, a: Tensor, b: Tensor) -> Value:
    labels = "bik"[-a.rank :], "bkj"[-b.rank :], "bij"[-a.rank :]
    return builders.contract(a.value, b.value, labels, constant(0, out.wide).value)


@lowers(aten.mm.default, aten.bmm.default)
def lower_product(out: Result, a: Tensor, b: Tensor) -> Value:
    return rounded(_product(out, a, b), out)


@lowers(aten.addmm.default, aten.baddbmm.default)
def lower_addmm(out: Result, bias: Tensor, a: Tensor, b: Tensor, beta: Any, alpha: Any) -> Value:
    def scaled(x: Number, factor: Any) -> Number:
        return x.to(out.wide) if factor == 1 else x.to(out.wide) * scalar(factor, out.wide)

    def compute(product: Number, added: Number) -> Number:
        found = scaled(product, alpha)
        return (found if beta == 0 else found + scaled(added, beta)).to(out.element)

    return mapped(out.shape, [Tensor(_product(out, a, b), out.shape, out.wide), bias], compute)
