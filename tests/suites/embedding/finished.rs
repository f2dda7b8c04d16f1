//! A task or generator that is done may be asked again.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Poll;

use coroc::Task;
use coroc::builder::Type::{I64, Ptr};
use coroc::builder::{Func, Signature};

use crate::{Fixture, poll};

/// Defines `child(n)`, which awaits `pause(n)` and gives `n`, and `join(task)`, which awaits a borrowed task.
fn child_and_join(fixture: &mut Fixture) -> Func {
    let pause = fixture.pause;
    fixture.define("join", Signature::task(&[Ptr], Some(I64)), |b| {
        let task = b.param(0);
        let result = b.await_handle(task, Some(I64)).unwrap();
        b.return_(&[result]);
    });
    fixture.define("child", Signature::task(&[I64], Some(I64)), |b| {
        let n = b.param(0);
        b.await_(pause, &[n]);
        b.return_(&[n]);
    })
}

#[test]
fn a_second_await_gives_the_result_again() {
    let mut fixture = Fixture::new();
    let child = child_and_join(&mut fixture);
    fixture.define("twice", Signature::task(&[I64], Some(I64)), |b| {
        let n = b.param(0);
        let task = b.call(child, &[n])[0];
        b.defer_destroy(task);
        let [first, second] = [(); 2].map(|()| b.await_handle(task, Some(I64)).unwrap());
        let sum = b.iadd(first, second);
        b.return_(&[sum]);
    });
    fixture.run(|code| {
        let mut task = code.task::<i64, i64>("twice").call(21);
        assert_eq!([poll(&mut task), poll(&mut task)], [Poll::Pending, Poll::Ready(42)]);
        assert_eq!(code.log.take(), [21]);
    });
}

#[test]
fn another_awaiter_may_finish_the_task_meanwhile() {
    let mut fixture = Fixture::new();
    child_and_join(&mut fixture);
    fixture.run(|code| {
        for (n, result) in [(5, 5), (-5, 0)] {
            let child = code.task::<i64, i64>("child").call(n).into_raw();
            let [mut first, mut second] =
                [(); 2].map(|()| code.task::<*mut u8, i64>("join").call(child));
            assert_eq!(poll(&mut first), Poll::Pending);
            // A negative number makes the child panic.
            let finished = catch_unwind(AssertUnwindSafe(|| poll(&mut second)));
            assert_eq!(finished.ok(), (n > 0).then_some(Poll::Ready(n)));
            assert_eq!(poll(&mut first), Poll::Ready(result));
            // SAFETY: it is a task of this type, which the others only borrowed.
            drop(unsafe { Task::<i64>::from_raw(child) });
        }
    });
}

#[test]
fn a_finished_generator_stays_done() {
    let mut fixture = Fixture::new();
    let range = fixture.range();
    fixture.define("f", Signature::function(&[I64], &[]), |b| {
        let limit = b.param(0);
        let numbers = b.call(range, &[limit])[0];
        b.defer_destroy(numbers);
        for _ in 0..3 {
            let done = b.create_block();
            b.next(numbers, I64, done);
            b.trap();
            b.switch_to_block(done);
        }
        b.return_(&[]);
    });
    fixture.run(|code| {
        code.function::<i64, ()>("f").call(0);
        assert_eq!(code.log.take(), [99]);
    });
}
