//! Makes a [`Module`] from Rust, in the manner of `cranelift-frontend`.
//!
//! A [`ModuleBuilder`] declares functions, and a [`FunctionBuilder`] fills in each one.
//!
//! ```
//! use coroc::builder::{IntCond, Linkage, ModuleBuilder, Signature, Type};
//!
//! let mut module = ModuleBuilder::new();
//! let signature = Signature::generator(&[Type::I64], Type::I64);
//! let countdown = module.declare("countdown", Linkage::Export, &signature)?;
//!
//! let mut b = module.define(countdown);
//! let [test, body, exit] = [(); 3].map(|()| b.create_block());
//! let (n, start) = (b.declare_var("n", Type::I64), b.param(0));
//! let [zero, one] = [0, 1].map(|number| b.iconst(Type::I64, number));
//! b.def_var(n, start);
//! b.jump(test, &[]);
//!
//! b.switch_to_block(test);
//! let now = b.use_var(n);
//! let is_positive = b.icmp(IntCond::Sgt, now, zero);
//! b.brif(is_positive, body, &[], exit, &[]);
//!
//! b.switch_to_block(body);
//! b.yield_(now);
//! let next = b.isub(now, one);
//! b.def_var(n, next);
//! b.jump(test, &[]);
//!
//! b.switch_to_block(exit);
//! b.return_(&[]);
//! b.finish()?;
//!
//! let jit = module.finish()?.jit(&coroc::Options::default(), &coroc::Host::new())?;
//! // SAFETY: the code above has no undefined behaviour.
//! let countdown = unsafe { jit.generator::<i64, i64>("countdown")? };
//! assert!(countdown.call(3).eq([3, 2, 1]));
//! # Ok::<(), coroc::Error>(())
//! ```

mod coroutines;
mod entities;
mod function;
mod instructions;
mod routines;
mod signature;

use std::collections::HashMap;

use coro_ir::runtime::RuntimeFunction;
use coro_ir::{Definition, Global, Initializer, Loc, Symbol};

pub use self::coroutines::Suspend;
use self::entities::Owner;
pub use self::entities::{Block, Cleanup, Data, Func, Slot, Value, Variable};
pub use self::function::FunctionBuilder;
pub use self::instructions::{FloatCond, IntCond};
pub(crate) use self::signature::listed;
pub use self::signature::{Linkage, Signature, Type};
use crate::{Error, Module, Result};

/// Collects the functions and data of a [`Module`].
pub struct ModuleBuilder {
    ir: coro_ir::Module,
    owner: Owner,
    declared: HashMap<Symbol, (Linkage, Signature)>,
}

impl Default for ModuleBuilder {
    fn default() -> Self {
        Self::new()
    }
}

impl ModuleBuilder {
    /// An empty module.
    pub fn new() -> Self {
        Self { ir: coro_ir::Module::default(), owner: Owner::new(), declared: HashMap::new() }
    }

    /// Declares a function or coroutine, so that it can be called and, unless it is imported, defined.
    ///
    /// Declaring a name again in the same way gives the same function. In any other way it is an error.
    #[track_caller]
    pub fn declare(&mut self, name: &str, linkage: Linkage, signature: &Signature) -> Result<Func> {
        let (loc, declaration) = (self.caller(), (linkage, signature.clone()));
        let function = signature.function_in_ir(linkage);
        let function = function
            .map_err(|fault| self.error(loc, name, &format!("cannot be declared: {fault}")))?;
        let symbol = match (RuntimeFunction::from_word(name), self.ir.lookup(name)) {
            (_, Some(known)) if self.declared.get(&known) == Some(&declaration) => known,
            (Some(runtime), _) => {
                let fits = runtime.declaration().signature.passes_like(&function.signature);
                if linkage != Linkage::Import || !fits {
                    return Err(self.error(loc, name, "is the runtime's, and is not declared so"));
                }
                runtime.declare_in(&mut self.ir)
            }
            _ => self.add(name, linkage, Definition::Function(function), loc)?,
        };
        self.declared.insert(symbol, declaration);
        Ok(Func(self.owner, symbol))
    }

    /// Starts on the body of a declared function. It counts once [`FunctionBuilder::finish`] has succeeded.
    #[track_caller]
    pub fn define(&mut self, function: Func) -> FunctionBuilder<'_> {
        FunctionBuilder::new(self, function)
    }

    /// Adds read-only bytes, aligned to 16, that only this module sees.
    #[track_caller]
    pub fn constant(&mut self, name: &str, bytes: &[u8]) -> Result<Data> {
        self.data(name, Linkage::Local, bytes, true)
    }

    /// Adds writable bytes, aligned to 16. An imported global takes only its size from `bytes`.
    #[track_caller]
    pub fn global(&mut self, name: &str, linkage: Linkage, bytes: &[u8]) -> Result<Data> {
        self.data(name, linkage, bytes, false)
    }

    /// Gives the module. It is an error if a function that is not imported has no body.
    pub fn finish(self) -> Result<Module> {
        let is_missing = |symbol| {
            let declaration = self.declared.get(&symbol);
            declaration.is_some_and(|it| it.0 != Linkage::Import) && self.ir.body(symbol).is_none()
        };
        if let Some((_, data)) = self.ir.symbols().find(|&(symbol, _)| is_missing(symbol)) {
            return Err(self.error(data.loc, &data.name, "is declared but never defined"));
        }
        Module::verified(self.ir)
    }

    #[track_caller]
    fn data(&mut self, name: &str, linkage: Linkage, bytes: &[u8], constant: bool) -> Result<Data> {
        let contents = Initializer { bytes: bytes.to_vec(), relocations: Vec::new() };
        let initializer = (linkage != Linkage::Import).then_some(contents);
        // Nothing is known of an import's alignment.
        let (size, align) = (bytes.len() as u64, if initializer.is_some() { 16 } else { 1 });
        let global = Global { size, align, constant, thread_local: false, initializer };
        let loc = self.caller();
        Ok(Data(self.owner, self.add(name, linkage, Definition::Global(global), loc)?))
    }

    fn add(&mut self, name: &str, linkage: Linkage, it: Definition, loc: Loc) -> Result<Symbol> {
        if self.ir.lookup(name).is_some() || RuntimeFunction::from_word(name).is_some() {
            return Err(self.error(loc, name, "is already declared as something else"));
        }
        let symbol = self.ir.add(name, linkage.in_ir(), it);
        self.ir[symbol].loc = loc;
        Ok(symbol)
    }

    /// The place in the Rust source that called the builder.
    #[track_caller]
    fn caller(&mut self) -> Loc {
        let caller = std::panic::Location::caller();
        Loc::new(self.ir.add_file(caller.file()), caller.line(), caller.column())
    }

    fn error(&self, loc: Loc, name: &str, fault: &str) -> Error {
        Error::from_source(self.ir.error_at(loc, format!("`@{name}` {fault}")))
    }
}

impl std::fmt::Debug for ModuleBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ModuleBuilder").finish_non_exhaustive()
    }
}
