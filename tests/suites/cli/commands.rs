//! `run`, `opt` and `build`, and what all subcommands share.

use crate::{Expectations, LOCAL, PARKED, SUBCOMMANDS, Sandbox, assert_contains};

#[test]
fn help_version_and_completions() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.coroc("--version").ok(), concat!("coroc ", env!("CARGO_PKG_VERSION"), "\n"));
    for subcommand in SUBCOMMANDS.into_iter().chain([""]) {
        assert_contains(sandbox.coroc(&format!("{subcommand} --help")).ok(), "\nExample");
    }
    for shell in ["elvish", "fish", "powershell", "zsh"] {
        assert_contains(sandbox.coroc(&format!("completions {shell}")).ok(), "no-elide");
    }
    let completed = sandbox.shell(
        "source <(coroc completions bash); COMP_WORDS=(coroc run --no-e); COMP_CWORD=2
         _coroc coroc --no-e run; echo $COMPREPLY",
    );
    assert_eq!(completed.ok(), "--no-elide\n");
}

#[test]
fn the_examples_in_the_help_are_good_usage() {
    let sandbox = Sandbox::new();
    for subcommand in SUBCOMMANDS.into_iter().chain([""]) {
        let help = sandbox.coroc(&format!("{subcommand} --help"));
        for example in help.ok().lines().filter_map(|line| line.strip_prefix("  coroc ")) {
            let line = example.split("  ").next().unwrap().split(['|', '>', '&']).next().unwrap();
            sandbox.coroc(&line.replace("clang++", "clang++-22")).fails(1, "no such file");
        }
    }
}

#[test]
fn bad_usage_exits_with_2() {
    let sandbox = Sandbox::with("a.coro", LOCAL);
    for (line, message) in [
        ("run", "<FILE>"),
        ("biuld a.coro", "build"),
        ("run --no-such-flag a.coro", "--no-such-flag"),
        ("run --stat a.coro", "--stats"),
        ("build --cxxflag -Werror -Wall a.coro", "'--cxxflag=-Wall'"),
        ("run a.coro -v", "after '--'"),
        ("run -O9 a.coro", "9"),
        ("run --max-elided-size lots a.coro", "number of bytes"),
        ("opt --passes nonsense a.coro", "split"),
        ("explain --format yaml a.coro", "sarif"),
        ("graph a.coro", "--function"),
    ] {
        sandbox.coroc(line).fails(2, message);
    }
}

#[test]
fn a_program_gets_its_arguments_and_gives_its_status() {
    let echo = "\
fn @main(%argc: i32, %argv: ptr) -> i32 {
  %second = load ptr %argv+16
  call @coro_print_str(%second)
  return %argc
}";
    let finished = Sandbox::with("a.coro", echo).coroc("run a.coro -- --stats -std=x");
    assert_eq!(
        (finished.status.code(), &*finished.stdout, &*finished.stderr),
        (Some(3), "-std=x\n", "")
    );
}

#[test]
fn stats_follow_the_flags() {
    let sandbox = Sandbox::with("a.coro", LOCAL);
    let stats = |flags: &str| {
        let finished = sandbox.coroc(&format!("run --stats {flags} a.coro"));
        assert_eq!(finished.ok(), "1\n2\n");
        finished.stderr
    };
    assert_eq!(stats(""), "frames: 0 on the heap, 1 on the stack, 0 inside a parent\n");
    for (flags, reason) in
        [("--no-elide", "disabled"), ("-O0", "disabled"), ("--max-elided-size 8", "too-large")]
    {
        assert_contains(&stats(flags), "frames: 1 on the heap, 0 on the stack");
        assert_contains(&stats(flags), reason);
    }
}

#[test]
fn stats_are_printed_when_the_program_calls_exit() {
    let text = LOCAL.replace("  return 0", "  call @exit(5)\n  unreachable") + "fn @exit(i32)\n";
    let finished = Sandbox::with("a.coro", text).coroc("run --stats a.coro");
    assert_eq!(finished.status.code(), Some(5));
    assert_contains(&finished.stderr, "1 on the stack");
}

