//! Tells where generated code was when a fatal signal came.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use coro_ir::{Loc, Name, SourceError};
use cranelift_codegen::ir::TrapCode;

use super::Jit;
use super::exec::CrashHook;
use crate::compile::Code;
use crate::lower;

const SIGNALS: [c_int; 5] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP];
const HANDLER_STACK_SIZE: usize = 1 << 20;
/// A fault this close to the stack pointer has run off the stack.
const STACK_REACH: usize = 64 << 10;
/// The program may have crashed holding a lock that the report needs.
const SECONDS_TO_REPORT: u32 = 5;

#[derive(Clone, Debug)]
pub struct Crash {
    pub cause: &'static str,
    /// The innermost generated function on the stack, or the one that was inlined there.
    pub function: Option<Name>,
    /// The message is empty.
    pub place: SourceError,
}

static REPORTER: OnceLock<(&'static Jit, CrashHook)> = OnceLock::new();

unsafe extern "C" {
    fn _Unwind_Backtrace(
        each: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        state: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    static stdout: *mut libc::FILE;
}

/// Only this thread gets a stack for the handler, so only its stack overflows are reported.
pub(super) fn report_to(jit: &'static Jit, hook: CrashHook) {
    REPORTER.get_or_init(|| (jit, hook));
    // The system's allocator maps a block this large without touching it.
    // SAFETY: any size may be asked for. If it is refused, so is the stack, and the handler does without.
    let memory = unsafe { libc::malloc(HANDLER_STACK_SIZE) };
    let size = if memory.is_null() { 0 } else { HANDLER_STACK_SIZE };
    let stack = libc::stack_t { ss_sp: memory, ss_flags: 0, ss_size: size };
    // SAFETY: zero is a valid empty action, and the stack and the handler last for ever.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_signal as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESETHAND;
        libc::sigaltstack(&stack, std::ptr::null_mut());
        for signal in SIGNALS {
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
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
    // SAFETY: the kernel passes both records. The action is the default again, so the signal that is raised
    // here ends the process when the handler returns.
    unsafe {
        let context = &(*context.cast::<libc::ucontext_t>()).uc_mcontext;
        let was_sent = (*info).si_code <= 0;
        if let Some((jit, hook)) = REPORTER.get().filter(|_| !was_sent) {
            libc::alarm(SECONDS_TO_REPORT);
            let (Registers { pc, sp }, fault) =
                (Registers::of(context), (*info).si_addr() as usize);
            let is_bad_jump = matches!(signal, libc::SIGSEGV | libc::SIGBUS) && fault == pc;
            let found = match jit.code_at(pc) {
                None if is_bad_jump => {
                    jit.code_at(Registers::return_address(context).wrapping_sub(1))
                }
                None => innermost_caller(jit),
                found => found,
            };
            let cause = match signal {
                _ if is_bad_jump => "call to an invalid address",
                libc::SIGSEGV if fault.abs_diff(sp) < STACK_REACH => "stack overflow",
                libc::SIGSEGV | libc::SIGBUS => "invalid memory access",
                libc::SIGFPE => "division by zero or overflow",
                libc::SIGTRAP => "debug trap",
                _ => found.and_then(trap_at).unwrap_or("illegal instruction"),
            };
            libc::fflush(stdout);
            hook(&jit.describe(cause, found));
        }
        libc::raise(signal);
    }
}

/// A function, and an offset in it.
type Position<'a> = (&'a Code, u32);

fn innermost_caller(jit: &Jit) -> Option<Position<'_>> {
    type Search<'a> = (&'a Jit, Option<Position<'a>>);
    unsafe extern "C" fn each(frame: *mut c_void, search: *mut c_void) -> c_int {
        // SAFETY: the unwinder passes a frame, and the state from below.
        let (address, (jit, found)) =
            unsafe { (_Unwind_GetIP(frame), &mut *search.cast::<Search>()) };
        *found = jit.code_at(address.wrapping_sub(1));
        // Anything but zero stops the walk.
        found.is_some().into()
    }
    let mut search: Search = (jit, None);
    // SAFETY: the state outlives the call.
    unsafe { _Unwind_Backtrace(each, (&raw mut search).cast()) };
    search.1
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

impl Jit {
    fn code_at(&self, address: usize) -> Option<Position<'_>> {
        let after = self.code.partition_point(|code| self.addresses[code.symbol] <= address);
        let code = &self.code[after.checked_sub(1)?];
        let offset = address - self.addresses[code.symbol];
        (offset < code.bytes.len()).then_some((code, offset as u32))
    }

    fn describe(&self, cause: &'static str, position: Option<Position>) -> Crash {
        let Some((code, offset)) = position else {
            return Crash { cause, function: None, place: SourceError::default() };
        };
        let (module, data) = (&self.module, &self.module[code.symbol]);
        let earlier = code.lines.iter().take_while(|&&(start, _)| start <= offset);
        let loc: Loc = earlier.last().map_or(data.loc, |&(_, loc)| loc);
        let inlined = loc.inlined_at.expand().zip(module.body(code.symbol));
        let function = inlined.map_or(&data.name, |(site, body)| &body.inlined_calls[site].callee);
        Crash { cause, function: Some(function.clone()), place: module.error_at(loc, "") }
    }
}
