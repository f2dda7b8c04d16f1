//! Statements that make coroutines, and that say who destroys them and when.

use super::exceptions::may_throw;
use super::function::{Kind, Style, Takes};
use super::writer::{Item, Statement, Writer, emit, value};

pub const STATEMENTS: &[(usize, Statement)] = &[
    (10, create),
    (6, call),
    (1, create_with_promise),
    (2, empty_owner),
    (3, assign),
    (2, relay),
    (3, lend_to_mailbox),
    (3, publish_and_throw),
    (3, abandon),
    (3, introduce),
    (2, exchange),
    (1, reset),
    (2, recurse),
];

impl Writer<'_> {
    /// A function further down the list.
    pub fn callee(&mut self, wanted: impl Fn(Kind) -> bool) -> Option<usize> {
        let later = self.design.plans.iter().enumerate().skip(self.index + 1);
        self.random.among(
            later.filter(|(_, plan)| wanted(plan.kind)).map(|(index, plan)| (plan.seed, index)),
        )
    }

    /// What a function takes third. The last function makes nothing, so its own argument is a no-op handle.
    fn third_argument(&mut self, callee: usize) -> String {
        let new = |w: &mut Self| {
            let later = (callee + 1..w.design.plans.len())
                .find(|&index| w.design.plans[index].kind.gives_handle());
            match later {
                Some(maker) => w.call_function(maker, ""),
                None => value!(w, "coro.noop"),
            }
        };
        match self.design.plans[callee].takes {
            Takes::Nothing => "null".into(),
            Takes::Owned => new(self),
            Takes::Reference => self.new_reference().unwrap_or_else(|| {
                let handle = new(self);
                self.start_count(&handle);
                handle
            }),
            Takes::Mailbox => self.local_mailbox().unwrap_or_else(|| self.new_mailbox()),
            Takes::Borrowed => self.borrowed_handle().unwrap_or_else(|| {
                let handle = new(self);
                self.own(handle.clone());
                handle
            }),
            Takes::Owner => self.owner().unwrap_or_else(|| {
                let handle = new(self);
                self.own_in_cell(&handle)
            }),
        }
    }

    /// Gives the function's number or handle. A box that it returns comes into scope.
    fn call_function(&mut self, callee: usize, hints: &str) -> String {
        self.callees.push(callee);
        let (kind, third) = (self.design.plans[callee].kind, self.third_argument(callee));
        let pointer = if self.random.percent(50) { self.pointer() } else { "@numbers".into() };
        let args = format!("{}, {pointer}, {third}", self.number());
        if kind == Kind::FactoryInPlace {
            let out = self.slot(8, 8);
            emit!(self, "call @f{callee}({args}, {out}){}", self.unwind());
            return value!(self, "load ptr {out}");
        }
        let plan = self.design.plans[callee];
        let call = if self.random.percent(6) {
            let function = self.launder(&format!("@f{callee}"));
            let (pointer, results) = (plan.pointer_type(), plan.result_types());
            format!("call {function}({args}) as (i32, {pointer}, ptr) -> {results}")
        } else {
            format!("call @f{callee}({args}){hints}")
        };
        let (result, boxed) = (self.name("%v"), self.name("%v"));
        emit!(self, "{} = {call}{}", plan.results(&result, &boxed), self.unwind());
        if plan.box_position.is_some() {
            self.offer(Item::Mailbox(boxed));
        }
        result
    }

    /// A new coroutine for the caller to destroy: from one call, or from one of two.
    pub fn make(&mut self, maker: usize) -> String {
        let other = self.callee(Kind::gives_handle).unwrap_or(maker);
        let lends = |index: usize| {
            matches!(
                self.design.plans[index].takes,
                Takes::Borrowed | Takes::Owner | Takes::Mailbox
            )
        };
        if self.random.percent(85) || lends(maker) || lends(other) {
            return self.call_function(maker, "");
        }
        let (condition, arms, join) =
            (self.condition(), [self.name("arm"), self.name("arm")], self.name("join"));
        emit!(self, "branch {condition}, {}", arms.join(", "));
        for (arm, maker) in arms.iter().zip([maker, other]) {
            self.open(arm, &[]);
            emit!(self, "jump {join}({})", self.scoped(|w| w.call_function(maker, "")));
        }
        self.open(&join, &["ptr"]).remove(0)
    }

    /// What a factory returns: a new coroutine, perhaps after it has used it.
    pub fn handle_to_return(&mut self) -> String {
        let maker = self.callee(Kind::gives_handle).expect("the last function is a coroutine");
        let handle = self.make(maker);
        if self.random.percent(40) {
            self.scoped(|w| {
                w.offer(Item::Handle(handle.clone()));
                w.statement(super::handles::use_handle);
            });
        }
        handle
    }

    pub fn destroy(&mut self, handle: &str) {
        match self.random.below(12) {
            0 => emit!(self, "call @dispose({handle})"),
            1 => {
                emit!(self, "call @unseen_destroy({handle})");
                if self.random.percent(70) {
                    emit!(self, "coro.dead {handle}");
                }
            }
            2 => emit!(
                self,
                "call {}({handle}) as (ptr) tail",
                value!(self, "coro.subfn.addr {handle}, 1")
            ),
            3 => emit!(self, "call {}({handle}) as (ptr)", value!(self, "load ptr {handle}+8")),
            4 => emit!(self, "call @end_by_tail_call({handle})"),
            _ => emit!(self, "coro.destroy {handle}"),
        }
    }

    /// Destroys what an owner holds, if anything, and leaves it as it is.
    pub fn destroy_held(&mut self, owner: &str) {
        let handle = value!(self, "load ptr {owner}");
        self.unless_null(&handle, |w| w.destroy(&handle));
    }

    /// Puts a handle or null in a new owner, whose scope destroys what it then holds.
    fn own_in_cell(&mut self, handle: &str) -> String {
        let cell = if self.random.percent(15) {
            let block = value!(self, "call @malloc(8)");
            let freed = block.clone();
            self.defer(move |w| emit!(w, "call @free({freed})"));
            block
        } else {
            let offset = self.random.one_of(&[0, 0, 8]);
            format!("{}+{offset}", self.scoped_slot(offset + 8, 8))
        };
        emit!(self, "store ptr {handle}, {cell}");
        let owner = cell.clone();
        self.defer_carelessly(move |w| match w.random.percent(15) {
            true => emit!(w, "call @reset({owner})"),
            false => w.destroy_held(&owner),
        });
        self.offer(Item::Owner(cell.clone()));
        cell
    }

    /// Has the current scope destroy a handle.
    pub fn own(&mut self, handle: String) {
        match self.random.below(10) {
            0..5 => return drop(self.own_in_cell(&handle)),
            5 => {
                let cell = self.scoped_slot(8, 8);
                emit!(
                    self,
                    "store {}, {cell}",
                    value!(self, "xor {}, 85", value!(self, "ptrtoint {handle} to i64"))
                );
                self.defer_carelessly(move |w| {
                    let plain = value!(
                        w,
                        "inttoptr {} to ptr",
                        value!(w, "xor {}, 85", value!(w, "load i64 {cell}"))
                    );
                    w.destroy(&plain);
                });
            }
            6 => {
                let (owned, flag) = (handle.clone(), self.condition());
                let mailbox = self.mailbox();
                self.defer(move |w| {
                    let kept = value!(w, "select {flag}, {owned}, null");
                    w.unless_null(&kept, |w| w.destroy(&kept));
                    let is_given = value!(w, "icmp eq {kept}, null");
                    w.when(&is_given, |w| emit!(w, "store {owned}, {mailbox}"));
                });
            }
            _ => {
                let owned = handle.clone();
                self.defer_carelessly(move |w| w.destroy(&owned));
            }
        }
        self.offer(Item::Handle(handle));
    }

    pub fn use_new_handle(&mut self) {
        for _ in 0..self.random.below(3) {
            self.statement(super::handles::use_handle);
        }
    }
}

