"""The async dialect as calls of `pymlir.runtime.air_tasks`. A token, value or group is a number."""

from __future__ import annotations

from collections.abc import Sequence

from pymlir.analysis.calls import CallGraph
from pymlir.conversion.to_llvm import LLVMTypeConverter
from pymlir.dialects import arith, async_, func, llvm
from pymlir.dialects.async_.types import AnyAsync
from pymlir.dialects.builtin import UnrealizedConversionCast
from pymlir.ir import (
    FunctionType,
    Operation,
    Symbols,
    Type,
    Value,
    at_end,
    at_start,
    before,
    detached,
    i1,
    i64,
    index,
)
from pymlir.ir.builder import insert
from pymlir.ods import CallOp
from pymlir.rewrite import Pass
from pymlir.transforms.air.structure import call_runtime, values_defined_by
from pymlir.transforms.core.inlining import move_here

__all__ = ["ConvertAsyncToRuntimeCalls"]


class ConvertAsyncToRuntimeCalls(Pass, name="convert-async-to-runtime-calls"):
    """Outline each `async.execute`, and leave the scheduling to pymlir's CPU runtime."""

    def run(self, root: Operation) -> None:
        for op in root.walk():
            if isinstance(op, async_.Func):
                _to_plain_function(op)
            elif isinstance(op, async_.Call):
                with before(op):
                    call = func.Call(op.callee, op.arguments, result_types=op.result_types)
                op.replace_with(call.results)
        lowering = _Lowering(root)
        for function in _entry_points(root):
            lowering.add_entry(function)
        contents = {op: op.result_types for op in root.walk() if op.dialect_name == "async"}
        for op in root.walk():
            for value in values_defined_by(op):
                value.type = _as_handle(value.type)
            if isinstance(op, func.Func):
                inputs, outputs = (map(_as_handle, t) for t in (op.input_types, op.output_types))
                op.set_signature(list(inputs), list(outputs))
        for op in root.walk(post_order=True):
            if op in contents and not isinstance(op, async_.Yield):
                with before(op):
                    op.replace_with(lowering.lower(op, contents[op]))


def _as_handle(type: Type) -> Type:
    return i64 if AnyAsync.accepts(type) else type


def _as_task(results: Sequence[Type]) -> async_.Execute:
    task = async_.Execute(result_types=[async_.token, *results])
    task.body.add_block()
    return task


def _to_plain_function(op: async_.Func) -> None:
    if len(op.body.blocks) > 1:
        raise op.error("with several blocks cannot be run")
    with before(op):
        function = func.Func(op.sym_name, op.function_type, "private")
    if not op.is_external:
        with at_end(function.body.add_block(op.input_types), op.site):
            task = _as_task([type for type in op.output_types if type is not async_.token])
            func.Return(task.results[-len(op.output_types) :])
        with at_end(task.body.entry, op.site):
            async_.Yield(move_here(op.body.entry, function.body.arguments))
    op.erase()


def _entry_points(root: Operation) -> list[func.Func]:
    """The public functions that can reach a task or a channel."""
    callers: dict[str, set[func.Func | None]] = {}
    found: set[func.Func | None] = set()
    for op in root.walk():
        if isinstance(op, func.Call):
            callers.setdefault(op.callee, set()).add(op.enclosing(func.Func))
        if op.dialect_name == "async" or getattr(op, "callee", 0) in _CHANNEL_CALLS:
            found.add(op.enclosing(func.Func))
    pending = list(found)
    while pending:
        callee = pending.pop()
        new = callers.get(callee.sym_name, set()) - found if callee else set()
        found |= new
        pending += new
    return [f for f in root.walk(func.Func) if f in found and f.sym_visibility != "private"]


_CHANNEL_CALLS = "pymlir_async_put", "pymlir_async_get"


def _tasks_may_print(root: Operation) -> bool:
    """Then they run one at a time, so that the output comes whole and in the same order."""
    graph = CallGraph(root)
    reached: list[Operation] = list(root.walk(async_.Execute))
    for op in (op for holder in reached for op in holder.walk()):
        if (callee := graph.callee(op)) is not None:
            reached += [callee] * (callee not in reached)
        elif isinstance(op, CallOp) and not str(op.call_target).startswith("@pymlir_async_"):
            return True
        elif op.name in ("vector.print", "gpu.printf"):
            return True
    return False


def _cast(value: Value, type: Type) -> Value:
    if value.type is type:
        return value
    return UnrealizedConversionCast([value], result_types=[type]).results[0]


