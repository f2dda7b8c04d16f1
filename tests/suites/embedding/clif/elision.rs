//! Which frames leave the heap, and which functions are left alone.

use coroc::{Options, Placement, Reason, Report, Verdict};
use cranelift_module::{Linkage, Module};

use super::{Program, RANGE, forward, function, run, sum};

/// Yields `n`, and then what `countdown(n - 1)` yields.
const COUNTDOWN: &str = "
function %countdown(i64) {
block0(v0: i64):
    v1 = call %coro_generator()
    brif v0, block1, block4
block1:
    call %coro_yield(v0)
    v2 = iconst.i64 1
    v3 = isub v0, v2
    v4 = call %countdown(v3)
    v5 = call %coro_defer_destroy(v4)
    jump block2
block2:
    v6 = call %coro_next(v4)
    brif v6, block3, block4
block3:
    v7 = call %coro_item(v4)
    call %coro_yield(v7)
    jump block2
block4:
    return
}";

fn placements(report: &Report) -> Vec<Placement> {
    let placement = |remark: &coroc::Remark| match remark.verdict {
        Verdict::Elided { placement, .. } => Some(placement),
        _ => None,
    };
    report.remarks.iter().filter_map(placement).collect()
}

#[test]
fn a_loop_over_a_generator_calls_nothing() {
    let mut program = Program::new();
    let batch = program.lower(&(sum("main", "range") + RANGE)).unwrap();
    assert_eq!(placements(&batch.report), [Placement::Stack]);
    let main = batch.functions.iter().find(|(id, _)| *id == program.id("main")).unwrap();
    assert!(!main.1.to_string().contains("call"), "{}", main.1);
}

#[test]
fn a_function_that_uses_no_coroutine_comes_back_as_it_was() {
    // The second leads to a marker, and has what would be refused or dropped.
    let plain = function("plain", "v1 = iadd v0, v0\n v2 = iadd v0, v0\n return v1")
        + "
    function %between(i64) -> i64 {
        ss0 = explicit_slot 8, key = 7
    block0(v0: i64):
        v1 = call %total(v0)
        return v1
    }";
    let mut program = Program::new();
    program.add(&(sum("total", "range") + RANGE));
    let added = program.parse(&plain);
    for (id, function) in added.clone() {
        program.coroutines.add(id, function);
    }
    let batch = program.lower("").unwrap();
    assert!(added.iter().all(|function| batch.functions.contains(function)));
}

#[test]
fn a_batch_with_no_coroutine_declares_nothing() {
    let mut program = Program::new();
    let batch = program.lower(&function("plain", "return v0")).unwrap();
    assert_eq!(
        (batch.functions.len(), program.module.declarations().get_functions().count()),
        (1, 1)
    );
}

#[test]
fn a_handle_may_come_through_functions_that_only_return_it() {
    let factories =
        forward("inner", "range") + &forward("middle", "inner") + &forward("outer", "middle");
    let mut program = Program::new();
    program.define(&(sum("main", "outer") + &factories + RANGE));
    assert_eq!(program.count("main", 5), (10, 0));
}

#[test]
fn a_handle_may_be_lent_through_a_function_that_has_no_marker() {
    let first = "v1 = call %coro_next(v0)\n v2 = call %coro_item(v0)\n return v2";
    let main = "
        v1 = call %range(v0)
        v2 = call %coro_defer_destroy(v1)
        v3 = call %lend(v1)
        v4 = call %lend(v1)
        return v4";
    let mut program = Program::new();
    program.define(
        &(function("main", main) + &forward("lend", "first") + &function("first", first) + RANGE),
    );
    assert_eq!(program.count("main", 5), (1, 0));
}

#[test]
fn recursive_frames_go_on_the_side_stack() {
    let text = sum("main", "countdown") + COUNTDOWN;
    assert_eq!(run(&text, 200).0, 20_100);
    let mut program = Program::new();
    assert!(placements(&program.define(&text)).contains(&Placement::SideStack));
    let (_, chunks) = program.count("main", 200);
    assert!(chunks < 10, "{chunks}");
}

#[test]
fn a_frame_over_the_limit_stays_on_the_heap() {
    let mut options = Options::default();
    (options.max_elided_size, options.remarks) = (8, true);
    let mut program = Program::with(&options, &[]);
    let report = program.define(&(sum("main", "range") + RANGE));
    assert!(matches!(report.remarks[0].verdict, Verdict::Heap { reason: Reason::TooLarge, .. }));
    assert_eq!(program.count("main", 5), (10, 1));
}

#[test]
fn a_coroutine_that_the_linker_may_replace_is_not_elided() {
    let mut program = Program::new();
    let id = program.import("range", "(i64) -> i64");
    let signature = program.module.declarations().get_function_decl(id).signature.clone();
    program.module.declare_function("range", Linkage::Preemptible, &signature).unwrap();
    program.define(&(sum("main", "range") + RANGE));
    program.define(&sum("later", "range"));
    assert_eq!([program.count("main", 5), program.count("later", 5)], [(10, 1); 2]);
}

#[test]
fn a_slot_keeps_its_address_and_contents_across_a_suspend() {
    let text = "
    function %cell(i64) {
        ss0 = explicit_slot 32
    block0(v0: i64):
        v1 = call %coro_generator()
        v2 = stack_addr.i64 ss0
        v3 = iadd v2, v0
        store v0, v3
        call %coro_yield(v2)
        v4 = stack_addr.i64 ss0
        v5 = ineg v4
        call %coro_yield(v5)
        v6 = load.i64 v4+16
        call %coro_yield(v6)
        return
    }";
    assert_eq!(run(&(sum("main", "cell") + text), 16).0, 16);
}
