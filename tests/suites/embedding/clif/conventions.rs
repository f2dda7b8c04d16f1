//! Calling conventions, tail calls and the values that cross a suspend.

use super::program::modes;
use super::{Program, RANGE, forward, run, sum};

#[test]
fn a_coroutine_its_caller_and_its_callee_may_have_any_convention() {
    let mut conventions = vec!["fast", "tail", "system_v", "winch"];
    conventions.push(if cfg!(target_arch = "x86_64") {
        "windows_fastcall"
    } else {
        "apple_aarch64"
    });
    // More arguments than any convention has registers for.
    let (types, values) = (["i64"; 10].join(", "), ["v0"; 10].join(", "));
    let params: Vec<_> = (10..20).map(|n| format!("v{n}: i64")).collect();
    let params = params.join(", ");
    for convention in conventions {
        let text = format!(
            "
        function %last({types}, f64) -> i64 {convention} {{
        block0({params}, v20: f64):
            v1 = fcvt_to_sint.i64 v20
            v2 = iadd v1, v19
            return v2
        }}
        function %source({types}, f64) {convention} {{
        block0({params}, v20: f64):
            v1 = call %coro_generator()
            call %coro_yield(v10)
            v0 = iadd v18, v19
            v2 = call %last({values}, v20)
            call %coro_yield(v2)
            return
        }}
        function %make(i64) -> i64 {convention} {{
        block0(v0: i64):
            v1 = f64const 0x1.0p8
            v2 = call %source({values}, v1)
            return v2
        }}"
        );
        assert_eq!(run(&(sum("main", "make") + &text), 3).0, 3 + 6 + 256, "{convention}");
    }
}

#[test]
fn a_function_that_preserves_all_registers_may_drive_a_generator() {
    let text = "
    function %drive(i64) preserve_all {
    block0(v0: i64):
        v1 = call %total(v0)
        v2 = call %range(v0)
        call %coro_destroy(v2)
        call %note(v1)
        return
    }
    function %main(i64) -> i64 {
    block0(v0: i64):
        call %drive(v0)
        return v0
    }";
    assert_eq!(run(&(sum("total", "range") + RANGE + text), 5), (5, vec![10]));
}

#[test]
#[cfg(target_arch = "x86_64")] // Cranelift has no struct arguments on AArch64.
fn parameters_keep_their_purposes() {
    let text = "
    function %source(i64 vmctx, i8 sext, i64 sarg(16)) {
    block0(v0: i64, v1: i8, v2: i64):
        v3 = call %coro_generator()
        call %coro_yield(v0)
        v4 = sextend.i64 v1
        call %coro_yield(v4)
        v5 = load.i64 v2+8
        call %coro_yield(v5)
        return
    }
    function %fill(i64 sret, i64) {
    block0(v0: i64, v1: i64):
        v2 = call %range(v1)
        call %coro_destroy(v2)
        store v1, v0+8
        return
    }
    function %make(i64) -> i64 {
        ss0 = explicit_slot 16
    block0(v0: i64):
        v1 = stack_addr.i64 ss0
        call %fill(v1, v0)
        v2 = iconst.i8 -1
        v3 = call %source(v0, v2, v1)
        v4 = iconst.i64 0
        store v4, v1+8
        return v3
    }";
    assert_eq!(run(&(sum("main", "make") + text + RANGE), 50).0, 99);
}

