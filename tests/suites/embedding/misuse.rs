//! Misuse of the builder gives an error that names the function, the instruction and the place.

use coroc::builder::Type::{F64, I32, I64, Ptr};
use coroc::builder::{Func, FunctionBuilder, Linkage, ModuleBuilder, Signature, Suspend, Value};

use crate::{Fixture, defer_note};

/// What a case may use: an `I64` parameter and some functions.
struct Given {
    n: Value,
    note: Func,
    pause: Func,
    range: Func,
}

#[track_caller]
fn check(signature: &Signature, expected: &str, misuse: impl FnOnce(&mut FunctionBuilder, Given)) {
    let mut fixture = Fixture::new();
    let range = fixture.range();
    let function = fixture.module.declare("f", Linkage::Export, signature).unwrap();
    let mut b = fixture.module.define(function);
    let given = Given { n: b.param(0), note: fixture.note, pause: fixture.pause, range };
    misuse(&mut b, given);
    if !b.is_terminated() {
        b.trap();
    }
    let error = b.finish().unwrap_err();
    assert_eq!(error.message(), format!("in `@f`: {expected}"));
    assert!(error.location().unwrap().file.contains("suites/embedding"), "{error}");
    assert!(fixture.module.finish().is_err(), "the function has no body");
}

#[test]
fn types() {
    let f = &Signature::function(&[I64], &[]);
    check(f, "`fadd` works on a float, not `i64`", |b, it| _ = b.fadd(it.n, it.n));
    check(f, "`load` needs `ptr` where it has `i64`", |b, it| _ = b.load(I64, it.n, 0));
    check(f, "`zext` cannot turn `i64` into `i32`", |b, it| _ = b.uextend(I32, it.n));
    check(f, "`iconst` cannot make `f64`", |b, _| _ = b.iconst(F64, 1));
    check(f, "`call` gives () to `@note`, which takes (i64)", |b, it| _ = b.call(it.note, &[]));
    check(f, "`return` takes 0 operands, not 1", |b, it| b.return_(&[it.n]));
    check(f, "`sqrt` takes 1 operand, not 0", |b, _| _ = b.intrinsic("sqrt", &[])[0]);
    check(f, "there is no intrinsic `frob`", |b, _| _ = b.intrinsic("frob", &[])[0]);
    check(f, "there is no parameter 1", |b, _| _ = b.param(1));
    check(f, "`def_var` gives `i64` to `x`, which holds `ptr`", |b, it| {
        let variable = b.declare_var("x", Ptr);
        b.def_var(variable, it.n);
    });
}

#[test]
fn blocks() {
    let f = &Signature::function(&[I64], &[]);
    check(f, "`add` follows the end of its block", |b, it| {
        b.return_(&[]);
        b.iadd(it.n, it.n);
    });
    check(f, "`switch_to_block` leaves a block that has no terminator", |b, it| {
        b.iadd(it.n, it.n);
        let next = b.create_block();
        b.switch_to_block(next);
    });
    check(f, "`switch_to_block` names a block that is already filled", |b, _| {
        let next = b.create_block();
        b.jump(next, &[]);
        b.switch_to_block(next);
        b.return_(&[]);
        b.switch_to_block(next);
    });
    check(f, "`jump` leads to a block that is empty or removed", |b, _| {
        let empty = b.create_block();
        b.jump(empty, &[]);
    });
    check(f, "`jump` passes 0 arguments to a block that takes 1", |b, _| {
        let next = b.create_block();
        b.jump(next, &[]);
        b.append_block_param(next, I64);
        b.switch_to_block(next);
    });
    check(f, "`add` uses a value, which is not defined on every path to here", |b, it| {
        let mut sum = it.n;
        crate::when(b, it.n, 0, |b| sum = b.iadd(sum, sum));
        b.iadd(sum, sum);
    });
}

