//! When deferred calls run.

use coroc::builder::Signature;
use coroc::builder::Type::I64;

use crate::{Fixture, call_note, count_to, defer_note, frames_of, when};

#[test]
fn a_generator_runs_what_is_pending_where_it_is_dropped() {
    let mut fixture = Fixture::new();
    let note = fixture.note;
    fixture.define("f", Signature::generator(&[], I64), |b| {
        let value = b.iconst(I64, 0);
        defer_note(b, note, 1);
        b.yield_(value);
        let second = defer_note(b, note, 2);
        defer_note(b, note, 3);
        b.yield_(value);
        b.run_cleanup(second);
        defer_note(b, note, 4);
        b.yield_(value);
        b.return_(&[]);
    });
    fixture.run(|code| {
        let expected: [(&[i64], &[i64]); 5] =
            [(&[], &[1]), (&[], &[1]), (&[], &[3, 2, 1]), (&[3, 2], &[4, 1]), (&[3, 2, 4, 1], &[])];
        for (steps, (while_running, on_drop)) in expected.into_iter().enumerate() {
            let mut generator = code.generator::<(), i64>("f").call(());
            generator.by_ref().take(steps).for_each(drop);
            assert_eq!(code.log.take(), while_running);
            drop(generator);
            assert_eq!(code.log.take(), on_drop);
        }
    });
}

#[test]
fn a_cleanup_ends_with_its_branch_or_its_round() {
    let mut fixture = Fixture::new();
    let note = fixture.note;
    fixture.define("f", Signature::function(&[I64], &[I64]), |b| {
        let (last, four) = (b.param(0), b.iconst(I64, 4));
        defer_note(b, note, 100);
        count_to(b, four, |b, i| {
            b.defer(note, &[i]);
            when(b, i, 1, |b| {
                defer_note(b, note, 11);
                call_note(b, note, 10);
            });
            let distance = b.isub(last, i);
            when(b, distance, 0, |b| b.return_(&[i]));
        });
        call_note(b, note, 50);
        b.return_(&[four]);
    });
    fixture.run(|code| {
        let f = code.function::<i64, i64>("f");
        assert_eq!((f.call(2), code.log.take()), (2, vec![0, 10, 11, 1, 2, 100]));
        assert_eq!((f.call(9), code.log.take()), (4, vec![0, 10, 11, 1, 2, 3, 50, 100]));
    });
}

#[test]
fn a_loop_over_a_generator_allocates_nothing_however_it_ends() {
    let mut fixture = Fixture::new();
    let (range, note) = (fixture.range(), fixture.note);
    fixture.define("f", Signature::function(&[I64], &[]), |b| {
        let (limit, two) = (b.param(0), b.iconst(I64, 2));
        count_to(b, two, |b, _| {
            let (numbers, round, exit) =
                (b.call(range, &[limit])[0], b.create_block(), b.create_block());
            b.defer_destroy(numbers);
            b.jump(round, &[]);
            b.switch_to_block(round);
            let number = b.next(numbers, I64, exit);
            b.call(note, &[number]);
            when(b, number, 2, |b| b.return_(&[]));
            b.jump(round, &[]);
            b.switch_to_block(exit);
        });
        b.return_(&[]);
    });
    fixture.run(|code| {
        let f = code.function::<i64, ()>("f");
        let frames = frames_of(|| [2, 5].into_iter().for_each(|limit| f.call(limit)));
        assert_eq!(code.log.take(), [0, 1, 99, 0, 1, 99, 0, 1, 2, 99]);
        assert_eq!(frames, if code.elides { 0 } else { 3 });
    });
}
