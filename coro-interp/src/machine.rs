//! The state of a run, and the ways in which it stops.

use std::rc::Rc;

use coro_ir::{Block, Inst, Module, SecondaryMap, Symbol};
use smallvec::SmallVec;

use crate::calls::Continuation;
use crate::code::Code;
use crate::coroutine::{Coroutines, Run};
use crate::host::Host;
use crate::memory::Memory;
use crate::promises::{Bans, Promises};
use crate::scalar::Scalar;
use crate::{Backtrace, FaultCode, Limit};

/// The innermost few calls at some moment, which become a backtrace only if they are reported.
pub(crate) type Trail = SmallVec<[(Symbol, Inst); 2]>;

/// Enough to get from a library's `destroy` back to the user's line.
const TRAIL_DEPTH: usize = 8;

pub(crate) enum Stop {
    /// By `exit`, or without the exit handlers by `_exit`.
    Exit {
        status: u8,
        handlers: bool,
    },
    Abort(String),
    Fault {
        code: FaultCode,
        message: String,
        notes: Vec<(&'static str, Trail)>,
    },
    NotModelled(String),
    Exhausted(Limit),
}

pub(crate) type Step<T = ()> = Result<T, Box<Stop>>;

#[cold]
pub(crate) fn fault(code: FaultCode, message: impl Into<String>) -> Box<Stop> {
    fault_after(code, message, &[])
}

/// A fault, with the events that led to it. Those whose trail is unknown are left out.
#[cold]
pub(crate) fn fault_after(
    code: FaultCode,
    message: impl Into<String>,
    notes: &[(&'static str, &Trail)],
) -> Box<Stop> {
    let known = notes.iter().filter(|(_, trail)| !trail.is_empty());
    let notes = known.map(|&(note, trail)| (note, trail.clone())).collect();
    Box::new(Stop::Fault { code, message: message.into(), notes })
}

#[cold]
pub(crate) fn not_modelled(what: impl Into<String>) -> Box<Stop> {
    Box::new(Stop::NotModelled(what.into()))
}

/// The bits of a value whose use as undef or poison is undefined behaviour.
pub(crate) fn defined(value: Scalar, role: &str) -> Step<u128> {
    if value.is_defined() {
        return Ok(value.bits);
    }
    Err(fault(FaultCode::NoundefViolated, format!("{role} is {}", value.defect())))
}

pub(crate) type Scalars = SmallVec<[Scalar; 4]>;

/// One running call.
pub(crate) struct Activation<'m> {
    pub code: Rc<Code<'m>>,
    pub block: Block,
    /// The index in `block` of the instruction that runs now, or that waits for a call to come back.
    pub position: usize,
    pub registers: Vec<Scalar>,
    /// The address of each slot, or zero until it is first needed.
    pub slots: Vec<u64>,
    /// By-value arguments and dynamic slots.
    pub stack_objects: Vec<u64>,
    /// The object that holds the variadic arguments, or zero.
    pub variadic: u64,
    pub then: Continuation,
    /// Set if the function is an unsplit coroutine.
    pub run: Option<Run>,
    /// The caller's bans, which hold again once this call is over.
    pub outer_bans: Bans,
    /// The birth of the first object that is younger than this call.
    pub birth: u64,
}

impl Activation<'_> {
    pub fn inst(&self) -> Inst {
        self.code.body[self.block].insts[self.position]
    }
}

pub(crate) struct Machine<'m> {
    pub module: &'m Module,
    pub memory: Memory,
    pub stack: Vec<Activation<'m>>,
    pub coroutines: Coroutines<'m>,
    pub promises: Promises,
    pub host: Host,
    pub fuel: u64,
    pub codes: SecondaryMap<Symbol, Option<Rc<Code<'m>>>>,
    /// The address of each symbol, or zero until it is first needed.
    pub addresses: SecondaryMap<Symbol, u64>,
    /// The buffers of calls that are over, which spare most calls their allocations.
    pub spare: Vec<(Vec<Scalar>, Vec<u64>)>,
    /// How many registers all running calls have.
    pub stack_size: usize,
    /// What the outermost call returned.
    pub results: Scalars,
}

impl<'m> Machine<'m> {
    pub fn new(module: &'m Module, fuel: u64) -> Self {
        Self {
            module,
            memory: Memory::default(),
            stack: Vec::new(),
            coroutines: Coroutines::default(),
            promises: Promises::default(),
            host: Host::new(module),
            fuel,
            codes: SecondaryMap::new(),
            addresses: SecondaryMap::new(),
            spare: Vec::new(),
            stack_size: 0,
            results: Scalars::new(),
        }
    }

    pub fn top(&self) -> &Activation<'m> {
        self.stack.last().expect("an instruction runs only in a call")
    }

    pub fn top_mut(&mut self) -> &mut Activation<'m> {
        self.stack.last_mut().expect("an instruction runs only in a call")
    }

    pub fn burn(&mut self, fuel: u64) -> Step {
        if self.fuel < fuel {
            return Err(Box::new(Stop::Exhausted(Limit::Fuel)));
        }
        self.fuel -= fuel;
        Ok(())
    }

    pub fn trail(&self) -> Trail {
        self.trail_of(TRAIL_DEPTH)
    }

    /// The trail of the call that is running the innermost function.
    pub fn trail_of_caller(&self) -> Trail {
        self.trail_of(TRAIL_DEPTH + 1).into_iter().skip(1).collect()
    }

    pub fn trail_of(&self, depth: usize) -> Trail {
        self.stack.iter().rev().take(depth).map(|call| (call.code.symbol, call.inst())).collect()
    }

    pub fn backtrace(&self, trail: &Trail) -> Backtrace {
        let mut places = Backtrace::new();
        for &(function, inst) in trail {
            let body = self.module.body(function).expect("a function that ran has a body");
            places.extend(body[inst].loc.frames(&self.module[function].name, body));
        }
        places
    }
}
