//! From the files on the command line to one module.

use std::path::{Path, PathBuf};

use super::clang::{Clang, ClangArgs, Detail};
use super::session::Session;
use super::text;
use crate::{Error, Host, Module, Options, Result};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Language {
    /// coroc's own IR
    Coro,
    /// Textual LLVM IR, before coroutines are split
    #[value(alias = "ir")]
    Llvm,
    /// C++, through clang
    #[value(alias = "c++")]
    Cpp,
}

impl Language {
    fn of_extension(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "coro" => Some(Self::Coro),
            "ll" => Some(Self::Llvm),
            "cpp" | "cc" | "cxx" | "c++" | "cp" | "ii" => Some(Self::Cpp),
            _ => None,
        }
    }

    /// Goes by the first line that only one of the languages could have.
    fn of_text(text: &str) -> Self {
        let tell = |line: &str| match line.split_whitespace().next()? {
            "define" | "source_filename" => Some(Self::Llvm),
            word if word.starts_with("#include") => Some(Self::Cpp),
            _ => None,
        };
        text.lines().find_map(tell).unwrap_or(Self::Coro)
    }
}

#[derive(clap::Args)]
pub struct InputArgs {
    /// `.coro`, `.ll` or `.cpp` files, linked into one module; `-` is standard input
    #[arg(required = true, value_name = "FILE", value_hint = clap::ValueHint::FilePath, help_heading = None)]
    pub files: Vec<PathBuf>,

    /// The language of every file [default: by its extension, else by its text]
    #[arg(long, short = 'x', help_heading = None)]
    language: Option<Language>,

    #[command(flatten)]
    clang: ClangArgs,
}

pub struct Input {
    pub module: Module,
    /// The compiler that the C++ files went through, if there were any.
    pub clang: Option<Clang>,
    /// The files, as a message lists them.
    names: String,
}

impl InputArgs {
    pub fn read(&self, session: &Session) -> Result<Input> {
        self.read_for(None, Detail::Lines, session)
    }

    /// `target` and `detail` are for clang.
    pub fn read_for(
        &self,
        target: Option<&str>,
        detail: Detail,
        session: &Session,
    ) -> Result<Input> {
        let (mut modules, mut names, mut clang) = (Vec::new(), Vec::new(), None);
        for path in &self.files {
            let name = if path == "-" { "<stdin>".into() } else { path.display().to_string() };
            let text = session.phase("read", || text::read(path, &name))?;
            let language = self.language.or_else(|| Language::of_extension(path));
            let language = language.unwrap_or_else(|| Language::of_text(&text));
            let can_be_read_again = path != "-" && path.is_file();
            if !can_be_read_again {
                session.sources.remember(&name, text.clone());
            }
            if language != Language::Cpp {
                text::refuse_undecoded(&text, &name)?;
            }
            modules.push(match language {
                Language::Coro => session.phase("parse", || Module::parse(&text, &name))?,
                Language::Llvm => session.phase("import", || Module::import_llvm(&text, &name))?,
                Language::Cpp => {
                    let clang = match &mut clang {
                        Some(clang) => clang,
                        None => clang.insert(Clang::find(&self.clang, target)?),
                    };
                    let piped = (!can_be_read_again).then_some(&*text);
                    let ir =
                        session.phase("clang", || clang.compile(path, piped, detail, session))?;
                    let ir_name = format!("<IR of {name}>");
                    let module = session.phase("import", || Module::import_llvm(&ir, &ir_name));
                    session.sources.remember(&ir_name, ir);
                    module?
                }
            });
            names.push(format!("`{name}`"));
        }
        let module = session.phase("link", || Module::link(modules))?;
        Ok(Input { module, clang, names: names.join(", ") })
    }
}

impl Input {
    /// Makes the module a whole program, which needs a `main`.
    pub fn make_program(
        &mut self,
        options: &Options,
        host: &Host,
        session: &Session,
    ) -> Result<()> {
        if !self.module.defines("main") {
            return Err(Error::new(format!("there is no `main` function in {}", self.names))
                .with_help(
                    "add the file that defines it; `coroc build` and `coroc explain` need none",
                ));
        }
        session.phase("link", || self.module.internalize_program(options, host))
    }
}
