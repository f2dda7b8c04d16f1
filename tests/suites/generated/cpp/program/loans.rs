//! Coroutines that get an owner by reference and move its coroutine out, and what their callers do meanwhile.
//!
//! A lent owner is in the scope of neither side, since a task must not be moved while it is awaited.

use super::function::{Param, Plan, Type};
use super::writer::{Statement, Writer, emit};
use super::{owners, suspends};

pub const STATEMENTS: &[(usize, Statement)] = &[(12, lend)];

/// What a borrower does with the owner, before the rest of its body.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Loan {
    Takes,
    /// Suspends first, and may leave the owner alone.
    TakesLate,
    /// Puts the coroutine back after a suspend.
    GivesBack,
    GivesAway,
    /// Holds a bare handle across a suspend, so that it leaks if it is cancelled there.
    Careless,
}

impl Loan {
    /// Each as often as it is likely.
    pub const ALL: [Self; 7] = [
        Self::Takes,
        Self::Takes,
        Self::Takes,
        Self::TakesLate,
        Self::GivesBack,
        Self::GivesAway,
        Self::Careless,
    ];
}

impl Plan {
    pub fn lent(&self) -> Option<(Type, Loan)> {
        let &[Param::Lent(ty, loan)] = &self.params[..] else { return None };
        Some((ty, loan))
    }
}

impl Writer<'_> {
    /// Declares an owner to lend, and gives its place.
    pub fn owner_to_lend(&mut self, ty: Type) -> String {
        let value = match (self.random.percent(30), ty) {
            (true, _) => self.owner_value(ty, self.index, 30),
            (false, Type::Task) => {
                format!("lent_task<{}>({})", self.wait_type(true), self.number())
            }
            (false, _) => format!("lent_generator<{ty:?}>({})", self.number()),
        };
        let place = self.own(ty, &value, false);
        self.scope.owners.pop();
        if self.random.percent(70) {
            emit!(self, "watch({place});");
        }
        if self.random.percent(30) {
            emit!(self, "print({place}.step());");
        }
        place
    }

    /// Begins the body of a borrower.
    pub fn take_loan(&mut self, lent: &str, ty: Type, loan: Loan) {
        let suspend = |w: &mut Self| suspends::yield_number(w).or_else(|| suspends::wait(w));
        let value = match loan {
            Loan::TakesLate => {
                suspend(self);
                format!("{} ? std::move({lent}) : {ty:?}()", self.condition())
            }
            Loan::Careless => {
                let bare = self.name("bare");
                emit!(self, "void* {bare} = give_up({lent});");
                suspend(self);
                format!("adopt<{ty:?}>({bare})")
            }
            _ => format!("std::move({lent})"),
        };
        let place = self.own(ty, &value, false);
        if ty != Type::Task || suspends::await_task(self).is_none() {
            emit!(self, "print({place}.step());");
        }
        match loan {
            Loan::GivesAway => self.perhaps(&format!("keep({place});")),
            Loan::GivesBack => {
                suspend(self);
                emit!(self, "{lent}.swap({place});");
            }
            _ => {}
        }
    }
}

/// Makes a borrower, which then runs to its end, is cancelled on the way, never runs, or outlives this function.
pub fn lend(w: &mut Writer) -> Option<()> {
    let callee = w.callee(w.index, |plan| plan.lent().is_some())?;
    let plan = &w.design.plans[callee];
    let (result, (ty, loan)) = (plan.kind.owner()?, plan.lent()?);
    let lent = w.owner_to_lend(ty);
    let new_borrower = |w: &mut Writer| {
        let arguments = [w.number(), lent.clone()];
        let call = w.call_with(callee, &arguments);
        w.own(result, &call, true)
    };
    let borrower = new_borrower(w);
    match w.random.below(20) {
        0 | 1 => w.perhaps(&format!("keep({lent});")),
        2 => w.perhaps(&format!("give_up({lent});")),
        3 => w.perhaps(&format!("{lent} = {ty:?}();")),
        4 => emit!(w, "call_back(keep_owner<{ty:?}>, &{lent});"),
        5 => emit!(w, "print({lent}.step());"),
        6 => drop(new_borrower(w)),
        _ => {}
    }
    // These no longer need the owner once they have run.
    let may_outlive = matches!(loan, Loan::Takes | Loan::GivesAway | Loan::Careless);
    if may_outlive && w.random.percent(20) {
        emit!(w, "print({borrower}.step()), keep({borrower});");
    }
    for _ in 0..w.random.below(3) {
        owners::step(w);
    }
    Some(())
}
