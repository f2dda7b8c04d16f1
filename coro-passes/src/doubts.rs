//! Whether a witness shows that its coroutine is alive at the exit, or only that no end of it was seen.
//!
//! The proofs keep an instance alive unless it is sure to be dead, so their failure alone shows nothing. A witness is
//! *in doubt* if some instruction on the way to its last step could end the coroutine: a destroy, a resume
//! that can free a frame, or code out of sight once the handle has got away. What a callee, a resume or a destroy can
//! do is found for the whole module, by reachability. This chooses words, and no verdict depends on it.

use std::collections::VecDeque;
use std::ops::Range;

use coro_ir::cfg::Point;
use coro_ir::{Body, Edge, Effects, Inst, Intrinsic, Module, Op, Symbol, Value, ValueDef};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::coroutine::{ramp_blocks, resumed_blocks};
use crate::analysis::library;
use crate::plan::{Failure, Note, Site};
use crate::remark::{Doubt, Event, Place};

/// How many instructions the searches for all of a module's sites may visit. Each can cover its whole function.
const MAX_VISITS: usize = 1 << 20;

/// How some code could end a coroutine, from the least direct way to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Threat {
    /// It calls code that is out of sight, which matters only if that can come by the handle.
    Unseen,
    /// It resumes a coroutine or calls through a pointer.
    Runs,
    Destroys,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Activation {
    Call,
    Resume,
    Destroy,
}

pub(crate) struct Doubts<'a> {
    module: &'a Module,
    /// The worst that each activation does, itself or in its callees.
    threats: FxHashMap<(Symbol, Activation), Threat>,
    visits_left: usize,
}

impl<'a> Doubts<'a> {
    pub fn new(module: &'a Module) -> Self {
        let mut callers = FxHashMap::<Symbol, Vec<(Symbol, Activation)>>::default();
        let mut worklist = Vec::new();
        for (symbol, body) in module.bodies() {
            let resumed = |edges: Range<usize>| resumed_blocks(body, edges).members().to_vec();
            let activations = match module.function(symbol).is_some_and(|it| it.is_coroutine) {
                true => vec![
                    (Activation::Call, ramp_blocks(body).members().to_vec()),
                    (Activation::Resume, resumed(Edge::RESUME..Edge::RESUME + 1)),
                    (Activation::Destroy, resumed(Edge::DESTROY..Edge::DESTROY + 1)),
                ],
                false => vec![(Activation::Call, body.live_blocks().collect())],
            };
            for (activation, blocks) in activations {
                let key = (symbol, activation);
                for &inst in blocks.iter().flat_map(|&block| &body[block].insts) {
                    if let Some(callee) = visible_callee(module, body, inst) {
                        callers.entry(callee).or_default().push(key);
                    } else if activation == Activation::Resume && body[inst].is(Intrinsic::CoroFree)
                    {
                        worklist.push((key, Threat::Runs));
                    } else if let Some(threat) = own_threat(module, body, inst) {
                        worklist.push((key, threat));
                    }
                }
            }
        }
        let mut threats = FxHashMap::default();
        while let Some((key, threat)) = worklist.pop() {
            if threats.get(&key) < Some(&threat) {
                threats.insert(key, threat);
                if let (callee, Activation::Call) = key {
                    let callers = callers.get(&callee).into_iter().flatten();
                    worklist.extend(callers.map(|&caller| (caller, threat)));
                }
            }
        }
        Self { module, threats, visits_left: MAX_VISITS }
    }

    /// The most direct way in which the site's coroutine could have ended by the last step of its witness.
    pub fn about(&mut self, site: &Site, failure: &Failure) -> Option<Doubt> {
        let body = self.module.body(site.function)?;
        let point_of = |note: &Note| {
            note.points.last().filter(|(function, _)| *function == site.function).map(|it| it.1)
        };
        let (last, earlier) = failure.notes.split_last()?;
        let loss = earlier.iter().find(|note| !matches!(note.event, Event::OwnedBy(_)));
        let lost_at = loss.and_then(point_of);
        // Until the handle gets away the walk sees every destroy of it, but not what a resume does.
        let may_end_itself =
            self.threats.get(&(site.coroutine, Activation::Resume)) >= Some(&Threat::Runs);
        let start = lost_at.filter(|_| !may_end_itself).unwrap_or(site.point);
        let Some(mut between) = self.between(body, site, start, point_of(last)?) else {
            return Some(Doubt::Unsearched);
        };
        // A call that gives the handle away can go on to end the coroutine.
        between.extend(lost_at);
        // The walk knew that the witness passes these by, as it does the destructor of an owner that was released.
        between.retain(|point| !failure.decided_destroys.contains(point));
        let least = if loss.is_some() { Threat::Unseen } else { Threat::Runs };
        let inst_at = |point: Point| body[point.block].insts[point.index];
        // Of equal threats, the one nearest to the exit is the likeliest end.
        let threats = between.into_iter().rev().filter_map(|point| {
            let threat = self.threat(body, site, inst_at(point)).filter(|&it| it >= least)?;
            Some((threat, inst_at(point)))
        });
        let (threat, inst) = threats.max_by_key(|&(threat, _)| threat)?;
        let place = Place::new(&self.module[site.function].name, body, body[inst].loc);
        Some(if threat == Threat::Destroys { Doubt::Destroys(place) } else { Doubt::Runs(place) })
    }

