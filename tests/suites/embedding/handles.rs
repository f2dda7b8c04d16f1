//! Generators as iterators, tasks as futures, and the checks at look-up.

use std::mem::MaybeUninit;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use coroc::builder::Type::{F64, I8, I64, Ptr};
use coroc::builder::{Linkage, Signature};
use coroc::{Host, Module, Options};

use crate::{Fixture, defer_note, frames_of, poll, when};

/// Defines `outer(n)`, which awaits `inner(n)` twice and adds the results. That awaits `pause(n)` and gives `n`.
pub fn nested_tasks() -> Fixture {
    let mut fixture = Fixture::new();
    let (note, pause, signature) =
        (fixture.note, fixture.pause, Signature::task(&[I64], Some(I64)));
    let inner = fixture.define("inner", signature.clone(), |b| {
        let n = b.param(0);
        defer_note(b, note, 200);
        b.await_(pause, &[n]);
        b.return_(&[n]);
    });
    fixture.define("outer", signature, |b| {
        let n = b.param(0);
        defer_note(b, note, 100);
        let [first, second] = [(); 2].map(|()| b.await_(inner, &[n]).unwrap());
        let sum = b.iadd(first, second);
        b.return_(&[sum]);
    });
    fixture
}

#[test]
fn a_generator_is_lazy_and_fused() {
    let mut fixture = Fixture::new();
    fixture.range();
    fixture.run(|code| {
        let mut numbers = code.generator::<i64, i64>("range").call(2);
        assert!(!numbers.is_done());
        assert_eq!([(); 4].map(|()| numbers.next()), [Some(0), Some(1), None, None]);
        assert!(numbers.is_done());
    });
}

#[test]
fn narrow_and_float_values_come_out_whole() {
    let mut fixture = Fixture::new();
    fixture.define("float", Signature::generator(&[F64], F64), |b| {
        let value = b.param(0);
        b.yield_(value);
        b.return_(&[]);
    });
    fixture.define("byte", Signature::task(&[I8], Some(I8)), |b| {
        let value = b.param(0);
        b.return_(&[value]);
    });
    fixture.run(|code| {
        assert!(code.generator::<f64, f64>("float").call(0.25).eq([0.25]));
        assert_eq!(poll(&mut code.task::<i8, i8>("byte").call(-3)), Poll::Ready(-3));
    });
}

#[test]
fn each_poll_hands_its_own_waker_to_the_hosts_future() {
    #[derive(Default)]
    struct Counter(AtomicUsize);
    impl Wake for Counter {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Ordering::Relaxed);
        }
    }
    nested_tasks().run(|code| {
        let mut task = code.task::<i64, i64>("outer").call(21);
        let polls = [(); 3].map(|()| {
            let counter = Arc::new(Counter::default());
            let waker = Waker::from(counter.clone());
            let state = Pin::new(&mut task).poll(&mut Context::from_waker(&waker));
            (state, counter.0.load(Ordering::Relaxed))
        });
        assert_eq!(polls, [(Poll::Pending, 1), (Poll::Pending, 1), (Poll::Ready(42), 0)]);
        assert_eq!(code.log.take(), [21, 200, 21, 200, 100]);
    });
}

#[test]
fn dropping_a_task_cancels_all_that_it_awaits() {
    nested_tasks().run(|code| {
        let mut storage = [MaybeUninit::uninit(); 512];
        let frames = frames_of(|| {
            let mut task = code.task::<i64, i64>("outer").call_in(&mut storage, 1).unwrap();
            assert_eq!(poll(&mut task), Poll::Pending);
        });
        assert_eq!(code.log.take(), [200, 100]);
        // The host's future is on the heap in any case.
        assert_eq!(frames, if code.elides { 1 } else { 2 });
    });
}

#[test]
fn a_task_may_move_between_threads() {
    nested_tasks().run(|code| {
        let mut task = code.task::<i64, i64>("outer").call(1);
        let polls = [(); 3]
            .map(|()| std::thread::scope(|scope| scope.spawn(|| poll(&mut task)).join().unwrap()));
        assert_eq!(polls, [Poll::Pending, Poll::Pending, Poll::Ready(2)]);
    });
}

/// These traits follow from the inner crates' types, so a change there could take them away unnoticed.
#[test]
fn the_public_types_cross_threads() {
    fn check<T: Send + Sync + Unpin + 'static>() {}
    check::<(Module, coroc::Lowered, coroc::Jit, coroc::Object, coroc::Report, coroc::Error)>();
    check::<(Host, Options, coroc::builder::ModuleBuilder, Signature)>();
    check::<(coroc::Generator<'static, i64>, coroc::Task<'static, i64>)>();
    check::<(coroc::Function<'static, (), ()>, coroc::GeneratorFn<'static, (), i64>)>();
}

