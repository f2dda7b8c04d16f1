//! The `[[clang::coro_await_elidable]]` declaration that `explain` offers does what it says.

use serde_json::Value;

use crate::{Expectations, Sandbox, assert_contains};

/// The members of a task that the analysis loses, because its promise passes through a volatile global.
const MEMBERS: &str = r#" {
 public:
  struct promise_type {
    std::coroutine_handle<> next = std::noop_coroutine();
    Task get_return_object() { return Task(std::coroutine_handle<promise_type>::from_promise(*this)); }
    std::suspend_always initial_suspend() noexcept { return {}; }
    struct Last : std::suspend_always {
      std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> h) noexcept { return h.promise().next; }
    };
    Last final_suspend() noexcept { return {}; }
    void return_void() {}
#ifdef TRANSFORM
    struct Where { Where(int = 0) {} };
    struct Awaiter {
      Task& task;
      bool await_ready() { return false; }
      auto await_suspend(std::coroutine_handle<> c) { return task.await_suspend(c); }
      void await_resume() {}
    };
    Awaiter await_transform(const Task& task, const Where& = {}) { return {const_cast<Task&>(task)}; }
#endif
    void unhandled_exception() {}
  };
  std::coroutine_handle<promise_type> h;
  explicit Task(std::coroutine_handle<promise_type> made) { last = made.address(); h = h.from_address(last); }
  bool await_ready() { return false; }
  std::coroutine_handle<> await_suspend(std::coroutine_handle<> c) { h.promise().next = c; return h; }
#ifdef PADDED
  int extra = 0;
#endif
#ifdef TRIVIAL
  void await_resume() { h.destroy(); }
#else
  void await_resume() {}
  ~Task() { h.destroy(); }
#endif
};
"#;

const AWAITS: &str = "Parent parent() { co_await child(); }";

/// A library in which `head` and `tail` stand around that task, and a program that uses it as `ty`.
fn project(head: &str, tail: &str, ty: &str, parent: &str) -> Sandbox {
    let prelude = "#include <coroutine>\n#include <cstddef>\ninline void* volatile last;";
    let sandbox = Sandbox::with("lib.h", format!("{prelude}\n{head}{MEMBERS}{tail}\n"));
    let program = format!(
        "#include \"lib.h\"\n#include <cstdio>\nusing Child = {ty};\n\
         #ifndef Parent\nusing Parent = Child;\n#endif\n\
         Child child() {{ std::puts(\"ran\"); co_return; }}\n{parent}\n\
         int main() {{ parent().h.resume(); }}\n"
    );
    sandbox.write("main.cpp", program);
    sandbox
}

fn child_site(sandbox: &Sandbox, command: &str) -> Value {
    let report = sandbox.shell(command).json();
    let mut sites = report["sites"].as_array().unwrap().iter();
    sites.find(|site| site["coroutine"] == "child()").unwrap().clone()
}

const FROM_SOURCE: &str = "coroc explain --format json main.cpp";
const FROM_BARE_IR: &str = "$CLANGXX -std=c++20 -O2 -Xclang -disable-llvm-passes -S -emit-llvm \
                            main.cpp && coroc explain --format json main.ll";

fn help(sandbox: &Sandbox, command: &str) -> String {
    child_site(sandbox, command)["help"].as_str().unwrap().to_owned()
}

/// Pastes the printed line, checks that it works, and gives it without its attribute.
fn apply(sandbox: &Sandbox, command: &str) -> String {
    let help = help(sandbox, command);
    assert_contains(&help, "put this line");
    assert_contains(&help, "that promises");
    let offer = help.lines().find(|line| line.contains("put this line")).unwrap();
    let line = offer.rsplit('`').nth(1).unwrap();
    let program = String::from_utf8(sandbox.read("main.cpp")).unwrap();
    sandbox.write("main.cpp", format!("{line}\n{program}"));
    sandbox.shell("$CLANGXX -std=c++20 -Wall -Werror -fsyntax-only main.cpp").ok();
    assert_eq!(child_site(sandbox, command)["proof"], "promised", "{line}");
    assert_eq!(sandbox.shell("coroc run main.cpp").ok(), "ran\n");
    line.replace("[[clang::coro_await_elidable]] ", "")
}

