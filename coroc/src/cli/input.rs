//! From the files on the command line to one module.

use std::path::{Path, PathBuf};

use super::clang::{Clang, ClangArgs, Detail, STDIN};
use super::render::Kind;
use super::session::Session;
use super::text::{self, Contents};
use crate::{Error, Host, Module, Options, Result};

const GUESSED: &str = "this was read as `.coro`; `-x` names a file's language, and a program's arguments go after `--`";
const STRAY_WORD: &str =
    "a program's arguments go after `--`, and the pattern of `--require-elision` after `=`";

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
    /// Cranelift's IR, with calls that mark the coroutines
    Clif,
}

impl Language {
    fn of_extension(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "coro" => Some(Self::Coro),
            "clif" => Some(Self::Clif),
            "ll" => Some(Self::Llvm),
            "cpp" | "cc" | "cxx" | "c++" | "cp" | "ii" => Some(Self::Cpp),
            _ => None,
        }
    }

    /// Guesses the language from the first line that only LLVM IR, CLIF or C++ could have. `.coro` is tried last, because
    /// a comment in those languages may look like it.
    fn of_text(text: &str) -> Option<Self> {
        let tell = |line: &str| match line.split_whitespace().next()? {
            "define" | "source_filename" => Some(Self::Llvm),
            "function" => Some(Self::Clif),
            word if word.starts_with("#include") => Some(Self::Cpp),
            _ => None,
        };
        let is_coro = || ["fn @", "coro @"].iter().any(|start| text.contains(start));
        text.lines().find_map(tell).or_else(|| is_coro().then_some(Self::Coro))
    }
}

#[derive(clap::Args)]
pub struct InputArgs {
    /// `.coro`, `.clif`, `.ll` or `.cpp` files, linked into one module; `-` is standard input
    #[arg(required = true, value_name = "FILE", value_hint = clap::ValueHint::FilePath, help_heading = None)]
    pub files: Vec<PathBuf>,

    /// The language of every file [default: by its extension, else by its text]
    #[arg(long, short = 'x', help_heading = None)]
    language: Option<Language>,

    #[command(flatten)]
    pub clang: ClangArgs,
}

pub struct Input {
    pub module: Module,
    /// The compiler that the C++ files went through, if there were any.
    pub clang: Option<Clang>,
    /// The files, as a message lists them.
    names: String,
}

impl InputArgs {
    pub fn clang(&self, target: Option<&str>) -> Result<Clang> {
        Clang::find(&self.clang, target)
    }

    /// What clang's `-x` calls a file's language, if clang can read it.
    pub fn language_for_clang(&self, path: &Path) -> Result<&'static str> {
        match self.language.or_else(|| Language::of_extension(path)) {
            Some(Language::Cpp) => Ok("c++"),
            Some(Language::Llvm) => Ok("ir"),
            _ => Err(Error::new(format!("`--backend clang` cannot compile `{}`", name_of(path)))
                .with_help("it takes C++ and LLVM IR, by their extensions or by `-x`")),
        }
    }

    /// Reads the files for their code, and warns of what that code will not do.
    pub fn read(&self, target: Option<&str>, session: &Session) -> Result<Input> {
        let input = self.read_for(target, Detail::Lines, session)?;
        for warning in input.module.warnings() {
            session.warn(warning);
        }
        Ok(input)
    }

    /// `target` and `detail` are for clang.
    pub fn read_for(
        &self,
        target: Option<&str>,
        detail: Detail,
        session: &Session,
    ) -> Result<Input> {
        let mut reader =
            Reader { args: self, target, detail, session, clang: None, clif: Vec::new() };
        let modules = self.files.iter().filter_map(|path| reader.read(path).transpose());
        let mut modules = modules.collect::<Result<Vec<_>>>()?;
        if !reader.clif.is_empty() {
            modules.push(session.phase("import", || Module::import_clif(&reader.clif))?);
        }
        let mut module = session.phase("link", || Module::link(modules))?;
        for warning in reader.clang.iter().flat_map(Clang::warnings) {
            module.ir.warn(warning);
        }
        let names: Vec<_> = self.files.iter().map(|path| format!("`{}`", name_of(path))).collect();
        Ok(Input { module, clang: reader.clang, names: names.join(", ") })
    }
}

fn name_of(path: &Path) -> String {
    if path == "-" { STDIN.into() } else { path.display().to_string() }
}

struct Reader<'a> {
    args: &'a InputArgs,
    target: Option<&'a str>,
    detail: Detail,
    session: &'a Session,
    /// It is looked for when the first C++ file comes.
    clang: Option<Clang>,
    /// The name and text of each `.clif` file. They are imported together, so that they agree on which values are
    /// addresses.
    clif: Vec<(String, String)>,
}

impl Reader<'_> {
    fn read(&mut self, path: &Path) -> Result<Option<Module>> {
        let (session, name) = (self.session, name_of(path));
        let stated = self.args.language.or_else(|| Language::of_extension(path));
        let contents = session.phase("read", || text::read(path, &name)).map_err(|error| {
            let is_stray = stated.is_none() && self.args.files.len() > 1 && !path.exists();
            if is_stray { error.with_help(STRAY_WORD) } else { error }
        })?;
        let text = session.phase("read", || contents.text());
        if text.trim_start().is_empty() {
            return Err(Error::new(format!("`{name}` is empty")));
        }
        let language = stated.or_else(|| Language::of_text(&text));
        let lasting_path = Some(path).filter(|&path| path != "-" && path.is_file());
        if language == Some(Language::Cpp) {
            let known_as = if lasting_path.is_some() { &name } else { STDIN };
            session.sources.add(known_as, Kind::Source, Some(text.into_owned()));
            return self.read_cpp(lasting_path, &contents, &name).map(Some);
        }
        // IR can be large, so it is read again for an excerpt where that is possible.
        let can_be_read_again = lasting_path.and_then(Path::to_str).is_some();
        session.sources.add(&name, Kind::Ir, (!can_be_read_again).then(|| text.to_string()));
        text::refuse_undecoded(&text, &name)?;
        if language == Some(Language::Llvm) {
            return session.phase("import", || Module::import_llvm(&text, &name)).map(Some);
        }
        if language == Some(Language::Clif) {
            self.clif.push((name, text.into_owned()));
            return Ok(None);
        }
        let module = session.phase("parse", || Module::parse(&text, &name)).map(Some);
        module.map_err(|error| if language.is_none() { error.with_help(GUESSED) } else { error })
    }

    fn read_cpp(&mut self, path: Option<&Path>, contents: &Contents, name: &str) -> Result<Module> {
        let session = self.session;
        let clang = match &mut self.clang {
            Some(clang) => clang,
            none => none.insert(Clang::find(&self.args.clang, self.target)?),
        };
        let ir = session.phase("clang", || clang.compile(path, contents, self.detail, session))?;
        let ir_name = format!("<IR of {name}>");
        let module = session.phase("import", || Module::import_llvm(&ir, &ir_name));
        session.sources.add(&ir_name, Kind::Ir, Some(ir));
        module.map_err(|error| clang.blame_age(error))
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
