//! Statements that use a coroutine which somebody else destroys.

use super::writer::{Item, Statement, Writer, emit, value};

pub const STATEMENTS: &[(usize, Statement)] = &[
    (8, use_handle),
    (2, derive_handle),
    (2, point_into_frame),
    (2, use_mailbox),
    (1, drain),
    (3, run_header),
];

impl Writer<'_> {
    pub fn borrowed_handle(&mut self) -> Option<String> {
        self.pick(|item| if let Item::Handle(name) = item { Some(name.clone()) } else { None })
    }

    /// Runs code on one of the newest handles in scope, if its owner still holds one.
    pub fn with_handle(&mut self, write: impl FnOnce(&mut Self, &str)) -> Option<()> {
        let held = self
            .items
            .iter()
            .rev()
            .filter(|(_, item)| matches!(item, Item::Handle(_) | Item::Owner(_)));
        let newest = held.take(self.random.one_of(&[1, 1, 4])).cloned();
        match self.random.among(newest)? {
            Item::Owner(owner) => {
                let handle = value!(self, "load ptr {owner}");
                self.unless_null(&handle, |w| write(w, &handle));
            }
            Item::Handle(handle) => write(self, &handle),
            _ => unreachable!("they were filtered out"),
        }
        Some(())
    }

    pub fn unless_done(&mut self, handle: &str, write: impl FnOnce(&mut Self)) {
        let is_live = value!(self, "xor {}, true", value!(self, "coro.done {handle}"));
        self.when(&is_live, write);
    }

    pub fn resume(&mut self, handle: &str) {
        let call = match self.random.below(12) {
            0 => format!("call @unseen_resume({handle})"),
            1 => format!("call @wake({handle})"),
            2 => format!(
                "call {}({handle}) as (ptr) tail",
                value!(self, "coro.subfn.addr {handle}, 0")
            ),
            3 => format!("call {}({handle}) as (ptr)", value!(self, "load ptr {handle}")),
            _ => format!("coro.resume {handle}"),
        };
        emit!(self, "{call}{}", self.unwind());
    }

    pub fn print_promise(&mut self, handle: &str) {
        let number = value!(self, "load i32 {}", value!(self, "coro.promise {handle}, 8"));
        self.print(&number);
    }

    /// Resumes or destroys the header in a coroutine's promise, if promises have one.
    pub fn run_header(&mut self, handle: &str) -> Option<()> {
        self.design.has_headers.then_some(())?;
        self.features.push(super::feature::HEADER_IN_PROMISE);
        let header = value!(self, "ptradd {}, 24", value!(self, "coro.promise {handle}, 8"));
        match self.random.below(3) {
            0 => emit!(self, "coro.destroy {header}"),
            _ => self.resume(&header),
        }
        Some(())
    }

    /// Takes one step of a coroutine, and prints what it has to show.
    pub fn use_directly(&mut self, handle: &str) {
        self.statement(|w| {
            match w.random.below(8) {
                0 => emit!(w, "call @advance({handle}){}", w.unwind()),
                1 => w.resume(handle),
                _ => w.unless_done(handle, |w| w.resume(handle)),
            }
            w.print_promise(handle);
            if w.random.percent(30) {
                w.statement(|w| {
                    let number = value!(w, "load i32 {}", value!(w, "load ptr {handle}+32"));
                    w.print(&number);
                    Some(())
                });
            }
            Some(())
        });
    }
}

pub fn use_handle(w: &mut Writer) -> Option<()> {
    let is_coroutine = w.in_coroutine().is_some();
    w.with_handle(|w, handle| match is_coroutine && w.random.percent(50) {
        true => w.await_child(handle),
        false => w.use_directly(handle),
    })
}

fn run_header(w: &mut Writer) -> Option<()> {
    w.design.has_headers.then_some(())?;
    w.with_handle(|w, handle| _ = w.run_header(handle))
}

/// A range-for over a generator.
fn drain(w: &mut Writer) -> Option<()> {
    w.may_nest()?;
    w.with_handle(|w, handle| {
        w.counted_loop("5", |w, _| {
            let (_, [done, _]) = w.innermost_loop().expect("this is a loop");
            let step = w.name("step");
            emit!(w, "branch {}, {done}, {step}", value!(w, "coro.done {handle}"));
            w.open(&step, &[]);
            w.resume(handle);
            w.print_promise(handle);
            w.random_statements(1);
        });
    })
}

fn derive_handle(w: &mut Writer) -> Option<()> {
    let (handle, other) = (w.borrowed_handle()?, w.borrowed_handle()?);
    let derived = match w.random.percent(50) {
        true => value!(w, "select {}, {handle}, {other}", w.condition()),
        false => w.launder(&handle),
    };
    w.use_directly(&derived);
    w.offer(Item::Handle(derived));
    Some(())
}

/// Points to a promise, or to the variable that a coroutine has yielded.
fn point_into_frame(w: &mut Writer) -> Option<()> {
    let handle = w.borrowed_handle()?;
    let pointer = match w.random.percent(60) {
        true => value!(w, "coro.promise {handle}, 8"),
        false => value!(w, "load ptr {handle}+32"),
    };
    let old = value!(w, "call @bump({pointer})");
    w.print(&old);
    w.offer(Item::Pointer(pointer));
    Some(())
}

/// Runs whatever waits in a mailbox, as a scheduler would.
pub fn use_mailbox(w: &mut Writer) -> Option<()> {
    let mailbox = w.mailbox();
    let handle = value!(w, "load ptr {mailbox}");
    w.unless_null(&handle, |w| {
        if w.random.percent(50) {
            emit!(w, "store ptr null, {mailbox}");
        }
        w.unless_done(&handle, |w| w.resume(&handle));
    });
    Some(())
}
