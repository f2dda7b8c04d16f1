//! A small language on cranelift-frontend and cranelift-jit, which gains generators and `await`.
//!
//! `coroutines.rs` and the lines marked `HOOK` are all that the compiler gains. `main` runs `demo.lang`.

mod compile;
mod coroutines; // HOOK
mod tokens;

use std::mem::transmute;

use coroc::Verdict;
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncOrDataId, Module, default_libcall_names};

use tokens::{Result, Tokens};

extern "C" fn print(value: i64) -> i64 {
    println!("{value}");
    value
}

fn compile(file: &'static str, source: &str) -> Result<(JITModule, coroc::Report)> {
    let mut builder = JITBuilder::with_flags(&[("opt_level", "speed")], default_libcall_names())?;
    builder.symbol("print", print as *const u8);
    builder.symbols(coroc::runtime::symbols()); // HOOK
    let mut module = JITModule::new(builder);

    let mut coroutines = coroutines::new(file); // HOOK
    let mut tokens = Tokens::new(source);
    while !tokens.peek().is_empty() {
        let (id, function) = compile::function(&mut tokens, &mut module)?;
        coroutines.add(id, function); // HOOK: in place of `module.define_function`
    }
    let report = coroutines.define_in(&mut module)?; // HOOK
    module.finalize_definitions()?;
    Ok((module, report))
}

/// Calls a function of one parameter.
fn call(module: &JITModule, name: &str, argument: i64) -> i64 {
    let Some(FuncOrDataId::Func(id)) = module.get_name(name) else { panic!("no function {name}") };
    assert_eq!(module.declarations().get_function_decl(id).signature.params.len(), 1);
    // SAFETY: every function takes and returns 64-bit integers in the host's convention.
    let function: extern "C" fn(i64) -> i64 =
        unsafe { transmute(module.get_finalized_function(id)) };
    function(argument)
}

fn main() -> Result<()> {
    let (module, report) = compile("demo.lang", include_str!("demo.lang"))?;
    for remark in &report.remarks {
        println!("{remark}");
    }
    let on_heap = report.remarks.iter().filter(|it| matches!(it.verdict, Verdict::Heap { .. }));
    assert!(on_heap.map(|remark| &remark.caller).eq(["digits"]));

    let total = call(&module, "pipeline", 100);
    let allocated = coroc::runtime::allocations().allocated;
    println!("the pipeline gives {total}, with {allocated} allocations");
    assert_eq!((total, allocated), (5456, 0));

    // SAFETY: `countdown` is a task that returns an integer, and the module is never freed.
    let task = unsafe { coroc::Task::<i64>::from_raw(call(&module, "countdown", 3) as *mut u8) };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let total = runtime.block_on(task);
    println!("the task gives {total}");
    assert_eq!(total, 12);
    Ok(())
}

#[test]
fn the_demo_runs() {
    main().unwrap();
}

#[test]
fn a_misplaced_yield_is_an_error_at_its_line() {
    let Err(error) = compile("a.lang", "fn f(n) async {\n  yield n;\n}") else {
        panic!("compiled")
    };
    let message = error.to_string();
    assert!(
        message.starts_with("a.lang:2: ") && message.contains("only in a generator"),
        "{message}"
    );
}
