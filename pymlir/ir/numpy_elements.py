"""Dense attributes to and from NumPy arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from pymlir.ir.attribute import Type
from pymlir.ir.diagnostics import MLIRError
from pymlir.ir.elements import DenseElementsAttr
from pymlir.ir.shaped import ShapedType, TensorType
from pymlir.ir.types import ComplexType, FloatType, IntegerType, f16, f32, f64, i1, index

_DTYPES: dict[Type, str] = {
    i1: "?", index: "<i8", f16: "<f2", f32: "<f4", f64: "<f8",
    ComplexType(f32): "<c8", ComplexType(f64): "<c16",
}  # fmt: skip
for _size in (1, 2, 4, 8):
    for _sign in ("s", "u", ""):
        _DTYPES[IntegerType(8 * _size, _sign)] = f"<{'u' if _sign == 'u' else 'i'}{_size}"
# Later entries win, so NumPy's signed integers become signless ones.
_ELEMENTS = {np.dtype(code): element for element, code in _DTYPES.items()}


def to_numpy(dense: DenseElementsAttr) -> Any:
    """See `DenseElementsAttr.to_numpy`."""
    element, shape = dense.type.element, dense.type.static_shape
    if element in _DTYPES:
        flat = np.frombuffer(dense.data, _DTYPES[element])
    elif isinstance(element, FloatType):
        flat = np.array(list(map(element.format.decode, dense.raw)), np.float64)
    elif isinstance(element, IntegerType):
        flat = np.array(dense.raw, np.int64 if element.width < 64 else object)
    else:
        raise MLIRError(f"NumPy has no type for '{element}'")
    return np.broadcast_to(flat.reshape(() if dense.is_splat else shape), shape)


def from_numpy(given: Any, type: ShapedType | None) -> DenseElementsAttr:
    """See `DenseElementsAttr.from_numpy`."""
    array = np.asarray(given)
    if type is None:
        if array.dtype.newbyteorder("<") not in _ELEMENTS:
            raise MLIRError(f"no element type stands for {array.dtype}; give a type")
        type = TensorType(array.shape, _ELEMENTS[array.dtype.newbyteorder("<")])
    if array.shape != type.shape:
        raise MLIRError(f"an array of shape {array.shape} does not fit '{type}'")
    if array.size and not any(array.strides):
        array = array.flat[:1]
    if type.element in _DTYPES:
        data = array.astype(_DTYPES[type.element], casting="same_kind").tobytes()
        return DenseElementsAttr(type, data)
    return DenseElementsAttr.of(type, array.ravel().tolist())