/// Makes and uses a coroutine where the frame of the one being written may not exist: with no slot or cleanup.
pub fn create_without_frame(w: &mut Writer) -> Option<()> {
    let maker = w.callee(|kind| matches!(kind, Kind::Coroutine(_) | Kind::Factory))?;
    let plan = w.design.plans[maker];
    let third = if matches!(plan.takes, Takes::Owner | Takes::Mailbox) {
        "@exported".into()
    } else {
        value!(w, "coro.noop")
    };
    w.callees.push(maker);
    let (handle, boxed) = (w.name("%v"), w.name("%v"));
    emit!(w, "{} = call @f{maker}(%a, @numbers, {third})", plan.results(&handle, &boxed));
    if plan.kind.gives_handle() {
        emit!(w, "call @advance({handle})");
        if w.random.percent(85) {
            w.destroy(&handle);
        }
    }
    Some(())
}

pub fn create(w: &mut Writer) -> Option<()> {
    let maker = w.callee(Kind::gives_handle)?;
    let handle = w.make(maker);
    w.own(handle);
    if w.design.plans[maker].takes == Takes::Reference {
        w.statement(super::counts::take_reference);
    }
    w.use_new_handle();
    Some(())
}

/// `elide_safe` is true only where no way out skips a cleanup.
fn create_with_promise(w: &mut Writer) -> Option<()> {
    let is_lasting = |kind: Kind| matches!(kind, Kind::Coroutine(_)) && kind.gives_handle();
    let maker = w.callee(is_lasting).filter(|_| w.design.carelessness == 0)?;
    let handle = w.call_function(maker, " elide_safe");
    let hidden = value!(w, "call @unseen_identity({handle})");
    w.defer(move |w| emit!(w, "call @unseen_destroy({hidden})"));
    w.offer(Item::Handle(handle));
    w.use_new_handle();
    Some(())
}

