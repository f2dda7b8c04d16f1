//! The C++ front ends, and a cache of their output.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};

use crate::process::succeed;
use crate::{Result, coroc, headers, profile_dir, read, tests_dir};

const PRE_SPLIT: &[&str] = &["-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm"];

/// A compiler with the flags that set it apart.
#[derive(Clone, Debug)]
pub struct Clang {
    pub program: PathBuf,
    pub version: u32,
    pub flags: Vec<String>,
}

impl Clang {
    fn new(program: impl Into<PathBuf>, version: u32) -> Self {
        Self { program: program.into(), version, flags: vec!["-O2".to_owned()] }
    }

    pub fn v19() -> Self {
        Self::new("clang++-19", 19)
    }

    pub fn v22() -> Self {
        Self::new("clang++-22", 22)
    }

    /// The compiler that `scripts/test --clang-23` names in `$COROC_CLANG23`.
    pub fn v23() -> Option<Self> {
        std::env::var_os("COROC_CLANG23").map(|program| Self::new(program, 23))
    }

    /// The same compiler with more flags, such as `-g` or `--target=...`.
    pub fn with(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(|&flag| flag.to_owned()));
        self
    }

    /// The IR of a C++ file, with its coroutines not yet split.
    pub fn ir(&self, source: &Path) -> Result<PathBuf> {
        self.compile(source, PRE_SPLIT, "ll")
    }

    /// The command that compiles a C++ file with more flags. Its `needs` and `cxxflags` lines count too.
    pub fn command(&self, source: &Path, flags: &[&str]) -> Result<Command> {
        let text = read(source)?;
        // Relative names make the output the same in every checkout.
        let relative = source.strip_prefix(tests_dir()).unwrap_or(source);
        let mut command = Command::new(&self.program);
        command.current_dir(tests_dir()).args(["-w", "-fdebug-compilation-dir=."]);
        command.arg(format!("-std={}", headers(&text, "needs").next().unwrap_or("c++20")));
        // A compiler with its own system root does not see Debian's Asio otherwise.
        command.args(text.contains("<asio").then_some("-idirafter/usr/include"));
        command.args(&self.flags).arg(relative).args(flags);
        command.args(headers(&text, "cxxflags").flat_map(str::split_whitespace));
        Ok(command)
    }

    /// The same command behind `coroc cc`.
    pub fn launched(&self, source: &Path, flags: &[&str]) -> Result<Command> {
        let (own, mut command) = (self.command(source, flags)?, coroc());
        command.current_dir(tests_dir()).arg("cc").arg(own.get_program()).args(own.get_args());
        Ok(command)
    }

    /// The cached output of [`Self::command`].
    pub fn compile(&self, source: &Path, flags: &[&str], extension: &str) -> Result<PathBuf> {
        let mut command = self.command(source, flags)?;
        let mut key = DefaultHasher::new();
        (self.ask("--version")?, command.get_args().collect::<Vec<_>>()).hash(&mut key);
        texts_used_by(source).hash(&mut key);
        let stem = source.file_stem().unwrap_or_default().display();
        let output = cache_dir()?.join(format!("{stem}-{:016x}.{extension}", key.finish()));
        // Tests that want the same output wait for the first. Clang itself renames it into place.
        let lock = shared_slot(output.display().to_string());
        lock.get_or_init(|| match output.exists() {
            true => Ok(String::new()),
            false => succeed(command.arg("-o").arg(&output)).map(|finished| finished.stdout),
        })
        .clone()?;
        Ok(output)
    }

    /// The folder of the C++ library that this compiler's output needs, for `LD_LIBRARY_PATH`.
    pub fn library_dir(&self) -> Result<PathBuf> {
        let library = PathBuf::from(self.ask("-print-file-name=libstdc++.so")?);
        let library =
            library.canonicalize().map_err(|error| format!("{}: {error}", library.display()))?;
        Ok(library.parent().unwrap_or(&library).to_owned())
    }

    fn ask(&self, question: &str) -> Result<String> {
        let mut command = Command::new(&self.program);
        command.args(&self.flags).arg(question);
        let slot = shared_slot(format!("{command:?}"));
        slot.get_or_init(|| Ok(succeed(&mut command)?.stdout.trim().to_owned())).clone()
    }
}

type Slot = Arc<OnceLock<Result<String>>>;

/// A place for a result that this process works out once.
fn shared_slot(key: String) -> Slot {
    static SLOTS: Mutex<BTreeMap<String, Slot>> = Mutex::new(BTreeMap::new());
    SLOTS.lock().expect("nothing panics under this lock").entry(key).or_default().clone()
}

fn cache_dir() -> Result<PathBuf> {
    let folder = std::env::var_os("COROC_TEST_CACHE").map(PathBuf::from);
    let folder = folder.unwrap_or_else(|| profile_dir().with_file_name("clang-cache"));
    std::fs::create_dir_all(&folder).map_err(|error| format!("{}: {error}", folder.display()))?;
    Ok(folder)
}

/// The text of a file, and of each header that it includes in quotes, directly or not.
fn texts_used_by(source: &Path) -> BTreeSet<String> {
    let (mut texts, mut pending) = (BTreeSet::new(), vec![source.to_owned()]);
    while let Some(path) = pending.pop() {
        let text = read(&path).unwrap_or_default();
        if texts.insert(text.clone()) {
            let names =
                text.lines().filter_map(|line| line.strip_prefix("#include \"")?.split('"').next());
            pending.extend(names.map(|name| path.with_file_name(name)));
        }
    }
    texts
}
