//! Statements that only a coroutine can have.

use super::function::{Kind, Type};
use super::writer::{Statement, Writer, emit};

pub const STATEMENTS: &[(usize, Statement)] =
    &[(10, yield_number), (2, yield_many), (10, wait), (8, await_task)];

impl Writer<'_> {
    /// The type of this coroutine, if it may suspend here.
    pub fn may_suspend(&self) -> Option<Type> {
        let Kind::Coroutine(ty) = self.kind else { return None };
        (!self.scope.is_in_handler).then_some(ty)
    }

    /// The name of an awaiter type that this coroutine may use.
    fn awaiter(&mut self, must_be_trivial: bool) -> Option<String> {
        let may_park = !self.may_suspend()?.is_generator();
        let fitting = self.design.awaiters.iter().filter(|awaiter| {
            (may_park || !awaiter.parks) && (awaiter.is_trivial || !must_be_trivial)
        });
        Some(self.random.among((0..).zip(fitting))?.name.clone())
    }

    /// Awaits something, often with a new value that lives across just this suspend.
    pub fn await_value(&mut self, awaited: &str) {
        match self.random.below(4) {
            0 => self.define(&format!("co_await {awaited}")),
            1 => emit!(self, "print(({}) + co_await {awaited});", self.number()),
            _ => {
                let (kept, ty) =
                    (self.name("k"), self.random.one_of(&["unsigned", "long", "char"]));
                emit!(self, "{ty} {kept} = {};", self.number());
                emit!(self, "print(co_await {awaited});");
                emit!(self, "print({kept});");
            }
        }
    }
}

pub fn yield_number(w: &mut Writer) -> Option<()> {
    w.may_suspend().filter(|ty| ty.is_generator())?;
    emit!(w, "co_yield {};", w.number());
    Some(())
}

fn yield_many(w: &mut Writer) -> Option<()> {
    w.may_suspend().filter(|ty| ty.is_generator()).and(w.may_nest())?;
    w.counted_loop(50, |w| {
        yield_number(w);
        w.statements(1);
    });
    Some(())
}

pub fn wait(w: &mut Writer) -> Option<()> {
    let awaiter = w.awaiter(false)?;
    w.await_value(&format!("{awaiter}{{}}"));
    Some(())
}

/// Awaits a variable that nothing has written yet. A jump may bypass its declaration.
pub fn wait_on_variable(w: &mut Writer) -> Option<()> {
    let (awaiter, name) = (w.awaiter(true)?, w.name("w"));
    emit!(w, "{awaiter} {name};");
    w.block("", |w| {
        let count = w.random.below(2);
        w.statements(count);
        w.await_value(&name);
    });
    Some(())
}

pub fn await_task(w: &mut Writer) -> Option<()> {
    w.may_suspend().filter(|ty| !ty.is_generator())?;
    let held = w.owner(|owner| owner.ty == Type::Task).filter(|_| w.random.percent(60));
    let task = match held {
        Some(owner) => owner.place,
        None => {
            let maker = w.callee(w.index, |plan| plan.kind.owner() == Some(Type::Task))?;
            w.call(maker)
        }
    };
    w.await_value(&task);
    Some(())
}
