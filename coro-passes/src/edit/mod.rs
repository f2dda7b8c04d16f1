//! Edits that several passes share.

pub(crate) mod copy;
pub(crate) mod duplicate;
pub(crate) mod emit;
pub(crate) mod handles;
pub(crate) mod library;
pub(crate) mod variant;

use coro_ir::cfg::Cfg;
use coro_ir::{Block, Body, Edge, Inst, Module, Op, Symbol};

use crate::analysis::kept_cfg::KeptCfg;

/// Removes the blocks that the entry does not reach, and gives the graph of those that are left.
pub(crate) fn remove_unreachable(body: &mut Body) -> KeptCfg {
    let cfg = Cfg::new(body);
    body.remove_unreachable_blocks(&cfg);
    KeptCfg::new(body, cfg)
}

/// Takes a function's body out of the module for a while, so that it can change while the rest of the module is read.
pub(crate) fn with_body<R>(
    module: &mut Module,
    symbol: Symbol,
    edit: impl FnOnce(&Module, &mut Body) -> R,
) -> Option<R> {
    let mut body = module.function_mut(symbol)?.body.take()?;
    let result = edit(module, &mut body);
    module.function_mut(symbol)?.body = Some(body);
    Some(result)
}

pub(crate) fn defined_functions(module: &Module) -> Vec<Symbol> {
    module.bodies().map(|(symbol, _)| symbol).collect()
}

/// Turns a terminator that has no results into a jump.
pub(crate) fn make_jump(body: &mut Body, terminator: Inst, edge: Edge) {
    let data = &mut body[terminator];
    (data.op, data.edges) = (Op::Jump, vec![edge]);
    data.args.clear();
}

/// Replaces the instructions from `at` on with a terminator that has no operands or edges.
pub(crate) fn cut_block(body: &mut Body, block: Block, at: usize, op: Op) {
    let loc = body[body[block].insts[at]].loc;
    body[block].insts.truncate(at);
    body.terminate(block, op, &[], Vec::new(), loc);
}

/// Lets exceptions from the call that ends `block` leave the function.
pub(crate) fn drop_handler(body: &mut Body, block: Block) {
    let call = body.terminator(block);
    let mut edges = std::mem::take(&mut body[call].edges);
    edges.truncate(1);
    body.terminate(block, Op::Jump, &[], edges, body[call].loc);
}

/// Rebuilds each block from what `rewrite` puts in place of each of its instructions.
pub(crate) fn rewrite_insts(body: &mut Body, mut rewrite: impl FnMut(&mut emit::Emitter, Inst)) {
    for block in body.blocks.keys() {
        let old = std::mem::take(&mut body[block].insts);
        let mut out = emit::Emitter::with_capacity(body, old.len());
        for inst in old {
            out.loc = out.body[inst].loc;
            rewrite(&mut out, inst);
        }
        body[block].insts = out.finish();
    }
}
