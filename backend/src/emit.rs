//! Puts compiled code and data into a Cranelift module: a JIT, an object or the user's own.

use coro_ir::{Definition, Function, Global, Linkage, Relocation, Symbol};
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir;
use cranelift_codegen::isa::CallConv;
use cranelift_module::{self as clif, DataDescription, DataId, FuncId, FuncOrDataId, ModuleReloc};
use gimli::write::{Address, RelocationTarget};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Error;
use crate::abi::Assignment;
use crate::compile::Code;
use crate::program::{self, Program, Referent, Role};
use crate::section::Section;
use crate::target::StubCode;
use crate::unwind::{self, Pointers, Unwind};

/// No code or data lies in the first 64 KiB, so an address plus this addend is never negative.
const LEAST_ADDEND: i64 = -(1 << 16);

pub(crate) struct Emitter<'a> {
    program: &'a Program,
    sink: &'a mut dyn clif::Module,
    /// The names that a private symbol may not take. With `None`, every private symbol is anonymous.
    reserved: Option<FxHashSet<&'static str>>,
    routines: FxHashMap<Referent, FuncOrDataId>,
    pub emitted: Emitted,
}

/// Who else defines symbols in the Cranelift module.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sharing {
    /// Nobody, so private symbols keep their names for debuggers and profilers.
    Alone,
    WithUser,
}

/// What everything is called in the Cranelift module.
#[derive(Default)]
pub(crate) struct Emitted {
    symbols: Vec<Option<FuncOrDataId>>,
    /// A word that holds the address of the personality routine.
    pub personality: Option<DataId>,
    /// The handler table of each compiled function. It stands alone, so that a linker can drop it with its function.
    pub handler_tables: Vec<Option<DataId>>,
    stubs: Vec<(FuncId, StubCode)>,
}

impl Emitted {
    pub fn id(&self, symbol: Symbol) -> FuncOrDataId {
        self.symbols[symbol.index()].expect("every used symbol is declared")
    }

    pub fn function(&self, symbol: Symbol) -> FuncId {
        match self.id(symbol) {
            FuncOrDataId::Func(id) => id,
            FuncOrDataId::Data(_) => unreachable!("a function is declared as one"),
        }
    }

    pub fn data(&self, symbol: Symbol) -> DataId {
        match self.id(symbol) {
            FuncOrDataId::Data(id) => id,
            FuncOrDataId::Func(_) => unreachable!("a global is declared as data"),
        }
    }

    /// The unwind tables. `place` gives a symbol for gimli's relocations, and an offset from it.
    pub fn frames(
        &self,
        program: &Program,
        code: &[Code],
        pointers: Pointers,
        mut place: impl FnMut(FuncOrDataId) -> (usize, u64),
    ) -> Result<Section, Error> {
        let at = |(symbol, start): (usize, u64), offset: u32| Address::Symbol {
            symbol,
            addend: (start + u64::from(offset)) as i64,
        };
        let personality = self.personality.map(|id| at(place(FuncOrDataId::Data(id)), 0));
        let mut frames = Vec::with_capacity(code.len() + self.stubs.len());
        for (code, table) in code.iter().zip(&self.handler_tables) {
            let mut frame = code.unwind.entry(at(place(self.id(code.symbol)), code.body_start));
            frame.lsda = table.map(|id| at(place(FuncOrDataId::Data(id)), 0));
            frames.push(frame);
        }
        for (id, stub) in &self.stubs {
            let start = at(place(FuncOrDataId::Func(*id)), 0);
            let (size, steps) = (stub.bytes.len() as u32, stub.unwind.clone());
            frames.push(Unwind::Own { size, steps }.entry(start));
        }
        unwind::write_frames(&*program.isa, pointers, personality, frames)
    }
}

/// Bytes, with the offset, target and addend of each address in them.
struct Data {
    bytes: Vec<u8>,
    addresses: Vec<(u32, FuncOrDataId, i64)>,
}

impl<'a> Emitter<'a> {
    /// Defines everything but the aliases, the unwind tables and `unwind_tables`, the global that is to hold them.
    pub fn emit(
        program: &'a Program,
        code: &[Code],
        unwind_tables: Option<Symbol>,
        sink: &'a mut dyn clif::Module,
        sharing: Sharing,
    ) -> Result<Self, Error> {
        let libraries = || library_calls(program, code).map(|(name, _)| name).collect();
        let reserved = (sharing == Sharing::Alone).then(libraries);
        let mut emitter = Self {
            program,
            sink,
            reserved,
            routines: FxHashMap::default(),
            emitted: Emitted::default(),
        };
        emitter.emitted.symbols.resize(program.module.symbol_count(), None);
        for (symbol, _) in program.module.symbols() {
            emitter.emitted.symbols[symbol.index()] = emitter.declare(symbol)?;
        }
        for code in code {
            emitter.define_function(code)?;
        }
        emitter.define_handlers(code)?;
        for (symbol, _) in program.symbols(Role::Defined) {
            if let Some(global) = program.module.global(symbol)
                && Some(symbol) != unwind_tables
            {
                emitter.define_global(symbol, global)?;
            }
        }
        Ok(emitter)
    }

