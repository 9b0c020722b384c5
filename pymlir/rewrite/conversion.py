"""Dialect conversion: each op that is not legal is lowered once, and nothing is rolled back."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from types import ModuleType
from typing import Any, TypeAlias

from pymlir.ir import Dialect, InsertionPoint, MLIRError, Operation, Value
from pymlir.ir.listener import Listener, listening
from pymlir.ir.registry import check_op_name
from pymlir.ods import Op
from pymlir.rewrite.converted import CAST, Converted
from pymlir.rewrite.folding import try_fold
from pymlir.rewrite.patterns import Pattern, PatternIndex, blame, current_tracer, replacement_values
from pymlir.rewrite.type_converter import TypeConverter

Ops: TypeAlias = Dialect | ModuleType | str | type
"""A dialect or its module, the name of a dialect or an op, or an op class or interface."""

MAX_GENERATIONS = 200


def convert(
    root: Operation,
    patterns: Iterable[Pattern],
    *,
    illegal: Iterable[Ops] | Ops = (),
    legal: Iterable[Ops] | Ops = (),
    legal_if: Mapping[Any, Callable[[Any], bool]] | None = None,
    types: TypeConverter | None = None,
    full: bool = False,
    fold: bool = False,
) -> None:
    """Lower the ops inside `root`, outer and earlier ones first, and then what patterns build.

    Patterns are tried on all but legal ops; with `fold`, after the op's own fold. It is an error if
    an illegal op is left or, in a `full` conversion, any that is not legal. `legal_if` decides op
    by op. What is said of an op outranks what is said of its dialect.
    """
    illegal, legal = [[each] if isinstance(each, Ops) else each for each in (illegal, legal)]
    rules: dict[Any, Callable[[Any], bool]] = {CAST: lambda op: True}
    rules |= dict.fromkeys(illegal, lambda op: False) | dict.fromkeys(legal, lambda op: True)
    rules |= legal_if or {}
    legality = _Legality({_key(ops): rule for ops, rule in rules.items()})
    driver = _Driver(PatternIndex(patterns), Converted(types or TypeConverter()), legality, fold)
    with listening(driver), driver.point:
        driver.run(root)
    driver.new._resolve_casts()
    refused = (False, None) if full else (False,)
    if left := [op for op in list(root.walk())[1:] if legality(op) in refused]:
        error = MLIRError(f"failed to legalize operation '{left[0].name}'", left[0].site)
        for op in left[1:]:
            error.note(f"'{op.name}' is left too", op.site)
        raise error


def _key(ops: Ops) -> str | type:
    named = getattr(ops, "dialect", ops) if isinstance(ops, ModuleType) else ops
    if isinstance(named, Dialect):
        return named.name
    if not isinstance(named, str | type):
        raise TypeError(f"{ops!r} is not a dialect, an op class or a name")
    if isinstance(named, str):
        check_op_name(named)
    return named


class _Legality:
    def __init__(self, rules: dict[Any, Callable[[Any], bool]]) -> None:
        self.rules = rules
        self.by_name: dict[str, Callable[[Any], bool] | None] = {}

    def __call__(self, op: Operation) -> bool | None:
        """None if nothing is said of the op."""
        if op.name not in self.by_name:
            general = [kind for kind in type(op).__mro__ if issubclass(Op, kind)]
            special = [kind for kind in type(op).__mro__ if kind not in general]
            keys = op.name, *special, op.dialect_name, *general
            self.by_name[op.name] = next((self.rules[k] for k in keys if k in self.rules), None)
        rule = self.by_name[op.name]
        return None if rule is None else bool(rule(op))


class _Driver(Listener):
    def __init__(
        self, index: PatternIndex, new: Converted, legality: _Legality, fold: bool
    ) -> None:
        self.index = index
        self.new = new
        self.legality = legality
        self.fold = fold
        self.point = InsertionPoint(None)
        self.tracer = current_tracer()
        self.built: list[Operation] = []

    def inserted(self, op: Operation) -> None:
        self.built.append(op)

    def run(self, root: Operation) -> None:
        if self.fold:
            self.fold_original_ops(root)
        ops = list(root.walk())
        seen = set(ops)
        pending = [(op, 0) for op in reversed(ops[1:])]
        while pending:
            op, generation = pending.pop()
            if op.block is None or not (self.index[type(op)] or self.fold) or self.legality(op):
                continue
            self.built = []
            name = self.lower(op, self.fold and generation > 0)
            if name and self.tracer is not None:
                self.tracer(name, op)
            if name and generation > MAX_GENERATIONS:
                raise MLIRError(f"the conversion does not end; still applying: {name}", op.site)
            fresh = []
            for top in self.built:
                if top not in seen and not top.is_erased:
                    inside = (
                        [each for each in top.walk() if each not in seen] if top.regions else [top]
                    )
                    seen.update(inside)
                    fresh += inside
            if name:
                pending += [(each, generation + 1) for each in reversed(fresh)]

    def folded(self, op: Operation) -> Sequence[Value] | None:
        try:
            values = not op.is_constant and try_fold(op)
            values = try_fold(op) if values is True else values
        except Exception as error:
            blame(error, "fold", op)
            raise
        return None if isinstance(values, bool) else values

    def fold_original_ops(self, root: Operation) -> None:
        """Each fold sees its operands as they were before the conversion, as upstream's do."""
        ops = [op for op in list(root.walk())[1:] if not self.legality(op)]
        for op, values in reversed([(op, self.folded(op)) for op in ops]):
            # In a graph region, a fold may give what a later op makes.
            if values is not None and all(each.block is not None for each in values):
                op.replace_with(values)
                if self.tracer is not None:
                    self.tracer("fold", op)

    def lower(self, op: Operation, fold: bool) -> str | None:
        """Gives the name of the pattern that applied."""
        point, name = self.point, "fold"
        if fold and (values := self.folded(op)) is not None:
            op.replace_with(values)
            return name
        try:
            for each in self.index[type(op)]:
                point.block, point.anchor, point.site = op.block, op, op.site
                name = each.name
                outcome = each.function(op, self.new) if each.converts else each.function(op)
                if outcome is not None and outcome is not False:
                    if outcome is not True and outcome is not op:
                        self.new.replace(op, replacement_values(outcome))
                    return name
        except Exception as error:
            blame(error, name, op)
            raise
        return None
