//! What C, C++ and POSIX promise about their library functions, as far as glibc's extensions leave it true.

use coro_ir::runtime::RuntimeFunction;
use coro_ir::{Effects, FunctionHints, Module, Symbol, Type};

use super::allocator::Allocator;

const QUIET: Effects = Effects::NO_UNWIND.union(Effects::NO_SYNC).union(Effects::NO_CALLBACK);
const ENDS_PROCESS: Effects = Effects::NO_UNWIND.union(Effects::NO_RETURN);
/// Output can wake another thread, run the callbacks of `fopencookie`, and unwind a cancelled thread.
const STREAM_FUNCTIONS: &[&str] =
    &["printf", "fprintf", "dprintf", "puts", "fputs", "putchar", "fputc", "fflush"];

/// A function's effects, and whether it keeps none of its pointer arguments.
fn promises(name: &str) -> Option<(Effects, bool)> {
    let reads = Effects::SIMPLE | Effects::ARG_MEMORY | Effects::NO_WRITE;
    Some(match name {
        "strlen" | "strnlen" | "strcmp" | "strncmp" | "memcmp" | "bcmp" => (reads, true),
        "memchr" | "strchr" | "strrchr" | "strstr" => (reads, false),
        "memcpy" | "memmove" | "memset" | "strcpy" | "strncpy" | "strcat" => {
            (Effects::SIMPLE | Effects::ARG_MEMORY, false)
        }
        "atoi" | "atol" => (QUIET | Effects::NO_FREE, true),
        _ if STREAM_FUNCTIONS.contains(&name) => (Effects::empty(), true),
        // These run the handlers of `register_printf_specifier`.
        "sprintf" | "snprintf" => (Effects::NO_UNWIND, true),
        "malloc" | "calloc" | "aligned_alloc" => (Effects::SIMPLE, true),
        "realloc" => (QUIET | Effects::WILL_RETURN, false),
        "free" => (QUIET | Effects::WILL_RETURN, true),
        "_exit" | "_Exit" => (ENDS_PROCESS | QUIET, true),
        // These first run the program's handlers, or write to a stream.
        "abort"
        | "exit"
        | "quick_exit"
        | "__assert_fail"
        | "__assert_perror_fail"
        | "__stack_chk_fail"
        | "__cxa_pure_virtual"
        | "__cxa_deleted_virtual" => (ENDS_PROCESS, true),
        "_ZSt9terminatev" | "__cxa_call_terminate" => (ENDS_PROCESS, false),
        // The failed assertions of libstdc++ and libc++.
        "_ZSt21__glibcxx_assert_failPKciS0_S0_" | "_ZNSt3__122__libcpp_verbose_abortEPKcz" => {
            (ENDS_PROCESS, true)
        }
        "atexit" | "__cxa_atexit" | "__cxa_allocate_exception" | "__cxa_begin_catch" => {
            (QUIET, false)
        }
        _ if takes_exception_ptr(name) => (Effects::empty(), true),
        _ => return None,
    })
}

/// Whether a call of this declaration ends the whole process, and so leaves no other thread to touch a frame.
pub(crate) fn ends_process(module: &Module, symbol: Symbol) -> bool {
    promises(library_name(module, symbol))
        .is_some_and(|(effects, _)| effects.contains(ENDS_PROCESS))
        || is_trap(module, symbol)
}

/// Cranelift's `trap` counts as the IR's own does.
fn is_trap(module: &Module, symbol: Symbol) -> bool {
    module[symbol].clif_construct().is_some()
        && module.function(symbol).is_some_and(|it| it.effects.contains(Effects::NO_RETURN))
}

/// Whether this declaration, if it does not return, is known to leave by an exception or to end the process.
pub(crate) fn never_ends_thread(module: &Module, symbol: Symbol) -> bool {
    let name = library_name(module, symbol);
    ends_process(module, symbol) || is_of_cxx_library(name) || name.starts_with("_Unwind_")
}

fn is_of_cxx_library(name: &str) -> bool {
    ["_ZSt", "_ZNSt", "_ZNKSt", "__cxa_"].iter().any(|prefix| name.starts_with(prefix))
}

/// Whether this imported variable leads to no stream but the standard ones, and to no code but the libraries'.
fn is_library_variable(name: &str) -> bool {
    let is_type_info = name.starts_with("_ZTI") || name.starts_with("_ZTVN10__cxxabiv1");
    let is_vtable =
        ["_ZTVSt", "_ZTVNSt", "_ZTTSt", "_ZTTNSt"].iter().any(|it| name.starts_with(it));
    is_type_info
        || is_vtable
        || is_of_cxx_library(name)
        || matches!(name, "stdin" | "stdout" | "stderr" | "__dso_handle" | "__libc_single_threaded")
}

