//! Verdicts must not depend on whether they are explained, nor on the order of the functions in the file.

use coro_ir::Module;
use coro_ir::text::{self, PrintOptions};
use coro_passes::{Options, Pass};

use crate::Result;

/// Compiles the module both ways and compares the remarks in order, since their positions are the sites' ids.
pub fn verdicts_are_stable(module: &Module, passes: &[Pass], options: &Options) -> Result {
    let verdicts = |source: &str, explain: bool| -> Result<Vec<String>> {
        let mut module = text::parse(source, "printed").map_err(|error| error.to_string())?;
        let options = Options { explain, verify: false, ..*options };
        let report = coro_passes::run_passes(&mut module, passes, &options, &mut |_, _| {});
        let remarks = report.map_err(|error| error.to_string())?.remarks;
        Ok(remarks
            .iter()
            .map(|it| format!("{} in {}: {:?}", it.coroutine, it.caller, it.verdict))
            .collect())
    };
    let source = text::print(module, &PrintOptions::default());
    let explained = verdicts(&source, true)?;
    for (change, other) in [
        ("without explanations", verdicts(&source, false)?),
        ("with the functions reversed", verdicts(&with_functions_reversed(&source), true)?),
    ] {
        if other != explained {
            return Err(format!("the verdicts {explained:#?} become, {change}, {other:#?}"));
        }
    }
    Ok(())
}

/// The printer puts an empty line before and after each definition.
fn with_functions_reversed(source: &str) -> String {
    let (mut functions, others): (Vec<&str>, Vec<&str>) =
        source.split("\n\n").partition(|paragraph| paragraph.trim_end().ends_with("\n}"));
    functions.reverse();
    [others, functions].concat().join("\n\n")
}
