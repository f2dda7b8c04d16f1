//! Compiles a module into this process.

mod exec;
mod memory;
mod symbolizer;

use std::collections::HashSet;
use std::io::Write;
use std::sync::{Mutex, Once, PoisonError};

use coro_ir::cfg::Cfg;
use coro_ir::{Definition, Linkage, Module, Name, SecondaryMap, Signature, Symbol};
use coro_runtime::Registration;
use cranelift_jit::{JITBuilder, JITModule};

pub use self::exec::ExecHooks;
pub(crate) use self::symbolizer::Position;
use crate::compile::{self, Code};
use crate::dynamic_loader::{self, Libraries, is_shared_data};
use crate::emit::{self, Emitter, Sharing};
use crate::program::{self, Program, Role};
use crate::startup::{Caller, Startup};
use crate::{Error, Options, Target, lower, target};

/// With more data than this, some may be out of reach of a 32-bit offset.
const MOST_NEAR_DATA: u64 = 1 << 29;

/// Each of these has a thread call a function of the module when it ends.
const THREAD_EXIT_HOOKS: [&str; 5] = [
    "__cxa_thread_atexit",
    "__cxa_thread_atexit_impl",
    "pthread_key_create",
    "__pthread_key_create",
    "tss_create",
];

unsafe extern "C" {
    fn __register_frame(tables: *const u8);
    fn __deregister_frame(tables: *const u8);
}

/// A module's code and data in memory. Dropping it runs its exit handlers and destructors, and frees it.
pub struct Jit {
    /// Kept for its symbols' names, signatures and source locations.
    module: Module,
    code: Vec<Code>,
    /// The address of each symbol that the module defines, and zero for the others.
    addresses: SecondaryMap<Symbol, usize>,
    startup: Startup,
    started: Once,
    has_thread_destructors: bool,
    memory: Mutex<Option<JITModule>>,
    libraries: Libraries,
    stack_maps: Registration,
}

impl Jit {
    /// Loads the libraries and resolves every symbol, but runs nothing of the module.
    pub fn compile(mut module: Module, options: &Options) -> Result<Self, Error> {
        let target = host_target(&module, options)?;
        let builder = cranelift_native::builder().map_err(Error::new)?;
        let isa = target::finish_isa(builder, false, options)?;
        let mut libraries = Libraries::load(&module, options)?;
        program::settle_copies(&mut module, |data| libraries.has_copy_of(data));
        let startup = Startup::add(&mut module, Caller::Jit);
        let mut program = Program::new(module, target, isa.clone(), &startup.roots());
        let data_size = memory::data_size(&program);
        program.has_near_data = data_size <= MOST_NEAR_DATA;

        let mut builder = JITBuilder::with_isa(isa, cranelift_module::default_libcall_names());
        resolve_imports(&program, &mut libraries, &mut builder)?;
        let mut code = compile::compile(&program, options)?;
        resolve_routines(&program, &code, &libraries, &mut builder)?;
        builder.memory_provider(Box::new(memory::Arena::new(&program, &code, data_size)?));
        let mut memory = JITModule::new(builder);
        let mut emitter = Emitter::emit(
            &program,
            &code,
            Some(startup.unwind_tables),
            &mut memory,
            Sharing::Alone,
        )?;
        emitter.define_unwind_tables(startup.unwind_tables, &code)?;
        let emitted = emitter.emitted;
        memory.finalize_definitions()?;

        let mut addresses = SecondaryMap::with_capacity(program.module.symbol_count());
        for (symbol, _) in program.symbols(Role::Defined) {
            let named = behind_alias(&program.module, symbol);
            addresses[symbol] = memory.get_address(&emitted.id(named).into()) as usize;
        }
        code.sort_by_key(|code| addresses[code.symbol]);
        let has_thread_destructors = program
            .symbols(Role::Imported)
            .any(|(_, data)| THREAD_EXIT_HOOKS.contains(&&*data.name));
        // SAFETY: the tables are complete, and `drop` withdraws them before it frees them.
        unsafe { __register_frame(addresses[startup.unwind_tables] as *const u8) };
        let stack_maps = code.iter().flat_map(|code| {
            let start = addresses[code.symbol];
            code.stack_maps.iter().map(move |(end, roots)| (start + *end as usize, roots.clone()))
        });
        let jit = Self {
            stack_maps: Registration::new(stack_maps.collect()),
            module: program.module,
            code,
            addresses,
            startup,
            started: Once::new(),
            has_thread_destructors,
            memory: Mutex::new(Some(memory)),
            libraries,
        };
        if options.perf_map {
            jit.write_perf_map()?;
        }
        Ok(jit)
    }

    /// Whether threads may run this code as they end, even after the drop. It is then never freed, and
    /// whatever it uses has to stay too.
    pub fn outlives_drop(&self) -> bool {
        self.has_thread_destructors
    }

    fn exported(&self, name: &str) -> Option<Symbol> {
        let symbol = self.module.lookup(name)?;
        (self.module[symbol].linkage != Linkage::Internal && self.addresses[symbol] != 0)
            .then_some(symbol)
    }

    /// The address of a function, global or alias that is neither internal nor thread-local.
    pub fn lookup(&self, name: &str) -> Option<*const u8> {
        self.exported(name).map(|symbol| self.addresses[symbol] as *const u8)
    }

