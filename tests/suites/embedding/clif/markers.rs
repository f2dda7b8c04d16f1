//! Each method of `b.coro()`. `catching` is with the exceptions.

use std::task::{Context, Poll, Waker};

use coroc::cranelift::CoroBuilder;
use coroc::runtime::allocations;
use coroc::{Generator, Task};
use cranelift_codegen::ir::types::{F64, I64};
use cranelift_codegen::ir::{
    FuncRef, Function, InstBuilder, MemFlagsData, StackSlotData, StackSlotKind, Value,
};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_module::{Linkage, Module};

use super::program::modes;
use super::{Program, RANGE, notes};

impl Program {
    /// Adds a function of one `i64`, which returns what `body` gives. That gets the parameter and these callees.
    pub fn build<const N: usize>(
        &mut self,
        name: &str,
        callees: [&str; N],
        body: impl FnOnce(&mut FunctionBuilder, Value, [FuncRef; N]) -> Value,
    ) {
        let (mut function, mut scratch) = (Function::new(), FunctionBuilderContext::new());
        let id = self.import(name, "(i64) -> i64");
        function.signature = self.module.declarations().get_function_decl(id).signature.clone();
        self.module.declare_function(name, Linkage::Export, &function.signature).unwrap();
        let callees =
            callees.map(|it| self.module.declare_func_in_func(self.id(it), &mut function));
        let mut b = FunctionBuilder::new(&mut function, &mut scratch);
        let entry = b.create_block();
        b.append_block_params_for_function_params(entry);
        b.switch_to_block(entry);
        let parameter = b.block_params(entry)[0];
        let result = body(&mut b, parameter, callees);
        b.ins().return_(&[result]);
        b.seal_all_blocks();
        b.finalize(self.module.target_config());
        self.coroutines.add(id, function);
    }
}

pub fn call(b: &mut FunctionBuilder, callee: FuncRef, argument: Value) -> Value {
    let call = b.ins().call(callee, &[argument]);
    b.inst_results(call)[0]
}

fn in_each_mode(test: impl Fn(Program)) {
    for options in modes() {
        let mut program = Program::with(&options, &[]);
        program.import("note", "(i64)");
        test(program);
        assert_eq!(allocations().allocated, allocations().freed);
    }
}

#[test]
fn a_generator_runs_up_to_its_marker_and_then_from_yield_to_yield() {
    in_each_mode(|mut program| {
        program.build("halves", ["note"], |b, n, [note]| {
            b.ins().call(note, &[n]);
            b.coro().generator(F64);
            let (whole, half) = (b.ins().fcvt_from_sint(F64, n), b.ins().f64const(0.5));
            b.ins().call(note, &[n]);
            b.coro().yield_(whole);
            b.coro().yield_(half);
            n
        });
        program.define("");
        // SAFETY: it is a generator of `f64`, and the code is never freed.
        let halves = unsafe { Generator::<f64>::from_raw(program.call("halves", 3) as *mut u8) };
        assert_eq!(notes(), [3]);
        assert_eq!(halves.collect::<Vec<_>>(), [3.0, 0.5]);
        assert_eq!(notes(), [3]);
    });
}

#[test]
fn next_stays_done_and_item_repeats() {
    in_each_mode(|mut program| {
        program.add(RANGE);
        program.build("main", ["range", "note"], |b, n, [range, note]| {
            let [round, done, still_done] = [(); 3].map(|()| b.create_block());
            let numbers = call(b, range, n);
            b.ins().jump(round, &[]);
            b.switch_to_block(round);
            for item in [b.coro().next(numbers, I64, done), b.coro().item(numbers, I64)] {
                b.ins().call(note, &[item]);
            }
            b.ins().jump(round, &[]);
            b.switch_to_block(done);
            b.coro().next(numbers, I64, still_done);
            b.ins().jump(round, &[]);
            b.switch_to_block(still_done);
            let is_done = b.coro().is_done(numbers);
            b.coro().destroy(numbers);
            b.ins().uextend(I64, is_done)
        });
        program.define("");
        assert_eq!((program.call("main", 2), notes()), (1, vec![0, 0, 1, 1]));
    });
}

