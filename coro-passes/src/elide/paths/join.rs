//! Joins two states into one that describes the paths of both, and says what that loses.
//!
//! One rule keeps the common cases free of loss. Where one state has a pointer, and the other has null in the same
//! place and no such object, the join keeps the pointer and marks the object `may_be_null`. An owner that is empty
//! on some paths, because it was moved from or not yet filled, so needs no state of its own.

use std::rc::Rc;

use coro_ir::Value;
use imbl::ordmap::DiffItem;
use rustc_hash::FxHashSet;

use super::state::{Cell, Instance, Known, Name, Object, State, Writers};
use crate::analysis::span::Span;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Loss {
    #[default]
    None,
    /// A number, or a pointer that leads to no live instance.
    Facts,
    /// A way to a live instance, or the means to tell whether it is alive.
    Handle,
}

pub(super) struct Joined<'a> {
    /// None if it would lose more than was tolerated.
    pub state: Option<State<'a>>,
    /// How many values and cells it had to compare.
    pub steps: usize,
}

struct Join<'s, 'a> {
    sides: [&'s State<'a>; 2],
    loss: Loss,
    /// The pointers that are forgotten on each side.
    lost: [Vec<Known>; 2],
    nullable: FxHashSet<Name>,
    steps: usize,
}

/// The keys whose entries differ.
fn differences<'m, K: Ord + Copy, V: PartialEq>(
    a: &'m imbl::OrdMap<K, V>,
    b: &'m imbl::OrdMap<K, V>,
) -> impl Iterator<Item = K> + 'm {
    a.diff(b).map(|item| match item {
        DiffItem::Add(key, _)
        | DiffItem::Remove(key, _)
        | DiffItem::Update { old: (key, _), .. } => *key,
    })
}

impl<'a> State<'a> {
    /// Values for which `is_live` is false are dropped if they differ.
    pub fn join(
        &self,
        other: &Self,
        tolerated: Loss,
        is_live: impl Fn(Value) -> bool,
    ) -> Joined<'a> {
        let (lost, nullable) = Default::default();
        let mut join = Join { sides: [self, other], loss: Loss::None, lost, nullable, steps: 1 };
        // Changing a persistent map copies its nodes, so the values wait until the join is sure to succeed.
        let mut values = Vec::new();
        for value in differences(&self.values, &other.values) {
            let known = |side: &Self| side.values.get(&value).copied().unwrap_or(Known::Nothing);
            let common = is_live(value).then(|| join.known([known(self), known(other)]));
            values.push((value, common.unwrap_or(Known::Nothing)));
            join.steps += 1;
            if join.loss > tolerated {
                return Joined { state: None, steps: join.steps };
            }
        }
        let mut state = self.clone();
        if self.in_ramp != other.in_ramp {
            state.in_ramp = None;
        }
        let mut shared = Vec::new();
        for name in differences(&self.objects, &other.objects) {
            let object = join.object(name);
            if join.loss > tolerated {
                return Joined { state: None, steps: join.steps };
            }
            let either =
                |has: fn(&Object) -> bool| join.sides.iter().any(|side| side.is(name, has));
            if either(|own| own.is_shared) || (either(|own| own.is_lent) && !object.is_lent) {
                shared.push(name);
            }
            if self.objects.get(&name) != Some(&object) {
                state.objects.insert(name, object);
            }
        }
        for &name in &join.nullable {
            if !state.is(name, |object| object.may_be_null) {
                state.object_mut(name).may_be_null = true;
            }
        }
        join.instances(&mut state);
        // A shared object leads only to shared objects, also by the pointers that it has from the other side.
        for name in shared {
            state.share(Known::start_of(name));
            state.share_contents(name, Span::ANY);
        }
        for (side, lost) in join.sides.iter().zip(&join.lost) {
            if join.loss < Loss::Handle && !side.instances_behind(lost.iter().copied()).is_empty() {
                join.loss = Loss::Handle;
            }
            for &known in lost {
                state.share(known);
            }
        }
        if join.loss > tolerated {
            return Joined { state: None, steps: join.steps };
        }
        for (value, common) in values {
            state.bind(value, common);
        }
        Joined { state: Some(state), steps: join.steps }
    }

    /// Whether the two are the same, apart from values for which `is_live` is false.
    pub fn is_like(&self, other: &Self, is_live: impl Fn(Value) -> bool) -> bool {
        self.in_ramp == other.in_ramp
            && differences(&self.alive, &other.alive).next().is_none()
            && differences(&self.objects, &other.objects).next().is_none()
            && !differences(&self.values, &other.values).any(is_live)
    }

    fn exists(&self, name: Name) -> bool {
        matches!(name, Name::Slot(_) | Name::Copy(_)) || self.is(name, |object| !object.is_gone)
    }
}

