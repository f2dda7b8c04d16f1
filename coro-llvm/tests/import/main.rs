//! What the importer makes of small pieces of LLVM IR. Whole programs check what that code computes.

mod coroutines;
mod errors;
mod linking;
mod locations;
mod lowering;
mod opaque;

use coro_ir::Module;
use coro_ir::text::{PrintOptions, print};
use expect_test::Expect;

fn import(source: &str) -> Module {
    let module = coro_llvm::import(source, "test.ll").unwrap_or_else(|error| panic!("{error}"));
    coro_ir::verify(&module).unwrap_or_else(|error| panic!("{error}\n{}", text(&module)));
    module
}

fn text(module: &Module) -> String {
    print(module, &PrintOptions::default())
}

fn check(source: &str, expected: Expect) {
    expected.assert_eq(&text(&import(source)));
}
