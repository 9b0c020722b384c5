"""Toy's grammar, and the parser that turns text into a tree."""

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken

from pymlir import ir

Node = Tree[Token]
MAX_DEPTH = 60  # The tree is read by recursion.

GRAMMAR = r"""
start: (struct | function)*
struct: "struct" NAME "{" (member ";")+ "}"
member: ("var" | NAME) NAME
function: "def" NAME "(" parameters ")" "{" body "}"
parameters: (parameter ("," parameter)*)?
parameter: NAME? NAME
body: (statement ";")*

?statement: "var" NAME [shape] "=" sum      -> variable
          | NAME NAME "=" (sum | members)   -> struct_variable
          | "print" "(" sum ")"             -> print
          | "return" [sum]                  -> return
          | call
shape: "<" NUMBER ("," NUMBER)* ">"
members: "{" (sum | members) ("," (sum | members))* "}"

?sum: product ("+" product)*
?product: atom ("*" atom)*
?atom: NAME                      -> name
     | atom "." NAME             -> access
     | "transpose" "(" sum ")"   -> transpose
     | "(" sum ")"
     | call
     | literal
call: NAME "(" (sum ("," sum)*)? ")"
literal: NUMBER | "[" literal ("," literal)* "]"

NAME: /[A-Za-z_][A-Za-z0-9_]*/
NUMBER: /-?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?/
%ignore /\s+|#[^\n]*/
"""
PARSER = Lark(GRAMMAR, parser="lalr", lexer="basic", propagate_positions=True)


def parse(source: ir.Source) -> Node:
    try:
        tree = PARSER.parse(source.text)
    except UnexpectedToken as error:
        expected = " or ".join(sorted(map(spelling, error.accepts)))
        at = error.token.end_pos if error.token.type == "$END" else error.token.start_pos
        raise ir.MLIRError(f"expected {expected}", (source, at or 0)) from None
    except UnexpectedInput as error:
        raise ir.MLIRError("unexpected character", (source, error.pos_in_stream or 0)) from None
    level = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in node.children if isinstance(child, Tree)]
    if level:
        raise ir.MLIRError("this is nested too deeply", (source, level[0].meta.start_pos))
    return tree


def spelling(terminal: str) -> str:
    described = {"NAME": "a name", "NUMBER": "a number", "$END": "the end of the file"}
    return described.get(terminal) or repr(PARSER.get_terminal(terminal).pattern.value)
