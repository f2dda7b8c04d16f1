//! The text of one function as it is written, and what is in scope at its end.

use super::Design;
use super::function::Plan;
use super::scope::Entry;
use crate::random::Random;

/// Writes a statement and says so, or writes nothing if it does not fit here.
pub type Statement = fn(&mut Writer) -> Option<()>;

/// A statement of at least this weight is in every program's repertoire.
pub const ALWAYS: usize = 6;

const MAX_NESTING: usize = 3;

/// Appends a line.
macro_rules! emit {
    ($writer:expr, $($format:tt)*) => {{
        let text = format!($($format)*);
        $writer.line(text)
    }};
}

/// Appends an instruction, and gives the name of its result.
macro_rules! value {
    ($writer:expr, $($format:tt)*) => {{
        let text = format!($($format)*);
        $writer.define(text)
    }};
}
pub(super) use {emit, value};

/// Something that later statements can use.
#[derive(Clone, Debug)]
pub enum Item {
    /// An `i32`.
    Number(String),
    /// Points to eight bytes that have been written.
    Pointer(String),
    /// A handle that is not null, and is not this scope's to destroy.
    Handle(String),
    /// The address of a handle or of null. Whoever takes the handle out has to destroy it.
    Owner(String),
    /// The address of a handle or of null, which coroutines wait in. It owns nothing.
    Mailbox(String),
    /// A handle whose promise counts its references. They may all have been dropped.
    Counted(String),
}

pub struct Writer<'a> {
    pub design: &'a Design<'a>,
    pub index: usize,
    pub plan: Plan,
    pub random: Random,
    pub lines: Vec<(String, Option<u64>)>,
    /// Slots, and blocks that stand aside from the flow. Both go after `lines`.
    pub slots: Vec<String>,
    pub aside: Vec<(String, Option<u64>)>,
    pub items: Vec<(u64, Item)>,
    pub scope: Vec<Entry>,
    pub statement: Option<u64>,
    pub statements: Vec<u64>,
    pub callees: Vec<usize>,
    /// Those of the [counted features](super::feature) that it has, once for each use.
    pub features: Vec<&'static str>,
    /// Whether every call that may unwind gets a landing pad.
    pub is_careful: bool,
    /// Whether a part of the promise is written before the frame exists.
    pub has_early_promise: bool,
    nesting: usize,
    names: usize,
}

impl<'a> Writer<'a> {
    pub fn new(design: &'a Design<'a>, index: usize) -> Self {
        let plan = design.plans[index];
        Self {
            design,
            index,
            plan,
            random: Random::new(plan.seed),
            lines: Vec::new(),
            slots: Vec::new(),
            aside: Vec::new(),
            items: Vec::new(),
            scope: Vec::new(),
            statement: None,
            statements: Vec::new(),
            callees: Vec::new(),
            features: Vec::new(),
            is_careful: false,
            has_early_promise: false,
            nesting: 0,
            names: 0,
        }
    }

    pub fn line(&mut self, text: String) {
        self.lines.push((format!("  {text}"), self.statement));
    }

    pub fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    pub fn define(&mut self, instruction: String) -> String {
        let name = self.name("%v");
        self.line(format!("{name} = {instruction}"));
        name
    }

    /// Starts a block, and gives its parameters.
    pub fn open(&mut self, label: &str, types: &[&str]) -> Vec<String> {
        let params: Vec<String> = types.iter().map(|_| self.name("%v")).collect();
        let typed: Vec<String> =
            params.iter().zip(types).map(|(param, ty)| format!("{param}: {ty}")).collect();
        self.lines.push((format!("{}:", edge(label, &typed)), self.statement));
        params
    }

    /// Writes whole blocks without ending the current one.
    pub fn aside(&mut self, write: impl FnOnce(&mut Self)) {
        let current = std::mem::take(&mut self.lines);
        write(self);
        let written = std::mem::replace(&mut self.lines, current);
        self.aside.extend(written);
    }

    pub fn slot(&mut self, size: usize, align: usize) -> String {
        let name = self.name("$s");
        self.slots.push(format!("  {name} = slot {size} align {align}"));
        name
    }

