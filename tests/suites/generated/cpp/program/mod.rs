//! Writes a random C++ program that is valid and deterministic by construction.
//!
//! These rules keep a coroutine from being resumed or destroyed while it runs, and a reference from dangling:
//!
//! - Only a *driver* wakes a waiting coroutine or empties a global owner. No coroutine is running then, because
//!   only `main` and other drivers call one.
//! - A generator suspends only to yield, or with an awaiter that resumes it at once. So its owner may always step it.
//! - A task is awaited only by its owner, and leaves the place where it waits when it is destroyed.
//! - A coroutine that borrows a variable is *tied*: it stays in the owner that it was made for, which is not lent on.
//! - A thread is joined as soon as it is started, and only its first function ends it early.
//!
//! The rules still hold when any line is removed, or any line that opens a block together with that block.

mod awaiters;
mod calls;
mod control;
mod data;
mod drivers;
mod function;
pub mod headers;
mod idioms;
mod loans;
mod owners;
mod suspends;
mod writer;

use self::awaiters::Awaiter;
use self::function::{Kind, Param, Plan, Type};
use self::loans::Loan;
use self::writer::{Statement, Writer};
use crate::random::Random;

const PRELUDE: &str = include_str!("../prelude.h");

/// A statement of at least this weight is in every program's repertoire.
const ALWAYS: usize = 6;

#[derive(Clone)]
pub struct Program {
    /// What clang needs, whatever it makes of the program.
    pub flags: Vec<&'static str>,
    /// The settings and the prelude.
    pub head: String,
    /// One statement to a line, indented by its depth.
    pub body: String,
}

/// What all the functions of one program share.
struct Design {
    /// Calls go down the list, but for recursion under a budget.
    plans: Vec<Plan>,
    awaiters: Vec<Awaiter>,
    /// Each statement, as often as it is likely. Most programs lack many kinds, so that the rest meet.
    repertoire: Vec<Statement>,
    has_exceptions: bool,
    /// It has a short repertoire, and mostly plain owners.
    has_focus: bool,
    /// Its awaiters and idioms pass no frame to code out of sight, which could then overwrite an owner.
    is_closed: bool,
    has_header: bool,
    /// The types whose coroutines start suspended.
    lazy: Vec<Type>,
}

impl Program {
    pub fn new(seed: u64) -> Self {
        let mut random = Random::new(seed);
        let design = Design::new(&mut random);
        let mut flags = vec!["-std=c++20"];
        flags.extend((!design.has_exceptions).then_some("-fno-exceptions"));

        let mut body: String = design.awaiters.iter().map(|awaiter| &*awaiter.definition).collect();
        let (mut wanted, mut definitions) = (vec![0], Vec::new());
        while let Some(&index) = wanted.get(definitions.len()) {
            let function = Writer::write_function(&design, index);
            for callee in function.callees {
                if !wanted.contains(&callee) {
                    wanted.push(callee);
                }
            }
            definitions.push((index, function.text));
        }
        // Callees come first, so nothing needs a declaration.
        definitions.sort();
        body.extend(definitions.into_iter().rev().map(|(_, text)| text));
        body += &Writer::write_main(&design).text;
        Self { flags, head: design.settings(&mut random) + PRELUDE, body }
    }

    pub fn source(&self) -> String {
        format!("{}{}\n{}", self.head, headers::text_for(&self.body), self.body)
    }
}

impl Design {
    fn new(random: &mut Random) -> Self {
        let has_focus = random.percent(40);
        let repertoire = if has_focus { focused_repertoire(random) } else { repertoire(random) };
        let has_exceptions = random.percent(if has_focus { 50 } else { 75 });
        let is_closed = has_focus && random.percent(70);
        let mut lazy = vec![Type::Job];
        lazy.extend(Type::OWNERS.into_iter().filter(|_| random.percent(70)));
        Self {
            plans: plans(random, if has_focus { 40 } else { 10 }),
            awaiters: (0..3)
                .map(|index| Awaiter::new(random, index, has_exceptions, is_closed))
                .collect(),
            repertoire,
            has_exceptions,
            has_focus,
            is_closed,
            has_header: random.percent(40),
            lazy,
        }
    }

