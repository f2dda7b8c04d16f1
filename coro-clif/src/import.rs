//! From a set of Cranelift's functions to one module.

use std::sync::Arc;

use coro_ir::runtime::RuntimeFunction;
use coro_ir::{
    Definition, FunctionHints, Global, Linkage, Loc, Module, Protocol, Signature, SourceError,
    Symbol, Type,
};
use cranelift_codegen::ir::{self, AbiParam, ExternalName, Function, UserExternalName};
use cranelift_codegen::settings::FlagsOrIsa;
use rustc_hash::FxHashMap;

use crate::marker::{self, Marker, MarkerCall};
use crate::pointers::{Callee, Pointers};
use crate::types::{Refusal, clif_signature, ir_signature, ir_type};
use crate::verify::verify;
use crate::{function, operation};

/// A name that means the same in every function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum External {
    User(UserExternalName),
    /// Any but [`ExternalName::User`].
    Other(ExternalName),
}

impl External {
    pub fn of(function: &Function, name: &ExternalName) -> Option<Self> {
        match name {
            ExternalName::User(user) => {
                function.params.user_named_funcs().get(*user).cloned().map(Self::User)
            }
            other => Some(Self::Other(other.clone())),
        }
    }

    pub fn name_in(&self, function: &mut Function) -> ExternalName {
        match self {
            Self::User(name) => {
                ExternalName::User(function.declare_imported_user_function(name.clone()))
            }
            Self::Other(name) => name.clone(),
        }
    }
}

/// How the input refers to a symbol.
#[derive(Clone, Debug)]
pub struct Import {
    pub external: External,
    pub colocated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Definition,
    /// A linker may put another definition in its place.
    Replaceable,
    /// It is defined elsewhere. Calls by name go to a private copy, and its address is still the original's.
    Copy,
}

pub struct Unit<'a> {
    pub name: String,
    pub function: &'a Function,
    pub role: Role,
}

/// What the functions' own text does not say.
pub trait Environment {
    /// Names that are equal stand for one symbol.
    fn name(&self, external: &External) -> Result<String, String>;

    /// Whether a symbol that is defined elsewhere may be missing, and then be null.
    fn may_be_null(&self, _external: &External) -> bool {
        false
    }

    /// The protocol of a function that is no unit.
    fn protocol(&self, _name: &str) -> Option<Protocol> {
        None
    }

    /// Whether exceptions run cleanups. They can only if there is a way to throw one on.
    fn can_rethrow(&self) -> bool;

    /// Whether the program has a garbage collector, even if none of these functions has a stack map.
    fn has_collector(&self) -> bool {
        false
    }

    /// The place of an instruction, or else of its function.
    fn place(&mut self, module: &mut Module, unit: usize, inst: Option<ir::Inst>) -> Loc;
}

pub struct Imported {
    pub module: Module,
    /// For each unit.
    pub symbols: Vec<Symbol>,
    /// For each symbol that the input refers to.
    pub imports: FxHashMap<Symbol, Import>,
}

pub fn import(
    units: &[Unit],
    flags: FlagsOrIsa,
    environment: &mut dyn Environment,
) -> Result<Imported, SourceError> {
    let mut module = Module::default();
    let mut by_name = FxHashMap::default();
    for (position, unit) in units.iter().enumerate() {
        let mut refuse = |inst, fault: String| {
            let loc = environment.place(&mut module, position, inst);
            Err(module.error_at(loc, format!("in `{}`: {fault}", unit.name)))
        };
        if let Err((inst, fault)) = verify(unit.function, flags) {
            return refuse(inst, fault);
        }
        if by_name.insert(unit.name.as_str(), position).is_some() {
            return refuse(None, "it is defined twice".into());
        }
    }
    let functions: Vec<&Function> = units.iter().map(|unit| unit.function).collect();
    let catches = functions
        .iter()
        .any(|it| marker::insts(it).any(|inst| it.dfg.insts[inst].exception_table().is_some()));
    let resolver = Resolver { units, by_name };
    let mut importer = Importer {
        unwinds: catches || environment.can_rethrow(),
        has_collector: environment.has_collector() || functions.iter().copied().any(has_stack_maps),
        pointers: Pointers::infer(&functions, |unit, inst| {
            resolver.callee(environment, unit, inst)
        }),
        module,
        resolver,
        environment,
        symbols: Vec::new(),
        declared: FxHashMap::default(),
        imports: FxHashMap::default(),
    };
    for unit in 0..units.len() {
        importer.declare_unit(unit).map_err(|fault| importer.error(unit, None, fault))?;
    }
    for unit in 0..units.len() {
        // The builder writes a function as `@name`, which is no spelling of this user's.
        function::translate(&mut importer, unit)
            .map_err(|error| SourceError { message: error.message.replace("`@", "`"), ..error })?;
    }
    let Importer { module, symbols, imports, .. } = importer;
    Ok(Imported { module, symbols, imports })
}