impl Join<'_, '_> {
    fn known(&mut self, pair: [Known; 2]) -> Known {
        match pair {
            [a, b] if a == b => return a,
            [Known::Pointer(a, wide), Known::Pointer(b, narrow)] if a == b => {
                // Offsets that keep growing would keep a loop from settling.
                if wide.contains(narrow) {
                    return pair[0];
                }
                let leads_to_handle = !self.sides[0].instances_behind([pair[0]]).is_empty();
                self.loss = self.loss.max(if leads_to_handle { Loss::Handle } else { Loss::Facts });
                return Known::Pointer(a, Span::ANY);
            }
            _ => {}
        }
        for (side, other) in [(0, 1), (1, 0)] {
            if let (Known::Pointer(name, _), Known::Bits(0)) = (pair[side], pair[other])
                && !self.sides[other].exists(name)
            {
                self.nullable.insert(name);
                return pair[side];
            }
        }
        self.loss = self.loss.max(Loss::Facts);
        for (lost, known) in self.lost.iter_mut().zip(pair) {
            lost.extend(known.object().map(|_| known));
        }
        Known::Nothing
    }

    /// The result is shared only if both are. The caller shares the others, which takes the cells that must go.
    fn object(&mut self, name: Name) -> Rc<Object> {
        let [a, b] = self.sides.map(|side| side.object(name));
        self.steps += 1 + a.cells.len().max(b.cells.len());
        let may_be_null = a.may_be_null || b.may_be_null;
        let only = match self.sides.map(|side| side.exists(name)) {
            [true, true] => None,
            [false, true] => Some((b.clone(), 0)),
            [false, false] if !a.is_gone => Some((b.clone(), 0)),
            [_, false] => Some((a.clone(), 1)),
        };
        if let Some((mut only, other)) = only {
            if only.may_be_null != may_be_null {
                Rc::make_mut(&mut only).may_be_null = true;
            }
            // The other side may have touched it before freeing it, which ends the whole loan.
            if only.is_lent {
                let object = Rc::make_mut(&mut only);
                object.is_lent = false;
                self.cells(&std::mem::take(&mut object.cells), &[]);
                self.loss = Loss::Handle;
            }
            // Where the object does not exist it owns nothing, so what is alive there does not end with it.
            let is_alive_without = |owned: &Name| self.sides[other].alive.contains_key(owned);
            if only.owns.iter().any(is_alive_without) {
                Rc::make_mut(&mut only).owns.retain(|owned| !is_alive_without(owned));
                self.loss = Loss::Handle;
            }
            return only;
        }
        let owns_on = |side: usize, object: &Object, owned: &Name| {
            object.owns.contains(owned) || !self.sides[side].alive.contains_key(owned)
        };
        let mut owns: Vec<Name> = a.owns.iter().chain(&b.owns).copied().collect();
        owns.sort_unstable();
        owns.dedup();
        let claimed = owns.len();
        owns.retain(|owned| owns_on(0, &a, owned) && owns_on(1, &b, owned));
        if owns.len() < claimed {
            self.loss = Loss::Handle;
        }
        let ends_loan = a.is_lent != b.is_lent;
        if ends_loan || a.borrows != b.borrows {
            self.loss = Loss::Handle;
        }
        Rc::new(Object {
            cells: match ends_loan {
                true => [self.cells(&a.cells, &[]), self.cells(&[], &b.cells)].concat(),
                false => self.cells(&a.cells, &b.cells),
            },
            is_lent: a.is_lent && b.is_lent,
            borrows: if a.borrows == b.borrows { a.borrows.clone() } else { Vec::new() },
            is_shared: a.is_shared && b.is_shared && a.writers == b.writers,
            writers: if a.writers == b.writers { a.writers.clone() } else { Writers::Unknown },
            may_be_null,
            is_gone: false,
            coroutine: a.coroutine.filter(|_| a.coroutine == b.coroutine),
            owns,
            is_handed_back: a.is_handed_back || b.is_handed_back,
            trail: a.trail.longer(&b.trail),
        })
    }

    fn cells<'c>(&mut self, mut a: &'c [Cell], mut b: &'c [Cell]) -> Vec<Cell> {
        let mut cells = Vec::new();
        let place = |cells: &[Cell]| cells.first().map(|cell| (cell.offset, cell.size));
        while let Some((offset, size)) = place(a).into_iter().chain(place(b)).min() {
            let pair = [&mut a, &mut b].map(|side| match place(side) == Some((offset, size)) {
                true => side.split_off_first().map_or(Known::Nothing, |cell| cell.content),
                false => Known::Nothing,
            });
            let content = self.known(pair);
            cells.extend((content != Known::Nothing).then_some(Cell { offset, size, content }));
        }
        cells
    }

    /// An instance may be alive if it may be on either side.
    fn instances(&mut self, state: &mut State) {
        let [a, b] = self.sides;
        let mut told_apart = FxHashSet::default();
        for side in self.sides {
            told_apart.extend(side.instances_ending_with_any(self.nullable.iter().copied()));
        }
        for name in differences(&a.alive, &b.alive) {
            self.steps += 1;
            let instance = match (a.alive.get(&name), b.alive.get(&name)) {
                (Some(first), Some(second)) => {
                    self.loss = Loss::Handle;
                    Instance { resumes_left: None, trail: first.trail.longer(&second.trail) }
                }
                (Some(only), None) | (None, Some(only)) => {
                    if !told_apart.contains(&name) {
                        self.loss = Loss::Handle;
                    }
                    only.clone()
                }
                (None, None) => continue,
            };
            state.alive.insert(name, instance);
        }
    }
}
