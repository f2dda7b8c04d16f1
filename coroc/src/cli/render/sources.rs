//! The texts that excerpts are cut from.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use crate::Location;
use crate::cli::text;

/// It decides how much of a line a mark underlines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Ir,
    Source,
}

struct Source {
    kind: Kind,
    /// `None` inside if the file cannot be read.
    text: OnceCell<Option<String>>,
    line_starts: OnceCell<Vec<usize>>,
}

impl Source {
    fn new(kind: Kind, text: Option<String>) -> Self {
        let text = text.map(|text| OnceCell::from(Some(text))).unwrap_or_default();
        Self { kind, text, line_starts: OnceCell::new() }
    }

    fn line(&self, file: &str, number: u32) -> Option<&str> {
        let read = || {
            // The input chooses this name, and reading a device or a pipe might never end.
            let path = Some(Path::new(file)).filter(|&path| path != "-" && path.is_file())?;
            Some(text::read(path, file).ok()?.text().into_owned())
        };
        let text = self.text.get_or_init(read).as_ref()?;
        let starts = self.line_starts.get_or_init(|| {
            let after_newlines = text.match_indices('\n').map(|(at, _)| at + 1);
            std::iter::once(0).chain(after_newlines).collect()
        });
        let start = *starts.get((number as usize).checked_sub(1)?)?;
        Some(text[start..].lines().next().unwrap_or_default())
    }
}

/// Files are read when an excerpt first needs them. Clones share what has been read.
///
/// They go by their [`display_path`], because clang spells a name with its folder, even that of standard input.
#[derive(Clone, Default)]
pub struct Sources(Arc<Mutex<HashMap<String, Source>>>);

impl Sources {
    /// Tells of an input. Without its text, that is read again.
    pub fn add(&self, file: &str, kind: Kind, text: Option<String>) {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.insert(display_path(file), Source::new(kind, text));
    }

    /// The line that a location is in, if its file is at hand.
    pub fn line(&self, file: &str, number: u32) -> Option<String> {
        self.with(file, |source| source.line(file, number).map(str::to_owned))
    }

    pub fn kind(&self, file: &str) -> Kind {
        self.with(file, |source| source.kind)
    }

    fn with<T>(&self, file: &str, look: impl FnOnce(&Source) -> T) -> T {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        look(known.entry(display_path(file)).or_insert_with(|| {
            let is_ir = [".ll", ".coro"].iter().any(|end| file.to_lowercase().ends_with(end));
            Source::new(if is_ir { Kind::Ir } else { Kind::Source }, None)
        }))
    }
}

/// A file's name for people: without `.` and `..`, and from the current folder if it is below that.
pub fn display_path(file: &str) -> String {
    let mut path = PathBuf::new();
    for component in Path::new(file).components() {
        match (component, path.components().next_back()) {
            (Component::CurDir, _) => {}
            (Component::ParentDir, Some(Component::Normal(_))) if !path.is_symlink() => {
                _ = path.pop()
            }
            _ => path.push(component),
        }
    }
    let here = std::env::current_dir().ok().filter(|here| here.parent().is_some());
    let below = here.and_then(|here| path.strip_prefix(here).ok());
    below.unwrap_or(&path).display().to_string()
}

pub fn display_location(location: &Location) -> String {
    Location { file: display_path(&location.file), ..*location }.to_string()
}
