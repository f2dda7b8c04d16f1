//! Builds a body one instruction at a time, with mutable variables and cleanups.
//!
//! Misuse never panics. The first fault is kept, and [`Builder::finish`] gives it.

mod cleanups;
mod emit;
mod protocols;
mod references;
mod roots;
mod routine;
mod throw;

use std::sync::Arc;

use cranelift_entity::PrimaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use self::cleanups::Cleanups;
use self::references::LiveRoots;
pub use self::references::Root;
pub use self::routine::{Join, Step};
use crate::cfg::Cfg;
use crate::routine::Member;
use crate::short_form::ShortForm;
use crate::typing::Expected;
use crate::{
    Block, Body, Cleanup, Const, Edge, Inst, Loc, Module, Name, Op, Protocol, Signature, Slot,
    SourceError, Symbol, Type, Value, ValueData, ValueDef, Variable, ssa, verify,
};

pub struct Builder {
    pub body: Body,
    /// The place of the instructions that come next.
    pub loc: Loc,
    pub short_form: Option<ShortForm>,
    /// The landing pad of what [`Self::invoke`] emits.
    pub handler: Option<Block>,
    /// Makes it a fault if a jump runs a cleanup. That is for a front end which has worked out where its references
    /// are live, and could not see such a call.
    pub needs_explicit_cleanups: bool,
    protocol: Option<Protocol>,
    promise: Option<Slot>,
    symbol: Option<Symbol>,
    signature: Arc<Signature>,
    /// The block that takes the next instruction. There is none after a terminator.
    block: Option<Block>,
    variables: PrimaryMap<Variable, (Type, Name)>,
    /// What a variable holds at the end of a block, as far as that has been built.
    values: FxHashMap<(Variable, Block), Value>,
    /// The values that stand in for a variable at the start of a block, until all edges are known.
    reads: Vec<(Variable, Block, Value)>,
    cleanups: Cleanups,
    references: Vec<Value>,
    /// Pairs of which the second is a reference if the first is.
    passed_on: Vec<(Value, Value)>,
    reference_variables: FxHashSet<Variable>,
    /// The handles that the function owns, of routines that have references, each with the block from which it does.
    frames: Vec<(Value, Block)>,
    /// The places that hold a reference throughout the function.
    lasting_roots: Vec<Root>,
    /// The roots that the front end has placed itself.
    live_roots: LiveRoots,
    routine: Option<routine::Routine>,
    /// The error that may leave the function.
    throws: Option<Vec<Member>>,
    /// The `try`s that are open, innermost last.
    catches: Vec<throw::Catch>,
    fault: Option<(Loc, String)>,
}

impl Builder {
    /// Starts in the first block of a function of `module`. Without one, what is built goes nowhere.
    pub fn new(module: &mut Module, symbol: Option<Symbol>, is_short_form: bool, loc: Loc) -> Self {
        let function = symbol.and_then(|symbol| module.function(symbol));
        let signature = function.map(|it| it.signature.clone()).unwrap_or_default();
        let mut body = Body::default();
        let entry = body.add_block();
        signature.params.iter().for_each(|param| _ = body.add_param(entry, param.ty));
        let short_form = is_short_form.then(|| ShortForm::open(module, &mut body, loc));
        let mut cleanups = Cleanups::default();
        if let Some(form) = &short_form {
            [form.release, form.suspended].into_iter().for_each(|exit| cleanups.end_all_at(exit));
        }
        Self {
            block: Some(short_form.as_ref().map_or(entry, |form| form.start)),
            body,
            loc,
            short_form,
            handler: None,
            needs_explicit_cleanups: false,
            protocol: None,
            promise: None,
            references: Vec::new(),
            live_roots: LiveRoots::default(),
            passed_on: Vec::new(),
            reference_variables: FxHashSet::default(),
            frames: Vec::new(),
            lasting_roots: Vec::new(),
            routine: None,
            throws: None,
            catches: Vec::new(),
            symbol,
            signature,
            variables: PrimaryMap::new(),
            values: FxHashMap::default(),
            reads: Vec::new(),
            cleanups,
            fault: None,
        }
    }

