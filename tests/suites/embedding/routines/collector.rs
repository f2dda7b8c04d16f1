//! The builder's references under a collector that moves every object, from Rust and from C.
//!
//! An object is only a number here. A collection adds `MOVE` to each reference that it is shown, so one that it misses
//! stays behind, and one that it is shown twice runs ahead.

use coroc::builder::Type::Ptr;
use coroc::routine::{Member, visit_stack};

use super::*;

const MOVE: i64 = 1000;

fn traced() -> RoutineType {
    let reference = || [Member::reference(I64)];
    RoutineType::new()
        .yields(reference())
        .receives(reference())
        .returns(reference())
        .throws(reference())
}

/// Declares `collect`, which moves every reference on the stack.
fn collect(fixture: &mut Fixture) -> Func {
    fixture.host.function("collect", || {
        // SAFETY: the routines are this thread's, and each place holds a number.
        unsafe { visit_stack(|place| *place += if *place == 0 { 0 } else { MOVE as u64 }) }
    });
    fixture.module.declare("collect", Linkage::Import, &Signature::function(&[], &[])).unwrap()
}

/// Defines `keeper(object)`, which returns its object.
fn keeper(fixture: &mut Fixture) -> Func {
    fixture.recursive("keeper", &traced(), |b, _, object| b.return_(&[object]))
}

/// Defines `drive(object)`, which notes references to that object from everywhere that one can be, with collections
/// between.
fn define_drive(fixture: &mut Fixture) {
    let (ty, note) = (traced(), fixture.note);
    let collect = collect(fixture);
    let release = fixture.define("release", Signature::function(&[I64], &[]), |b| {
        let object = b.param(0);
        b.declare_reference(object);
        b.call(collect, &[]);
        b.call(note, &[object]);
        b.return_(&[]);
    });
    let leaf = fixture.recursive("leaf", &ty, |b, _, object| {
        b.declare_reference(object);
        b.defer(release, &[object]);
        let slot = b.create_reference_slot("pair", I64, 2);
        let address = b.slot_addr(slot);
        b.store(object, address, 8);
        b.call(collect, &[]);
        b.set_location("leaf.py", 3, 9);
        let sent = b.yield_values(&[object])[0];
        let kept = b.load(I64, address, 8);
        b.call(note, &[kept]);
        b.return_(&[sent]);
    });
    let parent = fixture.recursive("parent", &ty, |b, _, object| {
        let variable = b.declare_reference_var("object", I64);
        b.def_var(variable, object);
        b.set_location("parent.py", 5, 1);
        let result = delegate(b, leaf, &ty, object);
        let object = b.use_var(variable);
        b.call(note, &[object]);
        b.return_(&[result]);
    });
    fixture.define("drive", Signature::function(&[I64], &[]), |b| {
        let object = b.param(0);
        b.declare_reference(object);
        let [finished, dropped] = [(); 2].map(|()| {
            let handle = b.call(parent, &[object])[0];
            b.own(handle, &ty);
            b.call(collect, &[]);
            b.send(handle, &ty, &[object]);
            handle
        });
        let item = b.item_values(dropped, &ty);
        b.call(note, &item);
        b.send(finished, &ty, &[object]);
        b.call(collect, &[]);
        let result = b.result(finished, &ty);
        b.call(note, &result);
        b.return_(&[]);
    });
}

/// After how many collections each reference is noted. The null in each `leaf`'s slot is never moved.
const NOTED: [i64; 6] = [4, 4, 5, 5, 6, 7];

#[test]
fn every_reference_moves_once_in_each_collection() {
    let mut fixture = Fixture::new();
    define_drive(&mut fixture);
    fixture.run(|code| {
        let frames = frames_of(|| code.function::<i64, ()>("drive").call(1));
        assert_eq!(code.log.take(), NOTED.map(|collections| 1 + collections * MOVE));
        assert_eq!(frames, if code.elides { 0 } else { 4 });
    });
}

const RUNTIME_IN_C: &str = r#"
#include <stdio.h>
#include <unwind.h>
#include "coroc.h"

extern const coroc_stack_root __start_coroc_stack_maps[], __stop_coroc_stack_maps[];
void drive(long);
coroc_routine *parent(long);
void note(long number) { printf("%ld ", number); }

static void move(uint64_t *place, void *state) { if (*place) *place += 1000; }
static void visit(coroc_routine *routine, void *state) { coroc_visit(routine, move, visit, state); }

static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *frame, void *state) {
    for (const coroc_stack_root *root = __start_coroc_stack_maps; root < __stop_coroc_stack_maps; root++) {
        if (root->return_address != (void *)_Unwind_GetIP(frame)) continue;
        char *place = (char *)_Unwind_GetCFA(frame) + root->offset;
        if (root->is_routine) visit(*(coroc_routine **)place, state);
        else move((uint64_t *)place, state);
    }
    return _URC_NO_REASON;
}

void collect(void) { _Unwind_Backtrace(visit_frame, NULL); }

int main(void) {
    drive(1);
    struct { coroc_routine head; long error, sent, item, result; } *routine = (void *)parent(2);
    routine->sent = 0;
    printf("| %d ", coroc_claim(&routine->head));
    printf("%d ", coroc_step(&routine->head, COROC_SEND));
    printf("%ld ", routine->item);
    for (coroc_routine *level = &routine->head; level; level = coroc_child(level)) {
        const coroc_site *site = &level->table->sites[level->site];
        printf("%s@%s:%u:%u ", level->table->name, site->file, site->line, site->column);
    }
    routine->error = 0;
    printf("%d ", coroc_step(&routine->head, COROC_CLOSE) == COROC_THREW);
    printf("%d", coroc_claim(&routine->head) == COROC_FINISHED);
    routine->head.destroy(&routine->head);
}
"#;

