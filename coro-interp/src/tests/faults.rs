use super::*;
use crate::{FaultCode, Limit};

/// Bodies of `main`, with ` | ` between lines.
const BODIES: &[&str] = &[
    "%h = call @count(2) | coro.destroy %h | coro.resume %h ; fault: use-after-destroy",
    "%h = call @count(2) | coro.destroy %h | load i32 %h+16 ; fault: use-after-destroy",
    "%h = call @count(2) | coro.destroy %h | coro.done %h ; fault: use-after-destroy",
    "%h = call @count(2) | coro.destroy %h | coro.destroy %h ; fault: double-destroy",
    "$s = slot 1 align 8 frame @count | %h = call @count(2, $s) in_storage | coro.destroy %h | coro.destroy %h ; fault: double-destroy",
    "$s = slot 1 align 8 frame @count | %h = call @count(2, $s) in_storage | lifetime.end $s | coro.resume %h ; fault: use-after-scope",
    "%h = call @count(0) | coro.resume %h ; fault: resume-after-done",
    "%h = call @count(0) | %f = coro.subfn.addr %h, 0 | call %f(%h) as (ptr) tail ; fault: resume-after-done",
    "%h = call @count(2) | coro.dead %h | coro.destroy %h ; fault: use-after-dead",
    "%h = call @count(2) | coro.dead %h | store i32 1, %h+16 ; fault: use-after-dead",
    "%p = call @malloc(24) | memset %p, 0, 24 | coro.dead %p | coro.resume %p ; fault: use-after-dead",
    "%p = call @malloc(8) | call @coro_check_place(%p, 8, null, 0) ; fault: misplaced-frame",
    "$s = slot 32 align 8 | call @coro_check_place($s+16, 16, $s, 24) ; fault: misplaced-frame",
    "$s = slot i32 | lifetime.start $s | lifetime.end $s | store i32 1, $s ; fault: use-after-scope",
    "$s = slot i32 | store i32 1, $s ; fault: use-after-scope | lifetime.start $s",
    "%m = stack.save | %p = stack.alloc 8, 8 | stack.restore %m | load i8 %p ; fault: use-after-scope",
    "%p = call @malloc(8) | call @free(%p) | load i8 %p ; fault: use-after-free",
    "%p = call @malloc(8) | call @free(%p) | call @free(%p) ; fault: invalid-free",
    "$s = slot i32 | call @free($s) ; fault: invalid-free",
    "%p = call @coro_alloc(8, 8) | call @free(%p) ; fault: invalid-free",
    "%p = call @coro_alloc(8, 8) | call @coro_free(%p, 16, 8) ; fault: invalid-free",
    "$s = slot i32 | load i32 $s+1 ; fault: out-of-bounds",
    "%i = ptrtoint @cell to i64 | %j = sub %i, 1 | %p = inttoptr %j to ptr | load i8 %p ; fault: out-of-bounds",
    "%p = call @malloc(8) | memset %p, 0, -1 ; fault: out-of-bounds",
    "load i32 null ; fault: invalid-pointer",
    "load i32 @cell+1 atomic relaxed ; fault: invalid-pointer",
    "store i8 0, \"text\" ; fault: write-to-constant",
    "memcpy @cell+1, @cell, 4 ; fault: overlapping-copy",
    "%f = load ptr @cell | call %f() as () ; fault: invalid-call",
    "call @printf(\"%ld\", i32 1) ; fault: invalid-call",
    "udiv i32 1, 0 ; fault: invalid-division",
    "sdiv i8 -128, -1 ; fault: invalid-division",
    "unreachable ; fault: unreachable | next:",
    "assume false ; fault: assume-violated",
    "$s = slot i1 | %c = load i1 $s | assume %c ; fault: noundef-violated",
    "%c = icmp eq i32 undef, 1 | branch %c, next, next ; fault: noundef-violated | next:",
    "%x = shl i32 1, 32 | %y = and %x, 0 | call @coro_print_i32(%y) ; fault: noundef-violated",
    "memset undef, 0, 1 ; fault: noundef-violated",
    "call @free(null) as (ptr nonnull noundef) ; fault: noundef-violated",
    "call @free(@cell+1) as (ptr align(8) noundef) ; fault: noundef-violated",
    "call @free(null) as (ptr dereferenceable(1)) ; fault: dereferenceable-violated",
    "call @free(@cell) as (ptr dereferenceable_or_null(9)) ; fault: dereferenceable-violated",
];

