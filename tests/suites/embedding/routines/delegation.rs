//! Chains of routines.

use coroc::builder::Type::Ptr;
use coroc::routine::Outcome::{Finished, Returned, Running, Threw, Yielded};
use coroc::routine::Status;

use super::*;

/// Defines `chain(n)`, which delegates `n` times to itself and then to `leaf`. Each level adds one to the result.
fn chain(
    fixture: &mut Fixture,
    leaf: Func,
    on_each_level: impl FnOnce(&mut FunctionBuilder, Value),
) {
    fixture.recursive("chain", &numbers(), |b, own, n| {
        on_each_level(b, n);
        when(b, n, 0, |b| {
            let result = delegate(b, leaf, &numbers(), n);
            b.return_(&[result]);
        });
        let less = plus(b, n, -1);
        let result = delegate(b, own, &numbers(), less);
        let result = plus(b, result, 1);
        b.return_(&[result]);
    });
}

/// Defines `borrower(handle)`, which yields the outcome of delegating to that routine, and returns its result.
fn borrower(fixture: &mut Fixture) {
    fixture.define("borrower", Signature::routine(&[Ptr], &numbers()), |b| {
        let (child, first) = (b.param(0), b.iconst(I64, -5));
        let (outcome, result) = b.delegate_shared(child, &numbers(), &[first]);
        let outcome = b.uextend(I64, outcome);
        b.yield_(outcome);
        b.return_(&result);
    });
}

#[test]
fn values_and_errors_pass_through_a_chain() {
    let mut fixture = Fixture::new();
    let echo = fixture.echo();
    chain(&mut fixture, echo, |_, _| {});
    fixture.run(|code| {
        let mut routine = code.numbers("chain", 3i64);
        assert_eq!(
            [0, 2, 30].map(|sent| routine.send(sent)),
            [Yielded(0), Yielded(2), Returned(33)]
        );
        let mut routine = code.numbers("chain", 3i64);
        assert_eq!(
            [routine.send(0), routine.throw(8), routine.send(0)],
            [Yielded(0), Threw(8), Finished]
        );
        assert_eq!(code.log.take(), [99, 99]);
    });
}

#[test]
fn a_million_levels_run_and_drop_on_a_small_stack() {
    const DEPTH: i64 = 1_000_000;
    let mut fixture = Fixture::new();
    let echo = fixture.echo();
    chain(&mut fixture, echo, |_, _| {});
    fixture.run(|code| {
        let test = || {
            let [mut finished, mut closed, mut dropped] =
                [DEPTH; 3].map(|n| code.numbers("chain", n));
            assert_eq!([0, 0, 1].map(|sent| finished.send(sent))[2], Returned(DEPTH + 1));
            assert_eq!(
                [closed.send(0), closed.close(4), dropped.send(0)],
                [Yielded(0), Threw(4), Yielded(0)]
            );
        };
        std::thread::scope(|scope| {
            _ = std::thread::Builder::new().stack_size(64 << 10).spawn_scoped(scope, test)
        });
        assert_eq!(code.log.take(), [99; 3]);
    });
}

#[test]
fn a_drop_runs_the_cleanups_innermost_first() {
    let mut fixture = Fixture::new();
    let (echo, note) = (fixture.echo(), fixture.note);
    chain(&mut fixture, echo, |b, n| _ = b.defer(note, &[n]));
    fixture.run(|code| {
        assert_eq!(code.numbers("chain", 3i64).send(0), Yielded(0));
        assert_eq!(code.log.take(), [99, 0, 1, 2, 3]);
    });
}

#[test]
fn delegates_are_elided() {
    let mut fixture = Fixture::new();
    let echo = fixture.echo();
    chain(&mut fixture, echo, |_, _| {});
    fixture.recursive("pair", &numbers(), |b, _, n| {
        let first = delegate(b, echo, &numbers(), n);
        let second = delegate(b, echo, &numbers(), first);
        b.return_(&[second]);
    });
    fixture.run(|code| {
        let pair = frames_of(|| assert_eq!(code.numbers("pair", 1i64).into_iter().count(), 4));
        let deep = frames_of(|| assert_eq!(code.numbers("chain", 1000i64).into_iter().count(), 2));
        // The side stack takes a few chunks.
        assert!(
            if code.elides { pair == 1 && deep < 12 } else { (pair, deep) == (3, 1002) },
            "{pair} {deep}"
        );
    });
}

#[test]
fn a_close_reaches_each_level_whatever_the_one_below_does() {
    let mut fixture = Fixture::new();
    let note = fixture.note;
    // When it is closed it returns, throws or yields, as its argument says.
    let stubborn = fixture.recursive("stubborn", &numbers(), |b, _, n| {
        try_catch(
            b,
            |b| b.yield_(n),
            |b, error| {
                let other = plus(b, error, 100);
                when(b, n, 1, |b| b.throw(&[other]));
                when(b, n, 2, |b| b.yield_(other));
            },
        );
        b.return_(&[n]);
    });
    fixture.recursive("outer", &numbers(), |b, _, n| {
        try_catch(
            b,
            |b| _ = delegate(b, stubborn, &numbers(), n),
            |b, error| _ = b.call(note, &[error]),
        );
        b.return_(&[n]);
    });
    fixture.run(|code| {
        for (n, caught) in [(0i64, 7), (1, 107), (2, 7)] {
            let mut outer = code.numbers("outer", n);
            assert_eq!(
                ([outer.send(0), outer.close(7)], code.log.take()),
                ([Yielded(n), Returned(n)], vec![caught])
            );
        }
        // A throw ends with the level that catches it.
        let mut outer = code.numbers("outer", 0i64);
        assert_eq!(
            ([outer.send(0), outer.throw(7)], code.log.take()),
            ([Yielded(0), Returned(0)], vec![])
        );
    });
}

