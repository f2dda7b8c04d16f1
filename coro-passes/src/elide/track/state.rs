//! What is known at one point on some paths: of values, of memory, and of the tracked coroutine.
//!
//! One rule keeps it sound. A value or a byte of memory that is not known never points into an object that has
//! not escaped. So whenever a known pointer is forgotten while the program may still have it, its object escapes.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use coro_ir::{Inst, Slot, Symbol, Value};
use rustc_hash::{FxHashSet, FxHasher};

use super::slot_set::SlotSet;
use crate::analysis::span::Span;
use crate::elide::lending::{Loan, Touched};
use crate::remark::Step;

/// More cells than this in one object are forgotten, and so are more steps in a trail.
const MAX_CELLS: usize = 256;
const MAX_STEPS: usize = 8;
const MAX_OBJECTS_UNCOLLECTED: usize = 16;

/// Each name stands for one object at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Name {
    /// The frame of the tracked coroutine.
    Frame,
    Slot(Slot),
    /// An object of the caller's, by the order in which the arguments reach it.
    Given(u32),
    /// The callee's own copy of the argument at this position, which is passed by value.
    Copy(u32),
    /// Heap memory or a frame that the latest run of a call made.
    Made(Inst, u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Known {
    Nothing,
    /// Null is zero.
    Bits(u64),
    Symbol(Symbol, i64),
    /// Surely into this object. An `i64` can be one too.
    Pointer(Name, Span),
    /// Into memory of the function's caller. It proves nothing, and only tells a return from an escape.
    Caller {
        is_result: bool,
    },
    /// Somewhere in this global. It too serves only the witness.
    Within(Symbol),
}

impl Known {
    pub fn object(self) -> Option<Name> {
        if let Self::Pointer(name, _) = self { Some(name) } else { None }
    }

    pub fn start_of(name: Name) -> Self {
        Self::Pointer(name, Span::at(0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Cell {
    pub offset: i64,
    pub size: u8,
    pub content: Known,
}

impl Cell {
    pub fn bytes(&self) -> Span {
        Span::at(self.offset).bytes(self.size.into())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Object {
    /// In order, not overlapping, and never in bytes that others may write.
    pub cells: Vec<Cell>,
    /// What code that is not being followed may do to it, at any time.
    pub open: Touched,
    /// It is the frame of a coroutine that destroys the tracked one before it ends.
    pub is_owner: bool,
    /// It came from an allocation that may have failed.
    pub may_be_null: bool,
    /// All that whoever finds its address in memory can do to it, if that is known.
    pub if_found: Option<Touched>,
    /// Its address was stored to the memory of the function's caller.
    pub stored_to_caller: Option<crate::remark::Event>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Life {
    Unborn,
    /// With the number of resumes that are sure to finish it, if there is one.
    Alive(Option<u8>),
}

/// How the coroutine that is being walked got here.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Phase {
    #[default]
    Running,
    Destroying,
    Suspended,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct State {
    pub life: Life,
    pub phase: Phase,
    pub in_ramp: Option<bool>,
    pub values: BTreeMap<Value, Known>,
    pub objects: BTreeMap<Name, Rc<Object>>,
    /// The slots that are open to anything. A long function collects many, so they need no entry in `objects`.
    pub escaped: SlotSet,
}

/// A state, and what happened to the handle on one of the paths that it stands for.
#[derive(Clone, Debug)]
pub(super) struct Path {
    pub state: State,
    pub trail: Rc<Vec<Step>>,
}

impl Path {
    pub fn note(&mut self, step: Step) {
        if !self.trail.contains(&step) {
            let trail = Rc::make_mut(&mut self.trail);
            trail.drain(..trail.len().saturating_sub(MAX_STEPS - 1));
            trail.push(step);
        }
    }
}

impl State {
    pub fn new(life: Life, in_ramp: Option<bool>) -> Self {
        Self {
            life,
            phase: Phase::Running,
            in_ramp,
            values: BTreeMap::new(),
            objects: BTreeMap::new(),
            escaped: SlotSet::default(),
        }
    }

    pub fn bind(&mut self, value: Value, known: Known) {
        match known {
            Known::Nothing => self.values.remove(&value),
            _ => self.values.insert(value, known),
        };
    }

    pub fn object_mut(&mut self, name: Name) -> &mut Object {
        Rc::make_mut(self.objects.entry(name).or_default())
    }

    pub fn cells(&self, name: Name) -> &[Cell] {
        self.objects.get(&name).map_or(&[], |object| &object.cells)
    }

    pub fn open(&self, name: Name) -> Touched {
        match name {
            Name::Slot(slot) if self.escaped.contains(slot) => Touched::ALL,
            _ => self.objects.get(&name).map_or_else(Touched::default, |object| object.open),
        }
    }

    /// All that is known of an object, unless that is nothing.
    pub fn object(&self, name: Name) -> Option<Rc<Object>> {
        match (self.objects.get(&name), self.open(name)) {
            (Some(object), open) if object.open == open => Some(object.clone()),
            (None, open) if open == Touched::default() => None,
            (object, open) => Some(Rc::new(Object {
                open,
                ..object.map_or_else(Object::default, |object| Object::clone(object))
            })),
        }
    }

    /// For an object that nothing can reach any more.
    pub fn remove(&mut self, name: Name) {
        self.objects.remove(&name);
        if let Name::Slot(slot) = name {
            self.escaped.set(slot, false);
        }
    }

    /// Moves the slots of which nothing else is known from `objects` to `escaped`.
    pub fn compress(&mut self) {
        let escaped = Object { open: Touched::ALL, ..Object::default() };
        self.objects.retain(|name, object| {
            let Name::Slot(slot) = *name else { return true };
            let is_escaped = **object == escaped;
            if is_escaped {
                self.escaped.set(slot, true);
            }
            !is_escaped
        });
    }

    /// Forgets the escaped heap objects and frames that no known pointer leads to.
    pub fn collect_garbage(&mut self) {
        if self.objects.len() > MAX_OBJECTS_UNCOLLECTED {
            let cells = self.objects.values().flat_map(|object| &object.cells);
            let known = self.values.values().copied().chain(cells.map(|cell| cell.content));
            let named: FxHashSet<Name> = known.filter_map(Known::object).collect();
            self.objects.retain(|name, object| {
                !matches!(name, Name::Made(..))
                    || object.open != Touched::ALL
                    || named.contains(name)
            });
        }
    }

    /// Whether destroying this coroutine ends the tracked one.
    pub fn is_decisive(&self, name: Name) -> bool {
        name == Name::Frame || self.objects.get(&name).is_some_and(|object| object.is_owner)
    }

    /// The objects that these values lead to, in the order in which they are first met.
    pub fn reachable(&self, roots: impl IntoIterator<Item = Known>) -> Vec<Name> {
        let mut found = Vec::new();
        let mut seen = FxHashSet::default();
        found.extend(roots.into_iter().filter_map(Known::object).filter(|&name| seen.insert(name)));
        let mut done = 0;
        while let Some(&name) = found.get(done) {
            found.extend(
                self.cells(name)
                    .iter()
                    .filter_map(|cell| cell.content.object())
                    .filter(|&name| seen.insert(name)),
            );
            done += 1;
        }
        found
    }

    pub fn leads_to_handle(&self, roots: impl IntoIterator<Item = Known>) -> bool {
        self.life != Life::Unborn
            && self.reachable(roots).into_iter().any(|name| self.is_decisive(name))
    }

    /// The values and cells that point to the tracked frame or to an owner.
    fn handles(&self) -> impl Iterator<Item = (Result<Value, (Name, i64)>, Name)> + '_ {
        let values = self.values.iter().map(|(&value, &known)| (Ok(value), known));
        let cells = self.objects.iter().flat_map(|(&name, object)| {
            object.cells.iter().map(move |cell| (Err((name, cell.offset)), cell.content))
        });
        values.chain(cells).filter_map(|(place, known)| {
            Some((place, known.object().filter(|&name| self.is_decisive(name))?))
        })
    }

    pub fn knows_handle(&self) -> bool {
        self.handles().next().is_some()
    }

    /// States with different keys are kept apart where paths join: merging them would lose the handle.
    pub fn key(&self) -> u64 {
        let mut hasher = FxHasher::default();
        (self.life, self.phase).hash(&mut hasher);
        self.handles().for_each(|handle| handle.hash(&mut hasher));
        hasher.finish()
    }

    pub fn escape(&mut self, known: Known) {
        known.object().into_iter().for_each(|name| self.expose(name, Touched::ALL));
    }

    /// The pointer is in memory that unknown code can read.
    pub fn publish(&mut self, known: Known) {
        known.object().into_iter().for_each(|name| self.expose(name, self.if_found(name)));
    }

    fn if_found(&self, name: Name) -> Touched {
        self.objects.get(&name).and_then(|object| object.if_found).unwrap_or(Touched::ALL)
    }

    /// Lets unknown code touch these bytes from now on.
    pub fn expose(&mut self, name: Name, touched: Touched) {
        let mut pending = vec![(name, touched)];
        while let Some((name, touched)) = pending.pop() {
            let open = self.open(name).union(touched);
            if open != self.open(name) {
                self.object_mut(name).open = open;
                let found = self.touch(name, open);
                pending.extend(found.into_iter().map(|name| (name, self.if_found(name))));
            }
        }
    }

    /// Forgets the cells that may be written. Gives the objects that those cells, and the ones read, point to.
    fn touch(&mut self, name: Name, touched: Touched) -> Vec<Name> {
        let hits =
            |span: Option<Span>, cell: &Cell| span.is_some_and(|span| span.overlaps(cell.bytes()));
        let seen = self
            .cells(name)
            .iter()
            .filter(|cell| hits(touched.read, cell) || hits(touched.written, cell));
        let seen = seen.filter_map(|cell| cell.content.object()).collect();
        if self.cells(name).iter().any(|cell| hits(touched.written, cell)) {
            self.object_mut(name).cells.retain(|cell| !hits(touched.written, cell));
        }
        seen
    }

    /// Unknown code touches these bytes once, now.
    pub fn disturb(&mut self, name: Name, touched: Touched) {
        self.touch(name, touched).into_iter().for_each(|name| self.publish(Known::start_of(name)));
    }

    pub fn lend(&mut self, pointer: Known, loan: Loan) {
        let Known::Pointer(name, offset) = pointer else { return };
        self.disturb(name, loan.now.shifted(offset));
        self.expose(name, loan.later.shifted(offset));
        if loan.is_captured {
            self.publish(pointer);
        }
    }

    pub fn load(&mut self, address: Known, size: u64) -> Known {
        let Known::Pointer(name, offset) = address else { return Known::Nothing };
        let bytes = offset.bytes(size);
        if let Some(start) = offset.exact().filter(|_| size <= 8) {
            let cells = self.cells(name);
            let cells = &cells[cells.partition_point(|cell| cell.bytes().high < start)
                ..cells.partition_point(|cell| cell.offset <= bytes.high)];
            if let [only] = cells
                && only.bytes() == bytes
            {
                return only.content;
            }
            let byte =
                |at: i64| match cells.iter().find(|cell| cell.bytes().contains(Span::at(at)))? {
                    Cell { offset, content: Known::Bits(bits), .. } => {
                        Some(bits >> (8 * (at - offset)) & 0xff)
                    }
                    _ => None,
                };
            if let Some(bits) =
                (bytes.low..=bytes.high).rev().try_fold(0, |bits, at| Some(bits << 8 | byte(at)?))
            {
                return Known::Bits(bits);
            }
        }
        self.disturb(name, Touched { read: Some(bytes), written: None });
        Known::Nothing
    }

    /// Overwrites bytes. The offsets of `cells` count from `address`; other bytes become unknown.
    pub fn store(&mut self, address: Known, size: u64, cells: &[Cell]) {
        let lose = |state: &mut Self| cells.iter().for_each(|cell| state.publish(cell.content));
        let Known::Pointer(name, offset) = address else { return lose(self) };
        let bytes = offset.bytes(size);
        let Some(start) = offset
            .exact()
            .filter(|_| bytes != Span::ANY && self.cells(name).len() + cells.len() <= MAX_CELLS)
        else {
            self.disturb(name, Touched { read: None, written: Some(bytes) });
            return lose(self);
        };
        if self.cells(name).iter().any(|cell| cell.bytes().overlaps(bytes)) {
            let object = self.object_mut(name);
            object.cells = object.cells.iter().flat_map(|cell| remainder(*cell, bytes)).collect();
            self.disturb(name, Touched { read: None, written: Some(bytes) });
        }
        for cell in cells.iter().filter(|cell| cell.content != Known::Nothing) {
            let (cell, open) = (Cell { offset: start + cell.offset, ..*cell }, self.open(name));
            let hits = |span: Option<Span>| span.is_some_and(|span| span.overlaps(cell.bytes()));
            let is_number_in_promise =
                cell.content.object().is_none() && cell.offset >= coro_ir::header::SIZE as i64;
            if !hits(open.written) && (name != Name::Frame || is_number_in_promise) {
                let cells = &mut self.object_mut(name).cells;
                cells.insert(cells.partition_point(|other| other.offset < cell.offset), cell);
            }
            if hits(open.read) || hits(open.written) {
                self.publish(cell.content);
            }
        }
    }

    /// Frees a name for a new object. Pointers to the old one become unknown.
    pub fn retire(&mut self, is_old: impl Fn(Name) -> bool) {
        let old: Vec<Name> = self.objects.keys().copied().filter(|&name| is_old(name)).collect();
        old.iter().for_each(|&name| self.expose(name, Touched::ALL));
        let is_stale = |known: Known| known.object().is_some_and(&is_old);
        self.objects.retain(|&name, _| !is_old(name));
        self.values.retain(|_, known| !is_stale(*known));
        for object in self
            .objects
            .values_mut()
            .filter(|object| object.cells.iter().any(|cell| is_stale(cell.content)))
        {
            Rc::make_mut(object).cells.retain(|cell| !is_stale(cell.content));
        }
    }

    /// What holds in both.
    pub fn join(&self, other: &Self) -> Self {
        let mut lost = Vec::new();
        let mut common = |a: Option<Known>, b: Option<Known>| match (a, b) {
            _ if a == b => a,
            (Some(Known::Pointer(a, wide)), Some(Known::Pointer(b, narrow))) if a == b => {
                Some(Known::Pointer(a, if wide.contains(narrow) { wide } else { Span::ANY }))
            }
            _ => {
                lost.extend(a.into_iter().chain(b));
                None
            }
        };
        let life = if self.life == other.life { self.life } else { Life::Alive(None) };
        let mut joined = Self {
            phase: self.phase,
            escaped: self.escaped.union(&other.escaped),
            ..Self::new(life, self.in_ramp.filter(|_| self.in_ramp == other.in_ramp))
        };
        for &value in self
            .values
            .keys()
            .chain(other.values.keys().filter(|value| !self.values.contains_key(value)))
        {
            joined.values.extend(
                common(self.values.get(&value).copied(), other.values.get(&value).copied())
                    .map(|known| (value, known)),
            );
        }
        let (blank, mut opened) = (Rc::<Object>::default(), Vec::new());
        for &name in self
            .objects
            .keys()
            .chain(other.objects.keys().filter(|name| !self.objects.contains_key(name)))
        {
            let [a, b] =
                &[self, other].map(|state| state.object(name).unwrap_or_else(|| blank.clone()));
            if a == b {
                joined.objects.insert(name, a.clone());
                continue;
            }
            let twin = |object: &Object, cell: &Cell| {
                object
                    .cells
                    .iter()
                    .find(|other| other.bytes() == cell.bytes())
                    .map(|other| other.content)
            };
            let cells = a
                .cells
                .iter()
                .filter_map(|cell| {
                    Some(Cell { content: common(Some(cell.content), twin(b, cell))?, ..*cell })
                })
                .collect();
            b.cells
                .iter()
                .filter(|cell| twin(a, cell).is_none())
                .for_each(|cell| _ = common(None, Some(cell.content)));
            joined.objects.insert(
                name,
                Rc::new(Object {
                    cells,
                    open: a.open,
                    is_owner: a.is_owner && b.is_owner,
                    may_be_null: a.may_be_null || b.may_be_null,
                    if_found: a.if_found.or(b.if_found),
                    stored_to_caller: a.stored_to_caller.clone().or(b.stored_to_caller.clone()),
                }),
            );
            opened.push((name, b.open));
        }
        for (name, open) in opened {
            // Bytes that keep widening would keep a loop from settling.
            let widen = |known: Option<Span>, more: Option<Span>| {
                more.map(|more| {
                    if known.is_none_or(|known| known.contains(more)) { more } else { Span::ANY }
                })
            };
            let known = joined.open(name);
            joined.expose(
                name,
                Touched {
                    read: widen(known.read, open.read),
                    written: widen(known.written, open.written),
                },
            );
        }
        lost.into_iter().for_each(|known| joined.escape(known));
        joined
    }
}

/// What is left of a cell when some bytes are overwritten. A torn pointer stays, for the caller to let escape.
fn remainder(cell: Cell, overwritten: Span) -> smallvec::SmallVec<[Cell; 2]> {
    let bytes = cell.bytes();
    match cell.content {
        _ if overwritten.contains(bytes) => smallvec::SmallVec::new(),
        Known::Bits(bits) if overwritten.overlaps(bytes) => {
            let part = |(low, high): (i64, i64)| {
                let size = (high - low + 1) as u8;
                Cell {
                    offset: low,
                    size,
                    content: Known::Bits(
                        bits >> (8 * (low - cell.offset)) & ((1 << (8 * size)) - 1),
                    ),
                }
            };
            [(bytes.low, overwritten.low - 1), (overwritten.high + 1, bytes.high)]
                .into_iter()
                .filter(|(low, high)| low <= high)
                .map(part)
                .collect()
        }
        _ => smallvec::smallvec![cell],
    }
}
