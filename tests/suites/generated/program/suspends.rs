//! Statements that only a coroutine can have.

use super::function::{Kind, Style};
use super::writer::{Statement, Writer, emit, value};

pub const STATEMENTS: &[(usize, Statement)] = &[
    (14, yield_number),
    (4, yield_reference),
    (4, park),
    (3, maybe_suspend),
    (2, resume_before_suspending),
    (2, destroy_before_suspending),
    (1, hand_over),
    (2, add_reference),
    (1, yield_for_ever),
];

impl Writer<'_> {
    pub fn in_coroutine(&self) -> Option<Style> {
        if let Kind::Coroutine(style) = self.plan.kind { Some(style) } else { None }
    }

    /// Gives the token of a `coro.save`. Often a slot with no lifetime markers is first used right after it, as
    /// an awaiter's result is, and a new value lives across it. Both are printed when the scope ends.
    fn save(&mut self) -> String {
        if self.random.percent(60) {
            return value!(self, "coro.save");
        }
        let (kept, save) = (value!(self, "call @roll()"), value!(self, "coro.save"));
        self.features.push(super::feature::UNMARKED_SLOT);
        let size = self.random.one_of(&[4, 8, 24]);
        let result = self.slot(size, size.min(8));
        match self.random.percent(50) {
            true => emit!(self, "store i32 55, {result}"),
            false => emit!(self, "call @unseen_fill({result})"),
        }
        self.defer(move |w| {
            let number = value!(w, "load i32 {result}");
            w.print(&number);
            w.print(&kept);
        });
        save
    }

    /// Makes this coroutine the continuation of another, and transfers to it.
    pub fn await_child(&mut self, child: &str) {
        self.unless_done(child, |w| {
            let save =
                if w.random.percent(60) { format!("save {} ", w.save()) } else { String::new() };
            emit!(w, "store %self, {child}+24");
            w.suspend(&format!("{save}transfer {child} "));
        });
        self.print_promise(child);
    }

    /// Takes this coroutine out of a mailbox if it is still there when the scope ends.
    fn withdraw_at_exit(&mut self, mailbox: String) {
        self.defer(move |w| {
            let is_there = value!(w, "icmp eq {}, %self", value!(w, "load ptr {mailbox}"));
            w.when(&is_there, |w| emit!(w, "store ptr null, {mailbox}"));
        });
    }
}

/// Now and then a promise registers itself as it is made, or its end is told.
pub fn enrol(w: &mut Writer) -> Option<()> {
    if w.random.percent(8) {
        let mailbox = w.mailbox();
        emit!(w, "store {}, {mailbox}", value!(w, "coro.from_promise $promise, 8"));
        w.withdraw_at_exit(mailbox.clone());
    }
    if w.random.percent(50) {
        w.defer(|w| w.print("%a"));
    }
    Some(())
}

pub fn yield_number(w: &mut Writer) -> Option<()> {
    // Nobody would resume it.
    w.in_coroutine().filter(|&style| style != Style::Detached)?;
    emit!(w, "store {}, $promise", value!(w, "add {}, 100", w.number()));
    w.suspend("");
    Some(())
}

fn yield_reference(w: &mut Writer) -> Option<()> {
    w.in_coroutine()?;
    w.scoped(|w| {
        let pointer = if w.random.percent(60) { w.variable() } else { w.pointer() };
        emit!(w, "store ptr {pointer}, $promise+16");
        w.defer(|w| emit!(w, "store ptr @numbers, $promise+16"));
        w.suspend("");
    });
    Some(())
}

fn yield_for_ever(w: &mut Writer) -> Option<()> {
    w.in_coroutine().filter(|&style| style != Style::Detached).and(w.may_nest())?;
    w.counted_loop("-1", |w, _| {
        yield_number(w);
        w.some_statements();
    });
    Some(())
}

/// Raises the count that a holder may be keeping in the promise.
fn add_reference(w: &mut Writer) -> Option<()> {
    w.in_coroutine()?;
    emit!(w, "store {}, $promise+4", value!(w, "add {}, 1", value!(w, "load i32 $promise+4")));
    Some(())
}

/// Waits in a mailbox for whoever comes by.
fn park(w: &mut Writer) -> Option<()> {
    w.in_coroutine()?;
    w.scoped(|w| {
        let mailbox = w.mailbox();
        w.withdraw_at_exit(mailbox.clone());
        let save = w.save();
        match w.random.below(3) {
            0 => emit!(w, "call {}({mailbox}, %self)", w.random.one_of(&["@put", "@unseen_put"])),
            _ => emit!(w, "store %self, {mailbox}"),
        }
        w.suspend(&format!("save {save} "));
    });
    Some(())
}

/// An `await_suspend` that returns a `bool`, or throws: either calls the suspend off.
fn maybe_suspend(w: &mut Writer) -> Option<()> {
    w.in_coroutine()?;
    let [wait, on] = ["wait", "on"].map(|stem| w.name(stem));
    let save = w.save();
    if w.random.percent(30) {
        super::exceptions::may_throw(w);
    }
    if w.random.percent(40) {
        emit!(w, "store {}, {}", w.number(), w.pointer());
    }
    emit!(w, "branch {}, {wait}, {on}", w.condition());
    w.open(&wait, &[]);
    w.suspend(&format!("save {save} resume {on} "));
    w.open(&on, &[]);
    Some(())
}

/// Does something to this coroutine between its save and its suspend, and then goes on without the frame.
fn in_window(w: &mut Writer, act: impl FnOnce(&mut Writer)) {
    let (number, save) = (w.number(), w.save());
    let scratch = w.random.percent(40).then(|| w.name("$s"));
    if let Some(scratch) = &scratch {
        w.slots.push(format!("  {scratch} = slot i32 outside_frame"));
        emit!(w, "store {number}, {scratch}");
    }
    act(w);
    w.sometimes_create_without_frame();
    let number = scratch.map_or(number, |scratch| value!(w, "load i32 {scratch}"));
    w.print(&number);
    w.suspend(&format!("save {save} "));
}

fn resume_before_suspending(w: &mut Writer) -> Option<()> {
    w.in_coroutine()?;
    in_window(w, |w| w.resume("%self"));
    Some(())
}

fn destroy_before_suspending(w: &mut Writer) -> Option<()> {
    w.in_coroutine().filter(|&style| style == Style::Detached)?;
    in_window(w, |w| w.destroy("%self"));
    Some(())
}

/// Takes the place of whatever waits in a mailbox, and transfers to that.
fn hand_over(w: &mut Writer) -> Option<()> {
    w.in_coroutine()?;
    w.scoped(|w| {
        let mailbox = w.mailbox();
        w.withdraw_at_exit(mailbox.clone());
        let (save, waiting) = (w.save(), value!(w, "load ptr {mailbox}"));
        emit!(w, "store %self, {mailbox}");
        let is_empty = value!(w, "icmp eq {waiting}, null");
        let next = value!(w, "select {is_empty}, {}, {waiting}", value!(w, "coro.noop"));
        w.suspend(&format!("save {save} transfer {next} "));
    });
    Some(())
}
