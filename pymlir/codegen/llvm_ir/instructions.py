"""The instruction for each op of the llvm dialect."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

from pymlir.codegen.llvm_ir.attributes import (
    calling_convention,
    function_attributes,
    parameter_attributes,
)
from pymlir.codegen.llvm_ir.body import Body, Rule
from pymlir.codegen.llvm_ir.constants import global_name
from pymlir.dialects import llvm
from pymlir.dialects.llvm.arithmetic import FloatBinary, IntegerBinary
from pymlir.dialects.llvm.calls import FunctionCall
from pymlir.dialects.llvm.casts import Cast
from pymlir.dialects.llvm.enums import FastMath, NoWrap, Overflow
from pymlir.dialects.llvm.types import is_float
from pymlir.ir import Attribute, DictionaryAttr, Operation, Value, element_type
from pymlir.ir.strings import quote

_FLAG_KINDS = {"overflowFlags": Overflow, "fastmathFlags": FastMath, "noWrapFlags": NoWrap}
_FLAG_WORDS = {"isExact": " exact", "isDisjoint": " disjoint", "nonNeg": " nneg"}


class _Rules(dict[type, Rule]):
    """The rule for each class of op: its own, or its nearest base's."""

    def __missing__(self, kind: type) -> Rule:
        self[kind] = next(self[base] for base in kind.__mro__[1:] if base in self)
        return self[kind]


RULES = _Rules()


def rule(function: Rule) -> Rule:
    """Use a function for the ops that its second parameter's annotation names."""
    annotation = eval(function.__annotations__["op"], function.__globals__)
    RULES.update(dict.fromkeys(getattr(annotation, "__args__", [annotation]), function))
    return function


@cache
def _flag_text(name: str, value: Attribute) -> str:
    if name not in _FLAG_KINDS:
        return _FLAG_WORDS.get(name, "")
    return "".join(
        f" {case.removesuffix('_flag')}" for case in sorted(_FLAG_KINDS[name].view(value))
    )


def flags(op: Operation) -> str:
    given = op.attributes.items()
    return "".join([_flag_text(*e) for e in given if e[0] in _FLAG_KINDS or e[0] in _FLAG_WORDS])


def float_flags(op: Operation) -> str:
    """LLVM allows fast-math flags on a call or `select` only where it gives floats."""
    gives_floats = any(is_float(element_type(each)) for each in op.result_types)
    return flags(op) if gives_floats else ""


@rule
def _unknown(body: Body, op: Operation) -> str:
    raise op.error("cannot be translated to LLVM IR; lower it to the llvm dialect first")


@rule
def _binary(body: Body, op: IntegerBinary | FloatBinary) -> str:
    return f"{op.name[5:]}{flags(op)} {body.typed(op.lhs)}, {body.names[op.rhs]}"


@rule
def _compare(body: Body, op: llvm.ICmp | llvm.FCmp) -> str:
    head = f"{op.name[5:]}{flags(op)} {op.predicate.lstrip('_')}"
    return f"{head} {body.typed(op.lhs)}, {body.names[op.rhs]}"


@rule
def _plain(
    body: Body,
    op: llvm.FNeg
    | llvm.Freeze
    | llvm.Select
    | llvm.ExtractElement
    | llvm.InsertElement
    | llvm.Resume
    | llvm.Unreachable,
) -> str:
    return f"{op.name[5:]}{float_flags(op)} {body.all_typed(op.operands)}"


@rule
def _cast(body: Body, op: Cast) -> str:
    # Only a bitcast may keep the type in LLVM IR.
    head = "bitcast" if op.arg.type is op.type else f"{op.name[5:]}{flags(op)}"
    return f"{head} {body.typed(op.arg)} to {body.types[op.type]}"


@rule
def _member(body: Body, op: llvm.ExtractValue | llvm.InsertValue) -> str:
    return f"{op.name[5:]} {body.all_typed(op.operands)}, {', '.join(map(str, op.position))}"


@rule
def _shuffle(body: Body, op: llvm.ShuffleVector) -> str:
    mask = ", ".join([f"i32 {'poison' if each < 0 else each}" for each in op.mask])
    type = body.types[op.type].rpartition(" x ")[0] + " x i32>"
    picks = f"<{mask}>" if any(op.mask) else "zeroinitializer"
    return f"shufflevector {body.all_typed(op.operands)}, {type} {picks}"


def _aligned(op: Any) -> str:
    return f", align {op.alignment}" if op.alignment else ""


def _ordered(op: Any, *orderings: str) -> str:
    scope = f" syncscope({quote(op.syncscope)})" if op.syncscope else ""
    return "" if orderings == ("not_atomic",) else f"{scope} {' '.join(orderings)}"


@rule
def _alloca(body: Body, op: llvm.Alloca) -> str:
    assert isinstance(op.type, llvm.PointerType)
    text = f"alloca {'inalloca ' * op.inalloca}{body.types[op.elem_type]}, {body.typed(op.size)}"
    return f"{text}{_aligned(op)}, addrspace({op.type.address_space})"


@rule
def _address(body: Body, op: llvm.GetElementPtr) -> str:
    indices = [
        body.typed(each) if isinstance(each, Value) else f"i32 {each}" for each in op.indices
    ]
    parts = ", ".join([body.types[op.elem_type], body.typed(op.base), *indices])
    return f"getelementptr{flags(op)} {parts}"


