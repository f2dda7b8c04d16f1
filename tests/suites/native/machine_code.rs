//! What is in an object, as the target's own tools see it.

use std::path::{Path, PathBuf};
use std::process::Command;

use coro_tests::process::{finish, succeed};
use coro_tests::{Result, read, root_dir, tests_dir};
use libtest_mimic::Trial;

use crate::ways::{Arch, Way};
use crate::{expect, expect_output, save};

type Test = fn(Arch) -> Result;

pub fn trials(way: Way) -> Vec<Trial> {
    let tests: [(&str, Test); 16] = [
        ("an_elided_caller_does_not_allocate", an_elided_caller_does_not_allocate),
        ("a_resume_is_one_load_and_one_call", a_resume_is_one_load_and_one_call),
        ("a_transfer_is_a_jump", a_transfer_is_a_jump),
        ("a_loop_is_in_one_piece", a_loop_is_in_one_piece),
        ("a_counted_loop_takes_one_branch", a_counted_loop_takes_one_branch),
        ("cold_code_is_out_of_the_way", cold_code_is_out_of_the_way),
        ("only_an_exact_sum_is_vectorised", only_an_exact_sum_is_vectorised),
        ("an_argument_stays_in_one_register", an_argument_stays_in_one_register),
        ("a_leaf_has_no_frame", a_leaf_has_no_frame),
        ("like_landing_pads_are_one", like_landing_pads_are_one),
        ("neighbouring_constants_are_stored_at_once", neighbouring_constants_are_stored_at_once),
        ("a_volatile_vector_is_not_split", a_volatile_vector_is_not_split),
        ("a_resume_function_has_its_lines", a_resume_function_has_its_lines),
        ("an_executable_brings_the_runtime", an_executable_brings_the_runtime),
        ("an_executable_takes_static_libraries", an_executable_takes_static_libraries),
        ("objects_link_either_way", objects_link_either_way),
    ];
    tests
        .map(|(name, test)| way.trial(&format!("machine_code/{name}"), move || test(way.arch)))
        .into()
}

fn output_of(command: &mut Command) -> Result<String> {
    Ok(succeed(command)?.stdout)
}

fn source() -> PathBuf {
    tests_dir().join("native/machine_code.coro")
}

/// The instructions of the function of this name, with their relocations.
fn disassemble(arch: Arch, function: &str, flags: &[&str]) -> Result<Vec<String>> {
    disassemble_from(source(), arch, function, flags)
}

fn disassemble_from(
    input: PathBuf,
    arch: Arch,
    function: &str,
    flags: &[&str],
) -> Result<Vec<String>> {
    let (_folder, object) = arch.build(&[input], flags)?;
    let listing = output_of(arch.tool("objdump").args(["-dr", "--no-show-raw-insn"]).arg(object))?;
    let lines = listing.lines().skip_while(|line| !line.ends_with(&format!(" <{function}>:")));
    let lines = lines.skip(1).take_while(|line| !line.is_empty());
    let words = |line: &str| line.split_whitespace().skip(1).collect::<Vec<_>>().join(" ");
    let code: Vec<String> = lines.map(words).collect();
    expect(!code.is_empty(), || format!("no `{function}` in:\n{listing}"))?;
    Ok(code)
}

fn count(code: &[String], starts: &[&str]) -> usize {
    code.iter().filter(|line| starts.iter().any(|start| line.starts_with(start))).count()
}

fn an_elided_caller_does_not_allocate(arch: Arch) -> Result {
    for (flags, allocates) in [(&[][..], false), (&["--no-elide"], true)] {
        let code = disassemble(arch, "first_value", flags)?;
        let finds_allocator = code.iter().any(|line| line.contains("coro_alloc"));
        expect(finds_allocator == allocates, || format!("with {flags:?}: {code:#?}"))?;
        let calls = count(&code, &["call", "bl"]);
        expect(allocates || calls == 0, || format!("{code:#?}"))?;
    }
    Ok(())
}

fn a_resume_is_one_load_and_one_call(arch: Arch) -> Result {
    let code = disassemble(arch, "resume_unknown", &[])?;
    let (loads, indirect_calls) = match arch {
        Arch::X86_64 => (count(&code, &["mov (%r"]), count(&code, &["call *"])),
        Arch::Aarch64 => (count(&code, &["ldr", "ldur"]), count(&code, &["blr"])),
    };
    let calls = count(&code, &["call", "bl"]);
    expect((loads, indirect_calls, calls) == (1, 1, 1), || format!("{code:#?}"))
}