/// Each entry of a stack map names a slot, so a function without slots costs nothing here.
pub fn has_stack_maps(function: &Function) -> bool {
    !function.sized_stack_slots.is_empty()
        && marker::insts(function).any(|inst| function.dfg.user_stack_map_entries(inst).is_some())
}

/// What a function's callers see. A coroutine gives them its handle, whatever its body returns.
pub(crate) fn outward_signature(function: &Function) -> ir::Signature {
    let mut signature = function.signature.clone();
    if marker::is_coroutine(function) {
        signature.returns = vec![AbiParam::new(ir::types::I64)];
    }
    signature
}

pub(crate) struct Resolver<'a> {
    pub units: &'a [Unit<'a>],
    by_name: FxHashMap<&'a str, usize>,
}

impl Resolver<'_> {
    /// What a call names. One that does not match its callee's signature is a call of unknown code.
    pub fn callee(&self, environment: &dyn Environment, unit: usize, inst: ir::Inst) -> Callee {
        let function = self.units[unit].function;
        let known = marker::callee_of(function, inst).and_then(|callee| {
            let callee = &function.dfg.ext_funcs[callee];
            let name = environment.name(&External::of(function, &callee.name)?).ok()?;
            let signature = &function.dfg.signatures[callee.signature];
            match self.by_name.get(&*name) {
                Some(&unit) => (outward_signature(self.units[unit].function) == *signature)
                    .then_some(Callee::Unit(unit)),
                None => runtime_function(&name, signature).map(Callee::Runtime),
            }
        });
        known.unwrap_or(Callee::Unknown)
    }
}

fn runtime_function(name: &str, signature: &ir::Signature) -> Option<RuntimeFunction> {
    RuntimeFunction::from_word(name).filter(|runtime| {
        clif_signature(&runtime.declaration().signature, signature.call_conv) == *signature
    })
}

pub(crate) struct Importer<'a> {
    pub module: Module,
    pub resolver: Resolver<'a>,
    pub environment: &'a mut dyn Environment,
    pub pointers: Pointers,
    /// Whether a call may unwind. It cannot matter unless something catches.
    pub unwinds: bool,
    pub has_collector: bool,
    /// For each unit.
    pub symbols: Vec<Symbol>,
    /// The symbols that are defined elsewhere.
    declared: FxHashMap<String, Symbol>,
    imports: FxHashMap<Symbol, Import>,
}

/// What the input does with a name.
#[derive(Clone, Copy)]
pub(crate) enum Use<'a> {
    Call(&'a Arc<Signature>),
    Function,
    Data { thread_local: bool },
}