#[test]
fn coroutines() {
    let function = &Signature::function(&[I64], &[]);
    let generator = &Signature::generator(&[I64], F64);
    let task = &Signature::task(&[I64], Some(I32));
    let raw = &Signature::raw_coroutine(&[I64], &[]);
    check(task, "`yield` can stand only in a generator", |b, it| b.yield_(it.n));
    check(generator, "`yield` needs `f64` where it has `i64`", |b, it| b.yield_(it.n));
    check(generator, "`return` takes no value here", |b, it| b.return_(&[it.n]));
    check(task, "`return` takes this task's one result", |b, _| b.return_(&[]));
    check(task, "`return` needs `i32` where it has `i64`", |b, it| b.return_(&[it.n]));
    check(function, "`await` can stand only in a task, or a routine that is `async`", |b, it| {
        _ = b.await_(it.pause, &[it.n])
    });
    check(task, "`await` is given a function that is no task", |b, it| _ = b.await_(it.range, &[]));
    check(function, "`suspend` can stand only in a coroutine", |b, _| b.suspend(Suspend::new()));
    check(raw, "a raw `suspend` needs `on_destroy` and `on_suspended`", |b, _| {
        b.suspend(Suspend::new())
    });
    check(raw, "`defer` cannot stand in a raw coroutine", |b, it| _ = b.defer(it.note, &[it.n]));
    check(task, "only a raw coroutine writes its own `coro.end`", |b, _| {
        _ = b.intrinsic("coro.end", &[])
    });
    check(function, "this `next` does not suit `@range`, which is a `generator(i64)`", |b, it| {
        let (handle, done) = (b.call(it.range, &[it.n])[0], b.create_block());
        b.next(handle, F64, done);
    });
}

#[test]
fn cleanups() {
    let f = &Signature::function(&[I64], &[]);
    check(f, "`run_cleanup` names a cleanup that is not pending here", |b, it| {
        let cleanup = defer_note(b, it.note, 1);
        b.run_cleanup(cleanup);
        b.run_cleanup(cleanup);
    });
    check(f, "this goes back into a loop after a cleanup from outside it has run", |b, it| {
        let cleanup = defer_note(b, it.note, 1);
        crate::count_to(b, it.n, |b, _| b.run_cleanup(cleanup));
    });
}

#[test]
fn things_of_another_builder() {
    let f = &Signature::function(&[I64], &[]);
    let mut other = Fixture::new();
    let mut strays = None;
    let function = other.define("other", f.clone(), |b| {
        strays = Some((b.param(0), b.create_block(), b.declare_var("x", I64)));
        b.return_(&[]);
    });
    let (value, block, variable) = strays.unwrap();
    check(f, "this uses a value of another function", |b, it| _ = b.iadd(it.n, value));
    check(f, "this uses a block of another function", |b, _| b.jump(block, &[]));
    check(f, "this uses a variable of another function", |b, _| _ = b.use_var(variable));
    check(f, "this uses a function or data of another module", |b, _| _ = b.call(function, &[]));
    let error = ModuleBuilder::new().define(function).finish().unwrap_err();
    assert_eq!(error.message(), "`define` is given a function of another module");
}

#[test]
fn declarations() {
    let (mut fixture, plain) = (Fixture::new(), Signature::function(&[], &[]));
    let twice = fixture.define("twice", plain.clone(), |b| b.return_(&[]));
    let module = &mut fixture.module;
    let mut again = module.define(twice);
    again.return_(&[]);
    let errors = [
        again.finish().unwrap_err(),
        module.define(fixture.note).finish().unwrap_err(),
        module.declare("note", Linkage::Import, &plain).unwrap_err(),
        module.declare("coro_alloc", Linkage::Import, &plain).unwrap_err(),
        module.constant("twice", &[]).unwrap_err(),
    ];
    module.declare("missing", Linkage::Local, &plain).unwrap();
    let errors = errors.into_iter().chain(fixture.module.finish().err());
    let messages: String = errors.map(|error| format!("{}\n", error.message())).collect();
    expect_test::expect![[r#"
        in `@twice`: it is defined twice
        `@note` is imported, so it has no body here
        `@note` is already declared as something else
        `@coro_alloc` is the runtime's, and is not declared so
        `@twice` is already declared as something else
        `@missing` is declared but never defined
    "#]]
    .assert_eq(&messages);
}

#[test]
fn the_place_is_the_line_of_rust_or_the_one_that_was_set() {
    for own in [None, Some(("main.toy", 12))] {
        let mut module = ModuleBuilder::new();
        let function = module.declare("f", Linkage::Export, &Signature::function(&[I64], &[]));
        let mut b = module.define(function.unwrap());
        own.into_iter().for_each(|(file, line)| b.set_location(file, line, 1));
        let n = b.param(0);
        let (_, line) = (b.fadd(n, n), line!());
        b.return_(&[]);
        let place = b.finish().unwrap_err().location().unwrap().clone();
        assert_eq!((&*place.file, place.line), own.unwrap_or((file!(), line)));
    }
}

#[test]
fn a_deferred_generator_or_task() {
    let f = &Signature::task(&[I64], None);
    check(f, "`defer` would never run `@pause`, which is a `task()`", |b, it| {
        b.defer(it.pause, &[it.n]);
    });
    check(f, "`defer` would never run `@range`, which is a `generator(i64)`", |b, it| {
        b.defer(it.range, &[it.n]);
    });
}
