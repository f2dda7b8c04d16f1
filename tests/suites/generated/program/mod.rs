//! Writes a random coroutine program in the text form.
//!
//! The writer keeps to SSA and to C++'s habits of ownership, but it does not prove its programs free of
//! undefined behaviour: that would rule out the shapes that are hardest for the compiler. Every statement
//! has a seed of its own and can be left out, so the one that the interpreter faults on is dropped instead.
//! Shrinking drops statements in the same way.

mod control;
mod counts;
mod data;
mod exceptions;
mod function;
mod handles;
mod holders;
mod owners;
mod scope;
mod suspends;
mod writer;

use std::collections::BTreeSet;

use self::function::{Kind, Plan, Style, Takes};
use self::writer::{Statement, Writer};
use crate::random::Random;

/// Declarations and helpers, with an empty line between them. A program gets those that it names.
const LIBRARY: &str = include_str!("library.coro");

/// What a run counts, to show that the generator still writes it.
pub mod feature {
    pub const UNMARKED_SLOT: &str = "slots without lifetime markers, first used after a save";
    pub const TYPED_CATCH: &str = "handlers for one type";
    pub const SEVERAL_RESULTS: &str = "functions with several results";
    pub const NO_RETURN_EXIT: &str = "exits by a `noreturn` call";
    pub const HEADER_IN_PROMISE: &str = "uses of a header inside a promise";
}

#[derive(Default)]
pub struct Program {
    pub source: String,
    /// For each line, the innermost statement that wrote it.
    statement_of_line: Vec<Option<u64>>,
    /// Outer ones before those inside them.
    pub statements: Vec<u64>,
    /// Each [`feature`], once for each use.
    pub features: Vec<&'static str>,
}

/// What all the functions of one program share.
struct Design<'a> {
    /// The first is `main`. Calls go down the list, but for recursion under a budget.
    plans: Vec<Plan>,
    /// Each statement, as often as it is likely. Most programs lack most kinds, so that the rest meet.
    repertoire: Vec<Statement>,
    /// How often, in percent, an owner or a call neglects a cleanup.
    carelessness: usize,
    /// Whether each promise ends in a header, which makes that part of it pass for a coroutine.
    has_headers: bool,
    dropped: &'a BTreeSet<u64>,
}

impl Program {
    pub fn new(seed: u64, dropped: &BTreeSet<u64>) -> Self {
        let design = Design::new(&mut Random::new(seed), dropped);
        let mut program = Self::default();
        let mut wanted = vec![0];
        let mut written = 0;
        while let Some(&index) = wanted.get(written) {
            let function = Writer::write_function(&design, index);
            for (line, statement) in &function.lines {
                program.source += line;
                program.source.push('\n');
                program.statement_of_line.push(*statement);
            }
            program.statements.extend(function.statements);
            program.features.extend(function.features);
            for callee in function.callees {
                if !wanted.contains(&callee) {
                    wanted.push(callee);
                }
            }
            written += 1;
        }
        program.add_library();
        program
    }

    /// An entry of the library names only those below it.
    fn add_library(&mut self) {
        for entry in LIBRARY.split("\n\n") {
            let Some(start) = entry.find('@') else { continue };
            let length = entry[start..].find(['(', ' ']).expect("something follows a name");
            if self.source.contains(&entry[start..start + length]) {
                self.source += entry.trim_end();
                self.source.push('\n');
            }
        }
    }

    /// Lines count from 1.
    pub fn statement_at(&self, line: u32) -> Option<u64> {
        *self.statement_of_line.get((line as usize).checked_sub(1)?)?
    }
}

impl<'a> Design<'a> {
    fn new(random: &mut Random, dropped: &'a BTreeSet<u64>) -> Self {
        let density = random.one_of(&[25, 40, 60, 100]);
        let tables = [
            data::STATEMENTS,
            control::STATEMENTS,
            exceptions::STATEMENTS,
            counts::STATEMENTS,
            owners::STATEMENTS,
            handles::STATEMENTS,
            holders::STATEMENTS,
            suspends::STATEMENTS,
        ];
        let mut repertoire = Vec::new();
        for &(weight, statement) in tables.into_iter().flatten() {
            if weight >= writer::ALWAYS || random.percent(density) {
                repertoire
                    .extend(std::iter::repeat_n(statement, weight * random.one_of(&[1, 1, 3])));
            }
        }
        let count = 3 + random.below(4);
        let plans = (0..count).map(|index| Plan::new(random, index, count)).collect();
        let carelessness = random.one_of(&[0, 0, 15, 50]);
        Self { plans, repertoire, carelessness, has_headers: random.percent(25), dropped }
    }
}

impl Plan {
    fn new(random: &mut Random, index: usize, count: usize) -> Self {
        let lasting = [Style::Lazy, Style::Lazy, Style::Eager, Style::Task, Style::Task];
        let kind = match (index, random.below(10)) {
            (0, _) => Kind::Main,
            (1, _) => Kind::Plain,
            _ if index == count - 1 => Kind::Coroutine(random.one_of(&lasting)),
            (_, 0..2) => Kind::Plain,
            (_, 2) => Kind::Factory,
            (_, 3) => random.one_of(&[Kind::Factory, Kind::FactoryInPlace]),
            (_, 4) => Kind::Coroutine(Style::Detached),
            _ => Kind::Coroutine(random.one_of(&lasting)),
        };
        let takes = match index {
            0 | 1 => Takes::Nothing,
            _ if kind == Kind::Coroutine(Style::Detached) && random.percent(40) => Takes::Mailbox,
            _ if kind == Kind::Plain || random.percent(45) => random.one_of(&[
                Takes::Nothing,
                Takes::Borrowed,
                Takes::Owned,
                Takes::Reference,
                Takes::Owner,
                Takes::Mailbox,
            ]),
            _ => Takes::Nothing,
        };
        let has_box = matches!(kind, Kind::Factory | Kind::Coroutine(_)) && random.percent(20);
        let box_position = has_box.then(|| random.one_of(&[0, 1, 1]));
        Self { kind, takes, box_position, copies_pointee: random.percent(12), seed: random.next() }
    }
}
