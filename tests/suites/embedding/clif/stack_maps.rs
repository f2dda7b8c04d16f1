//! Stack maps, checked by a collector that walks the stack and moves every object.
//!
//! An object is one `i64`. A collection copies those that the maps lead to, and overwrites all the old ones. So a
//! reference that a map leaves out, or that stays in a register, reads [`DEAD`].

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use coroc::cranelift::CoroBuilder;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value};
use cranelift_frontend::FunctionBuilder;

use super::markers::call;
use super::program::modes;
use super::tables::site_at;
use super::{Program, assert_contains, function, notes, sum};

const DEAD: i64 = -1_000_000;

/// `collect(n)` collects and gives `n`. `collecting(n)` does so before each of its two items, and when it is destroyed.
const RUNTIME: &str = "
function %collect(i64) -> i64 {
    fn0 = %collect_from(i64)
block0(v0: i64):
    v1 = get_frame_pointer.i64
    call fn0(v1)
    return v0
}
function %collecting(i64) {
block0(v0: i64):
    v1 = func_addr.i64 %collect
    v2 = call %coro_defer(v1, v0)
    v3 = call %collect(v0)
    v4 = call %coro_generator()
    v5 = call %collect(v0)
    call %coro_yield(v5)
    v6 = call %collect(v0)
    call %coro_yield(v6)
    call %coro_run_cleanup(v2)
    return
}";

