//! Defines a module's functions and globals into the user's own Cranelift module.

use coro_ir::{Definition, Module};
use cranelift_module::FuncId;

use crate::emit::{Emitter, Sharing};
use crate::program::{self, Program, Role};
use crate::startup::{Caller, Startup};
use crate::{Error, Options, Target, compile, declarations, target};

/// Two C functions that take and give nothing.
#[derive(Clone, Copy, Debug)]
pub struct Defined {
    /// Registers the unwind tables and runs the constructors. Call it once, before the other functions.
    pub start: FuncId,
    /// Runs the exit handlers and the destructors, and withdraws the unwind tables. If `start` was called,
    /// call this before the code is freed.
    pub finish: FuncId,
}

/// Symbols that are not internal keep their names in `into`, and declarations refer to its symbols by name.
pub fn define(
    mut module: Module,
    options: &Options,
    into: &mut dyn cranelift_module::Module,
) -> Result<Defined, Error> {
    let theirs = into.isa();
    let target = Target::from_triple(&theirs.triple().to_string())?;
    Target::choose(Some(target), &module)?;
    let isa = target::with_our_settings(theirs, options)?;
    program::settle_copies(&mut module, program::is_left_to_linker);
    let own_count = module.symbol_count();
    let startup = Startup::add(&mut module, Caller::User);
    let program = Program::new(module, target, isa, &startup.roots());
    refuse_what_needs_a_linker(&program)?;
    declarations::check(&program, own_count, into)?;
    let code = compile::compile(&program, options)?;
    if let Some(code) = code.iter().find(|code| !code.stack_maps.is_empty()) {
        let data = &program.module[code.symbol];
        let message = format!(
            "`{}` has stack maps, which a Cranelift module cannot take with machine code",
            data.name
        );
        let help = "use coroc's JIT or an object, or mark the coroutines in Cranelift's IR";
        return Err(program.module.error_at(data.loc, message).with_help(help).into());
    }
    let mut emitter =
        Emitter::emit(&program, &code, Some(startup.unwind_tables), into, Sharing::WithUser)?;
    emitter.define_unwind_tables(startup.unwind_tables, &code)?;
    let emitted = emitter.emitted;
    Ok(Defined { start: emitted.function(startup.start), finish: emitted.function(startup.finish) })
}

fn refuse_what_needs_a_linker(program: &Program) -> Result<(), Error> {
    for (symbol, data) in program.module.symbols() {
        let what = match (&data.definition, program.roles[symbol]) {
            (Definition::Alias(_), Role::Defined) if !data.linkage.is_discardable() => "the alias",
            (Definition::Global(global), Role::Imported)
                if global.thread_local && !program.is_pic() =>
            {
                "the imported thread-local"
            }
            _ => continue,
        };
        let message = format!("this Cranelift module cannot hold {what} `{}`", data.name);
        return Err(program.module.error_at(data.loc, message).into());
    }
    Ok(())
}
