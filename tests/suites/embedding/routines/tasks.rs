//! Async routines: awaits, async generators, joins, races and cancellation.

use std::pin::pin;

use coroc::builder::Type::Ptr;
use coroc::routine::{Input, Outcome, Status};
use futures_core::Stream;

use super::*;

/// Polls until it is ready, and also gives the number of polls.
fn wait<F: Future>(future: F) -> (F::Output, u32) {
    let mut future = pin!(future);
    let ready = |polls| {
        if let Poll::Ready(output) = poll(&mut future) { Some((output, polls)) } else { None }
    };
    (1..100).find_map(ready).expect("it is ready in the end")
}

/// Defines `work(n)`, which awaits the host `n % 10` times, and then returns `n`, or throws it if it is over 100. If it is
/// thrown into, it awaits the host once more, which notes the error, and throws on.
fn work(fixture: &mut Fixture) -> Func {
    let pause = fixture.pause;
    fixture.recursive("work", &number_task(), |b, _, n| {
        let body = |b: &mut FunctionBuilder| {
            let ten = b.iconst(I64, 10);
            let rounds = b.urem(n, ten);
            count_to(b, rounds, |b, _| _ = b.await_(pause, &[n]));
        };
        try_catch(b, body, |b, error| {
            b.await_(pause, &[error]);
            b.throw(&[error]);
        });
        let (hundred, [fails, succeeds]) = (b.iconst(I64, 100), [(); 2].map(|()| b.create_block()));
        let is_large = b.icmp(IntCond::Sgt, n, hundred);
        b.brif(is_large, fails, &[], succeeds, &[]);
        b.switch_to_block(fails);
        b.throw(&[n]);
        b.switch_to_block(succeeds);
        b.return_(&[n]);
    })
}

/// Defines `all(a, b)`, which joins two `work`s and adds their results, and `first(a, b)`, which races them. The reason is 500.
fn all_and_first(fixture: &mut Fixture) {
    let work = work(fixture);
    for name in ["all", "first"] {
        fixture.define(name, Signature::routine(&[I64, I64], &number_task()), |b| {
            let (ty, reason) = (number_task(), b.iconst(I64, 500));
            let tasks = [0, 1].map(|position| {
                let n = b.param(position);
                let task = b.call(work, &[n])[0];
                b.own(task, &ty);
                task
            });
            let (handles, count) = b.handles(&tasks);
            let result = if name == "all" {
                b.join(handles, count, &[reason]);
                let [first, second] = tasks.map(|task| b.result(task, &ty)[0]);
                b.iadd(first, second)
            } else {
                b.race(handles, count, &[reason])
            };
            b.return_(&[result]);
        });
    }
}

#[test]
fn a_chain_of_awaits_reaches_the_hosts_future() {
    let mut fixture = Fixture::new();
    let work = work(&mut fixture);
    fixture.recursive("nested", &number_task(), |b, own, n| {
        when(b, n, 0, |b| {
            let two = b.iconst(I64, 2);
            let result = delegate(b, work, &number_task(), two);
            b.return_(&[result]);
        });
        let less = plus(b, n, -1);
        let result = delegate(b, own, &number_task(), less);
        let result = plus(b, result, 1);
        b.return_(&[result]);
    });
    fixture.run(|code| {
        assert_eq!(wait(code.number_task("nested", 100_000i64).finish()), (Ok(100_002), 3));
        assert_eq!(code.log.take(), [2, 2]);
    });
}

#[test]
fn a_cancelled_task_awaits_its_cleanup() {
    let mut fixture = Fixture::new();
    work(&mut fixture);
    fixture.run(|code| {
        let mut task = code.number_task("work", 3i64);
        assert_eq!((task.send(()), task.status()), (Outcome::Pending, Status::Pending));
        assert_eq!(wait(task.step_async(Input::Close(8))), (Outcome::Threw(8), 2));
        assert_eq!(code.log.take(), [8]);
    });
}

#[test]
fn a_close_goes_on_after_another_has_polled_the_shared_delegate() {
    let mut fixture = Fixture::new();
    // Once it is closed it is pending twice, and then returns `n`, or throws it if it is 1.
    fixture.recursive("slow", &number_task(), |b, _, n| {
        let handler = |b: &mut FunctionBuilder, _| {
            b.pend();
            b.pend();
        };
        try_catch(b, |b| b.pend(), handler);
        when(b, n, 1, |b| b.throw(&[n]));
        b.return_(&[n]);
    });
    fixture.define("waiter", Signature::routine(&[Ptr], &number_task()), |b| {
        let child = b.param(0);
        let (_, result) = b.delegate_shared(child, &number_task(), &[]);
        b.return_(&result);
    });
    fixture.run(|code| {
        for (n, error) in [(0i64, 8), (1, 1)] {
            for polls in 0..=2 {
                let mut shared = code.number_task("slow", n);
                let mut waiter = code.number_task("waiter", shared.as_raw());
                assert_eq!([waiter.send(()), waiter.close(8)], [Outcome::Pending; 2]);
                for _ in 0..polls {
                    shared.send(());
                }
                assert_eq!(wait(waiter.finish()).0, Err(error), "{n} after {polls} polls");
            }
        }
    });
}

