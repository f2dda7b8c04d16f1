//! Every operation on every type gives what clang's code gives, for awkward operands.
//!
//! Both compilers get the same generated LLVM IR, and `operations.h` compares their functions.

use std::fmt::Write;

use coro_tests::{Result, read, tests_dir};

use crate::ways::{Arch, Way};
use crate::{expect_output, save};

const INTEGERS: [u32; 6] = [1, 8, 16, 32, 64, 128];
const INT_CONDITIONS: [&str; 10] =
    ["eq", "ne", "ult", "ule", "ugt", "uge", "slt", "sle", "sgt", "sge"];
const FLOAT_CONDITIONS: [&str; 14] = [
    "oeq", "one", "olt", "ole", "ogt", "oge", "ord", "ueq", "une", "ult", "ule", "ugt", "uge",
    "uno",
];
const ATOMIC_UPDATES: [&str; 11] =
    ["xchg", "add", "sub", "and", "nand", "or", "xor", "max", "min", "umax", "umin"];

/// Code that computes `%r` from `%a` and `%b`.
struct Case {
    operand: String,
    result: String,
    code: String,
}

#[derive(Default)]
struct Cases(Vec<Case>);

impl Cases {
    /// `T` in the code stands for the operands' type.
    fn add(&mut self, operand: &str, result: &str, code: &str) {
        let code = code.replace('T', operand);
        self.0.push(Case { operand: operand.into(), result: result.into(), code });
    }

    /// As a value, and as the condition of a branch and of a select.
    fn add_comparison(&mut self, ty: &str, compare: &str) {
        let code = format!(
            "%c = {compare} T %a, %b\nbr i1 %c, label %yes, label %join\n\
             yes:\nstore volatile i8 1, ptr %out\nbr label %join\njoin:\n\
             %seen = load volatile i8, ptr %out\n%d = {compare} T %b, %a\n%e = select i1 %d, i8 2, i8 4\n\
             %f = {compare} T %a, %a\n%g = sext i1 %f to i8\n%h = shl i8 %g, 3\n\
             %i = or i8 %seen, %e\n%r = or i8 %i, %h"
        );
        self.add(ty, "i8", &code);
    }

    fn add_integer(&mut self, bits: u32) {
        let ty = &format!("i{bits}");
        let mut add = |code: String| self.add(ty, ty, &code);
        for op in ["add", "sub", "mul", "and", "or", "xor"] {
            add(format!("%r = {op} T %a, %b"));
        }
        for op in ["shl", "lshr", "ashr"] {
            add(format!("%by = and T %b, {}\n%r = {op} T %a, %by", bits - 1));
        }
        for op in ["smin", "smax", "umin", "umax"] {
            add(format!("%r = call T @llvm.{op}.T(T %a, T %b)"));
        }
        for op in ["ctlz", "cttz"] {
            add(format!("%r = call T @llvm.{op}.T(T %a, i1 false)"));
        }
        for op in ["ctpop", "bitreverse", "bswap"].iter().take(if bits < 16 { 2 } else { 3 }) {
            add(format!("%r = call T @llvm.{op}.T(T %a)"));
        }
        add("%r = call T @llvm.fshl.T(T %a, T %a, T %b)".into());
        for op in ["udiv", "urem", "sdiv", "srem"].iter().filter(|_| bits > 1) {
            let is_bad = "%up = add T %b, 1\n%bad = icmp ule T %up, 1";
            add(format!("{is_bad}\n%by = select i1 %bad, T 3, T %b\n%r = {op} T %a, %by"));
            for by in [8, 10, -7, 3, 7, 125] {
                add(format!("%r = {op} T %a, {by}"));
            }
        }
        for (op, cond) in
            [("urem", "eq"), ("srem", "eq"), ("srem", "ne")].iter().filter(|_| bits > 1)
        {
            // The product is a multiple unless it wraps.
            for (by, dividend) in [(3, "add T %a, %b"), (7, "mul T %a, 7"), (4, "add T %a, %b")] {
                add(format!(
                    "%n = {dividend}\n%rest = {op} T %n, {by}\n%c = icmp {cond} T %rest, 0\n%r = zext i1 %c to T"
                ));
            }
        }
        for op in ["sadd", "uadd", "ssub", "usub", "smul", "umul"] {
            add(format!(
                "%p = call {{T, i1}} @llvm.{op}.with.overflow.T(T %a, T %b)\n\
                 %o = extractvalue {{T, i1}} %p, 1\n%beyond = getelementptr i8, ptr %out, i64 16\n\
                 store i1 %o, ptr %beyond\n%r = extractvalue {{T, i1}} %p, 0"
            ));
        }
        if (8..=64).contains(&bits) {
            let updates =
                ATOMIC_UPDATES.map(|op| format!("%r = atomicrmw {op} ptr %cell, T %b seq_cst"));
            let swap = "%p = cmpxchg ptr %cell, T %b, T 77 acq_rel acquire\n%r = extractvalue {T, i1} %p, 0";
            for update in updates.iter().map(String::as_str).chain([swap]) {
                add(format!(
                    "%cell = getelementptr i8, ptr %out, i64 16\nstore T %a, ptr %cell\n{update}"
                ));
            }
        }
        for condition in INT_CONDITIONS {
            self.add_comparison(ty, &format!("icmp {condition}"));
        }
        for other in INTEGERS {
            let casts = if other < bits { &["trunc"][..] } else { &["zext", "sext"] };
            for cast in casts.iter().filter(|_| other != bits) {
                self.add(ty, &format!("i{other}"), &format!("%r = {cast} T %a to i{other}"));
            }
        }
    }

