//! Calls and their arguments, and the coroutines that nobody owns.

use super::function::{Kind, Param, Plan, Type};
use super::writer::{Statement, Writer, emit};

pub const STATEMENTS: &[(usize, Statement)] =
    &[(8, call_plain), (8, spawn), (8, post), (2, recurse)];

impl Writer<'_> {
    /// A function further down the list than `after`. A thread may end without destroying its variables, so it
    /// ties no coroutine to them.
    pub fn callee(&mut self, after: usize, wanted: impl Fn(&Plan) -> bool) -> Option<usize> {
        let may_tie = self.kind != Kind::Thread;
        let later = self.design.plans.iter().enumerate().skip(after + 1);
        let fitting = later.filter(|(_, plan)| wanted(plan) && (may_tie || !plan.ties()));
        self.random.among(fitting.map(|(index, plan)| (plan.seed, index)))
    }

    /// An expression that calls a function. It may declare variables to lend.
    pub fn call(&mut self, callee: usize) -> String {
        let mut arguments = vec![self.number()];
        for &param in &self.design.plans[callee].params {
            arguments.push(self.argument(callee, param));
        }
        self.call_with(callee, &arguments)
    }

    pub fn argument(&mut self, callee: usize, param: Param) -> String {
        match param {
            Param::BorrowedNumber => self.variable(),
            Param::Owned(ty) => self.owner_value(ty, callee, 50),
            Param::Lent(ty, _) => self.owner_to_lend(ty),
            Param::Borrowed(ty) => self.untied(ty).unwrap_or_else(|| {
                let value = self.owner_value(ty, callee, 0);
                self.own(ty, &value, false)
            }),
        }
    }

    /// Calls directly, through a pointer, or through a virtual function.
    pub fn call_with(&mut self, callee: usize, arguments: &[String]) -> String {
        self.callees.push(callee);
        let arguments = arguments.join(", ");
        let is_recursive = callee == self.index;
        match self.random.below(if is_recursive { 3 } else { 20 }) {
            0 => format!("hidden(f{callee})({arguments})"),
            1 => format!("dispatch(Virtual([&] {{ return f{callee}({arguments}); }}))"),
            _ => format!("f{callee}({arguments})"),
        }
    }

    /// An rvalue whose coroutine may go anywhere: from a variable, this often in percent, or else a new one from
    /// a function below `after`.
    pub fn owner_value(&mut self, ty: Type, after: usize, reuse: usize) -> String {
        if let Some(place) = self.untied(ty).filter(|_| self.random.percent(reuse)) {
            return match self.random.below(3) {
                0 if ty == Type::Shared => format!("Shared({place})"),
                1 if ty == Type::Shared => format!("Shared({place}.frame)"),
                _ => format!("std::move({place})"),
            };
        }
        match self.callee(after, |plan| plan.kind.owner() == Some(ty) && !plan.ties()) {
            Some(maker) => self.call(maker),
            None => format!("{ty:?}()"),
        }
    }
}

fn call_plain(w: &mut Writer) -> Option<()> {
    let callee = w.callee(w.index, |plan| plan.kind == Kind::Plain)?;
    emit!(w, "print({});", w.call(callee));
    Some(())
}

fn spawn(w: &mut Writer) -> Option<()> {
    let callee = w.callee(w.index, |plan| plan.kind == Kind::Coroutine(Type::Spawned))?;
    emit!(w, "{};", w.call(callee));
    Some(())
}

/// Makes a job, and then runs it, drops it, forgets it, or has its header publish it.
fn post(w: &mut Writer) -> Option<()> {
    let callee = w.callee(w.index, |plan| plan.kind == Kind::Coroutine(Type::Job))?;
    let job = w.call(callee);
    match w.random.below(9) {
        0..3 => emit!(w, "RESUME({job}.frame);"),
        3 => emit!(w, "DESTROY({job}.frame);"),
        4 => emit!(w, "mailbox = {job}.frame;"),
        5 => emit!(w, "{job};"),
        _ => {
            emit!(w, "{}({job}.header());", w.random.one_of(&["RESUME", "DESTROY", "resume_frame"]))
        }
    }
    Some(())
}

/// Calls this function again, while a budget for the whole run lasts.
fn recurse(w: &mut Writer) -> Option<()> {
    w.may_nest().filter(|()| !matches!(w.kind, Kind::Thread | Kind::Coroutine(Type::Job)))?;
    w.block("if (recursions_left && recursions_left--)", |w| {
        let call = w.call(w.index);
        match w.kind.owner() {
            Some(ty) => {
                w.own(ty, &call, w.design.plans[w.index].ties());
                super::owners::step(w);
            }
            None => emit!(w, "{call};"),
        }
        w.statements(1);
    });
    Some(())
}
