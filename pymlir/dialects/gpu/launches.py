"""Launches: of a body in place, and of a kernel by name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from pymlir.dialects.gpu.attributes import token
from pymlir.dialects.gpu.host import (
    ASYNC,
    AsyncDependencies,  # noqa: F401  (the format names it)
    AsyncOp,
    parse_async,
    print_async,
    token_result,
)
from pymlir.dialects.gpu.kernels import (
    CONTAINER_MODULE,
    WORKGROUP_COUNT,
    Binary,
    Func,
    HasAttributions,
    Module,
    is_kernel,
    parse_attributions,
)
from pymlir.ir import (
    Attribute,
    IntegerAttr,
    SymbolRefAttr,
    Symbols,
    Type,
    Value,
    constant_int,
    i32,
    i64,
    index,
    traits,
)
from pymlir.ir.registry import op_class
from pymlir.ir.strings import symbol
from pymlir.ods import (
    AffineScope,
    AllTypesMatch,
    AutomaticAllocationScope,
    Directive,
    FlatSymbolRefAttr,
    FunctionOp,
    HasParent,
    Op,
    Pure,
    RecursiveEffects,
    any_of,
    attr,
    operand,
    optional,
    region,
    variadic,
)
from pymlir.rewrite.patterns import canonical
from pymlir.syntax import Argument, OperandRef, Parser, Printer

_Size = any_of(index, i32, i64)


class _Sized(AsyncOp):
    @property
    def grid(self) -> tuple[Value, ...]:
        """The number of work-groups along x, y and z."""
        return tuple([getattr(self, f"grid_{axis}") for axis in "xyz"])

    @property
    def threads(self) -> tuple[Value, ...]:
        """The number of work-items in a work-group along x, y and z."""
        return tuple([getattr(self, f"block_{axis}") for axis in "xyz"])

    @property
    def cluster(self) -> tuple[Value, ...]:
        """The three sizes of a cluster, or none."""
        return tuple([size for axis in "xyz" if (size := getattr(self, f"cluster_{axis}"))])


class Terminator(Op, name="gpu.terminator"):
    """Ends the body of a `gpu.launch`."""

    traits = [Pure, traits.Terminator, HasParent("gpu.launch")]
    format = "attr-dict"


def _parse_sizes(parser: Parser) -> tuple[list[OperandRef], list[OperandRef], list[Value]]:
    """`(%x, %y, %z) in (%nx = %a, ...)`: the ids, the sizes' names inside, and the sizes."""
    start, ids = parser.position, parser.operands("(")
    parser.expect("in")
    pairs = parser.assignments()
    if len(ids) != 3 or len(pairs) != 3:
        raise parser.error("expected 3 ids and 3 sizes", start)
    return ids, [name for name, _ in pairs], parser.resolve_all([size for _, size in pairs], index)


