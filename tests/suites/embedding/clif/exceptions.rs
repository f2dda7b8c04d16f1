//! `try_call`, `rethrow_with` and `catching`, checked by an unwinder over Cranelift's call-site tables.
//!
//! An exception's first payload is its tag, and the second a number.

use std::os::unix::process::ExitStatusExt;

use coroc::cranelift::CoroBuilder;
use coroc::runtime::allocations;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{BlockArg, BlockCall, ExceptionTableItem, ExceptionTag, InstBuilder};

use super::markers::call;
use super::program::modes;
use super::tables::site_at;
use super::{Program, assert_contains, forward, function, notes, sum};

/// Saves the registers in a row by their numbers, has [`unwind`] change them, and goes on with those at the handler.
///
/// # Safety
/// Only compiled code calls it, and some compiled caller has a handler for the tag.
#[unsafe(naked)]
pub unsafe extern "C" fn throw(tag: u64, number: u64) {
    std::arch::naked_asm!(
        "sub rsp, 136",
        "mov [rsp], rdi; mov [rsp+16], rsi; mov [rsp+24], rbx; mov [rsp+40], rbp",
        "mov [rsp+96], r12; mov [rsp+104], r13; mov [rsp+112], r14; mov [rsp+120], r15",
        "mov rdi, rsp; mov rsi, [rsp+136]; call {unwind}; mov rcx, rax",
        "mov rax, [rsp]; mov rdx, [rsp+16]; mov rbx, [rsp+24]; mov rbp, [rsp+40]",
        "mov r12, [rsp+96]; mov r13, [rsp+104]; mov r14, [rsp+112]; mov r15, [rsp+120]",
        "mov rsp, [rsp+32]; jmp rcx",
        unwind = sym unwind,
    )
}

/// Gives the address of the first handler that matches.
///
/// # Safety
/// The registers are those at the call that returns to this address.
unsafe extern "C" fn unwind(registers: &mut [usize; 16], mut return_address: usize) -> usize {
    const RAX: usize = 0;
    const RSP: usize = 4;
    const RBP: usize = 5;
    // SAFETY: it is given only the places in a live frame where Cranelift's prologue has saved a word.
    let word = |address: usize| unsafe { *(address as *const usize) };
    loop {
        let (site, frame) = (site_at(return_address).expect("it is caught"), registers[RBP]);
        let matches = |tag: Option<u32>| tag.is_none_or(|tag| tag as usize == registers[RAX]);
        if let Some(&(_, handler)) = site.handlers.iter().find(|handler| matches(handler.0)) {
            registers[RSP] = frame - site.frame_size;
            return handler;
        }
        for (register, depth) in site.saved {
            registers[register] = word(frame - depth);
        }
        (registers[RBP], return_address) = (word(frame), word(frame + 8));
    }
}

/// Defers a note of 1, yields 10, and then throws 77 with its parameter as the tag.
const FAILING: &str = "
function %failing(i64) {
block0(v0: i64):
    v1 = call %coro_generator()
    v2 = func_addr.i64 %note
    v3 = iconst.i64 1
    v4 = call %coro_defer(v2, v3)
    v5 = iconst.i64 10
    call %coro_yield(v5)
    v6 = iconst.i64 77
    call %throw(v0, v6)
    return
}";

/// A function that gives `callee(n)`, or else `code + n` plus the number of an exception that `handler` takes.
fn catcher(name: &str, callee: &str, handler: &str, code: i64) -> String {
    format!(
        "
    function %{name}(i64) -> i64 {{
        sig0 = (i64) -> i64
    block0(v0: i64):
        v1 = iconst.i64 {code}
        v2 = iadd v0, v1
        try_call %{callee}(v0), sig0, block1(ret0), [{handler}: block2(exn1)]
    block1(v3: i64):
        return v3
    block2(v4: i64):
        v5 = iadd v2, v4
        return v5
    }}"
    )
}

/// Makes a catcher a caller of a coroutine, so that it goes through coroc.
fn marked(catcher: String) -> String {
    catcher.replace("v1 = iconst", "v8 = call %failing(v0)\n call %coro_destroy(v8)\n v1 = iconst")
}

