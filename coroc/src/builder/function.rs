//! A function's blocks, variables, slots and locations.

use coro_ir::builder::Builder;
use coro_ir::{Const, Edge, Loc, Op, SlotData, Symbol, Values};

use super::entities::Owner;
use super::signature::Kind;
use super::{Block, Func, Linkage, ModuleBuilder, Slot, Type, Value, Variable};
use crate::{Error, Result};

/// Fills in one function or coroutine. It starts in the first block.
///
/// Variables become SSA values by themselves, and blocks need no sealing. Misuse never panics:
/// [`finish`](Self::finish) gives the first fault, with the function, the instruction and its place.
#[must_use = "a function has no body until `finish` is called"]
pub struct FunctionBuilder<'m> {
    pub(super) module: &'m mut ModuleBuilder,
    pub(super) ir: Builder,
    pub(super) owner: Owner,
    pub(super) kind: Kind,
    /// Whether the suspend that a generator or task starts with has yet to be written.
    pub(super) owes_first_suspend: bool,
    location: Option<Loc>,
    /// Stands in for a function that cannot be defined, so that the fault can wait for `finish`.
    refusal: Option<Error>,
}

impl<'m> FunctionBuilder<'m> {
    #[track_caller]
    pub(super) fn new(module: &'m mut ModuleBuilder, function: Func) -> Self {
        let loc = module.caller();
        let declaration = module.declared.get(&function.1).filter(|_| function.0 == module.owner);
        let (kind, refusal) = match declaration {
            None => {
                let error =
                    module.ir.error_at(loc, "`define` is given a function of another module");
                (Kind::Function, Some(Error::from_source(error)))
            }
            Some((Linkage::Import, _)) => {
                let name = &module.ir[function.1].name;
                (
                    Kind::Function,
                    Some(module.error(loc, name, "is imported, so it has no body here")),
                )
            }
            Some((_, signature)) => (signature.kind, None),
        };
        let is_short_form = !matches!(kind, Kind::Function | Kind::RawCoroutine);
        let symbol = refusal.is_none().then_some(function.1);
        let ir = Builder::new(&mut module.ir, symbol, is_short_form, loc);
        let (owner, location) = (Owner::new(), None);
        let mut builder =
            Self { module, ir, owner, kind, owes_first_suspend: false, location, refusal };
        if let Some(symbol) = symbol {
            builder.open_protocol(symbol);
        }
        builder
    }

    /// Checks the function, and gives it to the module.
    #[track_caller]
    pub fn finish(mut self) -> Result<()> {
        self.locate();
        match self.refusal {
            Some(refusal) => Err(refusal),
            None => self.ir.finish(&mut self.module.ir).map_err(Error::from_source),
        }
    }

    /// The module, for declaring more while this function is being built.
    pub fn module(&mut self) -> &mut ModuleBuilder {
        self.module
    }

    /// Says where in your language's source the next instructions come from, for errors and remarks.
    /// Lines and columns count from 1. The first call also places the function itself.
    ///
    /// Until it is called, an instruction's place is the line of Rust that built it.
    pub fn set_location(&mut self, file: &str, line: u32, column: u32) {
        let loc = Loc::new(self.module.ir.add_file(file), line, column);
        if self.location.replace(loc).is_none() {
            self.ir.place_function(&mut self.module.ir, loc);
        }
    }

    /// The function's parameter at this position, from 0.
    #[track_caller]
    pub fn param(&mut self, position: usize) -> Value {
        let params = &self.ir.body[self.ir.body.entry()].params;
        let Some(&param) = params.get(position) else {
            return Value(self.owner, self.refuse(format!("there is no parameter {position}")));
        };
        Value(self.owner, param)
    }

    /// The type of a value.
    #[track_caller]
    pub fn value_type(&mut self, value: Value) -> Type {
        let value = self.value(value);
        Type::from_ir(self.ir.body.ty(value))
            .expect("the builder makes values only of its own types")
    }

    /// A new, empty block.
    pub fn create_block(&mut self) -> Block {
        Block(self.owner, self.ir.body.add_block())
    }

    /// Gives a block one more parameter. Every jump to it passes a value for that.
    #[track_caller]
    pub fn append_block_param(&mut self, block: Block, ty: Type) -> Value {
        let block = self.block(block);
        Value(self.owner, self.ir.body.add_param(block, ty.in_ir()))
    }

