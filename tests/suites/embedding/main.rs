//! The library as a host uses it: the builder, typed handles and host functions.

mod building;
mod cleanups;
mod clif;
mod cranelift;
mod finished;
mod handles;
mod imports;
mod linking;
mod memory;
mod misuse;
mod objects;
mod panics;
mod reports;
mod routines;
mod scrambled;

use std::process::{Command, Output};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use coroc::builder::Type::I64;
use coroc::builder::{Func, FunctionBuilder, IntCond, Linkage, ModuleBuilder, Signature, Value};
use coroc::runtime::allocations;
use coroc::{Arguments, Function, GeneratorFn, Host, Jit, Options, Scalar, TaskFn};

/// A module under construction, with host functions that let a test watch it run.
struct Fixture {
    module: ModuleBuilder,
    host: Host,
    log: Log,
    /// Logs its argument, and then panics if that is negative.
    note: Func,
    /// A task that is pending once, and then does what `note` does.
    pause: Func,
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<i64>>>);

impl Log {
    fn note(&self, number: i64) {
        self.0.lock().unwrap().push(number);
        if number < 0 {
            std::panic::resume_unwind(Box::new(number));
        }
    }

    fn take(&self) -> Vec<i64> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

impl Fixture {
    fn new() -> Self {
        let (mut module, mut host, log) = (ModuleBuilder::new(), Host::new(), Log::default());
        let note = module.declare("note", Linkage::Import, &Signature::function(&[I64], &[]));
        let pause = module.declare("pause", Linkage::Import, &Signature::task(&[I64], None));
        let (for_note, for_pause) = (log.clone(), log.clone());
        host.function("note", move |number: i64| for_note.note(number));
        host.task("pause", move |number: i64| {
            let (log, mut has_paused) = (for_pause.clone(), false);
            std::future::poll_fn(move |context| {
                if std::mem::replace(&mut has_paused, true) {
                    log.note(number);
                    return Poll::Ready(());
                }
                context.waker().wake_by_ref();
                Poll::Pending
            })
        });
        Self { module, host, log, note: note.unwrap(), pause: pause.unwrap() }
    }

    fn define(
        &mut self,
        name: &str,
        of: Signature,
        body: impl FnOnce(&mut FunctionBuilder),
    ) -> Func {
        let function = self.module.declare(name, Linkage::Export, &of).unwrap();
        let mut b = self.module.define(function);
        body(&mut b);
        b.finish().unwrap();
        function
    }

    /// Defines `range(n)`, which yields the numbers below `n` and notes 99 when it ends.
    fn range(&mut self) -> Func {
        let note = self.note;
        self.define("range", Signature::generator(&[I64], I64), |b| {
            defer_note(b, note, 99);
            let limit = b.param(0);
            count_to(b, limit, |b, i| b.yield_(i));
            b.return_(&[]);
        })
    }

    /// Runs `test` on the module as it is built and as its text reads back, with elision, without and unoptimised.
    /// No frame may be left over.
    fn run(self, test: impl Fn(&Compiled)) {
        let built = self.module.finish().unwrap();
        let reread = coroc::Module::parse(&built.to_string(), "printed.coro").unwrap();
        for (module, optimize, elide) in [
            (&built, true, true),
            (&reread, true, true),
            (&built, true, false),
            (&built, false, false),
        ] {
            let mut options = Options::default();
            (options.optimize, options.elide) = (optimize, elide);
            let jit = module.clone().jit(&options, &self.host).unwrap();
            let before = allocations();
            test(&Compiled { jit, log: self.log.clone(), elides: elide });
            let after = allocations();
            assert_eq!(after.allocated - before.allocated, after.freed - before.freed);
            self.log.take();
        }
    }
}

struct Compiled {
    jit: Jit,
    log: Log,
    elides: bool,
}

impl Compiled {
    fn function<A: Arguments, R: coroc::Output>(&self, name: &str) -> Function<'_, A, R> {
        // SAFETY: no test's code has undefined behaviour.
        unsafe { self.jit.function(name).unwrap() }
    }

    fn generator<A: Arguments, T: Scalar>(&self, name: &str) -> GeneratorFn<'_, A, T> {
        // SAFETY: no test's code has undefined behaviour.
        unsafe { self.jit.generator(name).unwrap() }
    }

    fn task<A: Arguments, T: coroc::Output>(&self, name: &str) -> TaskFn<'_, A, T> {
        // SAFETY: no test's code has undefined behaviour.
        unsafe { self.jit.task(name).unwrap() }
    }
}

fn call_note(b: &mut FunctionBuilder, note: Func, number: i64) {
    let number = b.iconst(I64, number);
    b.call(note, &[number]);
}

fn defer_note(b: &mut FunctionBuilder, note: Func, number: i64) -> coroc::builder::Cleanup {
    let number = b.iconst(I64, number);
    b.defer(note, &[number])
}

/// A loop over the numbers below `limit`.
fn count_to(b: &mut FunctionBuilder, limit: Value, body: impl FnOnce(&mut FunctionBuilder, Value)) {
    let [test, round, exit] = [(); 3].map(|()| b.create_block());
    let counter = b.declare_var("i", I64);
    let [zero, one] = [0, 1].map(|number| b.iconst(I64, number));
    b.def_var(counter, zero);
    b.jump(test, &[]);
    b.switch_to_block(test);
    let i = b.use_var(counter);
    let more = b.icmp(IntCond::Slt, i, limit);
    b.brif(more, round, &[], exit, &[]);
    b.switch_to_block(round);
    body(b, i);
    let next = b.iadd(i, one);
    b.def_var(counter, next);
    b.jump(test, &[]);
    b.switch_to_block(exit);
}

/// Runs `then` if `value` is `number`.
fn when(
    b: &mut FunctionBuilder,
    value: Value,
    number: i64,
    then: impl FnOnce(&mut FunctionBuilder),
) {
    let (taken, join) = (b.create_block(), b.create_block());
    b.switch(value, &[(number, taken)], join);
    b.switch_to_block(taken);
    then(b);
    if !b.is_terminated() {
        b.jump(join, &[]);
    }
    b.switch_to_block(join);
}

fn poll<F: Future + Unpin>(future: &mut F) -> Poll<F::Output> {
    std::pin::Pin::new(future).poll(&mut Context::from_waker(Waker::noop()))
}

/// How many frames `run` allocates.
fn frames_of(run: impl FnOnce()) -> u64 {
    let before = allocations().allocated;
    run();
    allocations().allocated - before
}

/// Runs the calling test again in a process of its own, and gives how that ended. There it runs `test`.
fn in_own_process(test: impl FnOnce()) -> Output {
    const MARK: &str = "COROC_TEST_IS_CHILD";
    if std::env::var_os(MARK).is_some() {
        test();
        std::process::exit(0);
    }
    let thread = std::thread::current();
    let arguments =
        ["--exact", "--nocapture", thread.name().expect("a test's thread has its name")];
    start(&std::env::current_exe().unwrap()).args(arguments).env(MARK, "1").output().unwrap()
}

/// One of the GNU tools for the processor that the tests are built for, such as `gcc`.
fn gnu_tool(name: &str) -> Command {
    Command::new(format!("{}-linux-gnu-{name}", std::env::consts::ARCH))
}

/// Runs a program for that processor, in the emulator that runs the tests if one does.
fn start(program: &std::path::Path) -> Command {
    let Some(emulator) = std::env::var_os("COROC_EMULATOR") else { return Command::new(program) };
    let mut command = Command::new(emulator);
    command.arg(program);
    command
}
