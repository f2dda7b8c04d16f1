//! Verdicts must not depend on whether they are explained, nor on the order of the functions in the file.

use coro_ir::Module;
use coro_ir::text::{self, PrintOptions};
use coro_passes::remark::Remark;
use coro_passes::{Options, Pass};

use crate::Result;

/// Compiles the module both ways and compares the remarks in order, since their positions are the sites' ids.
pub fn verdicts_are_stable(module: &Module, passes: &[Pass], options: &Options) -> Result {
    let remarks = |source: &str, explain: bool| -> Result<Vec<Remark>> {
        let mut module = text::parse(source, "printed").map_err(|error| error.to_string())?;
        let options = Options { explain, verify: false, ..*options };
        let report = coro_passes::run_passes(&mut module, passes, &options, &mut |_, _| {});
        Ok(report.map_err(|error| error.to_string())?.remarks)
    };
    let all = |remarks: &[Remark]| -> Vec<String> {
        remarks
            .iter()
            .map(|it| format!("{} in {}: {:?}", it.coroutine, it.caller, it.verdict))
            .collect()
    };
    // Which context gets the blame for a heap frame, and for what reason, is a part of its explanation.
    let elided = |remarks: &[Remark]| {
        all(remarks)
            .into_iter()
            .enumerate()
            .filter(|(_, it)| it.contains("Elided"))
            .collect::<Vec<_>>()
    };
    let source = text::print(module, &PrintOptions::default());
    let explained = remarks(&source, true)?;
    let (unexplained, reversed) =
        (remarks(&source, false)?, remarks(&with_functions_reversed(&source), true)?);
    if elided(&explained) != elided(&unexplained) {
        return Err(format!(
            "the verdicts {:#?} become {:#?} without explanations",
            all(&explained),
            all(&unexplained)
        ));
    }
    if all(&explained) != all(&reversed) {
        return Err(format!(
            "the verdicts {:#?} become {:#?} with the functions reversed",
            all(&explained),
            all(&reversed)
        ));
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