fn a_transfer_is_a_jump(arch: Arch) -> Result {
    let code = disassemble(arch, "relay.resume", &[])?;
    let jumps = count(&code, &["jmp *", "R_AARCH64_CALL26 coroc.transfer"]);
    expect(jumps > 0 && count(&code, &["call", "bl"]) == 0, || format!("{code:#?}"))
}

/// The multiplication is before the loop, and the return after it.
fn a_loop_is_in_one_piece(arch: Arch) -> Result {
    let code = disassemble(arch, "sum_of", &[])?;
    let find = |starts: &[&str]| {
        code.iter().rposition(|line| starts.iter().any(|start| line.starts_with(start)))
    };
    let load = code.iter().position(|line| line.starts_with("ldr") || line.starts_with("mov (%r"));
    let order = [find(&["imul", "mul"]), load, find(&["j", "b.", "b "]), find(&["ret"])];
    expect(order[0].is_some() && order.is_sorted(), || format!("{code:#?}"))
}

/// The counter is used after its increment in the IR, and still needs no move on the back edge.
fn a_counted_loop_takes_one_branch(arch: Arch) -> Result {
    let code = disassemble(arch, "sum_of_squares", &[])?;
    expect(count(&code, &["j", "b.", "b "]) == 1, || format!("{code:#?}"))
}

/// The usual path is one test and no jump: neither the cold call nor the moves on its way back lie in it.
fn cold_code_is_out_of_the_way(arch: Arch) -> Result {
    for function in ["take_or_refill", "drop_exception"] {
        let code = disassemble(arch, function, &[])?;
        let usual: Vec<_> = code.iter().take_while(|it| !it.starts_with("ret")).cloned().collect();
        let branches = count(&usual, &["j", "b.", "b ", "cb", "call", "bl"]);
        expect(branches == 1, || format!("{code:#?}"))?;
    }
    Ok(())
}

/// The order of a sum of floats shows in its result, and that of volatile loads is their effect.
fn only_an_exact_sum_is_vectorised(arch: Arch) -> Result {
    for (function, is_vectorised) in
        [("sum_of_integers", true), ("sum_of_floats", false), ("sum_of_volatiles", false)]
    {
        let code = disassemble(arch, function, &[])?;
        let adds_lanes =
            |line: &String| ["paddd", "addps", ".4s"].iter().any(|it| line.contains(it));
        expect(code.iter().any(adds_lanes) == is_vectorised, || format!("{code:#?}"))?;
    }
    Ok(())
}

/// It is passed four times, and each call is followed by a store through it.
fn an_argument_stays_in_one_register(arch: Arch) -> Result {
    let code = disassemble(arch, "lends_often", &[])?;
    let stores = code.iter().filter(|line| line.starts_with("movb") || line.starts_with("strb"));
    let mut bases: Vec<_> =
        stores.filter_map(|line| line.rsplit_once(['(', '['])?.1.split(',').next()).collect();
    let count = bases.len();
    bases.dedup();
    let is_saved = |base: &str| !["%rdi)", "x0"].contains(&base);
    expect(count == 4 && matches!(bases[..], [only] if is_saved(only)), || format!("{code:#?}"))
}

/// Only x86-64's code is shortened.
fn a_leaf_has_no_frame(arch: Arch) -> Result {
    let code = disassemble(arch, "sum_of_squares", &[])?;
    let has_frame = count(&code, &["push", "stp x29"]) > 0;
    expect(has_frame == (arch == Arch::Aarch64), || format!("{code:#?}"))
}

/// Those that call anything else keep their own source lines.
fn like_landing_pads_are_one(arch: Arch) -> Result {
    let code = disassemble(arch, "gives_up", &[])?;
    let calls_of =
        |name: &str| code.iter().filter(|it| it.starts_with("R_") && it.contains(name)).count();
    let expected = (if arch == Arch::X86_64 { 1 } else { 2 }, 2);
    expect((calls_of("terminate"), calls_of("give_in")) == expected, || format!("{code:#?}"))
}

/// Three stores are merged. The volatile one and its neighbour are not.
fn neighbouring_constants_are_stored_at_once(arch: Arch) -> Result {
    let code = disassemble(arch, "clear", &[])?;
    let stores = code.iter().filter(|line| line.contains("(%rdi)") || line.contains("[x"));
    expect(stores.count() == 3, || format!("{code:#?}"))
}

