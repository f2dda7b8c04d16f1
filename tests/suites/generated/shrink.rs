//! Makes a failing program small: first by dropping statements, and then by editing its text.

use std::collections::BTreeSet;

use crate::oracle::{self, Valid};
use crate::program::Program;

/// The smallest program found that is valid and of which `fails` holds. It holds of the seed's own program.
pub fn shrink(seed: u64, fails: &mut dyn FnMut(&str) -> bool) -> String {
    let mut dropped = BTreeSet::new();
    let (mut best, _) =
        oracle::generate(seed, &mut dropped).expect("the seed gave a program before");
    let mut fails = |source: &str| Valid::new(source).is_some() && fails(source);
    loop {
        let before = dropped.len();
        for statement in best.statements.clone() {
            if best.statements.contains(&statement) {
                dropped.insert(statement);
                let smaller = Program::new(seed, &dropped);
                if smaller.source.len() < best.source.len() && fails(&smaller.source) {
                    best = smaller;
                } else {
                    dropped.remove(&statement);
                }
            }
        }
        if dropped.len() == before {
            return shrink_text(best.source, &mut fails);
        }
    }
}

/// Edits the lines at an index, if it applies there.
type Edit = fn(&[&str], usize) -> Option<String>;

fn shrink_text(mut source: String, fails: &mut dyn FnMut(&str) -> bool) -> String {
    let edits: [Edit; 7] = [
        remove_function,
        |lines, index| keep_one_edge(lines, index, 1),
        |lines, index| keep_one_edge(lines, index, 2),
        remove_block,
        remove_line,
        remove_handler,
        merge_blocks,
    ];
    loop {
        let before = source.len();
        for edit in edits {
            for index in (0..source.lines().count()).rev() {
                let lines: Vec<&str> = source.lines().collect();
                let smaller = (index < lines.len()).then(|| edit(&lines, index)).flatten();
                if let Some(smaller) = smaller.filter(|smaller| fails(smaller)) {
                    source = smaller;
                }
            }
        }
        if source.len() == before {
            return source;
        }
    }
}

fn splice(lines: &[&str], range: std::ops::Range<usize>, new: &[&str]) -> Option<String> {
    Some([&lines[..range.start], new, &lines[range.end..]].concat().join("\n") + "\n")
}

fn remove_function(lines: &[&str], index: usize) -> Option<String> {
    lines[index].ends_with('{').then_some(())?;
    splice(lines, index..index + 1 + lines[index..].iter().position(|&line| line == "}")?, &[])
}

fn remove_block(lines: &[&str], index: usize) -> Option<String> {
    lines[index].ends_with(':').then_some(())?;
    let length = lines[index + 1..].iter().position(|line| !line.starts_with(' '))?;
    splice(lines, index..index + 1 + length, &[])
}

/// The interpreter cannot tell that a program has broken the allocation protocol or `elide_safe`, so the lines
/// that keep those stay.
fn remove_line(lines: &[&str], index: usize) -> Option<String> {
    let is_promised = lines[index].contains("@unseen_destroy(")
        && lines.iter().any(|line| line.contains("elide_safe"));
    let is_kept =
        is_promised || ["coro.end", "coro.free"].iter().any(|word| lines[index].contains(word));
    (!is_kept).then(|| splice(lines, index..index + 1, &[]))?
}

/// Whether an edit to the control flow here could break those rules.
fn is_delicate(lines: &[&str], index: usize) -> bool {
    let head = lines[..index].iter().rev().find(|line| line.ends_with('{'));
    let mut function = lines[..index]
        .iter()
        .rev()
        .take_while(|line| !line.ends_with('{'))
        .chain(lines[index..].iter().take_while(|&&line| line != "}"));
    function.any(|line| line.contains("elide_safe"))
        || (head.is_some_and(|head| head.contains("raw coro"))
            && ["unwind", "%needed", "failed_"].iter().any(|word| lines[index].contains(word)))
}

/// Turns a branch into a jump along its first or second edge.
fn keep_one_edge(lines: &[&str], index: usize, edge: usize) -> Option<String> {
    let mut depth = 0;
    let is_separator = |letter| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        letter == ',' && depth == 0
    };
    let target = lines[index].strip_prefix("  branch ")?.split(is_separator).nth(edge)?;
    (!is_delicate(lines, index))
        .then(|| splice(lines, index..index + 1, &[&format!("  jump{target}")]))?
}

fn remove_handler(lines: &[&str], index: usize) -> Option<String> {
    let (call, _) = lines[index].split_once(" unwind ")?;
    (!is_delicate(lines, index)).then(|| splice(lines, index..index + 1, &[call]))?
}

/// Removes a jump to the next line, and that label.
fn merge_blocks(lines: &[&str], index: usize) -> Option<String> {
    let target = lines[index].strip_prefix("  jump ")?;
    (lines.get(index + 1)?.strip_suffix(':')? == target)
        .then(|| splice(lines, index..index + 2, &[]))?
}