thread_local!(static OBJECTS: RefCell<Vec<&'static Cell<i64>>> = RefCell::default());

extern "C" fn new(value: i64) -> usize {
    let object = &*Box::leak(Box::new(Cell::new(value)));
    OBJECTS.with_borrow_mut(|objects| objects.push(object));
    object.as_ptr() as usize
}

/// # Safety
/// `frame` is the frame pointer of the caller, which is compiled code.
unsafe extern "C" fn collect_from(mut frame: *const usize) {
    let old = OBJECTS.take();
    let mut moved = HashMap::new();
    // SAFETY: a frame pointer leads to the caller's, and to the return address above that. The walk ends before it reads
    // a frame of Rust's, and a map names only words of its own frame.
    unsafe {
        while let Some(site) = site_at(*frame.add(1)) {
            frame = *frame as *const usize;
            for offset in site.roots {
                let root = frame.byte_sub(site.frame_size).byte_add(offset).cast_mut();
                let object = old.iter().find(|object| object.as_ptr() as usize == *root);
                let value = object.expect("a root holds a live object, and is listed once").get();
                *root = *moved.entry(*root).or_insert_with(|| new(value));
            }
        }
    }
    for object in old {
        object.set(DEAD);
    }
}

/// What `main(7)` gives, which has to be the same in each mode.
fn collected(add: impl Fn(&mut Program)) -> i64 {
    let symbols = [
        ("new", new as *const u8),
        ("collect_from", collect_from as *const u8),
        #[cfg(target_arch = "x86_64")]
        ("throw", super::exceptions::throw as *const u8),
    ];
    let results = modes().map(|options| {
        let mut program = Program::with(&options, &symbols);
        program.import("new", "(i64) -> i64");
        program.import("note", "(i64)");
        program.add(RUNTIME);
        add(&mut program);
        program.define_with_tables("");
        program.call("main", 7)
    });
    assert_eq!(results, [results[0]; 3]);
    results[0]
}

fn read(b: &mut FunctionBuilder, object: Value) -> Value {
    b.ins().load(I64, MemFlagsData::trusted(), object, 0)
}

/// Holds an object while it loops over `collecting`, and gives the object's value plus the items.
fn holder(program: &mut Program, name: &str, is_declared: bool) {
    program.build(name, ["new", "collecting"], |b, n, [new, collecting]| {
        let (round, exit, held) = (b.create_block(), b.create_block(), b.declare_var(I64));
        if is_declared {
            b.declare_var_needs_stack_map(held);
        }
        let object = call(b, new, n);
        b.def_var(held, object);
        let items = call(b, collecting, n);
        let owned = b.coro().defer_destroy(items);
        b.ins().jump(round, &[]);
        b.switch_to_block(round);
        let (item, object) = (b.coro().next(items, I64, exit), b.use_var(held));
        let before = read(b, object);
        let after = b.ins().iadd(before, item);
        let object = call(b, new, after);
        b.def_var(held, object);
        b.ins().jump(round, &[]);
        b.switch_to_block(exit);
        b.coro().run_cleanup(owned);
        let object = b.use_var(held);
        read(b, object)
    });
}

#[test]
fn the_collector_kills_what_no_map_lists() {
    assert!(collected(|program| holder(program, "main", false)) < 0);
}

#[test]
fn a_reference_is_listed_at_the_calls_that_inlining_brings_in() {
    assert_eq!(collected(|program| holder(program, "main", true)), 21);
}

#[test]
fn an_inlined_callees_references_join_its_callers() {
    let result = collected(|program| {
        holder(program, "inner", true);
        program.build("source", ["new", "inner"], |b, n, [new, inner]| {
            b.coro().generator(I64);
            for _ in 0..2 {
                let object = call(b, new, n);
                b.declare_value_needs_stack_map(object);
                let (total, own) = (call(b, inner, n), read(b, object));
                let item = b.ins().iadd(total, own);
                b.coro().yield_(item);
            }
            n
        });
        program.add(&sum("total", "source"));
        program.build("main", ["new", "total"], |b, n, [new, total]| {
            let object = call(b, new, n);
            b.declare_value_needs_stack_map(object);
            let (total, own) = (call(b, total, n), read(b, object));
            // A marker, so that this function goes through coroc too.
            let cleanup = b.coro().defer(new, &[n]);
            b.coro().run_cleanup(cleanup);
            b.ins().iadd(total, own)
        });
    });
    assert_eq!(result, 2 * 28 + 7);
}

#[test]
fn a_deferred_calls_argument_is_moved_too() {
    let shown = "v1 = load.i64 v0\n call %note(v1)\n return v1";
    collected(|program| {
        program.add(&function("show", shown));
        program.build("main", ["new", "collect", "show"], |b, n, [new, collect, show]| {
            let object = call(b, new, n);
            b.declare_value_needs_stack_map(object);
            let cleanup = b.coro().defer(show, &[object]);
            call(b, collect, n);
            b.coro().run_cleanup(cleanup);
            n
        });
    });
    assert_eq!(notes(), [7; 3]);
}

#[test]
fn an_entry_of_ones_own_stays_with_its_call() {
    let text = "
    function %main(i64) -> i64 {
        ss0 = explicit_slot 24
    block0(v0: i64):
        v1 = call %collecting(v0)
        call %coro_destroy(v1)
        v2 = stack_addr.i64 ss0
        v3 = call %new(v0)
        store notrap v3, v2+16
        v4 = call %total(v0), stack_map=[i64 @ ss0+16]
        v5 = load.i64 notrap v2+16
        v6 = load.i64 v5
        v7 = iadd v4, v6
        return v7
    }";
    assert_eq!(collected(|program| program.add(&(sum("total", "collecting") + text))), 21);
}

#[test]
fn what_the_maps_could_not_follow_is_refused() {
    let cases = [
        ("v3 = call %coro_defer_destroy(v0)\n return v0", "mark it with `run_cleanup` first"),
        (
            "brif v0, block1, block2\n block1:\n v3 = call %coro_defer_destroy(v0)\n jump block2\n block2:\n return v0",
            "mark it with `run_cleanup` first",
        ),
        (
            "call %coro_task()\n store notrap v0, v1\n call %coro_suspend(), stack_map=[i64 @ ss0+0]\n v3 = load.i64 notrap v1\n return v3",
            "a reference lives across this suspend",
        ),
        (
            "call %coro_task()\n call %note(v1)\n return v0",
            "in a coroutine, a stack map cannot name a slot",
        ),
        (
            "call %note(v1)\n call %coro_resume(v0), stack_map=[i64 @ ss0+0]\n return v0",
            "the stack map of `%coro_resume` names a slot",
        ),
    ];
    for (rest, message) in cases {
        let text = format!(
            "function %f(i64) -> i64 {{
                ss0 = explicit_slot 8
            block0(v0: i64):
                v1 = stack_addr.i64 ss0
                store notrap v0, v1
                call %note(v0), stack_map=[i64 @ ss0+0]
                {rest}
            }}"
        );
        assert_contains(Program::new().try_define(&text).unwrap_err(), message);
    }
}

