//! The host's closures, futures and allocator in the user's own module.

use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use coroc::runtime::allocations;
use coroc::{Host, Task};
use cranelift_module::{Linkage, Module};

use super::{Program, RANGE, assert_contains, forward, function, notes, sum};

const AWAITS_LATER: &str =
    "call %coro_task()\n v1 = call %later(v0)\n v2 = call %coro_await(v1)\n return v2";

fn doubling() -> Host {
    let mut host = Host::new();
    host.function("double", |n: i64| 2 * n);
    host
}

fn hosted(host: &Host) -> Program {
    let mut program = Program::new();
    program.coroutines.host(host);
    program
}

#[test]
fn a_closure_takes_each_kind_of_scalar() {
    let (mut host, offset) = (Host::new(), 1000.0);
    host.function("mix", move |flag: bool, small: i8, real: f32, wide: u64| {
        f64::from(u8::from(flag)) + f64::from(small) + f64::from(real) + wide as f64 + offset
    });
    let mut program = hosted(&host);
    drop(host);
    program.import("mix", "(i8, i8, f32, i64) -> f64");
    let body = "
        v1 = iconst.i8 2
        v2 = iconst.i8 -20
        v3 = f32const 0x1.0p3
        v4 = call %mix(v1, v2, v3, v0)
        v5 = fcvt_to_sint.i64 v4
        return v5";
    program.define(&function("main", body));
    assert_eq!(program.call("main", 300), 1 - 20 + 8 + 300 + 1000);
}

#[test]
fn a_future_is_awaited_and_is_dropped_with_its_task() {
    let (mut host, token) = (Host::new(), Arc::new(()));
    let weak = Arc::downgrade(&token);
    host.task("later", move |n: i64| {
        let (held, mut is_ready) = (weak.upgrade(), false);
        std::future::poll_fn(move |_| match std::mem::replace(&mut is_ready, held.is_some()) {
            true => Poll::Ready(n + 1),
            false => Poll::Pending,
        })
    });
    let mut program = hosted(&host);
    program.import("later", "(i64) -> i64");
    program.define(&function("main", AWAITS_LATER));
    let mut context = Context::from_waker(Waker::noop());
    for finishes in [true, false] {
        // SAFETY: it is a task that gives an `i64`, and the code is never freed.
        let mut task =
            Box::pin(unsafe { Task::<i64>::from_raw(program.call("main", 4) as *mut u8) });
        assert!(task.as_mut().poll(&mut context).is_pending());
        assert_eq!(Arc::strong_count(&token), 2);
        if finishes {
            assert_eq!(task.as_mut().poll(&mut context), Poll::Ready(5));
        }
        drop(task);
        assert_eq!(Arc::strong_count(&token), 1);
    }
    assert_eq!(allocations().allocated, allocations().freed);
}

#[test]
fn a_closure_is_defined_by_the_first_batch_after_its_declaration() {
    let host = doubling();
    let mut program = hosted(&host);
    program.define(RANGE);
    program.import("double", "(i64) -> i64");
    for name in ["first", "second"] {
        program.coroutines.host(&host);
        program.define(&forward(name, "double"));
        assert_eq!(program.call(name, 4), 8);
    }
}

#[test]
fn a_closure_outlasts_a_batch_that_fails() {
    for bad in ["call %coro_suspend()\n return v0", "v1 = iconst.i32 0\n return v1"] {
        let mut program = hosted(&doubling());
        program.import("double", "(i64) -> i64");
        program.try_define(&function("main", bad)).unwrap_err();
        program.define(&forward("main", "double"));
        assert_eq!(program.call("main", 4), 8);
    }
}

#[test]
fn a_panic_in_a_closure_stops_the_process() {
    let output = crate::in_own_process(|| {
        let mut host = Host::new();
        host.function("fail", |_: i64| -> i64 { panic!("in the closure") });
        let mut program = hosted(&host);
        program.import("fail", "(i64) -> i64");
        program.define(&forward("main", "fail"));
        program.call("main", 0);
    });
    assert_eq!(output.status.signal(), Some(libc::SIGABRT), "{output:?}");
    assert_contains(String::from_utf8_lossy(&output.stderr), "in the closure");
}

