//! `coroc cc` behaves as the compiler behind it does, but for where frames go.

use crate::{Expectations, Sandbox, assert_contains, corpus_headers};

const CC: &str = "coroc cc $CLANGXX -std=c++20";

/// Clang alone makes four frames on the heap, and coroc none.
const CHAIN: &str = r#"
[[gnu::noinline]] Task<int> leaf(int n) { co_return n + 1; }
[[gnu::noinline]] Task<int> pair(int n) { co_return co_await leaf(n) + co_await leaf(n * 10); }
[[gnu::noinline]] Generator<int> twice(int n) { co_yield n; co_yield n; }
int total(int n) {
  Task<int> task = pair(n);
  task.start();
  int sum = task.result();
  for (int value : twice(n)) sum += value;
  return sum;
}
int main() { std::printf("%d\n", total(opaque(2))); }
"#;

fn with_source(source: &str) -> Sandbox {
    Sandbox::with("a.cpp", corpus_headers() + source)
}

/// Builds `a.cpp` with no message, runs it, and checks what it prints and how often it allocates.
#[track_caller]
fn check(sandbox: &Sandbox, flags: &str, output: &str, allocations: u32) {
    let built = sandbox.shell(&format!("{CC} {flags} a.cpp -o a"));
    assert_eq!((built.ok(), &*built.stderr), ("", ""), "{flags}");
    let run = sandbox.shell("./a");
    assert_eq!(run.ok(), output, "{flags}");
    assert!(run.stderr.contains(&format!("allocs={allocations} ")), "{flags}: {}", run.stderr);
}

#[test]
fn frames_are_elided_whatever_else_is_asked_for() {
    let sandbox = with_source(CHAIN);
    assert_contains(&sandbox.shell("$CLANGXX -std=c++20 -O2 a.cpp && ./a.out").stderr, "allocs=4 ");
    for flags in [
        "-O1",
        "-Og -g",
        "-Oz -fno-inline -fno-exceptions -fno-discard-value-names",
        "-O3 -g -gsplit-dwarf -fPIC -ffunction-sections -fvisibility=hidden -march=x86-64-v2",
        "-O2 -fstack-protector-all -fcf-protection -D_FORTIFY_SOURCE=2 -fno-integrated-as",
        "-O2 --coverage",
        "-O2 -fprofile-instr-generate -fcoverage-mapping",
        "-O2 -flto -fuse-ld=lld",
        "-O2 -g -flto=thin -fuse-ld=lld",
    ] {
        check(&sandbox, flags, "28\n", 0);
    }
    let script =
        format!("{CC} -O2 -fsanitize=undefined -fno-sanitize-recover=all a.cpp && ./a.out");
    assert_eq!(sandbox.shell(&script).ok(), "28\n");
    assert_contains(sandbox.shell("ls").ok(), ".gcda");
    assert_contains(sandbox.shell("ls").ok(), "default.profraw");
}

#[test]
fn older_clangs_and_other_targets_work_too() {
    let sandbox = with_source(CHAIN);
    let run = sandbox.shell("coroc cc clang++-19 -std=c++20 -O2 -g a.cpp && ./a.out");
    assert_eq!((run.ok(), &*run.stderr), ("28\n", "allocs=0 bytes=0 live=0\n"));
    let run = sandbox.shell(&format!(
        "{CC} --target=aarch64-linux-gnu -O2 a.cpp && qemu-aarch64 -L /usr/aarch64-linux-gnu a.out"
    ));
    assert_eq!((run.ok(), &*run.stderr), ("28\n", "allocs=0 bytes=0 live=0\n"));
}

#[test]
fn messages_statuses_and_side_files_are_clangs() {
    let sandbox = with_source(&format!("{CHAIN} void f() {{ int unused; MORE }}"));
    sandbox.write("my flags.rsp", "-O2 -Wall\n\"-DMORE=\" -c a.cpp -MD -MF a.d -o a.o -Wl,-x");
    for arguments in [
        "'@my flags.rsp'",
        "'@my flags.rsp' -Werror",
        "'@my flags.rsp' -UMORE",
        "'@my flags.rsp' -UMORE '-DMORE=asm(\"no_such_instruction\");'",
        "'@my flags.rsp' --no-such-flag",
        "'@my flags.rsp' -MJ a.json",
        "'@my flags.rsp' -UMORE '-DMORE=[[gnu::warning(\"late\")]] void g(); g();'",
        "-O2 -c absent.cpp",
        "-O2 -DMORE= a.cpp -lno_such_library -o a.o",
        "-O2 -DMORE= -E a.cpp",
        "-O2 -DMORE= -fsyntax-only -Wall a.cpp",
    ] {
        let [alone, launched] = ["$CLANGXX -std=c++20", CC].map(|compiler| {
            let finished = sandbox.shell(&format!(
                "rm -f a.d a.json; echo old > a.o; {compiler} {arguments}; echo $?; cat a.d a.json; ls a.*"
            ));
            (finished.stdout, finished.stderr)
        });
        assert_eq!(alone, launched, "{arguments}");
    }
}

