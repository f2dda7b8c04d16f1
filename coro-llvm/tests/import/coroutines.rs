use expect_test::{Expect, expect};

use crate::{import, text};

/// `code` goes between a coroutine's start, with the handle `%h`, and its blocks `cleanup` and `out`.
fn coroutine(code: &str) -> String {
    let source = format!(
        "declare ptr @wrapper(ptr, ptr)
        declare i32 @__gxx_personality_v0(...)
        define void @f(ptr %other) presplitcoroutine personality ptr @__gxx_personality_v0 {{
        entry:
          %promise = alloca i64
          %result = alloca ptr, !coro.outside.frame !{{}}
          %id = call token @llvm.coro.id(i32 16, ptr %promise, ptr null, ptr null)
          %h = call ptr @llvm.coro.begin(token %id, ptr %other)
          {code}
        cleanup:
          %memory = call ptr @llvm.coro.free(token %id, ptr %h)
          br label %out
        out:
          call void @llvm.coro.end(ptr null, i1 false, token none)
          ret void
        }}"
    );
    let text = text(&import(&source));
    text[text.find("raw coro").expect("a coroutine")..].to_owned()
}

fn check(code: &str, expected: Expect) {
    expected.assert_eq(&coroutine(code));
}

const SUSPEND: &str = "%how = call i8 @llvm.coro.suspend(token %save, i1 false)
    switch i8 %how, label %out [ i8 0, label %cleanup i8 1, label %cleanup ]";

