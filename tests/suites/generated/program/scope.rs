//! Cleanups, and the chains of blocks that run them on each way out of a scope, as a C++ compiler's do.

use std::rc::Rc;

use super::writer::{Writer, edge, emit};
use crate::random::Random;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Return,
    /// Along a suspend's destroy edge.
    Destroy,
    Unwind,
}

const EXITS: [Exit; 3] = [Exit::Return, Exit::Destroy, Exit::Unwind];

#[derive(Clone)]
pub enum Guard {
    /// Code to run, but on the exit that it neglects.
    Cleanup { write: Rc<dyn Fn(&mut Writer)>, neglects: Option<Exit> },
    /// Where one kind of exit stops: a block that takes what the exit carries.
    Target(Exit, String),
    /// The same for exceptions, with the clauses that their landing pads need.
    Handler { block: String, clauses: String },
    /// Where `break` and `continue` go.
    Loop([String; 2]),
}

pub struct Entry {
    guard: Guard,
    /// A cleanup has its own choices, whichever statement first needs it.
    seed: u64,
    statement: Option<u64>,
    /// For each exit, the block that starts its way out from here.
    chains: [Option<String>; 3],
    pad: Option<String>,
}

impl Writer<'_> {
    pub fn guard(&mut self, guard: Guard) {
        let (seed, statement) = (self.random.next(), self.statement);
        self.scope.push(Entry { guard, seed, statement, chains: Default::default(), pad: None });
    }

    /// Runs some code on every way out of the current scope.
    pub fn defer(&mut self, write: impl Fn(&mut Writer) + 'static) {
        self.guard(Guard::Cleanup { write: Rc::new(write), neglects: None });
    }

    /// The same, but a careless program may forget one way.
    pub fn defer_carelessly(&mut self, write: impl Fn(&mut Writer) + 'static) {
        let exit = self.random.one_of(&[Exit::Unwind, Exit::Unwind, Exit::Return, Exit::Destroy]);
        let neglects = self.random.percent(self.design.carelessness).then_some(exit);
        self.guard(Guard::Cleanup { write: Rc::new(write), neglects });
    }

    pub fn scoped<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let (items, depth) = (self.items.len(), self.scope.len());
        let result = write(self);
        self.clean_down_to(depth);
        self.items.truncate(items);
        self.scope.truncate(depth);
        result
    }

    /// Writes the cleanups above a depth in line.
    pub fn clean_down_to(&mut self, depth: usize) {
        (depth..self.scope.len()).rev().for_each(|index| self.clean(index));
    }

    fn clean(&mut self, index: usize) {
        let entry = &self.scope[index];
        if let Guard::Cleanup { write, .. } = entry.guard.clone() {
            let random = std::mem::replace(&mut self.random, Random::new(entry.seed));
            let statement = std::mem::replace(&mut self.statement, entry.statement);
            write(self);
            (self.random, self.statement) = (random, statement);
        }
    }

    /// The depth of the innermost loop, and where its `break` and `continue` go.
    pub fn innermost_loop(&self) -> Option<(usize, [String; 2])> {
        self.scope.iter().enumerate().rev().find_map(|(depth, entry)| match &entry.guard {
            Guard::Loop(targets) => Some((depth, targets.clone())),
            _ => None,
        })
    }

    /// The types that an exit carries along its chain.
    pub fn cargo(&self, exit: Exit) -> &'static [&'static str] {
        match exit {
            Exit::Return => self.plan.kind.returned(),
            Exit::Destroy => &[],
            Exit::Unwind => &["ptr", "i32"],
        }
    }

    /// The block that leaves the current scope by this exit.
    pub fn way_out(&mut self, exit: Exit) -> String {
        self.way_out_below(self.scope.len(), exit)
    }

    fn way_out_below(&mut self, depth: usize, exit: Exit) -> String {
        let index =
            depth.checked_sub(1).expect("every function has a target for each of its exits");
        match &self.scope[index].guard {
            Guard::Target(own, block) if *own == exit => return block.clone(),
            Guard::Handler { block, .. } if exit == Exit::Unwind => return block.clone(),
            Guard::Cleanup { neglects, .. } if *neglects != Some(exit) => {}
            _ => return self.way_out_below(index, exit),
        }
        let kind = EXITS.iter().position(|&own| own == exit).expect("the list is complete");
        if let Some(block) = &self.scope[index].chains[kind] {
            return block.clone();
        }
        let (block, next) = (self.name("clean"), self.way_out_below(index, exit));
        self.aside(|w| {
            let cargo = w.open(&block, w.cargo(exit));
            w.clean(index);
            emit!(w, "jump {}", edge(&next, &cargo));
        });
        self.scope[index].chains[kind].insert(block).clone()
    }

    /// What follows a call that may unwind: a landing pad, unless there is no need or the program is careless.
    pub fn unwind(&mut self) -> String {
        let is_needed = self
            .scope
            .iter()
            .any(|entry| matches!(entry.guard, Guard::Cleanup { .. } | Guard::Handler { .. }));
        let is_forgotten = self.random.percent(self.design.carelessness);
        if !self.is_careful && (!is_needed || is_forgotten) {
            return String::new();
        }
        let index = self.scope.len() - 1;
        if self.scope[index].pad.is_none() {
            let mut clauses = String::from("cleanup");
            for entry in self.scope.iter().rev() {
                if let Guard::Handler { clauses: own, .. } = &entry.guard {
                    clauses += own;
                }
            }
            let (pad, next) = (self.name("pad"), self.way_out(Exit::Unwind));
            self.aside(|w| {
                w.open(&pad, &[]);
                let cargo = [w.name("%v"), w.name("%v")];
                emit!(w, "{} = landingpad {clauses}", cargo.join(", "));
                emit!(w, "jump {}", edge(&next, &cargo));
            });
            self.scope[index].pad = Some(pad);
        }
        format!(" unwind {}", self.scope[index].pad.as_deref().unwrap_or_default())
    }
}