    pub fn offer(&mut self, item: Item) {
        self.items.push((self.random.next(), item));
    }

    pub fn pick<T>(&mut self, wanted: impl Fn(&Item) -> Option<T>) -> Option<T> {
        self.random.among(self.items.iter().filter_map(|(key, item)| Some((*key, wanted(item)?))))
    }

    pub fn number(&mut self) -> String {
        let picked =
            self.pick(|item| if let Item::Number(name) = item { Some(name.clone()) } else { None });
        picked.expect("every function starts with a number")
    }

    pub fn pointer(&mut self) -> String {
        let picked = self
            .pick(|item| if let Item::Pointer(name) = item { Some(name.clone()) } else { None });
        picked.expect("every function starts with a pointer")
    }

    pub fn owner(&mut self) -> Option<String> {
        self.pick(|item| if let Item::Owner(name) = item { Some(name.clone()) } else { None })
    }

    pub fn local_mailbox(&mut self) -> Option<String> {
        self.pick(|item| if let Item::Mailbox(name) = item { Some(name.clone()) } else { None })
    }

    /// A mailbox in scope, or a global one. `main` destroys what is left in those.
    pub fn mailbox(&mut self) -> String {
        let (global, is_local) =
            (self.random.one_of(&["@parked", "@parked", "@exported"]), self.random.percent(75));
        self.local_mailbox().filter(|_| is_local).unwrap_or_else(|| global.into())
    }

    /// A test that the compiler may or may not be able to decide, or to relate to another.
    pub fn condition(&mut self) -> String {
        let number =
            if self.random.percent(40) { value!(self, "call @roll()") } else { self.number() };
        let bits = value!(self, "and {number}, {}", self.random.one_of(&[1, 1, 2, 3]));
        value!(self, "icmp {} {bits}, 0", self.random.one_of(&["eq", "eq", "ne"]))
    }

    pub fn print(&mut self, number: &str) {
        emit!(self, "call @coro_print_i32({number})");
    }

    /// Writes code that runs if the condition holds, in a scope of its own.
    pub fn when(&mut self, condition: &str, write: impl FnOnce(&mut Self)) {
        let [then, after] = ["then", "after"].map(|stem| self.name(stem));
        emit!(self, "branch {condition}, {then}, {after}");
        self.open(&then, &[]);
        self.scoped(write);
        emit!(self, "jump {after}");
        self.open(&after, &[]);
    }

    pub fn unless_null(&mut self, pointer: &str, write: impl FnOnce(&mut Self)) {
        let is_set = value!(self, "icmp ne {pointer}, null");
        self.when(&is_set, write);
    }

    /// Whether a statement that holds others still fits.
    pub fn may_nest(&self) -> Option<()> {
        (self.nesting < MAX_NESTING).then_some(())
    }

    /// A few statements in the current scope.
    pub fn some_statements(&mut self) {
        let count = 1 + self.random.below(if self.nesting < 2 { 3 } else { 2 });
        self.random_statements(count);
    }

    pub fn random_statements(&mut self, count: usize) {
        for _ in 0..count {
            self.statement(|w| {
                // Each try has its own choices, so that one which stops fitting leaves the next as it was.
                let mut tries = Random::new(w.random.next());
                (0..8).find_map(|_| {
                    w.random = Random::new(tries.next());
                    w.random.one_of(&w.design.repertoire)(w)
                })
            });
        }
    }

    /// Writes one statement, unless it has been dropped.
    pub fn statement(&mut self, write: impl FnOnce(&mut Self) -> Option<()>) {
        let id = self.random.next();
        if self.design.dropped.contains(&id) {
            return;
        }
        self.statements.push(id);
        let outer_random = std::mem::replace(&mut self.random, Random::new(id));
        let outer = self.statement.replace(id);
        self.nesting += 1;
        write(self);
        self.nesting -= 1;
        (self.random, self.statement) = (outer_random, outer);
    }
}

/// A label with its arguments, if it has any.
pub fn edge(label: &str, args: &[String]) -> String {
    if args.is_empty() { label.to_owned() } else { format!("{label}({})", args.join(", ")) }
}
