//! What clang was asked for and the code does not do is named in one warning.

use coro_tests::Clang;

use crate::{Expectations, Sandbox, assert_contains, run};

const PROGRAM: &str = r#"
#include <string.h>
[[gnu::noinline]] int first(const char *text) { return text[0]; }
int main(int count, char **words) {
  char name[16];
  strncpy(name, words[count - 1], count * 8);
  return first(name) == 0;
}
"#;

const ARM: &str = "--target=aarch64-linux-gnu";

/// The warnings of a build that succeeds.
fn warnings(compiler: &Clang, flags: &str) -> Vec<String> {
    let sandbox = Sandbox::with("in.cpp", PROGRAM);
    let mut command = sandbox.command(&["build", "in.cpp", "--cxx"]);
    command.arg(&compiler.program);
    let built = run(command.args(flags.split_whitespace().map(|it| format!("--cxxflag={it}"))));
    built.ok();
    built.stderr.lines().filter(|line| !line.is_empty()).map(str::to_owned).collect()
}

/// The warning names the first flag, or else that up to its `=`.
fn assert_each_warns_once(cases: &[&str]) {
    for flags in cases {
        let said = warnings(&Clang::v22(), flags);
        assert_eq!(said.len(), 1, "{flags}: {said:?}");
        let flag = flags.split(' ').next().unwrap().trim_start_matches("-D");
        let has_own_row = flag.starts_with("-fsanitize=") || flag == "-mcmodel=kernel";
        let name = if has_own_row { flag } else { flag.split('=').next().unwrap() };
        assert_contains(&said[0], &format!("warning: `{name}` is "));
    }
}

#[test]
fn hardening() {
    assert_each_warns_once(&[
        "-fstack-protector",
        "-fstack-protector-strong",
        "-fstack-protector-all",
        "-fcf-protection",
        "-fcf-protection=return",
        &format!("-mbranch-protection=standard {ARM}"),
        &format!("-mbranch-protection=pac-ret {ARM}"),
        "-D_FORTIFY_SOURCE=2",
        "-D_FORTIFY_SOURCE=3",
        "-fzero-call-used-regs=all",
        "-mretpoline",
        "-mfunction-return=thunk-extern",
        "-mspeculative-load-hardening",
        "-mharden-sls=all",
        "-mlvi-cfi",
        "-mindirect-branch-cs-prefix",
    ]);
}

#[test]
fn sanitizers() {
    assert_each_warns_once(&[
        "-fsanitize=address",
        "-fsanitize=memory",
        "-fsanitize=thread",
        "-fsanitize=undefined",
        "-fsanitize=type",
        "-fsanitize=leak",
        "-fsanitize=dataflow -fno-sanitize-ignorelist",
        "-fsanitize=realtime",
        "-fsanitize=local-bounds",
        "-fsanitize=safe-stack",
        "-fsanitize=shadow-call-stack",
        "-fsanitize=kcfi",
        "-fsanitize=scudo",
        "-fsanitize-trap=object-size -fsanitize=object-size",
        "-fexperimental-sanitize-metadata=all",
        "-fsanitize=cfi -flto -fvisibility=hidden -fno-sanitize-ignorelist",
        &format!("-fsanitize=hwaddress {ARM}"),
    ]);
}

#[test]
fn instrumentation_and_code_generation() {
    assert_each_warns_once(&[
        "--coverage",
        "-fprofile-generate",
        "-fprofile-instr-generate",
        "-fprofile-instr-generate -fcoverage-mapping",
        "-fsanitize-coverage=trace-pc",
        "-pg",
        &format!("-pg {ARM}"),
        "-finstrument-functions",
        "-fxray-instrument",
        "-fpatchable-function-entry=4,2",
        "-fsplit-stack",
        "-mstackrealign",
        "-mgeneral-regs-only",
        "-mcmodel=large",
        "-mcmodel=kernel",
        "-mno-80387",
        "-femulated-tls",
        "-fdenormal-fp-math=preserve-sign",
        "-fpseudo-probe-for-profiling",
        "-fstack-usage",
        "-fstack-size-section",
        "-Wframe-larger-than=8",
        &format!("-mstrict-align {ARM}"),
    ]);
}

#[test]
fn attributes_that_forbid_or_discourage_a_call() {
    let build = |attribute: &str, argument: &str| {
        let source = format!(
            r#"extern "C" [[gnu::{attribute}("too large")]] void complain();
            static void check(int size) {{ if (size > 8) complain(); }}
            int main(int count, char **) {{ check({argument}); }}"#
        );
        let sandbox = Sandbox::with("in.cpp", &source);
        run(sandbox.command(&["build", "in.cpp", "--cxx"]).arg(&Clang::v22().program))
    };
    let optimised_away = build("error", "4");
    optimised_away.ok();
    assert_eq!(optimised_away.stderr, "");
    let forbidden = build("error", "count");
    assert!(!forbidden.status.success());
    assert_contains(&forbidden.stderr, "a call of a `[[gnu::error]]` function (`complain`)");
    let discouraged = build("warning", "count");
    discouraged.ok();
    assert_contains(&discouraged.stderr, "warning: `[[gnu::warning]]` is ignored");
}

#[test]
fn what_is_given_or_switched_off_is_silent() {
    let given = "-fstack-clash-protection -ftrivial-auto-var-init=zero -fno-omit-frame-pointer -mno-red-zone";
    let off = "-fzero-call-used-regs=skip -fcf-protection=none -fsanitize=leak -fno-sanitize=all";
    let arm = format!("{ARM} -mbranch-protection=none -ffixed-x18");
    for compiler in [Clang::v19(), Clang::v22()] {
        for flags in ["", given, off, &arm] {
            assert_eq!(warnings(&compiler, flags), [""; 0], "{flags}");
        }
    }
    if let Some(compiler) = Clang::v23() {
        assert_eq!(warnings(&compiler, ""), [""; 0]);
    }
}

#[test]
fn several_files_give_one_warning_where_code_is_made() {
    let sandbox = Sandbox::with("a.ll", "define i32 @main() sspreq {\n  ret i32 0\n}");
    let other = "define void @f() #0 {\n  ret void\n}\nattributes #0 = { sspreq }";
    sandbox.write("b.ll", other);
    for (subcommand, count) in [("run", 1), ("build", 1), ("check", 1), ("opt", 1), ("explain", 0)]
    {
        let done = sandbox.coroc(&format!("{subcommand} a.ll b.ll"));
        done.ok();
        assert_eq!(done.stderr.matches("`-fstack-protector-all`").count(), count, "{subcommand}");
    }
    let module = coroc::Module::import_llvm(other, "b.ll").unwrap();
    let expected = "`-fstack-protector-all` is ignored: the code has no stack canaries";
    assert_eq!(module.warnings().collect::<Vec<_>>(), [expected]);
}