#[test]
fn a_join_waits_for_all_unless_one_throws() {
    let mut fixture = Fixture::new();
    all_and_first(&mut fixture);
    fixture.run(|code| {
        let frames = frames_of(|| {
            assert_eq!(wait(code.number_task("all", (10i64, 20i64)).finish()), (Ok(30), 1))
        });
        assert_eq!(frames, if code.elides { 1 } else { 3 });
        assert_eq!(
            (wait(code.number_task("all", (2i64, 1i64)).finish()), code.log.take()),
            ((Ok(3), 3), vec![2, 1, 2])
        );
        assert_eq!(wait(code.number_task("all", (3i64, 101i64)).finish()), (Err(101), 3));
        assert_eq!(code.log.take(), [3, 101, 500]);
    });
}

#[test]
fn a_race_cancels_the_losers_and_waits_for_them() {
    let mut fixture = Fixture::new();
    all_and_first(&mut fixture);
    fixture.run(|code| {
        assert_eq!(
            (wait(code.number_task("first", (3i64, 1i64)).finish()), code.log.take()),
            ((Ok(1), 3), vec![3, 1, 500])
        );
        // The loser has not started, so it has no handler yet.
        assert_eq!(
            (wait(code.number_task("first", (10i64, 1i64)).finish()), code.log.take()),
            ((Ok(0), 1), vec![])
        );
        assert_eq!(wait(code.number_task("first", (101i64, 3i64)).finish()).0, Err(101));
    });
}

#[test]
fn what_is_thrown_at_a_join_closes_all_its_tasks() {
    let mut fixture = Fixture::new();
    all_and_first(&mut fixture);
    fixture.run(|code| {
        let mut all = code.number_task("all", (2i64, 3i64));
        assert_eq!(all.send(()), Outcome::Pending);
        assert!(all.backtrace().iter().map(|it| &it.coroutine).eq(["all", "work"]));
        assert_eq!(
            (wait(all.step_async(Input::Throw(9))).0, code.log.take()),
            (Outcome::Threw(9), vec![9, 9])
        );
    });
}

#[test]
fn an_async_generator_is_a_stream_and_feeds_async_for() {
    let ty = RoutineType::new().asynchronous().yields([I64]).throws([I64]);
    let mut fixture = Fixture::new();
    let work = work(&mut fixture);
    let ticks = fixture.recursive("ticks", &ty, |b, _, n| {
        count_to(b, n, |b, i| {
            let argument = plus(b, i, 99);
            let result = delegate(b, work, &number_task(), argument);
            b.yield_(result);
        });
        b.return_(&[]);
    });
    fixture.recursive("total", &number_task(), |b, _, n| {
        let (total, [round, exit]) =
            (b.declare_var("total", I64), [(); 2].map(|()| b.create_block()));
        let stream = b.call(ticks, &[n])[0];
        b.own(stream, &ty);
        b.jump(round, &[]);
        b.switch_to_block(round);
        let (item, before) = (b.next_values(stream, &ty, exit)[0], b.use_var(total));
        let after = b.iadd(before, item);
        b.def_var(total, after);
        b.jump(round, &[]);
        b.switch_to_block(exit);
        let total = b.use_var(total);
        b.return_(&[total]);
    });
    fixture.run(|code| {
        let mut stream = code.routine::<i64, i64, (), (), i64>("ticks").call(5);
        let mut next = || {
            wait(std::future::poll_fn(|context| std::pin::Pin::new(&mut stream).poll_next(context)))
                .0
        };
        assert_eq!(
            [next(), next(), next(), next()],
            [Some(Ok(99)), Some(Ok(100)), Some(Err(101)), None]
        );
        assert_eq!(wait(code.number_task("total", 2i64).finish()), (Ok(199), 10));
        assert_eq!(wait(code.number_task("total", 3i64).finish()).0, Err(101));

        // A cancellation goes to what the loop waits for.
        let mut total = code.number_task("total", 2i64);
        assert_eq!(total.send(()), Outcome::Pending);
        assert!(total.backtrace().iter().map(|it| &it.coroutine).eq(["total", "ticks", "work"]));
        code.log.take();
        assert_eq!(
            (wait(total.step_async(Input::Throw(7))).0, code.log.take()),
            (Outcome::Threw(7), vec![7])
        );
    });
}

#[test]
fn a_task_is_polled_once_and_awaited_again() {
    let mut fixture = Fixture::new();
    let (work, note) = (work(&mut fixture), fixture.note);
    fixture.recursive("peek", &number_task(), |b, _, n| {
        let (ty, task) = (number_task(), b.call(work, &[n])[0]);
        b.own(task, &ty);
        let outcome = b.poll(task, &ty);
        let outcome = b.uextend(I64, outcome);
        b.call(note, &[outcome]);
        let [first, second] = [(); 2].map(|()| b.delegate_shared(task, &ty, &[]).1[0]);
        let sum = b.iadd(first, second);
        b.return_(&[sum]);
    });
    fixture.run(|code| {
        assert_eq!(wait(code.number_task("peek", 21i64).finish()), (Ok(42), 1));
        assert_eq!(code.log.take(), [Status::Pending as i64, 21]);
    });
}
