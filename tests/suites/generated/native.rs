//! Runs a compiled program in this process, on a stack of its own so that it can `exit` from any depth.

use std::cell::{Cell, RefCell};
use std::fmt::Write;
use std::mem::MaybeUninit;

use coro_ir::Module;
use coro_passes::Options;

const STACK_SIZE: usize = 2 << 20;

type Main = extern "C-unwind" fn() -> i32;

thread_local! {
    static OUTPUT: RefCell<String> = const { RefCell::new(String::new()) };
    static MAIN: Cell<Option<Main>> = const { Cell::new(None) };
    static STATUS: Cell<i32> = const { Cell::new(0) };
    /// Where `exit` goes on.
    static CALLER: Cell<*const libc::ucontext_t> = const { Cell::new(std::ptr::null()) };
}

extern "C" fn print(number: i32) {
    OUTPUT.with_borrow_mut(|output| _ = writeln!(output, "{number}"));
}

extern "C" fn start() {
    exit(MAIN.get().expect("`run` has set it")());
}

extern "C" fn exit(status: i32) {
    STATUS.set(status);
    // SAFETY: `run` is waiting in `swapcontext`, which saved this context. The frames that are abandoned are the
    // program's and `start`'s, which own nothing.
    unsafe { libc::setcontext(CALLER.get()) };
}

/// Gives what the program prints.
pub fn run(module: Module, options: &Options) -> Result<String, String> {
    let options = coro_backend::Options {
        unoptimized: !options.optimize,
        threads: 1,
        host_symbols: vec![
            ("coro_print_i32".into(), print as *const () as usize),
            ("exit".into(), exit as *const () as usize),
        ],
        ..Default::default()
    };
    let jit = coro_backend::Jit::compile(module, &options).map_err(|error| error.to_string())?;
    let main = jit.lookup("main").ok_or("`main` is gone")?;
    // SAFETY: `main` has this type, and the interpreter has run this very module without a fault. Should the
    // back end be wrong, the harm is to a worker process, which is there for that.
    MAIN.set(Some(unsafe { std::mem::transmute::<*const u8, Main>(main) }));

    // The runtime checks that an elided frame lies within the thread's stack, so this is a part of that.
    let mut stack = MaybeUninit::<[u8; STACK_SIZE]>::uninit();
    let mut contexts = [MaybeUninit::<libc::ucontext_t>::zeroed(); 2];
    let [caller, program] = contexts.each_mut().map(MaybeUninit::as_mut_ptr);
    CALLER.set(caller);
    // SAFETY: both contexts and the stack stay in place until `exit` has come back here, which it does once.
    unsafe {
        libc::getcontext(program);
        (*program).uc_stack.ss_sp = stack.as_mut_ptr().cast();
        (*program).uc_stack.ss_size = STACK_SIZE;
        libc::makecontext(program, start, 0);
        libc::swapcontext(caller, program);
    }
    let output = OUTPUT.take();
    match STATUS.get() {
        0 => Ok(output),
        status => Err(format!("it exits with {status}")),
    }
}