#[test]
fn what_has_no_frames_to_elide_gives_the_compilers_own_bytes() {
    let sandbox = with_source(CHAIN);
    sandbox.write("b.c", "int b(void) { return 1; }");
    for command in [
        "$CLANGXX -std=c++20 -O0 -c a.cpp",
        "g++ -std=c++20 -O2 -c a.cpp",
        "$CLANGXX -O2 -x c -c b.c",
    ] {
        let script =
            format!("{command} -o alone.o && coroc cc {command} -o b.o && cmp alone.o b.o");
        let finished = sandbox.shell(&script);
        assert_eq!((finished.ok(), &*finished.stderr), ("", ""), "{command}");
    }
    sandbox
        .coroc("cc no-such-compiler -c a.cpp")
        .fails(1, "cannot run the compiler `no-such-compiler`");
}

#[test]
fn the_same_input_gives_the_same_bytes_in_parallel() {
    let script = format!(
        "for n in 1 2 3; do {CC} -O2 -g -c a.cpp -o $n.o & done; wait; cmp 1.o 2.o && cmp 1.o 3.o"
    );
    with_source(CHAIN).shell(&script).ok();
}

#[test]
fn a_precompiled_header_is_made_and_used() {
    let sandbox = Sandbox::with("a.cpp", CHAIN);
    sandbox.write("all.h", corpus_headers());
    sandbox.shell(&format!("{CC} -O2 -x c++-header all.h -o all.pch")).ok();
    check(&sandbox, "-O2 -include-pch all.pch", "28\n", 0);
}

#[test]
fn assembly_intrinsics_and_setjmp_are_opaque() {
    let sandbox = with_source(
        r#"#include <csetjmp>
#include <immintrin.h>
[[gnu::noinline]] Generator<int> numbers(int n) {
  asm volatile("lock addl $1, %0" : "+m"(n));
  co_yield _mm_cvtsi128_si32(_mm_abs_epi32(_mm_set1_epi32(-n)));
}
[[gnu::noinline]] int before(int n) {
  Generator<int> source = numbers(n);
  static std::jmp_buf place;
  if (n > 0 && setjmp(place)) return 0;
  return source.next();
}
[[gnu::noinline]] int after(int n) {
  static std::jmp_buf place;
  if (setjmp(place)) return 0;
  return numbers(n).next();
}
int main() { std::printf("%d %d\n", before(opaque(1)), after(opaque(2))); }"#,
    );
    check(&sandbox, "-O2 -mssse3", "2 3\n", 1);
    let required =
        sandbox.shell("coroc cc --require-elision=after $CLANGXX -std=c++20 -O2 -mssse3 -c a.cpp");
    required.fails(1, "not-handed-back");
}

#[test]
fn a_branch_that_only_clang_can_decide_counts_as_taken() {
    let sandbox = with_source(
        r#"[[gnu::noinline]] Generator<int> numbers(int n) { co_yield n; }
Generator<int>* kept;
[[gnu::always_inline]] inline void use(int n) {
  Generator<int> source = numbers(n);
  if (__builtin_constant_p(n)) kept = new Generator<int>(std::move(source));
}
[[gnu::noinline]] void start() { use(7); }
int main() { start(); clobber_stack(); std::printf("%d\n", kept->next()); delete kept; }"#,
    );
    check(&sandbox, "-O2", "7\n", 2);
}

#[test]
fn frames_share_a_slot_only_if_they_take_turns() {
    let sandbox = with_source(
        r#"struct alignas(64) Line { int words[1000]; };
[[gnu::noinline]] Task<int> large(int n) {
  Line line;
  line.words[opaque(3)] = n;
  co_await std::suspend_never{};
  co_await []() -> Task<int> { co_return 0; }();
  co_return line.words[opaque(3)] + opaque((unsigned long)&line) % 64;
}
[[gnu::noinline]] Task<int> in_turn() { int sum = co_await large(1); sum += co_await large(2); co_return sum; }
[[gnu::noinline]] Task<int> together() {
  Task<int> first = large(10), second = large(20);
  int sum = co_await std::move(first);
  co_return sum + co_await std::move(second);
}
[[gnu::noinline]] int run(Task<int> (*make)()) { Task<int> task = make(); task.start(); return task.result(); }
int main() { std::printf("%d %d\n", run(opaque(0) ? together : in_turn), run(opaque(1) ? together : in_turn)); }"#,
    );
    let script = "coroc cc --max-elided-size 1M $CLANGXX -std=c++20 -O2 -fcoro-aligned-allocation a.cpp \
                  -Rpass=coro-split -o a && ./a";
    let finished = sandbox.shell(script);
    assert_eq!(finished.ok(), "3 30\n");
    let size_of = |name: &str| -> u32 {
        let line = finished.stderr.lines().find(|line| line.contains(name)).expect("a remark");
        line.split_once("frame_size=").unwrap().1.split(',').next().unwrap().parse().unwrap()
    };
    assert!((4000..5000).contains(&size_of("_Z7in_turnv'")), "{}", finished.stderr);
    assert!((8000..9000).contains(&size_of("_Z8togetherv'")), "{}", finished.stderr);
}

