"""view-op-graph: the IR as a Graphviz graph."""

from __future__ import annotations

import sys

from pymlir._files import replace_file
from pymlir.ir import Block, Operation, Value
from pymlir.ir.strings import to_bytes
from pymlir.rewrite import Pass, option

__all__ = ["ViewOpGraph"]


def _label(*lines: str) -> str:
    escaped = [line.replace("\\", "\\\\").replace('"', '\\"').replace("\n", " ") for line in lines]
    return '"' + "\\n".join(escaped) + '"'


class ViewOpGraph(Pass, name="view-op-graph"):
    """Write the data flow as Graphviz text. The IR stays as it is."""

    output: str = option(default="", help="the file to write; stderr if empty")
    max_label_len: int = option(default=40, help="cut attributes and types to this length")
    print_attrs: bool = option(default=True, help="show each op's attributes")
    print_result_types: bool = option(default=True, help="label each edge with its type")
    print_data_flow_edges: bool = option(default=True, help="join each value to its users")
    print_control_flow_edges: bool = option(default=False, help="join each op to the next")

    def _short(self, item: object) -> str:
        text = str(item)
        return text if len(text) <= self.max_label_len else text[: self.max_label_len] + "..."

    def run(self, root: Operation) -> None:
        nodes: dict[object, str] = {}

        def node(item: Operation | Value) -> str:
            owner = (item.op or item) if isinstance(item, Value) else item
            return nodes.setdefault(owner, f"n{len(nodes)}")

        lines, edges = ["digraph G {", "node [shape=box];"], []
        pending: list[Operation | Block | str] = [root]
        while pending:
            item = pending.pop()
            if isinstance(item, str):
                lines.append(item)
            elif isinstance(item, Block):
                lines.append(f'subgraph cluster_{len(lines)} {{ label=""; style=dotted;')
                for each in item.arguments:
                    label = _label(f"arg{each.number}: {self._short(each.type)}")
                    lines.append(f"{node(each)} [shape=ellipse, label={label}];")
                pending += ["}", *reversed(item.ops)]
            else:
                if item.regions:
                    lines.append(f'subgraph cluster_{len(lines)} {{ label=""; style=solid;')
                    pending += ["}", *reversed([b for r in item.regions for b in r.blocks])]
                details = [f"{k}: {self._short(v)}" for k, v in sorted(item.attributes.items())]
                label = _label(item.name, *details if self.print_attrs else ())
                lines.append(f"{node(item)} [label={label}];")
                if self.print_control_flow_edges and item.next_op and item is not root:
                    edges.append(f"{node(item)} -> {node(item.next_op)} [style=dashed];")
                for value in item.operands if self.print_data_flow_edges else ():
                    label = _label(self._short(value.type) if self.print_result_types else "")
                    edges.append(f"{node(value)} -> {node(item)} [label={label}];")
                for target in item.successors:
                    edges.append(f"{node(item)} -> {node(target.ops[0])} [style=dashed];")
        text = "\n".join([*lines, *edges, "}\n"])
        if self.output:
            replace_file(self.output, to_bytes(text))
        else:
            sys.stderr.write(text)