    /// Gives nothing if the symbol is to be anonymous.
    fn private_linkage(&self, name: &str) -> Option<clif::Linkage> {
        let is_free = self.reserved.as_ref().is_some_and(|reserved| !reserved.contains(name));
        (is_free && self.sink.get_name(name).is_none()).then_some(clif::Linkage::Local)
    }

    fn declare(&mut self, symbol: Symbol) -> Result<Option<FuncOrDataId>, Error> {
        let data = &self.program.module[symbol];
        let linkage = match (self.program.roles[symbol], data.linkage) {
            (Role::Unused, _) => return Ok(None),
            (Role::Imported, _) => Some(clif::Linkage::Import),
            (_, Linkage::Internal) => self.private_linkage(&data.name),
            (_, Linkage::External) if data.is_hidden() => Some(clif::Linkage::Hidden),
            (_, Linkage::External) => Some(clif::Linkage::Export),
            _ => Some(clif::Linkage::Preemptible),
        };
        let known = linkage.and_then(|_| self.sink.get_name(&data.name));
        if known.is_some() && linkage == Some(clif::Linkage::Import) {
            return Ok(known);
        }
        Ok(Some(match &data.definition {
            Definition::Function(function) => {
                let machine = self.program.machine;
                let signature = match (linkage, known) {
                    (_, Some(FuncOrDataId::Func(id))) => {
                        self.sink.declarations().get_function_decl(id).signature.clone()
                    }
                    (None | Some(clif::Linkage::Local), _) => unknown_signature(),
                    _ => Assignment::new(machine, &function.signature).caller_signature(machine),
                };
                FuncOrDataId::Func(match linkage {
                    Some(linkage) => self.sink.declare_function(&data.name, linkage, &signature)?,
                    None => self.sink.declare_anonymous_function(&signature)?,
                })
            }
            Definition::Global(global) => {
                let (writable, tls) =
                    (!global.constant, global.thread_local && self.program.is_pic());
                FuncOrDataId::Data(match linkage {
                    Some(linkage) => self.sink.declare_data(&data.name, linkage, writable, tls)?,
                    None => self.sink.declare_anonymous_data(writable, tls)?,
                })
            }
            Definition::Alias(_) | Definition::Removed => return Ok(None),
        }))
    }

    fn resolve(&mut self, referent: Referent) -> Result<FuncOrDataId, Error> {
        if let Some(&id) = self.routines.get(&referent) {
            return Ok(id);
        }
        let id = match referent {
            Referent::Symbol(symbol) | Referent::TailEntry(symbol) => {
                return Ok(self.emitted.id(symbol));
            }
            Referent::Library(name) => match self.sink.get_name(name) {
                Some(FuncOrDataId::Data(_)) => {
                    return Err(Error::new(format!(
                        "`{name}` is data, but the code needs the C library's function"
                    )));
                }
                Some(id) => id,
                None => FuncOrDataId::Func(self.sink.declare_function(
                    name,
                    clif::Linkage::Import,
                    &unknown_signature(),
                )?),
            },
            Referent::Stub(stub) => {
                let (name, signature) = (self.program.name(referent), unknown_signature());
                let id = match self.private_linkage(&name) {
                    Some(linkage) => self.sink.declare_function(&name, linkage, &signature)?,
                    None => self.sink.declare_anonymous_function(&signature)?,
                };
                let code = (self.program.machine.stub)(stub);
                self.sink.define_function_bytes(id, Function::USUAL_ALIGN, &code.bytes, &[])?;
                self.emitted.stubs.push((id, code));
                FuncOrDataId::Func(id)
            }
        };
        self.routines.insert(referent, id);
        Ok(id)
    }

    fn define_function(&mut self, code: &Code) -> Result<(), Error> {
        let mut relocations = Vec::with_capacity(code.relocations.len());
        for reloc in &code.relocations {
            let skipped = match reloc.referent {
                Referent::TailEntry(_) => self.program.machine.tail_entry.len() as i64,
                _ => 0,
            };
            relocations.push(ModuleReloc {
                offset: reloc.offset,
                kind: reloc.kind,
                name: self.resolve(reloc.referent)?.into(),
                addend: reloc.addend + skipped,
            });
        }
        let id = self.emitted.function(code.symbol);
        let align = code_align(self.program, code);
        Ok(self.sink.define_function_bytes(id, align, &code.bytes, &relocations)?)
    }

