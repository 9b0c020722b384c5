"""Lowers the cf dialect to the llvm dialect."""

from __future__ import annotations

from pymlir.conversion.scalar_to_llvm import ToLLVM
from pymlir.conversion.to_llvm import Declarations, llvm_types
from pymlir.dialects import cf, llvm
from pymlir.ir import Block, DenseElementsAttr, Operation, Region, VectorType, at_end
from pymlir.ods import FunctionOp
from pymlir.rewrite import Converted, Pattern, Rewritten, lowering

__all__ = ["ConvertCFToLLVM", "patterns"]


class _Branches:
    def __init__(self) -> None:
        self.declarations = Declarations()
        self.converted: dict[Region, bool] = {}

    def convert_blocks(self, branch: Operation, new: Converted) -> bool:
        """Convert the arguments of all the blocks that branches enter, or of none."""
        region = branch.parent_region
        assert region is not None
        if region not in self.converted:
            types = {type for block in region.blocks[1:] for type in block.argument_types}
            self.converted[region] = llvm_types(new).can_convert(*types)
            for block in region.blocks[1:] if self.converted[region] else ():
                new.convert_arguments(block)
        for block in branch.successors if self.converted[region] else ():
            # Another pattern may have added it since.
            new.convert_arguments(block)
        return self.converted[region]

    def lower_branch(self, op: cf.Br | cf.CondBr | cf.Switch, new: Converted) -> Rewritten:
        if not self.convert_blocks(op, new):
            return None
        attributes = {
            "loop_annotation" if name == "llvm.loop_annotation" else name: value
            for name, value in op.discardable_attributes.items()
        }
        passed = [new(op.successor_operands(number)) for number in range(len(op.successors))]
        if isinstance(op, cf.Br):
            return llvm.Br(op.dest, passed[0], attributes=attributes)
        if isinstance(op, cf.CondBr):
            return llvm.CondBr(
                op.condition,
                op.true_dest,
                op.false_dest,
                passed[0],
                passed[1],
                branch_weights=op.branch_weights,
                attributes=attributes,
            )
        flag, numbers = new(op.flag), op.case_values
        if numbers is not None:
            numbers = DenseElementsAttr(VectorType((len(op.case_dests),), flag.type), numbers.data)
        return llvm.Switch(flag, op.default_dest, passed[0], numbers, op.case_dests, passed[1:])

    def lower_assert(self, op: cf.Assert, new: Converted) -> Rewritten:
        block, region = op.block, op.parent_region
        assert block is not None and region is not None
        if not isinstance(op.parent_op, FunctionOp):
            return None
        failure, rest = Block(), block.split_before(op.next_op)
        region.insert(failure)
        with at_end(failure):
            self.declarations.call("puts", [self.declarations.string(op.msg, "assert_msg")])
            self.declarations.call("abort", [])
            llvm.Unreachable()
        return llvm.CondBr(op.condition, rest, failure)


def patterns(asserts: bool = True) -> list[Pattern]:
    """For one conversion with an `LLVMTypeConverter`. `cf.assert` calls `puts` and `abort`."""
    branches = _Branches()
    return [lowering(branches.lower_branch), *[lowering(branches.lower_assert)] * asserts]


class ConvertCFToLLVM(ToLLVM, name="convert-cf-to-llvm"):
    """Lower branches and assertions to the llvm dialect."""

    def patterns(self) -> list[Pattern]:
        return patterns()