fn throwing(options: &coroc::Options, rethrows: bool) -> Program {
    let mut program = Program::with(options, &[("throw", throw as *const u8)]);
    let throw = program.import("throw", "(i64, i64)");
    program.import("note", "(i64)");
    if rethrows {
        program.coroutines.rethrow_with(throw);
    }
    program
}

/// The result and the notes of `main(tag)`, which have to be the same in each mode. No frame may leak.
fn thrown(tag: i64, add: impl Fn(&mut Program)) -> (i64, Vec<i64>) {
    let [first, others @ ..] = modes().map(|options| {
        let mut program = throwing(&options, true);
        add(&mut program);
        program.define_with_tables("");
        (program.call("main", tag), notes())
    });
    assert_eq!(others, [first.clone(), first.clone()]);
    assert_eq!(allocations().allocated, allocations().freed);
    first
}

#[test]
fn an_exception_runs_the_cleanups_that_it_passes() {
    let guard = "v1 = func_addr.i64 %note\n v2 = call %coro_defer(v1, v0)\n v3 = call %total(v0)\n return v3";
    let text = catcher("main", "guard", "tag5", 1000)
        + &function("guard", guard)
        + &sum("total", "failing");
    assert_eq!(thrown(5, |program| program.add(&(text.clone() + FAILING))), (1082, vec![1, 5]));
}

#[test]
fn without_a_way_to_rethrow_no_cleanup_runs() {
    let guard = "v1 = func_addr.i64 %note\n v2 = call %coro_defer(v1, v0)\n v3 = call %total(v0)\n return v3";
    let callees = function("guard", guard) + &sum("total", "failing") + FAILING;
    for options in modes() {
        for callee in ["total", "guard"] {
            let plain = catcher("main", callee, "tag5", 1000);
            for main in [marked(plain.clone()), plain] {
                let mut program = throwing(&options, false);
                program.define_with_tables(&(main + &callees));
                assert_eq!((program.call("main", 5), notes()), (1082, vec![]));
            }
        }
    }
}

#[test]
fn the_innermost_handler_that_matches_is_taken_after_inlining() {
    let text = marked(catcher("main", "middle", "default", 3000))
        + &marked(catcher("middle", "inner", "tag2", 2000))
        + &marked(catcher("inner", "total", "tag1", 1000))
        + &sum("total", "failing")
        + FAILING;
    for tag in 1..=3 {
        assert_eq!(thrown(tag, |program| program.add(&text)), (1000 * tag + tag + 77, vec![1]));
    }
}

#[test]
fn a_coroutine_catches_its_own_and_goes_on() {
    let text = "
    function %source(i64) {
        sig0 = (i64) -> i64
    block0(v0: i64):
        v1 = call %coro_generator()
        call %coro_yield(v0)
        try_call %total(v0), sig0, block1, [tag5: block2(exn1)]
    block1:
        return
    block2(v2: i64):
        call %coro_yield(v2)
        call %coro_yield(v2)
        return
    }";
    let text = catcher("main", "outer", "tag6", 1000)
        + &sum("outer", "source")
        + &sum("total", "failing")
        + text
        + FAILING;
    assert_eq!(thrown(5, |program| program.add(&text)), (5 + 77 + 77, vec![1]));
    assert_eq!(thrown(6, |program| program.add(&text)), (1083, vec![1]));
}

