"""Properties that any dialect should have."""

from __future__ import annotations

from pymlir.ir import (
    AffineMap,
    ArrayAttr,
    Context,
    DictionaryAttr,
    MLIRError,
    Operation,
    Source,
    StringAttr,
    equivalent,
    verify,
)
from pymlir.syntax import parse_source, print_op

_PUBLIC = StringAttr("public")
_EMPTY = DictionaryAttr.of({})


def _read(text: str) -> Operation:
    module = parse_source(Source(text), Context(allow_unregistered=True))
    verify(module)
    return module


def check_round_trip(module: Operation) -> None:
    """Assert that printing and then parsing gives the same IR, in the generic and custom forms.

    The custom form may drop an attribute that is its default, or a list with no more than empty
    dictionaries. Where it writes an affine map over the op's operands, it renumbers the map's
    inputs; it must then settle after one reading.
    """
    generic = print_op(module, generic=True, debuginfo=True)
    reread = _read(generic)
    assert equivalent(module, reread), f"the generic form reads back differently:\n{generic}"
    assert print_op(reread, generic=True, debuginfo=True) == generic, (
        f"locations change:\n{generic}"
    )
    custom = print_op(module)
    reread = _read(custom)
    if any(isinstance(each, AffineMap) for op in module.walk() for each in op.attributes.values()):
        module, custom = reread, print_op(reread)
        reread = _read(custom)
    assert print_op(reread) == custom, f"the custom form reads back differently:\n{custom}"
    for old, new in zip(module.walk(), reread.walk(), strict=True):
        same = (old.operand_types, old.result_types) == (new.operand_types, new.result_types)
        assert same and _stated(old) == _stated(new), f"'{old.name}' changes:\n{generic}\n{custom}"


def _stated(op: Operation) -> dict[str, object]:
    fields = op.declaration.attributes if hasattr(op, "declaration") else ()
    stated: dict[str, object] = dict(op.attributes)
    for field in fields:
        if (value := op.attributes.get(field.ir_name)) is None:
            continue
        default = _PUBLIC if field.ir_name == "sym_visibility" else field.default_attribute
        if value is default or (
            isinstance(value, ArrayAttr) and all(each is _EMPTY for each in value.elements)
        ):
            del stated[field.ir_name]
        elif isinstance(meaning := field.kind.view(value), bool):
            stated[field.ir_name] = meaning
    return stated


def check_only_located_errors(text: str) -> None:
    """Assert that any text either reads and prints, or is refused with a located `MLIRError`."""
    try:
        module = _read(text)
    except MLIRError as error:
        assert error.diagnostic.site is not None, f"an error has no location: {error}"
    else:
        print_op(module)