    fn add_float(&mut self, floats: &[(&str, u32)], ty: &str, bits: u32) {
        // Which NaN comes out is not specified.
        let mut add = |result: &str, code: String| {
            let code = format!(
                "%x = {code}\n%nan = fcmp uno {result} %x, %x\n\
                 %r = select i1 %nan, {result} zeroinitializer, {result} %x\n\
                 %beyond = getelementptr i8, ptr %out, i64 16\nstore i1 %nan, ptr %beyond"
            );
            self.add(ty, result, &code);
        };
        // On x86-64, LLVM calls the `long double` functions for some operations on `fp128`.
        let has_library = bits != 128 || floats.len() == 3;
        for op in ["fadd", "fsub", "fmul", "fdiv", "frem"].iter().take(4 + usize::from(has_library))
        {
            add(ty, format!("{op} T %a, %b"));
        }
        add(ty, "fneg T %a".into());
        add(ty, format!("call T @llvm.copysign.f{bits}(T %a, T %b)"));
        for op in
            ["fabs", "sqrt", "floor", "ceil", "trunc"].iter().take(if has_library { 5 } else { 1 })
        {
            add(ty, format!("call T @llvm.{op}.f{bits}(T %a)"));
        }
        for &(other, other_bits) in floats.iter().filter(|&&(other, _)| other != ty) {
            add(
                other,
                format!("{} T %a to {other}", if other_bits < bits { "fptrunc" } else { "fpext" }),
            );
        }
        for condition in FLOAT_CONDITIONS {
            self.add_comparison(ty, &format!("fcmp {condition}"));
        }
        self.add(ty, &format!("i{bits}"), &format!("%r = bitcast T %a to i{bits}"));
        for int_bits in INTEGERS {
            let int = &format!("i{int_bits}");
            for cast in ["sitofp", "uitofp"] {
                self.add(int, ty, &format!("%r = {cast} T %a to {ty}"));
            }
            for (cast, operand, most) in [
                ("fptosi", "%a", (1u128 << (int_bits - 1)) - 1),
                ("fptoui", "%size", u128::MAX >> (128 - int_bits) & !(1 << 126)),
            ] {
                let code = format!(
                    "%size = call T @llvm.fabs.f{bits}(T %a)\n%most = uitofp i128 {most} to T\n\
                     %fits = fcmp olt T %size, %most\n%x = {cast} T {operand} to {int}\n\
                     %r = select i1 %fits, {int} %x, {int} 0"
                );
                self.add(ty, int, &code);
            }
        }
    }

    /// The functions, and a table of them under this name.
    fn module(&self, table: &str) -> String {
        let (mut text, mut rows) = (String::new(), Vec::new());
        let mut declared = std::collections::BTreeSet::new();
        for (index, Case { operand, result, code }) in self.0.iter().enumerate() {
            let name = format!("{operand}: {}\0", code.replace('\n', "; "));
            let _ = writeln!(
                text,
                "@name{index} = private constant [{} x i8] c\"{}\"\n\
                 define internal void @case{index}(ptr %pa, ptr %pb, ptr %out) {{\n\
                 %a = load {operand}, ptr %pa\n%b = load {operand}, ptr %pb\n{code}\n\
                 store {result} %r, ptr %out\nret void\n}}",
                name.len(),
                name.replace('\0', "\\00"),
            );
            rows.extend([format!("ptr @name{index}"), format!("ptr @case{index}")]);
            declared.extend(code.lines().filter_map(declaration));
        }
        rows.push("ptr null".into());
        let _ = writeln!(text, "@{table} = constant [{} x ptr] [{}]", rows.len(), rows.join(", "));
        declared.into_iter().fold(text, |text, line| text + &line)
    }
}

/// The declaration of what a line calls.
fn declaration(line: &str) -> Option<String> {
    let (callee, arguments) = line.split_once("call ")?.1.split_once('(')?;
    let types: Vec<_> =
        arguments.split(", ").filter_map(|argument| argument.split(' ').next()).collect();
    Some(format!("declare {callee}({})\n", types.join(", ")))
}

const MAIN: &str = "declare i32 @compare(ptr)\n\
    define i32 @main() {\n%status = call i32 @compare(ptr @ours)\nret i32 %status\n}\n";

pub fn agree_with_clang(way: Way) -> Result {
    let mut floats = vec![("float", 32), ("double", 64), ("fp128", 128)];
    floats.extend((way.arch == Arch::X86_64).then_some(("x86_fp80", 80)));
    let mut cases = Cases::default();
    INTEGERS.into_iter().for_each(|bits| cases.add_integer(bits));
    floats.iter().for_each(|&(ty, bits)| cases.add_float(&floats, ty, bits));

    let (arch, clang) = (way.arch.name(), way.arch.clang());
    let reference = save(&format!("reference-{arch}.ll"), &cases.module("reference"))?;
    let reference = clang.compile(&reference, &["-c", "-fPIC"], "o")?.display().to_string();
    let driver = save("operations.cpp", &read(&tests_dir().join("native/operations.h"))?)?;
    let peer = clang.compile(&driver, &[&reference, "-shared", "-fPIC"], "so")?;
    let ours = [save(&format!("operations-{arch}.ll"), &(cases.module("ours") + MAIN))?];
    for flags in [&[][..], &["-O0"]] {
        let run = way.run(&ours, std::slice::from_ref(&peer), flags)?;
        expect_output(&run, &format!("{} operations agree\n", cases.0.len()))?;
    }
    Ok(())
}
