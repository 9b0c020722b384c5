"""Before lowering: refuses what cannot run, drops shardings, and inlines calls."""

from __future__ import annotations

import re
from math import prod

from pymlir.conversion.stablehlo_to_linalg.custom_calls import CALL_NAMES
from pymlir.conversion.stablehlo_to_linalg.extents import lower_extents
from pymlir.conversion.stablehlo_to_linalg.progressions import note_on
from pymlir.dialects import chlo, func, sdy, stablehlo
from pymlir.ir import (
    ArrayAttr,
    Attribute,
    DenseElementsAttr,
    DictionaryAttr,
    IntegerAttr,
    MLIRError,
    OpaqueType,
    Operation,
    StringAttr,
    Symbols,
    TensorType,
    before,
    clone_region,
    element_type,
    insert,
)
from pymlir.ods import FunctionOp
from pymlir.transforms.core.inlining import inline_calls, splice

_SHARDINGS = "mhlo.sharding", "sdy.sharding", "sdy.sharding_rule", "mhlo.frontend_attributes"
_LIBRARIES = "lapack_", "cusolver_", "cusparse_", "cu_", "hipsolver_", "hipsparse_", "hip_"


def prepare(root: Operation) -> None:
    for op in root.walk():
        _refuse_several_devices(op)
    for op in root.walk(post_order=True):
        _simplify(op)
    lower_extents(root)
    inline_calls(root.walk())
    for scatter in root.walk(stablehlo.Scatter):
        note_on(scatter)
    symbols = Symbols()
    for call in root.walk(stablehlo.CustomCall):
        for name in call.called_computations or ():
            callee = symbols.lookup(call, name)
            if not isinstance(callee, FunctionOp) or not callee.regions[0].blocks:
                raise call.error(f"calls '{name}', which is no function with a body")
            call.add_region(clone_region(callee.regions[0]))


def refuse_unsupported(root: Operation) -> None:
    for op in root.walk():
        types = [*op.result_types, *getattr(op, "input_types", ())]
        for element in map(element_type, types):
            if isinstance(element, OpaqueType) and element.dialect == "quant":
                raise MLIRError(f"the quantized type '{element}' is not supported", op.site)
        if isinstance(op, stablehlo.Communication):
            raise op.error("is a collective or a transfer, and a program runs on one device")
        if isinstance(op, stablehlo.Rng):
            raise op.error("has a hidden state, which is not supported; use rng_bit_generator")
        if isinstance(op, stablehlo.CustomCall) and op.call_target_name not in CALL_NAMES:
            error = op.error(f"calls the unknown target '{op.call_target_name}'")
            if op.call_target_name.startswith(_LIBRARIES):
                error.note("pymlir.jax.jit(f).lower(...) writes solves without a library's help")
            raise error


def _device_count(name: str, attribute: Attribute) -> int:
    """How many devices an attribute asks for."""
    if isinstance(attribute, sdy.MeshShape):
        return attribute.device_count
    if name in ("mhlo.num_partitions", "mhlo.num_replicas") and isinstance(attribute, IntegerAttr):
        return attribute.value
    if name == "mhlo.sharding" and isinstance(attribute, StringAttr):
        grids = re.findall(r"devices=\[(\d+(?:,\d+)*)\]", attribute.value)
        return max((prod(map(int, grid.split(","))) for grid in grids), default=1)
    if isinstance(attribute, DictionaryAttr):
        return max((_device_count(*entry) for entry in attribute.mapping.items()), default=1)
    if name in ("arg_attrs", "res_attrs") and isinstance(attribute, ArrayAttr):
        return max((_device_count(name, each) for each in attribute.elements), default=1)
    return 1


def _refuse_several_devices(op: Operation) -> None:
    for name, attribute in op.attributes.items():
        if (count := _device_count(name, attribute)) > 1:
            raise op.error(
                f"has a sharding over {count} devices ({name}), and a program runs on one"
            )


def _without_shardings(entries: DictionaryAttr) -> DictionaryAttr:
    return DictionaryAttr.of({k: v for k, v in entries.mapping.items() if k not in _SHARDINGS})


def _simplify(op: Operation) -> None:
    with before(op):
        match op:
            case sdy.Mesh() | sdy.ShardingGroup():
                op.erase()
            case sdy.Annotation():
                op.replace_with(op.input)
            case sdy.Computation():
                inner = op.body.entry.argument_types, op.body.entry.terminator.operand_types
                if inner != (op.operand_types, op.result_types):
                    raise op.error("splits its tensors, and a program runs on one device")
                op.replace_with(splice(op.body, op.inputs, ()))
            case stablehlo.DeviceNumber():
                assert isinstance(op.type, TensorType)
                op.replace_with(stablehlo.Constant(DenseElementsAttr.of(op.type, [0])))
            case stablehlo.Composite():
                op.replace_with(_expanded(op).results)
            case stablehlo.Return() if isinstance(op.parent_op, func.Func):
                func.Return(op.values)
                op.erase()
            case func.Func():
                op.arg_attrs = op.arg_attrs and list(map(_without_shardings, op.arg_attrs))
                op.res_attrs = op.res_attrs and list(map(_without_shardings, op.res_attrs))


def _expanded(op: stablehlo.Composite) -> Operation:
    """`jax.export` writes chlo's ops as composites; lowering the op itself is the shorter way."""
    if (kind := chlo.dialect.ops.get(op.op_name)) and not kind.declaration.regions.fields:  # type: ignore[attr-defined]
        attributes = op.composite_attributes.mapping if op.composite_attributes else {}
        own = insert(kind.create(op.inputs, op.result_types, attributes, site=op.site))
        own.verify_declaration()
        return own
    return func.Call(op.decomposition, op.inputs, result_types=op.result_types)
