//! The kinds of function, and how each begins and ends.
//!
//! All but `main` take a number, a pointer, and a third argument that [`Takes`] describes. Every promise holds
//! a number at 0, a continuation at 8 and a pointer at 16, so that any handle fits any statement. In some
//! programs a header follows at 24.

use super::Design;
use super::exceptions::ANY;
use super::scope::{Exit, Guard};
use super::writer::{Item, Writer, edge, emit, value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Main,
    /// Returns a number.
    Plain,
    /// Returns a handle for its caller to destroy.
    Factory,
    /// Stores such a handle through a fourth argument.
    FactoryInPlace,
    Coroutine(Style),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Lazy,
    /// Runs at once.
    Eager,
    /// Is lazy, and transfers to its continuation at its end.
    Task,
    /// Runs at once, and frees itself at its end.
    Detached,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Takes {
    Nothing,
    Borrowed,
    /// A handle, which it has to destroy.
    Owned,
    /// A handle whose count it has to lower, and which it destroys if that was the last reference.
    Reference,
    /// The address of a handle or of null.
    Owner,
    Mailbox,
}

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub kind: Kind,
    pub takes: Takes,
    /// If it returns a new mailbox on the heap beside its handle, which of the two results that is.
    pub box_position: Option<usize>,
    /// Whether what the pointer points to is passed by value.
    pub copies_pointee: bool,
    pub seed: u64,
}

impl Kind {
    /// What a `return` statement passes through the cleanups.
    pub fn returned(self) -> &'static [&'static str] {
        match self {
            Self::Main | Self::Plain => &["i32"],
            Self::Factory | Self::FactoryInPlace => &["ptr"],
            Self::Coroutine(_) => &[],
        }
    }

    pub fn gives_handle(self) -> bool {
        !matches!(self, Self::Main | Self::Plain | Self::Coroutine(Style::Detached))
    }
}

impl Plan {
    pub fn result_types(self) -> &'static str {
        match (self.kind, self.box_position) {
            (Kind::Main | Kind::Plain, _) => "i32",
            (_, None) => "ptr",
            (_, Some(_)) => "(ptr, ptr)",
        }
    }

    /// The results in their order. The box is left out if there is none.
    pub fn results(self, first: &str, boxed: &str) -> String {
        let mut results = vec![first];
        if let Some(position) = self.box_position {
            results.insert(position, boxed);
        }
        results.join(", ")
    }

    /// The type of the second parameter.
    pub fn pointer_type(self) -> &'static str {
        if self.copies_pointee { "ptr byval(8, 8)" } else { "ptr" }
    }
}

impl<'a> Writer<'a> {
    pub fn write_function(design: &'a Design<'a>, index: usize) -> Self {
        let mut w = Self::new(design, index);
        let linkage = w.random.one_of(&[
            "internal ",
            "internal ",
            "internal ",
            "internal ",
            "",
            "linkonce_odr ",
        ]);
        let linkage = if w.random.percent(3) { "weak " } else { linkage };
        let hint =
            if w.random.percent(if index == 1 { 70 } else { 30 }) { " noinline" } else { "" };
        let params = format!("%a: i32, %p: {}, %x: ptr", w.plan.pointer_type());
        let results = w.plan.result_types();
        let head = match w.plan.kind {
            Kind::Main => "fn @main() -> i32".to_owned(),
            Kind::Plain | Kind::Factory => {
                format!("{linkage}fn @f{index}({params}) -> {results}{hint}")
            }
            Kind::FactoryInPlace => format!("{linkage}fn @f{index}({params}, %out: ptr){hint}"),
            Kind::Coroutine(_) if w.plan.box_position.is_none() && w.random.percent(60) => {
                format!("{linkage}coro @f{index}({params}){hint}")
            }
            Kind::Coroutine(_) => {
                w.is_careful = true;
                format!("{linkage}raw coro @f{index}({params}) -> {results}{hint}")
            }
        };
        match w.plan.kind {
            Kind::Main => w.write_main(),
            Kind::Coroutine(style) => w.write_coroutine(style),
            _ => w.write_plain(),
        }
        let frame = |text: String| (text, None);
        let mut lines = vec![frame(head + " {")];
        lines.extend(w.slots.drain(..).map(frame));
        lines.extend(w.lines.drain(..).chain(w.aside.drain(..)));
        lines.push(frame("}".into()));
        w.lines = lines;
        w
    }

