//! Programs large enough to take the paths that keep compilation linear.

use crate::{Expectations, Sandbox, assert_contains};

#[test]
fn counters_of_deeply_nested_loops_survive_a_suspend() {
    const DEPTH: u64 = 300;
    let mut text =
        String::from("internal coro @nest(%x: i64) {\n  $promise = slot i64\n  suspend\n");
    for i in 1..=DEPTH {
        text += &format!(
            "  %first{i} = add %x, {i}\n  jump head{i}(%first{i})\nhead{i}(%i{i}: i64):\n"
        );
    }
    text += "  suspend\n  %sum0 = add %x, 0\n";
    for i in 1..=DEPTH {
        text += &format!("  %sum{i} = add %sum{}, %i{i}\n", i - 1);
    }
    text += &format!("  call @coro_print_i64(%sum{DEPTH})\n");
    // Loops 7 and 250 run twice, and the others once.
    for i in (1..=DEPTH).rev() {
        let end = i + if [7, 250].contains(&i) { 3 } else { 2 };
        text += &format!("  %n{i} = add %i{i}, 1\n  %c{i} = icmp ult %n{i}, {end}\n");
        text += &format!("  branch %c{i}, head{i}(%n{i}), after{i}\nafter{i}:\n");
    }
    text += "  suspend final
}
fn @main(%argc: i32) -> i32 {
  %one = zext %argc to i64
  %h = call @nest(%one)
  jump next
next:
  coro.resume %h
  %done = coro.done %h
  branch %done, end, next
end:
  coro.destroy %h
  return 0
}";
    let first = 1 + (1..=DEPTH).map(|i| 1 + i).sum::<u64>();
    let finished = Sandbox::with("a.coro", text).coroc("check --verify-each a.coro");
    assert_eq!(finished.ok(), [0, 1, 1, 2].map(|more| format!("{}\n", first + more)).concat());
    assert_contains(&finished.stderr, "ok: no fault");
}

#[test]
fn hundreds_of_generators_alive_together_are_all_elided() {
    const COUNT: u64 = 400;
    let mut text = String::from(
        "internal coro @count(%from: i64) {
  $promise = slot i64
  jump again(%from)
again(%n: i64):
  store %n, $promise
  suspend
  %next = add %n, 1
  jump again(%next)
}
fn @main(%argc: i32) -> i32 {
  %one = zext %argc to i64
",
    );
    for i in 0..COUNT {
        text += &format!("  %from{i} = add %one, {i}\n  %h{i} = call @count(%from{i})\n");
    }
    // With one argument, the odd ones are resumed.
    for i in 0..COUNT {
        text += &format!("  %bit{i} = and %one, {i}\n  %is_odd{i} = icmp ne %bit{i}, 0\n");
        text += &format!("  branch %is_odd{i}, odd{i}, after{i}\nodd{i}:\n  coro.resume %h{i}\n");
        text += &format!("  call @coro_print_i64({i})\n  jump after{i}\nafter{i}:\n");
    }
    for i in 0..COUNT {
        text += &format!("  %p{i} = coro.promise %h{i}, 8\n  %v{i} = load i64 %p{i}\n");
        text += &format!("  call @coro_print_i64(%v{i})\n  coro.destroy %h{i}\n");
    }
    text += "  return 0\n}";
    let sandbox = Sandbox::with("a.coro", text);
    let numbers = (1..COUNT).step_by(2).chain((0..COUNT).map(|i| 1 + i + i % 2));
    let expected: String = numbers.map(|number| format!("{number}\n")).collect();
    assert_eq!(sandbox.coroc("run --verify-each --require-elision a.coro").ok(), expected);
    assert_eq!(sandbox.coroc("check a.coro").ok(), expected);
    assert_contains(sandbox.coroc("explain --format json a.coro").ok(), "\"post_dominance\": true");
}

/// `statements` runs in a coroutine with the parameter `%x`, which is 1, until its final suspend.
fn check_coroutine(statements: &str, expected: impl Iterator<Item = u64>) {
    let text = format!(
        "internal global @cell = i64 0
internal fn @opaque(%x: i64) -> i64 noinline {{
  store %x, @cell volatile
  %y = load i64 @cell volatile
  return %y
}}
internal coro @run(%x: i64) {{
{statements}  suspend final
}}
fn @main(%argc: i32) -> i32 {{
  %one = zext %argc to i64
  %h = call @run(%one)
  jump test
test:
  %done = coro.done %h
  branch %done, end, next
next:
  coro.resume %h
  jump test
end:
  coro.destroy %h
  return 0
}}"
    );
    let expected: String = expected.map(|number| format!("{number}\n")).collect();
    let sandbox = Sandbox::with("a.coro", text);
    assert_eq!(sandbox.coroc("run --verify-each a.coro").ok(), expected);
    assert_eq!(sandbox.coroc("check a.coro").ok(), expected);
}

#[test]
fn values_that_cross_hundreds_of_suspends_survive() {
    const COUNT: u64 = 300;
    let mut text = String::new();
    for i in 0..COUNT {
        text += &format!("  %v{i} = call @opaque({i})\n");
    }
    for i in 0..COUNT {
        text += &format!("  suspend\n  call @coro_print_i64(%v{i})\n");
    }
    check_coroutine(&text, 0..COUNT);
}

