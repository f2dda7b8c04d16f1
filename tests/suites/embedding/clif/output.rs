//! What the functions that come back keep of the input.

use coroc::cranelift::Batch;
use cranelift_codegen::ir::{Function, Inst, Opcode, TrapCode, ValueLabel};
use cranelift_module::{DataDescription, FuncId, Linkage, Module};

use super::{Program, RANGE, assert_contains, run, sum};

pub fn find(batch: &Batch, id: FuncId) -> &Function {
    &batch.functions.iter().find(|function| function.0 == id).unwrap().1
}

pub fn insts(function: &Function) -> impl Iterator<Item = Inst> {
    function.layout.blocks().flat_map(|block| function.layout.block_insts(block))
}

/// A generator that runs `body`, and yields its `v9`.
fn generator(preamble: &str, body: &str) -> String {
    format!(
        "function %source(i64) {{\n{preamble}\nblock0(v0: i64):\n v1 = call %coro_generator()\n{body}
        call %coro_yield(v9)\n return\n}}"
    )
}

/// That generator's code as a resume function, and inlined into a loop.
fn alone_and_inlined(preamble: &str, body: &str) -> [Function; 2] {
    let mut program = Program::new();
    let alone = program.lower(&generator(preamble, body)).unwrap().functions.into_iter();
    let parts = alone.map(|it| it.1).filter(|it| it.signature.returns.is_empty());
    let resume = parts.max_by_key(|it| insts(it).count());
    let inlined = program.lower(&sum("main", "source")).unwrap();
    [resume.unwrap(), find(&inlined, program.id("main")).clone()]
}

/// A function that runs `body`, and goes through coroc only because it has a marker.
fn marked(preamble: &str, body: &str) -> Function {
    let text = format!(
        "function %f(i64) -> i64 {{\n{preamble}\nblock0(v0: i64):\n{body}\n call %coro_resume(v0)\n return v9\n}}"
    );
    Program::new().lower(&text).unwrap().functions.remove(0).1
}

#[test]
fn each_trap_keeps_its_code_and_its_turn_even_if_nothing_uses_the_result() {
    let body = "
        v2 = load.i64 user1 v0
        trapz v0, user2
        store user3 v0, v0+8
        store user4 v0, v0+8
        v3 = uadd_overflow_trap v0, v0, user5
        v4 = uload8.i64 user6 v0+32
        v5 = atomic_rmw.i64 user7 add v0, v0
        v6 = load.i64 big user8 v0+64
        v9 = iconst.i64 0";
    for function in alone_and_inlined("", body) {
        let code = |inst| {
            let data = &function.dfg.insts[inst];
            data.trap_code().or_else(|| data.memflags_data(&function.dfg)?.trap_code())
        };
        let user_codes: Vec<_> = (1..=8).map(TrapCode::unwrap_user).collect();
        let found: Vec<_> =
            insts(&function).filter_map(code).filter(|it| user_codes.contains(it)).collect();
        assert_eq!(found, user_codes, "{function}");
    }
}

#[test]
fn a_stack_switch_comes_out_again() {
    assert_contains(marked("", "v9 = stack_switch v0, v0, v0"), "= stack_switch v");
}

#[test]
fn shifts_are_masked_and_a_table_has_a_default() {
    let body = "
        v2 = ishl v0, v0
        v3 = ireduce.i32 v0
        br_table v3, block1(v2), [block1(v0)]
    block1(v9: i64):";
    let text = sum("main", "source") + &generator("", body);
    assert_eq!([run(&text, 65).0, run(&text, 1 << 32).0], [130, 1 << 32]);
}

#[test]
fn only_inlined_code_loses_readonly_and_can_move() {
    let body = "v9 = load.i64 notrap aligned readonly can_move v0+72";
    assert_contains(marked("", body), "notrap aligned readonly can_move");
    let [_, inlined] = alone_and_inlined("", body);
    assert_contains(&inlined, "notrap aligned v");
    assert!(!inlined.to_string().contains("readonly") && !inlined.to_string().contains("can_move"));
}

#[test]
fn a_function_keeps_all_its_alias_regions_or_none() {
    let regions = "region0 = 7 \"heap\"\n region1 = 9 \"table\"";
    let body = "store region1 v0, v0+8\n v9 = load.i64 region0 v0+16";
    let names = |function: &Function| -> Vec<String> {
        let regions =
            insts(function).filter_map(|it| function.dfg.insts[it].alias_region(&function.dfg));
        regions.map(|it| function.dfg.alias_regions[it].description.to_string()).collect()
    };
    assert_eq!(names(&marked(regions, body)), ["table", "heap"]);
    let [alone, inlined] = alone_and_inlined(regions, body);
    assert_eq!(names(&alone), ["table", "heap"]);

    let big_endian = marked(regions, &format!("{body}\n store big region0 v0, v0+24"));
    let [with_slot, _] = alone_and_inlined(&format!("{regions}\n ss0 = explicit_slot 8"), body);
    for function in [inlined, big_endian, with_slot] {
        assert!(names(&function).is_empty(), "{function}");
    }
}

