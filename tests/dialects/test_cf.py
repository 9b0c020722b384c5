"""Branches: their syntax, and random graphs through the passes, against upstream."""

import random

import pytest

from tests.support import opt, refused, same_as_upstream, upstream_opt


def test_syntax():
    same_as_upstream("""
    func.func @f(%i: i8, %c: i1) {
      cf.assert %c, "a \\"quoted\\" word"
      cf.switch %i : i8, [default: ^none, -1: ^one(%i : i8), 7: ^end] {note}
    ^none:
      cf.switch %i : i8, [default: ^one(%i : i8)]
    ^one(%x: i8):
      cf.cond_br %c weights([3, 1]), ^one(%x : i8), ^end
    ^end:
      return
    }""")


@pytest.mark.parametrize(
    "line, message",
    [
        ("cf.br ^next", "branch has 0 operands"),
        ("cf.br ^next(%c : i1)", "type mismatch"),
        ("cf.cond_br %c weights([1]), ^next(%i : i8), ^next(%i : i8)", "branch weights"),
        ("cf.switch %i : i8, [1: ^next(%i : i8)]", "'default'"),
    ],
)
def test_refusals(line, message):
    refused(f"func.func @f(%i: i8, %c: i1) {{\n{line}\n^next(%x: i8):\nreturn }}", message)


def random_graph(seed):
    choose = random.Random(seed)
    last = choose.randint(2, 6)
    arities = [choose.randint(0, 2) for _ in range(last + 1)]
    lines = [f"func.func @f{seed}(%x: i32, %c: i1, %d: i1) -> i32 {{"]
    lines += [
        "%true = arith.constant true",
        "%one = arith.constant 1 : i32",
        "cf.br ^bb0(%x : i32)",
    ]
    arities[0] = 1

    def edge(block, values):
        target = choose.randint(block + 1 if choose.random() < 0.85 else 1, last)
        passed = [choose.choice(values) for _ in range(arities[target])]
        return (
            f"^bb{target}"
            + f"({', '.join(passed)} : {', '.join(['i32'] * len(passed))})" * bool(passed)
        )

    for block, arity in enumerate(arities):
        names = [f"%a{block}_{number}" for number in range(arity)]
        lines.append(f"^bb{block}({', '.join(f'{name}: i32' for name in names)}):")
        values = [*names, *names, "%x", "%one"]
        if choose.random() < 0.4:
            lines.append(f'"keep.it"({choose.choice(values)}) : (i32) -> ()')
        if choose.random() < 0.3:
            lines.append(f"%s{block} = arith.addi {choose.choice(values)}, %one : i32")
            values += [f"%s{block}"] * 3
        kind = choose.random()
        if block == last or kind < 0.1:
            lines.append(f"return {choose.choice(values)} : i32")
            continue
        first, second, third = (edge(block, values) for _ in range(3))
        if kind < 0.45:
            lines.append(f"cf.br {first}")
        elif kind < 0.85:
            lines.append(
                f"cf.cond_br {choose.choice(['%c', '%c', '%d', '%true'])}, {first}, {second}"
            )
        else:
            lines.append(
                f"cf.switch {choose.choice(values)} : i32, [default: {first}, 1: {second}, 2: {third}]"
            )
    return "\n".join([*lines, "}\n"])


@pytest.mark.parametrize(
    "name", ["canonicalize", "canonicalize{region-simplify=aggressive}", "sccp", "cse"]
)
def test_random_graphs(name):
    same_as_upstream("".join(map(random_graph, range(40))), name)


def test_a_long_chain_in_reverse_order_becomes_one_block():
    blocks = [f'^bb{n}:\n"keep.it"() : () -> ()\ncf.br ^bb{n + 1}' for n in range(3000)]
    text = "func.func @f() {\ncf.br ^bb0\n^bb3000:\nreturn\n" + "\n".join(reversed(blocks)) + "}"
    ours = opt(text, "canonicalize")
    assert "^bb" not in ours and ours.count("keep.it") == 3000 and upstream_opt(ours) == ours
