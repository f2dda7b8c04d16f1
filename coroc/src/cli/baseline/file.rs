//! The text of a baseline, which docs/gate.md describes.

use std::path::{Path, PathBuf};

use crate::cli::project::real_path;
use crate::cli::render::printable;
use crate::cli::text;
use crate::{Error, Location, Result};

const FORMAT_NAME: &str = "coroc-baseline ";
const VERSION: &str = "1";
const ROOT: &str = "root ";
const PREAMBLE: &str = "\
# The heap frames that `coroc explain --baseline` accepts. `--write-baseline` writes this file.
# Each line is one site: its file, callers, coroutine and reason, with tabs between them.
";
const REWRITE: &str = "`coroc explain --write-baseline FILE` writes a baseline";

/// What sites are matched by.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub file: String,
    pub callers: String,
    pub coroutine: String,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    pub key: Key,
    pub reason: String,
}

/// The folder that a baseline's paths count from.
pub struct Root {
    folder: PathBuf,
    /// The way there from the baseline's own folder.
    relative: PathBuf,
}

impl Root {
    /// For a new baseline: the repository that it is in, else the current folder if it is below that, else its own.
    pub fn choose(baseline: &Path) -> Self {
        let (own, here) = (folder_of(baseline), real_path(".".as_ref()));
        let repository = own.ancestors().position(|folder| folder.join(".git").exists());
        let current = || own.ancestors().position(|it| it == here && it.parent().is_some());
        let levels = repository.or_else(current).unwrap_or(0);
        let relative = if levels == 0 { ".".into() } else { vec![".."; levels].iter().collect() };
        Self::new(baseline, relative)
    }

    fn new(baseline: &Path, relative: PathBuf) -> Self {
        Self { folder: real_path(&folder_of(baseline).join(&relative)), relative }
    }

    /// A file outside the root keeps only its name, since its folder differs between machines.
    pub fn name_of(&self, file: &Path) -> String {
        let real = real_path(file);
        let name = match real.strip_prefix(&self.folder) {
            Ok(below) => below.display().to_string(),
            Err(_) => format!(".../{}", real.file_name().unwrap_or_default().display()),
        };
        // The line must not read as a comment.
        printable(&if name.starts_with('#') { format!("./{name}") } else { name }).into_owned()
    }
}

fn folder_of(baseline: &Path) -> PathBuf {
    let real = real_path(baseline);
    real_path(real.parent().unwrap_or(&real))
}

pub fn print(root: &Root, mut lines: Vec<Line>) -> String {
    lines.sort();
    let mut text = format!("{PREAMBLE}{FORMAT_NAME}{VERSION}\n{ROOT}{}\n", root.relative.display());
    for Line { key: Key { file, callers, coroutine }, reason } in lines {
        text += &format!("{file}\t{callers}\t{coroutine}\t{reason}\n");
    }
    text
}

pub fn read(path: &Path) -> Result<(Root, Vec<Line>)> {
    let name = path.display().to_string();
    let contents = text::read(path, &name).map_err(|error| error.with_help(REWRITE))?;
    let text = contents.text();
    let fault = |line: u32, message: &str| {
        let location = Location { file: name.clone(), line, column: 0 };
        Error::new(message).at(Some(location)).with_help(REWRITE)
    };
    let numbered = (1..).zip(text.lines().map(str::trim_end));
    let mut rows = numbered.filter(|(_, row)| !row.is_empty() && !row.starts_with('#'));
    let (number, first) = rows.next().unwrap_or_default();
    match first.strip_prefix(FORMAT_NAME) {
        Some(VERSION) => {}
        Some(_) => return Err(fault(number, "this baseline is from another version of coroc")),
        None => return Err(fault(number, &format!("`{name}` is not a baseline"))),
    }
    let (number, second) = rows.next().unwrap_or((number, ""));
    let root = second.strip_prefix(ROOT).ok_or_else(|| fault(number, "expected `root FOLDER`"))?;
    let lines = rows.map(|(number, row)| {
        let fields: Vec<String> = row.split('\t').map(str::to_owned).collect();
        let [file, callers, coroutine, reason] = fields.try_into().map_err(|_| {
            fault(number, "expected a file, callers, a coroutine and a reason, with tabs between")
        })?;
        Ok(Line { key: Key { file, callers, coroutine }, reason })
    });
    Ok((Root::new(path, root.into()), lines.collect::<Result<_>>()?))
}

/// Refuses to write over anything but a baseline, such as a source file that took the place of a forgotten name.
pub fn spare_other_files(path: &Path) -> Result<()> {
    let is_baseline =
        |text: &str| text.is_empty() || text.lines().any(|it| it.starts_with(FORMAT_NAME));
    let name = path.display().to_string();
    if path != "-" && path.is_file() && !is_baseline(&text::read(path, &name)?.text()) {
        return Err(Error::new(format!("`{name}` is not a baseline, and would be replaced"))
            .with_help("give `--write-baseline` another name, or delete that file"));
    }
    Ok(())
}
