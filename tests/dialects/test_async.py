import pytest

from tests.support import refused, same_as_upstream

EVERY_OP = """
async.func private @declared(f32) -> (!async.token, !async.value<f32>)
async.func @twice(%x: f32 {t.a}) -> (!async.token, !async.value<f32>) attributes {k} {
  %t, %v = call @declared(%x) : (f32) -> (!async.token, !async.value<f32>)
  %y = await %v : !async.value<f32>
  return %y : f32
}
func.func @tasks(%n: index, %v: !async.value<i32>) -> !async.token {
  %a = async.execute { async.yield }
  %b, %c:2 = async.execute [%a, %a] (%v as %x: !async.value<i32>)
      -> (!async.value<i32>, !async.value<index>) attributes {k = 1} {
    async.yield %x, %n : i32, index
  }
  %d, %e = async.execute () -> !async.value<index> { async.yield %n : index {k} }
  %g = async.create_group %n : !async.group
  %r = async.add_to_group %c#0, %g : !async.value<i32>
  async.await_all %g
  async.await %b : !async.token {k}
  return %d : !async.token
}
func.func @runtime(%n: index, %x: f32) {
  %id = async.coro.id
  %h = async.coro.begin %id
  %t = async.runtime.create : !async.token
  %v = async.runtime.create : !async.value<f32>
  %g = async.runtime.create_group %n : !async.group
  %r = async.runtime.add_to_group %t, %g : !async.token
  async.runtime.store %x, %v : !async.value<f32>
  %y = async.runtime.load %v : !async.value<f32>
  async.runtime.set_available %t : !async.token
  async.runtime.set_error %v : !async.value<f32>
  %bad = async.runtime.is_error %g : !async.group
  async.runtime.await %g : !async.group
  async.runtime.await_and_resume %t, %h : !async.token
  async.runtime.add_ref %t {count = 2 : i64} : !async.token
  async.runtime.drop_ref %g {count = 1 : i64} : !async.group
  %w = async.runtime.num_worker_threads : index
  %s = async.coro.save %h
  async.runtime.resume %h
  async.coro.suspend %s, ^suspend, ^resume, ^cleanup
^resume:
  return
^cleanup:
  async.coro.free %id, %h
  return
^suspend:
  async.coro.end %h
  return
}
"""


def test_every_op_prints_as_upstream():
    same_as_upstream(EVERY_OP)


def test_an_empty_group_is_dropped():
    body = "%g = async.create_group %n : !async.group\n async.await_all %g"
    same_as_upstream(f"func.func @f(%n: index) {{ {body}\n return }}", "canonicalize")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("%t, %v = async.execute -> !async.value<f32> { async.yield }", "must yield"),
        ("async.func @f() { return }", "at least one result"),
        ("async.func private @f() -> (!async.value<f32>, !async.token)", "at most one token"),
        ("async.func @f() -> !async.value<f32> { return }", "do not match"),
        ("%t = async.call @none() : () -> !async.token", "valid async function"),
    ],
)
def test_refusals(text, message):
    refused(text, message)