    /// Calls the first function a few times, and then uses whatever it has left in the globals.
    fn write_main(&mut self) {
        self.is_careful = true;
        let caught = |w: &mut Self, write: &dyn Fn(&mut Self)| {
            w.statement(|w| {
                w.catching(&[ANY], write, |_| ());
                Some(())
            });
        };
        self.statement(|w| {
            w.callees.push(1);
            emit!(w, "store i32 {}, @dice volatile", w.random.below(1000));
            w.counted_loop("4", |w, round| {
                caught(w, &|w| {
                    let result = value!(w, "call @f1({round}, @numbers+8, null){}", w.unwind());
                    w.print(&result);
                });
                if w.random.percent(50) {
                    caught(w, &|w| w.settle_globals());
                }
            });
            Some(())
        });
        caught(self, &|w| w.settle_globals());
        emit!(self, "return 0");
    }

    fn settle_globals(&mut self) {
        self.statement(|w| {
            let pointer = value!(w, "load ptr @remembered");
            emit!(w, "call @scribble()");
            let number = value!(w, "load i32 {pointer}");
            w.print(&number);
            Some(())
        });
        for global in ["@parked", "@exported"] {
            self.statement(|w| {
                emit!(w, "call @settle({global}){}", w.unwind());
                Some(())
            });
        }
    }

    fn take_params(&mut self) {
        self.offer(Item::Number("%a".into()));
        self.offer(Item::Pointer("%p".into()));
        match self.plan.takes {
            Takes::Nothing => {}
            Takes::Borrowed => self.offer(Item::Handle("%x".into())),
            Takes::Owned => self.statement(|w| {
                w.own("%x".into());
                Some(())
            }),
            Takes::Reference => self.statement(|w| {
                w.own_reference("%x".into(), None);
                Some(())
            }),
            Takes::Owner => self.offer(Item::Owner("%x".into())),
            Takes::Mailbox => self.offer(Item::Mailbox("%x".into())),
        }
    }

    fn make_box(&mut self) {
        if self.plan.box_position.is_some() {
            self.features.push(super::feature::SEVERAL_RESULTS);
            emit!(self, "%box = call @malloc(8)");
            emit!(self, "store ptr null, %box");
            self.offer(Item::Mailbox("%box".into()));
        }
    }

    /// Makes a block that ends one kind of exit.
    fn target(&mut self, exit: Exit, write: impl FnOnce(&mut Self, &[String])) {
        let block = self.name("exit");
        self.aside(|w| {
            let cargo = w.open(&block, w.cargo(exit));
            write(w, &cargo);
        });
        self.guard(Guard::Target(exit, block));
    }

    fn write_plain(&mut self) {
        self.target(Exit::Unwind, |w, cargo| emit!(w, "rethrow {}", cargo.join(", ")));
        self.target(Exit::Return, |w, cargo| {
            if w.plan.kind == Kind::FactoryInPlace {
                emit!(w, "store {}, %out", cargo[0]);
                emit!(w, "return");
            } else {
                emit!(w, "return {}", w.plan.results(&cargo[0], "%box"));
            }
        });
        self.make_box();
        self.take_params();
        let is_factory = self.plan.kind != Kind::Plain;
        if self.index == 1 && self.random.percent(60) {
            self.statement(super::owners::create);
        }
        let count = if is_factory { self.random.below(3) } else { 2 + self.random.below(4) };
        self.random_statements(count);
        self.leave();
    }

    /// Ends the current block as a `return` statement does.
    pub fn leave(&mut self) {
        let cargo = match self.plan.kind {
            Kind::Main | Kind::Plain => vec![self.number()],
            Kind::Factory | Kind::FactoryInPlace => vec![self.handle_to_return()],
            Kind::Coroutine(_) => Vec::new(),
        };
        emit!(self, "jump {}", edge(&self.way_out(Exit::Return), &cargo));
    }

