//! `try` and `throw` in plain functions.

use super::*;

#[test]
fn an_error_leaves_functions_and_runs_their_cleanups_before_the_handler() {
    let mut fixture = Fixture::new();
    let note = fixture.note;
    let throwing = Signature::function(&[I64], &[I64]).throws([I64]);
    let check = fixture.define("check", throwing.clone(), |b| {
        let n = b.param(0);
        defer_note(b, note, 1);
        when(b, n, 13, |b| b.throw(&[n]));
        b.return_(&[n]);
    });
    let middle = fixture.define("middle", throwing.clone(), |b| {
        defer_note(b, note, 2);
        let (n, address) = (b.param(0), b.func_addr(check));
        let result = b.call_indirect(&throwing, address, &[n]);
        b.return_(&result);
    });
    fixture.define("outer", Signature::function(&[I64], &[I64]), |b| {
        let n = b.param(0);
        defer_note(b, note, 4);
        let inner = |b: &mut FunctionBuilder| {
            defer_note(b, note, 3);
            let result = b.call(middle, &[n]);
            b.return_(&result);
        };
        let rethrow = |b: &mut FunctionBuilder, error| {
            let other = plus(b, error, 100);
            b.throw(&[other]);
        };
        try_catch(b, |b| try_catch(b, inner, rethrow), |b, error| _ = b.call(note, &[error]));
        let zero = b.iconst(I64, 0);
        b.return_(&[zero]);
    });
    fixture.run(|code| {
        let outer = code.function::<i64, i64>("outer");
        assert_eq!((outer.call(5), code.log.take()), (5, vec![1, 2, 3, 4]));
        assert_eq!((outer.call(13), code.log.take()), (0, vec![1, 2, 3, 113, 4]));
    });
}

#[test]
fn a_loop_throws_its_generators_error() {
    let mut fixture = Fixture::new();
    let failing = fixture.recursive("failing", &numbers(), |b, _, n| b.throw(&[n]));
    fixture.define("catcher", Signature::function(&[I64], &[I64]), |b| {
        let n = b.param(0);
        let body = |b: &mut FunctionBuilder| {
            let (handle, exit) = (b.call(failing, &[n])[0], b.create_block());
            b.own(handle, &numbers());
            b.next_values(handle, &numbers(), exit);
            b.jump(exit, &[]);
            b.switch_to_block(exit);
        };
        try_catch(b, body, |b, error| {
            let result = plus(b, error, 1);
            b.return_(&[result]);
        });
        b.return_(&[n]);
    });
    fixture.run(|code| {
        let frames = frames_of(|| assert_eq!(code.function::<i64, i64>("catcher").call(4), 5));
        assert_eq!(frames, u64::from(!code.elides));
    });
}
