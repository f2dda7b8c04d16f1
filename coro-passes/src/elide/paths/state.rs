//! What is known at one point on some paths: of values, of memory, and of the instances that are alive.
//!
//! Two invariants make a known cell trustworthy:
//! - An unknown value, and an unknown byte of memory, never point into an object that is not *shared*. So whenever a
//!   known pointer is forgotten while the program may still have it, its object becomes shared, with all that it
//!   leads to. Only the instructions that the walk interprets can write an object that is not shared.
//! - A shared object has no cell in the bytes that the points-to analysis says may be written at any time, and loses
//!   the cells that an instruction may write through an unknown pointer.
//!
//! The maps are persistent, so copying a state and finding how two differ take time only for what has changed.

use std::rc::Rc;

use coro_ir::{Inst, Slot, Symbol, Value, header};
use imbl::OrdMap;
use rustc_hash::FxHashSet;

use super::trail::Trail;
use crate::analysis::span::Span;
use crate::elide::points_to::{Bytes, Graph, Node};
use crate::plan::SiteId;

/// Each name stands for one object at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Name {
    /// An object of the caller's, by the order in which the arguments reach it.
    Given(u32),
    /// The frame that the latest run of a tracked site made.
    Frame(SiteId),
    /// The frame of the coroutine that is being walked.
    OwnFrame,
    /// Heap memory or another frame that the latest run of a call made.
    Made(Inst, u32),
    /// The callee's own copy of the argument at this position, which is passed by value.
    Copy(u32),
    Slot(Slot),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Known {
    Nothing,
    /// Null is zero.
    Bits(u64),
    Symbol(Symbol, i64),
    /// Into this object, or null if the object has `may_be_null`. An `i64` can be one too.
    Pointer(Name, Span),
    /// Into memory of the function's caller. It proves nothing, and only tells a return from an escape.
    Caller {
        is_result: bool,
    },
    /// Somewhere in this global. It too proves nothing.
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

/// Where to look up who may write an object once it is shared.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Writers {
    /// Anyone may write any byte at any time.
    #[default]
    Unknown,
    /// In the points-to graph of the function that is being walked.
    Node(Node),
    /// The caller has looked them up.
    Caller(Rc<Written>),
}

/// The bytes of a caller's object that may change while a callee runs.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Written {
    pub at_any_time: Bytes,
    pub by_the_call: Bytes,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Object {
    /// In order, and not overlapping.
    pub cells: Vec<Cell>,
    pub is_shared: bool,
    pub writers: Writers,
    /// Its cells are out of date until the coroutine that borrows it ends (`loans.rs`).
    pub is_lent: bool,
    /// A pointer to it may be null instead, but only on paths where it does not exist.
    pub may_be_null: bool,
    /// It has been freed or destroyed on all paths.
    pub is_gone: bool,
    /// If it is a frame, its coroutine.
    pub coroutine: Option<Symbol>,
    /// The instances that this frame's coroutine destroys before it ends or finishes being destroyed.
    pub owns: Vec<Name>,
    /// The objects that are lent to this frame's coroutine.
    pub borrows: Vec<Name>,
    /// The caller of the function that would hold the frame has been given a way to it.
    pub is_handed_back: bool,
    /// The steps by which that came about. The instances that it comes to own inherit them.
    pub trail: Trail,
}

/// A coroutine from a tracked site that may be alive.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Instance {
    /// How many resumes are sure to finish it, if any number is.
    pub resumes_left: Option<u8>,
    pub trail: Trail,
}

/// How the coroutine that is being walked got here.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Phase {
    /// It has not yet come to a save or a suspend. A plain function stays in this phase.
    #[default]
    Starting,
    Running,
    Destroying,
    /// It has taken a suspended edge, and this activation is on its way out.
    Suspended,
}

/// The points-to graph of the function that is being walked.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub graph: Option<&'a Graph>,
    /// Whether the walk interprets the function's resumed code. If not, that code may write at any time.
    pub follows_resumes: bool,
}

#[derive(Clone)]
pub(super) struct State<'a> {
    pub context: Context<'a>,
    pub phase: Phase,
    pub in_ramp: Option<bool>,
    /// Values that are no longer used stay until a join finds that they differ.
    pub values: OrdMap<Value, Known>,
    /// A slot with no entry is not shared and has no cells. No pointer leads to any other name that has none.
    pub objects: OrdMap<Name, Rc<Object>>,
    pub alive: OrdMap<Name, Instance>,
}

impl<'a> State<'a> {
    pub fn new(context: Context<'a>) -> Self {
        let (values, objects, alive) = Default::default();
        Self { context, phase: Phase::Starting, in_ramp: Some(true), values, objects, alive }
    }

