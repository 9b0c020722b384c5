"""The dialect object, and the terminator that most of its ops share."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.ir import Value
from pymlir.ods import Dialect, HasParent, Op, Pure, ReturnLike, variadic

dialect = Dialect(
    "scf", "Structured control flow: loops and branches as ops with regions.", is_lane_wise=True
)


class Yield(Op, name="scf.yield"):
    """Ends a region, and hands values to the next iteration or to the op's results."""

    traits = [
        Pure,
        ReturnLike,
        HasParent("scf.execute_region", "scf.for", "scf.if", "scf.index_switch", "scf.while"),
    ]
    format = "attr-dict ($values^ `:` type($values))?"

    values: Sequence[Value] = variadic(default=())