#[test]
fn another_signature_is_refused() {
    for signature in
        ["(i32) -> i64", "(i64)", "(i64, i64) -> i64", "(i64) -> f64", "(i64 vmctx) -> i64"]
    {
        let mut program = hosted(&doubling());
        program.import("double", signature);
        let expected =
            format!("`double` is `{signature} system_v` in the module, but `(i64) -> i64` in Rust");
        assert_eq!(program.try_define("").unwrap_err().message(), expected);
    }
}

#[test]
fn a_mismatch_stops_only_the_later_batches_that_use_it() {
    let mut program = hosted(&doubling());
    program.import("double", "(i64)");
    let misuse = function("misuse", "call %double(v0)\n return v0");
    for _ in 0..2 {
        assert_contains(program.try_define(&misuse).unwrap_err(), "in Rust");
    }
    program.define(&(sum("main", "range") + RANGE));
    assert_eq!(program.call("main", 5), 10);
}

#[test]
fn a_name_of_the_hosts_has_to_be_an_imported_function() {
    let error = hosted(&doubling()).try_define(&function("double", "return v0")).unwrap_err();
    assert_eq!(error.message(), "`double` is the host's, so the module has to import it");

    let mut program = hosted(&doubling());
    program.module.declare_data("double", Linkage::Import, false, false).unwrap();
    let error = program.try_define("").unwrap_err();
    assert_eq!(error.message(), "`double` is data in the module, but a function in Rust");
}

#[test]
fn a_future_is_awaited_as_its_own_type() {
    let mut host = Host::new();
    host.task("later", |n: i64| async move { n as f64 });
    let mut program = hosted(&host);
    program.import("later", "(i64) -> i64");
    let error = program.try_define(&function("main", AWAITS_LATER)).unwrap_err();
    assert_contains(error, "which is a `task(f64)`");
}

#[test]
fn an_object_cannot_call_a_closure() {
    for (triple, is_pic) in [("x86_64-unknown-linux-gnu", "true"), ("x86_64-apple-darwin", "false")]
    {
        let mut program = Program::object(triple, &[("is_pic", is_pic)]);
        program.coroutines.host(&doubling());
        program.import("double", "(i64) -> i64");
        assert_contains(program.try_define("").unwrap_err(), "only a JIT can call");
    }
}

#[test]
fn the_host_may_replace_the_allocator() {
    let mut host = Host::new();
    let layout = |size, align| std::alloc::Layout::from_size_align(size, align).unwrap();
    // SAFETY: no frame is empty.
    host.function("coro_alloc", move |size: usize, align: usize| unsafe {
        std::alloc::alloc(layout(size, align))
    });
    host.function("coro_free", move |frame: *mut u8, size: usize, align: usize| {
        super::program::note(1);
        // SAFETY: the closure above gave it, for the same layout.
        unsafe { std::alloc::dealloc(frame, layout(size, align)) }
    });
    let mut program = Program::with(&super::program::modes()[1], &[]);
    program.coroutines.host(&host);
    program.define(&(sum("main", "range") + RANGE));
    program.define(&sum("later", "range"));
    assert_eq!([program.count("main", 5), program.count("later", 5)], [(10, 0); 2]);
    assert_eq!(notes(), [1, 1]);
}

#[test]
fn the_module_may_define_the_allocator() {
    let allocator = "
    function %coro_alloc(i64, i64) -> i64 {
        fn0 = %aligned_alloc(i64, i64) -> i64
    block0(v0: i64, v1: i64):
        v2 = iconst.i64 1
        call %note(v2)
        v3 = call fn0(v1, v0)
        return v3
    }
    function %coro_free(i64, i64, i64) {
        fn0 = %free(i64)
    block0(v0: i64, v1: i64, v2: i64):
        v3 = iconst.i64 2
        call %note(v3)
        call fn0(v0)
        return
    }";
    let mut program = Program::with(&super::program::modes()[1], &[]);
    program.define(&(sum("main", "range") + RANGE + allocator));
    assert_eq!((program.count("main", 5), notes()), ((10, 0), vec![1, 2]));
}