class _Lowering:
    def __init__(self, module: Operation) -> None:
        self.module, self.symbols, self.types = module, Symbols(), LLVMTypeConverter()
        self.is_parallel = not _tasks_may_print(module)

    def call(self, name: str, *arguments: int | Value) -> None:
        call_runtime(self.module, self.symbols, name, arguments)

    def ask(self, type: Type, name: str, *arguments: int | Value) -> Value:
        call = call_runtime(self.module, self.symbols, name, arguments, [type])
        return call.results[0]

    def add_entry(self, function: func.Func) -> None:
        """Run the function's body as the first task, and return when every task is complete."""
        name, calls = function.sym_name, list(self.module.walk(func.Call))
        with detached(function.site):
            inner = func.Func(f"{name}.task", function.function_type, "private")
        inner.body.take_blocks(function.body)
        inner_name = self.symbols.insert(self.module, inner)
        for call in calls:
            if call.callee == name:
                call.callee = inner_name
        with at_end(function.body.add_block(function.input_types), function.site):
            self.call("begin", int(self.is_parallel))
            task = _as_task([async_.ValueType(type) for type in function.output_types])
            self.call("finish")
            func.Return([async_.RuntimeLoad(each) for each in task.outputs])
        with at_end(task.body.entry, function.site):
            call = func.Call(
                inner_name, function.body.arguments, result_types=function.output_types
            )
            async_.Yield(call.results)

    def stored_type(self, type: Type) -> Type:
        return self.types(_as_handle(type))

    def create(self, content: Type | None, is_set: bool = False) -> Value:
        size: int | Value = 0
        if content is not None:
            past_one = llvm.GetElementPtr(llvm.Zero(type=llvm.ptr), [1], content)
            size = llvm.PtrToInt(past_one, type=i64)
        return self.ask(i64, "create", size, int(is_set))

    def create_future(self, type: Type) -> Value:
        if isinstance(type, async_.ValueType):
            return self.create(self.stored_type(type.content))
        return self.create(None)

    def storage(self, handle: Value) -> Value:
        return self.ask(llvm.ptr, "storage", handle)

    def store(self, value: Value, handle: Value) -> None:
        stored = _cast(value, self.stored_type(value.type))
        llvm.Store(stored, self.storage(handle), alignment=1)

    def load(self, handle: Value, type: Type) -> Value:
        return _cast(
            llvm.Load(self.storage(handle), alignment=1, type=self.stored_type(type)), type
        )

    def lower(self, op: Operation, types: Sequence[Type]) -> Sequence[Value]:
        """`types` are those that the op's results had before they became handles."""
        first = next(iter(op.operands), 0)
        match op:
            case async_.Execute():
                return self.spawn(op, types[1:])
            case async_.Await() | async_.AwaitAll() | async_.RuntimeAwait():
                self.call("await", first, int(not isinstance(op, async_.RuntimeAwait)))
                return [self.load(op.source, type) for type in op.result_types]
            case async_.CreateGroup() | async_.RuntimeCreateGroup():
                return [self.create(None, is_set=True)]
            case async_.AddToGroup() | async_.RuntimeAddToGroup():
                return [arith.IndexCast(self.ask(i64, "add", *op.operands), type=index)]
            case async_.RuntimeCreate():
                return [self.create_future(types[0])]
            case async_.RuntimeSetAvailable() | async_.RuntimeSetError():
                self.call("settle", first, int(isinstance(op, async_.RuntimeSetError)))
            case async_.RuntimeIsError():
                return [arith.TruncI(self.ask(i64, "is_error", first), type=i1)]
            case async_.RuntimeStore():
                self.store(op.value, op.storage)
            case async_.RuntimeLoad():
                return [self.load(op.storage, op.type)]
            case async_.RuntimeNumWorkerThreads():
                return [arith.IndexCast(self.ask(i64, "cores"), type=index)]
            case async_.RuntimeAddRef() | async_.RuntimeDropRef():
                pass
            case _:
                raise op.error("cannot be run: tasks here are threads, not coroutines")
        return []

    def spawn(self, op: async_.Execute, types: Sequence[Type]) -> list[Value]:
        outputs = [self.create_future(type) for type in types]
        block = op.body.entry
        with at_start(block):
            for inner, outer in zip(block.arguments, op.arguments, strict=True):
                inner.replace_all_uses_with(self.load(outer, inner.type))
        with before(block.terminator):
            for value, output in zip(block.terminator.operands, outputs, strict=True):
                self.store(value, output)
                self.call("settle", output, 0)
        block.terminator.operands = ()
        captured = op.body.captured_values()
        constants = [each for each in captured if each.op is not None and each.op.is_constant]
        passed = [each for each in captured if each not in constants]
        frame = llvm.StructType([self.stored_type(each.type) for each in passed])
        if not llvm.is_compatible(frame):
            raise op.error("uses a value that cannot be stored, such as a tensor")
        token = self.create(frame)
        packed: Value = llvm.Poison(type=frame)
        for number, each in enumerate(passed):
            packed = llvm.InsertValue(packed, _cast(each, frame.body[number]), [number])
        self.store(packed, token)
        for dependency in op.operands:
            self.ask(i64, "add", dependency, token)
        entry = self.outline(op, constants, passed, frame)
        self.call(
            "spawn", token, _cast(func.Constant(entry.sym_name, type=entry.function_type), llvm.ptr)
        )
        return [token, *outputs]

    def outline(
        self, op: async_.Execute, constants: list[Value], passed: list[Value], frame: Type
    ) -> func.Func:
        with detached():
            entry = func.Func(f"task.{len(self.symbols.table(self.module))}", _ENTRY, "private")
        self.symbols.insert(self.module, entry)
        with at_end(entry.body.add_block(_ENTRY.inputs)):
            packed = llvm.Load(entry.body.arguments[0], alignment=1, type=frame)
            inner = {each: insert(each.op.clone()).results[0] for each in constants if each.op}
            for number, each in enumerate(passed):
                field = llvm.ExtractValue(packed, [number], type=self.stored_type(each.type))
                inner[each] = _cast(field, each.type)
            for user in op.body.walk():
                user.operands = [inner.get(each, each) for each in user.operands]
            move_here(op.body.entry)
            func.Return()
        return entry


_ENTRY = FunctionType((llvm.ptr,), ())
