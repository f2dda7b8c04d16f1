//! `.clif` files through each subcommand.

use coro_tests::{read, root_dir, tests_dir};

use crate::{Expectations, Sandbox, assert_contains};

pub fn squares() -> String {
    read(&root_dir().join("examples/squares.clif")).unwrap()
}

fn main_of(preamble: &str, body: &str) -> Sandbox {
    let text = format!("function %main() -> i32 {{\n{preamble}\nblock0:\n{body}\n}}\n");
    Sandbox::with("a.clif", text)
}

#[test]
fn reports_point_at_the_files_lines() {
    let sandbox = Sandbox::with("a.clif", squares());
    let site = &sandbox.coroc("explain --format json a.clif").json()["sites"][0];
    assert_eq!((&site["proof"], &site["location"]["line"]), (&"destroyed".into(), &35.into()));
    assert_contains(sandbox.coroc("explain a.clif").ok(), "35 |     v1 = call fn0(v0)");
    assert_contains(sandbox.coroc("layout a.clif").ok(), "suspend 1 is at a.clif:18:5");
    assert_contains(sandbox.coroc("graph --function main a.clif").ok(), "digraph");
    sandbox.coroc("run --require-elision --max-elided-size 8 a.clif").fails(1, "a.clif:35:5");
}

#[test]
fn what_opt_prints_at_each_stage_reads_back_and_runs() {
    let tour = read(&tests_dir().join("corpus/ir/cranelift_tour.clif")).unwrap();
    let stages = ["prepare", "simplify", "elide", "split", "polish"];
    for (text, expected) in [(squares(), "30\n"), (tour, "10\n22\n")] {
        let sandbox = Sandbox::with("a.clif", text);
        for count in 0..=stages.len() {
            let passes = if count == 0 { "none".into() } else { stages[..count].join(",") };
            sandbox.coroc(&format!("opt --locations --passes {passes} a.clif -o a.coro")).ok();
            assert_eq!(sandbox.coroc("run --verify-each a.coro").ok(), expected, "{passes}");
        }
    }
}

#[test]
fn build_emits_each_kind() {
    let sandbox = Sandbox::with("a.clif", squares());
    assert_eq!(sandbox.shell("coroc build --emit exe a.clif && ./a").ok(), "30\n");
    assert_contains(sandbox.coroc("build --emit clif a.clif").ok(), "imul");
    assert_contains(
        sandbox.coroc("build --emit asm --target aarch64-linux-gnu a.clif").ok(),
        "ret",
    );
    assert_contains(sandbox.shell("coroc build a.clif && nm a.o").ok(), "T squares");
    sandbox.coroc("build --backend clang a.clif").fails(1, "cannot compile `a.clif`");
}

#[test]
fn a_frame_is_elided_across_files() {
    let text = squares();
    let (generator, main) = text.split_at(text.find("function %main").unwrap());
    let sandbox = Sandbox::with("generator.clif", generator);
    sandbox.write("main.clif", main);
    for files in ["generator.clif main.clif", "main.clif generator.clif"] {
        let run = sandbox.coroc(&format!("run --stats {files}"));
        assert_eq!(run.ok(), "30\n");
        assert_contains(&run.stderr, "0 on the heap, 1 on the stack");
    }
    sandbox.coroc("run main.clif").fails(1, "unresolved symbol `squares`");
    sandbox.coroc("run main.clif generator.clif generator.clif").fails(1, "defined twice");
}

#[test]
fn a_callee_may_be_in_another_language_or_in_the_c_library() {
    let sandbox = main_of(
        "fn0 = %seven() -> i32\n fn1 = %putchar(i32) -> i32",
        "v0 = call fn0()\n v1 = iconst.i32 48\n v2 = iadd v0, v1\n v3 = call fn1(v2)\n return v0",
    );
    sandbox.write("b.coro", "fn @seven() -> i32 {\n return 7\n}");
    let run = sandbox.coroc("run a.clif b.coro");
    assert_eq!((run.status.code(), &*run.stdout), (Some(7), "7"), "{}", run.stderr);
}

#[test]
fn the_settings_of_cranelifts_tests_are_skipped() {
    let header = "test run\nset no_such_flag\ntarget s390x\ntarget x86_64 has_nothing\n";
    let sandbox = Sandbox::with("a.clif", format!("{header}{}; run: %main() == 0", squares()));
    assert_eq!(sandbox.coroc("run a.clif").ok(), "30\n");
    assert_contains(sandbox.coroc("explain a.clif").ok(), "a.clif:39:5");
}

