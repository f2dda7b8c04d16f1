//! Calls between Rust and compiled code, with their signatures checked.

mod exports;
mod host_functions;
#[cfg(target_os = "linux")]
mod lookup;
mod values;

use coro_ir::{Abi, Protocol, Type};

pub(crate) use self::exports::Exports;
pub(crate) use self::host_functions::{CELL_BYTES, HostFunction};
#[cfg(target_os = "linux")]
pub use self::lookup::{Function, GeneratorFn, RoutineFn, TaskFn};
pub use self::values::{Arguments, HostFn, Output, Scalar};
use crate::builder::listed;
use crate::{Error, Result};

/// As much of a signature as Rust's types can say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Shape {
    pub params: Vec<Type>,
    pub results: Vec<Type>,
    pub protocol: Option<Protocol>,
}

impl Shape {
    fn of_rust<A: Arguments, R: Output>(protocol: Option<Protocol>) -> Self {
        let params = A::TYPES.iter().map(|ty| ty.in_ir()).collect();
        Self { params, results: R::TYPE.iter().map(|ty| ty.in_ir()).collect(), protocol }
    }

    /// Checks that Rust and the module agree. A protocol that Rust does not ask for leaves a plain pointer.
    fn check(
        &self,
        name: &str,
        theirs: &coro_ir::Signature,
        protocol: Option<Protocol>,
    ) -> Result<()> {
        let mut values = theirs.params.iter().chain(&theirs.results);
        let is_scalar = |abi| matches!(abi, Abi::Plain | Abi::ZeroExtend | Abi::SignExtend);
        if theirs.fixed.is_some() || !values.all(|param| is_scalar(param.abi)) {
            let message =
                format!("`{name}` is variadic or passes an aggregate, so it has no Rust type");
            return Err(Error::new(message).with_help("use `Jit::address` or `Host::symbol`"));
        }
        let [params, results] =
            [&theirs.params, &theirs.results].map(|it| it.iter().map(|param| param.ty).collect());
        let theirs = Self { params, results, protocol };
        let agree = (&self.params, &self.results) == (&theirs.params, &theirs.results)
            && (self.protocol.is_none() || self.protocol == theirs.protocol);
        if agree {
            return Ok(());
        }
        Err(Error::new(format!("`{name}` is `{theirs}` in the module, but `{self}` in Rust")))
    }
}

impl std::fmt::Display for Shape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&listed(&self.params))?;
        match (&self.protocol, &self.results[..]) {
            (Some(protocol), [Type::Ptr]) => write!(f, " {protocol}"),
            (_, []) => Ok(()),
            (_, [only]) => write!(f, " -> {only}"),
            (_, several) => write!(f, " -> {}", listed(several)),
        }
    }
}
