//! Statements on numbers and on objects that hold no coroutine.

use super::writer::{Statement, Writer, emit};

pub const STATEMENTS: &[(usize, Statement)] = &[
    (6, print),
    (3, variable),
    (2, assign),
    (3, trace),
    (2, array),
    (1, per_thread),
    (6, unknown),
];

fn print(w: &mut Writer) -> Option<()> {
    emit!(w, "print({});", w.number());
    Some(())
}

fn variable(w: &mut Writer) -> Option<()> {
    let value = w.number();
    w.define(&value);
    Some(())
}

fn assign(w: &mut Writer) -> Option<()> {
    emit!(w, "{} += {};", w.variable(), w.number());
    Some(())
}

/// An object that prints as it is destroyed.
pub fn trace(w: &mut Writer) -> Option<()> {
    let name = w.name("t");
    emit!(w, "Trace {name}{{{}}};", w.number());
    w.scope.numbers.push(format!("{name}.number"));
    Some(())
}

/// An index that is not constant keeps it in memory.
fn array(w: &mut Writer) -> Option<()> {
    let (name, length) = (w.name("array"), w.random.one_of(&[2, 3, 8, 300]));
    emit!(w, "unsigned {name}[{length}] = {{{}, {}}};", w.number(), w.number());
    let element = format!("{name}[{} % 2]", w.variable());
    w.scope.numbers.push(element);
    Some(())
}

fn per_thread(w: &mut Writer) -> Option<()> {
    emit!(w, "print(++per_thread);");
    Some(())
}

/// A call of which the compiler knows nothing. `refused.rs` puts code that cannot be compiled in its place.
fn unknown(w: &mut Writer) -> Option<()> {
    let pointer = match w.random.below(6) {
        0 => format!("&{}", w.variable()),
        1 => format!("&{}", w.owner(|_| true)?.place),
        2 => format!("{}.frame", w.owner(|_| true)?.place),
        _ => "nullptr".into(),
    };
    emit!(w, "unknown({pointer});");
    Some(())
}
