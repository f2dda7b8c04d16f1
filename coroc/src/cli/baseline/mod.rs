//! Baselines: the heap sites that a project accepts, so that CI fails only on new ones.

mod file;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

pub use self::file::spare_other_files;
use self::file::{Key, Line, Root};
use super::identity::{Identity, is_through_pointer};
use super::render::{counted, printable};
use crate::{Error, Reason, Remark, Result};

/// One place in the source that allocates.
struct Site {
    reason: &'static str,
    /// The positions of its remarks. The optimiser may copy a call, and how often must not matter.
    remarks: Vec<usize>,
}

fn heap_sites(remarks: &[Remark], root: &Root) -> BTreeMap<Key, Vec<Site>> {
    let mut places = BTreeMap::new();
    for (position, remark) in remarks.iter().enumerate() {
        let Some(reason) = remark.reason() else { continue };
        let Identity { file, callers, coroutine } = Identity::of(remark);
        let file = file.map_or_else(|| "-".to_owned(), |file| root.name_of(file.as_ref()));
        let context: Vec<_> = remark.context.iter().map(|call| &call.location).collect();
        let call = (!is_through_pointer(remark)).then_some((
            &remark.location,
            context,
            &remark.caller_symbol,
        ));
        let place = (Key { file, callers, coroutine }, &remark.symbol, call);
        let site = Site { reason: reason.code(), remarks: Vec::new() };
        places.entry(place).or_insert(site).remarks.push(position);
    }
    let mut sites = BTreeMap::<Key, Vec<Site>>::new();
    for ((key, ..), site) in places {
        sites.entry(key).or_default().push(site);
    }
    sites
}

/// The text of a baseline at `path` that accepts these remarks, and how many sites it lists.
pub fn text(remarks: &[Remark], path: &Path) -> (String, usize) {
    let root = Root::choose(path);
    let mut lines = Vec::new();
    for (key, sites) in heap_sites(remarks, &root) {
        lines.extend(sites.iter().map(|it| Line { key: key.clone(), reason: it.reason.into() }));
    }
    let count = lines.len();
    (file::print(&root, lines), count)
}

pub struct Baseline {
    name: String,
    root: Root,
    lines: Vec<Line>,
}

/// How a run differs from a baseline.
#[derive(Default)]
pub struct Comparison {
    /// The positions of the remarks that are new, or are among several alike of which some are.
    pub suspects: HashSet<usize>,
    new_count: usize,
    /// One for each group of sites in which the new ones cannot be told from the old.
    doubts: Vec<String>,
    gone: Vec<Line>,
}

impl Baseline {
    pub fn read(path: &Path) -> Result<Self> {
        let (root, lines) = file::read(path)?;
        Ok(Self { name: path.display().to_string(), root, lines })
    }

    /// A site whose reason has changed is not new. Reasons only help to tell which of several sites is.
    pub fn compare(&self, remarks: &[Remark]) -> Comparison {
        let mut accepted = BTreeMap::<&Key, Vec<&Line>>::new();
        for line in &self.lines {
            accepted.entry(&line.key).or_default().push(line);
        }
        let mut comparison = Comparison::default();
        for (key, mut sites) in heap_sites(remarks, &self.root) {
            let mut lines = accepted.remove(&key).unwrap_or_default();
            let Some(excess @ 1..) = sites.len().checked_sub(lines.len()) else {
                let spare = lines.len() - sites.len();
                for site in &sites {
                    if let Some(at) = lines.iter().position(|line| line.reason == site.reason) {
                        lines.remove(at);
                    }
                }
                comparison.gone.extend(lines.into_iter().take(spare).cloned());
                continue;
            };
            let reasons: Vec<&str> = sites.iter().map(|site| site.reason).collect();
            sites.retain(|site| {
                let now = reasons.iter().filter(|&&reason| reason == site.reason).count();
                now > lines.iter().filter(|line| line.reason == site.reason).count()
            });
            if sites.len() > excess {
                let (alike, Key { callers, coroutine, .. }) = (sites.len(), &key);
                comparison.doubts.push(format!(
                    "of the {alike} sites of `{coroutine}` in `{callers}`, the baseline accepts {}, and cannot say which",
                    alike - excess
                ));
            }
            comparison.new_count += excess;
            comparison.suspects.extend(sites.into_iter().flat_map(|site| site.remarks));
        }
        comparison.gone.extend(accepted.into_values().flatten().cloned());
        comparison.gone.sort();
        comparison
    }

    /// Tells of the entries that no site matches. If only `some_files` of a project were analysed, it keeps to what
    /// those alone can show.
    pub fn gone(&self, comparison: &Comparison, some_files: Option<&[PathBuf]>) -> String {
        let names: Option<Vec<_>> =
            some_files.map(|files| files.iter().map(|file| self.root.name_of(file)).collect());
        let is_judged = |line: &&Line| {
            names.as_ref().is_none_or(|names| {
                names.contains(&line.key.file) && line.reason != Reason::Imported.code()
            })
        };
        let gone: Vec<&Line> = comparison.gone.iter().filter(is_judged).collect();
        if gone.is_empty() {
            return String::new();
        }
        let (count, name) = (counted(gone.len() as u64, "site"), &self.name);
        let mut text = format!(
            "note: `{name}` lists {count} no longer on the heap; `--write-baseline` drops:\n"
        );
        for Line { key: Key { file, callers, coroutine }, reason } in gone {
            let line = format!("  {file}: `{coroutine}` in `{callers}` ({reason})");
            text.extend([&*printable(&line), "\n"]);
        }
        text
    }

    /// Fails if there is a new site.
    pub fn verdict(&self, comparison: &Comparison) -> Result<()> {
        let name = &self.name;
        let title = match comparison.new_count {
            0 => return Ok(()),
            1 => format!("a heap site is not in the baseline `{name}`"),
            count => format!("{count} heap sites are not in the baseline `{name}`"),
        };
        Err(Error::new([&[title][..], &comparison.doubts].concat().join("\n"))
            .with_help("if that is intended, record it with `--write-baseline`"))
    }
}