#[test]
fn a_batch_with_maps_elides_an_earlier_coroutine_whose_cleanups_are_implicit() {
    let mut program = Program::new();
    let body =
        "v1 = call %coro_generator()\n brif v0, block1, block2\n block1:\n v2 = func_addr.i64 %note
        v3 = call %coro_defer(v2, v0)\n call %coro_yield(v0)\n jump block2\n block2:\n return v0";
    program.define(&function("once", body));
    let main = sum("main", "once")
        .replace("block0(v0: i64):", "ss0 = explicit_slot 8\n block0(v0: i64):")
        .replace("%once(v0)", "%once(v0), stack_map=[i64 @ ss0+0]");
    program.define(&main);
    assert_eq!((program.count("main", 7), notes()), ((7, 0), vec![7]));
}

#[test]
fn a_reference_that_comes_from_either_arm_is_listed() {
    let result = collected(|program| {
        program.build("main", ["new", "collecting"], |b, n, [new, collecting]| {
            let [first, second, join, done] = [(); 4].map(|()| b.create_block());
            let object = b.append_block_param(join, I64);
            b.declare_value_needs_stack_map(object);
            b.ins().brif(n, first, &[], second, &[]);
            for arm in [first, second] {
                b.switch_to_block(arm);
                let made = call(b, new, n);
                b.ins().jump(join, &[made.into()]);
            }
            b.switch_to_block(join);
            let items = call(b, collecting, n);
            for _ in 0..3 {
                b.coro().next(items, I64, done);
            }
            b.ins().jump(done, &[]);
            b.switch_to_block(done);
            b.coro().destroy(items);
            read(b, object)
        });
    });
    assert_eq!(result, 7);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_reference_is_listed_while_an_exception_runs_cleanups() {
    use cranelift_codegen::ir::{BlockCall, ExceptionTableItem};

    let failing =
        "v1 = call %coro_generator()\n v2 = func_addr.i64 %collect\n v3 = call %coro_defer(v2, v0)
        v4 = call %collect(v0)\n call %throw(v0, v0)\n return v0";
    let result = collected(|program| {
        let throw = program.import("throw", "(i64, i64)");
        program.coroutines.rethrow_with(throw);
        program.add(&function("failing", failing));
        program.build("main", ["new", "failing"], |b, n, [new, failing]| {
            let (caught, done) = (b.create_block(), b.create_block());
            let target = BlockCall::new(caught, [], &mut b.func.dfg.value_lists);
            let object = call(b, new, n);
            b.declare_value_needs_stack_map(object);
            let items = call(b, failing, n);
            b.coro().catching(&[ExceptionTableItem::Default(target)]).next(items, I64, done);
            b.ins().jump(done, &[]);
            b.switch_to_block(done);
            b.coro().destroy(items);
            let zero = b.ins().iconst(I64, 0);
            b.ins().return_(&[zero]);
            b.switch_to_block(caught);
            b.coro().destroy(items);
            read(b, object)
        });
    });
    assert_eq!(result, 7);
}

#[test]
fn a_collector_needs_explicit_cleanups_even_where_no_map_shows_it() {
    let implicit = function("f", "v1 = call %coro_defer_destroy(v0)\n return v0");
    let listed = "function %plain(i64) -> i64 {\n ss0 = explicit_slot 8\n block0(v0: i64):
        call %note(v0), stack_map=[i64 @ ss0+0]\n return v0\n}";
    let [mut told, mut shown] = [Program::new(), Program::new()];
    told.coroutines.with_collector();
    shown.define(listed);
    for mut program in [told, shown] {
        assert_contains(program.try_define(&implicit).unwrap_err(), "`run_cleanup` first");
    }
}

#[test]
fn a_constant_that_is_declared_a_reference_is_listed() {
    let result = collected(|program| {
        let object = new(5) as i64;
        program.build("main", ["collecting"], |b, n, [collecting]| {
            let object = b.ins().iconst(I64, object);
            b.declare_value_needs_stack_map(object);
            let items = call(b, collecting, n);
            b.coro().destroy(items);
            read(b, object)
        });
    });
    assert_eq!(result, 5);
}
