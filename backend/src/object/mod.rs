//! Position-independent ELF objects.

mod groups;
mod lines;
mod runtime;
mod stack_maps;

use coro_ir::{Definition, Hook, Linkage, Module, Retention, Symbol, Visibility};
use cranelift_module::FuncOrDataId;
use cranelift_object::object::write::{self, Object, SectionId, SymbolId};
use cranelift_object::object::{
    FileFlags, RelocationEncoding, RelocationFlags, RelocationKind, SectionFlags, SectionKind,
    SymbolFlags, SymbolScope, elf,
};
use cranelift_object::{ObjectBuilder, ObjectModule, ObjectProduct};
use gimli::write::RelocationTarget;

use self::groups::Groups;
pub use self::runtime::runtime_library;
use crate::compile::{self, Code};
use crate::emit::{Emitted, Emitter, Sharing};
use crate::program::{self, Program, Role};
use crate::section::Section;
use crate::startup::by_priority;
use crate::unwind::Pointers;
use crate::{Error, Options, Target, c_library, linker_driver};

/// The priority of a constructor or destructor that was given none.
const DEFAULT_PRIORITY: u32 = 65535;

pub fn object(module: Module, options: &Options) -> Result<Vec<u8>, Error> {
    write_object(&prepare(module, options)?, options)
}

pub(crate) fn prepare(mut module: Module, options: &Options) -> Result<Program, Error> {
    let target = Target::choose(options.target, &module)?;
    program::settle_copies(&mut module, program::is_left_to_linker);
    for import in c_library::namesakes(&module) {
        if !linker_driver::is_in_own_library(&module[import].name, target, options)? {
            // A linker does not resolve a protected reference to a shared library.
            module[import].visibility = module[import].visibility.max(Visibility::Protected);
        }
    }
    Ok(Program::new(module, target, target.baseline_isa(options)?, &[]))
}

pub(crate) fn write_object(program: &Program, options: &Options) -> Result<Vec<u8>, Error> {
    let code = compile::compile(program, options)?;
    let libcall_names = cranelift_module::default_libcall_names();
    let mut builder = ObjectBuilder::new(program.isa.clone(), "coroc", libcall_names)?;
    // A linker keeps and drops whole sections, and Cranelift gives one to every definition or to none.
    let stands_alone = program
        .symbols(Role::Defined)
        .any(|(_, data)| data.comdat.is_some() || data.retention == Retention::Retained);
    builder.per_function_section(stands_alone).per_data_object_section(stands_alone);
    let mut sink = ObjectModule::new(builder);
    let emitted = Emitter::emit(program, &code, None, &mut sink, Sharing::Alone)?.emitted;
    let groups = Groups::new(program);
    let mut file = ObjectFile { program, emitted, groups, product: sink.finish() };
    file.complete_symbols();
    file.retain_sections();
    file.add_hooks(".init_array", elf::SHT_INIT_ARRAY, &program.module.constructors)?;
    file.add_hooks(".fini_array", elf::SHT_FINI_ARRAY, &program.module.destructors)?;
    file.add_groups(&code);
    if !code.is_empty() {
        file.add_unwind_tables(&code)?;
        file.tie_handlers_to_code(&code)?;
        file.add_line_tables(&code)?;
        file.add_stack_maps(&code)?;
    }
    Ok(file.product.emit()?)
}

impl From<write::Error> for Error {
    fn from(error: write::Error) -> Self {
        Self::new(format!("cannot write the object: {error}"))
    }
}

/// Adds what `cranelift-object` cannot express: aliases, visibility, constructors, groups, and unwind and line tables.
struct ObjectFile<'a> {
    program: &'a Program,
    emitted: Emitted,
    groups: Groups<'a>,
    product: ObjectProduct,
}

