//! What must hold of any module that a reader gives.

use coro_ir::text::{PrintOptions, parse, print};
use coro_ir::{Module, verify};
use coro_passes::Options;

/// If the verifier accepts the module, it survives printing, and the passes refuse it or leave it valid.
pub fn exercise(mut module: Module) {
    if verify(&module).is_err() {
        return;
    }
    let options = PrintOptions { locations: true };
    let text = print(&module, &options);
    let reread = parse(&text, "printed.coro").expect("printed text parses");
    verify(&reread).expect("printed text is valid");
    assert_eq!(print(&reread, &options), text);

    if coro_passes::run(&mut module, &Options { explain: true, ..Options::default() }).is_ok() {
        verify(&module).expect("the passes leave the module valid");
    }
}
