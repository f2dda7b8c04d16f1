//! Models of what a program calls but does not define: the runtime, the C library and the C++ runtime.

mod atomics;
mod cxx;
mod libc;
mod ostream;
mod printf;
mod runtime;
mod stdexcept;
mod stdio;

use coro_ir::runtime::RuntimeFunction;
use coro_ir::{Call, Linkage, Module, Signature, Symbol, Type};

pub(crate) use self::stdexcept::standard_base;
use crate::FaultCode::InvalidCall;
use crate::calls::{Callee, plain_call};
use crate::machine::{Machine, Step, defined, fault, not_modelled};
use crate::memory::{Kind, Status};
use crate::scalar::Scalar;

/// The state of the libraries.
pub(crate) struct Host {
    /// What has been written to stdout and to stderr.
    pub output: [Vec<u8>; 2],
    /// Functions and their arguments, to be run last first.
    pub exit_handlers: Vec<(Scalar, Scalar)>,
    pub thread_exit_handlers: Vec<(Scalar, Scalar)>,
    pub builtins: Vec<(Callee, Scalar)>,
    pub noop_frame: u64,
    pub pointer_call: std::rc::Rc<Call>,
    /// The `FILE` of stdout and of stderr, or zero until the program names it.
    streams: [u64; 2],
    exceptions: cxx::Exceptions,
    replaces_malloc: bool,
    /// The virtual functions of the standard exceptions, or zero until one is made.
    exception_table: u64,
}

impl Host {
    pub fn new(module: &Module) -> Self {
        Self {
            replaces_malloc: exported_function(module, "malloc").is_some(),
            output: Default::default(),
            exit_handlers: Vec::new(),
            thread_exit_handlers: Vec::new(),
            builtins: Vec::new(),
            noop_frame: 0,
            pointer_call: plain_call(&[Type::Ptr]).into(),
            streams: [0; 2],
            exception_table: 0,
            exceptions: Default::default(),
        }
    }
}

/// A function of the program that takes the place of the library's.
fn exported_function(module: &Module, name: &str) -> Option<Symbol> {
    module.lookup(name).filter(|&symbol| {
        module.body(symbol).is_some() && module[symbol].linkage != Linkage::Internal
    })
}

/// How a library call ends.
pub(crate) enum Reply {
    Nothing,
    Value(Scalar),
    Throw(u64),
    /// Calls this function of the program in its stead, with the arguments at these positions.
    Forward(Symbol, &'static [usize]),
    /// Returns once the program's destructor has run and the exception is freed.
    Destroy {
        exception: u64,
        destructor: Scalar,
    },
}

impl Reply {
    /// The caller cuts the number down to its result's type.
    fn int(number: impl Into<i128>) -> Self {
        Self::Value(Scalar::signed(Type::I64, number))
    }
}

/// The arguments of a library call. A module can declare a function with any signature.
#[derive(Clone, Copy)]
struct Args<'a> {
    function: &'a str,
    values: &'a [Scalar],
    signature: &'a Signature,
}

impl Args<'_> {
    fn get(self, index: usize) -> Step<Scalar> {
        let missing =
            || fault(InvalidCall, format!("`{}` is given too few arguments", self.function));
        self.values.get(index).copied().ok_or_else(missing)
    }

    fn word(self, index: usize) -> Step<u64> {
        match self.get(index)? {
            value if value.is_defined() => Ok(value.word()),
            value => {
                Ok(defined(value, &format!("argument {} of `{}`", index + 1, self.function))?
                    as u64)
            }
        }
    }
}

impl<'m> Machine<'m> {
    /// The model of a function of which the module has a copy, where the copy would get no further.
    pub fn call_in_place_of_copy(
        &mut self,
        function: &str,
        values: &[Scalar],
        signature: &Signature,
    ) -> Step<Option<Reply>> {
        self.call_ostream(Args { function, values, signature })
    }

    pub fn call_library(
        &mut self,
        function: &str,
        values: &[Scalar],
        signature: &Signature,
    ) -> Step<Reply> {
        let args = Args { function, values, signature };
        if self.host.replaces_malloc {
            return Err(not_modelled("a library on top of the program's own `malloc`"));
        }
        if let Some(function) = RuntimeFunction::from_word(function) {
            return self.call_runtime(function, args);
        }
        for library in [
            Self::call_libc,
            Self::call_cxx,
            Self::call_stdio,
            Self::call_ostream,
            Self::call_stdexcept,
            Self::call_atomic,
        ] {
            if let Some(reply) = library(self, args)? {
                return Ok(reply);
            }
        }
        Err(not_modelled(format!("the function `{function}`")))
    }

    /// The object of a global that the module only declares.
    pub fn library_global(&mut self, symbol: Symbol) -> Step<u64> {
        let contents = match &*self.module[symbol].name {
            "stdout" => self.stream(0)?.to_le_bytes().to_vec(),
            "stderr" => self.stream(1)?.to_le_bytes().to_vec(),
            "__libc_single_threaded" => vec![1],
            _ => return self.memory.allocate(Kind::Foreign(symbol), 0),
        };
        let address = self.library_bytes(&contents)?.word();
        self.memory[address].status = Status::Constant;
        Ok(address)
    }

    pub fn library_bytes(&mut self, bytes: &[u8]) -> Step<Scalar> {
        let address = self.memory.allocate(Kind::Library, bytes.len() as u64)?;
        self.memory[address].set_bytes(0, bytes);
        Ok(Scalar::new(address))
    }

    fn string_argument(&mut self, args: Args, index: usize) -> Step<Vec<u8>> {
        self.load_string(args.get(index)?, u64::MAX)
    }
}