#[test]
fn catching_takes_what_leaves_a_coroutine_which_is_then_done() {
    let outcome = thrown(5, |program| {
        program.add(FAILING);
        program.build("main", ["failing", "note"], |b, n, [failing, note]| {
            let (round, caught) = (b.create_block(), b.create_block());
            let (exit, last) = (b.create_block(), b.declare_var(I64));
            let number = b.append_block_param(caught, I64);
            let target =
                BlockCall::new(caught, [BlockArg::TryCallExn(1)], &mut b.func.dfg.value_lists);
            let handlers = [ExceptionTableItem::Tag(ExceptionTag::from_u32(5), target)];
            let items = call(b, failing, n);
            b.coro().defer_destroy(items);
            b.def_var(last, n);
            b.ins().jump(round, &[]);
            b.switch_to_block(round);
            let item = b.coro().catching(&handlers).next(items, I64, exit);
            b.def_var(last, item);
            b.ins().jump(round, &[]);
            b.switch_to_block(caught);
            let is_done = b.coro().is_done(items);
            for value in [number, b.ins().uextend(I64, is_done)] {
                b.ins().call(note, &[value]);
            }
            b.ins().jump(round, &[]);
            b.switch_to_block(exit);
            b.use_var(last)
        });
    });
    assert_eq!(outcome, (10, vec![1, 77, 1]));
}

#[test]
fn a_parent_cannot_catch_what_leaves_its_delegate() {
    let (mut program, ty) = (throwing(&modes()[0], true), coroc::routine::RoutineType::new());
    program.build("parent", [], |b, child, []| {
        let caught = b.create_block();
        let target = BlockCall::new(caught, [], &mut b.func.dfg.value_lists);
        b.coro().routine(&ty);
        b.coro().catching(&[ExceptionTableItem::Default(target)]).delegate(child, &ty);
        b.ins().jump(caught, &[]);
        b.switch_to_block(caught);
        child
    });
    assert_contains(program.try_define("").unwrap_err(), "would catch nothing");
}

#[test]
fn an_exception_passes_from_task_to_task() {
    let leaf = "call %coro_task()\n v1 = call %total(v0)\n return v1";
    let root = "call %coro_task()\n v1 = call %leaf(v0)\n v2 = call %coro_await(v1)\n return v2";
    let poll = "v1 = call %root(v0)\n v2 = call %coro_defer_destroy(v1)\n call %coro_resume(v1)\n return v0";
    let text = [("leaf", leaf), ("root", root), ("poll", poll)]
        .map(|(name, body)| function(name, body))
        .concat()
        + &catcher("main", "poll", "default", 1000)
        + &sum("total", "failing")
        + FAILING;
    assert_eq!(thrown(5, |program| program.add(&text)), (1082, vec![1]));
}

#[test]
fn an_exception_before_the_marker_frees_the_frame() {
    let early = "call %throw(v0, v0)\n v1 = call %coro_generator()\n return v0";
    let text = catcher("main", "make", "tag5", 1000)
        + &forward("make", "early")
        + &function("early", early);
    assert_eq!(thrown(5, |program| program.add(&text)), (1010, vec![]));
}

#[test]
fn an_exception_that_leaves_a_cleanup_traps() {
    let guard = "v1 = func_addr.i64 %fail\n v2 = call %coro_defer(v1, v0)\n return v0";
    let text = catcher("main", "guard", "default", 0)
        + &function("guard", guard)
        + &function("fail", "call %throw(v0, v0)\n return v0");
    let output = crate::in_own_process(|| _ = thrown(5, |program| program.add(&text)));
    assert_eq!(output.status.signal(), Some(libc::SIGILL), "{output:?}");
}

#[test]
fn a_call_whose_convention_has_no_exceptions_gets_no_handler() {
    for (convention, has_handler) in
        [("system_v", true), ("fast", false), ("windows_fastcall", false)]
    {
        let mut program = throwing(&modes()[0], true);
        program.import("other", &format!("(i64) {convention}"));
        let body = "v1 = func_addr.i64 %note\n v2 = call %coro_defer(v1, v0)\n call %other(v0)\n return v0";
        let text = program.lower(&function("main", body)).unwrap().functions[0].1.to_string();
        let first_call = text.lines().find(|line| line.contains("call fn")).unwrap();
        assert_eq!(first_call.contains("try_call"), has_handler, "{text}");
    }
}

#[test]
fn the_function_that_rethrows_takes_the_payloads() {
    let mut program = Program::new();
    let note = program.import("note", "(i64)");
    program.coroutines.rethrow_with(note);
    assert_contains(program.try_define(super::RANGE).unwrap_err(), "it has to take two `i64`s");
}