#[test]
fn a_file_that_coroc_cannot_handle_is_compiled_with_one_warning() {
    let sandbox = with_source(
        r#"[[gnu::noinline]] Generator<int> numbers() { asm volatile("only_once:"); co_yield 5; }
int main() { std::printf("%d\n", numbers().next()); }"#,
    );
    for (flags, cause) in [("", "only_once"), ("-save-temps", "`-save-temps`")] {
        let built = sandbox.shell(&format!("{CC} -O2 {flags} -c a.cpp"));
        assert_eq!((built.ok(), built.stderr.lines().count()), ("", 1), "{}", built.stderr);
        assert_contains(&built.stderr, "warning: clang compiles `a");
        assert_contains(&built.stderr, cause);
        assert_eq!(sandbox.shell("$CLANGXX a.o && ./a.out").ok(), "5\n");

        let script =
            format!("coroc cc --require-elision=main $CLANGXX -std=c++20 -O2 {flags} -c a.cpp");
        sandbox.shell(&script).fails(1, cause);
        assert!(!sandbox.path("a.o").exists());
    }
}

#[test]
fn required_elision_names_the_line_and_leaves_no_object() {
    let sandbox = with_source(
        "static Generator<int> numbers() { co_yield 5; }\nGenerator<int>* kept;\nvoid park() { kept = new auto(numbers()); }",
    );
    sandbox.write("a.o", "old");
    let failed = sandbox.shell("coroc cc --require-elision $CLANGXX -std=c++20 -O2 -c a.cpp");
    failed.fails(1, "a.cpp:7");
    assert!(!sandbox.path("a.o").exists());
    let unchecked = sandbox.shell("coroc cc --require-elision $CLANGXX -std=c++20 -O0 -c a.cpp");
    assert_eq!(unchecked.ok(), "");
    assert_contains(&unchecked.stderr, "checks nothing");
}

#[test]
fn a_recursion_allocates_by_its_depth_and_frees_it_all() {
    let sandbox = with_source(
        r#"Task<int> odd(int n);
Task<int> even(int n) {
  if (n < 2) co_return n;
  int first = co_await odd(n - 1);
  co_return first + co_await even(n - 2);
}
Task<int> odd(int n) {
  alignas(THROWS ? 1 : 64) volatile char larger[100] = {};
  if (n == 3 && opaque(THROWS)) throw n;
  if (n < 2) co_return n;
  int first = co_await even(n - 1) + opaque((unsigned long)larger) % alignof(larger);
  co_return first + co_await odd(n - 2) + larger[0];
}
Task<int> both(int n) { co_return n < 2 ? n : co_await both(n - 1) + co_await both(n - 2); }
int main() {
  try { std::printf("%d\n", sync_wait(even(opaque(20)))); } catch (int n) { std::printf("threw %d\n", n); }
}"#,
    );
    for (flags, output) in [
        ("-DTHROWS=0 -fcoro-aligned-allocation -fno-sized-deallocation", "6765\n"),
        ("-DTHROWS=1 -fsanitize=address", "threw 3\n"),
    ] {
        let run = sandbox
            .shell(&format!("{CC} -O2 -g {flags} a.cpp && ASAN_OPTIONS=detect_leaks=0 ./a.out"));
        assert_eq!(run.ok(), output);
        let probe = coro_tests::Probe::find(&run.stderr).unwrap();
        assert!(probe.allocs < 200 && probe.live == 0, "{}", run.stderr);
    }
    let script = "coroc cc --require-elision=both $CLANGXX -std=c++20 -O2 -DTHROWS=0 -c a.cpp";
    sandbox.shell(script).fails(1, "several frames of a recursion");
}

