//! Statements that make coroutines, move them between owners, and step them.

use super::function::{Kind, Param, Type};
use super::writer::{Owner, Statement, Writer, emit};

pub const STATEMENTS: &[(usize, Statement)] = &[
    (8, create),
    (8, step),
    (2, step_temporary),
    (2, drain),
    (2, assign),
    (1, reset),
    (3, pass_on),
    (1, swap),
    (2, keep),
    (1, abandon),
    (1, hash),
    (2, run_header),
    (6, share_again),
];

impl Writer<'_> {
    /// Declares an owner, by itself or inside another object, and gives its place.
    pub fn own(&mut self, ty: Type, value: &str, is_tied: bool) -> String {
        let name = self.name("o");
        let (declaration, place) = match self.random.below(if self.design.has_focus {
            48
        } else {
            16
        }) {
            0 => (format!("Box<{ty:?}> {name}{{new {ty:?}({value})}}"), format!("(*{name}.item)")),
            1 => (
                format!("List<{ty:?}> {name}{{{{}}, new List<{ty:?}>{{{value}, nullptr}}}}"),
                format!("{name}.next->item"),
            ),
            2 => (
                format!("Box<Holder<{ty:?}>> {name}{{new Holding<{ty:?}>({value})}}"),
                format!("{name}.item->get()"),
            ),
            3 => (format!("{ty:?} {name}[2] = {{{{}}, {value}}}"), format!("{name}[1]")),
            _ => (format!("{ty:?} {name} = {value}"), name),
        };
        emit!(self, "{declaration};");
        self.scope.owners.push(Owner { place: place.clone(), ty, is_tied });
        place
    }

    fn any_untied(&mut self) -> Option<Owner> {
        self.owner(|owner| !owner.is_tied)
    }

    /// Writes a line, half of the time under a condition.
    pub fn perhaps(&mut self, line: &str) {
        match self.random.percent(50) {
            true => emit!(self, "if ({}) {line}", self.condition()),
            false => self.line(line),
        }
    }
}

pub fn create(w: &mut Writer) -> Option<()> {
    let maker = w.callee(w.index, |plan| plan.kind.owner().is_some())?;
    let (plan, call) = (&w.design.plans[maker], w.call(maker));
    w.own(plan.kind.owner()?, &call, plan.ties());
    for _ in 0..w.random.below(3) {
        step(w);
    }
    Some(())
}

pub fn step(w: &mut Writer) -> Option<()> {
    let Owner { place, ty, .. } = w.owner(|_| true)?;
    match (w.random.below(12), place.strip_suffix(".next->item")) {
        (0, _) => emit!(w, "call_back(step_owner<{ty:?}>, &{place});"),
        (_, Some(list)) => emit!(w, "print({list}.step());"),
        (_, None) => emit!(w, "print({place}.step());"),
    }
    Some(())
}

fn step_temporary(w: &mut Writer) -> Option<()> {
    let maker = w.callee(w.index, |plan| plan.kind.owner().is_some())?;
    let call = w.call(maker);
    match w.random.percent(50) {
        true => emit!(w, "print({} ? {call}.step() : 0);", w.condition()),
        false => emit!(w, "print({call}.step());"),
    }
    Some(())
}

fn drain(w: &mut Writer) -> Option<()> {
    w.may_nest()?;
    let place = w.owner(|owner| owner.ty.is_generator())?.place;
    w.counted_loop(4, |w| {
        emit!(w, "if (!{place}.is_live()) break;");
        emit!(w, "print({place}.step());");
        w.statements(1);
    });
    Some(())
}

fn assign(w: &mut Writer) -> Option<()> {
    let Owner { place, ty, .. } = w.any_untied()?;
    let value = w.owner_value(ty, w.index, 25);
    w.perhaps(&format!("{place} = {value};"));
    Some(())
}

fn reset(w: &mut Writer) -> Option<()> {
    let Owner { place, ty, .. } = w.owner(|_| true)?;
    w.perhaps(&format!("{place} = {ty:?}();"));
    Some(())
}

/// Moves or copies a coroutine to a new owner.
fn pass_on(w: &mut Writer) -> Option<()> {
    let ty = w.any_untied()?.ty;
    let value = w.owner_value(ty, w.index, 100);
    w.own(ty, &value, false);
    Some(())
}

fn swap(w: &mut Writer) -> Option<()> {
    let first = w.any_untied()?;
    let second = w.owner(|own| own.ty == first.ty && !own.is_tied && own.place != first.place)?;
    w.perhaps(&format!("{}.swap({});", first.place, second.place));
    Some(())
}

fn keep(w: &mut Writer) -> Option<()> {
    let place = w.any_untied()?.place;
    w.perhaps(&format!("keep({place});"));
    Some(())
}

/// The coroutine is never destroyed. A task of it that waits may still be woken.
fn abandon(w: &mut Writer) -> Option<()> {
    let place = w.any_untied()?.place;
    w.perhaps(&format!("{place}.frame = nullptr;"));
    Some(())
}

/// Uses only the lowest bits of a frame's address, which are zero, or takes it apart and puts it together again.
fn hash(w: &mut Writer) -> Option<()> {
    let place = w.owner(|_| true)?.place;
    let bits = format!("(unsigned long){place}.frame");
    match w.random.percent(50) {
        true => emit!(w, "print(({bits} >> 1) % 4);"),
        false => emit!(
            w,
            "{place}.frame = (void*)(hidden({bits} & 0xfff) | hidden({bits} >> 12) << 12);"
        ),
    }
    Some(())
}

/// Resumes the header in a generator's promise. That of a shared one keeps another reference.
fn run_header(w: &mut Writer) -> Option<()> {
    w.design.has_header.then_some(())?;
    let place = w.owner(|owner| owner.ty.is_generator() && !owner.is_tied)?.place;
    emit!(w, "if ({place}.frame) {}({place}.header());", w.random.one_of(&["RESUME", "DESTROY"]));
    Some(())
}

/// Moves a shared owner into a keeper, and later makes another from the bare handle, so that the count rises after
/// the keeper has seen it. The keeper is lazy and out of reach until then, so it cannot drop its reference.
fn share_again(w: &mut Writer) -> Option<()> {
    let (design, shared) = (w.design, Param::Owned(Type::Shared));
    let keeper = w.callee(w.index, |plan| {
        let is_lazy = |ty| plan.kind == Kind::Coroutine(ty) && design.lazy.contains(&ty);
        plan.kind.owner().is_some_and(is_lazy) && plan.params.contains(&shared)
    })?;
    let plan = &design.plans[keeper];
    let (ty, taken) = (plan.kind.owner()?, plan.params.iter().position(|&own| own == shared)?);
    let (first, bare) = (w.name("first"), w.name("bare"));
    emit!(w, "Shared {first} = {};", w.owner_value(Type::Shared, w.index, 30));
    emit!(w, "void* {bare} = {first}.frame;");
    let mut arguments = vec![w.number()];
    for (index, &param) in plan.params.iter().enumerate() {
        let is_taken = index == taken;
        arguments.push(if is_taken {
            format!("std::move({first})")
        } else {
            w.argument(keeper, param)
        });
    }
    let call = w.call_with(keeper, &arguments);
    w.own(ty, &call, plan.ties());
    let hidden = w.scope.owners.pop();
    if w.may_nest().is_some() && w.random.percent(30) {
        w.block("", Writer::some_statements);
    }
    w.scope.owners.extend(hidden);
    w.own(Type::Shared, &format!("Shared({bare})"), false);
    if w.random.percent(50) {
        keep(w);
    }
    Some(())
}