#[test]
fn tail_calls_take_no_stack() {
    // Each round has a frame of its own, and a million of them would overflow the stack.
    let text = "
    function %even(i64, i64) -> i64 tail {
    block0(v0: i64, v1: i64):
        brif v0, block1, block2
    block1:
        v2 = iconst.i64 1
        v3 = call %range(v2)
        v4 = call %coro_defer_destroy(v3)
        v5 = call %coro_next(v3)
        v6 = uextend.i64 v5
        v7 = iadd v1, v6
        v8 = isub v0, v2
        v9 = func_addr.i64 %even
        return_call %odd(v8, v7, v9)
    block2:
        return v1
    }
    function %odd(i64, i64, i64) -> i64 tail {
        sig0 = (i64, i64) -> i64 tail
    block0(v0: i64, v1: i64, v2: i64):
        v3 = call %range(v0)
        call %coro_destroy(v3)
        return_call_indirect sig0, v2(v0, v1)
    }
    function %main(i64) -> i64 {
    block0(v0: i64):
        v1 = call %even(v0, v0)
        return v1
    }";
    assert_eq!(run(&[text, RANGE].concat(), 500_000).0, 1_000_000);
}

#[test]
fn a_tail_call_of_a_generator_or_in_one_is_a_call() {
    let text = "
    function %finish(i64) -> i64 tail {
    block0(v0: i64):
        call %note(v0)
        return v0
    }
    function %source(i64) -> i64 tail {
    block0(v0: i64):
        v1 = call %coro_generator()
        call %coro_yield(v0)
        return_call %finish(v0)
    }
    function %make(i64) -> i64 tail {
    block0(v0: i64):
        return_call %source(v0)
    }";
    let text = sum("main", "outer") + &forward("outer", "make") + text;
    assert_eq!(run(&text, 7), (7, vec![7]));
    let mut program = Program::new();
    program.define(&text);
    assert_eq!(program.count("main", 7), (7, 0));
}

#[test]
fn a_value_of_each_type_crosses_a_suspend_and_is_yielded() {
    let scalars = ["i8", "i16", "i32", "i64", "i128", "f16", "f32", "f64", "f128"];
    let narrow = ["i8x2", "i8x4", "i16x2", "i8x8", "i16x4", "i32x2", "f32x2"];
    let wide = ["i8x16", "i16x8", "i32x4", "i64x2", "f16x8", "f32x4", "f64x2"];
    for ty in scalars.iter().chain(&narrow).chain(&wide) {
        // The buffer is overwritten while the value is in the frame.
        let text = format!(
            "
        function %source(i64) {{
            fn0 = %coro_generator() -> {ty}
            fn1 = %coro_yield({ty})
        block0(v0: i64):
            v1 = load.{ty} v0
            v2 = call fn0()
            call fn1(v1)
            call fn1(v1)
            return
        }}
        function %main(i64) -> i64 {{
            fn0 = %coro_item(i64) -> {ty}
        block0(v0: i64):
            v1 = call %source(v0)
            v2 = call %coro_defer_destroy(v1)
            v3 = iconst.i64 0
            store v3, v0
            store v3, v0+8
            v4 = call %coro_next(v1)
            v5 = call %coro_next(v1)
            v6 = call fn0(v1)
            store v6, v0
            return v3
        }}"
        );
        let bytes =
            ty[1..].split('x').map(|it| it.parse::<usize>().unwrap()).product::<usize>() / 8;
        for options in modes() {
            let mut buffer: [u8; 16] = std::array::from_fn(|at| 0x81 + at as u8);
            let expected: [u8; 16] =
                std::array::from_fn(|at| if at < bytes { buffer[at] } else { 0 });
            let mut program = Program::with(&options, &[]);
            program.define(&text);
            program.call("main", buffer.as_mut_ptr() as i64);
            assert_eq!(buffer, expected, "{ty}");
        }
    }
}

#[test]
fn a_vector_is_computed_with_from_round_to_round() {
    let text = "
    function %source(i64) {
    block0(v0: i64):
        v1 = call %coro_generator()
        v2 = vconst.i64x2 [1 100]
        v3 = iconst.i64 1
        jump block1(v2, v0)
    block1(v4: i64x2, v5: i64):
        v6 = extractlane v4, 1
        call %coro_yield(v6)
        v7 = iadd v4, v2
        v8 = isub v5, v3
        brif v8, block1(v7, v8), block2
    block2:
        return
    }";
    assert_eq!(run(&(sum("main", "source") + text), 3).0, 600);
}