    fn define_global(&mut self, symbol: Symbol, global: &Global) -> Result<(), Error> {
        let initializer = global.initializer.as_ref().expect("the global is defined");
        // Distinct globals have distinct addresses.
        let (id, size) = (self.emitted.data(symbol), global.size.max(1) as usize);
        if program::is_all_zero(initializer) {
            let mut description = DataDescription::new();
            description.set_align(global.align);
            description.define_zeroinit(size);
            return Ok(self.sink.define_data(id, &description)?);
        }
        let module = &self.program.module;
        // Cranelift's JIT panics if the sum of an address and its addend is negative.
        let may_be_negative = |to: &Relocation| {
            let target = &module[to.symbol];
            let may_be_null = target.linkage == Linkage::Weak && !target.is_defined();
            to.addend < if may_be_null { 0 } else { LEAST_ADDEND }
        };
        if !self.program.is_pic() && initializer.relocations.iter().any(may_be_negative) {
            let message =
                format!("`{}` holds an address that may be below zero", module[symbol].name);
            return Err(module.error_at(module[symbol].loc, message).into());
        }
        let mut bytes = initializer.bytes.clone();
        bytes.resize(size, 0);
        let addresses = initializer.relocations.iter();
        let addresses =
            addresses.map(|to| (to.offset as u32, self.emitted.id(to.symbol), to.addend)).collect();
        self.define_data(id, global.align, Data { bytes, addresses })
    }

    fn define_data(&mut self, id: DataId, align: u64, data: Data) -> Result<(), Error> {
        let mut description = DataDescription::new();
        description.set_align(align);
        description.define(data.bytes.into());
        for (offset, target, addend) in data.addresses {
            // Unlike `write_function_addr`, this takes an addend, and it serves for functions as well.
            let target = description.import_global_value(target.into());
            description.write_data_addr(offset, target, addend);
        }
        Ok(self.sink.define_data(id, &description)?)
    }

    fn define_handlers(&mut self, code: &[Code]) -> Result<(), Error> {
        for code in code {
            let data = code.handlers.as_ref().map(|table| {
                let type_infos = table.type_infos.iter();
                let addresses = type_infos.map(|&(offset, to)| (offset, self.emitted.id(to), 0));
                Data { bytes: table.bytes.clone(), addresses: addresses.collect() }
            });
            let id = data.map(|data| self.define_anonymous(data)).transpose()?;
            self.emitted.handler_tables.push(id);
        }
        if let Some(routine) = personality(self.program, code) {
            let addresses = vec![(0, self.resolve(Referent::Library(routine))?, 0)];
            let word = Data { bytes: vec![0; 8], addresses };
            self.emitted.personality = Some(self.define_anonymous(word)?);
        }
        Ok(())
    }

    /// Defines read-only data that is aligned as a pointer.
    fn define_anonymous(&mut self, data: Data) -> Result<DataId, Error> {
        let id = self.sink.declare_anonymous_data(false, false)?;
        self.define_data(id, 8, data).map(|()| id)
    }

    /// Defines a global to hold the `.eh_frame` tables of all the code, for `__register_frame`.
    pub fn define_unwind_tables(&mut self, global: Symbol, code: &[Code]) -> Result<(), Error> {
        let mut targets = Vec::new();
        let section = self.emitted.frames(self.program, code, Pointers::Absolute, |id| {
            targets.push(id);
            (targets.len() - 1, 0)
        })?;
        let addresses = section.relocations.iter().filter_map(|reloc| {
            let RelocationTarget::Symbol(index) = reloc.target else { return None };
            Some((reloc.offset as u32, targets[index], reloc.addend))
        });
        let addresses = addresses.collect();
        let mut bytes = section.bytes.into_vec();
        // An entry of length zero ends the tables.
        bytes.extend([0; 4]);
        self.define_data(self.emitted.data(global), 8, Data { bytes, addresses })
    }
}

/// What Cranelift needs, or more if the function asks for it.
pub(crate) fn code_align(program: &Program, code: &Code) -> u64 {
    let asked = program.module.function(code.symbol).and_then(|function| function.align);
    asked.unwrap_or(Function::USUAL_ALIGN).max(code.align.into())
}

/// The library functions that lowering itself has called for, each with a function that needs it.
pub(crate) fn library_calls(
    program: &Program,
    code: &[Code],
) -> impl Iterator<Item = (&'static str, Symbol)> {
    let called = code.iter().flat_map(|code| {
        code.relocations.iter().filter_map(|reloc| match reloc.referent {
            Referent::Library(name) => Some((name, code.symbol)),
            _ => None,
        })
    });
    let handling = code.iter().find(|code| code.handlers.is_some()).map(|code| code.symbol);
    called.chain(personality(program, code).zip(handling))
}

/// The routine that reads the handler tables, if there are any. Mere cleanups need no C++ library.
fn personality(program: &Program, code: &[Code]) -> Option<&'static str> {
    code.iter().any(|code| code.handlers.is_some()).then(|| {
        if program::is_cxx(&program.module) {
            "__gxx_personality_v0"
        } else {
            "__gcc_personality_v0"
        }
    })
}

/// For a function that only our own code calls, with a signature of its own at each call.
fn unknown_signature() -> ir::Signature {
    ir::Signature::new(CallConv::SystemV)
}
