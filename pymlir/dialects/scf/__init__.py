"""The scf dialect: structured loops and branches."""

from pymlir.dialects.scf import canonical  # noqa: F401
from pymlir.dialects.scf.base import Yield, dialect
from pymlir.dialects.scf.branches import ExecuteRegion, If, IndexSwitch
from pymlir.dialects.scf.builders import for_, if_, loop, when, while_
from pymlir.dialects.scf.loops import Condition, For, While
from pymlir.dialects.scf.parallel import Forall, InParallel, Parallel, Reduce, ReduceReturn

__all__ = [
    "Condition", "ExecuteRegion", "For", "Forall", "If", "InParallel", "IndexSwitch", "Parallel",
    "Reduce", "ReduceReturn", "While", "Yield", "dialect", "for_", "if_", "loop", "when", "while_",
]  # fmt: skip