#[test]
fn a_cold_block_stays_cold() {
    let body = "
        v9 = iconst.i64 1
        brif v0, block1, block2
    block1 cold:
        v2 = bswap v0
        call %note(v2)
        jump block2
    block2:";
    for function in alone_and_inlined("", body) {
        let swap = insts(&function).find(|&it| function.dfg.insts[it].opcode() == Opcode::Bswap);
        let layout = &function.layout;
        assert!(layout.is_cold(layout.inst_block(swap.unwrap()).unwrap()), "{function}");
        assert!(!layout.is_cold(layout.entry_block().unwrap()));
    }
}

#[test]
fn a_thread_locals_address_is_taken_anew_after_a_suspend() {
    let body = "
        v2 = tls_value.i64 gv0
        v3 = load.i64 v2
        call %coro_yield(v3)
        v4 = tls_value.i64 gv0
        v9 = load.i64 v4";
    let mut program = Program::object("x86_64-unknown-linux-gnu", &[("tls_model", "elf_gd")]);
    let batch = program.lower(&generator("gv0 = symbol tls %counter", body)).unwrap();
    let text: String = batch.functions.iter().map(|it| it.1.to_string()).collect();
    assert_eq!(text.matches("tls_value").count(), 2, "{text}");
    assert_contains(&text, "symbol tls");
    for (id, function) in batch.functions {
        let mut context = cranelift_codegen::Context::for_function(function);
        program.module.define_function(id, &mut context).unwrap();
    }
}

#[test]
fn a_symbol_is_the_modules_own_data() {
    let mut program = Program::new();
    let id = program.module.declare_data("table", Linkage::Local, true, false).unwrap();
    let mut data = DataDescription::new();
    data.define([3u64, 5].map(u64::to_le_bytes).concat().into());
    program.module.define_data(id, &data).unwrap();
    let source = generator("gv0 = symbol %table+8", "v2 = symbol_value.i64 gv0\n v9 = load.i64 v2");
    program.define(&(sum("main", "source") + &source));
    assert_eq!(program.count("main", 0), (5, 0));
}

#[test]
fn a_function_that_reads_its_frame_is_never_inlined() {
    let text = "
    function %frame(i64) -> i64 {
    block0(v0: i64):
        v1 = call %range(v0)
        call %coro_destroy(v1)
        v2 = get_frame_pointer.i64
        return v2
    }
    function %main(i64) -> i64 {
    block0(v0: i64):
        v1 = call %range(v0)
        call %coro_destroy(v1)
        v2 = call %frame(v0)
        v3 = get_frame_pointer.i64
        v4 = isub v3, v2
        return v4
    }";
    let mut program = Program::new();
    program.define(&[text, RANGE].concat());
    assert!(program.call("main", 0) > 0);
}

#[test]
fn value_labels_are_dropped_with_a_warning() {
    let mut program = Program::new();
    program.build("labelled", [], |b, n, []| {
        b.func.collect_debug_info();
        b.set_val_label(n, ValueLabel::from_u32(0));
        coroc::cranelift::CoroBuilder::coro(b).task();
        n
    });
    let warnings = program.define("").warnings;
    assert_eq!(warnings, ["value labels are dropped from the functions that use coroutines"]);
}

#[test]
fn a_spectre_guard_tests_again_what_a_branch_has_shown() {
    let body = "
        v2 = load.i64 v0
        v3 = icmp ult v2, v0
        brif v3, block1, block2(v0)
    block1:
        v4 = icmp ult v2, v0
        v5 = select_spectre_guard v4, v2, v0
        v6 = select_spectre_guard v3, v5, v0
        jump block2(v6)
    block2(v9: i64):";
    for function in alone_and_inlined("", body) {
        let dfg = &function.dfg;
        let is_guard = |&inst: &Inst| dfg.insts[inst].opcode() == Opcode::SelectSpectreGuard;
        let condition = |inst| dfg.value_def(dfg.inst_args(inst)[0]).unwrap_inst();
        let conditions: Vec<_> =
            insts(&function).filter(is_guard).map(|it| dfg.insts[condition(it)].opcode()).collect();
        assert!(conditions.len() == 2 && !conditions.contains(&Opcode::Iconst), "{function}");
    }
}
