//! An import is bound only to what it says it is.

use coroc::{Error, Host, Module, Options};

fn parse(name: &str, text: &str) -> Module {
    Module::parse(text, name).unwrap()
}

/// A program that makes a task of this name, and destroys it.
pub fn starts_task(name: &str) -> Module {
    let text = format!(
        "fn @{name}(i64) -> ptr task()
        fn @main() -> i32 {{\n %task = call @{name}(0)\n coro.destroy %task\n return 0\n}}"
    );
    parse("task.coro", &text)
}

#[test]
fn a_forgotten_task_is_not_the_c_librarys_function() {
    let options = Options::default();
    for name in ["sleep", "malloc", "round"] {
        let lowered = starts_task(name).lower(&options).unwrap();
        let in_jit = lowered.clone().jit(&Host::new()).unwrap_err();
        let mut linking = Host::new();
        linking.linker(crate::gnu_tool("g++").get_program());
        for error in [in_jit, lowered.executable(&linking).unwrap_err()] {
            assert!(error.message().starts_with(&format!("unresolved symbol `{name}`")), "{error}");
            assert_eq!(error.location().unwrap().file, "task.coro");
        }
        let mut host = Host::new();
        host.task(name, |_: i64| async {});
        let jit = starts_task(name).jit(&options, &host).unwrap();
        // SAFETY: it only makes and destroys the host's task.
        assert_eq!(unsafe { jit.function::<(), i32>("main") }.unwrap().call(()), 0);
    }
}

#[test]
fn a_hosts_symbol_has_none_of_its_namesakes_effects() {
    use std::sync::atomic::{AtomicBool, Ordering};
    static IS_CALLED: AtomicBool = AtomicBool::new(false);
    extern "C" fn strlen(_: *const u8) -> i64 {
        IS_CALLED.swap(true, Ordering::Relaxed).into()
    }
    let module =
        parse("f.coro", "fn @strlen(ptr) -> i64\nfn @f() {\n call @strlen(\"\")\n return\n}");
    let jit = module.jit(&Options::default(), Host::new().symbol("strlen", strlen as _)).unwrap();
    // SAFETY: the symbol has the declared signature.
    unsafe { jit.function::<(), ()>("f") }.unwrap().call(());
    assert!(IS_CALLED.load(Ordering::Relaxed));
}

const DEFINITIONS: &str = "
coro @numbers(%n: i64) generator(i64) {
  $promise = slot i64
  suspend
  suspend final
}
fn @plain(%n: i64) -> ptr {
  return null
}
alias @other_name = @numbers
fn @hosted(i64) -> ptr task(i64)";

/// Links in both orders, which must agree.
fn link_with(import: &str) -> Result<Module, Error> {
    let modules = [parse("import.coro", import), parse("definitions.coro", DEFINITIONS)];
    let reversed = Module::link(modules.iter().rev().cloned());
    let linked = Module::link(modules);
    assert_eq!(linked.is_ok(), reversed.is_ok(), "{import}");
    linked
}

#[test]
fn linking_holds_imports_to_their_definitions() {
    expect_test::expect![[r#"
        import.coro:1:4: `numbers` is `(i64) task(i64)` here, but `(i64) generator(i64)` in another module
          help: the other is at definitions.coro:2"#]]
    .assert_eq(&link_with("fn @numbers(i64) -> ptr task(i64)").unwrap_err().to_string());
    for import in [
        "fn @numbers(i64) -> ptr generator(i32)",
        "fn @numbers(i32) -> ptr generator(i64)",
        "fn @numbers(i64, i64) -> ptr generator(i64)",
        "fn @numbers(i64) -> i64",
        "fn @other_name(i64) -> ptr task()",
        "fn @plain(i64) -> ptr task()",
        "fn @plain(f64) -> ptr",
        "fn @plain(i64)",
        "fn @plain(i64, ...) -> ptr",
        "weak fn @plain() {\n return\n}",
        "fn @hosted(i64) -> ptr task()",
        "fn @hosted() -> ptr",
    ] {
        let error = link_with(import).expect_err(import);
        assert!(error.message().ends_with("in another module"), "{import}: {error}");
    }
    for import in [
        "fn @numbers(i64) -> ptr generator(i64)",
        "fn @numbers(i64 noundef) -> ptr nounwind",
        "internal fn @plain() {\n return\n}",
    ] {
        link_with(import).expect(import);
    }
}

#[test]
fn plain_declarations_of_one_import_may_differ() {
    let one = "fn @snprintf(ptr, i64, ptr) -> i32
        fn @one() -> i32 {\n %n = call @snprintf(null, 0, \"a\")\n return %n\n}";
    let two = "fn @snprintf(ptr, i64, ptr, ...) -> i32
        fn @two() -> i32 {\n %n = call @snprintf(null, 0, \"%d\", i32 10)\n return %n\n}";
    let linked = Module::link([parse("one.coro", one), parse("two.coro", two)]).unwrap();
    let jit = linked.jit(&Options::default(), &Host::new()).unwrap();
    for (name, length) in [("one", 1), ("two", 2)] {
        // SAFETY: each only measures a text.
        assert_eq!(unsafe { jit.function::<(), i32>(name) }.unwrap().call(()), length);
    }
}

#[test]
fn linking_keeps_the_protocol_of_an_import() {
    let linked = link_with("fn @hosted(i64) -> ptr").unwrap().to_string();
    assert!(linked.contains("fn @hosted(i64) -> ptr task(i64)"), "{linked}");
}

#[test]
fn c_declares_as_it_likes_and_states_no_protocol() {
    let c = "declare void @plain()\ndefine ptr @made_in_c(i64 %n) {\n call void @plain()\n ret ptr null\n}";
    let link = |import: &str| {
        let c = Module::import_llvm(c, "c.ll").unwrap();
        Module::link([c, parse("definitions.coro", DEFINITIONS), parse("import.coro", import)])
    };
    link("fn @made_in_c(i64) -> ptr task()").unwrap();
    link("fn @made_in_c(i32) -> ptr task()").unwrap_err();
}
