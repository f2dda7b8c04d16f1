//! The lowered functions as text.

use std::fmt::Write;

use coro_ir::{Module, Symbol};

use crate::compile::{Worker, entry_code, for_each_function};
use crate::lower::{self, Legend};
use crate::program::{Program, Referent};
use crate::{Error, Options, object};

/// The Cranelift IR of each function that an object would hold, after Cranelift's optimiser.
pub fn clif(module: Module, options: &Options) -> Result<String, Error> {
    list(module, options, |program, symbol, worker, legend| {
        worker.run(program, symbol)?;
        let function = &mut worker.context.func;
        function.stencil.srclocs.clear();
        let text = function.display().to_string();
        let (_, after_name) = text.split_once('(').expect("a function has a signature");
        let names = |index: usize| format!("%{}", name(program, legend.referents[index]));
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
        let listing = compiled.vcode.unwrap_or_default();
        for line in listing.lines().filter(|line| !line.trim_start().starts_with("unwind ")) {
            let names = |index: usize| name(program, legend.referents[index]);
            let line = replace_numbered(line, "User(userextname", ")", names);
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

pub(crate) fn name(program: &Program, referent: Referent) -> String {
    match referent {
        Referent::Symbol(symbol) => program.module[symbol].name.to_string(),
        Referent::TailEntry(symbol) => {
            format!("{}+{}", program.module[symbol].name, program.machine.tail_entry.len())
        }
        Referent::Library(name) => name.to_owned(),
        Referent::Stub(stub) => {
            let words = format!("{stub:?}").to_lowercase();
            let words = words.split(|letter: char| !letter.is_alphanumeric());
            words.filter(|word| !word.is_empty()).fold("coroc".into(), |all, word| all + "." + word)
        }
    }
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
