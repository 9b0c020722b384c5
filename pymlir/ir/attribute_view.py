"""An op's attributes, as a dictionary through which they can be changed."""

from __future__ import annotations

from collections.abc import ItemsView, Iterator, KeysView, Mapping, MutableMapping, ValuesView
from typing import TYPE_CHECKING, Any

from pymlir.ir.attribute import Attribute

if TYPE_CHECKING:
    from pymlir.ir.operation import Operation


class Attributes(MutableMapping[str, Attribute]):
    """Ops share their dictionaries, so each change gives this op a new one."""

    __slots__ = ("_op",)

    def __init__(self, op: Operation) -> None:
        self._op = op

    def __getitem__(self, name: str) -> Attribute:
        return self._op._attributes[name]

    def __setitem__(self, name: str, value: Attribute) -> None:
        self._op.set_attribute(name, value)

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        self._op.set_attribute(name, None)

    def __iter__(self) -> Iterator[str]:
        return iter(self._op._attributes)

    def __len__(self) -> int:
        return len(self._op._attributes)

    def __contains__(self, name: object) -> bool:
        return name in self._op._attributes

    def get(self, name: str, default: Any = None) -> Any:
        return self._op._attributes.get(name, default)

    def keys(self) -> KeysView[str]:
        return self._op._attributes.keys()

    def values(self) -> ValuesView[Attribute]:
        return self._op._attributes.values()

    def items(self) -> ItemsView[str, Attribute]:
        return self._op._attributes.items()

    def clear(self) -> None:
        self._op.attributes = {}

    def copy(self) -> dict[str, Attribute]:
        return dict(self._op._attributes)

    def __or__(self, other: Mapping[str, Attribute]) -> dict[str, Attribute]:
        return {**self._op._attributes, **other}

    def __ror__(self, other: Mapping[str, Attribute]) -> dict[str, Attribute]:
        return {**other, **self._op._attributes}

    def __repr__(self) -> str:
        return repr(self.copy())
