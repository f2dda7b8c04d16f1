//! Which frames of a function can take turns in one slot.
//!
//! Two sites *conflict* if a path leads from one's call to the other's and passes no end of the first one's slot. A
//! search from each site finds those, and greedy colouring gives the slots. That is a fact about every run of the
//! function, so it needs no markers in the text. A site whose search ran out of steps shares with none.

use std::collections::BTreeMap;

use coro_ir::cfg::Point;
use coro_ir::{Body, Inst, Intrinsic, Module, Symbol, ValueDef};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::walk::BlockSet;
use crate::plan::{End, Plan, SiteId};
use crate::remark::Proof;

/// All the searches of one function together.
const STEPS_PER_INSTRUCTION: usize = 64;

/// For each site whose search finished, the sites that it met.
#[derive(Default)]
pub(super) struct Conflicts(FxHashMap<SiteId, Vec<SiteId>>);

/// Whether a `coro.dead` may end a slot with no destroy. Clang 23's own speak of the frame that is being freed.
pub(super) fn has_dead_hints(module: &Module) -> bool {
    module.bodies().any(|(_, body)| {
        let mut hints = body.live_insts().filter(|&inst| body[inst].is(Intrinsic::CoroDead));
        hints.any(|hint| match body.values[body[hint].args[0]].def {
            ValueDef::Result(inst) => !body[inst].is(Intrinsic::CoroBegin),
            _ => true,
        })
    })
}

impl Conflicts {
    pub fn new(module: &Module, plan: &Plan) -> Self {
        let mut held = BTreeMap::<Symbol, Vec<(SiteId, &[End])>>::new();
        // A promise may be checked, and its slot then has to keep what the last frame left.
        for (id, (site, verdict)) in plan.sites.iter().zip(&plan.verdicts).enumerate() {
            if let Some(success) = verdict.as_ref().ok().filter(|it| it.proof != Proof::Promised) {
                held.entry(site.function).or_default().push((id, &success.ends));
            }
        }
        let mut conflicts = Self::default();
        for (function, sites) in held {
            let Some(body) = module.body(function) else { continue };
            let mut made_at = FxHashMap::<Inst, Vec<SiteId>>::default();
            for &(site, _) in &sites {
                made_at.entry(plan.sites[site].call).or_default().push(site);
            }
            let steps_left = STEPS_PER_INSTRUCTION * body.live_insts().count();
            let mut search = Search { body, made_at, steps_left, seen: BlockSet::default() };
            for (site, ends) in sites {
                conflicts
                    .0
                    .extend(search.from(plan.sites[site].point, ends).map(|met| (site, met)));
            }
        }
        conflicts
    }

    /// The slot of each of these sites of one function. Slots are numbered in the order of their first use.
    pub fn colour(&self, sites: &[SiteId]) -> Vec<usize> {
        let mut neighbours = FxHashMap::<SiteId, Vec<SiteId>>::default();
        for &site in sites {
            for &other in self.0.get(&site).into_iter().flatten() {
                neighbours.entry(site).or_default().push(other);
                neighbours.entry(other).or_default().push(site);
            }
        }
        let (mut slots, mut shareable, mut count) = (FxHashMap::default(), Vec::new(), 0);
        for &site in sites {
            let neighbours = neighbours.get(&site).into_iter().flatten();
            let taken: FxHashSet<usize> =
                neighbours.filter_map(|it| slots.get(it).copied()).collect();
            let may_share = self.0.contains_key(&site);
            let free =
                may_share.then(|| shareable.iter().find(|slot| !taken.contains(slot)).copied());
            let slot = free.flatten().unwrap_or(count);
            if slot == count {
                shareable.extend(may_share.then_some(slot));
                count += 1;
            }
            slots.insert(site, slot);
        }
        sites.iter().map(|site| slots[site]).collect()
    }
}

struct Search<'a> {
    body: &'a Body,
    made_at: FxHashMap<Inst, Vec<SiteId>>,
    steps_left: usize,
    seen: BlockSet,
}

impl Search<'_> {
    /// The sites that are reached from this call, itself included, before any of these ends.
    fn from(&mut self, call: Point, ends: &[End]) -> Option<Vec<SiteId>> {
        let ends: FxHashSet<End> = ends.iter().copied().collect();
        let (mut met, mut worklist) = (Vec::new(), vec![call]);
        self.seen.clear();
        while let Some(Point { block, index }) = worklist.pop() {
            for &inst in &self.body[block].insts[index..] {
                let made = self.made_at.get(&inst).map_or(&[][..], Vec::as_slice);
                self.steps_left = self.steps_left.checked_sub(1 + made.len())?;
                met.extend(made);
                if ends.contains(&(inst, None)) {
                    break;
                }
                for (position, edge) in self.body[inst].edges.iter().enumerate() {
                    if !ends.contains(&(inst, Some(position))) && self.seen.insert(edge.block) {
                        worklist.push(Point { block: edge.block, index: 0 });
                    }
                }
            }
        }
        Some(met)
    }
}