#[test]
fn a_coroutine_can_hold_one_whose_ramp_calls_itself() {
    let sandbox = with_source(
        r#"struct Eager {
  struct promise_type {
    int value;
    Eager get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_value(int number) { value = number; }
    void unhandled_exception() { std::abort(); }
  };
  std::coroutine_handle<promise_type> handle;
  ~Eager() { handle.destroy(); }
};
ATTRIBUTE static Eager depth(int n) { co_return n ? depth(n - 1).handle.promise().value + 1 : 0; }
static Task<int> outer() { co_return depth(opaque(3)).handle.promise().value; }
int main() { std::printf("%d\n", sync_wait(outer())); }"#,
    );
    for flags in ["-O2 -DATTRIBUTE=", "-Oz -DATTRIBUTE=", "-O2 '-DATTRIBUTE=[[gnu::noinline]]'"] {
        check(&sandbox, flags, "3\n", 3);
    }
}

#[test]
fn required_elision_fails_on_both_sides_of_a_call_between_files() {
    let script = "coroc cc --require-elision $CLANGXX -std=c++20 -O2 -c a.cpp";
    with_source("Generator<int> numbers() { co_yield 5; }").shell(script).fails(1, "[exported]");
    let caller = "Generator<int> numbers();\nint first() { return numbers().next(); }";
    with_source(caller).shell(script).fails(1, "[imported]");
}

#[test]
fn a_cycle_that_only_llvm_finds_breaks_no_build() {
    let sandbox = with_source(
        r#"int total(int n);
static Generator<int> child(int n) { int below = n ? CALL(n - 1) + 1 : 0; co_yield below; }
Generator<int> parent(int n) { for (int value : child(n)) co_yield value + 1; }
int main() { std::printf("%d\n", total(opaque(3))); }"#,
    );
    let total = "Generator<int> parent(int);\nint total(int n) { return parent(n).next(); }\n";
    sandbox.write("total.cpp", format!("{}\n{total}", corpus_headers().lines().nth(1).unwrap()));
    sandbox.write("table.h", "int total(int);\nstatic int (*table[])(int) = {total, total};\n");
    for flags in [
        "-DCALL=total -flto=thin -fuse-ld=lld total.cpp",
        "'-DCALL=table[n & 1]' -include table.h -include total.cpp",
    ] {
        let run = sandbox.shell(&format!("{CC} -O2 {flags} a.cpp && ./a.out"));
        assert_eq!((run.ok(), run.stderr.lines().count()), ("7\n", 1), "{flags}: {}", run.stderr);
    }
}

#[test]
fn a_holder_needs_no_more_alignment_than_it_did() {
    let sandbox = with_source(
        r#"struct Loose {
  struct promise_type {
    static void* operator new(std::size_t size) { return static_cast<char*>(::operator new(size + 8)) + 8; }
    static void operator delete(void* frame) { ::operator delete(static_cast<char*>(frame) - 8); }
    Loose get_return_object() { return {}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::abort(); }
  };
};
std::coroutine_handle<> waiting;
struct Park : std::suspend_always { void await_suspend(std::coroutine_handle<> self) { waiting = self; } };
[[gnu::noinline]] static Generator<int> misalignment() {
  alignas(16) char block[16];
  co_yield opaque((unsigned long)block) % 16;
}
[[gnu::noinline]] Loose holder() {
  Generator<int> child = misalignment();
  co_await Park{};
  std::printf("%d\n", child.next());
}
int main() { holder(); waiting.resume(); }"#,
    );
    check(&sandbox, "-O2", "0\n", 1);
}

#[test]
fn optnone_costs_only_its_own_sites() {
    let sandbox = with_source(
        &CHAIN.replace("[[gnu::noinline]] Task<int> pair", "[[clang::optnone]] Task<int> pair"),
    );
    check(&sandbox, "-O2", "28\n", 3);
}

#[test]
fn llvm_does_not_take_a_holder_to_a_stack_that_ends_under_it() {
    let sandbox = with_source(
        r#"#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>
volatile int* shown;
[[gnu::noinline]] static Generator<int> child() { volatile int kept = 42; shown = &kept; co_yield 0; }
static Generator<int> parent() { Generator<int> own = child(); co_yield own.next(); }
static void* first(void*) {
  auto own = parent().release();
  own.resume();
  if (opaque(1)) syscall(SYS_exit, 0), __builtin_unreachable();
  own.destroy();
  return nullptr;
}
static void* second(void*) { clobber_stack(); return nullptr; }
int main() {
  for (auto start : {first, second}) {
    pthread_t thread;
    pthread_create(&thread, nullptr, start, nullptr);
    pthread_join(thread, nullptr);
  }
  std::printf("%d\n", *shown);
}"#,
    );
    check(&sandbox, "-O2 -pthread -include initializer_list", "42\n", 1);
}
