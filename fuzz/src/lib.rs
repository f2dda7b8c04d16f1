//! What must hold of any module that a reader gives.

use coro_backend::Target;
use coro_ir::text::{PrintOptions, parse, print};
use coro_ir::{Module, verify};

/// If the verifier accepts the module, it survives printing, the passes refuse it or leave it valid, and the back
/// end refuses it by name or compiles it.
pub fn exercise(mut module: Module) {
    if verify(&module).is_err() {
        return;
    }
    let options = PrintOptions { locations: true };
    let text = print(&module, &options);
    let reread = parse(&text, "printed.coro").expect("printed text parses");
    verify(&reread).expect("printed text is valid");
    assert_eq!(print(&reread, &options), text);

    // The length picks the settings, so that an input stays a plain source file.
    let optimize = !text.len().is_multiple_of(3);
    let target = [Target::X86_64, Target::Aarch64][text.len() % 2];
    let options = coro_passes::Options { optimize, explain: true, ..Default::default() };
    if coro_passes::run(&mut module, &options).is_err() {
        return;
    }
    verify(&module).expect("the passes leave the module valid");

    let target = module.triple.is_none().then_some(target);
    let options = coro_backend::Options { target, unoptimized: !optimize, ..Default::default() };
    if let Err(error) = coro_backend::object(module, &options) {
        assert!(!error.to_string().contains("Cranelift cannot"), "{error}");
    }
}