/// The stream functions that cannot unwind in this module.
///
/// They unwind only if a thread is cancelled or a stream has a callback. Neither happens in a program that shares
/// no function and no variable with any code but the C and C++ libraries, and calls only functions known here.
pub(crate) fn streams_that_cannot_unwind(module: &Module) -> Vec<Symbol> {
    let is_self_contained = module.symbols().all(|(symbol, data)| match data.is_defined() {
        _ if heap_role(module, symbol).is_some() => true,
        true => !data.is_seen_outside() || &*data.name == "main",
        false if module.global(symbol).is_some() => is_library_variable(&data.name),
        false => is_known(module, symbol) || is_of_cxx_library(&data.name),
    });
    let streams = STREAM_FUNCTIONS.iter().filter_map(|name| module.lookup(name));
    streams.filter(|&symbol| is_self_contained && !module[symbol].is_defined()).collect()
}

/// The name by which a function may be the library's. It is empty for one that is known not to be.
fn library_name(module: &Module, symbol: Symbol) -> &str {
    let hints = module.function(symbol).map(|function| function.hints).unwrap_or_default();
    if hints.contains(FunctionHints::NO_BUILTIN) { "" } else { &module[symbol].name }
}

/// How the members of libstdc++'s `std::exception_ptr` start their names.
const LIBSTDCXX_EXCEPTION_PTR: &str = "_ZNSt15__exception_ptr13exception_ptr";

/// The members of `std::exception_ptr` in libstdc++ and libc++, and the functions that take or give one.
fn takes_exception_ptr(name: &str) -> bool {
    let is_member = [LIBSTDCXX_EXCEPTION_PTR, "_ZNSt13exception_ptr"]
        .iter()
        .any(|class| name.starts_with(class));
    (is_member && !name.contains("aS") && !name.ends_with("EPv"))
        || name.starts_with("_ZSt17rethrow_exception")
        || name == "_ZSt17current_exceptionv"
}

/// Whether libstdc++ calls this only for an `exception_ptr` that is not null. That is rare, so such a call is cold.
pub(crate) fn counts_exception_references(module: &Module, symbol: Symbol) -> bool {
    let member = library_name(module, symbol).strip_prefix(LIBSTDCXX_EXCEPTION_PTR);
    matches!(member, Some("9_M_addrefEv" | "10_M_releaseEv"))
}

/// How many bytes a library function touches behind each pointer that it takes, if that is fixed.
pub(crate) fn pointee_size(module: &Module, symbol: Symbol) -> Option<u64> {
    (!module[symbol].is_defined() && takes_exception_ptr(library_name(module, symbol)))
        .then_some(Type::Ptr.bytes())
}

/// Whether this is `memcmp` or `bcmp`, which read no more bytes than their third argument says.
pub(crate) fn compares_bytes(module: &Module, symbol: Symbol) -> bool {
    !module[symbol].is_defined() && matches!(library_name(module, symbol), "memcmp" | "bcmp")
}

pub(crate) fn is_strlen(module: &Module, symbol: Symbol) -> bool {
    !module[symbol].is_defined() && library_name(module, symbol) == "strlen"
}

/// Whether this is the frame of libstdc++'s no-op coroutine. It is writable, but the library has no code that writes it.
pub(crate) fn is_noop_frame(module: &Module, symbol: Symbol) -> bool {
    module[symbol].name.ends_with("coroutine_handleINS_22noop_coroutine_promiseEE5_S_frE")
}

/// Whether nothing is ever stored in this symbol, and no pointer to writable memory can be read from it.
pub(crate) fn is_inert(module: &Module, symbol: Symbol) -> bool {
    let Some(global) = module.global(symbol) else { return module.function(symbol).is_some() };
    is_noop_frame(module, symbol)
        || (global.constant
            && !module[symbol].is_replaceable()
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

/// The effects of a library function that the module only declares, and whether it captures none of its arguments.
pub(crate) fn promises_of(module: &Module, symbol: Symbol) -> Option<(Effects, bool)> {
    if module[symbol].is_defined() { None } else { promises(library_name(module, symbol)) }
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

/// The functions with which a coroutine would ask this allocator for its frame.
pub(crate) fn allocating_functions(allocator: Allocator) -> &'static [&'static str] {
    match allocator {
        Allocator::Runtime => &["coro_alloc"],
        Allocator::OperatorNew => &["_Znwm", "_ZnwmSt11align_val_t", "_ZnwmRKSt9nothrow_t"],
        Allocator::Malloc => &["malloc", "aligned_alloc"],
    }
}

/// The functions with which a side stack gets a chunk from it, and gives that back. Neither may unwind.
pub(crate) fn chunk_functions(allocator: Allocator) -> [&'static str; 2] {
    match allocator {
        Allocator::Runtime => ["coro_alloc", "coro_free"],
        Allocator::OperatorNew => ["_ZnwmRKSt9nothrow_t", "_ZdlPv"],
        Allocator::Malloc => ["malloc", "free"],
    }
}
