//! The text of one function as it is written, and what is in scope at its end.

use super::Design;
use super::function::{Kind, Type};
use crate::random::Random;

/// Writes a statement and says so, or writes nothing if it does not fit here.
pub type Statement = fn(&mut Writer) -> Option<()>;

const MAX_DEPTH: usize = 4;
/// A function this long gets no more blocks.
const MAX_BYTES: usize = 900;

/// Appends a line.
macro_rules! emit {
    ($writer:expr, $($format:tt)*) => {{
        let text = format!($($format)*);
        $writer.line(&text)
    }};
}
pub(super) use emit;

/// An object that holds a coroutine or nothing.
#[derive(Clone)]
pub struct Owner {
    /// An lvalue.
    pub place: String,
    pub ty: Type,
    /// Whether its coroutine borrows a variable.
    pub is_tied: bool,
}

/// What a block inherits from those around it.
#[derive(Clone, Default)]
pub struct Scope {
    /// Lvalues of type `unsigned`.
    pub numbers: Vec<String>,
    pub owners: Vec<Owner>,
    pub is_in_loop: bool,
    /// C++ allows no suspend there.
    pub is_in_handler: bool,
    /// A `catch (...)` would stop the unwinding of a thread, which aborts.
    pub is_under_catch_all: bool,
    depth: usize,
}

pub struct Writer<'a> {
    pub design: &'a Design,
    pub index: usize,
    pub kind: Kind,
    pub random: Random,
    pub text: String,
    pub scope: Scope,
    pub callees: Vec<usize>,
    names: usize,
}

impl<'a> Writer<'a> {
    pub fn new(design: &'a Design, index: usize) -> Self {
        let plan = &design.plans[index];
        Self {
            design,
            index,
            kind: plan.kind,
            random: Random::new(plan.seed),
            text: String::new(),
            scope: Scope::default(),
            callees: Vec::new(),
            names: 0,
        }
    }

    pub fn line(&mut self, text: &str) {
        self.text += &format!("{}{text}\n", "  ".repeat(self.scope.depth));
    }

    pub fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    /// Writes lines one level deeper, in a scope of their own.
    pub fn indented(&mut self, write: impl FnOnce(&mut Self)) {
        let outer = self.scope.clone();
        self.scope.depth += 1;
        write(self);
        self.scope = outer;
    }

    /// Writes `head { ... }`.
    pub fn block(&mut self, head: &str, write: impl FnOnce(&mut Self)) {
        self.line(format!("{head} {{").trim_start());
        self.indented(write);
        self.line("}");
    }

    /// Whether a statement that holds others still fits.
    pub fn may_nest(&self) -> Option<()> {
        (self.scope.depth < MAX_DEPTH && self.text.len() < MAX_BYTES).then_some(())
    }

    pub fn statements(&mut self, count: usize) {
        for _ in 0..count {
            (0..12).find_map(|_| self.random.one_of(&self.design.repertoire)(self));
        }
    }

    pub fn some_statements(&mut self) {
        let count = 1 + self.random.below(2);
        self.statements(count);
    }

    /// Declares a number.
    pub fn define(&mut self, value: &str) {
        let name = self.name("n");
        emit!(self, "unsigned {name} = {value};");
        self.scope.numbers.push(name);
    }

    pub fn variable(&mut self) -> String {
        self.scope.numbers[self.random.below(self.scope.numbers.len())].clone()
    }

    pub fn number(&mut self) -> String {
        match self.random.below(8) {
            0 => self.random.below(10).to_string() + "u",
            1 => "roll()".into(),
            2 | 3 => format!("{} * {} + 1", self.variable(), 3 + self.random.below(9)),
            4 => format!("({} ^ {})", self.variable(), self.variable()),
            _ => self.variable(),
        }
    }

    /// A test that the compiler may or may not be able to decide, or to relate to another.
    pub fn condition(&mut self) -> String {
        let number = if self.random.percent(50) { "roll()".into() } else { self.variable() };
        format!("{number} % {} {} 0", 2 + self.random.below(2), self.random.one_of(&["==", "!="]))
    }

    /// One of the owners in scope that are wanted, most often the newest.
    pub fn owner(&mut self, wanted: impl Fn(&Owner) -> bool) -> Option<Owner> {
        let newest = self.scope.owners.iter().rev().filter(|owner| wanted(owner));
        let candidates = (0..).zip(newest.take(self.random.one_of(&[1, 4])));
        self.random.among(candidates).cloned()
    }

    /// An owner of this type whose coroutine may go anywhere.
    pub fn untied(&mut self, ty: Type) -> Option<String> {
        Some(self.owner(|owner| owner.ty == ty && !owner.is_tied)?.place)
    }
}
