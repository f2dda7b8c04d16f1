//! The rules for a coroutine as a whole. Unreachable blocks do not count.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use super::flow::Flow;
use super::{Check, Verifier, require};
use crate::{Block, Edge, Inst, Intrinsic, Op, SourceError, dense_map};

impl Verifier<'_> {
    pub(super) fn check_coroutine(&self, flow: &Flow) -> Result<(), SourceError> {
        let body = self.body;
        let is_suspend = |inst: Inst| matches!(body[inst].op, Op::Suspend { .. });
        let blocks = flow.cfg.order().iter().copied();
        let after_suspend = self.reached_from(blocks.filter(|&it| is_suspend(body.terminator(it))));
        let begin = self.find_begin(flow, &after_suspend)?;

        let is_exit = |block: Block| {
            body.edges(block).is_empty()
                || body[block].insts.iter().any(|&inst| body[inst].is(Intrinsic::CoroEnd))
        };
        let may_exit = self.leading_to(flow, is_exit);
        let may_suspend = self.leading_to(flow, |block| is_suspend(body.terminator(block)));

        let mut taken_saves = FxHashSet::default();
        let mut check = |inst: Inst| -> Check {
            let data = &body[inst];
            if is_suspend(inst) || data.is(Intrinsic::CoroSave) || data.is(Intrinsic::CoroFree) {
                require!(
                    begin.is_some_and(|begin| flow.precedes(begin, inst)),
                    "`{}` can be reached without passing `coro.begin`",
                    data.op.word()
                );
            }
            if is_suspend(inst) {
                let onward = data.edges[Edge::SUSPENDED].block;
                require!(
                    may_exit[onward] || !may_suspend[onward],
                    "the `suspended` edge leads to a `suspend` before any `coro.end`"
                );
            }
            if is_suspend(inst) && body.as_const(data.args[0]).is_none() {
                let is_first = taken_saves.insert(data.args[0]);
                require!(is_first, "another `suspend` already takes this `coro.save`");
            }
            Ok(())
        };
        self.reachable_insts(flow).try_for_each(|(_, inst)| self.at(inst, check(inst)))
    }

    fn reachable_insts(&self, flow: &Flow) -> impl Iterator<Item = (Block, Inst)> {
        let with_insts = |&block: &Block| self.body[block].insts.iter().map(move |&it| (block, it));
        flow.cfg.order().iter().flat_map(with_insts)
    }

    /// Finds `coro.begin`, which runs at most once, in the ramp.
    fn find_begin(
        &self,
        flow: &Flow,
        after_suspend: &SecondaryMap<Block, bool>,
    ) -> Result<Option<Inst>, SourceError> {
        let intrinsic = Intrinsic::CoroBegin;
        let mut found =
            self.reachable_insts(flow).filter(|&(_, inst)| self.body[inst].is(intrinsic));
        let Some((block, inst)) = found.next() else { return Ok(None) };
        if let Some((_, second)) = found.next() {
            self.at(second, Err(format!("a coroutine has only one `{intrinsic}`")))?;
        }
        if self.reached_from([block])[block] {
            self.at(inst, Err(format!("`{intrinsic}` cannot stand in a cycle")))?;
        }
        if after_suspend[block] {
            self.at(inst, Err(format!("`{intrinsic}` cannot follow a `suspend`")))?;
        }
        if self.body.as_const(self.body[inst].args[0]).is_some() {
            self.at(inst, Err(format!("`{intrinsic}` takes the token of `coro.id`")))?;
        }
        Ok(Some(inst))
    }

    /// The goals, and the blocks from which a path leads to one without suspending.
    fn leading_to(
        &self,
        flow: &Flow,
        is_goal: impl Fn(Block) -> bool,
    ) -> SecondaryMap<Block, bool> {
        let body = self.body;
        let mut leads = dense_map(body.blocks.len());
        let mut pending: Vec<Block> =
            flow.cfg.order().iter().copied().filter(|&it| is_goal(it)).collect();
        while let Some(block) = pending.pop() {
            if !std::mem::replace(&mut leads[block], true) {
                let earlier = flow.cfg.incoming(block).iter().map(|edge| edge.from);
                pending.extend(
                    earlier
                        .filter(|&it| !matches!(body[body.terminator(it)].op, Op::Suspend { .. })),
                );
            }
        }
        leads
    }

    /// The blocks that lie one edge or more after any of these.
    fn reached_from(&self, starts: impl IntoIterator<Item = Block>) -> SecondaryMap<Block, bool> {
        let mut reached = dense_map(self.body.blocks.len());
        let mut pending: Vec<Block> = starts.into_iter().collect();
        while let Some(block) = pending.pop() {
            let next = self.body.edges(block).iter().map(|edge| edge.block);
            pending.extend(next.filter(|&next| !std::mem::replace(&mut reached[next], true)));
        }
        reached
    }
}
