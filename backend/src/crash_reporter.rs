//! The crash reporter: tells where the JIT's code was when a fatal signal came.
//!
//! The signal handler runs on a stack of its own. It names the cause, collects the generated functions on the
//! program's stack with the system's unwinder, and gives both to the host's hook. The process then dies of the same
//! signal. If the stack is so damaged that the unwinder faults, a second handler reports what was collected so far.

use std::ffi::{c_int, c_void};
use std::sync::{Mutex, OnceLock};

use coro_ir::{Loc, Module, Name};
use cranelift_codegen::ir::TrapCode;

use crate::jit::{Jit, Position};
use crate::lower;

const SIGNALS: [c_int; 5] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP];
const MEMORY_FAULTS: [c_int; 2] = [libc::SIGSEGV, libc::SIGBUS];
/// The handler needs its own stack to report a stack overflow, and the hook renders source excerpts on it.
const HANDLER_STACK_SIZE: usize = 1 << 20;
/// A fault this close to the stack pointer has run off the stack.
const STACK_REACH: usize = 64 << 10;
/// After this long an alarm ends the process, since the program may have crashed holding a lock that the report needs.
const SECONDS_TO_REPORT: u32 = 5;
/// The walk up the stack stops after this many generated functions.
const MOST_CALLERS: usize = 256;

#[derive(Clone, Debug)]
pub struct Crash<'a> {
    pub cause: &'static str,
    /// The generated functions on the stack and those inlined in them, each with the place in it. The innermost
    /// is first.
    pub frames: Vec<(Name, Loc)>,
    /// The module, which has the names of the files that `frames` refer to.
    pub module: &'a Module,
}

pub(crate) type CrashHook = Box<dyn Fn(&Crash) + Send + Sync>;

/// What is known so far of the crash at hand.
struct Evidence {
    signal: c_int,
    cause: &'static str,
    stack: Vec<Position>,
}

static REPORTER: OnceLock<(&'static Jit, CrashHook)> = OnceLock::new();
/// This is a static so that the handler of a second fault can report it. Walking up a damaged stack may cause one.
static EVIDENCE: Mutex<Option<Evidence>> = Mutex::new(None);

unsafe extern "C" {
    fn _Unwind_Backtrace(
        each: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        state: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    static stdout: *mut libc::FILE;
}

/// Only this thread gets a stack for the handler, so only its stack overflows are reported.
pub(crate) fn report_to(jit: &'static Jit, hook: CrashHook) {
    REPORTER.get_or_init(|| (jit, hook));
    // The system's allocator maps a block this large without touching it.
    // SAFETY: `malloc` takes any size. If it fails, `sigaltstack` refuses the empty stack, and the handler runs on
    // the program's.
    let memory = unsafe { libc::malloc(HANDLER_STACK_SIZE) };
    let size = if memory.is_null() { 0 } else { HANDLER_STACK_SIZE };
    let stack = libc::stack_t { ss_sp: memory, ss_flags: 0, ss_size: size };
    // SAFETY: the stack lasts for ever.
    unsafe { libc::sigaltstack(&stack, std::ptr::null_mut()) };
    for signal in SIGNALS {
        handle_once(signal, on_signal);
    }
}

type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

fn handle_once(signal: c_int, handler: Handler) {
    // SAFETY: zero is a valid empty action, and the handler takes what `SA_SIGINFO` passes.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handler as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESETHAND;
        libc::sigaction(signal, &action, std::ptr::null_mut());
    }
}

/// `how` is `SIG_BLOCK` or `SIG_UNBLOCK`.
fn mask(how: c_int, signal: c_int) {
    // SAFETY: zero is a valid empty set, and only this thread's mask changes.
    unsafe {
        let mut set: libc::sigset_t = std::mem::zeroed();
        libc::sigaddset(&mut set, signal);
        libc::pthread_sigmask(how, &set, std::ptr::null_mut());
    }
}

struct Registers {
    pc: usize,
    sp: usize,
}

#[cfg(target_arch = "x86_64")]
impl Registers {
    fn of(context: &libc::mcontext_t) -> Self {
        let read = |register: c_int| context.gregs[register as usize] as usize;
        Self { pc: read(libc::REG_RIP), sp: read(libc::REG_RSP) }
    }

    /// # Safety
    /// The last instruction was a call or a tail call.
    unsafe fn return_address(context: &libc::mcontext_t) -> usize {
        // SAFETY: the call has pushed it.
        unsafe { *(Self::of(context).sp as *const usize) }
    }
}

#[cfg(target_arch = "aarch64")]
impl Registers {
    fn of(context: &libc::mcontext_t) -> Self {
        Self { pc: context.pc as usize, sp: context.sp as usize }
    }

    /// # Safety
    /// The last instruction was a call or a tail call.
    unsafe fn return_address(context: &libc::mcontext_t) -> usize {
        context.regs[30] as usize
    }
}

unsafe extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both records.
    let (info, context) = unsafe { (&*info, &(*context.cast::<libc::ucontext_t>()).uc_mcontext) };
    let was_sent = info.si_code <= 0;
    if let Some(&(jit, _)) = REPORTER.get().filter(|_| !was_sent) {
        // SAFETY: it only sets a timer.
        unsafe { libc::alarm(SECONDS_TO_REPORT) };
        // SAFETY: each of these signals has an address, unless it was sent.
        let fault = unsafe { info.si_addr() } as usize;
        let Registers { pc, sp } = Registers::of(context);
        let is_bad_jump = MEMORY_FAULTS.contains(&signal) && fault == pc;
        let innermost = match jit.code_at(pc) {
            // SAFETY: the fault came at the jump's target, so no instruction has run since the call.
            None if is_bad_jump => jit.call_before(unsafe { Registers::return_address(context) }),
            found => found,
        };
        let cause = match signal {
            _ if is_bad_jump => "call to an invalid address",
            libc::SIGSEGV if fault.abs_diff(sp) < STACK_REACH => "stack overflow",
            libc::SIGSEGV | libc::SIGBUS => "invalid memory access",
            libc::SIGFPE => "division by zero or overflow",
            libc::SIGTRAP => "debug trap",
            _ => innermost.and_then(trap_at).unwrap_or("illegal instruction"),
        };
        if let Ok(mut evidence) = EVIDENCE.lock() {
            *evidence = Some(Evidence { signal, cause, stack: Vec::from_iter(innermost) });
        }
        // The unwinder has no tables for an invalid address.
        if !is_bad_jump {
            add_callers(pc);
        }
        report();
        mask(libc::SIG_BLOCK, signal);
    }
    die_of(signal);
}

