//! Turns a plan into edits of the imported text, for clang to compile in place of our back end.
//!
//! The proofs are about executions, so they hold of the text although they read its simplified form. Only their places
//! have to be carried back. Each call that the text makes by name keeps its *origin*, and no function that makes a
//! coroutine is inlined before it is proven. A slot's ends have no place in the text, and only decide which frames
//! share a slot (`sharing.rs`). A proven site that cannot be edited stays on the heap (`obstacles.rs`).

mod obstacles;
mod sharing;

use std::collections::BTreeMap;

use coro_ir::edits::{CallEdit, Origin, Room, Storage, Takes, Version};
use coro_ir::{Body, Inst, Module, Name, Op, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::obstacles::Imported;
use self::sharing::Conflicts;
use crate::analysis::call_graph;
use crate::plan::{EntryId, MovedTo, Plan, SiteId};
use crate::remark::Proof;
use crate::{Options, promises};

/// A slot in a coroutine must not raise its frame's alignment, of which a program's allocator may give no more.
const MOST_ALIGN_IN_FRAME: u64 = 8;

pub(crate) fn origin(body: &Body, inst: Inst) -> Option<Origin> {
    let Op::Call(call) = &body[inst].op else { return None };
    call.origin
}

/// What the edits need of a plan and its module, which the later passes go on to change.
pub(crate) struct Proposal {
    frames: Vec<Frame>,
    calls: FxHashMap<SiteId, SiteCall>,
    conflicts: Conflicts,
    /// By function, the calls that go to local copies.
    redirected: BTreeMap<Name, Vec<(Origin, Name)>>,
    originals: BTreeMap<Name, Name>,
    /// The functions that are in a cycle of the call graph.
    recursive: FxHashSet<Name>,
    max_elided_size: u64,
}

/// A proven entry.
struct Frame {
    id: EntryId,
    site: SiteId,
    coroutine: Name,
    is_in_parent: bool,
    is_on_side_stack: bool,
    may_be_abandoned: bool,
    complaint: Option<String>,
}

struct SiteCall {
    function: Name,
    origin: Origin,
    callee: Name,
    inner: Option<SiteId>,
}

/// What there is to do in one function.
#[derive(Default)]
struct Work<'p> {
    held: Vec<&'p Frame>,
    passed_in: Vec<SiteId>,
    takes_own_frame: bool,
    over_budget: Vec<Origin>,
}

impl Proposal {
    pub fn new(module: &Module, plan: &Plan, options: &Options) -> Self {
        let trusts_hints = sharing::has_dead_hints(module);
        let (mut frames, mut calls) = (Vec::new(), FxHashMap::default());
        for (entry, success) in plan.elisions() {
            let site = &plan.sites[entry.site];
            let is_checked = options.check_promises.filter(|_| success.proof == Proof::Promised);
            frames.push(Frame {
                id: entry.id,
                site: entry.site,
                coroutine: module[site.coroutine].name.clone(),
                is_in_parent: success.crosses_suspend,
                is_on_side_stack: success.is_recursive,
                may_be_abandoned: trusts_hints || success.proof == Proof::Confined,
                complaint: is_checked
                    .map(|name| promises::complaint(module, site.coroutine, &site.place, name)),
            });
            for id in std::iter::successors(Some(entry.site), |&id| plan.sites[id].inner) {
                calls.insert(id, site_call(module, plan, id).expect("it met no obstacle"));
            }
        }
        let conflicts =
            if trusts_hints { Conflicts::default() } else { Conflicts::new(module, plan) };
        let originals: BTreeMap<Name, Name> = plan.copies.iter().cloned().collect();
        let cycles = call_graph::bottom_up(module).into_iter().filter(|group| group.is_recursive);
        let recursive = cycles.flat_map(|group| group.functions).map(|it| module[it].name.clone());
        Self {
            frames,
            calls,
            conflicts,
            redirected: redirected(module, &originals),
            originals,
            recursive: recursive.collect(),
            max_elided_size: options.max_elided_size,
        }
    }

    /// The edits for the frames that placement has left in their slots. `module` has been split.
    pub fn edits(&self, module: &Module, moves: &[(EntryId, MovedTo)]) -> Vec<Version> {
        let to_heap = moves.iter().filter(|(_, to)| matches!(to, MovedTo::Heap { .. }));
        let refused: FxHashSet<EntryId> = to_heap.map(|&(id, _)| id).collect();
        let mut work = BTreeMap::<&Name, Work>::new();
        let mut is_passed_in = FxHashSet::default();
        for frame in &self.frames {
            let mut call = &self.calls[&frame.site];
            // A frame in a recursion got its place before it had a size.
            let is_too_large = size_and_align(module, frame).0 > self.max_elided_size;
            if refused.contains(&frame.id) || is_too_large {
                work.entry(&call.function).or_default().over_budget.push(call.origin);
                continue;
            }
            work.entry(&frame.coroutine).or_default().takes_own_frame = true;
            work.entry(&call.function).or_default().held.push(frame);
            while let Some(inner) = call.inner.filter(|&inner| is_passed_in.insert(inner)) {
                call = &self.calls[&inner];
                work.entry(&call.function).or_default().passed_in.push(inner);
            }
        }
        if work.is_empty() {
            return Vec::new();
        }
        for name in self.redirected.keys().chain(self.originals.keys()) {
            work.entry(name).or_default();
        }

        let mut versions = Vec::new();
        for (&name, own) in &work {
            let (slots, held) = self.rooms(module, &own.held);
            let source = self.originals.get(name).unwrap_or(name).clone();
            let calls = self.call_edits(name, held.clone(), &work);
            let is_recursive = self.recursive.contains(name);
            let plain = Version {
                source,
                name: name.clone(),
                is_recursive,
                takes: Takes::Frames(0),
                slots,
                calls,
            };
            if own.takes_own_frame {
                versions.push(Version {
                    name: variant(name),
                    takes: Takes::OwnFrame,
                    ..plain.clone()
                });
            } else if !own.passed_in.is_empty() {
                let given = own.passed_in.iter().copied().zip((0..).map(Storage::Parameter));
                versions.push(Version {
                    name: variant(name),
                    takes: Takes::Frames(own.passed_in.len()),
                    calls: self.call_edits(name, given.chain(held).collect(), &work),
                    ..plain.clone()
                });
            }
            if plain.name != plain.source || !plain.calls.is_empty() {
                versions.push(plain);
            }
        }
        versions
    }

