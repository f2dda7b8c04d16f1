//! The state of one file's import, and the order of its steps.

use coro_ir::{
    Definition, File, Function, Linkage, Loc, Module, Retention, SecondaryMap, Signature, Symbol,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::attributes::FunctionAttributes;
use crate::builtins::Builtins;
use crate::cursor::{Cursor, Id};
use crate::debug::DebugInfo;
use crate::fault::{Result, malformed, shown, unsupported};
use crate::function::{self, Locals};
use crate::index::Index;
use crate::limits;
use crate::module_flags;
use crate::requests::Requests;
use crate::signatures::Signatures;
use crate::symbols::Pending;
use crate::table::Table;
use crate::types::Types;

/// What a name that starts with `@` stands for.
#[derive(Clone, Copy)]
pub enum Target {
    Address(Symbol, i64),
    /// An alias whose target is not yet known.
    Alias,
    Refused(&'static str),
}

pub struct Unit<'s> {
    pub source: &'s [u8],
    pub file: File,
    pub is_aarch64: bool,
    /// Clang will compile the text, so the module must allow for whatever it may choose.
    pub is_for_editing: bool,
    pub has_semantic_interposition: bool,
    /// The comdats of which the linker keeps every copy.
    pub undeduplicated: FxHashSet<Id<'s>>,
    pub requests: Requests,
    pub builtins: Builtins,
    pub module: Module,
    pub types: Types<'s>,
    pub signatures: Signatures,
    pub debug: DebugInfo<'s>,
    pub attribute_groups: Table<'s, FunctionAttributes>,
    pub targets: Table<'s, Target>,
    pub returns_twice: FxHashSet<Symbol>,
    /// The functions that LLVM does not optimise.
    pub optnone: FxHashSet<Symbol>,
    /// The functions that are marked `[[gnu::error]]`.
    pub forbidden_callees: FxHashSet<Symbol>,
    pub label_numbers: FxHashMap<Id<'s>, u32>,
    /// The definitions that have not been parsed.
    pub pending: SecondaryMap<Symbol, Option<Box<Pending<'s>>>>,
    /// The symbol of each weak alias of a function, and that function's definition.
    pub weak_aliases: FxHashMap<Id<'s>, (Symbol, Option<Box<Pending<'s>>>)>,
    /// How many more bytes the globals may spell out.
    pub data_left: u64,
    expansion_left: usize,
    reached: SecondaryMap<Symbol, bool>,
    /// The symbols that are reached, in the order in which they are to be defined.
    pub queue: Vec<Symbol>,
}

impl<'s> Unit<'s> {
    pub fn import(source: &'s [u8], file: &str, is_for_editing: bool) -> Result<Module> {
        let index = Index::new(source)?;
        let mut module = Module::default();
        let is_aarch64 = index.triple.as_deref().map_or(cfg!(target_arch = "aarch64"), |triple| {
            triple.starts_with("aarch64") || triple.starts_with("arm64")
        });
        (module.triple, module.is_from_llvm) = (index.triple, true);
        let flags = module_flags::read(source, &index.metadata)?;
        let mut unit = Self {
            source,
            file: module.add_file(file),
            is_aarch64,
            is_for_editing,
            has_semantic_interposition: flags.has_semantic_interposition,
            undeduplicated: index.undeduplicated,
            requests: index.requests | flags.requests,
            builtins: Builtins::default(),
            module,
            types: Types::new(source, &index.types)?,
            signatures: Signatures::default(),
            debug: DebugInfo::new(source, index.metadata),
            attribute_groups: index.attribute_groups,
            targets: Table::default(),
            returns_twice: FxHashSet::default(),
            optnone: FxHashSet::default(),
            forbidden_callees: FxHashSet::default(),
            label_numbers: FxHashMap::default(),
            pending: SecondaryMap::new(),
            weak_aliases: FxHashMap::default(),
            data_left: coro_ir::limits::INITIALIZED_SIZE,
            expansion_left: source.len() + limits::EXPANSION,
            reached: SecondaryMap::new(),
            queue: Vec::new(),
        };
        unit.declare_symbols(&index.symbols)?;
        unit.keep_what_assembly_names(&index.assembly);
        unit.define_reachable()?;
        unit.builtins.mark_declarations(&mut unit.module, source);
        unit.module.warnings = unit.requests.warnings();
        Ok(unit.module)
    }