#[test]
fn a_shared_delegate_can_be_stepped_by_others() {
    let mut fixture = Fixture::new();
    let echo = fixture.echo();
    chain(&mut fixture, echo, |_, _| {});
    borrower(&mut fixture);
    fixture.run(|code| {
        let [returned, finished] =
            [Status::Returned, Status::Finished].map(|it| Yielded(it as i64));
        let mut inner = code.numbers("chain", 2i64);
        let [mut first, mut second] =
            [inner.as_raw(); 2].map(|handle| code.numbers("borrower", handle));
        assert_eq!([first.send(0), second.send(0)], [Yielded(0), Yielded(-5)]);
        assert_eq!(
            (inner.status(), first.backtrace().len(), second.backtrace().len()),
            (Status::Yielded, 1, 5)
        );
        assert_eq!(
            [first.send(10), first.send(0), second.send(0)],
            [returned, Returned(12), finished]
        );

        inner = code.numbers("chain", 2i64);
        first = code.numbers("borrower", inner.as_raw());
        assert_eq!(
            [first.send(0), inner.send(6), inner.send(1)],
            [Yielded(0), Yielded(6), Returned(3)]
        );
        assert_eq!(first.throw(9), Threw(9));
    });
}

#[test]
fn shared_delegates_are_destroyed_in_any_order() {
    let mut fixture = Fixture::new();
    fixture.echo();
    borrower(&mut fixture);
    fixture.run(|code| {
        for seed in 0..50 {
            let mut all = vec![code.numbers("echo", 1i64)];
            for _ in 0..6 {
                all.push(code.numbers("borrower", all[all.len() - 1].as_raw()));
            }
            assert_eq!(all[6].send(0), Yielded(1));
            let mut leaf = all.remove(0);
            fastrand::Rng::with_seed(seed).shuffle(&mut all);
            if seed % 2 == 0 {
                all.clear();
                assert_eq!(leaf.send(4), Yielded(4));
            }
            drop(leaf);
        }
    });
}

#[test]
fn a_routine_cannot_delegate_to_its_own_chain() {
    let mut fixture = Fixture::new();
    borrower(&mut fixture);
    let borrower = fixture
        .module
        .declare("borrower", Linkage::Export, &Signature::routine(&[Ptr], &numbers()))
        .unwrap();
    fixture.recursive("circle", &numbers(), |b, _, _| {
        let own = b.own_handle();
        let result = delegate(b, borrower, &numbers(), own);
        b.return_(&[result]);
    });
    fixture.run(|code| {
        assert_eq!(code.numbers("circle", 0i64).send(0), Yielded(Status::Running as i64))
    });
}

#[test]
fn a_panic_runs_its_routines_cleanups_and_leaves_the_chain_running() {
    let mut fixture = Fixture::new();
    let note = fixture.note;
    let fragile = fixture.recursive("fragile", &numbers(), |b, _, n| {
        defer_note(b, note, 99);
        let body = |b: &mut FunctionBuilder| {
            let sent = b.yield_values(&[n]);
            b.call(note, &sent);
        };
        try_catch(b, body, |b, _| call_note(b, note, 50));
        b.return_(&[n]);
    });
    chain(&mut fixture, fragile, |b, n| _ = b.defer(note, &[n]));
    fixture.run(|code| {
        let mut routine = code.numbers("chain", 1i64);
        assert_eq!(routine.send(0), Yielded(0));
        assert!(
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| routine.send(-1))).is_err()
        );
        assert_eq!((routine.send(0), code.log.take()), (Running, vec![-1, 99]));
        drop(routine);
        assert_eq!(code.log.take(), [0, 1]);
    });
}

#[test]
fn a_shared_delegate_that_a_panic_has_left_leaves_its_chain_as_it_is_destroyed() {
    let mut fixture = Fixture::new();
    let note = fixture.note;
    fixture.recursive("fragile", &numbers(), |b, _, n| {
        b.call(note, &[n]);
        b.return_(&[n]);
    });
    borrower(&mut fixture);
    fixture.run(|code| {
        for parent_goes_first in [false, true] {
            let child = code.numbers("fragile", -1i64);
            let mut parent = code.numbers("borrower", child.as_raw());
            let step = std::panic::AssertUnwindSafe(|| parent.send(0));
            assert!(std::panic::catch_unwind(step).is_err());
            assert_eq!((parent.backtrace().len(), code.log.take()), (2, vec![-1]));
            if parent_goes_first {
                drop(parent);
                assert_eq!(child.status(), Status::Running);
            } else {
                drop(child);
                assert_eq!(parent.backtrace().len(), 1);
            }
        }
    });
}

#[test]
fn a_backtrace_has_each_level_and_where_it_waits() {
    let mut fixture = Fixture::new();
    let leaf = fixture.recursive("leaf", &numbers(), |b, _, n| {
        b.set_location("leaf.py", 1, 1);
        b.yield_(n);
        b.set_location("leaf.py", 2, 5);
        b.yield_(n);
        b.return_(&[n]);
    });
    chain(&mut fixture, leaf, |b, _| b.set_location("chain.py", 7, 3));
    fixture.run(|code| {
        let mut routine = code.numbers("chain", 1i64);
        let mut after_step = || {
            routine.send(0);
            routine.backtrace().iter().map(ToString::to_string).collect::<Vec<_>>()
        };
        assert_eq!(
            after_step(),
            ["chain at chain.py:7:3", "chain at chain.py:7:3", "leaf at leaf.py:1:1"]
        );
        assert_eq!(after_step()[2], "leaf at leaf.py:2:5");
        assert_eq!(after_step(), ["chain"]);
    });
}