    /// Goes on in a block that is still empty. The current one must have its terminator, or be empty too.
    #[track_caller]
    pub fn switch_to_block(&mut self, block: Block) {
        self.locate();
        let block = self.block(block);
        self.ir.switch_to(block);
    }

    /// Whether the current block has its terminator, so that nothing more can go into it.
    pub fn is_terminated(&self) -> bool {
        self.ir.is_terminated()
    }

    /// A new variable, which is zero until it is assigned. Remarks and frame layouts show its name.
    #[track_caller]
    pub fn declare_var(&mut self, name: &str, ty: Type) -> Variable {
        self.locate();
        Variable(self.owner, self.ir.declare_variable(ty.in_ir(), name))
    }

    /// Assigns a variable.
    #[track_caller]
    pub fn def_var(&mut self, variable: Variable, value: Value) {
        self.locate();
        let value = self.value(value);
        if self.owns(variable.0, "variable") {
            self.ir.write(variable.1, value);
        }
    }

    /// What a variable holds here.
    #[track_caller]
    pub fn use_var(&mut self, variable: Variable) -> Value {
        self.locate();
        let is_own = self.owns(variable.0, "variable");
        Value(self.owner, if is_own { self.ir.read(variable.1) } else { self.poison() })
    }

    /// New memory of this size and alignment, in bytes, whose contents are undefined.
    pub fn create_slot(&mut self, name: &str, size: u64, align: u64) -> Slot {
        let data = SlotData { name: Some(name.into()), ..SlotData::new(size, align) };
        Slot(self.owner, self.ir.body.slots.push(data))
    }

    #[track_caller]
    pub(super) fn locate(&mut self) {
        self.ir.loc = match self.location {
            Some(loc) => loc,
            None => self.module.caller(),
        };
    }

    /// Notes a fault, and gives a value to go on with.
    #[track_caller]
    pub(super) fn refuse(&mut self, fault: impl Into<String>) -> coro_ir::Value {
        self.locate();
        self.ir.fail(fault);
        self.poison()
    }

    fn poison(&mut self) -> coro_ir::Value {
        self.ir.body.constant(coro_ir::Type::I64, Const::Poison)
    }

    #[track_caller]
    pub(super) fn owns(&mut self, owner: Owner, what: &str) -> bool {
        if owner != self.owner {
            self.refuse(format!("this uses a {what} of another function"));
        }
        owner == self.owner
    }

    #[track_caller]
    pub(super) fn value(&mut self, value: Value) -> coro_ir::Value {
        if self.owns(value.0, "value") { value.1 } else { self.poison() }
    }

    #[track_caller]
    pub(super) fn values(&mut self, values: &[Value]) -> Values {
        let mut own = Values::new();
        // A closure would lose the caller's place.
        for &value in values {
            own.push(self.value(value));
        }
        own
    }

    pub(super) fn wrap(&self, values: &[coro_ir::Value]) -> Vec<Value> {
        values.iter().map(|&value| Value(self.owner, value)).collect()
    }

    #[track_caller]
    pub(super) fn block(&mut self, block: Block) -> coro_ir::Block {
        if self.owns(block.0, "block") { block.1 } else { self.ir.body.add_block() }
    }

    #[track_caller]
    pub(super) fn edge(&mut self, block: Block, args: &[Value]) -> Edge {
        Edge { block: self.block(block), args: self.values(args) }
    }

    #[track_caller]
    pub(super) fn symbol(&mut self, owner: Owner, symbol: Symbol) -> Option<Symbol> {
        if owner != self.module.owner {
            self.refuse("this uses a function or data of another module");
        }
        (owner == self.module.owner).then_some(symbol)
    }

    /// Appends an instruction, and gives its results.
    #[track_caller]
    pub(super) fn emit(
        &mut self,
        op: Op,
        args: &[Value],
        stated: Option<Type>,
        edges: Vec<Edge>,
    ) -> Vec<Value> {
        self.start();
        let args = self.values(args);
        let inst = self.ir.emit(op, &args, stated.map(Type::in_ir), edges);
        self.wrap(&self.ir.body[inst].results)
    }
}

impl std::fmt::Debug for FunctionBuilder<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("FunctionBuilder").finish_non_exhaustive()
    }
}