#[test]
fn a_runtime_in_c_reads_the_same_from_an_object() {
    let mut fixture = Fixture::new();
    define_drive(&mut fixture);
    let options = Options::default();
    let object = fixture.module.finish().unwrap().object(&options).unwrap().bytes;
    let (folder, runtime) =
        (tempfile::tempdir().unwrap(), coroc::runtime_library(&options).unwrap());
    let files =
        [("main.c", RUNTIME_IN_C.as_bytes()), ("drive.o", &object), ("runtime.a", &runtime)];
    for (name, bytes) in files {
        std::fs::write(folder.path().join(name), bytes).unwrap();
    }
    let mut gcc = gnu_tool("gcc");
    gcc.args(["-std=c11", "-Wall", "-Werror", "-I"]).arg(coro_tests::root_dir().join("include"));
    assert!(gcc.args(files.map(|it| it.0)).current_dir(&folder).status().unwrap().success());
    let output = start(&folder.path().join("a.out")).output().unwrap();
    let noted: String = NOTED.map(|collections| format!("{} ", 1 + collections * MOVE)).concat();
    let stepped = "| 0 0 1002 parent@parent.py:5:1 leaf@leaf.py:3:9 2002 1 1";
    assert_eq!(String::from_utf8_lossy(&output.stdout), noted + stepped);
}

#[test]
fn the_users_own_module_cannot_take_the_builders_stack_maps() {
    let mut fixture = Fixture::new();
    define_drive(&mut fixture);
    let builder =
        cranelift_jit::JITBuilder::new(cranelift_module::default_libcall_names()).unwrap();
    let lowered = fixture.module.finish().unwrap().lower(&Options::default()).unwrap();
    let error = lowered.define_in(&mut cranelift_jit::JITModule::new(builder)).unwrap_err();
    assert!(error.message().contains("has stack maps"), "{error}");
}

#[test]
fn a_reference_moves_in_the_cleanups_of_the_branch_that_passes_it() {
    let mut fixture = Fixture::new();
    let collect = collect(&mut fixture);
    fixture.define("pass", Signature::function(&[I64, I64], &[I64]), |b| {
        let (object, number) = (b.param(0), b.param(1));
        b.declare_reference(object);
        let join = b.create_block();
        let passed = b.append_block_param(join, I64);
        when(b, number, 0, |b| b.jump(join, &[object]));
        b.defer(collect, &[]);
        when(b, number, 1, |b| b.jump(join, &[object]));
        b.jump(join, &[number]);
        b.switch_to_block(join);
        b.return_(&[passed]);
    });
    fixture.run(|code| {
        let pass = code.function::<(i64, i64), i64>("pass");
        assert_eq!([0, 1, 2].map(|number| pass.call((7, number))), [7, 7 + MOVE, 2]);
    });
}

#[test]
fn a_handle_is_not_listed_once_its_routine_is_destroyed() {
    let mut fixture = Fixture::new();
    let (collect, keeper) = (collect(&mut fixture), keeper(&mut fixture));
    let forget = fixture.define("forget", Signature::function(&[Ptr], &[]), |b| b.return_(&[]));
    fixture.define("drive", Signature::function(&[I64], &[I64]), |b| {
        let object = b.param(0);
        b.declare_reference(object);
        let first = b.call(keeper, &[object])[0];
        let owned = b.own(first, &traced());
        b.run_cleanup(owned);
        // This one takes the first one's memory.
        let second = b.call(keeper, &[object])[0];
        b.own(second, &traced());
        b.call(collect, &[]);
        b.call(forget, &[first]);
        b.poll(second, &traced());
        let result = b.result(second, &traced());
        b.return_(&result);
    });
    fixture.run(|code| assert_eq!(code.function::<i64, i64>("drive").call(1), 1 + MOVE));
}

#[test]
fn a_handle_from_elsewhere_is_not_listed_before_it_is_owned() {
    let mut fixture = Fixture::new();
    let collect = collect(&mut fixture);
    keeper(&mut fixture);
    fixture.define("take", Signature::function(&[Ptr, I64], &[I64]), |b| {
        let (place, takes) = (b.param(0), b.param(1));
        let handle = b.load(Ptr, place, 0);
        b.call(collect, &[]);
        when(b, takes, 0, |b| b.return_(&[takes]));
        b.own(handle, &traced());
        b.call(collect, &[]);
        b.poll(handle, &traced());
        let result = b.result(handle, &traced());
        b.return_(&result);
    });
    fixture.run(|code| {
        let take = code.function::<(*const *mut u8, i64), i64>("take");
        assert_eq!(take.call((&code.numbers("keeper", 1i64).into_raw(), 1)), 1 + MOVE);
        assert_eq!(take.call((&std::ptr::null_mut(), 0)), 0);
    });
}

#[test]
fn a_handle_that_nobody_else_has_is_listed_before_it_is_owned() {
    let mut fixture = Fixture::new();
    let (collect, keeper) = (collect(&mut fixture), keeper(&mut fixture));
    let wrapper = fixture.define("wrapper", Signature::routine(&[Ptr], &traced()), |b| {
        let child = b.param(0);
        let result = b.delegate(child, &traced());
        b.return_(&result);
    });
    fixture.define("drive", Signature::function(&[I64], &[I64]), |b| {
        let object = b.param(0);
        let inner = b.call(keeper, &[object]);
        let outer = b.call(wrapper, &inner)[0];
        b.call(collect, &[]);
        b.own(outer, &traced());
        b.poll(outer, &traced());
        let result = b.result(outer, &traced());
        b.return_(&result);
    });
    fixture.run(|code| assert_eq!(code.function::<i64, i64>("drive").call(1), 1 + MOVE));
}
