//! Sinks common code into a join: where every edge passes the result of the same operation, the join computes it once.
//!
//! An inlined generator has the code before its yield twice, once for the first value and once for the later
//! ones. This puts it back at the top of the loop, where it can share work with the rest.

use coro_ir::cfg::Cfg;
use coro_ir::{Block, Body, Inst, InstData, Op, SecondaryMap, Value, ValueDef, Values, dense_map};

use super::{Context, annotations};

/// Wider joins are left alone, which keeps the time linear.
const MAX_EDGES: usize = 4;
const MAX_PARAMS: usize = 24;

/// The original instructions stay behind, for dead code elimination to remove.
pub(super) fn run(context: &Context, body: &mut Body, cfg: &Cfg) {
    if !context.is_coroutine {
        sink_addresses(body, cfg);
    }
    let is_join = |block: &Block| {
        (2..=MAX_EDGES).contains(&cfg.incoming(*block).len())
            && !body[*block].params.is_empty()
            && !body.is_landing_pad(*block)
    };
    let joins: Vec<Block> = cfg.order().iter().copied().filter(is_join).collect();
    // In a coroutine, a join can lie across a suspend.
    if joins.is_empty() || context.is_coroutine {
        return;
    }
    let mut uses = dense_map::<Value, u32>(body.values.len());
    for value in body.live_insts().flat_map(|inst| body[inst].uses()) {
        uses[value] += 1;
    }
    for block in joins {
        let mut position = 0;
        while position < body[block].params.len() && body[block].params.len() <= MAX_PARAMS {
            if !sink_param(body, cfg, block, position, &mut uses) {
                position += 1;
            }
        }
    }
}

/// Computes a parameter anew where every edge passes the same constant offset from one pointer, such as a frame's field. It
/// then needs no register, and folds into its accesses. That pointer dominates each edge, and so the join.
fn sink_addresses(body: &mut Body, cfg: &Cfg) {
    for &block in cfg.order() {
        let edges = cfg.incoming(block);
        if edges.len() < 2 || body.is_landing_pad(block) {
            continue;
        }
        for position in (0..body[block].params.len().min(MAX_PARAMS)).rev() {
            let param = body[block].params[position];
            let passed = edges.iter().map(|&edge| body.edge(edge).args[position]);
            let mut sources = passed.filter(|&it| it != param).map(|it| body.defining_inst(it));
            let Some(Some(first)) = sources.next() else { continue };
            let is_alike = |it: Option<&InstData>| {
                it.is_some_and(|it| it.op == first.op && it.args == first.args)
            };
            if first.op != Op::PtrAdd
                || body.as_bits(first.args[1]).is_none()
                || !sources.all(is_alike)
            {
                continue;
            }
            let data = InstData { results: [param][..].into(), ..first.clone() };
            body[block].params.remove(position);
            for &edge in edges {
                body.edge_mut(edge).args.remove(position);
            }
            define_first(body, block, data);
        }
    }
}

/// Makes the instruction the definition of its result, which has been a parameter of the block.
fn define_first(body: &mut Body, block: Block, data: InstData) {
    let result = data.results[0];
    let sunk = body.insts.push(data);
    body.values[result].def = ValueDef::Result(sunk);
    // It goes first: an instruction that was sunk earlier may use its result, but never the other way round.
    body[block].insts.insert(0, sunk);
}

/// The instruction behind each edge's argument, if they do the same, and do it only for that edge.
fn sources(body: &Body, passed: &[Value], uses: &SecondaryMap<Value, u32>) -> Option<Vec<Inst>> {
    let source = |&value: &Value| match body.values[value].def {
        ValueDef::Result(inst) if uses[value] == 1 => Some(inst),
        _ => None,
    };
    let insts: Vec<Inst> = passed.iter().map(source).collect::<Option<_>>()?;
    let first = &body[insts[0]];
    let is_alike = |&inst: &Inst| {
        body[inst].op == first.op && body.ty(body[inst].args[0]) == body.ty(first.args[0])
    };
    (matches!(first.op, Op::Binary(_) | Op::Cast(_)) && insts.iter().all(is_alike)).then_some(insts)
}

fn sink_param(
    body: &mut Body,
    cfg: &Cfg,
    block: Block,
    position: usize,
    uses: &mut SecondaryMap<Value, u32>,
) -> bool {
    let edges = cfg.incoming(block);
    let passed = |body: &Body, position: usize| -> Values {
        edges.iter().map(|&edge| body.edge(edge).args[position]).collect()
    };
    let Some(insts) = sources(body, &passed(body, position), uses) else { return false };
    // Each operand is the same on every edge, or is passed already, or takes the parameter's place.
    let mut operands = Vec::new();
    let mut unpassed = None;
    for index in 0..body[insts[0]].args.len() {
        let column: Values = insts.iter().map(|&inst| body[inst].args[index]).collect();
        let twin = (0..body[block].params.len())
            .find(|&other| other != position && passed(body, other) == column);
        operands.push(match twin {
            _ if column.iter().all(|&value| value == column[0]) => Some(column[0]),
            Some(twin) => Some(body[block].params[twin]),
            // A constant operand makes a cheaper instruction than a parameter does.
            None if unpassed.is_some() || column.iter().any(|&it| body.as_const(it).is_some()) => {
                return false;
            }
            None => {
                unpassed = Some(column);
                None
            }
        });
    }
    let param = body[block].params.remove(position);
    for &edge in edges {
        body.edge_mut(edge).args.remove(position);
    }
    let mut fresh = None;
    if let Some(column) = unpassed {
        for (&edge, &value) in edges.iter().zip(&column) {
            body.edge_mut(edge).args.push(value);
        }
        fresh = Some(body.add_param(block, body.ty(column[0])));
    }
    for &inst in &insts {
        annotations::copy(body, body.result(inst), param);
    }
    let mut data = body[insts[0]].clone();
    data.args = operands.into_iter().filter_map(|operand| operand.or(fresh)).collect();
    for &value in &data.args {
        uses[value] += 1;
    }
    data.results = [param][..].into();
    define_first(body, block, data);
    true
}
