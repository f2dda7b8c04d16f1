//! What docs/embedding.md and docs/clif.md promise to a compiler that builds Cranelift's IR itself.

mod batches;
mod cleanups;
mod conventions;
mod elision;
// The unwinder knows this processor's registers.
#[cfg(target_arch = "x86_64")]
mod exceptions;
mod host;
mod markers;
mod output;
mod places;
mod platforms;
mod program;
mod refusals;
mod stack_maps;
mod tables;

use program::{Program, notes, run};

/// Yields 0 to `n - 1`.
const RANGE: &str = "
function %range(i64) {
block0(v0: i64):
    v1 = call %coro_generator()
    v2 = iconst.i64 0
    jump block1(v2)
block1(v3: i64):
    v4 = icmp slt v3, v0
    brif v4, block2, block3
block2:
    call %coro_yield(v3)
    v5 = iconst.i64 1
    v6 = iadd v3, v5
    jump block1(v6)
block3:
    return
}";

/// A function that owns the generator `source(n)`, and sums its items.
fn sum(name: &str, source: &str) -> String {
    format!(
        "
function %{name}(i64) -> i64 {{
block0(v0: i64):
    v1 = call %{source}(v0)
    v2 = call %coro_defer_destroy(v1)
    v3 = iconst.i64 0
    jump block1(v3)
block1(v4: i64):
    v5 = call %coro_next(v1)
    brif v5, block2, block3
block2:
    v6 = call %coro_item(v1)
    v7 = iadd v4, v6
    jump block1(v7)
block3:
    call %coro_run_cleanup(v2)
    return v4
}}"
    )
}

/// A function that returns `callee(n)`.
fn forward(name: &str, callee: &str) -> String {
    function(name, &format!("v1 = call %{callee}(v0)\n return v1"))
}

/// A function from `v0` to an `i64`.
fn function(name: &str, body: &str) -> String {
    format!("\nfunction %{name}(i64) -> i64 {{\nblock0(v0: i64):\n{body}\n}}")
}

#[track_caller]
fn assert_contains(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}
