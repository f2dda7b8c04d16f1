//! Writes the functions of one seed, either plain or with coroutine markers.
//!
//! A program is a few helpers, a body that may call them, and an entry that calls the body. Both versions make the same
//! random choices, so they differ only in their markers. What the entry does with a generator's item, the plain body
//! does in place of the `yield`.

mod calls;
mod control;
mod entry;
mod host;
mod memory;
mod pointers;
mod values;
mod writer;

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    AbiParam, ArgumentExtension, ArgumentPurpose, Function, Signature, Type,
};
use cranelift_codegen::isa::CallConv;
use cranelift_module::{FuncId, Module};

pub use self::host::Host;
use self::writer::Writer;
use crate::forms::INTEGERS;
use crate::random::Random;
use crate::target::Target;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    Plain,
    Marked,
}

/// What a function is in the marked version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Untouched,
    /// No coroutine, but a marker takes it through coroc.
    Function,
    Generator(Type),
    Task,
    Coroutine,
}

/// How the entry holds the body's handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Owner {
    DeferDestroy,
    Destroy,
    /// It passes through the host, so the frame stays on the heap.
    Escapes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Batches {
    One,
    EntryLast,
    EntryFirst,
}

/// A function's outside. Its first parameter is the address of the memory.
#[derive(Clone, Debug)]
struct Routine {
    signature: Signature,
    /// For each parameter, whether it is a pointer in the sense of [`pointers`].
    pointers: Vec<bool>,
    role: Role,
    statements: usize,
}

#[derive(Clone, Debug)]
pub struct Program {
    target: Target,
    random: Random,
    /// The last is the body.
    routines: Vec<Routine>,
    owner: Owner,
    pub batches: Batches,
    pub optimize: bool,
}

impl Program {
    pub fn new(seed: u64, target: Target) -> Self {
        let mut random = Random::new(Random::new(seed).next());
        let generator = Role::Generator(any_type(&mut random, target));
        let role =
            random.one_of(&[Role::Function, generator, generator, Role::Task, Role::Coroutine]);
        let mut routines = Vec::new();
        for _ in 0..random.below(3) {
            let awaited = if role == Role::Task { Role::Task } else { Role::Function };
            let role = random.one_of(&[Role::Untouched, Role::Function, awaited]);
            routines.push(Routine::new(&mut random, target, role, false));
        }
        routines.push(Routine::new(&mut random, target, role, true));
        Self {
            target,
            routines,
            owner: random.one_of(&[Owner::DeferDestroy, Owner::Destroy, Owner::Escapes]),
            batches: random.one_of(&[
                Batches::One,
                Batches::One,
                Batches::EntryLast,
                Batches::EntryFirst,
            ]),
            optimize: random.percent(75),
            random,
        }
    }

    /// Declares the functions and gives them, each after those that it calls. The last is the entry.
    pub fn write(
        &self,
        version: Version,
        host: &Host,
        module: &mut dyn Module,
    ) -> Vec<(FuncId, Function)> {
        let (mut random, mut callees, mut functions) =
            (self.random.clone(), Vec::new(), Vec::new());
        let entry = Routine::entry(Role::Untouched);
        let awaiter = Routine::entry(Role::Task);
        let mut add = |routine, callees: &[_], write: &dyn Fn(&mut Writer)| {
            let context = writer::Context { target: self.target, version, host, routine, callees };
            let random = Random::new(random.next());
            let (id, function) = Writer::function(context, module, random, write);
            functions.push((id, function));
            (id, routine)
        };
        for routine in &self.routines {
            let callee = add(routine, &callees, &|writer| writer.body());
            callees.push(callee);
        }
        let mut body = callees.split_off(callees.len() - 1);
        if body[0].1.role == Role::Task {
            body = vec![add(&awaiter, &body, &|writer| writer.awaiter())];
        }
        add(&entry, &body, &|writer| writer.entry(self.owner));
        functions
    }

    pub fn features(&self) -> [String; 4] {
        let role = match self.routines.last().expect("there is a body").role {
            Role::Generator(_) => "Generator".into(),
            role => format!("{role:?}"),
        };
        [
            format!("body: {role}"),
            format!("owner: {:?}", self.owner),
            format!("batches: {:?}", self.batches),
            format!("optimize: {}", self.optimize),
        ]
    }
}

fn any_type(random: &mut Random, target: Target) -> Type {
    let types = if random.percent(50) { &INTEGERS } else { &target.catalogue().types[..] };
    random.one_of(types)
}

impl Routine {
    fn entry(role: Role) -> Self {
        let (params, returns) = (vec![AbiParam::new(I64)], vec![AbiParam::new(I64)]);
        let signature = Signature { params, returns, call_conv: CallConv::SystemV };
        Self { signature, pointers: vec![false], role, statements: 0 }
    }

    fn new(random: &mut Random, target: Target, role: Role, is_body: bool) -> Self {
        let Self { mut signature, mut pointers, .. } = Self::entry(role);
        let any_param = |random: &mut Random| match AbiParam::new(any_type(random, target)) {
            param if param.value_type.is_int() && param.value_type.bits() < 64 => {
                random.one_of(&[param, param.uext(), param.sext()])
            }
            param => param,
        };
        signature.call_conv = random.one_of(&target.conventions());
        if random.percent(20) {
            signature.params[0].purpose = ArgumentPurpose::VMContext;
        }
        // A tail call needs the same results on both sides, so most functions keep their one `i64`.
        if !is_body && random.percent(50) {
            let count = random.below(if role == Role::Task { 2 } else { 4 });
            signature.returns = (0..count).map(|_| any_param(random)).collect();
        }
        let returns_nothing = signature.returns.is_empty() && role != Role::Task;
        if returns_nothing && random.percent(40) {
            signature.call_conv = CallConv::PreserveAll;
        }
        let is_like_c = matches!(signature.call_conv, CallConv::SystemV | CallConv::Fast);
        let by_value = ArgumentPurpose::StructArgument(self::pointers::WINDOW);
        for _ in 0..random.one_of(&[0, 1, 2, 3, 4, 11]) {
            let is_pointer = random.percent(25);
            let is_copied = is_like_c && target == Target::X86_64 && random.percent(40);
            pointers.push(is_pointer);
            signature.params.push(match is_pointer {
                true if is_copied => AbiParam::special(I64, by_value),
                true => AbiParam::new(I64),
                false => any_param(random),
            });
        }
        if signature.call_conv == CallConv::AppleAarch64 {
            // On the stack Cranelift gives an extended argument its own few bytes, and writes a whole word.
            for param in signature.params.iter_mut().skip(4) {
                param.extension = ArgumentExtension::None;
            }
        }
        if returns_nothing && is_like_c && random.percent(60) {
            pointers.push(true);
            signature.params.push(AbiParam::special(I64, ArgumentPurpose::StructReturn));
        }
        let statements = if is_body { 8 + random.below(32) } else { 1 + random.below(6) };
        Self { signature, pointers, role, statements }
    }

    fn is_coroutine(&self) -> bool {
        !matches!(self.role, Role::Untouched | Role::Function)
    }
}
