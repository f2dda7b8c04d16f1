//! Statements that need to know that no coroutine is running: waking one, and starting and ending threads.

use super::function::{Kind, Type};
use super::writer::{Statement, Writer, emit};

pub const STATEMENTS: &[(usize, Statement)] =
    &[(6, wake), (2, take_kept), (12, call_driver), (3, end_thread), (6, strand)];

impl Writer<'_> {
    pub fn in_driver(&self) -> Option<()> {
        matches!(self.kind, Kind::Driver | Kind::Thread).then_some(())
    }

    fn may_end_thread(&self) -> Option<()> {
        (self.kind == Kind::Thread && !self.scope.is_under_catch_all).then_some(())
    }
}

fn wake(w: &mut Writer) -> Option<()> {
    w.in_driver()?;
    emit!(w, "{};", w.random.one_of(&["wake(mailbox)", "wake_ring()", "wake_queue()"]));
    Some(())
}

fn take_kept(w: &mut Writer) -> Option<()> {
    w.in_driver()?;
    let maker = w.callee(w.index, |plan| plan.kind.owner().is_some())?;
    let ty: Type = w.design.plans[maker].kind.owner()?;
    w.own(ty, &format!("std::move(kept<{ty:?}>())"), false);
    super::owners::step(w)
}

fn call_driver(w: &mut Writer) -> Option<()> {
    w.in_driver()?;
    let callee = w.callee(w.index, |plan| matches!(plan.kind, Kind::Driver | Kind::Thread))?;
    if w.design.plans[callee].kind == Kind::Driver {
        emit!(w, "print({});", w.call(callee));
    } else {
        w.callees.push(callee);
        emit!(w, "run_on_thread(guarded<f{callee}>, (void*)(unsigned long)({}));", w.number());
    }
    Some(())
}

/// Ends the thread while a task of its own waits. Unless destructors run, another thread wakes it later.
fn strand(w: &mut Writer) -> Option<()> {
    w.may_end_thread()?;
    let task = w.leaf("Task", true);
    w.own(Type::Task, &task, false);
    super::owners::step(w);
    end_thread(w)
}

/// With exceptions, all ways but `end_thread()` run the destructors. Without them, none does.
pub fn end_thread(w: &mut Writer) -> Option<()> {
    w.may_end_thread()?;
    let guard =
        if w.random.percent(60) { format!("if ({}) ", w.condition()) } else { String::new() };
    match w.random.below(6) {
        0 => emit!(w, "quit_if({});", w.condition()),
        1 | 2 if w.design.has_exceptions => {
            let write =
                w.random.one_of(&["fputs(\"text\", ", "fputc('c', ", "fwrite(\"text\", 1, 4, "]);
            super::data::trace(w);
            emit!(w, "{guard}{write}cancel_at_next_write());");
        }
        _ => emit!(
            w,
            "{guard}{};",
            w.random.one_of(&["quit()", "pthread_exit(nullptr)", "end_thread()"])
        ),
    }
    Some(())
}
