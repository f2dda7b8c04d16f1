//! Compiles programs into one object, with the tables that driver.c reads.

use coroc::cranelift::Coroutines;
use coroc::{Options, Verdict};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{Context, FinalizedMachExceptionHandler as Handler, verify_function};
use cranelift_module::{
    DataDescription, FuncId, Linkage, Module, ModuleReloc, default_libcall_names,
};
use cranelift_object::{ObjectBuilder, ObjectModule};

use crate::campaign::Counts;
use crate::panics;
use crate::program::{Batches, Host, Program, Version};
use crate::target::Target;

pub const ELIDED: &str = "frames elided";
pub const ON_HEAP: &str = "frames on the heap";

/// The keys of a site that is no handler of a tag.
const DEFAULT_HANDLER: u64 = u64::MAX;
const TRAP: u64 = u64::MAX - 1;

#[derive(Clone, Copy)]
enum Word {
    Address(FuncId),
    Number(u64),
}

pub fn entry_of(functions: &[(FuncId, Function)]) -> FuncId {
    functions.last().expect("a program has an entry").0
}

pub struct Object {
    module: ObjectModule,
    host: Host,
    context: Context,
    /// The driver's `struct site`s.
    sites: Vec<Word>,
    /// The driver's `struct pair`s.
    pairs: Vec<Word>,
}

impl Object {
    pub fn new(target: Target) -> Self {
        let builder = ObjectBuilder::new(target.isa(false), "programs", default_libcall_names());
        let mut module = ObjectModule::new(builder.expect("the target has ELF objects"));
        let (host, context) = (Host::declare(&mut module), module.make_context());
        Self { module, host, context, sites: Vec::new(), pairs: Vec::new() }
    }

    pub fn write(&mut self, program: &Program, version: Version) -> Vec<(FuncId, Function)> {
        program.write(version, &self.host, &mut self.module)
    }

    /// Compiles the plain version with Cranelift alone, and gives its entry and its number of instructions.
    pub fn define_plain(
        &mut self,
        program: &Program,
        isa: &dyn TargetIsa,
    ) -> Option<(FuncId, usize)> {
        let functions = self.write(program, Version::Plain);
        let size = functions.iter().map(|(_, function)| function.dfg.num_insts()).sum();
        let entry = entry_of(&functions);
        self.define(functions, isa).ok().map(|()| (entry, size))
    }

    /// Takes the marked functions through coroc.
    pub fn lower(
        &mut self,
        program: &Program,
        mut functions: Vec<(FuncId, Function)>,
        counts: &mut Counts,
    ) -> Result<Vec<(FuncId, Function)>, String> {
        let mut options = Options::default();
        (options.optimize, options.remarks) = (program.optimize, true);
        let entry = functions.split_off(functions.len() - 1);
        let batches = match program.batches {
            Batches::One => vec![functions.into_iter().chain(entry).collect()],
            Batches::EntryLast => vec![functions, entry],
            Batches::EntryFirst => vec![entry, functions],
        };
        let (mut coroutines, mut lowered) = (Coroutines::new(&options), Vec::new());
        for batch in batches {
            for (id, function) in batch {
                coroutines.add(id, function);
            }
            let lower = || coroutines.lower(&mut self.module).map_err(|error| error.to_string());
            let batch = panics::catch(lower)?;
            for remark in &batch.report.remarks {
                let is_elided = matches!(remark.verdict, Verdict::Elided { .. });
                *counts.entry(if is_elided { ELIDED } else { ON_HEAP }.into()).or_default() += 1;
            }
            lowered.extend(batch.functions);
        }
        for (_, function) in &lowered {
            verify_function(function, self.module.isa()).map_err(|errors| errors.to_string())?;
        }
        Ok(lowered)
    }

    /// Defines all the functions. One that Cranelift cannot compile gets no code, and gives the error.
    pub fn define(
        &mut self,
        functions: Vec<(FuncId, Function)>,
        isa: &dyn TargetIsa,
    ) -> Result<(), String> {
        let mut outcome = Ok(());
        for (id, function) in functions {
            self.context.clear();
            self.context.func = function;
            let compile = || match self.context.compile(isa, &mut ControlPlane::default()) {
                Ok(_) => Ok(()),
                Err(error) => Err(format!("{:?}", error.inner)),
            };
            let defined = match panics::catch(compile) {
                Ok(()) => {
                    self.add_sites(id);
                    let func = &self.context.func;
                    let code = &self.context.compiled_code().expect("it has compiled").buffer;
                    let relocs =
                        code.relocs().iter().map(|it| ModuleReloc::from_mach_reloc(it, func, id));
                    let relocs: Vec<_> = relocs.collect();
                    self.module.define_function_bytes(
                        id,
                        code.alignment.into(),
                        code.data(),
                        &relocs,
                    )
                }
                Err(error) => {
                    (self.context, outcome) = (Context::new(), Err(error));
                    self.module.define_function_bytes(id, 4, &[0; 4], &[])
                }
            };
            defined.expect("it has no code yet");
        }
        outcome
    }

    fn add_sites(&mut self, id: FuncId) {
        let buffer = &self.context.compiled_code().expect("it has just been compiled").buffer;
        let mut add = |offset: u32, key, value: u32| {
            self.sites.push(Word::Address(id));
            self.sites.extend([offset.into(), key, value.into()].map(Word::Number));
        };
        for trap in buffer.traps() {
            add(trap.offset, TRAP, trap.code.as_raw().get().into());
        }
        for call in buffer.call_sites() {
            for handler in call.exception_handlers {
                match *handler {
                    Handler::Tag(tag, target) => add(call.ret_addr, tag.as_u32().into(), target),
                    Handler::Default(target) => add(call.ret_addr, DEFAULT_HANDLER, target),
                    Handler::Context(_) => unreachable!("no table has a context"),
                }
            }
        }
    }

    /// Has the driver compare two entries.
    pub fn add_pair(&mut self, seed: u64, entries: [FuncId; 2]) {
        self.pairs.extend(entries.map(Word::Address));
        self.pairs.push(Word::Number(seed));
    }

    pub fn finish(mut self) -> Vec<u8> {
        for (name, mut words) in [("sites", self.sites), ("pairs", self.pairs)] {
            words.push(Word::Number(0));
            let (mut data, mut bytes) = (DataDescription::new(), Vec::new());
            for word in words {
                let number = match word {
                    Word::Number(number) => number,
                    Word::Address(id) => {
                        let function = self.module.declare_func_in_data(id, &mut data);
                        data.write_function_addr(bytes.len() as u32, function);
                        0
                    }
                };
                bytes.extend(number.to_le_bytes());
            }
            data.define(bytes.into());
            data.set_align(8);
            let id = self.module.declare_data(name, Linkage::Export, true, false);
            self.module.define_data(id.expect("the name is new"), &data).expect("it is declared");
        }
        self.module.finish().emit().expect("the object can be written")
    }
}
