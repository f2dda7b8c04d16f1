//! Reads `compile_commands.json`, in which a build lists how it compiles each file.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::cli::render::display_path;
use crate::cli::text;
use crate::{Error, Location, Result};

const FILE_NAME: &str = "compile_commands.json";
const HOW_TO_GET_ONE: &str = "CMake writes one under `-DCMAKE_EXPORT_COMPILE_COMMANDS=ON`, Meson always does, and `bear -- make` records one";

/// One compilation of one file.
pub struct Entry {
    /// Where the command runs. It is absolute.
    pub directory: PathBuf,
    /// It is absolute.
    pub file: PathBuf,
    pub words: Vec<String>,
}

impl Entry {
    /// The file, as messages call it.
    pub fn name(&self) -> String {
        display_path(&self.file.to_string_lossy())
    }
}

pub struct Database {
    pub name: String,
    pub entries: Vec<Entry>,
}

impl Database {
    /// `place` is the file, or the folder that holds it.
    pub fn read(place: &Path) -> Result<Self> {
        let path = if place.is_dir() { place.join(FILE_NAME) } else { place.to_owned() };
        let name = path.display().to_string();
        let contents = text::read(&path, &name)
            .map_err(|error| if path.exists() { error } else { error.with_help(HOW_TO_GET_ONE) })?;
        let json = serde_json::from_str(&contents.text()).map_err(|e| not_json(&e, &name))?;
        let Value::Array(items) = json else {
            let message = format!("`{name}` is not a list of compile commands");
            return Err(Error::new(message).with_help(HOW_TO_GET_ONE));
        };
        let path = std::path::absolute(&path).unwrap_or(path);
        let folder = path.parent().unwrap_or(&path);
        let entries = (1..).zip(&items).map(|(number, item)| {
            entry(item, folder).map_err(|fault| {
                let file = item["file"].as_str().map(|file| format!(", for `{file}`,"));
                Error::new(format!(
                    "entry {number} of `{name}`{} {fault}",
                    file.unwrap_or_default()
                ))
            })
        });
        Ok(Self { entries: entries.collect::<Result<_>>()?, name })
    }

    /// Keeps the entries of these files, in their order. Each must have one.
    pub fn select(&mut self, files: &[PathBuf]) -> Result<()> {
        let wanted: Vec<PathBuf> = files.iter().map(|file| real_path(file)).collect();
        let mut ranked = Vec::new();
        for entry in std::mem::take(&mut self.entries) {
            let real = real_path(&entry.file);
            ranked.extend(wanted.iter().position(|file| *file == real).map(|rank| (rank, entry)));
        }
        for (file, real) in files.iter().zip(&wanted) {
            if !ranked.iter().any(|&(rank, _)| wanted[rank] == *real) {
                let message = format!("`{}` has no entry in `{}`", file.display(), self.name);
                return Err(Error::new(message).with_help(match file.exists() {
                    true => "configure the build again if the file is new; for a header, name a file that includes it",
                    false => "there is no such file; its name counts from the current folder",
                }));
            }
        }
        ranked.sort_by_key(|&(rank, _)| rank);
        self.entries = ranked.into_iter().map(|(_, entry)| entry).collect();
        Ok(())
    }
}

/// One spelling for all the names of a file.
pub fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.to_owned())
}

fn not_json(error: &serde_json::Error, name: &str) -> Error {
    let text = error.to_string();
    let fault = text.split(" at line ").next().unwrap_or_default();
    let (line, column) = (error.line() as u32, error.column() as u32);
    let location = Location { file: name.to_owned(), line, column };
    Error::new(format!("this is not JSON: {fault}")).at(Some(location))
}

/// A relative `directory` counts from the database's `folder`.
fn entry(item: &Value, folder: &Path) -> Result<Entry, String> {
    let string = |key: &str| item[key].as_str().ok_or_else(|| format!("has no string `{key}`"));
    let directory = folder.join(string("directory")?);
    let file = directory.join(string("file")?);
    let words = match (&item["arguments"], item["command"].as_str()) {
        (Value::Null, None) => return Err("has neither `arguments` nor `command`".into()),
        (Value::Null, Some(command)) => {
            shlex::split(command).ok_or("has a `command` that ends inside a quote")?
        }
        (arguments, _) => serde_json::from_value(arguments.clone())
            .map_err(|_| "has `arguments` that are not a list of strings")?,
    };
    if words.is_empty() {
        return Err("has an empty command".into());
    }
    Ok(Entry { directory, file, words })
}