    pub fn bind(&mut self, value: Value, known: Known) {
        match (known, self.values.get(&value)) {
            (Known::Nothing, None) => {}
            (Known::Nothing, Some(_)) => _ = self.values.remove(&value),
            (_, Some(&old)) if old == known => {}
            _ => _ = self.values.insert(value, known),
        }
    }

    pub fn object(&self, name: Name) -> Rc<Object> {
        self.objects.get(&name).cloned().unwrap_or_else(|| {
            let node = match (name, self.context.graph) {
                (Name::Slot(slot), Some(graph)) => graph.slot(slot),
                _ => None,
            };
            Rc::new(Object {
                writers: node.map_or(Writers::Unknown, Writers::Node),
                ..Object::default()
            })
        })
    }

    pub fn object_mut(&mut self, name: Name) -> &mut Object {
        if !self.objects.contains_key(&name) {
            self.objects.insert(name, self.object(name));
        }
        Rc::make_mut(&mut self.objects[&name])
    }

    pub fn cells(&self, name: Name) -> &[Cell] {
        self.objects.get(&name).map_or(&[], |object| &object.cells)
    }

    pub fn is(&self, name: Name, property: impl FnOnce(&Object) -> bool) -> bool {
        self.objects.get(&name).is_some_and(|object| property(object))
    }

