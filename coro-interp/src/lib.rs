//! The checking interpreter of the coroc coroutine compiler: the IR's meaning, executable.
//!
//! It runs a verified module at any stage of the pipeline, on one thread, and stops at the first
//! undefined behaviour that it sees. The program has no way to reach the host: its output is collected,
//! and a function that is neither defined nor modelled ends the run.
//!
//! This crate is a part of `coroc`, which holds the stable interface.

#![forbid(unsafe_code)]

mod access;
mod arithmetic;
mod calls;
mod code;
mod coroutine;
mod execute;
mod host;
mod intrinsics;
mod machine;
mod memory;
mod outcome;
mod process;
mod promises;
mod scalar;
#[cfg(test)]
mod tests;
mod unwind;

pub use outcome::{Backtrace, End, Fault, FaultCode, Leak, Limit, Outcome};

/// What a run is given.
#[derive(Clone, Debug)]
pub struct Config {
    /// The program's name, and then its arguments.
    pub args: Vec<Vec<u8>>,
    /// How many instructions may run. Work on memory in bulk counts by its length.
    pub fuel: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self { args: vec![b"main".to_vec()], fuel: 50_000_000 }
    }
}

/// Runs the constructors, `main` and the exit handlers of a module that the verifier accepts.
pub fn run(module: &coro_ir::Module, config: &Config) -> Outcome {
    machine::Machine::new(module, config.fuel).run_process(&config.args)
}