class Launch(_Sized, HasAttributions, name="gpu.launch"):
    """Runs its body once for each work-item of a grid of work-groups.

    The body's arguments are the work-group's and the work-item's ids, the grid's and the
    work-group's sizes, any cluster's ids and sizes, and the buffers. `Launch.over` builds one.
    """

    traits = [AffineScope, AutomaticAllocationScope, RecursiveEffects]

    grid_x: Value = operand(index)
    grid_y: Value = operand(index)
    grid_z: Value = operand(index)
    block_x: Value = operand(index)
    block_y: Value = operand(index)
    block_z: Value = operand(index)
    cluster_x: Value | None = optional(index, default=None)
    cluster_y: Value | None = optional(index, default=None)
    cluster_z: Value | None = optional(index, default=None)
    dynamic_shared_memory_size: Value | None = optional(i32, default=None)
    module: str | None = attr(FlatSymbolRefAttr, default=None)
    function: str | None = attr(FlatSymbolRefAttr, default=None)
    async_token = token_result()
    body = region()

    @classmethod
    def over(cls, grid: Sequence[Value], threads: Sequence[Value]) -> Self:
        """A blocking launch of three sizes each, whose body is an empty block."""
        (x, y, z), (i, j, k) = grid, threads
        attributes = {WORKGROUP_COUNT: IntegerAttr(0)}
        launch = cls(x, y, z, i, j, k, result_types=(), attributes=attributes)
        launch.body.add_block([index] * 12)
        return launch

    @property
    def leading_arguments(self) -> int:
        return 18 if self.cluster else 12

    @property
    def block_ids(self) -> Sequence[Value]:
        return self.body.arguments[0:3]

    @property
    def thread_ids(self) -> Sequence[Value]:
        return self.body.arguments[3:6]

    @property
    def grid_dims(self) -> Sequence[Value]:
        return self.body.arguments[6:9]

    @property
    def block_dims(self) -> Sequence[Value]:
        return self.body.arguments[9:12]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        kind, waits = parse_async(parser)
        cluster_ids, cluster_dims, cluster = (
            _parse_sizes(parser) if parser.accept("clusters") else ([], [], [])
        )
        parser.expect("blocks")
        block_ids, grid_dims, (x, y, z) = _parse_sizes(parser)
        parser.expect("threads")
        thread_ids, block_dims, (i, j, k) = _parse_sizes(parser)
        shared = None
        if parser.accept("dynamic_shared_memory_size"):
            shared = parser.resolve(parser.operand(), i32)
        attributes: dict[str, Attribute] = {}
        for key in ("module", "function"):
            if parser.accept(key):
                parser.expect("(")
                attributes[key] = SymbolRefAttr(parser.symbol_name())
                parser.expect(")")
        names = block_ids + thread_ids + grid_dims + block_dims + cluster_ids + cluster_dims
        workgroup = parse_attributions(parser, "workgroup", with_attributes=False)
        private = parse_attributions(parser, "private", with_attributes=False)
        attributes[WORKGROUP_COUNT] = IntegerAttr(len(workgroup))
        body = parser.region([Argument(name, index) for name in names] + workgroup + private)
        u, v, w = cluster or (None, None, None)
        return cls(
            x, y, z, i, j, k, u, v, w, shared,
            async_dependencies=parser.resolve_all(waits, token),
            result_types=[kind] if kind else [],
            attributes=parser.attr_dict() | attributes,
            regions=(body,),
        )  # fmt: skip

    def print(self, printer: Printer) -> str:
        def sizes(keyword: str, ids: int, dims: int, given: Sequence[Value]) -> str:
            names = self.body.arguments
            assigned = printer.assignments(names[dims : dims + 3], given)
            return f" {keyword}({printer.values(names[ids : ids + 3])}) in {assigned}"

        text = f" {print_async(printer, token, self.async_dependencies)}" if self.results else ""
        if self.cluster:
            text += sizes("clusters", 12, 15, self.cluster)
        text += sizes("blocks", 0, 6, self.grid) + sizes("threads", 3, 9, self.threads)
        if self.dynamic_shared_memory_size is not None:
            text += f" dynamic_shared_memory_size {printer.value(self.dynamic_shared_memory_size)}"
        for key, name in (("module", self.module), ("function", self.function)):
            text += f" {key}({symbol(name)})" if name is not None else ""
        text += f"{self._print_attributions(printer)} {printer.region(self.body, arguments=False)}"
        return text + printer.attr_dict(self.attributes, {WORKGROUP_COUNT, *self.inherent_names})

    def verify(self) -> None:
        if len(self.cluster) not in (0, 3):
            raise self.error("cluster size must be all present")
        if not self.body.blocks:
            raise self.error("body region is empty")
        self._verify_attributions()
        for block in self.body.blocks:
            last = block.last_op
            if last is not None and not last.successors and not isinstance(last, Terminator):
                raise last.error("expected 'gpu.terminator' or a terminator with successors")


@canonical
def ids_along_unit_sizes_are_zero(op: Launch) -> bool:
    ids = zip(op.body.arguments, op.grid + op.threads, strict=False)
    known = [each for each, size in ids if each.has_uses and constant_int(size) == 1]
    if known:
        value = {"value": IntegerAttr(0, index)}
        zero = op_class("arith.constant").create((), [index], value, site=op.site)
        op.body.entry.insert(zero, op.body.entry.first_op)
        for each in known:
            each.replace_all_uses_with(zero.results[0])
    return bool(known)


def _parse_size_type(parser: Parser, cluster: OperandRef | None) -> tuple[Type | None, ...]:
    type = parser.type() if parser.accept(":") else index
    return type, *[type if cluster else None] * 3


def _parse_arguments(parser: Parser) -> tuple[list[OperandRef], list[Type]]:
    def typed() -> tuple[OperandRef, Type]:
        return parser.operand(), parser.colon_type()

    pairs = parser.delimited("(", typed) if parser.accept("args") else []
    return [ref for ref, _ in pairs], [type for _, type in pairs]


