//! Each thing that is refused, by its message.

use cranelift_codegen::ir::{AbiParam, types};
use cranelift_module::Module;

use super::{Program, RANGE, assert_contains, function};

/// Each case is a preamble, the code of a function from `v0`, and a part of its error.
#[track_caller]
fn check(cases: &[(&str, &str, &str)]) {
    let mut failures = Vec::new();
    for (preamble, body, message) in cases {
        let text = format!(
            "function %f(i64) -> i64 {{\n{preamble}\nblock0(v0: i64):\n{body}\nreturn v0\n}}"
        );
        match Program::new().try_define(&(text + RANGE)) {
            Err(error)
                if error.message().starts_with("in `f`: ") && error.message().contains(message) => {
            }
            other => {
                failures.push(format!("`{message}`: {:?}", other.err().map(|it| it.to_string())))
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn what_cannot_pass_through() {
    let in_task = |body: &str| format!("call %coro_task()\n{body}");
    let catches = |table: &str| {
        in_task(&format!(
            "try_call %note(v0), sig0, block1, [{table}]\n block2:\n return v0\n block1:"
        ))
    };
    let handler_address = "jump block3\n block3:\n".to_owned()
        + &catches("default: block2").replace("call %coro_task()", "call %coro_resume(v0)")
        + "\n v1 = get_exception_handler_address.i64 block3, 0";
    check(&[
        ("", &in_task("v1 = load.i32x8 v0"), "the type `i32x8` is not supported"),
        ("", &in_task("v1 = load.f16x2 v0"), "the type `f16x2` is not supported"),
        ("", &in_task("v1 = load.f16x4 v0"), "the type `f16x4` is not supported"),
        (
            "gv0 = dyn_scale_target_const.i32x4\n dt0 = i32x4*gv0",
            &in_task("v1 = iconst.i32 0\n v2 = splat.dt0 v1"),
            "the type `i32x4xN` is not supported",
        ),
        (
            "gv0 = symbol %limit\n stack_limit = gv0",
            &in_task(""),
            "a `stack_limit` is not supported",
        ),
        ("", &in_task("<1> call %note(v0)"), "a debug tag is not supported"),
        ("ss0 = explicit_slot 8, key = 1", &in_task(""), "a slot with a key is not supported"),
        (
            "fn0 = colocated patchable %hook() preserve_all",
            &in_task("call fn0()"),
            "a patchable call is not supported",
        ),
        ("sig0 = (i64)", &handler_address, "`get_exception_handler_address` is not supported"),
        ("sig0 = (i64)", &catches("context v0, tag1: block2"), "a `context` in an exception table"),
        ("", &in_task("v1 = iconst.i32 0\n v2 = load.i64 v1"), "Cranelift's verifier refuses"),
    ]);
}

#[test]
fn what_cranelifts_verifier_overlooks() {
    let marked = |body: &str| format!("call %coro_resume(v0)\n{body}");
    check(&[
        ("", &marked("call %note(v0), stack_map=[i64 @ ss3+0]"), "names `ss3`, which is no slot"),
        ("fn0 = %g(i64 sret) -> i64", &marked("v1 = call fn0(v0)"), "both `sret` and results"),
        ("fn0 = %g(i64 sarg(3))", &marked("call fn0(v0)"), "no multiple of 8"),
    ]);
}

#[test]
fn a_marker_out_of_place() {
    let once = "a function is made a coroutine once, in its first block";
    check(&[
        ("", "call %coro_yield(v0)", "`%coro_yield` can stand only after the marker"),
        (
            "",
            "call %coro_suspend()\n call %coro_task()",
            "`%coro_suspend` can stand only after the marker",
        ),
        ("", "v1 = call %coro_own_handle()", "`%coro_own_handle` can stand only after the marker"),
        ("", "v1 = call %coro_await(v0)", "`%coro_await` can stand only after the marker"),
        ("", "call %coro_task()\n call %coro_task()", once),
        ("", "jump block1\n block1:\n call %coro_task()", once),
        ("", "call %coro_task()\n call %coro_yield(v0)", "`yield` can stand only in a generator"),
        (
            "",
            "v1 = call %coro_generator()\n v2 = call %coro_await(v0)",
            "`await` can stand only in a task",
        ),
        ("", "v1 = func_addr.i64 %coro_resume", "`%coro_resume` can only be called"),
        (
            "fn0 = %coro_yeild(i64)",
            "call %coro_task()\n call fn0(v0)",
            "there is no marker `%coro_yeild`",
        ),
        (
            "sig0 = (i64)",
            "try_call %coro_resume(v0), sig0, block1, [default: block1]\n block1:",
            "needs a function that throws an exception on",
        ),
    ]);
}

#[test]
fn a_marker_with_the_wrong_operands() {
    check(&[
        (
            "fn0 = %coro_resume(i64, i64)",
            "call fn0(v0, v0)",
            "has the signature `%coro_resume(i64)`",
        ),
        (
            "fn0 = %coro_generator() -> f64",
            "v1 = call fn0()\n call %coro_yield(v0)",
            "needs `f64` where it has `i64`",
        ),
        (
            "fn0 = %coro_item(i64) -> i32",
            "v1 = call %range(v0)\n v2 = call fn0(v1)",
            "does not suit `range`, which is a `generator(i64)`",
        ),
        (
            "",
            "call %coro_task()\n v1 = call %range(v0)\n v2 = call %coro_await(v1)",
            "this `await` does not suit",
        ),
        (
            "fn0 = %coro_coroutine(i64)",
            "call fn0(v0)",
            "a promise is the `stack_addr` of the start of a slot",
        ),
        (
            "",
            "v1 = ireduce.i32 v0\n v2 = call %coro_promise(v0, v1)",
            "a promise's alignment is an `iconst`",
        ),
        ("", "v1 = iconst.i32 3\n v2 = call %coro_promise(v0, v1)", "power of two"),
        ("", "call %coro_must_elide(v0)", "`must_elide` takes the very value that a `call` gave"),
        (
            "fn0 = %range(i64) -> i32",
            "v1 = call fn0(v0)",
            "the coroutine `range` is called as `(i64) -> i32",
        ),
    ]);
}

#[test]
fn a_cleanup_that_is_misused() {
    let deferred = "v1 = call %coro_defer_destroy(v0)";
    check(&[
        ("", "v1 = call %coro_defer(v0, v0)", "`defer` takes a function's `func_addr`"),
        (
            "fn0 = %coro_defer(i64) -> i32",
            "v1 = func_addr.i64 %note\n v2 = call fn0(v1)",
            "`defer` is given other arguments",
        ),
        (
            "",
            "v1 = func_addr.i64 %range\n v2 = call %coro_defer(v1, v0)",
            "`defer` would never run the generator",
        ),
        (
            "",
            "v1 = iconst.i32 0\n call %coro_run_cleanup(v1)",
            "takes the very value that a `defer` gave",
        ),
        (
            "",
            &format!("{deferred}\n call %coro_run_cleanup(v1)\n call %coro_run_cleanup(v1)"),
            "not pending here",
        ),
        (
            "",
            &format!(
                "{deferred}\n jump block1\n block1:\n call %coro_run_cleanup(v1)\n brif v0, block1, block2\n block2:"
            ),
            "goes back into a loop after a cleanup from outside it has run",
        ),
    ]);
}

#[test]
fn a_signature_that_does_not_suit() {
    for (text, message) in [
        (
            "(i64 sret) {\n block0(v0: i64):\n call %coro_task()\n return",
            "an `sret` parameter of a coroutine",
        ),
        (
            "(i64) -> i64, i64 {\n block0(v0: i64):\n call %coro_task()\n return v0, v0",
            "a task has at most one result",
        ),
        (
            "(i64) tail {\n fn0 = %coro_resume(i64) tail\n block0(v0: i64):\n return_call fn0(v0)",
            "cannot be a tail call",
        ),
        ("(i64) {\n fn0 = %coro_resume(i64)", "it has no blocks"),
    ] {
        assert_contains(
            Program::new().try_define(&format!("function %f{text}\n}}")).unwrap_err(),
            message,
        );
    }
}

#[test]
fn a_coroutine_is_declared_as_giving_its_handle() {
    let mut program = Program::new();
    let (_, body) = program.parse(RANGE).remove(0);
    let id = program.import("other", "(i64)");
    program.coroutines.add(id, body);
    let error = program.try_define("").unwrap_err();
    assert_contains(
        &error,
        "`other` is declared as `(i64) system_v`, but has to be `(i64) -> i64 system_v`",
    );
    assert_eq!(error.help(), Some("a call of a coroutine gives its handle"));
}

#[test]
fn a_callee_has_to_be_declared() {
    let (mut program, mut other) = (Program::new(), Program::new());
    let (_, body) =
        other.parse(&function("f", "call %coro_task()\n call %note(v0)\n return v0")).remove(0);
    let mut signature = program.module.make_signature();
    signature.params.push(AbiParam::new(types::I64));
    signature.returns.push(AbiParam::new(types::I64));
    program.coroutines.add(program.module.declare_anonymous_function(&signature).unwrap(), body);
    assert_contains(program.try_define("").unwrap_err(), "the module does not declare `u0:1`");
}

#[test]
fn a_misspelt_marker_is_named_even_if_it_is_the_only_one() {
    check(&[("fn0 = %coro_yeild(i64)", "call fn0(v0)", "there is no marker `%coro_yeild`")]);
}