#[test]
fn an_unresolved_symbol_is_reported_before_anything_runs() {
    let text = LOCAL.replace("  return 0", "  call @_ZN3lib6absentEi(1)\n  return 0")
        + "fn @_ZN3lib6absentEi(i32)\n";
    let finished = Sandbox::with("a.coro", text).coroc("run a.coro");
    finished.fails(1, "unresolved symbol `lib::absent(int)`");
    assert_contains(&finished.stderr, "a.coro:14");
    assert_eq!(finished.stdout, "");
}

#[test]
fn a_crash_names_its_function_and_line() {
    let text = "fn @main() -> i32 {\n  store i32 1, null volatile\n  return 0\n}\n";
    let finished = Sandbox::with("a.coro", text).coroc("run a.coro");
    assert!(!finished.status.success());
    assert_contains(&finished.stderr, "in `main`");
    assert_contains(&finished.stderr, "a.coro:2");
}

#[test]
fn the_perf_map_names_the_functions() {
    let script =
        "coroc run --perf-map a.coro & wait $! && cat /tmp/perf-$!.map && rm /tmp/perf-$!.map";
    assert_contains(Sandbox::with("a.coro", LOCAL).shell(script).ok(), " main\n");
}

#[test]
fn a_missing_temporary_folder_is_named() {
    let script = "TMPDIR=absent coroc check a.coro";
    Sandbox::with("a.coro", LOCAL).shell(script).fails(1, "temporary file in `absent`");
}

#[test]
fn frames_are_elided_across_files() {
    let (coroutine, main) = LOCAL.split_once("\n\n").unwrap();
    let sandbox = Sandbox::with("count.coro", coroutine.replace("internal ", ""));
    sandbox.write("main.coro", format!("fn @count(i32) -> ptr\n{main}"));
    assert_eq!(sandbox.coroc("run --require-elision main.coro count.coro").ok(), "1\n2\n");
    sandbox.coroc("run main.coro count.coro main.coro").fails(1, "main");
}

#[test]
fn what_opt_prints_runs() {
    let sandbox = Sandbox::with("a.coro", LOCAL);
    for passes in ["--passes none", "--passes split", "--locations", "-O0"] {
        assert_eq!(
            sandbox.shell(&format!("coroc opt {passes} a.coro | coroc run -")).ok(),
            "1\n2\n"
        );
    }
    assert!(!sandbox.coroc("opt a.coro").ok().contains("coro."));
    let all = sandbox.coroc("opt --passes split,cleanup --print-after-all a.coro");
    let headings: Vec<_> = all.ok().lines().filter(|line| line.starts_with("; after")).collect();
    assert_eq!(headings, ["; after split", "; after cleanup"]);
}

#[test]
fn opt_keeps_exports_unless_it_has_the_whole_program() {
    let sandbox = Sandbox::with("a.coro", [LOCAL, PARKED].concat());
    assert_contains(sandbox.coroc("opt a.coro").ok(), "@park(");
    assert!(!sandbox.coroc("opt --whole-program a.coro").ok().contains("@park("));
}

#[test]
fn the_runtime_is_for_the_target() {
    let script = "coroc runtime --target aarch64-linux-gnu --output r.a && readelf -h r.a";
    assert_contains(Sandbox::new().shell(script).ok(), "AArch64");
}

#[test]
fn opt_lists_the_tags_that_survive() {
    let text = "\
fn @f(%x: i32) -> i32 {
  %sum = add %x, %x
  %kept = annotate value \"kept\" %sum
  %product = mul %x, %x
  %unused = annotate value \"unused\" %product
  return %kept
}";
    let sandbox = Sandbox::with("a.coro", text);
    assert_eq!(sandbox.coroc("opt --annotations a.coro").ok(), "a.coro:3:3: value \"kept\" in f\n");
    assert_eq!(sandbox.coroc("opt --annotations --passes none a.coro").ok().lines().count(), 2);
}

#[test]
fn time_passes_names_the_phases() {
    let sandbox = Sandbox::with("a.coro", LOCAL);
    for subcommand in ["run", "build"] {
        let finished = sandbox.coroc(&format!("{subcommand} --time-passes a.coro"));
        finished.ok();
        for phase in ["parse", "split", "generate code", "total"] {
            assert_eq!(
                finished.stderr.matches(&format!("%  {phase}\n")).count(),
                1,
                "{}",
                finished.stderr
            );
        }
    }
}

