//! Statements that branch, loop, throw and catch.

use super::suspends;
use super::writer::{Statement, Writer, emit};

pub const STATEMENTS: &[(usize, Statement)] = &[
    (1, block),
    (3, if_else),
    (3, repeat),
    (2, leave_early),
    (2, leave_loop),
    (3, switch),
    (1, skip),
    (3, try_catch),
    (3, retry),
    (2, may_throw),
];

/// Derived types come before their bases, as their handlers have to.
const ERRORS: &[&str] = &["Stale", "Busy", "Gone", "Failure", "unsigned"];

fn block(w: &mut Writer) -> Option<()> {
    w.may_nest()?;
    w.block("", Writer::some_statements);
    Some(())
}

fn if_else(w: &mut Writer) -> Option<()> {
    w.may_nest()?;
    emit!(w, "if ({}) {{", w.condition());
    w.indented(Writer::some_statements);
    if w.random.percent(50) {
        emit!(w, "}} else {{");
        w.indented(Writer::some_statements);
    }
    emit!(w, "}}");
    Some(())
}

impl Writer<'_> {
    /// The body gets a copy of the count, so it cannot keep the loop from ending.
    pub fn counted_loop(&mut self, limit: usize, write: impl FnOnce(&mut Self)) {
        let count = self.name("i");
        self.block(&format!("for (unsigned {count} = 0; {count} < {limit}; ++{count})"), |w| {
            w.scope.is_in_loop = true;
            w.define(&count);
            write(w);
        });
    }

    fn may_catch(&self) -> Option<()> {
        self.may_nest().filter(|()| self.design.has_exceptions)
    }

    /// A `try` block with a random set of handlers. One of them takes the likely type.
    fn catching(&mut self, likely: &str, body: impl FnOnce(&mut Self)) {
        let has_catch_all = self.random.percent(25);
        emit!(self, "try {{");
        self.indented(|w| {
            w.scope.is_under_catch_all |= has_catch_all;
            body(w);
        });
        let typed = ERRORS.iter().filter(|&&error| error == likely || self.random.percent(30));
        let mut clauses: Vec<String> = typed.map(|error| format!("{error}&")).collect();
        clauses.extend(has_catch_all.then(|| "...".into()));
        for clause in clauses {
            emit!(self, "}} catch ({clause}) {{");
            self.indented(|w| {
                w.scope.is_in_handler = true;
                emit!(w, "print({});", 1000 + w.random.below(1000));
                match w.random.below(10) {
                    0 => emit!(w, "if ({}) throw;", w.condition()),
                    1 | 2 => w.statements(1),
                    _ => {}
                }
            });
        }
        emit!(self, "}}");
    }

    fn throw(&mut self, error: &str) {
        match self.random.below(5) {
            0 => emit!(self, "if ({}) throw {error}{{{}}};", self.condition(), self.number()),
            _ => emit!(self, "fail_if<{error}>({}, {});", self.condition(), self.number()),
        }
    }
}

fn repeat(w: &mut Writer) -> Option<()> {
    w.may_nest()?;
    let limit = 2 + w.random.below(2);
    w.counted_loop(limit, Writer::some_statements);
    Some(())
}

fn leave_early(w: &mut Writer) -> Option<()> {
    let head = format!("if ({})", w.condition());
    w.block(&head, Writer::leave);
    Some(())
}

fn leave_loop(w: &mut Writer) -> Option<()> {
    w.scope.is_in_loop.then_some(())?;
    emit!(w, "if ({}) {};", w.condition(), w.random.one_of(&["break", "continue"]));
    Some(())
}

/// Declares a variable that a later label bypasses, so that clang marks no lifetime for it, and uses it.
fn bypassed(w: &mut Writer) {
    if w.random.percent(70) && suspends::wait_on_variable(w).is_some() {
        return;
    }
    let name = w.name("bare");
    emit!(w, "unsigned {name}[2];");
    let first_use = format!("if ({name}[0] = {name}[1] = {}; true)", w.number());
    w.block(&first_use, |w| {
        let element = format!("{name}[{} % 2]", w.variable());
        w.scope.numbers.push(element.clone());
        w.some_statements();
        emit!(w, "print({element});");
    });
}

fn switch(w: &mut Writer) -> Option<()> {
    w.may_nest()?;
    let head = format!("switch (({}) % 3)", w.number());
    w.block(&head, |w| {
        for label in ["default", "case 1"] {
            emit!(w, "{label}:;");
            if label == "default" || w.random.percent(40) {
                bypassed(w);
            }
            if w.random.percent(60) {
                emit!(w, "break;");
            }
        }
        emit!(w, "case 2:;");
    });
    Some(())
}

fn skip(w: &mut Writer) -> Option<()> {
    w.may_nest()?;
    let label = w.name("skip");
    w.block("", |w| {
        emit!(w, "if ({}) goto {label};", w.condition());
        bypassed(w);
        emit!(w, "{label}:;");
    });
    Some(())
}

fn try_catch(w: &mut Writer) -> Option<()> {
    w.may_catch()?;
    let error = w.random.one_of(ERRORS);
    w.catching(error, |w| {
        w.some_statements();
        w.throw(error);
    });
    Some(())
}

/// Attempts that fail alike, with other statements between. After one that succeeds, the function may return,
/// so that all that follows is reached only through a handler.
fn retry(w: &mut Writer) -> Option<()> {
    w.may_catch()?;
    let error = w.random.one_of(ERRORS);
    for is_last in [false, true] {
        w.catching(error, |w| {
            w.throw(error);
            if w.random.percent(60) {
                w.leave();
            }
        });
        if !is_last && suspends::wait(w).is_none() {
            w.statements(1);
        }
    }
    Some(())
}

fn may_throw(w: &mut Writer) -> Option<()> {
    w.design.has_exceptions.then_some(())?;
    let error = w.random.one_of(ERRORS);
    w.throw(error);
    Some(())
}
