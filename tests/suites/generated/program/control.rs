//! Statements that branch and loop.

use super::function::Kind;
use super::scope::Guard;
use super::writer::{Item, Statement, Writer, emit, value};

pub const STATEMENTS: &[(usize, Statement)] = &[
    (2, block),
    (3, if_else),
    (2, if_then),
    (1, switch),
    (4, repeat),
    (2, irreducible_loop),
    (2, leave_early),
    (2, leave_loop),
    (1, shared_cleanup),
];

fn block(w: &mut Writer) -> Option<()> {
    w.may_nest()?;
    w.scoped(Writer::some_statements);
    Some(())
}

fn if_then(w: &mut Writer) -> Option<()> {
    w.may_nest()?;
    let condition = w.condition();
    let tested =
        if w.random.percent(40) { value!(w, "xor {condition}, true") } else { condition.clone() };
    w.when(&tested, |w| {
        // What the branch has settled is there to be folded.
        let known = value!(w, "zext {condition} to i32");
        w.print(&known);
        w.some_statements();
    });
    Some(())
}

fn if_else(w: &mut Writer) -> Option<()> {
    w.may_nest()?;
    let (condition, arms) = (w.condition(), [w.name("arm"), w.name("arm")]);
    emit!(w, "branch {condition}, {}", arms.join(", "));
    join_arms(w, &arms);
    Some(())
}

fn switch(w: &mut Writer) -> Option<()> {
    w.may_nest()?;
    let (key, arms) =
        (value!(w, "and {}, 3", w.number()), [w.name("arm"), w.name("arm"), w.name("arm")]);
    emit!(w, "switch {key}, {} [0: {1}, 1: {2}, 3: {1}]", arms[0], arms[1], arms[2]);
    join_arms(w, &arms);
    Some(())
}

/// Each arm gives a number of its own and a pointer from before the branch.
fn join_arms(w: &mut Writer, arms: &[String]) {
    let join = w.name("join");
    for arm in arms {
        w.open(arm, &[]);
        let pointer = w.pointer();
        let number = w.scoped(|w| {
            w.random_statements(1);
            w.number()
        });
        emit!(w, "jump {join}({number}, {pointer})");
    }
    let mut params = w.open(&join, &["i32", "ptr"]);
    w.offer(Item::Pointer(params.remove(1)));
    w.offer(Item::Number(params.remove(0)));
}

impl Writer<'_> {
    /// Runs a body this often, unless it breaks out. The body gets the count so far.
    pub fn counted_loop(&mut self, limit: &str, write: impl FnOnce(&mut Self, &str)) {
        let [head, body, latch, done] =
            ["head", "body", "latch", "done"].map(|stem| self.name(stem));
        emit!(self, "jump {head}(0)");
        let count = self.open(&head, &["i32"]).remove(0);
        emit!(self, "branch {}, {body}, {done}", value!(self, "icmp ult {count}, {limit}"));
        self.open(&body, &[]);
        self.scoped(|w| {
            w.guard(Guard::Loop([done.clone(), latch.clone()]));
            w.offer(Item::Number(count.clone()));
            write(w, &count);
        });
        emit!(self, "jump {latch}");
        self.open(&latch, &[]);
        emit!(self, "jump {head}({})", value!(self, "add {count}, 1"));
        self.open(&done, &[]);
    }

    pub fn trip_count(&mut self) -> String {
        match self.random.below(3) {
            0 => value!(self, "and {}, 3", self.number()),
            fixed => (fixed + 1).to_string(),
        }
    }

    /// Under a condition, writes code that ends its own block.
    pub fn side_exit(&mut self, write: impl FnOnce(&mut Self)) {
        let (condition, [exit, stay]) =
            (self.condition(), ["out", "stay"].map(|stem| self.name(stem)));
        emit!(self, "branch {condition}, {exit}, {stay}");
        self.open(&exit, &[]);
        let (items, depth) = (self.items.len(), self.scope.len());
        write(self);
        self.items.truncate(items);
        self.scope.truncate(depth);
        self.open(&stay, &[]);
    }
}

fn repeat(w: &mut Writer) -> Option<()> {
    w.may_nest()?;
    let limit = w.trip_count();
    w.counted_loop(&limit, |w, _| w.some_statements());
    Some(())
}

/// Two blocks that jump to each other, and can each be entered first. They carry a count and a number.
fn irreducible_loop(w: &mut Writer) -> Option<()> {
    w.may_nest()?;
    let (halves, done) = ([w.name("half"), w.name("half")], w.name("done"));
    let (condition, first) = (w.condition(), w.number());
    emit!(w, "branch {condition}, {}(0, {first}), {}(1, 7)", halves[0], halves[1]);
    for (index, half) in halves.iter().enumerate() {
        let params = w.open(half, &["i32", "i32"]);
        let carried = w.scoped(|w| {
            params.iter().for_each(|param| w.offer(Item::Number(param.clone())));
            w.some_statements();
            value!(w, "add {}, {}", params[1], w.number())
        });
        let count = value!(w, "add {}, 1", params[0]);
        let again = value!(w, "icmp ult {count}, 4");
        emit!(w, "branch {again}, {}({count}, {carried}), {done}({carried})", halves[1 - index]);
    }
    let result = w.open(&done, &["i32"]).remove(0);
    w.offer(Item::Number(result));
    Some(())
}

fn leave_early(w: &mut Writer) -> Option<()> {
    // A factory's way out makes a coroutine, whose arguments may nest further.
    (w.plan.kind == Kind::Plain || w.may_nest().is_some()).then_some(())?;
    w.side_exit(Writer::leave);
    Some(())
}

fn leave_loop(w: &mut Writer) -> Option<()> {
    let (depth, targets) = w.innermost_loop()?;
    w.side_exit(|w| {
        w.clean_down_to(depth);
        emit!(w, "jump {}", targets[w.random.below(2)]);
    });
    Some(())
}

/// Two ways out of a scope meet in its cleanup and part again at a switch, as with clang's `cleanup.dest`.
fn shared_cleanup(w: &mut Writer) -> Option<()> {
    w.may_nest()?;
    let [shared, rest, out, on] = ["shared", "rest", "out", "on"].map(|stem| w.name(stem));
    let way = w.scoped(|w| {
        w.some_statements();
        emit!(w, "branch {}, {shared}(1), {rest}", w.condition());
        w.open(&rest, &[]);
        w.scoped(|w| w.random_statements(1));
        emit!(w, "jump {shared}(0)");
        w.open(&shared, &["i32"]).remove(0)
    });
    emit!(w, "switch {way}, {out} [0: {on}]");
    w.open(&out, &[]);
    let (items, depth) = (w.items.len(), w.scope.len());
    w.leave();
    w.items.truncate(items);
    w.scope.truncate(depth);
    w.open(&on, &[]);
    Some(())
}
