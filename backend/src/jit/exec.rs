//! Makes this process the compiled program, as far as the program can tell.

use std::convert::Infallible;
use std::ffi::{CString, OsString, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::sync::{LazyLock, Mutex};

use coro_ir::{Signature, Type};

use super::Jit;
use crate::crash_reporter::{self, CrashHook};
use crate::{Error, dynamic_loader};

/// What `main` gets on a thread of its own when the limit on stacks is "unlimited".
const LARGEST_STACK: u64 = 1 << 30;

type ExitHook = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub struct ExecHooks {
    /// Runs after all the program's exit handlers and destructors, also when it calls `exit`.
    pub at_exit: Option<ExitHook>,
    /// Runs in a signal handler. The process then dies of that signal.
    pub on_crash: Option<CrashHook>,
}

static AT_EXIT: Mutex<Option<ExitHook>> = Mutex::new(None);

unsafe extern "C" {
    static environ: *const *const c_char;
}

struct Launch {
    jit: &'static Jit,
    main: usize,
    has_status: bool,
    /// Ends with null.
    argv: Vec<*const c_char>,
    on_crash: Option<CrashHook>,
}

impl Jit {
    /// Runs the constructors and `main`, and exits with its status. The libraries see the program's own
    /// `operator new` or `malloc`. It returns only if the program cannot be started.
    ///
    /// # Safety
    /// The program is free of undefined behaviour, and no other thread is in use.
    pub unsafe fn exec(self, args: &[OsString], hooks: ExecHooks) -> Error {
        // SAFETY: the caller's promise.
        let Err(error) = unsafe { self.launch(args, hooks) };
        error
    }

    /// # Safety
    /// As for [`Self::exec`].
    unsafe fn launch(self, args: &[OsString], hooks: ExecHooks) -> Result<Infallible, Error> {
        let (Some(main), Some(signature)) = (self.exported("main"), self.signature("main")) else {
            return Err(Error::no_main());
        };
        if !is_signature_of_main(signature) {
            let error = self.module.error_at(self.module[main].loc, "`main` has the wrong type");
            let help = "it takes up to `i32, ptr, ptr`, and gives an integer or nothing";
            return Err(error.with_help(help).into());
        }
        let argv = argument_vector(args)?;
        // At exit the C library frees what it has allocated for the exiting thread. It must not hand
        // blocks of the real `malloc` to the program's `free`, so such a program runs on a new thread.
        let replaces_free = self.exported("free").is_some();
        let (main, has_status) = (self.addresses[main], !signature.results.is_empty());
        let jit = Box::leak(Box::new(self));
        let launch = Launch { jit, main, has_status, argv, on_crash: hooks.on_crash };
        let launch = Box::into_raw(Box::new(launch)).cast();
        if let Ok(mut at_exit) = AT_EXIT.lock() {
            *at_exit = hooks.at_exit;
        }
        // SAFETY: `run` gets what it expects, and the rest only changes settings of the process.
        unsafe {
            libc::atexit(run_exit_hook);
            // Rust ignores this signal, and a native program does not.
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
            if libc::gettid() == libc::getpid() && !replaces_free {
                run(launch);
            }
            Err(run_on_new_thread(launch))
        }
    }
}

/// C's `argv`, which ends with null. The strings are never freed, as the program may keep them.
fn argument_vector(args: &[OsString]) -> Result<Vec<*const c_char>, Error> {
    let mut argv = Vec::new();
    for arg in args {
        let arg = CString::new(arg.as_bytes())
            .map_err(|_| Error::new(format!("the argument {arg:?} has a zero byte")))?;
        argv.push(arg.into_raw().cast_const());
    }
    argv.push(std::ptr::null());
    Ok(argv)
}

/// Runs a module's constructors as the loader runs a library's: with the arguments of this process.
///
/// # Safety
/// `start` is the address of [`crate::startup::Startup::start`], and the constructors are safe to run.
pub(super) unsafe fn construct(start: usize) {
    type Start = extern "C-unwind" fn(c_int, usize, *const *const c_char);
    static ARGUMENTS: LazyLock<(c_int, usize)> = LazyLock::new(|| {
        let args: Vec<OsString> = std::env::args_os().collect();
        let argv = argument_vector(&args).expect("the arguments of a process are C strings");
        (args.len() as c_int, argv.leak().as_ptr() as usize)
    });
    let (argc, argv) = *ARGUMENTS;
    // SAFETY: the caller's promise.
    unsafe { std::mem::transmute::<usize, Start>(start)(argc, argv, environ) }
}

fn is_signature_of_main(signature: &Signature) -> bool {
    // Cranelift's IR has no other type for an address.
    let params =
        signature.params.iter().map(|it| if it.ty == Type::I64 { Type::Ptr } else { it.ty });
    let is_status = |ty: Type| ty.is_int() && ty.bits() <= 64;
    params.eq([Type::I32, Type::Ptr, Type::Ptr].into_iter().take(signature.params.len()))
        && signature.results.len() <= 1
        && signature.results.iter().all(|result| is_status(result.ty))
}

extern "C" fn run_exit_hook() {
    if let Some(hook) = AT_EXIT.lock().ok().and_then(|mut hook| hook.take()) {
        // SAFETY: null asks for every open stream. The program's output comes before the hook's.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        hook();
    }
}

/// Runs the program on a thread whose stack is as large as the main thread's may grow.
///
/// # Safety
/// `launch` is as [`run`] expects.
unsafe fn run_on_new_thread(launch: *mut c_void) -> Error {
    let mut limit = libc::rlimit { rlim_cur: LARGEST_STACK, rlim_max: 0 };
    let (mut attributes, mut thread) = (MaybeUninit::uninit(), 0);
    // SAFETY: the attributes are initialised before they are used, and the thread is joined once.
    unsafe {
        libc::getrlimit(libc::RLIMIT_STACK, &mut limit);
        libc::pthread_attr_init(attributes.as_mut_ptr());
        let size = limit.rlim_cur.min(LARGEST_STACK) as usize;
        libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), size);
        let status = libc::pthread_create(&mut thread, attributes.as_ptr(), run, launch);
        if status == 0 {
            // `main` has left by `pthread_exit`, and so lets the other threads finish.
            libc::pthread_join(thread, std::ptr::null_mut());
            libc::syscall(libc::SYS_exit, 0);
        }
        let cause = std::io::Error::from_raw_os_error(status);
        Error::new(format!("cannot start a thread for `main`: {cause}"))
    }
}

