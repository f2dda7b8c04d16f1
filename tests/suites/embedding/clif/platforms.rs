//! Objects for the systems that coroc itself does not run on, with Cranelift's default flags.

use cranelift_module::{Linkage, Module};
use cranelift_object::object::{self, Architecture, BinaryFormat, Object, ObjectSymbol};

use super::{Program, RANGE, assert_contains, forward, sum};

/// It has a slot and a vector in its frame, awaits, and is recursive.
const WALK: &str = "
function %walk(i64) -> i64 {
    ss0 = explicit_slot 8192
block0(v0: i64):
    v1 = load.i64x2 v0
    call %coro_task()
    v2 = stack_addr.i64 ss0
    call %note(v2)
    call %coro_suspend()
    v3 = extractlane v1, 0
    brif v3, block1, block2
block1:
    v4 = call %walk(v3)
    v5 = call %coro_await(v4)
    store v1, v2
    call %note(v2)
    return v5
block2:
    v6 = call %total(v0)
    return v6
}";

#[test]
fn an_object_imports_only_the_allocator() {
    for (triple, format, architecture) in [
        ("x86_64-apple-darwin", BinaryFormat::MachO, Architecture::X86_64),
        ("aarch64-apple-darwin", BinaryFormat::MachO, Architecture::Aarch64),
        ("x86_64-pc-windows-msvc", BinaryFormat::Coff, Architecture::X86_64),
        ("x86_64-unknown-linux-gnu", BinaryFormat::Elf, Architecture::X86_64),
        ("aarch64-unknown-linux-gnu", BinaryFormat::Elf, Architecture::Aarch64),
    ] {
        let mut program = Program::object(triple, &[]);
        program.try_define(&(sum("total", "range") + &forward("make", "range") + RANGE)).unwrap();
        program.try_define(WALK).unwrap();
        let functions = program.module.declarations().get_functions();
        let private = functions.filter(|(_, it)| it.linkage == Linkage::Local);
        let conventions: Vec<_> = private.map(|(_, it)| it.signature.call_conv).collect();
        assert!(conventions.contains(&program.module.isa().default_call_conv()), "{triple}");

        let bytes = program.module.finish().emit().unwrap();
        let file = object::File::parse(&*bytes).unwrap();
        assert_eq!((file.format(), file.architecture()), (format, architecture));
        let undefined = file.symbols().filter(|symbol| symbol.is_undefined());
        let mut imports: Vec<_> =
            undefined.map(|it| it.name().unwrap().trim_start_matches('_')).collect();
        imports.sort_unstable();
        assert_eq!(imports, ["coro_alloc", "coro_free", "note"], "{triple}");
    }
}

#[test]
fn windows_has_no_exceptions() {
    let mut program = Program::object("x86_64-pc-windows-msvc", &[]);
    let throw = program.import("throw", "(i64, i64)");
    program.coroutines.rethrow_with(throw);
    assert_contains(program.try_define(RANGE).unwrap_err(), "`windows_fastcall` has no exceptions");
}
