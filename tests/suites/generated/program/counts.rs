//! Statements that keep a count of references in a coroutine's promise, where any holder of the handle may change it.

use super::function::Kind;
use super::writer::{Item, Statement, Writer, emit, value};

pub const STATEMENTS: &[(usize, Statement)] = &[(2, counted_in_promise), (4, take_reference)];

impl Writer<'_> {
    fn count_of(&mut self, handle: &str) -> String {
        value!(self, "ptradd {}, 4", value!(self, "coro.promise {handle}, 8"))
    }

    /// Gives the new count.
    fn add_to_count(&mut self, handle: &str, change: i32) -> String {
        let count = self.count_of(handle);
        let new = value!(self, "add {}, {change}", value!(self, "load i32 {count}"));
        emit!(self, "store {new}, {count}");
        new
    }

    fn counted_handle(&mut self) -> Option<String> {
        self.pick(|item| if let Item::Counted(name) = item { Some(name.clone()) } else { None })
    }

    /// Gives a new coroutine its first reference.
    pub fn start_count(&mut self, handle: &str) {
        emit!(self, "store i32 1, {}", self.count_of(handle));
        self.offer(Item::Counted(handle.into()));
    }

    /// Another reference to a coroutine in scope, for the caller to drop.
    pub fn new_reference(&mut self) -> Option<String> {
        let handle = self.counted_handle()?;
        self.add_to_count(&handle, 1);
        Some(handle)
    }

    /// Has the current scope drop a reference. If others are left, it may hand the coroutine to a mailbox.
    pub fn own_reference(&mut self, handle: String, heir: Option<String>) {
        self.offer(Item::Handle(handle.clone()));
        self.offer(Item::Counted(handle.clone()));
        self.defer(move |w| {
            let left = w.add_to_count(&handle, -1);
            if let Some(mailbox) = &heir {
                let is_shared = value!(w, "icmp ne {left}, 0");
                w.when(&is_shared, |w| emit!(w, "store {handle}, {mailbox}"));
            }
            let is_last = value!(w, "icmp eq {left}, 0");
            w.when(&is_last, |w| w.destroy(&handle));
        });
    }
}

fn counted_in_promise(w: &mut Writer) -> Option<()> {
    let maker = w.callee(Kind::gives_handle)?;
    let (handle, mailbox) = (w.make(maker), w.mailbox());
    w.start_count(&handle);
    w.own_reference(handle.clone(), Some(mailbox));
    w.use_new_handle();
    if w.random.percent(50) {
        let condition = w.condition();
        w.when(&condition, |w| {
            let count = w.count_of(&handle);
            emit!(w, "store i32 2, {}", w.launder(&count));
        });
    }
    Some(())
}

/// Raises a count, perhaps after another coroutine has taken the handle. The scope or a mailbox gets the reference.
pub fn take_reference(w: &mut Writer) -> Option<()> {
    let handle = w.new_reference()?;
    match w.random.percent(50) {
        true => emit!(w, "store {handle}, {}", w.mailbox()),
        false => w.own_reference(handle, None),
    }
    Some(())
}
