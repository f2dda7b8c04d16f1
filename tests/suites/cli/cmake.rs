//! A CMake project with a static and a shared library, built with the launcher as its users would.

use crate::{Expectations, Sandbox, assert_contains};

const LISTS: &str = "\
cmake_minimum_required(VERSION 3.20)
project(sums CXX)
set(CMAKE_CXX_STANDARD 20)
add_library(squares STATIC squares.cpp)
add_library(cubes SHARED cubes.cpp)
add_executable(app main.cpp)
target_link_libraries(app squares cubes)
target_precompile_headers(squares PRIVATE <coroutine>)
";

const SQUARES: &str = r#"#include "generator.h"
#include "limit.h"
[[gnu::noinline]] static Generator<int> squares(int limit) {
  for (int root = 1; root <= limit; ++root) {
    volatile int square = root * root;
    co_yield 0;
    co_yield int(square);
  }
}
int sum_of_squares() {
  int sum = 0;
  for (int value : squares(LIMIT)) sum += value;
  return sum;
}
"#;

const CUBES: &str = r#"#include "generator.h"
[[gnu::noinline]] static Generator<int> cubes(const int* roots, int count) {
  for (int index = 0; index < count; ++index) co_yield roots[index] * roots[index] * roots[index];
}
int sum_of_cubes(const int* roots, int count) {
  int sum = 0;
  for (int value : cubes(roots, count)) sum += value;
  return sum;
}
"#;

/// With an argument, it has the coroutine read past the end of an array.
const MAIN: &str = r#"#include <cstdio>
int sum_of_squares(), sum_of_cubes(const int*, int);
int main(int count, char**) {
  int roots[] = {1, 2};
  std::printf("%d %d\n", sum_of_squares(), sum_of_cubes(roots, 1 + count));
}
"#;

fn built(flags: &str) -> Sandbox {
    let sandbox = Sandbox::with("CMakeLists.txt", LISTS);
    sandbox.write("generator.h", include_str!("../../corpus/include/generator.h"));
    sandbox.write("limit.h", "#define LIMIT 3\n");
    for (name, text) in [("squares.cpp", SQUARES), ("cubes.cpp", CUBES), ("main.cpp", MAIN)] {
        sandbox.write(name, text);
    }
    let finished = sandbox.shell(&format!(
        "cmake -G Ninja -B build -DCMAKE_CXX_COMPILER=$CLANGXX -DCMAKE_CXX_COMPILER_LAUNCHER='coroc;cc' \
         -DCMAKE_BUILD_TYPE=RelWithDebInfo -DCMAKE_CXX_FLAGS='{flags}' && ninja -j3 -C build"
    ));
    assert!(!finished.ok().contains("warning"), "{}", finished.stdout);
    sandbox
}

#[test]
fn it_builds_rebuilds_and_can_be_debugged() {
    let sandbox = built("");
    assert_eq!(sandbox.shell("build/app").ok(), "14 9\n");
    let imports = sandbox.shell("nm -u build/libsquares.a build/libcubes.so");
    assert!(!imports.ok().contains("_Znwm"), "{}", imports.stdout);

    assert_contains(sandbox.shell("ninja -C build").ok(), "no work to do");
    let rebuilt = sandbox.shell("sleep 0.1; echo '#define LIMIT 4' > limit.h; ninja -C build");
    assert!(rebuilt.ok().contains("squares.cpp") && !rebuilt.stdout.contains("cubes.cpp"));
    assert_eq!(sandbox.shell("build/app").ok(), "30 9\n");

    let debugged = sandbox.shell(
        "gdb -q -batch -ex 'break squares.cpp:6' -ex run -ex continue -ex continue -ex 'print square' build/app",
    );
    assert_contains(debugged.ok(), "$1 = 9");
}

#[test]
fn address_sanitizer_finds_a_fault_in_an_elided_coroutine() {
    let sandbox = built("-fsanitize=address");
    assert_eq!(sandbox.shell("ASAN_OPTIONS=detect_leaks=0 build/app").ok(), "14 9\n");
    assert!(!sandbox.shell("nm -u build/libcubes.so").ok().contains("_Znwm"));
    let faulty = sandbox.shell("build/app too-far");
    assert!(!faulty.status.success());
    assert_contains(&faulty.stderr, "AddressSanitizer: stack-buffer-overflow");
    assert_contains(&faulty.stderr, "cubes.cpp:3");
}