/// Each function loads a vector, adds up its first and last lanes, and stores it back.
fn a_volatile_vector_is_not_split(arch: Arch) -> Result {
    // Both targets' vector registers hold 16 bytes.
    for (count, lane, pieces) in [(2, "i8", 1), (2, "float", 1), (16, "i8", 1), (8, "float", 2)] {
        let (ty, last) = (format!("<{count} x {lane}>"), count - 1);
        let add = if lane == "float" { "fadd" } else { "add" };
        let text = format!(
            "define {lane} @update(ptr %p) {{
               %old = load volatile {ty}, ptr %p
               %first = extractelement {ty} %old, i32 0
               %last = extractelement {ty} %old, i32 {last}
               %sum = {add} {lane} %first, %last
               %new = insertelement {ty} zeroinitializer, {lane} %sum, i32 0
               store volatile {ty} %new, ptr %p
               ret {lane} %sum
             }}"
        );
        let input = save(&format!("volatile_{count}_{lane}.ll"), &text)?;
        let code = disassemble_from(input, arch, "update", &[])?;
        let accesses = code.iter().filter(|line| line.contains("(%rdi)") || line.contains("[x"));
        expect(accesses.count() == 2 * pieces, || format!("{ty}: {code:#?}"))?;
    }
    Ok(())
}

fn a_resume_function_has_its_lines(arch: Arch) -> Result {
    let (_folder, object) = arch.build(&[source()], &[])?;
    let line =
        1 + read(&source())?.lines().take_while(|line| !line.contains("; has a line")).count();
    let listing =
        output_of(arch.tool("objdump").args(["-dl", "--disassemble=relay.resume"]).arg(object))?;
    expect(listing.contains(&format!("machine_code.coro:{line}\n")), || listing.clone())
}

fn an_executable_brings_the_runtime(arch: Arch) -> Result {
    let example = root_dir().join("examples/task.coro");
    let expected = read(&example.with_extension("out"))?;
    let (_folder, program) = arch.build(&[example], &["--emit=exe", "--no-elide"])?;
    expect_output(&finish(&mut arch.start(&program), b"")?, &expected)
}

fn an_executable_takes_static_libraries(arch: Arch) -> Result {
    let (source, clang) = (tests_dir().join("native/linkage.cpp"), arch.clang());
    let inputs = [clang.ir(&source)?];
    let missing = arch.build(&inputs, &["--emit=exe"]).err().unwrap_or_default();
    expect(missing.contains("unresolved") && missing.contains("their_work()"), || missing.clone())?;

    let folder = tempfile::tempdir().map_err(|error| error.to_string())?;
    let peer = clang.compile(&source, &["-DPEER", "-fPIC", "-c"], "o")?;
    output_of(arch.tool("ar").arg("rc").arg(folder.path().join("libpeer.a")).arg(peer))?;
    let search = folder.path().display().to_string();
    let (_folder, program) = arch.build(&inputs, &["--emit=exe", "-L", &search, "-l", "peer"])?;
    expect_output(&finish(&mut arch.start(&program), b"")?, &read(&source.with_extension("out"))?)
}

/// Our half of the program beside GCC's object of the other, and then as a shared library.
fn objects_link_either_way(arch: Arch) -> Result {
    let source = tests_dir().join("native/linkage.cpp");
    let (folder, ours) = arch.build(&[arch.clang().ir(&source)?], &[])?;
    let [peer, shared, program] =
        ["peer.o", "ours.so", "program"].map(|name| folder.path().join(name));
    let gxx = |flags: &[&str], inputs: &[&Path], output: &Path| {
        output_of(arch.tool("g++").args(flags).args(inputs).arg("-o").arg(output))
    };
    gxx(&["-std=c++20", "-DPEER", "-fPIC", "-c"], &[&source], &peer)?;
    gxx(&["-shared", "-Wl,-z,text"], &[&ours], &shared)?;
    for inputs in [[&*ours, &peer], [&peer, &ours], [&peer, &shared]] {
        gxx(&["-Wl,--fatal-warnings"], &inputs, &program)?;
        let run = finish(&mut arch.start(&program), b"")?;
        expect_output(&run, &read(&source.with_extension("out"))?)?;
    }
    Ok(())
}
