//! `coroc build --backend clang`, and what else `--emit exe` links.

use crate::{Expectations, LOCAL, Sandbox, assert_contains, corpus_headers};

fn two_files() -> Sandbox {
    let main = r#"Generator<int> up_to(int);
extern "C" int scale(int);
int main() {
  int sum = 0;
  for (int value : up_to(opaque(4))) sum += value;
  std::printf("%d\n", SCALE(sum));
}"#;
    let sandbox = Sandbox::with("main.cpp", corpus_headers() + main);
    let generator = corpus_headers().lines().nth(1).unwrap().to_owned();
    let count = "[[gnu::noinline]] Generator<int> up_to(int n) { for (int i = 1; i <= n; ++i) co_yield i; }";
    sandbox.write("count.cpp", format!("{generator}\n{count}"));
    sandbox.write("scale.c", "int factor(void); int scale(int n) { return factor() * n; }");
    sandbox.write("factor.c", "int factor(void) { return 3; }");
    sandbox
}

#[test]
fn elision_crosses_files() {
    let sandbox = two_files();
    for build in [
        "--emit exe -o app",
        "-o both.o && $CLANGXX both.o -o app",
        "--emit asm -o a.s && $CLANGXX a.s -o app",
    ] {
        let run = sandbox.shell(&format!(
            "coroc build --backend clang -DSCALE= main.cpp count.cpp {build} && ./app"
        ));
        assert_eq!((run.ok(), &*run.stderr), ("10\n", "allocs=0 bytes=0 live=0\n"), "{build}");
    }
    let run = sandbox.shell(
        "coroc build --backend clang --no-elide --emit exe -DSCALE= main.cpp count.cpp && ./main",
    );
    assert_contains(&run.stderr, "allocs=1 ");
}

#[test]
fn the_edited_ir_can_be_shown_and_compiled() {
    let sandbox = two_files();
    let shown = sandbox.shell("coroc build --emit llvm -DSCALE= main.cpp count.cpp | tee a.ll");
    assert_contains(shown.ok(), "%coroc.slot.0 = alloca");
    assert_eq!(sandbox.shell("$CLANGXX -w -O2 a.ll && ./a.out").ok(), "10\n");
}

#[test]
fn an_executable_takes_objects_archives_and_linker_flags() {
    let sandbox = two_files();
    sandbox.shell("cc -c scale.c factor.c && ar rc libfactor.a factor.o").ok();
    for backend in ["clang", "cranelift"] {
        let run = sandbox.shell(&format!(
            "coroc build --backend {backend} --emit exe -DSCALE=scale main.cpp count.cpp scale.o libfactor.a \
             --ldflag=-Wl,-Map={backend}.map && ./main"
        ));
        assert_eq!((run.ok(), &*run.stderr), ("30\n", "allocs=0 bytes=0 live=0\n"), "{backend}");
        assert!(sandbox.path(&format!("{backend}.map")).exists());
    }
}

#[test]
fn what_cannot_be_done_is_refused() {
    let sandbox = Sandbox::with("a.coro", LOCAL);
    sandbox.shell("coroc build --backend clang a.coro").fails(1, "cannot compile `a.coro`");
    sandbox.coroc("build --backend clang --emit clif a.coro").fails(1, "cannot emit");
    sandbox.coroc("build --backend cranelift --emit llvm a.coro").fails(1, "cannot emit");
    sandbox.coroc("build a.coro b.o").fails(1, "only `--emit exe` links");
    sandbox.coroc("build --emit exe b.o").fails(1, "no source file");
    let split = "$CLANGXX -std=c++20 -O2 -S -emit-llvm count.cpp && coroc build --backend clang --require-elision count.ll";
    two_files().shell(split).fails(1, "already split");
    sandbox.write("bad.cpp", "int f() { return missing; }");
    sandbox.shell("coroc build --backend clang bad.cpp").fails(1, "bad.cpp:1");
    assert!(!sandbox.path("bad.o").exists());
}
