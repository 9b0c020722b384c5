"""The slice of a source nest that one iteration of a destination nest needs, and its legality."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from pymlir.analysis.dependences import Access, Conflict, Dependences, accesses_in, is_local
from pymlir.analysis.forms import Form
from pymlir.analysis.iterations import Iteration
from pymlir.dialects import affine
from pymlir.dialects.affine.composition import Applied, compose
from pymlir.dialects.affine.flattening import ONE, linear_terms
from pymlir.ir import AffineMap, Operation, Value, at_start, insert
from pymlir.transforms.affine.loops import constant_trips, set_bounds
from pymlir.transforms.loops import perfect_nest

Element = affine.Load | affine.Store


def loops_around(ops: Sequence[Operation], root: affine.For) -> list[affine.For]:
    """`root`, and the loops in it that hold all of `ops` and run whenever their parent does."""
    loops = [root]
    while inner := [
        op
        for op in loops[-1].body.entry
        if isinstance(op, affine.For) and not op.results and all(map(op.contains, ops))
    ]:
        loops += inner
    return loops


def subscripts(op: Element) -> list[Applied]:
    """Each on its own, as a function of induction variables and symbols."""
    return [compose(op.applied.with_results([expr])) for expr in op.map.results]


def _solve(written: Applied, read: Applied, source: affine.For) -> dict[Value, Applied]:
    """A guess at the values of the source's variables for which two subscripts are equal."""
    terms = linear_terms(written.map.results[0]) or {}
    own = {t: f for t, f in terms.items() if t is not ONE and source.contains(written.input_for(t))}  # type: ignore[arg-type]
    dims, symbols = list(written.dims), list(written.symbols)
    (rest,) = read.results_after(dims, symbols)
    for term in terms.keys() - own.keys():
        rest -= term * terms[term]
    found: dict[Any, Applied] = {}
    # Several variables in one subscript are the digits of a mixed radix.
    for term, factor in sorted(own.items(), key=lambda pair: -abs(pair[1])):
        parts = linear_terms(rest) or {}
        twins = [t for t, f in parts.items() if f == factor and t is not ONE and len(own) > 1]
        digit = twins[0] if twins else (rest if factor > 0 else -rest) // abs(factor)
        found[written.input_for(term)] = compose(Applied.of([digit], dims, symbols))
        rest -= digit * factor
    return found


