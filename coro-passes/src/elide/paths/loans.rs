//! Follows an owner that is lent to a coroutine which may take the handle out of it.
//!
//! A coroutine *borrows* the objects on a pointer path from an argument to a tracked frame, if nobody else can reach them.
//! A walk of its whole life then has them to itself. If that walk never shares them, and at every end finds each
//! handle either still in place or replaced by null and dead, the loan is good.
//!
//! The caller keeps a lent object's cells but may not use them. Any access to it ends the loan, and leaves it shared and
//! unknown. If the borrower is destroyed first, the cells are true again, with each handle possibly null.
//!
//! ```text
//! %thief = call @thief($owner) ; $owner is lent; @thief may empty it when it runs, and then destroys what it took
//! call @publish(%thief)
//! coro.destroy %thief          ; $owner holds the frame, or null if that is dead
//! call @drop($owner)           ; alive = {}
//! ```

use super::state::{Cell, Known, Name, Object, State};

/// The borrowed objects, each with its cells that lead to an instance.
#[derive(Clone, Default)]
pub(super) struct Loan(Vec<(Name, Vec<Cell>)>);

/// Nobody else can reach it, and it exists on every path: a join forgets what became of the handle in a freed object.
fn is_private(object: &Object) -> bool {
    !(object.is_shared || object.is_lent || object.is_gone || object.may_be_null)
}

impl Loan {
    /// What a coroutine could borrow, given the state at its entry and the instances that it does not own.
    pub fn new(entry: &State, instances: &[Name]) -> Self {
        let leads_to_instance = |cell: &&Cell| {
            entry.instances_behind([cell.content]).iter().any(|name| instances.contains(name))
        };
        let objects = entry.objects.iter();
        let private =
            objects.filter(|(_, object)| is_private(object) && object.coroutine.is_none());
        let holders = private.map(|(&name, object)| {
            (name, object.cells.iter().filter(leads_to_instance).copied().collect::<Vec<_>>())
        });
        Self(holders.filter(|(_, cells)| !cells.is_empty()).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, name: Name) -> bool {
        self.0.binary_search_by_key(&name, |&(borrowed, _)| borrowed).is_ok()
    }

    /// Whether the ramp's exit has given up one of the cells, so that a loan would tell the caller more.
    pub fn improves(&self, exit: &State) -> bool {
        let is_lost = |(name, cells): &(Name, Vec<Cell>)| {
            cells.iter().any(|cell| !exit.cells(*name).contains(cell))
        };
        exit.is(Name::OwnFrame, |frame| !frame.is_gone)
            && self.0.iter().all(|&(name, _)| exit.is(name, |object| object.is_shared))
            && self.0.iter().any(is_lost)
    }

    /// Whether the borrower may end in this state.
    pub fn is_repaid(&self, state: &State) -> bool {
        self.0.iter().all(|(name, lent)| {
            let is_emptied = |cell: &Cell| {
                let is_dead = |held| !self.contains(held) && state.is(held, |held| held.is_gone);
                cell.content.object().is_some_and(is_dead)
                    && state.cells(*name).contains(&Cell { content: Known::Bits(0), ..*cell })
            };
            // The caller will know no other cell, so none may lead back to a borrowed object.
            let others = state.cells(*name).iter().filter(|cell| !lent.contains(cell));
            let reached = state.reachable(others.filter_map(|cell| cell.content.object()));
            state.is(*name, is_private)
                && lent.iter().all(|cell| state.cells(*name).contains(cell) || is_emptied(cell))
                && !reached.into_iter().any(|name| self.contains(name))
        })
    }

    /// Makes the coroutine the borrower, in an exit of its ramp.
    pub fn grant(&self, exit: &mut State) {
        for (name, cells) in &self.0 {
            let object = exit.object_mut(*name);
            (object.cells, object.is_shared, object.is_lent) = (cells.clone(), false, true);
        }
        exit.object_mut(Name::OwnFrame).borrows = self.0.iter().map(|&(name, _)| name).collect();
    }
}

impl State<'_> {
    /// Someone other than its borrower touches the object, or may from now on.
    pub fn recall(&mut self, name: Name) {
        if self.is(name, |object| object.is_lent) {
            self.share(Known::start_of(name));
        }
    }

    /// This coroutine has ended.
    pub fn repay(&mut self, borrower: Name) {
        let borrowed = self.object(borrower).borrows.clone();
        if !borrowed.iter().all(|&name| self.is(name, |object| object.is_lent)) {
            return;
        }
        for &name in &borrowed {
            self.object_mut(name).is_lent = false;
            let held = self.cells(name).iter().filter_map(|cell| cell.content.object());
            for held in held.filter(|held| !borrowed.contains(held)).collect::<Vec<_>>() {
                self.object_mut(held).may_be_null = true;
            }
        }
    }
}