#[test]
fn the_handle_form_of_await_suspend_is_a_transfer() {
    check(
        &format!(
            "%save = call token @llvm.coro.save(ptr null)
            call void @llvm.coro.await.suspend.handle(ptr %other, ptr %h, ptr @wrapper) nounwind
            {SUSPEND}"
        ),
        expect![[r#"
            raw coro @f(%other: ptr) {
              $promise = slot 8 align 8
              $result = slot 8 align 8 outside_frame
            entry:
              %id = coro.id $promise
              %h = coro.begin %id, %other
              %save = coro.save
              %0 = call @wrapper(%other, %h) nounwind
              suspend save %save transfer %0 resume cleanup destroy cleanup suspended out
            cleanup:
              %memory = coro.free %id, %h
              jump out
            out:
              coro.end
              return
            }
        "#]],
    );
}

#[test]
fn a_resume_is_a_transfer_only_as_the_last_thing_after_a_save() {
    let (save, resume) = (
        "%save = call token @llvm.coro.save(ptr null)\n",
        "call void @llvm.coro.resume(ptr %other)\n",
    );
    let transfers = |steps: &[&str]| {
        let text = coroutine(&(steps.concat() + SUSPEND));
        assert_ne!(text.contains("transfer"), text.contains("coro.resume"), "{text}");
        text.contains("transfer")
    };
    assert!(transfers(&[save, resume]));
    assert!(transfers(&[save, resume, "br label %next\nnext:\n"]));
    assert!(!transfers(&[resume, save]));
    assert!(!transfers(&[save, resume, "store i8 0, ptr %other\n"]));
}

#[test]
fn a_suspend_with_no_switch_passes_its_outcome_on() {
    check(
        "%how = call i8 @llvm.coro.suspend(token none, i1 false)
        %suspended = icmp slt i8 %how, 0
        br i1 %suspended, label %out, label %cleanup",
        expect![[r#"
            raw coro @f(%other: ptr) {
              $promise = slot 8 align 8
              $result = slot 8 align 8 outside_frame
            entry:
              %id = coro.id $promise
              %h = coro.begin %id, %other
              suspend resume b0(0) destroy b0(1) suspended b0(-1)
            b0(%how: i8):
              %suspended = icmp slt %how, 0
              branch %suspended, out, cleanup
            cleanup:
              %memory = coro.free %id, %h
              jump out
            out:
              coro.end
              return
            }
        "#]],
    );
}

fn unwinding(end: &str) -> String {
    coroutine(&format!(
        "%got = invoke ptr @wrapper(ptr %h, ptr %h) to label %last unwind label %pad
        last:
          %how = call i8 @llvm.coro.suspend(token none, i1 true)
          switch i8 %how, label %out [ i8 0, label %cleanup i8 1, label %destroyed ]
        destroyed:
          store ptr %got, ptr %other
          br label %cleanup
        pad:
          %exception = landingpad {{ ptr, i32 }} cleanup
          {end}
        ramp:
          %owned = call ptr @llvm.coro.free(token %id, ptr %h)
          br label %onward
        onward:
          resume {{ ptr, i32 }} %exception"
    ))
}

#[test]
fn an_unwinding_end_is_a_final_suspend_outside_the_ramp() {
    let clang_22 = unwinding(
        "call void @llvm.coro.end(ptr null, i1 true, token none)
        %in_ramp = call i1 @llvm.coro.is_in_ramp()
        br i1 %in_ramp, label %ramp, label %onward",
    );
    expect![[r#"
        raw coro @f(%other: ptr) {
          $promise = slot 8 align 8
          $result = slot 8 align 8 outside_frame
        entry:
          %id = coro.id $promise
          %h = coro.begin %id, %other
          %got = call @wrapper(%h, %h) to b0 unwind pad
        b0:
          jump last
        last:
          suspend final resume b2 destroy destroyed(%got) suspended out
        pad:
          %0, %1 = landingpad cleanup
          %in_ramp = coro.in_ramp
          branch %in_ramp, ramp, b1
        ramp:
          %owned = coro.free %id, %h
          jump onward
        b1:
          suspend final resume b2 destroy destroyed(undef) suspended onward
        b2:
          unreachable
        destroyed(%got#1: ptr):
          store %got#1, %other
          jump cleanup
        cleanup:
          %memory = coro.free %id, %h
          jump out
        out:
          coro.end
          return
        onward:
          rethrow %0, %1
        }
    "#]]
    .assert_eq(&clang_22);
    let clang_19 = unwinding(
        "%resumed = call i1 @llvm.coro.end(ptr null, i1 true, token none)
        br i1 %resumed, label %onward, label %ramp",
    );
    expect![[r#"
        raw coro @f(%other: ptr) {
          $promise = slot 8 align 8
          $result = slot 8 align 8 outside_frame
        entry:
          %id = coro.id $promise
          %h = coro.begin %id, %other
          %got = call @wrapper(%h, %h) to b0 unwind pad
        b0:
          jump last
        last:
          suspend final resume b2 destroy destroyed(%got) suspended out
        pad:
          %0, %1 = landingpad cleanup
          %2 = coro.in_ramp
          %resumed = xor %2, true
          branch %resumed, b1, ramp
        b1:
          suspend final resume b2 destroy destroyed(undef) suspended onward
        b2:
          unreachable
        destroyed(%got#1: ptr):
          store %got#1, %other
          jump cleanup
        cleanup:
          %memory = coro.free %id, %h
          jump out
        out:
          coro.end
          return
        ramp:
          %owned = coro.free %id, %h
          jump onward
        onward:
          rethrow %0, %1
        }
    "#]]
    .assert_eq(&clang_19);
}

#[test]
fn an_unwinding_end_with_no_branch_always_suspends() {
    let text =
        unwinding("call void @llvm.coro.end(ptr null, i1 true, token none)\nbr label %onward");
    expect![[r#"
        pad:
          %0, %1 = landingpad cleanup
          suspend final resume b1 destroy destroyed(undef) suspended b2
        b1:
          unreachable
        destroyed(%got#1: ptr):
          store %got#1, %other
          jump cleanup
        cleanup:
          %memory = coro.free %id, %h
          jump out
        out:
          coro.end
          return
        b2:
          jump onward
        onward:
          rethrow %0, %1
        }
    "#]]
    .assert_eq(&text[text.find("pad:").unwrap()..]);
}
