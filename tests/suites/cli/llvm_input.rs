//! Clang's IR in each form that a user may bring, and programs that meet native libraries.

use coro_tests::{read, tests_dir};

use crate::{Expectations, Sandbox, assert_contains};

/// Runs clang on files of the sandbox, with the corpus on its include path.
fn clang(sandbox: &Sandbox, args: &str) {
    let corpus = tests_dir().join("corpus");
    sandbox.shell(&format!("$CLANGXX -std=c++20 -w -I '{}' {args}", corpus.display())).ok();
}

fn with_corpus_program(name: &str) -> (Sandbox, String) {
    let expected = read(&tests_dir().join(format!("corpus/{name}.out"))).unwrap();
    (Sandbox::with("main.cpp", format!("#include <{name}.cpp>")), expected)
}

#[test]
fn every_optimisation_level_gives_usable_ir() {
    let (sandbox, expected) = with_corpus_program("features/await_suspend_forms");
    for level in ["-O1", "-O3 -g", "-Os -fno-discard-value-names", "-O0 -g"] {
        clang(&sandbox, &format!("{level} -Xclang -disable-llvm-passes -S -emit-llvm main.cpp"));
        assert_eq!(sandbox.coroc("run main.ll").ok(), expected, "{level}");
    }
}

#[test]
fn ir_that_llvm_has_split_runs_in_constant_stack() {
    let (sandbox, expected) = with_corpus_program("hazards/symmetric_transfer_depth");
    for level in ["-O0", "-O2 -g"] {
        clang(&sandbox, &format!("{level} -S -emit-llvm main.cpp"));
        assert_eq!(sandbox.coroc("run main.ll").ok(), expected, "{level}");
    }
}

#[test]
fn bitcode_gets_the_command_that_makes_text() {
    let sandbox = Sandbox::with("main.cpp", "int main() {}");
    clang(&sandbox, "-c -emit-llvm main.cpp");
    let finished = sandbox.coroc("run main.bc");
    finished.fails(1, "bitcode");
    assert_contains(&finished.stderr, "-Xclang -disable-llvm-passes -S -emit-llvm");
}

#[test]
fn an_unsupported_construct_is_refused_only_if_the_program_can_reach_it() {
    let sandbox = Sandbox::with(
        "main.cpp",
        "void special() {\n  asm volatile(\"wfi_or_hlt\");\n}\nint main() { CALL; }\n",
    );
    sandbox.coroc("run -DCALL= main.cpp").ok();
    let finished = sandbox.coroc("run -DCALL=special() main.cpp");
    finished.fails(1, "inline assembly (`wfi_or_hlt`) is not supported");
    assert_contains(&finished.stderr, "main.cpp:2:3");
}

const LIBRARY: &str = "
#include <include/support.h>
#include <include/task.h>

Task<long> native_task(long n) {
  if (n < 0) throw Failure{5};
  co_return n % 3;
}

Task<long> native_loop(Task<long> (*make)(long), long count) {
  long total = 0;
  while (count--) total += co_await make(count);
  co_return total;
}

void resume_and_destroy(std::coroutine_handle<> handle) {
  handle.resume();
  handle.destroy();
}
";

const CLIENT: &str = r#"
#include <include/support.h>
#include <include/task.h>

Task<long> native_task(long);
Task<long> native_loop(Task<long> (*)(long), long);
void resume_and_destroy(std::coroutine_handle<>);

Task<long> own_task(long n) { co_return n % 2; }

Task<long> own_loop(long count) {
  long total = co_await native_loop(own_task, count);
  try {
    for (;;) total += co_await native_task(--count);
  } catch (Failure failure) {
    co_return total + failure.code;
  }
}

struct Bare {
  struct promise_type : detail::TaskPromise<void> {
    Bare get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
  };
  std::coroutine_handle<> handle;
};

Bare interrupted() {
  Tracked local;
  co_await std::suspend_always{};
  std::abort();
}

int main() {
  std::printf("%ld\n", sync_wait(own_loop(600000)));
  resume_and_destroy(interrupted().handle);
  Tracked::print();
}
"#;

#[test]
fn handles_and_exceptions_cross_to_a_library_and_back() {
    let sandbox = Sandbox::with("lib/peer.cpp", LIBRARY);
    sandbox.write("main.cpp", CLIENT);
    clang(&sandbox, "-O2 -shared -fPIC lib/peer.cpp -o lib/libpeer.so");
    clang(&sandbox, "-O2 -Xclang -disable-llvm-passes -S -emit-llvm main.cpp");
    sandbox.coroc("run main.ll").fails(1, "native_task(long)");
    sandbox.coroc("run main.ll -l peer").fails(1, "peer");
    for run in ["coroc run -L lib", "coroc run -O0 -Llib", "LD_LIBRARY_PATH=lib coroc run"] {
        // A frame for each of the 2.4 million transfers would not fit this stack.
        let finished = sandbox.shell(&format!("ulimit -s 4096; {run} main.ll -lpeer"));
        assert_eq!(finished.ok(), "900005\nconstructed 1, destroyed 1\n", "{run}");
    }
}

#[test]
fn the_cpp_library_is_the_one_that_the_loader_would_find() {
    let sandbox = Sandbox::with("main.cpp", "int only_here();\nint main() { return only_here(); }");
    sandbox.write("lib/marked.cpp", "int only_here() { return 0; }");
    clang(&sandbox, "-S -emit-llvm main.cpp");
    clang(&sandbox, "-shared -fPIC -nostdlib++ lib/marked.cpp -o lib/libstdc++.so.6");
    sandbox.coroc("run main.ll").fails(1, "only_here()");
    sandbox.shell("LD_LIBRARY_PATH=lib coroc run main.ll").ok();
}