/// Calls a plain function, or starts a coroutine that looks after itself.
fn call(w: &mut Writer) -> Option<()> {
    let callee = w.callee(|kind| !kind.gives_handle())?;
    let result = w.call_function(callee, "");
    if w.design.plans[callee].kind != Kind::Coroutine(Style::Detached) {
        w.print(&result);
    }
    if w.design.plans[callee].takes == Takes::Mailbox {
        (0..w.random.below(3)).for_each(|_| w.statement(super::handles::use_mailbox));
    }
    Some(())
}

fn empty_owner(w: &mut Writer) -> Option<()> {
    w.own_in_cell("null");
    Some(())
}

/// Gives an owner a new coroutine. The old one goes first, or last, when the two overlap.
fn assign(w: &mut Writer) -> Option<()> {
    let (maker, owner) = (w.callee(Kind::gives_handle)?, w.owner()?);
    let write = |w: &mut Writer| {
        if w.random.percent(40) {
            w.destroy_held(&owner);
            emit!(w, "store ptr null, {owner}");
        }
        let (new, old) = (w.make(maker), value!(w, "load ptr {owner}"));
        emit!(w, "store {new}, {owner}");
        w.unless_null(&old, |w| {
            w.use_directly(&old);
            w.destroy(&old);
        });
        w.use_new_handle();
    };
    if w.random.percent(50) {
        w.counted_loop("3", |w, _| write(w));
    } else {
        write(w);
    }
    Some(())
}

/// A loop that passes each round's coroutine to the next as a block parameter.
fn relay(w: &mut Writer) -> Option<()> {
    let maker = w.callee(Kind::gives_handle)?;
    let [head, done] = ["head", "done"].map(|stem| w.name(stem));
    emit!(w, "jump {head}(0, null)");
    let params = w.open(&head, &["i32", "ptr"]);
    let retire = |w: &mut Writer| {
        w.unless_null(&params[1], |w| {
            w.use_directly(&params[1]);
            w.destroy(&params[1]);
        });
    };
    let overlaps = w.random.percent(50);
    let new = w.scoped(|w| {
        w.offer(Item::Number(params[0].clone()));
        if !overlaps {
            retire(w);
        }
        let new = w.make(maker);
        w.use_directly(&new);
        if overlaps {
            retire(w);
        }
        new
    });
    let count = value!(w, "add {}, 1", params[0]);
    emit!(w, "branch {}, {head}({count}, {new}), {done}", value!(w, "icmp ult {count}, 3"));
    w.open(&done, &[]);
    w.own(new);
    Some(())
}

/// A mailbox holds the handle while its scope lasts. On a way out that skips the cleanup, the mailbox owns it.
fn lend_to_mailbox(w: &mut Writer) -> Option<()> {
    let (maker, mailbox) = (w.callee(Kind::gives_handle)?, w.mailbox());
    let handle = w.make(maker);
    let previous = value!(w, "load ptr {mailbox}");
    emit!(w, "store {handle}, {mailbox}");
    if w.random.percent(50) {
        w.statement(|w| {
            w.unless_null(&previous, |w| w.use_directly(&previous));
            Some(())
        });
    }
    w.offer(Item::Handle(handle.clone()));
    w.defer_carelessly(move |w| {
        if w.random.percent(25) {
            emit!(w, "call @reset({mailbox})");
            emit!(w, "coro.dead {handle}");
        } else {
            emit!(w, "store ptr null, {mailbox}");
            w.destroy(&handle);
        }
    });
    w.use_new_handle();
    if w.random.percent(40) {
        w.statement(may_throw);
    }
    Some(())
}

