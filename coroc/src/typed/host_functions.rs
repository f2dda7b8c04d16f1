//! Rust closures as the definitions of a module's declarations.
//!
//! The declaration gets a body that puts its arguments in a row of cells and calls the closure's entry with them.
//! So a closure can have state, and no detail of the calling convention depends on its signature.

use std::any::Any;
use std::sync::Arc;

use coro_ir::{
    Access, Body, Call, Const, Linkage, Loc, Op, Protocol, Signature, SlotData, Type, Values,
};

use super::values::sealed::Cell;
use super::{Arguments, HostFn, Output, Shape};
use crate::{Error, Host, Result, Task};

pub(crate) const CELL_BYTES: u32 = size_of::<Cell>() as u32;

#[derive(Clone, Debug)]
pub(crate) struct HostFunction {
    pub name: String,
    pub shape: Shape,
    closure: Arc<dyn Any + Send + Sync>,
    unwinding_entry: usize,
    pub aborting_entry: usize,
}

impl Host {
    /// Resolves the declaration `name` to a Rust function or closure, in a JIT. Compiling fails if their
    /// signatures differ.
    ///
    /// A panic unwinds through the compiled code, running its cleanups, to the Rust that called that. Every
    /// generator or task that it leaves is done. If the declaration promises not to unwind, or the panic would
    /// leave a cleanup, the process stops instead.
    ///
    /// ```
    /// let mut host = coroc::Host::new();
    /// host.function("report", |count: i64, mean: f64| println!("{count} at {mean}"));
    /// ```
    pub fn function<A: Arguments, R: Output>(
        &mut self,
        name: &str,
        function: impl HostFn<A, R>,
    ) -> &mut Self {
        self.add(name, None, move |args: A| function.invoke(args))
    }

    /// Resolves the imported task `name` to a function that makes a future, in a JIT.
    ///
    /// Compiled code awaits it like any other task. It is polled with the waker of whoever polls the outermost
    /// [`Task`], and dropped if that is cancelled. Each future takes one frame from the runtime's pool. Panics
    /// are as for [`function`](Self::function).
    ///
    /// ```
    /// let mut host = coroc::Host::new();
    /// host.task("double", |n: i64| async move { 2 * n });
    /// ```
    pub fn task<A: Arguments, F: Future<Output: Output> + Send + 'static>(
        &mut self,
        name: &str,
        start: impl HostFn<A, F>,
    ) -> &mut Self {
        let result = <F::Output as super::values::sealed::Output>::TYPE;
        let protocol = Protocol::Task(result.map(|ty| ty.in_ir()));
        self.add(name, Some(protocol), move |args: A| {
            Task::from_future(start.invoke(args)).into_raw()
        })
    }

    fn add<A: Arguments, R: Output, F: Fn(A) -> R + Send + Sync + 'static>(
        &mut self,
        name: &str,
        protocol: Option<Protocol>,
        closure: F,
    ) -> &mut Self {
        self.functions.retain(|earlier| earlier.name != name);
        self.functions.push(HostFunction {
            name: name.to_owned(),
            shape: Shape::of_rust::<A, R>(protocol),
            closure: Arc::new(closure),
            unwinding_entry: unwinding_entry::<A, R, F> as *const () as usize,
            aborting_entry: aborting_entry::<A, R, F> as *const () as usize,
        });
        self
    }
}

/// # Safety
/// `cells` holds the arguments, and at least one cell for the result.
unsafe extern "C-unwind" fn unwinding_entry<A: Arguments, R, F: Fn(A) -> R>(
    closure: &F,
    cells: *mut Cell,
) {
    // SAFETY: the caller's promise.
    unsafe { cells.cast::<R>().write(closure(A::read(cells))) }
}

/// # Safety
/// As for [`unwinding_entry`].
unsafe extern "C" fn aborting_entry<A: Arguments, R, F: Fn(A) -> R>(closure: &F, cells: *mut Cell) {
    // SAFETY: the caller's promise.
    unsafe { unwinding_entry(closure, cells) }
}

impl HostFunction {
    /// Defines the module's declaration of this name, if it has one. The code must not outlive `self`.
    pub fn define_in(&self, module: &mut coro_ir::Module) -> Result<()> {
        let declared = module.lookup(&self.name).filter(|&symbol| !module[symbol].is_defined());
        let Some(symbol) = declared else { return Ok(()) };
        let loc = module[symbol].loc;
        let place = Error::from_source(module.error_at(loc, "")).location().cloned();
        let Some(function) = module.function_mut(symbol) else {
            let name = &self.name;
            return Err(
                Error::new(format!("`{name}` is a global, but a function in Rust")).at(place)
            );
        };
        let checked = self.shape.check(&self.name, &function.signature, function.protocol.clone());
        checked.map_err(|error| error.at(place))?;
        let may_unwind = function.effects.may_unwind();
        let entry = if may_unwind { self.unwinding_entry } else { self.aborting_entry };
        function.body = Some(Box::new(self.body(entry, loc)));
        module[symbol].linkage = Linkage::Internal;
        Ok(())
    }

    /// What its entries take first.
    pub fn closure_address(&self) -> usize {
        Arc::as_ptr(&self.closure).cast::<()>() as usize
    }

    fn body(&self, entry: usize, loc: Loc) -> Body {
        const CELL: u64 = CELL_BYTES as u64;
        let mut body = Body::default();
        let block = body.add_block();
        let slot =
            body.slots.push(SlotData::new(CELL * self.shape.params.len().max(1) as u64, CELL));
        let cells = body.slot_address(slot);
        for (position, &ty) in self.shape.params.iter().enumerate() {
            let (param, access) =
                (body.add_param(block, ty), Access::at(position as i32 * CELL as i32));
            body.append(block, Op::Store(access), &[param, cells], &[], loc);
        }
        let [entry, closure] = [entry, self.closure_address()]
            .map(|address| body.constant(Type::Ptr, Const::Bits(address as u128)));
        let call = Call::new(Arc::new(Signature::new(&[Type::Ptr; 2], &[])));
        body.append(block, Op::Call(call), &[entry, closure, cells], &[], loc);
        let mut results = Values::new();
        for &ty in &self.shape.results {
            let load = body.append(block, Op::Load(Access::default()), &[cells], &[ty], loc);
            results.push(body.result(load));
        }
        body.terminate(block, Op::Return, &results, Vec::new(), loc);
        body
    }
}
