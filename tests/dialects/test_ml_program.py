import pytest

from tests.support import refused, same_as_upstream

GLOBALS = """
ml_program.global private mutable @seed(dense<0> : tensor<i64>) : tensor<i64>
ml_program.global public @scale(2.0 : f32) : f32
"""


def test_globals_print_as_upstream_does():
    same_as_upstream(f"""{GLOBALS}
    func.func @f() -> f32 {{
      %0 = ml_program.global_load @seed : tensor<i64>
      ml_program.global_store @seed = %0 : tensor<i64>
      %1 = ml_program.global_load_const @scale : f32
      return %1 : f32
    }}""")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ml_program.global private @g : i32", "must have an initial value"),
        ("%0 = ml_program.global_load @none : f32", "undefined global"),
        ("%0 = ml_program.global_load @scale : f64", "holds 'f32'"),
        ("%0 = ml_program.global_load_const @seed : tensor<i64>", "to be immutable"),
        ("%0 = arith.constant 1.0 : f32\nml_program.global_store @scale = %0 : f32", "be mutable"),
    ],
)
def test_a_wrong_use_is_refused(text, message):
    refused(GLOBALS + text, message)
