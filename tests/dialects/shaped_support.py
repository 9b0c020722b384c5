"""What the tests of vector, tensor and linalg share."""

import re
import subprocess

from tests.support import needs, refused


def typed_by(**types):
    """A function that declares the one-letter arguments in a body; `$v` is the type of `%v`."""

    def typed(body):
        body = re.sub(rf"%([{''.join(types)}])\b", lambda m: f"{m[0]}@{types[m[1]]}", body)
        return re.sub(r"\$([a-z])", lambda m: types[m[1]], body)

    return typed


def function(body):
    """A function around `body`. A use `%name@type` declares an argument; each `%r...` is returned."""
    arguments = dict(re.findall(r"(%\w+)@(\w+(?:<[^\s>]*>)?)", body))
    declared = ", ".join(f"{name}: {type}" for name, type in arguments.items())
    body = re.sub(r"@\w+(?:<[^\s>]*>)?", "", body)
    lines = re.findall(r"%r\d* = .*", body)
    # The result's type ends the line, or stands before `from`.
    kept = [re.sub(r" from .*", "", line).split()[-1] for line in lines]
    names = re.findall(r"(%r\d*) = ", body)
    end = f"return {', '.join(names)} : {', '.join(kept)}" if kept else "return"
    return f"func.func @f({declared}) -> ({', '.join(kept)}) {{\n{body}\n{end}\n}}"


def module(bodies):
    return "\n".join(function(body).replace("@f(", f"@f{n}(") for n, body in enumerate(bodies))


def refused_as_upstream(cases):
    """Each body is refused with its message, and upstream refuses it too."""
    for body, message in cases.items():
        refused(function(body), message)
    text = "\n// -----\n".join(map(function, cases))
    command = [needs("mlir-opt-22"), "--split-input-file"]
    assert "func" not in subprocess.run(command, input=text, capture_output=True, text=True).stdout