    /// The macros that the prelude asks for.
    fn settings(&self, random: &mut Random) -> String {
        let waits_in = |place| self.awaiters.iter().any(|own| own.definition.contains(place));
        let switches = [
            ("UNIQUE_IS_LAZY", self.lazy.contains(&Type::Unique)),
            ("SHARED_IS_LAZY", self.lazy.contains(&Type::Shared)),
            ("TASK_IS_LAZY", self.lazy.contains(&Type::Task)),
            ("HAS_RING", waits_in("put_in_ring")),
            ("HAS_QUEUE", waits_in("enqueue")),
            ("HAS_HEADER", self.has_header),
            ("HAS_WATCH", self.plans.iter().any(|plan| plan.lent().is_some())),
            ("IDIOMS_ESCAPE", !self.is_closed),
            ("HELPER_IS_TAKEN", random.percent(30)),
            ("HEADER_IS_FIRST", random.percent(50)),
            ("HAS_ALLOCATOR", random.percent(20)),
            ("FAILURE_IS_THROWN", random.percent(50)),
        ];
        let (plain, atomic) = ("(count += by)", "__atomic_add_fetch(&count, by, __ATOMIC_ACQ_REL)");
        let texts = [
            ("HELPER", random.one_of(&["", "[[gnu::noinline]]"])),
            ("MEMBER", random.one_of(&["", "", "", "[[gnu::noinline]]"])),
            ("TASK_ATTRIBUTE", random.one_of(&["", "", "[[clang::coro_await_elidable]]"])),
            ("COUNT(count, by)", random.one_of(&[plain, plain, plain, atomic])),
        ];
        let switches = switches.map(|(name, is_on)| (name, if is_on { "true" } else { "false" }));
        switches
            .iter()
            .chain(&texts)
            .map(|(name, text)| format!("#define {name} {text}\n"))
            .collect()
    }
}

fn repertoire(random: &mut Random) -> Vec<Statement> {
    let density = random.one_of(&[30, 50, 80]);
    let tables = [
        data::STATEMENTS,
        control::STATEMENTS,
        calls::STATEMENTS,
        owners::STATEMENTS,
        suspends::STATEMENTS,
        drivers::STATEMENTS,
        loans::STATEMENTS,
        idioms::STATEMENTS,
    ];
    let mut repertoire = Vec::new();
    for &(weight, statement) in tables.into_iter().flatten() {
        if weight >= ALWAYS || random.percent(density) {
            let times = weight * random.one_of(&[1, 1, 4]);
            repertoire.extend(std::iter::repeat_n(statement, times));
        }
    }
    repertoire
}

/// Two idioms, loans, and little else. Among all the other statements, the proofs of an idiom seldom get their turn.
fn focused_repertoire(random: &mut Random) -> Vec<Statement> {
    let others = repertoire(random);
    let mut focus: Vec<Statement> = vec![loans::lend, loans::lend];
    focus.extend((0..2).map(|_| random.one_of(idioms::STATEMENTS).1));
    focus.push(random.one_of(&others));
    focus
}

/// Drivers, then functions of any other kind, and at the end coroutines. A program has few types, so that
/// what one function makes fits another. `borrowers` is the percentage of owned coroutines that get a loan.
fn plans(random: &mut Random, borrowers: usize) -> Vec<Plan> {
    let owners = [random.one_of(&Type::OWNERS), random.one_of(&Type::OWNERS)];
    let unowned = random.one_of(&[Type::Job, Type::Spawned]);
    let mut kinds = vec![random.one_of(&[Kind::Driver, Kind::Driver, Kind::Thread])];
    for _ in 0..=random.below(3) {
        let owner = random.one_of(&owners);
        kinds.push(match random.below(8) {
            0 if kinds.len() == 1 => random.one_of(&[Kind::Driver, Kind::Thread]),
            0 | 1 => Kind::Plain,
            2..4 => Kind::Factory(owner),
            4..7 => Kind::Coroutine(unowned),
            _ => Kind::Coroutine(owner),
        });
    }
    kinds.extend(owners.map(Kind::Coroutine));
    let mut plan = |kind: Kind| {
        let mut params = Vec::new();
        if matches!(kind, Kind::Coroutine(ty) if owners.contains(&ty)) && random.percent(borrowers)
        {
            params.push(Param::Lent(
                random.one_of(&[Type::Unique, Type::Task, owners[0]]),
                random.one_of(&Loan::ALL),
            ));
            return Plan { kind, params, seed: random.next() };
        }
        while !matches!(kind, Kind::Driver | Kind::Thread) && params.len() < 2 && random.percent(45)
        {
            let owner = random.one_of(&[owners[0], owners[1], owners[1]]);
            let may_borrow = kind != Kind::Coroutine(unowned);
            params.push(match random.below(5) {
                0 if may_borrow => Param::BorrowedNumber,
                1 if may_borrow && owner.is_generator() => Param::Borrowed(owner),
                _ => Param::Owned(owner),
            });
        }
        Plan { kind, params, seed: random.next() }
    };
    kinds.into_iter().map(&mut plan).collect()
}