/// Only an exception gets past the destroy, and then the mailbox owns the coroutine.
fn publish_and_throw(w: &mut Writer) -> Option<()> {
    let (maker, mailbox) = (w.callee(Kind::gives_handle)?, w.mailbox());
    let handle = w.make(maker);
    emit!(w, "store {handle}, {mailbox}");
    w.statement(may_throw);
    emit!(w, "store ptr null, {mailbox}");
    w.destroy(&handle);
    Some(())
}

/// A coroutine that nobody destroys. A pointer to it may or may not outlive the function.
fn abandon(w: &mut Writer) -> Option<()> {
    let maker = w.callee(Kind::gives_handle)?;
    let handle = w.make(maker);
    w.offer(Item::Handle(handle.clone()));
    w.use_new_handle();
    w.statement(|w| {
        let copy = if w.random.percent(40) { w.launder(&handle) } else { handle.clone() };
        match w.random.below(6) {
            0 => emit!(w, "store {copy}, {}", w.mailbox()),
            1 => {
                let promise = value!(w, "coro.promise {copy}, 8");
                w.remember(&promise, 20);
            }
            2 => {
                let inside = value!(w, "load ptr {copy}+32");
                w.remember(&inside, 20);
            }
            3 => w.defer(move |w| emit!(w, "coro.dead {copy}")),
            _ => _ = w.run_header(&copy),
        }
        Some(())
    });
    Some(())
}

/// Leaves one new coroutine in the mailbox or the box of another. Nobody here destroys either, and the other
/// may go to a global.
fn introduce(w: &mut Writer) -> Option<()> {
    let (first, second) = (w.callee(Kind::gives_handle)?, w.callee(Kind::gives_handle)?);
    let plan = w.design.plans[first];
    (plan.box_position.is_some() || plan.takes == Takes::Mailbox).then_some(())?;
    let host = w.call_function(first, "");
    let mailbox = w.local_mailbox().expect("the call has taken or given one");
    emit!(w, "store {}, {mailbox}", w.make(second));
    match w.random.percent(60) {
        true => emit!(w, "store {host}, {}", w.random.one_of(&["@parked", "@exported"])),
        false => w.use_directly(&host),
    }
    Some(())
}

/// Swaps what two owners hold. One may be a mailbox, or a new owner that thereby takes the handle over.
fn exchange(w: &mut Writer) -> Option<()> {
    let first = w.owner()?;
    let second = match w.random.below(3) {
        0 => w.mailbox(),
        1 => w.owner()?,
        _ => w.own_in_cell("null"),
    };
    let swap = |w: &mut Writer| match w.random.below(6) {
        0 => emit!(w, "call @transplant({first}, {second})"),
        1 => {
            let spare = w.slot(8, 8);
            emit!(w, "memcpy {spare}, {first}, 8");
            emit!(w, "memcpy {first}, {second}, 8");
            emit!(w, "memcpy {second}, {spare}, 8");
        }
        2 => {
            let old = value!(
                w,
                "atomicrmw xchg {first}, {} seq_cst",
                value!(w, "load ptr {second} atomic acquire")
            );
            emit!(w, "store {old}, {second} atomic release");
        }
        way => {
            let ty = if way == 3 { "i64" } else { "ptr" };
            let held = [&first, &second].map(|owner| value!(w, "load {ty} {owner}"));
            emit!(w, "store {}, {first}", held[1]);
            emit!(w, "store {}, {second}", held[0]);
        }
    };
    if w.random.percent(50) {
        let condition = w.condition();
        w.when(&condition, swap);
    } else {
        swap(w);
    }
    Some(())
}

fn reset(w: &mut Writer) -> Option<()> {
    let owner = if w.random.percent(25) { w.mailbox() } else { w.owner()? };
    let condition = w.condition();
    w.when(&condition, |w| {
        w.destroy_held(&owner);
        emit!(w, "store ptr null, {owner}");
    });
    Some(())
}

/// Calls this function or one above it, while a budget for the whole run lasts.
fn recurse(w: &mut Writer) -> Option<()> {
    let callee = if w.random.percent(60) { w.index } else { 1 + w.random.below(w.index) };
    let left = value!(w, "load i32 @budget");
    let may = value!(w, "icmp sgt {left}, 0");
    w.when(&may, |w| {
        emit!(w, "store {}, @budget", value!(w, "sub {left}, 1"));
        let result = w.call_function(callee, "");
        if w.design.plans[callee].kind.gives_handle() {
            w.own(result);
            w.use_new_handle();
            w.statement(super::suspends::yield_number);
        }
    });
    Some(())
}