unsafe extern "C" fn on_fault_in_walk(fault: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
    let signal = report().unwrap_or(fault);
    die_of(signal);
    mask(libc::SIG_UNBLOCK, signal);
}

/// The process ends as soon as the signal is not blocked, which is at the latest when its handler returns.
fn die_of(signal: c_int) {
    // SAFETY: the default action runs no code of the process.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

/// Walks up the stack from the instruction at `pc`, and adds each generated caller to the evidence.
fn add_callers(pc: usize) {
    unsafe extern "C" fn each(frame: *mut c_void, pc: *mut c_void) -> c_int {
        // SAFETY: the unwinder passes a frame.
        let address = unsafe { _Unwind_GetIP(frame) };
        let call = REPORTER.get().and_then(|(jit, _)| jit.call_before(address));
        let mut evidence = EVIDENCE.lock().ok();
        let is_full = evidence.as_mut().and_then(|it| it.as_mut()).is_none_or(|evidence| {
            evidence.stack.extend(call.filter(|_| address != pc.addr()));
            evidence.stack.len() >= MOST_CALLERS
        });
        // Anything but zero stops the walk.
        is_full.into()
    }
    for fault in MEMORY_FAULTS {
        handle_once(fault, on_fault_in_walk);
        mask(libc::SIG_UNBLOCK, fault);
    }
    // SAFETY: `each` takes its state as a number. If the stack is damaged, the handler ends the process.
    unsafe { _Unwind_Backtrace(each, std::ptr::without_provenance_mut(pc)) };
}

/// Hands the evidence to the hook, unless that has been done, and gives its signal.
fn report() -> Option<c_int> {
    let (jit, hook) = REPORTER.get()?;
    let Evidence { signal, cause, stack } = EVIDENCE.lock().ok()?.take()?;
    // SAFETY: the stream is the C library's own. If its lock is held, the alarm ends the wait.
    unsafe { libc::fflush(stdout) };
    let frames = stack.into_iter().flat_map(|position| jit.frames_at(position)).collect();
    hook(&Crash { cause, frames, module: jit.module() });
    Some(signal)
}

fn trap_at((code, offset): Position) -> Option<&'static str> {
    let &(_, trap) = code.traps.iter().find(|&&(at, _)| at == offset)?;
    Some(match trap {
        lower::UNREACHABLE => "unreachable code was reached",
        TrapCode::INTEGER_DIVISION_BY_ZERO | TrapCode::INTEGER_OVERFLOW => {
            "division by zero or overflow"
        }
        _ => "trap",
    })
}