#[test]
fn a_signature_may_have_an_i128() {
    let text = "function %same(i128) -> i128 {\nblock0(v0: i128):\n return v0\n}";
    assert_contains(Sandbox::with("a.clif", text).coroc("build --emit asm a.clif").ok(), "same");
}

#[test]
fn main_takes_its_arguments_as_in_c() {
    let text = "function %main(i32, i64) -> i32 {\nblock0(v0: i32, v1: i64):\n return v0\n}";
    let sandbox = Sandbox::with("a.clif", text);
    assert_eq!(sandbox.coroc("run a.clif -- x y").status.code(), Some(3));
    sandbox.write("a.clif", text.replace("-> i32", "-> i32 tail"));
    sandbox.coroc("run a.clif").fails(1, "`%main` has to be `system_v`, not `tail`");
}

#[test]
fn an_error_shows_its_line() {
    for (preamble, body, message) in [
        ("", "v0 = iconst.i33 0", "a.clif:4"),
        ("", "v0 = iconst.i64 0\n return v0", "a.clif:5:2"),
        ("fn0 = %coro_suspend()", "call fn0()\n trap user1", "a.clif:4:1"),
        ("fn0 = %coro_yeild()", "call fn0()\n trap user1", "`coro_yeild`"),
        ("", "v999999999 = iconst.i32 0\n return v999999999", "`v999999999` is numbered too high"),
        (
            "sig0 = ()\n fn0 = %f sig0",
            "try_call fn0(), sig0, block1, [default: block2(exn2)]
            block1:\n trap user1\n block2(v0: i64):\n trap user1",
            "an exception has no payload `exn2`",
        ),
        ("fn999999999 = %f()", "trap user1", "`fn999999999` is numbered too high"),
    ] {
        main_of(preamble, body).coroc("run a.clif").fails(1, message);
    }
}

#[test]
fn a_trap_is_reported_at_its_line() {
    let run = main_of("", "v0 = iconst.i32 0\nv1 = udiv v0, v0\nreturn v0").coroc("run a.clif");
    assert!(!run.status.success());
    assert_contains(&run.stderr, "division by zero or overflow in `main`\n --> a.clif:5:1");
}

#[test]
fn check_finds_a_use_after_destroy() {
    let text = squares().replace("%coro_defer_destroy(i64) -> i32", "%coro_destroy(i64)");
    let checked = Sandbox::with("a.clif", text.replace("v2 = call fn1(v1)", "call fn1(v1)"));
    checked.coroc("check a.clif").fails(1, "a.clif:41:5");
}

#[test]
fn check_names_the_instruction_that_it_cannot_interpret() {
    for (code, name) in [
        ("v1 = isub v0, v0\n v2 = bor v0, v1\n v3 = udiv v0, v2", "udiv"),
        ("trapz v0, user7", "trapz user7"),
        ("v1 = splat.i32x4 v0\n v2 = extractlane v1, 0", "splat"),
        ("fence", "fence"),
    ] {
        let body = format!("v0 = iconst.i32 1\n {code}\n v9 = iconst.i32 0\n return v9");
        let checked = main_of("", &body).coroc("check a.clif");
        checked.ok();
        assert_contains(
            &checked.stderr,
            &format!("does not model Cranelift's instruction `{name}`"),
        );
    }
}

#[test]
fn check_interprets_cold_blocks_stack_maps_and_copies_of_any_type() {
    for ty in ["f16", "f128", "i8x2", "i16x2", "f32x2", "i8x16", "f16x8", "f64x2"] {
        let preamble =
            "ss0 = explicit_slot 16\n ss1 = explicit_slot 16\n fn0 = %putchar(i32) -> i32";
        let body = format!(
            "v0 = stack_addr.i64 ss0
            v1 = iconst.i64 65
            store v1, v0
            store v1, v0+8
            v2 = load.{ty} v0
            jump block1(v2)
        block1(v3: {ty}) cold:
            v4 = stack_addr.i64 ss1
            store v3, v4
            v5 = uload8.i32 v4
            v6 = call fn0(v5), stack_map=[i64 @ ss0+8]
            v7 = iconst.i32 0
            return v7"
        );
        let checked = main_of(preamble, &body).coroc("check a.clif");
        assert_eq!(checked.ok(), "A");
        assert!(!checked.stderr.contains("warning"), "{}", checked.stderr);
    }
}
