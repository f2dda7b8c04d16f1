//! Has clang write the unsplit IR of one file of a project, with that file's own flags.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::command::CompileCommand;
use super::database::{Entry, real_path};
use crate::cli::clang::{self, Clang, ClangArgs, Detail, OLD_STANDARDS};
use crate::{Error, Result};

/// One file, and how to get its IR.
pub struct Unit {
    pub name: String,
    file: PathBuf,
    directory: PathBuf,
    clang: PathBuf,
    flags: Vec<OsString>,
    language: String,
    /// The build's compiler, if `clang` stands in for it.
    pub replaced_compiler: Option<String>,
    /// Whether the build optimises the file. It is analysed as optimised in any case.
    pub is_optimised: bool,
}

/// Chooses the clang for each compiler of a build.
pub struct Compilers<'a> {
    args: &'a ClangArgs,
    is_clang: HashMap<PathBuf, bool>,
    stand_in: Option<PathBuf>,
}

impl<'a> Compilers<'a> {
    pub fn new(args: &'a ClangArgs) -> Self {
        Self { args, is_clang: HashMap::new(), stand_in: None }
    }

    pub fn unit(&mut self, entry: &Entry, command: CompileCommand) -> Result<Unit> {
        let CompileCommand { compiler, flags, language } = command;
        let own = match compiler.contains('/') {
            true => entry.directory.join(&compiler),
            false => PathBuf::from(&compiler),
        };
        let keeps_own = !self.args.names_clang()
            && *self.is_clang.entry(own.clone()).or_insert_with(|| clang::is_usable(&own));
        let (clang, flags) =
            if keeps_own { (own, flags) } else { (self.stand_in()?, translated(&compiler, flags)) };
        let mut flags: Vec<OsString> = flags.into_iter().map(OsString::from).collect();
        flags.extend(self.args.extra_flags(&real_path(".".as_ref())));
        let mut levels = flags.iter().filter_map(|flag| flag.to_str()?.strip_prefix("-O"));
        let is_optimised = levels.next_back().is_some_and(|level| level != "0");
        // Without optimisation clang leaves out lifetime markers and inline definitions.
        flags.extend((!is_optimised).then(|| "-O2".into()));
        Ok(Unit {
            name: entry.name(),
            file: entry.file.clone(),
            directory: entry.directory.clone(),
            clang,
            flags,
            language,
            replaced_compiler: (!keeps_own).then_some(compiler),
            is_optimised,
        })
    }

    fn stand_in(&mut self) -> Result<PathBuf> {
        let program = match self.stand_in.take() {
            Some(program) => program,
            None => Clang::program(self.args)?,
        };
        // The command runs in another folder.
        let is_path = program.components().count() > 1;
        let absolute = std::path::absolute(&program).ok().filter(|_| is_path);
        Ok(self.stand_in.insert(absolute.unwrap_or(program)).clone())
    }
}

/// Says in clang's way what GCC takes from its own name and from `-fcoroutines`.
fn translated(compiler: &str, mut flags: Vec<String>) -> Vec<String> {
    let name = compiler.rsplit('/').next().unwrap_or(compiler);
    let prefix = ["-g++", "-gcc", "-c++", "-clang"].iter().find_map(|it| name.split_once(it));
    if let Some((triple, _)) = prefix.filter(|(triple, _)| triple.contains("-linux")) {
        flags.insert(0, format!("--target={triple}"));
    }
    let standard = flags.iter().rev().find_map(|flag| flag.strip_prefix("-std=")?.split_once("++"));
    let (dialect, year) = standard.unwrap_or(("gnu", "17"));
    if OLD_STANDARDS.contains(&year) && flags.iter().any(|flag| flag == "-fcoroutines") {
        flags.push(format!("-std={dialect}++20"));
    }
    flags.retain(|flag| flag != "-fcoroutines");
    // Some of clang's warnings are errors by default, which `-w` leaves alone.
    flags.push("-Wno-everything".into());
    flags
}

impl Unit {
    /// The file's IR. If clang fails, what it said is in `messages`.
    pub fn ir(&self, detail: Detail, colored: bool, messages: &mut String) -> Result<String> {
        for (path, what) in [(&self.directory, "folder"), (&self.file, "file")] {
            if !path.exists() {
                return Err(Error::new(format!("there is no {what} `{}`", path.display()))
                    .with_help("run the build if it generates this, or else configure it again"));
            }
        }
        let mut flags = self.flags.clone();
        loop {
            let mut command = std::process::Command::new(&self.clang);
            command.current_dir(&self.directory).args(&flags).args(clang::unsplit_ir_flags(detail));
            command.arg(if colored { "-fcolor-diagnostics" } else { "-fno-color-diagnostics" });
            command
                .args(["-fno-crash-diagnostics", "-o", "-", "-x", &self.language])
                .arg(&self.file);
            let output = clang::output_of(&mut command)?;
            if output.status.success() {
                return Ok(clang::into_text(output.stdout));
            }
            let said = clang::into_text(output.stderr);
            // No list of another compiler's flags would stay complete, so clang is left to name those it lacks.
            let count = flags.len();
            if self.replaced_compiler.is_some() {
                flags.retain(|flag| !flag.to_str().is_some_and(|flag| is_refused(flag, &said)));
            }
            if flags.len() == count {
                *messages = said;
                let clang = self.clang.file_name().map_or(&*self.clang, Path::new).display();
                return Err(Error::new(format!("`{clang}` could not compile it")));
            }
        }
    }
}

/// Whether clang's driver said that it does not know the flag, or this value of it.
fn is_refused(flag: &str, messages: &str) -> bool {
    let mut refusals = vec![
        format!("unknown argument: '{flag}'"),
        format!("unknown argument '{flag}'"),
        format!("unsupported option '{flag}'"),
    ];
    if let Some((name, value)) = flag.split_once('=') {
        refusals.push(format!("unsupported option '{name}='"));
        for value in value.split(',') {
            refusals.push(format!("unsupported argument '{value}' to option '{name}='"));
        }
    }
    refusals.iter().any(|refusal| messages.contains(refusal))
}