@rule
def _access(body: Body, op: llvm.Load | llvm.Store) -> str:
    head = op.name[5:] + " atomic" * (op.ordering != "not_atomic") + " volatile" * op.volatile
    what = body.types[op.type] if isinstance(op, llvm.Load) else body.typed(op.value)
    return f"{head} {what}, {body.typed(op.addr)}{_ordered(op, op.ordering)}{_aligned(op)}"


@rule
def _update(body: Body, op: llvm.AtomicRMW) -> str:
    head = f"atomicrmw{' volatile' * op.volatile} {op.bin_op.lstrip('_')}"
    return f"{head} {body.all_typed(op.operands)}{_ordered(op, op.ordering)}{_aligned(op)}"


@rule
def _exchange(body: Body, op: llvm.AtomicCmpXchg) -> str:
    head = f"cmpxchg{' weak' * op.weak}{' volatile' * op.volatile} {body.all_typed(op.operands)}"
    return head + _ordered(op, op.success_ordering, op.failure_ordering) + _aligned(op)


@rule
def _fence(body: Body, op: llvm.Fence) -> str:
    return f"fence{_ordered(op, op.ordering)}"


@rule
def _next_argument(body: Body, op: llvm.VaArg) -> str:
    return f"va_arg {body.typed(op.arg)}, {body.types[op.type]}"


@rule
def _return(body: Body, op: llvm.Return) -> str:
    return f"ret {body.all_typed(op.operands) or 'void'}"


@rule
def _branch(body: Body, op: llvm.Br | llvm.CondBr) -> str:
    condition = [body.typed(op.condition)] if isinstance(op, llvm.CondBr) else []
    return f"br {', '.join(condition + body.edges(op))}"


@rule
def _switch(body: Body, op: llvm.Switch) -> str:
    (default, *labels), type = body.edges(op), body.types[op.value.type]
    cases = [f"{type} {case}, {label}" for case, label in zip(op.cases, labels, strict=True)]
    return f"switch {body.typed(op.value)}, {default} [{' '.join(cases)}]"


@rule
def _indirect_branch(body: Body, op: llvm.IndirectBr) -> str:
    return f"indirectbr {body.typed(op.addr)}, [{', '.join(body.edges(op))}]"


@rule
def _nothing(body: Body, op: llvm.BlockTag) -> None:
    return None


@rule
def _landing(body: Body, op: llvm.LandingPad) -> str:
    clauses = [
        f" {'filter' if isinstance(each.type, llvm.ArrayType) else 'catch'} {body.typed(each)}"
        for each in op.clauses
    ]
    return f"landingpad {body.types[op.type]}{' cleanup' * op.cleanup}{''.join(clauses)}"


def _parameter(body: Body, dictionaries: Any, number: int) -> str:
    given = dictionaries.elements[number : number + 1] if dictionaries else ()
    known = [each.mapping for each in given if isinstance(each, DictionaryAttr)]
    return parameter_attributes(body.types, known[0]) if known else ""


def passed(body: Body, op: Operation, values: Sequence[Value], key: str = "arg_attrs") -> list[str]:
    """A call's arguments, with their attributes."""
    dictionaries = op.attributes.get(key)
    if dictionaries is None:
        return [body.typed(value) for value in values]
    return [
        f"{body.types[value.type]}{_parameter(body, dictionaries, number)} {body.names[value]}"
        for number, value in enumerate(values)
    ]


def called(body: Body, op: Any, callee: str, arguments: Sequence[str]) -> str:
    """A call's text from the attributes of its result on."""
    type = op.attributes.get("var_callee_type") or (op.result_types or [llvm.void])[0]
    text = f"{_parameter(body, op.attributes.get('res_attrs'), 0)} {body.types[type]} {callee}"
    text += f"({', '.join(arguments)}){function_attributes(op)}"
    if tags := getattr(op, "op_bundle_tags", None):
        groups = zip(tags, op.op_bundle_operands, strict=True)
        text += f" [{', '.join([f'{quote(t)}({body.all_typed(group)})' for t, group in groups])}]"
    return text


@rule
def _call(body: Body, op: FunctionCall) -> str:
    target = op.call_target
    callee = body.names[target] if isinstance(target, Value) else global_name(target.root)
    text = calling_convention(op) + called(body, op, callee, passed(body, op, op.call_arguments))
    if isinstance(op, llvm.Call):
        return f"{op.tail_call + ' ' if op.tail_call != 'none' else ''}call{float_flags(op)}{text}"
    normal, unwind = body.edges(op)
    return f"invoke{text} to {normal} unwind {unwind}"


@rule
def _call_intrinsic(body: Body, op: llvm.CallIntrinsic) -> str:
    arguments = passed(body, op, op.args)
    return f"call{float_flags(op)}{called(body, op, global_name(op.intrin), arguments)}"


@rule
def _assembly(body: Body, op: llvm.InlineAsm) -> str:
    settings = " sideeffect" * op.has_side_effects + " alignstack" * op.is_align_stack
    settings += " inteldialect" * (op.asm_dialect == "intel")
    callee = f"asm{settings} {quote(op.asm_string)}, {quote(op.constraints)}"
    return f"call{called(body, op, callee, passed(body, op, op.args, 'operand_attrs'))}"