    /// The signature of a function that [`Self::lookup`] finds.
    pub fn signature(&self, name: &str) -> Option<&Signature> {
        let named = behind_alias(&self.module, self.exported(name)?);
        self.module.function(named).map(|function| &*function.signature)
    }

    /// Runs the constructors with this process's arguments, unless they have run.
    ///
    /// # Safety
    /// The module's constructors, and its destructors when it is dropped, are free of undefined behaviour.
    pub unsafe fn initialize(&self) {
        // SAFETY: the caller's promise.
        self.started.call_once(|| unsafe { exec::construct(self.addresses[self.startup.start]) });
    }

    /// # Safety
    /// The function takes and gives nothing, and is safe to run.
    unsafe fn call(&self, function: Symbol) {
        // SAFETY: the caller's promise.
        unsafe {
            std::mem::transmute::<usize, extern "C-unwind" fn()>(self.addresses[function])();
        }
    }

    fn write_perf_map(&self) -> Result<(), Error> {
        let line = |code: &Code| {
            let (start, name) = (self.addresses[code.symbol], &self.module[code.symbol].name);
            format!("{start:x} {:x} {name}\n", code.bytes.len())
        };
        let lines: String = self.code.iter().map(line).collect();
        let path = format!("/tmp/perf-{}.map", std::process::id());
        let file = std::fs::File::options().create(true).append(true).open(&path);
        file.and_then(|mut file| file.write_all(lines.as_bytes()))
            .map_err(|error| Error::new(format!("cannot write {path}: {error}")))
    }
}

impl Drop for Jit {
    fn drop(&mut self) {
        // SAFETY: the only handlers are those that code which the host has run asked for.
        unsafe { self.call(self.startup.finish) };
        let memory = self.memory.get_mut().unwrap_or_else(PoisonError::into_inner).take();
        let stack_maps = std::mem::take(&mut self.stack_maps);
        if self.has_thread_destructors {
            std::mem::forget((memory, stack_maps, std::mem::take(&mut self.libraries)));
        } else if let Some(memory) = memory {
            // Another JIT may get these addresses as soon as they are free.
            drop(stack_maps);
            // SAFETY: whoever calls an address from `lookup` has to be done before the drop.
            unsafe {
                __deregister_frame(self.addresses[self.startup.unwind_tables] as *const u8);
                memory.free_memory();
            }
        }
    }
}

/// The definitions that the libraries of a whole program have to see, which must therefore stay external.
pub fn symbols_to_keep(module: &Module, options: &Options) -> Result<HashSet<Name>, Error> {
    host_target(module, options)?;
    let libraries = Libraries::load(module, options)?;
    let shared =
        module.symbols().filter(|(_, data)| is_shared_data(data) && libraries.has_copy_of(data));
    let mut names: HashSet<Name> = shared.map(|(_, data)| data.name.clone()).collect();
    let wanted = dynamic_loader::references_to(module);
    names.extend(wanted.iter().map(|reference| module[reference.symbol].name.clone()));
    Ok(names)
}

fn behind_alias(module: &Module, symbol: Symbol) -> Symbol {
    if let Definition::Alias(named) = module[symbol].definition { named } else { symbol }
}

fn host_target(module: &Module, options: &Options) -> Result<Target, Error> {
    let (target, host) = (Target::choose(options.target, module)?, Target::host()?);
    if target != host {
        return Err(Error::with_help(
            format!("code for {target} cannot run on this machine, which is {host}"),
            "build an object or an executable instead",
        ));
    }
    Ok(target)
}

fn resolve_imports(
    program: &Program,
    libraries: &mut Libraries,
    builder: &mut JITBuilder,
) -> Result<(), Error> {
    let mut missing = Vec::new();
    for (symbol, data) in program.symbols(Role::Imported) {
        let found = match program.module.global(symbol) {
            Some(global) if global.thread_local => libraries.find_thread_local(&data.name),
            _ => libraries.find(&data.name).or((data.linkage == Linkage::Weak).then_some(0)),
        };
        match found {
            Some(address) => _ = builder.symbol(&*data.name, address as *const u8),
            None => missing.push(symbol),
        }
    }
    if missing.is_empty() {
        return Ok(());
    }
    // Unsupported input is imported as a declaration that no library defines. If that is what is missing, say
    // what is unsupported, and not that a symbol is unresolved.
    for (symbol, _) in program.symbols(Role::Defined) {
        if let Some(body) = program.module.body(symbol) {
            lower::refuse_unsupported(&program.module, symbol, body, &Cfg::new(body))?;
        }
    }
    Err(Error::Unresolved(program.describe_missing(missing.into_iter())))
}

fn resolve_routines(
    program: &Program,
    code: &[Code],
    libraries: &Libraries,
    builder: &mut JITBuilder,
) -> Result<(), Error> {
    let mut seen = HashSet::new();
    for (name, user) in emit::library_calls(program, code) {
        if seen.insert(name) {
            let place = (user, program.module[user].loc);
            let missing = || Error::Unresolved(vec![program.unresolved(name.into(), place)]);
            builder.symbol(name, libraries.find(name).ok_or_else(missing)? as *const u8);
        }
    }
    Ok(())
}
