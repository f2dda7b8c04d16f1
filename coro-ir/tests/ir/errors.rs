//! Modules that are refused.

use coro_ir::text::parse;
use coro_ir::{Body, Edge, Module, Op, SourceError, Type, verify};

use crate::{read, valid};

const MARK: &str = "; error: ";

fn check_cases(path: &str, error_of: impl Fn(&str) -> Option<SourceError>) {
    let mut failures = Vec::new();
    for case in read(path).split("; ----\n").skip(1) {
        let marked =
            |(index, line): (usize, &str)| Some((index, line.split_once(MARK)?.1.to_owned()));
        let (index, text) = case.lines().enumerate().find_map(marked).expect("a marked line");
        match error_of(case) {
            Some(error) if error.line as usize == index + 1 && error.message.contains(&text) => {}
            other => failures.push(format!("{case}gave {other:?}\n")),
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn parser() {
    check_cases("tests/files/parser_errors.coro", |case| parse(case, "case.coro").err());
}

#[test]
fn verifier() {
    check_cases("tests/files/verifier_errors.coro", |case| {
        verify(&parse(case, "case.coro").unwrap_or_else(|error| panic!("{error}\n{case}"))).err()
    });
}

#[test]
fn an_error_points_at_its_token() {
    let error = parse("fn @f() {\n\tstore i8 1, %p\n\treturn\n}", "f.coro").unwrap_err();
    assert_eq!(error.to_string(), "f.coro:2:14: `%p` is not defined");
}

/// Checks a fault that no text can spell, but that a pass can make.
#[track_caller]
fn check_damage(expected: &str, damage: impl FnOnce(&mut Body)) {
    let source = "fn @f(%a: i32) -> i32 {\n %b = add %a, 1\n jump next\nnext:\n return %b\n}";
    let mut module: Module = valid(source);
    let symbol = module.lookup("f").unwrap();
    damage(module.function_mut(symbol).unwrap().body.as_mut().unwrap());
    let error = verify(&module).unwrap_err();
    assert!(error.message.contains(expected), "{error}");
    // Whoever reports the fault wants to show the function.
    assert!(crate::printed(&module).contains("fn @f"));
}

#[test]
fn damage_by_a_pass() {
    let entry = coro_ir::Block::from_u32(0);
    let (add, jump) = (coro_ir::Inst::from_u32(0), coro_ir::Inst::from_u32(1));
    check_damage("replaced value", |body| {
        body.replace(body.result(add), body[entry].params[0]);
        body[entry].insts.remove(0);
    });
    check_damage("defined elsewhere", |body| body.replace(body.result(add), body[entry].params[0]));
    check_damage("not defined", |body| body[entry].insts.retain(|&inst| inst != add));
    check_damage("no terminator", |body| body[entry].insts.truncate(1));
    check_damage("more follows", |body| body[entry].insts.reverse());
    check_damage("two places", |body| body[entry].insts.insert(0, add));
    check_damage("empty or removed", |body| body[jump].edges[0] = body.add_block().into());
    check_damage("entry block", |body| body[jump].edges[0] = Edge::new(entry, &body[entry].params));
    check_damage("takes 2 edges", |body| body[jump].op = Op::Branch);
    check_damage("needs `i32`", |body| body[add].args[1] = body.int(Type::I64, 1));
    check_damage("function's parameters", |body| _ = body.add_param(entry, Type::I8));
}
