//! The state in which one function is written, its outline, and its suspends.

use coroc::cranelift::CoroBuilder;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    AbiParam, Block, Function, InstBuilder, SourceLoc, Type, UserFuncName, Value,
};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use cranelift_module::{FuncId, Module};

use super::memory::Slot;
use super::{Host, Role, Routine, Version};
use crate::forms::Catalogue;
use crate::random::Random;
use crate::target::Target;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub target: Target,
    pub version: Version,
    pub host: &'a Host,
    pub routine: &'a Routine,
    pub callees: &'a [(FuncId, &'a Routine)],
}

pub struct Writer<'a> {
    pub context: Context<'a>,
    pub catalogue: &'static Catalogue,
    pub module: &'a mut dyn Module,
    pub b: FunctionBuilder<'a>,
    pub random: Random,
    pub memory: Value,
    /// The variables in scope. None holds an address, since those differ between the versions.
    pub variables: Vec<(Variable, Type)>,
    pub pointers: Vec<Variable>,
    pub slots: Vec<Slot>,
    /// The blocks that a statement may leave for: the heads and ends of the loops around it.
    pub exits: Vec<Block>,
    /// How many more statements the function gets.
    pub budget: usize,
    /// How many in a hundred of the possible places get a suspend.
    suspends: usize,
}

impl Writer<'_> {
    pub fn function(
        context: Context,
        module: &mut dyn Module,
        random: Random,
        write: &dyn Fn(&mut Writer),
    ) -> (FuncId, Function) {
        let signature = context.routine.signature.clone();
        let mut declared = signature.clone();
        if context.version == Version::Marked && context.routine.is_coroutine() {
            declared.returns = vec![AbiParam::new(I64)];
        }
        let id = module.declare_anonymous_function(&declared).expect("it has no name to clash");
        let mut function =
            Function::with_name_signature(UserFuncName::user(0, id.as_u32()), signature);
        let (mut scratch, config) = (FunctionBuilderContext::new(), module.target_config());
        let mut b = FunctionBuilder::new(&mut function, &mut scratch);
        let entry = b.create_block();
        b.append_block_params_for_function_params(entry);
        b.switch_to_block(entry);
        let mut writer = Writer {
            context,
            catalogue: context.target.catalogue(),
            module,
            memory: b.block_params(entry)[0],
            b,
            random,
            variables: Vec::new(),
            pointers: Vec::new(),
            slots: Vec::new(),
            exits: Vec::new(),
            budget: context.routine.statements,
            suspends: 0,
        };
        write(&mut writer);
        writer.b.seal_all_blocks();
        writer.b.finalize(config);
        (id, function)
    }

    pub fn is_marked(&self) -> bool {
        self.context.version == Version::Marked
    }

    pub fn body(&mut self) {
        let entry = self.b.current_block().expect("the entry block is open");
        let params = self.b.block_params(entry).to_vec();
        for (&param, &is_pointer) in params.iter().zip(&self.context.routine.pointers).skip(1) {
            match is_pointer {
                true => self.declare_pointer(param),
                false => self.declare(param),
            }
        }
        self.declare_memory();
        for _ in 0..self.random.below(3) {
            self.operation();
        }
        self.open();
        let most = if self.context.routine.role == Role::Task { 50 } else { 25 };
        self.suspends = self.random.one_of(&[3, 10, most]);
        while self.budget > 0 {
            self.statement();
        }
        self.observe_from(0);
        self.observe_slots();
        self.leave();
    }

    /// Emits the marker that gives the function its role.
    pub fn open(&mut self) {
        match self.context.routine.role {
            _ if !self.is_marked() => {}
            Role::Untouched => {}
            Role::Function => {
                let scramble =
                    self.module.declare_func_in_func(self.context.host.scramble, self.b.func);
                self.b.coro().defer(scramble, &[]);
            }
            Role::Generator(item) => self.b.coro().generator(item),
            Role::Task => self.b.coro().task(),
            Role::Coroutine => self.b.coro().coroutine(None),
        }
    }

    pub fn statement(&mut self) {
        self.budget = self.budget.saturating_sub(1);
        self.b.set_srcloc(SourceLoc::new(self.budget as u32 + 1));
        self.maybe_suspend();
        match self.random.below(100) {
            0..44 => self.operation(),
            44..68 => self.access(),
            68..72 => self.move_pointer(),
            72..76 => self.call_host(),
            76..83 => self.call_helper(),
            83..85 => self.catch(),
            85 => self.inspect_frame(),
            86 => self.use_fresh_slot(),
            87 | 88 => self.compare_neighbours(),
            _ => self.control(),
        }
    }

    pub fn maybe_suspend(&mut self) {
        if !self.random.percent(self.suspends) {
            return;
        }
        match self.context.routine.role {
            Role::Generator(item) => {
                let item = self.value(item);
                if self.is_marked() {
                    return self.b.coro().yield_(item);
                }
                let (stop, rest) = (self.b.create_block(), self.b.create_block());
                self.consume(item, rest, stop);
                self.b.switch_to_block(stop);
                self.b.ins().return_(&[self.memory]);
                self.b.switch_to_block(rest);
            }
            Role::Task | Role::Coroutine if self.is_marked() => self.b.coro().suspend(),
            _ => {}
        }
    }
}
