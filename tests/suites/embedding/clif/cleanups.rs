//! When a deferred call runs.

use super::{function, run};

/// Defers a note of 1 before its marker and of 2 after it, and yields once.
const GUARDED: &str = "
function %guarded(i64) {
block0(v0: i64):
    v1 = func_addr.i64 %note
    v2 = iconst.i64 1
    v3 = call %coro_defer(v1, v2)
    v4 = call %coro_generator()
    v5 = iconst.i64 2
    v6 = call %coro_defer(v1, v5)
    call %coro_yield(v0)
    return
}";

#[test]
fn a_destroy_runs_what_is_pending_once() {
    for (steps, expected) in [(0, &[9, 1][..]), (1, &[9, 2, 1]), (2, &[2, 1, 9])] {
        let nexts: String = (0..steps).map(|n| format!("v1{n} = call %coro_next(v1)\n")).collect();
        let body = format!(
            "v1 = call %guarded(v0)\n {nexts} call %note(v0)\n call %coro_destroy(v1)\n return v0"
        );
        assert_eq!(run(&(function("main", &body) + GUARDED), 9).1, expected);
    }
}

#[test]
fn the_next_round_and_a_break_each_end_a_loops_scope() {
    let body = "
        v1 = func_addr.i64 %note
        v2 = iconst.i64 1
        v3 = iconst.i64 100
        brif v0, block1(v0), block2
    block1(v4: i64):
        v5 = call %coro_defer(v1, v4)
        call %note(v3)
        v6 = isub v4, v2
        brif v6, block1(v6), block2
    block2:
        call %note(v3)
        return v0";
    assert_eq!(run(&function("main", body), 2).1, [100, 2, 100, 1, 100]);
    assert_eq!(run(&function("main", body), 0).1, [100]);
}

#[test]
fn a_result_is_computed_before_the_cleanups_of_its_return() {
    let text = "
    function %clear(i64) {
    block0(v0: i64):
        v1 = iconst.i64 0
        store v1, v0
        call %note(v1)
        return
    }
    function %main(i64) -> i64 {
        ss0 = explicit_slot 8
    block0(v0: i64):
        v1 = stack_addr.i64 ss0
        store v0, v1
        v2 = func_addr.i64 %clear
        v3 = call %coro_defer(v2, v1)
        v4 = load.i64 v1
        return v4
    }";
    assert_eq!(run(text, 7), (7, vec![0]));
}

#[test]
fn cleanups_run_before_a_tail_call() {
    let text = "
    function %last(i64) -> i64 tail {
    block0(v0: i64):
        call %note(v0)
        return v0
    }
    function %first(i64) -> i64 tail {
    block0(v0: i64):
        v1 = func_addr.i64 %note
        v2 = iconst.i64 1
        v3 = call %coro_defer(v1, v2)
        return_call %last(v0)
    }";
    assert_eq!(run(&(super::forward("main", "first") + text), 7), (7, vec![1, 7]));
}

/// The sum of a slot's address and a variable is an integer to the caller, and an address to `increment`.
#[test]
fn a_call_by_address_writes_through_an_argument_that_was_computed() {
    let calls = [
        "v9 = call %coro_defer(v3, v2)\n call %coro_run_cleanup(v9)",
        "v9 = call_indirect sig0, v3(v2)",
    ];
    for call in calls {
        let text = format!(
            "function %increment(i64) -> i64 {{
            block0(v0: i64):
                v1 = load.i64 v0
                v2 = iconst.i64 1
                v3 = iadd v1, v2
                store v3, v0
                return v3
            }}
            function %main(i64) -> i64 {{
                ss0 = explicit_slot 8
                sig0 = (i64) -> i64
            block0(v0: i64):
                v1 = stack_addr.i64 ss0
                v2 = iadd v1, v0
                v3 = func_addr.i64 %increment
                store v0, v1
                {call}
                v4 = load.i64 v1
                v5 = func_addr.i64 %note
                v6 = call %coro_defer(v5, v4)
                return v4
            }}"
        );
        // Naming a marker makes `increment` go through coroc.
        let text = text.replacen("block0", "fn0 = %coro_destroy(i64)\n block0", 1);
        assert_eq!(run(&text, 0), (1, vec![1]));
    }
}
