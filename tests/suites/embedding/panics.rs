//! What becomes of a panic in a host function.

use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Poll;

use coroc::builder::Type::I64;
use coroc::builder::{Linkage, Signature};

use crate::handles::nested_tasks;
use crate::{Fixture, call_note, defer_note, in_own_process, poll};

/// The number that `run` panics with.
fn panic_of<T>(run: impl FnOnce() -> T) -> Option<i64> {
    catch_unwind(AssertUnwindSafe(run)).err()?.downcast().ok().map(|number| *number)
}

#[test]
fn it_runs_the_cleanups_and_leaves_a_generator_done() {
    let mut fixture = Fixture::new();
    let (note, range) = (fixture.note, fixture.range());
    fixture.define("f", Signature::generator(&[I64], I64), |b| {
        let limit = b.param(0);
        defer_note(b, note, 1);
        let numbers = b.call(range, &[limit])[0];
        b.defer_destroy(numbers);
        b.yield_(limit);
        call_note(b, note, -7);
        b.yield_(limit);
        b.return_(&[]);
    });
    fixture.run(|code| {
        let mut generator = code.generator::<i64, i64>("f").call(5);
        assert_eq!(generator.next(), Some(5));
        assert_eq!(panic_of(|| generator.next()), Some(-7));
        assert_eq!((generator.next(), code.log.take()), (None, vec![-7, 99, 1]));
        drop(generator);
        assert!(code.log.take().is_empty());
    });
}

#[test]
fn it_leaves_a_future_through_every_task_that_awaits_it() {
    nested_tasks().run(|code| {
        let mut task = code.task::<i64, i64>("outer").call(-3);
        assert_eq!(poll(&mut task), Poll::Pending);
        assert_eq!(panic_of(|| poll(&mut task)), Some(-3));
        assert_eq!((task.is_done(), code.log.take()), (true, vec![-3, 200, 100]));
        assert!(catch_unwind(AssertUnwindSafe(|| poll(&mut task))).is_err());
    });
}

#[test]
fn it_frees_a_frame_that_nobody_has_yet() {
    let mut fixture = Fixture::new();
    let note = fixture.note;
    fixture.define("f", Signature::coroutine(&[]), |b| {
        defer_note(b, note, 1);
        call_note(b, note, -1);
        b.return_(&[]);
    });
    fixture.run(|code| {
        assert_eq!(panic_of(|| code.function::<(), *mut u8>("f").call(())), Some(-1));
        assert_eq!(code.log.take(), [-1, 1]);
    });
}

#[track_caller]
fn assert_stops_the_process(build: impl FnOnce(&mut Fixture), signals: &[i32]) {
    let output = in_own_process(|| {
        let mut fixture = Fixture::new();
        build(&mut fixture);
        fixture.run(|code| _ = panic_of(|| code.function::<(), ()>("f").call(())));
    });
    assert!(output.status.signal().is_some_and(|signal| signals.contains(&signal)), "{output:?}");
}

#[test]
fn in_a_cleanup_it_stops_the_process() {
    const TRAPS: [i32; 2] = [libc::SIGILL, libc::SIGTRAP];
    let build = |fixture: &mut Fixture| {
        let note = fixture.note;
        fixture.define("f", Signature::function(&[], &[]), |b| {
            defer_note(b, note, -1);
            b.return_(&[]);
        });
    };
    assert_stops_the_process(build, &TRAPS);
}

#[test]
fn against_a_promise_it_aborts() {
    let build = |fixture: &mut Fixture| {
        let signature = Signature::function(&[], &[]);
        let quiet =
            fixture.module.declare("quiet", Linkage::Import, &signature.clone().no_unwind());
        fixture.host.function::<(), ()>("quiet", || panic!("against the promise"));
        fixture.define("f", signature, |b| {
            b.call(quiet.unwrap(), &[]);
            b.return_(&[]);
        });
    };
    assert_stops_the_process(build, &[libc::SIGABRT]);
}
