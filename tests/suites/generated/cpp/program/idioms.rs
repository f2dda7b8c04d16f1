//! Statements that use the ownership idioms of coroutine libraries, which the headers in `idioms/` define.
//!
//! Each idiom has forms whose frames can be elided, and near misses in which a frame outlives its creator.

use super::function::{Kind, Type};
use super::owners;
use super::writer::{Statement, Writer, emit};

pub const STATEMENTS: &[(usize, Statement)] = &[
    (1, when_all),
    (1, handshake),
    (1, linear),
    (1, by_pointer),
    (1, promise_pointer),
    (1, late_return),
    (1, waiter),
    (1, blocking),
    (1, recursion),
];

impl Writer<'_> {
    /// An awaiter type for one of the idioms' coroutines.
    pub fn wait_type(&mut self, may_park: bool) -> String {
        let fitting = self.design.awaiters.iter().filter(|awaiter| may_park || !awaiter.parks);
        let names: Vec<&str> = fitting.map(|awaiter| &*awaiter.name).chain(["Ready"]).collect();
        self.random.one_of(&names).into()
    }

    /// A call of a coroutine that returns `result` and waits once.
    pub fn leaf(&mut self, result: &str, may_park: bool) -> String {
        format!("leaf<{result}, {}>({})", self.wait_type(may_park), self.number())
    }

    /// An rvalue task: one of the program's own if there is any, or else a leaf.
    fn task(&mut self) -> String {
        let own = self.random.percent(25).then(|| self.owner_value(Type::Task, self.index, 30));
        own.filter(|own| own != "Task()").unwrap_or_else(|| self.leaf("Task", true))
    }

    /// A call of a coroutine that returns `result` and may wait anywhere.
    fn child(&mut self, result: &str) -> String {
        match self.random.percent(30) {
            true => format!("relay<{result}>({})", self.task()),
            false => self.leaf(result, true),
        }
    }

    /// Awaits what `awaitable` writes. Where that is not allowed, a new task does, which sees no local variable.
    fn await_idiom(&mut self, awaitable: impl FnOnce(&mut Self) -> String) {
        if self.may_suspend().is_some_and(|ty| !ty.is_generator()) {
            let awaitable = awaitable(self);
            return self.await_value(&awaitable);
        }
        let (name, kind) = (self.name("awaits"), self.kind);
        emit!(self, "auto {name} = [](unsigned a) -> Task {{");
        self.indented(|w| {
            (w.kind, w.scope.numbers) = (Kind::Coroutine(Type::Task), vec!["a".into()]);
            w.scope.owners.clear();
            let awaitable = awaitable(w);
            emit!(w, "co_return co_await {awaitable};");
        });
        self.kind = kind;
        emit!(self, "}};");
        let call = format!("{name}({})", self.number());
        self.own(Type::Task, &call, false);
        owners::step(self);
    }

    /// Declares an owner that cannot be moved, and steps it.
    fn hold(&mut self, ty: &str) -> Option<()> {
        let name = self.name("held");
        emit!(self, "{ty} {name} = {};", self.child(ty));
        if self.may_nest().is_some() && self.random.percent(30) {
            self.statements(1);
        }
        emit!(self, "print({name}.step());");
        Some(())
    }
}

fn when_all(w: &mut Writer) -> Option<()> {
    let join = w.random.one_of(&["both", "both", "first", "first_leaving_other"]);
    let arguments = format!("<Join::{join}, {}>", w.random.percent(50));
    let wrapper = w.random.one_of(&["relay", "relay", "take_and_relay"]);
    w.await_idiom(|w| {
        let legs = [w.task(), w.task()].map(|task| format!("{wrapper}<Leg{arguments}>({task})"));
        format!("WhenAll{arguments}{{{}}}", legs.join(", "))
    });
    Some(())
}

fn handshake(w: &mut Writer) -> Option<()> {
    w.hold("Future")
}

fn linear(w: &mut Writer) -> Option<()> {
    let cancel = w.random.one_of(&["never", "destroys", "orphans"]);
    let ty = format!("Linear<{}, Cancel::{cancel}>", w.random.percent(50));
    w.await_idiom(|w| if cancel == "never" { w.leaf(&ty, false) } else { w.child(&ty) });
    Some(())
}

fn by_pointer(w: &mut Writer) -> Option<()> {
    let wait = if w.random.percent(40) { "Ready".into() } else { w.wait_type(true) };
    emit!(w, "hidden(at_once<{wait}>)({});", w.number());
    Some(())
}

fn promise_pointer(w: &mut Writer) -> Option<()> {
    let ty = format!("Remote<{}>", w.random.percent(40));
    w.hold(&ty)
}

fn late_return(w: &mut Writer) -> Option<()> {
    let ty = format!("Late<{}>", w.random.percent(40));
    w.hold(&ty)
}

fn waiter(w: &mut Writer) -> Option<()> {
    let wait = w.wait_type(true);
    if w.random.percent(60) {
        emit!(w, "print(wait_on_local_list<{wait}>({}));", w.number());
        return Some(());
    }
    w.await_idiom(|w| format!("wait_on<{wait}>(Waiter::everyone, {})", w.number()));
    if w.in_driver().is_some() && w.random.percent(70) {
        emit!(w, "Waiter::notify(Waiter::everyone);");
    }
    Some(())
}

fn blocking(w: &mut Writer) -> Option<()> {
    match w.random.percent(60) {
        true => emit!(w, "print(Blocking::wait({}));", w.leaf("Task", false)),
        false => emit!(w, "print(Blocking::poll({}));", w.task()),
    }
    Some(())
}

fn recursion(w: &mut Writer) -> Option<()> {
    let shape = format!("{}, {}", w.random.one_of(&[2, 100, 700]), w.random.percent(30));
    let arguments = format!("{}, {}", 3 + w.random.below(10), w.number());
    if w.random.percent(35) {
        emit!(w, "print(deep_call<{shape}>({arguments}));");
        return Some(());
    }
    let call = format!("deep_task<{}, {shape}>({arguments})", w.wait_type(true));
    w.own(Type::Task, &call, false);
    owners::step(w)
}
