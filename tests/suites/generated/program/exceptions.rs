//! Statements that throw and catch, and that leave by a call which does not return.

use super::function::Kind;
use super::scope::{Exit, Guard};
use super::writer::{Statement, Writer, edge, emit, value};

pub const STATEMENTS: &[(usize, Statement)] =
    &[(2, try_catch), (2, retry), (4, may_throw), (2, throw), (1, loop_until_thrown), (1, quit)];

/// The `type_info` of each type that is thrown. The exception is alike for all.
const TYPES: &[&str] = &["@_ZTIi", "@_ZTIl", "@_ZTIj", "@_ZTIs"];
pub const ANY: &str = "any";

impl Writer<'_> {
    /// A `try` block with a handler for each of these types, the last of which may be [`ANY`].
    pub fn catching(
        &mut self,
        types: &[&str],
        body: impl FnOnce(&mut Self),
        handle: impl Fn(&mut Self),
    ) {
        let [dispatch, after] = ["dispatch", "after"].map(|stem| self.name(stem));
        let clauses = types.iter().map(|ty| format!(" catch {ty}")).collect();
        self.scoped(|w| {
            w.guard(Guard::Handler { block: dispatch.clone(), clauses });
            body(w);
        });
        emit!(self, "jump {after}");
        let cargo = self.open(&dispatch, &["ptr", "i32"]);
        for (index, &ty) in types.iter().enumerate() {
            let [caught, next] = ["caught", "next"].map(|stem| self.name(stem));
            if ty != ANY {
                self.features.push(super::feature::TYPED_CATCH);
                let matches =
                    value!(self, "icmp eq {}, {}", cargo[1], value!(self, "eh.typeid {ty}"));
                emit!(self, "branch {matches}, {caught}, {next}");
                self.open(&caught, &[]);
            }
            self.end_exception(&cargo[0], index);
            self.scoped(&handle);
            emit!(self, "jump {after}");
            if ty != ANY {
                self.open(&next, &[]);
            }
        }
        if types.last() != Some(&ANY) {
            emit!(self, "jump {}", edge(&self.way_out(Exit::Unwind), &cargo));
        }
        self.open(&after, &[]);
    }

    /// Prints what was thrown, and which handler took it.
    fn end_exception(&mut self, exception: &str, handler: usize) {
        let object = value!(self, "call @__cxa_begin_catch({exception})");
        let code = value!(self, "add {}, {}", value!(self, "load i32 {object}"), 1000 * handler);
        if self.plan.kind == Kind::Main {
            emit!(self, "call @transplant(@exported, {})", value!(self, "ptradd {object}, 8"));
        }
        emit!(self, "call @__cxa_end_catch() nounwind");
        self.print(&code);
    }

    /// Types to catch, in any order. One of them is given.
    fn caught_types(&mut self, given: &'static str) -> Vec<&'static str> {
        let mut types = vec![given];
        for &ty in TYPES {
            if ty != given && self.random.percent(25) {
                types.insert(self.random.below(types.len() + 1), ty);
            }
        }
        types.extend(self.random.percent(40).then_some(ANY));
        types
    }

    fn throw_if(&mut self, condition: &str, ty: &str) {
        emit!(self, "call @may_throw({condition}, {ty}){}", self.unwind());
    }
}

fn try_catch(w: &mut Writer) -> Option<()> {
    w.may_nest()?;
    let given = w.random.one_of(TYPES);
    let types = w.caught_types(given);
    w.catching(&types, Writer::some_statements, |w| {
        let count = w.random.below(2);
        w.random_statements(count);
    });
    Some(())
}

/// The handler of one attempt suspends if it can, and makes another that fails alike among other handlers.
fn retry(w: &mut Writer) -> Option<()> {
    w.may_nest()?;
    let (ty, condition) = (w.random.one_of(TYPES), w.condition());
    let attempt = |w: &mut Writer| w.throw_if(&condition, ty);
    w.catching(&[ty], attempt, |w| {
        w.statement(super::suspends::yield_number);
        let types = w.caught_types(ty);
        w.catching(&types, attempt, |_| ());
    });
    Some(())
}

pub fn may_throw(w: &mut Writer) -> Option<()> {
    let (condition, ty) = (w.condition(), w.random.one_of(TYPES));
    w.throw_if(&condition, ty);
    Some(())
}

/// An exception holds a number, and may take over a coroutine. `main` destroys that.
fn throw(w: &mut Writer) -> Option<()> {
    w.side_exit(|w| {
        let exception = value!(w, "call @__cxa_allocate_exception(16)");
        let cargo = w.random.percent(30).then(|| w.owner()).flatten();
        let handle = cargo.as_ref().map_or("null".into(), |owner| value!(w, "load ptr {owner}"));
        cargo.inspect(|owner| emit!(w, "store ptr null, {owner}"));
        emit!(w, "store ptr {handle}, {exception}+8");
        emit!(w, "store {}, {exception}", w.number());
        emit!(w, "call @__cxa_throw({exception}, {}, null){}", w.random.one_of(TYPES), w.unwind());
        emit!(w, "unreachable");
    });
    Some(())
}

/// A loop that only an exception, or a statement in it, gets out of.
fn loop_until_thrown(w: &mut Writer) -> Option<()> {
    w.may_nest()?;
    w.side_exit(|w| {
        let head = w.name("for_ever");
        emit!(w, "jump {head}(0)");
        let count = w.open(&head, &["i32"]).remove(0);
        w.scoped(|w| {
            w.some_statements();
            let is_last = value!(w, "icmp eq {count}, 2");
            w.throw_if(&is_last, TYPES[0]);
        });
        emit!(w, "jump {head}({})", value!(w, "add {count}, 1"));
    });
    Some(())
}

/// A call that neither returns nor unwinds. It uses what is left in the globals, and ends the program.
fn quit(w: &mut Writer) -> Option<()> {
    let is_rare = value!(w, "icmp eq {}, 0", value!(w, "and {}, 3", value!(w, "call @roll()")));
    let [exit, stay] = ["quit", "stay"].map(|stem| w.name(stem));
    emit!(w, "branch {is_rare}, {exit}, {stay}");
    w.features.push(super::feature::NO_RETURN_EXIT);
    w.open(&exit, &[]);
    emit!(w, "call {}()", w.random.one_of(&["@quit", "@unseen_quit"]));
    emit!(w, "unreachable");
    w.open(&stay, &[]);
    Some(())
}