    fn write_coroutine(&mut self, style: Style) {
        let size = if self.design.has_headers { 40 } else { 24 };
        self.slots
            .push(format!("  $promise = slot {size} align {}", self.random.one_of(&[8, 8, 16])));
        if self.is_careful {
            self.write_protocol();
        } else {
            self.target(Exit::Unwind, |w, cargo| emit!(w, "rethrow {}", cargo.join(", ")));
            self.target(Exit::Destroy, |w, _| emit!(w, "return"));
        }
        let noop = value!(self, "coro.noop");
        emit!(self, "store %a, $promise");
        if !self.has_early_promise {
            emit!(self, "store i32 0, $promise+4");
        }
        emit!(self, "store {noop}, $promise+8");
        emit!(self, "store ptr @numbers, $promise+16");
        if self.design.has_headers {
            for offset in [24, 32] {
                let function = self.random.one_of(&["@publish_around", "@count_around"]);
                emit!(self, "store ptr {function}, $promise+{offset}");
            }
        }
        self.take_params();
        self.statement(super::suspends::enrol);

        let (finish, release) = (self.name("finish"), self.way_out(Exit::Destroy));
        self.aside(|w| {
            w.open(&finish, &[]);
            match style {
                Style::Detached => emit!(w, "jump {release}"),
                Style::Lazy | Style::Eager => w.suspend("final "),
                Style::Task => {
                    let save = if w.random.percent(50) {
                        format!("save {} ", value!(w, "coro.save"))
                    } else {
                        String::new()
                    };
                    if w.random.percent(20) {
                        let done = value!(w, "zext {} to i32", value!(w, "coro.done %self"));
                        w.print(&done);
                    }
                    let next = value!(w, "load ptr $promise+8");
                    w.suspend(&format!("final {save}transfer {next} "));
                }
            }
        });
        self.guard(Guard::Target(Exit::Return, finish));
        if matches!(style, Style::Lazy | Style::Task) {
            self.suspend("");
        }
        if self.plan.box_position.is_some() {
            self.statement(super::handles::use_mailbox);
        }
        if self.random.percent(40) {
            self.statement(super::owners::create);
            self.statement(super::suspends::yield_number);
        }
        let count = 1 + self.random.below(3);
        if self.random.percent(40) {
            self.catching(&[ANY], |w| w.random_statements(count), |_| ());
        } else {
            self.random_statements(count);
        }
        self.leave();
    }

    /// The allocation protocol of the raw form, in the ways that clang's releases write it.
    fn write_protocol(&mut self) {
        let (allocate, free) = self.random.one_of(&[
            ("@malloc", "@free"),
            ("@_Znwm", "@_ZdlPv"),
            ("@counted_alloc", "@free"),
        ]);
        let (says_dead, returns_from_slot) = (self.random.percent(40), self.random.percent(30));
        let result = self.slot(8, 8);
        if self.random.percent(10) {
            emit!(self, "store i32 6, $promise+4");
            self.has_early_promise = true;
        }
        self.sometimes_create_without_frame();
        emit!(self, "%id = coro.id $promise");
        if self.random.percent(95) {
            emit!(self, "%needed = coro.alloc %id");
            emit!(self, "branch %needed, allocate, begin(null)");
            self.open("allocate", &[]);
        }
        let size = value!(self, "coro.size");
        emit!(self, "jump begin({})", value!(self, "call {allocate}({size})"));
        let memory = self.open("begin", &["ptr"]).remove(0);
        emit!(self, "%self = coro.begin %id, {memory}");
        self.make_box();
        if returns_from_slot {
            emit!(self, "store %self, {result}");
        }
        let release = move |w: &mut Self| {
            let memory = value!(w, "coro.free %id, %self");
            w.unless_null(&memory, |w| emit!(w, "call {free}({memory})"));
            if says_dead {
                emit!(w, "coro.dead %self");
            }
        };
        self.target(Exit::Destroy, |w, _| {
            release(w);
            emit!(w, "jump suspended");
            w.open("suspended", &[]);
            w.sometimes_create_without_frame();
            emit!(w, "coro.end");
            w.sometimes_create_without_frame();
            let handle =
                if returns_from_slot { value!(w, "load ptr {result}") } else { "%self".into() };
            emit!(w, "return {}", w.plan.results(&handle, "%box"));
        });
        let destroy = self.way_out(Exit::Destroy);
        self.target(Exit::Unwind, |w, cargo| {
            emit!(w, "branch {}, failed_early, failed_late", value!(w, "coro.in_ramp"));
            w.open("failed_late", &[]);
            emit!(w, "suspend final destroy {destroy} suspended throw_on");
            w.open("failed_early", &[]);
            release(w);
            emit!(w, "jump throw_on");
            w.open("throw_on", &[]);
            emit!(w, "rethrow {}", cargo.join(", "));
        });
    }

    pub fn sometimes_create_without_frame(&mut self) {
        if self.random.percent(8) {
            self.statement(super::owners::create_without_frame);
        }
    }

    /// A suspend with these words, each followed by a space. Unless it is final, code goes on after it.
    pub fn suspend(&mut self, words: &str) {
        let suspended = if self.is_careful { " suspended suspended" } else { "" };
        emit!(self, "suspend {words}destroy {}{suspended}", self.way_out(Exit::Destroy));
    }
}
