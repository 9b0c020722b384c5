"""What a compiled program with ranks adds to any other."""

from __future__ import annotations

from typing import Any

from pymlir.ir import MLIRError
from pymlir.runtime.device import GPU_TARGETS, open_device
from pymlir.runtime.gpu import Gpu
from pymlir.runtime.program import Function
from pymlir.runtime.ranks.calls import session
from pymlir.runtime.ranks.world import WrongWorld, world
from pymlir.runtime.runner_utils import ProgramExit


def own_target(target: str) -> str:
    """Join the other ranks. Those of one machine take its GPUs in turn, unless one is named."""
    number = world().machine.rank
    if target in GPU_TARGETS:
        first = open_device(target)
        assert isinstance(first, Gpu)
        return f"{target}:{number % first.driver.number('DeviceGetCount')}"
    return target


class RankFunction(Function):
    """Its failure on one rank ends them all."""

    def _run(self, *arguments: Any) -> Any:
        try:
            return super()._run(*arguments)
        except BaseException as error:
            session().abandon()
            is_success = isinstance(error, ProgramExit) and not error.status
            if not is_success and not isinstance(error, WrongWorld):
                if isinstance(error, MLIRError) and world().size > 1:
                    error.note(f"on rank {world().rank} of {world().size}")
                world().fail(error)
            raise
