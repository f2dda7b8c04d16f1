//! Semi-NCA against petgraph's simpler algorithm.

use coro_ir::cfg::Cfg;
use coro_ir::dominators::Dominators;
use coro_ir::{Block, Body, Edge, EntityRef, Loc, Op, Type};
use fastrand::Rng;
use petgraph::graph::{DiGraph, NodeIndex};

/// Blocks that hold only a terminator, joined at random. No edge leads to the entry.
pub fn random_flow(rng: &mut Rng) -> Body {
    let (mut body, count) = (Body::default(), rng.usize(2..40));
    let reach = rng.usize(1..=count);
    for index in 0..count {
        let block = body.add_block();
        let near = index.saturating_sub(reach).max(1)..=(index + reach).min(count - 1);
        let edges: Vec<Edge> =
            (0..rng.usize(1..4)).map(|_| Block::new(rng.usize(near.clone())).into()).collect();
        let (cases, tested) = ((1..edges.len() as u128).collect(), body.int(Type::I32, 0));
        body.terminate(block, Op::Switch(cases), &[tested], edges, Loc::default());
    }
    body
}

#[test]
fn agrees_with_petgraph() {
    for seed in 0..2000 {
        let body = random_flow(&mut Rng::with_seed(seed));
        let graph = DiGraph::<(), ()>::from_edges(body.blocks.keys().flat_map(|from| {
            body.edges(from).iter().map(move |edge| (from.as_u32(), edge.block.as_u32()))
        }));
        let oracle = petgraph::algo::dominators::simple_fast(&graph, NodeIndex::new(0));
        let cfg = Cfg::new(&body);
        let dominators = Dominators::new(&body, &cfg);
        for block in body.blocks.keys() {
            let node = NodeIndex::new(block.index());
            let parent = oracle.immediate_dominator(node).map(|node| Block::new(node.index()));
            assert_eq!(dominators.parent(block), parent, "seed {seed}, {block}");
            assert_eq!(cfg.is_reachable(block), oracle.dominators(node).is_some());
            let above: Vec<_> = oracle.dominators(node).into_iter().flatten().collect();
            for &other in cfg.order() {
                let expected = above.contains(&NodeIndex::new(other.index()));
                assert_eq!(dominators.dominates(other, block), expected, "seed {seed}");
                let below = &dominators.preorder()[dominators.subtree(other)];
                assert_eq!(below.contains(&block), expected, "seed {seed}");
            }
        }
    }
}
