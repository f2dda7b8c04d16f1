//! `define_in`, beside what the user's own Cranelift module declares.

use std::os::unix::process::ExitStatusExt;

use coro_backend::cranelift_codegen::ir::types::{F64, I8, I32, I64};
use coro_backend::cranelift_codegen::ir::{AbiParam, Signature, Type};
use coro_backend::cranelift_codegen::isa::CallConv;
use coro_backend::cranelift_module::{FuncOrDataId, Linkage, Module, default_libcall_names};
use coroc::cranelift::Defined;
use coroc::{Options, Result};
use cranelift_jit::{JITBuilder, JITModule};

use crate::imports::starts_task;
use crate::in_own_process;

const CALLS: &str = "
fn @theirs(i64) -> i64
global @shared size 8
fn @ours(%n: i64) -> i64 {
  %result = call @theirs(%n)
  store %result, @shared
  return %result
}";

fn empty() -> JITModule {
    JITModule::new(JITBuilder::new(default_libcall_names()).unwrap())
}

fn declaring(name: &str, params: &[Type], returns: &[Type], call_conv: CallConv) -> JITModule {
    let [params, returns] =
        [params, returns].map(|it| it.iter().map(|&ty| AbiParam::new(ty)).collect());
    let mut module = empty();
    module
        .declare_function(name, Linkage::Import, &Signature { params, returns, call_conv })
        .unwrap();
    module
}

fn define(text: &str, into: &mut JITModule) -> Result<Defined> {
    coroc::Module::parse(text, "ours.coro")?.lower(&Options::default())?.define_in(into)
}

#[track_caller]
fn assert_refused(mut into: JITModule, text: &str) {
    let count = |module: &JITModule| module.declarations().get_functions().count();
    let before = count(&into);
    let error = define(CALLS, &mut into).unwrap_err();
    assert!(error.message().contains(text), "{error}");
    assert_eq!(error.location().unwrap().file, "ours.coro");
    assert_eq!(count(&into), before, "the user's module is left as it was");
}

#[test]
fn another_signature_or_convention_is_refused() {
    for name in ["theirs", "ours"] {
        let text = &format!("`{name}` is `(i64) -> i64 system_v` here, but ");
        assert_refused(declaring(name, &[F64], &[I64], CallConv::SystemV), text);
        assert_refused(declaring(name, &[I64, I64], &[I64], CallConv::SystemV), text);
        assert_refused(declaring(name, &[I64], &[], CallConv::SystemV), text);
        for convention in [CallConv::Tail, CallConv::Fast, CallConv::WindowsFastcall] {
            assert_refused(declaring(name, &[I64], &[I64], convention), text);
        }
        define(CALLS, &mut declaring(name, &[I64], &[I64], CallConv::SystemV)).unwrap();
    }
}

#[test]
fn another_kind_of_symbol_is_refused() {
    let with_data = |name| {
        let mut module = empty();
        module.declare_data(name, Linkage::Import, true, false).unwrap();
        module
    };
    assert_refused(with_data("theirs"), "`theirs` is a function here, but data");
    assert_refused(
        declaring("shared", &[], &[], CallConv::SystemV),
        "`shared` is data here, but a function",
    );
    define(CALLS, &mut with_data("shared")).unwrap();
}

#[test]
fn a_signature_may_be_spelt_as_a_user_would() {
    let calls = |params: &str, args: &str| {
        format!("fn @g({params})\nfn @f() {{\n call @g({args})\n return\n}}")
    };
    for (params, args, theirs) in [
        ("i1 zeroext", "true", &[I8][..]),
        (&["i32"; 10].join(", "), &*["0"; 10].join(", "), &[I32; 10]),
        ("ptr, ...", "null, i32 1", &[I64, I32]),
    ] {
        define(&calls(params, args), &mut declaring("g", theirs, &[], CallConv::SystemV))
            .expect(params);
    }
}

#[test]
fn a_second_module_may_import_what_the_first_left_behind() {
    let mut into = empty();
    define(CALLS, &mut into).unwrap();
    let second = "fn @ours(i64) -> i64\nfn @__cxa_finalize(ptr)
        fn @f() {\n call @ours(1)\n call @__cxa_finalize(@f)\n return\n}";
    define(second, &mut into).unwrap();
}

#[test]
fn a_task_with_a_name_of_the_c_library_may_come_from_the_jits_symbols() {
    let source =
        "coro @nap(%time: i64) task() {\n $promise = slot 16 align 8\n suspend\n suspend final\n}";
    let maker = coroc::Module::parse(source, "nap.coro").unwrap();
    let maker = maker.jit(&Options::default(), &coroc::Host::new()).unwrap();
    let mut builder = JITBuilder::new(default_libcall_names()).unwrap();
    builder.symbol("sleep", maker.address("nap").unwrap());
    let mut into = JITModule::new(builder);
    starts_task("sleep").lower(&Options::default()).unwrap().define_in(&mut into).unwrap();
    into.finalize_definitions().unwrap();
    let Some(FuncOrDataId::Func(main)) = into.get_name("main") else { panic!("no `main`") };
    // SAFETY: that is its signature, and it only makes and destroys the task.
    let main: extern "C" fn() -> i32 =
        unsafe { std::mem::transmute(into.get_finalized_function(main)) };
    assert_eq!(main(), 0);
}

#[test]
fn a_panic_that_meets_code_without_unwind_tables_aborts() {
    extern "C-unwind" fn fail() {
        panic!("from the host");
    }
    let output = in_own_process(|| {
        let mut builder = JITBuilder::new(default_libcall_names()).unwrap();
        builder.symbol("fail", fail as *const u8);
        let mut into = JITModule::new(builder);
        define("fn @fail()\nfn @f() {\n call @fail()\n return\n}", &mut into).unwrap();
        let f = into.declare_function("f", Linkage::Import, &into.make_signature()).unwrap();
        into.finalize_definitions().unwrap();
        // SAFETY: that is its signature. `start` has not been called, so the unwinder has no tables for it.
        let f: extern "C-unwind" fn() =
            unsafe { std::mem::transmute(into.get_finalized_function(f)) };
        _ = std::panic::catch_unwind(|| f());
    });
    assert_eq!(output.status.signal(), Some(libc::SIGABRT), "{output:?}");
}
