//! A module that is ready to be lowered: what is compiled, what is imported, and how each is reached.

use coro_ir::{
    Clause, Const, Definition, Global, Initializer, LandingPad, Linkage, Loc, Module, Name, Op,
    Relocation, SecondaryMap, Symbol, SymbolData,
};
use cranelift_codegen::isa::OwnedTargetIsa;
use rustc_hash::FxHashSet;

use crate::guest::Guest;
use crate::target::{Machine, Stub};
use crate::{Target, Unresolved};

/// Something that machine code refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Referent {
    Symbol(Symbol),
    /// A function of the tail convention, past its entry for C.
    TailEntry(Symbol),
    /// A function of the C library, the compiler's support library or the unwinder.
    Library(&'static str),
    Stub(Stub),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Role {
    #[default]
    Unused,
    Imported,
    Defined,
}

pub(crate) struct Program {
    pub module: Module,
    pub machine: &'static Machine,
    pub isa: OwnedTargetIsa,
    pub roles: SecondaryMap<Symbol, Role>,
    /// Whether the module's data lies within a 32-bit offset of its code.
    pub has_near_data: bool,
    /// Set if the functions go back to the user uncompiled.
    pub guest: Option<Guest>,
}

impl Program {
    /// `roots` are compiled along with what the outside can reach.
    pub fn new(mut module: Module, target: Target, isa: OwnedTargetIsa, roots: &[Symbol]) -> Self {
        let mut roles = find_roles(&module, roots);
        if !isa.flags().is_pic() {
            emulate_thread_locals(&mut module, &mut roles);
        }
        Self { module, machine: target.machine(), isa, roles, has_near_data: false, guest: None }
    }

    pub fn symbols(&self, role: Role) -> impl Iterator<Item = (Symbol, &SymbolData)> {
        self.module.symbols().filter(move |&(symbol, _)| self.roles[symbol] == role)
    }

    pub fn is_pic(&self) -> bool {
        self.isa.flags().is_pic()
    }

    /// Whether Cranelift's `tls_value` reaches a thread-local.
    pub fn has_thread_locals(&self) -> bool {
        self.is_pic() || self.guest.is_some()
    }

    /// Whether the symbol is defined here, and no linker or loader can replace that definition.
    pub fn is_final(&self, symbol: Symbol) -> bool {
        let data = &self.module[symbol];
        self.roles[symbol] == Role::Defined
            && match data.linkage {
                Linkage::Internal => true,
                Linkage::External => data.is_hidden() || !self.is_pic(),
                _ => !self.is_pic(),
            }
    }

    /// Whether a relative call or address reaches it. A linker sees to that in position-independent code.
    pub fn is_near(&self, referent: Referent) -> bool {
        self.is_pic()
            || match referent {
                Referent::Symbol(symbol) => {
                    self.roles[symbol] == Role::Defined
                        && (self.has_near_data || self.module.function(symbol).is_some())
                }
                Referent::TailEntry(_) | Referent::Stub(_) => true,
                Referent::Library(_) => false,
            }
    }

    pub fn name(&self, referent: Referent) -> String {
        match referent {
            Referent::Symbol(symbol) => self.module[symbol].name.to_string(),
            Referent::TailEntry(symbol) => {
                format!("{}+{}", self.module[symbol].name, self.machine.tail_entry.len())
            }
            Referent::Library(name) => name.to_owned(),
            Referent::Stub(stub) => {
                let words = format!("{stub:?}").to_lowercase();
                let words = words.split(|letter: char| !letter.is_alphanumeric());
                words
                    .filter(|word| !word.is_empty())
                    .fold("coroc".into(), |all, word| all + "." + word)
            }
        }
    }

    pub fn describe_missing(&self, symbols: impl Iterator<Item = Symbol>) -> Vec<Unresolved> {
        let uses = self.first_uses();
        let describe = |symbol: Symbol| {
            let data = &self.module[symbol];
            self.unresolved(data.name.clone(), uses[symbol].unwrap_or((symbol, data.loc)))
        };
        symbols.map(describe).collect()
    }

    pub fn unresolved(&self, name: Name, (user, loc): (Symbol, Loc)) -> Unresolved {
        Unresolved {
            name,
            user: self.module[user].name.clone(),
            place: self.module.error_at(loc, ""),
        }
    }

    /// The first function or global that refers to each symbol, and where.
    fn first_uses(&self) -> SecondaryMap<Symbol, Option<(Symbol, Loc)>> {
        let mut uses = SecondaryMap::<Symbol, Option<_>>::new();
        for (user, data) in self.symbols(Role::Defined) {
            if let Some(body) = self.module.body(user) {
                for inst in body.live_insts() {
                    for value in body[inst].uses() {
                        if let Some(Const::Symbol(used, _)) = body.as_const(value) {
                            let loc = Some(body[inst].loc).filter(|loc| loc.is_known());
                            uses[used].get_or_insert((user, loc.unwrap_or(data.loc)));
                        }
                    }
                }
            }
            self.module.for_each_reference(user, |used| {
                uses[used].get_or_insert((user, data.loc));
            });
        }
        uses
    }
}

fn find_roles(module: &Module, roots: &[Symbol]) -> SecondaryMap<Symbol, Role> {
    let reached = module.reachable(roots);
    let mut roles = SecondaryMap::with_capacity(module.symbol_count());
    for (symbol, data) in module.symbols().filter(|&(symbol, _)| reached[symbol]) {
        roles[symbol] = match data.clif_construct() {
            Some(_) => Role::Unused,
            None if data.is_defined() => Role::Defined,
            None => Role::Imported,
        };
    }
    roles
}

/// Gives up the module's copy of each definition that `prefer_other` says is to be had elsewhere. The
/// remaining `available_externally` ones become private.
pub(crate) fn settle_copies(module: &mut Module, prefer_other: impl Fn(&SymbolData) -> bool) {
    let copies = module.symbols().filter(|(_, data)| {
        use Linkage::*;
        data.is_defined() && matches!(data.linkage, AvailableExternally | LinkOnceOdr | WeakOdr)
    });
    let aliased = module.symbols().filter_map(|(_, data)| match data.definition {
        Definition::Alias(named) => Some(named),
        _ => None,
    });
    let aliased: FxHashSet<Symbol> = aliased.collect();
    let mut given_up = FxHashSet::default();
    for symbol in copies.map(|(symbol, _)| symbol).collect::<Vec<_>>() {
        let data = &mut module[symbol];
        if !aliased.contains(&symbol) && prefer_other(data) {
            match &mut data.definition {
                Definition::Function(function) => function.body = None,
                Definition::Global(global) => global.initializer = None,
                Definition::Alias(_) | Definition::Removed => continue,
            }
            (data.linkage, data.comdat) = (Linkage::External, None);
            given_up.insert(symbol);
        } else if data.linkage == Linkage::AvailableExternally {
            (data.linkage, data.comdat) = (Linkage::Internal, None);
        }
    }
    module.drop_hooks(|key| given_up.contains(&key));
}

/// Whether this is an `available_externally` copy that can be dropped, because the linker will find the real
/// definition. An always-inline function may have none, so its copy stays.
pub(crate) fn is_left_to_linker(data: &SymbolData) -> bool {
    let must_inline = matches!(&data.definition, Definition::Function(function)
        if function.hints.contains(coro_ir::FunctionHints::ALWAYS_INLINE));
    data.linkage == Linkage::AvailableExternally && !must_inline
}

/// Whether the module needs a C++ library.
pub(crate) fn is_cxx(module: &Module) -> bool {
    const IN_C_LIBRARY: [&str; 3] = ["__cxa_atexit", "__cxa_at_quick_exit", "__cxa_finalize"];
    let has_cxx_name = |name: &str| {
        name.starts_with("_Z") || name.starts_with("__cxa_") && !IN_C_LIBRARY.contains(&name)
    };
    module.symbols().any(|(_, data)| has_cxx_name(&data.name))
        || module.bodies().any(|(_, body)| {
            body.live_insts().any(|inst| {
                matches!(&body[inst].op, Op::LandingPad(pad) if !own_clauses(module, pad).is_empty())
            })
        })
}

/// The clauses that the system's unwinder can match. Nothing throws with the tags of a `try_call` here.
pub(crate) fn own_clauses(module: &Module, pad: &LandingPad) -> Vec<Clause> {
    let is_own = |clause: &&Clause| !matches!(clause, Clause::Catch(Some(caught)) if module[*caught].clif_construct().is_some());
    pad.clauses.iter().filter(is_own).cloned().collect()
}

/// Whether the module was compiled against LLVM's C++ library, which puts `std` in a namespace `__1`.
pub(crate) fn uses_libcxx(module: &Module) -> bool {
    module.symbols().any(|(_, data)| data.name.contains("St3__1"))
}

/// Without a linker there are no thread-local sections. Each thread-local becomes the record that
/// `__emutls_get_address` takes: its size, its alignment, a word for the library, and its first contents.
fn emulate_thread_locals(module: &mut Module, roles: &mut SecondaryMap<Symbol, Role>) {
    const CONTENTS_OFFSET: u64 = 24;
    const RECORD_SIZE: u64 = 32;
    let defined = module.symbols().filter(|&(symbol, _)| roles[symbol] == Role::Defined);
    let thread_locals: Vec<(Symbol, Name, Global)> = defined
        .filter_map(|(symbol, data)| {
            let global = module.global(symbol).filter(|global| global.thread_local)?;
            Some((symbol, data.name.clone(), global.clone()))
        })
        .collect();
    for (symbol, name, global) in thread_locals {
        let bytes = [global.size.max(1), global.align].map(u64::to_le_bytes).concat();
        let mut record = Initializer { bytes, relocations: Vec::new() };
        if global.initializer.as_ref().is_some_and(|contents| !is_all_zero(contents)) {
            let contents = Global { constant: true, thread_local: false, ..global };
            let name = format!("{name}.contents");
            let contents = module.add(&name, Linkage::Internal, Definition::Global(contents));
            roles[contents] = Role::Defined;
            record.relocations.push(Relocation {
                offset: CONTENTS_OFFSET,
                symbol: contents,
                addend: 0,
            });
        }
        module[symbol].linkage = Linkage::Internal;
        module[symbol].definition = Definition::Global(Global {
            size: RECORD_SIZE,
            align: 8,
            constant: false,
            thread_local: false,
            initializer: Some(record),
        });
    }
}

pub(crate) fn is_all_zero(initializer: &Initializer) -> bool {
    initializer.relocations.is_empty() && initializer.bytes.iter().all(|&byte| byte == 0)
}