    /// One function's slots, and the storage of each site that it holds.
    fn rooms(&self, module: &Module, held: &[&Frame]) -> (Vec<Room>, Vec<(SiteId, Storage)>) {
        let (mut rooms, mut storage) = (Vec::<Room>::new(), Vec::new());
        for is_on_side_stack in [false, true] {
            let alike = || held.iter().filter(|frame| frame.is_on_side_stack == is_on_side_stack);
            let (sites, first) = (Vec::from_iter(alike().map(|frame| frame.site)), rooms.len());
            for (frame, colour) in alike().zip(self.conflicts.colour(&sites)) {
                let index = first + colour;
                if index == rooms.len() {
                    let complaint = frame.complaint.clone();
                    rooms.push(Room { is_on_side_stack, complaint, ..Room::default() });
                }
                let (room, coroutine) = (&mut rooms[index], variant(&frame.coroutine));
                let most = if frame.is_in_parent { MOST_ALIGN_IN_FRAME } else { u64::MAX };
                room.align = room.align.max(size_and_align(module, frame).1.min(most));
                room.may_be_abandoned |= frame.may_be_abandoned;
                room.coroutines.push(coroutine.clone());
                storage.push((frame.site, Storage::Slot { index, coroutine }));
            }
        }
        for room in &mut rooms {
            room.coroutines.sort();
            room.coroutines.dedup();
        }
        (rooms, storage)
    }

    fn call_edits(
        &self,
        function: &Name,
        mut given: Vec<(SiteId, Storage)>,
        work: &BTreeMap<&Name, Work>,
    ) -> Vec<CallEdit> {
        let mut edits = BTreeMap::new();
        for (origin, callee) in self.redirected.get(function).into_iter().flatten() {
            edits.insert(
                *origin,
                CallEdit { callee: Some(callee.clone()), ..CallEdit::new(*origin) },
            );
        }
        let origin = |(site, _): &(SiteId, Storage)| self.calls[site].origin;
        given.sort_by_key(origin);
        for of_one_call in given.chunk_by(|a, b| origin(a) == origin(b)) {
            let call = &self.calls[&of_one_call[0].0];
            let by_inner: FxHashMap<_, _> =
                of_one_call.iter().map(|(site, given)| (self.calls[site].inner, given)).collect();
            let storage_for = |inner| by_inner.get(&inner).map_or(Storage::Heap, |&it| it.clone());
            let storage = match call.inner {
                None => vec![storage_for(None)],
                Some(_) => {
                    work[&call.callee].passed_in.iter().map(|&it| storage_for(Some(it))).collect()
                }
            };
            let callee = Some(variant(&call.callee));
            edits.insert(call.origin, CallEdit { callee, storage, ..CallEdit::new(call.origin) });
        }
        for &origin in &work[function].over_budget {
            edits.entry(origin).or_insert_with(|| CallEdit::new(origin)).is_over_budget = true;
        }
        edits.into_values().collect()
    }
}

/// In our own layout.
fn size_and_align(module: &Module, frame: &Frame) -> (u64, u64) {
    let split = module.lookup(&frame.coroutine).and_then(|it| module.function(it)?.frame);
    split.map_or((0, 8), |split| (split.size, split.align))
}

fn variant(name: &Name) -> Name {
    format!("{name}.in").into()
}

fn site_call(module: &Module, plan: &Plan, id: SiteId) -> Option<SiteCall> {
    let site = &plan.sites[id];
    let body = module.body(site.function)?;
    Some(SiteCall {
        function: module[site.function].name.clone(),
        origin: origin(body, site.call)?,
        callee: module[body.direct_callee(site.call)?].name.clone(),
        inner: site.inner,
    })
}

fn redirected(
    module: &Module,
    originals: &BTreeMap<Name, Name>,
) -> BTreeMap<Name, Vec<(Origin, Name)>> {
    let copies: FxHashSet<Symbol> =
        originals.keys().filter_map(|name| module.lookup(name)).collect();
    let mut redirected = BTreeMap::<Name, Vec<_>>::new();
    for (symbol, body) in module.bodies() {
        for inst in body.live_insts() {
            if let Some(callee) = body.direct_callee(inst).filter(|callee| copies.contains(callee))
                && let Some(origin) = origin(body, inst)
            {
                let calls = redirected.entry(module[symbol].name.clone()).or_default();
                calls.push((origin, module[callee].name.clone()));
            }
        }
    }
    redirected
}
