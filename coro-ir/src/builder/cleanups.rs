//! Puts each deferred instruction on the ways out of its scope.
//!
//! The cleanups that are pending at a point are a stack, named by its top. Where paths join, only what is pending
//! on all of them stays so; the rest runs on the edges. Exits that run the same cleanups share their code.

use cranelift_entity::{PrimaryMap, SecondaryMap};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::cfg::{Cfg, EdgeId};
use crate::{Block, Body, Cleanup, Edge, Inst, Intrinsic, Loc, Module, Op, Type, Value, Values};

type Stack = Option<Cleanup>;

/// What happens to the pending cleanups at the start of a block.
#[derive(Clone, Copy)]
enum Change {
    Start(Cleanup),
    End(Cleanup, Loc),
    /// The function ends, and nothing is live afterwards.
    EndAll,
    /// It ends with values.
    Return(Loc),
}

const IMPLICIT_CLEANUP: &str = "a cleanup would run here, where the stack maps do not know of a call; \
    mark it with `run_cleanup` first";

struct Deferred {
    inst: Inst,
    below: Stack,
    depth: u32,
}

#[derive(Default)]
pub(super) struct Cleanups {
    deferred: PrimaryMap<Cleanup, Deferred>,
    changes: SecondaryMap<Block, Option<Change>>,
    /// The block that runs this cleanup and those below it, as far as is needed to reach that target.
    chains: FxHashMap<(Cleanup, Block), Block>,
    pads: SecondaryMap<Cleanup, Option<Block>>,
    rethrow: Option<Block>,
    abort: Option<Block>,
}

impl Cleanups {
    pub fn start_at(&mut self, block: Block, inst: Inst) -> Cleanup {
        let cleanup = self.deferred.push(Deferred { inst, below: None, depth: 0 });
        self.changes[block] = Some(Change::Start(cleanup));
        cleanup
    }

    pub fn end_at(&mut self, block: Block, cleanup: Cleanup, loc: Loc) {
        self.changes[block] = Some(Change::End(cleanup, loc));
    }

    pub fn end_all_at(&mut self, block: Block) {
        self.changes[block] = Some(Change::EndAll);
    }

    pub fn return_at(&mut self, block: Block, loc: Loc) {
        self.changes[block] = Some(Change::Return(loc));
    }

    /// Adds to the declared `references` the parameters that carry one past a cleanup.
    pub fn expand(
        &mut self,
        module: &Module,
        body: &mut Body,
        cfg: &Cfg,
        needs_explicit: bool,
        references: &mut FxHashSet<Value>,
    ) -> Result<(), (Loc, &'static str)> {
        let (mut on_entry, mut inside) = (SecondaryMap::new(), SecondaryMap::<Block, Stack>::new());
        for &block in cfg.order() {
            let earlier = |edge: &&EdgeId| cfg.position(edge.from) < cfg.position(block);
            let arriving = cfg.incoming(block).iter().filter(earlier).map(|edge| inside[edge.from]);
            let common = arriving.reduce(|a, b| self.common(a, b)).flatten();
            (on_entry[block], inside[block]) = match self.changes[block] {
                None => <(_, _)>::from([common; 2]),
                Some(Change::Return(loc)) if needs_explicit && common.is_some() => {
                    return Err((loc, IMPLICIT_CLEANUP));
                }
                Some(Change::EndAll | Change::Return(_)) => (None, None),
                Some(Change::Start(cleanup)) => {
                    let below = common;
                    self.deferred[cleanup].depth = self.depth(below) + 1;
                    self.deferred[cleanup].below = below;
                    (below, Some(cleanup))
                }
                Some(Change::End(cleanup, loc)) => {
                    let (pending, is_started) = (common, self.deferred[cleanup].depth != 0);
                    if !is_started || self.common(pending, Some(cleanup)) != Some(cleanup) {
                        return Err((
                            loc,
                            "`run_cleanup` names a cleanup that is not pending here",
                        ));
                    }
                    <(_, _)>::from([self.deferred[cleanup].below; 2])
                }
            };
        }
        for &from in cfg.order() {
            let terminator = body.terminator(from);
            let is_suspend = matches!(body[terminator].op, Op::Suspend { .. });
            // Along the suspended edge the cleanups stay pending, for a later resume or destroy.
            let count = if is_suspend { Edge::SUSPENDED } else { body[terminator].edges.len() };
            for index in 0..count {
                let target = body[terminator].edges[index].block;
                let is_implicit = inside[from] != on_entry[target]
                    && !matches!(
                        self.changes[target],
                        Some(Change::End(..) | Change::EndAll | Change::Return(_))
                    );
                if needs_explicit && is_implicit {
                    return Err((body[terminator].loc, IMPLICIT_CLEANUP));
                }
                let fault = "this goes back into a loop after a cleanup from outside it has run";
                let end = match inside[from] == on_entry[target] {
                    true => target,
                    false => carry_references(body, EdgeId { from, index }, references),
                };
                let chain = self.chain(module, body, inside[from], on_entry[target], end);
                body[terminator].edges[index].block = chain.ok_or((body[terminator].loc, fault))?;
            }
            if let Some(top) = inside[from] {
                for position in module.unhandled_calls(body, from) {
                    let pad = self.pad(module, body, top);
                    body.add_handler(from, position, pad);
                }
            }
        }
        Ok(())
    }

