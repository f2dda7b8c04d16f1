//! The linker driver: makes an executable by running the system's C++ compiler on the module's object.
//!
//! That compiler knows the target's start files and libraries. The runtime is linked too if the program imports
//! from it, and the linker's complaints about undefined symbols become errors at their first use in the source.

use std::path::{Path, PathBuf};
use std::process::Command;

use coro_ir::{Module, Name};

use crate::object::{prepare, runtime_library, write_object};
use crate::program::{self, Program, Role};
use crate::{Error, Options, Target, Unresolved, c_library};

/// The bytes of a linked program.
pub fn executable(module: Module, options: &Options) -> Result<Vec<u8>, Error> {
    let target = Target::choose(options.target, &module)?;
    let program = prepare(module, options)?;
    let main = program.module.lookup("main").filter(|&main| program.roles[main] == Role::Defined);
    if main.is_none() && options.linker_arguments.is_empty() {
        return Err(Error::no_main());
    }
    let folder = tempfile::tempdir().map_err(no_folder)?;
    let save = |name: &str, bytes: Vec<u8>| {
        let path = folder.path().join(name);
        std::fs::write(&path, bytes).map(|()| path).map_err(no_folder)
    };
    let mut inputs = vec![save("program.o", write_object(&program, options)?)?];
    if program.symbols(Role::Imported).any(|(_, data)| data.name.starts_with("coro_")) {
        let options = Options { target: Some(target), ..options.clone() };
        inputs.push(save("libcoro_runtime.a", runtime_library(&options)?)?);
    }
    let output = folder.path().join("program");
    run_linker(&program, link_command(&program, target, options, &inputs, &output))?;
    std::fs::read(output).map_err(no_folder)
}

fn no_folder(error: std::io::Error) -> Error {
    Error::new(format!("cannot use a temporary folder: {error}"))
}

/// Whether the first of the program's libraries that defines this name is one of its own, and not the C library.
///
/// The linker is asked, since it alone knows where the libraries are, and it can read another target's. A library
/// defines the name if a reference to it links against nothing else.
pub(crate) fn is_in_own_library(
    name: &str,
    target: Target,
    options: &Options,
) -> Result<bool, Error> {
    if options.libraries.is_empty() {
        return Ok(false);
    }
    let source = format!("fn @{name}()\nglobal @coroc.reference = @{name}");
    let reference = super::object(
        coro_ir::text::parse(&source, "reference.coro")?,
        &Options { target: Some(target), ..options.clone() },
    )?;
    let folder = tempfile::tempdir().map_err(no_folder)?;
    let input = folder.path().join("reference.o");
    std::fs::write(&input, reference).map_err(no_folder)?;
    let defines = |library: &&String| {
        let mut command = driver(target, options);
        command.args(["-shared", "-nostdlib", "-Wl,-z,defs"]).arg(&input);
        for path in &options.library_paths {
            command.arg("-L").arg(path);
        }
        command.arg(library_argument(library)).arg("-o").arg(folder.path().join("reference.so"));
        command.output().is_ok_and(|done| done.status.success())
    };
    let first = options.libraries.iter().find(defines);
    Ok(first.is_some_and(|library| !c_library::PARTS.contains(&library.as_str())))
}

fn driver(target: Target, options: &Options) -> Command {
    let usual = if Target::host() == Ok(target) { "c++" } else { target.machine().cross_linker };
    Command::new(options.linker.as_deref().unwrap_or(usual.as_ref()))
}

fn library_argument(name: &str) -> String {
    if name.contains('/') { name.to_owned() } else { format!("-l{name}") }
}

fn link_command(
    program: &Program,
    target: Target,
    options: &Options,
    inputs: &[PathBuf],
    output: &Path,
) -> Command {
    let mut command = driver(target, options);
    command.args(inputs).args(&options.linker_arguments).arg("-o").arg(output).arg("-pthread");
    // The program finds its libraries where the linker did.
    let cxx_folder = options.cxx_library.as_deref().and_then(Path::parent);
    for folder in options.library_paths.iter().map(PathBuf::as_path).chain(cxx_folder) {
        let folder = std::path::absolute(folder).unwrap_or_else(|_| folder.to_owned());
        command.arg("-L").arg(&folder).args(["-Xlinker", "-rpath", "-Xlinker"]).arg(&folder);
    }
    command.args(options.libraries.iter().map(|name| library_argument(name)));
    match &options.cxx_library {
        Some(path) => _ = command.arg(path),
        None if program::uses_libcxx(&program.module) => _ = command.arg("-lc++"),
        None => {}
    }
    command.args(["-Wl,--as-needed", "-latomic", "-Wl,--no-demangle"]).env("LC_ALL", "C");
    command
}

fn run_linker(program: &Program, mut command: Command) -> Result<(), Error> {
    let driver = command.get_program().display().to_string();
    let done = command.output().map_err(|error| {
        let help = "install the target's C++ compiler, or build an object and link it yourself";
        Error::with_help(format!("cannot run the linker `{driver}`: {error}"), help)
    })?;
    if done.status.success() {
        return Ok(());
    }
    let complaint = String::from_utf8_lossy(&done.stderr);
    let is_missing = |name: &Name| {
        complaint.contains(&format!("undefined reference to `{name}'"))
            || complaint.contains(&format!("undefined symbol: {name}\n"))
            || complaint.contains(&format!("undefined protected symbol: {name}\n"))
    };
    let missing = program.symbols(Role::Imported).filter(|(_, data)| is_missing(&data.name));
    let missing: Vec<Unresolved> = program.describe_missing(missing.map(|(symbol, _)| symbol));
    if missing.is_empty() {
        return Err(Error::new(format!("`{driver}` failed to link: {}", complaint.trim_end())));
    }
    Err(Error::Unresolved(missing))
}
