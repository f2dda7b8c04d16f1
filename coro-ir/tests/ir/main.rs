//! Tests of the text form, the verifier and the analyses that the IR comes with.

mod dominators;
mod errors;
mod reference;
mod round_trip;
mod ssa;

use std::path::Path;

use coro_ir::text::{PrintOptions, parse, print};
use coro_ir::{Module, verify};

/// Reads a file by its path from this package.
fn read(path: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

#[track_caller]
fn valid(source: &str) -> Module {
    let module = parse(source, "test.coro").unwrap_or_else(|error| panic!("{error}\n{source}"));
    verify(&module).unwrap_or_else(|error| panic!("{error}\n{source}"));
    module
}

fn printed(module: &Module) -> String {
    print(module, &PrintOptions::default())
}

/// Checks that a valid module prints to a valid text that prints the same.
#[track_caller]
fn assert_round_trips(module: &Module) {
    for locations in [false, true] {
        let options = PrintOptions { locations };
        let text = print(module, &options);
        assert_eq!(print(&valid(&text), &options), text);
    }
}