#[test]
fn slots_that_leave_many_holes_in_the_frame_stay_apart() {
    const COUNT: u64 = 60;
    let mut text = String::new();
    for i in 0..COUNT {
        text += &format!("  $wide{i} = slot 9 align 8\n  $byte{i} = slot i8\n");
    }
    for i in 0..COUNT {
        text +=
            &format!("  store i64 {i}, $wide{i}+1 volatile\n  store i8 255, $byte{i} volatile\n");
    }
    text += "  suspend\n";
    for i in 0..COUNT {
        text += &format!("  %v{i} = load i64 $wide{i}+1 volatile\n  call @coro_print_i64(%v{i})\n");
    }
    check_coroutine(&text, 0..COUNT);
}

#[test]
fn a_large_slot_can_start_many_times() {
    const COUNT: u64 = 100;
    let mut text = format!("  $array = slot {} align 8\n", 8 * COUNT);
    for i in 0..COUNT {
        let cell = format!("$array+{}", 8 * i);
        text += &format!("  lifetime.start $array\n  %v{i} = add %x, {i}\n  store %v{i}, {cell}\n");
        text += &format!("  suspend\n  %w{i} = load i64 {cell}\n  lifetime.end $array\n");
        text += &format!("  call @coro_print_i64(%w{i})\n");
    }
    check_coroutine(&text, 1..=COUNT);
}

/// Each way to the end has one more coroutine alive, so following them all would take quadratic time.
#[test]
fn running_out_of_budget_is_inconclusive_and_says_so() {
    const COUNT: u64 = 4000;
    let mut text = String::from(
        "fn @keep(ptr) nounwind\ninternal coro @leaf() {\n  suspend final\n}\nfn @start() {\n",
    );
    for i in 0..COUNT {
        text += &format!(
            "  %h{i} = call @leaf()\n  call @keep(%h{i})\n  %c{i} = load i1 @flag volatile\n"
        );
        text += &format!("  branch %c{i}, end, next{i}\nnext{i}:\n");
    }
    text += "  jump end\nend:\n  return\n}\nglobal @flag = i1 false\n";
    let explained = Sandbox::with("a.coro", text).coroc("explain --format json a.coro").json();
    let last = &explained["sites"][COUNT as usize - 1];
    assert_eq!(
        (last["reason"].as_str(), last["inconclusive"].as_bool()),
        (Some("too-complex"), Some(true))
    );
    assert_contains(last["message"].as_str().unwrap(), "used up its budget");
}

/// Its constructor can unwind after each branch, into one loop that destroys those made so far.
#[test]
fn a_wide_when_all_stays_elided() {
    const COUNT: u64 = 200;
    let header = coro_tests::tests_dir().join("corpus/include/when_all.h");
    let mut text = format!("#include \"{}\"\n#include <cstdio>\n", header.display());
    text += "Task<long> once(long x) { co_return x; }\nTask<long> all(long one) {\n";
    let tasks: Vec<String> = (0..COUNT).map(|i| format!("t{i}")).collect();
    for (i, task) in tasks.iter().enumerate() {
        text += &format!("  Task<long> {task} = once(one + {i});\n");
    }
    text += &format!("  co_await when_all({});\n", tasks.join(", "));
    text += &format!("  co_return {}.result();\n}}\n", tasks.join(".result() + "));
    text += "int main(int one, char**) { std::printf(\"%ld\\n\", sync_wait(all(one))); }\n";
    let finished = Sandbox::with("a.cpp", text).coroc("run --require-elision a.cpp");
    assert_eq!(finished.ok(), format!("{}\n", (1..=COUNT).sum::<u64>()));
}

#[test]
fn many_exits_do_not_each_give_back_every_block_of_a_side_stack() {
    let object_size = |sites: u64| {
        let mut text = String::from(
            "global @flag = i1 false
internal coro @leaf() {
  $large = slot 400
  store i32 1, $large volatile
  suspend
  %kept = load i32 $large volatile
  suspend final
}
fn @start() {\n",
        );
        for i in 0..sites {
            text += &format!("  %h{i} = call @leaf() elide_safe\n  coro.resume %h{i}\n");
            text += &format!("  %c{i} = load i1 @flag volatile\n  branch %c{i}, out{i}, on{i}\n");
            text += &format!("out{i}:\n  return\non{i}:\n");
        }
        text += "  call @start()\n  store i1 true, @flag volatile\n  return\n}";
        let script = "coroc build a.coro && wc -c < a.o";
        Sandbox::with("a.coro", text).shell(script).ok().trim().parse::<u64>().unwrap()
    };
    let (small, large) = (object_size(25), object_size(100));
    assert!(large < 6 * small, "{small} bytes grow to {large}");
}

/// A call hides each child's state, so no copy of the switch on it would fold.
#[test]
fn a_task_that_awaits_itself_often_grows_linearly() {
    let size_with = |awaits: usize| {
        let mut text = String::from("fn @adopt(ptr, ptr) nounwind\ncoro @task() {\n  suspend\n");
        for i in 0..awaits {
            text += &format!("  %child{i} = call @task()\n  call @adopt(%self, %child{i})\n");
            text += &format!("  suspend transfer %child{i}\n");
        }
        text += "  suspend final\n}";
        Sandbox::with("a.coro", text).coroc("opt a.coro").ok().len()
    };
    let (small, large) = (size_with(50), size_with(200));
    assert!(large < 5 * small, "{small} and {large} bytes");
}