    fn define_reachable(&mut self) -> Result<()> {
        // Another file may declare a `linkonce_odr` function that only this one defines.
        let symbols: Vec<Symbol> = self.module.symbols().map(|(symbol, _)| symbol).collect();
        for &symbol in &symbols {
            let is_local = matches!(
                self.module[symbol].linkage,
                Linkage::Internal | Linkage::AvailableExternally
            );
            if !is_local || self.module[symbol].retention != Retention::IfReached {
                self.reach(symbol);
            }
        }
        let mut locals = Locals::default();
        let mut next = 0;
        while let Some(&symbol) = self.queue.get(next) {
            next += 1;
            match self.pending[symbol].take().map(|pending| *pending) {
                Some(Pending::Body(header)) => {
                    function::define(self, &mut locals, symbol, &header)?
                }
                Some(Pending::Initializer(ty, cursor)) => match self.initialize(symbol, ty, cursor)
                {
                    Err(fault) if fault.is_unsupported => {
                        self.refuse_initializer(symbol, cursor, &fault)?
                    }
                    other => other?,
                },
                None => {}
            }
        }
        for symbol in symbols.into_iter().filter(|&symbol| !self.reached[symbol]) {
            self.module.remove(symbol);
        }
        Ok(())
    }

    pub fn reach(&mut self, symbol: Symbol) {
        if !std::mem::replace(&mut self.reached[symbol], true) {
            self.queue.push(symbol);
        }
    }

    /// Counts instructions or scalars, of which a few bytes of text can stand for thousands.
    #[inline]
    pub fn expand_by(&mut self, count: usize, at: usize) -> Result<()> {
        self.expansion_left = self.expansion_left.checked_sub(count).ok_or_else(|| {
            let limit = self.source.len() + limits::EXPANSION;
            malformed(at, format!("the file turns into more than {limit} instructions and scalars"))
        })?;
        Ok(())
    }

    /// Reads a use of a function, a global or an alias.
    pub fn reference(&mut self, cursor: &mut Cursor<'s>) -> Result<(Symbol, i64)> {
        let (at, id) = (cursor.position(), cursor.id(b'@')?);
        match (self.targets.get(id), id) {
            (Some(Target::Address(symbol, offset)), _) => {
                self.reach(symbol);
                Ok((symbol, offset))
            }
            (Some(Target::Alias), _) => {
                Err(malformed(at, format!("the alias `@{id}` leads to itself")))
            }
            (Some(Target::Refused(what)), _) => Err(unsupported(at, format!("{what} `@{id}`"))),
            (None, Id::Text(name)) if name.starts_with(b"llvm.") => {
                Err(malformed(at, format!("`@{}` has no address", shown(name))))
            }
            (None, _) => Err(malformed(at, format!("`@{id}` is not defined"))),
        }
    }

    /// A function of the C library, which the file need not declare.
    pub fn library_function(&mut self, name: &str, signature: &Signature) -> Symbol {
        let known = self.module.lookup(name);
        if let Some(symbol) =
            known.filter(|&symbol| self.module[symbol].linkage != Linkage::Internal)
        {
            self.reach(symbol);
            return symbol;
        }
        known.into_iter().for_each(|local| self.module.rename(local, &format!("{name}.local")));
        let function =
            Function { signature: self.signatures.intern(signature), ..Function::default() };
        self.module.add(name, Linkage::External, Definition::Function(function))
    }

    /// A place in the file itself.
    pub fn own_location(&self, (line, column): (u32, u32)) -> Loc {
        Loc::new(self.file, line, column)
    }
}
