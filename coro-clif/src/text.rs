//! Reads `.clif` files.

use coro_ir::{Loc, Module, SourceError};
use cranelift_codegen::ir::{self, ExternalName, KnownSymbol, UserFuncName};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::settings::{self, Flags};
use cranelift_reader::{Details, ParseOptions, parse_test};

use crate::{Environment, External, Role, Unit, import};

/// Reads files, each given as its name and text, into one module. The lines that configure Cranelift's own tests are
/// skipped. A signature that states no convention has C's.
pub fn read(files: &[(&str, &str)]) -> Result<Module, SourceError> {
    let (mut functions, mut places) = (Vec::new(), Vec::new());
    let texts: Vec<String> = files.iter().map(|(_, text)| without_test_settings(text)).collect();
    for (&(file, _), text) in files.iter().zip(&texts) {
        check_numbers(file, text)?;
        let options =
            ParseOptions { default_calling_convention: CallConv::SystemV, ..Default::default() };
        let parsed = parse_test(text, options).map_err(|error| SourceError {
            file: Some(file.into()),
            line: error.location.line_number as u32,
            ..SourceError::new(error.message)
        })?;
        let indents: Vec<u32> =
            text.lines().map(|line| (line.len() - line.trim_start().len()) as u32).collect();
        let indents = std::rc::Rc::<[u32]>::from(indents);
        for (function, details) in parsed.functions {
            functions.push(function);
            places.push(Place { file, indents: indents.clone(), details });
        }
    }
    let unit = |function| Unit { name: name_of(function), function, role: Role::Definition };
    let units: Vec<Unit> = functions.iter().map(unit).collect();
    let flags = Flags::new(settings::builder());
    let module = import(&units, (&flags).into(), &mut Files(places))?.module;
    check_main(&module, &units)?;
    Ok(module)
}

/// Empties the lines that configure Cranelift's tests. The reader would refuse a setting or target that it does not know.
fn without_test_settings(text: &str) -> String {
    let mut is_header = true;
    let lines = text.lines().map(|line| {
        let word = line.split_whitespace().next().unwrap_or_default();
        is_header &= word != "function";
        if is_header && ["test", "set", "target", "feature"].contains(&word) { "" } else { line }
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// cranelift-reader makes every entity up to the highest that it meets, so one wrong digit could take all the memory.
fn check_numbers(file: &str, text: &str) -> Result<(), SourceError> {
    const ENTITIES: [&str; 8] = ["v", "ss", "dss", "dt", "gv", "fn", "sig", "userextname"];
    // No text defines more entities than it has bytes. The rest allows for an excerpt of a larger function.
    let limit = text.len() + (1 << 20);
    let is_too_high = |word: &&str| {
        let (entity, number) =
            word.split_at(word.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        ENTITIES.contains(&entity) && number.parse::<usize>().is_ok_and(|number| number > limit)
    };
    for (line, number) in text.lines().zip(1..) {
        let code = line.split(';').next().unwrap_or_default();
        let mut words = code.split(|c: char| !c.is_ascii_alphanumeric() && !"%_".contains(c));
        if let Some(word) = words.find(is_too_high) {
            let error = SourceError::new(format!("`{word}` is numbered too high"));
            return Err(SourceError { file: Some(file.into()), line: number, ..error });
        }
    }
    Ok(())
}

/// The start-up code calls `main` as C does.
fn check_main(module: &Module, units: &[Unit]) -> Result<(), SourceError> {
    let Some(main) = units.iter().find(|unit| unit.name == "main") else { return Ok(()) };
    let convention = main.function.signature.call_conv;
    if matches!(convention, CallConv::SystemV | CallConv::Fast) {
        return Ok(());
    }
    let loc = module.lookup("main").map(|main| module[main].loc).unwrap_or_default();
    Err(module.error_at(loc, format!("`%main` has to be `system_v`, not `{convention}`")))
}

fn name_of(function: &ir::Function) -> String {
    match &function.name {
        UserFuncName::Testcase(name) => String::from_utf8_lossy(name.raw()).into_owned(),
        UserFuncName::User(name) => name.to_string(),
    }
}

struct Place<'a> {
    file: &'a str,
    /// For each line of the file. The reader gives no columns.
    indents: std::rc::Rc<[u32]>,
    details: Details<'a>,
}

struct Files<'a>(Vec<Place<'a>>);

impl Environment for Files<'_> {
    fn name(&self, external: &External) -> Result<String, String> {
        match external {
            External::User(name) => Ok(name.to_string()),
            External::Other(ExternalName::TestCase(name)) => {
                Ok(String::from_utf8_lossy(name.raw()).into_owned())
            }
            External::Other(ExternalName::LibCall(call)) => {
                Ok(cranelift_module::default_libcall_names()(*call))
            }
            External::Other(ExternalName::KnownSymbol(KnownSymbol::ElfGlobalOffsetTable)) => {
                Ok("_GLOBAL_OFFSET_TABLE_".into())
            }
            External::Other(name) => Err(format!("`{}` is not supported", name.display(None))),
        }
    }

    fn can_rethrow(&self) -> bool {
        false
    }

    fn place(&mut self, module: &mut Module, unit: usize, inst: Option<ir::Inst>) -> Loc {
        let Place { file, indents, details } = &self.0[unit];
        let location = inst.and_then(|inst| details.map.location(inst.into()));
        let line = location.unwrap_or(details.location).line_number;
        let indent = line.checked_sub(1).and_then(|index| indents.get(index)).copied();
        Loc::new(module.add_file(file), line as u32, indent.unwrap_or(0) + 1)
    }
}