impl Importer<'_> {
    pub fn error(&mut self, unit: usize, inst: Option<ir::Inst>, fault: String) -> SourceError {
        let loc = self.environment.place(&mut self.module, unit, inst);
        self.module.error_at(loc, format!("in `{}`: {fault}", self.resolver.units[unit].name))
    }

    fn declare_unit(&mut self, unit: usize) -> Refusal {
        let Unit { name, function, role } = &self.resolver.units[unit];
        let entry = function.layout.entry_block().expect("a verified function has a block");
        let params = function.dfg.block_params(entry).iter();
        let signature = ir_signature(
            &outward_signature(function),
            params.map(|&param| self.pointers.is_address(unit, function, param)),
            (0..).map(|position| self.pointers.result_is_address(unit, position)),
        )?;
        let is_coroutine = marker::is_coroutine(function);
        let mut opcodes = marker::insts(function).map(|inst| function.dfg.insts[inst].opcode());
        let mut hints = FunctionHints::NO_BUILTIN;
        hints.set(FunctionHints::NO_INLINE, !is_coroutine && opcodes.any(operation::reads_frame));
        let declaration = coro_ir::Function {
            hints,
            is_coroutine,
            protocol: protocol_of(function)?,
            ..coro_ir::Function::declared(signature)
        };
        let linkage = match role {
            Role::Definition => Linkage::External,
            Role::Replaceable => Linkage::Weak,
            Role::Copy => Linkage::Internal,
        };
        let symbol = self.module.add(name, linkage, Definition::Function(declaration));
        self.module[symbol].loc = self.environment.place(&mut self.module, unit, None);
        self.symbols.push(symbol);
        Ok(())
    }

    /// The symbol for a name in one of the functions.
    pub fn symbol(
        &mut self,
        function: &Function,
        name: &ExternalName,
        colocated: bool,
        usage: Use,
    ) -> Refusal<Symbol> {
        if let Some(marker) = Marker::named(name) {
            return Err(format!("`%{}` can only be called", marker.name()));
        }
        let external = External::of(function, name).ok_or("it refers to a name that it lacks")?;
        let name = self.environment.name(&external)?;
        let unit = self.resolver.by_name.get(&*name).copied();
        let symbol = match unit.filter(|&unit| self.resolver.units[unit].role != Role::Copy) {
            Some(unit) => self.symbols[unit],
            None => match self.declared.get(&name) {
                Some(&known) => known,
                None => self.declare(name, &external, usage),
            },
        };
        let import = self.imports.entry(symbol).or_insert(Import { external, colocated });
        import.colocated &= colocated;
        Ok(symbol)
    }

    fn declare(&mut self, name: String, external: &External, usage: Use) -> Symbol {
        let function = |signature| coro_ir::Function {
            signature,
            // The C library's promises are about pointers, and here an address may be an integer.
            hints: FunctionHints::NO_BUILTIN,
            protocol: self.environment.protocol(&name),
            ..Default::default()
        };
        let definition = match usage {
            Use::Call(signature) => Definition::Function(function(signature.clone())),
            Use::Function => Definition::Function(function(Arc::default())),
            Use::Data { thread_local } => Definition::Global(Global {
                size: 0,
                align: 1,
                constant: false,
                thread_local,
                initializer: None,
            }),
        };
        let symbol = match RuntimeFunction::from_word(&name) {
            Some(runtime) => runtime.declare_in(&mut self.module),
            None if self.environment.may_be_null(external) => {
                self.module.add(&name, Linkage::Weak, definition)
            }
            None => self.module.add(&name, Linkage::External, definition),
        };
        self.declared.insert(name, symbol);
        symbol
    }
}

fn protocol_of(function: &Function) -> Refusal<Option<Protocol>> {
    let types = |values: &[AbiParam]| {
        values.iter().map(|value| ir_type(value.value_type)).collect::<Refusal<Vec<Type>>>()
    };
    let Some((marker, inst)) = marker::opening(function) else { return Ok(None) };
    let signature = function.dfg.call_signature(inst).expect("a marker is called");
    match (marker, &types(&function.dfg.signatures[signature].returns)?[..]) {
        (Marker::Generator, &[item]) => Ok(Some(Protocol::Generator(item))),
        (Marker::Routine, _) => {
            let call = MarkerCall::at(function, inst).expect("it is a marker");
            Ok(call.routine_type()?.map(|ty| Protocol::Routine(ty.into())))
        }
        (Marker::Task, _) => match types(&function.signature.returns)?[..] {
            [] => Ok(Some(Protocol::Task(None))),
            [result] => Ok(Some(Protocol::Task(Some(result)))),
            _ => Err("a task has at most one result".into()),
        },
        _ => Ok(None),
    }
}
