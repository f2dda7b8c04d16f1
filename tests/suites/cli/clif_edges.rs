//! `.clif` files that meet a gap in Cranelift or in its reader.

use crate::{Expectations, Sandbox};

#[test]
fn settings_for_a_target_that_is_not_built_in_are_skipped() {
    let header = "; a comment\ntest run\ntarget x86_64\n\nset opt_level=speed\ntarget riscv64\n";
    let main = |body| format!("{header}function %main() -> i32 {{\nblock0:\n{body}\nreturn v0\n}}");
    let run = |body| Sandbox::with("a.clif", main(body)).coroc("run a.clif");
    assert_eq!(run("v0 = iconst.i32 7").status.code(), Some(7));
    run("v0 = nonsense").fails(1, "a.clif:9");
}

/// The passes turn the load into a constant, which AArch64 cannot have as a `vconst`.
#[test]
fn a_short_vector_may_become_a_constant() {
    for (scalar, vector) in [("i16", "i8x2"), ("i32", "i8x4"), ("i32", "i16x2")] {
        let source = format!(
            "function %get() -> {vector} {{
                ss0 = explicit_slot 8
            block0:
                v0 = stack_addr.i64 ss0
                v1 = iconst.{scalar} 0x1234
                store v1, v0
                v2 = load.{vector} v0
                return v2
            }}"
        );
        let sandbox = Sandbox::with("a.clif", source);
        sandbox.coroc("build --target aarch64-linux-gnu a.clif -o a.o").ok();
    }
}

/// The passes fold the `sextend` to a constant with equal halves.
#[test]
fn an_atomic_write_stores_both_of_two_equal_halves() {
    for write in ["atomic_store v2, v0", "v9 = atomic_rmw.i128 xchg v0, v2"] {
        let source = format!(
            "function %main() -> i32 {{
                ss0 = explicit_slot 16, align = 16
            block0:
                v0 = stack_addr.i64 ss0
                v1 = iconst.i64 -1
                v2 = sextend.i128 v1
                {write}
                v3 = load.i128 v0
                v4 = popcnt v3
                v5 = ireduce.i32 v4
                return v5
            }}"
        );
        let finished = Sandbox::with("a.clif", source).coroc("run a.clif");
        assert_eq!(finished.status.code(), Some(128), "{write}: {}", finished.stderr);
    }
}
