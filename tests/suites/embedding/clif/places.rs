//! The user's `SourceLoc`s, in remarks, in errors and in the code.

use std::collections::BTreeSet;

use coroc::{Reason, Verdict};
use cranelift_codegen::ir::{Opcode, SourceLoc};

use super::output::{find, insts};
use super::{Program, RANGE, function, sum};

const ESCAPES: &str = "
    @0703 v1 = call %range(v0)
    @0805 store v1, v0
    @0901 return v0";

/// The high byte of a `SourceLoc` is its line, and the low one its column.
fn locating() -> Program {
    let mut program = Program::new();
    program.coroutines.locate_with(|loc| ("a.lang".into(), loc.bits() >> 8, loc.bits() & 0xff));
    program
}

#[test]
fn a_remark_and_its_path_are_at_the_users_places() {
    let report = locating().define(&(function("main", ESCAPES) + RANGE));
    let [remark] = &report.remarks[..] else { panic!("{:?}", report.remarks) };
    assert!(matches!(remark.verdict, Verdict::Heap { reason: Reason::Escapes, .. }));
    assert_eq!((&*remark.coroutine, &*remark.caller), ("range", "main"));
    assert!(remark.to_string().starts_with("a.lang:7:3: heap[escapes]"), "{remark}");
    let path: Vec<_> =
        remark.path.iter().map(|step| step.location.as_ref().unwrap().to_string()).collect();
    assert_eq!(path[..2], ["a.lang:7:3", "a.lang:8:5"]);
}

#[test]
fn by_default_a_place_is_the_function_and_the_number() {
    let report =
        Program::new().define(&(function("main", ESCAPES) + &sum("total", "range") + RANGE));
    let places: BTreeSet<_> =
        report.remarks.iter().map(|it| it.location.as_ref().map(ToString::to_string)).collect();
    assert_eq!(places, [Some(format!("main:{}", 0x703)), None].into());
}

#[test]
fn an_error_is_at_its_instruction() {
    for fault in [
        "call %coro_suspend()",
        "v2 = call %coro_await(v1)",
        "v2 = iadd.i32 v0, v0",
        "call %coro_must_elide(v0)",
    ] {
        let body = format!("@0101 v1 = call %range(v0)\n @0204 {fault}\n @0301 return v0");
        let error = locating().try_define(&(function("main", &body) + RANGE)).unwrap_err();
        assert_eq!(error.location().unwrap().to_string(), "a.lang:2:4", "{error}");
    }
}

#[test]
fn an_inlined_instruction_keeps_its_source_location() {
    let text = "
    function %quotients(i64) {
    block0(v0: i64):
        @0020 v1 = call %coro_generator()
        @0021 v2 = iconst.i64 100
        @0000 v3 = udiv v2, v0
        @fffffffe v5 = urem v3, v0
              v6 = sdiv v5, v0
        @0022 call %coro_yield(v6)
        @0023 return
    }";
    let mut program = Program::new();
    // They stay apart even if they are all one place to the user.
    program.coroutines.locate_with(|_| ("a.lang".into(), 1, 1));
    let batch = program.lower(&(sum("main", "quotients") + text)).unwrap();
    let main = find(&batch, program.id("main"));
    let at = |opcode| {
        let found = insts(main).find(|&inst| main.dfg.insts[inst].opcode() == opcode);
        main.srcloc(found.unwrap_or_else(|| panic!("no {opcode} in {main}")))
    };
    assert_eq!([Opcode::Udiv, Opcode::Urem].map(at), [0, 0xffff_fffe].map(SourceLoc::new));
    assert!(at(Opcode::Sdiv).is_default());
}
