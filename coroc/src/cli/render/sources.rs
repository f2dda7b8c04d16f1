//! The texts that excerpts are cut from.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use crate::Location;
use crate::cli::text;

struct Source {
    text: String,
    line_starts: OnceLock<Vec<usize>>,
}

/// Files are read when an excerpt first needs them. Clones share what has been read.
#[derive(Clone, Default)]
pub struct Sources(Arc<Mutex<HashMap<String, Option<Source>>>>);

impl Source {
    fn new(text: String) -> Self {
        Self { text, line_starts: OnceLock::new() }
    }

    fn line(&self, number: u32) -> Option<&str> {
        let starts = self.line_starts.get_or_init(|| {
            let after_newlines = self.text.match_indices('\n').map(|(at, _)| at + 1);
            std::iter::once(0).chain(after_newlines).collect()
        });
        let start = *starts.get((number as usize).checked_sub(1)?)?;
        Some(self.text[start..].lines().next().unwrap_or_default())
    }
}

impl Sources {
    /// Keeps a text that cannot be read again, such as standard input.
    pub fn remember(&self, name: &str, text: String) {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.insert(name.to_owned(), Some(Source::new(text)));
    }

    /// The line that a location is in, if its file is at hand.
    pub fn line(&self, file: &str, number: u32) -> Option<String> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let source = known.entry(file.to_owned()).or_insert_with(|| {
            // The input chooses this name, and reading a device or a pipe might never end.
            let path = Some(Path::new(file)).filter(|&path| path != "-" && path.is_file())?;
            text::read(path, file).ok().map(Source::new)
        });
        source.as_ref()?.line(number).map(str::to_owned)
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