impl ObjectFile<'_> {
    fn object(&mut self) -> &mut Object<'static> {
        &mut self.product.object
    }

    fn symbol_of(&self, id: FuncOrDataId) -> SymbolId {
        match id {
            FuncOrDataId::Func(id) => self.product.function_symbol(id),
            FuncOrDataId::Data(id) => self.product.data_symbol(id),
        }
    }

    fn symbol(&self, symbol: Symbol) -> SymbolId {
        self.symbol_of(self.emitted.id(symbol))
    }

    /// The section of a definition, and the offset in it.
    fn place(&self, id: FuncOrDataId) -> (SectionId, u64) {
        let symbol = self.product.object.symbol(self.symbol_of(id));
        (symbol.section.id().expect("the symbol is defined here"), symbol.value)
    }

    fn complete_symbols(&mut self) {
        let program = self.program;
        for (symbol, data) in program.module.symbols() {
            let id = match data.definition {
                _ if program.roles[symbol] == Role::Unused => continue,
                Definition::Alias(named) => {
                    let named = self.product.object.symbol(self.symbol(named));
                    let alias = write::Symbol {
                        name: data.name.as_bytes().into(),
                        scope: SymbolScope::Dynamic,
                        flags: SymbolFlags::None,
                        ..*named
                    };
                    self.object().add_symbol(alias)
                }
                _ => self.symbol(symbol),
            };
            let entry = self.object().symbol_mut(id);
            entry.weak = !matches!(data.linkage, Linkage::Internal | Linkage::External);
            if data.linkage == Linkage::Internal {
                entry.scope = SymbolScope::Compilation;
            } else if data.is_hidden() {
                entry.scope = SymbolScope::Linkage;
            } else if data.visibility == Visibility::Protected
                && let SymbolFlags::Elf { st_other, .. } = self.object().symbol_flags_mut(id)
            {
                *st_other = elf::STV_PROTECTED;
            }
        }
    }

    fn add_section_flag(&mut self, section: SectionId, flag: u32) {
        if let SectionFlags::Elf { sh_flags } = self.object().section_flags_mut(section) {
            *sh_flags |= u64::from(flag);
        }
    }

    /// Keeps `--gc-sections` from dropping what is retained.
    fn retain_sections(&mut self) {
        for (symbol, data) in self.program.symbols(Role::Defined) {
            if data.retention == Retention::Retained
                && !matches!(data.definition, Definition::Alias(_))
            {
                self.add_section_flag(self.place(self.emitted.id(symbol)).0, elf::SHF_GNU_RETAIN);
                // GNU ld honours the flag only in a file of this ABI.
                self.object().flags =
                    FileFlags::Elf { os_abi: elf::ELFOSABI_GNU, abi_version: 0, e_flags: 0 };
            }
        }
    }

    /// Writes the constructors or the destructors. The linker sorts their sections by the priority in the names. A
    /// hook that has a key is in the key's COMDAT group, and is discarded with it.
    fn add_hooks(&mut self, name: &str, kind: u32, hooks: &[Hook]) -> Result<(), Error> {
        for equals in by_priority(hooks).chunk_by(|a, b| (a.priority, a.key) == (b.priority, b.key))
        {
            let name = match equals[0].priority {
                DEFAULT_PRIORITY => name.to_owned(),
                priority => format!("{name}.{priority:05}"),
            };
            let section =
                self.object().add_section(Vec::new(), name.into(), SectionKind::Elf(kind));
            self.object().section_mut(section).flags =
                SectionFlags::Elf { sh_flags: (elf::SHF_ALLOC | elf::SHF_WRITE).into() };
            self.groups.add_section(self.groups.of_hook(&equals[0]), section);
            for &Hook { function, .. } in equals {
                let offset = self.object().append_section_data(section, &[0; 8], 8);
                let (symbol, flags) = (self.symbol(function), flags(RelocationKind::Absolute, 8));
                let relocation = write::Relocation { offset, symbol, addend: 0, flags };
                self.object().add_relocation(section, relocation)?;
            }
        }
        Ok(())
    }

    fn add_unwind_tables(&mut self, code: &[Code]) -> Result<(), Error> {
        let mut sections = Vec::new();
        let frames = self.emitted.frames(self.program, code, Pointers::Relative, |id| {
            let (section, offset) = self.place(id);
            sections.push(section);
            (sections.len() - 1, offset)
        })?;
        let name = b".eh_frame".into();
        let section = self.object().add_section(Vec::new(), name, SectionKind::ReadOnlyData);
        self.fill(section, 8, &frames, |target| match target {
            RelocationTarget::Symbol(index) => sections[index],
            RelocationTarget::Section(_) => section,
        })
    }

    /// With `--gc-sections`, gold drops a section that only the unwind tables name. So each function names its handler
    /// table and the personality's word too, by relocations that change no bytes.
    fn tie_handlers_to_code(&mut self, code: &[Code]) -> Result<(), Error> {
        const _: () = assert!(elf::R_X86_64_NONE == elf::R_AARCH64_NONE);
        for (code, table) in code.iter().zip(self.emitted.handler_tables.clone()) {
            let Some(table) = table else { continue };
            let (section, offset) = self.place(self.emitted.id(code.symbol));
            for needed in std::iter::once(table).chain(self.emitted.personality) {
                let (holder, _) = self.place(FuncOrDataId::Data(needed));
                let symbol = self.object().section_symbol(holder);
                let flags = RelocationFlags::Elf { r_type: elf::R_X86_64_NONE };
                let relocation = write::Relocation { offset, symbol, addend: 0, flags };
                self.object().add_relocation(section, relocation)?;
            }
        }
        Ok(())
    }

    /// Gives a section its contents. The relocations are relative to sections, not to symbols, so they refer to this
    /// copy of a function even if the linker picks another.
    fn fill(
        &mut self,
        id: SectionId,
        align: u64,
        contents: &Section,
        resolve: impl Fn(RelocationTarget) -> SectionId,
    ) -> Result<(), Error> {
        self.object().set_section_data(id, contents.bytes.slice().to_vec(), align);
        for reloc in &contents.relocations {
            let kind = match reloc.eh_pe.map(|encoding| encoding.application()) {
                Some(gimli::DW_EH_PE_pcrel) => RelocationKind::Relative,
                _ => RelocationKind::Absolute,
            };
            let relocation = write::Relocation {
                offset: reloc.offset as u64,
                symbol: self.object().section_symbol(resolve(reloc.target)),
                addend: reloc.addend,
                flags: flags(kind, reloc.size),
            };
            self.object().add_relocation(id, relocation)?;
        }
        Ok(())
    }
}

fn flags(kind: RelocationKind, bytes: u8) -> RelocationFlags {
    RelocationFlags::Generic { kind, encoding: RelocationEncoding::Generic, size: bytes * 8 }
}