    /// The objects that this one points to, owns or borrows.
    pub fn successors(&self, name: Name) -> impl Iterator<Item = Name> + '_ {
        self.objects.get(&name).into_iter().flat_map(|object| {
            let pointees = object.cells.iter().filter_map(|cell| cell.content.object());
            pointees.chain(object.owns.iter().chain(&object.borrows).copied())
        })
    }

    /// The roots and the objects that they lead to, in the order in which they are first met.
    pub fn reachable(&self, roots: impl IntoIterator<Item = Name>) -> Vec<Name> {
        let mut seen = FxHashSet::default();
        let mut found: Vec<Name> = roots.into_iter().filter(|&name| seen.insert(name)).collect();
        let mut done = 0;
        while let Some(&name) = found.get(done) {
            found.extend(self.successors(name).filter(|&name| seen.insert(name)));
            done += 1;
        }
        found
    }

    /// The live instances that these values lead to.
    pub fn instances_behind(&self, roots: impl IntoIterator<Item = Known>) -> Vec<Name> {
        let roots = roots.into_iter().filter_map(Known::object);
        let mut found = self.reachable(roots.filter(|_| !self.alive.is_empty()));
        found.retain(|name| self.alive.contains_key(name));
        found
    }

    /// The live instances that end if this object is destroyed as a coroutine.
    pub fn instances_ending_with(&self, name: Name) -> Vec<Name> {
        self.instances_ending_with_any([name])
    }

    pub fn instances_ending_with_any(&self, names: impl IntoIterator<Item = Name>) -> Vec<Name> {
        let mut seen = FxHashSet::default();
        let mut found: Vec<Name> = names.into_iter().filter(|&name| seen.insert(name)).collect();
        let mut done = 0;
        while let Some(owner) = found.get(done) {
            let owned = self.objects.get(owner).into_iter().flat_map(|owner| &owner.owns);
            found.extend(
                owned.filter(|&owned| self.alive.contains_key(owned) && seen.insert(*owned)),
            );
            done += 1;
        }
        found.retain(|name| self.alive.contains_key(name));
        found
    }

    /// The bytes that may be written at any time once the object is shared.
    pub fn written_async(&self, writers: &Writers) -> Bytes {
        match (writers, self.context.graph) {
            (Writers::Caller(bytes), _) => bytes.at_any_time.clone(),
            (Writers::Node(node), Some(graph)) => {
                let mut bytes = graph.written_async(*node).clone();
                if !self.context.follows_resumes {
                    bytes.union(graph.written_later(*node));
                }
                bytes
            }
            _ => Bytes::all(),
        }
    }

    /// Whether the object is shared, and no byte of it can ever be known.
    pub fn is_open_to_all(&self, name: Name) -> bool {
        self.is(name, |object| {
            object.is_shared && self.written_async(&object.writers) == Bytes::all()
        })
    }

    /// The other bytes of the object that this instruction may write.
    pub fn written_by(&self, inst: Inst, writers: &Writers) -> Bytes {
        let writes = self.context.graph.map(|graph| graph.writes(inst));
        match (writers, writes) {
            (Writers::Unknown, _) | (Writers::Node(_), None) => Bytes::all(),
            (Writers::Caller(bytes), None) => bytes.by_the_call.clone(),
            (Writers::Caller(bytes), Some(Some(writes))) if writes.reaches_caller => {
                bytes.by_the_call.clone()
            }
            (Writers::Node(node), Some(Some(writes))) => writes.to(*node),
            _ => Bytes::default(),
        }
    }

    /// The instruction is not interpreted, or writes through an unknown pointer. The objects in `spared` are not
    /// affected. Returns how many objects it had to look at.
    pub fn clobber_shared(&mut self, inst: Inst, spared: &FxHashSet<Name>) -> usize {
        let writes = self.context.graph.map(|graph| graph.writes(inst));
        let mut names: Vec<Name> = Vec::new();
        match writes {
            Some(None) => return 0,
            Some(Some(writes)) if writes.are_all_to_slots() => {}
            _ => names.extend(self.objects.range(..=Name::Copy(u32::MAX)).map(|(&name, _)| name)),
        }
        names
            .extend(writes.flatten().into_iter().flat_map(|writes| writes.slots()).map(Name::Slot));
        for &name in names.iter().filter(|name| !spared.contains(name)) {
            if self.is(name, |object| object.is_shared && !object.cells.is_empty()) {
                let written = self.written_by(inst, &self.object(name).writers);
                self.forget(name, &written);
            }
        }
        names.len()
    }

    /// From now on unknown values may point to this object, and to all that it leads to.
    pub fn share(&mut self, known: Known) {
        let mut worklist = Vec::from_iter(known.object());
        while let Some(name) = worklist.pop() {
            if !self.is(name, |object| object.is_shared || object.is_gone) {
                let written = self.written_async(&self.object(name).writers);
                let object = self.object_mut(name);
                object.is_shared = true;
                worklist.extend(object.cells.iter().filter_map(|cell| cell.content.object()));
                let was_lent = std::mem::take(&mut object.is_lent);
                object.cells.retain(|cell| !was_lent && !written.overlaps(cell.bytes()));
            }
        }
    }

    /// Unknown code may have read these bytes.
    pub fn share_contents(&mut self, name: Name, bytes: Span) {
        self.recall(name);
        let cells = self.cells(name).iter().filter(|cell| cell.bytes().overlaps(bytes));
        let contents: Vec<Known> = cells.map(|cell| cell.content).collect();
        for content in contents {
            self.share(content);
        }
    }

    /// These bytes may have been written, or may have been left as they were.
    pub fn forget(&mut self, name: Name, bytes: &Bytes) {
        self.recall(name);
        let is_hit = |cell: &Cell| bytes.overlaps(cell.bytes());
        let lost: Vec<Cell> = self.cells(name).iter().copied().filter(is_hit).collect();
        if !lost.is_empty() {
            self.object_mut(name).cells.retain(|cell| !is_hit(cell));
        }
        for cell in lost {
            self.share(cell.content);
        }
    }

    pub fn load(&mut self, address: Known, size: u64) -> Known {
        let Known::Pointer(name, offset) = address else { return Known::Nothing };
        self.recall(name);
        let bytes = offset.bytes(size);
        if offset.exact().is_some() && size <= 8 {
            let cells = self.cells(name);
            let cells = &cells[overlapping(cells, bytes)];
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
            let mut from_the_top = (bytes.low..=bytes.high).rev();
            if let Some(bits) = from_the_top.try_fold(0, |bits, at| Some(bits << 8 | byte(at)?)) {
                return Known::Bits(bits);
            }
        }
        self.share_contents(name, bytes);
        Known::Nothing
    }

    /// Overwrites bytes. The offsets of `cells` count from `address`; other bytes become unknown.
    pub fn store(&mut self, address: Known, size: u64, cells: &[Cell]) {
        let place = match address {
            Known::Pointer(name, offset) => Some((name, offset, offset.bytes(size))),
            _ => None,
        };
        let exact =
            place.filter(|&(_, offset, bytes)| offset.exact().is_some() && bytes != Span::ANY);
        let Some((name, offset, bytes)) = exact else {
            if let Some((name, _, bytes)) = place {
                self.forget(name, &bytes.into());
            }
            for cell in cells {
                self.share(cell.content);
            }
            return;
        };
        self.recall(name);
        let hit = overlapping(self.cells(name), bytes);
        if !hit.is_empty() {
            let own = &mut self.object_mut(name).cells;
            let rest: Vec<Cell> =
                own[hit.clone()].iter().flat_map(|&cell| remainder(cell, bytes)).collect();
            let is_torn = rest.iter().any(|cell| cell.bytes().overlaps(bytes));
            own.splice(hit, rest);
            if is_torn {
                self.forget(name, &bytes.into());
            }
        }
        for cell in cells.iter().filter(|cell| cell.content != Known::Nothing) {
            self.add_cell(name, Cell { offset: offset.low + cell.offset, ..*cell });
        }
    }

    fn add_cell(&mut self, name: Name, cell: Cell) {
        let object = self.object(name);
        // Split makes code that writes a frame's header.
        let is_in_header = object.coroutine.is_some() && cell.offset < header::SIZE as i64;
        let is_lost = is_in_header
            || object.is_gone
            || (object.is_shared && self.written_async(&object.writers).overlaps(cell.bytes()));
        let is_shared = object.is_shared;
        drop(object);
        if !is_lost {
            let cells = &mut self.object_mut(name).cells;
            cells.insert(cells.partition_point(|other| other.offset < cell.offset), cell);
        }
        if is_lost || is_shared {
            self.share(cell.content);
        }
    }

    /// The known cells among the bytes that a copy reads, with offsets from its start.
    pub fn copied_cells(&mut self, from: Known, size: u64) -> Vec<Cell> {
        let Known::Pointer(name, offset) = from else { return Vec::new() };
        self.recall(name);
        let bytes = offset.bytes(size);
        let Some(start) = offset.exact().filter(|_| bytes != Span::ANY) else {
            self.share_contents(name, bytes);
            return Vec::new();
        };
        let cells = self.cells(name);
        let whole: Vec<Span> = cells[overlapping(cells, bytes)].iter().map(Cell::bytes).collect();
        let copy = |whole: Span| {
            let (low, high) = (whole.low.max(bytes.low), whole.high.min(bytes.high));
            let size = (high - low + 1) as u8;
            let content = self.load(Known::Pointer(name, Span::at(low)), size.into());
            Cell { offset: low - start, size, content }
        };
        whole.into_iter().map(copy).collect()
    }

    /// The object has been freed, or never existed. Gives the instances that end with it, with their trails.
    pub fn end(&mut self, name: Name) -> Vec<(Name, Instance)> {
        let ended = self.instances_ending_with(name);
        for &name in ended.iter().chain([&name]) {
            let may_be_null = self.is(name, |object| object.may_be_null);
            self.objects
                .insert(name, Object { is_gone: true, may_be_null, ..Object::default() }.into());
        }
        ended.into_iter().filter_map(|name| Some((name, self.alive.remove(&name)?))).collect()
    }

    /// Frees these names for new objects. Pointers to the old ones become unknown.
    pub fn retire(&mut self, old: &[Name]) {
        if old.is_empty() {
            return;
        }
        for &name in old {
            self.share(Known::start_of(name));
        }
        let old: FxHashSet<Name> = old.iter().copied().collect();
        for name in &old {
            self.objects.remove(name);
        }
        let is_stale = |known: Known| known.object().is_some_and(|name| old.contains(&name));
        let values: Vec<Value> = self
            .values
            .iter()
            .filter(|(_, known)| is_stale(**known))
            .map(|(&value, _)| value)
            .collect();
        for value in values {
            self.values.remove(&value);
        }
        let names = self.objects.keys().copied();
        let holders: Vec<Name> =
            names.filter(|&name| self.successors(name).any(|next| old.contains(&next))).collect();
        for holder in holders {
            let object = self.object_mut(holder);
            object.cells.retain(|cell| !is_stale(cell.content));
            object.owns.retain(|owned| !old.contains(owned));
            if object.borrows.iter().any(|borrowed| old.contains(borrowed)) {
                object.borrows.clear();
            }
        }
    }

    /// A measure of the time that a pass over the whole state takes.
    pub fn size(&self) -> usize {
        self.values.len() + self.objects.len()
    }
}

/// The positions of the cells that overlap these bytes.
fn overlapping(cells: &[Cell], bytes: Span) -> std::ops::Range<usize> {
    cells.partition_point(|cell| cell.bytes().high < bytes.low)
        ..cells.partition_point(|cell| cell.offset <= bytes.high)
}

/// What is left of a cell when some bytes are overwritten. A torn pointer stays whole, for the caller to forget.
fn remainder(cell: Cell, overwritten: Span) -> smallvec::SmallVec<[Cell; 2]> {
    let bytes = cell.bytes();
    match cell.content {
        _ if overwritten.contains(bytes) => smallvec::SmallVec::new(),
        Known::Bits(bits) => {
            let part = |(low, high): (i64, i64)| {
                let size = (high - low + 1) as u8;
                let bits = bits >> (8 * (low - cell.offset)) & ((1 << (8 * size)) - 1);
                Cell { offset: low, size, content: Known::Bits(bits) }
            };
            let sides = [(bytes.low, overwritten.low - 1), (overwritten.high + 1, bytes.high)];
            sides.into_iter().filter(|(low, high)| low <= high).map(part).collect()
        }
        _ => smallvec::smallvec![cell],
    }
}
