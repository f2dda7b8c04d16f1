//! Plants faults in right layouts. The checker has to find each.

use coro_ir::cfg::Cfg;
use coro_ir::{Body, text};

use super::{Checked, check};
use crate::analysis::coroutine::Shape;
use crate::split::coroutine::early_insts;
use crate::split::crossing::{self, Content, Resident};
use crate::split::layout::{self, Layout};
use crate::split::protocol;

/// A frame whose fields go by their names.
struct Frame<'a> {
    body: &'a Body,
    residents: &'a [Resident],
    layout: Layout,
}

impl Frame<'_> {
    fn offset(&mut self, name: &str) -> &mut u64 {
        let is_named = |resident: &Resident| {
            let own = match resident.content {
                Content::Value(value) => self.body.names.get(&value),
                Content::Slot(slot) => self.body[slot].name.as_ref(),
            };
            own.is_some_and(|own| &**own == name)
        };
        let field = self.residents.iter().position(is_named).expect("the name is in the frame");
        &mut self.layout.offsets[field]
    }

    fn overlay(&mut self, moved: &str, onto: &str) {
        *self.offset(moved) = *self.offset(onto);
    }
}

/// Lays out a coroutine with this code, changes the layout, and checks it.
fn check_changed(code: &str, change: impl FnOnce(&mut Frame)) -> Checked {
    let source = format!(
        "fn @use(i64) nounwind
         fn @keep(ptr) nounwind
         raw coro @f(%memory: ptr, %x: i64, %y: i64) {{
           %id = coro.id null
           %self = coro.begin %id, %memory
           {code}
           jump out
         out:
           coro.end
           return
         }}"
    );
    let module = text::parse(&source, "test").expect("valid IR");
    let mut body = module.bodies().next().expect("one body").1.clone();
    protocol::isolate_continuations(&mut body);
    let cfg = Cfg::new(&body);
    let shape = Shape::new(&body, &cfg);
    let suspends: Vec<_> = shape.suspends.iter().map(|suspend| suspend.block).collect();
    let resumed = protocol::resumed_part(&module, &body, &suspends);
    let is_early = early_insts(&body, &cfg, &shape);
    let residents = crossing::find(&module, &body, &cfg, &shape, &resumed, &is_early).residents;
    let layout = layout::arrange(&residents, None, suspends.len());
    let mut frame = Frame { body: &body, residents: &residents, layout };
    change(&mut frame);
    check(&module, &body, &shape, &residents, &frame.layout)
}

#[track_caller]
fn assert_found(code: &str, fault: &str, change: impl FnOnce(&mut Frame)) {
    let message = check_changed(code, change).expect_err("the checker finds the fault");
    assert!(message.contains(fault), "{message}");
    assert_eq!(check_changed(code, |_| {}), Ok(()));
}

const TWO_VALUES: &str = "
    suspend destroy out suspended out
    call @use(%x)
    suspend destroy out suspended out
    call @use(%y)";

#[test]
fn a_field_out_of_place() {
    assert_found(TWO_VALUES, "misplaced", |frame| *frame.offset("x") = 8);
    assert_found(TWO_VALUES, "misplaced", |frame| *frame.offset("x") += 1);
    assert_found(TWO_VALUES, "misplaced", |frame| *frame.offset("x") = frame.layout.size);
    assert_found(TWO_VALUES, "misplaced", |frame| {
        *frame.offset("x") = frame.layout.state.expect("two suspends need a state").0
    });
}

#[test]
fn two_values_across_one_suspend() {
    assert_found(TWO_VALUES, "overwritten", |frame| frame.overlay("x", "y"));
}

#[test]
fn a_slot_that_is_first_used_after_the_save() {
    let code = "
        $late = slot i64
        %token = coro.save
        store i64 7, $late
        call @keep(%self)
        suspend save %token destroy out suspended out
        %got = load i64 $late
        call @use(%got)
        call @use(%x)";
    assert_found(code, "overwritten", |frame| frame.overlay("late", "x"));
}

#[test]
fn a_slot_that_is_first_used_on_the_suspended_path() {
    let code = "
        $late = slot i64
        suspend destroy out suspended leaving
        call @use(%x)
        store i64 1, $late
        suspend destroy out suspended out
        %got = load i64 $late
        call @use(%got)
        jump out
      leaving:
        store i64 7, $late";
    assert_found(code, "overwrites", |frame| frame.overlay("late", "x"));
}

#[test]
fn a_slot_that_is_read_after_another_is_written() {
    let code = "
        $first = slot i64
        $second = slot i64
        store %x, $first
        store %y, $second
        suspend destroy out suspended out
        %a = load i64 $first
        %b = load i64 $second
        %sum = add %a, %b
        call @use(%sum)";
    assert_found(code, "over", |frame| frame.overlay("first", "second"));
}

#[test]
fn an_escaped_slot_that_is_never_named_again() {
    let code = "
        $kept = slot i64
        lifetime.start $kept
        call @keep($kept)
        suspend destroy out suspended out
        call @use(%x)";
    assert_found(code, "overwrites", |frame| frame.overlay("x", "kept"));
}

#[test]
fn the_address_of_a_slot_that_has_ended_claims_no_bytes() {
    let code = "
        $ended = slot i64 in_frame
        lifetime.start $ended
        call @keep($ended)
        lifetime.end $ended
        call @keep($ended)
        suspend destroy out suspended out
        call @use(%x)";
    assert_eq!(check_changed(code, |frame| frame.overlay("x", "ended")), Ok(()));
}

#[test]
fn fields_that_are_never_needed_together_may_share() {
    let code = "
        suspend destroy out suspended out
        %z = udiv %x, 3
        suspend destroy out suspended out
        call @use(%z)";
    assert_eq!(check_changed(code, |frame| frame.overlay("z", "x")), Ok(()));
}
