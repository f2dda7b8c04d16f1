//! Finds the functions, attribute groups and metadata of a printed module, each of which starts a line.

use std::ops::Range;

use coro_ir::Name;
use rustc_hash::FxHashMap;

use super::Result;
use super::syntax::Applied;
use crate::cursor::name_from;

pub struct Listing<'s> {
    pub source: &'s str,
    /// The text of each definition or declaration, with its last line break.
    functions: FxHashMap<Name, Range<usize>>,
    /// By `#N`, what stands between the braces.
    pub attribute_groups: FxHashMap<&'s str, &'s str>,
    /// By number, what follows the `=`.
    pub metadata: FxHashMap<u32, &'s str>,
}

impl<'s> Listing<'s> {
    pub fn new(source: &'s str) -> Self {
        let (functions, attribute_groups, metadata) = Default::default();
        let mut listing = Self { source, functions, attribute_groups, metadata };
        let mut start = 0;
        while start < source.len() {
            let rest = &source[start..];
            let ending = if rest.starts_with("define ") { "\n}\n" } else { "\n" };
            let found = memchr::memmem::find(rest.as_bytes(), ending.as_bytes());
            let end = found.map_or(source.len(), |at| start + at + ending.len());
            listing.add(start..end);
            start = end;
        }
        listing
    }

    fn add(&mut self, range: Range<usize>) -> Option<()> {
        let line = self.source[range.clone()].lines().next()?;
        if let Some(node) = line.strip_prefix('!') {
            let (number, text) = node.split_once(" = ")?;
            self.metadata.insert(number.parse().ok()?, text);
        } else if let Some(group) = line.strip_prefix("attributes ") {
            let (id, attributes) = group.split_once(" = {")?;
            self.attribute_groups.insert(id, attributes.strip_suffix('}')?);
        } else if line.starts_with("define ") || line.starts_with("declare ") {
            let name = Applied::parse(line)?.name.trim_matches('"');
            self.functions.insert(name_from(name.as_bytes()), range);
        }
        Some(())
    }

    pub fn function(&self, name: &str) -> Option<&'s str> {
        self.functions.get(name).map(|range| &self.source[range.clone()])
    }

    pub fn definition(&self, name: &str) -> Result<Range<usize>> {
        // The importer drops the byte that tells LLVM not to mangle a name.
        let range =
            self.functions.get(name).or_else(|| self.functions.get(&*format!("\u{1}{name}")));
        let range = range.filter(|range| self.source[range.start..].starts_with("define "));
        range.cloned().ok_or_else(|| format!("the text has no definition of `{name}`"))
    }

    pub fn definitions_with(&self, word: &str) -> impl Iterator<Item = Range<usize>> {
        self.functions
            .values()
            .filter(move |range| {
                let text = &self.source[range.start..range.end];
                text.starts_with("define ") && text.contains(word)
            })
            .cloned()
    }
}