    /// Says where the function is, and with it the code that the short form supplies.
    pub fn place_function(&mut self, module: &mut Module, loc: Loc) {
        self.symbol.into_iter().for_each(|symbol| module[symbol].loc = loc);
        self.short_form.iter_mut().for_each(|form| form.relocate(&mut self.body, loc));
    }

    pub fn fail(&mut self, fault: impl Into<String>) {
        self.fault.get_or_insert((self.loc, fault.into()));
    }

    pub fn is_terminated(&self) -> bool {
        self.block.is_none()
    }

    /// Goes on in an empty block. The one that is left is finished, or empty too.
    pub fn switch_to(&mut self, block: Block) {
        if self.block.is_some_and(|left| !self.body[left].insts.is_empty()) {
            self.fail("`switch_to_block` leaves a block that has no terminator");
        } else if !self.body[block].insts.is_empty() {
            self.fail("`switch_to_block` names a block that is already filled");
        }
        self.block = Some(block);
    }

    fn current(&mut self, word: &str) -> Block {
        self.block.unwrap_or_else(|| {
            self.fail(format!("`{word}` follows the end of its block"));
            self.body.add_block()
        })
    }

    /// Makes an instruction that stands in no block. `stated` is the type that a load or a cast gives.
    fn make(&mut self, op: Op, args: &[Value], stated: Option<Type>) -> Inst {
        let shape = op.shape(&self.signature);
        let shared = shape.operands.iter().zip(args).find(|(it, _)| **it == Expected::Shared);
        let shared = shared.map(|(_, &operand)| self.body.ty(operand));
        // With an operand missing any type will do, as `finish` refuses the instruction.
        let ty = |expected| match expected {
            Expected::Is(ty) => ty,
            Expected::Shared => shared.unwrap_or(Type::I64),
            Expected::Stated => stated.unwrap_or(Type::I64),
        };
        let results: smallvec::SmallVec<[Type; 2]> = shape.results.into_iter().map(ty).collect();
        self.body.make_inst(op, args, &results, self.loc)
    }

    pub fn emit(&mut self, op: Op, args: &[Value], stated: Option<Type>, edges: Vec<Edge>) -> Inst {
        let block = self.current(op.word());
        let inst = self.make(op, args, stated);
        self.body[inst].edges = edges;
        self.body[block].insts.push(inst);
        if self.body[inst].is_terminator() {
            self.block = None;
        }
        inst
    }

    pub fn declare_variable(&mut self, ty: Type, name: &str) -> Variable {
        if ty == Type::Token {
            self.fail(format!("the variable `{name}` cannot hold a token"));
        }
        self.variables.push((ty, name.into()))
    }

    pub fn write(&mut self, variable: Variable, value: Value) {
        let ((ty, name), given) = (self.variables[variable].clone(), self.body.ty(value));
        if ty != given {
            self.fail(format!("`def_var` gives `{given}` to `{name}`, which holds `{ty}`"));
        }
        if self.body.as_const(value).is_none() {
            self.body.names.entry(value).or_insert(name);
        }
        if self.reference_variables.contains(&variable) {
            self.references.push(value);
        }
        let block = self.current("def_var");
        self.values.insert((variable, block), value);
    }

    /// A variable is zero until it is written.
    pub fn read(&mut self, variable: Variable) -> Value {
        let block = self.current("use_var");
        *self.values.entry((variable, block)).or_insert_with(|| {
            let data = ValueData { ty: self.variables[variable].0, def: ValueDef::Param(block) };
            let stand_in = self.body.values.push(data);
            self.reads.push((variable, block, stand_in));
            if self.reference_variables.contains(&variable) {
                self.references.push(stand_in);
            }
            stand_in
        })
    }

