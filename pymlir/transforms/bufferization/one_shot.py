"""one-shot-bufferize: every tensor of a module gets a buffer, in one go."""

from __future__ import annotations

from pymlir.analysis.calls import CallGraph
from pymlir.ir import MLIRError, Operation, Value
from pymlir.rewrite import Pass, option
from pymlir.transforms.bufferization.boundaries import LAYOUTS, Boundaries
from pymlir.transforms.bufferization.in_place import InPlace
from pymlir.transforms.bufferization.preparation import prepare
from pymlir.transforms.bufferization.rewriting import Rewriter

__all__ = ["OneShotBufferize"]

_UPSTREAM = "accepted for upstream's sake"


class OneShotBufferize(Pass, name="one-shot-bufferize"):
    """Rewrite ops on tensors to work on memrefs, in place where no later read would notice."""

    bufferize_function_boundaries: bool = option(
        default=False, help="also convert the arguments and results of functions"
    )
    function_boundary_type_conversion: str = option(
        default="infer-layout-map", help=f"the layouts there: {', '.join(LAYOUTS)}"
    )
    unknown_type_conversion: str = option(
        default="fully-dynamic-layout-map", help="the layout for a tensor from an op that stays"
    )
    allow_unknown_ops: bool = option(default=False, help="leave ops that cannot be bufferized")
    copy_before_write: bool = option(default=False, help="write nothing in place")
    no_analysis_func_filter: tuple[str, ...] = option(
        default=(), help="the functions in which to write nothing in place"
    )
    buffer_alignment: int = option(default=64, help="of new buffers, in bytes")
    use_encoding_for_memory_space: bool = option(
        default=False, help="allocate in the memory space that a tensor's encoding names"
    )
    allow_return_allocs_from_loops: bool = option(default=False, help=f"{_UPSTREAM}; always so")
    check_parallel_regions: bool = option(default=True, help=f"{_UPSTREAM}; always so")
    analysis_heuristic: str = option(default="bottom-up", help=f"{_UPSTREAM}; always top-down")
    managed: bool = option(
        default=False,
        help="as the driver does: public functions never write an argument and return new, "
        "contiguous buffers, and all that holds a tensor is marked pymlir.tensor",
    )

    def run(self, root: Operation) -> None:
        for layout in (self.function_boundary_type_conversion, self.unknown_type_conversion):
            if layout not in LAYOUTS:
                raise MLIRError(f"'{layout}' is not one of {', '.join(LAYOUTS)}")
        layout = "identity-layout-map" if self.managed else self.function_boundary_type_conversion
        boundaries = Boundaries(self.bufferize_function_boundaries, layout, self.managed)
        prepare(root, self.managed)
        fixed: set[Value] = set()
        for each in dict.fromkeys([*CallGraph(root).callees_first(), root]):
            name = getattr(each, "sym_name", None)
            always_copy = self.copy_before_write or name in self.no_analysis_func_filter
            if boundaries.is_root(each):
                boundaries.seal_if_called_early(each)
            if each.regions:
                fixed |= InPlace(each, boundaries, always_copy).fixed
        rewriter = Rewriter(
            boundaries,
            fixed,
            self.buffer_alignment,
            self.unknown_type_conversion != "identity-layout-map",
            self.use_encoding_for_memory_space,
        )
        rewriter.run(root)
        if rewriter.left and not self.allow_unknown_ops:
            raise rewriter.left[0].error("was not bufferized")