    /// The points on the paths from `start` to `exit`, without those two and the last first. A path ends at the
    /// creation, and at a destroy of the very value that it gave. None if the budget runs out.
    fn between(
        &mut self,
        body: &Body,
        site: &Site,
        start: Point,
        exit: Point,
    ) -> Option<Vec<Point>> {
        let mut predecessors = FxHashMap::<Point, Vec<Point>>::default();
        let mut worklist = vec![start];
        while let Some(point) = worklist.pop() {
            self.visits_left = self.visits_left.checked_sub(1)?;
            let data = &body[body[point.block].insts[point.index]];
            if data.is(Intrinsic::CoroDestroy)
                && self.creation(body, data.args[0]).is_some_and(|(call, _)| call == site.call)
            {
                continue;
            }
            let next = (!data.is_terminator()).then_some(Point { index: point.index + 1, ..point });
            let targets = data.edges.iter().map(|edge| Point { block: edge.block, index: 0 });
            for successor in targets.chain(next) {
                let known = predecessors.entry(successor).or_default();
                if known.is_empty() && successor != site.point && successor != start {
                    worklist.push(successor);
                }
                known.push(point);
            }
        }
        let (mut seen, mut between) = (FxHashSet::from_iter([site.point, start]), Vec::new());
        let mut queue = VecDeque::from([exit]);
        while let Some(point) = queue.pop_front() {
            for &earlier in predecessors.get(&point).into_iter().flatten() {
                if seen.insert(earlier) {
                    between.push(earlier);
                    queue.push_back(earlier);
                }
            }
        }
        Some(between)
    }

    /// What an instruction of the site's own function could do to the site's coroutine.
    fn threat(&self, body: &Body, site: &Site, inst: Inst) -> Option<Threat> {
        let of = |symbol, activation| self.threats.get(&(symbol, activation)).copied();
        let data = &body[inst];
        let made = data.args.first().and_then(|&handle| self.creation(body, handle));
        match (made, visible_callee(self.module, body, inst)) {
            (Some((_, coroutine)), _) if data.is(Intrinsic::CoroResume) => {
                of(coroutine, Activation::Resume)
            }
            (Some((call, coroutine)), _)
                if data.is(Intrinsic::CoroDestroy) && call != site.call =>
            {
                of(coroutine, Activation::Destroy)
            }
            (_, Some(callee)) => of(callee, Activation::Call),
            // While the caller is suspended, any code can run.
            _ if matches!(data.op, Op::Suspend { .. }) => {
                own_threat(self.module, body, inst).or(Some(Threat::Unseen))
            }
            _ => own_threat(self.module, body, inst),
        }
    }

    /// The call of a coroutine that gave this value, and that coroutine.
    fn creation(&self, body: &Body, handle: Value) -> Option<(Inst, Symbol)> {
        let ValueDef::Result(call) = body.values[handle].def else { return None };
        let callee = visible_callee(self.module, body, call)?;
        self.module.function(callee)?.is_coroutine.then_some((call, callee))
    }
}

fn visible_callee(module: &Module, body: &Body, inst: Inst) -> Option<Symbol> {
    body.direct_callee(inst).filter(|&callee| module.trusted_body(callee).is_some())
}

/// For any instruction but a call of a function that is in sight.
fn own_threat(module: &Module, body: &Body, inst: Inst) -> Option<Threat> {
    let data = &body[inst];
    match data.op {
        Op::Intrinsic(Intrinsic::CoroDestroy) => Some(Threat::Destroys),
        Op::Intrinsic(Intrinsic::CoroResume) => Some(Threat::Runs),
        Op::Suspend { .. } if body.as_const(data.args[1]).is_none() => Some(Threat::Runs),
        Op::Call(_) | Op::TailCall(_) => match body.direct_callee(inst) {
            None => Some(Threat::Runs),
            Some(callee) if library::is_known(module, callee) => None,
            Some(_) if module.effects(body, inst).contains(Effects::NO_CALLBACK) => None,
            Some(_) => Some(Threat::Unseen),
        },
        _ => None,
    }
}
