//! The whole programs of the corpus, and what makes a run of one right.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::process::Finished;
use crate::{Clang, Result, coroc, entries, has_extension, headers, read, root_dir, tests_dir};

const SOURCES: &[&str] = &["cpp", "ll", "coro", "clif"];
/// The folders of the corpus that hold no programs that run to a right result, or none that need only a compiler.
const LEFT_OUT: &[&str] = &["include", "faulty", "libraries"];

/// One source file, or a folder of them, beside a `.out` file with its output.
#[derive(Clone, Debug)]
pub struct Program {
    /// The folder of the corpus that it is in, such as `elide`.
    pub folder: String,
    /// The folder and the program, as in `elide/01_range_for`.
    pub name: String,
    pub sources: Vec<PathBuf>,
    expected: PathBuf,
    text: String,
}

/// What `include/probe.h` printed at the end of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe {
    pub allocs: i64,
    pub bytes: i64,
    pub live: i64,
}

impl Probe {
    pub fn find(stderr: &str) -> Option<Self> {
        stderr.lines().find_map(|line| {
            let (allocs, rest) = line.strip_prefix("allocs=")?.split_once(" bytes=")?;
            let (bytes, live) = rest.split_once(" live=")?;
            Some(Self {
                allocs: allocs.parse().ok()?,
                bytes: bytes.parse().ok()?,
                live: live.parse().ok()?,
            })
        })
    }
}

impl Program {
    pub fn all() -> Vec<Self> {
        let folders = entries(&tests_dir().join("corpus")).into_iter();
        let folders =
            folders.filter(|f| f.is_dir() && !LEFT_OUT.iter().any(|name| f.ends_with(name)));
        let mut paths: Vec<PathBuf> = folders.flat_map(|folder| entries(&folder)).collect();
        paths.extend(
            entries(&root_dir().join("examples")).into_iter().filter(|path| path.is_file()),
        );
        Self::among(paths)
    }

    /// Those of one folder of the corpus, even if [`Self::all`] leaves it out.
    pub fn in_folder(name: &str) -> Vec<Self> {
        Self::among(entries(&tests_dir().join("corpus").join(name)))
    }

    fn among(paths: Vec<PathBuf>) -> Vec<Self> {
        paths
            .into_iter()
            .filter(|path| path.is_dir() || has_extension(path, SOURCES))
            .map(Self::at)
            .collect()
    }

    fn at(path: PathBuf) -> Self {
        let name_of =
            |name: Option<&std::ffi::OsStr>| name.unwrap_or_default().display().to_string();
        let folder = name_of(path.parent().and_then(|folder| folder.file_name()));
        let mut sources = if path.is_dir() { entries(&path) } else { vec![path.clone()] };
        sources.retain(|source| has_extension(source, SOURCES));
        Self {
            name: format!("{folder}/{}", name_of(path.file_stem())),
            folder,
            text: sources.iter().map(|source| read(source).expect("a readable source")).collect(),
            sources,
            expected: path.with_extension("out"),
        }
    }

    /// The value of a header line, in any of its files.
    pub fn header<'a>(&'a self, key: &'a str) -> Option<&'a str> {
        headers(&self.text, key).next()
    }

    pub fn number(&self, key: &str) -> Option<i64> {
        let number =
            |text: &str| text.parse().unwrap_or_else(|_| panic!("{}: bad {key}", self.name));
        self.header(key).map(number)
    }

    /// What links it with the libraries that its header names, which are under this prefix.
    pub fn library_flags(&self, prefix: &Path) -> Vec<String> {
        let names = self.header("libraries").unwrap_or_default().split_whitespace();
        let folder = format!("-L{}", prefix.join("lib").display());
        [folder].into_iter().chain(names.map(|name| format!("-l{name}"))).collect()
    }

    /// Whether it is made to be timed, and so runs for too long to be repeated in every way.
    pub fn is_timed(&self) -> bool {
        self.folder == "bench" || self.folder == "apps"
    }

    pub fn is_cpp(&self) -> bool {
        self.sources.iter().any(|source| has_extension(source, &["cpp"]))
    }

    /// Whether the program can be right with this front end.
    pub fn suits(&self, clang: &Clang) -> bool {
        let name = format!("clang-{}", clang.version);
        let is_ruled_out = |line: &str| {
            let what = line.split_whitespace().next().unwrap_or_default();
            what == name || clang.flags.iter().any(|flag| flag == what)
        };
        // Debian 12's libstdc++ lacks what C++23 programs use; clang 23 comes with a newer one.
        (self.header("needs").is_none() || clang.version >= 23)
            && !headers(&self.text, "not-with").any(is_ruled_out)
    }

    /// Its files as coroc is to get them: C++ as this front end's IR.
    pub fn inputs(&self, clang: &Clang) -> Result<Vec<PathBuf>> {
        let input = |source: &PathBuf| match has_extension(source, &["cpp"]) {
            true => clang.ir(source),
            false => Ok(source.clone()),
        };
        self.sources.iter().map(input).collect()
    }

    /// `coroc` with these arguments and then the program's files, set to find the front end's library.
    pub fn command(&self, args: &[&str], clang: &Clang) -> Result<Command> {
        let mut command = coroc();
        command.args(args).args(self.inputs(clang)?).env("LD_LIBRARY_PATH", clang.library_dir()?);
        Ok(command)
    }

    /// Checks a run's status, output and leaks, and gives its counts if the program keeps any.
    pub fn judge(&self, run: &Finished) -> Result<Option<Probe>> {
        let expected = read(&self.expected)?;
        if !run.status.success() {
            return Err(format!("ended with {}:\n{}", run.status, run.stderr));
        }
        if run.stdout != expected {
            return Err(format!("printed:\n{}\nexpected:\n{expected}", run.stdout));
        }
        if self.header("ideal-allocs").or(self.header("max-bytes")).is_none() {
            return Ok(None);
        }
        let probe = Probe::find(&run.stderr).ok_or("no probe line on stderr")?;
        if probe.live != self.number("leaks").unwrap_or(0) {
            return Err(format!("a leak or a stray free: {probe:?}"));
        }
        Ok(Some(probe))
    }

    /// Checks the counts of a run with elision against `ideal-allocs` and `max-bytes`.
    ///
    /// A program on which coroc falls short of the ideal says how far with `allocs-today`.
    pub fn judge_allocations(&self, probe: Probe) -> Result {
        let most_allocs = self.number("allocs-today").or(self.number("ideal-allocs"));
        match (most_allocs, self.number("max-bytes")) {
            (Some(most), _) if probe.allocs > most => {
                Err(format!("over {most} allocations: {probe:?}"))
            }
            (_, Some(most)) if probe.bytes > most => Err(format!("over {most} bytes: {probe:?}")),
            _ => Ok(()),
        }
    }
}
