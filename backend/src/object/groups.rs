//! COMDAT groups: the sections that a linker keeps or discards together.
//!
//! A symbol that other objects see is in the group that it names. A reference to it from anywhere is safe, since
//! it goes to whichever copy is kept. A reference to an internal symbol is not: if it comes from outside the
//! group, it dangles once the group is discarded. Inlining and elision make such references, as when a function
//! calls the resume part of an inline coroutine. So an internal symbol is in a group exactly if all its users are.

use std::collections::BTreeMap;

use coro_ir::{Definition, Hook, Linkage, Module, Name, SecondaryMap, Symbol};
use cranelift_module::FuncOrDataId;
use cranelift_object::object::write::{self, SectionId, SymbolId, SymbolSection};
use cranelift_object::object::{ComdatKind, SymbolFlags, SymbolKind, SymbolScope, elf};

use super::ObjectFile;
use crate::compile::Code;
use crate::program::{Program, Role};

/// The name of a group, or none for what is in no group.
type Group<'a> = Option<&'a Name>;

pub(super) struct Groups<'a> {
    module: &'a Module,
    homes: SecondaryMap<Symbol, Group<'a>>,
    sections: BTreeMap<&'a Name, Vec<SectionId>>,
}

impl<'a> Groups<'a> {
    /// Spreads each group from its roots to the internal symbols that they use. A symbol is visited at most twice:
    /// when it gets its first user's group, and when a user from elsewhere takes it out.
    pub fn new(program: &'a Program) -> Self {
        let module = &program.module;
        let mut groups = Self { module, homes: SecondaryMap::new(), sections: BTreeMap::new() };
        let is_internal = |symbol: Symbol| module[symbol].linkage == Linkage::Internal;
        let roots = program.symbols(Role::Defined).filter(|(_, data)| data.is_seen_outside());
        let mut uses: Vec<(Symbol, Group)> =
            roots.map(|(symbol, data)| (symbol, data.comdat.as_ref())).collect();
        for hook in module.hooks() {
            let internal = hook.symbols().filter(|&symbol| is_internal(symbol));
            uses.extend(internal.map(|symbol| (symbol, groups.of_hook(hook))));
        }
        let mut is_placed = SecondaryMap::<Symbol, bool>::new();
        while let Some((symbol, user)) = uses.pop() {
            let (was_placed, before) =
                (std::mem::replace(&mut is_placed[symbol], true), groups.homes[symbol]);
            let home = if was_placed && before != user { None } else { user };
            if was_placed && home == before {
                continue;
            }
            groups.homes[symbol] = home;
            module.for_each_reference(symbol, |used| {
                if is_internal(used) {
                    uses.push((used, home));
                }
            });
        }
        groups
    }

    pub fn of_hook(&self, hook: &Hook) -> Group<'a> {
        self.module[hook.key?].comdat.as_ref()
    }

    pub fn add_section(&mut self, group: Group<'a>, section: SectionId) {
        if let Some(name) = group {
            self.sections.entry(name).or_default().push(section);
        }
    }
}

impl ObjectFile<'_> {
    /// The unwind and line tables are in no group. Linkers drop their entries for discarded code.
    pub(super) fn add_groups(&mut self, code: &[Code]) {
        let defined = self.program.symbols(Role::Defined);
        let owners = defined.filter(|(_, data)| !matches!(data.definition, Definition::Alias(_)));
        let mut pieces: Vec<_> =
            owners.map(|(symbol, _)| (symbol, self.emitted.id(symbol))).collect();
        for (code, table) in code.iter().zip(&self.emitted.handler_tables) {
            pieces.extend(table.map(|table| (code.symbol, FuncOrDataId::Data(table))));
        }
        for (owner, id) in pieces {
            self.groups.add_section(self.groups.homes[owner], self.place(id).0);
        }
        for (name, sections) in std::mem::take(&mut self.groups.sections) {
            for &section in &sections {
                self.add_section_flag(section, elf::SHF_GROUP);
            }
            let symbol = self.signature(name, sections[0]);
            self.object().add_comdat(write::Comdat { kind: ComdatKind::Any, symbol, sections });
        }
    }

    /// ELF names a group by a symbol. Where there is none, as for a C++ class's constructors, a local one is made.
    fn signature(&mut self, name: &Name, section: SectionId) -> SymbolId {
        self.object().symbol_id(name.as_bytes()).unwrap_or_else(|| {
            self.object().add_symbol(write::Symbol {
                name: name.as_bytes().into(),
                value: 0,
                size: 0,
                kind: SymbolKind::Label,
                scope: SymbolScope::Compilation,
                weak: false,
                section: SymbolSection::Section(section),
                flags: SymbolFlags::None,
            })
        })
    }
}
