//! Keeps `docs/ir.md` in step with the code.

use coro_ir::runtime::RuntimeFunction;
use coro_ir::{Definition, Function, Intrinsic, Linkage, Module, Operand, limits};

use crate::{assert_round_trips, printed, read, valid};

fn reference() -> String {
    read("../docs/ir.md")
}

fn operands(list: &[Operand]) -> String {
    let word = |operand: &Operand| match operand {
        Operand::Is(ty) => ty.to_string(),
        other => format!("{other:?}").replace("Maybe", "maybe-").to_lowercase(),
    };
    list.iter().map(word).collect::<Vec<_>>().join(", ")
}

#[test]
fn the_table_of_intrinsics_is_the_codes() {
    let reference = reference();
    let mut missing = Vec::new();
    for intrinsic in Intrinsic::ALL {
        let (info, mut module) = (intrinsic.info(), Module::default());
        let function = Function { effects: info.effects, ..Function::default() };
        module.add("f", Linkage::External, Definition::Function(function));
        let effects = printed(&module).replace("fn @f()", "");
        let (params, results) = (operands(info.params), operands(info.results));
        let row = format!("| `{intrinsic}` | {params} | {results} | {} |", effects.trim());
        if !reference.contains(&row) {
            missing.push(row);
        }
    }
    assert!(missing.is_empty(), "docs/ir.md lacks these rows:\n{}", missing.join("\n"));
    let (_, section) = reference.split_once("\n## Intrinsics").unwrap();
    let (section, _) = section.split_once("\n## ").unwrap();
    assert_eq!(section.matches("\n| `").count(), Intrinsic::ALL.len());
}

#[test]
fn the_runtimes_functions_and_the_limits_are_listed() {
    let reference = reference();
    for function in RuntimeFunction::ALL {
        assert!(reference.contains(&format!("`@{function}")), "{function}");
    }
    for (what, limit) in [
        ("An input file", limits::TEXT_SIZE as u64),
        ("A slot, a frame or a `byval` argument", limits::SLOT_SIZE),
        ("A global", limits::GLOBAL_SIZE),
        ("All that a file's globals spell out", limits::INITIALIZED_SIZE),
    ] {
        assert!(reference.contains(&format!("| {what} | {} MiB |", limit >> 20)), "{what}");
    }
    assert!(reference.contains(&format!("| An alignment | {} KiB |", limits::ALIGN >> 10)));
    assert!(reference.contains(&format!("without names | {} |", limits::UNNAMED_RESULTS)));
}

#[test]
fn its_samples_are_valid() {
    let reference = reference();
    let samples: Vec<&str> = reference.split("```coro\n").skip(1).collect();
    assert!(!samples.is_empty());
    for sample in samples {
        assert_round_trips(&valid(sample.split_once("```").unwrap().0));
    }
}
