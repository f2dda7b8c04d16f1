//! The lowered functions as text.

use std::fmt::Write;

use coro_ir::{Module, Symbol};
use cranelift_codegen::binemit::Reloc;

use crate::compile::{Worker, entry_code, for_each_function, referent};
use crate::lower::{self, Legend};
use crate::program::Program;
use crate::{Error, Options, object};

/// The Cranelift IR of each function that an object would hold, after Cranelift's optimiser.
pub fn clif(module: Module, options: &Options) -> Result<String, Error> {
    list(module, options, |program, symbol, worker, legend| {
        worker.run(program, symbol)?;
        let function = &mut worker.context.func;
        function.stencil.srclocs.clear();
        let text = function.display().to_string();
        let (_, after_name) = text.split_once('(').expect("a function has a signature");
        let names = |index: usize| format!("%{}", program.name(legend.referents[index]));
        let body = replace_numbered(after_name, "u0:", "", names);
        let body = replace_numbered(&body, "userextname", "", names);
        Ok(format!("function %{}({body}", program.module[symbol].name))
    })
}

/// The machine instructions of each function that an object would hold, in Cranelift's notation.
pub fn assembly(module: Module, options: &Options) -> Result<String, Error> {
    list(module, options, |program, symbol, worker, legend| {
        worker.context.set_disasm(true);
        let compiled = worker.run(program, symbol)?;
        let mut text = format!("{}:\n", program.module[symbol].name);
        for word in entry_code(program, symbol).as_chunks().0 {
            let _ =
                writeln!(text, "  .inst {:#010x} // the entry for C", u32::from_le_bytes(*word));
        }
        // For AArch64 Cranelift leaves the callee out of a call. The relocations have them, in the same order.
        let calls = compiled.buffer.relocs().iter().filter(|reloc| reloc.kind == Reloc::Arm64Call);
        let mut callees = calls.map(|reloc| referent(&worker.context.func, legend, reloc));
        let listing = compiled.vcode.as_deref().unwrap_or_default();
        for line in listing.lines().filter(|line| !line.trim_start().starts_with("unwind ")) {
            let names = |index: usize| program.name(legend.referents[index]);
            let is_call = line.starts_with("  bl 0") || line.starts_with("  return_call ");
            let line = match is_call.then(|| callees.next()).flatten() {
                Some(callee) => line.replacen("bl 0", &format!("bl {}", program.name(callee)), 1),
                None => line.to_owned(),
            };
            let line = replace_numbered(&line, "User(userextname", ")", names);
            let _ = writeln!(text, "{}", replace_numbered(&line, "userextname", "", names));
        }
        Ok(text)
    })
}

fn list(
    module: Module,
    options: &Options,
    show: impl Fn(&Program, Symbol, &mut Worker, &Legend) -> Result<String, coro_ir::SourceError> + Sync,
) -> Result<String, Error> {
    let program = object::prepare(module, options)?;
    let functions = for_each_function(&program, options, |symbol, worker| {
        let legend = lower::lower(&program, symbol, &mut worker.context.func)?;
        show(&program, symbol, worker, &legend)
    })?;
    Ok(functions.join("\n"))
}

/// Replaces each number that stands between `prefix` and `suffix`, along with them.
fn replace_numbered(
    text: &str,
    prefix: &str,
    suffix: &str,
    replacement: impl Fn(usize) -> String,
) -> String {
    let mut pieces = text.split(prefix);
    let mut replaced = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let rest = piece.trim_start_matches(|letter: char| letter.is_ascii_digit());
        match (piece[..piece.len() - rest.len()].parse(), rest.strip_prefix(suffix)) {
            (Ok(number), Some(rest)) => replaced.extend([&replacement(number), rest]),
            _ => replaced.extend([prefix, piece]),
        }
    }
    replaced
}