#[test]
fn an_exported_recursive_task_allocates_by_its_depth() {
    let mut fixture = Fixture::new();
    let (pause, signature) = (fixture.pause, Signature::task(&[I64], Some(I64)));
    let sum = fixture.module.declare("sum", Linkage::Export, &signature).unwrap();
    fixture.define("sum", signature, |b| {
        let (n, one) = (b.param(0), b.iconst(I64, 1));
        when(b, n, 0, |b| {
            b.await_(pause, &[n]);
            b.return_(&[n]);
        });
        let less = b.isub(n, one);
        let rest = b.await_(sum, &[less]).unwrap();
        let total = b.iadd(n, rest);
        b.return_(&[total]);
    });
    fixture.run(|code| {
        let sum = code.task::<i64, i64>("sum");
        // The storage is not zero, so a link that the entry failed to clear would be followed.
        let mut storage = [MaybeUninit::new(0xa5); 512];
        for is_in_storage in [false, true] {
            let allocations = frames_of(|| {
                let mut task = match is_in_storage {
                    true => sum.call_in(&mut storage, 1000).unwrap(),
                    false => sum.call(1000),
                };
                let polls = [(); 2].map(|()| poll(&mut task));
                assert_eq!(polls, [Poll::Pending, Poll::Ready(500_500)]);
            });
            assert_eq!(allocations <= 10, code.elides, "{allocations} allocations");
        }
    });
}

#[test]
fn a_frame_stays_inside_the_hosts_storage_at_any_alignment() {
    let mut fixture = Fixture::new();
    fixture.range();
    fixture.run(|code| {
        const UNTOUCHED: u8 = 0xa5;
        let range = code.generator::<i64, i64>("range");
        let frame = range.frame_layout().unwrap();
        let mut memory = [MaybeUninit::new(UNTOUCHED); 256];
        let aligned = memory.as_ptr().align_offset(frame.align());
        assert!(range.call_in(&mut memory[aligned..][..frame.size() - 1], 3).is_err());
        assert!(range.call_in(&mut memory[aligned + 1..][..frame.size()], 3).is_err());
        assert!(range.call_in(&mut [], 3).is_err());
        for start in 0..frame.align() {
            let (storage, after) = memory[start..].split_at_mut(frame.size() + frame.align() - 1);
            assert_eq!(frames_of(|| assert!(range.call_in(storage, 3).unwrap().eq(0..3))), 0);
            // SAFETY: these bytes were initialised, and were given to nobody.
            assert!(after.iter().all(|byte| unsafe { byte.assume_init() } == UNTOUCHED));
        }
    });
}

#[test]
fn a_look_up_checks_the_signature() {
    let mut fixture = nested_tasks();
    fixture.range();
    fixture.define("plain", Signature::function(&[], &[Ptr]), |b| b.trap());
    let jit = fixture.module.finish().unwrap().jit(&Options::default(), &fixture.host).unwrap();
    // SAFETY: nothing is called.
    let errors = unsafe {
        [
            jit.generator::<i32, i64>("range").err(),
            jit.generator::<i64, f64>("range").err(),
            jit.generator::<i64, i64>("outer").err(),
            jit.task::<i64, ()>("outer").err(),
            jit.generator::<(), i64>("plain").err(),
            jit.function::<(), ()>("plain").err(),
            jit.function::<i64, ()>("note").err(),
            jit.function::<i64, *mut u8>("range").err(),
        ]
    };
    expect_test::expect![[r#"
        Some(`range` is `(i64) generator(i64)` in the module, but `(i32) generator(i64)` in Rust)
        Some(`range` is `(i64) generator(i64)` in the module, but `(i64) generator(f64)` in Rust)
        Some(`outer` is `(i64) task(i64)` in the module, but `(i64) generator(i64)` in Rust)
        Some(`outer` is `(i64) task(i64)` in the module, but `(i64) task()` in Rust)
        Some(`plain` is `() -> ptr` in the module, but `() generator(i64)` in Rust)
        Some(`plain` is `() -> ptr` in the module, but `()` in Rust)
        Some(the module exports no function `note`)
        None
    "#]]
    .assert_eq(&errors.map(|error| format!("{error:?}\n")).concat());
}

#[test]
fn a_host_function_must_match_its_declaration() {
    let error = |declaration: &str, host: &Host| {
        let module = Module::parse(&format!("{declaration}\nglobal @user = @f"), "f.coro").unwrap();
        format!("{}\n", module.jit(&Options::default(), host).unwrap_err())
    };
    let (mut function, mut task) = (Host::new(), Host::new());
    function.function("f", |n: i64| n);
    task.task("f", || async { 1_i64 });
    let errors = [
        error("fn @f(i32) -> i64", &function),
        error("fn @f(i64, ...) -> i64", &function),
        error("global @f size 8", &function),
        error("fn @f() -> ptr task(f64)", &task),
    ];
    expect_test::expect![[r#"
        f.coro:1:4: `f` is `(i32) -> i64` in the module, but `(i64) -> i64` in Rust
        f.coro:1:4: `f` is variadic or passes an aggregate, so it has no Rust type
          help: use `Jit::address` or `Host::symbol`
        f.coro:1:8: `f` is a global, but a function in Rust
        f.coro:1:4: `f` is `() task(f64)` in the module, but `() task(i64)` in Rust
    "#]]
    .assert_eq(&errors.concat());
}
