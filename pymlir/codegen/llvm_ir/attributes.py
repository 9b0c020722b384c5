"""The attributes of functions, calls and their parameters."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pymlir.codegen.llvm_ir.metadata import Metadata
from pymlir.codegen.llvm_ir.types import TypeTexts
from pymlir.dialects import llvm
from pymlir.dialects.llvm.enums import CallingConvention
from pymlir.ir import (
    ArrayAttr,
    Attribute,
    DenseArrayAttr,
    IntegerAttr,
    Operation,
    StringAttr,
    Type,
)
from pymlir.ir.strings import quote

_PARAMETER_FLAGS = {
    f"llvm.{name}": name
    for name in "noalias readonly readnone writeonly nest nofree nonnull signext zeroext noundef "
    "inreg returned allocalign allocptr".split()
} | {"llvm.nocapture": "captures(none)"}
_PARAMETER_VALUES = frozenset(
    f"llvm.{name}"
    for name in "sret byval byref elementtype inalloca preallocated dereferenceable "
    "dereferenceable_or_null alignstack".split()
)
_FLAGS = {
    "convergent": "convergent", "no_inline": "noinline", "always_inline": "alwaysinline",
    "inline_hint": "inlinehint", "no_unwind": "nounwind", "will_return": "willreturn",
    "optimize_none": "optnone",
}  # fmt: skip
_STRINGS = {
    name: name.replace("_", "-")
    for name in "target_cpu tune_cpu reciprocal_estimates prefer_vector_width denormal_fp_math "
    "denormal_fp_math_f32 fp_contract instrument_function_entry instrument_function_exit "
    "no_infs_fp_math no_nans_fp_math no_signed_zeros_fp_math frame_pointer target_features "
    "nvvm.maxntid nvvm.reqntid nvvm.minctasm nvvm.maxnreg".split()
} | {
    "rocdl.flat_work_group_size": "amdgpu-flat-work-group-size",
    "rocdl.waves_per_eu": "amdgpu-waves-per-eu",
    "rocdl.unsafe_fp_atomics": "amdgpu-unsafe-fp-atomics",
    "rocdl.uniform_work_group_size": "uniform-work-group-size",
}
# What `passthrough` may name bare. Any other name is a string attribute.
_KEYWORDS = frozenset(
    "alwaysinline builtin cold convergent hot inlinehint jumptable minsize mustprogress naked "
    "nobuiltin nocallback nocf_check noduplicate nofree noimplicitfloat noinline nomerge "
    "nonlazybind noprofile norecurse noredzone noreturn nosync nounwind null_pointer_is_valid "
    "optnone optsize presplitcoroutine returns_twice safestack sanitize_address sanitize_memory "
    "sanitize_thread speculatable ssp sspreq sspstrong strictfp uwtable willreturn".split()
)
_SIZES = "reqd_work_group_size", "work_group_size_hint", "intel_reqd_sub_group_size"


def parameter_attributes(types: TypeTexts, attributes: Mapping[str, Attribute]) -> str:
    """Those of one argument or result, each after a space."""
    text = ""
    for name, value in attributes.items():
        if name in _PARAMETER_FLAGS:
            text += f" {_PARAMETER_FLAGS[name]}"
        elif name == "llvm.align" and isinstance(value, IntegerAttr):
            text += f" align {value.value}"
        elif name == "llvm.range":
            text += range_text(value)
        elif name == "elementtype" and isinstance(value, Type):
            text += f" elementtype({types[value]})"
        elif name in _PARAMETER_VALUES and isinstance(value, Type | IntegerAttr):
            text += f" {name[5:]}({types[value] if isinstance(value, Type) else value.value})"
    return text


def range_text(bounds: Any) -> str:
    return f" range(i{bounds.width} {bounds.lower}, {bounds.upper})"


def calling_convention(op: Any) -> str:
    """After a space, unless it is C's."""
    if "rocdl.kernel" in op.attributes:
        return " amdgpu_kernel"
    if "nvvm.kernel" in op.attributes:
        return " ptx_kernel"
    number = CallingConvention.enum.to_number(op.cconv)
    return f" cc {number}" if number else ""


def _string(value: Any) -> str:
    if isinstance(value, IntegerAttr):
        return str(value).partition(" ")[0]
    if isinstance(value, DenseArrayAttr):
        return ",".join(map(str, value.values))
    if isinstance(value, llvm.TargetFeaturesAttr):
        return ",".join(value.features)
    return str(getattr(value, "value", "true"))


def _passed_through(op: Operation, entry: Attribute) -> str:
    parts = entry.elements if isinstance(entry, ArrayAttr) else [entry]
    texts = [part.value for part in parts if isinstance(part, StringAttr)]
    if len(texts) != len(parts) or len(texts) not in (1, 2):
        raise op.error("expects 'passthrough' to hold strings, or pairs of them")
    if texts[0] == "alignstack" and texts[-1].isdecimal():
        return f"alignstack({int(texts[1])})"
    return texts[0] if texts[0] in _KEYWORDS else "=".join(map(quote, texts))


def function_attributes(op: Operation) -> str:
    """Those of a function or a call, each after a space."""
    given: Mapping[str, Any] = op.attributes
    texts = [text for name, text in _FLAGS.items() if name in given]
    if effects := given.get("memory_effects"):
        texts.append(
            f"memory({effects.other}, argmem: {effects.argMem}, "
            f"inaccessiblemem: {effects.inaccessibleMem}, errnomem: {effects.errnoMem}, "
            f"target_mem0: {effects.targetMem0}, target_mem1: {effects.targetMem1})"
        )
    if not isinstance(op, llvm.Func):
        return "".join([f" {text}" for text in texts])
    strings = {}
    if "rocdl.kernel" in given:
        limit = _string(given.get("rocdl.max_flat_work_group_size", IntegerAttr(256)))
        strings = {"amdgpu-flat-work-group-size": f"1,{limit}", "uniform-work-group-size": "true"}
    strings |= {key: _string(given[name]) for name, key in _STRINGS.items() if name in given}
    texts += [f"{quote(key)}={quote(value)}" for key, value in strings.items()]
    if bounds := op.vscale_range:
        texts.append(f"vscale_range({bounds.minRange.value},{bounds.maxRange.value})")
    if (table := given.get("uwtable_kind")) and table.value != "none":
        texts.append(f"uwtable({table.value})")
    texts += [_passed_through(op, each) for each in (op.passthrough or ArrayAttr(())).elements]
    return "".join([f" {text}" for text in texts])


def kernel_metadata(op: llvm.Func, metadata: Metadata) -> str:
    """The sizes that a kernel asks for, each after a space."""
    text = ""
    for name in _SIZES:
        value = op.attributes.get(name) or op.attributes.get(f"rocdl.{name}")
        if isinstance(value, DenseArrayAttr | IntegerAttr):
            sizes = value.values if isinstance(value, DenseArrayAttr) else [value.value]
            text += f" !{name} {metadata.integers(sizes)}"
    return text
