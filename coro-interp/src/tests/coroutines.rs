use super::*;

#[test]
fn a_generator_has_the_real_header_and_promise() {
    let main = "%h = call @count(2) | %f = load ptr %h | call %f(%h) as (ptr) | %v = load i32 %h+16 | call @coro_print_i32(%v) \
        | coro.resume %h | %d = coro.done %h | assume %d | %g = coro.subfn.addr %h, 1 | call %g(%h) as (ptr) tail | coro.dead %h";
    check_output(&main_of(main), "1");
}

#[test]
fn storage_takes_the_place_of_the_heap() {
    let main = "$s = slot 1 align 8 frame @count | %h = call @count(2, $s) in_storage | %same = icmp eq %h, $s | assume %same \
        | coro.resume %h | %v = load i32 $s+16 | call @coro_print_i32(%v)";
    check_output(&main_of(main), "1");
}

#[test]
fn a_saved_coroutine_may_be_resumed_or_destroyed_before_it_suspends() {
    let source = "
coro @f(%n: i32) {
  $scratch = slot i32
  %first = coro.save
  lifetime.start $scratch
  store %n, $scratch
  coro.resume %self
  %late = load i32 $scratch
  lifetime.end $scratch
  call @coro_print_i32(%late)
  suspend save %first
  call @coro_print_i32(1)
  %second = coro.save
  coro.destroy %self
  call @coro_print_i32(3)
  suspend save %second destroy cleanup
  unreachable
cleanup:
  call @coro_print_i32(2)
  return
}";
    check_output(&format!("{source}\n{}", main_of("call @f(4)")), "1 2 3 4");
}

#[test]
fn a_suspend_that_is_called_off_leaves_the_coroutine_running() {
    let source = "
coro @f(%wait: i1) {
  %saved = coro.save
  branch %wait, sleep, on
sleep:
  suspend save %saved resume on
on:
  coro.destroy %self ; fault: not-suspended
  return
}";
    check_fault(&format!("{source}\n{}", main_of("call @f(false)")));
}

#[test]
fn a_local_ends_with_its_coroutine() {
    let source = "
coro @f() {
  $local = slot i32
  store ptr $local, @cell
  suspend final
}";
    let main = "%h = call @f() | %p = load ptr @cell | store i32 1, %p | coro.destroy %h | load i32 %p ; fault: use-after-destroy";
    check_fault(&format!("{source}\n{}", main_of(main)));
}

#[test]
fn a_slot_outside_the_frame_does_not_survive_a_suspend() {
    let source = "
coro @f() {
  $local = slot i32 outside_frame
  store i32 1, $local
  suspend
  %v = load i32 $local
  call @coro_print_i32(%v) ; fault: noundef-violated
  return
}";
    check_fault(&format!("{source}\n{}", main_of("%h = call @f() | coro.resume %h")));
}

#[test]
fn a_ramp_reads_its_result_after_the_frame_is_gone() {
    let source = "
raw coro @f() -> i32 {
  $result = slot i32
  %id = coro.id null
  %size = coro.size
  %memory = call @malloc(%size)
  %self = coro.begin %id, %memory
  store i32 7, $result
  %old = coro.free %id, %self
  coro.dead %self
  store ptr null, %old
  coro.dead %self
  load ptr %old
  call @free(%old)
  coro.end
  %r = load i32 $result
  return %r
}";
    check_output(
        &format!("{source}\n{}", main_of("%r = call @f() | call @coro_print_i32(%r)")),
        "7",
    );
}

#[test]
fn transfers_and_tail_calls_take_no_stack() {
    let source = "
coro @unsplit() {
  suspend
  jump loop(0)
loop(%n: i32):
  %m = add %n, 1
  switch %n, again [3: out]
again:
  suspend transfer %self resume loop(%m)
out:
  call @split(%self)
  return
}
fn @split(%p: ptr) tail {
  %n = atomicrmw add @cell, i32 1 relaxed
  switch %n, again [3: out]
again:
  tailcall @split(%p)
out:
  unreachable ; fault: unreachable
}";
    let fault =
        check_fault(&format!("{source}\n{}", main_of("%h = call @unsplit() | coro.resume %h")));
    let names: Vec<&str> = fault.at.iter().map(|(name, _)| &**name).collect();
    assert_eq!(names, ["split", "unsplit", "main"]);
}

#[test]
fn an_exception_leaves_a_coroutine_done() {
    let source = "coro @f() {\nsuspend\ncall @throw(5)\nreturn\n}";
    let main = "%h = call @f() | coro.resume %h unwind pad | unreachable | pad: | %e, %s = landingpad catch any \
        | %p = call @__cxa_begin_catch(%e) | %v = load i32 %p | call @coro_print_i32(%v) | call @__cxa_end_catch() \
        | %d = coro.done %h | assume %d | coro.destroy %h";
    check_output(&format!("{source}\n{}", main_of(main)), "5");
}

#[test]
fn a_suspended_edge_must_not_suspend_again() {
    check_fault(
        "raw coro @f(%memory: ptr, %again: i1) {
          %id = coro.id null
          coro.begin %id, %memory
          suspend final destroy out suspended choose
        choose:
          branch %again, second, out
        second:
          suspend final destroy out suspended out ; fault: unreachable
        out:
          coro.end
          return
        }
        fn @main() {
          $frame = slot 16
          call @f($frame, true)
          return
        }",
    );
}

#[test]
fn the_promise_is_that_of_the_id_that_begins() {
    check_output(
        "raw coro @f(%memory: ptr) {
          $other = slot i32
          $promise = slot i32
          coro.id $other
          %id = coro.id $promise
          coro.begin %id, %memory
          store i32 7, $promise
          suspend final destroy out suspended out
        out:
          coro.end
          return
        }
        fn @main() {
          $frame = slot 24
          call @f($frame)
          %n = load i32 $frame+16
          call @coro_print_i32(%n)
          return
        }",
        "7",
    );
}