def _print_arguments(printer: Printer, values: Sequence[Value], _: object) -> str:
    return f"args({', '.join([printer.typed_values([v]) for v in values])})" if values else ""


SizeType = Directive(
    _parse_size_type, lambda printer, type, *_: "" if type is index else f": {printer.type(type)}"
)
KernelArguments = Directive(_parse_arguments, _print_arguments)


class LaunchFunc(_Sized, name="gpu.launch_func"):
    """Runs a kernel of a `gpu.module` or `gpu.binary`, on the `stream` if one is given."""

    traits = [AllTypesMatch("grid_x", "grid_y", "grid_z", "block_x", "block_y", "block_z")]
    format = f"""
        {ASYNC} (`<` $stream^ `:` type($stream) `>`)? $kernel
        (`clusters` `in` ` ` `(` $cluster_x^ `,` $cluster_y `,` $cluster_z `)`)?
        `blocks` `in` ` ` `(` $grid_x `,` $grid_y `,` $grid_z `)`
        `threads` `in` ` ` `(` $block_x `,` $block_y `,` $block_z `)`
        custom<SizeType>(
            type($grid_x), ref($cluster_x), type($cluster_x), type($cluster_y), type($cluster_z))
        (`dynamic_shared_memory_size` $dynamic_shared_memory_size^)?
        custom<KernelArguments>($arguments, type($arguments)) attr-dict
    """

    kernel: SymbolRefAttr = attr(SymbolRefAttr)
    grid_x: Value = operand(_Size)
    grid_y: Value = operand(_Size)
    grid_z: Value = operand(_Size)
    block_x: Value = operand(_Size)
    block_y: Value = operand(_Size)
    block_z: Value = operand(_Size)
    cluster_x: Value | None = optional(_Size, default=None)
    cluster_y: Value | None = optional(_Size, default=None)
    cluster_z: Value | None = optional(_Size, default=None)
    dynamic_shared_memory_size: Value | None = optional(i32, default=None)
    arguments: Sequence[Value] = variadic(default=())
    stream: Value | None = optional(default=None)
    async_token = token_result()

    @classmethod
    def of(
        cls,
        kernel: SymbolRefAttr,
        grid: Sequence[Value],
        threads: Sequence[Value],
        arguments: Sequence[Value],
        like: Launch | LaunchFunc | None = None,
    ) -> Self:
        """A blocking launch, unless `like` gives tokens, a cluster and dynamic memory to copy."""
        (x, y, z), (i, j, k) = grid, threads
        if like is None:
            return cls(kernel, x, y, z, i, j, k, arguments=arguments, result_types=())
        return cls(
            kernel, x, y, z, i, j, k, like.cluster_x, like.cluster_y, like.cluster_z,
            like.dynamic_shared_memory_size, arguments,
            async_dependencies=like.async_dependencies, result_types=like.result_types,
        )  # fmt: skip

    def verify(self) -> None:
        module = next((op for op in self.ancestors() if op.name == "builtin.module"), None)
        if module is None or CONTAINER_MODULE not in module.attributes:
            raise self.error(
                f"expected the surrounding module to have the '{CONTAINER_MODULE}' attribute"
            )
        if len({size.type for size in self.cluster}) > 1:
            raise self.error("expects types of the cluster dimensions must be the same")

    def verify_symbol_uses(self, symbols: Symbols) -> None:
        module = next(op for op in self.ancestors() if op.name == "builtin.module")
        container = symbols.lookup(module, self.kernel.root)
        if container is None:
            raise self.error(f"kernel container '{self.kernel.root}' is undefined")
        if isinstance(container, Binary):
            return
        if not isinstance(container, Module):
            raise self.error(f"kernel module '{self.kernel.root}' is undefined")
        function = symbols.lookup(module, self.kernel)
        if function is None:
            raise self.error(f"kernel function '{self.kernel}' is undefined")
        if not isinstance(function, FunctionOp):
            raise self.error(f"referenced kernel '{self.kernel}' is not a function")
        if not is_kernel(function):
            raise self.error("kernel function is missing the 'gpu.kernel' attribute")
        if isinstance(function, Func):
            wanted = function.input_types
            if len(self.arguments) != len(wanted):
                given = len(self.arguments)
                raise self.error(f"got {given} kernel operands but expected {len(wanted)}")
            for number, (value, type) in enumerate(zip(self.arguments, wanted, strict=True)):
                if value.type is not type:
                    raise self.error(f"type of function argument {number} does not match")