/// Functions that `main` calls with a pointer to a heap block, inside a handler for every exception.
const CALLEES: &[&str] = &[
    "(%p: ptr nocapture) { | store %p, @cell | return ; fault: nocapture-violated",
    "(%p: ptr nocapture) -> ptr { | %q = ptradd %p, 1 | return %q ; fault: nocapture-violated",
    "(%p: ptr readonly) { | store i8 1, %p+2 ; fault: readonly-violated | return",
    "(%p: ptr) nowrite { | store i8 1, %p ; fault: effect-violated | return",
    "(%p: ptr) noread { | load i8 %p ; fault: effect-violated | return",
    "(%p: ptr) argmemory { | load i8 %p | load i8 @cell ; fault: effect-violated | return",
    "(%p: ptr) nofree { | call @free(%p) ; fault: effect-violated | return",
    "(%p: ptr) nounwind { | call @throw(1) ; fault: effect-violated | return",
    "(%p: ptr) noreturn { | return ; fault: effect-violated",
    "(%p: ptr) -> i32 noundef { | return undef ; fault: noundef-violated",
];

const RESUMES_ITSELF: &str = "
coro @f() {
  coro.resume %self ; fault: not-suspended
  return
}
fn @main() {
  call @f()
  return
}";

const DESTROYED_EARLY: &str = "
coro @f() destroyed_when_done {
  suspend
  suspend
  suspend final
}
fn @main() {
  %unstarted = call @f()
  coro.destroy %unstarted
  %h = call @f()
  coro.resume %h
  coro.destroy %h ; fault: effect-violated
  return
}";

fn calling(callee: &str) -> String {
    let main =
        "%p = call @malloc(8) | call @f(%p) unwind pad | return | pad: | landingpad catch any";
    format!("fn @f{}\n}}\n{}", callee.replace(" | ", "\n"), main_of(main))
}

#[test]
fn every_fault_is_found_on_its_line() {
    let bodies = BODIES.iter().map(|body| main_of(body));
    let programs = bodies
        .chain(CALLEES.iter().map(|callee| calling(callee)))
        .chain([RESUMES_ITSELF, DESTROYED_EARLY].map(Into::into));
    let mut found: Vec<FaultCode> = programs.map(|program| check_fault(&program).code).collect();
    found.sort();
    found.dedup();
    assert_eq!(found, FaultCode::ALL);
}

#[test]
fn promises_that_are_kept_raise_no_alarm() {
    for callee in [
        "(%p: ptr nocapture) { | store %p, @cell | store ptr null, @cell | return",
        "(%p: ptr nocapture) { | $s = slot ptr | store %p, $s | return",
        "(%p: ptr) pure { | $s = slot i8 | store i8 1, $s | load i8 $s | load i8 \"constant\" | return",
        "(%p: ptr) nofree { | %q = call @malloc(1) | call @free(%q) | return",
        "(%p: ptr) argmemory { | %q = ptradd %p, 4 | memset %q, 0, 4 | return",
    ] {
        check_output(&calling(callee), "");
    }
}

#[test]
fn a_fault_tells_what_led_to_it() {
    let fault = check_fault(&main_of(BODIES[0]));
    let line_in_main =
        |(note, trace): &(&'static str, crate::Backtrace)| (*note, trace[trace.len() - 1].1.line);
    let notes: Vec<_> = fault.notes.iter().map(line_in_main).collect();
    assert_eq!(notes, [("created here", 2), ("destroyed here", 3)]);
    assert_eq!(fault.message, "resume of the coroutine `count`, which was destroyed");
}

#[test]
fn leaked_frames_are_counted_by_site() {
    let main = "jump loop(3) | loop(%n: i32): | call @count(1) | call @malloc(8) | %m = sub %n, 1 | switch %m, loop(%m) [0: out] | out:";
    let leaks = run(&main_of(main)).leaks;
    assert_eq!(
        leaks.iter().map(|leak| (leak.created[0].1.line, leak.frames)).collect::<Vec<_>>(),
        [(4, 3)]
    );
}

#[test]
fn a_stale_pointer_is_caught_after_its_object_is_forgotten() {
    let churn = "loop(%n: i32): | %q = call @malloc(8) | call @free(%q) | %m = sub %n, 1 | switch %m, loop(%m) [0: out] | out:";
    check_fault(&main_of(&format!(
        "%p = call @malloc(8) | call @free(%p) | jump loop(40000) | {churn} | load i8 %p ; fault: use-after-free"
    )));
}

#[test]
fn limits_end_a_run() {
    let endless = run_with(
        &main_of("jump loop | loop: | jump loop | out:"),
        &Config { fuel: 1000, ..Config::default() },
    );
    assert_eq!((endless.end, endless.fuel_used), (End::Exhausted(Limit::Fuel), 1000));
    assert_eq!(run(&main_of("call @main()")).end, End::Exhausted(Limit::CallDepth));
    assert_eq!(run(&main_of("call @malloc(-1)")).end, End::Exhausted(Limit::Memory));
}
