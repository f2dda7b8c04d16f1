//! One routine by itself.

use std::sync::atomic::{AtomicPtr, Ordering};

use coroc::builder::Type::{F32, I8, Ptr};
use coroc::routine::Outcome::{Finished, Returned, Running, Threw, Yielded};
use coroc::routine::{Member, Status, Struct};

use super::*;

#[test]
fn it_is_sent_values_and_returns_one() {
    let mut fixture = Fixture::new();
    fixture.echo();
    fixture.run(|code| {
        let mut echo = code.numbers("echo", 1i64);
        assert_eq!(echo.status(), Status::Unstarted);
        assert_eq!(
            [0, 2, 3, 4].map(|sent| echo.send(sent)),
            [Yielded(1), Yielded(2), Returned(3), Finished]
        );
        assert_eq!(
            (echo.throw(5), echo.close(6), echo.status()),
            (Finished, Finished, Status::Returned)
        );
        assert_eq!(code.log.take(), [99]);
    });
}

#[test]
fn an_error_that_nothing_catches_ends_it_even_unstarted() {
    let mut fixture = Fixture::new();
    fixture.echo();
    fixture.run(|code| {
        for sends in 0..3 {
            let mut echo = code.numbers("echo", 1i64);
            (0..sends).for_each(|_| _ = echo.send(0));
            assert_eq!(
                (echo.throw(7), echo.status(), code.log.take()),
                (Threw(7), Status::Threw, vec![99])
            );
        }
    });
}

#[test]
fn a_drop_runs_cleanups_and_no_handler() {
    let mut fixture = Fixture::new();
    let note = fixture.note;
    fixture.recursive("guarded", &numbers(), |b, _, n| {
        let body = |b: &mut FunctionBuilder| {
            defer_note(b, note, 1);
            b.yield_(n);
        };
        try_catch(b, body, |b, error| {
            b.call(note, &[error]);
            b.yield_(error);
        });
        b.return_(&[n]);
    });
    fixture.run(|code| {
        let [mut dropped, mut closed] = [5i64, 5].map(|n| code.numbers("guarded", n));
        assert_eq!([dropped.send(0), closed.send(0)], [Yielded(5); 2]);
        drop(dropped);
        assert_eq!(code.log.take(), [1]);
        assert_eq!((closed.close(8), code.log.take()), (Yielded(8), vec![1, 8]));
        assert_eq!(closed.send(0), Returned(5));
    });
}

#[test]
fn it_passes_several_scalars_and_structs() {
    #[derive(Clone, Copy, Debug, PartialEq)]
    #[repr(C, align(16))]
    struct Wide([i64; 20]);
    let wide = || Member::structure(160, 16);
    let ty = RoutineType::new()
        .yields([I8, I64, F32])
        .receives([wide()])
        .returns([I8.into(), wide(), I8.into()])
        .throws([I8, F32]);
    let mut fixture = Fixture::new();
    fixture.define("shapes", Signature::routine(&[], &ty), |b| {
        let item = [b.iconst(I8, 1), b.iconst(I64, 2), b.f32const(3.5)];
        let first = b.yield_values(&item)[0];
        b.yield_values(&item);
        b.return_(&[item[0], first, item[0]]);
    });
    fixture.run(|code| {
        let shapes = code
            .routine::<(), (i8, i64, f32), Struct<Wide>, (i8, Struct<Wide>, i8), (u8, f32)>(
                "shapes",
            );
        let [zero, first, second] = [0, 1, 2].map(|n| Struct(Wide([n; 20])));
        let mut routine = shapes.call(());
        assert_eq!([zero, first].map(|sent| routine.send(sent)), [Yielded((1, 2, 3.5)); 2]);
        assert_eq!(routine.send(second), Returned((1, first, 1)));
        assert_eq!(shapes.call(()).throw((4, 0.5)), Threw((4, 0.5)));
    });
}

#[test]
fn a_step_of_a_running_routine_is_refused() {
    static HANDLE: AtomicPtr<u8> = AtomicPtr::new(std::ptr::null_mut());
    let mut fixture = Fixture::new();
    let ask =
        fixture.module.declare("ask", Linkage::Import, &Signature::function(&[], &[])).unwrap();
    let log = fixture.log.clone();
    fixture.host.function("ask", move || {
        // SAFETY: the routine is running on this thread, and this handle is not dropped.
        let mut own = std::mem::ManuallyDrop::new(unsafe {
            Numbers::from_raw(HANDLE.load(Ordering::Relaxed))
        });
        log.note(i64::from([own.send(0), own.throw(0), own.close(0)] == [Running; 3]));
    });
    fixture.recursive("itself", &numbers(), |b, _, n| {
        b.defer(ask, &[]);
        b.call(ask, &[]);
        let own = b.own_handle();
        let outcome = b.send(own, &numbers(), &[n]);
        let outcome = b.uextend(I64, outcome);
        b.yield_(outcome);
        b.return_(&[n]);
    });
    fixture.run(|code| {
        let mut itself = code.numbers("itself", 0i64);
        HANDLE.store(itself.as_raw(), Ordering::Relaxed);
        assert_eq!(itself.send(0), Yielded(Status::Running as i64));
        drop(itself);
        assert_eq!(code.log.take(), [1, 1]);
    });
}