    fn depth(&self, stack: Stack) -> u32 {
        stack.map_or(0, |top| self.deferred[top].depth)
    }

    fn common(&self, mut a: Stack, mut b: Stack) -> Stack {
        while a != b {
            let deeper = if self.depth(a) > self.depth(b) { &mut a } else { &mut b };
            *deeper = self.deferred[(*deeper)?].below;
        }
        a
    }

    /// A block like `target` that first runs the cleanups above `kept`. There is none if `kept` is not pending.
    fn chain(
        &mut self,
        module: &Module,
        body: &mut Body,
        mut pending: Stack,
        kept: Stack,
        target: Block,
    ) -> Option<Block> {
        let (mut missing, mut next) = (Vec::new(), target);
        while pending != kept {
            let top = pending?;
            if let Some(&known) = self.chains.get(&(top, target)) {
                next = known;
                break;
            }
            missing.push(top);
            pending = self.deferred[top].below;
        }
        for cleanup in missing.into_iter().rev() {
            let (block, params) = (body.add_block(), body[target].params.clone());
            let args: Values =
                params.iter().map(|&it| body.add_param(block, body.ty(it))).collect();
            let model = body[self.deferred[cleanup].inst].clone();
            let results: Vec<Type> = model.results.iter().map(|&result| body.ty(result)).collect();
            body.append(block, model.op, &model.args, &results, model.loc);
            body.terminate(block, Op::Jump, &[], vec![Edge { block: next, args }], model.loc);
            for position in module.unhandled_calls(body, block) {
                let abort = *self.abort.get_or_insert_with(|| aborting_pad(body, model.loc));
                body.add_handler(block, position, abort);
            }
            self.chains.insert((cleanup, target), block);
            next = block;
        }
        Some(next)
    }

    /// A landing pad that runs all these cleanups and unwinds on.
    fn pad(&mut self, module: &Module, body: &mut Body, top: Cleanup) -> Block {
        if let Some(pad) = self.pads[top] {
            return pad;
        }
        let loc = body[self.deferred[top].inst].loc;
        let rethrow = *self.rethrow.get_or_insert_with(|| {
            let block = body.add_block();
            let exception = [Type::Ptr, Type::I32].map(|ty| body.add_param(block, ty));
            body.terminate(block, Op::Rethrow, &exception, Vec::new(), loc);
            block
        });
        let first = self.chain(module, body, Some(top), None, rethrow).unwrap_or(rethrow);
        let (pad, exception) = body.add_cleanup_pad(loc);
        body.terminate(pad, Op::Jump, &[], vec![Edge::new(first, &exception)], loc);
        self.pads[top] = Some(pad);
        pad
    }
}

/// The block that the cleanups of an edge lead to. That is its target, unless it passes a reference to a parameter that is
/// not declared as one. Other edges may pass anything there, so this one gets a block, and with it cleanups, of its own.
fn carry_references(body: &mut Body, id: EdgeId, references: &mut FxHashSet<Value>) -> Block {
    let edge = body.edge(id).clone();
    let params = body[edge.block].params.clone();
    let mut carried = Vec::new();
    for (position, (&arg, param)) in edge.args.iter().zip(&params).enumerate() {
        let arg = body.resolve(arg);
        if references.contains(&arg) && body.as_const(arg).is_none() && !references.contains(param)
        {
            carried.push(position);
        }
    }
    if carried.is_empty() {
        return edge.block;
    }
    let (block, loc) = (body.add_block(), body[body.terminator(id.from)].loc);
    let args: Values = params.iter().map(|&it| body.add_param(block, body.ty(it))).collect();
    references.extend(carried.into_iter().map(|position| args[position]));
    body.terminate(block, Op::Jump, &[], vec![Edge { block: edge.block, args }], loc);
    block
}

/// Where an exception from a cleanup lands. The frame is half destroyed by then, so nothing can go on.
fn aborting_pad(body: &mut Body, loc: Loc) -> Block {
    let (pad, _) = body.add_cleanup_pad(loc);
    body.append(pad, Op::Intrinsic(Intrinsic::Trap), &[], &[], loc);
    body.terminate(pad, Op::Unreachable, &[], Vec::new(), loc);
    pad
}
