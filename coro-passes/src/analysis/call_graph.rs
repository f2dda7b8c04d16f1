//! The strongly connected components of the call graph, in the bottom-up order in which passes visit them.

use coro_ir::{Module, SecondaryMap, Symbol};
use petgraph::graph::{DiGraph, NodeIndex};

/// The strongly connected components of a graph, each after all that it leads to.
pub(crate) fn components(
    count: usize,
    edges: impl IntoIterator<Item = (usize, usize)>,
) -> Vec<Vec<usize>> {
    let mut graph = DiGraph::<(), ()>::with_capacity(count, 0);
    for _ in 0..count {
        graph.add_node(());
    }
    for (from, to) in edges {
        graph.add_edge(NodeIndex::new(from), NodeIndex::new(to), ());
    }
    let found = petgraph::algo::kosaraju_scc(&graph);
    found.into_iter().map(|nodes| nodes.into_iter().map(NodeIndex::index).collect()).collect()
}

/// Functions that all name one another, directly or not, in order of name.
pub(crate) struct Group {
    pub functions: Vec<Symbol>,
    pub is_recursive: bool,
}

/// The defined functions, each after those that it calls or takes the address of, cycles apart. The order goes by
/// names, and not by the order in the file.
pub(crate) fn bottom_up(module: &Module) -> Vec<Group> {
    let mut functions: Vec<Symbol> = module.bodies().map(|(symbol, _)| symbol).collect();
    functions.sort_by_key(|&symbol| &module[symbol].name);
    let mut ranks = SecondaryMap::<Symbol, Option<usize>>::new();
    for (rank, &symbol) in functions.iter().enumerate() {
        ranks[symbol] = Some(rank);
    }
    let mut edges = Vec::new();
    let mut last_user = vec![usize::MAX; functions.len()];
    let mut names_itself = vec![false; functions.len()];
    for (user, &symbol) in functions.iter().enumerate() {
        module.for_each_reference(symbol, |to| {
            if let Some(used) = ranks[to].filter(|&used| last_user[used] != user) {
                last_user[used] = user;
                names_itself[user] |= used == user;
                edges.push((user, used));
            }
        });
    }
    let group = |mut members: Vec<usize>| {
        members.sort_unstable();
        let is_recursive = members.len() > 1 || names_itself[members[0]];
        Group { functions: members.into_iter().map(|rank| functions[rank]).collect(), is_recursive }
    };
    components(functions.len(), edges).into_iter().map(group).collect()
}

/// How the functions of a module are named.
pub(crate) struct References {
    pub calls: SecondaryMap<Symbol, u32>,
    /// It is named other than as a callee, or as the coroutine of a slot.
    pub is_address_taken: SecondaryMap<Symbol, bool>,
    /// Its address is taken, or other files can name it.
    pub has_unseen_callers: SecondaryMap<Symbol, bool>,
}

impl References {
    pub fn new(module: &Module) -> Self {
        let (mut calls, mut all) =
            (SecondaryMap::<Symbol, u32>::new(), SecondaryMap::<Symbol, u32>::new());
        for (symbol, _) in module.symbols() {
            module.for_each_reference(symbol, |to| all[to] += 1);
        }
        for hook in module.hooks() {
            all[hook.function] += 1;
        }
        for (_, body) in module.bodies() {
            for callee in body.live_insts().filter_map(|inst| body.direct_callee(inst)) {
                calls[callee] += 1;
            }
            for frame in body.slots.values().filter_map(|slot| slot.frame) {
                all[frame.coroutine] -= 1;
            }
        }
        let (mut is_address_taken, mut has_unseen_callers) =
            (SecondaryMap::new(), SecondaryMap::new());
        for (symbol, data) in module.symbols() {
            is_address_taken[symbol] = all[symbol] > calls[symbol];
            has_unseen_callers[symbol] = is_address_taken[symbol] || data.is_seen_outside();
        }
        Self { calls, is_address_taken, has_unseen_callers }
    }
}
