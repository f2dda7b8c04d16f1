//! Applies a plan to the IR that clang printed. All that the plan does not name passes through byte for byte.
//!
//! A coroutine that is given storage gets an internal copy with three more parameters: the storage, a link to a side stack,
//! and one that asks the copy only to store its frame's size and alignment in the storage, and to return.
//!
//! ```text
//! call void @child.in(i32 0, ptr %answer, ptr null, ptr @child.in) alwaysinline
//! %size = load i64, ptr %answer
//! %slot = alloca i8, i64 %size
//! ...
//! call void @child.in(i32 %n, ptr %slot, ptr null, ptr null)
//! ```
//!
//! LLVM splits a coroutine before it optimises the callers. So the question is inlined and folds to a constant before
//! the holder is split in its turn, and each slot has just the size that LLVM's own layout needs. The question passes the
//! copy's address, so that until then no pass can specialise the copy and leave it without a frame.

/// Appends an instruction.
macro_rules! emit {
    ($out:expr, $($format:tt)*) => {{
        _ = writeln!($out, "  {}", format_args!($($format)*));
    }};
}

mod body;
mod header;
mod listing;
mod metadata;
mod slots;
mod syntax;

use std::ops::Range;

use coro_ir::edits::Version;

use self::body::Editor;
use self::listing::Listing;
use self::metadata::Cloner;

const SUPPORT: &str = include_str!("support.ll");
const CHAINS: &str = include_str!("chains.ll");
const PROMISES: &str = include_str!("promises.ll");

/// What the added code may call, each with its declaration.
const DECLARATIONS: [(&str, &str); 3] = [
    ("llvm.coro.size.i64", "i64 @llvm.coro.size.i64()"),
    ("llvm.coro.align.i64", "i64 @llvm.coro.align.i64()"),
    ("llvm.lifetime.start.p0", "void @llvm.lifetime.start.p0(i64, ptr)"),
];
const NEW: (&str, &str) = ("_Znwm", "ptr @_Znwm(i64)");
const DELETE: (&str, &str) = ("_ZdlPv", "void @_ZdlPv(ptr)");
const FOR_PROMISES: [(&str, &str); 2] =
    [("write", "i64 @write(i32, ptr, i64)"), ("abort", "void @abort()")];

/// Why a text cannot be edited.
type Result<T> = std::result::Result<T, String>;

/// `source` is the text that [`import_for_editing`](crate::import_for_editing) read.
pub fn edit(source: &str, versions: &[Version]) -> Result<String> {
    let listing = Listing::new(source);
    let editor = Editor::new(&listing, versions);
    let (mut replaced, mut added) = (Vec::<(Range<usize>, String)>::new(), String::new());
    let mut cloner = Cloner::new(&listing);
    for (number, version) in versions.iter().enumerate() {
        let range = listing.definition(&version.source)?;
        let text = editor.write(number, version, range.clone())?;
        match version.name == version.source {
            true => replaced.push((range, text)),
            false => added += &format!("\n{}", cloner.with_own_scopes(&text)),
        }
        added += &slots::complaints(version);
    }
    let with_hints = listing.definitions_with("@llvm.coro.dead(");
    let unedited: Vec<_> =
        with_hints.filter(|range| replaced.iter().all(|(edited, _)| edited != range)).collect();
    replaced
        .extend(unedited.into_iter().map(|at| (at.clone(), body::without_dead_hints(&source[at]))));
    replaced.sort_by_key(|(range, _)| range.start);

    let (mut text, mut copied) = (String::with_capacity(source.len() + added.len()), 0);
    for (range, new) in replaced {
        text += &source[copied..range.start];
        text += &new;
        copied = range.end;
    }
    text += &source[copied..];
    text += &added;
    text += &cloner.finish();
    text += SUPPORT;
    let mut needed = DECLARATIONS.to_vec();
    if !editor.on_side_stack.is_empty() {
        // A program that brings its own allocator may define only the form that it calls.
        let is_sized = listing.function("_ZdlPvm").is_some();
        let delete =
            if is_sized { "@_ZdlPvm(ptr %block, i64 %bytes)" } else { "@_ZdlPv(ptr %block)" };
        text += &CHAINS.replace("@DELETE", delete);
        text += &slots::measures(&editor)?;
        needed.extend([NEW, DELETE]);
    }
    if editor.checks_promises {
        text += PROMISES;
        needed.extend(FOR_PROMISES);
    }
    for (_, declaration) in needed.iter().filter(|(name, _)| listing.function(name).is_none()) {
        text += &format!("\ndeclare {declaration}\n");
    }
    Ok(text)
}