#[test]
fn the_line_agrees_with_the_header() {
    for (head, tail, ty, expected) in [
        ("struct Task", "", "Task", "struct Task;"),
        ("#define TRIVIAL\n#define PADDED\nstruct Task", "", "Task", "struct Task;"),
        ("#define TRANSFORM\nstruct Task", "", "Task", "struct Task;"),
        ("#define TRIVIAL\nnamespace { class Task", "}", "Task", "namespace { class Task; }"),
        (
            "namespace a::b { inline namespace abi { template <typename T = void> class [[nodiscard]] Task",
            "} }",
            "a::b::Task<>",
            "namespace a { namespace b { inline namespace abi { template <class> class Task; } } }",
        ),
        (
            "template <class> struct Box;\n\
             template <auto A, std::size_t N, template <class> class B, bool... Flags> struct Task",
            "",
            "Task<1, 2, Box>",
            "template <auto, unsigned long, template <class> class, bool...> struct Task;",
        ),
        (
            "#define BEGIN namespace lib { inline namespace v2 {\nBEGIN struct Task",
            "} }",
            "lib::Task",
            "namespace lib { inline namespace v2 { struct Task; } }",
        ),
    ] {
        assert_eq!(apply(&project(head, tail, ty, AWAITS), FROM_SOURCE), expected);
    }
}

#[test]
fn without_debug_information_the_symbols_give_the_parameters() {
    let head = "namespace lib { template <class T, bool Eager, class... Rest> class Task";
    let sandbox = project(head, "}", "lib::Task<int, false, char>", AWAITS);
    assert_contains(&help(&sandbox, FROM_BARE_IR), "inferred from symbols");
    let expected = "namespace lib { template <class, bool, class...> class Task; }";
    assert_eq!(apply(&sandbox, FROM_BARE_IR), expected);
}

#[test]
fn a_parent_of_another_type_is_declared_too() {
    let other = format!("}} namespace b {{ class Task{MEMBERS} }}\n#define Parent b::Task");
    let sandbox = project("namespace a { struct Task", &other, "a::Task", AWAITS);
    let expected = "namespace a { struct Task; } namespace b { class Task; }";
    assert_eq!(apply(&sandbox, FROM_SOURCE), expected);
}

#[test]
fn a_class_that_cannot_be_declared_first_needs_its_definition_changed() {
    for (head, tail, ty) in [
        ("struct Outer { struct Task", "};", "Outer::Task"),
        ("template <class> concept Any = true; template <Any T> struct Task", "", "Task<int>"),
        ("enum Mode { Lazy }; template <Mode M> struct Task", "", "Task<Lazy>"),
        ("template <class> struct Task; template <class T> struct Task<T*>", "", "Task<int*>"),
    ] {
        let help = help(&project(head, tail, ty, AWAITS), FROM_SOURCE);
        assert_contains(&help, "to each definition of");
        assert!(!help.contains("put this line"), "{help}");
    }
}

#[test]
fn nothing_is_offered_where_the_attribute_would_not_help() {
    for parent in [
        "Parent parent() { Child named = child(); co_await named; }",
        "Child make() { return child(); }\nParent parent() { co_await make(); }",
        "Child& pass(Child&& c) { return c; }\nParent parent() { co_await pass(child()); }",
        "Child other() { co_return; }\nParent parent() { co_await (last ? child() : other()); }",
        "struct Around : std::suspend_never { Child c; };\nParent parent() { co_await Around{{}, child()}; }",
    ] {
        let help = help(&project("struct Task", "", "Task", parent), FROM_SOURCE);
        assert!(!help.contains("coro_await_elidable"), "{parent}: {help}");
    }
    let named = "Parent parent() { Child named = child(); co_await named; }";
    let sandbox = project("#define TRANSFORM\nstruct Task", "", "Task", named);
    assert!(!help(&sandbox, FROM_BARE_IR).contains("coro_await_elidable"));

    let too_large = format!("{FROM_SOURCE} --max-elided-size 8");
    let help = help(&project("struct Task", "", "Task", AWAITS), &too_large);
    assert!(!help.contains("coro_await_elidable"), "{help}");
}

#[test]
fn the_librarys_line_is_named() {
    let sandbox = project("struct Task", "", "Task", AWAITS);
    let stopped = &child_site(&sandbox, FROM_SOURCE)["stopped_at"];
    assert_eq!(stopped["location"]["file"], "lib.h");
    let text = sandbox.shell("coroc explain --name child main.cpp");
    assert_contains(text.ok(), "last = made.address();");
    assert_contains(text.ok(), "the proof stops here, in `Task::Task`");
}
