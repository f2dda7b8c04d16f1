//! What a module's declarations resolve to, and what it exports.

use std::path::Path;
use std::process::Command;

use coroc::{Host, Module, Options};

use crate::imports::starts_task;

const ASKS: &str = "
fn @answer() -> i32
fn @main() -> i32 {
  %n = call @answer()
  return %n
}
fn @unused() {
  return
}";

fn asks() -> Module {
    Module::parse(ASKS, "asks.coro").unwrap()
}

fn result_of_main(module: Module, host: &Host) -> i32 {
    let jit = module.jit(&Options::default(), host).unwrap();
    // SAFETY: each test's `answer` only gives a number.
    unsafe { jit.function::<(), i32>("main") }.unwrap().call(())
}

/// Under an emulator, `c++` would link for the machine's own processor.
const LINKER: &str = if cfg!(target_arch = "aarch64") { "aarch64-linux-gnu-g++" } else { "c++" };

fn compile_c(folder: &Path, source: &str, args: &str) {
    std::fs::write(folder.join("answer.c"), source).unwrap();
    let status = crate::gnu_tool("gcc").current_dir(folder).args(args.split(' ')).status();
    assert!(status.unwrap().success());
}

#[test]
fn a_symbol_is_an_address_of_the_host() {
    extern "C" fn answer() -> i32 {
        42
    }
    assert_eq!(result_of_main(asks(), Host::new().symbol("answer", answer as *const u8)), 42);
}

#[test]
fn a_library_serves_the_jit_and_an_executable() {
    let folder = tempfile::tempdir().unwrap();
    let source = "int answer_of_library(void) { return 7; }";
    compile_c(folder.path(), source, "-shared -fPIC answer.c -o libanswer.so");
    let module = Module::parse(&ASKS.replace("answer", "answer_of_library"), "a.coro").unwrap();
    let mut host = Host::new();
    // SAFETY: the library has no initialisers of its own.
    unsafe { host.linker(LINKER).library_path(folder.path()).library("answer") };
    assert_eq!(result_of_main(module.clone(), &host), 7);

    let lowered = module.lower(&Options::default()).unwrap();
    assert!(lowered.clone().executable(&host).unwrap().bytes.starts_with(b"\x7fELF"));
    let error = lowered.executable(host.linker("no-such-driver")).unwrap_err();
    assert!(error.message().contains("no-such-driver"), "{error}");
}

#[test]
fn a_library_may_supply_a_task_that_has_a_name_of_the_c_library() {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempfile::tempdir().unwrap();
    let source = "void _exit(int);
        static void destroy(void *frame) { _exit(42); }
        static void *frame[8] = {destroy, destroy};
        void *sleep(long time) { return frame; }";
    compile_c(folder.path(), source, "-w -shared -fPIC answer.c -o libtasks.so");
    let mut host = Host::new();
    // SAFETY: the libraries are only linked against.
    unsafe { host.linker(LINKER).library_path(folder.path()).library("m").library("tasks") };
    let build = |name| starts_task(name).lower(&Options::default()).unwrap().executable(&host);

    let program = folder.path().join("program");
    std::fs::write(&program, build("sleep").unwrap().bytes).unwrap();
    std::fs::set_permissions(&program, std::fs::Permissions::from_mode(0o755)).unwrap();
    // A copy is run, since another test's child process may still hold the file open for writing.
    let copy = folder.path().join("copy");
    assert!(Command::new("cp").arg("-p").args([&program, &copy]).status().unwrap().success());
    let status = crate::start(&copy).status();
    assert_eq!(status.unwrap().code(), Some(42));
    for forgotten in ["read", "round"] {
        let error = build(forgotten).unwrap_err();
        assert!(error.message().starts_with("unresolved symbol"), "{error}");
    }
}

#[test]
fn every_unresolved_symbol_is_listed() {
    let text = "fn @a_()\nfn @b_()\nfn @f() {\n  call @a_()\n  call @b_()\n  return\n}";
    let error = Module::parse(text, "f.coro").unwrap().jit(&Options::default(), &Host::new());
    expect_test::expect![[r#"
        f.coro:4:3: unresolved symbol `a_`, which `f` uses, and 1 more
          help: add the file that defines it, or its library with `-l`
                unresolved symbol `b_`, which `f` uses"#]]
    .assert_eq(&error.unwrap_err().to_string());
}

#[test]
fn what_is_internalised_is_not_exported() {
    let (options, mut host) = (Options::default(), Host::new());
    host.function("answer", || 1_i32);
    let (mut by_name, mut as_program) = (asks(), asks());
    by_name.internalize(&["main"]);
    as_program.internalize_program(&options, &host).unwrap();
    for (module, exports_all) in [(asks(), true), (by_name, false), (as_program, false)] {
        assert!(module.defines("main") && !module.defines("answer"));
        let jit = module.jit(&options, &host).unwrap();
        assert!(jit.address("main").is_some());
        assert_eq!(jit.address("unused").is_some(), exports_all);
    }
}

#[test]
fn constructors_wait_for_the_host_and_run_once() {
    let text = r#"
@count = global i32 0
@llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 1, ptr @bump, ptr null }]
define internal void @bump() {
  %old = load i32, ptr @count
  %new = add i32 %old, 1
  store i32 %new, ptr @count
  ret void
}"#;
    let module = Module::import_llvm(text, "count.ll").unwrap();
    let jit = module.jit(&Options::default(), &Host::new()).unwrap();
    let count = jit.address("count").unwrap().cast::<i32>();
    // SAFETY: the global is an `i32`, and the constructor only adds to it.
    unsafe {
        assert_eq!(count.read(), 0);
        jit.initialize();
        jit.initialize();
        assert_eq!(count.read(), 1);
    }
}

#[test]
fn a_thread_that_ends_after_the_drop_can_still_call_the_host() {
    let registrations = [
        "call @__cxa_thread_atexit_impl(@at_end, null, @key)",
        "call @pthread_key_create(@key, @at_end)
         %key = load i32 @key
         call @pthread_setspecific(%key, @key)",
    ];
    for registration in registrations {
        let text = format!(
            "fn @__cxa_thread_atexit_impl(ptr, ptr, ptr) -> i32
            fn @pthread_key_create(ptr, ptr) -> i32
            fn @pthread_setspecific(i32, ptr) -> i32
            fn @note()
            global @key = i32 0
            fn @at_end(%unused: ptr) {{\n call @note()\n return\n }}
            fn @main() {{\n {registration}\n return\n }}"
        );
        let (sender, receiver) = std::sync::mpsc::channel();
        let thread = std::thread::spawn(move || {
            let alive = std::sync::Arc::new(());
            let (mut host, held) = (Host::new(), alive.clone());
            host.function("note", move || _ = (&held, sender.send(())));
            let module = Module::parse(&text, "a.coro").unwrap();
            let jit = module.jit(&Options::default(), &host).unwrap();
            // SAFETY: it only registers `at_end`.
            unsafe { jit.function::<(), ()>("main") }.unwrap().call(());
            drop((jit, host));
            assert_eq!(std::sync::Arc::strong_count(&alive), 2);
        });
        thread.join().unwrap();
        assert_eq!(receiver.try_recv(), Ok(()));
    }
}