#[test]
fn a_loop_over_one_allocates_nothing_and_keeps_no_frame() {
    let mut fixture = Fixture::new();
    let ty = RoutineType::new().yields([I64]);
    let range = fixture.recursive("range", &ty, |b, _, n| {
        count_to(b, n, |b, i| b.yield_(i));
        b.return_(&[]);
    });
    fixture.define("sum", Signature::function(&[I64], &[I64]), |b| {
        let (n, total, [round, exit]) =
            (b.param(0), b.declare_var("total", I64), [(); 2].map(|()| b.create_block()));
        let handle = b.call_must_elide(range, &[n])[0];
        b.own(handle, &ty);
        b.jump(round, &[]);
        b.switch_to_block(round);
        let (item, before) = (b.next_values(handle, &ty, exit)[0], b.use_var(total));
        let after = b.iadd(before, item);
        b.def_var(total, after);
        b.jump(round, &[]);
        b.switch_to_block(exit);
        let total = b.use_var(total);
        b.return_(&[total]);
    });
    let mut module = fixture.module.finish().unwrap();
    module.internalize(&["sum"]);
    let lowered = module.lower(&Options::default()).unwrap();
    let clif = lowered.clone().clif().unwrap();
    assert!(["call", "load", "store"].iter().all(|word| !clif.contains(word)), "{clif}");
    let jit = lowered.jit(&fixture.host).unwrap();
    // SAFETY: the code has no undefined behaviour.
    assert_eq!(unsafe { jit.function::<i64, i64>("sum") }.unwrap().call(5), 10);
}

#[test]
fn compiled_code_sees_each_outcome() {
    let mut fixture = Fixture::new();
    let (echo, note) = (fixture.echo(), fixture.note);
    fixture.define("drive", Signature::function(&[I64], &[]), |b| {
        let (n, ty) = (b.param(0), numbers());
        let show = |b: &mut FunctionBuilder, outcome| {
            let outcome = b.uextend(I64, outcome);
            b.call(note, &[outcome]);
        };
        let [first, second] = [(); 2].map(|()| {
            let handle = b.call(echo, &[n])[0];
            b.own(handle, &ty);
            handle
        });
        let status = b.status(first);
        show(b, status);
        for _ in 0..4 {
            let outcome = b.send(first, &ty, &[n]);
            show(b, outcome);
        }
        let outcome = b.poll(second, &ty);
        show(b, outcome);
        let (item, error) = (b.item_values(second, &ty), plus(b, n, 1));
        let outcome = b.throw_into(second, &ty, &[error]);
        show(b, outcome);
        for values in [item, b.result(first, &ty), b.error(second, &ty)] {
            b.call(note, &values);
        }
        b.return_(&[]);
    });
    fixture.run(|code| {
        let frames = frames_of(|| code.function::<i64, ()>("drive").call(40));
        assert_eq!(frames, if code.elides { 0 } else { 2 });
        let [unstarted, yielded, returned, finished, threw] =
            [Status::Unstarted, Status::Yielded, Status::Returned, Status::Finished, Status::Threw]
                .map(|it| it as i64);
        assert_eq!(
            code.log.take(),
            [unstarted, yielded, yielded, 99, returned, finished, yielded, 99, threw, 40, 40, 41]
        );
    });
}

#[test]
fn it_lives_in_the_hosts_storage_and_is_an_iterator() {
    let mut fixture = Fixture::new();
    fixture.recursive("failing", &numbers(), |b, _, n| {
        b.yield_(n);
        b.throw(&[n]);
    });
    fixture.run(|code| {
        let mut storage = [std::mem::MaybeUninit::uninit(); 256];
        let frames = frames_of(|| {
            let routine: Numbers = code.routine("failing").call_in(&mut storage, 3i64).unwrap();
            assert!(routine.into_iter().eq([Ok(3), Err(3)]));
        });
        assert_eq!(frames, 0);
    });
}

#[test]
fn the_frame_has_exactly_the_live_references() {
    let ty = RoutineType::new()
        .yields([I64])
        .returns([Member::reference(I64)])
        .throws([Member::reference(Ptr)]);
    let mut fixture = Fixture::new();
    let holder = fixture.define("holder", Signature::routine(&[I64, I64, I64], &ty), |b| {
        let [first, second, number] = [0, 1, 2].map(|position| b.param(position));
        [first, second].into_iter().for_each(|it| b.declare_reference(it));
        b.yield_(number);
        b.yield_(first);
        b.return_(&[second]);
    });
    fixture.define("outer", Signature::routine(&[I64, I64, I64], &ty), |b| {
        let args = [0, 1, 2].map(|position| b.param(position));
        args[..2].iter().for_each(|&it| b.declare_reference(it));
        let child = b.call(holder, &args)[0];
        let result = b.delegate(child, &ty);
        b.return_(&result);
    });
    fixture.run(|code| {
        for name in ["holder", "outer"] {
            let mut routine =
                code.routine::<_, i64, (), i64, *mut u8>(name).call((10i64, 20i64, 7i64));
            let moved = |routine: &mut Routine<_, _, _, _>| {
                let mut seen = Vec::new();
                // SAFETY: each place holds one of the numbers that stand for references.
                routine.visit_references(|place| seen.push(unsafe { place.replace(*place + 1) }));
                seen.sort_unstable();
                seen
            };
            assert_eq!(moved(&mut routine), [10, 20]);
            assert_eq!((routine.send(()), moved(&mut routine)), (Yielded(7), vec![11, 21]));
            assert_eq!((routine.send(()), moved(&mut routine)), (Yielded(12), vec![22]));
            assert_eq!((routine.send(()), moved(&mut routine)), (Returned(23), vec![23]));
        }
    });
}