#[test]
fn objects_and_executables_run() {
    let sandbox = Sandbox::with("a.coro", [LOCAL, PARKED].concat());
    assert_eq!(sandbox.shell("coroc build --emit exe a.coro && ./a").ok(), "1\n2\n");
    let linked = "coroc build a.coro && coroc runtime && c++ a.o libcoro_runtime.a -o b && ./b";
    assert_eq!(sandbox.shell(linked).ok(), "1\n2\n");
    assert_contains(sandbox.shell("nm a.o").ok(), "T park");
    assert!(!sandbox.shell("nm a").ok().contains("park"));
    assert_contains(sandbox.coroc("build --emit clif a.coro").ok(), "block0");
    assert_contains(
        sandbox.coroc("build --emit asm --target aarch64-linux-gnu a.coro").ok(),
        "stp fp, lr",
    );
}

#[test]
fn the_same_input_gives_the_same_bytes() {
    let sandbox = Sandbox::with("a.coro", [LOCAL, PARKED].concat());
    sandbox
        .shell("coroc build -j1 a.coro -o one.o && coroc build --threads 4 a.coro -o - > four.o")
        .ok();
    assert_eq!(sandbox.read("one.o"), sandbox.read("four.o"));
}

#[test]
fn a_wrong_target_is_named() {
    let sandbox = Sandbox::with("a.coro", format!("triple \"x86_64-unknown-linux-gnu\"\n{LOCAL}"));
    sandbox.coroc("build --target riscv64-linux-gnu a.coro").fails(1, "aarch64");
    let mismatch = sandbox.coroc("build --target aarch64-linux-gnu a.coro");
    mismatch.fails(1, "x86_64");
    mismatch.fails(1, "aarch64");
}

#[test]
fn a_failed_build_leaves_the_output_as_it_was() {
    let sandbox = Sandbox::with("a.coro", [LOCAL, PARKED].concat());
    sandbox.write("out/a.o", "old");
    sandbox.coroc("build --require-elision a.coro -o out/a.o").fails(1, "must be elided");
    sandbox.coroc("build --emit exe --linker false a.coro -o out/a.o").fails(1, "false");
    // The limit on file size makes the write itself fail halfway.
    sandbox
        .shell("trap '' XFSZ; ulimit -f 1; coroc build a.coro -o out/a.o")
        .fails(1, "cannot write");
    // This linker interrupts the build at its last step.
    sandbox.write("interrupt", "#!/bin/sh\nkill $PPID\n");
    let interrupted = sandbox.shell(
        "chmod +x interrupt; TMPDIR=$PWD coroc build --emit exe --linker ./interrupt a.coro -o out/a.o; echo $?",
    );
    assert_eq!(interrupted.stdout, "143\n");
    assert_eq!(sandbox.shell("ls -A out; cat out/a.o").ok(), "a.o\nold");

    sandbox.coroc("build a.coro -o ./a.coro").fails(1, "would replace the input");
    sandbox.coroc("build a.coro -o absent/a.o").fails(1, "no such folder");
    sandbox.coroc("build a.coro -o out").fails(1, "cannot write `out`");
    sandbox.shell("coroc opt a.coro > /dev/full").fails(1, "cannot write");
}

#[test]
fn an_output_may_be_a_link_or_a_pipe() {
    let sandbox = Sandbox::with("a.coro", LOCAL);
    sandbox
        .shell(
            "touch real && ln -s real link && coroc opt a.coro -o link && test -L link -a -s real",
        )
        .ok();
    assert_contains(sandbox.shell("coroc opt a.coro -o /dev/stdout | cat").ok(), "@main");
}

#[test]
fn a_crash_is_reported_from_a_damaged_stack() {
    let text = "fn @memset(ptr, i32, i64) -> ptr nobuiltin
fn @main() -> i32 {
  $small = slot 16
  call @memset($small, 65, 128)
  trap
  return 0
}
";
    let finished = Sandbox::with("a.coro", text).coroc("run a.coro");
    assert_contains(&finished.stderr, "a.coro:5");
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&finished.status), Some(4));
}
