//! Modules that are accepted, and what they print as.

use std::fmt::Write;

use coro_ir::text::{PrintOptions, print};
use expect_test::expect;

use crate::{assert_round_trips, printed, read, valid};

#[test]
fn the_tour_of_the_syntax() {
    assert_round_trips(&valid(&read("tests/files/tour.coro")));
}

#[test]
fn every_field_survives() {
    for (name, locations) in [("corners", true), ("cranelift", false)] {
        let source = read(&format!("tests/files/{name}.coro"));
        let module = valid(&source);
        let (_comment, text) = source.split_once('\n').unwrap();
        assert_eq!(print(&module, &PrintOptions { locations }), text);
        assert_round_trips(&module);
    }
}

#[test]
fn a_file_may_be_saved_in_any_usual_way() {
    let clean = read("tests/files/tour.coro");
    let saved = format!("\u{feff}; größe ✓\r\n{}", clean.replace('\n', "\r\n").replace("  ", "\t"));
    assert_eq!(printed(&valid(saved.trim_end())), printed(&valid(&clean)));
}

#[test]
fn types_flow_backwards_through_the_text() {
    let source = "fn @f(%a: i8) -> i8 {
        jump first
      second:
        %d = mul 3, %c
        return %d
      first:
        %b = add %a, 255
        %c = sub 0, %b
        jump second
      }";
    expect![[r#"
        fn @f(%a: i8) -> i8 {
          jump first
        first:
          %b = add %a, -1
          %c = sub 0, %b
          jump second
        second:
          %d = mul 3, %c
          return %d
        }
    "#]]
    .assert_eq(&printed(&valid(source)));
}

#[test]
fn the_short_form_catches_what_may_unwind() {
    let source = "fn @may_throw()\ncoro @f() {\n call @may_throw()\n suspend final\n}";
    expect![[r#"
        fn @may_throw()

        raw coro @f() -> ptr {
          %0 = coro.id null
          %1 = coro.alloc %0
          branch %1, coro.allocate, coro.start(null)
        coro.allocate:
          %2 = coro.size
          %3 = coro.align
          %4 = call @coro_alloc(%2, %3)
          jump coro.start(%4)
        coro.start(%5: ptr):
          %self = coro.begin %0, %5
          call @may_throw() to b1 unwind coro.pad
        b1:
          suspend final resume b2 destroy coro.release suspended coro.suspended
        b2:
          unreachable
        coro.pad:
          %6, %7 = landingpad cleanup
          jump coro.unwound(%6, %7)
        coro.unwound(%8: ptr, %9: i32):
          %10 = coro.in_ramp
          branch %10, coro.in_ramp, coro.failed
        coro.in_ramp:
          %11 = coro.free %0, %self
          %12 = icmp ne %11, null
          branch %12, coro.free, coro.rethrow
        coro.free:
          %13 = coro.size
          %14 = coro.align
          call @coro_free(%11, %13, %14)
          jump coro.rethrow
        coro.failed:
          suspend final resume coro.never destroy coro.release suspended coro.rethrow
        coro.never:
          unreachable
        coro.release:
          %15 = coro.free %0, %self
          %16 = icmp ne %15, null
          branch %16, coro.free#1, coro.suspended
        coro.free#1:
          %17 = coro.size
          %18 = coro.align
          call @coro_free(%15, %17, %18)
          jump coro.suspended
        coro.suspended:
          coro.end
          return %self
        coro.rethrow:
          rethrow %8, %9
        }

        fn @coro_alloc(i64, i64) -> ptr nonnull simple argmemory
        fn @coro_free(ptr nocapture, i64, i64) argmemory nounwind willreturn nosync nocallback
    "#]]
    .assert_eq(&printed(&valid(source)));
}

#[test]
fn a_short_form_may_start_with_a_loop() {
    assert_round_trips(&valid("coro @f() {\nagain:\n suspend resume again\n}"));
}

#[test]
fn unreachable_blocks_keep_their_order() {
    assert_round_trips(&valid("coro @f() {\n unreachable\n}"));
}

#[test]
fn a_function_of_100_000_blocks() {
    // Written last block first, so that each type is known only at the end.
    let mut source = "coro @f(%v0: i64) {\n jump b0\nb100000:\n suspend final\n".to_owned();
    for n in (0..100_000).rev() {
        let next = n + 1;
        writeln!(source, "b{n}:\n %v{next} = add %v{n}, 1\n suspend resume b{next}").unwrap();
    }
    source.push('}');
    assert_eq!(printed(&valid(&source)).matches("suspend resume").count(), 100_000);
}

#[test]
fn strings_get_their_names_past_a_long_run_of_taken_ones() {
    let taken: String = (30_000..60_000).map(|n| format!("global @.str.{n}\n")).collect();
    let module =
        valid(&format!("{taken}fn @f() {{\n{}return\n}}", "observe \"a\"\n".repeat(30_000)));
    assert_eq!(module.symbols().count(), 60_001);
}

#[test]
fn a_token_may_be_of_any_length() {
    let long = |text: &str| text.repeat(100_000);
    let source = format!("global @{} = \"{}\" ; {}", long("aé"), long("a\\n\\\"é"), long("é"));
    assert_round_trips(&valid(&source));
}
