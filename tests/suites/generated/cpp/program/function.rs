//! The kinds of function, and how each begins and ends.

use super::loans::Loan;
use super::writer::{Owner, Writer, emit};
use super::{Design, drivers, owners, suspends};

/// A coroutine's return type. Each has the name that the prelude gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Unique,
    Shared,
    Task,
    Job,
    Spawned,
}

impl Type {
    pub const OWNERS: [Self; 3] = [Self::Unique, Self::Shared, Self::Task];

    pub fn is_generator(self) -> bool {
        matches!(self, Self::Unique | Self::Shared)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Runs only while no coroutine does.
    Driver,
    /// A driver that is the first function of its thread.
    Thread,
    Plain,
    /// A plain function that returns an owner.
    Factory(Type),
    Coroutine(Type),
}

impl Kind {
    /// The type of the owner that a call gives.
    pub fn owner(self) -> Option<Type> {
        let (Self::Factory(ty) | Self::Coroutine(ty)) = self else { return None };
        Type::OWNERS.contains(&ty).then_some(ty)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Param {
    Owned(Type),
    Borrowed(Type),
    BorrowedNumber,
    /// An owner that the coroutine may empty. It is the only parameter of its function.
    Lent(Type, Loan),
}

pub struct Plan {
    pub kind: Kind,
    /// Those after the first, which is a number.
    pub params: Vec<Param>,
    pub seed: u64,
}

impl Plan {
    /// Whether the result of a call refers to the caller's variables.
    pub fn ties(&self) -> bool {
        matches!(self.kind, Kind::Coroutine(_))
            && self.params.iter().any(|param| !matches!(param, Param::Owned(_)))
    }
}

impl<'a> Writer<'a> {
    pub fn write_function(design: &'a Design, index: usize) -> Self {
        let mut w = Self::new(design, index);
        let hint = if w.random.percent(40) { "[[gnu::noinline]] " } else { "" };
        let linkage = w.random.one_of(&["static ", "static ", "inline ", ""]);
        let result = match w.kind {
            Kind::Factory(ty) | Kind::Coroutine(ty) => format!("{ty:?}"),
            _ => "unsigned".into(),
        };
        w.scope.numbers.push("a".into());
        let params: String = design.plans[index].params.iter().map(|&own| w.param(own)).collect();
        w.block(&format!("{hint}{linkage}{result} f{index}(unsigned a{params})"), Self::body);
        w
    }

    /// Brings a parameter into scope, and gives its declaration.
    fn param(&mut self, param: Param) -> String {
        if let Param::Lent(ty, _) = param {
            return format!(", {ty:?}& lent");
        }
        let name = self.name("p");
        let (Param::Owned(ty) | Param::Borrowed(ty)) = param else {
            self.scope.numbers.push(name.clone());
            return format!(", unsigned& {name}");
        };
        self.scope.owners.push(Owner { place: name.clone(), ty, is_tied: false });
        format!(", {ty:?}{} {name}", if param == Param::Borrowed(ty) { "&" } else { "" })
    }

    fn body(&mut self) {
        let is_coroutine = matches!(self.kind, Kind::Coroutine(_));
        if let Some((ty, loan)) = self.design.plans[self.index].lent() {
            self.take_loan("lent", ty, loan);
        }
        if self.random.percent(if is_coroutine { 25 } else { 70 }) {
            owners::create(self);
        }
        // A function that does next to nothing is one that the proofs can see through.
        let count = self.random.one_of(if self.index == 0 { &[2, 3, 5] } else { &[0, 2, 3] });
        self.statements(count);
        if is_coroutine && self.random.percent(60) {
            suspends::yield_number(self).or_else(|| suspends::wait(self));
            self.some_statements();
        }
        if self.random.percent(50) {
            drivers::end_thread(self);
        }
        self.leave();
    }

    /// Writes a `return` or a `co_return`.
    pub fn leave(&mut self) {
        match self.kind {
            Kind::Factory(ty) => emit!(self, "return {};", self.owner_value(ty, self.index, 70)),
            Kind::Coroutine(Type::Task) => emit!(self, "co_return {};", self.number()),
            Kind::Coroutine(_) => emit!(self, "co_return;"),
            _ => emit!(self, "return {};", self.number()),
        }
    }

    /// Calls the first function a few times, and uses whatever it has left in the globals.
    pub fn write_main(design: &'a Design) -> Self {
        let mut w = Self::new(design, 0);
        let runner = if w.kind == Kind::Thread { "run_on_thread" } else { "call_back" };
        let owners = Type::OWNERS
            .into_iter()
            .filter(|&ty| design.plans.iter().any(|plan| plan.kind.owner() == Some(ty)));
        w.block("static unsigned settle(unsigned a)", |w| {
            emit!(w, "for (int i = 0; i < 4; ++i) wake(mailbox), wake_ring(), wake_queue();");
            for ty in owners {
                emit!(w, "print({ty:?}(std::move(kept<{ty:?}>())).step());");
            }
            emit!(w, "if (watched) print(watched->value);");
            emit!(w, "return a;");
        });
        w.block("int main()", |w| {
            w.block("for (unsigned long round = 0; round < 6; ++round)", |w| {
                emit!(w, "{runner}(guarded<f0>, (void*)round);");
                emit!(w, "scribble();");
                emit!(w, "guarded<settle>(nullptr);");
            });
        });
        w
    }
}