    /// Ends the block, and goes on in a new one.
    fn step(&mut self, word: &str) -> Block {
        self.block = Some(self.current(word));
        let next = self.body.add_block();
        self.emit(Op::Jump, &[], None, vec![next.into()]);
        self.block = Some(next);
        next
    }

    /// Has a call or an intrinsic run on each way out of the code that this point dominates.
    pub fn defer(&mut self, op: Op, args: &[Value]) -> Cleanup {
        let (inst, start) = (self.make(op, args, None), self.step("defer"));
        self.cleanups.start_at(start, inst)
    }

    /// Runs this cleanup now, after those that were deferred since.
    pub fn run_cleanup(&mut self, cleanup: Cleanup) {
        let rest = self.step("run_cleanup");
        self.cleanups.end_at(rest, cleanup, self.loc);
    }

    /// `kept` are the values that the function goes on to return.
    pub fn run_all_cleanups(&mut self, word: &str, kept: &[Value]) {
        let rest = self.step(word);
        match kept.iter().all(|&value| self.body.as_const(value).is_some()) {
            true => self.cleanups.end_all_at(rest),
            false => self.cleanups.return_at(rest, self.loc),
        }
    }

    /// Gives the function its body, unless there is a fault.
    pub fn finish(mut self, module: &mut Module) -> Result<(), SourceError> {
        let Some(symbol) = self.symbol else { return Ok(()) };
        if self.block.is_some_and(|block| !self.body[block].insts.is_empty()) {
            self.fail("the last block has no terminator");
        } else if self.body[self.body.entry()].insts.is_empty() {
            self.fail("the first block has no terminator");
        } else if !self.catches.is_empty() {
            self.fail("a `begin_try` has no `end_try`");
        } else if module.body(symbol).is_some() {
            self.fail("it is defined twice");
        }
        if let Some((loc, fault)) = self.fault.take() {
            return Err(verify::error(module, symbol, loc, fault));
        }
        verify::check_instructions(module, symbol, &self.body, self.body.insts.keys())?;

        let (cfg, first_added) = (Cfg::new(&self.body), self.body.values.next_key());
        self.resolve_reads(&cfg);
        self.body.remove_unreachable_blocks(&cfg);
        let mut references = self.declared_references();
        let is_explicit = self.needs_explicit_cleanups;
        let expanded =
            self.cleanups.expand(module, &mut self.body, &cfg, is_explicit, &mut references);
        self.body.resolve_aliases();
        let expanded =
            expanded.and_then(|()| self.root_references(module, &references, first_added));
        expanded.map_err(|(loc, fault)| verify::error(module, symbol, loc, fault.into()))?;
        if let Some(form) = &self.short_form
            && let Some(unwound) = form.close(module, &mut self.body)
        {
            self.leave_chain_after_unwinding(module, unwound);
        }
        let set_body = |module: &mut Module, body| {
            if let Some(function) = module.function_mut(symbol) {
                function.body = body;
            }
        };
        set_body(module, Some(Box::new(self.body)));
        verify::verify_symbol(module, symbol).inspect_err(|_| set_body(module, None))
    }

    fn resolve_reads(&mut self, cfg: &Cfg) {
        let new = |(ty, name): &(Type, Name)| ssa::Variable::new(*ty, Some(name.clone()));
        let mut variables: PrimaryMap<Variable, _> = self.variables.values().map(new).collect();
        for (&(variable, block), &value) in &self.values {
            variables[variable].assign(block, value);
        }
        for &(variable, block, stand_in) in self.reads.iter().filter(|it| cfg.is_reachable(it.1)) {
            let ty = self.variables[variable].0;
            let at_entry =
                |body: &mut Body, at| (at == body.entry()).then(|| body.constant(ty, Const::ZERO));
            let value = variables[variable].on_entry_with(&mut self.body, cfg, block, at_entry);
            self.body.replace(stand_in, value);
        }
    }
}