#[test]
fn a_task_awaits_what_it_owns_and_what_it_borrows() {
    in_each_mode(|mut program| {
        program.build("slow_square", ["note"], |b, n, [note]| {
            b.coro().task();
            b.coro().suspend();
            b.ins().call(note, &[n]);
            b.ins().imul(n, n)
        });
        program.build("main", ["slow_square"], |b, n, [slow_square]| {
            b.coro().task();
            let owned = call(b, slow_square, n);
            let square = b.coro().await_(owned, Some(I64)).unwrap();
            let shared = call(b, slow_square, square);
            b.coro().defer_destroy(shared);
            let [first, again] =
                [(); 2].map(|()| b.coro().await_shared(shared, Some(I64)).unwrap());
            b.ins().iadd(first, again)
        });
        program.define("");
        // SAFETY: it is a task that gives an `i64`, and the code is never freed.
        let start =
            || unsafe { Box::pin(Task::<i64>::from_raw(program.call("main", 3) as *mut u8)) };
        let (mut task, mut context) = (start(), Context::from_waker(Waker::noop()));
        let polls = [(); 3].map(|()| task.as_mut().poll(&mut context));
        assert_eq!(polls, [Poll::Pending, Poll::Pending, Poll::Ready(162)]);
        assert_eq!(notes(), [3, 9]);
        // This one is dropped in the middle of an await.
        assert!(start().as_mut().poll(&mut context).is_pending());
    });
}

#[test]
fn a_protocol_of_ones_own_shares_a_promise() {
    for align_shift in [3, 4, 6] {
        in_each_mode(|mut program| {
            program.build("doubler", ["note"], |b, n, [note]| {
                let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, 16, align_shift);
                let slot = b.create_sized_stack_slot(slot);
                b.coro().coroutine(Some(slot));
                let own = b.coro().own_handle();
                b.ins().stack_store(I64, own, slot, 8);
                b.coro().suspend();
                let given = b.ins().stack_load(I64, I64, slot, 0);
                let doubled = b.ins().iadd(given, given);
                b.ins().call(note, &[doubled]);
                n
            });
            program.build("main", ["doubler", "note"], |b, n, [doubler, note]| {
                let handle = call(b, doubler, n);
                let promise = b.coro().promise(handle, 1 << align_shift);
                b.ins().store(MemFlagsData::trusted(), n, promise, 0);
                let own = b.ins().load(I64, MemFlagsData::trusted(), promise, 8);
                let before = b.coro().is_done(handle);
                b.coro().resume(handle);
                for flag in [before, b.coro().is_done(handle)] {
                    let flag = b.ins().uextend(I64, flag);
                    b.ins().call(note, &[flag]);
                }
                b.coro().destroy(handle);
                b.ins().isub(own, handle)
            });
            program.define("");
            assert_eq!((program.call("main", 21), notes()), (0, vec![42, 0, 1]));
        });
    }
}

#[test]
fn run_cleanup_first_runs_those_deferred_since() {
    in_each_mode(|mut program| {
        program.build("main", ["note"], |b, n, [note]| {
            let [_, second, _] = [1, 2, 3].map(|number| {
                let number = b.ins().iconst(I64, number);
                b.coro().defer(note, &[number])
            });
            b.coro().run_cleanup(second);
            b.ins().call(note, &[n]);
            n
        });
        program.define("");
        assert_eq!((program.call("main", 9), notes()), (9, vec![3, 2, 9, 1]));
    });
}

#[test]
fn must_elide_makes_a_heap_frame_an_error() {
    for escapes in [false, true] {
        let mut program = Program::new();
        program.add(RANGE);
        program.build("main", ["range"], |b, n, [range]| {
            let numbers = call(b, range, n);
            b.coro().must_elide(numbers);
            if escapes {
                b.ins().store(MemFlagsData::trusted(), numbers, n, 0);
            } else {
                b.coro().destroy(numbers);
            }
            n
        });
        let heap_frames = program.try_define("").err().map(|error| error.remarks().len());
        assert_eq!(heap_frames, escapes.then_some(1));
    }
}

#[test]
fn a_routine_that_throws_nothing_can_catch_the_error_of_its_loop() {
    use coroc::routine::{Outcome, Routine, RoutineType};

    let (quiet, failing) = (RoutineType::new().returns([I64]), RoutineType::new().yields([I64]));
    let failing = failing.throws([I64]);
    in_each_mode(|mut program| {
        program.build("failing", [], |b, n, []| {
            b.coro().routine(&failing);
            b.coro().throw(&[n]);
            let rest = b.create_block();
            b.switch_to_block(rest);
            n
        });
        program.build("quiet", ["failing"], |b, n, [callee]| {
            b.coro().routine(&quiet);
            let (handler, done, items) = (b.create_block(), b.create_block(), call(b, callee, n));
            let error = b.append_block_param(handler, I64);
            b.coro().own(items, &failing);
            b.coro().on_throw(handler, &failing).next_values(items, &failing, done);
            b.ins().jump(done, &[]);
            b.switch_to_block(done);
            let zero = b.ins().iconst(I64, 0);
            b.ins().return_(&[zero]);
            b.switch_to_block(handler);
            error
        });
        program.define("");
        let handle = program.call("quiet", 7) as *mut u8;
        // SAFETY: this is the routine's type, and its code is never freed.
        let mut routine = unsafe { Routine::<(), (), i64, ()>::from_raw(handle) };
        assert_eq!(routine.send(()), Outcome::Returned(7));
    });
}
