//! Gives a copied function debug scopes of its own, since LLVM lets no two functions share a subprogram.
//!
//! The subprogram is cloned with the blocks, variables, labels and locations that the function leads to. Types and
//! all else stay shared.

use rustc_hash::FxHashMap;

use super::listing::Listing;
use super::syntax::{renumbered, split};

const LOCAL_KINDS: [&str; 6] = [
    "!DILocation(",
    "!DILexicalBlock(",
    "!DILexicalBlockFile(",
    "!DILocalVariable(",
    "!DILabel(",
    "!DIAssignID(",
];

pub struct Cloner<'l, 's> {
    listing: &'l Listing<'s>,
    next: u32,
    /// The definitions of all clones so far.
    nodes: String,
}

impl<'l, 's> Cloner<'l, 's> {
    pub fn new(listing: &'l Listing<'s>) -> Self {
        let next = listing.metadata.keys().max().map_or(0, |last| last + 1);
        Self { listing, next, nodes: String::new() }
    }

    pub fn with_own_scopes(&mut self, function: &str) -> String {
        let header = function.lines().find(|line| line.starts_with("define ")).unwrap_or_default();
        let Some(subprogram) = number_after(header, "!dbg !") else { return function.to_owned() };
        let (mut clones, mut worklist) = (FxHashMap::default(), Vec::new());
        let (listing, next) = (self.listing, &mut self.next);
        let mut rewrite = |text: &str, worklist: &mut Vec<(u32, u32)>| {
            renumbered(text, |old| match old == subprogram || is_local(listing, old) {
                true => *clones.entry(old).or_insert_with(|| {
                    worklist.push((old, *next));
                    std::mem::replace(next, *next + 1)
                }),
                false => old,
            })
        };
        let function = rewrite(function, &mut worklist);
        while let Some((old, new)) = worklist.pop() {
            let node = with_only_local_nodes(listing, listing.metadata.get(&old).unwrap_or(&"!{}"));
            self.nodes += &format!("!{new} = {}\n", rewrite(&node, &mut worklist));
        }
        function
    }

    pub fn finish(self) -> String {
        format!("\n{}", self.nodes)
    }
}

fn number_after(text: &str, mark: &str) -> Option<u32> {
    let (_, rest) = text.rsplit_once(mark)?;
    rest[..rest.bytes().take_while(u8::is_ascii_digit).count()].parse().ok()
}

/// A loop's node names itself, and then the locations of its start and end.
fn is_local(listing: &Listing, number: u32) -> bool {
    let Some(node) = listing.metadata.get(&number) else { return false };
    let node = node.strip_prefix("distinct ").unwrap_or(node);
    LOCAL_KINDS.iter().any(|kind| node.starts_with(kind))
        || node.strip_prefix("!{!").is_some_and(|rest| rest.starts_with(&format!("{number},")))
}

/// A subprogram retains only what is in its own scope, which a shared type or `using` is not.
fn with_only_local_nodes(listing: &Listing, node: &str) -> String {
    const FIELD: &str = "retainedNodes: !";
    let Some(list) = number_after(node, FIELD) else { return node.to_owned() };
    let elements =
        listing.metadata.get(&list).and_then(|it| it.strip_prefix("!{")?.strip_suffix('}'));
    let mut kept = split(elements.unwrap_or_default(), b',');
    kept.retain(|element| number_after(element, "!").is_some_and(|it| is_local(listing, it)));
    node.replace(&format!("{FIELD}{list}"), &format!("{FIELD}{{{}}}", kept.join(", ")))
}
