//! Functions that are added a few at a time, as in a REPL.

use cranelift_module::Module;

use super::{Program, RANGE, assert_contains, forward, function, notes, sum};

/// Cranelift's verifier refuses it, and coroc never looks at it.
fn ill_typed(name: &str) -> String {
    function(name, "v1 = iconst.i32 0\n return v1")
}

fn yields_once(name: &str, item: i64) -> String {
    let body =
        format!("v1 = call %coro_generator()\n v2 = iconst.i64 {item}\n call %coro_yield(v2)");
    function(name, &(body + "\n return v0"))
}

#[test]
fn a_later_batch_elides_an_earlier_ones_coroutine() {
    let mut program = Program::new();
    for batch in [RANGE.to_owned(), forward("inner", "range"), forward("outer", "inner")] {
        program.define(&batch);
    }
    program.define(&(sum("direct", "range") + &sum("indirect", "outer")));
    assert_eq!([program.count("direct", 5), program.count("indirect", 5)], [(10, 0); 2]);
}

#[test]
fn a_coroutine_that_comes_after_its_caller_is_on_the_heap() {
    let mut program = Program::new();
    program.import("range", "(i64) -> i64");
    program.try_define(&sum("main", "range")).unwrap();
    program.define(RANGE);
    assert_eq!(program.count("main", 5), (10, 1));
}

#[test]
fn a_copied_function_keeps_its_address() {
    let mut program = Program::new();
    let own_address =
        "v1 = call %coro_generator()\n v2 = func_addr.i64 %own\n call %coro_yield(v2)";
    program.define(&function("own", &format!("{own_address}\n return v0")));
    let address =
        "v1 = call %own(v0)\n call %coro_destroy(v1)\n v2 = func_addr.i64 %own\n return v2";
    program.define(&(function("address", address) + &sum("yielded", "own")));
    let original = program.module.get_finalized_function(program.id("own")) as i64;
    assert_eq!([program.count("address", 0), program.count("yielded", 0)], [(original, 0); 2]);
}

#[test]
fn a_batch_copies_only_so_much() {
    for (instructions, allocations) in [(19_000, 0), (21_000, 1)] {
        let padding = "nop\n".repeat(instructions);
        let mut program = Program::new();
        program.define(&RANGE.replace("block3:\n", &format!("block3:\n{padding}")));
        program.define(&sum("main", "range"));
        assert_eq!(program.count("main", 5), (10, allocations));
    }
}

#[test]
fn a_batch_that_is_refused_can_be_added_again() {
    let mut program = Program::new();
    program.define(RANGE);
    let good = yields_once("one", 1) + &sum("first", "one");
    let bad = function("second", "call %coro_suspend()\n return v0");
    assert_contains(program.try_define(&(good.clone() + &bad)).unwrap_err(), "`second`");
    program.define(&(good + &sum("second", "range")));
    assert_eq!([program.count("first", 0), program.count("second", 5)], [(1, 0), (10, 0)]);
}

#[test]
fn a_function_is_added_once() {
    let error = Program::new().try_define(&[RANGE, RANGE].concat()).unwrap_err();
    assert_eq!(error.message(), "`range` is added twice");
}

#[test]
fn a_second_definition_is_never_copied() {
    let mut program = Program::new();
    program.define(&yields_once("number", 1));
    let error = program.try_define(&(yields_once("number", 2) + &sum("main", "number")));
    assert_eq!(error.unwrap_err().message(), "`number` is already defined");
    program.define(&sum("main", "number"));
    assert_eq!(program.count("main", 0), (1, 0));
}

#[test]
fn what_the_module_refuses_is_never_copied() {
    let mut program = Program::new();
    program.define(RANGE);
    let (id, own) = program.parse(&forward("number", "range")).remove(0);
    let mut context = cranelift_codegen::Context::for_function(own);
    program.module.define_function(id, &mut context).unwrap();
    let error = program.try_define(&yields_once("number", 2)).unwrap_err();
    assert_contains(error, "`number` cannot be defined");
    program.define(&sum("main", "number"));
    assert_eq!(program.call("main", 5), 10);
}

#[test]
fn a_function_that_cranelift_refuses_is_the_only_one_left_undefined() {
    let mut program = Program::new();
    let text = ill_typed("bad") + &forward("caller", "bad") + &sum("total", "range") + RANGE;
    assert_contains(program.try_define(&text).unwrap_err(), "Cranelift cannot compile `bad`");
    program.define(&forward("bad", "total"));
    assert_eq!(program.call("caller", 5), 10);
}

#[test]
fn a_lowered_function_that_is_added_again_replaces_the_first() {
    let mut program = Program::new();
    program.define(RANGE);
    program.lower(&forward("make", "range")).unwrap();
    program.define(&function("make", "call %note(v0)\n return v0"));
    let body = "v1 = call %range(v0)\n call %coro_destroy(v1)\n v2 = call %make(v0)\n return v2";
    program.define(&function("main", body));
    assert_eq!((program.call("main", 5), notes()), (5, vec![5]));
}

#[test]
fn what_cannot_be_copied_is_called() {
    // `between` has no marker and calls no coroutine, so it is promised to be left alone.
    let between = "
    function %between(i64) -> i64 {
        ss0 = explicit_slot 8, key = 7
    block0(v0: i64):
        v1 = call %total(v0)
        return v1
    }";
    let main = function(
        "main",
        "v1 = call %range(v0)\n call %coro_destroy(v1)\n v2 = call %between(v0)\n return v2",
    );
    let earlier = sum("total", "range") + RANGE + between;
    for batches in [vec![earlier.clone() + &main], vec![earlier, main]] {
        let mut program = Program::new();
        for batch in batches {
            program.define(&batch);
        }
        assert_eq!(program.count("main", 5), (10, 0));
    }
}

#[test]
fn a_coroutine_of_which_cranelift_refuses_a_part_can_be_added_again() {
    let unsupported = "v1 = call %coro_generator()\n v2 = ireduce.i8 v0
        v3, v4 = sadd_overflow_cin v0, v0, v2\n call %coro_yield(v3)\n return v0";
    let mut program = Program::new();
    let text = function("number", unsupported) + &function("plain", "return v0");
    assert_contains(program.try_define(&text).unwrap_err(), "cannot compile `number.resume`");
    program.define(&(yields_once("number", 2) + &sum("main", "number")));
    assert_eq!([program.call("main", 0), program.call("plain", 3)], [2, 3]);
}

#[test]
fn a_batch_that_is_refused_late_leaves_no_private_function_without_a_body() {
    let mut program = Program::object("x86_64-unknown-linux-gnu", &[]);
    program.import("_setjmp", "(i64) -> i64");
    let body = "v1 = call %coro_generator()\n v2 = call %_setjmp(v0)\n call %coro_yield(v2)";
    let error = program.try_define(&function("number", &format!("{body}\n return v0")));
    assert_contains(error.unwrap_err(), "`_setjmp` is not supported");
    program.try_define(&yields_once("number", 2)).unwrap();
    assert!(program.module.finish().emit().is_ok());
}
