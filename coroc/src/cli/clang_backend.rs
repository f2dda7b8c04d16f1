//! `coroc build --backend clang`: clang links the sources into one module, coroc edits that, and clang compiles it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::clang::Clang;
use super::input::InputArgs;
use super::render::Kind;
use super::session::Session;
use super::{lower, system};
use crate::{Error, Host, Module, Options, Result};

const LINKED: &str = "<IR of the linked files>";
const UNSPLIT: [&str; 3] = ["-Xclang", "-disable-llvm-passes", "-emit-llvm"];

pub enum Product {
    Ir,
    Assembly,
    Object,
    Executable {
        /// Links in the place of clang.
        driver: Option<PathBuf>,
        /// The linker's other inputs and flags.
        more: Vec<OsString>,
        is_whole_program: bool,
    },
}

struct Build<'a> {
    clang: &'a Clang,
    options: &'a Options,
    session: &'a Session,
    folder: &'a Path,
}

pub fn build(
    clang: &Clang,
    input: &InputArgs,
    product: &Product,
    options: &Options,
    session: &Session,
) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir().map_err(no_folder)?;
    let build = Build { clang, options, session, folder: folder.path() };
    let is_whole_program = matches!(product, Product::Executable { is_whole_program: true, .. });
    let ir = build.elide(build.link_sources(input)?, is_whole_program)?;
    let (edited, object) = (folder.path().join("edited.ll"), folder.path().join("program.o"));
    let mut compile = build.command();
    match product {
        Product::Ir => return Ok(ir.into_bytes()),
        Product::Assembly => compile.arg("-S"),
        Product::Object | Product::Executable { .. } => compile.arg("-c"),
    };
    std::fs::write(&edited, ir).map_err(no_folder)?;
    // On standard input the module's name is the same in each build.
    compile.args(["-x", "ir", "-"]).stdin(std::fs::File::open(edited).map_err(no_folder)?);
    let bytes = build.run(&mut compile, &object, "compile the linked files")?;
    let Product::Executable { driver, more, .. } = product else { return Ok(bytes) };
    let mut link = driver.as_ref().map_or_else(|| build.command(), Command::new);
    link.arg(object).args(more).args(["-pthread", "-Wl,--as-needed", "-latomic"]);
    build.run(&mut link, &folder.path().join("program"), "link")
}

fn no_folder(error: std::io::Error) -> Error {
    Error::new(format!("cannot use a temporary folder: {}", system::cause(&error)))
}

impl Build<'_> {
    fn command(&self) -> Command {
        let level = if self.options.optimize { "-O2" } else { "-O0" };
        let mut command = self.clang.with_flags(&[level, "-fPIC", "-Qunused-arguments"]);
        command.args(self.session.colors_stderr().then_some("-fcolor-diagnostics"));
        command
    }

    /// Gives what the command writes to `output`.
    fn run(&self, command: &mut Command, output: &Path, task: &str) -> Result<Vec<u8>> {
        let program = command.get_program().display().to_string();
        let done = self.session.phase("clang", || command.arg("-o").arg(output).output());
        let done = done.map_err(|error| {
            Error::new(format!("cannot run `{program}`: {}", system::cause(&error)))
        })?;
        self.session.eprint_bytes(&done.stderr);
        if !done.status.success() {
            return Err(Error::new(format!("`{program}` could not {task}")));
        }
        std::fs::read(output).map_err(no_folder)
    }

    /// The IR of all files as one module, as clang prints it.
    fn link_sources(&self, input: &InputArgs) -> Result<String> {
        let mut parts = Vec::new();
        for (number, path) in input.files.iter().enumerate() {
            let (mut front, part) = (self.command(), self.folder.join(format!("{number}.bc")));
            // Asking for remarks puts source lines into the IR, but none into the object.
            front.args(UNSPLIT).args(["-Rpass=^$", "-c", "-x", input.language_for_clang(path)?]);
            front.arg(if path == "-" { path.clone() } else { Path::new(".").join(path) });
            self.run(
                front.stdin(Stdio::inherit()),
                &part,
                &format!("compile `{}`", path.display()),
            )?;
            parts.push(part);
        }
        let mut link = self.command();
        link.args(UNSPLIT).args(["-S", "-x", "ir", "-"]);
        link.stdin(std::fs::File::open(&parts[0]).map_err(no_folder)?);
        for part in &parts[1..] {
            link.args(["-Xclang", "-mlink-bitcode-file", "-Xclang"]).arg(part);
        }
        let text = self.run(&mut link, &self.folder.join("linked.ll"), "link the files' IR")?;
        Ok(String::from_utf8_lossy(&text).into_owned())
    }

    fn elide(&self, ir: String, is_whole_program: bool) -> Result<String> {
        let (options, session) = (self.options, self.session);
        session.sources.add(LINKED, Kind::Ir, Some(ir.clone()));
        let mut module = session.phase("import", || Module::import_for_editing(&ir, LINKED))?;
        if options.require_elision.is_some() {
            lower::require_unsplit(&module)?;
        }
        if is_whole_program {
            module.internalize_program(options, &Host::new())?;
        }
        let done = session.passes(|| module.hand_back(&ir, options), |done| &done.report.times)?;
        done.report.check_requirement(options)?;
        let pattern = options.require_elision.as_deref();
        lower::require_match("--require-elision=", pattern, &done.report.remarks)?;
        Ok(done.edited.unwrap_or(ir))
    }
}