/// Takes a boxed [`Launch`], and never returns.
extern "C" fn run(launch: *mut c_void) -> *mut c_void {
    // SAFETY: `launch` made the box, and its caller vouches for the program.
    unsafe {
        let Launch { jit, main, has_status, argv, on_crash } = &mut *launch.cast::<Launch>();
        if let Some(hook) = on_crash.take() {
            crash_reporter::report_to(jit, hook);
        }
        for reference in dynamic_loader::references_to(&jit.module) {
            let address = jit.addresses[reference.symbol];
            if address != 0
                && let Err(error) = reference.point_to(address)
            {
                let name = &jit.module[reference.symbol].name;
                eprintln!("error: cannot make the libraries use the program's `{name}`: {error}");
                libc::_exit(1);
            }
        }
        let enter =
            |function| call_outermost(argv.len() as c_int - 1, argv.as_ptr(), environ, function);
        if !jit.started.is_completed() {
            enter(jit.addresses[jit.startup.start]);
        }
        let status = enter(*main);
        libc::exit(if *has_status { status } else { 0 })
    }
}

/// Calls `function` with the other arguments. To the unwinder the stack ends here, so an exception that the
/// program does not catch calls `std::terminate`, and never meets Rust's frames.
#[unsafe(naked)]
unsafe extern "C" fn call_outermost(
    argc: c_int,
    argv: *const *const c_char,
    envp: *const *const c_char,
    function: usize,
) -> c_int {
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!(
        ".cfi_startproc",
        ".cfi_undefined rip",
        "push rax",
        "call rcx",
        "pop rcx",
        "ret",
        ".cfi_endproc",
    );
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!(
        ".cfi_startproc",
        ".cfi_undefined x30",
        "stp x29, x30, [sp, #-16]!",
        "blr x3",
        "ldp x29, x30, [sp], #16",
        "ret",
        ".cfi_endproc",
    );
}
