//! What the C and C++ standards promise about their library functions.

use std::sync::Arc;

use coro_ir::runtime::RuntimeFunction;
use coro_ir::{Effects, FunctionHints, Guarantees, Module, Symbol, Type};

const QUIET: Effects = Effects::NO_UNWIND.union(Effects::NO_SYNC).union(Effects::NO_CALLBACK);

/// A function's effects, and whether it keeps none of its pointer arguments.
fn promises(name: &str) -> Option<(Effects, bool)> {
    let reads = Effects::SIMPLE | Effects::ARG_MEMORY | Effects::NO_WRITE;
    Some(match name {
        "strlen" | "strnlen" | "strcmp" | "strncmp" | "memcmp" | "bcmp" => (reads, true),
        "memchr" | "strchr" | "strrchr" | "strstr" => (reads, false),
        "memcpy" | "memmove" | "memset" | "strcpy" | "strncpy" | "strcat" => {
            (Effects::SIMPLE | Effects::ARG_MEMORY, false)
        }
        "printf" | "fprintf" | "dprintf" | "sprintf" | "snprintf" | "puts" | "fputs"
        | "putchar" | "fputc" | "fflush" | "atoi" | "atol" => (QUIET | Effects::NO_FREE, true),
        "malloc" | "calloc" | "aligned_alloc" => (Effects::SIMPLE, true),
        "realloc" => (QUIET | Effects::WILL_RETURN, false),
        "free" => (QUIET | Effects::WILL_RETURN, true),
        "abort" | "_exit" | "__assert_fail" => (QUIET | Effects::NO_RETURN, true),
        "exit" => (Effects::NO_UNWIND | Effects::NO_RETURN, true),
        "atexit" | "__cxa_atexit" | "__cxa_allocate_exception" | "__cxa_begin_catch" => {
            (QUIET, false)
        }
        _ if takes_exception_ptr(name) => (Effects::empty(), true),
        _ => return None,
    })
}

/// The name by which a function may be the library's. It is empty for one that is known not to be.
fn library_name(module: &Module, symbol: Symbol) -> &str {
    let hints = module.function(symbol).map(|function| function.hints).unwrap_or_default();
    if hints.contains(FunctionHints::NO_BUILTIN) { "" } else { &module[symbol].name }
}

/// The members of `std::exception_ptr` in libstdc++ and libc++, and the functions that take or give one.
fn takes_exception_ptr(name: &str) -> bool {
    let is_member = ["_ZNSt15__exception_ptr13exception_ptr", "_ZNSt13exception_ptr"]
        .iter()
        .any(|class| name.starts_with(class));
    (is_member && !name.contains("aS") && !name.ends_with("EPv"))
        || name.starts_with("_ZSt17rethrow_exception")
        || name == "_ZSt17current_exceptionv"
}

/// How many bytes a library function touches behind each pointer that it takes, if that is fixed.
pub(crate) fn pointee_size(module: &Module, symbol: Symbol) -> Option<u64> {
    (!module[symbol].is_defined() && takes_exception_ptr(&module[symbol].name)).then_some(8)
}

/// Whether nothing is ever stored in this symbol, and no pointer to writable memory can be read from it.
pub(crate) fn is_inert(module: &Module, symbol: Symbol) -> bool {
    let Some(global) = module.global(symbol) else { return true };
    // libstdc++ leaves the frame of its no-op coroutine writable, but has no code that writes it.
    let is_noop_frame =
        module[symbol].name.ends_with("coroutine_handleINS_22noop_coroutine_promiseEE5_S_frE");
    is_noop_frame
        || (global.constant
            && global
                .initializer
                .as_ref()
                .is_some_and(|initializer| initializer.relocations.is_empty()))
}

/// Whether this declaration is a function of the runtime or the C library that makes no coroutine.
pub(crate) fn is_known(module: &Module, symbol: Symbol) -> bool {
    let name = library_name(module, symbol);
    (promises(name).is_some() && !takes_exception_ptr(name))
        || RuntimeFunction::from_word(name).is_some()
}

/// Adds to the declarations of library functions what their headers do not say.
pub(crate) fn annotate_declarations(module: &mut Module) {
    let declared = module.symbols().filter(|(_, data)| !data.is_defined());
    let known: Vec<_> = declared
        .filter_map(|(symbol, _)| Some((symbol, promises(library_name(module, symbol))?)))
        .collect();
    for (symbol, (effects, keeps_nothing)) in known {
        let Some(function) = module.function_mut(symbol) else { continue };
        function.effects |= effects;
        let pointers = Arc::make_mut(&mut function.signature)
            .params
            .iter_mut()
            .filter(|param| param.ty == Type::Ptr);
        pointers
            .filter(|_| keeps_nothing)
            .for_each(|param| param.attributes.guarantees |= Guarantees::NO_CAPTURE);
    }
}

/// How a function takes part in managing the heap.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum HeapRole {
    /// Gives memory that no pointer which the program may use reaches yet.
    Allocates { may_fail: bool },
    /// Ends the life of the memory that its first argument points to.
    Releases,
}

/// A program's own `operator new` and `operator delete` are bound by the same rules as the library's.
pub(crate) fn heap_role(module: &Module, symbol: Symbol) -> Option<HeapRole> {
    let is_library = !module[symbol].is_defined();
    match library_name(module, symbol) {
        "_Znwm" | "_Znam" | "_ZnwmSt11align_val_t" | "_ZnamSt11align_val_t" => {
            Some(HeapRole::Allocates { may_fail: false })
        }
        "_ZdlPv"
        | "_ZdaPv"
        | "_ZdlPvm"
        | "_ZdaPvm"
        | "_ZdlPvSt11align_val_t"
        | "_ZdlPvmSt11align_val_t" => Some(HeapRole::Releases),
        "malloc" | "calloc" | "aligned_alloc" | "coro_alloc" if is_library => {
            Some(HeapRole::Allocates { may_fail: true })
        }
        "free" | "coro_free" if is_library => Some(HeapRole::Releases),
        _ => None,
    }
}
