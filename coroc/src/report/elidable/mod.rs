//! The help that makes a type `[[clang::coro_await_elidable]]` without editing its library.
//!
//! Clang marks a call as safe to elide if it is the operand of a `co_await`, and both its result and that of the
//! coroutine that awaits it have the attribute. A declaration that comes before a class's definition can add it.

mod awaits;
mod declaration;
mod header;

use std::cell::RefCell;
use std::collections::HashMap;

use coro_ir::{Loc, Module, Name};
use coro_passes::remark::{Reason, Remark, Verdict};

use self::awaits::DirectAwaits;
use self::declaration::{Class, Declaration};

const ATTRIBUTE: &str = "[[clang::coro_await_elidable]]";
/// Each class that is looked up costs a search of all the symbols, and the reading of a few files.
const MAX_CLASSES: usize = 64;

#[derive(Default)]
pub(super) struct Elidable {
    awaits: DirectAwaits,
    /// Every function's symbol and place. Their manglings and their files tell how a class is declared.
    functions: Vec<(Name, Loc)>,
    max_elided_size: u64,
    declarations: RefCell<HashMap<Class, Option<Declaration>>>,
}

impl Elidable {
    pub fn new(ir: &Module, max_elided_size: u64) -> Self {
        let awaits = DirectAwaits::new(ir);
        let functions = ir.bodies().filter(|_| !awaits.is_empty());
        let functions = functions.map(|(symbol, _)| (ir[symbol].name.clone(), ir[symbol].loc));
        Self { functions: functions.collect(), awaits, max_elided_size, ..Self::default() }
    }

    /// The change and what it promises, on a line each. None where the attribute would not get this frame elided.
    pub fn help(&self, remark: &Remark, ir: &Module) -> Option<String> {
        let lacks_proof = matches!(
            remark.verdict,
            Verdict::Heap(
                Reason::Escapes
                    | Reason::NotDestroyed
                    | Reason::Unwinds
                    | Reason::Overlaps
                    | Reason::UnknownCallee
                    | Reason::TooComplex
            )
        );
        if !lacks_proof || remark.frame.is_some_and(|(size, _)| size > self.max_elided_size) {
            return None;
        }
        let [child, parent] = self.awaits.classes_at(remark)?;
        let mut classes = vec![Class::parse(child)?, Class::parse(parent)?];
        classes.sort();
        classes.dedup();
        let listed = |classes: &[&Class], word: &str| {
            classes.iter().map(|class| format!("`{class}`")).collect::<Vec<_>>().join(word)
        };

        let (mut declared, mut closed, mut lines) = (Vec::new(), Vec::new(), Vec::new());
        let mut is_guess = false;
        for class in &classes {
            match self.declaration(class, ir) {
                Some(declaration) => {
                    is_guess |= declaration.is_guess;
                    declared.push(class);
                    lines.push(declaration.text);
                }
                None => closed.push(class),
            }
        }
        let mut changes = Vec::new();
        if !closed.is_empty() {
            let closed = listed(&closed, " and of ");
            changes.push(format!("add `{ATTRIBUTE}` to each definition of {closed}"));
        }
        if !declared.is_empty() {
            let (declared, lines) = (listed(&declared, " and "), lines.join(" "));
            changes.push(format!("put this line before what defines {declared}: `{lines}`"));
        }
        let mut help = format!(
            "it is awaited directly, so with clang 20 or later, {}\n\
             that promises, with no check, that each {} awaited in this way is destroyed by the end \
             of its statement, even if its parent is destroyed while it waits",
            changes.join(", and "),
            listed(&classes.iter().collect::<Vec<_>>(), " or "),
        );
        if is_guess {
            help += "\nthe line is inferred from symbols: if clang rejects it, copy the template \
                     parameters and any `inline namespace` from the definition";
        }
        Some(help)
    }

    fn declaration(&self, class: &Class, ir: &Module) -> Option<Declaration> {
        let mut known = self.declarations.borrow_mut();
        if !known.contains_key(class) && known.len() < MAX_CLASSES {
            known.insert(class.clone(), class.declaration(&self.functions, ir));
        }
        known.get(class)?.clone()
    }
}