@dataclass
class Slice:
    """The iterations of `source` to run at the start of the body of the last of `hosts`.

    `points` gives some of its loops one value, as a function of the hosts' variables. The other
    loops run in full. The `can_` and `is_` methods prove what the guessed points must satisfy.
    """

    source: affine.For
    hosts: Sequence[affine.For]
    points: dict[affine.For, Applied]
    dependences: Dependences

    @classmethod
    def between(
        cls,
        source: affine.For,
        hosts: Sequence[affine.For],
        pairs: Sequence[tuple[Element, Element]],
        dependences: Dependences,
    ) -> Slice:
        """The slice in which each pair's first op touches what its second does."""
        guesses: dict[Value, set[Applied]] = {}
        for ours, theirs in pairs:
            for written, read in zip(subscripts(ours), subscripts(theirs), strict=True):
                for variable, point in _solve(written, read, source).items():
                    guesses.setdefault(variable, set()).add(point)
        outer, points = [loop.induction_variable for loop in hosts], {}
        for loop in perfect_nest(source):
            found = list(guesses.get(loop.induction_variable, ()))
            if loop.results or any(map(source.contains, loop.operands)):
                break
            if constant_trips(loop) == 1:
                points[loop] = loop.lower_bound
            elif len(found) == 1:
                if all(each in outer or not hosts[0].contains(each) for each in found[0].inputs):
                    points[loop] = found[0]
        return cls(source, hosts, points, dependences)

    @property
    def _variables(self) -> list[Value]:
        return [loop.induction_variable for loop in self.hosts]

    def _host_of(self, run: Iteration, shared: Iteration) -> list[Form]:
        """The hosts' variables in an iteration whose slice holds this run of the source."""
        host = Iteration(shared, self.hosts[0])
        for loop, point in self.points.items():
            run.system.zeros.append(run[loop.induction_variable] - host.results(point)[0])
        return [host[each] for each in self._variables]

    def is_within_source(self) -> bool:
        """Whether the source has each iteration that a slice runs."""
        run = Iteration()
        run.reach(self.hosts[-1].body.entry.terminator)
        for loop, point in self.points.items():
            (at,), lowers = run.results(point), run.results(loop.lower_bound)
            margins = [at - each for each in lowers]
            margins += [each - at - 1 for each in run.results(loop.upper_bound)]
            if loop.step > 1:
                margins += [run.system.quotient(m, loop.step) * loop.step - m for m in margins[:1]]
            if not all(map(run.system.implies, margins)) or (loop.step > 1 and len(lowers) > 1):
                return False
        return True

    def is_partition(self) -> bool:
        """Given `is_within_source`, whether the slices run each iteration just once."""
        shared = Iteration()
        run = Iteration(shared, self.source)
        first, second = self._host_of(run, shared), self._host_of(run, shared)
        if any(shared.system.is_feasible(a - b - 1) for a, b in zip(first, second, strict=True)):
            return False
        ours, theirs = list(self.points), list(self.hosts)
        for loop, point in self.points.items():
            for host in theirs:
                is_same = (loop.operands, loop.attributes) == (host.operands, host.attributes)
                if is_same and point == Applied(AffineMap.identity(1), (host.induction_variable,)):
                    ours.remove(loop)
                    theirs.remove(host)
                    break
        counts = [[constant_trips(loop) or 0 for loop in each] for each in (ours, theirs)]
        return prod(counts[0]) == prod(counts[1]) > 0

    def _lags(self, conflict: Conflict) -> list[Form]:
        """By how much the host iteration of the source's run follows that of the second run."""
        shared = conflict.first_run.outer
        ours = self._host_of(conflict.first_run, shared)
        if self.source.contains(conflict.second.op):
            theirs = self._host_of(conflict.second_run, shared)
        else:
            theirs = [conflict.second_run[each] for each in self._variables]
        return [a - b for a, b in zip(ours, theirs, strict=True)]

    def _sides(self) -> tuple[list[Access], list[Access], list[Access]]:
        """The accesses of the source, of the innermost host, and of the rest of its nest."""
        ours = [each for each in accesses_in(self.source) if not is_local(each.buffer, self.source)]
        theirs, host = accesses_in(self.hosts[0]), self.hosts[-1]
        inside = [each for each in theirs if host.contains(each.op)]
        return ours, inside, [each for each in theirs if not host.contains(each.op)]

    def keeps_order(self) -> bool:
        """Given `is_partition`, whether every dependence keeps its direction."""
        (ours, inside, outside), dependences = self._sides(), self.dependences
        nest = perfect_nest(self.source)
        depth = max([nest.index(loop) + 1 for loop in self.points], default=0)
        variables = [loop.induction_variable for loop in nest[:depth]]
        return not (
            dependences.may_clash(ours, outside)
            or any(each.may_lead(self._lags(each)) for each in dependences.conflicts(ours, inside))
            or any(
                each.may_lead(each.distances(variables), self._lags(each))
                for each in dependences.conflicts(ours, ours, self.source)
            )
        )

    def is_self_contained(self, buffer: Value) -> bool:
        """Whether no value passes through `buffer` to an iteration of the hosts from outside it."""
        ours, inside, outside = [[a for a in side if a.buffer is buffer] for side in self._sides()]
        if outside or not all(isinstance(each.op, Element) for each in ours + inside):
            return False
        conflicts = self.dependences.conflicts
        for each in conflicts(inside, inside, self.hosts[0]):
            if each.may_differ(each.distances(self._variables)):
                return False
        variables = [loop.induction_variable for loop in self.points]
        for each in conflicts(ours, ours, self.source):
            if each.may_differ(each.distances(variables)):
                return False
        for each in conflicts(ours, inside):
            wanted = [each.second_run.results(point)[0] for point in self.points.values()]
            gaps = [each.first_run[v] - at for v, at in zip(variables, wanted, strict=True)]
            if each.may_differ(gaps):
                return False
        return True

    def build(self) -> list[affine.For]:
        """Put the slice in place. Gives its loops that run once."""
        copies: dict[Any, Any] = {}
        with at_start(self.hosts[-1].body.entry):
            insert(self.source.clone(copies))
        singles = [copies[loop.body.entry].parent_op for loop in self.points]
        for loop, point in zip(singles, self.points.values(), strict=True):
            set_bounds(loop, point, point.with_results([point.map.results[0] + 1]))
        return singles
